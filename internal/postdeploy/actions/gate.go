package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/postdeploy/perform"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/postdeploy/spec"
)

// verdictTime is kept back from a gate's actions, so that a late action fails by name before the gate times out.
const verdictTime = 45 * time.Second

const operationCancelled = "the stack's operation was cancelled"

type gateState struct {
	lookups
	// Started is true once the run's execution exists.
	Started bool `json:"started,omitempty"`
	// Teardown is true once a Delete is known to be part of the stack's deletion.
	Teardown bool `json:"teardown,omitempty"`
}

type gateMemory struct {
	// Created is true once the gate's Create has succeeded. A failed Create gets a Delete too, which runs nothing.
	Created bool `json:"created,omitempty"`
}

type gateOp = operation.Operation[spec.Gate, gateState, gateMemory]

// gate is the step of Custom::DeployGate.
func (s *service) gate(ctx context.Context, op *gateOp) (operation.Result, error) {
	if op.Request == cfn.RequestDelete {
		return s.deleteGate(ctx, op)
	}
	if op.Request == cfn.RequestUpdate {
		op.Memory.Created = true
	}
	kind := "Update"
	if op.StackInfo.Status == types.StackStatusCreateInProgress {
		kind = "Create"
	}
	forward := op.StackInfo.Phase == stack.Forward
	if forward && slices.Contains(op.Props.RunOn, kind) {
		return s.runGate(ctx, op, kind)
	}
	if forward && slices.Contains(op.Props.RunOn, spec.OnDelete) && op.Stopping == "" {
		// A wrong target should fail this deployment, and not the deletion. The engine records the grants for that.
		if _, err := s.prepare(ctx, op.Handle, &op.State.lookups, op.Props.List, failurePolicy{}); err != nil {
			return operation.Result{}, err
		}
	}
	if op.Stopping == "" {
		op.Memory.Created = true
	}
	return operation.Done(map[string]string{"RunId": cmp.Or(op.Previous["RunId"], operation.NoValue)}), nil
}

// runGate starts a run for the stack's operation, and replies with its verdict.
func (s *service) runGate(ctx context.Context, op *gateOp, kind string) (operation.Result, error) {
	opening := runs.Opening{RunID: runs.ID(op.ID, op.Started), Operation: kind, Deployment: op.StackInfo.Deployment}
	j, err := s.load(ctx, op.Stack, opening.RunID)
	switch {
	case err != nil:
		return operation.Result{}, err
	case !j.record.Exists() && op.Stopping != "":
		return operation.Done(nil), nil
	case !j.record.Exists():
		err = j.openGate(ctx, op, opening)
	case op.Stopping != "" && j.run.Verdict == "":
		err = j.stopGate(ctx, op.Stopping)
	}
	if err != nil {
		return operation.Result{}, err
	}
	if err = j.driveGate(ctx, op); err != nil {
		return operation.Result{}, err
	}
	if j.run.Verdict == runs.Succeeded {
		op.Memory.Created = true
	}
	return j.gateResult(), nil
}

func (j *job) openGate(ctx context.Context, op *gateOp, opening runs.Opening) error {
	plan, err := j.prepare(ctx, op.Handle, &op.State.lookups, op.Props.List, failurePolicy{})
	if err != nil {
		return err
	}
	if err = op.Extend(ctx, op.Props.Need()); err != nil {
		return err
	}
	// Once the operation has saved, the engine lets it clean up if it is stopped.
	if err = op.Save(ctx); err != nil {
		return err
	}
	opening.StepToken = execution.NewToken()
	j.open(opening)
	j.run.Gate = op.Resource
	j.run.Stage = runs.Acting
	j.Deadline = op.Deadline.Add(-min(verdictTime, op.Deadline.Sub(op.Started)/5))
	if err = j.savePlan(ctx, plan); err != nil {
		return err
	}
	if err = j.save(ctx); err != nil {
		return err
	}
	op.State.Targets = nil // they are in the plan, and the operation is saved at every poll
	return nil
}

// stopGate tells the run to stop. A run that has already failed goes on with its Undo, unless a person cancelled it.
func (j *job) stopGate(ctx context.Context, why operation.Stop) error {
	request := stopRequest{Verdict: runs.Failed, Reason: "the gate stopped waiting (" + string(why) + ")", Mode: perform.Graceful}
	if why == operation.Superseded {
		request.Verdict = runs.Superseded
		request.Reason = operationCancelled
	}
	if why == operation.Cancelled {
		request.Mode = perform.Immediate
	}
	if request.Mode <= j.Stop.Mode || request.Mode == perform.Graceful && j.Failure != "" {
		return nil
	}
	j.Stop = request
	if err := j.save(ctx); err != nil {
		return err
	}
	j.wakeToStop(ctx)
	return nil
}

// driveGate sees to it that something is working on the run.
func (j *job) driveGate(ctx context.Context, op *gateOp) error {
	switch {
	case j.run.Stage == runs.Ended:
		return nil
	case j.Local:
		return j.stepLocally(ctx)
	case op.Stopping != "":
		return j.ensureDriven(ctx)
	case op.State.Started:
		return nil
	}
	err := j.start(ctx)
	op.State.Started = err == nil
	return err
}

func (j *job) gateResult() operation.Result {
	waiting := operation.Again("run %s to go on", j.run.ID)
	if j.run.Waiting != "" {
		waiting = operation.Again("%s", j.run.Waiting)
	}
	waiting = waiting.WakeOn(j.gateSubject())
	switch {
	case j.run.Verdict == runs.Succeeded:
		return operation.Done(map[string]string{"RunId": j.run.ID})
	case j.run.Verdict != "":
		return operation.Failed(j.gateFailure(j.run.Reason))
	case j.stopping():
		return waiting.Failing(j.gateFailure(j.Stop.Reason))
	}
	return waiting
}

func (j *job) gateFailure(reason string) error {
	if inTeardown(j.run) {
		reason += ". " + teardownAdvice(j.run.StackID, j.run.Gate)
	}
	if j.Local {
		return errors.New(reason)
	}
	return fmt.Errorf("%s. See execution %s", reason, j.run.Execution)
}

// stepLocally does the state machine's work, up to its next wait.
func (j *job) stepLocally(ctx context.Context) error {
	for j.run.Stage != runs.Ended {
		next, err := j.advance(ctx)
		if err != nil {
			return err
		}
		if next.call != nil {
			outcome := j.performer.Runner.Call(ctx, execution.Call{Function: next.call.Function, Payload: next.call.Payload})
			j.Attempt.RecordCall(next.call.ID, outcome)
		} else if next.wait > 0 {
			return nil
		}
	}
	return nil
}

// checkGateStack stops the run if the stack has begun to roll back. The rollback does send the gate a request, but only
// after it has dealt with everything that the gate depends on. So the stack is read before anything is started.
func (j *job) checkGateStack(ctx context.Context) error {
	if j.Failure != "" || j.Index == len(j.run.Actions) || j.stopping() || inTeardown(j.run) {
		return nil
	}
	if j.Attempt != nil && !j.Attempt.Starting(j.run.Actions[j.Index].Kind) {
		return nil
	}
	info, err := j.stacks.Describe(ctx, j.run.StackID)
	switch {
	case err != nil || info.Phase == stack.Forward:
		return err
	case j.predatesGate(info.Status, info.Deployment) || j.now().Sub(j.run.Started) < stack.MaxStaleness:
		// The gate may itself have got an earlier deployment from a stale read. After a real cancel, the next request
		// stops the run.
		return runs.ErrStaleRead
	}
	j.supersede(operationCancelled, perform.Graceful)
	return nil
}

// predatesGate reports whether a read shows the stack as it was before the gate's deployment.
func (j *job) predatesGate(status types.StackStatus, d stack.Deployment) bool {
	return status == types.StackStatusReviewInProgress || d.Started.Before(j.run.Deployment.Started)
}

// afterGateFailure runs the Undo of the earlier actions only if CloudFormation is going to roll back.
func (j *job) afterGateFailure(ctx context.Context) (instruction, error) {
	if inTeardown(j.run) {
		j.conclude(runs.Failed, "")
		return instruction{}, nil
	}
	described, err := j.stacks.Get(ctx, j.run.StackID)
	if err != nil {
		return instruction{}, err
	}
	if j.predatesGate(described.StackStatus, stack.DeploymentOf(described)) {
		return instruction{}, runs.ErrStaleRead
	}
	if rootID := aws.ToString(described.RootId); rootID != "" {
		root, err := j.stacks.Get(ctx, rootID)
		if err != nil {
			return instruction{}, err
		}
		if stack.PhaseOf(root.StackStatus) != stack.Idle {
			described = root
		}
	}
	if rollbackDisabled(described) {
		j.conclude(runs.Failed, "")
		return instruction{}, nil
	}
	return j.enter(runs.Undoing)
}

// rollbackDisabled also reads DeploymentConfig, which is where express mode turns rollback off.
func rollbackDisabled(described types.Stack) bool {
	config := described.DeploymentConfig
	return aws.ToBool(described.DisableRollback) || config != nil && aws.ToBool(config.DisableRollback)
}
