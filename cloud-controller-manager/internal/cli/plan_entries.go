package cli

import (
	"cmp"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/manifest"
)

// planEntry is a Service to plan, from the cluster or from a manifest.
type planEntry struct {
	converge.Subject
	source   string
	standIns manifest.StandIns
	// refused is why the manifest could not be applied. Service then only names it.
	refused error
}

// readManifests gives each a namespace as kubectl would, and drops exact repeats.
func (c *planCommand) readManifests() ([]manifest.Service, error) {
	all, err := c.sources.Read()
	if err != nil {
		return nil, err
	}
	var ofContext string
	if !c.offline {
		ofContext, _, _ = c.kubeconfigLoader().Namespace() // Connecting names what is wrong with the file.
	}
	var distinct []manifest.Service
	var errs []error
	seen := map[cache.ObjectName]manifest.Service{}
	for _, m := range all {
		m.Namespace = cmp.Or(m.Namespace, c.selection.namespace, ofContext, metav1.NamespaceDefault)
		name := cache.NewObjectName(m.Namespace, m.Name)
		if first, repeated := seen[name]; !repeated {
			seen[name], distinct = m, append(distinct, m)
		} else if !first.SameAs(m) {
			errs = append(errs, fmt.Errorf("%s: Service %s is also at %s, with other settings", m.Source, name, first.Source))
		}
	}
	return distinct, errors.Join(errs...)
}

func liveEntries(live []*v1.Service) []planEntry {
	entries := make([]planEntry, len(live))
	for i, service := range live {
		entries[i].Subject = converge.Subject{Service: service, Live: service}
	}
	return entries
}

func applyManifests(manifests []manifest.Service, live []*v1.Service) []planEntry {
	byName := map[cache.ObjectName]*v1.Service{}
	for _, service := range live {
		byName[cache.MetaObjectToName(service)] = service
	}
	ports := manifest.FreeNodePorts(live)
	entries := make([]planEntry, len(manifests))
	for i, m := range manifests {
		existing := byName[cache.NewObjectName(m.Namespace, m.Name)]
		applied, err := m.Apply(existing, ports)
		if err != nil {
			applied.Service = &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name}}
		}
		entries[i] = planEntry{converge.Subject{Service: applied.Service, Live: existing}, m.Source, applied.StandIns, err}
	}
	return entries
}

func selectEntries(s selection, entries []planEntry) ([]planEntry, error) {
	services, byService := make([]*v1.Service, len(entries)), map[*v1.Service]planEntry{}
	for i, e := range entries {
		services[i], byService[e.Service] = e.Service, e
	}
	services, err := s.among(services)
	selected := make([]planEntry, len(services))
	for i, service := range services {
		selected[i] = byService[service]
	}
	return selected, err
}
