package operation

import (
	"context"
	"errors"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/reply"
	"stackhand/internal/platform/awserr"
)

// handleRequest deals with one delivery of a request. It returns the reply in local mode.
// An error makes Lambda deliver the request again, and in the end give it to the watchdog.
func (e *Engine) handleRequest(ctx context.Context, r Request) (*reply.Document, error) {
	s := e.newSession(Ref{Stack: r.StackID, Resource: r.LogicalResourceID}, firstInvocation)
	d, err := e.newDelivery(r, e.settings.Function)
	if err != nil {
		s.alarm(ReplyLost, "the request was dropped: "+err.Error())
		return nil, nil
	}
	d.validate(e.types)
	if refusal := d.refusal(e.settings.Offline); refusal != nil {
		return s.refuse(ctx, d, refusal.Error())
	}
	if err = s.retry(ctx, d, func() error { return s.admit(ctx, d) }); err != nil {
		return s.handleUnrecorded(ctx, d, err)
	}
	defer s.audit(ctx)
	switch {
	case e.settings.Local:
		return s.finishLocally(ctx, d)
	case s.role == outsider:
		return nil, s.joinAsDuplicate(ctx, d)
	default:
		return nil, s.driveAndHandOver(ctx, d)
	}
}

// joinAsDuplicate may be Lambda's retry after a crash, so it sees to it that the work goes on.
func (s *session) joinAsDuplicate(ctx context.Context, d *delivery) error {
	s.log.Info("a duplicate joined the operation", "requestId", d.RequestID)
	if err := s.sendReply(ctx); err != nil {
		return err
	}
	return s.retry(ctx, d, func() error { return s.startDrivers(ctx, true) })
}

// driveAndHandOver steps the operation while the waits are short, then hands it to the state machine.
func (s *session) driveAndHandOver(ctx context.Context, d *delivery) error {
	// The ledger may be out of reach later, and the execution can be started from this copy.
	admitted := *s.op()
	queuedErr := s.startDrivers(ctx, false)
	if s.timeForStep(ctx) {
		n, err := s.drive(ctx)
		if n.done || errors.Is(err, errFenced) {
			return queuedErr
		}
		if err != nil {
			s.log.Warn("the operation's record is out of reach", "error", Explain(err))
		}
	}
	_ = s.update(ctx, leaseReleased) // otherwise the execution waits for the lease to run out
	cause := s.retry(ctx, d, func() error { return s.scheduler.start(ctx, s.Engine, s.ref, &admitted) })
	if cause == nil {
		return queuedErr
	}
	if !awserr.Retryable(cause) || !s.redeliveredInTime(d) {
		s.role = outsider
		if s.update(ctx, abandoned(Broken, Explain(cause))) == nil {
			_ = s.sendReply(ctx) // the error below brings another try
		}
	}
	return errors.New(Explain(cause))
}

// finishLocally drives the operation for as long as the invocation lasts, and returns its reply.
func (s *session) finishLocally(ctx context.Context, d *delivery) (*reply.Document, error) {
	s.role = firstInvocation
	s.generation = s.op().Driver.Generation
	_, err := s.drive(ctx)
	if err == nil {
		err = s.load(ctx)
	}
	if err == nil && s.op().Reply == nil {
		reason := "the local invocation ran out of time while " + s.op().describeWait() +
			". To allow longer, pass --parameter-overrides FunctionTimeout=900"
		err = s.update(ctx, abandoned(Expired, reason))
	}
	if err != nil {
		return s.refuse(ctx, d, Explain(err))
	}
	document := s.op().Reply
	if s.sendReply(ctx) == nil && s.update(ctx, leaseReleased) == nil {
		_ = s.startDrivers(ctx, false) // a later invocation takes up the rest
	}
	return document, nil
}

// handleUnrecorded deals with a request that could not be recorded. Nothing has been done for it, so it is left to a
// redelivery, and then to the watchdog, unless its ServiceTimeout is too short for that.
func (s *session) handleUnrecorded(ctx context.Context, d *delivery, cause error) (*reply.Document, error) {
	if awserr.Retryable(cause) && s.redeliveredInTime(d) {
		return nil, errors.New(Explain(cause))
	}
	document, rollback := s.lastResort(ctx, d, cause)
	if rollback == nil {
		return &document, s.sendWithoutWork(ctx, d, document, cause)
	}
	// After any other error the request itself is at fault, and could not be recorded later either.
	recordableLater := awserr.Retryable(cause) || awserr.Denied(cause)
	nothingToQueue := !recordableLater || s.settings.Local || s.queueBeforeReply(ctx, d, *rollback)
	if err := s.sendUnrecorded(ctx, d, document); err != nil || nothingToQueue {
		return &document, err
	}
	// An error would bring a redelivery, and with it a second reply.
	if err := s.retry(ctx, d, func() error { return s.queueRollback(ctx, d, *rollback) }); err != nil {
		s.alarm(WorkUnfinished, "the rollback's work will not be done later, because it could not be queued: "+Explain(err))
	}
	return &document, nil
}

// refuse replies FAILED without the ledger.
func (s *session) refuse(ctx context.Context, d *delivery, reason string) (*reply.Document, error) {
	document := d.document(cfn.StatusFailed, reason)
	return &document, s.sendUnrecorded(ctx, d, document)
}
