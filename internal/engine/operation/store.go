package operation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/retention"
	"stackhand/internal/platform/telemetry"
)

// writeAttempts bounds how often a transition is applied again after losing a race for the record.
const writeAttempts = 8

// errFenced means that another execution has taken the operation, or that the operation is gone.
var errFenced = errors.New("another execution has taken over the operation")

// role is what a session is to its operation.
type role int

const (
	// outsider changes the operation without driving it: a duplicate, the watchdog, an operator.
	outsider role = iota
	// firstInvocation recorded the request, and drives it while the waits are short.
	firstInvocation
	// machineStep is a step of the operation machine.
	machineStep
)

// session is one invocation's access to one operation.
type session struct {
	*Engine
	ref  Ref
	role role
	log  *slog.Logger
	// record is nil when it has to be read again.
	record *ledger.Record[record]
	// generation and revision are a driver's fencing token: it may write only while the record has the same.
	generation int
	revision   int

	properties *propertyPair
	// slept is how long this invocation has waited, and sendFailures how often it has failed to send the reply.
	slept        time.Duration
	sendFailures int
	// resends is how often a reply is sent again at once. It is 0 unless nothing may come back to it in time.
	resends int
	// accepted is the request that this invocation resolved. It needs no audit if its step skipped the work, unless it
	// superseded other work.
	accepted            *delivery
	skipped, superseded bool
}

func (e *Engine) newSession(ref Ref, r role) *session {
	s := &session{Engine: e, role: r}
	s.follow(ref)
	return s
}

func (s *session) follow(ref Ref) {
	s.ref = ref
	s.log = s.logOf(ref.ID)
}

// logOf returns the logger for one of the resource's operations.
func (s *session) logOf(operationID string) *slog.Logger {
	return s.settings.Log.With("stack", s.ref.Stack, "logicalId", s.ref.Resource, "operation", operationID)
}

// op returns nil if the record does not have the operation.
func (s *session) op() *entry { return s.record.Value.find(s.ref.ID) }

func (s *session) read(ctx context.Context) error {
	ctx, cancel := s.withCallTimeout(ctx)
	defer cancel()
	var err error
	s.record, err = ledger.Load[record](ctx, s.Store, recordKey(s.ref.Stack, s.ref.Resource))
	return err
}

// load reads the record unless the session has it, and checks that the session may still work on the operation.
func (s *session) load(ctx context.Context) error {
	if s.record == nil {
		if err := s.read(ctx); err != nil {
			return err
		}
	}
	op := s.op()
	if op == nil || s.role != outsider && !op.Driver.Admits(s.generation) {
		return errFenced
	}
	s.revision = op.Driver.Revision
	return nil
}

// update is how every change to a stored operation is made. It applies the transition and writes the record back with
// compare-and-swap. After a conflict it reads the record and applies the transition again.
func (s *session) update(ctx context.Context, t transition) error {
	if s.record == nil {
		if err := s.load(ctx); err != nil {
			return err
		}
	}
	for attempt := 1; ; attempt++ {
		err := s.applyAndWrite(ctx, s.fenced(t))
		if errors.Is(err, ledger.ErrConflict) && attempt < writeAttempts {
			err = s.read(ctx)
			if err == nil {
				continue
			}
		}
		if err != nil {
			s.record = nil
		}
		return err
	}
}

// fenced refuses the transition of a driver that has been replaced, and counts the write of one that has not.
func (s *session) fenced(t transition) transition {
	return func(c *change) error {
		if c.op == nil {
			return errInterrupted
		}
		if s.role == outsider {
			return t(c)
		}
		driver := &c.op.Driver
		if !driver.Admits(s.generation) || driver.Revision != s.revision {
			return errInterrupted
		}
		if err := t(c); err != nil {
			return err
		}
		driver.Revision++
		if s.role == machineStep && driver.Admits(s.generation) {
			driver.CountStep()
		}
		return nil
	}
}

// applyAndWrite makes one attempt at a transition, and carries out its effects.
func (s *session) applyAndWrite(ctx context.Context, t transition) error {
	now := s.clock.Now()
	op, effects, err := t.apply(&s.record.Value, s.ref, now, s.types)
	if op != nil && op.ID != s.ref.ID {
		s.follow(s.ref.sibling(op.ID))
	}
	if errors.Is(err, ledger.ErrUnchanged) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, a := range effects.alarms {
		telemetry.Alarm(s.logOf(a.operation), now, a.metric, a.message)
	}
	for _, warning := range effects.warnings {
		s.log.Warn(warning)
	}
	if err = s.write(ctx, now); err != nil {
		return err
	}
	s.revision = op.Driver.Revision
	if effects.accepted != nil {
		s.accepted = effects.accepted
		s.superseded = effects.superseded
	}
	for _, d := range effects.replies {
		s.logReply(d)
	}
	for _, subject := range effects.subjects {
		s.Announce(ctx, subject)
	}
	return nil
}

func (s *session) write(ctx context.Context, now time.Time) error {
	r := &s.record.Value
	r.prune(s.ref.ID, now)
	s.record.Running = r.running()
	// In any other case the expiry stays, so that a late duplicate cannot undo that of a deleted stack.
	switch {
	case r.working():
		s.record.Expires = time.Time{}
	case len(r.Instances) == 0:
		s.record.Expires = now.Add(retention.Period)
	}
	ctx, cancel := s.withCallTimeout(ctx)
	defer cancel()
	return s.record.Save(ctx, s.Store)
}

func (s *session) logReply(d decision) {
	log := s.logOf(d.operation)
	if d.reply.Status == cfn.StatusFailed {
		telemetry.Count(log, s.clock.Now(), RepliedFailed, fmt.Sprintf("%s failed: %s", d.request, d.reply.Reason))
	} else {
		log.Info(string(d.request) + " succeeded")
	}
}

func (s *session) alarm(metric telemetry.Metric, message string) {
	telemetry.Alarm(s.log, s.clock.Now(), metric, message)
}
