package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/trace"
)

type traceCommand struct {
	commonFlags
	namespace, from string
}

func newTraceCommand() *cobra.Command {
	var c traceCommand
	command := &cobra.Command{
		Use:   "trace [NAMESPACE/]SERVICE",
		Short: "Follow a Service's traffic from client to pod, and show where it stops",
		Long: `Trace follows each port of a Service from client to pod, through what the cloud
and the cluster hold now. It marks the first broken hop, says how to fix it, and
lists what it could not check. It sends no traffic, and writes nothing.

It exits with 0 if no hop is broken, 1 if one is, and 2 on errors.`,
		Example: `  # Why does nothing answer?
  fairlead trace shop/web

  # Is this client let in?
  fairlead trace web -n shop --from 198.51.100.7`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one Service, as NAME or NAMESPACE/NAME")
			}
			return nil
		},
		RunE: c.run,
	}
	command.Flags().StringVarP(&c.namespace, "namespace", "n", "", "The Service's namespace. The default is that of the kubeconfig's context.")
	command.Flags().StringVar(&c.from, "from", "", "A client's IP address, to check against the source ranges and the firewalls.")
	c.register(command)
	return command
}

func (c *traceCommand) run(command *cobra.Command, args []string) error {
	name, err := c.serviceName(args[0])
	if err != nil {
		return err
	}
	from, err := netip.ParseAddr(c.from)
	if err != nil && c.from != "" {
		return fmt.Errorf("--from %q: want one IP address, such as 198.51.100.7", c.from)
	}
	s, err := c.openToDiagnose(command.Context())
	if err != nil {
		return err
	}
	service, err := s.Services.Services(name.Namespace).Get(name.Name)
	if err != nil {
		return fmt.Errorf("there is no Service %q in namespace %q; name one as NAME or NAMESPACE/NAME", name.Name, name.Namespace)
	}
	if service.Spec.Type != v1.ServiceTypeLoadBalancer {
		return fmt.Errorf("%s has no load balancer to trace: its type is %s", name, service.Spec.Type)
	}
	homes, err := s.homesOf(command, service)
	if err != nil {
		return err
	}

	result, unreadErr := s.trace(command.Context(), service, homes, from.Unmap().WithZone(""))
	if err := cmp.Or(printResult(command, c.output, result, printTrace), unreadErr); err != nil {
		return err
	}
	if result.Broken {
		return exitFindings
	}
	return nil
}

// serviceName finds the namespace as kubectl does.
func (c *traceCommand) serviceName(arg string) (cache.ObjectName, error) {
	name, err := cache.ParseObjectName(arg)
	if err != nil || name.Name == "" {
		return name, fmt.Errorf("%q is no Service's name; name one as NAME or NAMESPACE/NAME", arg)
	}
	if name.Namespace != "" && c.namespace != "" && name.Namespace != c.namespace {
		return name, fmt.Errorf("%q and --namespace=%s name different namespaces; leave one out", arg, c.namespace)
	}
	ofContext, _, _ := c.kubeconfigLoader().Namespace() // Connecting names what is wrong with the file.
	name.Namespace = cmp.Or(name.Namespace, c.namespace, ofContext, metav1.NamespaceDefault)
	return name, nil
}

// trace also returns the errors of the load balancers that it could not read at all.
func (s *session) trace(ctx context.Context, service *v1.Service, homes []home, from netip.Addr) (_ traceResult, unread error) {
	ctx, cancel := context.WithTimeout(calls.WithSnapshot(ctx), readTimeout)
	defer cancel()
	client := s.cluster.client
	in := trace.Input{
		Service: service, Nodes: s.Machines.View(ctx), Services: allIn(s.Services), From: from, Now: time.Now(),
		Pods: readAll[v1.Pod](ctx, client.CoreV1().Pods(service.Namespace).List),
		Slices: readAll[discoveryv1.EndpointSlice](ctx, func(ctx context.Context, options metav1.ListOptions) (*discoveryv1.EndpointSliceList, error) {
			options.LabelSelector = discoveryv1.LabelServiceName + "=" + service.Name
			return client.DiscoveryV1().EndpointSlices(service.Namespace).List(ctx, options)
		}),
	}
	result := traceResult{Namespace: service.Namespace, Name: service.Name, From: from, Reported: reportedFaults(service)}
	for _, h := range homes {
		in.LoadBalancer, in.Unpublished = model.Read[*trace.LoadBalancer]{}, h.role != roleCurrent
		if h.id != "" {
			lb, err := s.account.Describe(ctx, h.id, service)
			if in.LoadBalancer.Err = calls.Ignore(err, calls.NotFound); err == nil {
				in.LoadBalancer.Value = &lb
			}
		}
		if err := in.LoadBalancer.Err; err != nil {
			unread = errors.Join(unread, fmt.Errorf("load balancer %s could not be read: %w", h.id, err))
		} else if in.LoadBalancer.Value == nil && in.Unpublished {
			continue // It is yet to be made, or its time is over.
		} else if in.LoadBalancer.Value == nil && len(model.Published(service)) > 0 && s.lacksAll(ctx, in.Nodes) {
			in.LoadBalancer.Err, unread = errOtherAccount, errors.Join(unread, errOtherAccount)
		}
		result.add(h, in.LoadBalancer.Value, trace.Judge(in))
	}
	return result, unread
}

var errOtherAccount = errors.New("neither the load balancer nor any node's machine is in this account; " +
	"check that the kubeconfig, the credentials and the region are of one cluster")

// lacksAll reports whether the account has none of the nodes' machines. What else it lacks then says nothing about the cluster.
func (s *session) lacksAll(ctx context.Context, nodes model.Nodes) bool {
	if len(nodes.All) == 0 {
		return false
	}
	found, err := s.account.Machines(ctx, nodes.MachineIDs())
	return err == nil && len(found) == 0
}

// readAll lists objects, in the order of their names.
func readAll[T any, L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error)) (all model.Read[[]T]) {
	store, err := snapshot(ctx, list)
	if all.Err = err; err == nil {
		for _, key := range slices.Sorted(slices.Values(store.ListKeys())) {
			object, _, _ := store.GetByKey(key) // Reading a cache cannot fail.
			all.Value = append(all.Value, *object.(*T))
		}
	}
	return all
}

// reportedFaults returns what the controller says keeps it from applying the Service. That often explains a broken hop.
func reportedFaults(service *v1.Service) (faults []string) {
	for _, c := range service.Status.Conditions {
		applying := c.Type == "LoadBalancerReady" || strings.HasSuffix(c.Type, "Synced")
		if fault := c.Reason + ": " + c.Message; applying && c.Status == metav1.ConditionFalse && !slices.Contains(faults, fault) {
			faults = append(faults, fault)
		}
	}
	return faults
}
