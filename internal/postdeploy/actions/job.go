package actions

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/hint"
	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/text"
	"stackhand/internal/postdeploy/perform"
	"stackhand/internal/postdeploy/runs"
)

// work is the part of a run's record that only this function reads. A run can outlast an upgrade, so fields may be
// added but never changed.
type work struct {
	storedFence
	// ExecutionName names the newest execution, unless that is the first.
	ExecutionName string `json:"executionName,omitempty"`
	// DueAt is when the next step should be taken.
	DueAt time.Time `json:"dueAt,omitzero"`
	// Subscription is what the execution is waiting to hear of, while it sleeps.
	Subscription hint.Subscription `json:"subscription,omitzero"`
	// Deadline bounds a gate's actions.
	Deadline time.Time    `json:"deadline,omitzero"`
	Plan     *ledger.Blob `json:"plan,omitempty"`
	Stop     stopRequest  `json:"halt,omitzero"`
	// GaveUp is true once the run has to end, whether or not it can clean up and publish its verdict.
	GaveUp bool `json:"gaveUp,omitempty"`

	// HasSnapshot is true once the run may have a snapshot in the bucket. Fingerprint is that snapshot's.
	HasSnapshot bool   `json:"kept,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	// Survived is the latest deployment that was seen to roll back to this run's.
	Survived stack.Deployment `json:"survived,omitzero"`
	// RollbackAwaited is when the run began to wait for a rollback that the ledger does not show.
	RollbackAwaited time.Time `json:"rollbackAwaited,omitzero"`
	// ListAwaited is when the run began to wait for the stack to list a resource that has registered actions.
	ListAwaited time.Time `json:"listAwaited,omitzero"`
	// NewestSeen is when the newest deployment that DescribeStacks has shown began. A read from before that is stale.
	NewestSeen time.Time `json:"newestSeen,omitzero"`

	// Index is the current action. After a Failure, it is the one that failed.
	Index   int              `json:"index"`
	Attempt *perform.Attempt `json:"attempt,omitempty"`
	RetryAt time.Time        `json:"retryAt,omitzero"`
	// AskedOnBus is true once the attempt's request for approval is on the event bus, and Asked once it is on the topic too.
	AskedOnBus  bool   `json:"askedOnBus,omitempty"`
	Asked       bool   `json:"asked,omitempty"`
	Failure     string `json:"failure,omitempty"`
	UndoFailure string `json:"undoFailure,omitempty"`
	// ResultLost is true if the Failure only says that an outage hid the action's result.
	ResultLost bool `json:"resultLost,omitempty"`

	Revert   plannedRevert `json:"revert,omitzero"`
	Rollback rollbackWork  `json:"rollback,omitzero"`
	// Published names the channels that have had the verdict.
	Published []string `json:"published,omitempty"`
}

// storedFence is an execution.Fence under the names that a run's record gives its fields.
type storedFence struct {
	Generation int `json:"generation,omitempty"`
	Steps      int `json:"steps,omitempty"`
	Deaths     int `json:"deaths,omitempty"`
}

func (w *work) fence() *execution.Fence { return (*execution.Fence)(&w.storedFence) }

// stopRequest says why a run has to stop, and which verdict it then gets.
type stopRequest struct {
	Verdict runs.Verdict `json:"verdict"`
	Reason  string       `json:"reason"`
	Mode    perform.Stop `json:"stop"`
}

func (w *work) stopping() bool { return w.Stop.Mode != perform.NoStop }

// job is one run, loaded for one invocation.
type job struct {
	*service
	work
	record *ledger.Record[runs.Stored]
	run    *runs.Run
	log    *slog.Logger
	plan   []planned
	// gateWaitsFor is the subject that wakes the gate's operation. It is empty within that operation's own steps.
	gateWaitsFor string
}

func (s *service) load(ctx context.Context, stackID, runID string) (*job, error) {
	record, err := ledger.Load[runs.Stored](ctx, s.store, runs.Key(stackID, runID))
	if err != nil {
		return nil, err
	}
	j := &job{service: s, record: record, run: &record.Value.Run, log: s.Log.With("stack", stackID, "run", runID)}
	if len(record.Value.Work) == 0 {
		return j, nil
	}
	if err = json.Unmarshal(record.Value.Work, &j.work); err != nil {
		return nil, fmt.Errorf("open run %s: %w", runID, err)
	}
	if j.Attempt != nil && j.Attempt.Call != nil {
		// An earlier release's record does not say which execution a call went to. It was the record's newest.
		if call := j.Attempt.Call; call.IssuedTo == nil && !call.Issued.IsZero() {
			call.Issue(j.Generation, call.Issued)
		}
	}
	return j, nil
}

// find is load for a run that may not have taken its first step. It returns nil if the stack has no such run.
func (s *service) find(ctx context.Context, stackID, runID string) (*job, error) {
	j, err := s.load(ctx, stackID, runID)
	if err != nil {
		return nil, err
	}
	if j.record.Exists() {
		j.gateWaitsFor = j.gateSubject()
		return j, nil
	}
	record, err := runs.OfStack(ctx, s.store, stackID)
	if err != nil {
		return nil, err
	}
	i := record.IndexOfOpen(runID)
	if i < 0 {
		return nil, nil
	}
	j.open(record.Open[i])
	return j, nil
}

func (j *job) open(o runs.Opening) {
	*j.run = o.Run(j.record.Key.Partition)
	if o.Rollback {
		j.Rollback.Opening = o
	}
	j.run.Started = j.now()
	j.run.Execution = j.launcher.Machine.ExecutionARN(j.executionName())
	j.record.Value.LeaseUntil = j.now()
	j.record.Value.StepToken = o.StepToken
}

func (j *job) now() time.Time { return j.Clock.Now() }

// save returns ledger.ErrConflict if anyone else has written the record. The job must then be loaded again.
func (j *job) save(ctx context.Context) error {
	encoded, err := json.Marshal(j.work)
	if err != nil {
		return err
	}
	j.record.Value.Work = encoded
	j.record.Running = j.run.Stage != runs.Ended
	if !j.record.Running {
		j.record.Expires = j.run.Ended.Add(runs.Retention)
	}
	if err = j.record.Save(ctx, j.store); err != nil {
		return err
	}
	j.wakeGate(ctx)
	return nil
}

// updateStack changes the record that the stack's runs share, if there is one.
func (s *service) updateStack(ctx context.Context, stackID string, change func(*runs.Stack)) (runs.Stack, error) {
	return runs.UpdateStack(ctx, s.store, stackID, func(r *ledger.Record[runs.Stack]) error {
		if !r.Exists() {
			return ledger.ErrUnchanged
		}
		change(&r.Value)
		return nil
	})
}

// printable makes text fit for a record that is published, and that may hold a hundred such texts.
func printable(s string) string { return text.Reason(s, 1500) }
