package store

import (
	"context"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// released is the record of a load balancer that has outlived its Service. It gives nobody any right to
// it, so it hinders no adoption. It is stored as JSON: add fields, but never rename or reinterpret one.
type released struct{ model.Claim }

func (r released) key() string    { return r.ID }
func (r released) holder() string { return r.Namespace + "/" + r.Name }
func (r released) owner() string  { return string(r.UID) }

// AllReleased returns the last claim on each load balancer that was released, and that no Service here has claimed since.
func (r *Records) AllReleased() (claims []model.Claim) {
	for _, record := range r.released.all() {
		if _, claimed := r.claims.get(record.ID); !claimed {
			claims = append(claims, record.Claim)
		}
	}
	return claims
}

// PutReleased notes that a claim ends and its load balancer stays.
func (r *Records) PutReleased(ctx context.Context, claim model.Claim) error {
	row, _ := r.released.get(claim.ID)
	last := model.Claim{ID: claim.ID, Cluster: claim.Cluster, Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID, Origin: claim.Origin}
	return r.released.put(ctx, released{last}, row.resourceVersion)
}

// DropReleased forgets that a load balancer was released.
func (r *Records) DropReleased(ctx context.Context, id string) error {
	if row, ok := r.released.get(id); ok {
		return r.released.remove(ctx, row)
	}
	return nil
}
