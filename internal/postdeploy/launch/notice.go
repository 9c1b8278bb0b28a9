package launch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/postdeploy/runs"
)

const (
	// hintLife is how long a stack at rest is read again for a completion that a hint claims and no read has shown.
	hintLife = 15 * time.Minute
	// staleLife is the same, for a stack whose reads are known to be stale.
	staleLife = 24 * time.Hour
)

// ErrPostponed is wrapped around a transient error after which the reconciler will finish the work.
var ErrPostponed = errors.New("left to the reconciler")

// Notice gives a stack's completed deployment its run, and returns the stack's open runs. The hint may be late,
// repeated or forged, so it goes by what DescribeStacks says.
func (l *Launcher) Notice(ctx context.Context, stackID string, hint runs.Hint) ([]runs.Opening, error) {
	var transient error
	record, err := runs.UpdateStack(ctx, l.store, stackID, func(r *ledger.Record[runs.Stack]) error {
		transient = nil
		// A hint from before the stack was last seen complete says nothing new, and DescribeStacks has a low rate limit.
		outdated := !hint.Time.IsZero() && hint.Time.Add(runs.ClockSkew).Before(r.Value.Noticed)
		if !r.Value.IsRegistered() || outdated {
			return ledger.ErrUnchanged
		}
		described, err := l.describe(ctx, stackID)
		if err == nil {
			err = l.openRun(ctx, &r.Value, described, hint)
		}
		if !awserr.Retryable(err) {
			return err
		}
		transient = err
		if !r.Value.Postpone(hint, l.clock.Now()) {
			return ledger.ErrUnchanged
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// Every open run is started, because an earlier invocation may have crashed between its write and its start.
	for _, opening := range record.Open {
		err = l.startRun(ctx, stackID, opening)
		if awserr.Retryable(err) {
			transient = err
		} else if err != nil {
			return nil, err
		}
	}
	if transient != nil {
		return record.Open, fmt.Errorf("%w: %w", ErrPostponed, transient)
	}
	return record.Open, nil
}

// Reconcile is Notice without a notification. It returns the stack's open runs, and starts no execution.
func (l *Launcher) Reconcile(ctx context.Context, stackID string) ([]runs.Opening, error) {
	var gone bool
	record, err := runs.UpdateStack(ctx, l.store, stackID, func(r *ledger.Record[runs.Stack]) error {
		s := &r.Value
		var described types.Stack
		if s.IsRegistered() {
			var err error
			described, err = l.describe(ctx, stackID)
			if err != nil {
				return err
			}
		}
		gone = described.StackId == nil
		var hint runs.Hint
		if s.Pending != nil {
			hint = s.Pending.Hint
		}
		err := l.openRun(ctx, s, described, hint)
		if !errors.Is(err, ledger.ErrUnchanged) && !errors.Is(err, runs.ErrStaleRead) {
			return err
		}
		if s.Pending == nil || !gone && l.stillPending(*s, described) {
			return ledger.ErrUnchanged
		}
		s.Pending = nil
		return nil
	})
	if err == nil && gone {
		err = runs.Unwatch(ctx, l.store, stackID)
	}
	return record.Open, err
}

// stillPending reports whether a stack that got no run just now may yet show a deployment that needs one.
func (l *Launcher) stillPending(s runs.Stack, described types.Stack) bool {
	age := l.clock.Now().Sub(s.Pending.Since)
	switch {
	case s.IsStale(described):
		return age < staleLife
	case stack.PhaseOf(described.StackStatus) != stack.Idle:
		return true
	}
	return age < stack.LongestLag || s.Pending.Status != "" && age < hintLife
}

// describe returns a zero stack for one that is deleted, or being deleted.
func (l *Launcher) describe(ctx context.Context, stackID string) (types.Stack, error) {
	described, err := l.stacks.Get(ctx, stackID)
	if errors.Is(err, stack.ErrNotFound) || strings.HasPrefix(string(described.StackStatus), "DELETE_") {
		return types.Stack{}, nil
	}
	return described, err
}

// openRun adds a run to the record, if the stack has a deployment that needs one. It returns ledger.ErrUnchanged if
// there is none, and runs.ErrStaleRead if the read may be too old to show it.
func (l *Launcher) openRun(ctx context.Context, s *runs.Stack, described types.Stack, hint runs.Hint) error {
	if described.StackId == nil {
		return ledger.ErrUnchanged
	}
	if s.IsStale(described) || l.lacksUpdate(*s, described, hint) {
		return runs.ErrStaleRead
	}
	opening := completedDeployment(*s, described, hint)
	if !opening.Deployment.Started.After(s.Latest.Deployment.Started) {
		if contradicts(*s, described, hint) {
			return runs.ErrStaleRead
		}
		return ledger.ErrUnchanged
	}
	reverted, err := l.revertedByRoot(ctx, described, opening.Deployment)
	if err != nil {
		return err
	}
	if s.Expects(described) {
		s.Noticed = l.clock.Now()
		s.Pending = nil
	} else {
		// A newer deployment has begun. Noticed stays before its start, so that the event of its completion is not ignored.
		s.Noticed = stack.DeploymentOf(described).Started.Add(-runs.ClockSkew)
	}
	if reverted {
		s.Revert = runs.Revert{Deployment: &opening.Deployment}
		return nil
	}
	opening.RunID = runs.ID(*described.StackId, opening.Deployment.Started)
	s.Latest = s.AddRun(opening, l.clock.Now())
	return nil
}

// lacksUpdate reports whether the read shows a stack as just created, though the hint is of an update. The actions may
// have come with that update, and would then run for both. A hint that may be forged is believed only for a moment.
func (l *Launcher) lacksUpdate(s runs.Stack, described types.Stack, hint runs.Hint) bool {
	believed := hint.Trusted || l.clock.Now().Sub(s.Since) < stack.LongestLag
	return believed && hint.Status == types.StackStatusUpdateComplete && described.StackStatus == types.StackStatusCreateComplete
}

// completedDeployment returns the newest deployment that is known to have completed, unless that is a revert.
func completedDeployment(s runs.Stack, described types.Stack, hint runs.Hint) runs.Opening {
	deployment := stack.DeploymentOf(described)
	if s.Expects(described) {
		return runs.Opening{Operation: runs.OperationOf(described.StackStatus), Deployment: deployment}
	}
	overtaken := !deployment.Started.Before(hint.Time) && !s.Revert.Is(described)
	if !overtaken || !hint.Trusted || !s.IsNews(hint) {
		return runs.Opening{}
	}
	// A newer deployment has begun, and may roll back to the hint's.
	return runs.Opening{Operation: runs.OperationOf(hint.Status), Deployment: runs.Before(deployment)}
}

// contradicts reports whether the read lacks a completion that the hint claims.
func contradicts(s runs.Stack, described types.Stack, hint runs.Hint) bool {
	mayBeAboutTheRevert := !hint.Trusted && s.Revert.Is(described)
	// No skew is allowed for, because a wrong guess here only costs a few more reads.
	return hint.Time.After(s.Noticed) && s.WasRegisteredBy(hint) && !mayBeAboutTheRevert && stack.DeploymentOf(described).Started.Before(hint.Time)
}

// revertedByRoot reports whether a nested stack's deployment is part of its root's revert.
func (l *Launcher) revertedByRoot(ctx context.Context, described types.Stack, d stack.Deployment) (bool, error) {
	rootID := aws.ToString(described.RootId)
	if rootID == "" {
		return false, nil
	}
	record, err := runs.OfStack(ctx, l.store, rootID)
	if err != nil || record.Revert.ChangeSetID == "" {
		return false, err
	}
	root, err := l.stacks.Get(ctx, rootID)
	if err != nil {
		return false, err
	}
	if record.IsStale(root) || record.Revert.Deployment == nil && !record.Revert.Is(root) && len(record.Open) > 0 {
		// The root's run is about to execute the revert, or has just done so.
		return false, runs.ErrStaleRead
	}
	if !record.Revert.Is(root) || d.Started.Before(stack.DeploymentOf(root).Started) {
		return false, nil
	}
	// A nested stack can also be updated alone, after the revert.
	run, err := runs.Get(ctx, l.store, rootID, record.Latest.RunID)
	if errors.Is(err, runs.ErrNoSuchRun) {
		return false, nil
	}
	return run.Ended.IsZero() || d.Started.Before(run.Ended), err
}
