// Package wiring turns flags and credentials into a Reconciler. The controller
// and the commands share it, so that both see a cluster the same way.
package wiring

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// The values of --cloud-provider.
const (
	DigitalOcean = "digitalocean"
	AWS          = "aws"
)

// CloudFlags are the standard flags that choose and set up a cloud.
type CloudFlags struct {
	Provider, ConfigFile, ClusterName string
}

// Name is the chosen cloud, or empty.
func (f CloudFlags) Name() string {
	if f.Provider == "" && (os.Getenv("DO_ACCESS_TOKEN") != "" || os.Getenv("DO_ACCESS_TOKEN_FILE") != "") {
		// Deployments of DigitalOcean's own controller do not pass the flag.
		return DigitalOcean
	}
	return f.Provider
}

// Connect checks the set-up of the chosen cloud.
func (f CloudFlags) Connect(ctx context.Context, access calls.Access) (cloud.Account, error) {
	switch f.Name() {
	case DigitalOcean:
		return digitalocean.Connect(ctx, os.Getenv, access)
	case AWS:
		return aws.Connect(ctx, f.ConfigFile, f.ClusterName, access)
	default:
		return nil, f.unknown()
	}
}

// Offline returns the chosen cloud without credentials or a call, fit only to parse Services.
func (f CloudFlags) Offline() (converge.Cloud, error) {
	switch f.Name() {
	case DigitalOcean:
		return digitalocean.Offline(os.Getenv), nil
	case AWS:
		return aws.Offline(f.ConfigFile)
	default:
		return nil, f.unknown()
	}
}

func (f CloudFlags) unknown() error {
	if f.Provider == "" {
		return errors.New("--cloud-provider is not set: want digitalocean or aws")
	}
	return fmt.Errorf("unknown --cloud-provider %q: want digitalocean or aws", f.Provider)
}
