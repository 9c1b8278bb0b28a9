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
	"stackhand/internal/sandbox/cloudformation"
	sandboxlambda "stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

func TestStaleReadsChangeNoRequestsPhase(t *testing.T) {
	for seed := range uint64(12) {
		stale := cloudformation.StaleReads{Share: []float64{0.5, 1}[seed%2], MinLag: time.Second, MaxLag: 40 * time.Second}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			var options suite.Options
			options.Seed = seed
			w := newWorld(t, options)
			w.CloudFormation.StaleReads = stale
			app := w.Apply("app", toy("Value: a, Key: one"), nil)
			w.Break("After", 0)
			w.RollsBack("app", toy("Value: b, Key: one"), nil)
			w.Apply("app", toy("Value: b, Key: one"), nil)
			w.Apply("app", toy("Value: a, Key: one"), nil)
			w.Apply("app", toy("Value: c, Key: two"), nil)
			w.Pass(time.Minute)
			w.Destroy(app)
			w.has(0)
			w.did("Create a (forward)", "Update b (forward)", "Update a (rollback)", "Update b (forward)", "Update a (forward)",
				"Update c (forward)", "Delete a (cleanup)", "Delete c (teardown)")
		})
	}
}

func TestANestedStacksPendingCleanupIsNotTakenForTheReasonOfADelete(t *testing.T) {
	const root = `
Resources:
  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: %[1]s}}
  Last: {Type: AWS::S3::Bucket, DependsOn: Child, Properties: {Version: %[1]s}}`
	w := newWorld(t)
	w.CloudFormation.Templates["one"] = []byte(toy("Value: a, Key: one"))
	w.CloudFormation.Templates["two"] = []byte(toy("Value: b, Key: two"))
	w.Apply("app", fmt.Sprintf(root, "one"), nil)
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 30 * time.Second}
	w.Break("Last", time.Minute)
	w.RollsBack("app", fmt.Sprintf(root, "two"), nil)
	w.did("Create a (forward)", "Update b (forward)", "Delete b (rollback)")
}

// failUpdateWithoutRollback leaves a stack in UPDATE_FAILED, with its toy updated from a to b.
func (w *world) failUpdateWithoutRollback() {
	w.Apply("app", toy("Value: a"), nil)
	w.Break("After", 0)
	w.Finish(w.StartWithoutRollback("app", toy("Value: b"), nil), "UPDATE_FAILED")
	w.Pass(time.Minute)
}

func TestRollbackStackIsNotTakenForARetryThatSentTheResourceNothing(t *testing.T) {
	w := newWorld(t)
	w.failUpdateWithoutRollback()
	w.Break("After", time.Minute)
	app := w.Finish(w.StartWithoutRollback("app", toy("Value: b"), nil), "UPDATE_FAILED")
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 30 * time.Second}
	w.RollbackStack(app)
	w.did("Create a (forward)", "Update b (forward)", "Update a (rollback)")
}

func TestARetryThatGoesBackToTheOldPropertiesIsNotHeldUp(t *testing.T) {
	w := newWorld(t)
	w.failUpdateWithoutRollback()
	w.Finish(w.StartWithoutRollback("app", toy("Value: a"), nil), "UPDATE_COMPLETE")
	w.did("Create a (forward)", "Update b (forward)", "Update a (forward)")
	if took := lag(w.request(2)); took > time.Second {
		t.Errorf("the retry took %s", took)
	}
}

func TestAStackThatAChangeSetCreatesMayStillReadAsInReview(t *testing.T) {
	w := newWorld(t)
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 4 * time.Second, MaxLag: 4 * time.Second}
	app, err := w.CloudFormation.DeployByChangeSet(cloudformation.Input{Name: "app", Body: []byte(toy("Value: a"))})
	if err != nil {
		t.Fatal(err)
	}
	w.Finish(app, "CREATE_COMPLETE")
	w.did("Create a (forward)")
}

func TestARollbackWhoseUpdateNeverArrivedIsNotTakenForADeployment(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a"), nil)
	w.Pass(time.Hour)
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 20 * time.Second, MaxLag: 20 * time.Second}
	w.delay("Update", 4*time.Minute)
	w.Break("Beside", time.Minute)
	w.RollsBack("app", toy("Value: b"), nil)
	w.has(1)
	w.did("Create a (forward)", "Update a (rollback)")
}

func TestARetryWithRollbackDisabledDoesNotWaitForAFresherStatus(t *testing.T) {
	w := newWorld(t)
	for _, deployment := range []struct{ properties, status string }{
		{"Value: a, Seconds: 99, ServiceTimeout: 20", "CREATE_FAILED"}, {"Value: a", "UPDATE_COMPLETE"},
	} {
		app, err := w.Deploy(cloudformation.Input{Name: "app", Body: []byte(toy(deployment.properties)), DisableRollback: true})
		if err != nil {
			t.Fatal(err)
		}
		w.Finish(app, deployment.status)
	}
	for _, request := range w.CloudFormation.Requests {
		if lag(request) > 20*time.Second {
			t.Errorf("the %s took %s", request.Payload.RequestType, lag(request))
		}
	}
	suitetest.Contains(t, fmt.Sprint(w.journal), "Delete a (forward) Create a (forward)")
}

func TestAnAbortDoesNotFailARollbackThatWaitsForAFresherStatus(t *testing.T) {
	w := newWorld(t)
	app := w.Apply("app", toy("Value: a"), nil)
	w.Pass(time.Hour)
	w.Break("After", 0)
	w.Start("app", toy("Value: b"), nil)
	w.Until("the rollback began", func() bool { return app.Status == "UPDATE_ROLLBACK_IN_PROGRESS" })
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: time.Minute}
	w.Until("an execution waits", func() bool { return len(w.StepFunctions.Running()) > 0 })
	w.StepFunctions.Abort(w.StepFunctions.Running()[0])
	w.Finish(app, "UPDATE_ROLLBACK_COMPLETE")
	w.did("Create a (forward)", "Update b (forward)", "Update a (rollback)")
}

func TestADeploymentStraightAfterRollbackStackIsNotTakenForTheRollback(t *testing.T) {
	w := newWorld(t)
	w.Switches.RollbackStackUnlinked = true
	w.Apply("app", toy("Value: a"), nil)
	w.Break("After", 0)
	w.RollbackStack(w.FailsWithoutRollback("app", toy("Value: b"), nil))
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: time.Second}
	w.Apply("app", toy("Value: c"), nil)
	w.did("Create a (forward)", "Update b (forward)", "Update a (rollback)", "Update c (forward)")
}

func TestACreateIsRetriedStraightAfterItWasCancelledWithRollbackDisabled(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", "Resources: {Beside: {Type: AWS::S3::Bucket}}", nil)
	w.Pass(time.Minute)
	w.Lambda.Deliveries = func(*sandboxlambda.Function, []byte) []time.Duration {
		if len(w.CloudFormation.Requests) == 2 { // the Delete
			return []time.Duration{time.Minute}
		}
		return []time.Duration{4 * time.Second}
	}
	w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
		if op.Request == cfn.RequestCreate && op.Stopping == "" && len(w.CloudFormation.Requests) < 3 {
			return nil, errors.New("it does not work yet")
		}
		return nil, nil
	}
	app := w.StartWithoutRollback("app", toy("Value: a"), nil)
	w.Pass(3 * time.Second)
	w.Cancel(app)
	w.Finish(app, "UPDATE_FAILED")
	w.Finish(w.StartWithoutRollback("app", toy("Value: a"), nil), "UPDATE_COMPLETE")
	w.has(1)
}

// startUnderOldStatus deploys b straight after a deployment that left the toy alone. The request's read still shows
// that one in progress.
func (w *world) startUnderOldStatus(start func(body string) *suitetest.Stack) *suitetest.Stack {
	w.Apply("app", toy("Value: a"), nil)
	w.Pass(time.Hour)
	w.CloudFormation.Pace = 10 * time.Second
	w.Apply("app", strings.Replace(toy("Value: a"), "Version:", "Other:", 1), nil)
	w.Pass(2 * time.Second)
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 5 * time.Second}
	app := start(toy("Value: b"))
	w.Until("the request was resolved", func() bool { return len(w.journal) == 2 })
	w.CloudFormation.StaleReads = cloudformation.StaleReads{}
	return app
}

func TestAnUpdateThatWasReadAsPartOfTheDeploymentBeforeIsStillReversed(t *testing.T) {
	for name, rollBack := range map[string]func(w *world) *suitetest.Stack{
		"by its rollback": func(w *world) *suitetest.Stack {
			return w.startUnderOldStatus(func(body string) *suitetest.Stack {
				w.Break("After", 0)
				return w.Start("app", body, nil)
			})
		},
		"by RollbackStack, under a stale status": func(w *world) *suitetest.Stack {
			app := w.startUnderOldStatus(func(body string) *suitetest.Stack {
				w.Break("After", 0)
				return w.StartWithoutRollback("app", body, nil)
			})
			w.Finish(app, "UPDATE_FAILED")
			w.Switches.RollbackStackUnlinked = true
			w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 5 * time.Second}
			w.RollbackStack(app)
			return app
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, unverified)
			var reverses string
			w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) { reverses = op.Reverses; return nil, nil }
			w.Finish(rollBack(w), "UPDATE_ROLLBACK_COMPLETE")
			w.did("Create a (forward)", "Update b (forward)", "Update a (rollback)")
			if reverses == "" || lag(w.request(2)) > time.Minute {
				t.Errorf("the rollback reverses %q, and took %s", reverses, lag(w.request(2)))
			}
		})
	}
}
