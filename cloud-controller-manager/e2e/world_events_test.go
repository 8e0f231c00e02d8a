package e2e

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (w *world) events(service *v1.Service) []v1.Event {
	w.t.Helper()
	list, err := w.kube.CoreV1().Events(service.Namespace).List(w.ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(service.UID)})
	require.NoError(w.t, err)
	return list.Items
}

// warnings lists the Service's Warning events as "reason: message".
func (w *world) warnings(service *v1.Service) []string {
	w.t.Helper()
	var warnings []string
	for _, event := range w.events(service) {
		if event.Type == v1.EventTypeWarning {
			warnings = append(warnings, event.Reason+": "+event.Message)
		}
	}
	return warnings
}

// awaitEvent waits for an event with the reason whose message holds all the texts.
func (w *world) awaitEvent(service *v1.Service, reason string, texts ...string) (found v1.Event) {
	w.t.Helper()
	w.await(fmt.Sprintf("%s has a %s event with %q", service.Name, reason, texts), func() error {
		var seen []string
		for _, found = range w.events(service) {
			if found.Reason == reason && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(found.Message, text) }) {
				return nil
			}
			seen = append(seen, found.Reason+": "+found.Message)
		}
		return fmt.Errorf("it has %q", seen)
	})
	return found
}

func (w *world) awaitWarning(service *v1.Service, reason string, texts ...string) {
	w.t.Helper()
	require.Equal(w.t, v1.EventTypeWarning, w.awaitEvent(service, reason, texts...).Type)
}

func (w *world) countEvents(service *v1.Service, reason string) (count int) {
	w.t.Helper()
	for _, event := range w.events(service) {
		if event.Reason == reason {
			count += int(event.Count)
		}
	}
	return count
}
