package expiring

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnEntryLastsFromItsLastWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New[string, int](time.Minute)
		m.Set("renewed", 1)
		m.Set("expired", 1)
		m.SetFor("long", 2, time.Hour)
		m.SetFor("deleted", 1, time.Hour)
		m.Delete("deleted")
		time.Sleep(30 * time.Second)
		m.Set("renewed", 3)
		time.Sleep(30 * time.Second)

		for key, want := range map[string]int{"renewed": 3, "long": 2, "expired": 0, "deleted": 0} {
			got, ok := m.Get(key)
			assert.Equal(t, want, got, key)
			assert.Equal(t, want != 0, ok, key)
		}
	})
}

func TestExpiredEntriesDoNotAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const live = 100
		m := New[int, int](live * time.Second)
		for i := range 100 * live {
			m.Set(i, i)
			time.Sleep(time.Second)
		}
		assert.Less(t, len(m.entries), 2*live)
	})
}
