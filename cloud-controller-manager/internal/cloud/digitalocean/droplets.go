package digitalocean

import (
	"context"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/machines"
)

const providerIDPrefix = "digitalocean://"

func (a *account) MachineID(providerID string) (string, bool) {
	text, ok := strings.CutPrefix(providerID, providerIDPrefix)
	id, err := strconv.Atoi(text)
	return strconv.Itoa(id), ok && err == nil && id > 0
}

func (a *account) Machines(ctx context.Context, ids []string) (map[string]machines.Machine, error) {
	droplets, err := a.droplets(ctx, dropletIDs(ids))
	found := map[string]machines.Machine{}
	for _, droplet := range droplets {
		found[strconv.Itoa(droplet.ID)] = machineOf(droplet)
	}
	return found, err
}

// droplets returns those that exist. It lists where that is cheaper, and
// confirms each absence with a direct read.
func (a *account) droplets(ctx context.Context, ids []int) ([]godo.Droplet, error) {
	var found []godo.Droplet
	missing := slices.Clone(ids)
	take := func(list lister[godo.Droplet]) (pages int, _ error) {
		all, err := listAll(ctx, a.client, "list droplets", list)
		for _, droplet := range all.Items {
			if i := slices.Index(missing, droplet.ID); i >= 0 {
				found, missing = append(found, droplet), slices.Delete(missing, i, i+1)
			}
		}
		return all.Pages, err
	}
	if len(missing) > max(1, int(a.dropletPages.Load())) {
		pages, err := take(a.api.Droplets.List)
		if err == nil && len(missing) > 1 {
			_, err = take(a.api.Droplets.ListWithGPUs)
		}
		if err != nil {
			return nil, err
		}
		a.dropletPages.Store(int64(pages))
	}

	for _, id := range missing {
		droplet, err := one(ctx, a.client, "get droplet", func(ctx context.Context) (*godo.Droplet, *godo.Response, error) {
			return a.api.Droplets.Get(ctx, id)
		})
		if err == nil {
			found = append(found, *droplet)
		} else if !calls.Is(err, calls.NotFound) {
			return nil, err
		}
	}
	return found, nil
}

func (a *account) MachinesNamed(ctx context.Context, nodeName string) ([]machines.Machine, error) {
	byName := func(ctx context.Context, options *godo.ListOptions) ([]godo.Droplet, *godo.Response, error) {
		return a.api.Droplets.ListByName(ctx, url.QueryEscape(nodeName), options)
	}
	var found []machines.Machine
	// A node may also be named after one of its addresses, and GPU droplets have a list of their own.
	lists := []lister[godo.Droplet]{byName, a.api.Droplets.ListWithGPUs}
	if _, err := netip.ParseAddr(nodeName); err == nil {
		lists[0] = a.api.Droplets.List
	}
	for _, list := range lists {
		all, err := listAll(ctx, a.client, "list droplets", list)
		if err != nil {
			return nil, err
		}
		for _, droplet := range all.Items {
			machine := machineOf(droplet)
			if slices.ContainsFunc(machine.Addresses, func(a v1.NodeAddress) bool { return strings.EqualFold(a.Address, nodeName) }) {
				found = append(found, machine)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	if len(found) > 1 {
		// Clusters in different regions often name their droplets alike.
		found = slices.DeleteFunc(found, func(machine machines.Machine) bool { return machine.Region != a.region })
	}
	return found, nil
}

func (*account) NodeLabels(context.Context, *v1.Node, machines.Machine) (map[string]string, error) {
	return nil, nil
}

func machineOf(droplet godo.Droplet) machines.Machine {
	id := strconv.Itoa(droplet.ID)
	machine := machines.Machine{
		ID:         id,
		ProviderID: providerIDPrefix + id,
		Stopped:    droplet.Status == "off",
		Type:       droplet.SizeSlug,
		Addresses:  []v1.NodeAddress{{Type: v1.NodeHostName, Address: droplet.Name}},
	}
	if droplet.Region != nil {
		machine.Region = droplet.Region.Slug
	}
	add := func(kind v1.NodeAddressType, read func() (string, error)) {
		if address, err := read(); err == nil && address != "" {
			machine.Addresses = append(machine.Addresses, v1.NodeAddress{Type: kind, Address: address})
		}
	}
	add(v1.NodeInternalIP, droplet.PrivateIPv4)
	add(v1.NodeExternalIP, droplet.PublicIPv4)
	add(v1.NodeExternalIP, droplet.PublicIPv6)
	return machine
}

// dropletIDs converts machine IDs, which all come from MachineID or machineOf.
func dropletIDs(machineIDs []string) []int {
	ids := make([]int, len(machineIDs))
	for i, text := range machineIDs {
		ids[i], _ = strconv.Atoi(text)
	}
	return ids
}
