package installation

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

// containerReader works out what the kubelet would give a container. It reads no Secret.
type containerReader struct {
	configMaps coreclient.ConfigMapInterface
	volumes    []v1.Volume
	container  v1.Container
	// unread says what is missing from the results, and unreadFlags names the flags among that.
	unread, unreadFlags []string
}

func (r *containerReader) miss(format string, args ...any) {
	r.unread = append(r.unread, fmt.Sprintf(format, args...))
}

func (r *containerReader) configMap(ctx context.Context, name string, optional *bool) map[string]string {
	found, err := r.configMaps.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		return found.Data
	}
	if !apierrors.IsNotFound(err) || !ptr.Deref(optional, false) {
		r.miss("its ConfigMap %s: %v", name, err)
	}
	return nil
}

func (r *containerReader) environment(ctx context.Context) map[string]string {
	env := map[string]string{}
	for _, source := range r.container.EnvFrom {
		if ref := source.ConfigMapRef; ref != nil {
			for name, value := range r.configMap(ctx, ref.Name, ref.Optional) {
				env[source.Prefix+name] = value
			}
		} else if source.SecretRef != nil {
			r.miss("the variables in its Secret %s", source.SecretRef.Name)
		}
	}
	drop := func(name, why string) {
		if delete(env, name); wiring.IsPortable(model.Setting{Kind: model.Variable, Name: name}) {
			r.miss("its variable %s, which %s", name, why)
		}
	}
	for _, variable := range r.container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			value, unknown := expand(variable.Value, env)
			if env[variable.Name] = value; unknown != "" {
				drop(variable.Name, "depends on "+unknown)
			}
		case from.ConfigMapKeyRef != nil:
			ref := from.ConfigMapKeyRef
			if value, ok := r.configMap(ctx, ref.Name, ref.Optional)[ref.Key]; ok {
				env[variable.Name] = value
			}
		default:
			drop(variable.Name, "is neither in its spec nor in a ConfigMap")
		}
	}
	return env
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand replaces references as the kubelet does. The text is of no use if one is unknown: the kubelet may well know it, as from a Secret.
func expand(text string, env map[string]string) (expanded, unknown string) {
	expanded = reference.ReplaceAllStringFunc(text, func(found string) string {
		if found == "$$" {
			return "$"
		}
		if value, known := env[found[2:len(found)-1]]; known {
			return value
		}
		unknown = found
		return found
	})
	return expanded, unknown
}

// arguments leaves out the flags whose values it cannot work out.
func (r *containerReader) arguments(env map[string]string) (words []string) {
	for _, word := range slices.Concat(r.container.Command, r.container.Args) {
		word, unknown := expand(word, env)
		if unknown == "" {
			words = append(words, word)
			continue
		}
		if last := len(words) - 1; last >= 0 && !strings.HasPrefix(word, "-") && strings.HasPrefix(words[last], "-") && !strings.Contains(words[last], "=") {
			word, words = words[last], words[:last] // It was that flag's value.
		}
		name, _, _ := strings.Cut(word, "=")
		switch flag := strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-"); {
		case !strings.HasPrefix(name, "-") || strings.Contains(name, "$("):
			r.miss("its argument with %s", unknown)
		case wiring.IsRead(flag):
			r.unreadFlags = append(r.unreadFlags, flag)
			r.miss("its flag --%s, which depends on %s", flag, unknown)
		}
	}
	return words
}

// file returns the text at a path in the container, if a ConfigMap supplies it.
func (r *containerReader) file(ctx context.Context, name string) string {
	if name == "" {
		return ""
	}
	// The deepest mount hides the others.
	mounts := slices.SortedFunc(slices.Values(r.container.VolumeMounts), func(a, b v1.VolumeMount) int { return len(b.MountPath) - len(a.MountPath) })
	for _, mount := range mounts {
		within, mounted := strings.CutPrefix(path.Clean(name)+"/", path.Clean(mount.MountPath)+"/")
		if !mounted {
			continue
		}
		for _, source := range r.configMapsOf(mount.Name) {
			if key, has := keyAt(source.Items, path.Join(mount.SubPath, within)); has {
				if text, ok := r.configMap(ctx, source.Name, source.Optional)[key]; ok {
					return text
				}
			}
		}
		break
	}
	r.miss("its cloud config %s, which no readable ConfigMap holds", name)
	return ""
}

func (r *containerReader) configMapsOf(volume string) (sources []v1.ConfigMapProjection) {
	for _, v := range r.volumes {
		switch {
		case v.Name != volume:
		case v.ConfigMap != nil:
			sources = append(sources, v1.ConfigMapProjection{LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items, Optional: v.ConfigMap.Optional})
		case v.Projected != nil:
			for _, source := range v.Projected.Sources {
				if source.ConfigMap != nil {
					sources = append(sources, *source.ConfigMap)
				}
			}
		}
	}
	return sources
}

func keyAt(items []v1.KeyToPath, file string) (key string, found bool) {
	for _, item := range items {
		if path.Clean(item.Path) == file {
			return item.Key, true
		}
	}
	return file, len(items) == 0
}
