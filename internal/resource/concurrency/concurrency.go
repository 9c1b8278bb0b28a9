// Package concurrency is Custom::SequencedConcurrency: it sets reserved and provisioned concurrency one change at a
// time, in an order that Lambda accepts.
package concurrency

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	lambdasdk "github.com/aws/aws-sdk-go-v2/service/lambda"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/settings"
	"stackhand/internal/resource/concurrency/spec"
)

// New returns the concurrency function's handler.
func New(cfg aws.Config, s settings.Settings) lambda.Handler {
	engine := operation.New(cfg, s)
	p := &provider{engine, engine.Store, engine.Stacks, lambdasdk.NewFromConfig(cfg)}
	return handler{p, s, engine.Serve(operation.Definition[spec.Properties, state, memory]{Name: spec.Type, Step: p.step})}
}

type provider struct {
	engine *operation.Engine
	store  ledger.Store
	stacks *stack.Reader
	lambda *lambdasdk.Client
}

// Operation is one request for this resource type.
type Operation = operation.Operation[spec.Properties, state, memory]

// state is the progress through the phases: authorize, plan, check and apply. It is saved after each batch of calls,
// so a step that is killed repeats one batch.
type state struct {
	// Authorized is an index into the listed functions, and Planned an index into memory.Functions.
	Authorized int `json:"authorized,omitempty"`
	Planned    int `json:"surveyed,omitempty"`
	// QualifiersChecked counts the aliases and versions of the function being planned that are known to exist.
	QualifiersChecked int `json:"qualifiersChecked,omitempty"`
	// Template is read only if the plan releases a setting.
	Template *templateFacts `json:"template,omitempty"`
	// Growth is how much more of the account's concurrency the plan needs. Growing is one function that needs more.
	Growth  int64            `json:"growth,omitempty"`
	Growing string           `json:"growing,omitempty"`
	Drift   map[string]int32 `json:"drift,omitempty"`

	Checked bool `json:"checked,omitempty"`
	// Changes is what is left to do. Handovers are releases that wait until the stack's other resources are done.
	Changes   []change `json:"changes,omitempty"`
	Handovers []change `json:"handovers,omitempty"`
	// Refused holds the changes of a rollback that Lambda rejected, and Refusal the first reason.
	Refused []change `json:"refused,omitempty"`
	Refusal string   `json:"refusal,omitempty"`
	// Lowered is when provisioned concurrency was last lowered.
	Lowered time.Time `json:"lowered,omitzero"`
}

// memory is kept from one operation on a resource to the next.
type memory struct {
	// Functions names every function that this resource may have a claim on.
	Functions []string `json:"functions,omitempty"`
	// Operation is the id of the latest operation that started to write.
	Operation string `json:"operation,omitempty"`
	// Drift holds the manually set values that Operation overwrote, by settingKey. Its rollback restores them.
	Drift map[string]int32 `json:"drift,omitempty"`
}

// job is one step's work.
type job struct {
	*provider
	*Operation
	holder holder
	// wanted holds the template's values by function and qualifier. It is empty for a Delete.
	wanted map[string]map[string]int32
	// batchCost is how much of batchBudget this step has used.
	batchCost int
	// stackCache, which is keyed by stack id, and liveHolders save repeated calls within the step.
	stackCache  map[string]types.Stack
	liveHolders map[holder]bool
}

// phase is one part of an operation. It returns a Result to pause until the next step, or nil when it is complete.
// Every step runs the phases in order, so a complete phase must return at once.
type phase func(context.Context) (*operation.Result, error)

func (p *provider) step(ctx context.Context, op *Operation) (operation.Result, error) {
	if op.Stopping != "" {
		// There is nothing to clean up: the rollback or Delete that follows restores values from the claims.
		return operation.Done(nil), nil
	}
	if op.Request == cfn.RequestDelete {
		op.Props.Functions = nil
	}
	j := &job{
		provider: p, Operation: op, holder: holder{op.Stack, op.PhysicalID},
		wanted: wantedBy(op.Props), stackCache: map[string]types.Stack{}, liveHolders: map[holder]bool{},
	}
	for _, run := range []phase{j.authorize, j.plan, j.checkPlan, j.apply, j.handOver} {
		pause, err := run(ctx)
		if err != nil {
			return operation.Result{}, err
		}
		if pause != nil {
			return *pause, nil
		}
	}
	op.Memory.Functions = slices.Sorted(maps.Keys(j.wanted))
	return operation.Done(nil), nil
}

func wantedBy(p spec.Properties) map[string]map[string]int32 {
	wanted := map[string]map[string]int32{}
	for _, f := range p.Functions {
		values := map[string]int32{}
		if f.ReservedConcurrentExecutions != nil {
			values[reserved] = *f.ReservedConcurrentExecutions
		}
		for _, p := range f.ProvisionedConcurrency {
			// Lambda rejects a provisioned concurrency of 0, so that is applied by removing the configuration.
			values[p.Name()] = cmp.Or(p.ProvisionedConcurrentExecutions, unset)
		}
		wanted[f.Name()] = values
	}
	return wanted
}

// bestEffort is true for a rollback or a Delete, which skip what they cannot restore instead of failing.
func (j *job) bestEffort() bool { return j.rollingBack() || j.Request == cfn.RequestDelete }

func (j *job) rollingBack() bool { return j.StackInfo.Phase == stack.Rollback }

// Calls are made in batches, with a pause of one second after each. A batch uses two thirds of Lambda's rate limits:
// 100 calls a second for GetFunction, and 15 for all other calls together.
// https://docs.aws.amazon.com/lambda/latest/dg/gettingstarted-limits.html
const (
	batchBudget     = 60
	getFunctionCost = 1
	controlCost     = 6
	// timeForItem is how much time must be left in the step to start on another function or change.
	timeForItem = 3 * time.Second
)

// pauseIfBatchFull returns a pause if the batch has used its calls or its time, and otherwise nil.
func (j *job) pauseIfBatchFull(ctx context.Context, doing string, left int) *operation.Result {
	deadline, limited := ctx.Deadline()
	outOfTime := limited && j.batchCost > 0 && deadline.Sub(j.Now()) <= timeForItem
	if j.batchCost < batchBudget && !outOfTime {
		return nil
	}
	return new(operation.Again("Lambda's rate limit, with %d %s", left, doing).After(time.Second))
}
