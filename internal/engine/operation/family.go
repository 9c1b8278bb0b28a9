package operation

import (
	"context"
	"time"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/digest"
)

// Family returns the calling stack's family, as it is during this step.
func (h *Handle) Family() *stack.Family {
	if h.family == nil {
		h.family = h.session.Stacks.Family(h.StackInfo)
	}
	return h.family
}

// Allow returns nil if the stack's family owns the target, or it is shared with the stack. Unlike Authorize, it
// remembers nothing.
func (h *Handle) Allow(ctx context.Context, target stack.Target) error {
	return h.Family().AllowDuringUpdate(ctx, target, h.expectedInEvents())
}

func (h *Handle) expectedInEvents() stack.Request {
	request := stack.Request{LogicalID: h.Resource}
	// Without a signed URL, the time at which the request was sent is not known.
	if signed := h.session.op().Signed; !signed.IsZero() && h.Now().Sub(signed) < stack.MaxStaleness {
		request.SentAfter = signed.Add(-stack.ClockSkew)
	}
	return request
}

// EarliestStart returns the earliest time at which the request's deployment can have begun. StackInfo alone cannot say:
// a stale read may show the deployment before, still in progress, and that status fits the request too.
//
// Known is false while the stack's events lag, and the step should ask again. If they cannot be read, or lag for too
// long, it goes by StackInfo: a throttled DescribeStackEvents must not hold up a deployment.
func (h *Handle) EarliestStart(ctx context.Context) (start time.Time, known bool) {
	described := h.StackInfo.Deployment.Started
	request := h.expectedInEvents()
	if request.SentAfter.IsZero() {
		return described, true
	}
	ctx, cancel := h.session.withCallTimeout(ctx)
	defer cancel()
	stable, shown, err := h.session.Stacks.StableBefore(ctx, h.Stack, request)
	if stable.After(described) {
		return stable, true
	}
	mayWait := h.Now().Sub(h.Started) < min(stack.LongestLag, h.Deadline.Sub(h.Started)/2)
	return described, shown || err != nil || !mayWait
}

// InTeardown reports whether the request, a Delete, is part of the root stack's deletion. See stack.Reader.InTeardown.
func (h *Handle) InTeardown(ctx context.Context) (bool, error) {
	return h.session.Stacks.InTeardown(ctx, h.Stack, h.session.op().EchoID, h.expectedInEvents())
}

// resumeListing gives the step the listing of the family that an error cut short in the step before.
func (h *Handle) resumeListing(ctx context.Context) error {
	if h.listing == nil {
		return nil
	}
	listing, err := ledger.LoadBlob[stack.Listing](ctx, h.session.Store, *h.listing)
	if err == nil {
		h.family = h.session.Stacks.ResumeFamily(h.StackInfo, listing)
		h.listed = listing.Listed()
	}
	return err
}

// saveListing keeps a listing that an error cut short for the next step, and forgets any other.
func (h *Handle) saveListing(ctx context.Context) {
	if h.family == nil {
		return
	}
	listing, interrupted := h.family.Interrupted()
	if !interrupted {
		h.listing = nil
		return
	}
	if listing.Listed() == h.listed {
		return
	}
	ctx, cancel := h.session.withCallTimeout(ctx)
	defer cancel()
	key := ledger.Key{Partition: h.Stack, Sort: "family#" + digest.Short(h.ID, h.Now().String())}
	blob, err := ledger.SaveBlob(ctx, h.session.Store, key, listing, h.Now().Add(backgroundTime+2*cleanUpTime))
	if err == nil { // otherwise the next step lists those stacks again
		h.listing = &blob
	}
}
