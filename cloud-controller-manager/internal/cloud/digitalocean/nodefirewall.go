package digitalocean

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/firewall"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

const nodeFirewallPrefix = "fairlead-droplet-"

// NodeRules knows only TCP, UDP and ICMP as a whole.
func (*account) NodeRules(rule model.Rule) ([]model.Rule, error) {
	as := func(protocol model.Protocol, ports model.Ports) model.Rule {
		rule.Protocol, rule.Ports = protocol, ports
		return rule
	}
	var all model.Ports
	switch ports := rule.Ports; rule.Protocol {
	case model.TCP, model.UDP:
		ports.From = max(ports.From, 1)
		return []model.Rule{as(rule.Protocol, parsePorts(ports.String()))}, nil
	case model.ICMP:
		if ports.From >= 0 {
			return nil, errors.New("DigitalOcean cannot open single ICMP types; set fromPort to -1 for all")
		}
		return []model.Rule{as(model.ICMP, all)}, nil
	case model.AllProtocols:
		return []model.Rule{as(model.TCP, all), as(model.UDP, all), as(model.ICMP, all)}, nil
	default:
		return nil, fmt.Errorf("DigitalOcean's firewalls know tcp, udp and icmp, not %s", rule.Protocol)
	}
}

// RefusesFirewall has nothing against any node. Whether its droplet has another firewall shows only when that is read.
func (*account) RefusesFirewall(*v1.Node) error { return nil }

// nodeFirewall implements firewall.Group over the firewall that holds one
// droplet's FirewallRules. It exists only while it has rules.
type nodeFirewall struct {
	*account
	droplet int
	// id is empty if the firewall does not exist.
	id    string
	rules ruleList
	// misplaced is set unless it is on its droplet alone.
	misplaced bool
	// alone is set if the droplet has no other firewall, so that ours would block
	// everything that it does not list.
	alone bool
}

// name is unique in the account, so a droplet can never have two.
func (n *nodeFirewall) name() string { return nodeFirewallPrefix + strconv.Itoa(n.droplet) }

func (a *account) readNodeFirewall(ctx context.Context, machineID string) (firewall.Group, error) {
	n := &nodeFirewall{account: a, droplet: loadbalancer.DropletIDs([]string{machineID})[0]}
	all, err := a.firewalls.Do(ctx)
	if err != nil {
		return nil, err
	}
	droplets, err := a.nodeDroplets.Do(ctx, n.droplet)
	if err != nil {
		return nil, err
	}
	droplet := godo.Droplet{ID: n.droplet}
	if i := slices.IndexFunc(droplets, func(d godo.Droplet) bool { return d.ID == n.droplet }); i >= 0 {
		droplet = droplets[i]
	}

	n.alone = true
	for i := range all.Items {
		switch fw := &all.Items[i]; {
		case fw.Name == n.name():
			n.id, n.rules = fw.ID, rulesOf(fw)
			n.misplaced = len(fw.Tags) > 0 || !slices.Equal(fw.DropletIDs, []int{n.droplet})
		case strings.HasPrefix(fw.Name, nodeFirewallPrefix):
			// Another droplet's does not count: its own repair will take it off this one.
		case covers(*fw, droplet):
			n.alone = false
		}
	}
	if all.Shrank {
		return nil, &calls.Error{Op: "list firewalls", Kind: calls.Busy, Message: "the list is changing"}
	}
	if n.alone {
		n.rules = nil
	}
	return n, nil
}

func (n *nodeFirewall) State() firewall.State {
	state := firewall.State{CloudID: n.id, Refusal: n.refusal()}
	for _, rule := range n.rules.flatten() {
		state.Entries = append(state.Entries, model.RuleEntry{Rule: rule, Ours: true})
	}
	return state
}

func (n *nodeFirewall) refusal() error {
	if !n.alone {
		return nil
	}
	return model.Refuse(model.NodeHasNoFirewall,
		"droplet %d has no other firewall, and its first would block everything unlisted, in both directions; give it one that admits the cluster's traffic", n.droplet)
}

func (n *nodeFirewall) Grant(ctx context.Context, rules []model.Rule) error {
	if err := n.refusal(); err != nil {
		return err
	}
	layout := []ruleList{n.rules}
	for _, rule := range rules {
		if !place(layout, rule) {
			return &calls.Error{Op: "update firewall", Kind: calls.Quota, Message: fmt.Sprintf("DigitalOcean allows %d rules in a firewall", rulesPerFirewall)}
		}
	}
	return n.write(ctx, layout[0])
}

func (n *nodeFirewall) Revoke(ctx context.Context, rules []model.Rule) error {
	return n.write(ctx, n.rules.without(func(rule model.Rule) bool { return slices.Contains(rules, rule) }))
}

// Repair also takes the firewall away once it has become the droplet's only one.
func (n *nodeFirewall) Repair(ctx context.Context) ([]string, error) {
	summary := "attach firewall " + n.name() + " to its droplet alone"
	switch {
	case n.id == "":
		return nil, nil
	case len(n.rules.flatten()) == 0:
		summary = "delete firewall " + n.name()
	case !n.misplaced:
		return nil, nil
	}
	if err := n.write(ctx, n.rules); err != nil {
		return nil, err
	}
	return []string{summary}, nil
}

func (n *nodeFirewall) write(ctx context.Context, rules ruleList) error {
	if len(rules.flatten()) == 0 {
		rules = nil
	}
	id, err := n.putFirewall(ctx, n.id, &godo.FirewallRequest{Name: n.name(), DropletIDs: []int{n.droplet}}, rules)
	if err == nil {
		n.id, n.rules, n.misplaced = id, rules, false
	}
	return err
}
