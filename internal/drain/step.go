package drain

import (
	"context"
	"fmt"
	"time"
)

const (
	// propagation is allowed for DNS to follow Cloud Map. A change of health alone takes about this long.
	propagation = 30 * time.Second
	// maxHold leaves room in the 24 hours that ECS gives a stage.
	maxHold = 23 * time.Hour
	// rollbackScaleWait is how long a rollback waits for the old revision to reach the desired count.
	rollbackScaleWait = 2 * time.Minute
)

// groups divides the service's members by whether they are to stay in Cloud Map.
type groups struct {
	incoming, outgoing []member
	// serving counts the incoming tasks that DNS can give out.
	serving int
}

// step looks at the service, does the next thing, and reports whether the outgoing tasks may be stopped.
func (c *call) step(ctx context.Context, drain time.Duration) (bool, error) {
	s, err := c.describe(ctx)
	if err != nil {
		return false, err
	}
	if s.registry.ID == "" || s.desired == 0 {
		c.log.Info("the service has no Cloud Map registry or no desired tasks, so nothing is drained")
		return true, nil
	}
	// Poll the operations before listing the instances, so that the list includes the result of each one that has ended.
	if err = c.pollOperations(ctx); err != nil {
		return false, err
	}
	members, err := c.listMembers(ctx, s)
	if err != nil {
		return false, err
	}
	g := c.group(members)
	if err = c.restore(ctx, s.registry, g.incoming); err != nil {
		return false, err
	}
	if ready, err := c.awaitIncoming(ctx, s, g); err != nil || !ready {
		return false, err
	}
	return c.drainOutgoing(ctx, s, g.outgoing, propagation+s.registry.TTL+drain)
}

// group also forgets the tasks that have stopped and left nothing behind.
func (c *call) group(members []member) groups {
	var g groups
	for _, m := range members {
		saved := c.record.Value.Instances[m.id]
		idle := saved == nil || saved.Operation == ""
		switch {
		case m.stopped && !m.registered() && idle:
			delete(c.record.Value.Instances, m.id)
		// A stopped task that the hook registered again is outgoing too. It may have stopped during that registration, and
		// ECS does not deregister a task twice.
		case m.startedBy != startedBy(c.event.incoming()), m.stopped && saved != nil:
			g.outgoing = append(g.outgoing, m)
		default:
			g.incoming = append(g.incoming, m)
			if m.registered() && m.canServe && m.healthy && idle {
				g.serving++
			}
		}
	}
	return g
}

// awaitIncoming reports whether enough incoming tasks are in DNS for the outgoing ones to be deregistered.
func (c *call) awaitIncoming(ctx context.Context, s service, g groups) (bool, error) {
	shift := c.shift()
	if g.serving == 0 {
		// No incoming task is serving, so put the outgoing ones back. Otherwise the DNS name would have no records.
		shift.Removing = time.Time{}
		shift.Removed = time.Time{}
		if err := c.restore(ctx, s.registry, g.outgoing); err != nil {
			return false, err
		}
	}
	if !shift.Removing.IsZero() {
		return true, nil
	}
	if g.serving >= s.desired {
		shift.Waiting = time.Time{}
	}
	if g.serving >= s.desired || c.acceptsFewer(g) {
		return len(g.outgoing) == 0 || elapsedSince(&shift.Ready, c.now()) >= propagation, nil
	}
	shift.Ready = time.Time{}
	progress := fmt.Sprintf("%d of %d incoming tasks are registered and healthy in Cloud Map service %s", g.serving, s.desired, s.registry.ID)
	if elapsedSince(&shift.Waiting, c.now()) > stallLimit {
		return false, fmt.Errorf("after %s only %s; check the tasks' health. The hook assumes that ECS registers each new task "+
			"under its task id, before the traffic shift (instance-id-differs, tasks-register-after-shift)", stallLimit, progress)
	}
	c.log.Info(progress)
	return false, nil
}

// acceptsFewer reports whether a rollback goes on with fewer tasks than desired, as when the release also raised the
// count. ECS will stop the outgoing tasks in any case, so it is better to drain them first.
func (c *call) acceptsFewer(g groups) bool {
	return c.event.rollback() && g.serving > 0 && !c.record.Value.hasUnrestored(startedBy(c.event.incoming())) &&
		elapsedSince(&c.shift().Waiting, c.now()) >= rollbackScaleWait
}

func (c *call) drainOutgoing(ctx context.Context, s service, outgoing []member, wait time.Duration) (bool, error) {
	shift := c.shift()
	switch {
	case len(outgoing) == 0 && shift.Removing.IsZero():
		// A drain that has begun does not end here, because ECS replaces an outgoing task that stops.
		return true, nil
	case wait > maxHold:
		return false, fmt.Errorf("a TTL of %s and DrainSeconds take more than the %s that a deployment can be held; lower them", s.registry.TTL, maxHold)
	case elapsedSince(&shift.Removing, c.now()) > wait+stallLimit && shift.Removed.IsZero():
		// Old tasks that crash and come back must not block the release that fixes them.
		c.alarm("outgoing tasks stay in Cloud Map or keep appearing there, so the deployment goes on without draining them all. " +
			"The hook assumes that ECS does not register a task again (ecs-registers-tasks-again)")
		return true, nil
	}
	if gone, err := c.remove(ctx, s.registry, outgoing); err != nil || !gone {
		return false, err
	}
	left := wait - elapsedSince(&shift.Removed, c.now())
	c.log.Info("the outgoing tasks are out of Cloud Map", "tasks", len(outgoing), "secondsLeft", int(max(left, 0).Seconds()))
	if left <= 0 {
		c.log.Info("the drain is over. If clients still reach the outgoing tasks, raise DrainSeconds: " +
			"the hook assumes that DNS follows Cloud Map within 30 seconds (slow-dns)")
	}
	return left <= 0, nil
}
