package migration

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/clock"
	"stackhand/internal/resource/migration/spec"
	"stackhand/internal/runner"
)

const (
	// reportingTime ends a run just ahead of the engine's deadline, so that the failure names the task and its log.
	reportingTime = 3 * time.Second
	// shortestRun is the least time with which a migration is started after an outage.
	shortestRun = 5 * time.Minute
)

// plan computes the hash, and checks whether there is anything to run.
func (j job) plan(ctx context.Context) (operation.Result, error) {
	if err := j.recordAlreadyApplied(ctx); err != nil {
		return operation.Result{}, err
	}
	var described *runner.Work
	var err error
	hash := aws.ToString(j.Props.ContentHash)
	if hash == "" {
		described, err = j.describe(ctx)
		if err != nil {
			return operation.Result{}, err
		}
		hash = described.Digest
	}
	record, err := ledger.Load[Entry](ctx, j.store, j.series.key(hash))
	if err != nil {
		return operation.Result{}, err
	}
	if record.Value.Status == Applied {
		return j.skipForward(ctx, record.Value)
	}
	if described == nil {
		described, err = j.describe(ctx)
		if err != nil {
			return operation.Result{}, err
		}
	}
	if err = j.Authorize(ctx, described.Target); err != nil {
		return operation.Result{}, err
	}
	// Waiting here takes none of the run's own time, and holds no lock.
	if j.changedSinceRequest(described) && j.Now().Before(described.Modified.Add(stack.LongestLag)) {
		return j.holdFor(described), nil
	}
	if err = j.Extend(ctx, spec.Need(j.Props.TimeoutSeconds)); err != nil {
		return operation.Result{}, err
	}
	j.State.Hash = hash
	if err = j.Save(ctx); err != nil {
		return operation.Result{}, err
	}
	return j.begin(ctx)
}

// skipForward skips a hash in a deployment, and notes in the history that the resource relies on it. An earlier rollback
// may still be about to undo that hash, and a request under a new logical id does not stop it.
func (j job) skipForward(ctx context.Context, applied Entry) (operation.Result, error) {
	if j.Previous["ContentHash"] == applied.Hash || applied.Adopted || applied.Operation == j.ID {
		return j.skip(applied), nil
	}
	return operation.Done(attributes(applied.Hash, "Skipped", applied.RunID)), j.recordInherited(ctx, applied.Hash)
}

func (j job) skip(applied Entry) operation.Result {
	data := attributes(applied.Hash, "Skipped", applied.RunID)
	if j.mayAdopt() {
		return operation.Done(data) // it may have changed the history
	}
	return operation.Skipped(data)
}

func (j job) describe(ctx context.Context) (*runner.Work, error) {
	var described runner.Work
	var err error
	switch {
	case j.work.Task != nil:
		described, j.State.Container, err = j.runner.DescribeTask(ctx, *j.work.Task)
	case j.work.Build != nil:
		described, err = j.runner.DescribeBuild(ctx, *j.work.Build)
	default:
		described, j.State.FunctionTimeout, err = j.runner.DescribeFunction(ctx, *j.work.Function)
		j.State.FunctionLogs = described.LogGroup
	}
	return &described, err
}

// begin takes the lock, and starts the first run.
func (j job) begin(ctx context.Context) (operation.Result, error) {
	holder, err := j.acquire(ctx, j.Operation, j.series)
	if err != nil {
		return operation.Result{}, err
	}
	if holder != "" {
		return operation.Again("%s", holder), nil
	}
	if j.undoing() {
		return j.beginUndo(ctx)
	}
	entries, err := j.series.entries(ctx, j.store)
	if err != nil {
		return operation.Result{}, err
	}
	// Whoever held the lock may have run this very hash.
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Hash == j.State.Hash && e.Status == Applied }); i >= 0 {
		result, err := j.skipForward(ctx, entries[i])
		if err != nil {
			return operation.Result{}, err
		}
		return result, j.release(ctx, j.Operation, j.series)
	}
	deadline, err := j.runDeadline()
	if err != nil {
		return operation.Failed(err), j.cleanUp(ctx)
	}
	j.State.Previous = latestApplied(entries)
	if err = j.saveUndoPlan(ctx); err != nil {
		return operation.Result{}, err
	}
	if err = j.recordStart(ctx, entries); err != nil {
		return operation.Result{}, err
	}
	j.State.RunDeadline = deadline
	return j.startRun(ctx)
}

// runDeadline refuses to start with too little time: stopping a migration half way is worse than not starting it.
// Time that an outage took does not count against the half that it needs, even if the outage held up another migration.
func (j job) runDeadline() (time.Time, error) {
	now := j.Now()
	allowance := j.Deadline.Sub(j.Started)
	last := j.Deadline.Add(-min(reportingTime, allowance/10))
	needed := min(j.work.Timeout, allowance/2)
	queued := j.Queued + j.State.LockWait.Total
	if last.Sub(j.Started)-queued < needed || last.Sub(now) < min(needed, shortestRun) {
		cause := "a delay in AWS"
		if queued > now.Sub(j.Started)/3 {
			cause = "waiting for an earlier one"
		}
		return last, fmt.Errorf("the migration was not started, because %s left too little of ServiceTimeout. Deploy again", cause)
	}
	return clock.Earliest(now.Add(j.work.Timeout), last), nil
}
