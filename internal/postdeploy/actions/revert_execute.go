package actions

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/postdeploy/revert"
	"stackhand/internal/postdeploy/runs"
)

// executeRevert cannot overwrite a deployment that starts after it has read the stack, because that deployment makes
// the change set obsolete.
func (j *job) executeRevert(ctx context.Context) (instruction, error) {
	changeSet, err := j.reverter.Describe(ctx, j.run.StackID, j.Revert.ID)
	if err != nil {
		return instruction{}, err
	}
	if changeSet.WasExecuted() {
		return j.revertExecuted()
	}
	view, err := j.checkStack(ctx)
	switch {
	case err != nil:
		return instruction{}, err
	case j.showsRevert(view.Stack):
		// An earlier step executed the change set, and someone has deleted it since.
		return j.revertExecuted()
	case j.blocked(view):
		return j.stopOrWait(view)
	case changeSet.State != revert.Ready || !view.deployment().Same(j.Revert.Over):
		return j.planAgain(ctx)
	}
	if err = j.markRevert(ctx); err != nil {
		return instruction{}, err
	}
	err = j.reverter.Execute(ctx, changeSet, j.Revert.Request)
	switch {
	case err == nil:
		return j.revertExecuted()
	case awserr.Is(err, "InvalidChangeSetStatus", "TokenAlreadyExistsException", "ChangeSetNotFound") && !j.changeSetOverdue():
		return j.poll(j.Revert.At, "change set %s to show its status", j.Revert.Name), nil
	}
	return j.revertFailed(ctx, view, err)
}

func (j *job) revertExecuted() (instruction, error) {
	j.Revert.Executed = true
	return j.enter(runs.Settling)
}

func (j *job) showsRevert(described types.Stack) bool {
	return aws.ToString(described.ChangeSetId) == j.Revert.ID && !stack.DeploymentOf(described).Same(j.Revert.Over)
}

// markRevert tells the providers that the coming update is a rollback, and the notification function that it gets no run.
func (j *job) markRevert(ctx context.Context) error {
	if !j.Revert.Marked {
		j.Revert.Marked = true
		j.Revert.At = j.now()
		if err := j.save(ctx); err != nil {
			return err
		}
	}
	mark, err := j.newMark(ctx)
	if err != nil {
		return err
	}
	_, err = ledger.Update(ctx, j.store, stack.RevertKey(j.run.StackID), func(r *ledger.Record[stack.Revert]) error {
		if r.Value.ChangeSetID == j.Revert.ID {
			return ledger.ErrUnchanged
		}
		r.Value = mark
		return nil
	})
	if err != nil {
		return err
	}
	_, err = j.updateStack(ctx, j.run.StackID, func(record *runs.Stack) {
		record.Revert = runs.Revert{ChangeSetID: j.Revert.ID}
		if j.run.Rollback != nil && j.isLatest(*record) {
			record.Latest = j.Rollback.Opening
		}
	})
	return err
}

// newMark gives ReversesFrom a time after the start of the baseline's deployment, and before the start of any later one.
func (j *job) newMark(ctx context.Context) (stack.Revert, error) {
	baseline, err := runs.Get(ctx, j.store, j.run.StackID, j.Revert.Baseline)
	if errors.Is(err, runs.ErrNoSuchRun) {
		// Its record has expired. In a rollback, the deployments since then may be as old.
		started, err := runs.TimeOf(j.Revert.Baseline)
		return stack.Revert{ChangeSetID: j.Revert.ID, ReversesFrom: started.Add(time.Second)}, err
	}
	return stack.Revert{ChangeSetID: j.Revert.ID, ReversesFrom: baseline.Deployment.Started.Add(time.Millisecond), StableAt: baseline.Started}, err
}

// collectWarnings adds to the verdict what the providers have said that they do not bring back.
func (j *job) collectWarnings(ctx context.Context) error {
	mark, err := ledger.Load[stack.Revert](ctx, j.store, stack.RevertKey(j.run.StackID))
	if err != nil || mark.Value.ChangeSetID != j.Revert.ID {
		return err
	}
	for _, warning := range slices.Sorted(maps.Values(mark.Value.Warnings)) {
		if !slices.Contains(j.run.Warnings, warning) {
			j.run.Warnings = append(j.run.Warnings, warning)
		}
	}
	return nil
}

// unmarkRevert removes the providers' mark.
func (j *job) unmarkRevert(ctx context.Context) error {
	mark, err := ledger.Load[stack.Revert](ctx, j.store, stack.RevertKey(j.run.StackID))
	if err != nil || mark.Value.ChangeSetID != j.Revert.ID {
		return err
	}
	return mark.Delete(ctx, j.store)
}

// followRevert follows the revert to its end, even if the run has been told to stop.
func (j *job) followRevert(ctx context.Context) (instruction, error) {
	described, err := j.stacks.Get(ctx, j.run.StackID)
	if err != nil && !errors.Is(err, stack.ErrNotFound) {
		return instruction{}, err
	}
	deployment := stack.DeploymentOf(described)
	if j.Revert.Deployment == nil && j.showsRevert(described) {
		j.Revert.Deployment = &deployment
		_, err = j.updateStack(ctx, j.run.StackID, func(record *runs.Stack) { record.Revert.Deployment = &deployment })
		if err != nil {
			return instruction{}, err
		}
	}
	if j.Revert.Deployment == nil || !deployment.Same(*j.Revert.Deployment) {
		return j.followChangeSet(ctx, described)
	}
	if stack.PhaseOf(described.StackStatus) != stack.Idle {
		return j.waitForRevert(), nil
	}
	return instruction{}, j.concludeRevert(ctx, described.StackStatus == types.StackStatusUpdateComplete, described)
}

// followChangeSet is for a stack that does not show the revert: either the read is stale, or a newer deployment has begun.
func (j *job) followChangeSet(ctx context.Context, described types.Stack) (instruction, error) {
	stale := described.StackId != nil && !stack.DeploymentOf(described).Started.After(j.Revert.Over.Started)
	if stale && (j.Revert.Deployment != nil || !j.changeSetOverdue()) {
		return j.waitForRevert(), nil
	}
	changeSet, err := j.reverter.Describe(ctx, j.run.StackID, j.Revert.ID)
	switch {
	case err != nil:
		return instruction{}, err
	case changeSet.State == revert.Executing || changeSet.State == revert.Ready && !j.changeSetOverdue():
		return j.waitForRevert(), nil
	case changeSet.State == revert.Executed && j.Revert.Deployment == nil && hidesChangeSet(described):
		return j.waitForRevert(), nil
	case changeSet.State == revert.Gone && !stale:
		j.conclude(runs.Superseded, "a newer deployment began before the revert was seen to end")
	default:
		err = j.concludeRevert(ctx, changeSet.State == revert.Executed, described)
	}
	return instruction{}, err
}

// hidesChangeSet reports whether a read may be a stale one of the revert in progress, without its change set's id.
func hidesChangeSet(described types.Stack) bool {
	return stack.PhaseOf(described.StackStatus) != stack.Idle && described.ChangeSetId == nil
}

func (j *job) waitForRevert() instruction { return j.poll(j.Revert.At, "the stack to be reverted") }

func (j *job) concludeRevert(ctx context.Context, succeeded bool, described types.Stack) error {
	if succeeded {
		if err := j.collectWarnings(ctx); err != nil {
			return err
		}
		j.run.Warnings = append(j.run.Warnings, j.Revert.Retained...)
	}
	back := "the stack is back on the deployment of run " + j.Revert.Baseline
	switch {
	case !succeeded:
		status := strings.TrimSpace(string(described.StackStatus) + " " + aws.ToString(described.StackStatusReason))
		reason := "the revert did not complete, and the stack is " + status + ". See its events"
		if j.Revert.Flat {
			reason += ". If a nested template could not be read, the assumption nested-templates-read-by-caller may be wrong"
		}
		j.conclude(runs.RollbackFailed, reason)
	case j.UndoFailure != "":
		j.conclude(runs.RollbackFailed, back)
	default:
		j.conclude(runs.RolledBack, back)
	}
	return nil
}

// cleanUpRevert is the revert's part of closing a run.
func (j *job) cleanUpRevert(ctx context.Context) error {
	switch {
	case j.Revert.Name == "":
		return nil
	case j.Revert.Deployment == nil:
		return j.abandonChangeSet(ctx)
	}
	return j.unmarkRevert(ctx)
}

// abandonChangeSet removes every trace of a change set that the stack was never seen to execute.
func (j *job) abandonChangeSet(ctx context.Context) error {
	if j.Revert.Marked {
		_, err := j.updateStack(ctx, j.run.StackID, func(record *runs.Stack) {
			if record.Revert.ChangeSetID == j.Revert.ID {
				record.Revert = runs.Revert{}
			}
		})
		if err != nil {
			return err
		}
		if err = j.unmarkRevert(ctx); err != nil {
			return err
		}
	}
	return j.reverter.DeleteChangeSet(ctx, j.run.StackID, j.Revert.Name)
}
