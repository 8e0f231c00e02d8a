package controlplane

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StartGarbageCollector makes foreground, cascading and namespace deletion
// work, and returns once an object has been collected. Later calls do nothing, until StopGarbageCollector.
func (c *ControlPlane) StartGarbageCollector() error {
	c.collectorMu.Lock()
	defer c.collectorMu.Unlock()
	if c.collector != nil {
		return nil
	}
	manager, err := c.StartControllers("garbage-collector-controller", "namespace-controller")
	if err != nil {
		return err
	}
	if err := c.awaitCollection(manager.Done()); err != nil {
		manager.Kill()
		return fmt.Errorf("starting %s: %w\n%s", controllerManager, err, logTail(c.logFile(controllerManager)))
	}
	c.collector = manager
	return nil
}

// StopGarbageCollector ends it, if it runs. It watches every resource, which slows all writes.
func (c *ControlPlane) StopGarbageCollector() {
	c.collectorMu.Lock()
	defer c.collectorMu.Unlock()
	if c.collector != nil {
		c.collector.Kill()
		c.collector = nil
	}
}

// awaitCollection leaves an object without its owner and waits for it to go.
func (c *ControlPlane) awaitCollection(exited <-chan struct{}) error {
	configMaps := c.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	orphan := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name:            "garbage-collector-probe",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "absent", UID: "absent"}},
	}}
	if _, err := configMaps.Create(context.Background(), orphan, metav1.CreateOptions{}); err != nil {
		return err
	}
	return await(func(ctx context.Context) error {
		_, err := configMaps.Get(ctx, orphan.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(errors.New("nothing has been collected"), err)
	}, exited)
}
