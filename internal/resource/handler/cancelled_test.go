package handler_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite"
)

// retry deploys with rollback disabled, once for each step. A step is a name, and then whether a later resource fails or
// the deployment is cancelled during OnEvent.
func (w *world) retry(steps string) {
	w.onEvent = w.takes(time.Minute, named)
	for i, step := range strings.Fields(steps) {
		name, ending, _ := strings.Cut(step, "-")
		if ending == "fails" {
			w.Break("After", 0)
		}
		calls := len(w.events)
		stack := w.StartWithoutRollback("app", app{name: name, size: strconv.Itoa(i)}.String(), nil)
		if ending == "cancelled" {
			w.untilEvents(calls + 1)
			w.Cancel(stack)
		}
		w.Finish(stack, "UPDATE_FAILED")
		w.Pass(3 * time.Minute)
	}
}

// leavesOnly checks which indexes exist, once all is quiet.
func (w *world) leavesOnly(id string) {
	w.t.Helper()
	w.Settle(time.Hour)
	live := map[string]bool{}
	for _, e := range w.events {
		if e.RequestType == "Delete" {
			delete(live, e.PhysicalResourceID)
		} else {
			live["index-"+e.ResourceProperties.Name] = true
		}
	}
	same(w.t, "the indexes", map[string]bool{id: true}, live)
}

func TestOnlyTheLastIdIsLeftAfterACancelledRetryThatWentBack(t *testing.T) {
	for _, steps := range []string{"b-fails a-cancelled", "b-fails a-cancelled c-fails", "b-fails a-fails b-cancelled"} {
		for _, last := range []string{"a", "b"} {
			t.Run(steps+" "+last, func(t *testing.T) {
				w := newWorld(t)
				w.apply(app{name: "a"})
				w.retry(steps)
				w.Finish(w.StartWithoutRollback("app", app{name: last, size: "9"}.String(), nil), "UPDATE_COMPLETE")
				w.leavesOnly("index-" + last)
			})
		}
	}
}

func TestRollbackStackSparesAnIdThatACancelledRetryWentBackTo(t *testing.T) {
	w := newWorld(t)
	stack := w.apply(app{name: "a"})
	w.retry("b-fails a-cancelled a-fails")
	if err := w.CloudFormation.RollbackStack(stack); err != nil {
		t.Fatal(err)
	}
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.leavesOnly("index-a")
}

func TestACancelledReplacementThatRollbackStackLeftIsDeletedAtTheNextUpdate(t *testing.T) {
	w := newWorld(t)
	stack := w.apply(app{name: "a"})
	w.retry("b-fails a-fails c-cancelled")
	if err := w.CloudFormation.RollbackStack(stack); err != nil {
		t.Fatal(err)
	}
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.Pass(time.Minute)
	w.apply(app{name: "a", size: "9"})
	w.leavesOnly("index-a")
}

func TestAnIdThatTheRollbackOfOneResourceWentBackToIsSpared(t *testing.T) {
	for _, repair := range []string{"RollbackStack", "retry"} {
		t.Run(repair, func(t *testing.T) {
			w := newWorld(t, suite.Options{Options: sandbox.Options{Switches: cloud.Switches{FailedCustomResourceRolledBack: true}}})
			stack := w.apply(app{name: "a", waits: true})
			w.isComplete = only("Update index-b b forward", raises, complete)
			w.Finish(w.StartWithoutRollback("app", app{name: "b", waits: true}.String(), nil), "UPDATE_FAILED")
			w.Pass(time.Minute)
			if repair == "retry" {
				w.Finish(w.StartWithoutRollback("app", app{name: "a", size: "1", waits: true}.String(), nil), "UPDATE_COMPLETE")
			} else if err := w.CloudFormation.RollbackStack(stack); err != nil {
				t.Fatal(err)
			}
			w.leavesOnly("index-a")
		})
	}
}

func TestTheCleanupOfAFailedReplacementSparesWhatReplacedItInTurn(t *testing.T) {
	w := newWorld(t, suite.Options{Options: sandbox.Options{Switches: cloud.Switches{FailedCustomResourceRolledBack: true}}})
	w.apply(app{name: "a", waits: true})
	w.isComplete = only("Update index-b b forward", raises, complete)
	w.onEvent = only("Update index-b a rollback", func(event) (string, error) { return `{"PhysicalResourceId": "index-anew"}`, nil }, named)
	w.Finish(w.StartWithoutRollback("app", app{name: "b", waits: true}.String(), nil), "UPDATE_FAILED")
	w.Pass(time.Minute)
	w.Finish(w.StartWithoutRollback("app", app{name: "c", waits: true}.String(), nil), "UPDATE_COMPLETE")
	w.leavesOnly("index-c")
}

func TestACancelledUpdateThatArrivesAfterItsRetryBeganLeavesNothing(t *testing.T) {
	w := newWorld(t)
	w.apply(app{name: "a"})
	w.Pass(time.Minute)
	w.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration { return []time.Duration{20 * time.Second} }
	stack := w.StartWithoutRollback("app", app{name: "b"}.String(), nil)
	w.Pass(2 * time.Second)
	w.Cancel(stack)
	w.Finish(stack, "UPDATE_FAILED")
	w.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration { return []time.Duration{time.Minute} }
	w.Pass(time.Second)
	w.Finish(w.StartWithoutRollback("app", app{name: "c"}.String(), nil), "UPDATE_COMPLETE")
	w.leavesOnly("index-c")
}

func TestAnIdThatAFailedRollbackWentBackToIsDeletedUnlessARetryUsesIt(t *testing.T) {
	rename := strings.NewReplacer("  Index:", "  Renamed:", "Ref Index", "Ref Renamed", "On: Index", "On: Renamed")
	for left, retry := range map[string]string{"index-c": rename.Replace(app{name: "c"}.String()), "index-a": app{name: "a", size: "1"}.String()} {
		t.Run(left, func(t *testing.T) {
			w := newWorld(t, suite.Options{Options: sandbox.Options{Switches: cloud.Switches{FailedCustomResourceRolledBack: true}}})
			w.apply(app{name: "a", waits: true})
			w.isComplete = raises
			w.Finish(w.StartWithoutRollback("app", app{name: "b", waits: true}.String(), nil), "UPDATE_FAILED")
			w.ExpectAlarm("RollbackUnfinished", "went on without this resource")
			w.isComplete = complete
			w.Pass(time.Minute)
			w.Finish(w.StartWithoutRollback("app", retry, nil), "UPDATE_COMPLETE")
			w.leavesOnly(left)
		})
	}
}

func TestTheDeleteOfAFailedReplacementThatIsGoneRaisesNoAlarmUnderEnforce(t *testing.T) {
	w := newWorld(t, suite.Options{Parameters: map[string]string{"VerifyRequests": "Enforce"}})
	stack := w.apply(app{name: "a", waits: true})
	w.isComplete = only("Update index-b b1 forward", raises, complete)
	for _, name := range []string{"a", "b", "c"} {
		if name != "b" {
			w.Break("After", 0)
		}
		w.Finish(w.StartWithoutRollback("app", app{name: name, size: "1", waits: true}.String(), nil), "UPDATE_FAILED")
		w.Pass(time.Minute)
	}
	if err := w.CloudFormation.RollbackStack(stack); err != nil {
		t.Fatal(err)
	}
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.leavesOnly("index-a")
}
