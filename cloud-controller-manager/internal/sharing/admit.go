// Package sharing decides which Services a shared load balancer takes, and in which
// version. Those that it serves always win. It reads nothing.
package sharing

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Applicant is a Service that has a seat, or asks for one.
type Applicant struct {
	types.NamespacedName
	UID types.UID
	// Seat is nil for a newcomer.
	Seat *model.Seat
	// Wanted are the terms of the Service as it is, or nil if that cannot be used.
	Wanted *model.Terms
	// Served are those of the seat's last good version, if it has one.
	Served *model.Terms
	// Allows are the namespaces that it lets in, and Allowed those that its last good version did.
	Allows, Allowed []string
}

// Use says which version of an applicant is to be in force.
type Use int

// The uses.
const (
	Neither Use = iota
	Wanted
	Served
)

// Verdict is the answer to one applicant.
type Verdict struct {
	Use Use
	// Err is why the wanted version is not used, if there was one.
	Err error
	// Awaited is set instead if that version only has to wait for a claim to close.
	Awaited   string
	AllowedBy []types.UID
}

// admission is the state of one run of Admit.
type admission struct {
	roster     model.Roster
	applicants []Applicant
	verdicts   []Verdict

	// fixed and settings are the load balancer's, as far as they are settled. anchor is a member that asks for them.
	fixed    model.Immutable
	settings []model.Annotation
	anchor   *Applicant
	holders  map[string]types.NamespacedName
	// excluders are, by claim, the members that keep others from it.
	excluders map[string][]types.NamespacedName
	// listeners counts each member's.
	listeners map[types.UID]int
}

// Admit returns a verdict for each applicant, and the fixed settings that those it admits need. Of two newcomers, the earlier wins.
func Admit(roster model.Roster, applicants []Applicant) ([]Verdict, model.Immutable) {
	a := &admission{
		roster: roster, applicants: slices.Clone(applicants), verdicts: make([]Verdict, len(applicants)),
		holders: map[string]types.NamespacedName{}, excluders: map[string][]types.NamespacedName{}, listeners: map[types.UID]int{},
	}
	if roster.LoadBalancer.ID != "" {
		a.fixed = roster.LoadBalancer.Immutable
	}
	for _, seat := range roster.Seats {
		a.hold(types.NamespacedName{Namespace: seat.Namespace, Name: seat.Name}, seat.Claims)
	}
	order := a.inTurn()
	for _, i := range order {
		a.keepServing(i)
	}
	a.agree(order)
	for _, i := range order {
		a.decide(i)
	}
	admitted := slices.ContainsFunc(a.verdicts, func(v Verdict) bool { return v.Use != Neither })
	if !admitted && slices.ContainsFunc(a.verdicts, func(v Verdict) bool { return v.Awaited != "" }) {
		// To wait would be to delete the load balancer, so the port changes hands while it is open.
		roster.Closing = nil
		return Admit(roster, applicants)
	}
	return a.verdicts, a.fixed
}

// inTurn puts the group's own namespace before other newcomers, who need its leave.
func (a *admission) inTurn() []int {
	turn := func(i int) int {
		switch applicant := a.applicants[i]; {
		case applicant.Served != nil:
			return 0
		case applicant.Seat != nil:
			return 1
		case a.atHome(applicant):
			return 2
		default:
			return 3
		}
	}
	order := make([]int, len(a.applicants))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(turn(i), turn(j)) })
	return order
}

func (a *admission) hold(member types.NamespacedName, claims []string) {
	for _, claim := range claims {
		a.holders[claim] = cmp.Or(a.holders[claim], member)
	}
}

func (a *admission) take(member types.NamespacedName, terms model.Terms) {
	a.hold(member, terms.Claims)
	for _, claim := range terms.Excludes {
		a.excluders[claim] = append(a.excluders[claim], member)
	}
}

// keepServing sets aside what a seated member has, before anyone asks for more.
func (a *admission) keepServing(i int) {
	applicant, verdict := &a.applicants[i], &a.verdicts[i]
	if applicant.Seat == nil {
		return
	}
	if verdict.AllowedBy, verdict.Err = a.stillAllowed(*applicant); verdict.Err != nil {
		applicant.Wanted, applicant.Served = nil, nil
	}
	if applicant.Served == nil {
		return
	}
	if a.taken(*applicant, *applicant.Served) != nil {
		applicant.Served = nil // It gave the claim up, and another has it since.
		return
	}
	verdict.Use, a.listeners[applicant.UID] = Served, applicant.Served.Listeners
	a.take(applicant.NamespacedName, *applicant.Served)
}

// next returns the settings that a serving member would have if the others let it.
func (a *admission) next(applicant Applicant) []model.Annotation {
	if applicant.Wanted != nil && a.misfit(applicant) == nil && a.taken(applicant, *applicant.Wanted) == nil {
		return applicant.Wanted.Settings
	}
	return applicant.Served.Settings
}

// agree changes the settings of the whole load balancer only if all that it serves ask for the same.
func (a *admission) agree(order []int) {
	var serving []Applicant
	for _, i := range order {
		if a.applicants[i].Served != nil {
			serving = append(serving, a.applicants[i])
		}
	}
	if len(serving) == 0 {
		return
	}
	a.anchor, a.settings = &serving[0], a.next(serving[0])
	if slices.ContainsFunc(serving, func(other Applicant) bool { return differ(a.settings, a.next(other)) != nil }) {
		a.anchor = &serving[max(0, slices.IndexFunc(serving, func(s Applicant) bool { return differ(s.Served.Settings, a.next(s)) == nil }))]
		a.settings = a.anchor.Served.Settings
	}
}

func (a *admission) decide(i int) {
	applicant, verdict := a.applicants[i], &a.verdicts[i]
	if applicant.Seat == nil {
		verdict.AllowedBy, verdict.Err = a.allowed(applicant)
	}
	if applicant.Wanted == nil || verdict.Err != nil {
		return
	}
	wanted := *applicant.Wanted
	if verdict.Err = cmp.Or(a.taken(applicant, wanted), a.misfit(applicant), a.disagreement(applicant), a.overflow(applicant)); verdict.Err != nil {
		return
	}
	if j := slices.IndexFunc(a.roster.Closing, func(c model.Closing) bool { return c.By != applicant.UID && slices.Contains(wanted.Claims, c.Claim) }); j >= 0 {
		verdict.Awaited = a.roster.Closing[j].Claim
		return
	}
	verdict.Use, a.listeners[applicant.UID], a.fixed = Wanted, wanted.Listeners, a.fixed.Or(wanted.Fixed)
	if a.take(applicant.NamespacedName, wanted); a.anchor == nil {
		a.anchor, a.settings = &applicant, wanted.Settings
	}
}

func (a *admission) conflict(format string, args ...any) error {
	return model.Refuse(model.SharingConflict, "cannot share the load balancer of group %s: %s", a.roster.Key(), fmt.Sprintf(format, args...))
}

func (a *admission) taken(applicant Applicant, terms model.Terms) error {
	for _, claim := range terms.Claims {
		if holder, held := a.holders[claim]; held && holder != applicant.NamespacedName {
			return a.conflict("%s belongs to Service %s", claim, holder)
		}
		for _, other := range a.excluders[claim] {
			if other != applicant.NamespacedName {
				return a.conflict("%s cannot be beside the listeners of Service %s", claim, other)
			}
		}
	}
	for _, claim := range terms.Excludes {
		if holder, held := a.holders[claim]; held && holder != applicant.NamespacedName {
			return a.conflict("the Service's listeners cannot be beside %s of Service %s", claim, holder)
		}
	}
	return nil
}

func (a *admission) misfit(applicant Applicant) error {
	needs := applicant.Wanted.Fixed
	for _, d := range []difference{{"type", needs.Type, a.fixed.Type}, {"network", needs.Exposure, a.fixed.Exposure}, {"address family", needs.Families, a.fixed.Families}} {
		switch {
		case d.here == "", d.there == "", d.here == d.there:
		case applicant.Served != nil && a.roster.Replaces != nil:
			return model.Explained(model.Refuse(model.ReplacementRefused, "the Service now needs the %s %s, but its new load balancer has %s; another replacement follows this one", d.setting, d.here, d.there),
				"The edit takes effect then, at a new address, and you need do nothing")
		case applicant.Served != nil:
			return model.Refuse(model.ReplacementRefused, "the Service now needs the %s %s, but the load balancer of group %s has %s. That needs a new "+
				"load balancer at a new address: undo the edit, or name another group and set %s: Overlap", d.setting, d.here, a.roster.Key(), d.there, model.ReplacementPolicyKey)
		case a.anchor == nil:
			return a.conflict("the Service needs the %s %s, but the load balancer has %s", d.setting, d.here, d.there)
		default:
			return a.conflict("the Service needs the %s %s, but Service %s has %s", d.setting, d.here, a.anchor.NamespacedName, d.there)
		}
	}
	return nil
}

func (a *admission) disagreement(applicant Applicant) error {
	wanted := applicant.Wanted.Settings
	if a.anchor == nil || differ(wanted, a.settings) == nil {
		return nil
	}
	other, settings := *a.anchor, a.settings
	if other.UID == applicant.UID {
		// All have changed, each in its own way.
		other = a.applicants[slices.IndexFunc(a.applicants, func(o Applicant) bool { return o.Served != nil && differ(wanted, a.next(o)) != nil })]
		settings = a.next(other)
	}
	d := differ(wanted, settings)
	return a.conflict("%s is %s here, but %s on Service %s, and it applies to the whole load balancer", d.setting, shown(d.here), shown(d.there), other.NamespacedName)
}

func (a *admission) overflow(applicant Applicant) error {
	var used int
	var largest Applicant
	for _, other := range a.applicants {
		if other.UID == applicant.UID {
			continue
		}
		used += a.listeners[other.UID]
		if a.listeners[other.UID] > a.listeners[largest.UID] {
			largest = other
		}
	}
	// Alone, it is the cloud's to refuse.
	if wanted := applicant.Wanted; used > 0 && used+wanted.Listeners > wanted.MostListeners {
		return a.conflict("it can have %d listeners. The Service needs %d, and Service %s and the other members use %d",
			wanted.MostListeners, wanted.Listeners, largest.NamespacedName, used)
	}
	return nil
}

type difference struct{ setting, here, there string }

// differ returns the first setting that has two values, or nil.
func differ(here, there []model.Annotation) *difference {
	valueIn := func(settings []model.Annotation, key string) string {
		if i := slices.IndexFunc(settings, func(s model.Annotation) bool { return s.Key == key }); i >= 0 {
			return settings[i].Value
		}
		return ""
	}
	for _, setting := range slices.Concat(here, there) {
		if d := (difference{setting.Key, valueIn(here, setting.Key), valueIn(there, setting.Key)}); d.here != d.there {
			return &d
		}
	}
	return nil
}

func shown(value string) string {
	if value == "" {
		return "not set"
	}
	return fmt.Sprintf("%.200q", value)
}
