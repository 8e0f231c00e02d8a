package bench

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	samples               = 10
	metricsPath, heapPath = "/metrics", "/debug/pprof/heap"
)

// Sample is what a controller holds while there is no Service.
type Sample struct {
	Cycles int
	// Heap is in use after a garbage collection, and Resident is the peak since the phase began. Both are bytes.
	Heap, Resident     int64
	Goroutines, Series int
	// Records counts Fairlead's Leases, and RecordBytes is their size.
	Records, RecordBytes int
}

// cycle gives every Service a new name, so that whatever is kept by name adds up.
func (r *Run) cycle(ctx context.Context) error {
	if err := r.sample(ctx); err != nil {
		return err
	}
	for taken := 0; r.cycled < r.Cycles; {
		for _, phase := range []Phase{Create, Delete} {
			if err := phase.act(r, ctx); err != nil {
				return err
			}
			if err := r.await(ctx, func() bool { return phase.reached(r) }); err != nil {
				return err
			}
		}
		r.cycled += r.Services
		if due := r.cycled * samples / r.Cycles; due > taken {
			taken = due
			if err := r.sample(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Run) sample(ctx context.Context) error {
	if err := r.awaitQuiet(ctx); err != nil {
		return err
	}
	if err := r.collectGarbage(ctx); err != nil {
		return err
	}
	metrics, err := r.get(ctx, metricsPath)
	if err != nil {
		return err
	}
	sample := Sample{Cycles: r.cycled, Resident: peakMemory(r.controller.Pid())}
	for line := range strings.Lines(string(metrics)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		sample.Series++
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch value, _ := strconv.ParseFloat(text, 64); name { // The two that matter have no labels.
		case "go_memstats_heap_alloc_bytes":
			sample.Heap = int64(value)
		case "go_goroutines":
			sample.Goroutines = int(value)
		}
	}
	leases, err := r.Plane.Client.CoordinationV1().Leases(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, lease := range leases.Items {
		if strings.HasPrefix(lease.Name, "fairlead-") && !strings.HasPrefix(lease.Name, "fairlead-controller-") {
			sample.Records++
			sample.RecordBytes += lease.Size()
		}
	}
	r.Sampled(sample)
	return nil
}

// collectGarbage keeps the heap's profile beside the log.
func (r *Run) collectGarbage(ctx context.Context) (err error) {
	if r.Contender.kind == lbc {
		return nil // It serves no profiles.
	}
	var profile []byte
	for range 2 { // What is pooled outlives one collection.
		if profile, err = r.get(ctx, heapPath+"?gc=1"); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(r.Dir, fmt.Sprintf("heap-%d.pprof", r.cycled)), profile, 0o600)
}

func (r *Run) get(ctx context.Context, path string) ([]byte, error) {
	scheme := "https"
	if r.Contender.kind == lbc {
		scheme = "http"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s://127.0.0.1:%d%s", scheme, r.metricsPort, path), nil)
	if err != nil {
		return nil, err
	}
	// The controller signs its own certificate.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	reply, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("reading %s: %s", path, reply.Status)
	}
	return io.ReadAll(reply.Body)
}
