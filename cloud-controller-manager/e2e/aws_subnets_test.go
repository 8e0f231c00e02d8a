package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

func TestAWSSubnets(t *testing.T) {
	w := awsWorld(t)
	cloud := w.awsCloud()
	add := func(zone string, spec localaws.SubnetSpec) string {
		spec.VPC, spec.Zone = cloud.VPC, localaws.Region+zone
		return w.awsAPI().AddSubnet(spec)
	}
	const role = "kubernetes.io/role/elb"
	a, b := cloud.PublicSubnets[0], cloud.PublicSubnets[1]
	otherA := add("a", localaws.SubnetSpec{Public: true})
	untagged := add("c", localaws.SubnetSpec{Public: true})
	add("d", localaws.SubnetSpec{Public: true, Tags: localaws.Tags{role: "1", sandbox.ClusterTagKey("green"): "owned"}})
	privateE := add("e", localaws.SubnetSpec{})
	add("-bos-1a", localaws.SubnetSpec{Public: true, ZoneType: localaws.LocalZone})
	w.start(noDriftChecks)
	subnetsOf := func(service *v1.Service) []string { return w.awsSettings(service).Subnets }

	w.subtest("each type discovers as its controller did", func(t *testing.T, w *world) {
		assert.ElementsMatch(t, []string{a, b, untagged}, subnetsOf(w.serve("nlb")))
		assert.ElementsMatch(t, []string{a, b}, subnetsOf(w.serve("external", awsSet("type", "external", "scheme", "internet-facing"))))
	})

	w.subtest("named subnets are added and swapped", func(t *testing.T, w *world) {
		web := w.serve("named", awsSet("subnets", a))
		w.awaitWarning(web, "Caveat", "us-east-1b", "get no traffic")
		w.reconcile(web, awsSet("subnets", otherA))
		w.awaitWarning(web, "ReplacementRefused", "one zone at a time")
		assert.Equal(t, []string{a}, subnetsOf(web))

		for _, subnets := range [][]string{{a, b}, {otherA, b}} {
			assert.Equal(t, addressOf(web), addressOf(w.change(web, awsSet("subnets", strings.Join(subnets, ",")))))
			assert.ElementsMatch(t, subnets, subnetsOf(web))
			w.awaitTraffic(web, 80, "node-1", "node-2")
		}
		w.requireSettled(web)
	})

	w.subtest("a subnet keeps its Elastic IP", func(t *testing.T, w *world) {
		first, second, third := w.awsAPI().AddElasticIP(), w.awsAPI().AddElasticIP(), w.awsAPI().AddElasticIP()
		web := w.serve("elastic", awsSet("subnets", a, "eip-allocations", first))
		w.change(web, awsSet("subnets", a+","+b, "eip-allocations", first+","+second))
		w.change(web, awsSet("eip-allocations", third+","+second))
		w.awaitWarning(web, "Caveat", "does not use "+third)
		assert.Subset(t, w.awsAddresses(web), []string{first, second})
	})

	w.subtest("nodes appear in a new zone", func(t *testing.T, w *world) {
		// Naming its subnets at first keeps it out of the third zone.
		grown := w.serve("grown", awsSet("internal", "true", "subnets", strings.Join(cloud.PrivateSubnets, ",")))
		w.change(grown, awsUnset("subnets"))
		public := w.serve("public")

		w.awsAddNode("node-3", localaws.InstanceSpec{Subnet: privateE})
		w.await("the zone is added", func() error {
			return same(slices.Sorted(slices.Values(append([]string{privateE}, cloud.PrivateSubnets...))), subnetsOf(grown))
		})
		w.awaitWarning(public, "Caveat", "us-east-1e", "get no traffic")
		w.requireSettled(w.awaitReady(grown))
		w.requireSettled(w.awaitReady(public))
	})
}
