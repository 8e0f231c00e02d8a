package harness

import (
	"context"
	"errors"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/apis/v1alpha1"
)

// InstallResources applies the definitions, which a borrowed control plane may or
// may not have already, and returns a client for them and the built-in kinds.
func (w *World) InstallResources() client.Client {
	w.T.Helper()
	require.NoError(w.T, w.Plane.InstallResources())
	return w.UseResources()
}

// UseResources is InstallResources for a control plane that has the definitions.
// What the test leaves of the resources is removed after its controllers have stopped.
func (w *World) UseResources() client.Client {
	w.T.Helper()
	kinds := runtime.NewScheme()
	require.NoError(w.T, errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)))
	c, err := client.New(w.Plane.Config, client.Options{Scheme: kinds})
	require.NoError(w.T, err)
	w.lastly = append(w.lastly, func() {
		require.NoError(w.T, removeResources(context.Background(), c, v1alpha1.GroupVersion, "TargetGroupBindingList", "FirewallRuleList"))
	})
	return c
}

// elbv2Definition stands in for the AWS Load Balancer Controller's. It checks nothing
// of the spec, which that leaves to a webhook, and has as little room in the status.
const elbv2Definition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: targetgroupbindings.elbv2.k8s.aws}
spec:
  group: elbv2.k8s.aws
  scope: Namespaced
  names: {kind: TargetGroupBinding, plural: targetgroupbindings}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

// InstallELBv2 defines that controller's bindings until the test ends, or until uninstall.
func (w *World) InstallELBv2() (uninstall func()) {
	w.T.Helper()
	definition := &apiextensionsv1.CustomResourceDefinition{}
	require.NoError(w.T, yaml.Unmarshal([]byte(elbv2Definition), definition))
	_, err := envtest.InstallCRDs(w.Plane.Config, envtest.CRDInstallOptions{
		CRDs: []*apiextensionsv1.CustomResourceDefinition{definition}, MaxTime: Patience, PollInterval: PollInterval,
	})
	require.NoError(w.T, err)
	kinds := runtime.NewScheme()
	require.NoError(w.T, apiextensionsv1.AddToScheme(kinds))
	c, err := client.New(w.Plane.Config, client.Options{Scheme: kinds})
	require.NoError(w.T, err)
	uninstall = func() {
		ctx := context.Background()
		require.NoError(w.T, removeResources(ctx, c, elbv2Version, "TargetGroupBindingList"))
		w.Await("the definition is gone", func() error { return Same(true, apierrors.IsNotFound(c.Delete(ctx, definition))) })
	}
	w.lastly = append(w.lastly, uninstall)
	return uninstall
}

func removeResources(ctx context.Context, c client.Client, version schema.GroupVersion, kinds ...string) error {
	for _, kind := range kinds {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(version.WithKind(kind))
		if err := c.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
			return err
		}
		for _, object := range list.Items {
			err := c.Patch(ctx, &object, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
			if err == nil {
				err = c.Delete(ctx, &object, client.PropagationPolicy(metav1.DeletePropagationBackground))
			}
			if client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}
