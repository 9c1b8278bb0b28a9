package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/resource/migration"
)

// Outcome is how a deployment ended: its run's verdict, or one of the two below.
type Outcome string

// The outcomes of a deployment that CloudFormation did not complete.
const (
	StackRolledBack Outcome = "STACK_ROLLED_BACK"
	StackFailed     Outcome = "STACK_FAILED"
)

// Deployment is one stack operation, with all that Stackhand does for it.
type Deployment struct {
	StackID     string `json:"stackId"`
	StackName   string `json:"stackName"`
	StackStatus string `json:"stackStatus"`
	// Deployment is zero while the stack's first change set has not been executed.
	Deployment stack.Deployment `json:"deployment,omitzero"`
	// Outcome is empty until the deployment has ended. Until then, Waiting completes "waiting for".
	Outcome Outcome `json:"outcome,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Waiting string  `json:"waiting,omitempty"`
	// Runs has the gates' runs, then the post-deploy one, and once that has passed, those of nested stacks.
	Runs       []Run       `json:"runs"`
	Operations []Operation `json:"operations"`
	Links      Links       `json:"links"`
}

// deploymentBuilder gathers one Deployment.
type deploymentBuilder struct {
	*server
	Deployment
	described types.Stack
	record    runs.Stack
	// latest is true if the stack's current status belongs to this deployment, and not to a newer one.
	latest bool
}

func (s *server) deployment(r *http.Request) (Deployment, error) {
	ctx := r.Context()
	started, err := timeInQuery(r, "started")
	if err != nil {
		return Deployment{}, err
	}
	pinned := stack.Deployment{Started: started, Operations: r.URL.Query()["operation"]}
	described, err := s.stackInPath(r)
	if err != nil {
		return Deployment{}, err
	}
	b := s.newDeploymentBuilder(described)
	if described.StackStatus == types.StackStatusReviewInProgress {
		b.Waiting = "the stack's first change set to be executed"
		return b.Deployment, nil
	}
	// Read the ledger after DescribeStacks. It then has whatever that deployment registered, and shows whether it is a revert.
	b.record, err = runs.OfStack(ctx, s.store, b.StackID)
	if err != nil {
		return Deployment{}, err
	}
	if b.record.IsStale(described) {
		b.Waiting = "CloudFormation to show the stack's latest deployment"
		return b.Deployment, nil
	}
	b.selectDeployment(pinned)
	if err = b.addGates(ctx); err != nil {
		return Deployment{}, err
	}
	if err = b.setOutcome(ctx); err != nil {
		return Deployment{}, err
	}
	if b.Outcome == succeeded {
		err = b.checkResources(ctx)
	}
	return b.Deployment, err
}

func (s *server) newDeploymentBuilder(described types.Stack) *deploymentBuilder {
	id := *described.StackId
	return &deploymentBuilder{server: s, described: described, Deployment: Deployment{
		StackID: id, StackName: stack.NameOf(id), StackStatus: string(described.StackStatus),
		Runs: []Run{}, Operations: []Operation{}, Links: Links{Stack: stackLink(id)},
	}}
}

// selectDeployment picks the pinned deployment, or else the latest. A revert counts as part of the deployment that it reverses.
func (b *deploymentBuilder) selectDeployment(pinned stack.Deployment) {
	current := stack.DeploymentOf(b.described)
	switch {
	case !pinned.Started.IsZero() && !pinned.Same(current):
		b.Deployment.Deployment = pinned
		// AWS does not promise that a rollback keeps the identity of the operation that failed.
		b.latest = strings.Contains(b.StackStatus, "ROLLBACK")
	case b.record.Revert.Is(b.described):
		b.Deployment.Deployment = b.record.Latest.Deployment
	default:
		b.Deployment.Deployment = current
		b.latest = true
	}
}

func (b *deploymentBuilder) setOutcome(ctx context.Context) error {
	run, err := b.postDeployRun(ctx)
	if err == nil {
		shown := b.runOf(run)
		b.Runs = append(b.Runs, shown)
		b.Outcome = Outcome(run.Verdict)
		b.Reason = run.Reason
		if b.Outcome == "" {
			b.Waiting = cmp.Or(shown.Waiting, "the "+string(run.Stage)+" step")
		}
		return nil
	} else if !errors.Is(err, runs.ErrNoSuchRun) {
		return err
	}
	switch status := b.StackStatus; {
	case strings.HasPrefix(status, "DELETE_"):
		b.Outcome = Outcome(runs.Superseded)
		b.Reason = "the stack is " + status
	case !b.latest:
		b.Outcome = Outcome(runs.Superseded)
		b.Reason = "a newer deployment has begun"
	case strings.HasSuffix(status, "_IN_PROGRESS"):
		b.Waiting = "CloudFormation (" + status + ")"
	case strings.HasSuffix(status, "ROLLBACK_COMPLETE"):
		return b.setFailure(ctx, StackRolledBack, "CloudFormation rolled the deployment back")
	case runs.OperationOf(b.described.StackStatus) == "":
		return b.setFailure(ctx, StackFailed, "CloudFormation left the stack "+status)
	case b.record.Due(b.described):
		b.Waiting = "the stack's notification to start the actions"
	case b.record.IsRegistered():
		b.Outcome = succeeded
		b.Reason = "no actions were due"
	default:
		b.Outcome = succeeded
		b.Reason = "the stack is " + status + ", and has no post-deploy actions in install " + b.Name
	}
	return nil
}

func (b *deploymentBuilder) postDeployRun(ctx context.Context) (runs.Run, error) {
	id := runs.ID(b.StackID, b.Deployment.Deployment.Started)
	// DescribeStacks may still show the id of an earlier operation, so a matching id counts only for a run that started later.
	if noticed := b.record.Latest.Deployment; noticed.Same(b.Deployment.Deployment) && noticed.Started.After(b.Deployment.Deployment.Started) {
		id = b.record.Latest.RunID
	}
	if b.record.Latest.WasRequestedOn(b.Deployment.Deployment) {
		id = b.record.Latest.RunID
	}
	run, err := runs.Get(ctx, b.store, b.StackID, id)
	if !errors.Is(err, runs.ErrNoSuchRun) {
		return run, err
	}
	if i := slices.IndexFunc(b.record.Open, func(o runs.Opening) bool { return o.RunID == id }); i >= 0 {
		return b.record.Open[i].Run(b.StackID), nil
	}
	if id == b.record.Latest.RunID {
		return run, notFound("the latest deployment of stack %s is over 90 days old, and its verdict is no longer kept", b.StackName)
	}
	return run, err
}

// addGates adds the work inside the stack operation. A nested stack is known only while it has work running.
func (b *deploymentBuilder) addGates(ctx context.Context) (err error) {
	stacks := []string{b.StackID}
	if b.latest && stack.PhaseOf(b.described.StackStatus) != stack.Idle {
		b.Operations, err = b.operations(ctx, scope(b.StackID))
		if err != nil {
			return err
		}
		b.Operations = slices.DeleteFunc(b.Operations, Operation.Background)
		for _, o := range b.Operations {
			stacks = append(stacks, o.StackID)
		}
	}
	slices.Sort(stacks)
	for _, id := range slices.Compact(stacks) {
		records, err := ledger.List[runs.Stored](ctx, b.store, id, runs.Key(id, b.runIDPrefix(b.Deployment.Deployment.Started)).Sort)
		if err != nil {
			return err
		}
		for _, record := range records {
			if run := record.Value.Run; run.Gate != "" && run.Deployment.Same(b.Deployment.Deployment) {
				b.Runs = append(b.Runs, b.runOf(run))
			}
		}
	}
	copyGateWaits(b.Operations, b.Runs)
	return nil
}

// copyGateWaits has each gate's operation wait for what its run does. The run's record is the newer one once an
// approval has been answered.
func copyGateWaits(operations []Operation, all []Run) {
	for i, o := range operations {
		for _, run := range all {
			if run.StackID == o.StackID && run.Gate == o.LogicalID && !run.Started.Before(o.Started) {
				operations[i].Waiting = run.Waiting
			}
		}
	}
}

// runIDPrefix returns the common prefix of the ids of all runs since a time, so that a poll skips older runs.
func (s *server) runIDPrefix(since time.Time) string {
	first := runs.ID("", since.Add(-time.Minute))
	last := runs.ID("", s.Clock.Now().Add(time.Minute))
	for !strings.HasPrefix(last, first) {
		first = first[:len(first)-1]
	}
	return first
}

// setFailure sets the outcome, with the causes that the ledger has. CloudFormation's own reasons are left out, because they can quote parameters.
func (b *deploymentBuilder) setFailure(ctx context.Context, outcome Outcome, summary string) error {
	reasons := []string{summary}
	for _, run := range b.Runs {
		if run.Verdict == runs.Failed {
			reasons = append(reasons, "gate "+run.Gate+": "+run.Reason)
		}
	}
	entries, err := migration.History(ctx, b.store, b.StackID)
	for _, e := range entries {
		if e.Status == migration.Failed && !e.At.Before(b.Deployment.Deployment.Started) {
			reasons = append(reasons, "migration "+e.Name+" failed")
		}
	}
	b.Outcome = outcome
	b.Reason = strings.Join(reasons, "; ") + ". See the stack's events" + b.blueGreenAdvice(ctx)
	return err
}
