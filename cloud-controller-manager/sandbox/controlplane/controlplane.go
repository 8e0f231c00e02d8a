// Package controlplane runs a real kube-apiserver and etcd on loopback.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

const (
	// startTimeout allows for a small machine that starts many at once.
	startTimeout = 2 * time.Minute
	pollInterval = 25 * time.Millisecond
	adminGroup   = "system:masters"
)

// Options configure a control plane.
type Options struct {
	// Dir receives the logs and, until Stop, all state. It is created if absent.
	// Whatever it holds, the cluster starts empty.
	Dir string
	// Oldest chooses the oldest kube-apiserver that Fairlead supports.
	Oldest bool
	// MutatingPolicies serves MutatingAdmissionPolicy, which this version has only as v1beta1 and off by default.
	MutatingPolicies bool
}

// ControlPlane is a running cluster without nodes or controllers.
type ControlPlane struct {
	// Config, Client and Kubeconfig (a path) act as an administrator.
	Config     *rest.Config
	Client     kubernetes.Interface
	Kubeconfig string

	apiServer        string
	mutatingPolicies bool
	logDir           string
	stateDir         string
	// servers is not an envtest.Environment, which a variable can point at a
	// real cluster.
	servers *envtest.ControlPlane

	// usersMu guards envtest's certificate authority.
	usersMu sync.Mutex

	collectorMu sync.Mutex
	collector   *process.Process

	cleanupsMu sync.Mutex
	cleanups   []func() error
}

// Start returns once the cluster accepts Services.
func Start(options Options) (*ControlPlane, error) {
	if options.Dir == "" {
		return nil, errors.New("the control plane needs a directory")
	}
	c := &ControlPlane{apiServer: "kube-apiserver", mutatingPolicies: options.MutatingPolicies}
	if options.Oldest {
		c.apiServer = "oldest-kube-apiserver"
	}
	if err := c.start(options.Dir); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the control plane: %w", err), c.Stop())
	}
	return c, nil
}

func (c *ControlPlane) start(dir string) (err error) {
	if c.logDir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(c.logDir, 0o700); err != nil {
		return err
	}
	if c.stateDir, err = os.MkdirTemp(c.logDir, "cluster-"); err != nil {
		return err
	}
	c.onStop(func() error { return os.RemoveAll(c.stateDir) })

	if err := c.startServers(); err != nil {
		return err
	}
	if c.Config, err = c.configFor("admin", adminGroup); err != nil {
		return err
	}
	if c.Kubeconfig, err = c.writeKubeconfig(c.Config); err != nil {
		return err
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	return await(c.bootstrapped, nil)
}

// bootstrapped checks for what the API server creates only after it is healthy.
func (c *ControlPlane) bootstrapped(ctx context.Context) error {
	if _, err := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{}); err != nil {
		return err
	}
	_, err := c.Client.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	return err
}

// Stop ends everything that was started, and removes all files but the logs.
// It may be called more than once.
func (c *ControlPlane) Stop() error {
	c.cleanupsMu.Lock()
	defer c.cleanupsMu.Unlock()
	var errs []error
	for _, cleanup := range slices.Backward(c.cleanups) {
		errs = append(errs, cleanup())
	}
	c.cleanups = nil
	return errors.Join(errs...)
}

func (c *ControlPlane) onStop(cleanup func() error) {
	c.cleanupsMu.Lock()
	defer c.cleanupsMu.Unlock()
	c.cleanups = append(c.cleanups, cleanup)
}

// await repeats check until it passes, time runs out or exited is closed.
func await(check func(context.Context) error, exited <-chan struct{}) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return fmt.Errorf("not ready after %s: %w", startTimeout, err)
		case <-time.After(pollInterval):
		}
	}
}
