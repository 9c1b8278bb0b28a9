package actions

import (
	"cmp"
	"context"
	"slices"
	"time"

	"stackhand/internal/engine/stack"
	"stackhand/internal/postdeploy/revert"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/postdeploy/spec"
)

// snapshot records the deployment and its actions, and then waits until the stack's earlier runs have ended.
func (j *job) snapshot(ctx context.Context) (instruction, error) {
	view, err := j.checkStack(ctx)
	if err != nil {
		return instruction{}, err
	}
	if j.blocked(view) {
		return j.stopOrWait(view)
	}
	if j.run.Rollback != nil {
		return j.beginRollback(ctx, view)
	}
	if j.Plan == nil {
		if unfinished, err := j.rollbackUnfinished(ctx, view); unfinished || err != nil {
			return j.poll(j.run.Started, "a rollback to register the earlier actions again"), err
		}
		snapshot, err := j.capture(ctx, view)
		if err != nil {
			return instruction{}, err
		}
		if j.listMayLag(view, snapshot) {
			return j.poll(j.run.Started, "the stack to list each %s", spec.PostDeployType), nil
		}
		saved, err := j.saveSnapshot(ctx, view, snapshot)
		if err != nil || !saved {
			return j.waitForUpdate(), err
		}
	}
	open := view.record.Open
	if len(open) == 0 || open[0].RunID == j.run.ID {
		return j.enter(runs.Acting)
	}
	earlier, err := j.find(ctx, j.run.StackID, open[0].RunID)
	if earlier != nil {
		err = earlier.ensureDriven(ctx)
	}
	return j.poll(j.run.Started, "run %s to end", open[0].RunID), err
}

// retryQueueTime allows for the reconciler to take a request from the retry queue once the ledger is back.
const retryQueueTime = 15 * time.Minute

// rollbackUnfinished reports whether the registered actions may still be those of a deployment that was rolled back.
// In an outage, CloudFormation's rollback goes on before they are replaced.
func (j *job) rollbackUnfinished(ctx context.Context, view stackView) (bool, error) {
	if !runs.RolledBackUpdate(view.StackStatus) {
		return false, nil
	}
	running, err := j.engine.IsRunning(ctx, j.run.StackID, spec.PostDeployType)
	if err != nil || running {
		return true, err
	}
	for _, registration := range view.record.Registered {
		if registration.Deployed.After(j.run.Deployment.Started) {
			j.RollbackAwaited = cmp.Or(j.RollbackAwaited, j.now())
			return j.now().Sub(j.RollbackAwaited) < retryQueueTime, nil
		}
	}
	return false, nil
}

func (j *job) capture(ctx context.Context, view stackView) (revert.Snapshot, error) {
	snapshot, err := j.reverter.Capture(ctx, view.Stack)
	if err != nil {
		return revert.Snapshot{}, err
	}
	snapshot.CustomResources, err = j.reverter.CustomResources(ctx, j.run.StackID)
	return snapshot, err
}

// listMayLag reports whether a stale read may be why the stack does not list a resource that has registered.
func (j *job) listMayLag(view stackView, snapshot revert.Snapshot) bool {
	if len(view.record.RegisteredAmong(snapshot.CustomResources)) == len(view.record.Registered) {
		return false
	}
	j.ListAwaited = cmp.Or(j.ListAwaited, j.now())
	return j.now().Sub(j.ListAwaited) < stack.LongestLag
}

// saveSnapshot saves nothing, and returns false, if the stack changed while it was being read.
func (j *job) saveSnapshot(ctx context.Context, view stackView, snapshot revert.Snapshot) (bool, error) {
	plan, err := j.dueActions(ctx, view.record.RegisteredAmong(snapshot.CustomResources))
	if err != nil {
		return false, err
	}
	changed, err := j.changedSince(ctx, view)
	if changed || err != nil {
		return false, err
	}
	if len(plan) > 0 && runs.OperationOf(view.StackStatus) == "" {
		// The run is about to test whatever the stack rolled back to. If that deployment's notification is still to
		// come, it must not start a second run.
		_, err = j.updateStack(ctx, j.run.StackID, func(record *runs.Stack) {
			if started := view.deployment().Started; started.After(record.Noticed) {
				record.Noticed = started
			}
		})
		if err != nil {
			return false, err
		}
	}
	if err = runs.Watch(ctx, j.store, j.run.StackID); err != nil {
		return false, err
	}
	j.HasSnapshot = true
	if err = j.save(ctx); err != nil {
		return false, err
	}
	if err = j.reverter.SaveSnapshot(ctx, revert.SnapshotID{StackID: j.run.StackID, RunID: j.run.ID}, snapshot); err != nil {
		return false, err
	}
	j.Fingerprint = snapshot.Fingerprint()
	return true, j.savePlan(ctx, plan)
}

// deleteSnapshots deletes discarded snapshots, and only then takes them off the stack's list.
func (s *service) deleteSnapshots(ctx context.Context, stackID string, runIDs []string) error {
	for _, runID := range runIDs {
		if err := s.reverter.DeleteSnapshot(ctx, revert.SnapshotID{StackID: stackID, RunID: runID}); err != nil {
			return err
		}
		_, err := s.updateStack(ctx, stackID, func(record *runs.Stack) {
			record.Discarded = slices.DeleteFunc(record.Discarded, func(id string) bool { return id == runID })
		})
		if err != nil {
			return err
		}
	}
	return nil
}
