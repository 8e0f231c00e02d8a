package aws

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// Fairlead's own tags. They are stored: never rename one.
const (
	ownTagPrefix = "fairlead.dev/"
	tagCluster   = ownTagPrefix + "cluster"
	tagService   = ownTagPrefix + "service"
	tagUID       = ownTagPrefix + "service-uid"
	// tagOrigin is on load balancers, and tagRole on security groups.
	tagOrigin = ownTagPrefix + "origin"
	tagRole   = ownTagPrefix + "role"
	// tagRetained keeps a load balancer from passing for an orphan once its cluster is gone.
	tagRetained = ownTagPrefix + "retained"

	roleFrontend = "frontend"
	roleBackend  = "backend"
)

// The tags of cloud-provider-aws (CPA) and the AWS Load Balancer Controller (LBC).
const (
	clusterTagPrefix = "kubernetes.io/cluster/"
	legacyClusterTag = "KubernetesCluster"
	cpaServiceTag    = "kubernetes.io/service-name"
	lbcClusterTag    = "elbv2.k8s.aws/cluster"
	lbcServiceTag    = "service.k8s.aws/stack"
	lbcResourceTag   = "service.k8s.aws/resource"
	lbcSharedTag     = "elbv2.k8s.aws/resource"
)

// tags are a resource's tags.
type tags map[string]string

func elbTags(list []elbtypes.Tag) tags {
	t := tags{}
	for _, tag := range list {
		t[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return t
}

func ec2Tags(list []ec2types.Tag) tags {
	t := tags{}
	for _, tag := range list {
		t[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return t
}

func (t tags) keys() []string { return slices.Sorted(maps.Keys(t)) }

func (t tags) forELB() []elbtypes.Tag {
	var list []elbtypes.Tag
	for _, key := range t.keys() {
		list = append(list, elbtypes.Tag{Key: &key, Value: new(t[key])})
	}
	return list
}

func (t tags) forEC2() []ec2types.Tag {
	var list []ec2types.Tag
	for _, key := range t.keys() {
		list = append(list, ec2types.Tag{Key: &key, Value: new(t[key])})
	}
	return list
}

// with returns t overlaid with more.
func (t tags) with(more tags) tags {
	all := tags{}
	maps.Copy(all, t)
	maps.Copy(all, more)
	return all
}

// lacking returns the entries of wanted that actual does not hold.
func lacking[M ~map[string]string](actual, wanted M) M {
	missing := maps.Clone(wanted)
	maps.DeleteFunc(missing, func(key, value string) bool {
		has, ok := actual[key]
		return ok && has == value
	})
	return missing
}

// clusters lists the clusters that Kubernetes' common tags name.
func (t tags) clusters() []string {
	var ids []string
	for _, key := range t.keys() {
		if id, ok := strings.CutPrefix(key, clusterTagPrefix); ok {
			ids = append(ids, id)
		}
	}
	if id := t[legacyClusterTag]; id != "" && !slices.Contains(ids, id) {
		ids = append(ids, id)
	}
	return ids
}

// controller is one of the programs that make load balancers for Services.
type controller int

const (
	noController controller = iota
	fairlead
	cpa
	lbc
)

// mark is what a resource's tags say about its owner.
type mark struct {
	by controller
	// clusters has several entries only where a user's tags name further ones.
	clusters []string
	service  string
}

func (t tags) mark() mark {
	switch {
	case t[tagUID] != "":
		return mark{fairlead, []string{t[tagCluster]}, t[tagService]}
	case t[lbcServiceTag] != "":
		return mark{lbc, []string{t[lbcClusterTag]}, t[lbcServiceTag]}
	case t[cpaServiceTag] != "":
		return mark{cpa, t.clusters(), t[cpaServiceTag]}
	default:
		return mark{}
	}
}

// isOurCluster also accepts --cluster-name, which is what LBC goes by.
func (c *config) isOurCluster(m mark) bool {
	const defaultClusterName = "kubernetes"
	return slices.Contains(m.clusters, c.clusterID) ||
		m.by == lbc && c.clusterName != defaultClusterName && slices.Contains(m.clusters, c.clusterName)
}

func serviceName(service *v1.Service) string { return service.Namespace + "/" + service.Name }

// ownerTags say which Service holds a resource.
func (r *request) ownerTags() tags {
	return tags{tagCluster: r.clusterID, tagService: serviceName(r.service), tagUID: string(r.service.UID)}
}

// creationTags go in every create call. The common ones let installers and cost
// reports find the resource, as they do the previous controllers'.
func (r *request) creationTags() tags {
	return r.spec.tags.with(tags{clusterTagPrefix + r.clusterID: "owned", cpaServiceTag: serviceName(r.service)}).with(r.ownerTags())
}

// holds reports whether the tags show a resource to be this Service's.
func (r *request) holds(t tags) bool {
	m := t.mark()
	if m.by == fairlead {
		return t[tagUID] == string(r.service.UID) && r.isOurCluster(m)
	}
	return m.service == serviceName(r.service) && r.isOurCluster(m)
}

// ownersKeys lists the tags by which some controller would take the resource for its own.
func (t tags) ownersKeys() []string {
	if t.mark().by == noController {
		return nil
	}
	return slices.DeleteFunc(t.keys(), func(key string) bool {
		common := t[cpaServiceTag] != "" && (strings.HasPrefix(key, clusterTagPrefix) && t[key] == "owned" || key == legacyClusterTag)
		return !common && !strings.HasPrefix(key, ownTagPrefix) && !slices.Contains([]string{cpaServiceTag, lbcClusterTag, lbcServiceTag, lbcResourceTag}, key)
	})
}

// retag plans to give a load balancer or target group the wanted tags, and then
// to take off the unwanted ones.
func (a *account) retag(noun, arn string, actual, wanted tags, unwanted []string) []converge.Change {
	var changes []converge.Change
	if missing := lacking(actual, wanted); len(missing) > 0 {
		changes = append(changes, converge.Change{Summary: "tag " + noun + " with " + calls.Summarize(missing.keys()), Chain: arn,
			Detail: converge.Detail{Title: "tag " + noun, Settings: settingsFrom(actual, missing)},
			Apply: func(ctx context.Context) error {
				return write(ctx, a.client, a.elb.AddTags, &elb.AddTagsInput{ResourceArns: []string{arn}, Tags: missing.forELB()})
			}})
	}
	unwanted = slices.DeleteFunc(unwanted, func(key string) bool { _, ok := wanted[key]; return ok })
	if len(unwanted) > 0 {
		changes = append(changes, converge.Change{Summary: "remove tags " + calls.Summarize(unwanted) + " from " + noun, Chain: arn,
			Apply: func(ctx context.Context) error {
				err := write(ctx, a.client, a.elb.RemoveTags, &elb.RemoveTagsInput{ResourceArns: []string{arn}, TagKeys: unwanted})
				return calls.Ignore(err, calls.NotFound)
			}})
	}
	return changes
}

var (
	notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]`)
	// generatedName matches a namePrefix and a digest.
	generatedName = regexp.MustCompile(`^k8s-[a-z0-9]{1,8}-[a-z0-9]{1,8}-[0-9a-f]{10}$`)
)

// namePrefix starts the names that all three controllers give a Service's resources.
func namePrefix(service *v1.Service) string {
	short := func(text string) string {
		text = notAlphanumeric.ReplaceAllString(text, "")
		return text[:min(len(text), 8)]
	}
	return "k8s-" + short(service.Namespace) + "-" + short(service.Name) + "-"
}

// digest ends such a name. The previous controllers join the parts without a separator.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "")))
	return hex.EncodeToString(sum[:5])
}
