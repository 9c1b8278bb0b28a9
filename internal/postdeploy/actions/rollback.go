package actions

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/postdeploy/perform"
	"stackhand/internal/postdeploy/revert"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/postdeploy/spec"
)

// A rollback is a run that a person asks for. It goes straight to the revert's stages, and its only action is an
// Approval of the vetted change set, which takes the place of the Undo stage.

// confirmSeconds is short, because the hook holds back deployments while a run is open.
const confirmSeconds = 900

// rollbackWork is the part of a rollback's record that other runs lack.
type rollbackWork struct {
	// Opening becomes the stack's latest once the revert is executed. Until then the deployment keeps its own verdict.
	Opening runs.Opening `json:"opening,omitzero"`
	// NotUndone names the deployment's actions that have an Undo.
	NotUndone []string `json:"notUndone,omitempty"`
	// Shown is the change set that the person is asked about.
	Shown string `json:"shown,omitempty"`
}

// beginRollback chooses the deployment to go back to.
func (j *job) beginRollback(ctx context.Context, view stackView) (instruction, error) {
	current, err := j.capture(ctx, view)
	if err != nil {
		return instruction{}, err
	}
	changed, err := j.changedSince(ctx, view)
	if changed || err != nil {
		return j.waitForUpdate(), err
	}
	j.Fingerprint = current.Fingerprint()
	target := view.record.Baseline
	baseline, err := j.reverter.LoadSnapshot(ctx, revert.SnapshotID{StackID: j.run.StackID, RunID: target})
	if err != nil {
		return j.revertFailed(ctx, view, err)
	}
	if baseline.Fingerprint() == j.Fingerprint {
		target = view.record.Previous.RunID
	}
	if target == "" {
		return j.revertFailed(ctx, view, revert.Refusal("no deployment that passed before this one is kept"))
	}
	if err = j.planRollback(ctx, view.record.RegisteredAmong(current.CustomResources)); err != nil {
		return instruction{}, err
	}
	j.run.Rollback.To = target
	j.Revert.Baseline = target
	return j.enter(runs.Planning)
}

// planRollback gives the run its one action. The revert may remove what any of the stack's resources allows.
func (j *job) planRollback(ctx context.Context, registered map[string]runs.Registration) error {
	var policy revert.Policy
	j.Rollback.NotUndone = nil
	for _, id := range slices.Sorted(maps.Keys(registered)) {
		actions, err := ledger.Load[[]planned](ctx, j.store, actionsKey(j.run.StackID, registered[id].PhysicalID))
		if err != nil {
			return err
		}
		for i, p := range actions.Value {
			if i == 0 { // a resource's actions all have its policy
				policy.AllowDataLoss = policy.AllowDataLoss || p.AllowDataLoss
				policy.AllowRemoving = append(policy.AllowRemoving, p.AllowRemoving...)
			}
			if p.Action.Undo != nil {
				j.Rollback.NotUndone = append(j.Rollback.NotUndone, p.Action.Name)
			}
		}
	}
	confirm := spec.Action{Name: runs.ConfirmAction, TimeoutSeconds: confirmSeconds, Approval: &spec.Approval{Message: "Roll the stack back?"}}
	return j.savePlan(ctx, []planned{{perform.Prepared{Action: confirm}, failurePolicy{Rollback: true, Policy: policy}}})
}

// showChanges records what the vetted change set does, for the person to read.
func (j *job) showChanges(changeSet revert.ChangeSet) {
	const mostChanges = 200 // keeps a verdict within the size of an event
	if j.Rollback.Shown == "" {
		j.Rollback.Shown = changeSet.ID
		changes := changeSet.Changes()
		j.run.Rollback.Changes = changes[:min(len(changes), mostChanges)]
		j.run.Rollback.MoreChanges = max(0, len(changes)-mostChanges)
	}
	for _, name := range j.Rollback.NotUndone {
		j.run.Warnings = append(j.run.Warnings, fmt.Sprintf("the Undo of action %s is not run in a rollback that a person asks for", name))
	}
}

// confirmRollback waits for the person's answer.
func (j *job) confirmRollback(ctx context.Context, view stackView) (instruction, error) {
	entry := &j.run.Actions[0].Progress
	switch {
	case j.Rollback.Shown != j.Revert.ID:
		j.conclude(runs.Superseded, "the stack changed after the rollback was shown; ask for it again")
		return instruction{}, nil
	case entry.Status == runs.ActionFailed:
		j.conclude(runs.Superseded, "the rollback was not confirmed: "+entry.Reason)
		return instruction{}, nil
	case entry.Status == runs.ActionPassed:
		return j.enter(runs.Reverting)
	}
	p, err := j.plannedAction(ctx, 0)
	if err != nil {
		return instruction{}, err
	}
	j.Asked = true // whoever asked for the rollback is waiting for the question, so it is not published
	_, next, err := j.stepAttempt(ctx, view, p.Prepared, entry, 0)
	return next, err
}

// rolledBack reports whether the run is a rollback that took effect. If a newer deployment hid the revert's end, the
// deployment that the person turned down must still not be the baseline.
func (j *job) rolledBack() bool {
	return j.run.Rollback != nil && j.Revert.Executed && j.run.Verdict != runs.RollbackFailed
}
