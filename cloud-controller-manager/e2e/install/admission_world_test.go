package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
)

const (
	manifestsDir = "../../../manifests"
	// This value is bad on every cloud.
	badKey, badValue = "fairlead.dev/deletion-policy", "Keep"
)

var badEverywhere = harness.Annotated(badKey, badValue)

// verdict is what the API server says to a request.
type verdict struct{ refusal, warnings string }

func verdictOf(w *harness.World, request *rest.Request) (v verdict) {
	w.T.Helper()
	result := request.Resource("services").Param("dryRun", metav1.DryRunAll).WarningHandler(rest.NoWarnings{}).Do(w.Ctx)
	for _, warning := range result.Warnings() {
		v.warnings += warning.Text + "\n"
	}
	if err := result.Error(); err != nil {
		require.True(w.T, apierrors.IsInvalid(err), err.Error())
		require.ErrorContains(w.T, err, "ValidatingAdmissionPolicy")
		v.refusal = err.Error()
	}
	require.NotContains(w.T, v.refusal+v.warnings, "resulted in error")
	return v
}

func tryCreating(w *harness.World, edits ...harness.Edit) verdict {
	w.T.Helper()
	service := harness.NewService("trial", edits...)
	return verdictOf(w, w.Kube.CoreV1().RESTClient().Post().Namespace(service.Namespace).Body(service))
}

func tryUpdating(w *harness.World, service *v1.Service, edits ...harness.Edit) verdict {
	w.T.Helper()
	service = w.Get(service)
	for _, edit := range edits {
		edit(service)
	}
	return verdictOf(w, w.Kube.CoreV1().RESTClient().Put().Namespace(service.Namespace).Name(service.Name).Body(service))
}

// withAnnotations also sets source ranges, without which Kubernetes would judge the annotation for those by its own rules.
func withAnnotations(values map[string]string) harness.Edit {
	return func(s *v1.Service) { s.Annotations, s.Spec.LoadBalancerSourceRanges = values, []string{"192.0.2.0/24"} }
}

func readManifest(w *harness.World, path string) string {
	w.T.Helper()
	content, err := os.ReadFile(filepath.Join(manifestsDir, path))
	require.NoError(w.T, err)
	return string(content)
}

// applyStrictly makes policies fail on an error in an expression, where as shipped they would hide it.
func applyStrictly(w *harness.World, policies string) {
	w.T.Helper()
	require.Contains(w.T, policies, "failurePolicy: Ignore")
	w.Kubectl(strings.ReplaceAll(policies, "failurePolicy: Ignore", "failurePolicy: Fail"), "apply", "--filename=-")
}

// awaitPolicies waits until both policies act on such a Service, or until neither does.
func awaitPolicies(w *harness.World, acting bool, edits ...harness.Edit) {
	w.T.Helper()
	w.Await("the policies are in force", func() error {
		v := tryCreating(w, append(edits, badEverywhere, harness.Annotated("fairlead.dev/unheard-of", "x"))...)
		return harness.Same([]bool{acting, acting}, []bool{v.refusal != "", v.warnings != ""})
	})
}

// requireWellTyped needs the controller that checks policies against the schema of a Service.
func requireWellTyped(w *harness.World) {
	w.T.Helper()
	for _, name := range []string{"fairlead-annotation-values", "fairlead-annotation-hints"} {
		w.Await(name+" has been checked", func() error {
			policy, err := w.Kube.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(w.Ctx, name, metav1.GetOptions{})
			if err != nil || policy.Status.TypeChecking == nil || policy.Status.ObservedGeneration != policy.Generation {
				return errors.Join(fmt.Errorf("%s has no verdict", name), err)
			}
			require.Empty(w.T, policy.Status.TypeChecking.ExpressionWarnings)
			return nil
		})
	}
}
