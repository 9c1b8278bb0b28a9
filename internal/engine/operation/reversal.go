package operation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
)

// A rollback usually reverses the one Update of its own deployment. It reverses the Updates of earlier deployments too
// when it follows retries with rollback disabled, or when a revert goes back several releases. AWS may also report
// RollbackStack and ContinueUpdateRollback as deployments of their own.

// earlierUpdatesKept bounds the size of the record, which every poll rewrites.
const earlierUpdatesKept = 15

// update is what a rollback needs to know of an Update that it may reverse.
type update struct {
	Operation string `json:"operation"`
	// Properties is the digest of the properties that it asked for, and From of those that it left.
	Properties string `json:"properties"`
	From       string `json:"from,omitempty"`
	// Deployment comes from a read that may have been stale, so it can be too early. SentBy then shows that.
	Deployment stack.Deployment  `json:"deployment"`
	SentBy     time.Time         `json:"sentBy,omitzero"`
	DataBefore map[string]string `json:"dataBefore,omitempty"`
}

func (u update) isPartOf(d stack.Deployment) bool {
	return u.Deployment.Same(d) || misreadAsEarlier(u.Deployment, u.SentBy, d)
}

// isWithinReachOf reports whether the rollback is known to go back past the Update.
func (u update) isWithinReachOf(rollback stack.Info) bool {
	return reaches(rollback, u.Deployment.Started) || !rollback.StableAt.IsZero() && u.SentBy.After(rollback.StableAt)
}

// addUpdate makes u the LastUpdate.
func (in *instance) addUpdate(u update) {
	if last := in.LastUpdate; last != nil {
		earlier := *last
		earlier.Properties = ""
		earlier.Deployment.Operations = nil
		in.EarlierUpdates = slices.Insert(in.EarlierUpdates, 0, earlier)
	}
	if len(in.EarlierUpdates) > earlierUpdatesKept {
		in.ForgottenUpdate = in.EarlierUpdates[earlierUpdatesKept].Deployment.Started
		in.EarlierUpdates = in.EarlierUpdates[:earlierUpdatesKept]
	}
	in.LastUpdate = &u
}

// reversedBy needs the deployment as well as the properties. A forward Update that arrives late, during a rollback,
// can look just like the reverse of the deployment before.
func (u *update) reversedBy(rollback stack.Info, old string) bool {
	switch {
	case u == nil:
		return false
	case !rollback.ReversesFrom.IsZero():
		return u.isWithinReachOf(rollback)
	}
	return u.Properties == old && (rollback.Reverting || u.isPartOf(rollback.Deployment))
}

// reaches reports whether the rollback goes back past the deployment that started then.
func reaches(rollback stack.Info, started time.Time) bool {
	return !rollback.ReversesFrom.IsZero() && !started.Before(rollback.ReversesFrom)
}

// reversedUpdates returns the Updates that a rollback reverses, newest first. Wanted and old are the digests of its two
// sets of properties.
func (in *instance) reversedUpdates(rollback stack.Info, wanted, old string) []update {
	if !in.LastUpdate.reversedBy(rollback, old) {
		return nil
	}
	reversed := []update{*in.LastUpdate}
	if rollback.Reverting && in.LastUpdate.Deployment.Same(rollback.Deployment) {
		return reversed // a nested stack is rolling the revert back, and its root does not show that yet
	}
	for _, u := range in.EarlierUpdates {
		// A rollback gives the resource exactly its old properties back. A revert does not: it replaces task definitions anew.
		arrived := !rollback.Reverting && reversed[len(reversed)-1].From == wanted
		if arrived || !u.isWithinReachOf(rollback) {
			break
		}
		reversed = append(reversed, u)
	}
	return reversed
}

// linkRollback gives a rollback the Updates that it reverses, and the attributes from before the oldest of them.
func (c *change) linkRollback(in *instance, wanted, old string) {
	op := c.op
	if wanted == in.Properties {
		in.Overtaken = &overtaken{Properties: old, Signed: op.Signed}
	}
	reversed := in.reversedUpdates(op.Stack, wanted, old)
	for _, u := range reversed {
		op.Reverses = cmp.Or(op.Reverses, u.Operation)
		op.ReversedUpdates = append(op.ReversedUpdates, u.Operation)
		op.Previous = u.DataBefore
	}
	const harm = ". Its attributes may be those of a later release, and an Undo may not have run"
	switch {
	case op.Stack.ReversesFromError != "":
		c.alarm(op, RollbackUnfinished, "it is not known which updates this rollback reverses: "+op.Stack.ReversesFromError+harm)
	case len(reversed) > earlierUpdatesKept && reaches(op.Stack, in.ForgottenUpdate):
		c.alarm(op, RollbackUnfinished, "this rollback reverses more updates of the resource than Stackhand keeps"+harm)
	}
}

// findReversesFrom reads from the stack's events how far back a rollback goes. It makes no call in the usual case,
// where the request is the exact reverse of an Update in the same deployment.
func (s *session) findReversesFrom(ctx context.Context, d *delivery, info *stack.Info) error {
	in := s.record.Value.instanceOf(d.PhysicalResourceID)
	if d.RequestType != cfn.RequestUpdate || info.Phase != stack.Rollback || info.Reverting || in == nil || in.LastUpdate == nil {
		return nil
	}
	wanted := digestOf(d.ResourceProperties)
	last := in.LastUpdate
	if last.Properties == wanted || last.isPartOf(info.Deployment) && cmp.Or(last.From, wanted) == wanted {
		return nil
	}
	ctx, cancel := s.withCallTimeout(ctx)
	defer cancel()
	events, err := s.Stacks.EventsSinceStable(ctx, cmp.Or(info.RootID, info.ID), info.Deployment)
	if err != nil && !awserr.Retryable(err) {
		info.ReversesFromError = Explain(err)
		return nil
	}
	info.ReversesFrom = events.StableAt
	info.StableAt = events.StableAt
	return err
}

// reversedUpdates allows for operations that an earlier release recorded with Reverses alone.
func (op *entry) reversedUpdates() []string {
	if op.ReversedUpdates == nil && op.Reverses != "" {
		return []string{op.Reverses}
	}
	return op.ReversedUpdates
}
