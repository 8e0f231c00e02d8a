package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

type (
	tgb     = v1alpha1.TargetGroupBinding
	tgbEdit func(*tgb)
)

func tgbWorld(t *testing.T) *world {
	t.Helper()
	w := awsWorld(t)
	w.installResources()
	return w
}

// tgbClient knows the one kind, and so needs no discovery.
func (w *world) tgbClient() client.Client {
	w.t.Helper()
	kinds, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	require.NoError(w.t, v1alpha1.AddToScheme(kinds))
	mapper.Add(v1alpha1.GroupVersion.WithKind("TargetGroupBinding"), meta.RESTScopeNamespace)
	c, err := client.New(w.Plane.Config, client.Options{Scheme: kinds, Mapper: mapper})
	require.NoError(w.t, err)
	return c
}

// tgbGroup makes a target group as Terraform would, and returns its ARN.
func (w *world) tgbGroup(kind elbtypes.TargetTypeEnum, edits ...func(*elb.CreateTargetGroupInput)) string {
	w.t.Helper()
	input := elb.CreateTargetGroupInput{
		Name: new(fmt.Sprint("terraform-", serial.Add(1))), TargetType: kind, Protocol: elbtypes.ProtocolEnumTcp, Port: new(int32(80)), VpcId: &w.awsCloud().VPC,
	}
	for _, edit := range edits {
		edit(&input)
	}
	return *awsCall(w, w.awsELB().CreateTargetGroup, input).TargetGroups[0].TargetGroupArn
}

func tgbGroupName(arn string) string { return strings.Split(arn, "/")[1] }

// tgbListen puts a load balancer in front of a target group, on port 80.
func (w *world) tgbListen(arn string, subnets []string, edits ...func(*elb.CreateLoadBalancerInput)) (address string) {
	w.t.Helper()
	input := elb.CreateLoadBalancerInput{Name: new(tgbGroupName(arn)), Type: elbtypes.LoadBalancerTypeEnumNetwork, Subnets: subnets}
	for _, edit := range edits {
		edit(&input)
	}
	lb := awsCall(w, w.awsELB().CreateLoadBalancer, input).LoadBalancers[0]
	awsCall(w, w.awsELB().CreateListener, elb.CreateListenerInput{
		LoadBalancerArn: lb.LoadBalancerArn, Port: new(int32(80)), Protocol: elbtypes.ProtocolEnumTcp,
		DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: &arn}},
	})
	return *lb.DNSName
}

func tgbCallTo(arn, op string) func(tap.Call) bool {
	return func(call tap.Call) bool { return call.Op == op && call.Resource == arn }
}

func (w *world) tgbCalls(arn, op string) tap.Calls {
	return w.Cloud.Tap().Calls().Where(tgbCallTo(arn, op))
}

func tgbShared(b *tgb) { b.Spec.MultiClusterTargetGroup = true }

func tgbService(name string) tgbEdit { return func(b *tgb) { b.Spec.ServiceRef.Name = name } }

func tgbByName(arn string) tgbEdit {
	return func(b *tgb) { b.Spec.TargetGroupARN, b.Spec.TargetGroupName = "", tgbGroupName(arn) }
}

// tgbAdmit adds a rule for a range or a security group. Port 0 stands for no ports.
func tgbAdmit[Port int | string](from string, port Port) tgbEdit {
	rule := v1alpha1.IngressRule{From: []v1alpha1.Source{{IPBlock: &v1alpha1.IPBlock{CIDR: from}}}}
	if strings.HasPrefix(from, "sg-") {
		rule.From = []v1alpha1.Source{{SecurityGroup: &v1alpha1.SecurityGroup{GroupID: from}}}
	}
	if text := fmt.Sprint(port); text != "0" {
		rule.Ports = []v1alpha1.IngressPort{{Port: new(intstr.Parse(text))}}
	}
	return func(b *tgb) {
		b.Spec.Networking = cmp.Or(b.Spec.Networking, &v1alpha1.Networking{})
		b.Spec.Networking.Ingress = append(b.Spec.Networking.Ingress, rule)
	}
}

// binding binds port 80 of the Service web.
func (a *podApp) binding(name, arn string, edits ...tgbEdit) *tgb {
	b := &tgb{ObjectMeta: metav1.ObjectMeta{Namespace: a.Namespace, Name: name}, Spec: v1alpha1.TargetGroupBindingSpec{
		TargetGroupARN: arn, ServiceRef: v1alpha1.ServiceReference{Name: "web", Port: intstr.FromInt32(80)},
	}}
	for _, edit := range edits {
		edit(b)
	}
	return b
}

func (a *podApp) bind(name, arn string, edits ...tgbEdit) *tgb {
	a.w.t.Helper()
	b := a.binding(name, arn, edits...)
	require.NoError(a.w.t, a.w.tgbClient().Create(a.w.ctx, b))
	return b
}

func (w *world) tgbGet(b *tgb) *tgb {
	w.t.Helper()
	current := &tgb{}
	require.NoError(w.t, w.tgbClient().Get(w.ctx, client.ObjectKeyFromObject(b), current))
	return current
}

func (w *world) tgbTryUpdate(b *tgb, edits ...tgbEdit) error {
	before := w.tgbGet(b)
	after := before.DeepCopy()
	for _, edit := range edits {
		edit(after)
	}
	return w.tgbClient().Patch(w.ctx, after, client.MergeFrom(before))
}

func (w *world) tgbUpdate(b *tgb, edits ...tgbEdit) *tgb {
	w.t.Helper()
	require.NoError(w.t, w.tgbTryUpdate(b, edits...))
	return b
}

// tgbAwait waits until Ready has the reason for the current spec, and checks its message.
func (w *world) tgbAwait(b *tgb, reason string, texts ...string) *tgb {
	w.t.Helper()
	var ready *metav1.Condition
	w.await(b.Name+" has reason "+reason, func() error {
		b = w.tgbGet(b)
		if ready = meta.FindStatusCondition(b.Status.Conditions, "Ready"); ready == nil || ready.Reason != reason || ready.ObservedGeneration != b.Generation {
			return fmt.Errorf("it is %+v", ready)
		}
		return nil
	})
	for _, text := range texts {
		assert.Contains(w.t, ready.Message, text)
	}
	return b
}

func (w *world) tgbAwaitReady(b *tgb) *tgb {
	w.t.Helper()
	return w.tgbAwait(b, "Synced")
}

// tgbSubject lets the helpers for a Service's events read a binding's.
func tgbSubject(b *tgb) *v1.Service { return &v1.Service{ObjectMeta: b.ObjectMeta} }

func (w *world) tgbAwaitGone(b *tgb) {
	w.t.Helper()
	w.await(b.Name+" is gone", func() error {
		current := &tgb{}
		err := w.tgbClient().Get(w.ctx, client.ObjectKeyFromObject(b), current)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("it has finalizers %v and conditions %+v", current.Finalizers, current.Status.Conditions))
	})
}

func (w *world) tgbRemove(bindings ...*tgb) {
	w.t.Helper()
	for _, b := range bindings {
		require.NoError(w.t, w.tgbClient().Delete(w.ctx, b))
	}
	for _, b := range bindings {
		w.tgbAwaitGone(b)
	}
}

// tgbLeases lists all of Fairlead's records.
func (w *world) tgbLeases() (names []string) {
	w.t.Helper()
	leases, err := w.kube.CoordinationV1().Leases(metav1.NamespaceSystem).List(w.ctx, metav1.ListOptions{LabelSelector: "!apiserver.kubernetes.io/identity"})
	require.NoError(w.t, err)
	for _, lease := range leases.Items {
		names = append(names, lease.Name)
	}
	return names
}

func (a *podApp) kubectl(input string, args ...string) string {
	a.w.t.Helper()
	return a.w.kubectl(input, append([]string{"--namespace", a.Namespace}, args...)...)
}
