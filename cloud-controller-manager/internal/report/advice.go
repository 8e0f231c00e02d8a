package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// adviceLimit leaves most of a message to the errors themselves.
const adviceLimit = 400

const (
	whileWaiting = "Clients may not see the change yet. Fairlead continues by itself when the wait ends"
	notSetUp     = "Until that is resolved, Fairlead does not set the load balancer up for this Service, which may get no traffic"
	targetsStay  = "Until that is corrected, Fairlead neither adds nor removes targets, so new nodes and pods get no traffic"
	rulesLack    = "Until that is corrected, traffic that needs a new firewall rule may be blocked, and the previous rules stay open"
)

// refusals says what each reason means for traffic, and what to do where the errors themselves do not say.
// It must be true of every error with that subject and reason. model.Explained marks the exceptions.
var refusals = map[plan.Subject]map[model.Reason]string{
	plan.LoadBalancer: {
		model.InvalidConfiguration: "Until you correct that, a new Service gets no load balancer, and an existing load balancer keeps its settings",
		model.ReplacementRefused:   "Meanwhile the existing load balancer keeps its address and settings",
		model.SharingConflict: "Meanwhile a new member gets no traffic through that load balancer, and an existing member's edit is not applied. " +
			"Change the Services so that they fit together, or use another group",
		model.SharingRefused:       "This Service gets no traffic through that group's load balancer. Add the namespace to that annotation, or use another group",
		model.OwnershipConflict:    notSetUp,
		model.AdoptionRefused:      notSetUp,
		model.IDChangeRefused:      "Until then, the group's load balancer does not apply this version of the Service",
		model.LoadBalancerNotFound: "Until then no traffic arrives through it, and Fairlead creates no other",
		model.DeletionProtected:    "Until then the load balancer stays, and the cloud charges for it",
	},
	plan.Targets: {
		model.InvalidConfiguration: targetsStay,
		model.OwnershipConflict:    targetsStay,
		model.AdoptionRefused:      targetsStay,
		model.TargetGroupNotFound:  "Until then the binding brings the Service no traffic through it. Create the target group, or make the binding name another",
		model.ServiceNotFound:      "Targets at which the Service does not answer are deregistered, and get no traffic. Create what is missing, or correct serviceRef",
	},
	plan.Firewall: {
		model.InvalidConfiguration: rulesLack,
		model.Unsupported:          rulesLack,
		model.NodeHasNoFirewall:    "Until then the rule is not applied to that node",
	},
}

// failures says what any other failure means for traffic.
var failures = map[plan.Subject]string{
	plan.LoadBalancer: "Meanwhile a new load balancer or port may not answer, and an existing one may keep its old settings",
	plan.Targets:      "Meanwhile new nodes or pods may get no traffic, and removed ones may still get some",
	plan.Firewall:     "Meanwhile traffic that needs a new firewall rule may be blocked, and old rules may stay open",
	plan.Addon:        "Clients that use the load balancer's own address are not affected",
}

// remedies says what to do about a failed call.
var remedies = map[calls.Kind]string{
	calls.Denied:      "Check Fairlead's cloud credentials and their permissions, for example with fairlead doctor",
	calls.Quota:       "Have the quota raised, or delete what you no longer need",
	calls.Rejected:    "Correct what the cloud refuses",
	calls.Throttled:   "If this lasts, check what else uses up the account's API rate limit",
	calls.Unavailable: "If this lasts, check the cloud's status and Fairlead's connection to its API",
}

const retries = "Fairlead retries by itself"

// explain returns the steps' errors, and the advice for them: each sentence once, and the first error's first.
func explain(steps ...plan.Step) (errs, advice string) {
	var sentences []string
	add := func(sentence string) {
		if sentence != "" && !slices.Contains(sentences, sentence) && len(strings.Join(sentences, ". "))+len(sentence) <= adviceLimit {
			sentences = append(sentences, sentence)
		}
	}
	var failed []error
	for _, step := range steps {
		for _, err := range step.Errors {
			own, isExplained := model.AdviceOf(err)
			if reason := model.ReasonOf(err, ""); isExplained {
				add(own)
			} else if reason != "" && reason != model.QuotaExceeded {
				add(refusals[step.Subject][reason])
			} else {
				add(failures[step.Subject])
				failed = append(failed, err)
			}
		}
	}
	if len(failed) > 0 {
		add(retries)
	}
	for _, err := range failed {
		add(cmp.Or(remedies[calls.KindOf(err)], "If this lasts, correct the cause that the error names"))
	}
	return Joined(plan.Merged(steps...).Errors...), strings.Join(sentences, ". ")
}

// advised puts advice after a text.
func advised(text, advice string) string {
	switch {
	case advice == "":
		return text
	case strings.HasSuffix(text, "."):
		return text + " " + advice
	default:
		return text + ". " + advice
	}
}

// fitted is advised within the limit of a message. It is the text that is cut short.
func fitted(text, advice string) string {
	if whole := advised(text, advice); len(whole) <= messageLimit || advice == "" {
		return clip(whole)
	}
	return advised(clipTo(text, messageLimit-len(". ")-len(advice)), advice)
}
