package watchdog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	lambdaapi "github.com/aws/aws-sdk-go-v2/service/lambda"

	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/retention"
	"stackhand/internal/engine/retryqueue"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/clock"
	"stackhand/internal/platform/schedule"
	"stackhand/internal/platform/telemetry"
	"stackhand/internal/platform/text"
)

const (
	// A message raises an alarm after alarmAfter, which is longer than most outages.
	alarmAfter = 2 * time.Hour
	// hideFor outlasts one run of the reconciler, so that the run sees each message once.
	hideFor = 30 * time.Second
	// redeliveryTimeout keeps one function that hangs from using up the run.
	redeliveryTimeout = 5 * time.Second
	expiryTimeout     = 2500 * time.Millisecond
	// batchSize and batchBytes bound the messages that are held in memory to be put in order.
	batchSize  = 200
	batchBytes = 8 << 20
)

// functionFailed deals with an event that a function failed on for good. What cannot be dealt with yet is queued.
func (w *watchdog) functionFailed(ctx context.Context, f retryqueue.Failure) error {
	_, isRequest := operation.ParseRequest(f.RequestPayload)
	source := sourceOf(f)
	fromRule := source == "aws.states" || source == "aws.cloudformation"
	switch {
	case source == schedule.Source:
		return nil // the schedule sends another
	case source == "aws.ecs" || source == "aws.codebuild":
		return nil // polling covers for it
	case isRequest && w.isOneOf(providers, f.Function()):
		if w.retry(ctx, f) == nil {
			return nil
		}
	case fromRule && w.isOneOf(ruleTargets, f.Function()):
	default:
		// Anyone who may invoke a provider can make it fail on a payload. In the queue, that would hold up real requests.
		w.Log.Warn("a failed event was dropped, because neither CloudFormation nor a rule sends it to that function", "function", f.Function())
		return nil
	}
	return w.retries.Send(ctx, f)
}

func sourceOf(f retryqueue.Failure) string {
	var e event
	_ = json.Unmarshal(f.RequestPayload, &e) // an event that is not EventBridge's has no source
	return e.Source
}

// retry makes one more attempt at a failed event.
func (w *watchdog) retry(ctx context.Context, f retryqueue.Failure) error {
	request, isRequest := operation.ParseRequest(f.RequestPayload)
	switch {
	case f.Expire != "":
		return w.retryExpiry(ctx, f.Expire)
	case f.Function() == "":
		return errUnknownEvent
	case sourceOf(f) == schedule.Source:
		return nil
	case f.Function() == w.Function:
		return w.handle(ctx, f.RequestPayload)
	case isRequest && !w.isOneOf(providers, f.Function()):
		return errUnknownEvent
	case isRequest && f.Rollback != nil:
		return w.engine.FinishRollback(ctx, f.Function(), request, *f.Rollback)
	case isRequest:
		return w.retryRequest(ctx, f, request)
	default:
		return w.redeliver(ctx, f)
	}
}

// retryRequest records a request. While that fails, it waits for as long as CloudFormation does.
func (w *watchdog) retryRequest(ctx context.Context, f retryqueue.Failure, request operation.Request) error {
	lastChance := !w.nextRun().Before(request.TimesOut(w.Clock.Now()))
	if lastChance && w.recordingTimeout != nil {
		// A run has time to wait for only a few more timeouts, and every request like this one needs its reply now.
		return w.engine.ReplyUnrecorded(ctx, f.Function(), request, w.recordingTimeout)
	}
	err := w.engine.RescueRequest(ctx, f.Function(), request)
	unrecorded, ok := errors.AsType[*operation.UnrecordedError](err)
	if !ok {
		return err
	}
	if errors.Is(unrecorded.Cause, context.DeadlineExceeded) {
		w.recordingTimeout = unrecorded.Cause
	}
	if awserr.Retryable(unrecorded.Cause) && w.nextRun().Before(unrecorded.TimesOut) {
		return err
	}
	return w.engine.ReplyUnrecorded(ctx, f.Function(), request, unrecorded.Cause)
}

// retryExpiry spends little of the run on a ledger that hangs, because requests may be waiting in a later batch.
func (w *watchdog) retryExpiry(ctx context.Context, stackID string) error {
	if w.expiryFailure == nil {
		ctx, cancel := clock.WithTimeout(ctx, w.Clock, expiryTimeout)
		defer cancel()
		w.expiryFailure = retention.Mark(ctx, w.engine.Store, stackID, w.Clock.Now())
	}
	return w.expiryFailure
}

// redeliver invokes the function and waits for it, so that the event stays in the queue until it has been handled.
func (w *watchdog) redeliver(ctx context.Context, f retryqueue.Failure) error {
	ctx, cancel := clock.WithTimeout(ctx, w.Clock, redeliveryTimeout)
	defer cancel()
	out, err := w.functions.Invoke(ctx, &lambdaapi.InvokeInput{FunctionName: new(f.Function()), Payload: f.RequestPayload})
	if err != nil {
		return err
	}
	if out.FunctionError != nil {
		return fmt.Errorf("function %s failed again: %s", f.Function(), text.Reason(string(out.Payload), 500))
	}
	return nil
}

// drainRetryQueue retries each message once, for as long as the context lasts.
func (w *watchdog) drainRetryQueue(ctx context.Context) error {
	var errs []error
	for ctx.Err() == nil {
		messages, err := w.receiveBatch(ctx)
		errs = append(errs, err)
		for _, m := range mostUrgentFirst(messages, w.Clock.Now()) {
			if ctx.Err() != nil {
				break
			}
			errs = append(errs, w.retryMessage(ctx, m))
		}
		if !batchFull(messages) {
			break
		}
	}
	return errors.Join(errs...)
}

// receiveBatch reads until the batch is full or the queue is empty. After an error it returns what it has.
func (w *watchdog) receiveBatch(ctx context.Context) ([]retryqueue.Message, error) {
	var batch []retryqueue.Message
	for !batchFull(batch) {
		messages, err := w.retries.Receive(ctx, hideFor)
		if err != nil || len(messages) == 0 {
			return batch, err
		}
		batch = append(batch, messages...)
	}
	return batch, nil
}

func batchFull(batch []retryqueue.Message) bool {
	size := 0
	for _, m := range batch {
		size += len(m.RequestPayload)
	}
	return len(batch) >= batchSize || size >= batchBytes
}

// mostUrgentFirst puts the requests that wait for a reply first, in the order in which they time out. In an outage each
// message can take seconds, so a run gets to only a few.
func mostUrgentFirst(messages []retryqueue.Message, now time.Time) []retryqueue.Message {
	var requests, others []retryqueue.Message
	timesOut := map[string]time.Time{}
	for _, m := range messages {
		request, isRequest := operation.ParseRequest(m.RequestPayload)
		if isRequest && m.Rollback == nil {
			timesOut[m.ID] = request.TimesOut(now)
			requests = append(requests, m)
		} else {
			others = append(others, m)
		}
	}
	slices.SortStableFunc(requests, func(a, b retryqueue.Message) int { return timesOut[a.ID].Compare(timesOut[b.ID]) })
	return append(requests, others...)
}

func (w *watchdog) retryMessage(ctx context.Context, m retryqueue.Message) error {
	cause := w.retry(ctx, m.Failure)
	age := w.Clock.Now().Sub(m.Sent)
	log := w.Log.With("function", m.Function(), "message", m.ID)
	switch {
	case cause == nil:
		return w.retries.Delete(ctx, m)
	case errors.Is(cause, errUnknownEvent) || age > retryqueue.KeepFor:
		log.Error("an event is moved to the dead-letter queue", "error", operation.Explain(cause))
		if err := w.deadLetters.Forward(ctx, m); err != nil {
			return err
		}
		return w.retries.Delete(ctx, m)
	case age > alarmAfter:
		telemetry.Alarm(log, w.Clock.Now(), operation.WorkUnfinished, "an event has waited in the retry queue for hours: "+operation.Explain(cause))
	default:
		log.Warn("an event stays in the retry queue", "error", operation.Explain(cause))
	}
	return nil
}
