package watchdog

import (
	"context"
	"errors"
	"strings"
	"time"

	lambdaapi "github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/retention"
	"stackhand/internal/engine/stoppedtask"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/clock"
	"stackhand/internal/platform/schedule"
	"stackhand/internal/platform/telemetry"
)

// scheduleSlack allows for a run that starts a minute late or has to be retried, and for the time that it takes to get
// to a request.
const scheduleSlack = 90 * time.Second

// nextRun is the latest time by which the reconciler should have come back.
func (w *watchdog) nextRun() time.Time { return w.Clock.Now().Add(schedule.Interval + scheduleSlack) }

// reconcile gives each job a share of the function's 30 seconds, so that one whose service hangs cannot starve the
// others. What a job does not get to is left for the next run.
func (w *watchdog) reconcile(ctx context.Context, scheduled []byte) {
	ctx, cancel := clock.WithTimeout(ctx, w.Clock, 29*time.Second)
	defer cancel()
	w.runJob(ctx, "invoke the other reconcilers", 3*time.Second, func(ctx context.Context) error {
		return w.passOn(ctx, scheduled)
	})
	drained := false
	w.runJob(ctx, "drain the retry queue", 13*time.Second, func(ctx context.Context) error {
		err := w.drainRetryQueue(ctx)
		drained = err == nil && ctx.Err() == nil
		return err
	})
	interrupted := w.restartStalled(ctx)
	w.runJob(ctx, "expire the records of deleted stacks", 4*time.Second, func(ctx context.Context) error {
		return retention.Reconcile(ctx, w.engine.Store, w.engine.Stacks, w.Clock.Now())
	})
	// This may be the last run before a request times out, so one call that hangs must not cost its reply.
	if interrupted {
		w.restartStalled(ctx)
	}
	if !drained {
		w.runJob(ctx, "record that events are delayed", 3*time.Second, func(ctx context.Context) error {
			return stoppedtask.RecordDelay(ctx, w.engine.Store, w.Clock.Now())
		})
	}
}

func (w *watchdog) restartStalled(ctx context.Context) (interrupted bool) {
	return w.runJob(ctx, "restart stalled operations", 9*time.Second, func(ctx context.Context) error {
		return w.engine.Reconcile(ctx, w.nextRun())
	})
}

// passOn gives the scheduled event to each feature that has unfinished records, so that an idle install does not pay
// for invoking them all.
func (w *watchdog) passOn(ctx context.Context, scheduled []byte) error {
	var errs []error
	for entry := range strings.FieldsSeq(w.Getenv("STACKHAND_RECONCILERS")) {
		prefix, function, _ := strings.Cut(entry, "=")
		unfinished, err := w.engine.Store.Running(ctx, prefix)
		if len(unfinished) > 0 {
			_, err = w.functions.Invoke(ctx, &lambdaapi.InvokeInput{FunctionName: &function, InvocationType: types.InvocationTypeEvent, Payload: scheduled})
		}
		// The feature may have been switched off since it wrote the record.
		if !awserr.Is(err, "ResourceNotFoundException") {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// runJob returns true if the job met an error that may pass.
func (w *watchdog) runJob(ctx context.Context, name string, limit time.Duration, job func(context.Context) error) (interrupted bool) {
	ctx, cancel := clock.WithTimeout(ctx, w.Clock, limit)
	defer cancel()
	err := job(ctx)
	switch {
	case err == nil:
	case awserr.Retryable(err):
		w.Log.Warn("the reconciler will try again to "+name, "error", operation.Explain(err))
	default:
		telemetry.Alarm(w.Log, w.Clock.Now(), operation.WorkUnfinished, "the reconciler cannot "+name+": "+operation.Explain(err))
	}
	return awserr.Retryable(err)
}
