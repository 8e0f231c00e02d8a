package api

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
)

// keepFor only bounds the memory. Drift checks refresh what can change long before.
const keepFor = 24 * time.Hour

// Caches save calls. A process that starts without them reads again, and decides the same.
type Caches struct {
	// Created holds when this process made a resource, so that a call can wait for AWS to show it.
	Created expiring.Map[string, time.Time]
	// Provisioning holds the tags of each load balancer that this process has created and AWS is still at work on.
	Provisioning expiring.Map[string, resource.Tags]
	// written holds when a request on a resource last ended.
	written expiring.Map[string, time.Time]
	// absent holds the ARNs that were deleted or not found.
	absent expiring.Map[string, struct{}]
	// interfaceGroups holds the security groups of each instance's primary interface.
	interfaceGroups expiring.Map[string, []string]
	// holders holds the interface of each address and delegated prefix.
	holders expiring.Map[netip.Prefix, Interface]
	Groups  expiring.Map[string, resource.SecurityGroup]
	// GroupIDs holds the IDs of our own security groups, by name.
	GroupIDs        expiring.Map[string, string]
	DeletedBackends expiring.Map[string, struct{}]
	// unwritten holds the security groups that were just made, and so have no inbound rule.
	unwritten    expiring.Map[string, struct{}]
	TargetGroups expiring.Map[string, TaggedTargetGroup]
	// Leaving holds the owner of each target group whose load balancer this process has just asked AWS to delete.
	Leaving expiring.Map[string, types.UID]
	// InUse holds the load balancers that AWS has refused to delete for the sake of another of its services.
	InUse expiring.Map[string, struct{}]
}

func newCaches() *Caches {
	return &Caches{
		Created:         expiring.New[string, time.Time](resource.VisibilityTime),
		Provisioning:    expiring.New[string, resource.Tags](DriftInterval),
		written:         expiring.New[string, time.Time](time.Minute),
		absent:          expiring.New[string, struct{}](DriftInterval),
		interfaceGroups: expiring.New[string, []string](keepFor),
		holders:         expiring.New[netip.Prefix, Interface](DriftInterval),
		Groups:          expiring.New[string, resource.SecurityGroup](keepFor),
		GroupIDs:        expiring.New[string, string](keepFor),
		DeletedBackends: expiring.New[string, struct{}](time.Hour),
		unwritten:       expiring.New[string, struct{}](resource.VisibilityTime),
		Leaving:         expiring.New[string, types.UID](time.Minute),
		InUse:           expiring.New[string, struct{}](keepFor),
		TargetGroups:    expiring.New[string, TaggedTargetGroup](keepFor),
	}
}

func (c *Caches) NoteCreated(id string) { c.Created.Set(id, time.Now()) }

// NoteWritten outdates what was read ahead.
func (c *Caches) NoteWritten(arn string) { c.written.Set(arn, time.Now()) }

func (c *Caches) NoteAbsent(arn string) { c.absent.Set(arn, struct{}{}) }

func (c *Caches) wasAbsent(arn string) bool {
	_, ok := c.absent.Get(arn)
	return ok
}

// isNew reports whether AWS may not show the resource yet.
func (c *Caches) isNew(id string) bool {
	_, ok := c.Created.Get(id)
	return ok
}

// OnceVisible repeats a call while AWS says that a resource which it has only
// just made, one of ids, does not exist.
func (a *Account) OnceVisible(ctx context.Context, try func() error, ids ...string) error {
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := try()
		// A reader's own "not found" has no code. Other codes are about the user's input.
		unknown := calls.Is(err, calls.NotFound) && HasCode(err, "") ||
			HasCode(err, "LoadBalancerNotFound", "TargetGroupNotFound", "ListenerNotFound", "InvalidGroup.NotFound", "InvalidSecurityGroup", "InvalidVpcEndpointServiceId.NotFound")
		justImported := HasCode(err, "CertificateNotFound") && slices.ContainsFunc(ids, func(id string) bool { return isInACM(id) && a.Caches.isNew(id) })
		if !justImported && (!unknown || !slices.ContainsFunc(ids, a.Caches.isNew)) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

// DriftInterval suits the rate limits, and bounds how long some reads are trusted.
const DriftInterval = 5 * time.Minute

// TakeNewGroup returns a security group that was just made, once. Its first writer need not read it.
func (c *Caches) TakeNewGroup(id string) (resource.SecurityGroup, bool) {
	_, unwritten := c.unwritten.Get(id)
	c.unwritten.Delete(id)
	group, known := c.Groups.Get(id)
	return group, unwritten && known
}
