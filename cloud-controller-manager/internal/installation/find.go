package installation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

// Installation is one installed controller, with only its portable settings.
type Installation struct {
	Record
	// Lease is nil if no leader has announced itself.
	Lease *coordinationv1.Lease
	// Workload is nil if none was found, or none was looked for.
	Workload *Workload
	// FromWorkload is set if the settings are the Workload's, since no leader renews the Lease.
	FromWorkload bool
}

// Source names the object that the settings come from.
func (i Installation) Source() string {
	if i.FromWorkload {
		return i.Workload.String()
	}
	return "Lease " + metav1.NamespaceSystem + "/" + i.Lease.Name
}

// Renewed is when its leader last showed that it runs, by the leader's clock.
func (i Installation) Renewed() time.Time {
	if i.Lease == nil {
		return time.Time{}
	}
	return ptr.Deref(i.Lease.Spec.RenewTime, metav1.MicroTime{}).Time
}

// clockSlack allows for this machine's clock.
const clockSlack = time.Minute

// SeemsToRun takes no time to tell, but lags behind a stop. Runs is exact.
func (i Installation) SeemsToRun() bool { return time.Since(i.Renewed()) < validFor+clockSlack }

// Runs waits for the leader to renew its Lease, which needs no agreement between the clocks.
func (i Installation) Runs(ctx context.Context, client kubernetes.Interface) (bool, error) {
	if i.Lease == nil {
		return false, nil
	}
	const poll, least = 250 * time.Millisecond, 2 * renewEvery
	deadline := time.Now().Add(min(max(time.Until(i.Renewed().Add(validFor)), least), validFor))
	for {
		last := time.Now().After(deadline)
		lease, err := client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, i.Lease.Name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		if renewed := !lease.Spec.RenewTime.Equal(i.Lease.Spec.RenewTime); renewed || last {
			return renewed, nil
		}
		select {
		case <-time.After(poll):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// Find returns the installations in order of their names, and what kept it from looking everywhere.
// Unless thorough, it looks at no workload while a leader seems to run.
func Find(ctx context.Context, client kubernetes.Interface, thorough bool) ([]Installation, error) {
	found, err := announced(ctx, client)
	if thorough || !slices.ContainsFunc(found, Installation.SeemsToRun) {
		deployed, workloadsErr := fromWorkloads(ctx, client)
		err = cmp.Or(err, workloadsErr)
		for _, d := range deployed {
			if i := slices.IndexFunc(found, func(f Installation) bool { return f.Name == d.Name && f.Workload == nil }); i >= 0 {
				found[i] = found[i].with(d)
			} else {
				found = append(found, d)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b Installation) int { return cmp.Compare(a.Name, b.Name) })
	return found, err
}

// with joins an announcement and its workload. A running leader's word is what the load balancers are made by. An old
// one may be from before an edit or a rollback, so it only adds what the workload does not show, such as the region.
func (i Installation) with(deployed Installation) Installation {
	if i.SeemsToRun() {
		i.Workload, i.ServiceAccount = deployed.Workload, cmp.Or(i.ServiceAccount, deployed.ServiceAccount)
		return i
	}
	deployed.Lease, deployed.Version = i.Lease, i.Version
	stated := deployed.Settings
	if slices.Contains(deployed.Workload.unreadFlags, wiring.ProviderFlag) {
		stated = stated.Where(func(s model.Setting) bool { return s.Name != wiring.ProviderFlag }) // It has only the default.
	}
	deployed.Settings = slices.Concat(stated, i.Settings.Where(func(s model.Setting) bool {
		// A flag that the workload lacks was taken away.
		return len(stated.Named(s.Kind, s.Name)) == 0 && (s.Kind != model.Flag || slices.Contains(deployed.Workload.unreadFlags, s.Name))
	}))
	if id := wiring.ClusterIDIn(stated); id == "" || id == i.ClusterID {
		deployed.ClusterID = i.ClusterID
	}
	return deployed
}

func announced(ctx context.Context, client kubernetes.Interface) (found []Installation, _ error) {
	leases, err := client.CoordinationV1().Leases(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: store.KindLabel + "=" + recordKind})
	if err != nil {
		return nil, fmt.Errorf("list the Leases in %s: %w", metav1.NamespaceSystem, err)
	}
	for i := range leases.Items {
		lease := &leases.Items[i]
		var record Record
		if json.Unmarshal([]byte(lease.Annotations[store.RecordAnnotation]), &record) == nil && lease.Name == leaseName(record.Name) {
			record.Settings = record.Settings.Where(wiring.IsPortable)
			found = append(found, Installation{Record: record, Lease: lease})
		}
	}
	return found, nil
}

// Current leaves out the installations that have stopped and left only their Lease, if there is any other.
func Current(all []Installation) []Installation {
	if current := slices.DeleteFunc(slices.Clone(all), func(i Installation) bool { return !i.SeemsToRun() && i.Workload == nil }); len(current) > 0 {
		return current
	}
	return all
}

// Common returns what all the installations agree on. There must be at least one.
func Common(all []Installation) Record {
	common := all[0].Record
	for _, other := range all[1:] {
		agreed := func(a, b string) string {
			if a != b {
				return ""
			}
			return a
		}
		common = Record{
			ClusterID: agreed(common.ClusterID, other.ClusterID), ServiceAccount: agreed(common.ServiceAccount, other.ServiceAccount),
			Settings: common.Settings.Where(func(s model.Setting) bool {
				return slices.Equal(common.Settings.Named(s.Kind, s.Name), other.Settings.Named(s.Kind, s.Name))
			}),
		}
	}
	return common
}
