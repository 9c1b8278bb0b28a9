package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/platform/awserr"
)

// Events is what has happened to a stack since it was last stable. With rollback disabled, or after a rollback has
// failed, that spans several operations. A rollback reverses all of them.
type Events struct {
	// StableAt is when the stack last completed an operation or a rollback. It is zero if it never has.
	StableAt time.Time
	// list is newest first.
	list []types.StackEvent
}

var stableStatuses = []types.ResourceStatus{
	types.ResourceStatusCreateComplete, types.ResourceStatusUpdateComplete, types.ResourceStatusUpdateRollbackComplete,
	types.ResourceStatusImportComplete, types.ResourceStatusImportRollbackComplete,
}

func isStable(event types.StackEvent, stackID string) bool {
	return aws.ToString(event.PhysicalResourceId) == stackID && slices.Contains(stableStatuses, event.ResourceStatus)
}

// staleError is transient: one of a stack's status and its events has not caught up with the other.
type staleError string

func (e staleError) Error() string { return string(e) }

func (staleError) RetryableError() bool { return true }

func errStaleEvents(stackName string) error {
	return staleError("the events of stack " + stackName + " do not show its current operation yet")
}

// eventsOf yields a stack's events, newest first. It reads a page only when the caller gets that far.
func (r *Reader) eventsOf(ctx context.Context, stackID string) iter.Seq2[types.StackEvent, error] {
	return func(yield func(types.StackEvent, error) bool) {
		pages := cloudformation.NewDescribeStackEventsPaginator(r.client, &cloudformation.DescribeStackEventsInput{StackName: &stackID})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(types.StackEvent{}, fmt.Errorf("read the events of stack %s: %w", NameOf(stackID), err))
				return
			}
			for _, event := range page.StackEvents {
				if !yield(event, nil) {
					return
				}
			}
		}
	}
}

// Retained reports whether a deleted stack left the physical resource behind.
func (r *Reader) Retained(ctx context.Context, stackID, physicalID string) (bool, error) {
	for event, err := range r.eventsOf(ctx, stackID) {
		if err != nil {
			return false, err
		}
		if aws.ToString(event.PhysicalResourceId) == physicalID {
			return event.ResourceStatus == types.ResourceStatusDeleteSkipped || event.ResourceStatus == types.ResourceStatusDeleteFailed, nil
		}
	}
	return false, nil
}

// EventsSinceStable reads the events of a stack that is in the middle of the given deployment.
func (r *Reader) EventsSinceStable(ctx context.Context, stackID string, current Deployment) (Events, error) {
	var events Events
	for event, err := range r.eventsOf(ctx, stackID) {
		if err != nil {
			return Events{}, err
		}
		if isStable(event, stackID) {
			events.StableAt = aws.ToTime(event.Timestamp)
			break
		}
		events.list = append(events.list, event)
	}
	newest := events.StableAt
	if len(events.list) > 0 {
		newest = aws.ToTime(events.list[0].Timestamp)
	}
	if newest.Before(current.Started) {
		return Events{}, errStaleEvents(NameOf(stackID))
	}
	return events, nil
}

// Created reports whether the physical resource is new, by a Create or as a replacement.
func (e Events) Created(physicalID string) bool {
	newest := slices.IndexFunc(e.list, func(event types.StackEvent) bool { return aws.ToString(event.PhysicalResourceId) == physicalID })
	return newest >= 0 && slices.ContainsFunc(e.list[newest:], func(event types.StackEvent) bool {
		same := aws.ToString(event.LogicalResourceId) == aws.ToString(e.list[newest].LogicalResourceId)
		return same && (event.ResourceStatus == types.ResourceStatusCreateComplete || aws.ToString(event.PhysicalResourceId) != physicalID)
	})
}

// updated reports whether an update of the target has completed, under its physical id.
func (e Events) updated(t Target) bool {
	return slices.ContainsFunc(e.list, func(event types.StackEvent) bool {
		return event.ResourceStatus == types.ResourceStatusUpdateComplete &&
			aws.ToString(event.ResourceType) == t.Type && aws.ToString(event.PhysicalResourceId) == t.PhysicalID
	})
}

// Request is a custom resource's request. Events that lack it are stale.
type Request struct {
	LogicalID string
	// SentAfter is zero if the events are to be believed as they are.
	SentAfter time.Time
}

func (r Request) isShownBy(event types.StackEvent) bool {
	inProgress := strings.HasSuffix(string(event.ResourceStatus), "_IN_PROGRESS")
	return inProgress && aws.ToString(event.LogicalResourceId) == r.LogicalID && aws.ToTime(event.Timestamp).After(r.SentAfter)
}

func (e Events) lack(r Request) bool {
	return !r.SentAfter.IsZero() && !slices.ContainsFunc(e.list, r.isShownBy)
}

// MayBeRollingBack reports whether the request may be the rollback of an Update that was sent at the time asked, though
// the stack's status shows a deployment. In doubt it is true: after a transient error, if the events do not have the
// request yet, and for a nested stack, whose requests are not in its root's events.
func (r *Reader) MayBeRollingBack(ctx context.Context, info Info, request Request, asked time.Time) bool {
	root := cmp.Or(info.RootID, info.ID)
	events, err := r.EventsSinceStable(ctx, root, Deployment{})
	switch {
	case err != nil:
		return awserr.Retryable(err)
	case !events.StableAt.Before(asked):
		return false // no rollback goes back past a stable state
	case info.RootID != "" || events.lack(request):
		return true
	}
	status := slices.IndexFunc(events.list, isAboutStack)
	return status >= 0 && strings.Contains(string(events.list[status].ResourceStatus), "ROLLBACK")
}

// StableBefore returns when the stack was last stable before it sent the request, or the zero time if it never was.
// Shown is false if the events do not have the request yet.
func (r *Reader) StableBefore(ctx context.Context, stackID string, request Request) (stable time.Time, shown bool, err error) {
	newest := true
	for event, err := range r.eventsOf(ctx, stackID) {
		if err != nil {
			return time.Time{}, false, err
		}
		if aws.ToString(event.LogicalResourceId) == request.LogicalID {
			// CloudFormation may send a request a while after its event.
			awaited := newest && strings.HasSuffix(string(event.ResourceStatus), "_IN_PROGRESS")
			shown = shown || awaited || request.isShownBy(event)
			newest = false
		}
		at := aws.ToTime(event.Timestamp)
		switch {
		case !isStable(event, stackID):
		case shown:
			return at, true, nil
		case at.Before(request.SentAfter):
			return time.Time{}, false, nil
		}
	}
	return time.Time{}, shown, nil
}

// AllowDuringUpdate is Allow for a provider. AWS does not promise that ListStackResources shows a replaced resource's
// new id before the update has ended, so the family's events are read before a target is refused.
func (f *Family) AllowDuringUpdate(ctx context.Context, t Target, request Request) error {
	refusal := f.Allow(ctx, t)
	// CREATE_IN_PROGRESS counts too: it may be a stale read of a stack that is in its first update.
	if _, notOwned := errors.AsType[*NotOwnedError](refusal); !notOwned || PhaseOf(f.stack.Status) != Forward {
		return refusal
	}
	var searched []string
	for _, r := range f.listing.Resources {
		if r.Type != t.Type || slices.Contains(searched, r.StackID) {
			continue
		}
		searched = append(searched, r.StackID)
		// A nested stack may have no part in this deployment, so only the caller's events can be known to be stale.
		var current Deployment
		if r.StackID == f.stack.ID {
			current = f.stack.Deployment
		}
		events, err := f.reader.EventsSinceStable(ctx, r.StackID, current)
		if awserr.Retryable(err) || events.updated(t) {
			return err
		}
		if err == nil && r.StackID == f.stack.ID && events.lack(request) {
			return errStaleEvents(f.stack.Name())
		}
	}
	return refusal
}
