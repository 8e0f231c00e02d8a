package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localdo"
)

func (d *DigitalOcean) LoadBalancers(context.Context) ([]LoadBalancer, error) {
	var all []LoadBalancer
	for _, lb := range d.API.LoadBalancers() {
		all = append(all, fromGodo(lb))
	}
	return all, nil
}

func fromGodo(state godo.LoadBalancer) LoadBalancer {
	lb := LoadBalancer{ID: state.ID, Name: state.Name, Address: state.IP}
	for _, rule := range state.ForwardingRules {
		lb.Ports = append(lb.Ports, rule.EntryPort)
	}
	for _, id := range state.DropletIDs {
		lb.Targets = append(lb.Targets, strconv.Itoa(id))
	}
	slices.Sort(lb.Ports)
	slices.Sort(lb.Targets)
	lb.Ports = slices.Compact(lb.Ports)
	return lb
}

func (d *DigitalOcean) AddLoadBalancer(ctx context.Context, name string) (LoadBalancer, error) {
	created, _, err := d.API.Console().LoadBalancers.Create(ctx, &godo.LoadBalancerRequest{
		Name: name, Region: localdo.Region,
		ForwardingRules: []godo.ForwardingRule{{EntryProtocol: "tcp", EntryPort: 9000, TargetProtocol: "tcp", TargetPort: 9000}},
	})
	if err != nil {
		return LoadBalancer{}, err
	}
	d.API.SetLoadBalancerStatus(created.ID, "active")
	state, _ := d.API.LoadBalancer(created.ID)
	return fromGodo(state), nil
}

func (d *DigitalOcean) Disguise(ctx context.Context, id string) (string, error) {
	const name = "renamed-by-hand"
	return "renamed to " + name, d.API.EditLoadBalancer(ctx, id, func(r *godo.LoadBalancerRequest) { r.Name = name })
}

func (d *DigitalOcean) DeleteLoadBalancer(ctx context.Context, id string) error {
	_, err := d.API.Console().LoadBalancers.Delete(ctx, id)
	return err
}

func (d *DigitalOcean) RemoveTarget(ctx context.Context, id, machineID string) error {
	_, err := d.API.Console().LoadBalancers.RemoveDroplets(ctx, id, DropletID(machineID))
	return err
}

func (d *DigitalOcean) RemovePort(ctx context.Context, id string, port int) error {
	return d.API.EditLoadBalancer(ctx, id, func(r *godo.LoadBalancerRequest) {
		r.ForwardingRules = slices.DeleteFunc(r.ForwardingRules, func(rule godo.ForwardingRule) bool { return rule.EntryPort == port })
	})
}

func (d *DigitalOcean) NodeRules(context.Context) ([]string, error) {
	var rules []string
	for _, fw := range d.API.Firewalls() {
		for _, rule := range fw.InboundRules {
			for _, source := range slices.Concat(rule.Sources.Addresses, rule.Sources.LoadBalancerUIDs, rule.Sources.Tags) {
				rules = append(rules, fmt.Sprintf("%s/%s from %s", rule.Protocol, rule.PortRange, source))
			}
		}
	}
	slices.Sort(rules)
	return rules, nil
}

func (d *DigitalOcean) RemoveNodeRules(ctx context.Context) error {
	var errs []error
	for _, fw := range d.API.Firewalls() {
		var err error
		if len(fw.OutboundRules) == 0 {
			_, err = d.API.Console().Firewalls.Delete(ctx, fw.ID)
		} else {
			_, _, err = d.API.Console().Firewalls.Update(ctx, fw.ID, &godo.FirewallRequest{Name: fw.Name, Tags: fw.Tags, OutboundRules: fw.OutboundRules})
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (d *DigitalOcean) Leftovers(ctx context.Context) ([]string, error) {
	left, err := d.NodeRules(ctx)
	for _, lb := range d.API.LoadBalancers() {
		left = append(left, "load balancer "+lb.ID)
	}
	for _, certificate := range d.API.Certificates() {
		if strings.HasPrefix(certificate.Name, "fairlead-") {
			left = append(left, "certificate "+certificate.ID)
		}
	}
	for _, fw := range d.API.Firewalls() {
		if len(fw.OutboundRules) == 0 {
			left = append(left, "firewall "+fw.Name)
		}
	}
	return left, err
}
