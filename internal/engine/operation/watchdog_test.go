package operation_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/engine/operation"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/sandbox/sfn"
	"stackhand/internal/suite/suitetest"
)

// crash kills the provider at each of its calls, until it is mended.
func (w *world) crash() (mend func()) {
	broken, role := true, w.Function("migration").Role
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if broken && c.Principal == role {
			return cloud.CrashBefore
		}
		return cloud.NoFault
	})
	return func() { broken = false }
}

func TestTheWatchdogAnswersForAFunctionThatAlwaysCrashes(t *testing.T) {
	w := newWorld(t)
	w.crash()
	w.RollsBack("app", toy("Value: a, ServiceTimeout: 600"), nil, "function stackhand-migration kept failing", "Runtime exited")
	w.did()
}

func TestTheWatchdogAnswersForAFunctionThatAlwaysTimesOut(t *testing.T) {
	w := newWorld(t)
	w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
		if op.Request == "Create" && op.Stopping == "" {
			w.Pass(time.Hour)
		}
		return nil, nil
	}
	w.RollsBack("app", toy("Value: a, ServiceTimeout: 600"), nil, "kept failing with Sandbox.Timedout")
}

func TestOneCrashAfterLambdasOwnErrorsFailsNothing(t *testing.T) {
	w := newWorld(t)
	invokes := 0
	w.StepFunctions.InterceptInvoke = func(*sfn.Execution, string) sfn.InvokeFault {
		invokes++
		if invokes <= 4 {
			return sfn.InvokeNotMade
		}
		if invokes == 5 {
			w.Inject("dynamodb:GetItem", cloud.CrashBefore, 1)
		}
		return sfn.NoInvokeFault
	}
	w.Apply("app", toy("Value: a, Seconds: 10"), nil)
	w.did("Create a (forward)")
}

func TestNineCrashesInARowFailNothing(t *testing.T) {
	w := newWorld(t)
	app := w.Start("app", toy("Value: a, Seconds: 10"), nil)
	w.Until("an execution drives the Create", func() bool { return len(w.StepFunctions.Executions) > 0 })
	w.Inject("dynamodb:GetItem", cloud.CrashBefore, 9)
	w.Finish(app, "CREATE_COMPLETE")
	w.did("Create a (forward)")
}

func TestTheReconcilerRepliesForAFunctionThatCannotBeInvoked(t *testing.T) {
	w := newWorld(t)
	w.StepFunctions.InterceptInvoke = func(_ *sfn.Execution, function string) (fault sfn.InvokeFault) {
		if strings.HasSuffix(function, "stackhand-migration") {
			fault = sfn.InvokeThrottled
		}
		return fault
	}
	app := w.Start("app", toy("Value: a, Seconds: 10, ServiceTimeout: 1800"), nil)
	w.Until("the Create failed", func() bool { return app.Status == "ROLLBACK_IN_PROGRESS" })
	w.StepFunctions.InterceptInvoke = nil
	w.Finish(app, "ROLLBACK_COMPLETE")
	suitetest.Contains(t, w.request(0).Replies[0].Reason, "stackhand-migration could not be invoked")
	if waited := lag(w.request(0)); waited < 26*time.Minute {
		t.Errorf("the reconciler gave up after %s", waited)
	}
}

func TestTheReconcilersLastRunSendsAFailedReplyAgain(t *testing.T) {
	w := newWorld(t)
	w.AddOutage(cloud.Outage{Service: "states", For: 40 * time.Minute})
	failures := 2
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Action != "PUT" || failures == 0 {
			return cloud.NoFault
		}
		failures--
		return cloud.ServerError
	})
	w.RollsBack("app", toy("Value: a, Seconds: 10, ServiceTimeout: 1900"), nil, "stackhand-migration could not be invoked")
}

func TestTheReconcilersLastRunOutlastsACallThatHangs(t *testing.T) {
	w := newWorld(t)
	w.AddOutage(cloud.Outage{Service: cloud.StateTransitions, For: 40 * time.Minute})
	var hung time.Time
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		listsOperations := c.Action == "Query" && c.Principal == w.Function("watchdog").Role && strings.Contains(string(c.Body), `"resource#"`)
		if !listsOperations || c.At.Sub(hung) < time.Minute {
			return cloud.NoFault
		}
		hung = c.At
		return cloud.Hang
	})
	w.RollsBack("app", toy("Value: a, Seconds: 10, ServiceTimeout: 1900"), nil, "stackhand-migration could not be invoked")
	if hung.IsZero() {
		t.Error("no call was made to hang")
	}
}

func TestEveryRequestGetsItsReplyWhileStepFunctionsHangs(t *testing.T) {
	w := newWorld(t)
	w.AddOutage(cloud.Outage{Service: "states", For: 40 * time.Minute, Fault: cloud.Hang})
	var stacks []*suitetest.Stack
	for i := range 8 {
		stacks = append(stacks, w.Start(fmt.Sprint("app", i), toy("Value: a, Seconds: 10, ServiceTimeout: 1900"), nil))
	}
	for i, stack := range stacks {
		w.Finish(stack, "ROLLBACK_COMPLETE")
		if r := w.request(i); len(r.Replies) == 0 || r.Replies[0].At.After(r.Deadline) {
			t.Errorf("the Create of %s got no reply in time", stack.Name)
		}
	}
}

func TestARollbackSurvivesADeadProviderAndIsFinishedWhenItRecovers(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a"), nil)
	w.Break("After", 10*time.Second)
	app := w.Start("app", toy("Value: b"), nil)
	w.Pass(5 * time.Second)
	mend := w.crash()
	if w.Finish(app, "UPDATE_ROLLBACK_COMPLETE"); app.Outputs["Value"] != "a" {
		t.Errorf("the outputs are %v", app.Outputs)
	}
	w.ExpectAlarm("RollbackUnfinished", "kept failing with Runtime.ExitError")
	w.Pass(time.Hour)
	mend()
	w.has(1)
	w.did("Create a (forward)", "Update b (forward)", "Update a (rollback)")
}

func TestAProviderThatNeverRecoversIsGivenUpOn(t *testing.T) {
	w := newWorld(t)
	w.Start("app", toy("Value: a, Seconds: 600"), nil)
	w.Pass(time.Minute)
	w.crash()
	w.Settle(48 * time.Hour)
	w.ExpectAlarm("WorkUnfinished", "could not be cleaned up")
	w.ExpectAlarm("RollbackUnfinished", "kept failing with Runtime.ExitError")
}

func TestAnAbortedExecutionIsAnsweredAndCleanedUp(t *testing.T) {
	w := newWorld(t)
	app := w.Start("app", toy("Value: a, Seconds: 600"), nil)
	w.Pass(time.Minute)
	w.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration { return []time.Duration{0, 0, time.Minute} }
	w.StepFunctions.Abort(w.StepFunctions.Executions[0])
	w.Finish(app, "ROLLBACK_COMPLETE")
	suitetest.Contains(t, w.request(0).Replies[0].Reason, "ended as ABORTED")
	w.did("Create broken (forward)", "Delete a (rollback)")
}

func TestABackgroundDeletionOutlivesItsExecution(t *testing.T) {
	w := newWorld(t)
	w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
		if op.Request == "Delete" && op.Now().Sub(op.Started) < time.Hour {
			return new(operation.Again("replicas").Replying(nil)), nil
		}
		return nil, nil
	}
	w.Destroy(w.Apply("app", toy("Value: a"), nil))
	w.Pass(time.Minute)
	w.StepFunctions.Abort(w.StepFunctions.Running()[0])
	w.has(0)
}

func TestAFailingDuplicateDoesNotEndAHealthyOperation(t *testing.T) {
	w := newWorld(t)
	app := w.Start("app", toy("Value: a, Seconds: 900"), nil)
	w.Pass(time.Minute)
	request, _ := json.Marshal(w.request(0).Payload)
	record := fmt.Appendf(nil, `{"requestContext": {"functionArn": %q}, "requestPayload": %s}`, w.Function("migration").ARN, request)
	if run, err := w.Lambda.Invoke("", w.Function("watchdog").ARN, record); err != nil || run.ErrorType != "" {
		t.Fatal(run, err)
	}
	w.Finish(app, "CREATE_COMPLETE")
}

func TestTheReconcilerFindsAnAbortedExecutionThatNoEventToldOf(t *testing.T) {
	w := newWorld(t)
	w.loseEvents("aws.states")
	w.Break("Beside", 2*time.Minute)
	app := w.Start("app", toy("Value: a, Seconds: 900"), nil)
	w.Pass(time.Minute)
	w.StepFunctions.Abort(w.StepFunctions.Executions[0])
	w.Finish(app, "ROLLBACK_COMPLETE")
	w.did("Create superseded (forward)", "Delete a (rollback)")
}

func TestAMachineThatCannotBeStartedFailsTheResourceAtOnce(t *testing.T) {
	w := newWorld(t)
	w.Inject("states:StartExecution", cloud.Deny, 1)
	w.RollsBack("app", toy("Value: a, Seconds: 60"), nil, "StartExecution", "AccessDenied")
	if late := lag(w.request(0)); late > 5*time.Second {
		t.Errorf("the reply took %s", late)
	}
	w.has(0)
}

func TestAnEventThatTheWatchdogCannotHandleIsADeadLetter(t *testing.T) {
	w := newWorld(t)
	w.Tolerate(suitetest.DeadLetter, `{"hello":1}`)
	if err := w.Lambda.InvokeAsync("", w.Function("watchdog").ARN, []byte(`{"hello": 1}`)); err != nil {
		t.Fatal(err)
	}
	if w.Settle(time.Hour); len(w.DeadLetters()) != 1 {
		t.Errorf("the queue holds %v", w.DeadLetters())
	}
}

func TestRecordsExpireOnlyOnceTheirStackIsGone(t *testing.T) {
	w := newWorld(t)
	retained := strings.Replace(toy("Value: a"), "Type: Custom::Toy", "Type: Custom::Toy\n    DeletionPolicy: Retain", 1)
	app := w.Apply("app", retained, nil)
	w.Events.Publish("aws.cloudformation", "CloudFormation Stack Status Change", nil,
		map[string]any{"stack-id": app.ID, "status-details": map[string]string{"status": "DELETE_COMPLETE"}})
	if w.Pass(90 * 24 * time.Hour); len(w.DynamoDB.Items(w.Table())) == 0 {
		t.Fatal("the record of a live resource expired")
	}
	w.Destroy(app)
	if w.Pass(9 * 24 * time.Hour); len(w.DynamoDB.Items(w.Table())) != 0 {
		t.Errorf("left behind: %v", w.DynamoDB.Items(w.Table()))
	}
}

func TestRunningOperationsCanBeListedAndCancelled(t *testing.T) {
	w := newWorld(t)
	w.Apply("other", toy("Value: a"), nil)
	app := w.Start("app", toy("Value: b, Seconds: 900"), nil)
	w.Pass(time.Minute)
	operator := operation.New(w.Config(""), w.Settings(w.Function("watchdog"), nil))
	all, _ := operator.Running(t.Context(), "")
	own, err := operator.Running(t.Context(), app.ID)
	if err != nil || len(all) != 1 || len(own) != 1 || all[0] != own[0] || all[0].Waiting != "the toy" || all[0].Execution != w.StepFunctions.Running()[0].Name {
		t.Fatalf("running: %v and %v, %v", all, own, err)
	}
	if err = operator.Cancel(t.Context(), all[0].Ref, "cancelled by a test"); err != nil {
		t.Fatal(err)
	}
	w.Finish(app, "ROLLBACK_COMPLETE")
	w.did("Create a (forward)", "Create cancelled (forward)", "Delete b (rollback)")
	if err = operator.Cancel(t.Context(), all[0].Ref, "again"); !errors.Is(err, operation.ErrNoSuchOperation) {
		t.Errorf("a second cancel gave %v", err)
	}
}

func TestAnEventThatExpiredIsStillServedIfThereIsTime(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a, Key: one"), nil)
	w.Lambda.ConcurrencyLimit = 0
	w.After(305*time.Second, func() { w.Lambda.ConcurrencyLimit = 10 })
	w.Apply("app", toy("Value: b, Key: two"), nil)
	w.did("Create a (forward)", "Update b (forward)", "Delete a (cleanup)")
}
