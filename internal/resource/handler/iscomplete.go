package handler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/operation"
	"stackhand/internal/platform/clock"
	"stackhand/internal/runner"
)

const (
	// maxFailures is how many calls of IsComplete in a row may fail. A call that Lambda could not make does not count.
	maxFailures = 3
	// retryDelay is the least wait after one that failed.
	retryDelay = 5 * time.Second
	// lastCalls is the time before the request's deadline in which IsComplete is called at least every retryDelay.
	lastCalls = 30 * time.Second
)

func (j job) waiting() operation.Result {
	return operation.Again("IsComplete, function %s, to return true", j.State.IsComplete.Name)
}

func (j job) timeout() time.Duration { return time.Duration(j.handlers().TimeoutSeconds) * time.Second }

// limit returns when TimeoutSeconds is over, or the zero time. An outage before OnEvent is called takes none of it.
func (j job) limit() time.Time {
	if j.timeout() == 0 {
		return time.Time{}
	}
	return cmp.Or(j.State.Began, j.Started).Add(j.timeout())
}

// stopsWaiting reports whether the work's completion has ceased to matter. A Create or Update that a newer request has
// overtaken is waited for, because most services refuse to change or delete what is still being made. That takes at most
// a quarter of ServiceTimeout, so that the newer request has time of its own.
func (j job) stopsWaiting() bool {
	if j.Stopping != operation.Superseded || j.Request == cfn.RequestDelete {
		return j.Stopping != ""
	}
	if j.State.Superseded.IsZero() {
		j.State.Superseded = j.Now()
	}
	patience := time.Duration(j.Props.ServiceTimeout) * time.Second / 4
	return !j.Now().Before(clock.Earliest(j.State.Superseded.Add(patience), j.Deadline))
}

func (j job) callIsComplete() (operation.Result, error) {
	f := j.State.IsComplete
	switch {
	case j.stopsWaiting():
		return operation.Done(nil), nil
	case f.Gone:
		return j.deleteWithout("IsComplete", f.Name), nil
	case j.Now().Before(j.State.NextCall):
		return j.waiting().After(j.State.NextCall.Sub(j.Now())), nil
	}
	payload, err := j.event()
	if err != nil {
		return operation.Result{}, err
	}
	j.NoteLogGroup(f.LogGroup)
	j.State.Calling = true
	call := execution.Call{Function: f.Name, Payload: payload, Until: j.Now().Add(f.Timeout + startUpTime), KeepResult: true, WhileSuperseded: true}
	return operation.Calling(call), nil
}

func (j job) isCompleteEnded(ctx context.Context) (operation.Result, error) {
	outcome := *j.Outcome
	f := j.State.IsComplete
	j.State.Calling = false
	switch {
	case outcome.Status == execution.CallSucceeded:
		j.State.Failures = 0
		return j.isCompleteReturned(outcome), nil
	case outcome.TooLarge():
		return j.refuse("IsComplete", f, errors.New("it is over 256 KB. "+returnLess)), nil
	case j.Request == cfn.RequestDelete && j.wasGone(ctx, f.Name, outcome):
		return j.deleteWithout("IsComplete", f.Name), nil
	case outcome.Status != execution.CallFailed:
		return j.callAgain(operation.Again("IsComplete, function %s, which Lambda could not run (%s)", f.Name, outcome.Error), 0), nil
	}
	j.State.Failures++
	failure := runner.CallFailure(f.Name, outcome)
	if j.State.Failures >= maxFailures {
		return operation.Failed(fmt.Errorf("IsComplete, %d times in a row: %w", maxFailures, failure)), nil
	}
	return j.callAgain(operation.Again("another try of IsComplete: %v", failure), retryDelay), nil
}

func (j job) isCompleteReturned(outcome execution.Outcome) operation.Result {
	f := j.State.IsComplete
	returned, isObject := parseResult(outcome.Result)
	if !isObject {
		return j.refuse("IsComplete", f, errors.New(`it must be an object, such as {"IsComplete": true}`))
	}
	if !truthy(returned["IsComplete"]) {
		if err := j.carryState(returned); err != nil {
			return j.refuse("IsComplete", f, err)
		}
		if j.outOfTime() {
			return operation.Failed(fmt.Errorf("IsComplete, function %s, did not return true within %s. If it only needs longer, raise TimeoutSeconds",
				f.Name, j.timeout()))
		}
		return j.callAgain(j.waiting(), 0)
	}
	id, err := returned.physicalID(j.ChosenID)
	if err != nil {
		return j.refuse("IsComplete", f, err)
	}
	if id != j.ChosenID && !j.State.ChainDeadline.IsZero() {
		return j.refuse("IsComplete", f, errors.New("with a chain of continuations, only OnEvent can choose the PhysicalResourceId"))
	}
	final, err := j.State.Result.completedBy(returned)
	if err == nil {
		err = j.accept(id, final)
	}
	if err != nil {
		return j.refuse("IsComplete", f, err)
	}
	return j.succeed(id, final)
}

// carryState keeps the State of a result that is not complete, for the next call.
func (j job) carryState(returned result) error {
	if data, err := returned.data(); err != nil || len(data) > 0 {
		return errors.New("Data is not allowed while IsComplete is false. Use State to keep something for the next call")
	}
	if err := returned.checkSize(); err != nil {
		return err
	}
	if carried, given := returned["State"]; given {
		j.State.Result["State"] = carried
	}
	return nil
}

func (j job) outOfTime() bool { return !j.limit().IsZero() && !j.Now().Before(j.limit()) }

// callAgain schedules the next call of IsComplete. One is made just as TimeoutSeconds is over. If that call fails it is
// repeated, because the work may be complete.
func (j job) callAgain(waiting operation.Result, atLeast time.Duration) operation.Result {
	var limit time.Time
	if !j.outOfTime() {
		limit = j.limit()
	}
	interval := max(j.interval(), atLeast)
	if interval == 0 {
		return waiting.By(limit)
	}
	j.State.NextCall = j.Now().Add(interval)
	if !limit.IsZero() {
		j.State.NextCall = clock.Earliest(j.State.NextCall, limit)
	}
	return waiting.After(j.State.NextCall.Sub(j.Now()))
}

// interval returns IntervalSeconds, or less if that would pass the request's deadline and so fail work that is complete.
func (j job) interval() time.Duration {
	interval := time.Duration(j.handlers().IntervalSeconds) * time.Second
	left := j.Deadline.Sub(j.Now())
	if left <= 0 {
		return interval
	}
	return min(interval, max(left-lastCalls, retryDelay))
}
