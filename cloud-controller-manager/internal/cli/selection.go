package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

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

func isNamed(service *v1.Service, name string) bool {
	return name == service.Name || name == service.Namespace+"/"+service.Name
}

func (s selection) includes(service *v1.Service) bool {
	return (s.namespace == "" || s.namespace == service.Namespace) &&
		(len(s.names) == 0 || slices.ContainsFunc(s.names, func(name string) bool { return isNamed(service, name) }))
}

// among returns the selected Services in order. A name that matches none is an error.
func (s selection) among(all []*v1.Service) ([]*v1.Service, error) {
	selected := slices.DeleteFunc(slices.Clone(all), func(service *v1.Service) bool { return !s.includes(service) })
	slices.SortFunc(selected, func(a, b *v1.Service) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	var errs []error
	for _, name := range s.names {
		if slices.ContainsFunc(selected, func(service *v1.Service) bool { return isNamed(service, name) }) {
			continue
		}
		where := ""
		if s.namespace != "" {
			where = fmt.Sprintf(" in namespace %q", s.namespace)
		}
		errs = append(errs, fmt.Errorf("there is no Service %q%s; name one as NAME or NAMESPACE/NAME", name, where))
	}
	return selected, errors.Join(errs...)
}

func allIn(lister corelisters.ServiceLister) []*v1.Service {
	all, _ := lister.List(labels.Everything()) // Listing a cache cannot fail.
	return all
}

// whyNotServed is empty for a Service that is Fairlead's under the given flags.
func whyNotServed(scope converge.Scope, service *v1.Service) string {
	switch class := service.Spec.LoadBalancerClass; {
	case scope.Serves(service):
		return ""
	case service.Spec.Type != v1.ServiceTypeLoadBalancer:
		return "its type is " + string(service.Spec.Type)
	case class == nil:
		return "it has no class, and --controllers leaves such Services to another controller"
	case len(scope.Classes) == 0:
		return "it has a class, and --controllers leaves such Services to another controller"
	default:
		return fmt.Sprintf("its class, %s, is not in --load-balancer-class", *class)
	}
}
