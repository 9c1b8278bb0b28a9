package migration

import (
	"context"
	"encoding/json"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/operation"
	"stackhand/internal/resource/migration/spec"
	"stackhand/internal/runner"
)

// undoPlan is how to undo one hash.
type undoPlan struct {
	// Operation is the one that applied the hash.
	Operation string `json:"operation"`
	Name      string `json:"name"`
	Target    string `json:"target,omitempty"`
	Work      work   `json:"work"`
	// Code is for a Build. By the time of the Undo, the rollback has given the project its old code back.
	Code *runner.ProjectCode `json:"code,omitempty"`
	// Older holds the hashes that the rollback has to undo after this one.
	Older []string `json:"older,omitempty"`
}

// undoRecord is saved when a migration with an Undo begins. A rollback's request has only the properties of the
// newest release, and CloudFormation has deregistered the task definitions of the others.
type undoRecord struct {
	Plan       undoPlan         `json:"plan"`
	Container  runner.Container `json:"container,omitzero"`
	Definition json.RawMessage  `json:"definition,omitempty"`
}

func (s series) undoKey(hash string) ledger.Key {
	return ledger.Key{Partition: s.stack, Sort: "undo#" + s.key(hash).Sort}
}

func newUndoPlan(p *spec.Properties, s series, appliedBy string) undoPlan {
	plan := undoPlan{Operation: appliedBy, Name: s.name, Target: s.target, Work: workOf(p)}
	if p.Task != nil {
		plan.Work.Task = p.UndoTask()
	} else {
		plan.Work.Build = p.Build.With(p.Undo.Environment)
	}
	return plan
}

func (j job) saveUndoPlan(ctx context.Context) (err error) {
	if j.Props.Undo == nil {
		return nil
	}
	saved := undoRecord{Plan: newUndoPlan(&j.Props, j.series, j.ID), Container: j.State.Container}
	if j.work.Task != nil {
		saved.Definition, err = j.runner.ReadDefinition(ctx, j.State.Container.Definition)
	} else {
		saved.Plan.Code, err = j.runner.ReadProjectCode(ctx, *j.work.Build)
	}
	if err != nil {
		return err
	}
	_, err = ledger.Update(ctx, j.store, j.series.undoKey(j.State.Hash), func(r *ledger.Record[undoRecord]) error {
		r.Value = saved
		return nil
	})
	return err
}

// undoOf returns how to undo an applied hash, or nil if its release had no Undo.
func (j job) undoOf(ctx context.Context, e Entry) (*undoRecord, error) {
	s := series{j.Stack, e.Name, e.Target}
	record, err := ledger.Load[undoRecord](ctx, j.store, s.undoKey(e.Hash))
	if err != nil {
		return nil, err
	}
	if record.Value.Plan.Operation == e.Operation {
		return &record.Value, nil
	}
	// For a hash that an earlier release of Stackhand applied, only the request can say.
	if !e.Started.IsZero() || e.Operation != j.Reverses || j.Old == nil || j.Old.Undo == nil || j.Old.Task == nil {
		return nil, nil
	}
	described, container, err := j.runner.DescribeTask(ctx, *j.Old.Task)
	if err == nil {
		err = j.Authorize(ctx, described.Target)
	}
	return &undoRecord{Plan: newUndoPlan(j.Old, s, e.Operation), Container: container}, err
}

// beginUndo is called with the lock held.
func (j job) beginUndo(ctx context.Context) (operation.Result, error) {
	record, err := ledger.Load[Entry](ctx, j.store, j.series.key(j.State.Hash))
	if err != nil {
		return operation.Result{}, err
	}
	// Whoever held the lock may have undone this very hash, or inherited it.
	if e := record.Value; e.Operation != j.State.Undo.Operation || !e.inEffect() || j.inheritedSince(e) {
		if err = j.release(ctx, j.Operation, j.series); err != nil {
			return operation.Result{}, err
		}
		return j.nextUndo(ctx)
	}
	if _, err = j.activateDefinition(ctx); err != nil {
		return operation.Result{}, err
	}
	// A request that inherits the hash does not take the lock, so this write has to fail if the entry has changed.
	record.Value.Status = Undoing
	record.Value.endLogs(j.Now())
	if err = record.Save(ctx, j.store); err != nil {
		return operation.Result{}, err
	}
	j.State.Previous = record.Value.Previous
	j.State.RunDeadline = j.Now().Add(j.work.Timeout) // it goes on in the background if the rollback cannot wait
	return j.startRun(ctx)
}

func (e Entry) inEffect() bool { return e.Status == Applied || e.Status == Undoing }

// inheritedSince reports whether a deployment that came after this rollback relies on the hash.
func (j job) inheritedSince(e Entry) bool { return e.Status == Applied && e.Inherited.After(j.Started) }

// activateDefinition switches to a copy of the task definition if it has been deregistered, and reports whether it has.
func (j job) activateDefinition(ctx context.Context) (copied bool, err error) {
	if j.work.Task == nil {
		return false, nil
	}
	record, err := ledger.Load[undoRecord](ctx, j.store, j.series.undoKey(j.State.Hash))
	if err != nil {
		return false, err
	}
	var saved json.RawMessage
	if record.Value.Plan.Operation == j.State.Undo.Operation {
		saved = record.Value.Definition
	}
	active, err := j.runner.ActiveDefinition(ctx, j.State.Container.Definition, saved)
	if err != nil {
		return false, err
	}
	copied = active != j.State.Container.Definition
	j.State.Container.Definition = active
	return copied, nil
}

// undoNotStarted tries again if the cause was a delay: the rollback went on and deregistered the task definition, or
// the Undo's time ran out while AWS would not start it.
func (j job) undoNotStarted(ctx context.Context, result runResult) (operation.Result, error) {
	copied, err := j.activateDefinition(ctx)
	if err != nil {
		return operation.Result{}, err
	}
	if !copied && j.Now().Before(j.State.RunDeadline) {
		return j.finish(ctx, result)
	}
	j.dropRun()
	return operation.Again("the Undo of migration %s to start", j.State.Hash), nil
}

func (j job) undone(ctx context.Context) (operation.Result, error) {
	alsoUndone := j.Memory.AlsoUndone
	switch {
	case j.Memory.Operation != j.ID:
		alsoUndone = nil
	case j.Memory.Hash != j.State.Hash: // otherwise this step is a replay
		alsoUndone = append(alsoUndone, j.Memory.Hash)
	}
	j.Memory = memory{Hash: j.State.Hash, Operation: j.ID, AlsoUndone: alsoUndone}
	if j.StackInfo.Reverting {
		j.Memory.RevertedIn = &j.StackInfo.Deployment
	}
	return j.nextUndo(ctx)
}

func (j job) nextUndo(ctx context.Context) (operation.Result, error) {
	j.State = state{Runs: j.State.Runs + 1}
	return j.rollBack(ctx)
}
