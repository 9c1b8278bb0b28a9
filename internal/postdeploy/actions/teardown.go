package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/postdeploy/spec"
)

// maxEventLag is how long a Delete waits to appear in its stack's events. After that the stack's status is believed.
const maxEventLag = 5 * time.Minute

// deleteGate is the step of a gate's Delete. It runs the actions only in a teardown.
func (s *service) deleteGate(ctx context.Context, op *gateOp) (operation.Result, error) {
	if !slices.Contains(op.Props.RunOn, spec.OnDelete) || !op.Memory.Created {
		return operation.Done(nil), nil
	}
	result, err := s.runInTeardown(ctx, op)
	if err != nil && !awserr.Retryable(err) {
		err = fmt.Errorf("%w. %s", err, teardownAdvice(op.Stack, op.Resource))
	}
	return result, err
}

func (s *service) runInTeardown(ctx context.Context, op *gateOp) (operation.Result, error) {
	if !op.State.Teardown && op.Stopping == "" {
		teardown, err := op.InTeardown(ctx)
		notShown := errors.Is(err, stack.ErrDeleteNotShown)
		if notShown && op.Now().Sub(op.Started) < min(maxEventLag, op.Deadline.Sub(op.Started)/2) {
			return operation.Again("the stack's events to show why the gate is being deleted"), nil
		}
		if notShown {
			teardown, err = s.statusShowsTeardown(ctx, op)
		}
		if err != nil {
			return operation.Result{}, err
		}
		op.State.Teardown = teardown
	}
	if !op.State.Teardown {
		return operation.Done(nil), nil
	}
	op.ConfirmTeardown()
	return s.runGate(ctx, op, spec.OnDelete)
}

// statusShowsTeardown reads the status again, because the one that came with the request may have been stale. Once
// the request has had its reply, the stack may have moved on.
func (s *service) statusShowsTeardown(ctx context.Context, op *gateOp) (bool, error) {
	if op.StackInfo.Phase == stack.Teardown || op.Replied {
		return op.StackInfo.Phase == stack.Teardown, nil
	}
	info, err := s.stacks.Describe(ctx, op.Stack)
	return info.Phase == stack.Teardown, err
}

// teardownAdvice says how to get past a gate that stops a deletion. The stack cannot be updated once it is DELETE_FAILED.
func teardownAdvice(stackID, gate string) string {
	return fmt.Sprintf("Delete the stack again to retry. To go on without the actions: aws cloudformation delete-stack --stack-name %s --retain-resources %s",
		stack.NameOf(stackID), gate)
}

// inTeardown reports whether the run is a gate's, in its stack's deletion. Nothing cancels that, or rolls it back.
func inTeardown(run *runs.Run) bool { return run.Operation == spec.OnDelete }
