package balancer

import (
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/plan"
)

// Listed tags are those of additional-resource-tags. The call that writes some also
// writes tagApplied, which says that they are ours to remove. A listed tag that a
// resource had already is someone else's, and stays when it leaves the list.

// fingerprintLength fits AWS's 50 tags in one value of 256 characters.
const fingerprintLength = 5

// fingerprint is stored: never change it. A tag stops matching when someone changes
// its value, or the resource passes to another Service.
func fingerprint(owner, key, value string) string {
	sum := sha256.Sum256([]byte(owner + "\x00" + key + "\x00" + value))
	return base64.RawURLEncoding.EncodeToString(sum[:])[:fingerprintLength]
}

// RecordOf returns tagApplied for these listed tags, or nothing if none needs it.
func (r *Member) RecordOf(applied resource.Tags) resource.Tags {
	var record strings.Builder
	for _, key := range applied.Keys() {
		if _, common := r.CommonTags()[key]; !common {
			record.WriteString(fingerprint(string(r.Service.UID), key, applied[key]))
		}
	}
	if record.Len() == 0 {
		return nil
	}
	return resource.Tags{resource.TagApplied: record.String()}
}

// AppliedIn returns the tags that we gave a resource, by whether they are still listed.
func (r *Member) AppliedIn(actual resource.Tags) (listed, dropped resource.Tags) {
	listed, dropped = resource.Tags{}, resource.Tags{}
	owners := []string{string(r.Service.UID)}
	if r.OfStandIn() || model.IsStandIn(actual[resource.TagService]) {
		owners = append(owners, actual[resource.TagUID]) // What passes to or from a stand-in follows the same list as before.
	}
	for recorded := range slices.Chunk([]byte(actual[resource.TagApplied]), fingerprintLength) {
		for key, value := range actual {
			matches := func(owner string) bool { return fingerprint(owner, key, value) == string(recorded) }
			if !slices.ContainsFunc(owners, matches) || slices.Contains(r.Spec.ExternalTags, key) {
				continue
			}
			if _, ok := r.Spec.Tags[key]; ok {
				listed[key] = value
			} else {
				dropped[key] = value
			}
		}
	}
	return listed, dropped
}

// Retag gives a resource the wanted tags, and then takes off the unwanted ones. It returns the last operation.
func Retag(p *plan.Plan, noun, id string, actual, wanted resource.Tags, unwanted []string, after ...plan.ID) (last plan.ID) {
	if missing := resource.Lacking(actual, wanted); len(missing) > 0 {
		action := plan.Add
		if slices.ContainsFunc(missing.Keys(), func(key string) bool { _, overwrites := actual[key]; return overwrites }) {
			action = plan.Modify
		}
		last = p.Add(plan.Op{Action: action, Summary: "tag " + noun + " with " + calls.Summarize(missing.Keys()), Title: "tag " + noun,
			Settings: SettingsFrom(actual, missing), Request: AddTags{plan.Resource(id), missing}}, after...)
	}
	removed := maps.Clone(actual)
	maps.DeleteFunc(removed, func(key, _ string) bool { _, stays := wanted[key]; return stays || !slices.Contains(unwanted, key) })
	if len(removed) > 0 {
		last = p.Add(plan.Op{Action: plan.Remove, Summary: "remove tags " + calls.Summarize(removed.Keys()) + " from " + noun, Request: RemoveTags{plan.Resource(id), removed}}, append(after, last)...)
	}
	return last
}

// RetagListed is Retag for a resource that follows a member's list. Dropped tags go
// before their record does, so that no failure leaves them looking foreign.
func (r *Member) RetagListed(p *plan.Plan, noun, id string, actual, wanted resource.Tags, unwanted []string, after ...plan.ID) {
	listed, dropped := r.AppliedIn(actual)
	wanted = r.Spec.Tags.With(wanted).With(r.RecordOf(listed.With(resource.Lacking(actual, r.Spec.Tags))))
	Retag(p, noun, id, actual, wanted, append(unwanted, resource.TagApplied), append(after, Retag(p, noun, id, actual, nil, dropped.Keys(), after...))...)
}

// DropFrontendsTags takes those that are no longer listed off a security group.
func (r *Member) DropFrontendsTags(p *plan.Plan, group resource.SecurityGroup) {
	listed, dropped := r.AppliedIn(group.Tags)
	if len(dropped) == 0 {
		return
	}
	summary, record := "remove tags "+calls.Summarize(dropped.Keys())+" from security group "+group.ID, r.RecordOf(listed)
	if record == nil {
		dropped[resource.TagApplied] = group.Tags[resource.TagApplied]
	}
	removed := p.Add(plan.Op{Subject: plan.Firewall, Action: plan.Remove, Summary: summary, Request: RemoveTags{plan.Resource(group.ID), dropped}})
	if record != nil {
		p.Add(plan.Op{Subject: plan.Firewall, Request: AddTags{plan.Resource(group.ID), record}}, removed)
	}
}

// OwnersTags returns what a load balancer is to gain and lose. A previous controller's own tags
// are left to say whose it is, so that taking over writes nothing and going back works. From a group there is no way back.
func (r *Member) OwnersTags(actual resource.Tags, in plan.Input) (wanted resource.Tags, unwanted []string) {
	created := in.Record.Origin == model.Created
	if by := actual.Mark().By; by != resource.Fairlead && by != resource.NoController && created && in.TakenFrom == "" && !r.OfStandIn() {
		return nil, nil
	}
	wanted = r.OwnerTags().With(resource.Tags{resource.TagOrigin: string(in.Record.Origin)})
	if created {
		if wanted = wanted.With(r.CommonTags()); in.Record.Retained {
			wanted[resource.TagRetained] = "true"
		}
	}
	return wanted.With(r.MakersTags(actual, in)), append(actual.OwnersKeys(), resource.TagRestricted)
}

// MakersTags keep what users did by hand under a previous controller, such as PROXY protocol, from being reset when they found a group.
func (r *Member) MakersTags(actual resource.Tags, in plan.Input) resource.Tags {
	if !r.OfStandIn() || in.Record.Origin != model.Created || in.TakenFrom != "" {
		return nil
	}
	return actual.OfMaker()
}

// NewLoadBalancerTags are those that a load balancer is created with.
func (r *Member) NewLoadBalancerTags(record model.Record) resource.Tags {
	tags := r.CreationTags().With(resource.Tags{resource.TagOrigin: string(model.Created)})
	if record.Retained {
		tags[resource.TagRetained] = "true"
	}
	return tags
}
