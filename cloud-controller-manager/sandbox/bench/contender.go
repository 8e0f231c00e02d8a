package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

type kind int

const (
	fairlead kind = iota
	doCCM
	cpa
	lbc
)

// Contender is a controller's binary, and how to run it.
type Contender struct {
	Name   string
	kind   kind
	binary string
	// workers is zero for the controller's default.
	workers int
	// definitions are the custom resources that it cannot start without.
	definitions string
}

// Fairlead returns this checkout's controller, with its default flags.
func Fairlead() (Contender, error) {
	binary, err := sandbox.Binary()
	return Contender{Name: "fairlead", binary: binary}, err
}

// FairleadAt returns another build of Fairlead.
func FairleadAt(binary string) (Contender, error) {
	binary, err := filepath.Abs(binary)
	return Contender{Name: filepath.Base(binary), binary: binary}, err
}

// Peer returns another controller once for each number of workers, where zero is its default.
// It tells which one by the binary's name.
func Peer(binary, definitions string, workers []int) ([]Contender, error) {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(binary); err != nil {
		return nil, err
	}
	peer := Contender{Name: filepath.Base(binary), binary: binary, definitions: definitions}
	switch {
	case strings.Contains(peer.Name, "digitalocean"):
		peer.kind = doCCM
	case strings.Contains(peer.Name, "load-balancer-controller") && definitions == "":
		return nil, errors.New("the AWS Load Balancer Controller needs its custom resource definitions: set PEER_CRDS")
	case strings.Contains(peer.Name, "load-balancer-controller"):
		peer.kind = lbc
	case strings.Contains(peer.Name, "aws"):
		peer.kind = cpa
	default:
		return nil, fmt.Errorf("cannot tell which controller %s is: name it after its project", binary)
	}
	return lists.Map(workers, func(count int) Contender {
		setting := peer
		if setting.workers = count; count > 0 {
			setting.Name = fmt.Sprintf("%s, %d workers", peer.Name, count)
		}
		return setting
	}), nil
}

func (c Contender) isPeer() bool { return c.kind != fairlead }

// Runs reports whether the contender takes part in a workload.
func (c Contender) Runs(w Workload) bool {
	switch c.kind {
	case doCCM:
		return w.Cloud == sandbox.DigitalOceanName && w.Failing == 0
	case cpa:
		return w.Cloud == sandbox.AWSName && w.PodsPerService == 0
	case lbc:
		return w.Cloud == sandbox.AWSName && !w.Classic
	default:
		return true
	}
}

// annotations ask each controller for a public load balancer of the same kind.
func (c Contender) annotations(w Workload) map[string]string {
	const prefix = "service.beta.kubernetes.io/aws-load-balancer-"
	switch {
	case w.Cloud != sandbox.AWSName, w.Classic:
		return nil
	case w.PodsPerService > 0:
		return map[string]string{prefix + "type": "external", prefix + "nlb-target-type": "ip", prefix + "scheme": "internet-facing"}
	case c.kind == lbc:
		return map[string]string{prefix + "type": "external", prefix + "nlb-target-type": "instance", prefix + "scheme": "internet-facing"}
	default:
		return map[string]string{prefix + "type": "nlb"}
	}
}

func (c Contender) prepare(r *Run) error {
	switch c.kind {
	case lbc:
		_, err := envtest.InstallCRDs(r.Plane.Config, envtest.CRDInstallOptions{Paths: []string{c.definitions}, ErrorIfPathMissing: true})
		return err
	case cpa:
		// Without a subnet, it would ask instance metadata for the VPC.
		aws := r.cluster.Cloud.(*sandbox.AWS)
		config := fmt.Sprintf("[Global]\nRegion = %s\nVPC = %s\nSubnetID = %s\nKubernetesClusterID = %s\n", localaws.Region, aws.VPC, aws.PublicSubnets[0], clusterID)
		return os.WriteFile(c.configFile(r), []byte(config), 0o600)
	default:
		return nil
	}
}

func (Contender) configFile(r *Run) string { return filepath.Join(r.Dir, "peer.conf") }

func (c Contender) spec(r *Run) process.Spec {
	// The firewall is optional on DigitalOcean, and off by default.
	env := slices.DeleteFunc(slices.Clone(r.cluster.Settings.Env), func(v string) bool { return strings.HasPrefix(v, "PUBLIC_ACCESS_FIREWALL_") })
	env = append(sandbox.Confined(env), "AWS_EC2_METADATA_DISABLED=true")
	args := append(slices.Clone(r.cluster.Settings.Args), fmt.Sprint("--leader-elect=", r.elects), fmt.Sprint("--secure-port=", r.metricsPort))
	if r.metricsPort != 0 {
		args = append(args, "--authorization-always-allow-paths="+metricsPath+","+heapPath)
	}
	workerFlags := []string{"--concurrent-service-syncs"}

	switch c.kind {
	case fairlead:
		if r.Classic {
			args = append(args, "--default-load-balancer-kind=classic")
		}
	case doCCM:
		env = append(env, "METRICS_ADDR=127.0.0.1:0")
	case cpa:
		args = append(args, "--cloud-config="+c.configFile(r), "--configure-cloud-routes=false")
	case lbc:
		env = append(env, "KUBECONFIG="+r.Plane.Kubeconfig)
		args = []string{
			"--kubeconfig=" + r.Plane.Kubeconfig, "--cluster-name=" + clusterID,
			fmt.Sprint("--enable-leader-election=", r.elects), "--leader-election-namespace=kube-system",
			"--aws-region=" + localaws.Region, "--aws-vpc-id=" + r.cluster.Cloud.(*sandbox.AWS).VPC,
			"--metrics-bind-addr=0", "--health-probe-bind-addr=0", "--webhook-bind-port=-1",
			// The local AWS has no Shield, and failed calls to it would count against the peer.
			"--enable-shield=false",
		}
		if r.metricsPort != 0 {
			args = append(args, fmt.Sprint("--metrics-bind-addr=127.0.0.1:", r.metricsPort))
		}
		workerFlags = []string{"--service-max-concurrent-reconciles", "--targetgroupbinding-max-concurrent-reconciles"}
	}
	for _, flag := range workerFlags {
		if c.workers > 0 {
			args = append(args, fmt.Sprintf("%s=%d", flag, c.workers))
		}
	}
	return process.Spec{Path: c.binary, Args: args, Env: env, LogFile: r.cluster.LogFile()}
}
