package model

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Needs is what one owner asks of the firewalls. It is stored as JSON: add fields,
// but never rename or reinterpret one.
type Needs struct {
	// Rules are wanted. A firewall that is listed without any is only tidied.
	Rules RulesByGroup `json:"rules,omitempty"`
	// Exclusive is a firewall that was made for this owner. All its rules are ours, and
	// it is left as it is unless Rules lists it.
	Exclusive string `json:"exclusive,omitempty"`
	// Source is a peer that stands for the cluster's own load balancers alone. Its rules may be merged to fit a quota.
	Source string `json:"source,omitempty"`
	// Inherits selects the rules that a previous controller wrote for this owner.
	Inherits []Inherited `json:"inherits,omitempty"`
	// OnNodes is set for an owner of rules in the machines' own firewalls, not the shared ones.
	OnNodes bool `json:"onNodes,omitempty"`

	// KeepPrevious keeps the owner's recorded rules too, except on ports for which Rules
	// names the sources. It is for a change under way, and for needs that are not all known.
	KeepPrevious bool `json:"-"`
	// KeepOnlyIn, unless nil, limits KeepPrevious to these firewalls.
	KeepOnlyIn []string `json:"-"`
}

// Add asks for rules in a firewall.
func (n *Needs) Add(group string, rules ...Rule) { n.Rules.Add(group, rules...) }

// HasRules reports whether any firewall is to have a rule.
func (n Needs) HasRules() bool {
	for _, rules := range n.Rules {
		if len(rules) > 0 {
			return true
		}
	}
	return false
}

// NeedsRecord is an owner's needs as they are stored.
type NeedsRecord struct {
	Owner types.UID `json:"owner"`
	Needs
	// Kept are earlier needs. They are not revoked, and not granted again either.
	Kept RulesByGroup `json:"kept,omitempty"`
	// Incomplete is set if earlier needs are to be kept that were never recorded.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Inherited matches rules by their description and, if that is set, their peer's ID.
type Inherited struct {
	Description string `json:"description"`
	Peer        string `json:"peer,omitempty"`
}

// Matches reports whether the entry is such a rule.
func (i Inherited) Matches(entry RuleEntry) bool {
	return entry.Description == i.Description && (i.Peer == "" || i.Peer == entry.Peer.ID)
}

// RulesByGroup holds rules by the ID of their firewall.
type RulesByGroup map[string][]Rule

// Add lists the firewall, even without rules.
func (r *RulesByGroup) Add(group string, rules ...Rule) {
	if *r == nil {
		*r = RulesByGroup{}
	}
	(*r)[group] = append((*r)[group], rules...)
}

// IsEmpty reports whether no firewall has a rule, even if some are listed.
func (r RulesByGroup) IsEmpty() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(r)), func(rules []Rule) bool { return len(rules) > 0 })
}

// storedRules names peers once for all their ports, and equal rules once for all their firewalls.
// A record for a thousand nodes, or for hundreds of ranges, would not fit its Lease otherwise.
type storedRules struct {
	Groups []string     `json:"in"`
	Rules  []storedRule `json:"rules,omitempty"`
}

type storedRule struct {
	Ports []storedPorts `json:"ports"`
	Kind  PeerKind      `json:"kind"`
	Peers []string      `json:"peers"`
}

type storedPorts struct {
	Outbound bool     `json:"outbound,omitempty"`
	Protocol Protocol `json:"protocol"`
	From     int      `json:"from"`
	To       int      `json:"to"`
}

func compacted(rules []Rule) (compact []storedRule) {
	var byPorts []storedRule
	for _, rule := range SortedRules(rules) {
		ports := storedPorts{rule.Outbound, rule.Protocol, rule.Ports.From, rule.Ports.To}
		if last := len(byPorts) - 1; last < 0 || byPorts[last].Ports[0] != ports || byPorts[last].Kind != rule.Peer.Kind {
			byPorts = append(byPorts, storedRule{Ports: []storedPorts{ports}, Kind: rule.Peer.Kind})
		}
		last := &byPorts[len(byPorts)-1]
		last.Peers = append(last.Peers, rule.Peer.ID)
	}
	for _, rule := range byPorts {
		if i := slices.IndexFunc(compact, func(s storedRule) bool { return s.Kind == rule.Kind && slices.Equal(s.Peers, rule.Peers) }); i >= 0 {
			compact[i].Ports = append(compact[i].Ports, rule.Ports...)
		} else {
			compact = append(compact, rule)
		}
	}
	return compact
}

// MarshalJSON gives the same bytes for the same rules in any order.
func (r RulesByGroup) MarshalJSON() ([]byte, error) {
	var all []storedRules
	for _, group := range slices.Sorted(maps.Keys(r)) {
		rules := compacted(r[group])
		if i := slices.IndexFunc(all, func(s storedRules) bool { return reflect.DeepEqual(s.Rules, rules) }); i >= 0 {
			all[i].Groups = append(all[i].Groups, group)
		} else {
			all = append(all, storedRules{[]string{group}, rules})
		}
	}
	return json.Marshal(all)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (r *RulesByGroup) UnmarshalJSON(data []byte) error {
	var all []storedRules
	err := json.Unmarshal(data, &all)
	for _, stored := range all {
		var rules []Rule
		for _, rule := range stored.Rules {
			for _, ports := range rule.Ports {
				for _, peer := range rule.Peers {
					rules = append(rules, Rule{ports.Outbound, ports.Protocol, Ports{ports.From, ports.To}, Peer{rule.Kind, peer}})
				}
			}
		}
		for _, group := range stored.Groups {
			r.Add(group, rules...)
		}
	}
	return err
}
