package manager

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	componentconfig "k8s.io/component-base/config"
)

const (
	leaseDuration, renewDeadline = 15 * time.Second, 10 * time.Second
	mainLease, migrationLease    = "main", "migration"
)

// leader is a process that has just been elected under both Leases.
type leader struct {
	*fence
	t      *testing.T
	leases coordinationclient.LeaseInterface
}

func asLeader(t *testing.T, test func(*testing.T, leader)) {
	synctest.Test(t, func(t *testing.T) {
		l := leader{t: t, leases: fake.NewSimpleClientset().CoordinationV1().Leases(metav1.NamespaceSystem)}
		l.fence = newFence(&componentconfig.LeaderElectionConfiguration{
			LeaderElect: true, ResourceName: mainLease,
			LeaseDuration: metav1.Duration{Duration: leaseDuration}, RenewDeadline: metav1.Duration{Duration: renewDeadline},
		})
		for _, name := range []string{mainLease, migrationLease} {
			_, err := l.leases.Create(t.Context(), heldBy(name, "us"), metav1.CreateOptions{})
			require.NoError(t, err)
			l.renew(name)
		}
		test(t, l)
	})
}

func heldBy(name, holder string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}}
}

func (l leader) renew(name string) {
	end, err := l.beginRenewal(name, "us")
	require.NoError(l.t, err)
	end(true)
}

func (l leader) holders() (holders []string) {
	for _, name := range []string{mainLease, migrationLease} {
		lease, err := l.leases.Get(l.t.Context(), name, metav1.GetOptions{})
		require.NoError(l.t, err)
		holders = append(holders, *lease.Spec.HolderIdentity)
	}
	return holders
}

func TestTheLeasesAreReleasedAfterTheLastWrite(t *testing.T) {
	asLeader(t, func(t *testing.T, l leader) {
		end, err := l.BeginWrite()
		require.NoError(t, err)
		resigned := make(chan error)
		go func() { resigned <- l.resign(l.leases) }()
		time.Sleep(renewDeadline / 2)

		_, err = l.BeginWrite()
		require.ErrorIs(t, err, errStopping)
		l.renew(mainLease)
		require.Equal(t, []string{"us", "us"}, l.holders())

		end(true)
		require.NoError(t, <-resigned)
		assert.Equal(t, []string{"", ""}, l.holders())
		_, err = l.beginRenewal(mainLease, "us")
		assert.ErrorIs(t, err, errStopping, "the election would take the Lease back")
	})
}

func TestAWriteThatHangsKeepsTheLeases(t *testing.T) {
	asLeader(t, func(t *testing.T, l leader) {
		end, err := l.BeginWrite()
		require.NoError(t, err)
		defer end(false)
		require.ErrorContains(t, l.resign(l.leases), "under way")
		assert.Equal(t, []string{"us", "us"}, l.holders())
	})
}

type answer int

func (a answer) RoundTrip(*http.Request) (*http.Response, error) {
	if a == 0 {
		return nil, http.ErrHandlerTimeout
	}
	return &http.Response{StatusCode: int(a), Body: http.NoBody}, nil
}

func TestAWriteThatMayYetLandKeepsTheLeases(t *testing.T) {
	for name, c := range map[string]struct {
		answer answer
		ago    time.Duration
		holder string
	}{
		"no reply":            {0, time.Second, "us"},
		"a gateway's timeout": {http.StatusGatewayTimeout, time.Second, "us"},
		"no reply long ago":   {0, leaseDuration, ""},
		"a refusal":           {http.StatusConflict, time.Second, ""},
	} {
		t.Run(name, func(t *testing.T) {
			asLeader(t, func(t *testing.T, l leader) {
				if response, err := l.wrap(c.answer).RoundTrip(&http.Request{Method: http.MethodPut}); err == nil {
					response.Body.Close()
				}
				time.Sleep(c.ago)
				assert.Equal(t, c.holder == "", l.resign(l.leases) == nil)
				assert.Equal(t, []string{c.holder, c.holder}, l.holders())
			})
		})
	}
}

func TestAnotherHoldersLeaseIsLeftAlone(t *testing.T) {
	asLeader(t, func(t *testing.T, l leader) {
		_, err := l.leases.Update(t.Context(), heldBy(mainLease, "standby"), metav1.UpdateOptions{})
		require.NoError(t, err)
		require.NoError(t, l.resign(l.leases))
		assert.Equal(t, []string{"standby", ""}, l.holders())
	})
}

func TestRenewingOneLeaseDoesNotVouchForTheOther(t *testing.T) {
	asLeader(t, func(t *testing.T, l leader) {
		time.Sleep(renewDeadline)
		l.renew(mainLease)
		_, err := l.BeginWrite()
		require.ErrorIs(t, err, errExpired)
		l.renew(migrationLease)
		_, err = l.BeginWrite()
		assert.NoError(t, err)
	})
}
