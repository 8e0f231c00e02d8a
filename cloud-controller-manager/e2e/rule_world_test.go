package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

type (
	ruleObject = v1alpha1.FirewallRule
	ruleSpec   = v1alpha1.FirewallRuleSpec
)

// ruleWorld is a world with FirewallRules. One of aws and do is set.
type ruleWorld struct {
	*world
	root   *testing.T
	client client.Client
	aws    *sandbox.AWS
	do     *sandbox.DigitalOcean
}

func ruleWorldOf(w *world) ruleWorld {
	r := ruleWorld{world: w, root: w.t, client: w.installResources()}
	r.aws, _ = w.Cloud.(*sandbox.AWS)
	r.do, _ = w.Cloud.(*sandbox.DigitalOcean)
	return r
}

// scene runs one case, and then shows that deleting its rules leaves nothing.
func (w ruleWorld) scene(name string, test func(t *testing.T, w ruleWorld)) {
	defer func() { w.t = w.root }()
	passed := w.root.Run(name, func(t *testing.T) {
		w.t = t
		test(t, w)
		require.NoError(t, w.client.DeleteAllOf(w.ctx, &ruleObject{}))
		w.requireNoTrace()
	})
	if !passed {
		w.root.FailNow()
	}
}

// start runs a controller that outlives the scene.
func (w ruleWorld) start(args ...string) {
	whole := *w.world
	whole.t = w.root
	whole.start(args...)
	w.controller, w.extra = whole.controller, whole.extra
}

func (w ruleWorld) restart() {
	w.controller.Kill()
	w.start()
}

// requireNoTrace waits only for the objects: their finalizers must outlast the rest.
func (w ruleWorld) requireNoTrace() {
	w.t.Helper()
	w.await("the rules are gone", func() error { return same(nil, w.rules()) })
	require.Empty(w.t, w.groups())
	leases, err := w.kube.CoordinationV1().Leases(metav1.NamespaceSystem).List(w.ctx, metav1.ListOptions{})
	require.NoError(w.t, err)
	for _, lease := range leases.Items {
		require.NotContains(w.t, aws.ToString(lease.Spec.HolderIdentity), "machine/")
	}
}

func (w ruleWorld) rules() []ruleObject {
	w.t.Helper()
	var list v1alpha1.FirewallRuleList
	require.NoError(w.t, w.client.List(w.ctx, &list))
	return list.Items
}

func ruleRanges(cidrs ...string) (ranges []v1alpha1.IPRange) {
	for _, cidr := range cidrs {
		ranges = append(ranges, v1alpha1.IPRange{CIDR: cidr})
	}
	return ranges
}

// ruleFor opens a TCP port to someone, as the entry ruleEntry(port).
func ruleFor(node string, port int) ruleSpec {
	return ruleSpec{NodeName: node, Direction: v1alpha1.DirectionIngress, Protocol: "tcp", FromPort: int32(port), IPRanges: ruleRanges(someonesRange)}
}

func ruleEntry(port int) string { return fmt.Sprintf("tcp/%d from %s", port, someonesRange) }

func ruleNamed(name string) *ruleObject {
	return &ruleObject{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (w ruleWorld) add(name string, spec ruleSpec) {
	w.t.Helper()
	rule := ruleNamed(name)
	rule.Spec = spec
	require.NoError(w.t, w.client.Create(w.ctx, rule))
}

func (w ruleWorld) open(name string, spec ruleSpec) *ruleObject {
	w.t.Helper()
	w.add(name, spec)
	return w.awaitReason(name, "Synced")
}

func (w ruleWorld) rule(name string) *ruleObject {
	w.t.Helper()
	rule := ruleNamed(name)
	require.NoError(w.t, w.client.Get(w.ctx, client.ObjectKeyFromObject(rule), rule))
	return rule
}

func (w ruleWorld) edit(name string, edit func(*ruleSpec)) {
	w.t.Helper()
	rule := w.rule(name)
	patch := client.MergeFrom(rule.DeepCopy())
	edit(&rule.Spec)
	require.NoError(w.t, w.client.Patch(w.ctx, rule, patch))
}

// drop deletes a rule and waits until it is gone.
func (w ruleWorld) drop(name string) {
	w.t.Helper()
	require.NoError(w.t, w.client.Delete(w.ctx, ruleNamed(name)))
	w.await(name+" is gone", func() error {
		return same(false, slices.ContainsFunc(w.rules(), func(rule ruleObject) bool { return rule.Name == name }))
	})
}

// ruleCondition is empty until a pass has seen the current spec.
func ruleCondition(rule *ruleObject) metav1.Condition {
	if ready := meta.FindStatusCondition(rule.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == rule.Generation {
		return *ready
	}
	return metav1.Condition{}
}

func (w ruleWorld) awaitReason(name, reason string) (rule *ruleObject) {
	w.t.Helper()
	w.await(name+" has reason "+reason, func() error {
		if rule = w.rule(name); ruleCondition(rule).Reason != reason {
			return fmt.Errorf("its status is %+v", rule.Status)
		}
		return nil
	})
	return rule
}

func (w ruleWorld) awaitRepair(name, text string) {
	w.t.Helper()
	// Events about a cluster-scoped object are kept in the default namespace.
	w.awaitEvent(&v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, UID: w.rule(name).UID}}, "DriftRepaired", text)
}

// ruleGroup is the true state of a node's own security group or firewall.
type ruleGroup struct {
	id                string
	machines, entries []string
}

func (w ruleWorld) groups() []ruleGroup {
	w.t.Helper()
	groups, err := w.readGroups()
	require.NoError(w.t, err)
	return groups
}

func (w ruleWorld) readGroups() (groups []ruleGroup, _ error) {
	if w.aws != nil {
		return w.readSecurityGroups()
	}
	for _, fw := range w.do.API.Firewalls() {
		if !strings.HasPrefix(fw.Name, "fairlead-droplet-") {
			continue
		}
		group := ruleGroup{id: fw.ID}
		for _, id := range fw.DropletIDs {
			group.machines = append(group.machines, strconv.Itoa(id))
		}
		for _, rule := range fw.InboundRules {
			for _, cidr := range rule.Sources.Addresses {
				group.entries = append(group.entries, fmt.Sprintf("%s/%s from %s", rule.Protocol, rule.PortRange, cidr))
			}
		}
		for _, rule := range fw.OutboundRules {
			for _, cidr := range rule.Destinations.Addresses {
				group.entries = append(group.entries, fmt.Sprintf("%s/%s to %s", rule.Protocol, rule.PortRange, cidr))
			}
		}
		groups = append(groups, group)
	}
	return groups, nil
}

// readSecurityGroups reads attachments first, so that a group never shows as
// attached with rules from before it was.
func (w ruleWorld) readSecurityGroups() (groups []ruleGroup, _ error) {
	ctx := context.WithoutCancel(w.ctx)
	interfaces, interfacesErr := w.aws.API.EC2().DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{})
	all, err := w.aws.API.EC2().DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{})
	if err = errors.Join(err, interfacesErr); err != nil {
		return nil, err
	}
	for _, item := range all.SecurityGroups {
		if !strings.HasPrefix(*item.GroupName, "k8s-fairlead-i-") {
			continue
		}
		group := ruleGroup{id: *item.GroupId, entries: sandbox.InboundRules(item)}
		for _, entry := range sandbox.InboundRules(ec2types.SecurityGroup{IpPermissions: item.IpPermissionsEgress}) {
			group.entries = append(group.entries, strings.Replace(entry, " from ", " to ", 1))
		}
		for _, eni := range interfaces.NetworkInterfaces {
			if slices.ContainsFunc(eni.Groups, func(g ec2types.GroupIdentifier) bool { return *g.GroupId == group.id }) {
				group.machines = append(group.machines, aws.ToString(eni.Attachment.InstanceId))
			}
		}
		groups = append(groups, group)
	}
	return groups, nil
}

// entriesOn lists what the groups on a node allow.
func (w ruleWorld) entriesOn(node string) (entries []string) {
	w.t.Helper()
	for _, group := range w.groups() {
		if slices.Contains(group.machines, w.machines[node].ID) {
			entries = append(entries, group.entries...)
		}
	}
	slices.Sort(entries)
	return entries
}

func (w ruleWorld) requireEntries(node string, want ...string) {
	w.t.Helper()
	require.ElementsMatch(w.t, want, w.entriesOn(node), node)
}

// awaitPlaces waits until a rule is on exactly these nodes, and no other group exists.
func (w ruleWorld) awaitPlaces(name string, nodes ...string) {
	w.t.Helper()
	w.await(fmt.Sprint(name, " is on ", nodes), func() error {
		groups := w.groups()
		var want []v1alpha1.ReachedNode
		for _, node := range nodes {
			i := slices.IndexFunc(groups, func(group ruleGroup) bool { return slices.Equal(group.machines, []string{w.machines[node].ID}) })
			if i < 0 {
				return fmt.Errorf("%s has no group of its own among %v", node, groups)
			}
			want = append(want, v1alpha1.ReachedNode{Name: node, GroupID: groups[i].id})
		}
		status := w.rule(name).Status
		return errors.Join(same(len(nodes), len(groups)), same(want, status.Nodes), same(len(nodes), int(status.NodeCount)))
	})
}

// interfaceOf returns the primary network interface of a node on AWS, and its groups.
func (w ruleWorld) interfaceOf(node string) (id string, groups []string) {
	w.t.Helper()
	out, err := w.aws.API.EC2().DescribeInstances(w.ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{w.machines[node].ID}})
	require.NoError(w.t, err)
	eni := out.Reservations[0].Instances[0].NetworkInterfaces[0]
	for _, group := range eni.Groups {
		groups = append(groups, *group.GroupId)
	}
	return *eni.NetworkInterfaceId, groups
}

func (w ruleWorld) setGroups(node string, groups ...string) {
	w.t.Helper()
	id, _ := w.interfaceOf(node)
	_, err := w.aws.API.EC2().ModifyNetworkInterfaceAttribute(w.ctx, &ec2.ModifyNetworkInterfaceAttributeInput{NetworkInterfaceId: &id, Groups: groups})
	require.NoError(w.t, err)
}

// killAfter kills the controller when the next matching call has taken effect, before its reply.
func (w ruleWorld) killAfter(match func(tap.Call) bool) (await func()) {
	victim, killed := w.controller, make(chan struct{})
	kill := sync.OnceFunc(func() { victim.Kill(); close(killed) })
	w.Cloud.Tap().Observe(func(call tap.Call) {
		if match(call) {
			kill()
		}
	})
	return func() {
		w.t.Helper()
		select {
		case <-killed:
		case <-time.After(patience):
			w.t.Fatal("the call to be killed after never came")
		}
	}
}

func (w ruleWorld) apply(manifest string, options ...client.CreateOption) error {
	var object unstructured.Unstructured
	require.NoError(w.t, yaml.Unmarshal([]byte(manifest), &object.Object))
	return w.client.Create(w.ctx, &object, append(options, client.FieldValidation(metav1.FieldValidationStrict))...)
}
