package firewall

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// groupWriter is the one writer of one group. Callers share its runs.
type groupWriter struct {
	writer *Writer
	id     string
	runs   *calls.Shared[run]
	// borrowers is guarded by the Writer's lock.
	borrowers int

	mu sync.Mutex
	// last caches the group's state, to save a read where nothing is to be done.
	last run
	// writing is set during a run, when last may be out of date.
	writing bool
	// upsets reports whether the run under way may act on other needs than the owner has now. It is nil until the run acts.
	upsets func(owner) bool
}

// run is the outcome of bringing a group in line with all its owners.
type run struct {
	// after is nil if the group could not be read.
	after            map[model.Rule]model.RuleEntry
	capacity         int
	merged           merged
	granted, revoked []model.Rule
	repairs          []string
	notGranted       map[model.Rule]error
	// errs concern every owner of rules in the group.
	errs []error
	// unattached is why a machine's firewall is not in place. It holds up no owner that is leaving.
	unattached error
	// pending is set if the caller stopped waiting for the run.
	gone, pending bool
	cloudID       string
}

func (g *groupWriter) lastRun() (last run, current bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.last, !g.writing
}

// lastRunFor is current also during a run that knows the owner's needs. If runs take longer
// than their callers wait, one is always under way, and nobody would ever learn an outcome.
func (g *groupWriter) lastRunFor(o owner) (last run, current bool) {
	g.mu.Lock()
	last, upsets := g.last, g.upsets
	g.mu.Unlock()
	return last, upsets == nil || !upsets(o)
}

// ownersToActOn returns the owners, and notes for lastRunFor that the run has these in mind.
func (g *groupWriter) ownersToActOn() map[types.UID]owner {
	note := func(upsets func(owner) bool) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.upsets = upsets
	}
	note(func(owner) bool { return true })
	owners := g.writer.owners()
	note(func(o owner) bool {
		return !sets.New(o.recorded(g.id)...).Equal(sets.New(owners[o.record.Owner].recorded(g.id)...))
	})
	return owners
}

func (g *groupWriter) run(ctx context.Context) (run, error) {
	g.mu.Lock()
	g.writing = true
	g.mu.Unlock()

	outcome := g.reconcile(ctx)

	g.mu.Lock()
	defer g.mu.Unlock()
	g.last, g.writing, g.upsets = outcome, false, nil
	return outcome, nil
}

func (g *groupWriter) reconcile(ctx context.Context) run {
	w := g.writer
	group, err := w.cloud.ReadGroup(ctx, g.id)
	if calls.Is(err, calls.NotFound) {
		outcome := run{gone: true}
		outcome.fail(w.digests.Record(ctx, g.id, nil))
		return outcome
	}
	if err != nil {
		return run{errs: []error{err}}
	}
	recorded, state := w.digests.Members(g.id), group.State()
	d := newDiff(g.id, state, recorded, values(g.ownersToActOn()))
	if !d.listed() && recorded.Len() == 0 {
		return run{} // Its owner has let go of it since asking for this run.
	}
	missing := d.missing(d.owners...)

	// The record goes first, so that no crash leaves a rule that is ours unrecognised.
	intended := digestsOf(append(d.ours(), missing...))
	if !d.exclusive {
		if err := w.digests.Record(ctx, g.id, intended.Union(recorded)); err != nil {
			return run{errs: []error{err}}
		}
	}
	if len(state.Closure.MachineIDs) > 0 {
		w.Warn(ctx, state.Closure)
	}
	outcome := run{after: d.present, capacity: state.Capacity, merged: d.merged, notGranted: map[model.Rule]error{}}
	outcome.grant(ctx, group, missing)
	if slices.ContainsFunc(values(outcome.notGranted), func(err error) bool { return calls.Is(err, calls.Unavailable) }) {
		// The grant may have taken effect. Where a firewall is written whole, the next write would undo it.
		if group, err = w.cloud.ReadGroup(ctx, g.id); err != nil {
			outcome.fail(err)
			return outcome
		}
	}
	// Needs may have changed during the grant. The new ones count, and so do the
	// old, whose replacements have not been granted yet.
	d.owners = append(slices.Clip(d.owners), newDiff(g.id, State{}, nil, values(w.owners())).owners...)
	outcome.tidy(ctx, group, d, missing)
	if outcome.repairs, err = group.Repair(ctx); isNodeGroup(g.id) && len(outcome.after) > 0 {
		outcome.unattached = err
	} else {
		outcome.fail(err)
	}
	// The record also leads back to a group that could not be deleted yet.
	if outcome.cloudID = group.State().CloudID; !d.exclusive && err == nil {
		outcome.fail(w.digests.Record(ctx, g.id, intended.Difference(digestsOf(slices.DeleteFunc(slices.Clone(outcome.revoked), outcome.has)))))
	}
	return outcome
}

func digestsOf(rules []model.Rule) sets.Set[string] {
	digests := sets.New[string]()
	for _, rule := range rules {
		digests.Insert(rule.Digest())
	}
	return digests
}

func values[K comparable, V any](m map[K]V) []V {
	return slices.AppendSeq(make([]V, 0, len(m)), maps.Values(m))
}

func (r *run) has(rule model.Rule) bool {
	_, present := r.after[rule]
	return present
}

// lacks returns the rules that the run did not leave in the group.
func (r *run) lacks(rules []model.Rule) []model.Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(rule model.Rule) bool { return r.has(r.merged.of(rule)) })
}

// holds reports whether the run left the group in order, with all the rules.
func (r *run) holds(rules []model.Rule) bool {
	return r.after != nil && len(r.errs) == 0 && r.unattached == nil && len(r.lacks(rules)) == 0
}

func (r *run) fail(err error) {
	if err != nil {
		r.errs = append(r.errs, err)
	}
}

func (w *Writer) runAll(ctx context.Context, groups []string) []run {
	outcomes := make([]run, len(groups))
	var work []func()
	for i, id := range groups {
		work = append(work, func() {
			group, release := w.borrow(id)
			defer release()
			outcome, err := group.runs.Do(ctx)
			if err != nil {
				// A firewall that keeps timing out must show as failing, not as pending.
				last, _ := group.lastRun()
				outcome = run{errs: last.errs, unattached: last.unattached, notGranted: last.notGranted, pending: true}
			}
			outcomes[i] = outcome
		})
	}
	calls.Together(ctx, work...)
	return outcomes
}

func (w *Writer) lastRun(id string) (last run, current bool) {
	group, release := w.borrow(id)
	defer release()
	return group.lastRun()
}

// borrow keeps a group's writer from being dropped, which could leave it with two.
func (w *Writer) borrow(id string) (_ *groupWriter, release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	group := w.groups[id]
	if group == nil {
		group = &groupWriter{writer: w, id: id}
		group.runs = calls.NewSerial(group.run)
		w.groups[id] = group
	}
	group.borrowers++
	return group, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		group.borrowers--
	}
}

// dropGroupsExcept frees the writers of groups that nobody uses any more.
func (w *Writer) dropGroupsExcept(inUse sets.Set[string]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.groups, func(id string, group *groupWriter) bool {
		_, current := group.lastRun()
		return !inUse.Has(id) && current && group.borrowers == 0
	})
}
