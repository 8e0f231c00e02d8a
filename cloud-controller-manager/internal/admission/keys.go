package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

// findDeclared splits the edited keys into declared and unknown ones.
func (p *policy) findDeclared(declarations []annotations.Declaration) {
	var keys, families []string
	for _, d := range declarations {
		if d.Family {
			families = append(families, d.Name)
		} else {
			keys = append(keys, d.Name)
		}
	}
	p.let("keys", literals(keys))
	p.let("families", literals(families))
	p.let("declared", "variables.edited.filter(key, key in variables.keys || variables.families.exists(family, key.startsWith(family + '.')))")
	p.let("unknown", "variables.edited.filter(key, !(key in variables.declared))")
}

// alike is a quick test that all names within two typos of lower pass: a typo spoils at most one piece.
const alike = `size(name) - size(lower) <= 2 && size(lower) - size(name) <= 2 &&
  size(name.findAll('.{1,4}').filter(piece, !lower.contains(piece))) <= 2`

// withinTwoTypos is exact. Between the common head and the common tail, two typos can only be at the two ends.
// A typo is how many characters it takes of lower and of name.
const withinTwoTypos = `[size(variables.lengths.filter(n, n <= size(name) && lower.startsWith(name.substring(0, n))))].all(head,
  [size(variables.lengths.filter(n, n <= size(name) && lower.endsWith(name.substring(size(name) - n))))].all(tail,
    head + tail >= size(name) || head + tail >= size(lower) ||
    variables.typos.exists(a, variables.typos.exists(b,
      head + a[0] + b[0] + tail <= size(lower) && head + a[1] + b[1] + tail <= size(name) &&
      lower.substring(head + a[0], size(lower) - tail - b[0]) == name.substring(head + a[1], size(name) - tail - b[1])))))`

// findMisspelt sets the variable misspelt to the keys that annotations.Reader.Unknown reports.
// Each is a list: the key, and then the known keys that it may stand for.
func (p *policy) findMisspelt(c Cloud) {
	var prefixes, starts []string
	for _, registry := range c {
		for _, prefix := range registry.Prefixes {
			prefixes = append(prefixes, prefix)
			if _, start, _ := strings.Cut(prefix, "/"); start != "" && !slices.Contains(starts, start) {
				starts = append(starts, start)
			}
		}
	}
	longest := slices.MaxFunc(c.Declarations(), func(a, b annotations.Declaration) int { return len(a.Name) - len(b.Name) })

	p.let("names", "variables.keys + variables.families")
	p.let("lengths", count(1, len(longest.Name)))
	p.let("typos", "[[0, 0], [1, 1], [1, 0], [0, 1]]")
	p.let("ours", fmt.Sprintf("variables.unknown.filter(key, %s.exists(prefix, key.startsWith(prefix)))", literals(prefixes)))
	p.let("suspects", "variables.ours + variables.unknown.filter(key, !(key in variables.ours))")
	p.let("alike", first(mostUnknown, "variables.suspects")+
		"\n.map(key, [string(key)] + [key.lowerAscii()].map(lower, variables.names.filter(name,\n  "+alike+"))[0])")
	p.let("near", "variables.alike.map(found, [string(found[0])] + [found[0].lowerAscii()].map(lower, found.filter(name, name != found[0] &&\n  "+withinTwoTypos+"))[0])")
	// A key may also have the right end after another domain.
	p.let("misspelt", fmt.Sprintf("variables.near.map(found, size(found) > 1 ? found : found +\n"+
		"  %s.filter(start, found[0].contains('/' + start))\n"+
		"  .map(start, 'balancer-' + found[0].substring(found[0].indexOf('/') + 1 + size(start)))\n"+
		"  .map(end, variables.names.filter(name, name != found[0] && name.endsWith(end)))[?0].orValue([]))\n"+
		".filter(found, size(found) > 1 || found[0] in variables.ours || found[0] in variables.families)", literals(starts)))
}

// describeMisspelt needs no quotes, since the API server has checked the keys' characters.
func (c Cloud) describeMisspelt() string {
	var lacks strings.Builder
	for _, registry := range c {
		for _, start := range slices.Sorted(maps.Keys(registry.Lacks)) {
			fmt.Fprintf(&lacks, "found[0].startsWith(%s) ? %s :\n  ", literal(start), literal(" ("+registry.Lacks[start]+")"))
		}
	}
	return fmt.Sprintf("%s.map(found, found[0] + (\n  %s"+
		"size(found) > 1 ? ' (did you mean ' + found.filter(name, name != found[0]).join(' or ') + '?)' : '')).join('; ') +\n"+
		"(size(variables.misspelt) > %d ? '; and more' : '')", first(mostFaults, "variables.misspelt"), lacks.String(), mostFaults)
}
