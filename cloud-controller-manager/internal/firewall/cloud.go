// Package firewall is the single writer of every firewall and security group.
// Owners record what they need; the writer works out the whole wanted set.
package firewall

import (
	"context"
	"errors"
	"maps"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Cloud reads a cloud's firewalls.
type Cloud interface {
	// ReadGroup returns a firewall's current state, or a calls.NotFound error. That of
	// a NodeGroup is made by its first Grant, and removed by the Repair after its last Revoke.
	ReadGroup(ctx context.Context, id string) (Group, error)
	// Assume tells what it can of a Service's needs from its spec. For nil, it gives the cluster's own.
	Assume(service *v1.Service) Assumed
}

// Group is one firewall or security group, as just read. Its methods keep it
// in step with what they write.
type Group interface {
	State() State
	Grant(ctx context.Context, rules []model.Rule) error
	Revoke(ctx context.Context, rules []model.Rule) error
	// Repair mends what is not a rule, such as attachments, and describes what it did.
	Repair(ctx context.Context) ([]string, error)
}

// State is what a group holds.
type State struct {
	Entries []model.RuleEntry
	// Unmarked is set if no entry can show that it is ours.
	Unmarked bool
	// Capacity, unless zero, is how many IPv4 entries the group is sure to take.
	Capacity int
	// CloudID is the ID of a NodeGroup, while that exists.
	CloudID string
	// Repairs describes what Repair would do to a shared group.
	Repairs []string
	// Refusal is why every Grant would fail, if the read shows that.
	Refusal error
	// Closure is what making or attaching the group would shut.
	Closure Closure
}

// Closure says that some machines lose all traffic that a group does not list. The zero value has none.
type Closure struct {
	MachineIDs []string
	Message    string
}

// Assumed is what an owner's spec alone tells of its needs.
type Assumed struct {
	// Rules are certain, such as the ports of a NodePort Service.
	Rules model.RulesByGroup
	// MayNeed selects the rules that the owner could be using. It counts only while the
	// owner's record is missing or incomplete, or another process keeps that record.
	MayNeed func(model.Rule) bool
	// Inherits selects the rules that a controller wrote for the owner, in a group of which we have no record.
	Inherits func(model.Rule) bool
	OnNodes  bool
	// Served is set if this process records the owner's needs.
	Served bool
	// unnamed is set for a load balancer that its Services are all moving to or from. None names it, so Inherits misses its rules.
	unnamed bool
}

// Owners are objects other than Services that ask for rules.
type Owners interface {
	// Assumed lists every object.
	Assumed() map[types.UID]Assumed
	// Checked is told what a drift check did for each owner.
	Checked(reports map[types.UID]Report)
}

// nodeGroupPrefix is stored in the records: never change it.
const nodeGroupPrefix = "machine/"

// NodeGroup returns the name by which owners ask for rules in a machine's own firewall.
func NodeGroup(machineID string) string { return nodeGroupPrefix + machineID }

// MachineOf is the inverse of NodeGroup.
func MachineOf(group string) (machineID string, ok bool) {
	return strings.CutPrefix(group, nodeGroupPrefix)
}

func isNodeGroup(group string) bool { return strings.HasPrefix(group, nodeGroupPrefix) }

// AddOwners must be called before the writer's first use.
func (w *Writer) AddOwners(owners Owners) { w.others = append(w.others, owners) }

// assumption caches what a Service's spec tells, since every sync asks about every Service.
type assumption struct {
	of *v1.Service
	Assumed
	// inGroup is set if a group's load balancer is the only one that the Service has.
	inGroup bool
}

// owners returns every owner that exists. The cluster itself is under the empty UID.
func (w *Writer) owners() map[types.UID]owner {
	services, _ := w.services.List(labels.Everything()) // Listing a cache cannot fail.
	all := make(map[types.UID]owner, len(services)+1)
	all[""] = owner{assumed: w.cloud.Assume(nil)}
	add := func(uid types.UID, assumed Assumed) {
		record, _ := w.needs.Of(uid)
		all[uid] = owner{record, assumed}
	}
	for _, others := range w.others {
		for uid, assumed := range others.Assumed() {
			add(uid, assumed)
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for _, service := range services {
		if w.assumed[service.UID].of != service {
			w.assumed[service.UID] = assumption{service, w.assume(service), model.ClaimOn(service).Group != ""}
		}
		add(service.UID, w.assumed[service.UID].Assumed)
		if o := all[service.UID]; w.assumed[service.UID].inGroup && o.record.Rules.IsEmpty() && o.record.Kept.IsEmpty() {
			// That record is of the load balancer that it had. If the group's roster is lost, its spec must speak for it.
			all[service.UID] = owner{assumed: o.assumed}
		}
	}
	w.addStandIns(all)
	if len(w.assumed) > len(services) {
		maps.DeleteFunc(w.assumed, func(uid types.UID, _ assumption) bool { _, exists := all[uid]; return !exists })
	}
	return all
}

func (w *Writer) assume(service *v1.Service) Assumed {
	assumed := w.cloud.Assume(service)
	assumed.Served = w.serves(service)
	return assumed
}

// worthRecording is false for a record that says no more than its absence would.
func worthRecording(record model.NeedsRecord, assumed Assumed) bool {
	return len(record.Rules)+len(record.Kept) > 0 || assumed.MayNeed != nil
}

// DropUnusedRecords removes the needs of owners that are gone, or have no further use for a firewall.
func (w *Writer) DropUnusedRecords(ctx context.Context) error {
	// An owner that is recorded has been seen, so the records are listed first.
	recorded, owners := w.needs.Owners(), w.owners()
	var errs []error
	for _, uid := range recorded {
		if o, exists := owners[uid]; !exists || !o.assumed.Served && o.assumed.MayNeed == nil {
			errs = append(errs, w.needs.Drop(ctx, uid))
		}
	}
	return errors.Join(errs...)
}
