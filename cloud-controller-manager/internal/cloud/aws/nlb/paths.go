package nlb

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// checkPath tells of what AWS accepts, but which keeps some clients from their pods.
func (p *planner) checkPath(r *route) {
	check := r.port.Check
	asksKubeProxy := !r.group.OfPods() && check.Port == fmt.Sprint(model.NodeHealthPort(r.service()))
	if asksKubeProxy && r.port.GroupAttributes[spec.AttributeProxy] == "true" && check.Protocol != spec.TCP {
		p.caveat("kube-proxy fails health checks that start with a PROXY header, so every node counts as unhealthy. Set %s: TCP and %s: %s", spec.KeyCheckProtocol.Name(), spec.KeyCheckPort.Name(), spec.TrafficPort)
	}
	if why := model.WhyNoHealthPort(r.SelectedNodes(p.Nodes)); why != "" && asksKubeProxy && r.service().Spec.HealthCheckNodePort == 0 {
		p.caveat("no node may pass the health check: %s. Check %s instead; for the shared probe, set ClusterServiceLoadBalancerHealthProbeMode = ServiceNodePort", why, spec.TrafficPort)
	}

	_, stated := r.port.GroupAttributes[spec.AttributeClientIP]
	if p.State.Scheme == spec.Internal && !stated && !r.group.OfPods() && !slices.Contains(transports(r.group.Protocol), model.UDP) {
		p.caveat("a pod cannot reach this internal load balancer when it is sent to its own node, because the targets see the clients' addresses. "+
			"In %s, set %s=false, or true to keep it so", spec.KeyGroupAttributes.Name(), spec.AttributeClientIP)
	}

	if !r.group.OfPods() && len(p.Nodes.Eligible()) == 0 && len(p.Nodes.Foreign) > 0 {
		p.plan.Fail(plan.Targets, model.Refuse(model.NoHealthyNodes, "%s; set %s: ip", NoInstances, spec.KeyTargetType.Name()))
	}
	p.checkTargetPorts(r)
}

// checkTargetPorts depends on the pods, so a pass that follows only those checks it too.
func (p *planner) checkTargetPorts(r *route) {
	if r.group.OfPods() && r.port.Alone != nil && !p.sameTargetPorts(r) {
		p.plan.Fail(plan.Targets, model.Explained(model.Refuse(model.InvalidConfiguration,
			"port %d: TCP and UDP share a target group, which has one port on each pod, so only %s is served; give both the same targetPort", r.number(), r.port.Port.Protocol)))
	}
}

// NoInstances says why node ports cannot be targets.
const NoInstances = "the nodes are not EC2 instances, as on Fargate and hybrid nodes, so only pods can be targets"

// sameTargetPorts goes by the pods, since two names may stand for one number.
func (p *planner) sameTargetPorts(r *route) bool {
	ports := map[netip.Addr]int{}
	for _, pod := range p.Pods[r.PodSource(r.port, r.group)].Value {
		ports[pod.Address] = pod.Port
	}
	return !slices.ContainsFunc(p.Pods[r.PodSource(spec.Port{Port: r.port.Twin}, r.group)].Value, func(pod model.Endpoint) bool {
		return cmp.Or(ports[pod.Address], pod.Port) != pod.Port
	})
}
