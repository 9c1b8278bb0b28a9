package migration

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/platform/digest"
	"stackhand/internal/platform/logsource"
	"stackhand/internal/resource/migration/spec"
)

const historyPrefix = "migration#"

// Status is the result of the latest run of a hash.
type Status string

// The statuses. Only an Applied hash is skipped.
const (
	Running Status = "Running"
	Applied Status = "Applied"
	Failed  Status = "Failed"
	Undoing Status = "Undoing"
	Undone  Status = "Undone"
)

// Entry is the ledger's record of one hash. It lasts as long as the stack, not the resource.
type Entry struct {
	Name   string `json:"name"`
	Target string `json:"target,omitempty"`
	Hash   string `json:"hash"`
	Status Status `json:"status"`
	// At is when the migration ended, or when it began while it is Running.
	At time.Time `json:"at"`
	// RunID is the ARN of the latest task or build, or the function's request id.
	RunID string `json:"runId,omitempty"`
	// Operation is the id of the operation that ran it.
	Operation string `json:"operation"`
	// Previous is the hash that had been applied last when this one ran.
	Previous string `json:"previous,omitempty"`
	// Started is zero in the entries of releases that saved no undoRecord.
	Started time.Time `json:"started,omitzero"`
	// Logs has the output of each run, and then of each run of the Undo.
	Logs []logsource.Location `json:"logs,omitempty"`
	// Adopted is true if AlreadyApplied recorded the hash, and Stackhand never ran it.
	Adopted bool `json:"adopted,omitempty"`
	// Inherited is when a resource last took on the hash without running it. A rollback from before then must not undo it.
	Inherited time.Time `json:"inherited,omitzero"`
}

// History returns every hash that a stack has run or is running.
func History(ctx context.Context, store ledger.Store, stackID string) ([]Entry, error) {
	return listEntries(ctx, store, stackID, historyPrefix)
}

func listEntries(ctx context.Context, store ledger.Store, stackID, prefix string) ([]Entry, error) {
	records, err := ledger.List[Entry](ctx, store, stackID, prefix)
	entries := make([]Entry, len(records))
	for i, record := range records {
		entries[i] = record.Value
	}
	return entries, err
}

// series identifies one history. Each combination of stack, Name and Target has its own.
type series struct{ stack, name, target string }

func seriesOf(op *Operation, p *spec.Properties) series {
	return series{op.Stack, cmp.Or(p.Name, op.Resource), p.Target}
}

func (s series) prefix() string { return historyPrefix + digest.Short(s.name, s.target) + "#" }

func (s series) key(hash string) ledger.Key {
	return ledger.Key{Partition: s.stack, Sort: s.prefix() + digest.Short(hash)}
}

func (s series) entries(ctx context.Context, store ledger.Store) ([]Entry, error) {
	return listEntries(ctx, store, s.stack, s.prefix())
}

// latestApplied returns the hash that was applied last, or "".
func latestApplied(entries []Entry) string {
	var latest Entry
	for _, e := range entries {
		if e.Status == Applied && e.At.After(latest.At) {
			latest = e
		}
	}
	return latest.Hash
}

// updateEntry changes the entry of a hash, unless change returns false.
func (j job) updateEntry(ctx context.Context, hash string, change func(*Entry) bool) error {
	_, err := ledger.Update(ctx, j.store, j.series.key(hash), func(r *ledger.Record[Entry]) error {
		if !change(&r.Value) {
			return ledger.ErrUnchanged
		}
		return nil
	})
	return err
}

func (j job) newEntry(hash string, status Status) Entry {
	return Entry{
		Name: j.series.name, Target: j.series.target, Hash: hash, Status: status, At: j.Now(), Started: j.Now(),
		Operation: j.ID, Previous: j.State.Previous,
	}
}

// recordStart shows the migration as Running. It is called with the lock held, so any other entry that is Running
// belongs to an operation that was abandoned.
func (j job) recordStart(ctx context.Context, entries []Entry) error {
	for _, e := range entries {
		if e.Status == Running && e.Hash != j.State.Hash {
			if err := j.abandonEntry(ctx, e.Hash, e.Operation); err != nil {
				return err
			}
		}
	}
	return j.updateEntry(ctx, j.State.Hash, func(e *Entry) bool {
		*e = j.newEntry(j.State.Hash, Running)
		return true
	})
}

// abandonEntry fails an entry that an operation left Running.
func (j job) abandonEntry(ctx context.Context, hash, operationID string) error {
	return j.updateEntry(ctx, hash, func(e *Entry) bool {
		if e.Status != Running || e.Operation != operationID {
			return false
		}
		e.Status = Failed
		e.endLogs(j.Now())
		return true
	})
}

// recordRun adds a run that has started. Its log is empty if that is not known yet.
func (j job) recordRun(ctx context.Context, runID string, log logsource.Location) error {
	return j.updateEntry(ctx, j.State.Hash, func(e *Entry) bool {
		running := e.Status == Running && e.Operation == j.ID
		if !running && (!j.undoing() || e.Status != Undoing) {
			return false
		}
		if running {
			e.RunID = runID
		}
		recorded := slices.ContainsFunc(e.Logs, func(l logsource.Location) bool { return l.Started.Equal(log.Started) })
		if !log.Started.IsZero() && !recorded {
			e.endLogs(log.Started)
			e.Logs = append(e.Logs, log)
		}
		return true
	})
}

// recordEnd writes the result of a migration.
func (j job) recordEnd(ctx context.Context, status Status) error {
	return j.updateEntry(ctx, j.State.Hash, func(e *Entry) bool {
		own := e.Operation == j.ID
		// A step that is repeated after the lock was released must not overwrite what has been written since.
		if e.Status == Applied || own != (e.Status == Running) {
			return false
		}
		if !own { // an earlier release began this run, and wrote no entry for it
			*e = j.newEntry(j.State.Hash, status)
			e.Started = time.Time{}
		}
		e.Status = status
		e.At = j.Now()
		e.RunID = j.State.Result.RunID
		e.endLogs(j.Now())
		return true
	})
}

// recordInherited notes that a resource now relies on the hash. It returns ledger.ErrConflict if an Undo has just begun.
func (j job) recordInherited(ctx context.Context, hash string) error {
	record, err := ledger.Load[Entry](ctx, j.store, j.series.key(hash))
	if err != nil {
		return err
	}
	if record.Value.Status != Applied {
		return fmt.Errorf("skip migration %s: %w", hash, ledger.ErrConflict)
	}
	record.Value.Inherited = j.Started
	return record.Save(ctx, j.store)
}

// setUndoStatus changes the status of the entry that is being undone.
func (j job) setUndoStatus(ctx context.Context, status Status) error {
	return j.updateEntry(ctx, j.State.Hash, func(e *Entry) bool {
		if e.Operation != j.State.Undo.Operation || e.Status == Undone {
			return false
		}
		e.Status = status
		e.endLogs(j.Now())
		return true
	})
}

func (e *Entry) endLogs(now time.Time) {
	for i, log := range e.Logs {
		if log.Ended.IsZero() {
			e.Logs[i].Ended = now
		}
	}
}
