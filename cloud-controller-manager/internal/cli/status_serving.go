package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/endpoints"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/trace"
)

// targetView is a target that is not healthy, behind one port.
type targetView struct {
	Port int32 `json:"port"`
	// TargetGroup is left out on a load balancer that has none.
	TargetGroup string `json:"targetGroup,omitempty"`
	ID          string `json:"id"`
	Node        string `json:"node,omitempty"`
	TargetPort  int    `json:"targetPort,omitempty"`
	model.TargetHealth

	text string
}

func (t *targetsStatus) addHealth(observed *serving.Observed) {
	for _, path := range observed.Paths {
		for _, target := range path.Pool.Targets.Others {
			view := targetView{path.Port, path.Pool.ID, target.ID, target.Node, target.Port, target.TargetHealth, target.String()}
			if path.Pool.Name == "" {
				view.TargetGroup, view.TargetPort = "", int(path.NodePort)
			}
			list := &t.NotHealthy
			if target.Draining {
				list = &t.Draining
			}
			// A listener for TCP and UDP has two paths to one pool.
			if !slices.Contains(*list, view) {
				*list = append(*list, view)
			}
		}
	}
}

// describeWorkers is enough to fill the calls that read many resources at once.
const describeWorkers = 20

// addServing judges each Service as the controller does, and also by the firewalls that are not Fairlead's.
func (r statusResult) addServing(ctx context.Context, s *session, namespace string, entries []*serviceEntry) {
	ctx = calls.WithSnapshot(ctx)
	reading, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	ready, expiry := endpoints.ReadReadiness(reading, s.cluster.client, namespace), r.addCertificates(reading, s.Certificates.Cloud, entries)
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), describeWorkers, len(entries), func(i int) {
		e, status := entries[i], &r.Services[i]
		if e.run.Observed == nil {
			return
		}
		verdict := serving.Judge(serving.Evidence{Now: time.Now(), Service: e.Service, Observed: e.run.Observed, Endpoints: ready.In(e.Service.Namespace), Expiry: expiry})
		status.Serving = &verdict.Finding
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		if lb, err := s.account.Describe(ctx, e.run.Observed.ID, e.Service); err != nil {
			status.FirewallNotes = []string{"The firewalls that are not Fairlead's were not checked: " + err.Error()}
		} else {
			status.addFirewalls(lb, e.Service.Spec.Ports)
		}
	})
}

func (s *serviceStatus) addFirewalls(lb trace.LoadBalancer, ports []v1.ServicePort) {
	for _, port := range ports {
		hop := trace.JudgeFirewalls(lb, port)
		note := fmt.Sprintf("Port %d/%s: %s", port.Port, port.Protocol, hop.Message)
		switch {
		case hop.Status == trace.Broken && s.Serving.Reason != model.FirewallBlocked:
			s.Serving = &serving.Finding{Status: metav1.ConditionFalse, Reason: model.FirewallBlocked, Message: note + ". Connections fail. " + hop.Fix}
		case hop.Status == trace.Broken, hop.Status == trace.Warning, hop.Status == trace.Unchecked:
			s.FirewallNotes = append(s.FirewallNotes, note)
		}
	}
}
