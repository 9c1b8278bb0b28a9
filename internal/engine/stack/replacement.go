package stack

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
)

// Replacement is an Update that was answered with a new physical id.
type Replacement struct {
	StackID, LogicalID string
	OldID, NewID       string
	// Since is a time before the Update was sent.
	Since time.Time
	// UpdatedAgain is true if the old id has since been sent another Update, and false if it has been sent a Delete.
	UpdatedAgain bool
}

// ErrUpdateNotShown means that the events do not show how an Update ended. They may be stale.
var ErrUpdateNotShown = errors.New("the stack's events do not show how the update ended")

// Missed reports whether CloudFormation gave up on the Update without learning the new id. Events that are too old to
// say give ErrDeleteNotShown or ErrUpdateNotShown.
func (r *Reader) Missed(ctx context.Context, replacement Replacement) (bool, error) {
	events, err := r.resourceEvents(ctx, replacement.StackID, replacement.LogicalID, replacement.Since)
	if err != nil {
		return false, err
	}
	shown := map[types.ResourceStatus]bool{}
	for _, event := range events {
		switch aws.ToString(event.PhysicalResourceId) {
		case replacement.NewID:
			return false, nil
		case replacement.OldID:
			shown[event.ResourceStatus] = true
		}
	}
	failed := shown[types.ResourceStatusUpdateFailed]
	switch {
	case replacement.UpdatedAgain && !failed:
		return false, ErrUpdateNotShown
	case !replacement.UpdatedAgain && !shown[types.ResourceStatusDeleteInProgress]:
		return false, ErrDeleteNotShown
	}
	return failed, nil
}

// resourceEvents returns the events of one logical id since the time, newest first.
func (r *Reader) resourceEvents(ctx context.Context, stackID, logicalID string, since time.Time) ([]types.StackEvent, error) {
	var events []types.StackEvent
	for event, err := range r.eventsOf(ctx, stackID) {
		if err != nil {
			return nil, err
		}
		if aws.ToTime(event.Timestamp).Before(since) {
			break
		}
		if aws.ToString(event.LogicalResourceId) == logicalID {
			events = append(events, event)
		}
	}
	return events, nil
}
