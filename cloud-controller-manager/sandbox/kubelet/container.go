package kubelet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Prepare returns the arguments and the environment of a pod's only container,
// for a process on this machine. It writes the volumes under root, and moves each
// mention of a mount path there. What it cannot imitate is an error.
func (k Kubelet) Prepare(ctx context.Context, pod *v1.PodSpec, root string) (args, env []string, _ error) {
	if len(pod.Containers) != 1 || len(pod.InitContainers) > 0 || len(pod.Containers[0].Command) > 0 {
		return nil, nil, errors.New("want one container, which runs its image's entrypoint")
	}
	container := pod.Containers[0]
	env, err := k.environment(ctx, container)
	if err != nil {
		return nil, nil, err
	}
	var moves []string
	for _, mount := range container.VolumeMounts {
		dir := filepath.Join(root, mount.MountPath)
		if err := k.mount(ctx, pod, mount.Name, dir); err != nil {
			return nil, nil, fmt.Errorf("volume %s: %w", mount.Name, err)
		}
		moves = append(moves, "="+mount.MountPath+"/", "="+dir+"/")
	}
	moved := slices.Concat(container.Args, env)
	for i, setting := range moved {
		moved[i] = strings.NewReplacer(moves...).Replace(setting)
	}
	return slices.Clone(moved[:len(container.Args)]), moved[len(container.Args):], nil
}

func (k Kubelet) environment(ctx context.Context, container v1.Container) (env []string, _ error) {
	for _, source := range container.EnvFrom {
		if source.ConfigMapRef == nil {
			return nil, errors.New("envFrom must name a ConfigMap")
		}
		configMap, err := k.Client.CoreV1().ConfigMaps(k.Namespace).Get(ctx, source.ConfigMapRef.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && ptr.Deref(source.ConfigMapRef.Optional, false) {
			continue
		} else if err != nil {
			return nil, err
		}
		for name, value := range configMap.Data {
			env = append(env, source.Prefix+name+"="+value)
		}
	}
	for _, variable := range container.Env {
		if variable.ValueFrom != nil {
			return nil, fmt.Errorf("variable %s must have a value", variable.Name)
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env, nil
}

func (k Kubelet) mount(ctx context.Context, pod *v1.PodSpec, name, dir string) error {
	i := slices.IndexFunc(pod.Volumes, func(volume v1.Volume) bool { return volume.Name == name && volume.Projected != nil })
	if i < 0 {
		return errors.New("it must be a projected volume")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, source := range pod.Volumes[i].Projected.Sources {
		files, err := k.project(ctx, pod, source)
		if err != nil {
			return err
		}
		for path, content := range files {
			if err := os.WriteFile(filepath.Join(dir, path), []byte(content), 0o400); err != nil {
				return err
			}
		}
	}
	return nil
}

// project returns the content of a source's files, by path.
func (k Kubelet) project(ctx context.Context, pod *v1.PodSpec, source v1.VolumeProjection) (map[string]string, error) {
	switch {
	case source.Secret != nil:
		secret, err := k.Client.CoreV1().Secrets(k.Namespace).Get(ctx, source.Secret.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return pick(secret.Data, source.Secret.Items)
	case source.ConfigMap != nil:
		configMap, err := k.Client.CoreV1().ConfigMaps(k.Namespace).Get(ctx, source.ConfigMap.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return pick(configMap.Data, source.ConfigMap.Items)
	case source.ServiceAccountToken != nil:
		token, err := k.Token(ctx, pod.ServiceAccountName, source.ServiceAccountToken.Audience)
		return map[string]string{source.ServiceAccountToken.Path: token}, err
	default:
		return nil, errors.New("a source must be a Secret, a ConfigMap or a token")
	}
}

func pick[Content string | []byte](data map[string]Content, items []v1.KeyToPath) (map[string]string, error) {
	files := map[string]string{}
	for _, item := range items {
		content, ok := data[item.Key]
		if !ok {
			return nil, fmt.Errorf("there is no key %s", item.Key)
		}
		files[item.Path] = string(content)
	}
	return files, nil
}

// Token returns a ServiceAccount's token. Without an audience, it is for the API server.
func (k Kubelet) Token(ctx context.Context, serviceAccount string, audiences ...string) (string, error) {
	request, err := k.Client.CoreV1().ServiceAccounts(k.Namespace).CreateToken(ctx, serviceAccount,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return request.Status.Token, nil
}
