package digitalocean

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/doctor"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// scopeSet is what a token needs for one purpose.
type scopeSet struct {
	purpose string
	scopes  []string
	// ops are the calls whose refusal names these scopes.
	ops []string
}

var (
	coreScopes = scopeSet{"all Services", []string{
		"regions:read", "droplet:read", "load_balancer:read", "load_balancer:create", "load_balancer:update", "load_balancer:delete",
	}, []string{"create load balancer", "update load balancer", "delete load balancer", "add droplets", "remove droplets"}}
	firewallScopes = scopeSet{"PUBLIC_ACCESS_FIREWALL_NAME and FirewallRules", []string{
		"firewall:read", "firewall:create", "firewall:update", "firewall:delete",
	}, []string{"list firewalls", "create firewall", "update firewall", "delete firewall"}}

	scopeSets = []scopeSet{
		coreScopes,
		firewallScopes,
		// DigitalOcean reads these in the token's name.
		{"writes that name a VPC, a tag or a droplet", []string{"vpc:read", "tag:read", "actions:read", "sizes:read", "image:read"}, nil},
		{"firewalls with a rule that names a Kubernetes cluster", []string{"kubernetes:read"}, nil},
		{"adopted and released load balancers", []string{"tag:create", "tag:delete"}, []string{"create tag", "tag load balancer", "untag load balancer"}},
		{"Services with fairlead.dev/target-by: tag", []string{"tag:create", "tag:delete", "droplet:update"}, []string{"tag droplets", "untag droplets"}},
		{"Services with a certificate", []string{"certificate:read"}, []string{"list certificates"}},
		{"Services with fairlead.dev/tls-secret", []string{"certificate:read", "certificate:create", "certificate:delete"}, []string{opCreateCertificate, opDeleteCertificate}},
	}
)

// Scopes lists those of a token that can do everything, with DEBUG_ADDR too.
func Scopes() []string {
	all := []string{"account:read"}
	for _, set := range scopeSets {
		all = append(all, set.scopes...)
	}
	return model.Unique(all)
}

// scopeHint completes the refusal of a call. The API does not say what the token lacks.
func scopeHint(op string) string {
	if i := slices.IndexFunc(scopeSets, func(set scopeSet) bool { return slices.Contains(set.ops, op) }); i >= 0 {
		return " (the token needs " + strings.Join(scopeSets[i].scopes, ", ") + ")"
	}
	return ""
}

// tokenScopes asks the endpoint with which doctl checks a token. It is on the control panel's host, and not in the API's specification.
func (a *account) tokenScopes(ctx context.Context) ([]string, error) {
	address := "https://cloud.digitalocean.com/v1/oauth/token/info"
	if a.apiURL != nil {
		address = "v1/oauth/token/info"
	}
	var info struct{ Scopes []string }
	err := a.do(ctx, "get token info", func(ctx context.Context) (*godo.Response, error) {
		request, err := a.api.NewRequest(ctx, http.MethodGet, address, nil)
		if err != nil {
			return nil, err
		}
		return a.api.Do(ctx, request, &info)
	})
	if err == nil && len(info.Scopes) == 0 {
		err = errors.New("the reply lists none")
	}
	return info.Scopes, err
}

// grants also knows the scopes that stand for all reads and all writes.
func grants(held []string, scope string) bool {
	broad := "write"
	if strings.HasSuffix(scope, ":read") {
		broad = "read"
	}
	return slices.ContainsFunc(held, func(have string) bool { return have == scope || strings.TrimPrefix(have, "api:") == broad })
}

func probe[T any](ctx context.Context, c *client, op string, list lister[T]) error {
	_, err := call(ctx, c, op, func(ctx context.Context) ([]T, *godo.Response, error) {
		return list(ctx, &godo.ListOptions{PerPage: 1})
	})
	return err
}

// examineScopes trusts a read that it can try over the token's own list.
func (a *account) examineScopes(ctx context.Context) (findings []doctor.Finding) {
	held, listErr := a.tokenScopes(ctx)
	tried := map[string]error{
		"droplet:read":       probe(ctx, a.client, "list droplets", a.api.Droplets.List),
		"load_balancer:read": probe(ctx, a.client, "list load balancers", a.api.LoadBalancers.List),
		"firewall:read":      probe(ctx, a.client, "list firewalls", a.api.Firewalls.List),
		"certificate:read":   probe(ctx, a.client, "list certificates", a.api.Certificates.List),
	}
	var granted, unknown []string
	for _, set := range scopeSets {
		var lacking []string
		for _, scope := range set.scopes {
			switch err, wasTried := tried[scope]; {
			case calls.Is(err, calls.Denied):
				lacking = append(lacking, scope)
			case wasTried && err == nil, grants(held, scope):
				granted = append(granted, scope)
			case listErr != nil:
				unknown = append(unknown, scope)
			default:
				lacking = append(lacking, scope)
			}
		}
		report := doctor.Permissions.Warn
		if set.purpose == coreScopes.purpose || set.purpose == firewallScopes.purpose && a.firewallName != "" {
			report = doctor.Permissions.Fail
		}
		if len(lacking) > 0 {
			findings = append(findings, report("The token lacks %s, which %s need", strings.Join(lacking, ", "), set.purpose).Fix("Use a token with that scope"))
		}
	}
	if len(granted) > 0 {
		findings = slices.Insert(findings, 0, doctor.Permissions.Pass("The token has %s", strings.Join(model.Unique(granted), ", ")))
	}
	if len(unknown) > 0 {
		findings = append(findings, doctor.Permissions.Skip("DigitalOcean does not list the token's scopes (%v), so some cannot be checked without writing", listErr).
			Fix("Check in the control panel that the token has %s", strings.Join(model.Unique(unknown), ", ")))
	}
	return findings
}
