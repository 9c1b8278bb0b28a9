package operation

import (
	"context"
	"errors"
	"time"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/reply"
	"stackhand/internal/platform/awserr"
)

// next is what has to happen before an operation can advance again. The zero value is nothing.
type next struct {
	done bool
	wait time.Duration
	call *pendingCall
}

// drive advances the operation until it is done, the scheduler declines a wait, or the invocation is out of time.
// It returns what is left for an execution to do.
func (s *session) drive(ctx context.Context) (next, error) {
	for {
		n, err := s.advance(ctx)
		if err != nil || n.done {
			return n, err
		}
		waited, err := s.scheduler.wait(ctx, s, n)
		if err != nil || !waited {
			return n, err
		}
		if !s.timeForStep(ctx) {
			// The last step may have reached the deadline or decided the reply, and neither can be left for later.
			_ = s.replyIfDue(ctx) // the next advance tries again
			return next{}, nil
		}
	}
}

// advance does the one thing that is due.
func (s *session) advance(ctx context.Context) (n next, err error) {
	if err = s.replyIfDue(ctx); err == nil {
		n, err = s.work(ctx)
	}
	if errors.Is(err, errInterrupted) {
		return next{}, nil
	}
	return n, err
}

// replyIfDue enforces the deadline, and sends the reply if there is one.
func (s *session) replyIfDue(ctx context.Context) error {
	if err := s.load(ctx); err != nil {
		return err
	}
	op := s.op()
	event := transition(timePassed)
	if !s.clock.Now().Before(op.Deadline) {
		event = s.resolvingFirst(ctx, event)
	}
	err := s.update(ctx, event)
	if err == nil {
		return s.sendReply(ctx)
	}
	// The ledger takes no writes, so nobody can save a different reply. It is safe to send this one unsaved.
	ledgerDown := !errors.Is(err, errInterrupted) && !errors.Is(err, ledger.ErrConflict)
	if ledgerDown && op.outgoing() != nil && s.clock.Now().Before(op.TimesOut) {
		for _, to := range op.Undelivered {
			_ = s.put(ctx, to, *op.outgoing()) // the next advance tries again
		}
	}
	return err
}

func (s *session) work(ctx context.Context) (next, error) {
	op := s.op()
	if op.state() == done {
		return next{done: true}, nil
	}
	if wait := s.untilDue(op, s.clock.Now()); wait > 0 {
		s.record = nil // others may write during the wait
		return next{wait: wait}, nil
	}
	if op.state() == resolving {
		return next{}, s.resolveLate(ctx)
	}
	if op.Audit {
		return next{}, s.stepAudit(ctx)
	}
	if op.Call != nil {
		return s.issueCall(ctx)
	}
	if first := s.record.Value.firstInLine(op.PhysicalID); first != op {
		return next{}, s.queueBehind(ctx, first)
	}
	if other := s.earlierHandlerWork(op); other != nil {
		return next{}, s.queueBehind(ctx, other)
	}
	return next{}, s.runStep(ctx)
}

func (s *session) issueCall(ctx context.Context) (next, error) {
	// The first invocation cannot outlast the user's function, so it leaves the call to an execution.
	if s.role == firstInvocation && !s.settings.Local {
		return next{call: s.op().Call}, nil
	}
	if err := s.startTimer(ctx); err != nil {
		return next{}, err
	}
	if err := s.update(ctx, callDue(s.settings.Local)); err != nil {
		return next{}, err
	}
	return next{call: s.op().Call}, nil
}

func (s *session) queueBehind(ctx context.Context, older *entry) error {
	if s.settings.Local {
		if _, err := s.activityOf(ctx, s.ref.sibling(older.ID)); err != nil {
			s.log.Warn("the earlier operation could not be restarted", "error", Explain(err))
		}
	}
	return s.update(ctx, blockedBy(older, s.activity(older)))
}

// sendReply sends the saved reply to every URL that needs it. After a transient error a URL stays undelivered.
func (s *session) sendReply(ctx context.Context) error {
	op := s.op()
	if op.outgoing() == nil {
		return nil
	}
	var sent []reply.URL
	for _, to := range op.Undelivered {
		err := s.put(ctx, to, *op.outgoing())
		for try := 0; try < s.resends && awserr.Retryable(err); try++ {
			err = s.put(ctx, to, *op.outgoing())
		}
		if awserr.Retryable(err) && s.clock.Now().Before(op.TimesOut) {
			s.log.Warn("the reply will be sent again", "error", err)
			s.sendFailures++
			continue
		}
		if err != nil {
			s.alarm(ReplyLost, err.Error())
		}
		sent = append(sent, to)
	}
	if len(sent) == 0 {
		return nil
	}
	return s.update(ctx, replySent(sent))
}

func (e *Engine) put(ctx context.Context, to reply.URL, document reply.Document) error {
	ctx, cancel := e.withCallTimeout(ctx)
	defer cancel()
	return reply.Send(ctx, e.http, to, document)
}
