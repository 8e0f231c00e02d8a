package firewall

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// Digests records which of each group's rules are ours.
type Digests interface {
	Keys() []string
	Members(group string) sets.Set[string]
	Record(ctx context.Context, group string, digests sets.Set[string]) error
}

// Needs records whose they are.
type Needs interface {
	Of(owner types.UID) (model.NeedsRecord, bool)
	Owners() []types.UID
	Put(ctx context.Context, record model.NeedsRecord) error
	Drop(ctx context.Context, owner types.UID) error
	// Unsaved returns why a record would not outlast a restart, or nil.
	Unsaved(owner types.UID) error
}

// Writer writes all firewalls. It acts on the owners' recorded needs, so it
// decides the same before and after a restart.
type Writer struct {
	cloud    Cloud
	digests  Digests
	needs    Needs
	services corelisters.ServiceLister
	serves   func(*v1.Service) bool
	others   []Owners
	// Warn is told of each Closure before the write that causes it.
	Warn func(context.Context, Closure)
	// Rosters lists the load balancers whose needs are recorded under a stand-in.
	Rosters func() []model.Roster

	mu      sync.Mutex
	assumed map[types.UID]assumption
	groups  map[string]*groupWriter
}

// NewWriter returns the writer for the Services in the lister. serves selects those that this process reconciles.
func NewWriter(cloud Cloud, digests Digests, needs Needs, services corelisters.ServiceLister, serves func(*v1.Service) bool) *Writer {
	return &Writer{cloud: cloud, digests: digests, needs: needs, services: services, serves: serves, Rosters: func() []model.Roster { return nil },
		assumed: map[types.UID]assumption{}, groups: map[string]*groupWriter{}}
}

// Sync records an owner's needs, and brings the groups concerned in line. It waits
// for them no longer than patience; the report is then Pending.
func (w *Writer) Sync(ctx context.Context, uid types.UID, needs model.Needs, patience time.Duration) Report {
	if _, recorded := w.needs.Of(uid); !recorded && len(needs.Rules) == 0 && len(w.digests.Keys()) == 0 {
		return Report{Recorded: true} // No firewall has a rule of ours.
	}
	w.restoreDigests(ctx, uid, patience)
	owners := w.owners()
	before := owners[uid]
	before.record, _ = w.needs.Of(uid)
	after := owner{before.next(uid, needs), before.assumed}
	owners[uid] = after

	// A group that the owner has left stays in its record until it is seen to be tidy.
	// Without a record, the owner may have left any.
	left := before.sharedGroups()
	if (before.record.Owner == "" || before.record.Incomplete) && needs.Rules.IsEmpty() && !needs.KeepPrevious {
		left = append(left, slices.DeleteFunc(w.digests.Keys(), func(group string) bool { return isNodeGroup(group) != needs.OnNodes })...)
	}
	groups := sets.List(sets.KeySet(needs.Rules).Insert(left...))
	for _, group := range groups {
		switch {
		case len(needs.Rules[group]) > 0, group == needs.Exclusive:
		case w.settledFor(group, after, owners):
			delete(after.record.Rules, group)
		default:
			after.record.Add(group)
		}
	}
	var err error
	if worthRecording(after.record, after.assumed) {
		err = w.needs.Put(ctx, after.record)
	} else {
		err = w.needs.Drop(ctx, uid)
	}
	if err != nil {
		return Report{Errors: []error{err}}
	}
	report := w.await(ctx, groups, after, before, patience)
	declared := before.next(uid, needs)
	if declared.Rules.IsEmpty() {
		declared.Rules = nil
	}
	if len(report.Errors) == 0 && !report.Pending && !worthRecording(declared, after.assumed) {
		err = w.needs.Drop(ctx, uid)
	} else if len(declared.Rules) > 0 {
		err = w.needs.Unsaved(uid)
	}
	if err != nil {
		report.Errors = append(report.Errors, err)
	}
	return report
}

// restoreDigests reads the groups whose digests are lost, while the owner's needs still tell which rules are ours.
func (w *Writer) restoreDigests(ctx context.Context, uid types.UID, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	record, _ := w.needs.Of(uid)
	w.runAll(ctx, slices.DeleteFunc(owner{record: record}.sharedGroups(), func(group string) bool {
		last, _ := w.lastRun(group)
		return last.after != nil || last.gone || len(last.errs) > 0 || w.digests.Members(group).Len() > 0
	}))
}

// Await is Sync for an owner whose needs are recorded already.
func (w *Writer) Await(ctx context.Context, uid types.UID, patience time.Duration) Report {
	o := w.owners()[uid]
	return w.await(ctx, o.groups(), o, o, patience)
}

func (w *Writer) await(ctx context.Context, groups []string, after, before owner, patience time.Duration) Report {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	report, owners := Report{Recorded: true}, w.owners()
	groups = slices.DeleteFunc(groups, func(group string) bool { return w.settledFor(group, after, owners) })
	for i, outcome := range w.runAll(ctx, groups) {
		report.merge(outcome.report(groups[i], after.record.Rules[groups[i]], before.recorded(groups[i])))
	}
	return report
}

// InForce reports whether a group had all the rules, and was in order, when last
// written. It also returns the cloud's ID for a node's group.
func (w *Writer) InForce(group string, rules []model.Rule) (cloudID string, _ bool) {
	last, _ := w.lastRun(group)
	return last.cloudID, last.holds(rules)
}

// HasRules reports whether a rule of ours is on record for the group.
func (w *Writer) HasRules(group string) bool { return w.digests.Members(group).Len() > 0 }

// Lacking returns those of the rules that their groups did not have when last written.
func (w *Writer) Lacking(rules model.RulesByGroup) (lacking []model.Rule) {
	for group, wanted := range rules {
		last, _ := w.lastRun(group)
		lacking = append(lacking, last.lacks(wanted)...)
	}
	return model.SortedRules(lacking)
}

// SyncAll brings every group in line, and reports to each owner. Unless reread
// is set, it skips groups whose last known state satisfies everyone. The
// cluster's own report is under the empty UID.
func (w *Writer) SyncAll(ctx context.Context, reread bool) map[types.UID]Report {
	owners := w.owners()
	wanted := w.allGroups(owners)
	w.dropGroupsExcept(sets.KeySet(wanted))
	groups := slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), func(group string) bool {
		last, current := w.lastRun(group)
		return !reread && current && w.satisfies(last, group, wanted[group], owners)
	})

	reports := map[types.UID]Report{}
	for i, outcome := range w.runAll(ctx, groups) {
		for uid, o := range owners {
			if wants, listed := o.wants(groups[i]); listed || uid == "" {
				tell(reports, uid, outcome.report(groups[i], wants, nil))
			}
		}
	}
	if reread {
		for _, others := range w.others {
			others.Checked(reports)
		}
	}
	return reports
}

func tell(reports map[types.UID]Report, uid types.UID, more Report) {
	report := reports[uid]
	report.merge(more)
	reports[uid] = report
}

// allGroups returns the wanted rules of every group that has, or should have, a rule of ours.
func (w *Writer) allGroups(owners map[types.UID]owner) (all model.RulesByGroup) {
	for _, group := range w.digests.Keys() {
		all.Add(group)
	}
	for _, o := range owners {
		for _, group := range o.groups() {
			wants, _ := o.wants(group)
			all.Add(group, wants...)
		}
	}
	return all
}

// settledFor lets an owner skip the cloud. The drift check takes a new look.
func (w *Writer) settledFor(id string, o owner, owners map[types.UID]owner) bool {
	group, release := w.borrow(id)
	defer release()
	last, current := group.lastRunFor(o)
	return current && w.satisfies(last, id, o.record.Rules[id], owners)
}

// satisfies reports whether a run left the wanted rules in place, and nothing to revoke.
func (w *Writer) satisfies(last run, group string, wants []model.Rule, owners map[types.UID]owner) bool {
	if last.gone && len(wants)+len(last.errs) == 0 {
		return true
	}
	if !last.holds(wants) {
		return false
	}
	d := newDiff(group, State{Entries: values(last.after), Capacity: last.capacity}, w.digests.Members(group), values(owners))
	if !maps.Equal(d.merged, last.merged) {
		return false
	}
	// A grant that failed is on record, and may have taken effect all the same.
	if len(last.notGranted) > 0 && !sets.New(d.missing(d.owners...)...).IsSuperset(sets.KeySet(last.notGranted)) {
		return false
	}
	return len(d.unused(last.notGranted)) == 0
}

// Report is what a sync did, or would do, for one owner.
type Report struct {
	Changes []string
	Errors  []error
	// Pending is set if the caller stopped waiting. The work goes on without it.
	Pending bool
	// Recorded is set if the owner's needs are stored.
	Recorded bool
	// NodeGroupIDs are the cloud's IDs of the machines' firewalls that were read.
	NodeGroupIDs []string
}

func describe(verb, group string, rules ...model.Rule) string {
	return verb + " " + Summarize(rules) + " in firewall " + group
}

// Summarize names the first few rules.
func Summarize(rules []model.Rule) string {
	names := make([]string, len(rules))
	for i, rule := range rules {
		if names[i] = rule.String(); rule.Outbound {
			names[i] = "outbound " + names[i]
		}
	}
	return calls.Summarize(names)
}

// describe mentions those of the changed rules that concern the owner.
func (r *Report) describe(verb, group string, changed, own []model.Rule) {
	if rules := sets.New(changed...).Intersection(sets.New(own...)); rules.Len() > 0 {
		r.Changes = append(r.Changes, describe(verb, group, rules.UnsortedList()...))
	}
}

func (r *Report) merge(other Report) {
	r.Changes = append(r.Changes, other.Changes...)
	r.Errors = append(r.Errors, other.Errors...)
	r.NodeGroupIDs = append(r.NodeGroupIDs, other.NodeGroupIDs...)
	r.Pending = r.Pending || other.Pending
}

// report tells one owner what the run means for it. had is what it used to need.
func (r *run) report(group string, wants, had []model.Rule) Report {
	report := Report{Pending: r.pending}
	wants = r.merged.all(wants)
	report.describe("open", group, r.granted, wants)
	report.describe("close", group, r.revoked, had)
	report.Changes = append(report.Changes, r.repairs...)
	if r.cloudID != "" {
		report.NodeGroupIDs = []string{r.cloudID}
	}

	failed := map[model.Rule]error{}
	for _, rule := range wants {
		if err := r.notGranted[rule]; err != nil {
			failed[rule] = err
		}
	}
	errs := slices.Clone(r.errs)
	for _, err := range calls.Failures("open", failed, model.Rule.String) {
		if calls.Is(err, calls.Quota) {
			err = model.Explained(fmt.Errorf("%w; these sources stay shut out until there is room: use fewer ports or ranges, remove other rules, or have the quota raised", err))
		}
		errs = append(errs, err)
	}
	if r.unattached != nil && len(wants) > 0 {
		errs = append(errs, r.unattached)
	}
	for _, err := range errs {
		report.Errors = append(report.Errors, fmt.Errorf("firewall %s: %w", group, err))
	}
	if r.gone && len(wants) > 0 {
		report.Errors = append(report.Errors, fmt.Errorf("firewall %s does not exist", group))
	}
	return report
}

// Outcome puts the report in a plan's terms.
func (r Report) Outcome() plan.Outcome {
	if r.Pending {
		r.Errors = append(r.Errors, &calls.Error{Op: "write the firewall", Kind: calls.Busy, Message: "it takes longer"})
	}
	return plan.Outcome{Changes: r.Changes, Errors: r.Errors, Done: r.Recorded}
}
