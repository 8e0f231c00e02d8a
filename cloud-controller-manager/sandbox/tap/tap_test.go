package tap_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

var (
	create = tap.Call{Op: "CreateThing", Write: true}
	list   = tap.Call{Op: "ListThings"}
)

// api counts the calls that took effect.
type api struct {
	tap.Tap
	served int
}

func (a *api) call(ctx context.Context, call tap.Call) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	serve := func(w http.ResponseWriter, _ *http.Request) {
		a.served++
		w.Header().Set("Request-Id", "1")
		fmt.Fprint(w, "served")
	}
	refuse := func(w http.ResponseWriter, refusal tap.Refusal) { w.WriteHeader(refusal.Status) }
	a.Serve(reply, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil), call, serve, refuse)
	return reply
}

func TestCallsAreServedAndRecorded(t *testing.T) {
	var a api
	reply := a.call(t.Context(), list)
	a.call(t.Context(), create)

	assert.Equal(t, "served", reply.Body.String())
	assert.Equal(t, "1", reply.Header().Get("Request-Id"))
	assert.Equal(t, []string{list.Op, create.Op}, a.Calls().Ops())
	assert.Equal(t, tap.Calls{{Op: create.Op, Write: true, Status: http.StatusOK}}, a.Calls().Writes())
	assert.Equal(t, []string{list.Op}, a.Calls().Where(tap.OpContains("List")).Ops())
	a.Reset()
	assert.Empty(t, a.Calls())
}

func TestAWriteIsOnRecordOnceItsEffectShows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls tap.Tap
		calls.Observe(func(tap.Call) { calls.Calls() }) // An observer must not wait for its own call.
		writeWithSlowReply := func() {
			effect := make(chan struct{})
			go calls.Serve(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil), create, func(http.ResponseWriter, *http.Request) {
				close(effect)
				time.Sleep(time.Second)
			}, nil)
			<-effect
		}

		writeWithSlowReply()
		assert.Equal(t, []string{create.Op}, calls.Calls().Ops())

		writeWithSlowReply()
		calls.Reset()
		time.Sleep(time.Minute)
		assert.Empty(t, calls.Calls())

		assert.Panics(t, func() {
			calls.Serve(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil), create, func(http.ResponseWriter, *http.Request) {
				panic(http.ErrAbortHandler)
			}, nil)
		})
		assert.Empty(t, calls.Calls(), "an aborted write is not waited for")
	})
}

func TestTheOldestMatchingFaultAppliesUntilSpentOrLifted(t *testing.T) {
	var a api
	a.Inject(tap.Fault{Match: tap.Op(create.Op), Times: 1, Refuse: &tap.Refusal{Status: http.StatusTooManyRequests}})
	lift := a.Inject(tap.Fault{Refuse: &tap.Refusal{Status: http.StatusForbidden}})

	assert.Equal(t, http.StatusForbidden, a.call(t.Context(), list).Code)
	assert.Equal(t, http.StatusTooManyRequests, a.call(t.Context(), create).Code)
	assert.Equal(t, http.StatusForbidden, a.call(t.Context(), create).Code)
	assert.Zero(t, a.served)
	lift()
	lift()
	assert.Equal(t, http.StatusOK, a.call(t.Context(), create).Code)
}

func TestALostReplyStillTakesEffectAndIsObserved(t *testing.T) {
	var a api
	servedWhenObserved := 0
	a.Observe(func(tap.Call) { servedWhenObserved = a.served })
	a.Inject(tap.Fault{LoseReply: true})

	require.PanicsWithValue(t, http.ErrAbortHandler, func() { a.call(t.Context(), create) })
	assert.Equal(t, 1, servedWhenObserved)
	assert.Equal(t, http.StatusOK, a.Calls()[0].Status)
}

func TestAHungCallRunsWhenLiftedUnlessItsCallerLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a api
		lift := a.Inject(tap.Fault{Hang: true})
		impatient, leave := context.WithCancel(t.Context())
		go a.call(impatient, create)
		go a.call(t.Context(), list)
		synctest.Wait()
		leave()
		synctest.Wait()
		assert.Empty(t, a.Calls())

		lift()
		synctest.Wait()
		assert.Equal(t, []string{list.Op}, a.Calls().Ops())
	})
}
