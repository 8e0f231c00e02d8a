// Package kubeproxy plays what runs on the sandbox's nodes: kube-proxy, and a
// web pod behind every Service.
package kubeproxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
)

// healthPort is where kube-proxy reports its own health.
const healthPort = 10256

// Proxy serves for every node of a cluster.
type Proxy struct {
	client   kubernetes.Interface
	services cache.Indexer
	web      *webServer
	stop     context.CancelFunc
	running  sync.WaitGroup
	follows  atomic.Bool

	mu        sync.RWMutex
	endpoints map[cache.ObjectName][]string
}

// Start returns once the existing Services are known, and follows them until
// ctx ends or Close is called.
func Start(ctx context.Context, client kubernetes.Interface) (*Proxy, error) {
	web, err := newWebServer()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	informer := coreinformers.NewServiceInformer(client, metav1.NamespaceAll, 0, cache.Indexers{byEntrance: entrances})
	p := &Proxy{client: client, services: informer.GetIndexer(), web: web, stop: stop, endpoints: map[cache.ObjectName][]string{}}
	p.running.Go(func() {
		defer web.close()
		informer.RunWithContext(ctx)
	})
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		p.Close()
		return nil, fmt.Errorf("listing Services: %w", context.Cause(ctx))
	}
	return p, nil
}

// Close stops following Services and cuts all connections.
func (p *Proxy) Close() {
	p.stop()
	p.running.Wait()
}

// SetLocalEndpoints says which nodes run a pod of a Service. Until then, all do.
func (p *Proxy) SetLocalEndpoints(namespace, service string, nodes ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endpoints[cache.NewObjectName(namespace, service)] = slices.Clone(nodes)
}

// Routes reports whether the nodes have caught up with this state of a Service.
func (p *Proxy) Routes(service *corev1.Service) bool {
	object, _, _ := p.services.Get(service) // Reading a cache cannot fail.
	known, ok := object.(*corev1.Service)
	return ok && known.UID == service.UID &&
		equality.Semantic.DeepEqual(known.Spec, service.Spec) && equality.Semantic.DeepEqual(known.Status.LoadBalancer, service.Status.LoadBalancer)
}

// Node returns the host to attach at the addresses of the named node.
func (p *Proxy) Node(name string) network.Host {
	return func(ctx context.Context, flow network.Flow) (net.Conn, error) {
		page := p.route(ctx, name, flow)
		if page == nil {
			return nil, network.Refused("port %d of node %s", flow.Port, name)
		}
		return p.web.connect(ctx, page)
	}
}

// NodeWithoutHealthPort is Node where kube-proxy's own health port is on loopback, or another program does its work.
func (p *Proxy) NodeWithoutHealthPort(name string) network.Host {
	return func(ctx context.Context, flow network.Flow) (net.Conn, error) {
		if flow.Port == healthPort {
			return nil, network.Refused("port %d of node %s", flow.Port, name)
		}
		return p.Node(name)(ctx, flow)
	}
}

// route returns what answers a flow on a node, or nil if nothing does.
func (p *Proxy) route(ctx context.Context, node string, flow network.Flow) page {
	if service := p.serviceAt(ingressKey(flow.To, protocolOf(flow), flow.Port), nodePortKey(protocolOf(flow), flow.Port)); service != nil {
		if !p.forwards(ctx, service, node, flow) {
			return nil
		}
		return func(string) (int, string) {
			return http.StatusOK, fmt.Sprintf("%s/%s on %s\n", service.Namespace, service.Name, node)
		}
	}
	if flow.UDP {
		return nil
	}
	if service := p.serviceAt(healthCheckKey(flow.Port)); service != nil {
		passes := p.passesCheck(ctx, service, node)
		return func(string) (int, string) {
			if !passes {
				return http.StatusServiceUnavailable, "no local endpoint\n"
			}
			return http.StatusOK, "ok\n"
		}
	}
	if flow.Port == healthPort {
		return ownHealth
	}
	return nil
}

func ownHealth(path string) (int, string) {
	if path != "/healthz" {
		return http.StatusNotFound, "not found\n"
	}
	return http.StatusOK, "ok\n"
}

// serviceAt returns the Service at the first of the entrances that has one.
func (p *Proxy) serviceAt(keys ...string) *corev1.Service {
	for _, key := range keys {
		if found, err := p.services.ByIndex(byEntrance, key); err == nil && len(found) > 0 {
			return found[0].(*corev1.Service)
		}
	}
	return nil
}

func (p *Proxy) hasEndpoint(service *corev1.Service, node string) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	nodes, set := p.endpoints[cache.MetaObjectToName(service)]
	return !set || slices.Contains(nodes, node)
}

// hasNoEndpoint is true of a Service whose connections every node refuses.
func (p *Proxy) hasNoEndpoint(service *corev1.Service) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	nodes, set := p.endpoints[cache.MetaObjectToName(service)]
	return set && len(nodes) == 0
}
