package cli

import (
	"context"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/doctor"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
)

// checkController can take seconds, since it waits to see the leader at work.
func (i *installed) checkController(ctx context.Context, c cluster) []doctor.Finding {
	if i.choice == noInstallation {
		return []doctor.Finding{doctor.Controller.Skip("Not checked, because of --installation=%s", noInstallation).Fix("Leave that flag out")}
	}
	if len(i.found) == 0 && i.unreadable != nil {
		return []doctor.Finding{doctor.Controller.Unreadable("whether a controller is installed", i.unreadable)}
	}
	var all []doctor.Installed
	for _, found := range i.found {
		renewing, err := found.Runs(ctx, c.client)
		if err != nil {
			return []doctor.Finding{doctor.Controller.Unreadable("the Lease of installation "+found.Name, err)}
		}
		state := doctor.Installed{Name: found.Name, Version: found.Version, Renewing: renewing}
		if found.Lease != nil {
			state.Lease, state.Silence = found.Lease.Name, time.Since(found.Renewed())
		}
		if w := found.Workload; w != nil {
			state.Kind, state.Namespace, state.Workload, state.ReadyPods = w.Kind, w.Namespace, w.Name, w.Ready
		}
		all = append(all, state)
	}
	if len(all) > 0 {
		return doctor.CheckController(all, 0)
	}
	records, err := store.LoadRecords(ctx, c.client.CoordinationV1())
	if err != nil {
		return []doctor.Finding{doctor.Controller.Unreadable("the records", err)}
	}
	return doctor.CheckController(nil, len(records.All()))
}
