package harness

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

// Planned is the JSON of fairlead plan, as a script would declare it.
type Planned struct {
	Services, TargetGroupBindings, FirewallRules []PlannedService
	Shared                                       PlannedService
}

type PlannedService struct {
	Namespace, Name, Source, Skipped string
	Changes                          []PlannedChange
	Warnings, Errors                 []struct{ Reason, Message string }
}

type PlannedChange struct {
	Action, In, Summary string
	Settings            []struct{ Name, From, To string }
}

func (p Planned) Of(name string) PlannedService {
	if i := slices.IndexFunc(p.Services, func(s PlannedService) bool { return s.Name == name }); i >= 0 {
		return p.Services[i]
	}
	return PlannedService{}
}

// String has a line for each change, setting, warning and error.
func (s PlannedService) String() string {
	var text strings.Builder
	for _, change := range s.Changes {
		fmt.Fprintln(&text, change.Summary)
		for _, setting := range change.Settings {
			fmt.Fprintf(&text, "%s: %s -> %s\n", setting.Name, setting.From, setting.To)
		}
	}
	for _, notice := range slices.Concat(s.Warnings, s.Errors) {
		fmt.Fprintf(&text, "%s: %s\n", notice.Reason, notice.Message)
	}
	return text.String()
}

func (w *World) Plan(wantStatus int, args ...string) Planned {
	w.T.Helper()
	out := w.ReadOnlyCommand(append([]string{"plan", "-o", "json"}, args...)...)
	require.Equal(w.T, wantStatus, out.Code, "%s%s", out.Stdout, out.Stderr)
	require.Empty(w.T, out.Stderr)
	return Decoded[Planned](w.T, out)
}

// HoldToPlan runs the controller, and requires that it does what the plan said, no
// more and no less, and that nothing is left to plan afterwards. Rules and the existence
// of load balancers are read from the cloud, all else from the controller's events.
func (w *World) HoldToPlan(plan Planned, flags ...string) {
	w.T.Helper()
	rules, before, events := w.rulesByGroup(), sets.New(w.LoadBalancerIDs()...), w.serviceEvents()

	var want struct{ opened, closed, applied, created []string }
	deletions := 0
	for _, service := range append(slices.Clone(plan.Services), plan.Shared) {
		for _, change := range service.Changes {
			switch verb, rest, _ := strings.Cut(change.Summary, " "); {
			case change.In != "cloud", strings.Contains(change.Summary, "create security group"), strings.Contains(change.Summary, "create the shared"):
			case strings.HasPrefix(change.Summary, "attach firewall"):
				// No Service has an event for it. Were it not done, the last plan would have it again.
			case verb == "open":
				want.opened = append(want.opened, rest)
			case verb == "close":
				want.closed = append(want.closed, rest)
			case strings.HasPrefix(change.Summary, "create load balancer"):
				want.created = append(want.created, service.Name)
			default:
				want.applied = append(want.applied, service.Name+": "+change.Summary)
				if strings.HasPrefix(change.Summary, "delete load balancer") {
					deletions++
				}
			}
		}
	}

	controller := w.Launch(sandbox.Settings{Args: append([]string{NoDriftChecks}, flags...)})
	w.Await("the controller has done what was planned", func() error {
		applied, created := appliedSince(events, w.serviceEvents())
		opened, closed := ruleChanges(rules, w.rulesByGroup())
		after := sets.New(w.LoadBalancerIDs()...)
		return errors.Join(
			pairUp("change", onceIfShared(want.applied), onceIfShared(applied)), pairUp("new load balancer", want.created, created),
			pairUp("opened rule", inbound(want.opened), opened), pairUp("closed rule", inbound(want.closed), closed),
			Same(len(want.created), after.Difference(before).Len()), Same(deletions, before.Difference(after).Len()))
	})
	w.Await("every Service is settled", func() error {
		services, err := w.Kube.CoreV1().Services(metav1.NamespaceAll).List(w.Ctx, metav1.ListOptions{})
		for _, service := range services.Items {
			wants := service.Spec.Type == v1.ServiceTypeLoadBalancer && service.DeletionTimestamp == nil
			failing := slices.ContainsFunc(service.Status.Conditions, func(c metav1.Condition) bool {
				return c.Status != metav1.ConditionTrue && c.Type != LoadBalancerServing
			})
			if wants && (failing || !HasAllConditions(&service)) || !wants && len(service.Finalizers) > 0 {
				err = fmt.Errorf("%s has %+v", service.Name, service.Status.Conditions)
			}
		}
		return err
	})
	controller.Kill()
	w.Plan(0, flags...)
}

// onceIfShared is for the one change that Services deleted together all plan. Once one
// of them has made it, the others may find nothing left to do.
func onceIfShared(changes []string) (distinct []string) {
	for _, change := range changes {
		if _, summary, _ := strings.Cut(change, ": "); !strings.HasPrefix(summary, "let go of the shared") {
			distinct = append(distinct, change)
		} else if !slices.Contains(distinct, summary) {
			distinct = append(distinct, summary)
		}
	}
	return distinct
}

func (w *World) serviceEvents() map[types.UID]v1.Event {
	w.T.Helper()
	list, err := w.Kube.CoreV1().Events(metav1.NamespaceAll).List(w.Ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Service,source=fairlead"})
	require.NoError(w.T, err)
	events := map[types.UID]v1.Event{}
	for _, event := range list.Items {
		events[event.UID] = event
	}
	return events
}

func appliedSince(before, after map[types.UID]v1.Event) (applied, created []string) {
	for uid, event := range after {
		if event.Count == before[uid].Count {
			continue
		}
		name := event.InvolvedObject.Name
		if event.Reason == "LoadBalancerCreated" || strings.Contains(event.Message, "had vanished") {
			created = append(created, name)
		}
		if changes, ok := strings.CutPrefix(event.Message, "Applied: "); ok {
			for change := range strings.SplitSeq(changes, "; ") {
				if !strings.HasPrefix(change, "open ") && !strings.HasPrefix(change, "close ") && !strings.HasPrefix(change, "create security group") {
					applied = append(applied, name+": "+change)
				}
			}
		}
	}
	return applied, created
}

// rulesByGroup returns the inbound rules of every firewall.
func (w *World) rulesByGroup() map[string][]string {
	w.T.Helper()
	if w.Cloud.Name() == sandbox.DigitalOceanName {
		return map[string][]string{sandbox.FirewallName(w.ID): w.NodeRules()}
	}
	groups, err := w.AWSCloud().SecurityGroups(w.Ctx)
	require.NoError(w.T, err)
	rules := map[string][]string{}
	for _, group := range groups {
		rules[*group.GroupId] = sandbox.InboundRules(group)
	}
	return rules
}

// ruleChanges leaves out the rules that went with their group.
func ruleChanges(before, after map[string][]string) (opened, closed []string) {
	for _, group := range slices.Sorted(maps.Keys(after)) {
		was, is := sets.New(before[group]...), sets.New(after[group]...)
		for rule := range is.Difference(was) {
			opened = append(opened, rule+" in firewall "+group)
		}
		for rule := range was.Difference(is) {
			closed = append(closed, rule+" in firewall "+group)
		}
	}
	return opened, closed
}

// inbound puts planned rules in the sandbox's words, each once.
func inbound(rules []string) []string {
	plain := sets.New[string]()
	for _, rule := range rules {
		if strings.Contains(rule, " from ") {
			plain.Insert(strings.NewReplacer("load balancer ", "", "security group ", "", "prefix list ", "").Replace(rule))
		}
	}
	return sets.List(plain)
}

// unknownValue matches what a plan says that it cannot know yet.
var unknownValue = regexp.MustCompile(`<[a-z][a-z0-9 ]*>|(of Secret )?\S+ \\\(new\\\)`)

// pairUp matches each planned line with a real one of its own.
func pairUp(what string, planned, done []string) error {
	planned, done = slices.Clone(planned), slices.Clone(done)
	// The vaguest lines choose last.
	slices.SortStableFunc(planned, func(a, b string) int {
		return len(unknownValue.FindAllString(regexp.QuoteMeta(a), -1)) - len(unknownValue.FindAllString(regexp.QuoteMeta(b), -1))
	})
	var errs []error
	for _, line := range planned {
		pattern := regexp.MustCompile("^" + unknownValue.ReplaceAllLiteralString(regexp.QuoteMeta(line), `[\w-]+`) + "$")
		if i := slices.IndexFunc(done, func(made string) bool { return made == line || pattern.MatchString(made) }); i >= 0 {
			done = slices.Delete(done, i, i+1)
		} else {
			errs = append(errs, fmt.Errorf("planned %s not made: %s", what, line))
		}
	}
	for _, line := range done {
		errs = append(errs, fmt.Errorf("%s not planned: %s", what, line))
	}
	return errors.Join(errs...)
}
