package launch

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
	"stackhand/internal/postdeploy/runs"
)

// RollBack opens a run that reverts the stack to the previous deployment that passed. The run plans and vets the
// revert, and then waits for a person to confirm it.
func (l *Launcher) RollBack(ctx context.Context, described types.Stack, request Request) (runs.Opening, error) {
	stackID := *described.StackId
	var opening runs.Opening
	_, err := runs.UpdateStack(ctx, l.store, stackID, func(r *ledger.Record[runs.Stack]) error {
		s := &r.Value
		repeated := slices.IndexFunc(s.Open, func(o runs.Opening) bool { return o.Rollback && o.Token != "" && o.Token == request.Token })
		if repeated >= 0 {
			opening = s.Open[repeated]
			return ledger.ErrUnchanged
		}
		if err := checkRollback(*s, described); err != nil {
			return err
		}
		opening = runs.Opening{
			RunID: runs.ID(stackID+" rollback", l.clock.Now()), Operation: "Update", Deployment: stack.DeploymentOf(described),
			RequestedBy: request.By, Token: request.Token, Rollback: true, Follows: s.Latest.RunID,
		}
		if runs.RolledBackUpdate(described.StackStatus) {
			opening.Deployment = runs.Before(opening.Deployment)
		}
		opening = s.AddRun(opening, l.clock.Now())
		return nil
	})
	if err != nil {
		return opening, err
	}
	return opening, l.startRun(ctx, stackID, opening)
}

func checkRollback(s runs.Stack, described types.Stack) error {
	refuse := func(format string, args ...any) error {
		return Refusal("stack " + stack.NameOf(*described.StackId) + " " + fmt.Sprintf(format, args...))
	}
	switch {
	case described.RootId != nil:
		return refuse("is nested; roll back its root, %s", stack.NameOf(*described.RootId))
	case !s.IsRegistered():
		return refuse("has no Custom::PostDeployActions in this install, so none of its deployments was recorded")
	case s.IsStale(described):
		return runs.ErrStaleRead
	case runs.OperationOf(described.StackStatus) == "" && !runs.RolledBackUpdate(described.StackStatus):
		return refuse("is %s; it can be rolled back once a deployment or a rollback has completed", described.StackStatus)
	case len(s.Open) > 0 && s.Open[0].Rollback:
		return refuse("already has a rollback, run %s; wait for it, or answer it with `stackhand approve` or `stackhand reject`", s.Open[0].RunID)
	case len(s.Open) > 0:
		return refuse("is running its actions, in run %s; wait for the verdict, or stop the run's execution", s.Open[0].RunID)
	case s.Expects(described) && stack.DeploymentOf(described).Started.After(s.Latest.Deployment.Started):
		return refuse("has a deployment whose actions have not started; wait for them, or start them with `stackhand run`")
	case s.Baseline == "":
		return refuse("has no deployment that passed, so there is none to go back to")
	}
	return nil
}
