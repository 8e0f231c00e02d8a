package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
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
	for i, e := range entries {
		result.Services[i].observe(e.run, s.Cloud.Conventions().TellsHealth)
	}
	result.addCertificates(command.Context(), s.Certificates.Cloud, entries)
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

var stateStyles = map[serviceState]terminal.Style{
	stateReady: terminal.Green, stateReplacing: terminal.Green, stateDisowned: terminal.Faint,
	stateDegraded: terminal.Red, stateUnserved: terminal.Red, stateUnhealthy: terminal.Red,
}

var firewallStyles = map[firewallState]terminal.Style{firewallOutOfSync: terminal.Yellow, firewallFailed: terminal.Red, firewallUnknown: terminal.Faint}

var absent = terminal.Faint.Text("-")

// printStatus keeps errors to their reasons in the table, and gives them in full below it.
func printStatus(out *terminal.Printer, result statusResult) {
	if len(result.Services) == 0 {
		out.Line(terminal.Plain.Text("Found no Service that is Fairlead's to serve."))
		return
	}
	var rows [][]terminal.Span
	for _, s := range result.Services {
		rows = append(rows, []terminal.Span{
			terminal.Plain.Text(s.Namespace + "/" + s.Name), cmp.Or(stateStyles[s.State], terminal.Yellow).Text(string(s.State)),
			s.loadBalancerCell(), s.addressCell(), s.targetsCell(), firewallStyles[s.Firewall].Text(string(s.Firewall)), s.errorCell(),
		})
	}
	header := []string{"SERVICE", "STATE", "LOAD BALANCER", "ADDRESS", "TARGETS", "FIREWALL", "LAST ERROR"}
	if slices.ContainsFunc(result.Services, func(s serviceStatus) bool { return s.Group != "" }) {
		column := slices.Index(header, "LOAD BALANCER")
		header = slices.Insert(header, column, "GROUP")
		for i, s := range result.Services {
			rows[i] = slices.Insert(rows[i], column, s.groupCell())
		}
	}
	out.Table(header, rows)
	for _, s := range result.Services {
		if s.Replacement != nil {
			out.Line()
			out.Line(terminal.Bold.Text(s.Namespace+"/"+s.Name+": "), terminal.Plain.Text(s.Replacement.String()))
		}
		for i, certificate := range s.Certificates {
			if i == 0 {
				out.Line()
			}
			out.Line(terminal.Bold.Text(s.Namespace+"/"+s.Name+": "), terminal.Plain.Text(certificate.String()))
		}
		for _, addon := range s.Addons {
			out.Line()
			out.Line(terminal.Bold.Text(s.Namespace+"/"+s.Name+": "), terminal.Plain.Text(addon.Message))
		}
		if s.LastError != nil {
			out.Line()
			out.Line(terminal.Bold.Text(s.Namespace+"/"+s.Name+": "), terminal.Plain.Text(s.LastError.Message))
		}
	}
}

func (s *serviceStatus) groupCell() terminal.Span {
	if s.Group == "" {
		return absent
	}
	return terminal.Plain.Text(s.Group)
}

func (s *serviceStatus) loadBalancerCell() terminal.Span {
	if s.LoadBalancer == nil {
		return absent
	}
	return terminal.Plain.Text(cmp.Or(s.LoadBalancer.Name, s.LoadBalancer.ID))
}

func (s *serviceStatus) addressCell() terminal.Span {
	if len(s.Addresses) == 0 {
		return absent
	}
	return terminal.Plain.Text(s.Addresses[0])
}

func (s *serviceStatus) targetsCell() terminal.Span {
	t := s.Targets
	if t == nil {
		return absent
	}
	text, style := fmt.Sprintf("%d/%d", t.Registered, t.Wanted), terminal.Plain
	if t.Healthy != nil {
		text += fmt.Sprintf(", %d healthy", *t.Healthy)
	}
	if t.Registered != t.Wanted {
		style = terminal.Yellow
	}
	return style.Text(text)
}

func (s *serviceStatus) errorCell() terminal.Span {
	switch e := s.LastError; {
	case e == nil:
		return absent
	case e.Time.IsZero():
		return terminal.Red.Text(string(e.Reason))
	default:
		return terminal.Red.Textf("%s (%s)", e.Reason, duration.HumanDuration(time.Since(e.Time)))
	}
}
