package migration

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/runner"
)

// checkStart is called before each attempt to start a run. It returns a wait if the start has to be held, and an error
// if the stack has given up on the request.
func (j job) checkStart(ctx context.Context) (*operation.Result, error) {
	if j.Stopping != "" || j.StackInfo.Phase != stack.Forward || !j.State.aboutToStart() {
		return nil, nil
	}
	// A task names one revision of its code. A project or a function may have been rolled back since the plan.
	if j.work.Task != nil {
		return nil, j.checkStillWanted(ctx)
	}
	described, err := j.describe(ctx)
	switch {
	case err != nil:
		return nil, err
	case aws.ToString(j.Props.ContentHash) == "" && described.Digest != j.State.Hash:
		return nil, fmt.Errorf("the migration was not started, because the code of %s changed while it waited. Deploy again", described.Target.PhysicalID)
	case j.changedSinceRequest(described):
		return j.checkChangedCode(ctx, described)
	}
	return nil, j.checkStillWanted(ctx)
}

// checkStillWanted refuses a late start if the stack has given up on the request. The rollback's own request may
// be held up by the same outage, and would then have to wait for the whole migration.
func (j job) checkStillWanted(ctx context.Context) error {
	if j.Now().Sub(j.Started) < stack.LongestLag {
		return nil
	}
	now, err := j.stacks.Describe(ctx, j.Stack)
	if err != nil || j.isStale(now) {
		return nil // an outage of CloudFormation must not hold up the migration
	}
	return j.refuseIfGivenUp(now)
}

// checkChangedCode lets code that changed after the request run only once the stack is known to be going forward. A
// rollback may have put the old code back, and the new hash would be recorded for it.
func (j job) checkChangedCode(ctx context.Context, described *runner.Work) (*operation.Result, error) {
	hold := j.holdFor(described)
	if j.Now().Before(described.Modified.Add(stack.LongestLag)) {
		return &hold, nil
	}
	now, err := j.stacks.Describe(ctx, j.Stack)
	switch {
	case err != nil:
		return nil, err
	case j.isStale(now):
		return &hold, nil
	case now.Phase != stack.Forward:
		return nil, errGivenUp(now)
	case j.isAfterRequest(now.Deployment.Started):
		// No clock skew is allowed for, because a quick retry may be what changed the code.
		return nil, errNewerDeployment(now)
	}
	return nil, nil
}

func (j job) changedSinceRequest(described *runner.Work) bool {
	return j.isAfterRequest(described.Modified)
}

// isAfterRequest allows for a request's time being in whole seconds.
func (j job) isAfterRequest(t time.Time) bool { return t.After(j.Started.Add(time.Second)) }

// holdFor waits until a stale read can no longer hide a rollback that changed the code.
func (j job) holdFor(described *runner.Work) operation.Result {
	waiting := operation.Again("the stack's status, because %s changed after the request", described.Target.PhysicalID)
	return waiting.By(described.Modified.Add(stack.LongestLag))
}

func (j job) isStale(read stack.Info) bool {
	return read.Deployment.Started.Before(j.StackInfo.Deployment.Started)
}

func (j job) refuseIfGivenUp(now stack.Info) error {
	switch {
	case now.Phase == stack.Rollback || now.Phase == stack.Teardown:
		return errGivenUp(now)
	case now.Phase == stack.Forward && now.Deployment.Started.After(j.Started.Add(stack.ClockSkew)):
		return errNewerDeployment(now)
	}
	return nil
}

func errNewerDeployment(now stack.Info) error {
	return fmt.Errorf("the migration was not started, because a newer deployment of stack %s has begun", now.Name())
}

func errGivenUp(now stack.Info) error {
	return fmt.Errorf("the migration was not started, because stack %s is now %s", now.Name(), now.Status)
}

// aboutToStart reports whether a run is set up, and nothing is known to be running for it.
func (s state) aboutToStart() bool {
	switch {
	case s.Result != nil:
		return false
	case s.Task != nil:
		return s.Task.ARN == ""
	case s.Build != nil:
		return s.Build.BuildID == ""
	}
	return s.Function != nil && !s.Function.Called
}
