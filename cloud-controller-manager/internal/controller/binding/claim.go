package binding

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// claim is one binding's claim on a target group.
type claim struct {
	arn, holder string
	shared      bool
}

// check refuses a target group that is not what the spec says, or that belongs to a Service.
func check(b *binding, group TargetGroup) error {
	var contradictions []string
	for _, field := range [][3]string{
		{"vpcID", b.Spec.VPCID, group.VPC},
		{"targetType", string(b.Spec.TargetType), string(group.Type)},
		{"ipAddressType", string(b.Spec.IPAddressType), string(group.Family)},
		{"targetGroupProtocol", b.Spec.TargetGroupProtocol, group.Protocol},
	} {
		if field[1] != "" && field[1] != field[2] {
			contradictions = append(contradictions, fmt.Sprintf("%s is %s, but target group %s has %s", field[0], field[1], group.Name, field[2]))
		}
	}
	switch {
	case group.Type != instanceTargets && group.Type != ipTargets:
		return model.Refuse(model.InvalidConfiguration, "target group %s has %s targets, not instance or ip; bind another target group", group.Name, group.Type)
	case len(contradictions) > 0:
		return model.Refuse(model.InvalidConfiguration, "%s", strings.Join(contradictions, "; "))
	case group.Type == ipTargets && b.Spec.NodeSelector != nil:
		return model.Refuse(model.InvalidConfiguration, "nodeSelector needs instance targets, but target group %s has ip targets", group.Name)
	case group.Type == instanceTargets && b.Spec.IAMRoleARNToAssume != "":
		return model.Refuse(model.InvalidConfiguration, "iamRoleArnToAssume needs ip targets, but target group %s has instance targets", group.Name)
	case group.Service == b.Namespace+"/"+generatedFor(b):
		return nil // It is served only while Fairlead has no load balancer for that Service.
	case group.Service != "" && (group.InCluster || !b.Spec.MultiClusterTargetGroup):
		return model.Refuse(model.OwnershipConflict, "target group %s belongs to the load balancer of Service %s; bind another target group", group.Name, group.Service)
	default:
		return nil
	}
}

// take gives a target group to the first binding that asks. The status, written
// before any target is, keeps it there across restarts.
func (c *Controller) take(b *binding, group TargetGroup) error {
	c.taking.Lock()
	defer c.taking.Unlock()
	err := c.conflict(b, group)
	if err == nil {
		c.setClaim(b, group.ARN)
	}
	return err
}

func (c *Controller) conflict(b *binding, group TargetGroup) error {
	for _, other := range c.otherClaims(b, group.ARN) {
		// Of two that hold it, the one that has stopped sharing gives way.
		if !b.Spec.MultiClusterTargetGroup || !other.shared && b.Status.TargetGroupARN != group.ARN {
			return model.Refuse(model.OwnershipConflict,
				"target group %s is owned by TargetGroupBinding %s; to share it, set multiClusterTargetGroup on both", group.Name, other.holder)
		}
	}
	return nil
}

// setClaim overrides the binding's cached status. An empty ARN releases the target group.
func (c *Controller) setClaim(b *binding, arn string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.claims[b.UID] = claimOf(b, arn)
}

func claimOf(b *binding, arn string) claim {
	return claim{arn, b.Namespace + "/" + b.Name, b.Spec.MultiClusterTargetGroup}
}

// otherClaims returns the other bindings' claims on a target group, in a stable order.
func (c *Controller) otherClaims(b *binding, arn string) []claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	var others []claim
	for _, other := range c.list("") {
		theirs, known := c.claims[other.UID]
		if !known {
			theirs = claimOf(other, other.Status.TargetGroupARN)
		}
		if other.UID != b.UID && theirs.arn == arn && c.isActive(other) {
			others = append(others, theirs)
		}
	}
	slices.SortFunc(others, func(a, b claim) int { return strings.Compare(a.holder, b.holder) })
	return others
}

// isActive is false for another program's binding, and for one that we are done with and only someone else's finalizer keeps.
func (c *Controller) isActive(b *binding) bool {
	return c.Owns(b) && (b.DeletionTimestamp == nil || c.sourceOf(b).Held(b))
}
