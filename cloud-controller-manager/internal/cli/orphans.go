package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/orphans"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
)

type orphansFlags struct {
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
	var f orphansFlags
	command := &cobra.Command{
		Use:   "orphans",
		Short: "List or delete what Fairlead made for Services that are gone",
		Long: "List the cloud resources that Fairlead made for this cluster and that no Service of any class claims.\n" +
			"Exits with 0 if none remain, 1 if some do, and 2 on an error.",
		Example: "  fairlead orphans\n  fairlead orphans --delete --min-age=24h",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	flags := command.Flags()
	flags.DurationVar(&f.minAge, "min-age", orphans.DefaultMinAge, "Spare what was created less than this long ago. 0 also includes what cannot be dated.")
	flags.BoolVar(&f.delete, "delete", false, "Delete the orphans, after asking.")
	flags.BoolVar(&f.yes, "yes", false, "With --delete, do not ask.")
	f.register(command)
	return command
}

func (f *orphansFlags) check(command *cobra.Command) error {
	switch {
	case f.minAge < 0:
		return fmt.Errorf("--min-age is %s: want a duration of 0 or more", f.minAge)
	case f.yes && !f.delete:
		return errors.New("--yes has no effect without --delete")
	case f.delete && !f.yes && !terminal.Is(command.InOrStdin()):
		return errors.New("--delete asks first, and there is no terminal to ask on; add --yes to delete without asking")
	default:
		return nil
	}
}

func (f *orphansFlags) run(command *cobra.Command) error {
	if err := f.check(command); err != nil {
		return err
	}
	allowed := calls.ReadOnly
	if f.delete {
		allowed = calls.ReadWrite
	}
	s, err := f.open(command.Context(), allowed)
	if err != nil {
		return err
	}
	finder := orphans.Finder{Cluster: s.Config, Inventory: s.account.Inventory(s.ClusterID), MinAge: f.minAge}
	progress := terminal.StartProgress(command.ErrOrStderr(), "Looking for orphans", 0)
	found, err := finder.Find(command.Context())
	if progress.Stop(); err != nil {
		return err
	}
	report := orphansReport{Cluster: s.ClusterID, Orphans: make([]orphanEntry, len(found))}
	for i, orphan := range found {
		report.Orphans[i].Orphan = orphan
	}

	if f.delete && len(report.remaining()) > 0 {
		if err := f.confirm(command, report); err != nil {
			return err
		}
		deleteOrphans(command, finder, report.remaining())
	}
	switch err := printResult(command, f.output, report, f.print); {
	case err != nil, len(report.remaining()) == 0:
		return err
	case f.delete:
		return exitFailure
	default:
		return exitFindings
	}
}

// confirm asks on standard error, which leaves standard output to the result.
func (f *orphansFlags) confirm(command *cobra.Command, report orphansReport) error {
	if f.yes {
		return nil
	}
	out := terminal.NewPrinter(command.ErrOrStderr())
	printOrphanTable(out, report)
	out.Line()
	out.Line(terminal.Bold.Textf("Delete %s of cluster %q? Their addresses will be lost. Type yes to go on.", countOrphans(len(report.remaining())), report.Cluster))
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
