package stack

import (
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
)

// ErrDeleteNotShown means that the events do not show a resource's deletion. They may be stale. Or the resource is in a
// nested stack that is being deleted by itself, which its parent's events never show.
var ErrDeleteNotShown = errors.New("the stack's events do not show the deletion")

// InTeardown reports whether a resource that has been sent a Delete goes because its root stack is being deleted,
// having once been complete. That leaves out a cleanup, a rollback, and a failed Create with OnFailure=DELETE.
//
// A status may be stale, so it goes by the events: the status that counts is the last before the resource's own event.
func (r *Reader) InTeardown(ctx context.Context, stackID, physicalID string, request Request) (bool, error) {
	return r.inTeardown(ctx, stackID, request, func(e types.StackEvent) bool {
		return aws.ToString(e.LogicalResourceId) == request.LogicalID && aws.ToString(e.PhysicalResourceId) == physicalID
	})
}

func (r *Reader) inTeardown(ctx context.Context, stackID string, request Request, isResource func(types.StackEvent) bool) (bool, error) {
	events, err := r.EventsSinceStable(ctx, stackID, Deployment{})
	if err != nil {
		return false, err
	}
	isStack := func(e types.StackEvent) bool { return aws.ToString(e.PhysicalResourceId) == stackID }
	own := slices.IndexFunc(events.list, func(e types.StackEvent) bool { return isResource(e) && !isStack(e) })
	if own < 0 || events.list[own].ResourceStatus != types.ResourceStatusDeleteInProgress {
		return false, ErrDeleteNotShown
	}
	earlier := events.list[own:]
	status := slices.IndexFunc(earlier, isStack)
	if status < 0 || earlier[status].ResourceStatus != types.ResourceStatusDeleteInProgress {
		// A stale read can end in the middle of an earlier Delete of the same logical id.
		if events.lack(request) {
			return false, ErrDeleteNotShown
		}
		return false, nil
	}
	described, err := r.Get(ctx, stackID)
	if err != nil {
		return false, err
	}
	if parentID := aws.ToString(described.ParentId); parentID != "" {
		return r.inTeardown(ctx, parentID, Request{}, isStack)
	}
	return !events.StableAt.IsZero(), nil
}
