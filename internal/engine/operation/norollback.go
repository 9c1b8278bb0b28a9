package operation

import (
	"context"
	"slices"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/stack"
)

// With rollback disabled, a rollback's Update can come while the stack's status shows a deployment, and fit that status.
// Only the stack's events show whether it is a rollback or a retry.

// findHiddenRollback reads the events only for an Update that asks for properties which the resource has had.
func (s *session) findHiddenRollback(ctx context.Context, d *delivery, info stack.Info) error {
	d.rollsBackAlone = false
	d.mayBeRollback = false
	in := s.record.Value.instanceOf(d.PhysicalResourceID)
	if d.RequestType != cfn.RequestUpdate || info.Phase != stack.Forward || !info.RollbackDisabled || in == nil || s.settings.Local {
		return nil
	}
	wanted := digestOf(d.ResourceProperties)
	if wanted != in.Properties {
		d.mayBeRollback = s.mayBeRollbackStack(ctx, d, info, in.updateFrom(wanted))
		return nil
	}
	old := digestOf(d.OldResourceProperties)
	if old == wanted {
		return nil
	}
	// The Update before this one may have been failed without the ledger.
	evidence, err := s.findEvidence(ctx, d, nil)
	d.rollsBackAlone = err == nil && evidence.RollsBackAlone
	if in.accountsFor(cfn.RequestUpdate, old) {
		return nil // it is most likely a retry, which a throttled DescribeStackEvents must not hold up
	}
	return err
}

// mayBeRollbackStack reports whether the status may be a stale one, of a failed retry that sent this resource nothing.
// Reversed is the Update that the request would reverse, or nil.
func (s *session) mayBeRollbackStack(ctx context.Context, d *delivery, info stack.Info, reversed *update) bool {
	longestWait := min(stack.LongestLag, d.deadline().Sub(d.sent)/2)
	if reversed == nil || reversed.SentBy.IsZero() || s.clock.Now().Sub(d.sent) >= longestWait {
		return false
	}
	ctx, cancel := s.withCallTimeout(ctx)
	defer cancel()
	return s.Stacks.MayBeRollingBack(ctx, info, stack.Request{LogicalID: d.LogicalResourceID, SentAfter: d.sent.Add(-stack.ClockSkew)}, reversed.SentBy)
}

// updateFrom returns the newest Update whose old properties had that digest, or nil.
func (in *instance) updateFrom(properties string) *update {
	if in.LastUpdate != nil && in.LastUpdate.From == properties {
		return in.LastUpdate
	}
	if i := slices.IndexFunc(in.EarlierUpdates, func(u update) bool { return u.From == properties }); i >= 0 {
		return &in.EarlierUpdates[i]
	}
	return nil
}
