package doctor

import (
	"context"
	"slices"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
)

// CheckIdentity compares the cluster's ID with its records, and its nodes with the account's machines.
func CheckIdentity(ctx context.Context, cluster Cluster, configured bool, claims *store.Records, cloud machines.Cloud) []Finding {
	return []Finding{checkID(cluster.ID, configured, claims), checkNodes(ctx, cluster, cloud)}
}

func checkID(id string, configured bool, claims *store.Records) Finding {
	others := slices.DeleteFunc(claims.Clusters(), func(other string) bool { return other == id })
	switch {
	case len(others) > 0:
		return Identity.Fail("The cluster ID is %q, but load balancers here were claimed as cluster %q", id, others[0]).
			Fix("Set the cluster ID to %q, or check that the kubeconfig and the cloud settings are of one cluster", others[0])
	case configured:
		return Identity.Pass("The cluster ID is %q", id)
	default:
		return Identity.Pass("No cluster ID is configured, so Fairlead uses one that it takes from the cluster: %s", id)
	}
}

func checkNodes(ctx context.Context, cluster Cluster, cloud machines.Cloud) Finding {
	const fix = "Check that the kubeconfig, the credentials and the region are of one cluster"
	found, err := cloud.Machines(ctx, cluster.Nodes.MachineIDs())
	if err != nil {
		return Identity.Unreadable("the nodes' machines", err)
	}
	var missing []string
	for _, member := range cluster.Nodes.All {
		if _, ok := found[member.MachineID]; !ok {
			missing = append(missing, member.Node.Name)
		}
	}
	switch {
	case len(missing) > 0 && len(found) == 0:
		return Identity.Fail("No node's machine is in this account, so the controller would delete each node that is not ready").Fix(fix)
	case len(missing) > 0:
		return Identity.Warn("These nodes have no machine in this account: %s", calls.Summarize(missing)).Fix("Delete them, or correct their providerID")
	case len(cluster.Nodes.Problems) > 0:
		return Identity.Warn("Not every node can be a target: %v", cluster.Nodes.Problems[0]).Fix("Give its kubelet --provider-id")
	case len(found) == 0:
		return Identity.Warn("No node is a machine of this cloud, so load balancers would have no targets").Fix(fix)
	default:
		return Identity.Pass("The machines of all %d nodes are in this account", len(found))
	}
}
