package controlplane

import (
	"os"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

const controllerManager = "kube-controller-manager"

// StartControllers runs some of Kubernetes' own controllers, until they are killed
// or the control plane stops. It does not wait for them.
func (c *ControlPlane) StartControllers(names ...string) (*process.Process, error) {
	tool, err := process.Tool(controllerManager)
	if err != nil {
		return nil, err
	}
	manager, err := process.Start(process.Spec{
		Path: tool,
		Args: []string{
			"--kubeconfig=" + c.Kubeconfig,
			"--controllers=" + strings.Join(names, ","),
			"--leader-elect=false",
			"--secure-port=0",
			"--kube-api-qps=1000",
			"--kube-api-burst=2000",
		},
		Env:     os.Environ(),
		LogFile: c.logFile(controllerManager),
	})
	if err != nil {
		return nil, err
	}
	c.onStop(func() error { manager.Kill(); return nil })
	return manager, nil
}
