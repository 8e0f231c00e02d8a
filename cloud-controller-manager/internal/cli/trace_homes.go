package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// homeRole is in the JSON output: never change one.
type homeRole string

// A Service has more than its current load balancer only while it moves from one to another.
const (
	roleCurrent homeRole = "current"
	// rolePrevious serves the clients that still have its address.
	rolePrevious homeRole = "previous"
	// roleNext has no clients yet.
	roleNext homeRole = "next"
)

// home is a load balancer of a Service. Its ID is empty if there is none.
type home struct {
	id, group string
	role      homeRole
}

// homesOf returns a Service's load balancers, the current one first.
func (s *session) homesOf(command *cobra.Command, service *v1.Service) ([]home, error) {
	if homes := s.recordedHomes(service); len(homes) > 0 {
		return homes, nil
	}
	if id := model.ClaimedID(service); id != "" {
		return []home{{id: id, role: roleCurrent}}, nil
	}
	if why := whyNotServed(s.Scope, service); why != "" {
		return nil, fmt.Errorf("%s/%s is not Fairlead's: %s", service.Namespace, service.Name, why)
	}
	// Other controllers write this annotation too, so it does not make a Service Fairlead's.
	if id := s.Cloud.Conventions().ID.Get(annotations.NewReader(service.Annotations)); id != "" {
		return []home{{id: id, role: roleCurrent}}, nil
	}
	// Another controller may have made one, which only a pass knows how to find.
	entries := liveEntries([]*v1.Service{service})
	s.dryRun(command, entries)
	switch run := entries[0].run; {
	case run.LoadBalancer != nil:
		return []home{{id: run.LoadBalancer.ID, role: roleCurrent}}, nil
	case len(run.Problems) > 0 && len(model.Published(service)) > 0:
		return nil, fmt.Errorf("cannot tell which load balancer is at %s: %s", model.Published(service)[0], run.Problems[0].Message)
	default:
		return []home{{role: roleCurrent}}, nil
	}
}

func (s *session) recordedHomes(service *v1.Service) (homes []home) {
	add := func(h home) {
		if h.id != "" && !slices.ContainsFunc(homes, func(other home) bool { return other.id == h.id }) {
			homes = append(homes, h)
		}
	}
	var others []home
	rosters := s.Records.RostersWith(service.UID)
	slices.SortFunc(rosters, func(a, b model.Roster) int {
		return b.SeatOf(service.UID).PublishedAt.Compare(a.SeatOf(service.UID).PublishedAt)
	})
	for _, roster := range rosters {
		h := home{id: roster.LoadBalancer.ID, group: roster.Group(), role: rolePrevious}
		if seat := roster.SeatOf(service.UID); seat.Publishes() {
			add(h)
		} else if seat.State == model.Seated && seat.PublishedAt.IsZero() {
			h.role = roleNext
			others = append(others, h)
		} else if seat.State == model.Seated {
			others = append(others, h)
		}
	}
	if record, has := s.Records.By(service.UID); has {
		add(home{id: record.ID, role: rolePrevious})
	}
	for _, h := range others {
		add(h)
	}
	if len(homes) > 0 {
		homes[0].role = roleCurrent
	}
	return homes
}
