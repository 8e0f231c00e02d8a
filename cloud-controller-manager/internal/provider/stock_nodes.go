package provider

import (
	"time"

	v1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// anyNode is the name under which the stock service controller hears of every node.
// It queues node events by name, and for each compares all nodes for all Services.
// Under one name its queue merges them, so that a start or a scale-up costs a few
// such rounds instead of one for each node.
const anyNode = "any"

// mergedNodes changes only the events: its lister is the real one.
type mergedNodes struct{ coreinformers.NodeInformer }

func (n mergedNodes) Informer() cache.SharedIndexInformer {
	return mergedEvents{n.NodeInformer.Informer()}
}

type mergedEvents struct{ cache.SharedIndexInformer }

func (e mergedEvents) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return e.SharedIndexInformer.AddEventHandlerWithResyncPeriod(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { handler.OnAdd(nameless(added), false) },
		UpdateFunc: func(before, after any) { handler.OnUpdate(nameless(before), nameless(after)) },
		DeleteFunc: func(deleted any) { handler.OnDelete(nameless(deleted)) },
	}, period)
}

// nameless returns a shallow copy of a node, or an empty node for a tombstone.
func nameless(object any) *v1.Node {
	var copied v1.Node
	if node, ok := object.(*v1.Node); ok {
		copied = *node
	}
	copied.Name = anyNode
	return &copied
}
