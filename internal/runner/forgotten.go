package runner

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"stackhand/internal/engine/stoppedtask"
)

// eventDelay is how long the event of a task's end is waited for, once ECS may have forgotten the task. The outage that
// hid the task may have held the event up too, in Lambda's queue or in the retry queue.
const eventDelay = 15 * time.Minute

// recall returns the run's current task as the event of its end described it, or nil if no such event has been saved.
func (r *Runner) recall(ctx context.Context, run *TaskRun) (*types.Task, error) {
	saved, err := stoppedtask.List(ctx, r.store, run.startedBy())
	for _, t := range saved {
		if t.ARN == run.ARN || run.ARN == "" && !run.failedToStart(t.ARN) {
			return asDescribed(t), nil
		}
	}
	return nil, err
}

// delayedEventError marks the run as held up by an outage. A plain wait would use up the time of the next migration.
type delayedEventError struct{}

func (delayedEventError) Error() string {
	return "the event of the task's end may be in the retry queue, which could not be drained"
}

func (delayedEventError) RetryableError() bool { return true }

// giveUp ends a run with an unknown result. While the event of the task's end may be stuck in the retry queue, it returns
// a retryable error instead, because a migration whose result is unknown runs again.
func (r *Runner) giveUp(ctx context.Context, failure error) (Progress, error) {
	delayed, err := stoppedtask.LastDelay(ctx, r.store)
	if err != nil {
		return Progress{}, err
	}
	if r.clock.Now().Sub(delayed) < eventDelay {
		return Progress{}, delayedEventError{}
	}
	return unknown(failure)
}

func asDescribed(t stoppedtask.Task) *types.Task {
	task := &types.Task{
		TaskArn: &t.ARN, LastStatus: &t.LastStatus, StopCode: types.TaskStopCode(t.StopCode), StoppedReason: &t.StoppedReason,
		StartedAt: t.StartedAt, ExecutionStoppedAt: t.ExecutionStoppedAt, StoppedAt: t.StoppedAt,
	}
	for _, c := range t.Containers {
		task.Containers = append(task.Containers, types.Container{Name: &c.Name, ExitCode: c.ExitCode, Reason: &c.Reason})
	}
	return task
}
