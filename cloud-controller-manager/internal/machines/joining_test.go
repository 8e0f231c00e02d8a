package machines

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

var privateAddress = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}}

// zonedCloud has one machine, with a zone, an address and a label.
type zonedCloud struct {
	oneCloud
	labelReads int
}

func (c *zonedCloud) Machines(context.Context, []string) (map[string]Machine, error) {
	c.reads++
	return map[string]Machine{"1": {ID: "1", Zone: "a", Addresses: privateAddress}}, nil
}

func (c *zonedCloud) NodeLabels(context.Context, *v1.Node, Machine) (map[string]string, error) {
	c.labelReads++
	return map[string]string{"rack": "7"}, nil
}

func tainted(n *v1.Node, key string) *v1.Node {
	n.Spec.Taints = append(n.Spec.Taints, v1.Taint{Key: key})
	return n
}

func newNode() *v1.Node {
	return tainted(node("a", "test://1"), cloudproviderapi.TaintExternalCloudProvider)
}

func initializedNode() *v1.Node {
	n := node("a", "test://1")
	n.Labels, n.Status.Addresses = map[string]string{"rack": "7", v1.LabelTopologyZone: "a", v1.LabelFailureDomainBetaZone: "a"}, privateAddress
	return n
}

func TestOnlyAnInitializationThatBringsNewsChangesTheView(t *testing.T) {
	before := directoryOf(t, &zonedCloud{}, newNode()).View(t.Context()).Digest()
	for name, test := range map[string]struct {
		edit func(*v1.Node)
		same bool
	}{
		"as expected":     {func(*v1.Node) {}, true},
		"another label":   {func(n *v1.Node) { n.Labels["pool"] = "edge" }, false},
		"another value":   {func(n *v1.Node) { n.Labels["rack"] = "8" }, false},
		"another address": {func(n *v1.Node) { n.Status.Addresses = []v1.NodeAddress{{Address: "10.0.0.2"}} }, false},
		"another machine": {func(n *v1.Node) { n.Spec.ProviderID = "test://2" }, false},
		"tainted":         {func(n *v1.Node) { tainted(n, model.AutoscalerTaint) }, false},
		"unready":         {func(n *v1.Node) { n.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady}} }, false},
	} {
		after := initializedNode()
		test.edit(after)
		assert.Equal(t, test.same, before == directoryOf(t, &zonedCloud{}, after).View(t.Context()).Digest(), name)
	}
}

func TestPassesShareTheReadsOfANewNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, joining := &zonedCloud{}, newNode()
		directory := directoryOf(t, cloud, joining)
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() { assert.Len(t, directory.View(t.Context()).All, 1) })
		}
		wg.Wait()
		assert.Equal(t, []int{1, 1}, []int{cloud.reads, cloud.labelReads})
		assert.Empty(t, joining.Labels, "the watch's copy was changed")
	})
}

func TestJoins(t *testing.T) {
	leaving := tainted(initializedNode(), model.AutoscalerTaint)
	for name, test := range map[string]struct {
		before, after *v1.Node
		want          bool
	}{
		"new":                {nil, newNode(), true},
		"new, but excluded":  {nil, leaving, false},
		"initialized":        {newNode(), initializedNode(), true},
		"no longer excluded": {leaving, initializedNode(), true},
		"excluded":           {initializedNode(), leaving, false},
		"relabelled":         {node("a", "test://1"), initializedNode(), false},
	} {
		assert.Equal(t, test.want, Joins(test.before, test.after), name)
	}
}
