package loadbalancer

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-base/metrics/legacyregistry"
)

// followSecrets starts a pass for each Service whose TLS Secret changes, and has the certificates looked after.
func (c *Controller) followSecrets(ctx context.Context) {
	keeper := c.reconciler.Certificates
	keeper.Secrets.Follow(ctx, func(secret types.NamespacedName) {
		services, _ := c.reconciler.Services.Services(secret.Namespace).List(labels.Everything()) // Listing a cache cannot fail.
		for _, service := range services {
			if c.reconciler.KeepsTargets(service) && slices.Contains(c.reconciler.SecretsOf(service), secret) {
				c.inputChanged(service)
			}
		}
		keeper.Nudge()
	})
	legacyregistry.CustomMustRegister(keeper.Metrics())
	go keeper.Tend(ctx, c.reconciler)
}
