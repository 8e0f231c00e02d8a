package reconcile

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/serving"
)

func TestHealthPollsBackOffToTheDriftCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c servingCache
		delays := func(after time.Duration) (all []time.Duration) {
			waiting := serving.Verdict{Awaited: []serving.Awaited{{After: after}}}
			for at := c.nextPoll(waiting, 5*time.Minute); !at.IsZero(); at = c.nextPoll(waiting, 5*time.Minute) {
				all = append(all, time.Until(at))
				time.Sleep(time.Second)
				assert.Equal(t, at, c.nextPoll(waiting, 5*time.Minute), "another verdict does not put it off")
				time.Sleep(time.Until(at))
				assert.True(t, c.takePoll())
				assert.False(t, c.takePoll())
			}
			return all
		}
		assert.Equal(t, []time.Duration{30 * time.Second, time.Minute, 2 * time.Minute, 4 * time.Minute}, delays(30*time.Second))
		assert.Zero(t, c.nextPoll(serving.Verdict{}, 5*time.Minute))
		assert.Empty(t, delays(30*time.Second), "endpoints that come and go start no new polls")

		c.nextPoll(serving.Verdict{Settled: true}, 5*time.Minute)
		assert.Empty(t, delays(5*time.Minute))
		assert.Equal(t, quickestHealthPoll, delays(0)[0])
	})
}
