package handler

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/operation"
	"stackhand/internal/runner"
)

// startUpTime is allowed on top of a function's own timeout, which does not count all of a cold start.
const startUpTime = time.Minute

func (j job) callOnEvent() (operation.Result, error) {
	payload, err := j.event()
	if err != nil {
		return operation.Result{}, err
	}
	f := j.State.OnEvent
	j.NoteLogGroup(f.LogGroup)
	j.Memory = memory{Handlers: j.handlers()}
	j.State.Calling = true
	timeout := f.Timeout + startUpTime
	// Its result is waited for even past the deadline, because only that says what there is to delete.
	call := execution.Call{Function: f.Name, Payload: payload, Until: j.Now().Add(timeout), Timeout: timeout, KeepResult: true}
	return operation.Calling(call), nil
}

func (j job) onEventEnded(ctx context.Context) (operation.Result, error) {
	outcome := *j.Outcome
	name := j.State.OnEvent.Name
	switch {
	case outcome.Status == execution.CallSucceeded:
		j.State.Began = outcome.Issued
		return j.onEventReturned(ctx, outcome)
	case outcome.Status == execution.CallNotMade:
		j.State.Calling = false
		j.Memory = j.State.Before
		return operation.Again("function %s, which is throttled or not ready", name), nil
	case outcome.Status == execution.CallUnknown:
		return j.onEventLost(outcome), nil
	case j.Request == cfn.RequestDelete && j.wasGone(ctx, name, outcome):
		return j.deleteWithout("OnEvent", name), nil
	case j.Request != cfn.RequestDelete && outcome.Killed():
		const leak = "It ended without returning an id, so a resource that it had made gets no Delete"
		return operation.Failed(fmt.Errorf("OnEvent: %w. %s", runner.CallFailure(name, outcome), leak)), nil
	default:
		return operation.Failed(fmt.Errorf("OnEvent: %w", runner.CallFailure(name, outcome))), nil
	}
}

// onEventLost fails the request at once. It keeps the next one waiting until the function must have timed out.
func (j job) onEventLost(outcome execution.Outcome) operation.Result {
	f := j.State.OnEvent
	failure := fmt.Errorf("OnEvent: %w", runner.CallFailure(f.Name, outcome))
	if outcome.TooLarge() {
		failure = fmt.Errorf("OnEvent: function %s returned over 256 KB, so none of its result could be read. %s", f.Name, returnLess)
	}
	firstStep := !j.State.Lost
	if j.Request == cfn.RequestDelete {
		failure = fmt.Errorf("%w. %q may still exist", failure, j.ChosenID)
	} else if firstStep {
		j.alarm("the result of OnEvent, function %s, was lost. If that %s made a resource, its id is not known and it gets no Delete", f.Name, j.Request)
	}
	j.State.Lost = true
	timedOut := outcome.Issued.Add(f.Timeout + startUpTime)
	if outcome.TooLarge() || !j.Now().Before(timedOut) {
		return operation.Failed(failure)
	}
	waiting := operation.Again("function %s to time out", f.Name).After(timedOut.Sub(j.Now()))
	if firstStep {
		return waiting.Failing(failure)
	}
	return waiting
}

// onEventReturned records the id before it judges the rest, so that what was made gets its Delete.
func (j job) onEventReturned(ctx context.Context, outcome execution.Outcome) (operation.Result, error) {
	returned, _ := parseResult(outcome.Result) // the framework takes anything but an object for an empty one
	defaultID := j.ChosenID
	if j.Request == cfn.RequestCreate {
		defaultID = j.RequestID
	}
	id, err := returned.physicalID(defaultID)
	if err != nil {
		if j.Request != cfn.RequestDelete {
			j.alarm("OnEvent, function %s, returned no usable id. If that %s made a resource, it gets no Delete", j.State.OnEvent.Name, j.Request)
		}
		return j.refuse("OnEvent", j.State.OnEvent, err), nil
	}
	if j.Request == cfn.RequestUpdate && id != j.ChosenID {
		// A replacement leaves the old resource as it was.
		handlers := j.handlers()
		j.Memory = j.State.Before
		if err = j.Save(ctx); err != nil {
			return operation.Result{}, err
		}
		j.Memory = memory{Handlers: handlers}
	}
	if err = j.accept(id, returned); err != nil {
		return j.refuse("OnEvent", j.State.OnEvent, err), nil
	}
	if j.State.IsComplete == nil {
		return j.succeed(id, returned), nil
	}
	j.State.Calling = false
	j.State.Result = returned
	// Handing over to a continuation reports the id, so it could not be allowed any earlier.
	j.ExtendTo(j.State.ChainDeadline)
	return j.waiting().After(0), nil
}
