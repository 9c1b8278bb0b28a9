package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"stackhand/internal/engine/ledger"
)

// lastRunResends is how often the reconciler's last run before a request times out sends its reply again.
const lastRunResends = 2

// Reconcile restarts every operation that nothing is driving. It replies for each stalled one that would time out
// before the caller's next run.
//
// Step Functions may be what is down, and then each call to it takes seconds of the run. So all the replies are sent
// before any execution is asked for.
func (e *Engine) Reconcile(ctx context.Context, nextRun time.Time) error {
	refs, err := e.listStalled(ctx, nextRun)
	errs := []error{err}
	var stalled []*session
	for _, ref := range refs {
		s := e.newSession(ref, outsider)
		isStalled, err := s.replyIfStalled(ctx, nextRun)
		errs = append(errs, err)
		if isStalled {
			stalled = append(stalled, s)
		}
	}
	for _, s := range stalled {
		errs = append(errs, s.restartStalled(ctx))
	}
	return errors.Join(errs...)
}

// listStalled puts first the operations that CloudFormation is still waiting for, in the order in which they time out.
func (e *Engine) listStalled(ctx context.Context, nextRun time.Time) ([]Ref, error) {
	records, err := ledger.ListRunning[record](ctx, e.Store, recordPrefix)
	var awaited, others []Ref
	timesOut := map[Ref]time.Time{}
	for _, r := range records {
		for _, op := range r.Value.Operations {
			ref := refOf(r.Key, op)
			switch {
			case !e.needsReconciling(op, nextRun):
			case len(op.Undelivered) > 0 && e.clock.Now().Before(op.TimesOut):
				timesOut[ref] = op.TimesOut
				awaited = append(awaited, ref)
			default:
				others = append(others, ref)
			}
		}
	}
	slices.SortStableFunc(awaited, func(a, b Ref) int { return timesOut[a].Compare(timesOut[b]) })
	return append(awaited, others...), err
}

func (e *Engine) needsReconciling(op *entry, nextRun time.Time) bool {
	return op.state() != done && (e.scheduler.stalled(op, e.clock.Now()) || op.keepsDyingUntil(nextRun))
}

// keepsDyingUntil reports whether a request times out by then, and its executions keep dying. Each restart makes it look
// as if it were not stalled.
func (op *entry) keepsDyingUntil(nextRun time.Time) bool {
	return op.Reply == nil && nextRun.After(op.TimesOut) && op.Driver.Deaths > 0 && !op.Driver.Started()
}

// replyIfStalled sends a stalled operation's reply, and decides one first if this is the last run before its request
// times out. It reads the operation again, because the running index may lag.
func (s *session) replyIfStalled(ctx context.Context, nextRun time.Time) (stalled bool, err error) {
	err = s.load(ctx)
	if errors.Is(err, errFenced) {
		return false, nil
	}
	if err != nil || !s.needsReconciling(s.op(), nextRun) {
		return false, err
	}
	op := s.op()
	lastRun := nextRun.After(op.TimesOut)
	if lastRun && s.clock.Now().Before(op.TimesOut) {
		s.resends = lastRunResends
	}
	if lastRun && op.outgoing() == nil {
		if err = s.update(ctx, s.resolvingFirst(ctx, inGeneration(op.Driver.Generation, lastChance))); err != nil {
			return false, err
		}
	}
	return true, s.sendReply(ctx)
}

// restartStalled starts an execution for the operation, and for any operation that its reply has queued.
func (s *session) restartStalled(ctx context.Context) error {
	defer s.audit(ctx)
	if err := s.scheduler.restart(ctx, s); err != nil {
		return err
	}
	return s.startDrivers(ctx, false)
}

// lastChance replies for a stalled operation, because nothing else may come back to it before CloudFormation times out.
func lastChance(c *change) error {
	if c.op.outgoing() != nil {
		return ledger.ErrUnchanged
	}
	if c.op.mustHandOver() {
		c.handOver()
		return nil
	}
	c.abort(c.op, Expired, fmt.Sprintf("Stackhand's function %s could not be invoked, or could not reach the ledger, "+
		"for the rest of the ServiceTimeout. Check the account's Lambda concurrency, and the health of Step Functions and DynamoDB, then deploy again", c.op.Function))
	return nil
}
