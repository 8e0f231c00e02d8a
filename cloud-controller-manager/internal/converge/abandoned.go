package converge

import (
	"context"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// retains reports whether the Service's deletion would keep a load balancer that
// was created for it. The claim says so in case the Service goes without a pass.
func (p *pass) retains(id string) bool {
	pinned := strings.EqualFold(p.spec.id, id) && p.pinned()
	return p.spec.request.Wishes().Keep || p.spec.policy == policyRetain || pinned && p.spec.policy != policyDelete
}

// recordDisowning marks the claim of a Service that has disowned its load balancer.
func (p *pass) recordDisowning(ctx context.Context) error {
	claim, ok := p.Claims.By(p.service.UID)
	if !ok {
		return nil
	}
	claim.Retained = true
	return p.Claims.Record(ctx, claim, claim.UID)
}

// StampedID returns the load balancer that is recorded on the Service, even if
// the record came with a copy or a backup.
func StampedID(service *v1.Service) string { return stampOf(service).ID }

// Dismantle runs the removal plan of a Service that no longer exists. It leaves
// shared firewalls to their one writer, which closes such a Service's ports by itself.
func Dismantle(ctx context.Context, plan Plan) Step {
	p := &pass{}
	for _, problem := range plan.Problems {
		p.fail(loadBalancerPart, problem)
	}
	if p.applied() {
		broken := map[string]bool{}
		p.change(ctx, plan.Changes, broken)
		p.change(ctx, plan.Finish, broken)
	}
	return merged(p.parts[:])
}
