package operation

import (
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/reply"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/clock"
	"stackhand/internal/platform/text"
)

// This file has the transitions of an operation that is under way. Those of a new request are in admit.go and
// resolve.go, and those for a driver that has died in supervise.go.

// maxCleanUpErrors is how many steps in a row may fail while cleaning up before a person is told.
const maxCleanUpErrors = 10

// timePassed enforces the deadline, and after the reply the limit on background work and cleanup.
func timePassed(c *change) error {
	op := c.op
	switch {
	case op.mustHandOver() && !c.now.Before(op.HandOverAt) && c.now.Before(op.Deadline):
		c.handOver()
	case op.Reply == nil && !c.now.Before(op.Deadline):
		c.abort(op, Expired, timeoutReason(op))
	case op.Reply == nil || op.finished() || c.now.Before(op.GiveUpAt):
		return ledger.ErrUnchanged
	case op.state() == background:
		c.alarm(op, WorkUnfinished, "background work ran out of time, and is being cleaned up: "+op.describeWait())
		c.stop(op, Expired)
	default:
		c.giveUp(op, op.describeWait())
	}
	return nil
}

func timeoutReason(op *entry) string {
	reason := fmt.Sprintf("timed out after %s", op.Deadline.Sub(op.Started).Round(time.Second))
	if op.Waiting != "" {
		reason += " waiting for " + op.Waiting
	}
	if op.LastError != "" {
		reason += "; the last error was: " + op.LastError
	}
	if op.Interim != nil {
		return reason + ". If it only needs longer, raise its TimeoutSeconds"
	}
	return reason + ". If it only needs longer, raise ServiceTimeout (at most 3600)"
}

// stepSaved stores a step's intent. It refuses if the operation was stopped after the step began, so that the step
// does not act.
func stepSaved(stopping Stop, saved *checkpoint) transition {
	return func(c *change) error {
		if c.op.Stop != stopping {
			return errInterrupted
		}
		c.storeCheckpoint(saved)
		return nil
	}
}

func (c *change) storeCheckpoint(saved *checkpoint) {
	if saved == nil {
		return
	}
	c.op.Begun = true
	c.op.StepState = saved.state
	c.op.Listing = saved.listing
	c.op.Logs = saved.logs
	c.extend(saved.extendedTo)
	c.storeChoice(saved.choice)
	if saved.teardown {
		c.op.Stack.Phase = stack.Teardown
	}
	in := c.record.Instances[c.op.PhysicalID]
	in.Memory = saved.memory
	in.Grants = saved.grants
}

// stepReturned stores a step's result. Stopping is what the step was told when it began.
func stepReturned(stopping Stop, saved *checkpoint, r Result) transition {
	return func(c *change) error {
		op := c.op
		if op.finished() {
			return errInterrupted
		}
		stoppedMeanwhile := op.Stop != stopping
		c.storeCheckpoint(saved)
		op.Errors = 0
		op.LastError = ""
		c.replyWith(r)
		if r.finished {
			c.finish(op)
			return nil
		}
		if r.failure != nil {
			c.stop(op, Broken)
		}
		if r.call != nil {
			op.Calls++
			op.Call = &pendingCall{Call: *r.call, Dispatch: execution.Dispatch{Number: op.Calls}}
			op.Outcome = nil
		}
		op.Subscription.CountPoll(r.subject, r.eventsArriving)
		endedMeanwhile := op.Subscription.Ended && !r.heardOfEnd
		if r.call != nil || stoppedMeanwhile || endedMeanwhile {
			c.schedule(r.After(0))
		} else {
			c.schedule(r)
		}
		return nil
	}
}

func (c *change) replyWith(r Result) {
	op := c.op
	switch {
	case r.failure == nil && r.replies:
		c.decide(op, cfn.StatusSuccess, "", r.data)
	case r.failure == nil:
	case op.Reply == nil:
		c.fail(op, Explain(r.failure))
	case op.state() == background && op.Reply.Status == cfn.StatusSuccess:
		c.alarm(op, WorkUnfinished, "background work failed: "+Explain(r.failure))
	default:
		c.warnings = append(c.warnings, "the work failed after the reply: "+Explain(r.failure))
	}
}

// stepFailed stores a step's error, and backs off.
func stepFailed(saved *checkpoint, cause error) transition {
	return func(c *change) error {
		op := c.op
		if op.finished() {
			return errInterrupted
		}
		c.storeCheckpoint(saved)
		op.Errors++
		op.LastError = text.Reason(Explain(cause), 2000)
		c.warnings = append(c.warnings, "a step returned an error: "+op.LastError)
		c.schedule(Result{waiting: op.Waiting}.After(errorBackoff.JitteredDelay(op.Errors, op.ID)))
		switch {
		case awserr.Retryable(cause):
		case op.state() != cleaningUp:
			// This leaves background work alone. It is retried, since a person may yet fix the cause.
			c.abort(op, Broken, op.LastError)
		case op.Stop == Cancelled && op.Errors >= maxCleanUpErrors:
			c.giveUp(op, op.LastError)
		case op.Errors == maxCleanUpErrors:
			c.alarm(op, WorkUnfinished, "the operation cannot be cleaned up, and will be tried for a day: "+op.LastError)
		}
		return nil
	}
}

// blockedBy makes the operation wait for an older one on the same physical resource.
func blockedBy(older *entry, activity Activity) transition {
	return func(c *change) error {
		c.op.Queued.Count(c.now, activity)
		c.schedule(Again("the earlier %s to clean up (it is %s)", older.Request, older.describeWait()))
		return nil
	}
}

// callDue issues the pending call to the current execution, unless it may have been made already or is not wanted.
// In local mode every invocation has the same generation, so any call that was issued before counts as orphaned.
func callDue(local bool) transition {
	return func(c *change) error {
		op := c.op
		call := op.Call
		switch {
		case call == nil:
			return errInterrupted
		case call.Orphaned(op.Driver.Generation) || local && call.IssuedTo != nil:
			c.endCall(execution.Unreported())
		case !call.wanted(op.Stop) || !c.now.Before(call.Until):
			c.endCall(execution.Outcome{Status: execution.CallNotMade})
		default:
			call.Issue(op.Driver.Generation, c.now)
			if call.Timeout > 0 {
				call.Until = c.now.Add(call.Timeout)
			} else if op.Reply == nil {
				call.Until = clock.Earliest(call.Until, op.replyDue())
			}
		}
		return nil
	}
}

// wanted reports whether the call is still to be made for an operation that has that reason to stop, or none.
func (call *pendingCall) wanted(stop Stop) bool {
	return stop == "" || stop == Superseded && call.WhileSuperseded
}

// callEnded stores a call's outcome, unless that has been done.
func callEnded(number int, outcome execution.Outcome) transition {
	return func(c *change) error {
		if c.op.Call == nil || c.op.Call.Number != number {
			return ledger.ErrUnchanged
		}
		c.endCall(outcome)
		return nil
	}
}

func (c *change) endCall(outcome execution.Outcome) {
	outcome.Issued = c.op.Call.Issued
	c.op.Outcome = &outcome
	c.op.Call = nil
	c.op.NotBefore = c.now
}

// replySent forgets the URLs that need no further attempt.
func replySent(to []reply.URL) transition {
	return func(c *change) error {
		c.op.Undelivered = slices.DeleteFunc(c.op.Undelivered, func(u reply.URL) bool { return slices.Contains(to, u) })
		return nil
	}
}

// cancelled is a person's request to end the operation now.
func cancelled(reason string) transition {
	return func(c *change) error {
		c.fail(c.op, reason)
		c.stop(c.op, Cancelled)
		return nil
	}
}

// abandoned replies for an operation that nothing will be able to drive.
func abandoned(why Stop, reason string) transition {
	return func(c *change) error {
		// An execution that has saved a step is driving it after all.
		if c.op.Driver.Started() || c.op.Reply != nil {
			return ledger.ErrUnchanged
		}
		c.abort(c.op, why, reason)
		return nil
	}
}

// leaseReleased lets an execution step the operation.
func leaseReleased(c *change) error {
	c.op.Driver.LeaseUntil = time.Time{}
	return nil
}

// historyFull moves a long operation to a fresh execution, though never between a call and its outcome.
func historyFull(c *change) error {
	if !c.op.Driver.Full() || c.op.Call != nil {
		return ledger.ErrUnchanged
	}
	c.op.Driver.Renew()
	return nil
}
