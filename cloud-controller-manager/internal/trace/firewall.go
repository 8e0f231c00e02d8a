package trace

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// PeerMachines is a rule's way to name machines other than by address, such as a tag.
const PeerMachines model.PeerKind = "machines"

// Firewall is a cloud firewall or a security group, whoever made it.
type Firewall struct {
	// Kind is the vendor's word, such as "security group". Name is empty for one that is part of a load balancer.
	Kind, Name  string
	Allow, Deny []model.Rule
}

// Firewalls guard one thing together. They admit what any allows and none denies, and if there is none, everything.
type Firewalls []Firewall

// Party is the other end of a connection.
type Party struct {
	Ranges Ranges
	// Names are the peers that stand for it in a rule.
	Names []model.Peer
	// MayBe are the kinds of peer that could stand for it, although nothing shows whether one does.
	MayBe []model.PeerKind
}

// flow is what a firewall is asked to let through.
type flow struct {
	outbound bool
	protocol model.Protocol
	port     int
	party    Party
}

// butNotAs rules out that a kind of peer stands for the party.
func (f flow) butNotAs(kind model.PeerKind) flow {
	f.party.MayBe = slices.DeleteFunc(slices.Clone(f.party.MayBe), func(other model.PeerKind) bool { return other == kind })
	return f
}

// admission is the firewalls' answer to a flow.
type admission struct {
	// admitted are those of the party's addresses that get through.
	admitted Ranges
	// allowed and denied are the ranges of the rules that apply.
	allowed, denied Ranges
	// named is set if a rule allows the party by name. doubtful are the allowed peers that it may be.
	named    bool
	doubtful []string
	// deniers are the firewalls that deny some of it.
	deniers Firewalls
}

func (a admission) refuses() bool { return len(a.admitted) == 0 && len(a.doubtful) == 0 }

func (fs Firewalls) admit(f flow) (a admission) {
	if len(fs) == 0 {
		return admission{admitted: f.party.Ranges, allowed: Everyone}
	}
	for _, firewall := range fs {
		for _, rule := range firewall.Allow {
			a.allowed = append(a.allowed, f.rangesIn(rule)...)
			a.named = a.named || f.matches(rule) && slices.Contains(f.party.Names, rule.Peer)
			// The entries of a prefix list take a permission of their own.
			if f.matches(rule) && (rule.Peer.Kind == model.PeerPrefixList || slices.Contains(f.party.MayBe, rule.Peer.Kind)) {
				a.doubtful = append(a.doubtful, describePeer(rule.Peer))
			}
		}
		for _, rule := range firewall.Deny {
			if denied := f.rangesIn(rule); len(denied) > 0 {
				a.denied, a.deniers = append(a.denied, denied...), append(a.deniers, firewall)
			}
		}
	}
	if a.denied.covers(f.party.Ranges) {
		a.doubtful = nil
	}
	a.admitted = f.party.Ranges.within(a.allowed).without(a.denied)
	return a
}

func (f flow) matches(rule model.Rule) bool {
	return rule.Outbound == f.outbound && (rule.Protocol == model.AllProtocols || rule.Protocol == f.protocol && rule.Ports.Contains(model.Port(f.port)))
}

// rangesIn is empty unless the rule applies to some of the flow.
func (f flow) rangesIn(rule model.Rule) Ranges {
	if !f.matches(rule) {
		return nil
	}
	if slices.Contains(f.party.Names, rule.Peer) {
		return Everyone
	}
	if prefix, err := netip.ParsePrefix(rule.Peer.ID); err == nil && slices.ContainsFunc(f.party.Ranges, prefix.Overlaps) {
		return Ranges{prefix.Masked()}
	}
	return nil
}

func (fs Firewalls) names() string {
	var kind string
	var names []string
	for _, firewall := range fs {
		kind, names = firewall.Kind, append(names, firewall.Name)
	}
	if len(model.Unique(names)) > 1 {
		kind += "s"
	}
	return strings.TrimSpace(kind + " " + list(names))
}

func describePeer(peer model.Peer) string {
	if peer.Kind == PeerMachines {
		return peer.ID
	}
	return string(peer.Kind) + " " + peer.ID
}

// AdmitsByName reports whether the target's firewalls name the load balancer for these protocols. It then does not
// matter which address the target sees, so a cloud can spare the call that tells.
func (t Target) AdmitsByName(self Party, transports []model.Protocol) bool {
	return !slices.ContainsFunc(transports, func(protocol model.Protocol) bool {
		return !t.Firewalls.Value.admit(flow{protocol: protocol, port: t.Port, party: self}).named
	})
}
