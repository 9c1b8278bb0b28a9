package migration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
)

// rollBack is the step for a rollback or a revert. It never runs the old migration.
func (j job) rollBack(ctx context.Context) (operation.Result, error) {
	switch {
	case j.reversesOwnUndo():
		return operation.Failed(j.Memory.undoneInVain()), nil
	case j.State.Hash == "" && j.Stopping != "":
		return operation.Done(nil), nil
	case j.State.Hash == "":
		return j.planUndo(ctx)
	case j.State.Undo == nil: // an earlier release of Stackhand planned this Undo, from the request
		j.State.Undo = new(newUndoPlan(j.Old, seriesOf(j.Operation, j.Old), j.Reverses))
	}
	j.work = j.State.Undo.Work
	j.series = series{j.Stack, j.State.Undo.Name, j.State.Undo.Target}
	return j.advance(ctx)
}

// reversesOwnUndo reports whether this is the rollback of a revert that ran an Undo.
func (j job) reversesOwnUndo() bool {
	revert := j.Memory.RevertedIn
	if revert == nil {
		return false
	}
	sameDeployment := revert.Same(j.StackInfo.Deployment)
	reversesIt := j.Reverses == j.Memory.Operation
	if j.StackInfo.Reverting { // a nested stack rolls back while its root still shows the revert
		return sameDeployment && reversesIt
	}
	return sameDeployment || reversesIt
}

func (m memory) undoneInVain() error {
	others := ""
	if len(m.AlsoUndone) > 0 {
		others = ", and so was " + strings.Join(m.AlsoUndone, ", ")
	}
	return fmt.Errorf("migration %s was undone for a revert, which then failed and put the release back%s; "+
		"change Trigger and deploy to apply it again", m.Hash, others)
}

// planUndo picks the newest hash that the reversed Updates applied and that can be undone.
func (j job) planUndo(ctx context.Context) (operation.Result, error) {
	applied, err := j.appliedByReversedUpdates(ctx)
	if err != nil {
		return operation.Result{}, err
	}
	// The warning is written first and shrinks with each Undo, so that it is right however the rollback ends.
	if err = j.warnOfHashes(ctx, applied); err != nil {
		return operation.Result{}, err
	}
	staying := map[string]string{} // by Target
	var blocked error
	for i, e := range applied {
		undo, err := j.undoOf(ctx, e)
		switch {
		case err != nil:
			return operation.Result{}, err
		case undo == nil:
			staying[e.Target] = e.Hash
		case staying[e.Target] != "":
			blocked = errors.Join(blocked, fmt.Errorf("the Undo of migration %s was not run, because migration %s came after it and has no Undo", e.Hash, staying[e.Target]))
		default:
			j.State.Hash = e.Hash
			j.State.Container = undo.Container
			j.State.Undo = &undo.Plan
			j.State.Undo.Older = hashesOf(applied[i+1:])
			if err = j.Save(ctx); err != nil {
				return operation.Result{}, err
			}
			return j.rollBack(ctx)
		}
	}
	if blocked != nil {
		return operation.Failed(blocked), nil
	}
	return j.rolledBack(ctx)
}

// appliedByReversedUpdates returns the entries that are still in effect, newest first.
func (j job) appliedByReversedUpdates(ctx context.Context) (applied []Entry, err error) {
	if len(j.ReversedUpdates) == 0 {
		return nil, nil
	}
	entries, err := History(ctx, j.store, j.Stack)
	for _, id := range j.ReversedUpdates {
		i := slices.IndexFunc(entries, func(e Entry) bool { return e.Operation == id && e.inEffect() })
		if i < 0 {
			continue
		}
		if j.inheritedSince(entries[i]) {
			break // the older hashes stay too, because this one builds on them
		}
		applied = append(applied, entries[i])
	}
	return applied, err
}

// rolledBack replies with the attributes that dependent resources had before the reversed Updates. A resource that a
// revert creates again has none, so it takes them from the history.
func (j job) rolledBack(ctx context.Context) (operation.Result, error) {
	if len(j.Previous) > 0 {
		return operation.Done(nil), nil
	}
	j.work = workOf(&j.Props)
	hash := aws.ToString(j.Props.ContentHash)
	if hash == "" {
		described, err := j.describe(ctx)
		if awserr.Retryable(err) {
			return operation.Result{}, err
		}
		hash = described.Digest // empty if the work is gone, which must not stop the rollback
	}
	record, err := ledger.Load[Entry](ctx, j.store, seriesOf(j.Operation, &j.Props).key(hash))
	if err != nil {
		return operation.Result{}, err
	}
	if record.Value.Status == Applied {
		return j.skip(record.Value), nil
	}
	return j.skip(Entry{Hash: hash}), nil
}

// warnOfRemoval is for a revert that removes the resource. A Delete runs nothing, so its hashes stay.
func (j job) warnOfRemoval(ctx context.Context) error {
	if !j.StackInfo.Reverting {
		return nil
	}
	entries, err := j.series.entries(ctx, j.store)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return !e.inEffect() || e.Adopted || e.At.Before(j.StackInfo.ReversesFrom) })
	slices.SortFunc(entries, func(a, b Entry) int { return b.At.Compare(a.At) })
	return j.warnOfHashes(ctx, entries)
}

// warnOfHashes tells a revert's verdict which hashes stay applied.
func (j job) warnOfHashes(ctx context.Context, staying []Entry) error {
	if !j.StackInfo.Reverting {
		return nil
	}
	var warning string
	if len(staying) > 0 {
		warning = fmt.Sprintf("migration %s of stack %s was not undone, and stays applied: %s", j.Resource, j.StackInfo.Name(), strings.Join(hashesOf(staying), ", "))
	}
	return stack.SetRevertWarning(ctx, j.store, j.StackInfo, j.Resource, warning)
}

func hashesOf(entries []Entry) (hashes []string) {
	for _, e := range entries {
		hashes = append(hashes, e.Hash)
	}
	return hashes
}
