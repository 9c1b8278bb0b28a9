package operation_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
)

// inRollback takes the place of the toy's steps in a rollback, for ten minutes.
func (w *world) inRollback(step func() (*operation.Result, error)) {
	w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
		if op.StackInfo.Phase == stack.Rollback && op.Stopping == "" && op.Now().Sub(op.Started) < 10*time.Minute {
			return step()
		}
		return nil, nil
	}
}

func TestARollbackThatCannotFinishSucceedsAlarmsAndGoesOn(t *testing.T) {
	cases := map[string]func() (*operation.Result, error){
		"it is slow":    func() (*operation.Result, error) { return new(operation.Again("the toy")), nil },
		"it is refused": func() (*operation.Result, error) { return nil, errors.New("no") },
		"it panics":     func() (*operation.Result, error) { panic("boom") },
	}
	for name, step := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Apply("app", toy("Value: a, ServiceTimeout: 60"), nil)
			w.inRollback(step)
			w.Break("After", 0)
			app := w.RollsBack("app", toy("Value: b"), nil)
			w.ExpectAlarm("RollbackUnfinished", "the rollback went on without this resource")
			w.did("Create a (forward)", "Update b (forward)")
			if app.Outputs["Value"] != "a" {
				t.Errorf("the outputs are %v", app.Outputs)
			}
			w.has(1)
			w.did("Create a (forward)", "Update b (forward)", "Update a (rollback)")
		})
	}
}

func TestAFailedDeleteDoesNotFailTheRollbackOfACreate(t *testing.T) {
	w := newWorld(t)
	w.inRollback(func() (*operation.Result, error) { return new(operation.Failed(errors.New("it will not go"))), nil })
	w.Break("After", 0)
	w.RollsBack("app", toy("Value: a"), nil)
	w.ExpectAlarm("RollbackUnfinished", "it will not go")
}

func TestANewDeploymentCallsOffARollbackInTheBackground(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", toy("Value: a, ServiceTimeout: 60"), nil)
	w.inRollback(func() (*operation.Result, error) { return new(operation.Again("the toy")), nil })
	w.Break("After", 0)
	w.RollsBack("app", toy("Value: b"), nil)
	w.Apply("app", toy("Value: c"), nil)
	w.ExpectAlarm("RollbackUnfinished", "timed out after 48s")
	w.has(1)
	w.did("Create a (forward)", "Update b (forward)", "Update superseded (rollback)", "Update c (forward)")
}

func TestWorkInTheBackgroundEndsSomeDay(t *testing.T) {
	w := newWorld(t)
	w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
		if op.Request == "Delete" && op.Stopping == "" {
			return new(operation.Again("Godot").Replying(nil)), nil
		} else if op.Request == "Delete" {
			return nil, errors.New("cannot clean up")
		}
		return nil, nil
	}
	w.Destroy(w.Apply("app", toy("Value: a"), nil))
	w.Settle(40 * 24 * time.Hour)
	w.ExpectAlarm("WorkUnfinished", "ran out of time", "Godot")
	w.ExpectAlarm("WorkUnfinished", "will be tried for a day", "cannot clean up")
	w.ExpectAlarm("WorkUnfinished", "could not be cleaned up", "cannot clean up")
}

func TestStackhandsOwnRevertCountsAsARollback(t *testing.T) {
	for name, marked := range map[string]bool{"a revert": true, "a change set that only has the name": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Apply("app", toy("Value: a"), nil)
			app := w.Apply("app", toy("Value: b"), nil)
			changeSet := w.ARN("cloudformation", "changeSet/"+stack.RevertPrefix+"1/1")
			phase, reverses := "forward", ""
			if marked {
				phase = "rollback"
				mark := ledger.Record[stack.Revert]{Key: stack.RevertKey(app.ID), Value: stack.Revert{ChangeSetID: changeSet}}
				if err := mark.Save(t.Context(), w.Ledger()); err != nil {
					t.Fatal(err)
				}
			}
			w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) { reverses = op.Reverses; return nil, nil }
			if _, err := w.Deploy(cloudformation.Input{Name: "app", Body: []byte(toy("Value: a")), ChangeSetID: changeSet}); err != nil {
				t.Fatal(err)
			}
			w.did("Create a (forward)", "Update b (forward)", "Update a ("+phase+")")
			if (reverses != "") != marked {
				t.Errorf("Reverses is %q", reverses)
			}
		})
	}
}

func TestTheRollbackOfOneResourceIsRecognisedAfterItsUpdateWasFailedWithoutTheLedger(t *testing.T) {
	w := newWorld(t)
	w.Switches.FailedCustomResourceRolledBack = true
	w.Apply("app", toy("Value: b"), nil)
	w.Apply("app", toy("Value: a"), nil)
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 70 * time.Minute})
	app := w.Finish(w.StartWithoutRollback("app", toy("Value: b"), nil), "UPDATE_FAILED")
	w.did("Create b (forward)", "Update a (forward)", "Update a (rollback)")
	w.Destroy(app)
}

func TestANestedStackIsInARollbackWheneverItsRootIs(t *testing.T) {
	w := newWorld(t)
	w.CloudFormation.Templates["child"] = []byte(toy("Value: a"))
	w.Break("Last", 0)
	w.RollsBack("app", `
Resources:
  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: child}}
  Last: {Type: AWS::S3::Bucket, DependsOn: Child}`, nil)
	w.did("Create a (forward)", "Delete a (rollback)")
}
