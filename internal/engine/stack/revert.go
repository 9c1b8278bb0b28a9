package stack

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/ledger"
)

// RevertPrefix starts the name of every change set that reverts a deployment.
const RevertPrefix = "stackhand-revert-"

// Revert marks a root stack as being reverted. To CloudFormation a revert is one more update, so this record is how
// providers tell. It is written before the change set is executed, and removed once the stack has settled.
type Revert struct {
	ChangeSetID string `json:"changeSetId"`
	// ReversesFrom is just after the start of the deployment that the revert goes back to.
	ReversesFrom time.Time `json:"reversesFrom,omitzero"`
	// StableAt is when that deployment's run began, if that is still known.
	StableAt time.Time `json:"stableAt,omitzero"`
	// Warnings are for the verdict. Each says what one resource does not bring back.
	Warnings map[string]string `json:"warnings,omitempty"`
}

// RevertKey is where a stack's Revert is kept.
func RevertKey(rootID string) ledger.Key { return ledger.Key{Partition: rootID, Sort: "revert"} }

// runningRevert returns nil unless the stack is being reverted.
func (r *Reader) runningRevert(ctx context.Context, root types.Stack) (*Revert, error) {
	changeSet := aws.ToString(root.ChangeSetId)
	updating := root.StackStatus == types.StackStatusUpdateInProgress || root.StackStatus == types.StackStatusUpdateCompleteCleanupInProgress
	// Only a stack with a service role is ever reverted.
	if updating && changeSet == "" && root.RoleARN != nil {
		return r.revertInEvents(ctx, root)
	}
	if !updating || !strings.Contains(changeSet, ":changeSet/"+RevertPrefix) {
		return nil, nil
	}
	// The name alone proves nothing: anyone can choose it, and a later direct update may leave it on the stack.
	mark, err := ledger.Load[Revert](ctx, r.store, RevertKey(aws.ToString(root.StackId)))
	if err != nil || mark.Value.ChangeSetID != changeSet {
		return nil, err
	}
	return &mark.Value, nil
}

// revertInEvents is for an update that shows no change set, since AWS does not promise to show one while it is executed.
// A revert's events carry its change set's name as their token.
func (r *Reader) revertInEvents(ctx context.Context, root types.Stack) (*Revert, error) {
	id := aws.ToString(root.StackId)
	mark, err := ledger.Load[Revert](ctx, r.store, RevertKey(id))
	if err != nil || !mark.Exists() {
		return nil, err
	}
	events, err := r.EventsSinceStable(ctx, id, DeploymentOf(root))
	if err != nil || len(events.list) == 0 {
		return nil, err
	}
	if events.StableAt.After(DeploymentOf(root).Started) {
		return nil, staleError("the status of stack " + NameOf(id) + " does not show its current operation yet")
	}
	if !strings.Contains(mark.Value.ChangeSetID, ":changeSet/"+aws.ToString(events.list[0].ClientRequestToken)+"/") {
		return nil, nil
	}
	return &mark.Value, nil
}

// SetRevertWarning sets a resource's warning in the verdict of the revert that is running. An empty one removes it.
func SetRevertWarning(ctx context.Context, store ledger.Store, s Info, logicalID, warning string) error {
	key := s.Name() + "/" + logicalID
	_, err := ledger.Update(ctx, store, RevertKey(cmp.Or(s.RootID, s.ID)), func(r *ledger.Record[Revert]) error {
		switch {
		case !r.Exists() || r.Value.Warnings[key] == warning:
			return ledger.ErrUnchanged
		case warning == "":
			delete(r.Value.Warnings, key)
		case r.Value.Warnings == nil:
			r.Value.Warnings = map[string]string{key: warning}
		default:
			r.Value.Warnings[key] = warning
		}
		return nil
	})
	return err
}
