package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/retention"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/clock"
	"stackhand/internal/platform/digest"
)

// admit records the request as a new operation. A duplicate joins the operation that it repeats instead, and its
// session becomes an outsider.
//
// The record is read before the stack is described. A request that overtakes this one in between changes the record,
// so the write fails and the caller starts again.
func (s *session) admit(ctx context.Context, d *delivery) error {
	if err := s.read(ctx); err != nil {
		return err
	}
	earlier, err := s.record.Value.repeatedBy(d)
	if err != nil {
		return err
	}
	if earlier != nil && !d.mayBeNew(earlier) {
		return s.join(ctx, d, earlier)
	}
	info, err := s.stackOf(ctx, d)
	// CloudFormation's API is the first to throttle. An execution can wait for it, and resolve the operation later.
	later := (awserr.Retryable(err) && earlier == nil || err == nil && d.postponed) && !s.settings.Local && d.knownStack == nil
	if err != nil && !later {
		return err
	}
	if earlier != nil && !d.isNew(earlier, info) {
		return s.join(ctx, d, earlier)
	}
	if err = s.saveLargeProperties(ctx, d); err != nil {
		return err
	}
	var lease time.Time
	if s.role == firstInvocation {
		lease = s.invocationEnd(ctx)
	}
	d.believeStatus = s.settings.Local || d.knownStack != nil
	event := requested(d, &info, lease)
	if later {
		event = requested(d, nil, lease)
	}
	if s.verify == verifyEnforce {
		event = event.unlessCrowded
	}
	return s.applyAndWrite(ctx, event)
}

// repeatedBy returns the operation that the request repeats, or nil.
//
// A rollback's request from the retry queue can match an operation that was recorded just before the outage. If that
// operation read its stack only after the rollback had gone on, it did nothing. The request then counts as new.
func (r *record) repeatedBy(d *delivery) (*entry, error) {
	earlier := r.latestWith(d.fingerprint())
	switch {
	case earlier == nil || d.knownStack == nil || earlier.Begun:
		return earlier, nil
	case earlier.state() == resolving:
		return nil, fmt.Errorf("wait for operation %s to read its stack: %w", earlier.ID, ledger.ErrConflict)
	case earlier.finished() && (earlier.Stack.Phase != stack.Rollback || earlier.Refused):
		return nil, nil
	}
	return earlier, nil
}

// stackOf describes the stack of a request that is about to be written to the ledger.
func (s *session) stackOf(ctx context.Context, d *delivery) (info stack.Info, err error) {
	info, err = s.describeStack(ctx, d.StackID)
	if err == nil && s.verify == verifyEnforce && !d.postponed {
		d.evidence, err = s.findEvidence(ctx, d, s.record.Value.unknownProperties(d))
	}
	// The status may be stale, so any Delete may be part of the stack's end.
	believed := s.verify != verifyEnforce || d.evidence != nil && d.evidence.Problem == ""
	leaving := info.Ending() || info.Status == types.StackStatusDeleteComplete || believed && d.RequestType == cfn.RequestDelete
	if err == nil && leaving && !s.settings.Local {
		err = s.markForExpiry(ctx)
	}
	if err == nil {
		err = s.announceUnmadeDelete(ctx, d)
	}
	if err == nil {
		err = s.findReversesFrom(ctx, d, &info)
	}
	if err == nil {
		err = s.findSuccessorFate(ctx, d, info)
	}
	if err == nil {
		err = s.findCleanedUp(ctx, d, info)
	}
	if err == nil {
		err = s.findHiddenRollback(ctx, d, info)
	}
	if d.knownStack != nil {
		info = *d.knownStack
	}
	return info, err
}

func (s *session) markForExpiry(ctx context.Context) error {
	ctx, cancel := s.withCallTimeout(ctx)
	defer cancel()
	err := retention.Mark(ctx, s.Store, s.ref.Stack, s.clock.Now())
	if errors.Is(err, ledger.ErrConflict) {
		return nil // another of the stack's Deletes has just marked it
	}
	return err
}

func (s *session) announceUnmadeDelete(ctx context.Context, d *delivery) error {
	if s.BeforeUnmadeDelete == nil || d.RequestType != cfn.RequestDelete || wasCreated(d.PhysicalResourceID) {
		return nil
	}
	ctx, cancel := s.withCallTimeout(ctx)
	defer cancel()
	return s.BeforeUnmadeDelete(ctx, d.function, d.StackID)
}

func (s *session) join(ctx context.Context, d *delivery, earlier *entry) error {
	s.role = outsider
	s.follow(s.ref.sibling(earlier.ID))
	return s.applyAndWrite(ctx, duplicated(d))
}

// mayBeNew reports whether this could be CloudFormation asking again under an old RequestId, rather than Lambda
// delivering twice. A new request has a newly signed URL.
func (d *delivery) mayBeNew(earlier *entry) bool {
	if earlier.Reply == nil {
		return false
	}
	if signed := d.ResponseURL.SignedAt(); !signed.IsZero() {
		return signed.After(earlier.Signed)
	}
	return earlier.Reply.Status == cfn.StatusFailed
}

// isNew settles what mayBeNew leaves open, from the stack as it is now.
func (d *delivery) isNew(earlier *entry, now stack.Info) bool {
	// In a cleanup, CloudFormation tries a failed Delete three times within one deployment.
	deleteAgain := d.RequestType == cfn.RequestDelete && earlier.Reply.Status == cfn.StatusFailed && !earlier.Signed.IsZero()
	if now.Phase == stack.Idle {
		// The status may be stale. A newly signed request is recorded, and refused if the stack really is at rest.
		return !earlier.Signed.IsZero()
	}
	return deleteAgain || !now.Deployment.Same(earlier.Stack.Deployment)
}

// requested adds a new operation to the record. Info is nil if the stack could not be described.
func requested(d *delivery, info *stack.Info, lease time.Time) transition {
	return func(c *change) error {
		op := &entry{
			origin: origin{
				Fingerprint: d.fingerprint(), RequestID: d.RequestID, Request: d.RequestType, Type: d.ResourceType,
				Function: d.function, PropertiesBlob: d.blob, Signed: d.ResponseURL.SignedAt(),
			},
			target:    target{Unresolved: true, EchoID: d.unchangedID()},
			deadlines: deadlines{Started: d.sent, Deadline: d.deadline(), TimesOut: d.timesOut()},
			response:  response{Undelivered: slices.Clone(d.replyTo)},
			Driver:    driver{LeaseUntil: lease},
		}
		if !op.Signed.IsZero() {
			op.SentBy = clock.Earliest(op.Signed.Add(time.Second), c.now)
		}
		if d.blob == nil {
			op.Properties = propertyPair{New: d.ResourceProperties, Old: d.OldResourceProperties}
		}
		c.add(op)
		c.op = op
		if info != nil {
			c.resolve(d, *info)
		}
		// A rollback's request from the retry queue has had its reply, and its alarm.
		if d.knownStack != nil && op.state() == working {
			c.goOnInBackground(op, "the ledger could not be reached in time")
		}
		return nil
	}
}

// add gives an operation its id and its place in the record.
func (c *change) add(op *entry) {
	c.record.Sequence++
	op.Sequence = c.record.Sequence
	op.ID = "op-" + digest.Short(c.ref.Stack, c.ref.Resource, op.Fingerprint, strconv.Itoa(op.Sequence), op.Started.String())
	op.NotBefore = c.now
	op.Driver.Token = execution.NewToken()
	c.record.Operations = append(c.record.Operations, op)
}

// duplicated makes the operation send its reply to the duplicate's URL too.
func duplicated(d *delivery) transition {
	return func(c *change) error {
		op := c.op
		if len(d.replyTo) == 0 || slices.Contains(op.Undelivered, d.ResponseURL) {
			return ledger.ErrUnchanged
		}
		if op.state() == done {
			// Its execution has ended, so a new one is needed if the reply cannot be sent at once.
			op.Driver.revoke()
			op.Driver.Deaths = 0
		}
		if op.Reply != nil && op.Reply.Status == cfn.StatusFailed {
			c.warnings = append(c.warnings, "a request that failed has come again, and gets the same reply. If a later deployment sent it, "+
				"the assumption repeated-request-keeps-url does not hold here: change a property, or deploy again in two hours")
		}
		op.Undelivered = append(op.Undelivered, d.ResponseURL)
		if d.timesOut().After(op.TimesOut) {
			op.TimesOut = d.timesOut()
		}
		return nil
	}
}

// resolveLate describes the stack for an operation that was recorded without it.
func (s *session) resolveLate(ctx context.Context) error {
	version := s.record.Version
	d, info, cause := s.lookUp(ctx)
	event := stepFailed(nil, cause)
	if cause == nil {
		event = stackDescribed(d, info)
	}
	err := s.update(ctx, func(c *change) error {
		// As in admit, the stack must have been described after the record was read.
		if s.record.Version != version {
			return errInterrupted
		}
		return event(c)
	})
	if err != nil {
		return err
	}
	return s.startDrivers(ctx, false)
}

// lookUp returns what it takes to resolve the session's operation: its request, and its stack.
func (s *session) lookUp(ctx context.Context) (*delivery, stack.Info, error) {
	d, err := s.storedDelivery(ctx)
	if err != nil {
		return nil, stack.Info{}, err
	}
	if _, unserved := s.types.find(d.ResourceType); s.role != outsider || unserved == nil {
		d.validate(s.types)
	}
	info, err := s.stackOf(ctx, d)
	return d, info, err
}

// storedDelivery returns the request of the session's operation.
func (s *session) storedDelivery(ctx context.Context) (*delivery, error) {
	op := s.op()
	properties, err := s.loadProperties(ctx, op)
	if err != nil {
		return nil, err
	}
	request := Request{
		RequestType: op.Request, ResourceType: op.Type, StackID: s.ref.Stack, LogicalResourceID: s.ref.Resource,
		PhysicalResourceID: op.EchoID, ResourceProperties: properties.New, OldResourceProperties: properties.Old,
	}
	return &delivery{Request: request, function: op.Function, sent: op.Started, blob: op.PropertiesBlob}, nil
}

// resolvingFirst prepares a transition that may have to reply for an operation whose stack's phase is not known yet.
// It looks the phase up, because a rollback must get SUCCESS with its previous attributes. If the lookup fails, the
// reply is FAILED.
func (s *session) resolvingFirst(ctx context.Context, t transition) transition {
	if s.op().state() != resolving {
		return t
	}
	d, info, err := s.lookUp(ctx)
	if s.worthReadingAgain(ctx, err) {
		d, info, err = s.lookUp(ctx)
	}
	if err != nil {
		return t
	}
	d.lastRead = true
	return func(c *change) error {
		if c.op.state() == resolving && t.wouldReply(c) {
			c.resolve(d, info)
			_ = t(c) // the record has changed either way
			return nil
		}
		return t(c)
	}
}

// stackDescribed resolves an operation that was recorded without its stack.
func stackDescribed(d *delivery, info stack.Info) transition {
	return func(c *change) error {
		switch {
		case c.op.state() != resolving:
			return ledger.ErrUnchanged
		case c.op.Reply != nil:
			c.finish(c.op)
		default:
			c.op.Errors = 0
			c.op.LastError = ""
			c.resolve(d, info)
		}
		return nil
	}
}
