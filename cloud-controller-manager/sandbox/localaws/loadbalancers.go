package localaws

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

var elbName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9-]{0,30}[a-zA-Z0-9])?$`)

// loadBalancer is an NLB, or an Application Load Balancer that stands in for
// someone else's and carries no traffic. Without a kind, it is part of a classic.
type loadBalancer struct {
	resource
	name     string
	kind     elbtypes.LoadBalancerTypeEnum
	scheme   elbtypes.LoadBalancerSchemeEnum
	dnsName  string
	created  time.Time
	active   bool
	vpc      *vpc
	families addressFamilies
	// nodes has one interface in each enabled zone.
	nodes []*networkInterface
	// leaving has the interfaces of subnets that are being removed.
	leaving          []*networkInterface
	groups           []*securityGroup
	privateLinkRules elbtypes.EnforceSecurityGroupInboundRulesOnPrivateLinkTrafficEnum
	listeners        []*listener
	attributes       attributes
}

func (lb *loadBalancer) isNetwork() bool { return lb.kind == elbtypes.LoadBalancerTypeEnumNetwork }

func (lb *loadBalancer) isInternal() bool {
	return lb.scheme == elbtypes.LoadBalancerSchemeEnumInternal
}

// path is the end of the ARN, such as net/web/0123456789abcdef.
func (lb *loadBalancer) path() string { return strings.TrimPrefix(lb.id, elbARNPrefix+"loadbalancer/") }

func (lb *loadBalancer) nodeIn(z *zone) *networkInterface {
	return lists.First(lb.nodes, func(node *networkInterface) bool { return node.subnet.zone == z })
}

func (lb *loadBalancer) targetGroups() []*targetGroup { return groupsBehind(lb.listeners) }

func checkName(name string) error {
	if !elbName.MatchString(name) {
		return invalid("The name '%s' must have 1 to 32 letters, digits or hyphens, and no hyphen at either end", name)
	}
	return nil
}

func (s *session) createLoadBalancer(in *elb.CreateLoadBalancerInput) (*elb.CreateLoadBalancerOutput, error) {
	lb, placements, err := s.draftLoadBalancer(in)
	if err != nil {
		return nil, err
	}
	// Unconfirmed [load-balancer-repeat]: a repeated create neither compares nor applies its tags.
	if existing := lists.First(s.loadBalancers.rows, func(other *loadBalancer) bool { return strings.EqualFold(other.name, lb.name) }); existing != nil {
		if !existing.sameSettings(lb, placements) {
			return nil, refuse("DuplicateLoadBalancerName", "A load balancer named '%s' exists with other settings", lb.name)
		}
		return &elb.CreateLoadBalancerOutput{LoadBalancers: []elbtypes.LoadBalancer{existing.describe()}}, nil
	}
	ofKind := lists.Where(s.loadBalancers.rows, func(other *loadBalancer) bool { return other.kind == lb.kind })
	if limit := s.quotas().LoadBalancers; len(ofKind) >= limit {
		return nil, refuse("TooManyLoadBalancers", "The quota of %d load balancers has been reached", limit)
	}
	if err := s.place(lb, placements, lb.families); err != nil {
		return nil, err
	}
	s.loadBalancers.add(lb)
	s.hideAtFirst(lb)
	s.after(&s.options.ProvisionTime, func() { lb.active = true })
	if lb.isNetwork() {
		s.network.Attach(lb.dnsName, s.hostFor(lb))
	}
	return &elb.CreateLoadBalancerOutput{LoadBalancers: []elbtypes.LoadBalancer{lb.describe()}}, nil
}

// draftLoadBalancer validates a request without changing the account.
func (s *session) draftLoadBalancer(in *elb.CreateLoadBalancerInput) (*loadBalancer, []placement, error) {
	lb := &loadBalancer{
		name:    aws.ToString(in.Name),
		kind:    cmp.Or(in.Type, elbtypes.LoadBalancerTypeEnumApplication),
		scheme:  cmp.Or(in.Scheme, elbtypes.LoadBalancerSchemeEnumInternetFacing),
		created: time.Now(),
	}
	err := checkName(lb.name)
	switch {
	case err != nil:
		return nil, nil, err
	case strings.HasPrefix(lb.name, "internal-"):
		return nil, nil, invalid("The name '%s' cannot begin with 'internal-'", lb.name)
	case !lb.isNetwork() && lb.kind != elbtypes.LoadBalancerTypeEnumApplication:
		return nil, nil, invalid("The type '%s' is not supported", lb.kind)
	case !slices.Contains(lb.scheme.Values(), lb.scheme):
		return nil, nil, invalid("The scheme '%s' must be internal or internet-facing", lb.scheme)
	}
	if lb.tags, err = lb.tags.withELB(in.Tags); err != nil {
		return nil, nil, err
	}
	if lb.families, err = lb.families.changed(in.IpAddressType, in.EnablePrefixForIpv6SourceNat); err != nil {
		return nil, nil, err
	}
	placements, err := s.parsePlacements(in.Subnets, in.SubnetMappings)
	if err != nil {
		return nil, nil, err
	}
	lb.vpc = placements[0].subnet.vpc
	if lb.groups, err = s.groupsForLoadBalancer(lb, in.SecurityGroups); err != nil {
		return nil, nil, err
	}
	if !lb.isNetwork() && len(lb.groups) == 0 {
		lb.groups = []*securityGroup{lb.vpc.defaultGroup}
	}
	serial := s.ids.hex(16)
	lb.id = fmt.Sprintf("%sloadbalancer/%s/%s/%s", elbARNPrefix, lb.kind[:3], lb.name, serial)
	lb.dnsName = fmt.Sprintf("%s-%s.elb.%s.localhost", lb.name, serial, Region)
	lb.attributes = defaultsOf(lb.attributeSpecs())
	return lb, placements, nil
}

func (lb *loadBalancer) sameSettings(draft *loadBalancer, placements []placement) bool {
	differs := func(p placement) bool {
		node := lb.nodeIn(p.subnet.zone)
		return node == nil || !p.describes(node)
	}
	return lb.kind == draft.kind && lb.scheme == draft.scheme && lb.families == draft.families &&
		lists.SameSet(ids(lb.groups), ids(draft.groups)) && len(lb.nodes) == len(placements) && !slices.ContainsFunc(placements, differs)
}

func (s *session) groupsForLoadBalancer(lb *loadBalancer, groupIDs []string) ([]*securityGroup, error) {
	if limit := s.quotas().GroupsPerInterface; len(groupIDs) > limit {
		return nil, misconfigured("A load balancer may have at most %d security groups", limit)
	}
	return resolve(groupIDs, func(id string) (*securityGroup, error) {
		group, ok := s.securityGroups.visible(s, id)
		if !ok || group.vpc != lb.vpc {
			return nil, refuse("InvalidSecurityGroup", "The security group '%s' does not exist in VPC '%s'", id, lb.vpc.id)
		}
		return group, nil
	})
}

func (s *session) setSecurityGroups(in *elb.SetSecurityGroupsInput) (*elb.SetSecurityGroupsOutput, error) {
	lb, err := s.findLoadBalancer(aws.ToString(in.LoadBalancerArn))
	if err != nil {
		return nil, err
	}
	groups, err := s.groupsForLoadBalancer(lb, in.SecurityGroups)
	enforce := cmp.Or(in.EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic, lb.privateLinkRules)
	switch {
	case err != nil:
		return nil, err
	case len(lb.groups) == 0:
		return nil, misconfigured("Security groups cannot be set on a Network Load Balancer that was created without any")
	case len(groups) == 0: // Unconfirmed [last-security-group]: the last group cannot be taken away.
		return nil, invalid("At least one security group must be specified")
	case enforce != "" && !slices.Contains(enforce.Values(), enforce):
		return nil, invalid("The PrivateLink setting '%s' must be on or off", enforce)
	}
	lb.setGroups(groups)
	lb.privateLinkRules = enforce
	return &elb.SetSecurityGroupsOutput{SecurityGroupIds: ids(groups), EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic: enforce}, nil
}

func (lb *loadBalancer) setGroups(groups []*securityGroup) {
	lb.groups = groups
	for _, node := range lb.nodes {
		node.groups = groups
	}
}

// retire takes a deleted load balancer off the network. Its interfaces linger.
func (a *account) retire(lb *loadBalancer) {
	for _, node := range lb.nodes {
		a.after(&a.options.ReleaseTime, func() { a.removeInterface(node) })
	}
	a.network.Detach(lb.dnsName)
}

func (s *session) deleteLoadBalancer(in *elb.DeleteLoadBalancerInput) (*elb.DeleteLoadBalancerOutput, error) {
	arn := aws.ToString(in.LoadBalancerArn)
	lb := s.loadBalancers.byID[arn]
	if lb == nil {
		return &elb.DeleteLoadBalancerOutput{}, loadBalancerKind.checkARN(arn)
	}
	if lb.attributes.enabled(deletionProtection) {
		return nil, refuse("OperationNotPermitted", "Load balancer '%s' cannot be deleted because deletion protection is enabled", arn)
	}
	if s.endpointServiceOf(lb) != nil {
		return nil, refuse("ResourceInUse", "Load balancer '%s' cannot be deleted because it is currently associated with another service", arn)
	}
	for _, l := range lb.listeners {
		s.removeListener(l)
	}
	s.retire(lb)
	s.loadBalancers.remove(lb)
	return &elb.DeleteLoadBalancerOutput{}, nil
}

func (s *session) describeLoadBalancers(in *elb.DescribeLoadBalancersInput) (*elb.DescribeLoadBalancersOutput, error) {
	var found []*loadBalancer
	var err error
	switch {
	case len(in.LoadBalancerArns) > 0 && len(in.Names) > 0:
		err = invalid("Names and ARNs cannot be specified together")
	case len(in.LoadBalancerArns) > 0:
		found, err = resolveBatch(in.LoadBalancerArns, s.findLoadBalancer)
	case len(in.Names) > 0:
		found, err = resolveBatch(in.Names, s.findLoadBalancerNamed)
	default:
		found = s.loadBalancers.allVisible(s)
	}
	if err != nil {
		return nil, err
	}
	found, next, err := elbPage(found, in.Marker, in.PageSize)
	return &elb.DescribeLoadBalancersOutput{LoadBalancers: lists.Map(found, (*loadBalancer).describe), NextMarker: next}, err
}

func (s *session) findLoadBalancerNamed(name string) (*loadBalancer, error) {
	if lb := lists.First(s.loadBalancers.rows, func(lb *loadBalancer) bool { return strings.EqualFold(lb.name, name) && s.sees(lb) }); lb != nil {
		return lb, nil
	}
	return nil, cmp.Or(checkName(name), loadBalancerKind.notFound(name))
}

func (lb *loadBalancer) describe() elbtypes.LoadBalancer {
	state := elbtypes.LoadBalancerStateEnumProvisioning
	if lb.active {
		state = elbtypes.LoadBalancerStateEnumActive
	}
	return elbtypes.LoadBalancer{
		LoadBalancerArn:              new(lb.id),
		LoadBalancerName:             new(lb.name),
		DNSName:                      new(lb.dnsName),
		CanonicalHostedZoneId:        new("ZSANDBOX"),
		CreatedTime:                  new(lb.created),
		Type:                         lb.kind,
		Scheme:                       lb.scheme,
		State:                        &elbtypes.LoadBalancerState{Code: state},
		VpcId:                        new(lb.vpc.id),
		AvailabilityZones:            lb.describeZones(),
		SecurityGroups:               ids(lb.groups),
		IpAddressType:                lb.families.addressType(),
		EnablePrefixForIpv6SourceNat: lb.families.natSetting(),

		EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic: optional(string(lb.privateLinkRules)),
	}
}
