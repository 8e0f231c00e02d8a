package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// leaseStore creates and reads Leases.
type leaseStore struct {
	coordinationclient.LeaseInterface
	byName map[string]coordinationv1.Lease
	// lostReply is returned by a create that took effect.
	lostReply error
}

func newLeaseStore() *leaseStore { return &leaseStore{byName: map[string]coordinationv1.Lease{}} }

func (s *leaseStore) Create(_ context.Context, lease *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	if _, exists := s.byName[lease.Name]; exists {
		return nil, apierrors.NewAlreadyExists(coordinationv1.Resource("leases"), lease.Name)
	}
	s.byName[lease.Name] = *lease
	return lease, s.lostReply
}

func (s *leaseStore) Get(_ context.Context, name string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	return new(s.byName[name]), nil
}

func (s *leaseStore) List(context.Context, metav1.ListOptions) (*coordinationv1.LeaseList, error) {
	return &coordinationv1.LeaseList{Items: slices.Collect(maps.Values(s.byName))}, nil
}

func (s *leaseStore) Leases(string) coordinationclient.LeaseInterface { return s }

func records(t *testing.T, store *leaseStore) *Records {
	loaded, err := LoadRecords(t.Context(), store)
	require.NoError(t, err)
	return loaded
}

var web = model.Record{Phase: model.Owned, Claim: model.Claim{
	ID: "lb-1", Cluster: "blue", Namespace: "shop", Name: "web", UID: "uid-1", Origin: model.Created,
	Ignored: []model.Annotation{{Key: "example.com/type", Value: "x"}},
}}

const (
	webLease = "fairlead-claim-07e7b0eed5d605d4fb3f"
	// webClaim lacks only its closing brace.
	webClaim = `{"id":"lb-1","cluster":"blue","namespace":"shop","name":"web","uid":"uid-1","origin":"Created","dormant":[{"key":"example.com/type","value":"x"}]`
)

func leaseWith(name, kind, holder, record string) map[string]coordinationv1.Lease {
	return map[string]coordinationv1.Lease{name: {
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{"fairlead.dev/record": kind},
			Annotations: map[string]string{"fairlead.dev/record": record},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder},
	}}
}

// Running clusters hold these records, so the expectations here must never change.
func TestStoredFormat(t *testing.T) {
	store, record := newLeaseStore(), web
	record.Immutable = model.Immutable{Type: "REGIONAL", Exposure: "INTERNAL", Families: "IPV4"}
	record.Parts.Put(model.Part{Kind: "TargetGroup", Name: "a", ID: "arn", Port: 80, State: model.PartDraining, Since: time.Unix(0, 0).UTC(), Seconds: 5})
	require.NoError(t, records(t, store).Put(t.Context(), record, ""))
	require.Equal(t, leaseWith(webLease, "claim", "shop/web", webClaim+`,"immutable":{"type":"REGIONAL","exposure":"INTERNAL","families":"IPV4"},"phase":"Owned",`+
		`"parts":[{"kind":"TargetGroup","name":"a","id":"arn","port":80,"state":"Draining","since":"1970-01-01T00:00:00Z","seconds":5}]}`), store.byName)
	reread, _ := records(t, store).By("uid-1")
	assert.Equal(t, record, reread)
	assert.Equal(t, model.Adopted, model.Origin("Adopted"))

	store = newLeaseStore()
	rules, err := LoadRules(t.Context(), store)
	require.NoError(t, err)
	require.NoError(t, rules.Record(t.Context(), "sg-1", sets.New("b", "a")))
	require.Equal(t, leaseWith("fairlead-firewall-133680d248046ea078f5", "firewall", "sg-1", `{"in":"sg-1","ours":["a","b"]}`), store.byName)
	rules, err = LoadRules(t.Context(), store)
	require.NoError(t, err)
	assert.Equal(t, sets.New("a", "b"), rules.Members("sg-1"))

	store = newLeaseStore()
	needs, err := LoadNeeds(t.Context(), store)
	require.NoError(t, err)
	wanted, open := model.NeedsRecord{Owner: "sg-1"}, model.Allow(model.TCP, model.Port(80), model.AnyIPv4, model.AnyIPv6)
	wanted.Add("a", open...)
	wanted.Add("b", open...)
	require.NoError(t, needs.Put(t.Context(), wanted))
	require.Equal(t, leaseWith("fairlead-needs-133680d248046ea078f5", "needs", "sg-1",
		`{"owner":"sg-1","rules":[{"in":["a","b"],"rules":[{"ports":[{"protocol":"tcp","from":80,"to":80}],"kind":"range","peers":["0.0.0.0/0","::/0"]}]}]}`), store.byName)
	needs, err = LoadNeeds(t.Context(), store)
	require.NoError(t, err)
	got, _ := needs.Of("sg-1")
	assert.Equal(t, wanted, got)
}

func TestARecordOfFormat1GetsAPhase(t *testing.T) {
	takingOver := web
	takingOver.Phase, takingOver.Retained, takingOver.DropsPods = model.TakingOver, true, true
	for rest, want := range map[string]model.Record{"}": web, `,"retained":true,"looseEnds":true,"dropsPods":true}`: takingOver} {
		got, _ := records(t, &leaseStore{byName: leaseWith(webLease, "claim", "shop/web", webClaim+rest)}).By("uid-1")
		assert.Equal(t, want, got)
	}
}

func TestOnlyOneOfTwoProcessesGetsAClaim(t *testing.T) {
	store := newLeaseStore()
	first, second := records(t, store), records(t, store)

	store.lostReply = errors.New("connection reset")
	require.NoError(t, first.Put(t.Context(), web, ""), "the write took effect")

	rival := model.Record{Claim: model.Claim{ID: web.ID, UID: "uid-2"}}
	require.ErrorContains(t, second.Put(t.Context(), rival, ""), "already exists")
	require.ErrorContains(t, second.Put(t.Context(), rival, ""), "claimed by Service shop/web")
}

func TestDamagedLeaseHarmsNoOtherRecord(t *testing.T) {
	store := newLeaseStore()
	require.NoError(t, records(t, store).Put(t.Context(), web, ""))
	for name, record := range map[string]string{"unreadable": "{", "misnamed": `{"id":"lb-1","uid":"uid-2"}`} {
		store.byName[name] = coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{RecordAnnotation: record}}}
	}
	assert.Equal(t, []model.Record{web}, records(t, store).All())
}
