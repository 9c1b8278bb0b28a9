package operation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/clock"
)

// CloudFormation never learns the id of a replacement that it has cancelled, and so never deletes it. Usually the
// rollback's Update of the old id shows that. With rollback disabled, the next request may be the old id's Delete, which
// also follows a replacement that went well. Only the stack's events tell the two apart.

// successorFate is what the stack's events say of the replacement of the instance that a request is for.
type successorFate struct {
	missed bool
	// err is why they do not say.
	err error
}

// findSuccessorFate makes no call in the usual case, the cleanup of the deployment that replaced the instance.
func (s *session) findSuccessorFate(ctx context.Context, d *delivery, info stack.Info) error {
	d.successor = successorFate{}
	in := s.record.Value.instanceOf(d.PhysicalResourceID)
	if in == nil || in.Deleted {
		return nil
	}
	// The engine reuses or deletes a replacement that it named itself. One that a handler chose may have been retained.
	updatedAgain := d.RequestType == cfn.RequestUpdate && in.SuccessorRequest != nil && info.Phase != stack.Rollback
	if d.RequestType != cfn.RequestDelete && !updatedAgain {
		return nil
	}
	successor := s.record.Value.Instances[in.Successor]
	if successor == nil || !successor.Succeeded || successor.Deleted {
		return nil
	}
	replacement := stack.Replacement{
		StackID: d.StackID, LogicalID: d.LogicalResourceID, OldID: d.PhysicalResourceID, NewID: cmp.Or(successor.ChosenID, in.Successor),
		UpdatedAgain: updatedAgain,
	}
	if last := in.LastUpdate; last != nil {
		if info.Phase == stack.Cleanup && last.Deployment.Same(info.Deployment) {
			return nil
		}
		replacement.Since = last.Deployment.Started
		// A request that arrived late may have been read as part of the retry, which began after it had failed.
		if !last.SentBy.IsZero() {
			replacement.Since = clock.Earliest(replacement.Since, last.SentBy.Add(-time.Second))
		}
	}
	ctx, cancel := s.withCallTimeout(ctx)
	defer cancel()
	missed, err := s.Stacks.Missed(ctx, replacement)
	if awserr.Retryable(err) {
		return err
	}
	d.successor = successorFate{missed, err}
	return nil
}

// discardMissedSuccessor deletes the instance's replacement if CloudFormation will not. In doubt it keeps it, because
// the stack may be using it.
func (c *change) discardMissedSuccessor(in *instance, fate successorFate) {
	successor := c.record.Instances[in.Successor]
	switch {
	case successor == nil:
	case slices.ContainsFunc(c.record.workingOn(in.Successor), func(op *entry) bool { return op.Request == cfn.RequestDelete }):
		// CloudFormation learned the id from a failure, and has sent its own Delete.
	case !successor.Succeeded || fate.missed:
		c.discard(in.Successor)
	case fate.err != nil:
		c.alarm(c.op, WorkUnfinished, "the replacement "+cmp.Or(successor.ChosenID, in.Successor)+" is left behind, unless it is the stack's resource: "+Explain(fate.err))
	}
}
