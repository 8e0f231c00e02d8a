package digitalocean

import (
	"context"
	"slices"
	"strings"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/doctor"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

func (a *account) Examine(ctx context.Context, cluster doctor.Cluster) []doctor.Finding {
	findings := append(a.examineScopes(ctx), a.examineToken(ctx))
	if droplets, err := a.droplets(ctx, loadbalancer.MemberIDs(cluster.Nodes.All)); err != nil {
		findings = append(findings, doctor.Subnets.Unreadable("the nodes' droplets", err))
	} else if len(droplets) == 0 {
		findings = append(findings, doctor.Subnets.Skip("There is no node whose VPC could be compared with the settings").Fix("Run this again once the cluster has nodes"))
	} else {
		findings = slices.Concat(findings, []doctor.Finding{a.examineNetwork(droplets)}, a.examineTags(cluster.ID, droplets), a.examineAccess(ctx, cluster.Nodes, droplets))
	}
	return append(findings, a.examineQuotas()...)
}

func (a *account) examineToken(ctx context.Context) doctor.Finding {
	details, err := one(ctx, a.client, "get account", a.api.Account.Get)
	switch {
	case calls.Is(err, calls.Denied) && a.debugAddress != "":
		return doctor.Credentials.Fail("DEBUG_ADDR is set, but the token may not read its account").Fix("Use a token with the scope account:read")
	case calls.Is(err, calls.Denied):
		return doctor.Credentials.Pass("DigitalOcean accepts the token in this environment")
	case err != nil:
		return doctor.Credentials.Unreadable("the account", err)
	case details.Status != "active":
		return doctor.Credentials.Warn("The account's status is %s: %s", details.Status, details.StatusMessage).Fix("See the control panel")
	default:
		return doctor.Credentials.Pass("DigitalOcean accepts the token in this environment, and its account is active")
	}
}

func dropletsWhere(droplets []godo.Droplet, match func(godo.Droplet) bool) (matching []godo.Droplet, names string) {
	var all []string
	for _, droplet := range droplets {
		if match(droplet) {
			matching, all = append(matching, droplet), append(all, droplet.Name)
		}
	}
	return matching, calls.Summarize(all)
}

// examineNetwork checks that new load balancers would land where the nodes are.
func (a *account) examineNetwork(droplets []godo.Droplet) doctor.Finding {
	places := make([]loadbalancer.Place, len(droplets))
	for i, droplet := range droplets {
		places[i] = placeOf(droplet)
	}
	chosen := a.asCluster("").Place.Among(places)
	if away, names := dropletsWhere(droplets, func(d godo.Droplet) bool { return placeOf(d).Region != chosen.Region }); len(away) > 0 {
		return doctor.Subnets.Fail("Load balancers would be in %s, and could not reach %s", chosen.Region, names).Fix("Set REGION=%s", placeOf(away[0]).Region)
	}
	if away, names := dropletsWhere(droplets, func(d godo.Droplet) bool { return d.VPCUUID != chosen.VPC }); len(away) > 0 {
		return doctor.Subnets.Fail("Load balancers would be in VPC %s, and could not reach %s", chosen.VPC, names).
			Fix("Keep all nodes in one VPC, and set DO_CLUSTER_VPC_ID to it or to nothing; %s is in %s", away[0].Name, away[0].VPCUUID)
	}
	return doctor.Subnets.Pass("Load balancers and all nodes share VPC %s in %s", chosen.VPC, chosen.Region)
}

// examineAccess checks that the nodes can answer the default health check, and that they are not locked out.
func (a *account) examineAccess(ctx context.Context, nodes model.Nodes, droplets []godo.Droplet) (findings []doctor.Finding) {
	if why := model.WhyNoHealthPort(nodes.Eligible()); why != "" && a.defaults.Check == "" {
		findings = append(findings, doctor.Identity.Fail("No node would pass the default health check: %s", why).Fix("Set %s", loadbalancer.CheckAdvice))
	}
	if a.firewallName == "" {
		return findings
	}
	// The check of the scopes reports a failure.
	if all, err := a.firewalls.Do(ctx); err == nil {
		if closure := a.closureOf(droplets, all.Items); len(closure.MachineIDs) > 0 {
			harm, fix, _ := strings.Cut(closure.Message, ". ")
			findings = append(findings, doctor.Subnets.Warn("%s", harm).Fix("%s", fix))
		}
	}
	return findings
}

func (a *account) examineTags(clusterID string, droplets []godo.Droplet) (findings []doctor.Finding) {
	c := a.asCluster(clusterID)
	if untagged, names := dropletsWhere(droplets, func(d godo.Droplet) bool { return !loadbalancer.HasTag(d.Tags, c.Tag()) }); len(untagged) > 0 {
		if others := c.OtherClusters(untagged[0].Tags); len(others) > 0 {
			findings = append(findings, doctor.Identity.Warn("The tags of %s name cluster %q, not %q", untagged[0].Name, others[0], clusterID).
				Fix("Set DO_CLUSTER_ID=%s (the chart's digitalocean.clusterID) before Fairlead creates a load balancer. If it already has, keep %q. "+
					"Traffic is not affected, but when you tear the cluster down, delete the Services before the nodes, or their load balancers stay", others[0], clusterID))
		} else {
			findings = append(findings, doctor.Identity.Warn("Other clusters cannot tell that these droplets, and so their load balancers, are this one's: %s", names).
				Fix("Tag them %s", c.Tag()))
		}
	}
	outside, names := dropletsWhere(droplets, func(d godo.Droplet) bool {
		return !slices.ContainsFunc(a.firewallTags, func(tag string) bool { return loadbalancer.HasTag(d.Tags, tag) })
	})
	if a.firewallName != "" && len(outside) > 0 {
		findings = append(findings, doctor.Identity.Warn("Firewall %s would not apply to %s", a.firewallName, names).
			Fix("Give them one of PUBLIC_ACCESS_FIREWALL_TAGS: %s", strings.Join(a.firewallTags, ", ")))
	}
	return findings
}

func (a *account) examineQuotas() []doctor.Finding {
	findings := []doctor.Finding{doctor.Quotas.Skip("The API does not say how many load balancers the account may have").Fix("See the team's limits in the control panel")}
	switch rate := a.lastRate.Load(); {
	case rate == nil:
		return findings
	case rate.Remaining < reservedCalls:
		return append(findings, doctor.Quotas.Warn("The token has only %d API calls left, so drift checks are on hold", rate.Remaining).Fix("Give Fairlead a token of its own"))
	default:
		return append(findings, doctor.Quotas.Pass("The token has %d API calls left, of %d an hour", rate.Remaining, rate.Limit))
	}
}
