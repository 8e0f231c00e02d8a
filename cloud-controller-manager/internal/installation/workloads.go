package installation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

const (
	program   = "fairlead"
	nameLabel = "app.kubernetes.io/name"
)

// Workload is the DaemonSet or the Deployment of a controller.
type Workload struct {
	Kind, Namespace, Name string
	// Ready counts its ready pods.
	Ready int32
	// Unread says which of its settings could not be read.
	Unread []string

	unreadFlags []string
	pod         v1.PodTemplateSpec
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

func (w Workload) account() string { return cmp.Or(w.pod.Spec.ServiceAccountName, "default") }

// container goes by the image too, since a migration keeps the previous controller's names.
func (w Workload) container() (_ v1.Container, found bool) {
	for _, c := range w.pod.Spec.Containers {
		image, _, _ := strings.Cut(strings.ReplaceAll(path.Base(c.Image), "@", ":"), ":")
		isOurs := image == program || c.Name == program && w.pod.Labels[nameLabel] == program || len(c.Command) > 0 && path.Base(c.Command[0]) == program
		if isOurs {
			return c, true
		}
	}
	return v1.Container{}, false
}

// fromWorkloads finds the controllers that have never run, or are of a release that does not announce itself.
func fromWorkloads(ctx context.Context, client kubernetes.Interface) (found []Installation, _ error) {
	accounts, problem := trustedAccounts(ctx, client)
	for _, namespace := range slices.Sorted(maps.Keys(accounts)) {
		workloads, err := workloadsIn(ctx, client, namespace)
		problem = cmp.Or(problem, err)
		for _, w := range workloads {
			if container, runs := w.container(); runs && (namespace == metav1.NamespaceSystem || slices.Contains(accounts[namespace], w.account())) {
				found = append(found, w.read(ctx, client, container))
			}
		}
	}
	return found, problem
}

// trustedAccounts returns by namespace the ServiceAccounts that Fairlead's role in kube-system is bound to. Whoever can
// run a pod as one of them can write all the records anyway. The result always has kube-system, where any account will do.
func trustedAccounts(ctx context.Context, client kubernetes.Interface) (map[string][]string, error) {
	accounts := map[string][]string{metav1.NamespaceSystem: nil}
	bindings, err := client.RbacV1().RoleBindings(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: nameLabel + "=" + program})
	if err != nil {
		return accounts, fmt.Errorf("list the RoleBindings in %s: %w", metav1.NamespaceSystem, err)
	}
	for _, binding := range bindings.Items {
		for _, subject := range binding.Subjects {
			if subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace != "" {
				accounts[subject.Namespace] = append(accounts[subject.Namespace], subject.Name)
			}
		}
	}
	return accounts, nil
}

func workloadsIn(ctx context.Context, client kubernetes.Interface, namespace string) (workloads []Workload, _ error) {
	daemonSets, err := client.AppsV1().DaemonSets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the DaemonSets in %s: %w", namespace, err)
	}
	for _, d := range daemonSets.Items {
		workloads = append(workloads, Workload{Kind: "DaemonSet", Namespace: namespace, Name: d.Name, Ready: d.Status.NumberReady, pod: d.Spec.Template})
	}
	deployments, err := client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return workloads, fmt.Errorf("list the Deployments in %s: %w", namespace, err)
	}
	for _, d := range deployments.Items {
		workloads = append(workloads, Workload{Kind: "Deployment", Namespace: namespace, Name: d.Name, Ready: d.Status.ReadyReplicas, pod: d.Spec.Template})
	}
	return workloads, nil
}

func (w Workload) read(ctx context.Context, client kubernetes.Interface, container v1.Container) Installation {
	r := containerReader{configMaps: client.CoreV1().ConfigMaps(w.Namespace), volumes: w.pod.Spec.Volumes, container: container}
	env := r.environment(ctx)
	arguments, err := wiring.ParseArguments(r.arguments(env))
	if err != nil {
		r.miss("its arguments, from this one on: %v", err)
	}
	settings, err := wiring.PortableIn(arguments, func(name string) string { return env[name] }, r.file(ctx, arguments.ConfigFile))
	if err != nil {
		r.miss("its cloud config: %v", err)
	}
	w.Unread, w.unreadFlags = r.unread, r.unreadFlags
	return Installation{Record: Record{Name: arguments.Installation, ServiceAccount: w.Namespace + "/" + w.account(), Settings: settings}, Workload: &w, FromWorkload: true}
}
