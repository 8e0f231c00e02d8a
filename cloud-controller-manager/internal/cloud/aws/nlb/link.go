package nlb

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// partEndpointService is the kind and the name of its recorded part. It is stored: never change it.
const partEndpointService = "EndpointService"

// Link is what was read of a load balancer's endpoint service. Its ID is empty if there is none.
type Link struct {
	resource.EndpointService
	Err error
	// The principals and connections are read only if it is Ours.
	Ours        bool
	Principals  model.Read[[]string]
	Connections model.Read[[]resource.Connection]
}

// ExpectsEndpointService reports whether the Service is to have one, or the record says that it has.
func (o *Observation) ExpectsEndpointService() bool {
	return o.Goal == plan.Serve && o.Owner.Spec.EndpointService.Wanted || o.Record.Parts.Get(partEndpointService).ID != ""
}

// NeedsEndpointService saves the read where nothing points to one. The Service's condition does so if the record is
// lost. refused says that AWS would not delete the load balancer.
func (o *Observation) NeedsEndpointService(refused bool) bool {
	sign := o.Owner.Spec.EndpointService.Wanted || o.Record.Parts.Get(partEndpointService).Name != "" || o.AddonReported
	switch o.Goal {
	case plan.Serve:
		return sign && o.LB != nil && !o.TargetsOnly && !o.Record.Leaving()
	case plan.Delete:
		return sign || refused || o.Owner.ByUIDOnly
	case plan.Release:
		return sign && (o.Replaced || !o.retains())
	default:
		return false
	}
}

// retains reports whether the Service says in so many words that its load balancer is to wait for a next owner.
func (o *Observation) retains() bool {
	return !o.RetainImplied && strings.EqualFold(strings.TrimSpace(o.Owner.Service.Annotations[model.DeletionPolicyKey]), string(model.Retain))
}

// PickEndpointService finds the load balancer's, or else the owner's own that has lost its load balancer. One that Fairlead
// made passes to each next owner of the load balancer, unless someone has given it further load balancers.
func (o *Observation) PickEndpointService(all []resource.EndpointService) *Link {
	link := &Link{}
	for _, service := range all {
		made := service.Tags.Mark().By == resource.Fairlead
		if o.LB != nil && slices.Contains(service.LoadBalancers, o.LB.ARN) {
			made = made || service.ID == o.Record.Parts.Get(partEndpointService).ID
			return &Link{EndpointService: service, Ours: made && len(service.LoadBalancers) == 1}
		}
		if len(service.LoadBalancers) == 0 && made && o.Owner.Holds(service.Tags) {
			link = &Link{EndpointService: service, Ours: true}
		}
	}
	return link
}

// consumers names the connections that match, and is empty if none does.
func (l *Link) consumers(match func(resource.Connection) bool) string {
	var names []string
	for _, connection := range l.Connections.Value {
		if match(connection) {
			names = append(names, connection.String())
		}
	}
	return calls.Summarize(names)
}

func anyConnection(resource.Connection) bool { return true }

// addon describes it. If it is ending, nobody is to be sent there.
func (l *Link) addon(ending bool) model.Addon {
	addon := model.Addon{Kind: partEndpointService, ID: l.ID, Name: l.Name, Details: map[string]string{}, Message: "Consumers connect to " + l.Name}
	if l.Connections.Err == nil {
		addon.Details["connections"] = strconv.Itoa(len(l.Connections.Value))
	}
	if ending {
		addon.Message = fmt.Sprintf("Endpoint service %s is on its way out", l.Name)
		return addon
	}
	if l.DNSName != "" {
		addon.Details["privateDNSName"], addon.Details["verified"] = l.DNSName, strconv.FormatBool(l.Proof.Verified)
	}
	if l.Proof.Verified {
		addon.Message += ", and can call it " + l.DNSName
	} else if l.DNSName != "" && l.Proof.Label != "" {
		record := l.Proof.Label + "." + strings.TrimPrefix(l.DNSName, "*.")
		addon.Details["txtName"], addon.Details["txtValue"] = record, l.Proof.Value
		addon.Message += fmt.Sprintf(". Publish a TXT record named %s with the value %s", record, l.Proof.Value)
	}
	if unaccepted := l.consumers(func(c resource.Connection) bool { return c.Unaccepted }); unaccepted != "" {
		addon.Message += ". Accept or reject in AWS: " + unaccepted
	}
	if l.Principals.Err == nil && len(l.Principals.Value) == 0 {
		addon.Message += ". No principal may ask for a connection"
	}
	return addon
}
