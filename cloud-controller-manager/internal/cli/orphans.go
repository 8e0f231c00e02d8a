package cli

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/orphans"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
)

type orphansCommand struct {
	commonFlags
	minAge      time.Duration
	delete, yes bool
}

// orphansReport is the JSON document.
type orphansReport struct {
	Cluster string        `json:"cluster"`
	Orphans []orphanEntry `json:"orphans"`
}

type orphanEntry struct {
	orphans.Orphan
	Deleted bool `json:"deleted,omitempty"`
	// Error is why --delete left it, or part of it.
	Error string `json:"error,omitempty"`
}

// remaining are those that are neither spared nor deleted.
func (r orphansReport) remaining() (entries []*orphanEntry) {
	for i := range r.Orphans {
		if entry := &r.Orphans[i]; entry.Spared == "" && !entry.Deleted {
			entries = append(entries, entry)
		}
	}
	return entries
}

func newOrphansCommand() *cobra.Command {
	var c orphansCommand
	command := &cobra.Command{
		Use:   "orphans",
		Short: "List or delete what Fairlead made for Services that are gone",
		Long: "List the cloud resources that Fairlead made for this cluster and that no Service of any class claims.\n" +
			"Also list the load balancers that were released and still cost money. Those are never deleted, and do not count.\n" +
			"Exits with 0 if none remain, 1 if some do, and 2 on an error.",
		Example: "  fairlead orphans\n  fairlead orphans --delete --min-age=24h",
		Args:    cobra.NoArgs,
		RunE:    c.run,
	}
	flags := command.Flags()
	flags.DurationVar(&c.minAge, "min-age", orphans.DefaultMinAge, "Spare what was created less than this long ago. 0 also includes what cannot be dated.")
	flags.BoolVar(&c.delete, "delete", false, "Delete the orphans, after asking.")
	flags.BoolVar(&c.yes, "yes", false, "With --delete, do not ask.")
	c.register(command)
	return command
}

func (c *orphansCommand) run(command *cobra.Command, _ []string) error {
	switch {
	case c.minAge < 0:
		return fmt.Errorf("--min-age is %s: want a duration of 0 or more", c.minAge)
	case c.yes && !c.delete:
		return errors.New("--yes has no effect without --delete")
	case c.delete && !c.yes && !terminal.Is(command.InOrStdin()):
		return errors.New("--delete asks first, and there is no terminal to ask on; add --yes to delete without asking")
	}
	allowed := calls.ReadOnly
	if c.delete {
		allowed = calls.ReadWrite
	}
	s, err := c.open(command.Context(), allowed)
	if err != nil {
		return err
	}
	finder := orphans.Finder{Cluster: s.Config, Inventory: s.account.Inventory(s.ClusterID), MinAge: c.minAge}
	progress := terminal.StartProgress(command.ErrOrStderr(), "Looking for orphans", 0)
	found, err := findOrphans(command, finder)
	if progress.Stop(); err != nil {
		return err
	}
	report := orphansReport{Cluster: s.ClusterID, Orphans: make([]orphanEntry, len(found))}
	for i, orphan := range found {
		report.Orphans[i].Orphan = orphan
	}

	if c.delete && len(report.remaining()) > 0 {
		if err := c.confirm(command, report); err != nil {
			return err
		}
		deleteOrphans(command, finder, report.remaining())
	}
	switch err := printResult(command, c.output, report, c.print); {
	case err != nil, len(report.remaining()) == 0:
		return err
	case c.delete:
		return exitFailure
	default:
		return exitFindings
	}
}

// findOrphans does without the certificates where it may not list them, or cannot reach their API.
func findOrphans(command *cobra.Command, finder orphans.Finder) ([]orphans.Orphan, error) {
	found, err := finder.Find(command.Context())
	if err != nil {
		return nil, err
	}
	released, err := finder.Released(command.Context())
	if err != nil {
		// They count in no exit status, so neither does a failure to read them.
		fmt.Fprintln(command.ErrOrStderr(), terminal.Escape("Not every released load balancer was checked: "+strings.ReplaceAll(err.Error(), "\n", "; ")))
	}
	found = append(found, released...)
	uploads, err := finder.Certificates(command.Context())
	if err != nil {
		out := terminal.NewPrinter(command.ErrOrStderr())
		out.Line(terminal.Plain.Textf("Certificates from Secrets were not checked: %v", err))
		return found, out.Flush()
	}
	return append(found, uploads...), nil
}

// confirm asks on standard error, which leaves standard output to the result.
func (c *orphansCommand) confirm(command *cobra.Command, report orphansReport) error {
	if c.yes {
		return nil
	}
	out := terminal.NewPrinter(command.ErrOrStderr())
	printOrphanTable(out, report)
	out.Line()
	count := counted(len(report.remaining()), "orphan")
	out.Line(terminal.Bold.Textf("Delete %s of cluster %q? Their addresses will be lost. Type yes to go on.", count, report.Cluster))
	if err := out.Flush(); err != nil {
		return err
	}
	if answer, err := bufio.NewReader(command.InOrStdin()).ReadString('\n'); err != nil || !strings.EqualFold(strings.TrimSpace(answer), "yes") {
		return errors.New("the answer was not yes, so nothing was deleted")
	}
	return nil
}

func deleteOrphans(command *cobra.Command, finder orphans.Finder, entries []*orphanEntry) {
	progress := terminal.StartProgress(command.ErrOrStderr(), "Deleting", len(entries))
	defer progress.Stop()
	agreed := make([]orphans.Orphan, len(entries))
	for i, entry := range entries {
		agreed[i] = entry.Orphan
	}
	finder.Remove(command.Context(), agreed, func(i int, err error) {
		if entries[i].Deleted = err == nil; err != nil {
			entries[i].Error = strings.ReplaceAll(err.Error(), "\n", "; ")
		}
		progress.Advance()
	})
}

func (c *orphansCommand) print(out *terminal.Printer, report orphansReport) {
	if len(report.Orphans) == 0 {
		out.Line(terminal.Plain.Textf("Cluster %q has no orphans.", report.Cluster))
		return
	}
	printOrphanTable(out, report)
	out.Line()
	deleted, remaining := 0, report.remaining()
	for _, entry := range report.Orphans {
		if entry.Deleted {
			deleted++
		} else if entry.Error != "" {
			out.Line(terminal.Red.Textf("%s: ", entry.Describe()), terminal.Plain.Text(entry.Error))
		}
	}
	spared := len(report.Orphans) - deleted - len(remaining)
	switch {
	case c.delete:
		out.Line(terminal.Plain.Textf("Deleted %s; %d failed, %d spared.", counted(deleted, "orphan"), len(remaining), spared))
	case len(remaining) > 0:
		out.Line(terminal.Plain.Textf("Found %s; %d more spared. To delete, add --delete.", counted(len(remaining), "orphan"), spared))
	default:
		out.Line(terminal.Plain.Textf("Nothing to delete; %d spared.", spared))
	}
	if slices.ContainsFunc(report.Orphans, func(entry orphanEntry) bool { return entry.Spared == orphans.Released }) {
		out.Line(terminal.Plain.Text("A released load balancer still costs money. Give its ID to a Service to adopt it, or delete it in the cloud."))
	}
}

func printOrphanTable(out *terminal.Printer, report orphansReport) {
	var rows [][]terminal.Span
	for _, entry := range report.Orphans {
		age := "unknown"
		if !entry.CreatedAt.IsZero() {
			age = duration.HumanDuration(max(0, time.Since(entry.CreatedAt)))
		}
		first := []terminal.Span{terminal.Plain.Text(entry.Describe()), terminal.Plain.Text(age), orphanState(entry)}
		for _, resource := range entry.Resources {
			rows = append(rows, append(first, terminal.Plain.Text(strings.ReplaceAll(string(resource.Kind), "_", " ")),
				terminal.Plain.Text(resource.Name), terminal.Plain.Text(strings.Join(resource.Addresses, ","))))
			first = make([]terminal.Span, len(first))
		}
	}
	out.Table([]string{"MADE FOR", "AGE", "STATE", "KIND", "NAME", "ADDRESS"}, rows)
}

var sparedBecause = map[orphans.Exemption]string{
	orphans.Retained:         "retained",
	orphans.Released:         "released",
	orphans.ServesOthers:     "serves another cluster",
	orphans.CertificateInUse: "a load balancer has it",
	orphans.HasConsumers:     "has consumers",
	orphans.TooYoung:         "under --min-age",
	orphans.AgeUnknown:       "needs --min-age=0",
}

func orphanState(entry orphanEntry) terminal.Span {
	switch {
	case entry.Deleted:
		return terminal.Green.Text("deleted")
	case entry.Error != "":
		return terminal.Red.Text("failed")
	case entry.Spared != "":
		return terminal.Faint.Text("spared: " + sparedBecause[entry.Spared])
	default:
		return terminal.Yellow.Text("orphaned")
	}
}
