package harness

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/controlplane"
)

// Planes lends out control planes. Starting one costs more than most tests do.
var Planes planePool

type planePool struct {
	dir string

	mu        sync.Mutex
	idle, all []*controlplane.ControlPlane
	started   int
}

// Borrow returns a control plane without Services, nodes, Leases, EndpointSlices or events.
func (p *planePool) Borrow(t *testing.T) *controlplane.ControlPlane {
	t.Helper()
	plane, err := p.take()
	require.NoError(t, err)
	t.Cleanup(func() {
		plane.StopGarbageCollector()
		require.NoError(t, empty(context.Background(), plane))
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = append(p.idle, plane)
	})
	return plane
}

func (p *planePool) take() (*controlplane.ControlPlane, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		plane := p.idle[last]
		p.idle = p.idle[:last]
		return plane, nil
	}
	p.started++
	dir := filepath.Join(p.dir, fmt.Sprint(p.started))
	p.mu.Unlock()

	plane, err := controlplane.Start(controlplane.Options{Dir: dir})
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.all = append(p.all, plane)
	}
	return plane, err
}

func (p *planePool) stop() error {
	var errs []error
	for _, plane := range p.all {
		errs = append(errs, plane.Stop())
	}
	return errors.Join(errs...)
}

func empty(ctx context.Context, plane *controlplane.ControlPlane) error {
	core := plane.Client.CoreV1()
	services, err := core.Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name!=kubernetes"})
	if err != nil {
		return err
	}
	for _, service := range services.Items {
		client := core.Services(service.Namespace)
		_, err := client.Patch(ctx, service.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		if err == nil {
			err = client.Delete(ctx, service.Name, metav1.DeleteOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return errors.Join(
		// A list reads all of these from etcd, whatever it selects.
		plane.Purge(ctx, "events", "endpointslices"),
		core.Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		plane.Client.CoordinationV1().Leases(metav1.NamespaceSystem).DeleteCollection(ctx, metav1.DeleteOptions{},
			metav1.ListOptions{LabelSelector: "!apiserver.kubernetes.io/identity"}),
	)
}
