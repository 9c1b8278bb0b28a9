// Package watchdog takes over from a function or an execution that died. On a schedule it is also the reconciler, which
// comes back to whatever no event told it of.
package watchdog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	lambdaapi "github.com/aws/aws-sdk-go-v2/service/lambda"

	"stackhand/internal/engine/edgesweep"
	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/hint"
	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/retention"
	"stackhand/internal/engine/retryqueue"
	"stackhand/internal/engine/stoppedtask"
	"stackhand/internal/platform/schedule"
	"stackhand/internal/platform/settings"
	"stackhand/internal/platform/text"
)

// event is any of the things that the watchdog hears of.
type event struct {
	// From Lambda, as a provider's failure destination.
	retryqueue.Failure

	// From the operation machine, when its provider keeps failing.
	Execution string          `json:"execution"`
	State     json.RawMessage `json:"state"`

	// From EventBridge, about an execution, a stack, a task or a build.
	Source string `json:"source"`
	Detail struct {
		ExecutionARN string           `json:"executionArn"`
		Status       execution.Status `json:"status"`
		Input        string           `json:"input"`
		StackID      string           `json:"stack-id"`
	} `json:"detail"`
}

var errUnknownEvent = errors.New("the event is not from a failure destination, or from one of Stackhand's rules")

type watchdog struct {
	settings.Settings
	engine      *operation.Engine
	retries     *retryqueue.Queue
	deadLetters *retryqueue.Queue
	functions   *lambdaapi.Client
	// recordingTimeout is set once an attempt to record a request has timed out in this invocation.
	recordingTimeout error
	// expiryFailure is set once an attempt to mark a stack for expiry has failed in this invocation.
	expiryFailure error
}

// New returns the watchdog function's handler.
func New(cfg aws.Config, s settings.Settings) lambda.Handler {
	w := watchdog{
		Settings:    s,
		engine:      operation.New(cfg, s),
		retries:     retryqueue.Open(cfg, s.Getenv("STACKHAND_RETRY_QUEUE")),
		deadLetters: retryqueue.Open(cfg, s.Getenv("STACKHAND_DEAD_LETTER_QUEUE")),
		functions:   lambdaapi.NewFromConfig(cfg),
	}
	w.engine.BeforeUnmadeDelete = w.requestEdgeSweep
	return lambda.NewHandler(func(ctx context.Context, payload json.RawMessage) error {
		invocation := w
		return invocation.handle(ctx, payload)
	})
}

func (w *watchdog) handle(ctx context.Context, payload json.RawMessage) error {
	var e event
	if err := json.Unmarshal(payload, &e); err != nil {
		return fmt.Errorf("%w: %w", errUnknownEvent, err)
	}
	switch {
	case w.Offline:
		return errors.New(settings.OfflineAdvice)
	case e.Function() != "":
		// Only a message in the retry queue is trusted to say what the stack was doing.
		e.Rollback = nil
		e.Expire = ""
		return w.functionFailed(ctx, e.Failure)
	case e.Source == "stackhand.operation":
		return w.stepFailed(ctx, e)
	case e.Source == "aws.states":
		return w.executionEnded(ctx, e)
	case e.Source == "aws.cloudformation":
		return w.stackDeleted(ctx, e.Detail.StackID)
	case e.Source == "aws.ecs" || e.Source == "aws.codebuild":
		w.takeHint(ctx, payload)
		return w.saveStoppedTask(ctx, payload)
	case e.Source == schedule.Source:
		w.reconcile(ctx, payload)
		return nil
	}
	return errUnknownEvent
}

// stepFailed fails an operation whose provider keeps crashing, and resumes one whose provider could not be invoked.
func (w *watchdog) stepFailed(ctx context.Context, e event) error {
	var state struct{ Died execution.Raised }
	_ = json.Unmarshal(e.State, &state) // the engine ignores a state that it cannot read
	if execution.OutcomeOfError(state.Died.Error, "").Status != execution.CallFailed {
		return w.engine.ResumeExecution(ctx, string(e.State))
	}
	var raised struct{ ErrorMessage string }
	_ = json.Unmarshal([]byte(state.Died.Cause), &raised) // only a function's own error is JSON
	reason := fmt.Sprintf("kept failing with %s in execution %s", state.Died.Error, e.Execution)
	if raised.ErrorMessage != "" {
		reason += ": " + text.Reason(strings.TrimSpace(raised.ErrorMessage), 1000)
	}
	return w.engine.FailExecution(ctx, string(e.State), func(function string) string {
		return fmt.Sprintf("Stackhand's function %s %s. See its log, then deploy again", function, reason)
	})
}

// executionEnded fails the operation only if a person stopped its execution. If its provider is the cause, the next
// execution reports that.
func (w *watchdog) executionEnded(ctx context.Context, e event) error {
	if e.Detail.Status != execution.Aborted {
		return w.engine.ResumeExecution(ctx, e.Detail.Input)
	}
	return w.engine.FailExecution(ctx, e.Detail.Input, func(string) string { return operation.AbortedReason(e.Detail.ExecutionARN) })
}

// takeHint never fails, because polling covers for an event that is lost.
func (w *watchdog) takeHint(ctx context.Context, payload []byte) {
	h, ok := hint.Parse(payload)
	if !ok {
		return
	}
	var err error
	if h.Ended {
		err = w.engine.Wake(ctx, h.ARN)
	} else {
		err = h.RecordArrival(ctx, w.engine.Store, w.Clock.Now())
	}
	if err != nil {
		w.Log.Warn("an event was dropped", "subject", h.ARN, "error", operation.Explain(err))
	}
}

// saveStoppedTask fails if the ledger is down, so that the event waits in the retry queue.
func (w *watchdog) saveStoppedTask(ctx context.Context, payload []byte) error {
	task, ok := stoppedtask.Parse(payload)
	if !ok {
		return nil
	}
	return task.Save(ctx, w.engine.Store, w.Clock.Now())
}

// requestEdgeSweep does what the edgecleanup function would, for a Delete that may never get to it.
func (w *watchdog) requestEdgeSweep(ctx context.Context, function, stackID string) error {
	if function != w.Name+"-edgecleanup" {
		return nil
	}
	return edgesweep.Start(ctx, w.engine.Store, stackID, w.Clock.Now())
}

func (w *watchdog) stackDeleted(ctx context.Context, stackID string) error {
	if stackID == "" {
		return fmt.Errorf("%w: the stack event has no stack-id", errUnknownEvent)
	}
	store := w.engine.Store
	items, err := store.List(ctx, stackID, "")
	if err != nil || len(items) == 0 {
		return err
	}
	if err = retention.Mark(ctx, store, stackID, w.Clock.Now()); err != nil {
		return err
	}
	return retention.Sweep(ctx, store, w.engine.Stacks, stackID, w.Clock.Now())
}
