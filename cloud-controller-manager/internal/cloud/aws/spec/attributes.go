package spec

import (
	"maps"
	"math"
	"slices"

	a "github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

// attributeSet holds the attributes that AWS documents for one part of a Network Load Balancer, with their values.
// It is only for warnings: any attribute is passed on, since AWS adds new ones.
type attributeSet struct {
	of, annotation string
	formats        map[string]a.Format[string]
}

func numberFrom(low, high int) a.Format[string] { return a.Verbatim(a.Int(low, high)) }

var (
	trueOrFalse = a.OneOf("true", "false")
	targetCount = numberFrom(1, math.MaxInt32).Described("a number from 1")
	percentage  = a.Either(a.OneOf("off"), numberFrom(1, 100))

	loadBalancerAttributes = attributeSet{"load balancer", keyAttributes.Name(), map[string]a.Format[string]{
		AttributeCrossZone:                       trueOrFalse,
		AttributeAccessLog:                       trueOrFalse,
		attributeLogBucket:                       a.Text("a bucket's name"),
		attributeLogPrefix:                       a.Text("a prefix"),
		"deletion_protection.enabled":            trueOrFalse,
		"ipv6.deny_all_igw_traffic":              trueOrFalse,
		"zonal_shift.config.enabled":             trueOrFalse,
		"dns_record.client_routing_policy":       a.OneOf("availability_zone_affinity", "partial_availability_zone_affinity", "any_availability_zone"),
		"secondary_ips.auto_assigned.per_subnet": numberFrom(0, 7),
	}}
	targetGroupAttributes = attributeSet{"target group", KeyGroupAttributes.Name(), map[string]a.Format[string]{
		AttributeDrain:     numberFrom(0, 3600),
		AttributeSticky:    trueOrFalse,
		AttributeClientIP:  trueOrFalse,
		AttributeProxy:     trueOrFalse,
		AttributeCrossZone: a.OneOf("true", "false", "use_load_balancer_configuration"),
		"stickiness.type":  a.OneOf("source_ip"),

		"deregistration_delay.connection_termination.enabled":                            trueOrFalse,
		"target_health_state.unhealthy.connection_termination.enabled":                   trueOrFalse,
		"target_health_state.unhealthy.draining_interval_seconds":                        numberFrom(0, 360000),
		"target_group_health.dns_failover.minimum_healthy_targets.count":                 a.Either(a.OneOf("off"), targetCount),
		"target_group_health.dns_failover.minimum_healthy_targets.percentage":            percentage,
		"target_group_health.unhealthy_state_routing.minimum_healthy_targets.count":      targetCount,
		"target_group_health.unhealthy_state_routing.minimum_healthy_targets.percentage": percentage,
	}}
	listenerAttributes = attributeSet{"listener", Annotations.Prefixes[0] + "listener-attributes.PROTOCOL-PORT", map[string]a.Format[string]{
		"tcp.idle_timeout.seconds": numberFrom(60, 6000),
	}}
	attributeSets = []attributeSet{loadBalancerAttributes, targetGroupAttributes, listenerAttributes}
)

// checkAttributes looks at every annotation that holds attributes, whether or not the load balancer uses it.
func checkAttributes(r *a.Reader) {
	loadBalancerAttributes.check(r, keyAttributes)
	targetGroupAttributes.check(r, KeyGroupAttributes)
	for _, key := range KeyPortTGAttrs.Members(r) {
		targetGroupAttributes.check(r, key)
	}
	for _, key := range KeyListenerAttributes.Members(r) {
		listenerAttributes.check(r, key)
	}
}

const refusedByAWS = "AWS refuses that for a Network Load Balancer, so the attributes beside it are not set either, and a new port may get no traffic"

func (s attributeSet) check(r *a.Reader, key a.Key[map[string]string]) {
	if !r.States(key) {
		return
	}
	// Another reader takes a malformed list, which is a problem only where it is used.
	for name, value := range key.Get(r.Again()) {
		if format, known := s.formats[name]; known {
			if _, err := format.Parse(value); err != nil {
				r.Wrong(key, "%s is %.120q: %s. %s", name, value, format.Explain(err), refusedByAWS)
			}
		} else if meant := a.NearMiss(name, slices.Sorted(maps.Keys(s.formats))); meant != "" {
			r.Wrong(key, "%.120q is not a %s attribute; the nearest is %s. %s", name, s.of, meant, refusedByAWS)
		} else if i := slices.IndexFunc(attributeSets, func(other attributeSet) bool { _, known := other.formats[name]; return known }); i >= 0 {
			r.Wrong(key, "%s is a %s attribute; move it to %s. %s", name, attributeSets[i].of, attributeSets[i].annotation, refusedByAWS)
		} else {
			r.Doubtful(key, "%.120q is not a %s attribute that Fairlead knows. It is passed on, and AWS refuses it unless it is new; check its name", name, s.of)
		}
	}
}
