package firewall

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// Intent is an owner's part in a dry run.
type Intent struct {
	// Needs are what its plan would declare last, if anything.
	Needs *model.Needs
	// Live is the Service as the cluster has it now, which may be another version or nothing.
	Live *v1.Service
	// Changing is set if its plan changes something else too.
	Changing bool
	// StandIn is set for an owner that is no Service, and may not be on record yet.
	StandIn bool
}

// Planned is what the writer would do for one owner.
type Planned struct {
	Ops     []plan.Op
	Errors  []error
	Notices []model.Notice
}

// Differs reports whether Sync would record other needs, or grant a rule, going by each group's last known state.
func (w *Writer) Differs(uid types.UID, needs model.Needs) bool {
	record, _ := w.needs.Of(uid)
	next := owner{record: record}.next(uid, needs)
	return len(w.Lacking(needs.Rules)) > 0 || slices.ContainsFunc(owner{record: record}.sharedGroups(), func(group string) bool {
		return !slices.Equal(model.SortedRules(owner{record: record}.recorded(group)), model.SortedRules(owner{record: next}.recorded(group)))
	})
}

// DryRun says what the writer would do once the intents were recorded, one rule to an operation. Of the machines'
// own firewalls it reads those that the intents concern. What is no one owner's is under the empty UID.
func (w *Writer) DryRun(ctx context.Context, intents map[types.UID]Intent) map[types.UID]*Planned {
	owners, before, planned := w.owners(), map[types.UID]owner{}, map[types.UID]*Planned{"": {}}
	concerned := sets.New[string]()
	for uid, intent := range intents {
		was, is := owner{record: owners[uid].record}, owners[uid]
		if intent.Live != nil {
			was.assumed = w.assume(intent.Live)
			// The writer would have met the group, and so inherited, before the edit.
			is.assumed.Inherits = was.assumed.Inherits
		}
		is.assumed.Served = is.assumed.Served || intent.StandIn
		if intent.Needs != nil {
			is.record = was.next(uid, *intent.Needs)
		}
		before[uid], owners[uid], planned[uid] = was, is, &Planned{}
		concerned.Insert(slices.Concat(was.sharedGroups(), is.sharedGroups())...)
	}

	groups := slices.DeleteFunc(slices.Sorted(maps.Keys(w.allGroups(owners))), func(id string) bool { return isNodeGroup(id) && !concerned.Has(id) })
	states := make([]model.Read[State], len(groups))
	var wg sync.WaitGroup
	for i, id := range groups {
		wg.Go(func() { states[i] = model.ReadOf(w.read(ctx, id)) })
	}
	wg.Wait()

	for i, id := range groups {
		unread := run{gone: calls.Is(states[i].Err, calls.NotFound)}
		unread.fail(calls.Ignore(states[i].Err, calls.NotFound))
		d := newDiff(id, states[i].Value, w.digests.Members(id), values(owners))
		change := func(uid types.UID, action plan.Action, summary string) {
			planned[uid].Ops = append(planned[uid].Ops, plan.Op{Subject: plan.Firewall, Action: action, Summary: summary, Request: plan.Resource(id)})
		}
		exists := !isNodeGroup(id) || states[i].Value.CloudID != ""
		for uid := range planned {
			if wants, listed := owners[uid].wants(id); states[i].Err != nil && (listed || uid == "") {
				planned[uid].Errors = append(planned[uid].Errors, unread.report(id, wants, nil).Errors...)
			} else if missing, refusal := d.missing(owners[uid]), states[i].Value.Refusal; len(missing) > 0 && refusal != nil {
				planned[uid].Errors = append(planned[uid].Errors, fmt.Errorf("firewall %s: %w", id, refusal))
			} else {
				if len(missing) > 0 && !exists {
					change(uid, plan.Add, "create firewall "+id)
				}
				for _, rule := range missing {
					if intents[uid].Needs == nil && slices.Contains(owners[uid].record.Rules[id], rule) {
						change("", plan.Add, describe("open", id, rule)) // The writer repairs this without a pass.
					} else {
						change(uid, plan.Add, describe("open", id, rule))
					}
				}
			}
		}
		for _, rule := range d.missing(d.owners...) {
			d.present[rule] = model.RuleEntry{Rule: rule}
		}
		unused := d.unused(nil)
		for _, rule := range unused {
			change(lastOwner(d, rule, before, intents), plan.Remove, describe("close", id, rule))
		}
		if isNodeGroup(id) && len(unused) > 0 && len(unused) == len(d.present) {
			change(lastOwner(d, unused[0], before, intents), plan.Remove, "delete firewall "+id)
		}
		for _, repair := range states[i].Value.Repairs {
			change("", plan.Modify, repair)
		}
		if closure := states[i].Value.Closure; len(closure.MachineIDs) > 0 {
			planned[""].Notices = append(planned[""].Notices, model.Notice{Reason: model.OnlyFirewall, Message: closure.Message})
		}
	}
	return planned
}

func (w *Writer) read(ctx context.Context, id string) (State, error) {
	if model.IsPlaceholder(id) {
		return State{}, nil
	}
	group, err := w.cloud.ReadGroup(ctx, id)
	if err != nil {
		return State{}, err
	}
	return group.State(), nil
}

// lastOwner returns the owner that a rule was for, if just one could have used it, or just one of those is changing.
func lastOwner(d diff, rule model.Rule, before map[types.UID]owner, intents map[types.UID]Intent) types.UID {
	var candidates []types.UID
	for uid, o := range before {
		held := slices.Contains(append(o.recorded(d.group), o.assumed.Rules[d.group]...), rule) || o.mayNeed(d.group, rule)
		if d.exclusive && d.owners[0].record.Owner == uid || !d.exclusive && held {
			candidates = append(candidates, uid)
		}
	}
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(candidates, func(uid types.UID) bool { return !intents[uid].Changing })
	}
	if len(candidates) != 1 {
		return ""
	}
	return candidates[0]
}
