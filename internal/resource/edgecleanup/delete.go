package edgecleanup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/backoff"
	"stackhand/internal/platform/clock"
	"stackhand/internal/platform/telemetry"
)

const (
	overdueAfter = 14 * 24 * time.Hour
	// aliasWait is how long an alias may take to leave a version, as in a gradual deployment, before it counts as using it.
	aliasWait = 24 * time.Hour
	// replyMargin keeps the longest WaitSeconds clear of the engine's deadline, where the Delete would fail.
	replyMargin = 30 * time.Second
	// attemptTime bounds an attempt, so that a call which hangs cannot use up that margin.
	attemptTime = 15 * time.Second
)

var polling = backoff.Polling{Min: 15 * time.Second, Max: time.Hour}

// state is the progress of a Delete.
type state struct {
	Begun bool `json:"begun,omitempty"`
	// VersionOnly is set once a stack is found to use the function. This operation then never deletes the function.
	VersionOnly bool `json:"versionOnly,omitempty"`
	// StableSince is when the stack was first seen at rest.
	StableSince time.Time `json:"stableSince,omitzero"`
	// Waiting is what the latest attempt ran into.
	Waiting     string    `json:"waiting,omitempty"`
	NextAttempt time.Time `json:"nextAttempt,omitzero"`
	// Unused is true once no distribution has been found to use what is to be deleted.
	Unused bool `json:"unused,omitempty"`
	// ReplyNow is true once the stack gains nothing by waiting. The deletion goes on in the background.
	ReplyNow bool `json:"release,omitempty"`
	// FunctionGone leaves only the log groups. Regions is where those are still to be deleted, once listed.
	FunctionGone bool     `json:"functionGone,omitempty"`
	Regions      []string `json:"regions,omitempty"`
}

func (j job) delete(ctx context.Context) (operation.Result, error) {
	if !j.State.Begun {
		if err := j.begin(ctx); err != nil || j.Memory.VersionARN == "" {
			return operation.Done(nil), err
		}
	}
	j.version, _ = parseVersion(j.Memory.VersionARN)
	if j.State.ReplyNow && !j.Replied {
		return operation.Again("%s", j.State.Waiting).After(0).Replying(nil), nil
	}
	if j.Now().Before(j.State.NextAttempt) {
		return j.wait(), nil
	}
	deadline := j.Now().Add(attemptTime)
	if !j.Replied {
		deadline = clock.Earliest(deadline, j.Deadline.Add(-time.Second))
	}
	ctx, cancel := j.clock.WithDeadline(ctx, deadline)
	defer cancel()
	return j.resultOf(j.attempt(ctx))
}

func (j job) begin(ctx context.Context) error {
	// A Create that was cancelled early has recorded nothing, but its retained function still has to go.
	if j.Memory.VersionARN == "" && j.Props.FunctionVersionARN != "" {
		if err := j.authorizeLate(ctx); err != nil {
			return err
		}
	}
	var adopted bool
	j.version, adopted = parseVersion(j.Memory.VersionARN)
	if !adopted {
		return nil
	}
	// The stack's end is the last chance to find what an earlier deployment left, and its events may be lost.
	if j.StackInfo.Ending() {
		if err := j.requestSweep(ctx, j.Stack); err != nil {
			return err
		}
	}
	if err := j.deleteClaim(ctx); err != nil {
		return err
	}
	j.State = state{Begun: true, ReplyNow: !j.StackInfo.Ending() || j.Props.WaitSeconds == 0, Waiting: "the deletion of " + j.arn + " to begin"}
	return j.Save(ctx)
}

// authorizeLate authorizes in a Delete. It leaves Memory empty if there is nothing that the Delete may remove.
func (j job) authorizeLate(ctx context.Context) error {
	// A rollback stops listing what its deployment created, so the stack may own more than authorize can see. The sweep
	// finds that in the stack's events.
	if err := j.sweepFamily(ctx, j.Props.FunctionVersionARN); err != nil {
		return err
	}
	err := j.authorize(ctx)
	_, notOwned := errors.AsType[*stack.NotOwnedError](err)
	_, missing := errors.AsType[noSuchTargetError](err)
	if notOwned || missing {
		j.Log.Info("there is nothing to delete: " + operation.Explain(err))
		return nil
	}
	return err
}

// resultOf turns an attempt into the step's result. An attempt returns what it is waiting for, or "" when done.
func (j job) resultOf(waiting string, err error) (operation.Result, error) {
	switch {
	case awserr.Retryable(err):
		waiting = "AWS to respond about " + j.arn + " (" + operation.Explain(err) + ")"
	case err != nil:
		return operation.Failed(err), nil
	case waiting == "":
		return operation.Done(nil), nil
	}
	if waiting != j.State.Waiting {
		j.Log.Info("waiting for " + waiting)
	}
	elapsed := j.Now().Sub(j.Started)
	if elapsed >= overdueAfter {
		telemetry.Alarm(j.Log, j.Now(), EdgeDeletionOverdue, "gave up after 14 days of waiting for "+waiting+". Finish the deletion by hand. "+
			"Stackhand assumes that CloudFront removes replicas without the function's execution role (replicas-need-role)")
		return operation.Done(nil), nil
	}
	j.State.Waiting = waiting
	// The interval is a twentieth of the wait so far, so that a teardown notices soon after the replicas go.
	j.State.NextAttempt = j.Now().Add(polling.Interval(elapsed / 2))
	return j.wait(), nil
}

func (j job) wait() operation.Result {
	again := operation.Again("%s", j.State.Waiting).After(j.State.NextAttempt.Sub(j.Now()))
	replyAt := clock.Earliest(j.Started.Add(time.Duration(j.Props.WaitSeconds)*time.Second), j.Deadline.Add(-replyMargin))
	if j.State.ReplyNow || !j.Now().Before(replyAt) {
		return again.Replying(nil)
	}
	return again.By(replyAt)
}

func (j job) attempt(ctx context.Context) (waiting string, err error) {
	if j.State.FunctionGone {
		return j.deleteLogGroups(ctx)
	}
	what, err := j.decideExtent(ctx)
	switch {
	case err != nil:
		return "", err
	case what == undecided:
		j.State.ReplyNow = true
		return "the stack to finish updating, to see whether it still has " + j.arn, nil
	case what == nothing:
		j.Log.Info(j.arn + " is kept, because a stack may still be using it")
		return "", nil
	}
	j.State.VersionOnly = what == versionOnly
	// Read the function last, to leave the least time for a new function to take its name before the deletion.
	live, err := j.readFunction(ctx, j.version)
	if err != nil {
		return "", err
	}
	if live.exists && !j.Memory.matches(live) {
		j.Log.Info("function " + j.function + " is kept, because it is not the one that had version " + j.number)
		return "", nil
	}
	return j.remove(ctx, live)
}

func (j job) remove(ctx context.Context, live liveFunction) (waiting string, err error) {
	target := j.functionARN
	if j.State.VersionOnly {
		target = j.arn
	}
	if live.exists {
		err = j.deleteFunction(ctx, target)
	}
	switch {
	case isReplicaError(err):
		return j.explainReplicas(ctx, target), nil
	case isAliasConflict(err) && j.Now().Sub(j.Started) >= aliasWait:
		j.Log.Warn(target + " is kept, because an alias points at it. It will go with its function")
		return "", nil
	case awserr.Is(err, "ResourceConflictException"):
		j.State.ReplyNow = true
		return "a conflict on " + target + " to end (" + awserr.Message(err) + ")", nil
	case err != nil && !isNotFound(err):
		return "", fmt.Errorf("delete %s: %w", target, err)
	}
	j.Log.Info(target + " is deleted")
	if j.State.VersionOnly || !j.Props.DeleteLogGroups {
		return "", nil
	}
	j.warnOfCustomLogGroup(live)
	j.State.FunctionGone = true
	return j.deleteLogGroups(ctx)
}

// deleteFunction looks again after a denial. A function that is gone has no tags, so under a TargetTag the repeat of a
// deletion is denied.
func (j job) deleteFunction(ctx context.Context, target string) error {
	_, err := j.lambda.DeleteFunction(ctx, &lambda.DeleteFunctionInput{FunctionName: &target})
	if !awserr.Denied(err) {
		return err
	}
	if live, readErr := j.readFunction(ctx, j.version); readErr != nil || !live.exists {
		return readErr
	}
	return err
}

// isAliasConflict reports whether Lambda refused to delete a version because an alias points at it.
func isAliasConflict(err error) bool {
	return awserr.Is(err, "ResourceConflictException") && strings.Contains(strings.ToLower(awserr.Message(err)), "alias")
}

// isReplicaError matches on the text, because Lambda uses the same code for any invalid parameter.
// https://github.com/hashicorp/terraform-provider-aws/issues/1721
func isReplicaError(err error) bool {
	return awserr.Is(err, "InvalidParameterValueException") && strings.Contains(awserr.Message(err), "because it is a replicated function")
}
