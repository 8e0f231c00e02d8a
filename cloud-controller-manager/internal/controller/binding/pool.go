package binding

import (
	"cmp"
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

// emptyPool is the target group with nothing belonging in it.
func (p *pass) emptyPool(group TargetGroup) targets.Pool {
	pool := targets.Pool{Owner: p.binding.UID, Name: "target group " + group.Name}
	if p.binding.Spec.MultiClusterTargetGroup || len(p.otherClaims(p.binding, group.ARN)) > 0 {
		pool.SharedAs = group.ARN
	}
	return pool
}

// poolFor returns an empty pool for a Service or port that does not exist.
func (p *pass) poolFor(ctx context.Context, group TargetGroup) (targets.Pool, error) {
	pool, ref := p.emptyPool(group), p.binding.Spec.ServiceRef
	service, err := p.Services.Services(p.binding.Namespace).Get(ref.Name)
	if p.draft == nil && (err != nil || portOf(service, ref.Port, group) == nil) {
		// A lagging cache must not empty the target group. That of a dry run is ahead of the API server.
		service, err = p.Client.CoreV1().Services(p.binding.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return pool, model.Refuse(model.ServiceNotFound, "Service %s does not exist", ref.Name)
	} else if err != nil {
		return pool, fmt.Errorf("read Service %s: %w", ref.Name, err)
	}
	port := portOf(service, ref.Port, group)
	if port == nil {
		// The port may only have been renamed, or the binding mistyped.
		pool.Spares, err = p.servedBy(ctx, service, group)
		return pool, cmp.Or(err, noSuchPort(ref))
	}

	if group.Type == ipTargets {
		source := model.PodSourceOf(service, port.Name, group.Family == v1alpha1.IPAddressTypeIPv6)
		source.ServerIDs = group.ServerIDs
		pool.Pods = new(model.ReadOf(p.Endpoints.Resolve(ctx, source)))
		return pool, nil
	}
	if port.NodePort == 0 {
		return pool, noNodePort(ref)
	}
	selector, err := nodeSelectorOf(p.binding)
	if err != nil {
		return pool, err
	}
	pool.Nodes = func(node model.Node) (model.Target, bool) {
		return model.Target{ID: node.MachineID, Port: int(port.NodePort)}, selector.Matches(labels.Set(node.Node.Labels)) && !p.cloud.Excludes(node)
	}
	return pool, nil
}

// servedBy selects the targets at which the Service answers, on any of its ports.
func (p *pass) servedBy(ctx context.Context, service *v1.Service, group TargetGroup) (func(model.Target) bool, error) {
	served, machines := sets.New[model.Target](), p.Machines.View(ctx).MachineIDs()
	for _, port := range service.Spec.Ports {
		if group.Type == instanceTargets {
			for _, id := range machines {
				served.Insert(model.Target{ID: id, Port: int(port.NodePort)})
			}
			continue
		}
		pods, err := p.Endpoints.Resolve(ctx, model.PodSourceOf(service, port.Name, group.Family == v1alpha1.IPAddressTypeIPv6))
		if err != nil {
			return nil, err
		}
		for _, pod := range pods {
			served.Insert(model.Target{ID: pod.Address.String(), Port: pod.Port})
		}
	}
	return func(target model.Target) bool { return served.Has(model.Target{ID: target.ID, Port: target.Port}) }, nil
}

// portOf goes by the target group's protocol where TCP and UDP share a number.
func portOf(service *v1.Service, ref intstr.IntOrString, group TargetGroup) (found *v1.ServicePort) {
	wantsUDP := group.Protocol == "UDP" || group.Protocol == "QUIC"
	for _, port := range service.Spec.Ports {
		named := ref.Type == intstr.String && port.Name == ref.StrVal || int(port.Port) == ref.IntValue()
		if named && (found == nil || (port.Protocol == v1.ProtocolUDP) == wantsUDP) {
			found = &port
		}
	}
	return found
}

func noSuchPort(ref v1alpha1.ServiceReference) error {
	return model.Refuse(model.ServiceNotFound, "Service %s has no port %s", ref.Name, ref.Port.String())
}

func noNodePort(ref v1alpha1.ServiceReference) error {
	return model.Refuse(model.ServiceNotFound, "port %s of Service %s has no node port, which instance targets need", ref.Port.String(), ref.Name)
}

func nodeSelectorOf(b *binding) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(b.Spec.NodeSelector, &metav1.LabelSelector{}))
	if err != nil {
		return nil, model.Refuse(model.InvalidConfiguration, "nodeSelector: %w", err)
	}
	return selector, nil
}
