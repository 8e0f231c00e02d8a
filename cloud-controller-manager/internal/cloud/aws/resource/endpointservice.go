package resource

// EndpointService offers Network Load Balancers to other VPCs through PrivateLink.
type EndpointService struct {
	ID, Name      string
	State         EndpointServiceState
	LoadBalancers []string
	AcceptsAll    bool
	IPv6          bool
	DNSName       string
	Proof         DomainProof
	Tags          Tags
}

// EndpointServiceState is in AWS's words.
type EndpointServiceState string

// The states of an endpoint service that exists.
const (
	EndpointServicePending  EndpointServiceState = "Pending"
	EndpointServiceDeleting EndpointServiceState = "Deleting"
	EndpointServiceFailed   EndpointServiceState = "Failed"
)

// DomainProof is the TXT record that shows a private DNS name's domain to be its user's.
type DomainProof struct {
	// Label goes before the domain.
	Label, Value string
	Verified     bool
}

// Connection is a consumer's endpoint that carries traffic, or has asked to.
type Connection struct {
	Service, Endpoint, Account string
	// Unaccepted is set while it waits for the service's owner.
	Unaccepted bool
	IPv6       bool
}

func (c Connection) String() string { return c.Endpoint + " of account " + c.Account }
