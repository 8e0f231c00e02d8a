package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type series struct {
	name   string
	labels map[string]string
	value  float64
}

// scrape is one reading of /metrics.
type scrape []series

func parseScrape(page string) (all scrape) {
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		s := series{name: line[:strings.IndexAny(line, "{ ")], labels: map[string]string{}}
		s.value, _ = strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64) // Zero fails the checks.
		for _, pair := range matcherPattern.FindAllStringSubmatch(line, -1) {
			s.labels[pair[1]] = pair[2]
		}
		all = append(all, s)
	}
	return all
}

// where takes pairs of labels and values.
func (all scrape) where(name string, pairs ...string) scrape {
	return slices.DeleteFunc(slices.Clone(all), func(s series) bool {
		for pair := range slices.Chunk(pairs, 2) {
			if s.labels[pair[0]] != pair[1] {
				return true
			}
		}
		return s.name != name
	})
}

// monitor reads the secure port, and keeps every series that it has seen.
type monitor struct {
	w    *world
	url  string
	seen scrape
}

func (m *monitor) read(name string, pairs ...string) (sum float64, exists bool) {
	now := parseScrape(m.w.awaitPage(m.url, http.StatusOK))
	now = slices.DeleteFunc(now, func(s series) bool { return !strings.HasPrefix(s.name, "fairlead_") })
	m.seen = append(m.seen, now...)
	for _, s := range now.where(name, pairs...) {
		sum, exists = sum+s.value, true
	}
	return sum, exists
}

func (m *monitor) await(want float64, name string, pairs ...string) {
	m.w.t.Helper()
	m.awaitThat(func(got float64) bool { return got == want }, name, pairs)
}

func (m *monitor) awaitAbove(floor float64, name string, pairs ...string) {
	m.w.t.Helper()
	m.awaitThat(func(got float64) bool { return got > floor }, name, pairs)
}

func (m *monitor) awaitThat(holds func(float64) bool, name string, pairs []string) {
	m.w.t.Helper()
	m.w.await(fmt.Sprint(name, pairs, " is as expected"), func() error {
		if got, exists := m.read(name, pairs...); !exists || !holds(got) {
			return fmt.Errorf("it is %v (exported: %v)", got, exists)
		}
		return nil
	})
}
