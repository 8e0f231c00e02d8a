package converge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/ledger"
)

var errNoNodeToCompare = errors.New("this cluster has no node to tell whether that ID is its own")

// title is a Service's right to a load balancer, once established.
type title struct {
	claim ledger.Claim
	// replaces is the holder in the ledger at the time of the decision.
	replaces types.UID
	// adoption is set if the load balancer is new to the Service.
	adoption  bool
	takenFrom string
}

// decide works out whether the Service may write to the load balancer. It
// changes nothing.
func (p *pass) decide(ctx context.Context, lb LoadBalancer) (title, error) {
	facts := lb.Facts()
	// The ledger is read before it is checked, so that a claim made in between
	// fails the later Record instead of being overwritten.
	recorded, _ := p.Claims.On(facts.ID)
	if err := p.checkLedger(ctx, facts.ID); err != nil {
		return title{}, err
	}
	held := recorded.UID == p.service.UID
	standing := p.standingOf(p.service, lb)
	if p.vanished != "" && lb.OriginFor(p.service) != "" {
		standing = proven // The Service still names the one that this replaces.
	}
	if !held {
		if err := p.checkRivals(lb, standing); err != nil {
			return title{}, err
		}
	}

	signs, err := lb.Signs(ctx, p.nodes)
	if err != nil {
		return title{}, fmt.Errorf("check who else uses load balancer %s: %w", facts.ID, err)
	}
	t := title{replaces: recorded.UID, adoption: !held && standing == stranger}
	if t.takenFrom, err = p.checkClusters(facts.ID, recorded, signs); err != nil {
		return title{}, err
	}
	if p.searched && standing == stranger && signs.ForeignBackends && t.takenFrom == "" {
		return title{}, Refuse(OwnershipConflict,
			"load balancer %s is named %q but serves machines outside this cluster; to adopt it, set %s",
			facts.ID, facts.Name, p.conventions.ID.Name())
	}
	if t.adoption || t.takenFrom != "" {
		if err := p.MayAdopt(ctx, p.service.Namespace, "load balancer "+facts.ID); err != nil {
			return title{}, err
		}
	}

	t.claim = p.newClaim(lb, t.adoption)
	if p.conventions.HidesTags && (t.adoption || t.takenFrom != "") {
		t.claim.LooseEnds = true
	}
	return t, nil
}

func (p *pass) newClaim(lb LoadBalancer, adoption bool) ledger.Claim {
	facts := lb.Facts()
	claim := ledger.Claim{ID: facts.ID, Cluster: p.ClusterID, Namespace: p.service.Namespace, Name: p.service.Name, UID: p.service.UID}
	claim.Retained = p.retains(facts.ID)
	if bound := p.binding(); bound.ID == facts.ID {
		claim.Origin, claim.Dormant = bound.Origin, p.stillDormant(bound.Dormant)
		claim.LooseEnds, claim.DropsPods = bound.LooseEnds, bound.DropsPods
		return claim
	}
	claim.Origin = cmp.Or(lb.OriginFor(p.service), ledger.Adopted)
	if !adoption {
		for _, key := range facts.IgnoredKeys {
			if value, ok := p.service.Annotations[key]; ok {
				claim.Dormant = append(claim.Dormant, ledger.Dormant{Key: key, Value: value})
			}
		}
	}
	return claim
}

func (p *pass) stillDormant(dormant []ledger.Dormant) []ledger.Dormant {
	var still []ledger.Dormant
	for _, d := range dormant {
		if value, ok := p.service.Annotations[d.Key]; ok && value == d.Value {
			still = append(still, d)
		}
	}
	return still
}

// checkLedger refuses a load balancer that a live Service has claimed.
func (p *pass) checkLedger(ctx context.Context, id string) error {
	claim, ok := p.Claims.On(id)
	if !ok || claim.UID == p.service.UID {
		return nil
	}
	holder, err := p.Services.Services(claim.Namespace).Get(claim.Name)
	if err != nil || holder.UID != claim.UID || !p.competes(holder) {
		// A lagging cache is no proof that the holder has let go.
		if holder, err = p.live(ctx, claim.Namespace, claim.Name, claim.UID); err != nil {
			return err
		}
	}
	if holder != nil && p.competes(holder) {
		return heldBy(id, holder)
	}
	return nil
}

// checkRivals covers the time before anyone has claimed: at takeover, the
// original must win over a copy whichever is processed first.
func (p *pass) checkRivals(lb LoadBalancer, own standing) error {
	id := lb.Facts().ID
	for _, rival := range p.otherServices() {
		if _, bound := p.Claims.By(rival.UID); bound {
			continue
		}
		theirs := p.standingOf(rival, lb)
		outranks := theirs > own || theirs == own && own != stranger && senior(rival, p.service)
		if outranks && p.competes(rival) {
			return heldBy(id, rival)
		}
	}
	return nil
}

// checkClusters refuses a load balancer that another cluster uses, unless the
// Service names that cluster.
func (p *pass) checkClusters(id string, recorded ledger.Claim, signs Signs) (takenFrom string, err error) {
	others := []string{signs.Cluster, recorded.Cluster}
	if p.spec.stamp.ID == id && recorded.Cluster != p.ClusterID {
		others = append(others, p.spec.stamp.Cluster)
	}
	others = slices.DeleteFunc(others, func(cluster string) bool { return cluster == "" || cluster == p.ClusterID })
	switch {
	case len(others) == 0:
		return "", nil
	case slices.Contains(others, p.spec.takeOverFrom):
		return p.spec.takeOverFrom, nil
	case signs.MayBeOurs && len(others) == 1:
		return "", Refuse(OwnershipConflict, "load balancer %s shows signs of cluster %q, and %w; if it belongs here, set %s: %q",
			id, others[0], errNoNodeToCompare, keyTakeOverFrom.Name(), others[0])
	default:
		return "", Refuse(OwnershipConflict, "load balancer %s is held by cluster %q; to move it here, set %s: %q",
			id, others[0], keyTakeOverFrom.Name(), others[0])
	}
}

// MayAdopt refuses what was made elsewhere to namespaces outside the limit.
func (c *Config) MayAdopt(ctx context.Context, namespaceName, what string) error {
	if c.AdoptIn.Empty() {
		return nil
	}
	namespace, err := c.Client.CoreV1().Namespaces().Get(ctx, namespaceName, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("check whether the namespace may adopt: %w", err)
	}
	if !c.AdoptIn.Matches(labels.Set(namespace.Labels)) {
		return Refuse(AdoptionRefused, "%s was made elsewhere, and only namespaces matching %q may adopt", what, c.AdoptIn)
	}
	return nil
}

// competes reports whether another Service is in a position to hold a load balancer.
func (p *pass) competes(service *v1.Service) bool {
	return (service.Spec.Type == v1.ServiceTypeLoadBalancer || p.Holds(service)) && !p.wishesOf(service).Disowned
}

func (p *pass) wishesOf(service *v1.Service) Wishes {
	return p.Cloud.Parse(service, annotations.NewReader(service.Annotations)).Wishes()
}

func (p *pass) otherServices() []*v1.Service {
	all, _ := p.Services.List(labels.Everything()) // Listing a cache cannot fail.
	return slices.DeleteFunc(all, func(service *v1.Service) bool { return service.UID == p.service.UID })
}

func heldBy(id string, holder *v1.Service) error {
	return Refuse(OwnershipConflict, "load balancer %s is held by Service %s/%s", id, holder.Namespace, holder.Name)
}
