package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/certificates"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/doctor"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

const (
	doctorTimeout = 5 * time.Minute
	reachTimeout  = 20 * time.Second

	defaultServiceAccount = "kube-system/fairlead"
)

type doctorCommand struct {
	commonFlags
	serviceAccount string
}

// doctorReport is the JSON document.
type doctorReport struct {
	Findings []doctor.Finding `json:"findings"`
}

func newDoctorCommand() *cobra.Command {
	var c doctorCommand
	c.installed.thorough = true
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the cloud account and the cluster, and say how to fix them",
		Long: "Check credentials, permissions, RBAC, cluster identity, subnets, quotas and competing controllers,\n" +
			"and whether the installed controller runs. Changes nothing.\n" +
			"On AWS, also list what leaving the AWS Load Balancer Controller would abandon.\n" +
			"The cloud is checked with the credentials in this environment, so give it the controller's.\n" +
			"Exits with 1 if a check fails, and with 0 otherwise.",
		Example: "  # The installed controller\n  fairlead doctor\n\n  # Before the first install\n  fairlead doctor --cloud-provider=aws --cloud-config=cloud.conf",
		Args:    cobra.NoArgs,
		RunE:    c.run,
	}
	command.Flags().StringVar(&c.serviceAccount, "service-account", "",
		"The controller's ServiceAccount, as NAMESPACE/NAME. The default is the installed controller's, or else "+defaultServiceAccount+".")
	c.register(command)
	return command
}

func (c *doctorCommand) run(command *cobra.Command, _ []string) error {
	c.serviceAccount = cmp.Or(c.serviceAccount, c.installed.ServiceAccount, defaultServiceAccount)
	namespace, name, _ := strings.Cut(c.serviceAccount, "/")
	if namespace == "" || name == "" || strings.ContainsAny(namespace+name, "/:") {
		return fmt.Errorf("--service-account is %q: want NAMESPACE/NAME", c.serviceAccount)
	}
	options, err := c.options()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(command.Context(), doctorTimeout)
	defer cancel()
	progress := terminal.StartProgress(command.ErrOrStderr(), "Checking", 0)
	findings := c.examine(ctx, options, types.NamespacedName{Namespace: namespace, Name: name})
	progress.Stop()

	for _, check := range doctor.Checks {
		if !slices.ContainsFunc(findings, func(finding doctor.Finding) bool { return finding.Check == check }) {
			findings = append(findings, check.Skip("Not checked").Fix("Deal with the credentials first"))
		}
	}
	doctor.Sort(findings)
	if err := printResult(command, c.output, doctorReport{findings}, printFindings); err != nil {
		return err
	}
	if slices.ContainsFunc(findings, func(finding doctor.Finding) bool { return finding.Status == doctor.Failed }) {
		return exitFindings
	}
	return nil
}

// examine checks whichever of the cloud and the cluster it can reach.
func (c *doctorCommand) examine(ctx context.Context, options wiring.Options, serviceAccount types.NamespacedName) (findings []doctor.Finding) {
	account, cloudErr := c.cloud.Connect(ctx, calls.ReadOnly)
	if cloudErr != nil {
		findings = append(findings, doctor.Credentials.Fail("The controller would not start: %v", cloudErr).
			Fix("Correct that. This command needs cloud credentials of its own, and before the first install also the controller's cloud flags and variables"))
	}
	var subject doctor.Cluster
	if cluster, err := c.reachCluster(ctx); err != nil {
		findings = append(findings, doctor.Credentials.Fail("Cannot use the cluster: %v", err).Fix("Give --kubeconfig and --context as you would to kubectl"))
	} else {
		running := make(chan []doctor.Finding, 1)
		go func() { running <- c.installed.checkController(ctx, cluster) }()
		defer func() { findings = append(findings, <-running...) }()
		onAWS := c.cloud.Name() == wiring.AWS
		abandoned, evidence := c.assessMigration(ctx, cluster, options)
		if evidence.HasTrace() && len(abandoned) == 0 {
			abandoned = append(abandoned, doctor.Migration.Pass("Leaving the AWS Load Balancer Controller would abandon nothing"))
		}
		features := doctor.Features{
			Nodes: options.Nodes, FirewallRules: options.FirewallRules, Bindings: options.Bindings && onAWS, PodTargets: onAWS,
			BesideLBC: evidence.DefinesBindings, LBCBindings: options.LBCBindings && onAWS, TLSSecrets: namedSecrets(ctx, cluster, options),
		}
		findings = slices.Concat(findings, []doctor.Finding{doctor.Credentials.Pass("The API server at %s accepts the kubeconfig", cluster.config.Host)},
			doctor.CheckRBAC(ctx, cluster.client, serviceAccount, features), doctor.CheckCompetitors(ctx, cluster.client, options.Scope, features), abandoned)
		if cloudErr == nil {
			var identity []doctor.Finding
			subject, identity = identify(ctx, cluster, account, options)
			findings = append(findings, identity...)
		}
	}
	if cloudErr == nil {
		findings = append(findings, account.Examine(ctx, subject)...)
	}
	return findings
}

// namedSecrets leaves a failure to list the Services to the other checks.
func namedSecrets(ctx context.Context, c cluster, options wiring.Options) (secrets []types.NamespacedName) {
	store, _ := snapshot(ctx, c.client.CoreV1().Services(metav1.NamespaceAll).List)
	for _, service := range allIn(corelisters.NewServiceLister(store)) {
		for _, secret := range certificates.SecretsIn(service, annotations.NewReader(service.Annotations)) {
			if options.Scope.Wants(service) && !slices.Contains(secrets, secret) {
				secrets = append(secrets, secret)
			}
		}
	}
	return secrets
}

func (c *doctorCommand) reachCluster(ctx context.Context) (cluster, error) {
	found, err := c.cluster(calls.ReadOnly)
	if err != nil {
		return found, err
	}
	// Unlike /version, this is not for anonymous users.
	return found, found.client.Discovery().RESTClient().Get().AbsPath("/api").Timeout(reachTimeout).Do(ctx).Error()
}

func identify(ctx context.Context, c cluster, account cloud.Account, options wiring.Options) (doctor.Cluster, []doctor.Finding) {
	s, err := newSession(ctx, c, account, options)
	if err != nil {
		return doctor.Cluster{}, []doctor.Finding{doctor.Identity.Unreadable("the cluster", err)}
	}
	waiting := slices.DeleteFunc(allIn(s.Services), func(service *v1.Service) bool {
		_, claimed := s.Records.By(service.UID)
		adopting := service.Annotations[s.Cloud.Conventions().ID.Name()] != ""
		return !s.Wants(service) || claimed || adopting || len(service.Status.LoadBalancer.Ingress) > 0
	})
	subject := doctor.Cluster{ID: s.ClusterID, Nodes: s.Machines.View(ctx), Waiting: len(waiting)}
	return subject, doctor.CheckIdentity(ctx, subject, account.Profile().ClusterID != "", s.Records, account)
}

var statusStyles = map[doctor.Status]terminal.Style{doctor.OK: terminal.Green, doctor.Warning: terminal.Yellow, doctor.Failed: terminal.Red, doctor.Unchecked: terminal.Faint}

func printFindings(out *terminal.Printer, report doctorReport) {
	counts := map[doctor.Status]int{}
	var rows [][]terminal.Span
	for _, finding := range report.Findings {
		counts[finding.Status]++
		rows = append(rows, []terminal.Span{terminal.Plain.Text(string(finding.Check)), statusStyles[finding.Status].Text(string(finding.Status)), terminal.Plain.Text(finding.Message)})
		if finding.Fix != "" {
			rows = append(rows, []terminal.Span{{}, {}, terminal.Plain.Text("Fix: " + finding.Fix)})
		}
	}
	out.Table([]string{"CHECK", "RESULT", "FINDING"}, rows)
	out.Line()
	out.Line(terminal.Plain.Textf("%d ok, %d with a warning, %d failed, %d unchecked.", counts[doctor.OK], counts[doctor.Warning], counts[doctor.Failed], counts[doctor.Unchecked]))
}
