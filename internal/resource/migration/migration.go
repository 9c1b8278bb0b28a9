// Package migration is Custom::Migration: it runs a task, a function or a build once for each content hash.
package migration

import (
	"cmp"
	"context"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"

	"stackhand/internal/engine/continuation"
	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/settings"
	"stackhand/internal/resource/migration/spec"
	"stackhand/internal/runner"
	runnerspec "stackhand/internal/runner/spec"
)

// New returns the migration function's handler.
func New(cfg aws.Config, s settings.Settings) lambda.Handler {
	engine := operation.New(cfg, s)
	m := &migrator{store: engine.Store, stacks: engine.Stacks, runner: runner.New(cfg, s, engine.Store)}
	engine.CallLocally = m.runner.Call
	return engine.Serve(operation.Definition[spec.Properties, state, memory]{
		Name: spec.Type, Attributes: []string{"ContentHash", "Outcome", "RunId", continuation.Attribute}, Step: m.step,
	}, engine.Continuations())
}

type migrator struct {
	store  ledger.Store
	stacks *stack.Reader
	runner *runner.Runner
}

// Operation is one request for this resource type.
type Operation = operation.Operation[spec.Properties, state, memory]

// state is the progress of one migration or one Undo. Its fields are set in order: plan, take the lock, run, record
// the result. A rollback that undoes several hashes starts each with a fresh state.
type state struct {
	// Hash is set once the operation has something to run. From then on it may hold the lock.
	Hash            string           `json:"hash,omitempty"`
	Container       runner.Container `json:"container,omitzero"`
	FunctionTimeout time.Duration    `json:"functionTimeout,omitempty"`
	FunctionLogs    string           `json:"functionLogs,omitempty"`
	Undo            *undoPlan        `json:"undo,omitempty"`

	// LockWait is how long other migrations held the lock.
	LockWait operation.QueueTime `json:"lockWait,omitzero"`
	Previous string              `json:"previous,omitempty"`
	// RunDeadline is set once the lock is held. It covers all the retries.
	RunDeadline time.Time `json:"runDeadline,omitzero"`

	// Runs counts the operation's finished runs, to give each one an id of its own.
	Runs     int              `json:"runs,omitempty"`
	Task     *runner.TaskRun  `json:"task,omitempty"`
	Build    *runner.BuildRun `json:"build,omitempty"`
	Function *functionRun     `json:"function,omitempty"`
	// InLock is true once the lock and the history name the task or build. LogRecorded is true once they name its log.
	InLock      bool  `json:"inLock,omitempty"`
	LogRecorded bool  `json:"logRecorded,omitempty"`
	Retry       retry `json:"retry,omitzero"`

	Result *runResult `json:"verdict,omitempty"`
}

type runResult struct {
	RunID   string `json:"runId,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// memory names the latest hash that this resource applied or undid, and the operation that did.
type memory struct {
	Hash      string `json:"hash,omitempty"`
	Operation string `json:"operation,omitempty"`
	// RevertedIn is the post-deploy revert that undid the hash, if one did.
	RevertedIn *stack.Deployment `json:"revertedIn,omitempty"`
	// AlsoUndone holds the hashes that the same operation undid before Hash, newest release first.
	AlsoUndone []string `json:"alsoUndone,omitempty"`
}

// work is what a job runs. It has a Task, a Function or a Build.
type work struct {
	Task        *runnerspec.Task     `json:"task,omitempty"`
	Function    *runnerspec.Function `json:"function,omitempty"`
	Build       *runnerspec.Build    `json:"build,omitempty"`
	Timeout     time.Duration        `json:"timeout"`
	Retries     int                  `json:"retries,omitempty"`
	IncludeLogs bool                 `json:"includeLogs,omitempty"`
}

func workOf(p *spec.Properties) work {
	return work{Task: p.Task, Function: p.Function, Build: p.Build, Timeout: p.Timeout(), Retries: p.Retries, IncludeLogs: p.IncludeLogs}
}

// job is one step of a migration, or of an Undo in a rollback.
type job struct {
	*migrator
	*Operation
	work   work
	series series
}

func (j job) undoing() bool { return j.State.Undo != nil }

func (m *migrator) step(ctx context.Context, op *Operation) (operation.Result, error) {
	j := job{migrator: m, Operation: op, work: workOf(&op.Props), series: seriesOf(op, &op.Props)}
	switch {
	case op.Request == cfn.RequestDelete:
		return operation.Done(nil), j.warnOfRemoval(ctx)
	case op.StackInfo.Phase == stack.Rollback:
		return j.rollBack(ctx)
	case op.State.Hash == "" && op.Stopping == "":
		return j.plan(ctx)
	}
	return j.advance(ctx)
}

// advance takes the next step of a job that has been planned.
func (j job) advance(ctx context.Context) (operation.Result, error) {
	hold, err := j.checkStart(ctx)
	switch {
	case err != nil:
		return operation.Result{}, err
	case hold != nil:
		return *hold, nil
	case j.State.Result != nil:
		return j.recordResult(ctx)
	case j.State.Task != nil:
		return j.advanceTask(ctx)
	case j.State.Build != nil:
		return j.advanceBuild(ctx)
	case j.State.Function != nil:
		return j.advanceFunction(ctx)
	case j.State.Retry.Last != nil:
		return j.waitToRetry(ctx)
	case j.Stopping != "":
		return operation.Done(nil), j.cleanUp(ctx)
	}
	return j.begin(ctx)
}

func attributes(hash, outcome, runID string) map[string]string {
	return map[string]string{"ContentHash": cmp.Or(hash, operation.NoValue), "Outcome": outcome, "RunId": cmp.Or(runID, operation.NoValue)}
}
