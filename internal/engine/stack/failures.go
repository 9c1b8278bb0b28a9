package stack

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
)

// FailureReasons returns why resources of a type failed in a deployment. It reads only the newest page of events.
func (r *Reader) FailureReasons(ctx context.Context, stackID, resourceType string, d Deployment) ([]string, error) {
	out, err := r.client.DescribeStackEvents(ctx, &cloudformation.DescribeStackEventsInput{StackName: &stackID})
	if err != nil {
		return nil, fmt.Errorf("read the events of stack %s: %w", NameOf(stackID), err)
	}
	var reasons []string
	for _, event := range out.StackEvents {
		failed := aws.ToString(event.ResourceType) == resourceType && strings.HasSuffix(string(event.ResourceStatus), "_FAILED")
		if failed && !aws.ToTime(event.Timestamp).Before(d.Started) {
			reasons = append(reasons, aws.ToString(event.ResourceStatusReason))
		}
	}
	return reasons, nil
}
