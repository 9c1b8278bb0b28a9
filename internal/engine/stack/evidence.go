package stack

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
)

const (
	// ClockSkew is allowed between the time in a signed URL and the stack's own times.
	ClockSkew = 5 * time.Second
	// maxEventPages holds an update of 500 resources and its rollback.
	maxEventPages = 40
)

// ProviderRequest is what a request to a provider claims that a stack has asked for.
type ProviderRequest struct {
	Type                                         cfn.RequestType
	StackID, LogicalID, ResourceType, PhysicalID string
	Properties                                   json.RawMessage
	// PastProperties, if set, have to be in some event of the resource, however old. A Delete's must not be another
	// physical resource's.
	PastProperties json.RawMessage
	Sent           time.Time
}

// Evidence is what a stack's events show of a request.
type Evidence struct {
	// EventIDs holds each event that announces such a request at the time when it was sent, the nearest first.
	// If there is none, Problem says why.
	EventIDs []string
	Problem  string
	// InProgress is true if CloudFormation is still waiting for one of those.
	InProgress bool
	// Failed is true if the attempt that the first of the EventIDs began has ended without success.
	Failed bool
	// RollsBackAlone is true if that attempt is the rollback of this one resource, in a deployment with rollback disabled.
	RollsBackAlone bool
	// Partial is true if some of the properties were masked or cut off.
	Partial bool
	// Absent is true if no event announces such a request, with whatever properties.
	Absent bool
	// PastUnknown is true if an event announces the request, and the only Problem is its PastProperties.
	PastUnknown bool
}

// FindRequest looks for the request in its stack's events. It usually reads one page. WithTimeout bounds each call.
func (r *Reader) FindRequest(ctx context.Context, request ProviderRequest, withTimeout func(context.Context) (context.Context, context.CancelFunc)) (Evidence, error) {
	var events []types.StackEvent
	var evidence Evidence
	before := request.Sent.Add(-ClockSkew)
	pages := cloudformation.NewDescribeStackEventsPaginator(r.client, &cloudformation.DescribeStackEventsInput{StackName: &request.StackID})
	for n := 0; n < maxEventPages && pages.HasMorePages(); n++ {
		callCtx, cancel := withTimeout(ctx)
		page, err := pages.NextPage(callCtx)
		cancel()
		if err != nil {
			return Evidence{}, fmt.Errorf("read the events of stack %s: %w", NameOf(request.StackID), err)
		}
		for _, e := range page.StackEvents {
			if isAboutStack(e) || aws.ToString(e.LogicalResourceId) == request.LogicalID && e.HookType == nil {
				events = append(events, e)
			}
		}
		attempts := attemptsIn(events)
		evidence = request.judge(attempts)
		if evidence.Problem == "" && !request.pastIsShownBy(attempts, evidence.EventIDs[0]) {
			evidence = Evidence{Problem: "no event of the resource shows the properties that the request says it has had", PastUnknown: true}
			continue
		}
		// A request's event comes after the status that its stack had at the time.
		readEnough := slices.ContainsFunc(page.StackEvents, func(e types.StackEvent) bool {
			return aws.ToTime(e.Timestamp).Before(before) && (isAboutStack(e) || len(evidence.EventIDs) > 0)
		})
		if readEnough {
			break
		}
	}
	return evidence, nil
}

func isAboutStack(e types.StackEvent) bool {
	return aws.ToString(e.ResourceType) == "AWS::CloudFormation::Stack" && aws.ToString(e.PhysicalResourceId) == aws.ToString(e.StackId)
}

// attempt is one Create, Update or Delete of a resource, from its first event to its last.
type attempt struct {
	first types.StackEvent
	// ended is zero while it is in progress.
	ended time.Time
	// completedAs is the physical id that it left the resource with. It is empty unless the attempt succeeded.
	completedAs string
}

// attemptsIn groups one resource's events, which are newest first.
func attemptsIn(events []types.StackEvent) []*attempt {
	var all []*attempt
	open := map[string][]*attempt{}
	for _, e := range slices.Backward(events) {
		if isAboutStack(e) {
			endDeletes(open, e)
			continue
		}
		// Several Deletes of one logical id can be in progress at once, even for the same physical id.
		key := ""
		if strings.HasPrefix(string(e.ResourceStatus), "DELETE_") {
			key = "delete " + aws.ToString(e.PhysicalResourceId)
		}
		repeated := len(open[key]) > 0 && open[key][0].first.ResourceStatus == e.ResourceStatus
		if repeated && key == "" {
			continue // CloudFormation repeats the status once it has the physical id
		}
		if !repeated && len(open[key]) > 0 {
			open[key][0].end(e)
			open[key] = open[key][1:]
		}
		if strings.HasSuffix(string(e.ResourceStatus), "_IN_PROGRESS") {
			begun := &attempt{first: e}
			open[key] = append(open[key], begun)
			all = append(all, begun)
		}
	}
	return all
}

func (a *attempt) end(e types.StackEvent) {
	a.ended = aws.ToTime(e.Timestamp)
	if strings.HasSuffix(string(e.ResourceStatus), "_COMPLETE") {
		a.completedAs = aws.ToString(e.PhysicalResourceId)
	}
}

// endDeletes ends the open Deletes when the stack comes to rest. If one was only a repeated event, it would otherwise
// confirm a later request.
func endDeletes(open map[string][]*attempt, stackEvent types.StackEvent) {
	if strings.HasSuffix(string(stackEvent.ResourceStatus), "_IN_PROGRESS") {
		return
	}
	for key, attempts := range open {
		if key == "" {
			continue
		}
		for _, a := range attempts {
			a.ended = aws.ToTime(stackEvent.Timestamp)
		}
		delete(open, key)
	}
}

func (r ProviderRequest) judge(attempts []*attempt) Evidence {
	evidence := Evidence{Problem: fmt.Sprintf("the stack's events show no %s of this resource at that time", r.Type), Absent: true}
	// A signed URL's time is cut to the second.
	sent := r.Sent.Add(time.Second / 2)
	slices.SortStableFunc(attempts, func(a, b *attempt) int {
		return cmp.Compare(sent.Sub(aws.ToTime(a.first.Timestamp)).Abs(), sent.Sub(aws.ToTime(b.first.Timestamp)).Abs())
	})
	for _, a := range attempts {
		if !r.isAnnouncedBy(a.first) || !a.covers(r.Sent) {
			continue
		}
		evidence.Absent = false
		shown := aws.ToString(a.first.ResourceProperties)
		// In a cleanup, a Delete's event has no properties.
		if shown != "" || r.Type != cfn.RequestDelete {
			partial, err := compareProperties(shown, r.Properties)
			if err != nil {
				evidence.Problem = err.Error()
				continue
			}
			evidence.Partial = evidence.Partial || partial
		}
		if len(evidence.EventIDs) == 0 {
			evidence.Failed = !a.ended.IsZero() && a.completedAs == ""
			evidence.RollsBackAlone = a.first.ResourceStatus == types.ResourceStatusUpdateRollbackInProgress
		}
		evidence.EventIDs = append(evidence.EventIDs, aws.ToString(a.first.EventId))
		evidence.InProgress = evidence.InProgress || a.ended.IsZero()
	}
	if len(evidence.EventIDs) > 0 {
		evidence.Problem = ""
	}
	return evidence
}

func (r ProviderRequest) pastIsShownBy(attempts []*attempt, ownEvent string) bool {
	return r.PastProperties == nil || slices.ContainsFunc(attempts, func(a *attempt) bool {
		if r.Type == cfn.RequestUpdate && aws.ToString(a.first.EventId) == ownEvent {
			return false // it shows the new properties
		}
		if r.Type == cfn.RequestDelete && a.completedAs != "" && a.completedAs != r.PhysicalID {
			return false // a handler that goes by the properties would delete that other resource
		}
		_, err := compareProperties(aws.ToString(a.first.ResourceProperties), r.PastProperties)
		return err == nil
	})
}

func (a *attempt) covers(sent time.Time) bool {
	begun := !aws.ToTime(a.first.Timestamp).After(sent.Add(ClockSkew))
	return begun && (a.ended.IsZero() || !a.ended.Before(sent.Add(-ClockSkew)))
}

func (r ProviderRequest) isAnnouncedBy(e types.StackEvent) bool {
	resourceType := aws.ToString(e.ResourceType)
	// A cleanup's events may give any custom resource the general type.
	sameType := resourceType == r.ResourceType || r.Type == cfn.RequestDelete && resourceType == "AWS::CloudFormation::CustomResource"
	samePhysicalID := r.Type == cfn.RequestCreate || aws.ToString(e.PhysicalResourceId) == r.PhysicalID
	// The API takes a stack's name too, and under that the ledger would have no history.
	sameStack := aws.ToString(e.StackId) == r.StackID
	return sameType && samePhysicalID && sameStack && strings.HasPrefix(string(e.ResourceStatus), strings.ToUpper(string(r.Type))+"_")
}
