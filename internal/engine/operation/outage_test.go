package operation_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/operation"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/events"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

func (w *world) outage(call string, d time.Duration) {
	w.After(d, w.Inject(call, cloud.Throttle, cloud.Always))
}

func TestAnOutageShorterThanTheTimeoutFailsNothing(t *testing.T) {
	cases := []struct {
		call, timeout string
		lasts         time.Duration
	}{
		{"cloudformation:DescribeStacks", "60", 30 * time.Second}, {"cloudformation:DescribeStacks", "3600", 20 * time.Minute},
		{"dynamodb:GetItem", "60", 10 * time.Second}, {"dynamodb:PutItem", "300", 50 * time.Second}, {"dynamodb:GetItem", "3600", 170 * time.Second},
		{"states:StartExecution", "60", 10 * time.Second}, {"states:StartExecution", "400", 50 * time.Second},
	}
	for _, c := range cases {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			w := newWorld(t)
			version := func(value string) string {
				return toy("Seconds: 3, Value: " + value + ", ServiceTimeout: " + c.timeout)
			}
			w.outage(c.call, c.lasts)
			app := w.Apply("app", version("a"), nil)
			w.Break("After", 0)
			w.Start("app", version("b"), nil)
			w.Until("the rollback began", func() bool { return app.Status == "UPDATE_ROLLBACK_IN_PROGRESS" })
			w.outage(c.call, c.lasts)
			w.Finish(app, "UPDATE_ROLLBACK_COMPLETE")
			w.did("Create a (forward)", "Update b (forward)", "Update a (rollback)")
		})
	}
}

func TestACreateThatWaitsForItsStackToBeDescribedCanBeOvertaken(t *testing.T) {
	w := newWorld(t)
	w.outage("cloudformation:DescribeStacks", time.Minute)
	w.Break("Beside", 5*time.Second)
	w.RollsBack("app", toy("Value: a"), nil)
	w.has(0)
	w.did()
}

func TestADuplicateThatMeetsAnOutageDoesNotFailTheWork(t *testing.T) {
	for _, call := range []string{"dynamodb:GetItem", "states:StartExecution"} {
		w := newWorld(t)
		app := w.Start("app", toy("Value: a, Seconds: 220, ServiceTimeout: 300"), nil)
		w.Pass(200 * time.Second)
		w.outage(call, 8*time.Second)
		if err := w.CloudFormation.Send(w.request(0)); err != nil {
			t.Fatal(err)
		}
		w.Finish(app, "CREATE_COMPLETE")
	}
}

func TestTheDeadlineIsKeptWhileTheLedgerTakesNoWrites(t *testing.T) {
	w := newWorld(t)
	app := w.Start("app", toy("Value: a, Seconds: 900, ServiceTimeout: 600"), nil)
	w.Pass(8 * time.Minute)
	w.outage("dynamodb:PutItem", 150*time.Second)
	w.Finish(app, "ROLLBACK_COMPLETE")
	suitetest.Contains(t, w.request(0).Replies[0].Reason, "timed out")
}

func TestTheMachineTellsTheWatchdogItselfInCaseEventBridgeDoesNot(t *testing.T) {
	w := newWorld(t)
	w.Lambda.Deliveries = func(f *lambda.Function, payload []byte) []time.Duration {
		if strings.Contains(string(payload), `"source":"aws.states"`) {
			return nil
		}
		return []time.Duration{0}
	}
	app := w.Start("app", toy("Value: a, Seconds: 900"), nil)
	w.Pass(time.Minute)
	w.Inject("dynamodb:GetItem", cloud.CrashBefore, 10)
	w.Finish(app, "ROLLBACK_COMPLETE")
	suitetest.Contains(t, w.request(0).Replies[0].Reason, "kept failing with Runtime.ExitError")
}

func TestALateUndatedUpdateCannotFailTheRollback(t *testing.T) {
	w := newWorld(t)
	w.Constructors["migration"] = w.withoutDates
	w.Apply("app", toy("Value: a, Seconds: 60"), nil)
	w.delay("Update", 30*time.Second)
	w.Break("Beside", 5*time.Second)
	w.RollsBack("app", toy("Value: b"), nil)
	w.has(1)
	w.did("Create a (forward)", "Update a (rollback)")
}

func TestAReplyThatIsDeliveredManyOperationsLaterDoesNotCrash(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a"), nil)
	stuck := true
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if stuck && c.Action == "PUT" && strings.Contains(string(c.Body), w.request(1).Payload.RequestID) {
			return cloud.ServerError
		}
		return cloud.NoFault
	})
	w.Break("Beside", 5*time.Second)
	w.RollsBack("app", toy("Value: b"), nil)
	for i := range 12 {
		w.Apply("app", toy(fmt.Sprint("Value: ", i)), nil)
	}
	w.Pass(2 * time.Minute)
	stuck = false
	w.Settle(time.Hour)
	for _, run := range w.Function("migration").Invocations {
		if run.ErrorType != "" {
			t.Errorf("%s", run.Result)
		}
	}
}

func TestALateDuplicateWhoseReplyFailsIsSeenThrough(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a, Seconds: 5"), nil)
	w.Pass(time.Minute)
	w.outage("reply:PUT", 20*time.Second)
	if err := w.CloudFormation.Send(w.request(0)); err != nil {
		t.Fatal(err)
	}
	if w.Settle(time.Hour); len(w.request(0).Replies) != 2 {
		t.Errorf("%d replies", len(w.request(0).Replies))
	}
}

func TestARollbackThatOvertakesALateUpdateRaisesNoAlarm(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a"), nil)
	delays := []time.Duration{10 * time.Second, 20 * time.Second}
	w.Lambda.Deliveries = func(_ *lambda.Function, payload []byte) (next []time.Duration) {
		if !strings.HasPrefix(string(payload), `{"RequestType"`) {
			return []time.Duration{0}
		}
		next, delays = delays[:1], delays[1:]
		return next
	}
	w.Break("Beside", 3*time.Second)
	w.RollsBack("app", toy("Value: b, Seconds: 600"), nil)
	w.did("Create a (forward)", "Update a (rollback)")
}

func TestARequestGetsItsReplyThoughTheReconcilersLastRunIsLate(t *testing.T) {
	for step := range 6 {
		w := newWorld(t)
		w.Pass(time.Duration(step) * 30 * time.Second)
		w.AddOutage(cloud.Outage{Service: "states", For: 20 * time.Minute})
		w.Events.Delays = func(events.Event) []time.Duration {
			if len(w.CloudFormation.Requests) > 0 && w.Now().Add(time.Minute).After(w.request(0).Deadline) {
				return []time.Duration{time.Minute}
			}
			return []time.Duration{0}
		}
		w.Finish(w.Start("app", toy("Value: a, Seconds: 30, ServiceTimeout: 890"), nil), "ROLLBACK_COMPLETE")
		suitetest.Contains(t, w.request(0).Replies[0].Reason, "Step Functions")
	}
}

func TestARequestWhoseExecutionsKeepDyingGetsItsReply(t *testing.T) {
	for step := range 6 {
		w := newWorld(t)
		w.Pass(time.Duration(step) * 30 * time.Second)
		w.AddOutage(cloud.Outage{Service: "lambda", After: time.Second, For: 2 * time.Hour, Fault: cloud.Throttle})
		app := w.Start("app", toy("Value: a, Seconds: 30"), nil)
		w.Until("the Create has failed", func() bool { return app.Status != "CREATE_IN_PROGRESS" })
		if replies := w.request(0).Replies; len(replies) == 0 {
			t.Errorf("no reply, %d steps after a run of the reconciler", step)
		}
		w.Tolerate("RollbackUnfinished", "could not be invoked")
	}
}

func TestACleanupGoesOnSoonAfterALongOutage(t *testing.T) {
	w := newWorld(t)
	end := w.AddOutage(cloud.Outage{Service: "lambda", After: time.Second, For: 100 * time.Minute, Fault: cloud.Throttle})
	app := w.Start("app", toy("Value: a, Seconds: 30"), nil)
	w.Finish(app, "ROLLBACK_COMPLETE")
	if late := w.Now().Sub(end); late > 10*time.Minute {
		t.Errorf("the rollback ended %s after the outage", late)
	}
}

func TestACreateWhoseDuplicateIsFailedWithoutTheLedgerIsStillDeleted(t *testing.T) {
	w := newWorld(t)
	app := w.Start("app", toy("Value: a, Seconds: 900"), nil)
	w.Pass(time.Minute)
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 80 * time.Minute})
	if err := w.CloudFormation.Send(w.request(0)); err != nil {
		t.Fatal(err)
	}
	w.Finish(app, "ROLLBACK_COMPLETE")
	suitetest.Contains(t, w.request(1).Payload.PhysicalResourceID, "-not-created")
	// Without the ledger, the duplicate cannot be given the first reply.
	w.Tolerate(suitetest.Contradicted, "Create of Toy")
	w.has(0)
}

func TestTheRollbackOfOneResourceIsRecognisedAfterItsUpdateWasRefused(t *testing.T) {
	for _, afterAFailure := range []bool{false, true} {
		w := newWorld(t, suite.Options{Parameters: map[string]string{"VerifyRequests": "Enforce"}})
		w.Apply("app", toy("Value: a, Key: old"), nil)
		if afterAFailure {
			w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
				if op.Request == cfn.RequestDelete {
					return new(operation.Failed(errors.New("the old toy is stuck"))), nil
				}
				return nil, nil
			}
		}
		w.Apply("app", toy("Value: a"), nil)
		w.Pass(time.Minute)
		w.Switches.FailedCustomResourceRolledBack = true
		w.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration { return []time.Duration{10 * time.Second} }
		w.before = nil
		w.journal = nil
		app := w.StartWithoutRollback("app", toy("Value: b"), nil)
		w.Pass(3 * time.Second)
		w.Cancel(app)
		w.Finish(app, "UPDATE_FAILED")
		w.did("Update a (rollback)")
		w.Destroy(app)
	}
}

func TestAReplyThatWasSentUnsavedAtTheDeadlineIsNotContradicted(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a"), nil)
	w.CloudFormation.Pace = 0
	deadline := w.Now().Add(9 * time.Minute).Truncate(time.Second)
	failed := false
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if !failed && c.Action == "PutItem" && !c.At.Before(deadline) {
			failed = true
			return cloud.Hang
		}
		return cloud.NoFault
	})
	w.RollsBack("app", toy("Value: b, Seconds: 9999, ServiceTimeout: 600"), nil, "timed out after")
	w.Settle(time.Hour)
	if replies := w.request(1).Replies; !failed || replies[len(replies)-1].Reason != replies[0].Reason {
		t.Errorf("the write failed: %t, and the last reply says %q", failed, replies[len(replies)-1].Reason)
	}
}

func TestACancelledCreateThatCannotBeRecordedIsNotTakenForARollback(t *testing.T) {
	w := newWorld(t)
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 20 * time.Minute})
	w.Break("Beside", 3*time.Second)
	w.Finish(w.Start("app", toy("Value: a, ServiceTimeout: 900"), nil), "ROLLBACK_COMPLETE")
	w.ExpectAlarm("RollbackUnfinished", "went on without this resource")
	suitetest.Contains(t, w.request(0).Replies[0].Reason, "could not take on the request")
}

// hangWatchdogsFirstReads makes the first read of the stack hang in each of the watchdog's runs, while the stack rolls back.
func (w *world) hangWatchdogsFirstReads(app *suitetest.Stack) {
	var hung time.Time
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		readsStack := c.Action == "DescribeStacks" && c.Principal == w.Function("watchdog").Role && app.Status == "ROLLBACK_IN_PROGRESS"
		if !readsStack || c.At.Sub(hung) < time.Minute {
			return cloud.NoFault
		}
		hung = c.At
		return cloud.Hang
	})
}

func TestARollbackGoesOnWithoutTheLedgerThoughOneReadOfItsStackHangs(t *testing.T) {
	w := newWorld(t)
	app := w.Start("app", toy("Value: a, ServiceTimeout: 900"), nil)
	w.Break("After", time.Minute)
	w.Until("the rollback began", func() bool { return app.Status == "ROLLBACK_IN_PROGRESS" })
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 20 * time.Minute})
	w.hangWatchdogsFirstReads(app)
	w.Finish(app, "ROLLBACK_COMPLETE")
	w.ExpectAlarm("RollbackUnfinished", "went on without this resource")
}

func TestARollbackGoesOnWithoutAnExecutionThoughOneReadOfItsStackHangs(t *testing.T) {
	w := newWorld(t)
	app := w.Start("app", toy("Value: a, ServiceTimeout: 900"), nil)
	w.Break("After", time.Minute)
	w.Until("the rollback began", func() bool { return app.Status == "ROLLBACK_IN_PROGRESS" })
	w.AddOutage(cloud.Outage{Service: "cloudformation", For: time.Minute})
	w.AddOutage(cloud.Outage{Service: cloud.StateTransitions, For: 20 * time.Minute})
	w.hangWatchdogsFirstReads(app)
	w.Finish(app, "ROLLBACK_COMPLETE")
	w.ExpectAlarm("RollbackUnfinished", "went on without this resource")
	w.has(0)
}

func TestARollbackThatWasRecordedButNotResolvedBeforeAnOutageIsFinished(t *testing.T) {
	tests := map[string]struct {
		verifyRequests            string
		statesDown, rollbackLasts time.Duration
	}{
		"the operation reads its stack first":           {"Report", time.Minute, 0},
		"the retry queue is drained first":              {"Report", 30 * time.Minute, 0},
		"the operation is refused during that rollback": {"Enforce", time.Minute, time.Hour},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, suite.Options{Parameters: map[string]string{"VerifyRequests": test.verifyRequests}})
			w.CloudFormation.Trouble = func(action string, r *cloud.Resource) error {
				if action == "DELETE" && r.LogicalID == "Beside" {
					w.Pass(test.rollbackLasts)
				}
				return nil
			}
			app := w.Start("app", toy("Value: a, ServiceTimeout: 900"), nil)
			w.Break("After", time.Minute)
			w.Until("the rollback began", func() bool { return app.Status == "ROLLBACK_IN_PROGRESS" })
			w.AddOutage(cloud.Outage{Service: "cloudformation", For: time.Minute})
			w.AddOutage(cloud.Outage{Service: cloud.StateTransitions, For: test.statesDown})
			w.Pass(20 * time.Second)
			w.AddOutage(cloud.Outage{Service: "dynamodb", For: 20 * time.Minute})
			if err := w.CloudFormation.Send(w.request(1)); err != nil {
				t.Fatal(err)
			}
			w.Finish(app, "ROLLBACK_COMPLETE")
			w.Settle(2 * time.Hour)
			w.ExpectAlarm("RollbackUnfinished", "went on without this resource")
			// The recorded operation knows nothing of the reply that was sent without the ledger. CloudFormation uses the first.
			w.Tolerate(suitetest.Contradicted, w.request(1).Payload.RequestID)
			w.did("Create a (forward)", "Delete a (rollback)")
		})
	}
}
