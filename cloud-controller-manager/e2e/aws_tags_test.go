package e2e

import (
	"maps"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func awsListTags(list string) edit { return awsSet("additional-resource-tags", list) }

// awsTagsOfParts returns, for each part of a Service's load balancer, the tags that name no owner.
func (w *world) awsTagsOfParts(service *v1.Service) map[string]map[string]string {
	w.t.Helper()
	arn := w.idOf(service)
	parts := map[string]map[string]string{
		"load balancer": w.awsTagsOf(arn), "listener": w.awsTagsOf(*w.awsListener(arn, 80).ListenerArn), "target group": w.awsTagsOf(w.awsTargetGroup(service, 80)),
	}
	for _, id := range w.awsLoadBalancer(arn).SecurityGroups {
		tags := map[string]string{}
		for _, tag := range w.awsGroup(id).Tags {
			tags[*tag.Key] = *tag.Value
		}
		if tags["fairlead.dev/role"] == "frontend" {
			parts["security group"] = tags
		}
	}
	for _, tags := range parts {
		maps.DeleteFunc(tags, func(key, _ string) bool {
			return strings.HasPrefix(key, "fairlead.dev/") || strings.HasPrefix(key, "kubernetes.io/")
		})
	}
	return parts
}

func TestAWSRemovesOnlyTheTagsThatItApplied(t *testing.T) {
	type parts = map[string]map[string]string
	w := awsWorld(t)
	w.start(noDriftChecks)
	web := w.serve("web", awsListTags("team=shop,stage=beta,cost=1"))
	arn := w.idOf(web)
	byHand := func(arn string, tags localaws.Tags) {
		awsCall(w, w.awsELB().AddTags, elb.AddTagsInput{ResourceArns: []string{arn}, Tags: awsTags(tags)})
	}

	// The load balancer has "audit" before the Service lists it, and so only the target group gets it from Fairlead.
	byHand(arn, localaws.Tags{"audit": "yes", "owner": "ops"})
	w.change(web, awsListTags("team=shop,stage=live,cost=1,audit=yes"))

	w.controller.Kill()
	byHand(w.awsTargetGroup(web, 80), localaws.Tags{"cost": "2"})
	w.update(web, awsListTags("team=shop"))
	lift := w.inject(tap.Fault{Match: tap.Op("RemoveTags"), Refuse: denial})
	w.start()
	w.awaitCondition(web, "LoadBalancerReady", "LoadBalancerFailed")
	lift()
	w.change(web)
	assert.Equal(t, parts{
		"load balancer": {"team": "shop", "audit": "yes", "owner": "ops"}, "target group": {"team": "shop", "cost": "2"},
		"listener": {"team": "shop"}, "security group": {"team": "shop"},
	}, w.awsTagsOfParts(web))

	// A tag that comes back is someone else's.
	byHand(arn, localaws.Tags{"stage": "live"})
	w.requireSettled(web)
	w.change(web, awsUnset("additional-resource-tags"))
	assert.Equal(t, parts{
		"load balancer": {"stage": "live", "audit": "yes", "owner": "ops"}, "target group": {"cost": "2"}, "listener": {}, "security group": {},
	}, w.awsTagsOfParts(web))
	w.requireSettled(web)

	// Listed tags that are in place without a record, as earlier builds left them, cause no write.
	byHand(w.awsTargetGroup(web, 80), localaws.Tags{"stage": "live"})
	assert.Empty(t, w.callsDuring(func() { w.change(web, awsListTags("stage=live")) }).Writes())
}
