package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
)

// Features are the parts of the controller that need permissions of their own.
type Features struct {
	Nodes, FirewallRules, Bindings, PodTargets bool
	// BesideLBC says whether the cluster defines the AWS Load Balancer Controller's bindings, and LBCBindings whether they are served.
	BesideLBC, LBCBindings bool
	// TLSSecrets are those that Services name.
	TLSSecrets []types.NamespacedName
}

// need is what the controller does to one resource.
type need struct {
	// resource is as kubectl spells it: plural[.group][/subresource].
	resource string
	verbs    []string
	// namespace and name are empty for all.
	namespace, name string
	// onlyFor names the one feature that fails without it, if the rest would work.
	onlyFor string
}

const tlsSecrets = "fairlead.dev/tls-secret"

// needs is what the shipped roles grant. A test keeps the two equal.
func (f Features) needs() []need {
	var all []need
	add := func(needed bool, onlyFor string, needs ...need) {
		for _, n := range needs {
			if n.onlyFor = onlyFor; needed {
				all = append(all, n)
			}
		}
	}
	on := func(resource string, verbs ...string) need { return need{resource: resource, verbs: verbs} }
	leases := on("leases.coordination.k8s.io", "get", "list", "create", "update", "delete")
	leases.namespace = metav1.NamespaceSystem

	add(true, "", on("services", "list", "watch", "patch"), on("services/status", "patch"), on("nodes", "list", "watch"), on("events", "create", "patch"), leases)
	add(f.Nodes, "", on("nodes", "get", "update", "patch", "delete"), on("nodes/status", "patch"))
	add(true, "--adoption-namespace-selector", on("namespaces", "get"))
	add(true, "the condition LoadBalancerServing", on("endpointslices.discovery.k8s.io", "list", "watch"))
	add(f.FirewallRules, "FirewallRules", on("firewallrules.fairlead.dev", "get", "list", "watch", "patch"), on("firewallrules.fairlead.dev/status", "patch"))
	add(f.Bindings, "TargetGroupBindings", on("targetgroupbindings.fairlead.dev", "get", "list", "watch", "patch"),
		on("targetgroupbindings.fairlead.dev/status", "patch"), on("services", "get"))
	add(f.PodTargets || f.BesideLBC || f.LBCBindings, "the AWS Load Balancer Controller's readiness gates", on("targetgroupbindings.elbv2.k8s.aws", "list", "watch"))
	add(f.BesideLBC || f.LBCBindings, "the finalizers of the AWS Load Balancer Controller's bindings", on("targetgroupbindings.elbv2.k8s.aws", "get", "patch"))
	add(f.LBCBindings, "elbv2-binding-controller",
		on("targetgroupbindings.elbv2.k8s.aws/status", "patch"), on("services", "get"), on("configmaps", "get", "create", "update", "delete"))
	add(f.PodTargets, "pod targets", on("endpointslices.discovery.k8s.io", "list", "watch"), on("pods", "get", "list", "watch"), on("pods/status", "patch"))
	add(true, "/metrics on the secure port", on("tokenreviews.authentication.k8s.io", "create"), on("subjectaccessreviews.authorization.k8s.io", "create"))
	for _, secret := range f.TLSSecrets {
		add(true, tlsSecrets, need{resource: "secrets", verbs: []string{"list", "watch"}, namespace: secret.Namespace, name: secret.Name})
	}
	return all
}

func (n need) attributes(verb string) authorizationv1.ResourceAttributes {
	resource, subresource, _ := strings.Cut(n.resource, "/")
	resource, group, _ := strings.Cut(resource, ".")
	return authorizationv1.ResourceAttributes{Namespace: n.namespace, Name: n.name, Verb: verb, Group: group, Resource: resource, Subresource: subresource}
}

// CheckRBAC asks the API server what the controller's ServiceAccount may do.
func CheckRBAC(ctx context.Context, client kubernetes.Interface, account types.NamespacedName, features Features) []Finding {
	const fix = "Install Fairlead's manifests or chart, or add that to its role. If it runs under another account, give --service-account"
	var purposes []string
	denied := map[string][]string{}
	for _, n := range features.needs() {
		verbs, err := deniedVerbs(ctx, client, account, n)
		if err != nil {
			return []Finding{RBAC.Skip("Cannot ask what ServiceAccount %s may do: %v", account, err).
				Fix("Run this as a user who may create subjectaccessreviews")}
		}
		if len(verbs) == 0 {
			continue
		}
		if !slices.Contains(purposes, n.onlyFor) {
			purposes = append(purposes, n.onlyFor)
		}
		text := strings.TrimSpace(strings.Join(verbs, ", ") + " " + n.resource + " " + n.name)
		if n.namespace != "" {
			text += " in " + n.namespace
		}
		denied[n.onlyFor] = append(denied[n.onlyFor], text)
	}
	if len(purposes) == 0 {
		return []Finding{RBAC.Pass("ServiceAccount %s may do all that the controller does", account)}
	}
	if essential := denied[""]; len(essential) > 0 {
		// Most likely there is no role at all, and the rest would be noise.
		return []Finding{RBAC.Fail("ServiceAccount %s may not %s", account, strings.Join(essential, "; ")).Fix(fix)}
	}
	var findings []Finding
	for _, purpose := range purposes {
		finding := RBAC.Warn("For %s, ServiceAccount %s must be able to %s", purpose, account, strings.Join(denied[purpose], "; ")).Fix(fix)
		if purpose == tlsSecrets {
			finding.Fix = "Add the namespace to the chart's tlsSecrets.namespaces, or apply manifests/tls-secrets.yaml there"
		}
		findings = append(findings, finding)
	}
	return findings
}

func deniedVerbs(ctx context.Context, client kubernetes.Interface, account types.NamespacedName, n need) (denied []string, _ error) {
	for _, verb := range n.verbs {
		review, err := client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               serviceaccount.MakeUsername(account.Namespace, account.Name),
				Groups:             append(serviceaccount.MakeGroupNames(account.Namespace), user.AllAuthenticated),
				ResourceAttributes: new(n.attributes(verb)),
			},
		}, metav1.CreateOptions{})
		if err != nil {
			return nil, fmt.Errorf("review %s %s: %w", verb, n.resource, err)
		}
		if !review.Status.Allowed {
			denied = append(denied, verb)
		}
	}
	return denied, nil
}
