package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/backoff"
	"stackhand/internal/platform/targettag"
	"stackhand/internal/runner/spec"
)

// tokenLife is how long ECS is sure to honour a client token, less a margin. A later replay could start a second task.
// https://docs.aws.amazon.com/AmazonECS/latest/developerguide/ECS_Idempotency.html
const tokenLife = 55 * time.Minute

var startBackoff = backoff.Exponential{First: 4 * time.Second, Max: 32 * time.Second}

// TaskRun is the saved state of one run of a Task. Fill in the first five fields, and keep it between steps.
type TaskRun struct {
	// ID is unique to the run, and at most 56 letters, digits and hyphens.
	ID        string    `json:"id"`
	Container Container `json:"container"`
	// Variables are added to the Task's Environment.
	Variables   map[string]string `json:"variables,omitempty"`
	Deadline    time.Time         `json:"deadline"`
	IncludeLogs bool              `json:"includeLogs,omitempty"`

	// Attempt is part of the client token. It goes up after each refusal, because the same token would replay the refusal.
	Attempt int       `json:"attempt,omitempty"`
	Refusal string    `json:"refusal,omitempty"`
	RetryAt time.Time `json:"retryAt,omitzero"`
	// TransientErrors counts RunTask's transient errors. FailedStarts holds the ARNs of tasks that never started.
	TransientErrors int      `json:"transientErrors,omitempty"`
	FailedStarts    []string `json:"failedStarts,omitempty"`
	// Requested is saved just before RunTask is called. While it is set, a task may exist.
	Requested time.Time `json:"requested,omitzero"`
	ARN       string    `json:"arn,omitempty"`
	// Tag is saved with Requested, so that a replay is the same request even if the install's TargetTag has changed.
	Tag targettag.Tag `json:"tag,omitzero"`
	// Searching is when the run stopped replaying RunTask and began to look for the task with ListTasks.
	Searching time.Time `json:"searching,omitzero"`
	// NoneBefore is how far the search has come: no task was started before then.
	NoneBefore time.Time `json:"noneBefore,omitzero"`
	// CalledOff prevents a task from starting. A task that has started is still polled until it stops.
	CalledOff bool `json:"calledOff,omitempty"`
	// LastSeen is when DescribeTasks last showed the task, and MissingSince when it began to report the task as missing.
	LastSeen     time.Time `json:"lastSeen,omitzero"`
	MissingSince time.Time `json:"missingSince,omitzero"`
	// LastMissing is when ECS last did not show the task. After an outage, MissingSince is moved on by its length.
	LastMissing time.Time `json:"lastMissing,omitzero"`
	// ExitedFirst is true if the container was seen to have exited before anything else stopped the task.
	ExitedFirst bool `json:"exitedFirst,omitempty"`
	// InterruptedBy is the sidecar that was seen to have exited while the container was still running.
	InterruptedBy string `json:"interruptedBy,omitempty"`
	// MayRestart is true once the container has run for its RestartAfter.
	MayRestart bool `json:"mayRestart,omitempty"`
	StopSent   bool `json:"stopSent,omitempty"`
}

// MayExist reports whether a task has been asked for. Until then, the run can simply be dropped.
func (run *TaskRun) MayExist() bool { return !run.Requested.IsZero() }

// Advance takes a run one step further, and calls save before each side effect. An error leaves the run as it stands,
// to be advanced again. The Task must be the same on every call.
func (r *Runner) Advance(ctx context.Context, t spec.Task, run *TaskRun, save func(context.Context) error) (Progress, error) {
	if run.ARN != "" {
		return r.pollTask(ctx, t.Cluster, run, save)
	}
	now := r.clock.Now()
	switch {
	case run.MayExist() && !run.mayReplay(now):
		return r.search(ctx, t.Cluster, run)
	case run.CalledOff:
		return notStarted(ErrCalledOff)
	case !now.Before(run.Deadline) && lackOfCapacity(run.Refusal):
		return notStarted(fmt.Errorf("ECS had no capacity for the task in %d attempts: %s. Add subnets in other zones, or deploy again later", run.Attempt, run.Refusal))
	case !now.Before(run.Deadline) && run.Refusal != "":
		return notStarted(fmt.Errorf("time ran out before ECS would start the task: %s", run.Refusal))
	case !now.Before(run.Deadline):
		return notStarted(errors.New("time ran out before ECS would start the task; deploy again, or allow it longer"))
	case now.Before(run.RetryAt):
		return run.waitingToRetry()
	case run.MayExist():
		return r.start(ctx, t, run, true)
	}
	run.Requested = now
	run.Tag = r.tag
	if err := save(ctx); err != nil {
		return Progress{}, err
	}
	return r.start(ctx, t, run, false)
}

func (run *TaskRun) wanted(now time.Time) bool { return !run.CalledOff && now.Before(run.Deadline) }

// mayReplay reports whether RunTask may be called again with the same token. A replay starts the task if the first
// call did not, so it is only safe while the task is still wanted.
func (run *TaskRun) mayReplay(now time.Time) bool {
	return run.wanted(now) && run.Searching.IsZero() && now.Sub(run.Requested) <= tokenLife
}

func (run *TaskRun) startedBy() string { return "stackhand/" + run.ID }

// start calls RunTask. After a crash it is called again, and the same client token returns the first call's result.
// An error on a replay does not prove that the first call failed. SDK retries are off, because they would be replays
// that this code cannot see.
func (r *Runner) start(ctx context.Context, t spec.Task, run *TaskRun, replay bool) (Progress, error) {
	out, err := r.ecs.RunTask(ctx, runTaskInput(t, run), func(o *ecs.Options) { o.Retryer = aws.NopRetryer{} })
	if err != nil {
		return r.startFailed(ctx, t.Cluster, run, replay, err)
	}
	if len(out.Tasks) > 0 {
		return run.found(aws.ToString(out.Tasks[0].TaskArn))
	}
	if len(out.Failures) == 0 {
		return notStarted(errors.New("ECS started no task and gave no reason"))
	}
	refusal := strings.TrimSpace(aws.ToString(out.Failures[0].Reason) + " " + aws.ToString(out.Failures[0].Detail))
	if !lackOfCapacity(refusal) {
		return notStarted(fmt.Errorf("ECS could not place a task of %s in cluster %s: %s", run.Container.Definition, t.Cluster, refusal))
	}
	return run.retryWithNewToken(refusal, r.clock.Now())
}

// startFailed handles an error from RunTask.
func (r *Runner) startFailed(ctx context.Context, cluster string, run *TaskRun, replay bool, err error) (Progress, error) {
	if awserr.Retryable(err) {
		if !replay && awserr.Is(err, "ThrottlingException") {
			run.Requested = time.Time{}
		}
		return Progress{}, fmt.Errorf("start the task: %w", err)
	}
	refusal := awserr.Explain(err)
	retry := lackOfCapacity(awserr.Message(err))
	if transient(awserr.Message(err)) && run.TransientErrors < transientErrorRetries {
		run.TransientErrors++
		retry = true
	}
	switch {
	case retry && replay: // the first call may have started a task, so the token has to stay the same
		run.Refusal = refusal
		run.RetryAt = r.clock.Now().Add(startBackoff.Delay(run.Attempt + run.TransientErrors))
		return run.waitingToRetry()
	case retry:
		return run.retryWithNewToken(refusal, r.clock.Now())
	case replay:
		run.Refusal = refusal
		return r.search(ctx, cluster, run)
	}
	return notStarted(fmt.Errorf("start a task of %s: %w", run.Container.Definition, err))
}

func (run *TaskRun) found(taskARN string) (Progress, error) {
	run.ARN = taskARN
	return waiting("task " + run.taskID())
}

// retryWithNewToken may only be called when the current token is known to have started no work.
func (run *TaskRun) retryWithNewToken(refusal string, now time.Time) (Progress, error) {
	run.Attempt++
	run.Refusal = refusal
	run.RetryAt = now.Add(startBackoff.Delay(run.Attempt))
	run.Requested = time.Time{}
	run.Searching = time.Time{}
	run.NoneBefore = time.Time{}
	run.ARN = ""
	run.LastSeen = time.Time{}
	return run.waitingToRetry()
}

func (run *TaskRun) waitingToRetry() (Progress, error) {
	what := "ECS to start the task"
	if lackOfCapacity(run.Refusal) {
		what = "ECS to have capacity"
	}
	return Progress{Waiting: what + " (" + run.Refusal + ")", NextPoll: run.RetryAt}, nil
}

// runTaskInput must give the same request in every release: ECS refuses a client token with other parameters.
func runTaskInput(t spec.Task, run *TaskRun) *ecs.RunTaskInput {
	override := types.ContainerOverride{Name: &run.Container.Name, Command: t.Command}
	environment := map[string]string{}
	maps.Copy(environment, t.Environment)
	maps.Copy(environment, run.Variables)
	for _, name := range slices.Sorted(maps.Keys(environment)) {
		override.Environment = append(override.Environment, types.KeyValuePair{Name: &name, Value: new(environment[name])})
	}
	in := &ecs.RunTaskInput{
		Cluster: &t.Cluster, TaskDefinition: &run.Container.Definition,
		ClientToken: new(run.ID + "-" + strconv.Itoa(run.Attempt)), StartedBy: new(run.startedBy()),
		Overrides: &types.TaskOverride{ContainerOverrides: []types.ContainerOverride{override}},
	}
	for _, c := range t.CapacityProviderStrategy {
		item := types.CapacityProviderStrategyItem{CapacityProvider: &c.CapacityProvider, Weight: c.Weight, Base: c.Base}
		in.CapacityProviderStrategy = append(in.CapacityProviderStrategy, item)
	}
	if len(in.CapacityProviderStrategy) == 0 {
		in.LaunchType = cmp.Or(types.LaunchType(t.LaunchType), types.LaunchTypeFargate)
	}
	if run.Tag.IsSet() {
		in.Tags = []types.Tag{{Key: &run.Tag.Key, Value: &run.Tag.Value}}
	}
	if t.PlatformVersion != "" {
		in.PlatformVersion = &t.PlatformVersion
	}
	if len(t.Subnets) > 0 {
		network := &types.AwsVpcConfiguration{Subnets: t.Subnets, SecurityGroups: t.SecurityGroups, AssignPublicIp: types.AssignPublicIpDisabled}
		if t.AssignPublicIP {
			network.AssignPublicIp = types.AssignPublicIpEnabled
		}
		in.NetworkConfiguration = &types.NetworkConfiguration{AwsvpcConfiguration: network}
	}
	return in
}
