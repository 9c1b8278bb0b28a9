// Package handler serves a custom resource of any type with the user's own functions, under the contract of the AWS
// CDK's provider framework. OnEvent is called at most once for a request, and IsComplete until the work is done.
package handler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/settings"
	"stackhand/internal/platform/telemetry"
	"stackhand/internal/resource/handler/spec"
	"stackhand/internal/runner"
	runnerspec "stackhand/internal/runner/spec"
)

// New returns the handler function's handler.
func New(cfg aws.Config, s settings.Settings) lambda.Handler {
	engine := operation.New(cfg, s)
	functions := runner.New(cfg, s, engine.Store)
	engine.CallLocally = functions.Call
	step := func(ctx context.Context, op *Operation) (operation.Result, error) {
		return job{Operation: op, runner: functions}.step(ctx)
	}
	return engine.Serve(engine.Continuations(), operation.Definition[spec.Properties, state, memory]{Name: operation.AnyType, Step: step})
}

// Operation is one request for a resource that handlers serve.
type Operation = operation.Operation[spec.Properties, state, memory]

// state is the progress of one request. Its fields are set in order: prepare, call OnEvent, call IsComplete.
type state struct {
	OnEvent *function `json:"onEvent,omitempty"`
	// IsComplete is nil if there is nothing to wait for.
	IsComplete *function `json:"isComplete,omitempty"`
	// ChainDeadline is the end of the resource's chain of continuations, if it needs one.
	ChainDeadline time.Time `json:"chainDeadline,omitzero"`
	// Before is the Memory as the request found it.
	Before memory `json:"before,omitzero"`

	// Calling is true from asking for a call until its outcome has been dealt with.
	Calling bool `json:"calling,omitempty"`
	// Lost is true once the alarm has been raised for a call of OnEvent whose result is unknown.
	Lost bool `json:"lost,omitempty"`
	// Began is when the call of OnEvent that returned was made.
	Began time.Time `json:"began,omitzero"`
	// Result is nil until OnEvent has returned. It then holds what IsComplete is given besides the request.
	Result result `json:"result,omitzero"`

	NextCall time.Time `json:"nextCall,omitzero"`
	// Failures counts the calls of IsComplete in a row that failed.
	Failures int `json:"failures,omitempty"`
	// Superseded is when a newer request was first found waiting for this one.
	Superseded time.Time `json:"superseded,omitzero"`
}

type function struct {
	Name     string        `json:"name"`
	Timeout  time.Duration `json:"timeout"`
	LogGroup string        `json:"logGroup"`
	Gone     bool          `json:"gone,omitempty"`
}

// memory is what is kept of one physical resource.
type memory struct {
	// Handlers were the last to be called. They serve a Delete whose own properties are invalid.
	Handlers spec.Handlers `json:"handlers,omitzero"`
	// Settled is the digest of the id and the properties with which they last succeeded, unless they were called since.
	Settled string `json:"settled,omitempty"`
}

// job is one step of a request.
type job struct {
	*Operation
	runner *runner.Runner
}

func (j job) step(ctx context.Context) (operation.Result, error) {
	switch {
	case j.State.Calling && j.State.Result == nil:
		return j.onEventEnded(ctx)
	case j.State.Calling:
		return j.isCompleteEnded(ctx)
	case j.State.Result != nil:
		return j.callIsComplete()
	case j.Stopping != "":
		return operation.Done(nil), nil
	case j.State.OnEvent == nil:
		return j.begin(ctx)
	default:
		return j.callOnEvent()
	}
}

func (j job) handlers() spec.Handlers {
	if j.Props.Stackhand.OnEvent == "" {
		return j.Memory.Handlers
	}
	return j.Props.Stackhand
}

// begin checks all that can be checked before the handlers have done anything.
func (j job) begin(ctx context.Context) (operation.Result, error) {
	deleting := j.Request == cfn.RequestDelete
	switch {
	case deleting && j.ChosenID == "":
		// The Create ended without a result from OnEvent.
		return operation.Done(nil), nil
	case j.reversesNothing():
		return operation.Done(nil), nil
	case j.handlers().OnEvent == "":
		return operation.Failed(errors.New("the Stackhand property is invalid, and no earlier one is on record")), nil
	}
	err := j.prepare(ctx)
	_, notOwned := errors.AsType[*stack.NotOwnedError](err)
	switch {
	case isGone(err) && deleting:
		return j.deleteWithout("OnEvent", j.handlers().OnEvent), nil
	case isGone(err) || notOwned:
		return operation.Failed(err), nil
	case err != nil:
		return operation.Result{}, err
	}
	return j.callOnEvent()
}

// reversesNothing reports whether this is the rollback of an Update that left the resource as it was. OnEvent would take
// it for a change, and might replace a resource that is in use.
func (j job) reversesNothing() bool {
	rollingBack := j.Request == cfn.RequestUpdate && j.StackInfo.Phase == stack.Rollback
	return rollingBack && len(j.Previous) > 0 && j.Memory.Settled == j.settledAs(j.ChosenID)
}

// prepare sets State.OnEvent only if all of it succeeds.
func (j job) prepare(ctx context.Context) error {
	handlers := j.handlers()
	onEvent, err := j.lookUp(ctx, handlers.OnEvent)
	if err != nil {
		return err
	}
	if handlers.IsComplete != "" {
		j.State.IsComplete, err = j.lookUp(ctx, handlers.IsComplete)
	}
	// The Delete is still worth starting, though nothing can confirm it.
	if isGone(err) && j.Request == cfn.RequestDelete {
		j.State.IsComplete = &function{Name: handlers.IsComplete, Gone: true}
	} else if err != nil {
		return err
	}
	j.State.ChainDeadline, err = j.ChainDeadline(ctx, spec.Need(handlers.TimeoutSeconds))
	if err != nil {
		return err
	}
	j.State.Before = j.Memory
	j.State.OnEvent = onEvent
	return nil
}

// lookUp describes a function, and checks that the stack may have it invoked.
func (j job) lookUp(ctx context.Context, name string) (*function, error) {
	described, timeout, err := j.runner.DescribeFunction(ctx, runnerspec.Function{FunctionName: name})
	if err != nil {
		return nil, err
	}
	if err = j.Authorize(ctx, described.Target); err != nil {
		return nil, err
	}
	return &function{Name: name, Timeout: timeout, LogGroup: described.LogGroup}, nil
}

func isGone(err error) bool { return awserr.Is(err, "ResourceNotFoundException") }

// wasGone reports whether a call failed because its function does not exist. Such a function has no tags, so under a
// TargetTag the call is denied.
func (j job) wasGone(ctx context.Context, name string, outcome execution.Outcome) bool {
	if !outcome.Denied() {
		return outcome.FunctionGone()
	}
	_, _, err := j.runner.DescribeFunction(ctx, runnerspec.Function{FunctionName: name})
	return isGone(err)
}

// deleteWithout lets a Delete succeed although one of its handlers is gone. Failing would only jam the stack.
func (j job) deleteWithout(role, name string) operation.Result {
	j.alarm("%s, function %s, does not exist any more, so the Delete succeeded without it. Check whether %q was left behind", role, name, j.ChosenID)
	return operation.Done(nil)
}

func (j job) alarm(format string, args ...any) {
	telemetry.Alarm(j.Log, j.Now(), operation.WorkUnfinished, fmt.Sprintf(format, args...))
}
