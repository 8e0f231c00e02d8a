package aws

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// This file says which settings each change moves, for forecasts.

// moved leaves out the settings that stay.
func moved(settings ...converge.Setting) []converge.Setting {
	return slices.DeleteFunc(settings, func(s converge.Setting) bool { return s.From == s.To })
}

func sortedList(items []string) string {
	return strings.Join(slices.Sorted(slices.Values(items)), ", ")
}

func settingsFrom[M ~map[string]string](actual, changed M) []converge.Setting {
	var settings []converge.Setting
	for _, key := range tags(changed).keys() {
		settings = append(settings, converge.Setting{Name: key, From: actual[key], To: changed[key]})
	}
	return settings
}

func (g *targetGroup) detail(check healthCheck) converge.Detail {
	reach := fmt.Sprintf("instances, on %s:%d", g.Protocol, sdk.ToInt32(g.Port))
	if g.TargetType == ipTarget {
		reach = fmt.Sprintf("pods, on %s", g.Protocol)
	}
	return converge.Detail{Derived: g.name(), Settings: []converge.Setting{{Name: "targets", To: reach}, {Name: "health check", To: check.String()}}}
}

func listenerDetail(existing *elbtypes.Listener, wanted listenerSettings, group *targetGroup) converge.Detail {
	var behind []string
	for _, arn := range groupsBehind(*existing) {
		_, name, _ := strings.Cut(arn, ":targetgroup/")
		name, _, _ = strings.Cut(name, "/")
		behind = append(behind, name)
	}
	return converge.Detail{Title: fmt.Sprint("change the listener on port ", sdk.ToInt32(existing.Port)), Settings: moved(
		converge.Setting{Name: "protocol", From: settingsOf(existing).String(), To: wanted.String()},
		converge.Setting{Name: "target group", From: sortedList(behind), To: group.name()},
	)}
}

// groupsDetail gives names for the groups that get their IDs only when the plan is applied.
func (p *planner) groupsDetail(a *attachment) converge.Detail {
	var detail converge.Detail
	wanted := a.ids()
	if a.addFrontend {
		wanted, detail.Derived = append(wanted, p.frontendName()), p.frontendName()
	}
	if a.addBackend {
		wanted = append(wanted, p.backendName())
	}
	enforced := cmp.Or(sdk.ToString(p.state.EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic), "on")
	detail.Settings = moved(
		converge.Setting{Name: "security groups", From: sortedList(p.state.SecurityGroups), To: sortedList(wanted)},
		converge.Setting{Name: "rules apply to PrivateLink", From: enforced, To: cmp.Or(string(p.spec.access.privateLink), enforced)},
	)
	return detail
}

func (l *loadBalancer) placementSettings(subnetIDs []string, wanted placement) []converge.Setting {
	addressType, sourceNAT := cmp.Or(l.state.IpAddressType, elbtypes.IpAddressTypeIpv4), l.state.EnablePrefixForIpv6SourceNat
	return moved(
		converge.Setting{Name: "subnets", From: sortedList(l.subnetIDs()), To: sortedList(subnetIDs)},
		converge.Setting{Name: "address type", From: string(addressType), To: string(cmp.Or(wanted.addressType, addressType))},
		converge.Setting{Name: "IPv6 source NAT", From: string(sourceNAT), To: string(cmp.Or(wanted.sourceNAT, sourceNAT))},
	)
}

func (l *loadBalancer) subnetIDs() []string {
	var ids []string
	for _, zone := range l.state.AvailabilityZones {
		ids = append(ids, sdk.ToString(zone.SubnetId))
	}
	return ids
}
