package localaws

import (
	"cmp"
	"time"
)

// Options shape the account. The zero value is instant, unthrottled and allows everything.
type Options struct {
	// ProvisionTime is how long a new load balancer is provisioning.
	ProvisionTime time.Duration
	// InitialTime is how long a target is initial, and so takes no traffic. It
	// counts from when the target is registered and a listener uses its group or,
	// on a Classic Load Balancer, its zone has a subnet.
	InitialTime time.Duration
	// NoChecksAtWeightZero leaves a group's targets unused while its only weight
	// is 0. Unconfirmed [weight-zero-checks]: whether AWS checks them.
	NoChecksAtWeightZero bool
	// DrainTime is how long a deregistered target is draining, unless its
	// group's deregistration delay, or a Classic Load Balancer's draining timeout, is shorter.
	DrainTime time.Duration
	// ReleaseTime is how long a load balancer's network interfaces outlive it,
	// holding its security groups and addresses.
	ReleaseTime time.Duration
	// SubnetRemovalTime is how long a load balancer's network interface stays in
	// a subnet that it has left. Meanwhile that zone cannot be added.
	SubnetRemovalTime time.Duration
	// CertificateReleaseTime is how long ACM takes a certificate for in use after its last listener has let go of it.
	CertificateReleaseTime time.Duration
	// VisibilityDelay is how long a new load balancer, target group, listener, imported
	// certificate or security group is not found. Its name is taken all the same.
	VisibilityDelay time.Duration
	// HealthUnavailable is a fault of ELB's own: targets take traffic as ever, but their state is unavailable.
	HealthUnavailable bool
	// Latency is added to every call.
	Latency time.Duration
	Quotas  Quotas
	Buckets Buckets
	// AllowedActions is the caller's IAM policy for ELB, EC2 and ACM, with entries
	// such as "elasticloadbalancing:AddTags" or "ec2:Describe*". Nil allows all.
	AllowedActions []string
	// RequiredTags are the policy's conditions on ACM's actions.
	RequiredTags map[string]TagCondition
	// ChecksGroupsAsCaller makes ELB call ec2:GetSecurityGroupsForVpc in its caller's name, as it does in some accounts.
	ChecksGroupsAsCaller bool
}

// TagCondition names the tag keys, if any, without which an allowed action is denied.
type TagCondition = struct{ InRequest, OnResource string }

// Quotas are the account's limits. A zero field means AWS's default.
type Quotas struct {
	LoadBalancers               int // 50 of each type
	TargetGroups                int // 3,000
	SecurityGroups              int // 2,500
	ListenersPerLoadBalancer    int // 50
	CertificatesPerLoadBalancer int // 25, besides the default ones
	ImportedCertificates        int // 2,500
	TargetsPerGroup             int // 1,000
	TargetsPerLoadBalancer      int // 3,000
	TargetsPerZone              int // 500; with cross-zone balancing every target counts in every zone
	RulesPerGroup               int // 60 for each direction and address family
	GroupsPerInterface          int // 5
	ClassicLoadBalancers        int // 20
	ClassicListeners            int // 100 on each
	ClassicInstances            int // 1,000 behind each
	ClassicTags                 int // 50 on each. Unconfirmed [classic-tag-limit]: the API reference still says 10
}

func (q Quotas) withDefaults() Quotas {
	return Quotas{
		LoadBalancers:               cmp.Or(q.LoadBalancers, 50),
		TargetGroups:                cmp.Or(q.TargetGroups, 3000),
		SecurityGroups:              cmp.Or(q.SecurityGroups, 2500),
		ListenersPerLoadBalancer:    cmp.Or(q.ListenersPerLoadBalancer, 50),
		CertificatesPerLoadBalancer: cmp.Or(q.CertificatesPerLoadBalancer, 25),
		ImportedCertificates:        cmp.Or(q.ImportedCertificates, 2500),
		TargetsPerGroup:             cmp.Or(q.TargetsPerGroup, 1000),
		TargetsPerLoadBalancer:      cmp.Or(q.TargetsPerLoadBalancer, 3000),
		TargetsPerZone:              cmp.Or(q.TargetsPerZone, 500),
		RulesPerGroup:               cmp.Or(q.RulesPerGroup, 60),
		GroupsPerInterface:          cmp.Or(q.GroupsPerInterface, 5),
		ClassicLoadBalancers:        cmp.Or(q.ClassicLoadBalancers, 20),
		ClassicListeners:            cmp.Or(q.ClassicListeners, 100),
		ClassicInstances:            cmp.Or(q.ClassicInstances, 1000),
		ClassicTags:                 cmp.Or(q.ClassicTags, maxTags),
	}
}
