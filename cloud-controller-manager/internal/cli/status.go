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
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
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
as the cloud has them now, and the last error that the controller reported. If
the cloud cannot be reached, it still shows what the cluster knows.

It exits with 0 if all is well, 1 if a Service needs attention, and 2 on errors.`,
		Example: `  # Every Service
  fairlead status --cloud-provider=aws --cloud-config=cloud.conf

  # One namespace, for a script
  fairlead status --cloud-provider=digitalocean -n shop -o json`,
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
	account, cloudErr := c.cloud.Connect(ctx, calls.ReadOnly)
	if cloudErr != nil {
		cloudErr = fmt.Errorf("the cloud was not read: %w", cloudErr)
		result, err = c.fromClusterAlone(ctx, cluster, options)
	} else {
		var s *session
		if s, err = newSession(ctx, cluster, account, options); err == nil {
			result, err = c.fromCloud(command, s, cluster)
		}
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
func (c *statusCommand) served(lister corelisters.ServiceLister, scope converge.Scope, holds func(*v1.Service) bool) ([]*v1.Service, error) {
	selected, err := c.selection.among(allIn(lister))
	foreign := func(service *v1.Service) bool { return !scope.Serves(service) && !holds(service) }
	served := slices.DeleteFunc(slices.Clone(selected), foreign)
	for _, name := range c.selection.names {
		named := func(service *v1.Service) bool { return isNamed(service, name) }
		if i := slices.IndexFunc(selected, named); i >= 0 && !slices.ContainsFunc(served, named) {
			err = errors.Join(err, fmt.Errorf("%s/%s is not Fairlead's: %s", selected[i].Namespace, selected[i].Name, whyNotServed(scope, selected[i])))
		}
	}
	return served, err
}

func (c *statusCommand) fromCloud(command *cobra.Command, s *session, cluster cluster) (statusResult, error) {
	services, err := c.served(s.Services, s.Scope, s.Holds)
	if err != nil {
		return statusResult{}, err
	}
	subjects := make([]converge.Subject, len(services))
	for i, service := range services {
		subjects[i] = converge.Subject{Service: service, Live: service}
	}
	forecasts, _ := s.forecast(command, subjects)

	result := c.resultFor(command.Context(), cluster, services)
	for i, forecast := range forecasts {
		result.Services[i].observe(forecast, s.Cloud.Conventions().TellsHealth)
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
	services, err := c.served(corelisters.NewServiceLister(store), options.Scope, func(*v1.Service) bool { return false })
	return c.resultFor(ctx, cluster, services), err
}

// resultFor holds what the cluster knows.
func (c *statusCommand) resultFor(ctx context.Context, cluster cluster, services []*v1.Service) statusResult {
	warnings := lastWarnings(ctx, cluster, c.selection.namespace)
	result := statusResult{Services: make([]serviceStatus, len(services))}
	for i, service := range services {
		result.Services[i] = statusOf(service, warnings[service.UID])
	}
	return result
}
