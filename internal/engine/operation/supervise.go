package operation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/ledger"
	"stackhand/internal/platform/awserr"
)

// This file changes operations from outside: for the watchdog and operators.

// maxDeaths is how many executions in a row may crash without progress: about five hours of them.
const maxDeaths = 13

// maxOutageDeaths is how many executions that an outage killed count towards the delay of the next.
const maxOutageDeaths = 3

// RescueRequest records a request that its function failed on for good, and starts an execution to try it again.
// If the function keeps crashing, that execution reports it. The error may be an UnrecordedError.
func (e *Engine) RescueRequest(ctx context.Context, function string, r Request) error {
	s := e.newSession(Ref{Stack: r.StackID, Resource: r.LogicalResourceID}, outsider)
	d, err := e.newDelivery(r, function)
	if err != nil {
		s.alarm(ReplyLost, "the request was dropped: "+err.Error())
		return nil
	}
	// Only the provider can read the properties.
	d.postponed = true
	err = s.admit(ctx, d)
	// A lost race shows that the ledger is up, so it is no reason to reply without it.
	for attempt := 1; errors.Is(err, ledger.ErrConflict) && attempt < writeAttempts; attempt++ {
		err = s.admit(ctx, d)
	}
	if err != nil {
		return &UnrecordedError{Cause: err, TimesOut: d.timesOut()}
	}
	return s.replyAndStart(ctx)
}

// ResumeExecution hands an operation to a new execution, because its own died of an outage. Input is the dead one's.
func (e *Engine) ResumeExecution(ctx context.Context, input string) error {
	dead, ok := e.openInput(input)
	if !ok {
		return nil
	}
	return e.executionDied(ctx, dead, driverLost)
}

// FailExecution fails an operation whose execution was aborted, or whose provider keeps crashing.
func (e *Engine) FailExecution(ctx context.Context, input string, reason func(function string) string) error {
	dead, ok := e.openInput(input)
	if !ok {
		return nil
	}
	return e.executionDied(ctx, dead, driverDied(reason(dead.Provider)))
}

// executionDied applies the transition if the news is about the operation's current execution.
func (e *Engine) executionDied(ctx context.Context, dead machineState, t transition) error {
	s := e.newSession(dead.Operation, outsider)
	err := s.authenticate(ctx, dead.Token)
	if errors.Is(err, errUnauthenticated) {
		return nil
	}
	if err != nil {
		return err
	}
	// The execution may have died holding a call's outcome, which nothing else has.
	if outcome := dead.Outcome(); outcome != nil {
		if err = s.update(ctx, inGeneration(dead.Generation, callEnded(dead.Call.Number, *outcome))); err != nil {
			return err
		}
	}
	return s.intervene(ctx, inGeneration(dead.Generation, t))
}

// AbortedReason is the reason for an operation whose execution a person has stopped.
func AbortedReason(executionARN string) string {
	return fmt.Sprintf("execution %s ended as %s. Deploy again", executionARN, execution.Aborted)
}

func (e *Engine) openInput(input string) (machineState, bool) {
	var state machineState
	if err := json.Unmarshal([]byte(input), &state); err != nil || state.Operation.ID == "" {
		e.settings.Log.Warn("an execution that Stackhand did not start has ended")
		return state, false
	}
	return state, true
}

// inGeneration skips a transition if the execution that it is about has been replaced already.
func inGeneration(generation int, t transition) transition {
	return func(c *change) error {
		if c.op.state() == done || !c.op.Driver.Admits(generation) {
			return ledger.ErrUnchanged
		}
		return t(c)
	}
}

// driverLost hands the operation to a new execution, which carries on where the last one stopped.
func driverLost(c *change) error {
	_ = timePassed(c) // the record changes either way
	c.replaceDriver()
	// However long the outage was, the work goes on soon after it, because a newer request may be waiting for this one.
	c.op.Driver.Deaths = min(c.op.Driver.Deaths, maxOutageDeaths)
	return nil
}

// driverDied aborts the operation, and hands what is left of it to a new execution.
func driverDied(reason string) transition {
	return func(c *change) error {
		op := c.op
		if op.state() == done {
			return ledger.ErrUnchanged
		}
		// A request that waits for a fresher status may be a rollback's, which a reply now would fail.
		if !c.awaitsFresherStatus() {
			c.abort(op, Broken, reason)
		}
		c.replaceDriver()
		if !op.finished() && op.Driver.Deaths > maxDeaths {
			c.giveUp(op, reason)
		}
		return nil
	}
}

func (c *change) replaceDriver() {
	c.op.Driver.revoke()
	c.op.Driver.Deaths++
	c.op.NotBefore = c.now
}

// intervene applies an outsider's transition, sends the reply if there is one, and sees that an execution is there for
// the rest.
func (s *session) intervene(ctx context.Context, t transition) error {
	err := s.load(ctx)
	if errors.Is(err, errFenced) {
		return nil
	}
	if err != nil {
		return err
	}
	if err = s.update(ctx, s.resolvingFirst(ctx, t)); err != nil {
		return err
	}
	defer s.audit(ctx)
	return s.replyAndStart(ctx)
}

func (s *session) replyAndStart(ctx context.Context) error {
	if err := s.sendReply(ctx); err != nil {
		return err
	}
	return s.startDrivers(ctx, true)
}

// ErrNoSuchOperation means that the operation has finished, or never was.
var ErrNoSuchOperation = errors.New("no such operation is running")

// Cancel replies for an operation now, and tells it to clean up.
func (e *Engine) Cancel(ctx context.Context, ref Ref, reason string) error {
	s := e.newSession(ref, outsider)
	err := s.load(ctx)
	if errors.Is(err, errFenced) || err == nil && s.op().finished() {
		return ErrNoSuchOperation
	}
	if err != nil {
		return err
	}
	if err = s.update(ctx, s.resolvingFirst(ctx, cancelled(reason))); err != nil {
		return err
	}
	err = s.replyAndStart(ctx)
	if awserr.Retryable(err) {
		return nil // the operation's own execution sends the reply
	}
	return err
}
