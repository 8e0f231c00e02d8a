package contract

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
)

// DigitalOcean checks load balancers, certificates, firewalls, tags and droplets.
type DigitalOcean struct {
	Session
	Region string
	API    *godo.Client

	droplet int
	// proxy is a REGIONAL load balancer, and network a REGIONAL_NETWORK one.
	proxy, network *godo.LoadBalancer
	// validates is set once validate_only has proved to be a dry run.
	validates bool
	serial    int
}

func (d *DigitalOcean) Notice() string {
	return fmt.Sprintf(`In %s, this creates one droplet of the smallest size, three load balancers, about ten firewalls, six certificates and two tags.
All are named %s*. The droplet and the load balancers have that tag, and the firewalls apply to it alone.
It changes nothing else, and removes them again, also when interrupted.
That takes about 10 minutes. DigitalOcean bills up to one hour of each: about USD 0.10.`, d.Region, d.Name)
}

func (d *DigitalOcean) assumptions() []assumption {
	return slices.Concat(d.accountAssumptions(), d.loadBalancerAssumptions(), d.certificateAssumptions(), d.firewallAssumptions())
}

func (d *DigitalOcean) prepare() error {
	return inTurn(
		func() error { return d.createTag(d.Name) },
		// This shuts the droplet off before it exists.
		func() error { return errorOf(d.newFirewall(inbound("1"))) },
		func() error {
			droplet, _, err := d.API.Droplets.Create(d.calls, &godo.DropletCreateRequest{
				Name: d.Name, Region: d.Region, Size: "s-1vcpu-1gb", Image: godo.DropletCreateImage{Slug: "ubuntu-24-04-x64"}, Tags: []string{d.Name},
			})
			if err == nil {
				d.droplet = droplet.ID
			}
			return err
		},
		func() (err error) {
			d.proxy, _, err = d.API.LoadBalancers.Create(d.calls, d.settings(func(r *godo.LoadBalancerRequest) { r.SizeUnit = 2 }))
			return err
		},
		func() (err error) {
			d.network, _, err = d.API.LoadBalancers.Create(d.calls, d.settings(func(r *godo.LoadBalancerRequest) {
				r.Name, r.Type, r.EnableProxyProtocol = d.Name+"-network", godo.LoadBalancerTypeRegionalNetwork, true
			}))
			return err
		},
		func() error { return d.awaitActive(&d.proxy) },
		func() error { return d.awaitActive(&d.network) },
		func() error {
			return d.await(func() error {
				droplet, _, err := d.API.Droplets.Get(d.calls, d.droplet)
				if err != nil {
					return err
				}
				return same("the droplet", "active", droplet.Status)
			})
		},
	)
}

func (d *DigitalOcean) createTag(name string) error {
	return failure(d.API.Tags.Create(d.calls, &godo.TagCreateRequest{Name: name}))
}

func forwarding(protocol string, port int) godo.ForwardingRule {
	return godo.ForwardingRule{EntryProtocol: protocol, EntryPort: port, TargetProtocol: protocol, TargetPort: port}
}

// settings are those of the REGIONAL load balancer, unless edit says otherwise.
func (d *DigitalOcean) settings(edit func(*godo.LoadBalancerRequest)) *godo.LoadBalancerRequest {
	request := &godo.LoadBalancerRequest{
		Name: d.Name, Region: d.Region, Tags: []string{d.Name}, SizeUnit: 1,
		ForwardingRules: []godo.ForwardingRule{forwarding("tcp", 80)}, HealthCheck: &godo.HealthCheck{Protocol: "tcp", Port: 80},
	}
	if edit != nil {
		edit(request)
	}
	return request
}

func (d *DigitalOcean) awaitActive(lb **godo.LoadBalancer) error {
	return d.await(func() error {
		current, _, err := d.API.LoadBalancers.Get(d.calls, (*lb).ID)
		if err != nil {
			return err
		}
		*lb = current
		return same("the status", "active", current.Status)
	})
}

// busyMessage is the part of the refusal by which Fairlead tells a busy load balancer from a missing scope.
const busyMessage = "processes previous actions"

func isBusy(err error) bool {
	return answeredWith(err, http.StatusForbidden) == nil && strings.Contains(strings.ToLower(err.Error()), busyMessage)
}

// onceIdle repeats a write while the load balancer is busy, and returns the last answer.
func (d *DigitalOcean) onceIdle(write func() error) (answer error) {
	err := d.await(func() error {
		answer = write()
		return expect(!isBusy(answer), "the load balancer stays busy")
	})
	return cmp.Or(err, answer)
}

// put replaces the settings of the REGIONAL load balancer, and reads it again.
func (d *DigitalOcean) put(edit func(*godo.LoadBalancerRequest)) error {
	return inTurn(
		func() error {
			return d.onceIdle(func() error { return failure(d.API.LoadBalancers.Update(d.calls, d.proxy.ID, d.settings(edit))) })
		},
		func() error { return d.awaitActive(&d.proxy) },
	)
}

// validate asks whether a load balancer could be created.
func (d *DigitalOcean) validate(edit func(*godo.LoadBalancerRequest)) error {
	if !d.validates {
		return unchecked("validate_only is no dry run")
	}
	request := d.settings(edit)
	request.Name, request.ValidateOnly = d.Name+"-validated", true
	return failure(d.API.LoadBalancers.Create(d.calls, request))
}

func failure[T any](_ T, _ *godo.Response, err error) error { return err }

// answeredWith wants a refusal with the status.
func answeredWith(err error, status int) error {
	refusal, ok := errors.AsType[*godo.ErrorResponse](err)
	switch {
	case err == nil:
		return errors.New("DigitalOcean accepted it")
	case ok && refusal.Response.StatusCode == status:
		return nil
	default:
		return err
	}
}

func invalid(err error) error { return answeredWith(err, http.StatusUnprocessableEntity) }

// named lists what belongs to the run.
func named[T any](d *DigitalOcean, list func(context.Context, *godo.ListOptions) ([]T, *godo.Response, error), nameOf func(T) string) (ours []T, _ error) {
	for page := 1; ; page++ {
		items, response, err := list(d.calls, &godo.ListOptions{Page: page, PerPage: 50})
		if err != nil {
			return nil, err
		}
		ours = append(ours, lists.Where(items, func(item T) bool { return strings.HasPrefix(nameOf(item), d.Name) })...)
		if len(items) == 0 || response.Links == nil || response.Links.IsLastPage() {
			return ours, nil
		}
	}
}

func (d *DigitalOcean) ownLoadBalancers() ([]godo.LoadBalancer, error) {
	return named(d, d.API.LoadBalancers.List, func(lb godo.LoadBalancer) string { return lb.Name })
}

// removeOnce leaves the firewalls and the tags until the droplet that they shut off has gone.
func (d *DigitalOcean) removeOnce() (found bool, _ error) {
	loadBalancers, loadBalancersErr := d.ownLoadBalancers()
	droplets, dropletsErr := named(d, d.API.Droplets.List, func(droplet godo.Droplet) string { return droplet.Name })
	firewalls, firewallsErr := named(d, d.API.Firewalls.List, func(fw godo.Firewall) string { return fw.Name })
	tags, tagsErr := named(d, d.API.Tags.List, func(tag godo.Tag) string { return tag.Name })
	certificates, certificatesErr := named(d, d.API.Certificates.List, func(c godo.Certificate) string { return c.Name })
	var errs []error
	for _, lb := range loadBalancers {
		errs = append(errs, errorOf(d.API.LoadBalancers.Delete(d.calls, lb.ID)))
	}
	for _, certificate := range certificates {
		errs = append(errs, errorOf(d.API.Certificates.Delete(d.calls, certificate.ID)))
	}
	for _, droplet := range droplets {
		errs = append(errs, errorOf(d.API.Droplets.Delete(d.calls, droplet.ID)))
	}
	if len(droplets) == 0 && dropletsErr == nil {
		for _, fw := range firewalls {
			errs = append(errs, errorOf(d.API.Firewalls.Delete(d.calls, fw.ID)))
		}
		for _, tag := range tags {
			errs = append(errs, errorOf(d.API.Tags.Delete(d.calls, tag.Name)))
		}
	}
	return len(errs) > 0, errors.Join(append(errs, loadBalancersErr, dropletsErr, firewallsErr, tagsErr, certificatesErr)...)
}
