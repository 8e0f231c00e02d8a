package endpoints

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// swept is a process in which the Service "web" has pods as targets.
type swept struct {
	*Watcher
	t      *testing.T
	client *fake.Clientset
	// bound gives the Service "other" a binding.
	bound atomic.Bool
	// owned makes the Service "web" the owner of its pods.
	owned atomic.Bool
}

func newService(name, use string) *v1.Service {
	return &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), Annotations: map[string]string{"use": use}},
		Spec:       v1.ServiceSpec{Selector: map[string]string{"app": "web"}, Ports: []v1.ServicePort{{TargetPort: intstr.FromString("admin")}}},
	}
}

func newSwept(t *testing.T) *swept {
	s := &swept{t: t, client: fake.NewSimpleClientset(newService("web", "pods"))}
	factory := informers.NewSharedInformerFactory(s.client, 0)
	services := factory.Core().V1().Services()
	s.Watcher = NewWatcher(t.Context(), s.client, services.Lister())
	s.AddOwners(func(name cache.ObjectName) []types.UID {
		if name.Name == "other" && s.bound.Load() {
			return []types.UID{"binding"}
		} else if name.Name == "web" && s.owned.Load() {
			return []types.UID{"web"}
		}
		return nil
	})
	factory.Start(t.Context().Done())
	synctest.Wait()
	require.NoError(t, s.Sweep(services, func(service *v1.Service) PodUse {
		return map[string]PodUse{"pods": Pods, "maybe": MaybePods}[service.Annotations["use"]]
	}))
	synctest.Wait()
	return s
}

func (s *swept) add(objects ...runtime.Object) {
	for _, object := range objects {
		require.NoError(s.t, s.client.Tracker().Add(object))
	}
	synctest.Wait()
}

func (s *swept) edit(edit func(*v1.Service)) {
	service := newService("web", "pods")
	edit(service)
	_, err := s.client.CoreV1().Services("shop").Update(s.t.Context(), service, metav1.UpdateOptions{})
	require.NoError(s.t, err)
}

func (s *swept) deleteWeb() {
	require.NoError(s.t, s.client.CoreV1().Services("shop").Delete(s.t.Context(), "web", metav1.DeleteOptions{}))
	synctest.Wait()
}

func (s *swept) report(healthy map[model.Pod]bool) {
	require.NoError(s.t, s.ReportHealth(s.t.Context(), "web", healthy))
}

func (s *swept) opensInTime() bool {
	time.Sleep(2 * slowestSweepRetry)
	return slices.ContainsFunc(s.client.Actions(), func(a clienttesting.Action) bool { return a.Matches("patch", "pods") })
}

func labelledPod(app string, injected bool) *v1.Pod {
	pod := newPod(kinds{Gate}, kinds{v1.ContainersReady})
	if pod.Labels = map[string]string{"app": app}; injected {
		pod.Labels[InjectedLabel] = "true"
	}
	return pod
}

func TestSweepOpensTheGateOfAPodThatHasLostItsLastService(t *testing.T) {
	toNodes := func(s *v1.Service) { s.Annotations["use"] = "nodes" }
	beside := func(use string) func(*swept) {
		return func(s *swept) { s.add(newService("other", use)); s.deleteWeb() }
	}
	for name, test := range map[string]struct {
		event func(*swept)
		opens bool
		// then must open a gate that has stayed shut.
		then func(*swept)
	}{
		"deleted":                     {event: (*swept).deleteWeb, opens: true},
		"switched to nodes":           {event: func(s *swept) { s.edit(toNodes) }, opens: true},
		"another selector":            {event: func(s *swept) { s.edit(func(s *v1.Service) { s.Spec.Selector["app"] = "next" }) }, opens: true},
		"a port that the pod lacks":   {event: func(s *swept) { s.edit(func(s *v1.Service) { s.Spec.Ports[0].TargetPort.StrVal = "next" }) }, opens: true},
		"another port of the pod":     {event: func(s *swept) { s.edit(func(s *v1.Service) { s.Spec.Ports[0].TargetPort = intstr.FromInt32(80) }) }, then: (*swept).deleteWeb},
		"another Service has nodes":   {event: beside("nodes"), opens: true},
		"another Service has pods":    {event: beside("pods")},
		"another Service may have":    {event: beside("maybe"), then: func(s *swept) { require.NoError(s.t, s.Release(s.t.Context(), "other")) }},
		"a binding has the pod":       {event: func(s *swept) { s.bound.Store(true); beside("nodes")(s) }, then: func(s *swept) { s.bound.Store(false) }},
		"the switch has yet to end":   {event: func(s *swept) { s.report(map[model.Pod]bool{}); s.edit(toNodes) }, then: func(s *swept) { s.report(nil) }},
		"nor has its report followed": {event: (*swept).switchAfterAChangeOfPods, then: func(s *swept) { s.report(nil) }},
		"a binding has it by a slice": {event: (*swept).bindBySlice, then: func(s *swept) { s.bound.Store(false) }},
		"the first list fails": {opens: true, event: func(s *swept) {
			var failed atomic.Bool
			s.client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
				return !failed.Swap(true), nil, apierrors.NewServiceUnavailable("later")
			})
			s.deleteWeb()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSwept(t)
				s.add(labelledPod("web", false))
				test.event(s)
				require.Equal(t, test.opens, s.opensInTime())
				if test.then != nil {
					test.then(s)
					assert.True(t, s.opensInTime())
				}
			})
		})
	}
}

func (s *swept) switchAfterAChangeOfPods() {
	web := cache.NewObjectName("shop", "web")
	s.owned.Store(true)
	s.ask(web)
	s.report(map[model.Pod]bool{})
	s.changed(web)
	s.owned.Store(false)
	s.edit(func(s *v1.Service) { s.Annotations["use"] = "nodes" })
}

func (s *swept) bindBySlice() {
	other, slice := newService("other", "nodes"), newSlice(discoveryv1.EndpointConditions{Ready: new(false)})
	other.Spec.Selector, slice.Labels[discoveryv1.LabelServiceName] = nil, other.Name
	s.bound.Store(true)
	s.add(other, slice)
	s.deleteWeb()
}

func TestOnlyThePolicysGateOpensOnAPodThatNoServiceIsKnownToHaveHad(t *testing.T) {
	for _, injected := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			s := newSwept(t)
			s.deleteWeb()
			s.add(labelledPod("web", injected))
			assert.Equal(t, injected, s.opensInTime(), "admitted just after the deletion")
		})
		synctest.Test(t, func(t *testing.T) {
			s := newSwept(t)
			s.add(labelledPod("relabelled", injected))
			s.podsIn("shop")
			assert.Equal(t, injected, s.opensInTime(), "relabelled before it was a target")
		})
	}
}

func TestSweepOpensTheGateOfATargetThatIsRelabelled(t *testing.T) {
	for app, opens := range map[string]bool{"relabelled": true, "web": false} {
		synctest.Test(t, func(t *testing.T) {
			s := newSwept(t)
			s.add(labelledPod(app, false))
			s.podsIn("shop")
			synctest.Wait()
			s.report(map[model.Pod]bool{webPod: false})
			require.False(t, s.opensInTime())
			s.report(map[model.Pod]bool{})
			assert.Equal(t, opens, s.opensInTime(), app)
		})
	}
}

func TestAnEditOfThePortsLeavesARolloutHalted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, pod := newSwept(t), labelledPod("web", false)
		pod.Spec.Containers[0].Ports[0].Name = "admn"
		s.add(pod)
		s.edit(func(s *v1.Service) {
			s.Spec.Ports = append(s.Spec.Ports, v1.ServicePort{TargetPort: intstr.FromString("metrics")})
		})
		assert.False(t, s.opensInTime())
	})
}

func TestAReleaseWaitsForAnyoneWhoMayRegisterThePod(t *testing.T) {
	release := func(s *swept, owner types.UID) { require.NoError(s.t, s.Release(s.t.Context(), owner)) }
	for name, test := range map[string]struct{ hold, letGo func(*swept) }{
		"a Service that has yet to say": {
			func(s *swept) { s.add(newService("other", "maybe")) },
			func(s *swept) { release(s, "other") },
		},
		"a Service that is switching to pods": {
			func(s *swept) { release(s, "other"); s.add(newService("other", "pods")) },
			func(s *swept) {
				require.NoError(s.t, s.client.CoreV1().Services("shop").Delete(s.t.Context(), "other", metav1.DeleteOptions{}))
			},
		},
		"its own switch to nodes": {
			func(s *swept) { s.report(map[model.Pod]bool{webPod: false}) },
			func(s *swept) { release(s, "web") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSwept(t)
				s.edit(func(s *v1.Service) { s.Annotations["use"] = "nodes" })
				synctest.Wait()
				s.add(labelledPod("web", false))
				s.podsIn("shop")
				synctest.Wait()
				test.hold(s)
				require.NoError(t, s.ReleaseAbandoned(t.Context(), cache.NewObjectName("shop", "web")))
				require.False(t, s.opensInTime())
				test.letGo(s)
				assert.True(t, s.opensInTime())
			})
		})
	}
}

func TestAServiceWithoutPodTargetsHoldsNoGateOfThePolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, other, slice := newSwept(t), newService("other", "nodes"), newSlice(discoveryv1.EndpointConditions{Ready: new(false)})
		other.Spec.Selector["app"], slice.Labels[discoveryv1.LabelServiceName] = "relabelled", other.Name
		s.add(other, slice, labelledPod("relabelled", true))
		s.slices()
		s.podsIn("shop")
		assert.True(t, s.opensInTime())
	})
}

func TestAPodThatCannotStartCausesNoList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, pod := newSwept(t), labelledPod("web", true)
		pod.Status.Conditions = nil
		s.add(pod)
		s.podsIn("shop")
		synctest.Wait()
		s.client.ClearActions()
		require.False(t, s.opensInTime())
		assert.Empty(t, s.client.Actions())
	})
}
