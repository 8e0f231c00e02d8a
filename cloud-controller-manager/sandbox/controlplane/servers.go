package controlplane

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

// startAttempts exceeds one because a port can be taken between being chosen
// and being bound.
const startAttempts = 3

// program is a server for envtest to run.
type program struct {
	path string
	log  *os.File
}

func (c *ControlPlane) startServers() error {
	tether, err := process.NewTether(c.stateDir)
	if err != nil {
		return err
	}
	c.onStop(tether.Close)
	etcd, err := c.prepare(tether, "etcd")
	if err != nil {
		return err
	}
	apiServer, err := c.prepare(tether, c.apiServer)
	if err != nil {
		return err
	}
	if err := os.WriteFile(c.auditPolicyFile(), []byte(auditPolicy), 0o600); err != nil {
		return err
	}

	for range startAttempts {
		var dir string
		if dir, err = os.MkdirTemp(c.stateDir, "data-"); err != nil {
			return err
		}
		c.servers = &envtest.ControlPlane{Etcd: newEtcd(etcd, dir), APIServer: c.newAPIServer(apiServer, dir)}
		if err = c.servers.Start(); err == nil {
			c.onStop(c.servers.Stop)
			return nil
		}
	}
	return fmt.Errorf("%w\n%s\n%s", err, logTail(etcd.log.Name()), logTail(apiServer.log.Name()))
}

func (c *ControlPlane) prepare(tether *process.Tether, name string) (program, error) {
	tool, err := process.Tool(name)
	if err != nil {
		return program{}, err
	}
	path, err := tether.Wrap(tool)
	if err != nil {
		return program{}, err
	}
	log, err := os.Create(c.logFile(name))
	if err != nil {
		return program{}, err
	}
	c.onStop(log.Close)
	return program{path: path, log: log}, nil
}

func newEtcd(p program, dir string) *envtest.Etcd {
	etcd := &envtest.Etcd{Path: p.path, Out: p.log, Err: p.log, DataDir: filepath.Join(dir, "etcd"), StartTimeout: startTimeout}
	etcd.Configure().
		Set("unsafe-no-fsync", "true").
		// A lone member still waits for an election before it serves.
		Set("heartbeat-interval", "20").
		Set("election-timeout", "100")
	return etcd
}

func (c *ControlPlane) newAPIServer(p program, dir string) *envtest.APIServer {
	server := &envtest.APIServer{Path: p.path, Out: p.log, Err: p.log, CertDir: dir, StartTimeout: startTimeout}
	server.Configure().
		Set("advertise-address", "127.0.0.1").
		// Endpoints may not hold a loopback address.
		Set("endpoint-reconciler-type", "none").
		Set("authorization-mode", "RBAC").
		Set("audit-policy-file", c.auditPolicyFile()).
		Set("audit-log-path", c.auditLogFile()).
		Set("service-cluster-ip-range", "10.96.0.0/16,fd00:96::/112").
		Set("enable-priority-and-fairness", "false").
		Set("profiling", "false").
		// The cache needs progress reports that etcd before 3.4.31 cannot give:
		// a watch without a resource version would time out.
		Set("watch-cache", "false").
		// No controller runs to create the accounts or to lift the not-ready taint.
		Set("disable-admission-plugins", "ServiceAccount,TaintNodesByCondition")
	if c.mutatingPolicies {
		server.Configure().
			Set("feature-gates", "MutatingAdmissionPolicy=true").
			Set("runtime-config", "admissionregistration.k8s.io/v1beta1=true")
	}
	return server
}

func (c *ControlPlane) logFile(name string) string {
	return filepath.Join(c.logDir, name+".log")
}

// logTail goes into errors because a test's directory is gone when they are read.
func logTail(path string) string {
	const lineCount = 10
	log, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return path + " ends:\n" + strings.Join(lines[max(0, len(lines)-lineCount):], "\n")
}
