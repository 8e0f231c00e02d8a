package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/manifest"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
)

// serviceEntry is a Service to plan, from the cluster or from a manifest.
type serviceEntry struct {
	reconcile.Subject
	source   string
	standIns manifest.StandIns
	// refused is why the manifest could not be applied. Service then only names it.
	refused error
	// skipped is why the Service is not Fairlead's to serve.
	skipped string
	// run is what the planner found.
	run reconcile.DryRun
}

// readManifests gives each a namespace as kubectl would, and drops exact repeats.
func (c *planCommand) readManifests() (manifest.Objects, error) {
	all, err := c.sources.Read()
	if err != nil {
		return manifest.Objects{}, err
	}
	var ofContext string
	if !c.offline {
		ofContext, _, _ = c.kubeconfigLoader().Namespace() // Connecting names what is wrong with the file.
	}
	namespace := cmp.Or(c.selection.namespace, ofContext, metav1.NamespaceDefault)
	for i, m := range all.Services {
		all.Services[i].Namespace = cmp.Or(m.Namespace, namespace)
	}
	for i, m := range all.Resources {
		if m.Kind != manifest.FirewallRule {
			all.Resources[i].Namespace = cmp.Or(m.Namespace, namespace)
		}
	}
	services, servicesErr := distinct(all.Services, func(m manifest.Service) (string, string) {
		return "Service " + m.Namespace + "/" + m.Name, m.Source
	})
	resources, resourcesErr := distinct(all.Resources, func(m manifest.Resource) (string, string) {
		return m.Kind.GroupKind().String() + " " + cache.NewObjectName(m.Namespace, m.Name).String(), m.Source
	})
	return manifest.Objects{Services: services, Resources: resources, Empty: all.Empty}, errors.Join(servicesErr, resourcesErr)
}

// distinct fails if two manifests of one object differ.
func distinct[M interface{ SameAs(other M) bool }](all []M, describe func(M) (name, source string)) (each []M, _ error) {
	var errs []error
	seen := map[string]M{}
	for _, m := range all {
		name, source := describe(m)
		if first, repeated := seen[name]; !repeated {
			seen[name], each = m, append(each, m)
		} else if !first.SameAs(m) {
			_, firstSource := describe(first)
			errs = append(errs, fmt.Errorf("%s: %s is also at %s, with other settings", source, name, firstSource))
		}
	}
	return each, errors.Join(errs...)
}

func liveEntries(live []*v1.Service) (entries []*serviceEntry) {
	for _, service := range live {
		entries = append(entries, &serviceEntry{Subject: reconcile.Subject{Service: service, Live: service}})
	}
	return entries
}

func applyManifests(manifests []manifest.Service, live []*v1.Service) (entries []*serviceEntry) {
	byName := map[cache.ObjectName]*v1.Service{}
	for _, service := range live {
		byName[cache.MetaObjectToName(service)] = service
	}
	ports := manifest.NodePortsOf(live)
	for _, m := range manifests {
		existing := byName[cache.NewObjectName(m.Namespace, m.Name)]
		applied, err := m.Apply(existing, ports)
		if err != nil {
			applied.Service = &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name}}
		}
		subject := reconcile.Subject{Service: applied.Service, Live: existing}
		entries = append(entries, &serviceEntry{Subject: subject, source: m.Source, standIns: applied.StandIns, refused: err})
	}
	return entries
}

// selection narrows a command to some Services.
type selection struct {
	namespace string
	// names are NAME or NAMESPACE/NAME.
	names []string
}

func (s *selection) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVarP(&s.namespace, "namespace", "n", "", "Only Services in this namespace. The default is all.")
	flags.BoolP("all-namespaces", "A", true, "")
	_ = flags.MarkHidden("all-namespaces") // It is the default, and accepted out of habit.
}

func (e *serviceEntry) isNamed(name string) bool {
	return name == e.Service.Name || name == e.Service.Namespace+"/"+e.Service.Name
}

func (s selection) excludes(e *serviceEntry) bool {
	return s.namespace != "" && s.namespace != e.Service.Namespace || len(s.names) > 0 && !slices.ContainsFunc(s.names, e.isNamed)
}

// among returns the selected entries in order. A name that matches none of them, and none of the resources, is an error.
func (s selection) among(all []*serviceEntry, resources ...*resourceEntry) ([]*serviceEntry, error) {
	selected := slices.DeleteFunc(all, s.excludes)
	slices.SortFunc(selected, func(a, b *serviceEntry) int {
		return cmp.Or(strings.Compare(a.Service.Namespace, b.Service.Namespace), strings.Compare(a.Service.Name, b.Service.Name))
	})
	where := ""
	if s.namespace != "" {
		where = fmt.Sprintf(" in namespace %q", s.namespace)
	}
	var errs []error
	for _, name := range s.names {
		if !slices.ContainsFunc(selected, func(e *serviceEntry) bool { return e.isNamed(name) }) &&
			!slices.ContainsFunc(resources, func(e *resourceEntry) bool { return e.isNamed(name) }) {
			errs = append(errs, fmt.Errorf("there is no Service %q%s; name one as NAME or NAMESPACE/NAME", name, where))
		}
	}
	return selected, errors.Join(errs...)
}

func allIn(lister corelisters.ServiceLister) []*v1.Service {
	all, _ := lister.List(labels.Everything()) // Listing a cache cannot fail.
	return all
}

// whyNotServed is empty for a Service that is Fairlead's under the given flags.
func whyNotServed(scope reconcile.Scope, service *v1.Service) string {
	switch class := service.Spec.LoadBalancerClass; {
	case scope.Serves(service):
		return ""
	case service.Spec.Type != v1.ServiceTypeLoadBalancer:
		return "its type is " + string(service.Spec.Type)
	case class == nil && aws.IsExternal(service):
		return "it has no class, and its type annotation is for external-service-controller, which --controllers does not name"
	case class == nil:
		return "it has no class, and --controllers leaves such Services to another controller"
	case len(scope.Classes) == 0:
		return "it has a class, and --controllers leaves such Services to another controller"
	default:
		return fmt.Sprintf("its class, %s, is not in --load-balancer-class", *class)
	}
}
