package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
	"stackhand/internal/postdeploy/runs"
)

func wayBack() response { return allow("Stackhand never stops a rollback or a revert.") }

// judgeTiming decides what does not depend on the template: a way back always goes ahead, and nothing else starts while
// the last deployment is still being tested or reverted.
func (h *hook) judgeTiming(ctx context.Context, r request) (verdict response, decided bool, err error) {
	info, err := h.stacks.Describe(ctx, r.StackID)
	if errors.Is(err, stack.ErrNotFound) || errors.Is(err, stack.ErrHidden) {
		// Its runs can still be looked up, so that a revert goes ahead even if CloudFormation hides the stack.
		info = stack.Info{ID: r.StackID}
		err = nil
	}
	if err != nil || info.Phase == stack.Rollback && r.Data.TargetType == stackTarget {
		return wayBack(), true, err
	}
	active, err := runs.Active(ctx, h.store, cmp.Or(info.RootID, info.ID))
	if err != nil || len(active) == 0 {
		return response{}, false, err
	}
	if reverting, err := h.isRevert(ctx, r, info, active); reverting || err != nil {
		return wayBack(), true, err
	}
	// A run that nothing is driving may never end. If it is resumed, it gives way to the newer deployment.
	active = slices.DeleteFunc(active, func(run runs.ActiveRun) bool { return !run.Driven(h.Clock.Now()) })
	if len(active) == 0 {
		return response{}, false, nil
	}
	message := fmt.Sprintf("The post-deploy run %s of stack %s has not ended (stage: %s), and may yet revert the stack.", active[0].ID, active[0].StackName, active[0].Stage)
	const fix = "Deploy again once it has its verdict."
	return deny(message+" "+fix, failedAnnotation("post-deploy-running", message, fix)), true, nil
}

// isRevert goes by the run's id in a change set's name, because the revert is only marked when it is about to be executed.
func (h *hook) isRevert(ctx context.Context, r request, info stack.Info, active []runs.ActiveRun) (bool, error) {
	for _, run := range active {
		// CloudFormation names a nested stack's change sets itself. Any other deployment is stopped at the root.
		nested := info.RootID != "" && isReverting(run)
		if nested || strings.Contains(r.changeSet(), ":changeSet/"+stack.RevertPrefix+run.ID) {
			return true, nil
		}
	}
	if r.changeSet() != "" {
		return false, nil
	}
	// AWS does not promise to name the change set that a stack operation comes from.
	mark, err := ledger.Load[stack.Revert](ctx, h.store, stack.RevertKey(info.ID))
	return err == nil && mark.Exists(), err
}
