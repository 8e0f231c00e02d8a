package machines

import (
	"context"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/singleflight"
	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

func uninitialized(node *v1.Node) bool {
	return model.HasTaint(node, cloudproviderapi.TaintExternalCloudProvider)
}

// Joins reports whether a change can make a node a target, and cannot do the opposite. before is nil for a new node.
func Joins(before, after *v1.Node) bool {
	return !excluded(after) && (before == nil || excluded(before) || uninitialized(before) && !uninitialized(after))
}

// Labels returns the labels for a new node, beyond type, region and zone.
func (d *Directory) Labels(ctx context.Context, node *v1.Node, machine Machine) (map[string]string, error) {
	return together(ctx, &d.flights, "labels/"+string(node.UID), func(ctx context.Context) (map[string]string, error) {
		if labels, cached := d.labels.Get(node.UID); cached {
			return labels, nil
		}
		labels, err := d.cloud.NodeLabels(ctx, node, machine)
		if err == nil {
			d.labels.Set(node.UID, labels)
		}
		return labels, err
	})
}

// labelPatience is all that one node's labels may hold up the passes, once in a while.
const labelPatience = 500 * time.Millisecond

// asInitialized returns the node with the labels that the node controller is about to give it.
// A pass then need not wait for those, nor be repeated for them.
func (d *Directory) asInitialized(ctx context.Context, node *v1.Node, machine Machine) *v1.Node {
	additional, _ := d.labels.Get(node.UID) // Without them, their arrival starts another pass.
	if _, late := d.lateLabels.Get(node.UID); !late {
		ctx, cancel := context.WithTimeout(ctx, labelPatience)
		defer cancel()
		var err error
		if additional, err = d.Labels(ctx, node, machine); err != nil {
			d.lateLabels.Set(node.UID, struct{}{})
		}
	}
	expected := *node
	expected.Labels = map[string]string{}
	maps.Copy(expected.Labels, additional)
	maps.Copy(expected.Labels, node.Labels)
	for key, value := range map[string]string{
		v1.LabelInstanceTypeStable: machine.Type, v1.LabelInstanceType: machine.Type,
		v1.LabelTopologyRegion: machine.Region, v1.LabelFailureDomainBetaRegion: machine.Region,
		v1.LabelTopologyZone: machine.Zone, v1.LabelFailureDomainBetaZone: machine.Zone,
	} {
		if value != "" {
			expected.Labels[key] = value
		}
	}
	return &expected
}

// together lets all who ask about one node share a read. Every pass does when a node joins.
func together[V any](ctx context.Context, flights *singleflight.Group, key string, read func(context.Context) (V, error)) (value V, _ error) {
	// Nobody waits behind a drift check.
	flight := flights.DoChan(fmt.Sprint(key, "/", calls.IsBackground(ctx)), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		return read(ctx)
	})
	select {
	case result := <-flight:
		return result.Val.(V), result.Err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}
