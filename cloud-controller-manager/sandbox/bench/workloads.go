// Package bench drives a controller's binary through fixed work in the sandbox,
// and measures its cloud calls, time and memory.
package bench

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
)

const (
	latency      = 50 * time.Millisecond
	provisioning = 20 * time.Second
)

// Workload is a cluster, an account and what happens to them.
type Workload struct {
	Name, Cloud string
	// Foreign counts load balancers that belong to no Service.
	Services, Nodes, Foreign int
	// PodsPerService, if set, makes the targets pods.
	PodsPerService int
	// Edit, if set, changes each Service before it is created.
	Edit func(*v1.Service)
	// Classic asks for Classic load balancers instead of NLBs.
	Classic               bool
	Latency, Provisioning time.Duration
	RateLimited           bool
	// Serial makes the cloud answer one call at a time, and Busy keeps every core at work on something else.
	Serial, Busy bool
	// Failing is set if further Services are to fail beside these.
	Failing Cause
	// Cycles is how many Services the phase Cycle creates and deletes, Services at a time.
	Cycles int
	// Phases that do not begin with Create find the Services already made.
	Phases []Phase
	// Baseline names the smaller workload that its times are compared with.
	Baseline string
}

func (w Workload) has(phase Phase) bool {
	return slices.ContainsFunc(w.Phases, func(p Phase) bool { return p.Key == phase.Key })
}

// Workloads returns the benchmark's work.
func Workloads() []Workload {
	do := Workload{Cloud: sandbox.DigitalOceanName, Services: 100, Nodes: 20, Foreign: 200, Latency: latency, Provisioning: provisioning}
	aws := Workload{Cloud: sandbox.AWSName, Services: 20, Nodes: 10, Latency: latency, Provisioning: provisioning}
	lifecycle := []Phase{Create, Restart, Join, Delete}
	vary := func(w Workload, name string, phases []Phase, edit func(*Workload)) Workload {
		w.Name, w.Phases = name, phases
		edit(&w)
		return w
	}
	same := func(*Workload) {}
	cycles := func(w *Workload) {
		w.Services, w.Nodes, w.Foreign, w.Cycles, w.Latency, w.Provisioning = 250, 3, 0, 10_000, 0, 0
	}
	return []Workload{
		vary(do, "do", []Phase{Create, Restart, Join, JoinByTag, Delete}, same),
		vary(do, "do-burst", []Phase{JoinMany}, same),
		vary(do, "do-failover", []Phase{Failover}, same),
		vary(do, "do-limited", []Phase{Create}, func(w *Workload) { w.RateLimited = true }),
		vary(do, "do-idle", []Phase{Create, Idle}, func(w *Workload) { w.RateLimited = true }),
		vary(do, "do-full", failingPhases, func(w *Workload) { w.Services, w.RateLimited, w.Failing = 1, true, OverTheLimit }),
		vary(do, "do-unknown", failingPhases, func(w *Workload) { w.Services, w.RateLimited, w.Failing = 1, true, UnknownIDs }),
		vary(do, "do-100", lifecycle, func(w *Workload) { w.Nodes = 200 }),
		vary(do, "do-1000", lifecycle, func(w *Workload) { w.Services, w.Nodes, w.Baseline = 1000, 200, "do-100" }),
		vary(do, "do-cycles", []Phase{Cycle}, cycles),
		vary(aws, "aws", lifecycle, same),
		vary(aws, "aws-serial", []Phase{Create}, func(w *Workload) { w.Serial = true }),
		vary(aws, "aws-busy", []Phase{Create}, func(w *Workload) { w.Busy = true }),
		vary(aws, "aws-failover", []Phase{Failover}, same),
		vary(aws, "aws-classic", lifecycle, func(w *Workload) { w.Classic = true }),
		vary(aws, "aws-200", lifecycle, func(w *Workload) { w.Services, w.Baseline = 200, "aws" }),
		vary(aws, "aws-limited", []Phase{ReplacePodAfterRestart}, func(w *Workload) { w.Services, w.PodsPerService, w.RateLimited = 200, 5, true }),
		vary(aws, "aws-pods", []Phase{Create, ReplacePod}, func(w *Workload) { w.Services, w.Nodes, w.PodsPerService = 200, 50, 25 }),
		vary(aws, "aws-1000", []Phase{Create, ReplacePod}, func(w *Workload) { w.Services, w.Nodes, w.PodsPerService = 1000, 200, 20 }),
		vary(aws, "aws-cycles", []Phase{Cycle}, cycles),
	}
}

// instant is the workload on a cloud that is never in the way.
func (w Workload) instant() Workload {
	w.Latency, w.Provisioning, w.RateLimited, w.Serial = 0, 0, false, false
	return w
}

// shape gives the cloud the workload's speed, and quotas that the work fits in.
func (r *Run) shape(w Workload) {
	peer, latency := r.Contender.isPeer(), w.Latency
	if r.turns.set(0); w.Serial {
		r.turns.set(latency)
		latency = 0
	}
	switch c := r.cluster.Cloud.(type) {
	case *sandbox.DigitalOcean:
		c.API.Configure(func(o *localdo.Options) {
			if peer {
				o.Scopes = nil
			}
			if o.Latency, o.ProvisionTime, o.RateLimits = latency, w.Provisioning, nil; w.RateLimited {
				o.RateLimits = localdo.RealRateLimits
			}
		})
	case *sandbox.AWS:
		c.API.Configure(func(o *localaws.Options) {
			if o.Latency, o.ProvisionTime, o.Buckets = latency, w.Provisioning, (localaws.Buckets{}); w.RateLimited {
				o.Buckets = localaws.RealBuckets()
			}
			o.Quotas.LoadBalancers = w.Services + w.Foreign
			if peer {
				// A peer may open the nodes' security group with rules for each Service.
				const rulesEach = 4
				o.AllowedActions, o.Quotas.RulesPerGroup = nil, rulesEach*w.Services+60
			}
		})
	}
}
