package sim

import (
	"context"
	"time"
)

// Sleep is Pass that ends with the context. With WithDeadline and Now it makes a Sim the product's clock.
func (s *Sim) Sleep(ctx context.Context, d time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if deadline, ok := ctx.Value(deadlineKey{}).(time.Time); ok && deadline.Before(s.now.Add(d)) {
		s.Pass(deadline.Sub(s.now))
		return context.DeadlineExceeded
	}
	s.Pass(d)
	return nil
}

// TimeLeft returns how long the context lasts in virtual time, which is Forever if WithDeadline has not bounded it.
func (s *Sim) TimeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Value(deadlineKey{}).(time.Time); ok {
		return max(deadline.Sub(s.now), 0)
	}
	return Forever
}

// WithDeadline returns a context that ends in virtual time. Sleep and Err honour it; its Done channel stays open,
// because a process that blocked on a channel would stop the clock.
func (s *Sim) WithDeadline(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if outer, ok := ctx.Value(deadlineKey{}).(time.Time); ok && outer.Before(deadline) {
		deadline = outer
	}
	return deadlineContext{ctx, s, deadline}, func() {}
}

type deadlineKey struct{}

type deadlineContext struct {
	context.Context
	sim      *Sim
	deadline time.Time
}

func (c deadlineContext) Deadline() (time.Time, bool) { return c.deadline, true }

func (c deadlineContext) Err() error {
	if !c.sim.now.Before(c.deadline) {
		return context.DeadlineExceeded
	}
	return c.Context.Err()
}

func (c deadlineContext) Value(key any) any {
	if key == (deadlineKey{}) {
		return c.deadline
	}
	return c.Context.Value(key)
}
