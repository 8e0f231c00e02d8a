package firewall

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Users are objects other than Services that ask for rules.
type Users interface {
	// AssumedNeeds lists every object, with what holds until it has declared its needs.
	AssumedNeeds() map[types.UID]Needs
	// Checked is told what a drift check did for each user.
	Checked(reports map[types.UID]Report)
}

// AddUsers must be called before the writer's first use.
func (w *Writer) AddUsers(users Users) { w.others = append(w.others, users) }

func (w *Writer) users() []Needs { return slices.Collect(maps.Values(w.needsByUser())) }

func (w *Writer) needsByUser() map[types.UID]Needs {
	users := map[types.UID]Needs{}
	for _, others := range w.others {
		maps.Copy(users, others.AssumedNeeds())
	}
	services, _ := w.services.List(labels.Everything()) // Listing a cache cannot fail.

	w.mu.Lock()
	defer w.mu.Unlock()
	for user := range users {
		if needs, declared := w.declared[user]; declared {
			users[user] = needs
		}
	}
	for _, service := range services {
		needs, declared := w.declared[service.UID]
		if service.Spec.Type != v1.ServiceTypeLoadBalancer || !declared {
			needs = needs.with(w.assumedFor(service))
		}
		users[service.UID] = needs
	}
	users[""] = w.cloud.StandingNeeds()
	return users
}

// assumption is what a Service's needs were taken to be, in one of its versions.
type assumption struct {
	of    *v1.Service
	needs Needs
}

// assumedFor needs w.mu held. Every sync asks about every Service, so the answer is
// kept until the cache holds another version.
func (w *Writer) assumedFor(service *v1.Service) Needs {
	if service.Spec.Type != v1.ServiceTypeLoadBalancer && service.Spec.Type != v1.ServiceTypeNodePort {
		return Needs{}
	}
	if w.assumed[service.UID].of != service {
		w.assumed[service.UID] = assumption{service, w.cloud.AssumedNeeds(service)}
	}
	return w.assumed[service.UID].needs
}

func (n Needs) with(other Needs) Needs {
	if n.Rules == nil && n.Keeps == nil && n.Inherits == nil {
		return other
	}
	both := Needs{Keeps: n.Keeps, Guessing: n.Guessing, Inherits: n.Inherits}
	for _, needs := range []Needs{n, other} {
		for group, rules := range needs.Rules {
			both.Add(group, rules...)
		}
	}
	return both
}
