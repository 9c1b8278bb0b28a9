package operation_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"stackhand/internal/engine/operation"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite/suitetest"
)

func TestStepsAreToldThePhase(t *testing.T) {
	w := newWorld(t)
	stack := w.Apply("app", toy("Value: a, Key: one"), nil)
	w.Break("After", 0)
	w.RollsBack("app", toy("Value: b, Key: one"), nil)
	w.Apply("app", toy("Value: c, Key: two"), nil)
	w.Destroy(stack)
	w.did("Create a (forward)", "Update b (forward)", "Update a (rollback)", "Update c (forward)", "Delete a (cleanup)", "Delete c (teardown)")
	w.has(0)
}

func TestPhysicalIdsAreDeterministic(t *testing.T) {
	w := newWorld(t)
	const stackID = "arn:aws:cloudformation:us-east-1:123456789012:stack/app/1"
	stack, _ := w.Deploy(cloudformation.Input{Name: "app", ID: stackID, Body: []byte(toy("Key: one"))})
	// Stacks hold these ids, so the way in which they are made can never change.
	if got := stack.Resource("Toy").PhysicalID; got != "stackhand-toy-1877c0fe70aaafa13aea" {
		t.Errorf("the id is %s", got)
	}
}

func TestDuplicatesJoinOrGetTheSavedReply(t *testing.T) {
	w := newWorld(t)
	w.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration {
		return []time.Duration{0, 0, 30 * time.Millisecond, 10 * time.Second, 4 * time.Minute}
	}
	stack := w.Apply("app", toy("Value: a, Seconds: 30"), nil)
	w.Apply("app", toy("Value: b"), nil)
	w.Destroy(stack)
	w.has(0)
	w.did("Create a (forward)", "Update b (forward)", "Delete b (teardown)")
	if replies := len(w.request(0).Replies); replies < 2 {
		t.Errorf("the late duplicate got no reply: %d in all", replies)
	}
}

func TestADuplicateWithANewURLIsAnsweredThereToo(t *testing.T) {
	w := newWorld(t)
	stack := w.Start("app", toy("Value: a, Seconds: 60"), nil)
	w.Pass(20 * time.Second)
	again := w.CloudFormation.Sign(w.request(0).Payload)
	if err := w.CloudFormation.Send(again); err != nil {
		t.Fatal(err)
	}
	w.Finish(stack, "CREATE_COMPLETE")
	if !w.CloudFormation.Await(again) || string(again.Replies[0].Body) != string(w.request(0).Replies[0].Body) {
		t.Errorf("the duplicate got %v", again.Replies)
	}
	w.did("Create a (forward)")
}

func TestOneRequestIdInALaterDeploymentIsARealRetry(t *testing.T) {
	for name, dated := range map[string]bool{"signed URLs have a date": true, "they have none": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.CloudFormation.Amend = func(p *cloudformation.Payload) { p.RequestID = "always-the-same" }
			if !dated {
				w.Constructors["migration"] = w.withoutDates
			}
			w.Apply("app", toy("Value: a"), nil)
			w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
				w.before = nil
				return new(operation.Failed(errors.New("not today"))), nil
			}
			w.RollsBack("app", toy("Value: b"), nil, "not today")
			w.Apply("app", toy("Value: b"), nil)
			w.did("Create a (forward)", "Update a (rollback)", "Update b (forward)")
		})
	}
}

func TestADuplicateOfAFailureInALaterDeploymentIsNotRun(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a"), nil)
	w.RollsBack("app", toy("Value: b, Seconds: 99, ServiceTimeout: 20"), nil, "timed out")
	stack := w.Start("app", toy("Value: c, Seconds: 60"), nil)
	w.Pass(10 * time.Second)
	if err := w.CloudFormation.Send(w.request(1)); err != nil {
		t.Fatal(err)
	}
	w.Finish(stack, "UPDATE_COMPLETE")
	w.did("Create a (forward)", "Update expired (forward)", "Update a (rollback)", "Update c (forward)")
}

func TestAFailedDeleteInACleanupIsReallyRetried(t *testing.T) {
	w := newWorld(t)
	w.CloudFormation.Amend = func(p *cloudformation.Payload) { p.RequestID = "always-the-same" }
	w.Apply("app", toy("Value: a, Key: one"), nil)
	w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
		if op.Request != "Delete" {
			return nil, nil
		}
		w.before = nil
		return new(operation.Failed(errors.New("not yet"))), nil
	}
	w.Apply("app", toy("Value: b, Key: two"), nil)
	w.has(1)
}

func TestADeleteUnderAnInventedIdFindsTheRunningCreate(t *testing.T) {
	w := newWorld(t)
	w.Break("Beside", 10*time.Second)
	w.RollsBack("app", toy("Value: a, Seconds: 600"), nil, "creation cancelled")
	if id := w.request(1).Payload.PhysicalResourceID; !strings.HasPrefix(id, "app-Toy-") {
		t.Fatalf("the Delete came for %s", id)
	}
	w.did("Create superseded (forward)", "Delete a (rollback)")
	w.has(0)
}

func TestAnInventedIdIsKnownEvenIfTheStackIsNamedLikeOurIds(t *testing.T) {
	w := newWorld(t)
	w.Break("Beside", 10*time.Second)
	w.RollsBack("stackhand-toy", toy("Value: a, Seconds: 600"), nil, "creation cancelled")
	w.has(0)
}

func TestACreateDeliveredAfterItsDeleteDoesNothing(t *testing.T) {
	for name, delay := range map[string]time.Duration{"in the rollback": 3 * time.Second, "when the stack is at rest": time.Minute} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.delay("Create", delay)
			w.Break("Beside", 0)
			w.RollsBack("app", toy("Value: a"), nil)
			w.has(0)
			w.did()
		})
	}
}

func TestALateRequestDoesNothingInTheNextDeployment(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a"), nil)
	w.delay("Update", time.Minute)
	w.Break("Beside", 0)
	w.RollsBack("app", toy("Value: b"), nil)
	w.Apply("app", toy("Value: c, Seconds: 120"), nil)
	w.did("Create a (forward)", "Update a (rollback)", "Update c (forward)")
}

// A signed URL tells the time to the second, which does not order these two.
func TestAnUpdateAndItsRollbackFromOneSecondMayArriveInEitherOrder(t *testing.T) {
	for _, key := range []string{"one", "replacing"} {
		for order, delays := range map[string][]time.Duration{"rollback first": {4 * time.Second, 0}, "rollback last": {2 * time.Second, 4 * time.Second}} {
			t.Run(key+", "+order, func(t *testing.T) {
				w := newWorld(t)
				before := toy("Seconds: 10, Value: a, Key: one")
				id := w.Apply("app", before, nil).Resource("Toy").PhysicalID
				w.Pass(time.Minute - time.Duration(w.Now().Nanosecond()))
				if order == "rollback last" { // it takes over from work that passed for the rollback's own
					w.Tolerate("RollbackUnfinished", "a newer request for this resource took over")
				}
				due := slices.Clone(delays)
				w.Lambda.Deliveries = func(*lambda.Function, []byte) (next []time.Duration) {
					next, due = due[:1], append(due[1:], 0)
					return next
				}
				stack := w.Start("app", strings.Replace(before, "Value: a, Key: one", "Value: b, Key: "+key, 1), nil)
				w.Pass(100 * time.Millisecond)
				if err := w.CloudFormation.Cancel(stack); err != nil {
					t.Fatal(err)
				}
				w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
				if update, rollback := w.request(1).Sent, w.request(2).Sent; update.Unix() != rollback.Unix() {
					t.Fatalf("the requests were sent at %s and %s", update, rollback)
				}
				if w.has(1); w.things[id] != "a" {
					t.Errorf("the rollback left %v", w.things)
				}
				w.Apply("app", toy("Seconds: 10, Value: b, Key: "+key), nil)
				w.Break("After", 0)
				w.RollsBack("app", toy("Value: a, Key: "+key), nil)
				if w.has(1); w.things[stack.Resource("Toy").PhysicalID] != "b" {
					t.Errorf("a later rollback left %v", w.things)
				}
			})
		}
	}
}

func TestAStackAtRestGetsNothingDone(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a"), nil)
	for _, kind := range []string{"Update", "Delete"} {
		forged := w.request(0).Payload
		forged.RequestType, forged.RequestID, forged.PhysicalResourceID = kind, kind, w.request(0).Replies[0].PhysicalResourceID
		request := w.CloudFormation.Sign(forged)
		if err := w.CloudFormation.Send(request); err != nil || !w.CloudFormation.Await(request) {
			t.Fatal("no reply", err)
		}
		suitetest.Contains(t, string(request.Replies[0].Body), "FAILED", "in the middle of an operation")
	}
	w.did("Create a (forward)")
}

func TestAnUnknownStackIsRefusedButItsDeleteSucceeds(t *testing.T) {
	w := newWorld(t)
	for kind, status := range map[string]string{"Create": "FAILED", "Delete": "SUCCESS"} {
		request := w.CloudFormation.Sign(cloudformation.Payload{
			RequestType: kind, ServiceToken: w.Function("migration").ARN, ResourceType: "Custom::Toy", RequestID: kind,
			StackID: w.ARN("cloudformation", "stack/nobody/1"), LogicalResourceID: "Toy", PhysicalResourceID: "x",
		})
		if err := w.CloudFormation.Send(request); err != nil || !w.CloudFormation.Await(request) || request.Replies[0].Status != status {
			t.Errorf("%s got %v, %v", kind, request.Replies, err)
		}
	}
	w.did()
}

func TestAReplacementThatRollsBackLeavesOnlyTheOldResource(t *testing.T) {
	cases := map[string]func(*world) string{
		"it succeeded": func(w *world) string { w.Break("After", 0); return "" },
		"it failed":    func(*world) string { return ", Seconds: 99, ServiceTimeout: 20" },
		"it was cancelled": func(w *world) string {
			w.Break("Beside", 10*time.Second)
			return ", Seconds: 99"
		},
		"it was cancelled, and arrived late in the rollback": func(w *world) string {
			w.Break("Beside", time.Minute)
			w.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration { return []time.Duration{299 * time.Second} }
			return ", Seconds: 400"
		},
	}
	for name, arrange := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			id := w.Apply("app", toy("Value: a, Key: one"), nil).Resource("Toy").PhysicalID
			stack := w.RollsBack("app", toy("Value: b, Key: two"+arrange(w)), nil)
			if w.has(1); w.things[id] != "a" || stack.Resource("Toy").PhysicalID != id {
				t.Errorf("the stack has %s, and there are %v", stack.Resource("Toy").PhysicalID, w.things)
			}
			w.Apply("app", toy("Value: c, Key: two"), nil)
			w.has(1)
			w.Destroy(stack)
			w.has(0)
		})
	}
}

func TestABackgroundDeletionIsNeverCancelledAndNeverMeetsItsSuccessor(t *testing.T) {
	w := newWorld(t)
	w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
		if op.Request == "Delete" && op.Stopping == "" && op.Now().Sub(op.Started) < 6*time.Hour {
			return new(operation.Again("replicas").Replying(nil)), nil
		}
		return nil, nil
	}
	w.Apply("app", toy("Value: a, Key: one"), nil)
	w.Apply("app", toy("Value: b, Key: two"), nil)
	stack := w.Apply("app", toy("Value: c, Key: one"), nil)
	if len(w.things) != 3 {
		t.Fatalf("the deletions did not wait: %v", w.things)
	}
	if w.has(1); w.things[stack.Resource("Toy").PhysicalID] != "c" {
		t.Errorf("what is left is %v", w.things)
	}
}

func TestALongOperationMovesToAFreshExecution(t *testing.T) {
	w := newWorld(t)
	w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
		if op.State.Steps < 1100 {
			return new(operation.Again("more").After(2 * time.Second).Replying(nil)), nil
		}
		return nil, nil
	}
	w.Apply("app", toy("Value: a"), nil)
	w.has(1)
	for _, e := range w.StepFunctions.Executions {
		if len(w.StepFunctions.Executions) != 2 || e.Status != "SUCCEEDED" || e.Events > 12000 {
			t.Errorf("one of %d executions is %s after %d events", len(w.StepFunctions.Executions), e.Status, e.Events)
		}
	}
}

func TestTheReplyOfASupersededOperationIsLoggedUnderItsOwnId(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a"), nil)
	var cancelled string
	w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
		cancelled = cmp.Or(cancelled, op.ID)
		return nil, nil
	}
	w.Break("Beside", 30*time.Second)
	w.RollsBack("app", toy("Value: b, Seconds: 600"), nil)
	lines := slices.DeleteFunc(w.Logs.All(), func(line string) bool { return !strings.Contains(line, "Update failed: a newer request") })
	suitetest.Contains(t, strings.Join(lines, "\n"), `"operation":"`+cancelled+`"`)
}
