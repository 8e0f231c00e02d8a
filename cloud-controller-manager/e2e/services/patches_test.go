package services

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// patchOfMetadata is what a strategic merge patch does to an object's metadata.
type patchOfMetadata struct {
	UID         types.UID
	Annotations map[string]string
	Finalizers  []string
	Removed     []string `json:"$deleteFromPrimitiveList/finalizers"`
}

func metadataPatches(w *harness.World, calls tap.Calls, service *v1.Service, text string) []patchOfMetadata {
	w.T.Helper()
	var patches []patchOfMetadata
	for _, call := range calls.Writes() {
		if call.Resource == service.Namespace+"/"+service.Name && strings.Contains(call.Body, text) {
			var patch struct{ Metadata patchOfMetadata }
			require.Contains(w.T, call.Op, "PATCH services")
			require.NoError(w.T, json.Unmarshal([]byte(call.Body), &patch))
			patches = append(patches, patch.Metadata)
		}
	}
	return patches
}

func TestPatchesAreMinimalAndGuarded(t *testing.T) {
	harness.OnEveryCloud(t, func(t *testing.T, w *harness.World) {
		const foreign = "example.com/hold"
		kube := w.TapKubernetes()
		w.Start()
		web := w.Serve("web", harness.WithFinalizers(foreign), harness.Annotated("example.com/team", "shop"))
		classed := w.Serve("classed", harness.WithFinalizers(foreign), harness.OfClass(harness.FairleadClass))
		w.Restart()

		for service, finalizer := range map[*v1.Service]string{web: harness.StockFinalizer, classed: harness.FairleadClass} {
			w.Change(service, harness.WithPort(443, v1.ProtocolTCP))
			w.StartDeleting(service)
			w.AwaitFinalizers(service, foreign)
			require.NotEmpty(t, metadataPatches(w, kube.Calls(), service, "$deleteFromPrimitiveList/finalizers"))

			ids := metadataPatches(w, kube.Calls(), service, w.Words.IDAnnotation)
			require.Len(t, ids, 1)
			assert.Equal(t, service.UID, ids[0].UID)
			assert.ElementsMatch(t, []string{w.Words.IDAnnotation, harness.ClaimKey}, slices.Collect(maps.Keys(ids[0].Annotations)))
			for _, patch := range metadataPatches(w, kube.Calls(), service, "finalizers") {
				assert.Equal(t, []string{finalizer}, slices.Concat(patch.Finalizers, patch.Removed))
			}
		}
		assert.Equal(t, []patchOfMetadata{{UID: classed.UID, Finalizers: []string{harness.FairleadClass}}, {UID: classed.UID, Removed: []string{harness.FairleadClass}}},
			metadataPatches(w, kube.Calls(), classed, "finalizers"))

		// An ID that is on its way when the Service is replaced must not reach the successor.
		isID := func(call tap.Call) bool { return strings.Contains(call.Body, `"`+w.Words.IDAnnotation+`":`) }
		held := w.Hold(kube, isID)
		replaced := w.Create("replaced")
		held.Await()
		w.ForceOut(replaced)
		successor := w.Create("replaced", harness.OfType(v1.ServiceTypeClusterIP))
		held.Release()
		w.Await("the patch is refused", func() error {
			return harness.Same(1, len(kube.Calls().Where(func(call tap.Call) bool { return isID(call) && call.Status >= http.StatusBadRequest })))
		})
		assert.Empty(t, w.Get(successor).Annotations)
	})
}
