package operation_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/engine/operation"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/events"
	"stackhand/internal/suite/suitetest"
)

// loseEvents drops every EventBridge event from the source.
func (w *world) loseEvents(source string) {
	w.Events.Delays = func(e events.Event) []time.Duration {
		if e.Source == source {
			return nil
		}
		return []time.Duration{0}
	}
}

// rollBackDuring deploys a toy, and begins an outage as its second version starts to roll back.
func (w *world) rollBackDuring(outage cloud.Outage, properties string) *suitetest.Stack {
	app := w.Apply("app", toy("Value: a"+properties), nil)
	w.Break("After", 0)
	w.Start("app", toy("Value: b"+properties), nil)
	w.Until("the rollback began", func() bool { return app.Status == "UPDATE_ROLLBACK_IN_PROGRESS" })
	w.AddOutage(outage)
	return app
}

var outages = []string{"dynamodb", "cloudformation", "states", "sqs", cloud.Replies, cloud.LambdaQuota, cloud.StateTransitions}

func TestAnOutageThatEndsTenMinutesBeforeTheDeadlineOnlyTakesTime(t *testing.T) {
	for _, service := range outages {
		for _, after := range []time.Duration{0, 30 * time.Second} {
			for _, lasts := range []time.Duration{7 * time.Minute, 49*time.Minute - after} {
				t.Run(fmt.Sprintf("%s after %s for %s", service, after, lasts), func(t *testing.T) {
					outage := cloud.Outage{Service: service, After: after, For: lasts}
					w := newWorld(t)
					w.AddOutage(outage)
					app := w.rollBackDuring(outage, ", Seconds: 60")
					w.Finish(app, "UPDATE_ROLLBACK_COMPLETE")
					w.did("Create a (forward)", "Update b (forward)", "Update a (rollback)")
					if app.Outputs["Value"] != "a" {
						t.Errorf("the outputs are %v", app.Outputs)
					}
				})
			}
		}
	}
}

func TestARollbackWhoseAttributesAreNotKnownFailsAndSaysHowToContinue(t *testing.T) {
	for _, fault := range []cloud.Fault{cloud.ServerError, cloud.Deny} {
		t.Run(string(fault), func(t *testing.T) {
			w := newWorld(t)
			app := w.rollBackDuring(cloud.Outage{Service: "dynamodb", For: 70 * time.Minute, Fault: fault}, "")
			w.Finish(app, "UPDATE_ROLLBACK_FAILED")
			rollback := w.request(2)
			suitetest.Contains(t, rollback.Replies[0].Reason, "DynamoDB GetItem", "aws cloudformation continue-update-rollback --stack-name app")
			if fault == cloud.ServerError && lag(rollback) < 56*time.Minute {
				t.Errorf("it gave up after %s", lag(rollback))
			}
			w.ExpectAlarm("RollbackUnfinished", "attributes are not known")
			if fault == cloud.Deny {
				w.Tolerate("WorkUnfinished", "the reconciler cannot", "AccessDenied")
			}
			w.WaitUntilUp("dynamodb")
			if err := w.CloudFormation.ContinueUpdateRollback(app); err != nil {
				t.Fatal(err)
			}
			w.Finish(app, "UPDATE_ROLLBACK_COMPLETE")
			w.did("Create a (forward)", "Update b (forward)", "Update a (rollback)")
		})
	}
}

func TestADeleteThatOutlastsAnOutageIsFinishedInTheBackground(t *testing.T) {
	w := newWorld(t)
	w.Break("After", 0)
	app := w.Start("app", toy("Value: a"), nil)
	w.Until("the rollback began", func() bool { return app.Status == "ROLLBACK_IN_PROGRESS" })
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 90 * time.Minute})
	w.Finish(app, "ROLLBACK_COMPLETE")
	w.ExpectAlarm("RollbackUnfinished", "the rollback went on without this resource")
	w.has(0)
	w.did("Create a (forward)", "Delete a (rollback)")
	if count := strings.Count(strings.Join(w.Logs.All(), "\n"), "the rollback went on without"); count != 1 {
		t.Errorf("the alarm was raised %d times", count)
	}
}

func TestAQueuedDeleteIsFinishedThoughTheNextDeploymentCreatesTheResourceAgain(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", "Resources: {Beside: {Type: AWS::S3::Bucket}}", nil)
	w.Break("After", 0)
	app := w.Start("app", toy("Value: a"), nil)
	w.Until("the rollback began", func() bool { return strings.Contains(app.Status, "ROLLBACK") })
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 70 * time.Minute})
	w.Finish(app, "UPDATE_ROLLBACK_COMPLETE")
	w.ExpectAlarm("RollbackUnfinished", "the rollback went on without this resource")
	w.WaitUntilUp("dynamodb")
	w.Apply("app", toy("Value: b"), nil)
	w.has(1)
	w.did("Create a (forward)", "Create b (forward)", "Delete a (rollback)")
}

func TestARollbackIsFinishedThoughQueueingItFailsOnce(t *testing.T) {
	for _, fault := range []cloud.Fault{cloud.Hang, cloud.CrashBefore} {
		t.Run(string(fault), func(t *testing.T) {
			w := newWorld(t)
			w.Break("After", 0)
			app := w.Start("app", toy("Value: a, ServiceTimeout: 900"), nil)
			w.Until("the rollback began", func() bool { return app.Status == "ROLLBACK_IN_PROGRESS" })
			w.AddOutage(cloud.Outage{Service: "dynamodb", For: 30 * time.Minute})
			w.Pass(5 * time.Minute)
			w.Inject("sqs:SendMessage", fault, 1)
			w.Finish(app, "ROLLBACK_COMPLETE")
			w.ExpectAlarm("RollbackUnfinished", "the rollback went on without this resource")
			w.has(0)
			w.did("Create a (forward)", "Delete a (rollback)")
		})
	}
}

func TestARequestThatHasTimedOutUnrecordedIsNotSaidToStopALaterRollback(t *testing.T) {
	w := newWorld(t)
	app := w.rollBackDuring(cloud.Outage{Service: "dynamodb", For: 25 * time.Minute}, ", ServiceTimeout: 900")
	w.AddOutage(cloud.Outage{Service: "sqs", After: 5 * time.Minute, For: 15 * time.Minute})
	w.Finish(app, "UPDATE_ROLLBACK_FAILED")
	// Only the retry queue had the rollback's request, and SQS was down until it timed out.
	w.Tolerate(suitetest.Unanswered, "Update of Toy")
	if err := w.CloudFormation.ContinueUpdateRollback(app); err != nil {
		t.Fatal(err)
	}
	w.Finish(app, "UPDATE_ROLLBACK_COMPLETE")
	w.ExpectAlarm("ReplyLost", "timed out before it could be recorded")
	for i, r := range w.CloudFormation.Requests {
		if isFirstRollback := i == 2; isFirstRollback != (len(r.Replies) == 0) {
			t.Errorf("request %d got %d replies", i, len(r.Replies))
		}
	}
}

// rollBackBrieflyWithout creates a toy whose rollback cannot wait for Lambda's retries, and meets outages in it.
func (w *world) rollBackBrieflyWithout(services ...string) {
	w.Break("After", 0)
	app := w.Start("app", toy("Value: a, ServiceTimeout: 30"), nil)
	w.Until("the rollback began", func() bool { return app.Status == "ROLLBACK_IN_PROGRESS" })
	for _, service := range services {
		w.AddOutage(cloud.Outage{Service: service, For: 20 * time.Minute})
	}
	w.Finish(app, "ROLLBACK_COMPLETE")
	w.ExpectAlarm("RollbackUnfinished", "the rollback went on without this resource")
}

func TestARollbackWithAShortServiceTimeoutIsFinishedInTheBackground(t *testing.T) {
	w := newWorld(t)
	w.rollBackBrieflyWithout("dynamodb")
	w.has(0)
	w.did("Create a (forward)", "Delete a (rollback)")
}

func TestARollbackThatCannotBeQueuedEitherRaisesAnAlarm(t *testing.T) {
	w := newWorld(t)
	w.rollBackBrieflyWithout("dynamodb", "sqs")
	w.Pass(time.Minute)
	w.ExpectAlarm("WorkUnfinished", "could not be queued", "SQS SendMessage")
}

func TestARequestWaitsInTheRetryQueueAndNeverInAnExecution(t *testing.T) {
	w := newWorld(t)
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 20 * time.Minute})
	app := w.Start("app", toy("Value: a"), nil)
	w.Pass(10 * time.Minute)
	if queued := w.RetryQueue(); len(queued) != 1 || !strings.Contains(queued[0], `"LogicalResourceId":"Toy"`) || len(w.StepFunctions.Executions) != 0 {
		t.Errorf("the queue holds %v, and there are %d executions", queued, len(w.StepFunctions.Executions))
	}
	w.Finish(app, "CREATE_COMPLETE")
}

func TestARequestThatTheWatchdogCrashesOnIsRetriedFromTheQueue(t *testing.T) {
	w := newWorld(t)
	w.Inject("dynamodb:GetItem", cloud.CrashBefore, 6)
	w.Apply("app", toy("Value: a"), nil)
	w.did("Create a (forward)")
}

func TestAnEventThatKeepsFailingRaisesAnAlarmAndEndsAsADeadLetter(t *testing.T) {
	w := newWorld(t)
	notification := w.Function("notification")
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Principal == notification.Role {
			return cloud.CrashBefore
		}
		return cloud.NoFault
	})
	w.Apply("app", "Resources: {}", nil)
	w.Pass(23 * time.Hour)
	w.ExpectAlarm("WorkUnfinished", "retry queue", "stackhand-notification failed again")
	if len(w.RetryQueue()) != 1 || len(w.DeadLetters()) != 0 {
		t.Errorf("after 23 hours %d events wait, and %d are dead letters", len(w.RetryQueue()), len(w.DeadLetters()))
	}
	w.Tolerate(suitetest.DeadLetter, "stackhand-notification")
	w.Pass(3 * time.Hour)
	if len(w.RetryQueue()) != 0 || len(w.DeadLetters()) != 1 {
		t.Errorf("after 26 hours %d events wait, and %d are dead letters", len(w.RetryQueue()), len(w.DeadLetters()))
	}
}

func TestALargeFamilyIsListedThoughEveryStepIsThrottled(t *testing.T) {
	w := newWorld(t)
	w.CloudFormation.Templates["child"] = []byte("Resources: {Bucket: {Type: AWS::S3::Bucket}}")
	body := "Resources:\n"
	var children []string
	for i := range 30 {
		children = append(children, fmt.Sprint("Child", i))
		body += "  " + children[i] + ": {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: child}}\n"
	}
	body += "  Toy: {Type: Custom::Toy, DependsOn: [" + strings.Join(children, ",") + "], Properties: {ServiceToken: !ImportValue stackhand-MigrationToken}}\n"
	var allowed, found int
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Action != "ListStackResources" {
			return cloud.NoFault
		}
		allowed--
		if allowed < 0 {
			return cloud.Throttle
		}
		return cloud.NoFault
	})
	w.before = func(ctx context.Context, op *toyOp) (*operation.Result, error) {
		allowed = 4
		resources, err := op.Family().All(ctx)
		found = len(resources)
		return nil, err
	}
	w.Apply("app", body, nil)
	if found != 60 {
		t.Errorf("the last step found %d resources, want 30 stacks and 30 buckets", found)
	}
}

// Any stack in the account can fill the queue with notifications, and each one takes seconds while the ledger hangs.
func TestARequestInTheRetryQueueGoesBeforeTheNotifications(t *testing.T) {
	w := newWorld(t)
	w.Break("After", 0)
	app := w.Start("app", toy("Value: a"), nil)
	w.Until("the rollback began", func() bool { return app.Status == "ROLLBACK_IN_PROGRESS" })
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 70 * time.Minute, Fault: cloud.Hang})
	for i := range 15 {
		w.Start(fmt.Sprint("other", i), "Resources: {}", nil)
	}
	w.Finish(app, "ROLLBACK_COMPLETE")
	w.ExpectAlarm("RollbackUnfinished", "the rollback went on without this resource")
	w.has(0)
}

func TestManyRequestsThatTimeOutTogetherAllGetAReplyWhileTheLedgerHangs(t *testing.T) {
	w := newWorld(t)
	body := "Resources:\n"
	var toys []string
	for i := range 12 {
		toys = append(toys, fmt.Sprint("Toy", i))
		body += "  " + toys[i] + ": {Type: Custom::Toy, Properties: {ServiceToken: !ImportValue stackhand-MigrationToken, ServiceTimeout: 900}}\n"
	}
	body += "  After: {Type: AWS::S3::Bucket, DependsOn: [" + strings.Join(toys, ",") + "]}\n"
	w.Break("After", 0)
	app := w.Start("app", body, nil)
	w.Until("the rollback began", func() bool { return app.Status == "ROLLBACK_IN_PROGRESS" })
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 20 * time.Minute, Fault: cloud.Hang})
	w.Finish(app, "ROLLBACK_COMPLETE")
	w.ExpectAlarm("RollbackUnfinished", "the rollback went on without this resource")
	w.has(0)
}

func TestACancelledUpdateThatCannotBeRecordedIsNotSaidToStopTheRollback(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a"), nil)
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 15 * time.Minute})
	w.Break("Beside", 30*time.Second)
	w.RollsBack("app", toy("Value: b, ServiceTimeout: 900"), nil)
	suitetest.Contains(t, w.request(1).Replies[0].Reason, "DynamoDB GetItem")
	if w.Settle(time.Hour); strings.Contains(strings.Join(w.Logs.All(), "\n"), "RollbackUnfinished") {
		t.Error("the alarm was raised")
	}
}
