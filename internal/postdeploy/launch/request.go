package launch

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
	"stackhand/internal/postdeploy/runs"
)

// Refusal is why a stack's actions cannot be run now.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Request is a person's request to run a stack's actions.
type Request struct {
	// By is the caller's IAM identity.
	By string
	// Token makes a repeated request return the same run. It may be empty.
	Token string
}

// RunNow runs the actions of a stack's current deployment, whether or not they have run before. If they are running
// already, it returns that run.
func (l *Launcher) RunNow(ctx context.Context, described types.Stack, request Request) (runs.Opening, error) {
	stackID := *described.StackId
	record, err := runs.UpdateStack(ctx, l.store, stackID, func(r *ledger.Record[runs.Stack]) error {
		s := &r.Value
		if request.Token != "" && request.Token == s.Latest.Token {
			return ledger.ErrUnchanged
		}
		opening, err := currentDeployment(*s, described)
		if err != nil {
			return err
		}
		unnoticed := s.Expects(described) && opening.Deployment.Started.After(s.Latest.Deployment.Started)
		if !unnoticed && s.IndexOfOpen(s.Latest.RunID) >= 0 {
			s.Latest.Token = request.Token
			return nil
		}
		if unnoticed {
			opening.RunID = runs.ID(stackID, opening.Deployment.Started)
		} else {
			opening.RunID = runs.ID(stackID+" requested", l.clock.Now())
		}
		opening.RequestedBy = request.By
		opening.Token = request.Token
		s.Latest = s.AddRun(opening, l.clock.Now())
		s.Noticed = l.clock.Now()
		return nil
	})
	if err != nil || record.IndexOfOpen(record.Latest.RunID) < 0 {
		return record.Latest, err
	}
	return record.Latest, l.startRun(ctx, stackID, record.Latest)
}

// currentDeployment returns the deployment that a stack at rest is on.
func currentDeployment(s runs.Stack, described types.Stack) (runs.Opening, error) {
	name := stack.NameOf(*described.StackId)
	opening := runs.Opening{Operation: runs.OperationOf(described.StackStatus), Deployment: stack.DeploymentOf(described)}
	switch {
	case !s.IsRegistered():
		return opening, Refusal(fmt.Sprintf("stack %s has no Custom::PostDeployActions in this install; a gate only runs within a deployment", name))
	case s.IsStale(described):
		return opening, runs.ErrStaleRead
	case runs.RolledBackUpdate(described.StackStatus):
		// The stack is on the deployment before the one that failed.
		opening.Operation = "Update"
		opening.Deployment = runs.Before(opening.Deployment)
	case opening.Operation == "":
		return opening, Refusal(fmt.Sprintf("stack %s is %s; its actions can run once a deployment or a rollback has completed", name, described.StackStatus))
	}
	if !s.RunsOn(opening.Operation) {
		return opening, Refusal(fmt.Sprintf("the RunOn of stack %s leaves out %s, so its current deployment has no actions", name, opening.Operation))
	}
	return opening, nil
}
