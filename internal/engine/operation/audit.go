package operation

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/reply"
	"stackhand/internal/engine/stack"
)

// Under Report a request is acted on at once, and audited once its reply is sent or its execution started. If the
// stack's events do not show it yet, an audit entry in the record has an execution of its own look again.

// auditInterval is how long an audit waits between reads. Nobody waits for it.
const auditInterval = time.Minute

// audit is called at the end of an invocation. If that resolved a request, it looks for it in the stack's events.
func (s *session) audit(ctx context.Context) {
	d := s.accepted
	s.accepted = nil
	if d == nil || s.verify != verifyReport || s.skipped && !s.superseded {
		return
	}
	// The state machine and the watchdog have more to do once this returns, unless the operation is done.
	nothingWaits := s.role == firstInvocation || s.role == machineStep && s.record != nil && s.op() != nil && s.op().state() == done
	if nothingWaits && s.timeForStep(ctx) {
		evidence, err := s.findEvidence(ctx, d, nil)
		if err == nil && evidence.Problem == "" {
			return
		}
	}
	if err := s.queueAudit(ctx, d); err != nil {
		s.log.Warn("the request may not be looked for in the stack's events", "error", Explain(err))
	}
}

func (s *session) queueAudit(ctx context.Context, d *delivery) error {
	queuer := s.newSession(s.ref, outsider)
	if err := queuer.saveLargeProperties(ctx, d); err != nil {
		return err
	}
	if err := queuer.update(ctx, auditQueued(d)); err != nil {
		return err
	}
	return queuer.startDrivers(ctx, false)
}

func auditQueued(d *delivery) transition {
	return func(c *change) error {
		waiting := slices.DeleteFunc(slices.Clone(c.record.Operations), func(op *entry) bool { return !op.Audit || op.finished() })
		if len(waiting) >= maxUnconfirmed {
			c.warnings = append(c.warnings, "the request is not looked for in the stack's events: "+crowdedError{}.Error())
			return nil
		}
		op := &entry{
			origin:       origin{Request: d.RequestType, Type: d.ResourceType, Function: d.function, PropertiesBlob: d.blob},
			target:       target{EchoID: d.PhysicalResourceID},
			deadlines:    deadlines{Started: d.sent, GiveUpAt: c.now.Add(backgroundTime)},
			verification: verification{Audit: true},
		}
		if d.blob == nil {
			op.Properties.New = d.ResourceProperties
		}
		c.add(op)
		// Nobody asked for it, so it starts in the background, with a reply that goes nowhere.
		op.Reply = &reply.Document{Status: cfn.StatusSuccess}
		op.NotBefore = c.now.Add(auditInterval)
		return nil
	}
}

// stepAudit is an audit entry's step.
func (s *session) stepAudit(ctx context.Context) error {
	d, err := s.storedDelivery(ctx)
	if err != nil {
		return s.update(ctx, audited(nil, err))
	}
	return s.update(ctx, audited(s.findEvidence(ctx, d, nil)))
}

func audited(evidence *stack.Evidence, cause error) transition {
	return func(c *change) error {
		op := c.op
		age := c.now.Sub(op.Started)
		switch {
		case op.finished():
			return ledger.ErrUnchanged
		case cause != nil && age < cleanUpTime, cause == nil && evidence.Problem != "" && age < stack.MaxStaleness:
			op.NotBefore = c.now.Add(auditInterval)
			return nil
		case cause != nil:
			c.warnings = append(c.warnings, "a request could not be looked for in the stack's events: "+Explain(cause))
		case evidence.Problem != "":
			c.alarm(op, UnverifiedRequest, "this "+string(op.Request)+" was acted on, and VerifyRequests=Enforce would have refused it: "+evidence.Problem)
		}
		c.finish(op)
		return nil
	}
}
