package actions

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/postdeploy/revert"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/postdeploy/spec"
)

type registerOp = operation.Operation[spec.PostDeploy, lookups, struct{}]

// register is the step of Custom::PostDeployActions. A rollback registers the old actions again.
func (s *service) register(ctx context.Context, op *registerOp) (operation.Result, error) {
	if op.Request == cfn.RequestDelete {
		return s.delete(ctx, op.Handle)
	}
	if op.Stopping != "" {
		return operation.Done(nil), nil
	}
	policy := failurePolicy{
		Rollback: op.Props.OnFailure == spec.Rollback,
		Policy:   revert.Policy{AllowDataLoss: op.Props.AllowDataLoss, AllowRemoving: op.Props.AllowRemoving},
	}
	if err := checkRevertible(op.StackInfo); policy.Rollback && err != nil {
		return operation.Failed(err), nil
	}
	plan, err := s.prepare(ctx, op.Handle, &op.State, op.Props.List, policy)
	if err != nil && !awserr.Retryable(err) && mayBeCancelled(op.Handle) {
		// The rollback has already removed the targets that this request names.
		op.Log.Warn("the registered actions stay as they are", "error", operation.Explain(err))
		return operation.Done(nil), nil
	}
	if err != nil {
		return operation.Result{}, err
	}
	var deployed time.Time
	if op.StackInfo.Phase == stack.Forward {
		var known bool
		if deployed, known = op.EarliestStart(ctx); !known {
			return operation.Again("the stack's events to show this %s", op.Request), nil
		}
	}
	if err = op.Save(ctx); err != nil {
		return operation.Result{}, err
	}
	err = s.saveRegistration(ctx, op, plan, deployed)
	if errors.Is(err, ledger.ErrTooLarge) {
		return operation.Failed(errors.New("the actions are too large to keep; pass big payloads by reference")), nil
	}
	return operation.Done(nil), err
}

// mayBeCancelled reports whether the request may belong to a cancelled update, and have arrived during its rollback.
func mayBeCancelled(op *operation.Handle) bool {
	return op.StackInfo.Phase == stack.Rollback && !op.StackInfo.Reverting && op.Reverses == ""
}

func checkRevertible(info stack.Info) error {
	switch {
	case info.RootID != "":
		return errors.New("OnFailure: Rollback cannot revert a nested stack. Move this resource to the root stack, or use Custom::DeployGate")
	case info.ServiceRole == "":
		return errors.New("OnFailure: Rollback reverts with the stack's service role, and this stack has none. " +
			"Deploy with --role-arn (role_arn in samconfig.toml), or use OnFailure: Report or Custom::DeployGate")
	}
	return nil
}

// saveRegistration stores the actions. Deployed is when the request's deployment began, and is zero in a rollback.
func (s *service) saveRegistration(ctx context.Context, op *registerOp, plan []planned, deployed time.Time) error {
	_, err := ledger.Update(ctx, s.store, actionsKey(op.Stack, op.PhysicalID), func(r *ledger.Record[[]planned]) error {
		r.Value = plan
		return nil
	})
	if err != nil {
		return err
	}
	_, err = runs.UpdateStack(ctx, s.store, op.Stack, func(r *ledger.Record[runs.Stack]) error {
		if !r.Value.IsRegistered() {
			r.Value.Registered = map[string]runs.Registration{}
			r.Value.Since = op.Now()
			r.Expires = time.Time{}
		}
		if !deployed.IsZero() {
			r.Value.NoteRequest(stack.Deployment{Started: deployed}, op.Now())
		}
		r.Value.Registered[op.Resource] = runs.Registration{PhysicalID: op.PhysicalID, RunOn: op.Props.RunOn, Deployed: deployed}
		return nil
	})
	return err
}

func (s *service) delete(ctx context.Context, op *operation.Handle) (operation.Result, error) {
	runID, err := s.stopRunningAction(ctx, op)
	if err != nil {
		return operation.Result{}, err
	}
	if runID != "" {
		return operation.Again("the action of run %s to stop", runID), nil
	}
	return operation.Done(nil), s.deregister(ctx, op)
}

// stopRunningAction stops the task or execution of a stack that is being deleted, because a cluster cannot be deleted
// while it has a task. It returns the id of the run to wait for, if there is one.
func (s *service) stopRunningAction(ctx context.Context, op *operation.Handle) (string, error) {
	if !op.StackInfo.Ending() || op.Stopping != "" {
		return "", nil
	}
	record, err := runs.OfStack(ctx, s.store, op.Stack)
	if err != nil || len(record.Open) == 0 {
		return "", err
	}
	j, err := s.load(ctx, op.Stack, record.Open[0].RunID) // only the oldest run acts
	if err != nil || j.Attempt == nil || j.Attempt.Call != nil || j.run.Verdict != "" {
		return "", err
	}
	_, err = j.advance(ctx)
	return j.run.ID, err
}

func (s *service) deregister(ctx context.Context, op *operation.Handle) error {
	record, err := runs.UpdateStack(ctx, s.store, op.Stack, func(r *ledger.Record[runs.Stack]) error {
		if r.Value.Registered[op.Resource].PhysicalID != op.PhysicalID {
			return ledger.ErrUnchanged
		}
		delete(r.Value.Registered, op.Resource)
		if !r.Value.IsRegistered() {
			for r.Value.Baseline != "" {
				r.Value.DropBaseline()
			}
			r.Value.Pending = nil
			r.Expires = op.Now().Add(runs.Retention)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !record.IsRegistered() {
		if err = runs.Unwatch(ctx, s.store, op.Stack); err != nil {
			return err
		}
	}
	actions, err := ledger.Load[[]planned](ctx, s.store, actionsKey(op.Stack, op.PhysicalID))
	if err != nil {
		return err
	}
	if err = actions.Delete(ctx, s.store); err != nil {
		return err
	}
	return s.deleteSnapshots(ctx, op.Stack, record.Discarded)
}
