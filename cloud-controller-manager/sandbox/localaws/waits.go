package localaws

import (
	"slices"
	"time"
)

// wait is a change that takes time. Its length is an option, read anew each time.
type wait struct {
	start  time.Time
	length *time.Duration
	// limit, if not zero, ends the wait earlier.
	limit time.Duration
	then  func()
}

func (w *wait) elapsed() bool {
	age := time.Since(w.start)
	return age >= *w.length || w.limit > 0 && age >= w.limit
}

func (a *account) after(length *time.Duration, then func()) *wait {
	w := &wait{start: time.Now(), length: length, then: then}
	a.waits = append(a.waits, w)
	return w
}

func (a *account) endElapsedWaits() {
	a.waits = slices.DeleteFunc(a.waits, func(w *wait) bool {
		if !w.elapsed() {
			return false
		}
		w.then()
		return true
	})
}
