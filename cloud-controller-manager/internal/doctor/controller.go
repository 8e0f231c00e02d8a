package doctor

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Installed is what the cluster shows of one installed controller.
type Installed struct {
	Name, Version string
	// Lease is the name of its record in kube-system, or empty if no leader has written one.
	Lease string
	// Renewing is set if its leader renews that record. Silence is for how long it has not.
	Renewing bool
	Silence  time.Duration
	// Kind, Namespace and Workload name its DaemonSet or Deployment, if that was found.
	Kind, Namespace, Workload string
	ReadyPods                 int32
}

const stoppedMeans = "Load balancers keep serving, but follow no change of a Service, a node or a pod"

// CheckController says whether the installed controllers run. claims counts the load balancers that the cluster has records of.
func CheckController(installed []Installed, claims int) (findings []Finding) {
	switch {
	case len(installed) > 0:
	case claims > 0:
		return []Finding{Controller.Fail("Found no controller, although Fairlead has load balancers here. %s", stoppedMeans).
			Fix("Install Fairlead again. If an earlier release runs outside the cluster, upgrade it")}
	default:
		return []Finding{Controller.Warn("No controller is installed yet, so no Service gets a load balancer from Fairlead").
			Fix("Install the chart or the manifests once every check but rbac passes")}
	}
	for _, i := range installed {
		findings = append(findings, i.check())
	}
	return findings
}

func (i Installed) check() Finding {
	workload := fmt.Sprintf("%s %s/%s", i.Kind, i.Namespace, i.Workload)
	look := fmt.Sprintf("See why with: kubectl -n %[1]s describe %[2]s/%[3]s; kubectl -n %[1]s logs %[2]s/%[3]s", i.Namespace, i.Kind, i.Workload)
	silence := duration.HumanDuration(max(i.Silence, 0))
	switch {
	case i.Renewing:
		return Controller.Pass("Fairlead %s is running, and elects its leader with the Lease %s", i.Version, i.Name)
	case i.Workload == "":
		return Controller.Fail("The controller has stopped: installation %s last renewed its Lease %s ago. %s", i.Name, silence, stoppedMeans).
			Fix("Start it again. If you have uninstalled it for good, run: kubectl -n kube-system delete lease %s", i.Lease)
	case i.ReadyPods == 0:
		return Controller.Fail("The controller is not running: %s has no ready pod. %s", workload, stoppedMeans).Fix("%s", look)
	case i.Lease != "":
		return Controller.Fail("%s has ready pods, but none has served as the leader for %s. %s", workload, silence, stoppedMeans).
			Fix("%s. If you have rolled back to a release that renews no such Lease, nothing is wrong; run: kubectl -n kube-system delete lease %s", look, i.Lease)
	default:
		return Controller.Skip("%s has ready pods, but none has recorded that it is the leader. Earlier releases record nothing", workload).
			Fix("Upgrade it, or see whether it waits for another controller's Lease: kubectl -n %s logs %s/%s", i.Namespace, i.Kind, i.Workload)
	}
}
