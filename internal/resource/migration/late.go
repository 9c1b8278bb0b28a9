package migration

import (
	"context"
	"fmt"
	"time"

	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/runner"
)

// lateStart is the delay after which the stack is read again before a run starts.
const lateStart = 2 * time.Minute

// checkStart is called before each attempt to start a run. It returns a wait if the start has to be held, and an error
// if the stack has given up on the request.
func (j job) checkStart(ctx context.Context) (*operation.Result, error) {
	if j.Stopping != "" || j.StackInfo.Phase != stack.Forward || !j.State.aboutToStart() {
		return nil, nil
	}
	// A task names one revision of its code. A project or a function may have been rolled back since the plan.
	if j.work.Task == nil {
		described, err := j.describe(ctx)
		if err != nil {
			return nil, err
		}
		if hold := j.holdForChangedCode(described); hold != nil {
			return hold, nil
		}
	}
	return nil, j.checkStillWanted(ctx)
}

// checkStillWanted refuses a late start if the stack has given up on the request. The rollback's own request may
// be held up by the same outage, and would then have to wait for the whole migration.
func (j job) checkStillWanted(ctx context.Context) error {
	if j.Now().Sub(j.Started) < lateStart {
		return nil
	}
	now, err := j.stacks.Describe(ctx, j.Stack)
	if err != nil {
		return nil // an outage of CloudFormation must not hold up the migration
	}
	ours := j.StackInfo.Deployment.Started
	switch {
	case now.Deployment.Started.Before(ours):
		return nil // the read is stale
	case now.Phase == stack.Rollback || now.Phase == stack.Teardown:
		return fmt.Errorf("the migration was not started, because stack %s is now %s", now.Name(), now.Status)
	case now.Phase == stack.Forward && now.Deployment.Started.After(ours):
		return fmt.Errorf("the migration was not started, because a newer deployment of stack %s has begun", now.Name())
	}
	return nil
}

// holdForChangedCode returns a wait if the code changed after the request was sent, and did so lately. A rollback may
// have put the old code back, while a stale read still shows the stack going forward.
func (j job) holdForChangedCode(described *runner.Work) *operation.Result {
	until := described.Modified.Add(lateStart)
	// A request's time is in whole seconds.
	if !described.Modified.After(j.Started.Add(time.Second)) || !j.Now().Before(until) {
		return nil
	}
	return new(operation.Again("the stack's status, because %s changed after the request", described.Target.PhysicalID).By(until))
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
