package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/props"
	"stackhand/internal/engine/reply"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/backoff"
	"stackhand/internal/platform/settings"
)

// delivery is one delivery of a request, with what can be told of it before any call. Lambda may deliver a request
// more than once.
type delivery struct {
	Request
	// function is the provider that it was sent to.
	function string
	// invalid is why its type or properties are refused.
	invalid error
	// identity is nil if it is not known: the properties are invalid, or the watchdog is standing in.
	identity *string
	// replyTo is empty in local mode, unless the URL is on loopback.
	replyTo []reply.URL
	sent    time.Time
	// blob holds the properties if they are large.
	blob *ledger.Blob
	// postponed leaves resolving the request to its provider, through the state machine.
	postponed bool
	// believeStatus is true if the stack's status is taken as it is, and lastRead if there is no time to read it again.
	believeStatus bool
	lastRead      bool
	// knownStack is the stack as it was when the request was sent, if that is long past.
	knownStack *stack.Info
	// evidence is what the stack's events show of it. It is nil unless VerifyRequests is Enforce.
	evidence *stack.Evidence
	// successor is set for a Delete of an instance that an Update has replaced.
	successor successorFate
	// cleanedUp is true for a Delete that cannot be one of its instance's PendingDeletes.
	cleanedUp bool
	// rollsBackAlone is true for the rollback of one failed resource, whose Update was never recorded.
	rollsBackAlone bool
	// mayBeRollback is true while the stack's events do not rule out that an Update comes from RollbackStack.
	mayBeRollback bool
}

func (e *Engine) newDelivery(r Request, function string) (*delivery, error) {
	d := &delivery{Request: r, function: function, sent: r.sentAt(e.clock.Now())}
	if !e.settings.Local {
		if err := r.ResponseURL.Validate(e.settings.ReplyHosts); err != nil {
			return nil, err
		}
	}
	if !e.settings.Local || r.ResponseURL.Loopback() {
		d.replyTo = []reply.URL{r.ResponseURL}
	}
	return d, nil
}

func (d *delivery) deadline() time.Time { return d.sent.Add(props.Allowance(d.timeout())) }

func (d *delivery) timesOut() time.Time { return d.sent.Add(d.timeout()) }

// validate checks the type and the properties.
func (d *delivery) validate(types catalog) {
	identity, err := types.identify(d.ResourceType, d.ResourceProperties)
	d.invalid = err
	if err == nil {
		d.identity = &identity
	}
}

// refusal returns why a request fails whatever the stack's state. Every delivery gets the same, so it needs no record.
func (d *delivery) refusal(offline bool) error {
	switch {
	case !slices.Contains([]cfn.RequestType{cfn.RequestCreate, cfn.RequestUpdate, cfn.RequestDelete}, d.RequestType):
		return fmt.Errorf("RequestType must be Create, Update or Delete, not %q", d.RequestType)
	case d.invalid != nil && (d.RequestType == cfn.RequestCreate || offline):
		return d.invalid
	case d.StackID == "" || d.LogicalResourceID == "":
		return errors.New("the request needs a StackId and a LogicalResourceId")
	case d.RequestType != cfn.RequestCreate && d.PhysicalResourceID == "":
		return errors.New("an Update or Delete needs a PhysicalResourceId")
	case offline:
		return errors.New("the properties are valid, but " + settings.OfflineAdvice)
	}
	return nil
}

// Lambda delivers a failed event again after one minute, and then after two more. These allow for a cold start.
// https://docs.aws.amazon.com/lambda/latest/dg/invocation-async-error-handling.html
const (
	firstRedelivery  = 70 * time.Second
	secondRedelivery = 130 * time.Second
)

// redeliveredInTime reports whether the request would come again before its deadline, if this invocation failed.
func (s *session) redeliveredInTime(d *delivery) bool {
	now := s.clock.Now()
	gap := secondRedelivery
	if now.Sub(d.sent) < firstRedelivery/2 {
		gap = firstRedelivery
	}
	return !s.settings.Local && now.Add(gap).Before(d.deadline())
}

var retryBackoff = backoff.Exponential{First: 100 * time.Millisecond, Max: longestSleep}

// retry repeats a call after transient errors. It stops at the sleep budget if a redelivery can take over. Otherwise
// the reply depends on this invocation, so it goes on for as long as there is time.
func (s *session) retry(ctx context.Context, d *delivery, call func() error) error {
	failures := 0
	for attempt := 1; ; attempt++ {
		err := call()
		if errors.Is(err, ledger.ErrConflict) && attempt < writeAttempts {
			continue
		}
		if !awserr.Retryable(err) || !s.timeForStep(ctx) {
			return err
		}
		failures++
		delay := retryBackoff.Delay(failures)
		if s.sleepWithinBudget(ctx, delay) {
			continue
		}
		if s.redeliveredInTime(d) || s.clock.Now().Add(delay).After(d.deadline()) {
			return err
		}
		if s.clock.Sleep(ctx, delay) != nil {
			return err
		}
	}
}
