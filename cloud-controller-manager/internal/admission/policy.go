// Package admission turns the declarations of annotations into the CEL of ValidatingAdmissionPolicies.
// It uses only what Kubernetes 1.30 takes in a new policy. Only the generator and tests import it.
package admission

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
	_ "github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile" // It declares keys of every cloud.
)

// The API server stops an expression at a cost of a million. These bounds keep each one below that.
const (
	// LongestValue, in characters, and MostItems bound the values that are checked.
	LongestValue = 32768
	MostItems    = 1000
	// MostAnnotations bounds the Services that are checked.
	MostAnnotations = 500
	// mostUnknown is how many of a request's unknown keys are compared with the known ones.
	mostUnknown = 30
)

// The API server drops a message of more than 5 KiB.
const (
	shownAtMost = 100
	mostFaults  = 5
)

// wasServed stands for an expression that the chart fills in, since its values say which Services are Fairlead's.
const wasServed = "OLD_OBJECT_IS_FAIRLEADS"

// Cloud is the registries whose keys apply on one cloud.
type Cloud []*annotations.Registry

// Clouds are by the chart's names for them.
var Clouds = map[string]Cloud{
	"aws":          {spec.Annotations, annotations.EveryCloud},
	"digitalocean": {loadbalancer.Annotations, annotations.EveryCloud},
}

// Declarations lists the cloud's keys.
func (c Cloud) Declarations() (all []annotations.Declaration) {
	for _, registry := range c {
		all = append(all, registry.Declarations()...)
	}
	return all
}

// Refusals returns, in YAML, the variables and validations of the policy that denies.
func (c Cloud) Refusals() string {
	p := newPolicy()
	p.findFaults(slices.DeleteFunc(c.Declarations(), func(d annotations.Declaration) bool { return d.Lenient }))
	p.validate("variables.faults", "Fairlead cannot use an annotation's value, so the Service was not saved and its traffic is unchanged. Correct it", describeFaults())
	return p.String()
}

// Warnings is Refusals for the policy that only warns.
func (c Cloud) Warnings() string {
	p := newPolicy()
	p.findFaults(slices.DeleteFunc(c.Declarations(), func(d annotations.Declaration) bool { return !d.Lenient }))
	p.validate("variables.faults", "Fairlead cannot use an annotation's value, so traffic will not be handled as it says. Correct it", describeFaults())

	p.findDeclared(c.Declarations())
	p.let("tooLong", "variables.declared.filter(key, !(key in variables.checked) && variables.annotations[key].trim() != '')")
	p.validate("variables.tooLong", "A value is too long to be checked here, so only the controller will check it. Look for InvalidConfiguration in the Service's events",
		first(mostFaults, "variables.tooLong")+".join(', ')")

	p.findMisspelt(c)
	p.validate("variables.misspelt", "Fairlead does not know an annotation. It will ignore the key, or refuse the Service if the key misspells one that restricts access. Correct or remove it",
		c.describeMisspelt())
	return p.String()
}

// policy collects YAML.
type policy struct{ variables, validations strings.Builder }

// newPolicy starts with the keys that a request adds or changes. Leaving the others alone lets a
// Service that is already invalid be edited. One that was not Fairlead's before is checked in full.
func newPolicy() *policy {
	p := &policy{}
	p.let("annotations", "object.metadata.?annotations.orValue({})")
	p.let("before", "oldObject != null && "+wasServed+" ?\noldObject.metadata.?annotations.orValue({}) : {}")
	p.let("edited", fmt.Sprintf("size(variables.annotations) > %d ? [] :\n"+
		"variables.annotations.filter(key, !(key in variables.before) || variables.before[key] != variables.annotations[key])", MostAnnotations))
	p.let("checked", fmt.Sprintf("variables.edited.filter(key, [variables.annotations[key]].all(value,\n"+
		"size(value) <= %d && value.trim() != '' && size(value.split(',')) <= %d))", LongestValue, MostItems))
	return p
}

func (p *policy) let(name, expression string) {
	fmt.Fprintf(&p.variables, "  - name: %s\n    expression: %s\n", name, block(expression))
}

// validate demands that a list be empty. The API server falls back on the lead alone if it cannot use the details.
func (p *policy) validate(list, lead, details string) {
	fmt.Fprintf(&p.validations, "  - expression: size(%s) == 0\n    message: %s\n    messageExpression: %s\n",
		list, block(lead), block(literal(lead+": ")+" +\n"+details))
}

func (p *policy) String() string {
	return "# Written by \"make generate\" from the declarations of the annotations. Do not edit.\n" +
		"variables:\n" + p.variables.String() + "validations:\n" + p.validations.String()
}

// block needs no escapes, whatever the text.
func block(text string) string {
	const indent = "\n      "
	return "|-" + indent + strings.ReplaceAll(text, "\n", indent)
}
