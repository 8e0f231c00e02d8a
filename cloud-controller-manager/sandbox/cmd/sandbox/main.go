// Sandbox runs Fairlead against a local cluster and cloud: "demo" tells a short
// story and checks it, and "up" stays for you to explore.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	commands := map[string]func(context.Context, *world) error{"demo": demo, "up": up}
	if len(args) == 0 || commands[args[0]] == nil {
		return errors.New("usage: sandbox demo|up [--cloud=NAME], or sandbox up --shape=NAME")
	}
	flags := flag.NewFlagSet("sandbox "+args[0], flag.ExitOnError)
	cloud := flags.String("cloud", sandbox.DigitalOceanName, "the cloud to stand in for: digitalocean or aws")
	shapeName := flags.String("shape", "", "for up, a kind of cluster in docs/clusters.md, such as eks-auto-mode; it chooses the cloud")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	w := &world{}
	if *shapeName != "" {
		shape, err := sandbox.ShapeNamed(*shapeName)
		if err != nil {
			return err
		}
		w.shape, *cloud = &shape, shape.Cloud
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	defer w.stop()
	if err := w.start(ctx, args[0], *cloud); err != nil {
		return err
	}
	return commands[args[0]](ctx, w)
}
