package handler_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite"
)

func TestAFailureInARollbackDoesNotJamTheStack(t *testing.T) {
	for name, created := range map[string]string{"with secret attributes": `{"Data": {"Key": "k"}, "NoEcho": true}`, "with none": `{}`} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.onEvent = returns(created)
			w.apply(app{size: "1"})
			w.onEvent = raises
			w.rollsBack(app{size: "2"}, "too many indexes")
			w.ExpectAlarm("RollbackUnfinished", "too many indexes")
			same(t, "the attributes", w.reply(0).Data, w.reply(2).Data)
			same(t, "NoEcho", w.reply(0).NoEcho, w.reply(2).NoEcho)
			same(t, "the id", w.reply(0).PhysicalResourceID, w.reply(2).PhysicalResourceID)
		})
	}
	t.Run("a Delete", func(t *testing.T) {
		w := newWorld(t)
		w.onEvent = only("Delete index-a a rollback", raises, named)
		w.Break("After", 0)
		w.rollsBack(app{name: "a"})
		w.ExpectAlarm("RollbackUnfinished", "too many indexes")
	})
}

func TestARollbackKeepsItsResourceIfItsOwnReplacementFails(t *testing.T) {
	w := newWorld(t)
	stack := w.apply(app{name: "a", size: "1", waits: true})
	w.onEvent = only("Update index-a a1 rollback", returns(`{"PhysicalResourceId": "index-c"}`), named)
	w.isComplete = only("Update index-c a1 rollback", raises, complete)
	w.Break("After", 0)
	w.rollsBack(app{name: "a", size: "2", waits: true})
	w.ExpectAlarm("RollbackUnfinished", "too many indexes")
	same(t, "Ref", "index-a", stack.Outputs["Id"])
	w.called("Create - a1 forward", "Update index-a a2 forward", "Update index-a a1 rollback", "Delete index-c a1 rollback")
}

func TestTheRollbackOfAnUpdateThatNeverReachedOnEventCallsNothing(t *testing.T) {
	w := newWorld(t)
	w.Lambda.Add(w.Region, "foreign")
	stack := w.apply(app{name: "a", size: "1"})
	w.rollsBack(app{name: "b", settings: "IntervalSeconds: 5"}, "needs IsComplete")
	w.rollsBack(app{name: "b", onEvent: "foreign"}, "does not belong")
	same(t, "the attributes", map[string]string{"Size": "1"}, stack.Resource("Index").Attributes)
	w.called("Create - a1 forward")
}

func TestARolledBackReplacementIsDeletedOnceAndTheOriginalIsLeftAlone(t *testing.T) {
	scenarios := map[string]func(*world){
		"a later resource fails": func(w *world) { w.Break("After", 0) },
		"IsComplete fails":       func(w *world) { w.isComplete = only("Update index-b b forward", raises, complete) },
		"cancelled during OnEvent": func(w *world) {
			w.onEvent = only("Update index-a b forward", w.takes(2*time.Minute, named), named)
			w.Break("Beside", 30*time.Second)
		},
		"cancelled during IsComplete": func(w *world) {
			w.isComplete = w.completeAfter(time.Minute)
			w.Break("Beside", 30*time.Second)
		},
	}
	for name, arrange := range scenarios {
		for suffix, updatedBack := range map[string]bool{"": false, ", updated back": true} {
			t.Run(name+suffix, func(t *testing.T) {
				w := newWorld(t, suite.Options{Options: sandbox.Options{Switches: cloud.Switches{ReplacedResourceUpdatedBack: updatedBack}}})
				stack := w.apply(app{name: "a", waits: true})
				arrange(w)
				w.rollsBack(app{name: "b", waits: true})
				same(t, "Ref", "index-a", stack.Outputs["Id"])
				w.called("Create - a forward", "Update index-a b forward", "Delete index-b b rollback")

				w.onEvent = named
				w.isComplete = complete
				w.apply(app{name: "b", waits: true})
				if waited := w.took(len(w.CloudFormation.Requests) - 2); waited > 10*time.Second {
					t.Errorf("the next Update took %s", waited)
				}
			})
		}
	}
}

func TestADeleteThatOvertakesItsCreateWaitsForIt(t *testing.T) {
	w := newWorld(t)
	w.onEvent = only("Create - a forward", w.takes(2*time.Minute, named), named)
	w.isComplete = only("Create index-a a forward", w.completeAfter(3*time.Minute), complete)
	w.Break("Beside", 30*time.Second)
	w.rollsBack(app{name: "a", waits: true})
	w.called("Create - a forward", "Delete index-a a rollback")
	if waited := w.events[1].at.Sub(w.events[0].at); waited < 3*time.Minute || waited > 4*time.Minute {
		t.Errorf("the Delete came after %s", waited)
	}
}

func TestADeleteWaitsForAStuckCreateForAQuarterOfServiceTimeout(t *testing.T) {
	w := newWorld(t)
	w.isComplete = only("Create index-a a forward", incomplete, complete)
	w.Break("Beside", 30*time.Second)
	w.rollsBack(app{name: "a", waits: true, properties: "ServiceTimeout: 600,"})
	w.called("Create - a forward", "Delete index-a a rollback")
	if waited := w.took(1); waited < 150*time.Second || waited > 3*time.Minute {
		t.Errorf("the Delete took %s", waited)
	}
}

func TestADeleteThatArrivesBeforeItsCreateCallsNothing(t *testing.T) {
	w := newWorld(t)
	w.delayFirstRequest(2 * time.Minute)
	w.Break("Beside", 30*time.Second)
	w.rollsBack(app{name: "a"})
	w.called()
}

func TestARollbackDeletesAReplacementWhileItsHandlersStillExist(t *testing.T) {
	w := newWorld(t)
	stack := w.apply(app{name: "a", waits: true})
	w.isComplete = only("Update index-b b forward", w.completeAfter(5*time.Minute), complete)
	w.Break("Beside", 30*time.Second)
	w.rollsBack(app{name: "b", waits: true})
	w.Destroy(stack)
	w.called("Create - a forward", "Update index-a b forward", "Delete index-b b rollback", "Delete index-a a teardown")
}

// The rollback gives up waiting for that Delete after half of its ServiceTimeout.
func TestADeploymentWaitsForTheDeleteOfAnIdThatItMayChooseAgain(t *testing.T) {
	w := newWorld(t)
	w.apply(app{name: "a", properties: "ServiceTimeout: 300,"})
	w.onEvent = w.takes(2*time.Minute, named)
	w.Break("Beside", 30*time.Second)
	w.rollsBack(app{name: "b"})
	if waited := w.took(2); waited < 150*time.Second || waited > 3*time.Minute {
		t.Errorf("the rollback took %s", waited)
	}
	w.apply(app{name: "b"})
	w.called("Create - a forward", "Update index-a b forward", "Delete index-b b rollback", "Update index-a b forward", "Delete index-a a cleanup")
	if gap := w.events[3].at.Sub(w.events[2].at); gap < 2*time.Minute {
		t.Errorf("the Update came %s after the Delete", gap)
	}
}

func TestARetainedReplacementIsNotDeletedByALaterUpdate(t *testing.T) {
	w := newWorld(t)
	retained := app{kind: "Custom::Index\n    DeletionPolicy: Retain\n    UpdateReplacePolicy: Retain", name: "a"}
	w.apply(retained)
	retained.name = "b"
	w.apply(retained)
	retained.name = "a"
	w.apply(retained)
	retained.size = "2"
	w.apply(retained)
	w.called("Create - a forward", "Update index-a b forward", "Update index-b a forward", "Update index-a a2 forward")
}

func TestAFailedCreateIsDeletedBeforeItIsRetriedWithRollbackDisabled(t *testing.T) {
	w := newWorld(t)
	w.isComplete = raises
	body := app{name: "a", waits: true}.String()
	stack := w.Finish(w.StartWithoutRollback("app", body, nil), "CREATE_FAILED")
	w.Pass(time.Minute)
	w.isComplete = complete
	w.Finish(w.StartWithoutRollback("app", body, nil), "UPDATE_COMPLETE")
	w.Destroy(stack)
	w.called("Create - a forward", "Delete index-a a forward", "Create - a forward", "Delete index-a a teardown")
}

func TestARollbackThatIsDeniedTheLedgerIsFinishedInTheBackground(t *testing.T) {
	w := newWorld(t)
	w.Break("After", 0)
	// Otherwise the rollback would delete OnEvent before it can be called.
	body := strings.Replace(app{name: "a", size: "1"}.String(), "Start: {", "Start: {DeletionPolicy: Retain, ", 1)
	w.RollsBackWithoutLedger("app", body, nil)
	w.called("Create - a1 forward", "Delete index-a a1 rollback")
}

func TestAChosenReplacementThatCloudFormationMissedGoesWithTheStack(t *testing.T) {
	w := newWorld(t)
	w.apply(app{name: "a", size: "1"})
	w.onEvent = w.takes(time.Minute, named)
	stack := w.StartWithoutRollback("app", app{name: "b", size: "1"}.String(), nil)
	w.untilEvents(2)
	w.Cancel(stack)
	w.Finish(stack, "UPDATE_FAILED")
	w.Settle(time.Hour)
	w.Destroy(stack)
	w.Settle(time.Hour)
	var deleted []string
	for _, e := range w.events[2:] {
		deleted = append(deleted, e.RequestType+" "+e.PhysicalResourceID)
	}
	slices.Sort(deleted)
	same(t, "the later calls of OnEvent", []string{"Delete index-a", "Delete index-b"}, deleted)
}

func TestAReplacementThatCloudFormationMissedIsDeletedBeforeTheRetry(t *testing.T) {
	for name, lag := range map[string]time.Duration{"fresh events": 0, "stale events": 3 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.apply(app{name: "a"})
			w.onEvent = w.takes(time.Minute, named)
			stack := w.StartWithoutRollback("app", app{name: "b"}.String(), nil)
			w.untilEvents(2)
			w.Cancel(stack)
			w.Finish(stack, "UPDATE_FAILED")
			w.Pass(90 * time.Second)
			w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: lag, MaxLag: lag}
			w.Finish(w.StartWithoutRollback("app", app{name: "c"}.String(), nil), "UPDATE_COMPLETE")
			w.called("Create - a forward", "Update index-a b forward", "Delete index-b b rollback", "Update index-a c forward", "Delete index-a a cleanup")
		})
	}
}

func TestAReplacementThatARollbackRetainedIsNotDeletedByTheNextUpdate(t *testing.T) {
	w := newWorld(t)
	retained := app{kind: "Custom::Index\n    DeletionPolicy: Retain\n    UpdateReplacePolicy: Retain", name: "a"}
	w.apply(retained)
	w.Break("After", 0)
	retained.name = "b"
	w.rollsBack(retained)
	retained.name = "c"
	w.apply(retained)
	w.called("Create - a forward", "Update index-a b forward", "Update index-a c forward")
}

func TestTheCleanupOfAFailedDeploymentSparesAnIdThatTheRetryWentBackTo(t *testing.T) {
	w := newWorld(t)
	w.apply(app{name: "a"})
	w.Break("After", 0)
	w.Finish(w.StartWithoutRollback("app", app{name: "b"}.String(), nil), "UPDATE_FAILED")
	w.Finish(w.StartWithoutRollback("app", app{name: "a"}.String(), nil), "UPDATE_COMPLETE")
	w.apply(app{name: "c"})
	w.called("Create - a forward", "Update index-a b forward", "Update index-b a forward", "Delete index-b b cleanup",
		"Update index-a c forward", "Delete index-a a cleanup")
}

func TestAMissedReplacementIsDeletedAfterItsLargePropertiesHaveExpired(t *testing.T) {
	w := newWorld(t)
	w.apply(app{name: "a"})
	w.onEvent = w.takes(time.Minute, named)
	large := app{name: "b", properties: "Body: " + strings.Repeat("x", 10<<10) + ","}
	stack := w.StartWithoutRollback("app", large.String(), nil)
	w.untilEvents(2)
	w.Cancel(stack)
	w.Finish(stack, "UPDATE_FAILED")
	w.Pass(40 * 24 * time.Hour)
	w.Finish(w.StartWithoutRollback("app", app{name: "c"}.String(), nil), "UPDATE_COMPLETE")
	w.called("Create - a forward", "Update index-a b forward", "Delete index-b  rollback", "Update index-a c forward", "Delete index-a a cleanup")
}

func TestAnIdIsSparedAcrossSeveralFailedRetries(t *testing.T) {
	w := newWorld(t)
	w.apply(app{name: "a"})
	for _, name := range []string{"b", "a"} {
		w.Break("After", 0)
		w.Finish(w.StartWithoutRollback("app", app{name: name, size: "1"}.String(), nil), "UPDATE_FAILED")
		w.Pass(time.Minute)
	}
	w.Finish(w.StartWithoutRollback("app", app{name: "a", size: "2"}.String(), nil), "UPDATE_COMPLETE")
	w.called("Create - a forward", "Update index-a b1 forward", "Update index-b a1 forward", "Update index-a a2 forward", "Delete index-b b1 cleanup")
}

func TestAnIdIsSparedHoweverOftenRetriesGoBackAndForth(t *testing.T) {
	for _, failed := range []string{"ba", "bab", "baba", "bcb", "bcab"} {
		for _, last := range []string{"a", "b"} {
			w := newWorld(t)
			w.apply(app{name: "a"})
			for _, name := range strings.Split(failed, "") {
				w.Break("After", 0)
				w.Finish(w.StartWithoutRollback("app", app{name: name, size: "1"}.String(), nil), "UPDATE_FAILED")
				w.Pass(time.Minute)
			}
			w.Finish(w.StartWithoutRollback("app", app{name: last, size: "2"}.String(), nil), "UPDATE_COMPLETE")
			live := map[string]bool{"index-a": true}
			for _, e := range w.events {
				if e.RequestType == "Delete" {
					delete(live, e.PhysicalResourceID)
				} else {
					live["index-"+e.ResourceProperties.Name] = true
				}
			}
			same(t, "what is left after "+failed+last, map[string]bool{"index-" + last: true}, live)
		}
	}
}

func TestDeletesThatAreSentTogetherAllSucceedInAnyOrder(t *testing.T) {
	for _, firstIsLateBy := range []time.Duration{0, 5 * time.Second} {
		w := newWorld(t)
		stack := w.apply(app{name: "a"})
		for _, name := range []string{"b", "a", "b"} {
			w.Break("After", 0)
			w.Finish(w.StartWithoutRollback("app", app{name: name, size: "1"}.String(), nil), "UPDATE_FAILED")
			w.Pass(time.Minute)
		}
		w.onEvent = w.takes(10*time.Second, named)
		deletes := 0
		w.CloudFormation.Amend = func(*cloudformation.Payload) {
			deletes++
			w.Pass(time.Duration(deletes) * time.Second)
		}
		w.Lambda.Deliveries = func(f *lambda.Function, _ []byte) []time.Duration {
			if f.Name != "stackhand-handler" {
				return []time.Duration{0}
			}
			defer func() { firstIsLateBy = 0 }()
			return []time.Duration{firstIsLateBy}
		}
		if err := w.CloudFormation.RollbackStack(stack); err != nil {
			t.Fatal(err)
		}
		w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
		for _, r := range w.CloudFormation.Requests {
			same(t, "the reason in the reply to a "+r.Payload.RequestType, "", r.Replies[0].Reason)
		}
	}
}

// chooseRetainedIDAgain replaces index a with b, and then goes back to a with rollback disabled.
func (w *world) chooseRetainedIDAgain() {
	retained := app{kind: "Custom::Index\n    UpdateReplacePolicy: Retain", name: "a"}
	w.apply(retained)
	retained.name = "b"
	w.apply(retained)
	retained.name = "a"
	w.Finish(w.StartWithoutRollback("app", retained.String(), nil), "UPDATE_COMPLETE")
}

func TestAnIdThatWasRetainedAndChosenAgainGetsItsDelete(t *testing.T) {
	w := newWorld(t)
	w.chooseRetainedIDAgain()
	w.Pass(time.Minute)
	w.Apply("app", "Resources: {Start: {Type: AWS::Lambda::Function, Properties: {FunctionName: start, Timeout: 600}}}", nil)
	w.called("Create - a forward", "Update index-a b forward", "Update index-b a forward", "Delete index-a a cleanup")
}

func TestAnIdThatWasChosenAgainGetsItsDeleteUnderAStaleStatus(t *testing.T) {
	w := newWorld(t)
	w.chooseRetainedIDAgain()
	// Only the status lags, back to the deployment that chose the id again.
	lag := cloudformation.StaleReads{Share: 1}
	completed := w.Now()
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		w.CloudFormation.StaleReads = cloudformation.StaleReads{}
		if c.Name() == "cloudformation:DescribeStacks" {
			lag.MinLag = w.Now().Sub(completed) + time.Millisecond
			w.CloudFormation.StaleReads = lag
		}
		return cloud.NoFault
	})
	w.Pass(time.Minute)
	w.Apply("app", "Resources: {Start: {Type: AWS::Lambda::Function, Properties: {FunctionName: start, Timeout: 600}}}", nil)
	if last := w.events[len(w.events)-1]; last.RequestType != "Delete" || last.PhysicalResourceID != "index-a" {
		t.Errorf("the last call of OnEvent is the %s of %s", last.RequestType, last.PhysicalResourceID)
	}
}

func TestAFailedReplacementThatCloudFormationIsDeletingGetsNoSecondDelete(t *testing.T) {
	w := newWorld(t, suite.Options{Options: sandbox.Options{Switches: cloud.Switches{FailedCustomResourceRolledBack: true}}})
	w.apply(app{name: "a", waits: true})
	w.Break("After", 0)
	w.Finish(w.StartWithoutRollback("app", app{name: "b", waits: true}.String(), nil), "UPDATE_FAILED")
	w.isComplete = only("Update index-c c forward", raises, complete)
	w.onEvent = only("Update index-c b rollback", returns(`{"PhysicalResourceId": "index-d"}`), w.takes(time.Minute, named))
	stack := w.Finish(w.StartWithoutRollback("app", app{name: "c", waits: true}.String(), nil), "UPDATE_FAILED")
	w.Lambda.Deliveries = func(_ *lambda.Function, payload []byte) []time.Duration {
		if strings.Contains(string(payload), `"PhysicalResourceId":"index-b"`) {
			return []time.Duration{10 * time.Second}
		}
		return []time.Duration{0}
	}
	if err := w.CloudFormation.RollbackStack(stack); err != nil {
		t.Fatal(err)
	}
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.Settle(time.Hour)
	var deleted []string
	for _, e := range w.events {
		if e.RequestType == "Delete" {
			deleted = append(deleted, e.PhysicalResourceID)
		}
	}
	slices.Sort(deleted)
	same(t, "the Deletes", []string{"index-b", "index-c", "index-d"}, deleted)
}
