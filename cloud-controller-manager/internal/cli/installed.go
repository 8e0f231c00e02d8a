package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/installation"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/terminal"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

// noInstallation is the value of --installation that takes nothing from the cluster.
const noInstallation = "none"

// installed is what a command knows of the installed controller.
type installed struct {
	// choice is --installation.
	choice string
	// thorough is for a command that needs the controller's workload even while it runs.
	thorough bool
	stderr   io.Writer

	// found are the installations in question, and Record what they have in common.
	found []installation.Installation
	installation.Record
	// unreadable is why there may be others.
	unreadable error
	taken      model.Settings
}

func (i *installed) say(format string, args ...any) {
	fmt.Fprintln(i.stderr, terminal.Escape(fmt.Sprintf(format, args...)))
}

func (i *installed) takenFlags() (args []string) {
	for _, setting := range i.taken {
		if setting.Kind == model.Flag {
			args = append(args, setting.String())
		}
	}
	return args
}

// inherit takes from the installed controller each setting that the command was not given, and says so.
func (f *commonFlags) inherit(command *cobra.Command) error {
	in := &f.installed
	in.stderr = command.ErrOrStderr()
	if offline, _ := command.Flags().GetBool("offline"); offline || in.choice == noInstallation {
		return nil
	}
	cluster, err := f.cluster(calls.ReadOnly)
	if err != nil {
		return nil // Each command reports that in its own way.
	}
	ctx, cancel := context.WithTimeout(command.Context(), reachTimeout)
	defer cancel()
	all, unreadable := installation.Find(ctx, cluster.client, in.thorough || in.choice != "")
	in.found, in.unreadable = installation.Current(all), unreadable
	if in.choice != "" {
		if in.found = slices.DeleteFunc(slices.Clone(all), func(i installation.Installation) bool { return i.Name != in.choice }); len(in.found) == 0 {
			return in.unknownChoice(all)
		}
	}

	const instead = "so only the flags and variables that you give apply"
	switch {
	case len(in.found) == 0 && unreadable != nil:
		in.say("Cannot look for an installed controller, %s: %v", instead, unreadable)
		return nil
	case len(in.found) == 0:
		if f.cloud.Provider == "" {
			in.say("Found no installed controller, %s.", instead)
		}
		return nil
	case len(in.found) > 1:
		in.say("The cluster has %d installations: %s. Only what they agree on applies; choose one with --installation=NAME.", len(in.found), describeAll(in.found))
	}
	common := installation.Common(in.found)
	if theirs := common.Settings.Value(model.Flag, wiring.ProviderFlag); f.cloud.Provider != "" && theirs != "" && theirs != f.cloud.Provider {
		in.say("The installed controller has --cloud-provider=%s, %s.", theirs, instead)
		return nil
	}
	in.Record = common
	return f.take(command.Flags())
}

func (i *installed) unknownChoice(all []installation.Installation) error {
	switch {
	case len(all) > 0:
		return fmt.Errorf("--installation is %q, but the cluster has: %s", i.choice, describeAll(all))
	case i.unreadable != nil:
		return fmt.Errorf("cannot look for the installation %q: %w", i.choice, i.unreadable)
	default:
		return fmt.Errorf("--installation is %q, but no controller is installed", i.choice)
	}
}

func describeAll(all []installation.Installation) string {
	described := make([]string, len(all))
	for n, i := range all {
		described[n] = i.Name + " (" + i.Source() + ")"
	}
	return strings.Join(described, ", ")
}

func (f *commonFlags) take(flags *pflag.FlagSet) error {
	in, stated := &f.installed, f.cloud.Stated()
	var overridden []string
	for _, setting := range in.Settings {
		switch given := stated.Value(setting.Kind, setting.Name); {
		case given == "" && (setting.Kind != model.Flag || !flags.Changed(setting.Name)):
			in.taken = append(in.taken, setting)
		case given != "" && given != setting.Value:
			// A variable may have been left in the shell for something else.
			overridden = append(overridden, fmt.Sprintf("%s=%s in place of %s", setting.Name, given, setting.Value))
		}
	}
	in.tell(wiring.ClusterIDIn(stated), overridden)
	for _, setting := range in.taken {
		if setting.Kind != model.Flag {
			continue
		}
		if err := flags.Set(setting.Name, setting.Value); err != nil {
			return fmt.Errorf("the installed controller has %w; give that flag yourself, or --installation=%s", err, noInstallation)
		}
	}
	f.cloud.Inherit(in.taken)
	return nil
}

// source names the object only if it is not the usual one, a running controller's Lease.
func (i *installed) source() string {
	switch only := i.found[0]; {
	case len(i.found) > 1:
		return "the installed controllers"
	case only.FromWorkload:
		return only.Source()
	case !only.SeemsToRun():
		return "the installed controller, last seen " + duration.HumanDuration(time.Since(only.Renewed())) + " ago"
	default:
		return "the installed controller"
	}
}

// summary names the cloud and the cluster ID, unless the command goes by another.
func (i *installed) summary(givenID string) string {
	var facts []string
	if provider := i.Settings.Value(model.Flag, wiring.ProviderFlag); provider != "" {
		facts = append(facts, "cloud "+provider)
	}
	if id := cmp.Or(i.ClusterID, wiring.ClusterIDIn(i.Settings)); id != "" && cmp.Or(givenID, id) == id {
		facts = append(facts, "cluster ID "+id)
	}
	if len(facts) == 0 {
		return ""
	}
	return " (" + strings.Join(facts, ", ") + ")"
}

func (i *installed) tell(givenID string, overridden []string) {
	if len(i.taken) > 0 {
		i.say("Using the settings of %s%s.", i.source(), i.summary(givenID))
	}
	if len(i.taken) > 0 && klog.V(1).Enabled() {
		words := make([]string, len(i.taken))
		for n, setting := range i.taken {
			words[n] = setting.String()
		}
		i.say("Taken from %s: %s", describeAll(i.found), strings.Join(words, " "))
	}
	if len(overridden) > 0 {
		i.say("Your variables or cloud config win over the controller's: %s", strings.Join(overridden, ", "))
	}
	for _, found := range i.found {
		if found.FromWorkload {
			for _, what := range found.Workload.Unread {
				i.say("Of %s, this was not read, so give what it sets yourself: %s", found.Workload, what)
			}
		}
	}
}

// checkClusterID fails if the cluster goes by another ID than the session. Every load balancer
// would then look like another cluster's, and the advice would be to take it over.
func (f *commonFlags) checkClusterID(s *session) error {
	known, evidence := s.Records.Clusters(), "the load balancers here were claimed as"
	if id := f.installed.ClusterID; id != "" {
		known, evidence = []string{id}, "the installed controller has"
	}
	if len(known) == 0 || slices.Contains(known, s.ClusterID) {
		return nil
	}
	return fmt.Errorf("this command has the cluster ID %q, but %s %q, so it would misjudge who owns each load balancer; give it %s",
		s.ClusterID, evidence, known[0], f.cloud.ClusterIDSetting(known[0]))
}
