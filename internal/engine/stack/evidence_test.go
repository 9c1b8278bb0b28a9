package stack

import (
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
)

func TestEachOfTwoDeletesOfOneIdHasItsOwnEvent(t *testing.T) {
	const begun, done, atRest = "DELETE_IN_PROGRESS", "DELETE_COMPLETE", "UPDATE_COMPLETE"
	sent := time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)
	request := ProviderRequest{Type: cfn.RequestDelete, StackID: "app", ResourceType: "Custom::Index", PhysicalID: "index-a", Sent: sent}
	for name, c := range map[string]struct {
		statuses   []types.ResourceStatus
		inProgress bool
	}{
		"both wait":            {[]types.ResourceStatus{begun, begun}, true},
		"one has ended":        {[]types.ResourceStatus{begun, begun, done}, true},
		"both have ended":      {[]types.ResourceStatus{begun, begun, done, done}, false},
		"the stack is at rest": {[]types.ResourceStatus{begun, begun, done, atRest}, false},
	} {
		var events []types.StackEvent
		for i, status := range c.statuses {
			e := types.StackEvent{
				EventId: aws.String(strconv.Itoa(i)), StackId: &request.StackID, ResourceStatus: status, Timestamp: &sent,
				ResourceType: &request.ResourceType, PhysicalResourceId: &request.PhysicalID,
			}
			if status == atRest {
				e.ResourceType = aws.String("AWS::CloudFormation::Stack")
				e.PhysicalResourceId = e.StackId
			}
			events = append([]types.StackEvent{e}, events...)
		}
		got := request.judge(attemptsIn(events))
		if len(got.EventIDs) != 2 || got.InProgress != c.inProgress {
			t.Errorf("%s: got %+v, want two events and InProgress %t", name, got, c.inProgress)
		}
	}
}
