package operation

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/continuation"
	"stackhand/internal/engine/reply"
	"stackhand/internal/engine/stack"
	"stackhand/internal/template"
)

// An extended operation stays Working for hours. Before its own request times out it hands over: that request gets an
// interim SUCCESS, and the chain's links wait in its place. They pass on the operation's real reply, so a failure in
// the fifth hour takes the same path as one in the fifth minute.

// extension is the part of an entry that only an extended operation has.
type extension struct {
	HandOverAt time.Time `json:"handOverAt,omitzero"`
	// Interim is the reply that the operation's own request got when it handed over.
	Interim *reply.Document `json:"interim,omitempty"`
}

// Extend moves the Deadline to the end of the resource's chain of continuations. It returns an error that says what to
// do if the chain is too short for the need. Call it before the work starts, and then Save.
func (h *Handle) Extend(ctx context.Context, need continuation.Need) error {
	deadline, err := h.ChainDeadline(ctx, need)
	h.ExtendTo(deadline)
	return err
}

// ChainDeadline is the first half of Extend. It returns the zero time if the Deadline is to stay.
func (h *Handle) ChainDeadline(ctx context.Context, need continuation.Need) (time.Time, error) {
	op := h.session.op()
	forward := h.StackInfo.Phase == stack.Forward && h.Request != cfn.RequestDelete
	if need.Limit == 0 || !forward || h.session.settings.Local || !op.HandOverAt.IsZero() {
		return time.Time{}, nil
	}
	links, err := h.countLinks(ctx)
	if err != nil || links == 0 && need.Optional {
		return time.Time{}, err
	}
	timeout := op.serviceTimeout()
	if err = need.Shortfall(links, timeout); err != nil {
		return time.Time{}, fmt.Errorf("%w. %s. If the template has the chain, the assumption that GetTemplate gives the template "+
			"that is being deployed (template-lags-update) does not hold here", err, continuation.Fix)
	}
	return h.Started.Add(continuation.Budget(links, timeout)), nil
}

// ExtendTo is the second half of Extend. It takes what ChainDeadline returned.
func (h *Handle) ExtendTo(deadline time.Time) {
	if deadline.IsZero() {
		return
	}
	// If an outage has held up the hand-over, the links start later, and so they end later.
	late := max(0, h.Now().Sub(h.Started)-continuation.HandOverAfter(h.session.op().serviceTimeout()))
	h.Deadline = deadline.Add(late)
	h.extendedTo = h.Deadline
}

// countLinks reads the template, because nothing else shows before the work starts that anything will wait for it.
func (h *Handle) countLinks(ctx context.Context) (int, error) {
	body, err := h.session.Stacks.Template(ctx, h.Stack)
	if err != nil {
		return 0, err
	}
	model, err := template.Load(body)
	if err != nil {
		return 0, fmt.Errorf("look for the chain of continuations in the stack's template: %w", err)
	}
	head := model.Resource(h.Resource)
	if head == nil {
		return 0, nil
	}
	chain, err := continuation.Chain(model, head)
	return len(chain), err
}

func (op *entry) serviceTimeout() time.Duration { return op.TimesOut.Sub(op.Started) }

func (c *change) extend(deadline time.Time) {
	op := c.op
	if deadline.IsZero() || op.Reply != nil || !op.HandOverAt.IsZero() {
		return
	}
	op.HandOverAt = op.Started.Add(continuation.HandOverAfter(op.serviceTimeout()))
	op.Deadline = deadline
}

// mustHandOver reports whether the operation's own request is still waiting for an interim reply.
func (op *entry) mustHandOver() bool {
	return !op.HandOverAt.IsZero() && op.Interim == nil && op.Reply == nil
}

// handOver decides the interim reply. It has no attribute but the one for the next link, so that a resource which
// reads a result from here, and not from the chain's end, fails.
func (c *change) handOver() {
	op := c.op
	op.Interim = &reply.Document{
		Status: cfn.StatusSuccess, Reason: "the work goes on, and its continuations wait for it",
		PhysicalResourceID: cmp.Or(c.record.chosenID(op.PhysicalID), op.PhysicalID),
		StackID:            c.ref.Stack, RequestID: op.RequestID, LogicalResourceID: c.ref.Resource,
		Data: map[string]string{continuation.Attribute: c.token(op)},
	}
	in := c.record.Instances[op.PhysicalID]
	in.Succeeded = true
	in.HandedOver = op.ID
}

// token tells a link which operation to wait for. It changes with each one, which is what makes CloudFormation update
// the chain.
func (c *change) token(op *entry) string { return c.ref.Resource + "/" + op.ID }

// outgoing returns what the operation's own request is to be sent, or nil.
func (op *entry) outgoing() *reply.Document {
	if op.Interim != nil {
		return op.Interim
	}
	return op.Reply
}

// replyDue returns when the engine has to send the operation's own request something, or to abort the operation.
func (op *entry) replyDue() time.Time {
	if op.mustHandOver() {
		return op.HandOverAt
	}
	return op.Deadline
}
