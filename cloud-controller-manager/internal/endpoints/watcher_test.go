package endpoints

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const otherGate v1.PodConditionType = "example.com/warm"

var (
	web    = model.PodSource{Service: types.NamespacedName{Namespace: "shop", Name: "web"}, PortName: "http", Family: v1.IPv4Protocol}
	webPod = model.Pod{NamespacedName: types.NamespacedName{Namespace: "shop", Name: "web-1"}, UID: "uid"}
)

type kinds = []v1.PodConditionType

func newPod(gates, trueConditions kinds) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: webPod.Namespace, Name: webPod.Name, UID: webPod.UID, Annotations: map[string]string{"large": "yes"}},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "web", Ports: []v1.ContainerPort{{Name: "admin", ContainerPort: 9000}}}}},
	}
	for _, gate := range gates {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, v1.PodReadinessGate{ConditionType: gate})
	}
	for _, kind := range trueConditions {
		pod.Status.Conditions = append(pod.Status.Conditions, v1.PodCondition{Type: kind, Status: v1.ConditionTrue, Message: "long"})
	}
	return pod
}

func newSlice(conditions discoveryv1.EndpointConditions) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: "shop", Name: "web-a", Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("admin"), Port: new(int32(9000))}, {Name: new("http"), Port: new(int32(8080))}},
		Endpoints: []discoveryv1.Endpoint{{
			Addresses: []string{"10.0.0.1"}, Conditions: conditions, TargetRef: &v1.ObjectReference{Kind: "Pod", Name: webPod.Name, UID: webPod.UID},
		}},
	}
}

func TestResolve(t *testing.T) {
	type slice = discoveryv1.EndpointSlice
	const target, gated = "10.0.0.1:8080 gated=false", "10.0.0.1:8080 gated=true"
	unready := func(s *slice) { s.Endpoints[0].Conditions.Ready = new(false) }
	waiting := newPod(kinds{Gate}, kinds{v1.ContainersReady})
	for name, test := range map[string]struct {
		edit func(*slice)
		pod  *v1.Pod
		want string
	}{
		"ready unless it says otherwise": {edit: func(*slice) {}, want: target},
		"not a pod":                      {edit: func(s *slice) { s.Endpoints[0].TargetRef = nil }, want: target},
		"terminating":                    {edit: func(s *slice) { s.Endpoints[0].Conditions.Terminating = new(true) }, pod: waiting},
		"another Service's":              {edit: func(s *slice) { s.Labels[discoveryv1.LabelServiceName] = "other" }},
		"another family":                 {edit: func(s *slice) { s.AddressType = discoveryv1.AddressTypeIPv6 }},
		"without the port":               {edit: func(s *slice) { s.Ports = s.Ports[:1] }},
		"not an address":                 {edit: func(s *slice) { s.Endpoints[0].Addresses[0] = "web" }},
		"unready and gone":               {edit: unready},
		"unready without the gate":       {edit: unready, pod: newPod(nil, nil)},
		"unready by its node alone":      {edit: unready, pod: newPod(nil, kinds{v1.ContainersReady}), want: target + " doubtful"},
		"containers not ready":           {edit: unready, pod: newPod(kinds{Gate}, nil)},
		"waiting for the gate":           {edit: unready, pod: waiting, want: gated},
		"waiting for another gate":       {edit: unready, pod: newPod(kinds{Gate, otherGate}, kinds{v1.ContainersReady, Gate})},
		"past another gate":              {edit: unready, pod: newPod(kinds{Gate, otherGate}, kinds{v1.ContainersReady, otherGate}), want: gated},
		"ahead of its slice":             {edit: unready, pod: newPod(kinds{Gate}, kinds{v1.ContainersReady, Gate}), want: target},
		"published though not ready":     {edit: func(s *slice) { s.Endpoints[0].Conditions.Serving = new(false) }, pod: waiting, want: gated},
		"a namesake of the pod":          {edit: func(s *slice) { unready(s); s.Endpoints[0].TargetRef.UID = "earlier" }, pod: waiting},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSlice(discoveryv1.EndpointConditions{})
			test.edit(s)
			client := fake.NewSimpleClientset(s)
			if test.pod != nil {
				require.NoError(t, client.Tracker().Add(test.pod))
			}
			w := NewWatcher(t.Context(), client, nil)
			all, err := w.Resolve(t.Context(), web)
			require.NoError(t, err)
			var got string
			for _, endpoint := range all {
				got += fmt.Sprintf("%s:%d gated=%t", endpoint.Address, endpoint.Port, endpoint.Gated)
				if endpoint.Doubtful {
					got += " doubtful"
				}
			}
			assert.Equal(t, test.want, got)
			if test.pod == nil || !w.hasGate(test.pod) {
				assert.Empty(t, w.pods, "only a gated pod calls for a watch")
			}
		})
	}
}

func TestPodsAreCachedTrimmed(t *testing.T) {
	pod := newPod(kinds{Gate}, kinds{v1.PodScheduled, v1.ContainersReady})
	w := NewWatcher(t.Context(), fake.NewSimpleClientset(pod, newSlice(discoveryv1.EndpointConditions{Ready: new(false)})), nil)
	_, err := w.Resolve(t.Context(), web)
	require.NoError(t, err)
	assert.Equal(t, &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Spec:       v1.PodSpec{ReadinessGates: pod.Spec.ReadinessGates},
		Status:     v1.PodStatus{Conditions: []v1.PodCondition{{Type: v1.ContainersReady, Status: v1.ConditionTrue}}},
	}, w.cached(webPod))

	for name, want := range map[string]int{"admin": 9000, "absent": 0} {
		got, err := w.NamedPort(t.Context(), webPod, name)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestGateWaitsForEveryOwner(t *testing.T) {
	type report struct {
		owner   types.UID
		healthy map[model.Pod]bool
	}
	well, ill := map[model.Pod]bool{webPod: true}, map[model.Pod]bool{webPod: false}
	for name, test := range map[string]struct {
		reports []report
		free    bool
	}{
		"healthy":                      {[]report{{"a", well}}, true},
		"not yet":                      {[]report{{"a", ill}}, false},
		"not yet for another":          {[]report{{"b", ill}, {"a", well}}, false},
		"at last for the other":        {[]report{{"b", ill}, {"a", well}, {"b", well}}, true},
		"the other has lost interest":  {[]report{{"b", ill}, {"a", well}, {"b", nil}}, true},
		"the only one has lost it too": {[]report{{"a", ill}, {"a", nil}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			g := gates{reports: map[types.UID]map[model.Pod]bool{}}
			var free []model.Pod
			for _, r := range test.reports {
				free = g.replace(r.owner, r.healthy)
			}
			assert.Equal(t, test.free, len(free) == 1)
		})
	}
}
