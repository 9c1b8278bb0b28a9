package runner

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"stackhand/internal/platform/awserr"
)

// missingFor is how long DescribeTasks may report a new task as missing.
// https://docs.aws.amazon.com/AmazonECS/latest/APIReference/API_RunTask.html
const missingFor = 5 * time.Minute

// longestPollGap is the longest normal time between two polls. A longer gap counts as an outage.
const longestPollGap = 2 * time.Minute

func (run *TaskRun) taskID() string { return path.Base(run.ARN) }

// describe returns nil if ECS does not show the task.
func (r *Runner) describe(ctx context.Context, cluster, arn string) (*types.Task, error) {
	out, err := r.ecs.DescribeTasks(ctx, &ecs.DescribeTasksInput{Cluster: &cluster, Tasks: []string{arn}})
	if awserr.Is(err, "ClusterNotFoundException") || err == nil && len(out.Tasks) == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look at task %s: %w", arn, err)
	}
	return &out.Tasks[0], nil
}

func stopped(task *types.Task) bool {
	return slices.Contains([]string{"STOPPED", "DELETED"}, aws.ToString(task.LastStatus))
}

// Running reports whether ECS shows the task, and not as stopped.
func (r *Runner) Running(ctx context.Context, cluster, arn string) (bool, error) {
	task, err := r.describe(ctx, cluster, arn)
	return task != nil && !stopped(task), err
}

func (r *Runner) pollTask(ctx context.Context, cluster string, run *TaskRun, save func(context.Context) error) (Progress, error) {
	task, err := r.describe(ctx, cluster, run.ARN)
	if task == nil && err == nil {
		task, err = r.recall(ctx, run)
	}
	if err != nil {
		return Progress{}, err
	}
	now := r.clock.Now()
	if task == nil {
		return r.missing(ctx, run, now)
	}
	run.observe(task, now)
	if stopped(task) {
		return r.judge(ctx, run, task)
	}
	progress := Progress{Waiting: fmt.Sprintf("task %s (%s)", run.taskID(), aws.ToString(task.LastStatus))}
	exited := containerNamed(task, run.Container.Name).ExitCode != nil
	switch {
	case run.StopSent:
		progress.Waiting = "task " + run.taskID() + " to stop"
	case exited && !run.Container.Essential && task.StopCode == "":
		// ECS would keep the task running. Save first: once it is stopped, nothing shows that the container exited first.
		if err = save(ctx); err != nil {
			return Progress{}, err
		}
		err = r.stop(ctx, cluster, run, "its container "+run.Container.Name+" has exited")
	case exited:
	case !now.Before(run.Deadline):
		progress.Waiting = "task " + run.taskID() + " to stop"
		err = r.stop(ctx, cluster, run, "it ran out of time")
		progress.Failure = r.withLogs(ctx, run.Log(), run.IncludeLogs, ranOutOfTime("task "+run.taskID(), run.Deadline.Sub(run.Requested)))
	case run.MayRestart:
		err = r.stop(ctx, cluster, run, "its restart policy would run it again")
	case run.Container.RestartAfter > 0 && task.StartedAt != nil:
		progress.NextPoll = task.StartedAt.Add(run.Container.RestartAfter)
	}
	return progress, err
}

// countMissing notes that ECS does not show the task, and returns for how long it has been waited for. An outage
// between two looks hardly counts, because it may have held up the task's event too.
func (run *TaskRun) countMissing(now time.Time) time.Duration {
	if run.MissingSince.IsZero() || run.LastMissing.IsZero() {
		run.MissingSince = now
	} else if excess := now.Sub(run.LastMissing) - longestPollGap; excess > 0 {
		run.MissingSince = run.MissingSince.Add(excess)
	}
	run.LastMissing = now
	return now.Sub(run.MissingSince)
}

func (r *Runner) missing(ctx context.Context, run *TaskRun, now time.Time) (Progress, error) {
	// A task that has never been shown is most likely running, so it is waited for while there is time.
	limit := missingFor
	switch {
	case run.LastSeen.IsZero() && now.Before(run.Deadline):
		limit = stoppedTaskRetention
	case now.Sub(run.Requested) > stoppedTaskRetention:
		limit = eventDelay
	}
	if run.countMissing(now) > limit {
		return r.giveUp(ctx, fmt.Errorf("ECS no longer shows task %s, so its result is unknown. %s", run.taskID(), checkItsWork))
	}
	return waiting("ECS to show task " + run.taskID())
}

// observe notes the order in which containers exit, because the record of a stopped task does not give it.
func (run *TaskRun) observe(task *types.Task, now time.Time) {
	run.LastSeen = now
	run.MissingSince = time.Time{}
	run.LastMissing = time.Time{}
	if run.ExitedFirst {
		return
	}
	if run.Container.RestartAfter > 0 && task.StartedAt != nil {
		end := cmp.Or(task.ExecutionStoppedAt, task.StoppedAt, &now)
		run.MayRestart = end.Sub(*task.StartedAt) >= run.Container.RestartAfter
	}
	if stopped(task) {
		return
	}
	exited := func(name string) bool { return containerNamed(task, name).ExitCode != nil }
	sidecar := slices.IndexFunc(run.Container.Sidecars, exited)
	byItself := task.StopCode == "" || task.StopCode == types.TaskStopCodeEssentialContainerExited && run.Container.Essential
	switch {
	case exited(run.Container.Name):
		run.ExitedFirst = sidecar < 0 && byItself
	case sidecar >= 0:
		run.InterruptedBy = run.Container.Sidecars[sidecar]
	}
}

func (r *Runner) stop(ctx context.Context, cluster string, run *TaskRun, why string) error {
	_, err := r.ecs.StopTask(ctx, &ecs.StopTaskInput{Cluster: &cluster, Task: &run.ARN, Reason: new("Stopped by Stackhand: " + why)})
	if awserr.Denied(err) {
		err = r.unlessStopping(ctx, cluster, run.ARN, err)
	}
	if err != nil {
		return fmt.Errorf("stop task %s: %w", run.taskID(), err)
	}
	run.StopSent = true
	return nil
}

// unlessStopping drops the denial of a StopTask that was not needed. StopTask deletes a task's tags, so under a
// TargetTag a second one is denied: https://docs.aws.amazon.com/AmazonECS/latest/APIReference/API_StopTask.html
func (r *Runner) unlessStopping(ctx context.Context, cluster, arn string, denial error) error {
	task, err := r.describe(ctx, cluster, arn)
	if err == nil && task != nil && aws.ToString(task.DesiredStatus) != "STOPPED" {
		return denial
	}
	return err
}

func containerNamed(task *types.Task, name string) types.Container {
	if i := slices.IndexFunc(task.Containers, func(c types.Container) bool { return aws.ToString(c.Name) == name }); i >= 0 {
		return task.Containers[i]
	}
	return types.Container{}
}
