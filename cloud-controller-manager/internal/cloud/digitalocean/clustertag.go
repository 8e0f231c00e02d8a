package digitalocean

import (
	"context"
	"net/url"

	"github.com/digitalocean/godo"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

func (l *loadBalancer) asResource() []godo.Resource {
	return []godo.Resource{{ID: l.state.ID, Type: godo.LoadBalancerResourceType}}
}

func (l *loadBalancer) tagChange() converge.Change {
	return converge.Change{Summary: "tag the load balancer " + l.tag, Apply: func(ctx context.Context) error {
		if err := l.createTag(ctx, l.tag); err != nil {
			return err
		}
		// An API that does not tag load balancers must not keep the adoption from ending.
		return calls.Ignore(l.do(ctx, "tag load balancer", func(ctx context.Context) (*godo.Response, error) {
			return l.api.Tags.TagResources(ctx, l.tag, &godo.TagResourcesRequest{Resources: l.asResource()})
		}), calls.Rejected)
	}}
}

func (l *loadBalancer) untagChange(tag string) converge.Change {
	return converge.Change{Summary: "remove tag " + tag + " from the load balancer", Apply: func(ctx context.Context) error {
		err := l.do(ctx, "untag load balancer", func(ctx context.Context) (*godo.Response, error) {
			return l.api.Tags.UntagResources(ctx, url.PathEscape(tag), &godo.UntagResourcesRequest{Resources: l.asResource()})
		})
		if calls.Is(err, calls.NotFound) || calls.Is(err, calls.Rejected) {
			// The tag is missing, or the API does not tag load balancers after all.
			return nil
		}
		return err
	}}
}

func (a *account) createTag(ctx context.Context, name string) error {
	_, err := call(ctx, a.client, "create tag", func(ctx context.Context) (*godo.Tag, *godo.Response, error) {
		return a.api.Tags.Create(ctx, &godo.TagCreateRequest{Name: name})
	})
	return calls.Ignore(err, calls.Duplicate)
}
