package runs

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
)

// Stack is the one record of a stack's Custom::PostDeployActions that all its runs share.
type Stack struct {
	// Registered is keyed by logical id, and Since is when the first was.
	Registered map[string]Registration `json:"registered,omitempty"`
	Since      time.Time               `json:"since,omitzero"`
	// Latest is the newest deployment that was given a run, and Noticed the time up to which completions are known.
	Latest  Opening   `json:"latest,omitzero"`
	Noticed time.Time `json:"noticed,omitzero"`
	// Newest is when the newest deployment that sent Custom::PostDeployActions a request began, or a newer one that a
	// run has seen.
	Newest time.Time `json:"newest,omitzero"`
	// Pending is set while a deployment may complete, or have completed, without getting its run.
	Pending *Pending `json:"pending,omitempty"`
	// Open holds the runs that have not ended, oldest first. A run's own record comes with its first step.
	Open []Opening `json:"open,omitempty"`
	// Baseline is the run whose snapshot a revert goes back to. Discarded snapshots are still to be deleted.
	Baseline  string   `json:"baseline,omitempty"`
	Discarded []string `json:"discarded,omitempty"`
	// BaselineFingerprint is that of the baseline's snapshot. It is empty if an earlier release set the baseline.
	BaselineFingerprint string `json:"baselineFingerprint,omitempty"`
	// Previous is the baseline before this one. Its snapshot is kept for a rollback that a person asks for.
	Previous Passed `json:"previous,omitzero"`
	// Revert is the latest revert, whose completion must start nothing.
	Revert Revert `json:"revert,omitzero"`
}

// Passed is a deployment that passed, and whose snapshot is kept.
type Passed struct {
	RunID       string `json:"runId"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

// Registration is what readers need to know of one Custom::PostDeployActions.
type Registration struct {
	PhysicalID string   `json:"physicalId"`
	RunOn      []string `json:"runOn"`
	// Deployed is when the deployment that made it began. It is zero if a rollback made it.
	Deployed time.Time `json:"deployed,omitzero"`
}

// Opening is a deployment that has been given a run.
type Opening struct {
	RunID      string           `json:"runId"`
	Operation  string           `json:"operation"`
	Deployment stack.Deployment `json:"deployment"`
	// Opened is zero if an earlier release opened the run.
	Opened time.Time `json:"opened,omitzero"`
	// RequestedBy and Token come from a person's request to run the actions.
	RequestedBy string `json:"requestedBy,omitempty"`
	Token       string `json:"token,omitempty"`
	// Rollback is true if the request was to revert the stack. Follows is then the stack's latest run at that time.
	Rollback bool   `json:"rollback,omitempty"`
	Follows  string `json:"follows,omitempty"`
	// StepToken authenticates the run's executions.
	StepToken execution.Token `json:"stepToken,omitempty"`
}

// Revert identifies a revert: by its change set alone until the update has been seen.
type Revert struct {
	ChangeSetID string            `json:"changeSetId"`
	Deployment  *stack.Deployment `json:"deployment,omitempty"`
}

// Is reports whether the stack's latest deployment is this revert. A later direct update may leave the change set's
// id on the stack, so the id is only used until the revert's deployment is known.
func (r Revert) Is(described types.Stack) bool {
	if r.Deployment != nil {
		return r.Deployment.Same(stack.DeploymentOf(described))
	}
	return r.ChangeSetID != "" && r.ChangeSetID == aws.ToString(described.ChangeSetId)
}

const stackSortKey = "post-deploy"

// StackKey is where a Stack is kept.
func StackKey(stackID string) ledger.Key { return ledger.Key{Partition: stackID, Sort: stackSortKey} }

// OfStack reads a stack's record, which is zero if there is none.
func OfStack(ctx context.Context, store ledger.Store, stackID string) (Stack, error) {
	record, err := ledger.Load[Stack](ctx, store, StackKey(stackID))
	if err != nil {
		return Stack{}, err
	}
	return record.Value, nil
}

// UpdateStack changes a stack's record, as ledger.Update does. The record is in the running index while the
// reconciler has a reason to look at it.
func UpdateStack(ctx context.Context, store ledger.Store, stackID string, change func(*ledger.Record[Stack]) error) (Stack, error) {
	record, err := ledger.Update(ctx, store, StackKey(stackID), func(r *ledger.Record[Stack]) error {
		err := change(r)
		r.Running = r.Value.Pending != nil || len(r.Value.Open) > 0
		return err
	})
	if err != nil {
		return Stack{}, err
	}
	return record.Value, nil
}

// SetBaseline makes a deployment that has passed the baseline. The old baseline becomes the previous one, unless the
// two are the same deployment.
func (s *Stack) SetBaseline(passed Passed) {
	if passed.Fingerprint == s.BaselineFingerprint {
		s.discard(s.Baseline)
	} else {
		s.discard(s.Previous.RunID)
		s.Previous = Passed{RunID: s.Baseline, Fingerprint: s.BaselineFingerprint}
	}
	s.Baseline = passed.RunID
	s.BaselineFingerprint = passed.Fingerprint
}

// DropBaseline discards the baseline, in favour of the previous one if there is one.
func (s *Stack) DropBaseline() {
	s.discard(s.Baseline)
	s.Baseline = s.Previous.RunID
	s.BaselineFingerprint = s.Previous.Fingerprint
	s.Previous = Passed{}
}

func (s *Stack) discard(runID string) {
	if runID != "" {
		s.Discarded = append(s.Discarded, runID)
	}
}

// AddRun adds a run to Open, and returns it with its token.
func (s *Stack) AddRun(o Opening, now time.Time) Opening {
	o.Opened = now
	o.StepToken = execution.NewToken()
	s.Open = append(s.Open, o)
	return o
}

// IndexOfOpen returns the position of a run in Open, or -1.
func (s Stack) IndexOfOpen(runID string) int {
	return slices.IndexFunc(s.Open, func(o Opening) bool { return o.RunID == runID })
}

// IsRegistered reports whether the stack has a Custom::PostDeployActions.
func (s Stack) IsRegistered() bool { return len(s.Registered) > 0 }

// RegisteredAmong returns the registrations of the resources, whose keys are logical ids. A registration outlives its
// resource if that was retained, or if its Delete failed or still waits in the retry queue.
func (s Stack) RegisteredAmong(resources map[string]string) map[string]Registration {
	among := map[string]Registration{}
	for id := range resources {
		if registration, ok := s.Registered[id]; ok {
			among[id] = registration
		}
	}
	return among
}

// OperationOf returns Create, Update or Import for the status that completes one, and otherwise "".
func OperationOf(status types.StackStatus) string {
	switch status {
	case types.StackStatusCreateComplete:
		return "Create"
	case types.StackStatusUpdateComplete:
		return "Update"
	case types.StackStatusImportComplete:
		return "Import"
	default:
		return ""
	}
}

// RolledBackUpdate reports whether the status ends a rollback to an earlier deployment.
func RolledBackUpdate(status types.StackStatus) bool {
	return status == types.StackStatusUpdateRollbackComplete || status == types.StackStatusImportRollbackComplete
}

// Expects reports whether the stack's current deployment has a run or will get one, with or without actions.
func (s Stack) Expects(described types.Stack) bool {
	return s.IsRegistered() && OperationOf(described.StackStatus) != "" && !s.Revert.Is(described)
}

// Due reports whether that run has actions.
func (s Stack) Due(described types.Stack) bool {
	return s.Expects(described) && s.RunsOn(OperationOf(described.StackStatus))
}

// RunsOn reports whether any of the stack's actions run for the operation.
func (s Stack) RunsOn(operation string) bool {
	for _, r := range s.Registered {
		if slices.Contains(r.RunOn, operation) {
			return true
		}
	}
	return false
}

// WasRequestedOn reports whether a person asked for the run while d was the stack's latest deployment.
func (o Opening) WasRequestedOn(d stack.Deployment) bool {
	return o.RequestedBy != "" && (o.Deployment.Started.Equal(d.Started) || o.Deployment.Started.Equal(Before(d).Started))
}

// Before stands for the deployment that came before d, once DescribeStacks shows nothing of it.
func Before(d stack.Deployment) stack.Deployment {
	return stack.Deployment{Started: d.Started.Add(-time.Millisecond)}
}

// Run returns the run as it is before its first step.
func (o Opening) Run(stackID string) Run {
	run := Run{
		ID: o.RunID, StackID: stackID, StackName: stack.NameOf(stackID), Operation: o.Operation, Deployment: o.Deployment,
		RequestedBy: o.RequestedBy, Stage: Snapshotting, Actions: []Action{},
	}
	if o.Rollback {
		run.Rollback = &Rollback{}
	}
	return run
}
