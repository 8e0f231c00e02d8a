package ccm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	servicecontroller "k8s.io/cloud-provider/controllers/service"
)

func TestTheStockControllerForgetsTheNodesOfDeletedServices(t *testing.T) {
	nodes, err := syncedNodesOf(&servicecontroller.Controller{})
	require.NoError(t, err)
	*nodes.byService = map[string][]*v1.Node{"shop/web": nil, "shop/gone": nil}
	services := cache.NewStore(cache.MetaNamespaceKeyFunc)
	require.NoError(t, services.Add(&v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}))

	nodes.prune(services)
	assert.Equal(t, map[string][]*v1.Node{"shop/web": nil}, *nodes.byService)
}
