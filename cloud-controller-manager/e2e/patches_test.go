package e2e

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

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

// patchOfMetadata is what a strategic merge patch does to an object's metadata.
type patchOfMetadata struct {
	UID         types.UID
	Annotations map[string]string
	Finalizers  []string
	Removed     []string `json:"$deleteFromPrimitiveList/finalizers"`
}

func (w *world) metadataPatches(calls tap.Calls, service *v1.Service, text string) []patchOfMetadata {
	w.t.Helper()
	var patches []patchOfMetadata
	for _, call := range calls.Writes() {
		if call.Resource == service.Namespace+"/"+service.Name && strings.Contains(call.Body, text) {
			var patch struct{ Metadata patchOfMetadata }
			require.Contains(w.t, call.Op, "PATCH services")
			require.NoError(w.t, json.Unmarshal([]byte(call.Body), &patch))
			patches = append(patches, patch.Metadata)
		}
	}
	return patches
}

func TestPatchesAreMinimalAndGuarded(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, w *world) {
		const foreign = "example.com/hold"
		kube := w.tapKubernetes()
		w.start()
		web := w.serve("web", withFinalizers(foreign), annotated("example.com/team", "shop"))
		classed := w.serve("classed", withFinalizers(foreign), ofClass(fairleadClass))
		w.restart()

		for service, finalizer := range map[*v1.Service]string{web: stockFinalizer, classed: fairleadClass} {
			w.change(service, withPort(443, v1.ProtocolTCP))
			w.startDeleting(service)
			w.awaitFinalizers(service, foreign)
			// The tap records a call only after it has taken effect.
			w.await("the removal is on record", func() error {
				return same(true, len(w.metadataPatches(kube.Calls(), service, "$deleteFromPrimitiveList/finalizers")) > 0)
			})

			ids := w.metadataPatches(kube.Calls(), service, w.words.IDAnnotation)
			require.Len(t, ids, 1)
			assert.Equal(t, service.UID, ids[0].UID)
			assert.ElementsMatch(t, []string{w.words.IDAnnotation, claimKey}, slices.Collect(maps.Keys(ids[0].Annotations)))
			for _, patch := range w.metadataPatches(kube.Calls(), service, "finalizers") {
				assert.Equal(t, []string{finalizer}, slices.Concat(patch.Finalizers, patch.Removed))
			}
		}
		assert.Equal(t, []patchOfMetadata{{UID: classed.UID, Finalizers: []string{fairleadClass}}, {UID: classed.UID, Removed: []string{fairleadClass}}},
			w.metadataPatches(kube.Calls(), classed, "finalizers"))

		// An ID that is on its way when the Service is replaced must not reach the successor.
		isID := func(call tap.Call) bool { return strings.Contains(call.Body, `"`+w.words.IDAnnotation+`":`) }
		held := w.hold(kube, isID)
		replaced := w.create("replaced")
		held.await()
		w.forceOut(replaced)
		successor := w.create("replaced", ofType(v1.ServiceTypeClusterIP))
		held.release()
		w.await("the patch is refused", func() error {
			return same(1, len(kube.Calls().Where(func(call tap.Call) bool { return isID(call) && call.Status >= http.StatusBadRequest })))
		})
		assert.Empty(t, w.get(successor).Annotations)
	})
}
