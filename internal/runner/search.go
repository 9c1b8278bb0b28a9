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

// searchFor allows for ECS's eventual consistency. A task that neither ListTasks nor an event has shown by then was
// never started.
const searchFor = time.Minute

// stoppedTaskRetention is how long ECS is sure to show a task that has stopped.
const stoppedTaskRetention = time.Hour

// search finds out whether a RunTask call whose response was lost started a task. Unlike a replay, it cannot start one.
func (r *Runner) search(ctx context.Context, cluster string, run *TaskRun) (Progress, error) {
	now := r.clock.Now()
	if run.Searching.IsZero() {
		run.Searching = now
	}
	taskARN, err := r.find(ctx, cluster, run)
	if err != nil && !awserr.Is(err, "ClusterNotFoundException") {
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
	switch {
	case taskARN != "":
		return run.found(taskARN)
	case now.Sub(run.Searching) < searchFor:
		return waiting("ECS to show whether a task was started")
	case now.Sub(run.Requested) > stoppedTaskRetention:
		return run.awaitEvent(now)
	case run.wanted(now) && run.Searching.Sub(run.Requested) > tokenLife:
		return run.retryWithNewToken("RunTask kept failing", now)
	}
	return notStarted(errors.New("the task was not started: " + cmp.Or(run.Refusal, "the run was called off or out of time")))
}

// awaitEvent is for a task that ECS may have forgotten.
func (run *TaskRun) awaitEvent(now time.Time) (Progress, error) {
	if run.countMissing(now) < eventDelay {
		return waiting("an event to show whether a task was started")
	}
	return unknown(fmt.Errorf("ECS no longer shows whether the task started by %s ran. %s", run.startedBy(), checkItsWork))
}

// find lists running and stopped tasks separately. ListTasks allows no other filter beside startedBy, and by default
// it leaves out stopped tasks.
func (r *Runner) find(ctx context.Context, cluster string, run *TaskRun) (string, error) {
	running, err := r.ecs.ListTasks(ctx, &ecs.ListTasksInput{Cluster: &cluster, StartedBy: new(run.startedBy())})
	if err != nil {
		return "", err
	}
	if current := slices.DeleteFunc(running.TaskArns, run.failedToStart); len(current) > 0 {
		return current[0], nil
	}
	family, _, _ := strings.Cut(path.Base(run.Container.Definition), ":")
	pages := ecs.NewListTasksPaginator(r.ecs, &ecs.ListTasksInput{Cluster: &cluster, Family: &family, DesiredStatus: types.DesiredStatusStopped})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil || len(page.TaskArns) == 0 {
			return "", err
		}
		described, err := r.ecs.DescribeTasks(ctx, &ecs.DescribeTasksInput{Cluster: &cluster, Tasks: page.TaskArns})
		if err != nil {
			return "", err
		}
		for _, task := range described.Tasks {
			if aws.ToString(task.StartedBy) == run.startedBy() && !run.failedToStart(aws.ToString(task.TaskArn)) {
				return aws.ToString(task.TaskArn), nil
			}
		}
	}
	return "", nil
}

func (run *TaskRun) failedToStart(taskARN string) bool {
	return slices.Contains(run.FailedStarts, taskARN)
}
