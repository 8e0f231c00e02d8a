package digitalocean

import (
	"context"
	"slices"
	"strconv"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
)

// Offline returns a cloud that can only parse Services.
func Offline(getenv func(string) string) converge.Cloud {
	return &cluster{account: &account{config: config{defaultType: defaultTypeIn(getenv)}}}
}

func (r *request) Draft(ctx context.Context, nodes machines.View) (converge.LoadBalancer, []converge.Outline, error) {
	state, wanted, err := r.creation(ctx, nodes)
	if err != nil {
		return nil, nil, err
	}
	backends := eligible(state, nodes)
	var names []string
	for _, node := range backends {
		names = append(names, node.Node.Name)
	}
	settings := []converge.Setting{
		{Name: "type", To: wanted.Type}, {Name: "network", To: wanted.Network}, {Name: "network stack", To: wanted.NetworkStack},
		{Name: "region", To: wanted.Region}, {Name: "VPC", To: wanted.VPCUUID}, {Name: "subnet", To: wanted.VPCSubnetUUID}, {Name: "IP", To: wanted.IP},
	}
	for _, s := range describeSettings(wanted) {
		if s.name != "name" && s.value != "false" && (s.name != "idle timeout" || s.value != strconv.Itoa(defaultIdleTimeout)) {
			settings = append(settings, converge.Setting{Name: s.name, To: s.value})
		}
	}
	settings = append(settings, converge.Setting{Name: "targets", To: calls.Summarize(names)})
	settings = slices.DeleteFunc(settings, func(s converge.Setting) bool { return s.To == "" })

	state.ID, state.DropletIDs = firewall.ToBeMade(r.service.Namespace+"/"+r.service.Name), memberIDs(backends)
	assume(state, wanted)
	outline := converge.Outline{Summary: "create load balancer " + wanted.Name, Detail: converge.Detail{Settings: settings}}
	return &loadBalancer{request: r, state: state}, []converge.Outline{outline}, nil
}

// assume gives a load balancer the settings that a request governs.
func assume(lb *godo.LoadBalancer, r *godo.LoadBalancerRequest) {
	lb.Name, lb.Tag, lb.SizeSlug, lb.SizeUnit = r.Name, r.Tag, r.SizeSlug, r.SizeUnit
	lb.ForwardingRules, lb.HealthCheck, lb.StickySessions, lb.Firewall = r.ForwardingRules, r.HealthCheck, r.StickySessions, r.Firewall
	lb.RedirectHttpToHttps, lb.EnableProxyProtocol, lb.EnableBackendKeepalive = r.RedirectHttpToHttps, r.EnableProxyProtocol, r.EnableBackendKeepalive
	lb.DisableLetsEncryptDNSRecords, lb.HTTPIdleTimeoutSeconds = r.DisableLetsEncryptDNSRecords, r.HTTPIdleTimeoutSeconds
}
