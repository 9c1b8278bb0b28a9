// Package operation is the engine under every custom resource. A resource gives it typed properties and one step
// function. The engine records each request as an operation, steps it, hands long waits to the operation state machine,
// and sends CloudFormation one reply in time.
//
// Start reading at state.go and transition.go. store.go saves a transition, loop.go chooses the next one, and
// scheduler.go does the waiting in between.
package operation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/retryqueue"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/clock"
	"stackhand/internal/platform/settings"
	"stackhand/internal/platform/telemetry"
	"stackhand/internal/platform/text"
)

// The engine's metrics. template.yaml has an alarm on each but the last. A success is only logged: its metric would
// cost more than the rest of a quick operation.
const (
	ReplyLost          telemetry.Metric = "ReplyLost"
	RollbackUnfinished telemetry.Metric = "RollbackUnfinished"
	WorkUnfinished     telemetry.Metric = "WorkUnfinished"
	RepliedFailed      telemetry.Metric = "RepliedFailed"
)

const (
	// callTimeout bounds each of the engine's own calls, so that one that hangs leaves time to reply.
	callTimeout = 2500 * time.Millisecond
	// closingTime is kept back from every step, to save its result and then reply or hand over.
	closingTime = 8 * time.Second
	// assumedTimeout stands in for an invocation's deadline where the context has none.
	assumedTimeout = 30 * time.Second
)

// Engine serves custom resource types. It is a lambda.Handler.
type Engine struct {
	// Store is the ledger, for resources that keep records of their own.
	Store  ledger.Store
	Stacks *stack.Reader
	// CallLocally makes a Call in local mode, where there is no state machine to do it.
	CallLocally func(context.Context, execution.Call) execution.Outcome
	// BeforeUnmadeDelete, if set, is called for a Delete whose Create never succeeded, because no step may run for that
	// Delete. Function is the provider that the Delete was sent to. It can be called more than once.
	BeforeUnmadeDelete func(ctx context.Context, function, stackID string) error

	settings  settings.Settings
	clock     clock.Clock
	http      aws.HTTPClient
	scheduler scheduler
	retries   *retryqueue.Queue
	types     catalog
	verify    verifyMode
}

// New returns an engine that serves no type yet. That is enough to supervise the operations of every function.
func New(cfg aws.Config, s settings.Settings) *Engine {
	store := ledger.Open(cfg, s.Table)
	e := &Engine{Store: store, Stacks: stack.NewReader(cfg, store), settings: s, clock: s.Clock, http: cfg.HTTPClient}
	e.verify = verifyModeOf(s)
	e.types.withoutAttributes = strings.Fields(s.Getenv("STACKHAND_TYPES_WITHOUT_ATTRIBUTES"))
	e.retries = retryqueue.Open(cfg, s.Getenv("STACKHAND_RETRY_QUEUE"))
	if s.Local {
		e.scheduler = inline{}
	} else {
		e.scheduler = stepFunctions{execution.NewMachine(cfg, s.OperationMachine)}
	}
	return e
}

// Serve adds resource types.
func (e *Engine) Serve(types ...Type) *Engine {
	e.types.served = append(e.types.served, types...)
	return e
}

// Invoke handles a request from CloudFormation, or a step of the operation machine.
func (e *Engine) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	var event struct {
		Request
		machineState
	}
	if err := json.Unmarshal(payload, &event); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			err = fmt.Errorf("%s cannot be a JSON %s", cmp.Or(strings.TrimPrefix(wrong.Field, "Request."), "it"), wrong.Value)
		}
		return nil, fmt.Errorf("the event is not a CloudFormation custom resource request: %w", err)
	}
	switch {
	case event.Operation.ID != "":
		next, err := e.handleStep(ctx, event.machineState)
		if err != nil {
			return nil, err
		}
		return json.Marshal(next)
	case event.RequestType != "":
		document, err := e.handleRequest(ctx, event.Request)
		if err != nil || document == nil || !e.settings.Local {
			return []byte("null"), err
		}
		return document.Encode(), nil
	}
	return nil, errors.New("the event is not a CloudFormation custom resource request: it has no RequestType")
}

// invocationEnd is when Lambda will stop this invocation.
func (e *Engine) invocationEnd(ctx context.Context) time.Time {
	if deadline, ok := ctx.Deadline(); ok {
		return deadline
	}
	return e.clock.Now().Add(assumedTimeout)
}

// timeForStep reports whether the invocation can fit another step in.
func (e *Engine) timeForStep(ctx context.Context) bool {
	return e.invocationEnd(ctx).Sub(e.clock.Now()) > closingTime+callTimeout
}

// withCallTimeout bounds one of the engine's own calls.
func (e *Engine) withCallTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return clock.WithTimeout(ctx, e.clock, callTimeout)
}

func (e *Engine) describeStack(ctx context.Context, stackID string) (stack.Info, error) {
	ctx, cancel := e.withCallTimeout(ctx)
	defer cancel()
	return e.Stacks.Describe(ctx, stackID)
}

// Explain words an error for a stack event, with its secrets masked.
func Explain(err error) string {
	explanation := text.Redact(awserr.Explain(err))
	switch {
	case awserr.Denied(err) && strings.Contains(awserr.Message(err), "iam:PassRole"):
		return explanation + ". Check Stackhand's PassRoleArns and PermissionsBoundary parameters"
	case awserr.Denied(err):
		return explanation + ". Check Stackhand's PermissionsBoundary parameter, any service control policy, and any policy on the target"
	}
	return explanation
}
