package cli

import (
	"context"
	"os"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/doctor"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/migration"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/migration/lbc"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

// assessMigration says what leaving the AWS Load Balancer Controller would abandon, and on what evidence.
func (f *commonFlags) assessMigration(ctx context.Context, c cluster, options wiring.Options) ([]doctor.Finding, migration.Cluster) {
	if f.cloud.Name() != wiring.AWS {
		return nil, migration.Cluster{}
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	evidence := migration.Read(ctx, c.client, c.custom)
	return migration.Assess(evidence, migration.Successor{Options: options, Flags: lbc.ParseFlags(append(f.installed.takenFlags(), os.Args[1:]...))}), evidence
}

func printMigration(out *terminal.Printer, findings []doctor.Finding) {
	out.Line(terminal.Bold.Text("Leaving the AWS Load Balancer Controller (LBC)"))
	for _, finding := range findings {
		out.Line(statusStyles[finding.Status].Textf("  %s (%s): ", finding.Status, finding.Topic), terminal.Plain.Text(finding.Message))
		if finding.Fix != "" {
			out.Line(terminal.Plain.Text("      Fix: " + finding.Fix))
		}
	}
	out.Line()
}
