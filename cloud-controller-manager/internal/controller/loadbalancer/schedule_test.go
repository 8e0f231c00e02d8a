package loadbalancer

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"
)

func TestPollsCoincideAndSlowUnderLoad(t *testing.T) {
	for others, want := range map[int][]time.Duration{
		0:    {1, 2, 4, 8, 12},
		100:  {2, 4, 8, 12, 16},
		1000: {16, 32, 48, 64, 80},
	} {
		synctest.Test(t, func(t *testing.T) {
			polls, start := newPoller(), time.Now()
			for i := range others {
				polls.next(types.UID(fmt.Sprint(i)))
			}
			var seconds []time.Duration
			for range want {
				time.Sleep(time.Until(polls.next("web")))
				seconds = append(seconds, time.Since(start)/time.Second)
			}
			assert.Equal(t, want, seconds, "beside %d others", others)
		})
	}
}

func TestACrowdThatOneCallReadsIsPolledAtEveryBeat(t *testing.T) {
	for name, test := range map[string]struct {
		crowd, readTogether int
		waited, want        time.Duration
	}{
		"a crowd":                   {100, 200, 20 * time.Second, firstPoll},
		"that cannot be ready yet":  {100, 200, 8 * time.Second, slowestPoll},
		"that is stuck":             {100, 200, 2 * crowdPatience, slowestPoll},
		"that takes several calls":  {100, 50, 20 * time.Second, slowestPoll},
		"too few to share the cost": {smallestCrowd - 1, 200, 20 * time.Second, slowestPoll},
	} {
		synctest.Test(t, func(t *testing.T) {
			polls := newPoller()
			for i := range test.crowd {
				polls.sooner(types.UID(fmt.Sprint(i)), time.Now(), test.readTogether)
			}
			time.Sleep(test.waited)
			assert.Equal(t, test.want, time.Until(polls.sooner("0", time.Now().Add(slowestPoll), test.readTogether)), name)
		})
	}
}
