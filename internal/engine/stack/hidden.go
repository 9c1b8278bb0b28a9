package stack

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/platform/awserr"
)

type hiddenError struct{}

func (hiddenError) Error() string {
	return "DescribeStacks says that the stack does not exist, but its events show that it does (assumption stack-hidden-from-hook)"
}

func (hiddenError) RetryableError() bool { return true }

// ErrHidden is a transient error. AWS does not promise that a stack can be described while its hooks run.
var ErrHidden error = hiddenError{}

// whyMissing returns the error for a stack that DescribeStacks does not know. Callers take ErrNotFound for a deletion,
// and drop the stack's runs and claims, so a stack that is given by its id is first looked for in its events.
func (r *Reader) whyMissing(ctx context.Context, nameOrID string) error {
	if !arn.IsARN(nameOrID) {
		return ErrNotFound
	}
	out, err := r.client.DescribeStackEvents(ctx, &cloudformation.DescribeStackEventsInput{StackName: &nameOrID})
	switch {
	case awserr.Retryable(err):
		return fmt.Errorf("read the events of stack %s: %w", NameOf(nameOrID), err)
	case err != nil || len(out.StackEvents) == 0 || isDeletionOfStack(out.StackEvents[0]):
		return ErrNotFound
	}
	return ErrHidden
}

// isDeletionOfStack tells the stack's own DELETE_COMPLETE from that of a resource, which an update's cleanup gives too.
func isDeletionOfStack(e types.StackEvent) bool {
	return e.ResourceStatus == types.ResourceStatusDeleteComplete && isAboutStack(e)
}
