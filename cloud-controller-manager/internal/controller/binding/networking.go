package binding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/targets"
)

var allPorts = model.Ports{From: 0, To: 65535}

// unknownPort stands for a named port where there are no pods to ask.
const unknownPort = -1

func ingressOf(b *binding) []v1alpha1.IngressRule {
	if b.Spec.Networking == nil {
		return nil
	}
	return b.Spec.Networking.Ingress
}

func peersOf(rule v1alpha1.IngressRule) []model.Peer {
	var peers []model.Peer
	for _, source := range rule.From {
		if source.SecurityGroup != nil {
			peers = append(peers, model.Peer{Kind: model.PeerSecurityGroup, ID: source.SecurityGroup.GroupID})
		} else if source.IPBlock != nil {
			// checkSources reports what does not parse.
			if prefix, err := netip.ParsePrefix(source.IPBlock.CIDR); err == nil {
				peers = append(peers, model.RangePeer(prefix))
			}
		}
	}
	return peers
}

// checkSources finds what our definition refuses and LBC's admits.
func checkSources(b *binding) error {
	for _, rule := range ingressOf(b) {
		for _, source := range rule.From {
			if source.SecurityGroup != nil {
				continue
			}
			cidr := cmp.Or(source.IPBlock, &v1alpha1.IPBlock{}).CIDR
			if _, err := netip.ParsePrefix(cidr); err != nil {
				return model.Refuse(model.InvalidConfiguration, "networking: want a securityGroup or an ipBlock with a CIDR range, not %q", cidr)
			}
		}
	}
	return nil
}

func needsPods(portName string) error {
	return model.Refuse(model.InvalidConfiguration, "networking: the port name %q needs ip targets", portName)
}

// rulesOf expands spec.networking. named gives the numbers that a port's name stands for.
func rulesOf(b *binding, named func(name string) []int) []model.Rule {
	var rules []model.Rule
	for _, ingress := range ingressOf(b) {
		ports, peers := ingress.Ports, peersOf(ingress)
		if len(ports) == 0 {
			ports = []v1alpha1.IngressPort{{}}
		}
		for _, port := range ports {
			protocol := model.ProtocolOf(cmp.Or(v1.Protocol(port.Protocol), v1.ProtocolTCP))
			switch {
			case port.Port == nil:
				rules = append(rules, model.Allow(protocol, allPorts, peers...)...)
			case port.Port.Type == intstr.Int || port.Port.IntValue() != 0:
				rules = append(rules, model.Allow(protocol, model.Port(port.Port.IntValue()), peers...)...)
			default:
				for _, number := range named(port.Port.StrVal) {
					rules = append(rules, model.Allow(protocol, model.Port(number), peers...)...)
				}
			}
		}
	}
	return rules
}

// mayNeed selects the rules that the binding could be using, going by its spec alone.
func mayNeed(b *binding) func(model.Rule) bool {
	if len(ingressOf(b)) == 0 || b.DeletionTimestamp != nil {
		return nil
	}
	rules := rulesOf(b, func(string) []int { return []int{unknownPort} })
	return func(rule model.Rule) bool {
		return slices.ContainsFunc(rules, func(own model.Rule) bool {
			if own.Ports == model.Port(unknownPort) {
				own.Ports = model.Port(rule.Ports.From)
			}
			return own == rule
		})
	}
}

// needs asks for the rules in the security group of every target. A target whose
// group is unknown keeps no other from getting its rules.
func (p *pass) needs(ctx context.Context, pool targets.Pool, nodes model.Nodes, drift bool) (model.Needs, error) {
	needs := model.Needs{Inherits: lbcRulesOf(p.binding)}
	if len(ingressOf(p.binding)) == 0 {
		return needs, nil
	}
	if drift {
		// Targets may have been given other security groups, and only a snapshot reads those again.
		ctx = calls.WithSnapshot(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, groupReadTimeout)
	defer cancel()
	var groups []string
	var pods []model.Endpoint
	var err error
	uncertain := false
	if pool.Nodes != nil {
		members := slices.DeleteFunc(nodes.Eligible(), func(node model.Node) bool { _, wanted := pool.Nodes(node); return !wanted })
		groups, err = p.cloud.NodeFirewalls(ctx, members)
		uncertain = len(members) == 0 || nodes.Partial
	} else if pool.Pods != nil {
		if pods, err = pool.Pods.Value, pool.Pods.Err; err == nil {
			groups, err = p.cloud.PodFirewalls(ctx, pods, nodes)
		}
	}

	rules := rulesOf(p.binding, func(name string) []int {
		if pool.Nodes != nil {
			err = errors.Join(err, needsPods(name))
		}
		var numbers []int
		for _, pod := range pods {
			number, portErr := p.Endpoints.NamedPort(ctx, pod.Pod, name)
			if err = cmp.Or(err, portErr); number != 0 && !slices.Contains(numbers, number) {
				numbers = append(numbers, number)
			}
		}
		if len(numbers) == 0 && len(pods) > 0 {
			err = cmp.Or(err, fmt.Errorf("networking: no pod has a container port named %q", name))
		}
		return numbers
	})
	for _, group := range groups {
		needs.Add(group, rules...)
	}
	err = errors.Join(err, checkSources(p.binding))
	needs.KeepPrevious = err != nil || uncertain
	return needs, err
}
