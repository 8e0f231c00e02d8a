package admission

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

// rule is a demand on the values of some keys.
type rule struct {
	syntax annotations.Syntax
	advice string
}

// findFaults sets the variable faults. Each fault is a list: the key, the advice, and the bad items if the value is a list.
// Each rule has a variable of its own, and so a cost limit of its own.
func (p *policy) findFaults(declarations []annotations.Declaration) {
	var rules []rule
	keys := map[rule][]annotations.Declaration{}
	for _, d := range declarations {
		for _, r := range rulesOf(d) {
			if len(keys[r]) == 0 {
				rules = append(rules, r)
			}
			keys[r] = append(keys[r], d)
		}
	}
	names := []string{"[]"}
	for i, r := range rules {
		name := fmt.Sprint("rule", i+1)
		p.let(name, "("+among("variables.checked", keys[r])+")\n"+r.faults())
		names = append(names, "variables."+name)
	}
	p.let("faults", strings.Join(names, " +\n"))
}

func rulesOf(d annotations.Declaration) (rules []rule) {
	if !slices.Contains([]annotations.Syntax{annotations.Anything{}, annotations.Lowered{Of: annotations.Anything{}}}, d.Syntax) {
		rules = append(rules, rule{d.Syntax, "want " + d.Accepts})
	}
	for _, limit := range d.Limits {
		rules = append(rules, rule{annotations.Difference{Of: annotations.Anything{}, Not: annotations.Pattern{Regexp: limit.Regexp}}, limit.Why})
	}
	return rules
}

// faults returns the calls that turn a list of keys into their faults.
func (r rule) faults() string {
	fault := "[string(key), " + literal(r.advice) + "]"
	list, isList := r.syntax.(annotations.Items)
	if !isList {
		return fmt.Sprintf(".filter(key, ![variables.annotations[key].trim()].all(text, %s))\n.map(key, %s)", has(r.syntax, "text"), fault)
	}
	return fmt.Sprintf(".map(key, %s +\n"+
		"  [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]\n"+
		"  .map(items, size(items) == 0 ? [''] : items.filter(item, !%s))[0])\n"+
		".filter(fault, size(fault) > 2)", fault, has(list.Of, "item"))
}

// among returns those of a list's keys that are declared so.
func among(list string, declarations []annotations.Declaration) string {
	var names, parts []string
	for _, d := range declarations {
		if d.Family {
			parts = append(parts, fmt.Sprintf("%s.filter(key, key.startsWith(%s))", list, literal(d.Name+".")))
		} else {
			names = append(names, d.Name)
		}
	}
	if len(names) > 0 {
		parts = slices.Insert(parts, 0, fmt.Sprintf("%s.filter(key, key in %s)", literals(names), list))
	}
	return strings.Join(parts, " +\n")
}

// describeFaults words them as the controller does.
func describeFaults() string {
	return fmt.Sprintf("%s.map(fault, fault[0] + ': ' +\n  %s + ': ' +\n"+
		"  (size(fault) > 2 && fault[2] != '' ? 'cannot use ' + %s + '; ' : '') +\n"+
		"  fault[1]).join('; ') +\n"+
		"(size(variables.faults) > %d ? '; and ' + string(size(variables.faults) - %[4]d) + ' more' : '')",
		first(mostFaults, "variables.faults"), shown("variables.annotations[fault[0]]"), shown("fault[2]"), mostFaults)
}
