package aws

import (
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// loadBalancer implements converge.LoadBalancer.
type loadBalancer struct {
	*request
	arn string
	// state and tags may be shared with other passes: never change what they point to.
	state elbtypes.LoadBalancer
	tags  tags

	// pristine is set if this pass made it, so that it has no listeners and default attributes.
	pristine bool
	searched bool
	// subnetsIgnored is set if CPA left it outside the subnets that the Service now names.
	subnetsIgnored bool
}

func (l *loadBalancer) name() string { return sdk.ToString(l.state.LoadBalancerName) }

func (l *loadBalancer) Facts() converge.Facts {
	hostname := strings.ToLower(sdk.ToString(l.state.DNSName))
	facts := converge.Facts{
		ID: l.arn, Name: l.name(), State: converge.Active, CreatedAt: sdk.ToTime(l.state.CreatedTime),
		Addresses: []string{hostname}, IgnoredKeys: l.ignoredKeys(),
	}
	if hostname != "" {
		facts.Ingress = []v1.LoadBalancerIngress{{Hostname: hostname}}
	}
	if l.state.State != nil {
		switch l.state.State.Code {
		case elbtypes.LoadBalancerStateEnumProvisioning:
			facts.State = converge.Provisioning
		case elbtypes.LoadBalancerStateEnumFailed:
			facts.State = converge.Failed
		}
	}
	return facts
}

// ignoredKeys lists the annotations that would change the load balancer now only
// because its maker did not act on them.
func (l *loadBalancer) ignoredKeys() []string {
	reader := annotations.NewReader(l.service.Annotations)
	var keys []string
	ignore := func(key annotations.Named, ignored bool) {
		if ignored {
			keys = append(keys, key.Name())
		}
	}
	older := internalScheme(keyInternal.Get(reader), l.spec.defaults)
	switch l.tags.mark().by {
	case lbc:
		ignore(keyInternal, reader.Has(keyScheme) && older != l.state.Scheme)
	case cpa:
		for _, key := range ignoredByCPA {
			ignore(key, true)
		}
		for _, family := range []annotations.Family[map[string]string]{keyListenerAttributes, keyPortTGAttrs} {
			for _, key := range family.Members(reader) {
				ignore(key, true)
			}
		}
		ignore(keyScheme, keyScheme.Get(reader) != l.state.Scheme)
		ignore(keyInternal, older != l.state.Scheme)
		ignore(keyName, true)
		ignore(keySubnets, l.subnetsIgnored)
		ignore(keyTags, len(lacking(l.tags, tags(keyTags.Get(reader)))) > 0)
		ignore(keyGroups, len(l.state.SecurityGroups) == 0)
		ignore(keyEIPs, l.state.Scheme == internal)
		ignore(keyPrivateIPs, l.state.Scheme == internetFacing)
	}
	slices.Sort(keys)
	return keys
}

func (l *loadBalancer) Mismatch() error {
	hasGroups := len(l.state.SecurityGroups) > 0
	switch s := l.spec; {
	case l.state.Type != elbtypes.LoadBalancerTypeEnumNetwork:
		return converge.Refuse(converge.InvalidConfiguration, "load balancer %s is of type %s, not network", l.name(), l.state.Type)
	case sdk.ToString(l.state.VpcId) != l.vpc:
		return converge.Refuse(converge.InvalidConfiguration, "load balancer %s is in %s, but the cluster is in %s", l.name(), sdk.ToString(l.state.VpcId), l.vpc)
	case s.scheme != "" && s.scheme != l.state.Scheme:
		return fmt.Errorf("the Service asks for the scheme %s, but the load balancer is %s", s.scheme, l.state.Scheme)
	case len(s.access.groups) > 0 && !hasGroups:
		return fmt.Errorf("%s is set, but the load balancer was created without security groups", keyGroups.Name())
	case s.access.noGroup && hasGroups:
		return fmt.Errorf("%s is set, but the load balancer was created with security groups", keyNoGroup.Name())
	default:
		return nil
	}
}

// isIn reports whether the load balancer is in exactly these subnets.
func (l *loadBalancer) isIn(subnets []subnet) bool {
	return len(subnets) == len(l.state.AvailabilityZones) && !slices.ContainsFunc(subnets, func(n subnet) bool { return !l.uses(n) })
}

func (l *loadBalancer) uses(n subnet) bool {
	return slices.ContainsFunc(l.state.AvailabilityZones, func(zone elbtypes.AvailabilityZone) bool { return sdk.ToString(zone.SubnetId) == n.id })
}

func (l *loadBalancer) covers(zoneName string) bool {
	return slices.ContainsFunc(l.state.AvailabilityZones, func(zone elbtypes.AvailabilityZone) bool { return sdk.ToString(zone.ZoneName) == zoneName })
}
