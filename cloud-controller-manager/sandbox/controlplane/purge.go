package controlplane

import (
	"context"
	"fmt"

	etcd "go.etcd.io/etcd/client/v3"
)

// Purge removes all objects of built-in resources, such as "events", from every namespace,
// whatever their finalizers. That is one write to etcd, where the API server makes one for each object.
func (c *ControlPlane) Purge(ctx context.Context, resources ...string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	client, err := etcd.NewFromURL(c.servers.Etcd.URL.String())
	if err != nil {
		return err
	}
	defer client.Close()
	for _, resource := range resources {
		if _, err := client.Delete(ctx, "/registry/"+resource+"/", etcd.WithPrefix()); err != nil {
			return fmt.Errorf("purging %s: %w", resource, err)
		}
	}
	return nil
}
