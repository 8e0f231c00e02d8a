package ccm

import (
	"errors"
	"maps"
	"reflect"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	servicecontroller "k8s.io/cloud-provider/controllers/service"
)

const pruneInterval = 10 * time.Second

// syncedNodes is the stock controller's list of nodes for each Service. It never removes
// one, so every Service that has ever existed would hold on to the nodes of its time.
type syncedNodes struct {
	mu        *sync.Mutex
	byService *map[string][]*v1.Node
}

// syncedNodesOf reaches into the controller, which offers no other way. A test notices if its fields change.
func syncedNodesOf(stock *servicecontroller.Controller) (syncedNodes, error) {
	nodes := syncedNodes{privateField[sync.Mutex](stock, "lastSyncedNodesLock"), privateField[map[string][]*v1.Node](stock, "lastSyncedNodes")}
	if nodes.mu == nil || nodes.byService == nil {
		return syncedNodes{}, errors.New("the stock service controller's fields have changed")
	}
	return nodes, nil
}

// privateField returns nil unless the field exists and has that type.
func privateField[T any](pointer any, name string) *T {
	field := reflect.ValueOf(pointer).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(field.Addr().UnsafePointer())
}

// prune drops the lists of the Services that are gone.
func (n syncedNodes) prune(services cache.Store) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(*n.byService, func(key string, _ []*v1.Node) bool {
		_, exists, _ := services.GetByKey(key) // Reading a cache cannot fail.
		return !exists
	})
}
