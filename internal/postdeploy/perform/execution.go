package perform

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sfn/types"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
)

// describeMachine takes an ARN that may end in a version or an alias.
func (p *Performer) describeMachine(ctx context.Context, qualified string) (stack.Target, error) {
	parsed, err := arn.Parse(qualified)
	if err != nil {
		return stack.Target{}, err
	}
	parsed.Resource = "stateMachine:" + strings.Split(parsed.Resource, ":")[1]
	machine := parsed.String()
	out, err := p.machines.DescribeStateMachine(ctx, &sfn.DescribeStateMachineInput{StateMachineArn: &machine, IncludedData: types.IncludedDataMetadataOnly})
	if err != nil {
		return stack.Target{}, fmt.Errorf("read state machine %s: %w", machine, err)
	}
	if out.Type == types.StateMachineTypeExpress {
		return stack.Target{}, fmt.Errorf("state machine %s is Express, whose result cannot be asked for; make it Standard", machine)
	}
	tags := func(ctx context.Context) (map[string]string, error) { return p.machineTags(ctx, machine) }
	return stack.Target{Type: "AWS::StepFunctions::StateMachine", PhysicalID: machine, ARN: machine, Tags: tags}, nil
}

func (p *Performer) machineTags(ctx context.Context, machine string) (map[string]string, error) {
	out, err := p.machines.ListTagsForResource(ctx, &sfn.ListTagsForResourceInput{ResourceArn: &machine})
	if err != nil {
		return nil, fmt.Errorf("read the tags of state machine %s: %w", machine, err)
	}
	tags := map[string]string{}
	for _, tag := range out.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags, nil
}

func (s Step) executionName() string { return "stackhand-" + s.ID }

func (s Step) executionARN() string {
	return execution.ARN(s.Action.StateMachine.ARN, s.executionName())
}

func (p *Performer) advanceExecution(ctx context.Context, s Step) (Progress, error) {
	switch {
	case s.Stop != NoStop:
		// This does not depend on s.Execution, because a StartExecution that failed may have taken effect.
		return p.stopExecution(ctx, s.executionARN(), ErrStopped)
	case s.Execution == "":
		return p.startExecution(ctx, s)
	}
	out, err := p.machines.DescribeExecution(ctx, &sfn.DescribeExecutionInput{ExecutionArn: &s.Execution, IncludedData: types.IncludedDataMetadataOnly})
	// DescribeExecution is eventually consistent, so it may not show a new execution yet.
	running := awserr.Is(err, "ExecutionDoesNotExist") || err == nil && out.Status == types.ExecutionStatusRunning
	switch {
	case running && p.overdue(s):
		late := fmt.Errorf("execution %s was stopped after %s; if it only needs longer, raise TimeoutSeconds", s.Execution, s.allowed())
		return p.stopExecution(ctx, s.Execution, late)
	case running:
		return waiting(s.Deadline, "execution %s", s.executionName())
	case err != nil:
		return Progress{}, fmt.Errorf("look at execution %s: %w", s.Execution, err)
	case out.Status != types.ExecutionStatusSucceeded:
		return p.executionFailed(ctx, s.Execution, out.Status)
	}
	return ended(nil)
}

func (p *Performer) startExecution(ctx context.Context, s Step) (Progress, error) {
	machine := s.Action.StateMachine
	input, err := s.document(machine.Input.Raw())
	if err != nil {
		return ended(err)
	}
	_, err = p.machines.StartExecution(ctx, &sfn.StartExecutionInput{StateMachineArn: &machine.ARN, Name: new(s.executionName()), Input: new(string(input))})
	if err != nil && !awserr.Is(err, "ExecutionAlreadyExists") {
		return Progress{}, fmt.Errorf("start state machine %s: %w", machine.ARN, err)
	}
	s.Execution = s.executionARN()
	return waiting(s.Deadline, "execution %s", s.executionName())
}

// executionFailed adds the error and its cause if it can. A machine may encrypt them with a key that is not ours.
func (p *Performer) executionFailed(ctx context.Context, executionARN string, status types.ExecutionStatus) (Progress, error) {
	reason := string(status)
	out, err := p.machines.DescribeExecution(ctx, &sfn.DescribeExecutionInput{ExecutionArn: &executionARN, IncludedData: types.IncludedDataAllData})
	if awserr.Retryable(err) {
		return Progress{}, fmt.Errorf("read the error of execution %s: %w", executionARN, err)
	}
	if err == nil {
		reason += " " + aws.ToString(out.Error) + " " + aws.ToString(out.Cause)
	}
	return ended(fmt.Errorf("execution %s ended as %s", executionARN, strings.TrimSpace(reason)))
}

func (p *Performer) stopExecution(ctx context.Context, executionARN string, failure error) (Progress, error) {
	_, err := p.machines.StopExecution(ctx, &sfn.StopExecutionInput{ExecutionArn: &executionARN, Cause: new("Stopped by Stackhand")})
	if err != nil && !awserr.Is(err, "ExecutionDoesNotExist") {
		return Progress{}, fmt.Errorf("stop execution %s: %w", executionARN, err)
	}
	return ended(failure)
}
