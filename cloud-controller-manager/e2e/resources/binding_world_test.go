package resources

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

func tgbWorld(t *testing.T) *harness.World {
	t.Helper()
	w := harness.AWSWorld(t)
	w.InstallResources()
	return w
}

func tgbGroupName(arn string) string { return strings.Split(arn, "/")[1] }

// tgbListen puts a load balancer in front of a target group, on port 80.
func tgbListen(w *harness.World, arn string, subnets []string, edits ...func(*elb.CreateLoadBalancerInput)) (address string) {
	w.T.Helper()
	input := elb.CreateLoadBalancerInput{Name: new(tgbGroupName(arn)), Type: elbtypes.LoadBalancerTypeEnumNetwork, Subnets: subnets}
	for _, edit := range edits {
		edit(&input)
	}
	lb := harness.AWSCall(w, w.AWSELB().CreateLoadBalancer, input).LoadBalancers[0]
	harness.AWSCall(w, w.AWSELB().CreateListener, elb.CreateListenerInput{
		LoadBalancerArn: lb.LoadBalancerArn, Port: new(int32(80)), Protocol: elbtypes.ProtocolEnumTcp,
		DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: &arn}},
	})
	return *lb.DNSName
}

func tgbCallTo(arn, op string) func(tap.Call) bool {
	return func(call tap.Call) bool { return call.Op == op && call.Resource == arn }
}

func tgbCalls(w *harness.World, arn, op string) tap.Calls {
	return w.Cloud.Tap().Calls().Where(tgbCallTo(arn, op))
}

func tgbShared(b *harness.Binding) { b.Spec.MultiClusterTargetGroup = true }

func tgbService(name string) harness.BindingEdit {
	return func(b *harness.Binding) { b.Spec.ServiceRef.Name = name }
}

func tgbByName(arn string) harness.BindingEdit {
	return func(b *harness.Binding) { b.Spec.TargetGroupARN, b.Spec.TargetGroupName = "", tgbGroupName(arn) }
}

// tgbAdmit adds a rule for a range or a security group. Port 0 stands for no ports.
func tgbAdmit[Port int | string](from string, port Port) harness.BindingEdit {
	rule := v1alpha1.IngressRule{From: []v1alpha1.Source{{IPBlock: &v1alpha1.IPBlock{CIDR: from}}}}
	if strings.HasPrefix(from, "sg-") {
		rule.From = []v1alpha1.Source{{SecurityGroup: &v1alpha1.SecurityGroup{GroupID: from}}}
	}
	if text := fmt.Sprint(port); text != "0" {
		rule.Ports = []v1alpha1.IngressPort{{Port: new(intstr.Parse(text))}}
	}
	return func(b *harness.Binding) {
		b.Spec.Networking = cmp.Or(b.Spec.Networking, &v1alpha1.Networking{})
		b.Spec.Networking.Ingress = append(b.Spec.Networking.Ingress, rule)
	}
}

func tgbTryUpdate(w *harness.World, b *harness.Binding, edits ...harness.BindingEdit) error {
	before := w.GetBinding(b)
	after := before.DeepCopy()
	for _, edit := range edits {
		edit(after)
	}
	return w.ClientFor(b).Patch(w.Ctx, after, client.MergeFrom(before))
}

func tgbUpdate(w *harness.World, b *harness.Binding, edits ...harness.BindingEdit) *harness.Binding {
	w.T.Helper()
	require.NoError(w.T, tgbTryUpdate(w, b, edits...))
	return b
}

func tgbAwaitReady(w *harness.World, b *harness.Binding) *harness.Binding {
	w.T.Helper()
	return w.AwaitBinding(b, "Synced")
}

// tgbSubject lets the helpers for a Service's events read a binding's.
func tgbSubject(b *harness.Binding) *v1.Service { return &v1.Service{ObjectMeta: b.ObjectMeta} }

// tgbLeases lists all of Fairlead's records.
func tgbLeases(w *harness.World) (names []string) {
	w.T.Helper()
	leases, err := w.Kube.CoordinationV1().Leases(metav1.NamespaceSystem).List(w.Ctx, metav1.ListOptions{LabelSelector: "!apiserver.kubernetes.io/identity,fairlead.dev/record!=controller"})
	require.NoError(w.T, err)
	for _, lease := range leases.Items {
		names = append(names, lease.Name)
	}
	return names
}

// awaitNoLeases allows for the records of firewall needs, which go a moment after their owners.
func awaitNoLeases(w *harness.World) {
	w.T.Helper()
	w.Await("no Lease is left", func() error { return harness.Same(nil, tgbLeases(w)) })
}

func kubectlIn(a *harness.PodApp, input string, args ...string) string {
	a.W.T.Helper()
	return a.W.Kubectl(input, append([]string{"--namespace", a.Namespace}, args...)...)
}
