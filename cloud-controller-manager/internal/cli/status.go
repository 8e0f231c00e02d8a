package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

type statusCommand struct {
	commonFlags
	selection selection
}

func newStatusCommand() *cobra.Command {
	var status statusCommand
	command := &cobra.Command{
		Use:   "status [SERVICE...]",
		Short: "Show each Service's load balancer, targets, firewall state and last error",
		Long: `Status shows each Service's load balancer, address, targets and firewall rules
as the cloud has them now, whether each port can take traffic, and the last error
that the controller reported. If the cloud cannot be reached, it still shows what
the cluster knows.

It exits with 0 if all is well, 1 if a Service needs attention, and 2 on errors.`,
		Example: `  # Every Service
  fairlead status

  # One namespace, for a script
  fairlead status -n shop -o json`,
		RunE: status.run,
	}
	status.selection.register(command)
	status.register(command)
	return command
}

func (c *statusCommand) run(command *cobra.Command, names []string) error {
	ctx := command.Context()
	c.selection.names = names
	options, err := c.options()
	if err != nil {
		return err
	}
	cluster, err := c.cluster(calls.ReadOnly)
	if err != nil {
		return err
	}

	var result statusResult
	var s *session
	account, cloudErr := c.cloud.Connect(ctx, calls.ReadOnly)
	if cloudErr == nil {
		if s, err = newSession(ctx, cluster, account, options); err != nil {
			return err
		}
		cloudErr = c.checkClusterID(s)
	}
	if cloudErr != nil {
		cloudErr = fmt.Errorf("the cloud was not read: %w", cloudErr)
		result, err = c.fromClusterAlone(ctx, cluster, options)
	} else {
		result, err = c.fromCloud(command, s, cluster)
	}
	if err == nil {
		err = printResult(command, c.output, result, printStatus)
	}
	if cloudErr == nil && slices.ContainsFunc(result.Services, func(s serviceStatus) bool { return s.State == stateUnknown }) {
		cloudErr = errors.New("some load balancers could not be read")
	}
	if err = errors.Join(cloudErr, err); err == nil && slices.ContainsFunc(result.Services, func(s serviceStatus) bool { return !s.OK }) {
		return exitFindings
	}
	return err
}

// served returns the selected Services that are Fairlead's. Naming another is an error.
func (c *statusCommand) served(lister corelisters.ServiceLister, scope reconcile.Scope, holds func(*v1.Service) bool) ([]*serviceEntry, error) {
	selected, err := c.selection.among(liveEntries(allIn(lister)))
	foreign := func(e *serviceEntry) bool { return !scope.Serves(e.Service) && !holds(e.Service) }
	served := slices.DeleteFunc(slices.Clone(selected), foreign)
	for _, name := range c.selection.names {
		named := func(e *serviceEntry) bool { return e.isNamed(name) }
		if i := slices.IndexFunc(selected, named); i >= 0 && !slices.ContainsFunc(served, named) {
			service := selected[i].Service
			err = errors.Join(err, fmt.Errorf("%s/%s is not Fairlead's: %s", service.Namespace, service.Name, whyNotServed(scope, service)))
		}
	}
	return served, err
}

func (c *statusCommand) fromCloud(command *cobra.Command, s *session, cluster cluster) (statusResult, error) {
	entries, err := c.served(s.Services, s.Scope, s.Holds)
	if err != nil {
		return statusResult{}, err
	}
	s.dryRun(command, entries)
	result := c.resultFor(command.Context(), cluster, entries)
	result.addServing(command.Context(), s, c.selection.namespace, entries)
	for i, e := range entries {
		result.Services[i].observe(e.run, s.Cloud.Conventions().TellsHealth)
	}
	return result, nil
}

func (c *statusCommand) fromClusterAlone(ctx context.Context, cluster cluster, options wiring.Options) (statusResult, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	store, err := snapshot(ctx, cluster.client.CoreV1().Services(metav1.NamespaceAll).List)
	if err != nil {
		return statusResult{}, fmt.Errorf("list the Services: %w", err)
	}
	entries, err := c.served(corelisters.NewServiceLister(store), options.Scope, func(*v1.Service) bool { return false })
	return c.resultFor(ctx, cluster, entries), err
}

// resultFor holds what the cluster knows.
func (c *statusCommand) resultFor(ctx context.Context, cluster cluster, entries []*serviceEntry) statusResult {
	warnings := lastWarnings(ctx, cluster, c.selection.namespace)
	result := statusResult{Services: make([]serviceStatus, len(entries))}
	for i, e := range entries {
		result.Services[i] = statusOf(e.Service, warnings[e.Service.UID])
	}
	return result
}
