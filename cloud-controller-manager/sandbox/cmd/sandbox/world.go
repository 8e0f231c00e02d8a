package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/controlplane"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
)

const (
	initialNodes = 3
	stepTimeout  = time.Minute
	pollInterval = 100 * time.Millisecond
)

// client is where curl's connections appear to come from.
var client = netip.MustParseAddr("127.200.0.1")

// world is everything that the sandbox runs.
type world struct {
	root, dir  string
	cluster    *sandbox.Cluster
	controller *process.Process
	gateway    *network.Gateway
	cleanups   []func()
	// shape is nil for a plain cluster.
	shape *sandbox.Shape
}

func (w *world) start(ctx context.Context, command, cloudName string) error {
	cloud, err := sandbox.StartCloud(cloudName)
	if err != nil {
		return err
	}
	w.cleanups = append(w.cleanups, cloud.Close)
	fmt.Printf("Starting kube-apiserver, etcd, a local %s with some nodes, and bin/fairlead.\n", cloudName)

	if w.root, err = process.Root(); err != nil {
		return err
	}
	w.dir = filepath.Join(w.root, ".sandbox", command+"-"+cloudName)
	if err := os.RemoveAll(w.dir); err != nil {
		return err
	}
	plane, err := controlplane.Start(controlplane.Options{Dir: w.dir})
	if err != nil {
		return err
	}
	w.cleanups = append(w.cleanups, func() {
		if err := plane.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "sandbox:", err)
		}
	})
	if err := plane.InstallResources(); err != nil {
		return err
	}
	if w.cluster, err = sandbox.NewCluster(ctx, "sandbox", cloud, plane, w.dir); err != nil {
		return err
	}
	w.cleanups = append(w.cleanups, w.cluster.Close)
	if w.gateway, err = cloud.Network().ServeGateway(client); err != nil {
		return err
	}
	w.cleanups = append(w.cleanups, w.gateway.Close)

	if err := w.addNodes(ctx); err != nil {
		return err
	}
	if w.controller, err = w.cluster.StartController(sandbox.Settings{Args: []string{"--secure-port=0"}}); err != nil {
		return err
	}
	w.cleanups = append(w.cleanups, w.controller.Stop)
	w.runPods(ctx)
	return w.await(ctx, w.cluster.Initialized)
}

func (w *world) addNodes(ctx context.Context) (err error) {
	if w.shape != nil {
		own, added := &w.cluster.Settings, w.shape.Settings()
		own.Args, own.Env = append(own.Args, added.Args...), append(own.Env, added.Env...)
		_, err = w.cluster.Build(ctx, *w.shape)
		return err
	}
	for i := 1; i <= initialNodes && err == nil; i++ {
		_, err = w.cluster.AddNode(ctx, fmt.Sprint("node-", i))
	}
	return err
}

func (w *world) stop() {
	for _, cleanup := range slices.Backward(w.cleanups) {
		cleanup()
	}
}

func (w *world) toolDir() string { return filepath.Join(w.root, ".tools", "bin") }

func (w *world) example() string { return filepath.Join("manifests", "examples", "web.yaml") }

func (w *world) groupExample() string { return filepath.Join("manifests", "examples", "group.yaml") }

// await repeats check until it passes.
func (w *world) await(ctx context.Context, check func(context.Context) error) error {
	deadline := time.After(stepTimeout)
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pollInterval):
		case <-deadline:
			return fmt.Errorf("after %s: %w (see %s)", stepTimeout, err, w.cluster.LogFile())
		case <-w.controller.Done():
			return w.controllerExit()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *world) controllerExit() error {
	return fmt.Errorf("bin/fairlead exited with code %d (see %s)", w.controller.ExitCode(), w.cluster.LogFile())
}

func (w *world) kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	kubectl, err := process.Tool("kubectl")
	if err != nil {
		return "", err
	}
	own := []string{"--kubeconfig", w.cluster.Plane.Kubeconfig, "--cache-dir", filepath.Join(w.dir, "kubectl")}
	return w.run(ctx, stdin, kubectl, slices.Concat(own, args)...)
}

func (w *world) curl(ctx context.Context, address string) (string, error) {
	return w.run(ctx, "", "curl", "-q", "-fsS", "--max-time", "5", "--noproxy", "", "--proxy", w.gateway.URL(), "http://"+address+"/")
}

// fairlead runs a command, and returns what it printed and its exit status.
func (w *world) fairlead(ctx context.Context, args ...string) (string, int, error) {
	binary, err := sandbox.Binary()
	if err != nil {
		return "", 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, append(args, "--kubeconfig="+w.cluster.Plane.Kubeconfig)...)
	cmd.Env = sandbox.Confined(w.cluster.Settings.Env)
	out, err := cmd.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = nil
	}
	return strings.TrimSpace(string(out)), cmd.ProcessState.ExitCode(), err
}

func (w *world) run(ctx context.Context, stdin, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = w.root, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(program), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}
