package model

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
)

var modelLength = flag.Int("model.steps", 60, "how many steps the model takes on each cloud")

const (
	// modelRunLength is the most steps in one run. A run mostly waits, so several share a long model side by side.
	modelRunLength = 350
	// modelCrowd limits the objects of each kind.
	modelCrowd = 4
	// modelBurst is the most steps that run into each other before a rest.
	modelBurst = 8
)

// modelStep is drawn before the run, so its choices are numbers that wrap round whatever there then is.
type modelStep struct {
	move     modelMove
	who, how int
	// name is for an object that the step creates.
	name string
}

// modelMove says what it did, or nothing if the state does not allow it.
type modelMove func(*modelRig, modelStep) string

// modelDeck is dealt in full before any move comes again, so even a short run tries them all.
var modelDeck = []modelMove{
	modelCreateService, modelCreateService, modelAdopt, modelCopy, modelEditService, modelEditService, modelSwitchType, modelDeleteService, modelDeleteCopy,
	modelSwitchTargets, modelSwitchPort, modelSwitchNodePort, modelSwitchPolicy, modelSwitchProtocol, modelInvalidate,
	modelTakeOver, modelInherit, modelDeleteService,
	modelCreateClassic, modelAdoptClassic, modelInheritClassic,
	modelStartPod, modelStopPod,
	modelBind, modelEditBinding, modelUnbind,
	modelCreateRule, modelCreateRule, modelEditRule, modelDeleteRule,
	modelJoinNode, modelLabelNode, modelRemoveNode,
	modelTamperWithLoadBalancer, modelTamperWithRule,
	modelAnswerWithNothing, modelLoseSlices, modelTaintNodes, modelMisspell, modelMistypeTLS, modelMistypeBinding, modelAdoptSilently, modelFillGroup, modelMistypeID,
	modelLoseRecords, modelForceOut, modelCreateLate, modelPauseLeader,
	modelLag, modelRestart, modelFailCloud, modelFailCloud, modelFailKubernetes,
}

// modelGame is a model: what it starts from, and its deck.
type modelGame struct {
	// suffix tells its runs from the other's.
	suffix string
	// open leads to the first rest. It may log steps of its own.
	open func(m *modelRig, rest func(did ...string))
	deck []modelMove
	// It takes one step for every so many that -model.steps asks for.
	every int
	drift time.Duration
}

var modelGames = []modelGame{
	{open: modelOpen, deck: modelDeck, every: 1, drift: time.Second},
	// Nothing here drifts, and the members of a group take turns at their checks.
	{suffix: "-sharing", open: sharingOpen, deck: sharingDeck, every: 3, drift: 15 * time.Second},
	{suffix: "-addons", open: addonOpen, deck: addonDeck, every: 4, drift: 3 * time.Second},
}

func modelOpen(m *modelRig, rest func(did ...string)) {
	m.startOldCluster()
	m.addService("first")
	m.addRule("first-rule", modelAnchor, 7777)
	rest()
	// Chance seldom deletes a copy before its original, which is the case that does harm.
	rest(modelCopy(m, modelStep{name: "first-copy"}), modelDeleteCopy(m, modelStep{}))
}

// modelBursts draws the steps. Nothing is shrunk: a replay takes as long as the run, and timing differs.
func modelBursts(deck []modelMove) *rapid.Generator[[][]modelStep] {
	return rapid.Custom(func(t *rapid.T) (bursts [][]modelStep) {
		for moves := rapid.Permutation(deck).Draw(t, "moves"); len(moves) > 0; {
			burst := make([]modelStep, min(len(moves), modelBurst-rapid.IntRange(0, modelBurst-2).Draw(t, "early")))
			for i := range burst {
				burst[i] = modelStep{move: moves[i], who: rapid.IntRange(0, 59).Draw(t, "who"), how: rapid.IntRange(0, 359).Draw(t, "how")}
			}
			bursts, moves = append(bursts, burst), moves[len(burst):]
		}
		return bursts
	})
}

// TestModel disturbs the controller in bursts of steps. The rig checks every write, and each rest.
func TestModel(t *testing.T) {
	t.Parallel()
	for _, game := range modelGames {
		length := *modelLength / game.every
		runs := max(1, (length+modelRunLength-1)/modelRunLength)
		for _, cloud := range harness.Clouds {
			for run := range runs {
				t.Run(fmt.Sprint(cloud, game.suffix, "-", run), func(t *testing.T) {
					game.run(t, harness.NewWorld(t, cloud), *modelSeed<<16+run<<12, (length+run)/runs)
				})
			}
		}
	}
}

func (g modelGame) run(t *testing.T, w *harness.World, seed, length int) {
	// The stock node controller leaves a failed update of addresses to its next round.
	m := newModelRig(w, "--drift-interval="+g.drift.String(), "--node-status-update-frequency=5s")
	m.setWaits(initialTime, drainTime)
	var log []string
	steps := 0
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("-seed=%d failed after %d steps:\n%s", *modelSeed, steps, strings.Join(log, "\n"))
		}
	})
	rest := func(did ...string) {
		log = append(append(log, did...), "rest")
		m.converge()
		m.requireIdle()
	}

	g.open(m, rest)
	for deal := 0; steps < length; deal++ {
		for _, burst := range modelBursts(g.deck).Example(seed + deal) {
			for _, step := range burst[:min(len(burst), length-steps)] {
				m.tend()
				step.name = fmt.Sprint("step-", steps+1)
				if did := step.move(m, step); did != "" {
					steps++
					log = append(log, fmt.Sprintf("%d. %s", steps, did))
					m.awaitCalls(step.how % 7)
				}
			}
			if log[len(log)-1] != "rest" {
				rest()
			}
		}
	}

	log = append(log, "delete everything")
	for len(m.services)+len(m.bindings)+len(m.rules) > 0 {
		for _, remove := range []modelMove{modelDeleteService, modelDeleteCopy, modelUnbind, modelDeleteRule} {
			remove(m, modelStep{})
		}
	}
	rest()
}

// awaitCalls lets the controller get partway, so that the next step lands inside a pass.
// It gives up soon, since a step may cause no call.
func (m *modelRig) awaitCalls(count int) {
	want, giveUp := len(m.Cloud.Tap().Calls())+count, time.Now().Add(4*harness.PollInterval)
	m.Await("the controller has made some calls", func() error {
		return harness.Same(true, len(m.Cloud.Tap().Calls()) >= want || time.Now().After(giveUp))
	})
}
