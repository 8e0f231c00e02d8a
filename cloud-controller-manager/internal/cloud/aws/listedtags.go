package aws

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// Listed tags are those of additional-resource-tags. The call that writes some also
// writes tagApplied, which says that they are ours to remove. A listed tag that a
// resource had already is someone else's, and stays when it leaves the list.

// fingerprintLength fits AWS's 50 tags in one value of 256 characters.
const fingerprintLength = 5

// fingerprint is stored: never change it. A tag stops matching when someone changes
// its value, or the resource passes to another Service.
func (r *request) fingerprint(key, value string) string {
	sum := sha256.Sum256([]byte(string(r.service.UID) + "\x00" + key + "\x00" + value))
	return base64.RawURLEncoding.EncodeToString(sum[:])[:fingerprintLength]
}

// recordOf returns tagApplied for these listed tags, or nothing if none needs it.
func (r *request) recordOf(applied tags) tags {
	var record strings.Builder
	for _, key := range applied.keys() {
		if _, common := r.commonTags()[key]; !common {
			record.WriteString(r.fingerprint(key, applied[key]))
		}
	}
	if record.Len() == 0 {
		return nil
	}
	return tags{tagApplied: record.String()}
}

// appliedIn returns the tags that we gave a resource, by whether they are still listed.
func (r *request) appliedIn(actual tags) (listed, dropped tags) {
	listed, dropped = tags{}, tags{}
	for recorded := range slices.Chunk([]byte(actual[tagApplied]), fingerprintLength) {
		for key, value := range actual {
			if r.fingerprint(key, value) != string(recorded) {
				continue
			}
			if _, ok := r.spec.tags[key]; ok {
				listed[key] = value
			} else {
				dropped[key] = value
			}
		}
	}
	return listed, dropped
}

// retagListed is retag for a resource that follows the list. Dropped tags go
// before their record does, so that no failure leaves them looking foreign.
func (r *request) retagListed(noun, arn string, actual, wanted tags, unwanted []string) []converge.Change {
	listed, dropped := r.appliedIn(actual)
	wanted = wanted.with(r.recordOf(listed.with(lacking(actual, r.spec.tags))))
	if _, recorded := actual[tagApplied]; recorded && !slices.Contains(unwanted, tagApplied) {
		unwanted = append(unwanted, tagApplied)
	}
	return slices.Concat(r.retag(noun, arn, actual, nil, dropped.keys()), r.retag(noun, arn, actual, r.spec.tags.with(wanted), unwanted))
}

// dropListenersTags reads listeners' tags only when the load balancer has one to lose.
// The changes must precede the load balancer's own, or a retry would not come here.
func (p *planner) dropListenersTags(ctx context.Context) ([]converge.Change, error) {
	if _, dropped := p.appliedIn(p.tags); len(dropped) == 0 {
		return nil, nil
	}
	listeners, err := p.listListeners(ctx, p.arn)
	if err != nil {
		return nil, err
	}
	byARN := byID(listeners, func(listener elbtypes.Listener) string { return *listener.ListenerArn })
	tagged, err := p.tagReader.some(ctx, slices.Collect(maps.Keys(byARN))...)
	var changes []converge.Change
	for _, arn := range slices.Sorted(maps.Keys(tagged)) {
		if listed, dropped := p.appliedIn(tagged[arn]); len(dropped) > 0 {
			noun, record := fmt.Sprint("the listener on port ", *byARN[arn].Port), p.recordOf(listed)
			changes = slices.Concat(changes, p.retag(noun, arn, tagged[arn], nil, dropped.keys()), p.retag(noun, arn, tagged[arn], record, []string{tagApplied}))
		}
	}
	for i := range changes {
		changes[i].Chain = p.arn
	}
	return changes, err
}

func (p *planner) dropFrontendsTags(group securityGroup) {
	listed, dropped := p.appliedIn(group.tags)
	if len(dropped) == 0 {
		return
	}
	summary := "remove tags " + calls.Summarize(dropped.keys()) + " from security group " + group.id
	// It comes last, so that a role without ec2:DeleteTags keeps no rule from being revoked.
	p.finish(converge.Change{Summary: summary, Firewall: true, Apply: func(ctx context.Context) error {
		defer p.forgetGroups(group.id)
		record := p.recordOf(listed)
		if record == nil {
			dropped[tagApplied] = group.tags[tagApplied]
		}
		// EC2 removes a tag only if it still has the given value.
		if err := write(ctx, p.client, p.ec2.DeleteTags, &ec2.DeleteTagsInput{Resources: []string{group.id}, Tags: dropped.forEC2()}); err != nil || record == nil {
			return err
		}
		return write(ctx, p.client, p.ec2.CreateTags, &ec2.CreateTagsInput{Resources: []string{group.id}, Tags: record.forEC2()})
	}})
}
