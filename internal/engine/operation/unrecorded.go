package operation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/reply"
	"stackhand/internal/engine/retryqueue"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/clock"
)

// UnrecordedError means that a request could not be recorded, and that nothing has been done for it.
type UnrecordedError struct {
	Cause error
	// TimesOut is when CloudFormation stops listening.
	TimesOut time.Time
}

func (e *UnrecordedError) Error() string { return "record the request: " + Explain(e.Cause) }

// ReplyUnrecorded replies to a request that there is no time left to record. If it lets a rollback go on, the request
// waits in the retry queue, and the reconciler passes it to FinishRollback once the ledger is back.
func (e *Engine) ReplyUnrecorded(ctx context.Context, function string, r Request, cause error) error {
	s := e.newSession(Ref{Stack: r.StackID, Resource: r.LogicalResourceID}, outsider)
	d, err := e.newDelivery(r, function)
	if err != nil {
		return err
	}
	if !s.clock.Now().Before(d.timesOut()) {
		// The stack's status now is that of a later operation, and says nothing of this request.
		s.alarm(ReplyLost, "the request timed out before it could be recorded, and may have had no reply: "+Explain(cause))
		s.queueExpiry(ctx, d, cause)
		return nil
	}
	document, rollback := s.lastResort(ctx, d, cause)
	if rollback == nil {
		return s.sendWithoutWork(ctx, d, document, cause)
	}
	queued := s.queueBeforeReply(ctx, d, *rollback)
	if err = s.sendUnrecorded(ctx, d, document); err != nil || queued {
		return err
	}
	return s.queueRollback(ctx, d, *rollback)
}

// sendWithoutWork sends the reply to a request that could not be recorded, and whose work will not be done later.
func (s *session) sendWithoutWork(ctx context.Context, d *delivery, document reply.Document, cause error) error {
	err := s.sendUnrecorded(ctx, d, document)
	if err == nil {
		s.queueExpiry(ctx, d, cause)
	}
	return err
}

// queueExpiry sees to it that an unrecorded Delete still marks its stack. A forced deletion may follow, which sends no
// other request. A failure is only logged, because the event of the stack's deletion marks it too.
func (s *session) queueExpiry(ctx context.Context, d *delivery, cause error) {
	if d.RequestType != cfn.RequestDelete || !awserr.Retryable(cause) || s.settings.Local {
		return
	}
	ctx, cancel := s.withCallTimeout(ctx)
	defer cancel()
	if err := s.retries.Send(ctx, retryqueue.Failure{Expire: d.StackID}); err != nil {
		s.log.Warn("the stack was not marked for expiry", "error", Explain(err))
	}
}

// queueBeforeReply makes a first attempt at queueRollback, if that leaves time for the reply. After the reply the stack
// moves on, so if this invocation then died, the next could not tell that the request was a rollback's.
func (s *session) queueBeforeReply(ctx context.Context, d *delivery, rollback stack.Info) (queued bool) {
	return s.timeLeftToReply(ctx, d) >= 2*callTimeout && s.queueRollback(ctx, d, rollback) == nil
}

// timeLeftToReply lasts until the invocation ends or CloudFormation stops listening, whichever comes first.
func (s *session) timeLeftToReply(ctx context.Context, d *delivery) time.Duration {
	return clock.Earliest(s.invocationEnd(ctx), d.timesOut()).Sub(s.clock.Now())
}

func (s *session) queueRollback(ctx context.Context, d *delivery, rollback stack.Info) error {
	request, err := json.Marshal(d.Request)
	if err != nil {
		return err
	}
	ctx, cancel := s.withCallTimeout(ctx)
	defer cancel()
	return s.retries.SendRollback(ctx, d.function, request, rollback)
}

// FinishRollback records a request that got its reply without the ledger, so that its work is done in the background.
func (e *Engine) FinishRollback(ctx context.Context, function string, r Request, rollback stack.Info) error {
	s := e.newSession(Ref{Stack: r.StackID, Resource: r.LogicalResourceID}, outsider)
	d, err := e.newDelivery(r, function)
	if err != nil {
		return err
	}
	if abandoned, err := s.wasAbandoned(ctx, d); abandoned || err != nil {
		return err
	}
	d.replyTo = nil
	d.knownStack = &rollback
	if err = s.admit(ctx, d); err != nil {
		return err
	}
	defer s.audit(ctx)
	return s.startDrivers(ctx, true)
}

// wasAbandoned reports whether the stack's events show that an Update failed or was cancelled. Such an Update can be
// queued by mistake, because without the ledger any Update during a rollback looks like the rollback's own.
func (s *session) wasAbandoned(ctx context.Context, d *delivery) (bool, error) {
	if d.RequestType != cfn.RequestUpdate {
		return false, nil
	}
	evidence, err := s.findEvidence(ctx, d, nil)
	return err == nil && evidence.Failed, err
}

// lastResort decides the reply to a request that could not be recorded. It also returns the stack if the reply lets a
// rollback go on without the work.
func (s *session) lastResort(ctx context.Context, d *delivery, cause error) (reply.Document, *stack.Info) {
	if errors.Is(cause, stack.ErrNotFound) {
		if d.RequestType == cfn.RequestDelete {
			return d.document(cfn.StatusSuccess, ""), nil
		}
		return d.document(cfn.StatusFailed, fmt.Sprintf("%s: %v", d.StackID, cause)), nil
	}
	reason := Explain(cause)
	info, err := s.describeStack(ctx, d.StackID)
	if s.worthReadingAgain(ctx, err) {
		info, err = s.describeStack(ctx, d.StackID)
	}
	// A rollback sends no Create, so this is one that it has cancelled.
	cancelled := d.RequestType == cfn.RequestCreate && !info.Reverting
	switch {
	case err != nil || info.Phase != stack.Rollback || cancelled:
		return d.document(cfn.StatusFailed, "Stackhand could not take on the request, and did nothing: "+reason+". Deploy again"), nil
	case d.RequestType != cfn.RequestDelete && s.types.hasAttributes(d.ResourceType, d.function):
		s.alarmOfRollback(ctx, d, "the rollback was stopped, because the resource's attributes are not known: "+reason)
		return d.document(cfn.StatusFailed, unknownAttributesReason(info, reason)), nil
	default:
		s.alarmOfRollback(ctx, d, "the rollback went on without this resource: "+reason)
		return d.document(cfn.StatusSuccess, unfinishedRollback+reason), &info
	}
}

// alarmOfRollback raises RollbackUnfinished, unless the request is an Update that the rollback has cancelled. Finding
// that out takes a call, which is skipped if it could make the reply late.
func (s *session) alarmOfRollback(ctx context.Context, d *delivery, message string) {
	if s.timeLeftToReply(ctx, d) >= 3*callTimeout {
		ctx, cancel := s.withCallTimeout(ctx)
		defer cancel()
		if abandoned, _ := s.wasAbandoned(ctx, d); abandoned {
			return
		}
	}
	s.alarm(RollbackUnfinished, message)
}

// worthReadingAgain is for the last read of a stack before a reply. Without the status a rollback would be failed, so
// the read gets a second try if that leaves time for the reply.
func (s *session) worthReadingAgain(ctx context.Context, err error) bool {
	return awserr.Retryable(err) && s.invocationEnd(ctx).Sub(s.clock.Now()) >= 2*callTimeout
}

// unknownAttributesReason explains the one case in which a rollback is failed. A SUCCESS would give the resource's
// dependants empty values.
func unknownAttributesReason(info stack.Info, cause string) string {
	advice := "Once that is fixed, run: aws cloudformation continue-update-rollback --stack-name " + info.RootName()
	if info.Reverting {
		advice = "Once that is fixed, deploy the earlier version"
	}
	return "Stackhand cannot give this resource's attributes, so the rollback cannot go on: " + cause + ". " + advice
}

// sendUnrecorded sends a reply that the ledger does not hold. After a transient error, a redelivery sends it again.
func (s *session) sendUnrecorded(ctx context.Context, d *delivery, document reply.Document) error {
	s.logReply(decision{s.ref.ID, d.RequestType, document})
	for _, to := range d.replyTo {
		err := s.retry(ctx, d, func() error { return s.put(ctx, to, document) })
		if awserr.Retryable(err) && !s.settings.Local && s.clock.Now().Before(d.timesOut()) {
			return err
		}
		if err != nil {
			s.alarm(ReplyLost, err.Error())
		}
	}
	return nil
}
