package faults_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"stackhand/internal/sandbox"
	"stackhand/internal/sandbox/events"
	"stackhand/internal/sandbox/sim"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the first seed of the simulation")
	seeds     = flag.Uint64("seeds", 12, "how many histories to simulate")
	harsh     = flag.Bool("harsh", false, "draw trouble about twice as often, to find rare faults sooner")

	verifyRequests = flag.String("verify-requests", "", "install with this VerifyRequests, instead of drawing it")
)

var (
	verifyModes      = []string{"Off", "Report", "Report", "Enforce", "Enforce", "Enforce"}
	requestsEnforced = rarePath("VerifyRequests is Enforce")
)

// The tests allocate fast and keep little, so the default setting spends a fifth of the time on garbage collection.
func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	m.Run()
}

// runInParallel is t.Parallel, except that -failfast also skips a test that was waiting when its sibling failed.
func runInParallel(t, parent *testing.T) {
	t.Parallel()
	if parent.Failed() && flag.Lookup("test.failfast").Value.String() == "true" {
		t.SkipNow()
	}
}

// simulation is one random history of two stacks. These files make it up:
//
//	features_test.go      the features that its templates are drawn from
//	addons_test.go        the hook, the macro and the drain's entrypoint, which come on top
//	templates_test.go     how their resources become a template
//	operator_test.go      what a person does to a stack
//	disturbances_test.go  what AWS does meanwhile
//	work_test.go          what tasks and builds do
//	causes_test.go        the check that every failure has a cause, and the limits of the promises
//	coverage_test.go      the count of rare paths
//	story_test.go         what a failing seed prints
type simulation struct {
	*suitetest.World
	t      *testing.T
	seed   uint64
	random *rand.Rand
	parts  []usedFeature
	stacks []*stackPlan
	addOns addOnChoice
	// preamble holds the sections that the add-ons put at the top of every template.
	preamble string
	// checks holds the checks of each template that was deployed, by its body.
	checks map[string][]check
	// broken holds the failures that wait for native resources.
	broken  map[string]*breakage
	outages []outage
	// lostCalls holds the times at which a state machine lost its call to a function of the stack.
	lostCalls []time.Time
	// aborts holds the times at which a person aborted an execution.
	aborts []time.Time
	// missedRuns holds the times at which the reconciler should have run, and was late or did not.
	missedRuns []time.Time
	lostEvents []events.Event
	causes     []cause
	// failures holds those that parts have found. verifyCauses finds the rest.
	failures []failure
	// taken holds the rare paths that this history took, and the limits that it met.
	taken map[*path]bool
	notes []note
}

// longestWait is well over the day for which a cleanup is tried.
const longestWait = 72 * time.Hour

var stackNames = []string{"alpha", "beta"}

func TestSimulation(t *testing.T) {
	// A parallel test is a goroutine from the moment that it is declared, so batches bound how many there are.
	const batch = 500
	counts := loadCoverage(t)
	for first := *firstSeed; first < *firstSeed+*seeds; first += batch {
		t.Run("from "+strconv.FormatUint(first, 10), func(t *testing.T) {
			parent := t
			for seed := first; seed < min(first+batch, *firstSeed+*seeds); seed++ {
				t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
					runInParallel(t, parent)
					counts.add(simulate(t, seed).taken)
				})
			}
		})
	}
	counts.report(t)
}

func TestASeedReplaysExactly(t *testing.T) {
	trace := func(seed uint64) (lines []string) {
		for _, c := range simulate(t, seed).Calls {
			lines = append(lines, fmt.Sprint(c.At, c.Name(), c.Fault, c.Err))
		}
		return lines
	}
	var previous []string
	for seed := range uint64(3) {
		first := trace(seed)
		same(t, "the second run's calls", first, trace(seed))
		if slices.Equal(first, previous) {
			t.Error("two seeds gave one history")
		}
		previous = first
	}
}

func simulate(t *testing.T, seed uint64) *simulation {
	verifyMode := cmp.Or(*verifyRequests, verifyModes[rand.New(rand.NewPCG(seed, 2)).IntN(len(verifyModes))])
	options := suite.Options{Options: sandbox.Options{Seed: seed}, Parameters: map[string]string{"VerifyRequests": verifyMode}}
	chosen := drawAddOns(seed)
	options.Parameters["GuardMode"] = chosen.guardMode
	s := &simulation{
		World: suitetest.New(t, options), t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 1)), addOns: chosen,
		checks: map[string][]check{}, broken: map[string]*breakage{}, taken: map[*path]bool{},
	}
	defer s.tellStory(seed)
	s.note("VerifyRequests is %s", verifyMode)
	s.tookIf(verifyMode == "Enforce", requestsEnforced)
	s.addCommonCauses()
	s.scriptWork()
	s.drawFeatures()
	s.useAddOns()
	s.drawStacks()
	s.disturb()
	for range 2 + s.random.IntN(2) {
		s.round()
	}
	s.inParallel(s.stacks, s.deleteForGood)
	s.comeToRest()
	for _, p := range s.parts {
		p.verify()
	}
	s.verifyCauses()
	s.verifyNothingTellsTheSecret()
	for _, finding := range s.Audit() {
		t.Errorf("audit: %s", finding)
	}
	return s
}

// round deploys one stack or both, and checks them once the account is idle. A second deployment in a round meets
// whatever the first has left going on.
func (s *simulation) round() {
	s.inParallel(s.stacks[:pick(s, 1, 1, 2)], func(plan *stackPlan) {
		s.deploy(plan)
		if !plan.calm && s.chance(40) {
			s.deploy(plan)
		}
	})
	s.comeToRest()
	for _, p := range s.parts {
		if o, ok := p.part.(operatedPart); ok {
			s.inParallel(s.stacks, o.operate)
			s.comeToRest()
		}
	}
	for _, plan := range s.stacks {
		s.checkStack(plan)
	}
}

func (s *simulation) inParallel(plans []*stackPlan, operate func(*stackPlan)) {
	var people []*sim.Process
	for _, plan := range plans {
		people = append(people, s.Go(func() { operate(plan) }))
	}
	for _, person := range people {
		if !s.Wait(longestWait, &person.Ended) {
			s.t.Fatal("a stack is still busy after three days")
		}
	}
}

// comeToRest runs until every outage is over, the account is idle, and no stack is left in a failed state.
func (s *simulation) comeToRest() {
	for {
		idle := s.Settle(longestWait)
		failed := slices.DeleteFunc(slices.Clone(s.stacks), func(plan *stackPlan) bool { return !plan.failed() })
		// The search for abandoned edge functions waits for a failed stack's repair.
		if !idle && len(failed) == 0 {
			s.t.Fatal("the account is still busy after three days")
		}
		if len(failed) == 0 || s.t.Failed() {
			return
		}
		s.inParallel(failed, s.repair)
	}
}

// checkStack checks that the template which a stack stands on has taken effect.
func (s *simulation) checkStack(plan *stackPlan) {
	if plan.stack == nil || slices.Contains([]string{"ROLLBACK_COMPLETE", "DELETE_COMPLETE"}, plan.stack.Status) {
		return
	}
	checks, deployed := s.checks[string(plan.stack.Input.Body)]
	if !deployed {
		s.t.Fatalf("stack %s stands on a template that was never deployed:\n%s", plan.name, plan.stack.Input.Body)
	}
	for _, c := range checks {
		c.holds(s.stackOf(plan, c.feature))
	}
}

func (s *simulation) chance(percent int) bool { return s.random.IntN(100) < percent }

func (s *simulation) within(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d)))
}

func pick[T any](s *simulation, options ...T) T { return options[s.random.IntN(len(options))] }
