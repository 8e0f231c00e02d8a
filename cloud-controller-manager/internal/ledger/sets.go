package ledger

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
)

// setRecord is stored as JSON: add fields, but never rename or reinterpret one.
type setRecord struct {
	In   string   `json:"in"`
	Ours []string `json:"ours"`
}

func (r setRecord) key() string    { return r.In }
func (r setRecord) holder() string { return r.In }
func (r setRecord) owner() string  { return r.In }

// Sets records which entries are ours in things that we share with others.
type Sets struct{ table *table[setRecord] }

// LoadRules reads which rules of each firewall are ours.
func LoadRules(ctx context.Context, client kubernetes.Interface) (*Sets, error) {
	return loadSets(ctx, client, rulesKind)
}

// LoadTargets reads which targets of each shared target group are ours.
func LoadTargets(ctx context.Context, client kubernetes.Interface) (*Sets, error) {
	return loadSets(ctx, client, "targets")
}

func loadSets(ctx context.Context, client kubernetes.Interface, kind string) (*Sets, error) {
	t, err := loadTable[setRecord](ctx, client.CoordinationV1().Leases(metav1.NamespaceSystem), kind)
	return &Sets{t}, err
}

// Keys lists what has a record.
func (s *Sets) Keys() []string {
	var keys []string
	for _, record := range s.table.where(func(setRecord) bool { return true }) {
		keys = append(keys, record.In)
	}
	return keys
}

// Members returns our entries in one thing.
func (s *Sets) Members(key string) sets.Set[string] {
	row, _ := s.table.get(key)
	return sets.New(row.value.Ours...)
}

// Record replaces our entries in one thing.
func (s *Sets) Record(ctx context.Context, key string, members sets.Set[string]) error {
	row, exists := s.table.get(key)
	record := setRecord{In: key, Ours: sets.List(members)}
	switch {
	case slices.Equal(row.value.Ours, record.Ours):
		return nil
	case exists && members.Len() == 0:
		return s.table.remove(ctx, row)
	default:
		return s.table.put(ctx, record, row.resourceVersion)
	}
}
