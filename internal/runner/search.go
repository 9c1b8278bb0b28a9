package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"stackhand/internal/platform/awserr"
)

// stoppedTaskRetention is how long ECS is sure to show a task that has stopped.
const stoppedTaskRetention = time.Hour

// search finds out whether a RunTask call whose response was lost started a task. Unlike a replay, it cannot start one.
//
// ECS may hide a new task for five minutes, and forgets a stopped one after an hour. So a look that finds nothing shows
// only that no task started between those two times. The search ends once such looks cover every RunTask call.
func (r *Runner) search(ctx context.Context, cluster string, run *TaskRun) (Progress, error) {
	now := r.clock.Now()
	if run.Searching.IsZero() {
		run.Searching = now
	}
	taskARN, sawAll, err := r.find(ctx, cluster, run)
	if awserr.Is(err, "ClusterNotFoundException") {
		sawAll = true
	} else if err != nil {
		return Progress{}, fmt.Errorf("look for the task started by %s: %w", run.startedBy(), err)
	}
	if taskARN == "" {
		ended, err := r.recall(ctx, run)
		if err != nil {
			return Progress{}, err
		}
		if ended != nil {
			taskARN = aws.ToString(ended.TaskArn)
		}
	}
	if taskARN != "" {
		return run.found(taskARN)
	}
	if now.Sub(run.Requested) > stoppedTaskRetention && now.Sub(run.NoneBefore) > stoppedTaskRetention {
		return r.awaitEvent(ctx, run, now)
	}
	if sawAll {
		run.NoneBefore = now.Add(-missingFor)
	}
	switch {
	case run.NoneBefore.Before(run.Searching):
		return waiting("ECS to show whether a task was started")
	case run.wanted(now) && run.Searching.Sub(run.Requested) > tokenLife:
		return run.retryWithNewToken("RunTask kept failing", now)
	}
	return notStarted(errors.New("the task was not started: " + cmp.Or(run.Refusal, "the run was called off or out of time")))
}

// awaitEvent is for a task that ECS may have forgotten.
func (r *Runner) awaitEvent(ctx context.Context, run *TaskRun, now time.Time) (Progress, error) {
	if run.countMissing(now) < eventDelay {
		return waiting("an event to show whether a task was started")
	}
	return r.giveUp(ctx, fmt.Errorf("ECS no longer shows whether the task started by %s ran. %s", run.startedBy(), checkItsWork))
}

// find lists running and stopped tasks separately. ListTasks allows no other filter beside startedBy, and by default
// it leaves out stopped tasks. SawAll is false if ECS listed a task that it would not describe, which may be the run's.
func (r *Runner) find(ctx context.Context, cluster string, run *TaskRun) (taskARN string, sawAll bool, err error) {
	running, err := r.ecs.ListTasks(ctx, &ecs.ListTasksInput{Cluster: &cluster, StartedBy: new(run.startedBy())})
	if err != nil {
		return "", false, err
	}
	if current := slices.DeleteFunc(running.TaskArns, run.failedToStart); len(current) > 0 {
		return current[0], true, nil
	}
	sawAll = true
	family, _, _ := strings.Cut(path.Base(run.Container.Definition), ":")
	pages := ecs.NewListTasksPaginator(r.ecs, &ecs.ListTasksInput{Cluster: &cluster, Family: &family, DesiredStatus: types.DesiredStatusStopped})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return "", false, err
		}
		candidates := slices.DeleteFunc(page.TaskArns, run.failedToStart)
		if len(candidates) == 0 {
			continue
		}
		described, err := r.ecs.DescribeTasks(ctx, &ecs.DescribeTasksInput{Cluster: &cluster, Tasks: candidates})
		if err != nil {
			return "", false, err
		}
		for _, task := range described.Tasks {
			if aws.ToString(task.StartedBy) == run.startedBy() {
				return aws.ToString(task.TaskArn), true, nil
			}
		}
		sawAll = sawAll && len(described.Failures) == 0
	}
	return "", sawAll, nil
}

func (run *TaskRun) failedToStart(taskARN string) bool {
	return slices.Contains(run.FailedStarts, taskARN)
}
