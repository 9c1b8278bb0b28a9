package runs

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
)

// Hint is a notification's claim that a stack reached a status.
type Hint struct {
	Status types.StackStatus `json:"status,omitempty"`
	Time   time.Time         `json:"time,omitzero"`
	// Trusted is true if only CloudFormation can have sent it, and it is not about a revert.
	Trusted bool `json:"trusted,omitempty"`
}

// ClockSkew is allowed between an event's time and a function's.
const ClockSkew = 5 * time.Second

// IsNews reports whether the hint claims a completion that the record does not know of.
func (s Stack) IsNews(hint Hint) bool {
	return hint.Time.After(s.Noticed.Add(ClockSkew)) && s.WasRegisteredBy(hint)
}

// WasRegisteredBy reports whether the stack had actions at the hint's time, which EventBridge gives in whole seconds.
func (s Stack) WasRegisteredBy(hint Hint) bool {
	return !hint.Time.Before(s.Since.Truncate(time.Second))
}

// Pending asks the reconciler to look for a deployment that has no run yet. The Hint is zero unless a notification
// could not be acted on.
type Pending struct {
	Hint
	Since time.Time `json:"since"`
}

// NoteDeployment records a deployment that has no run yet, so that it gets one even if its notification is lost.
func (s *Stack) NoteDeployment(d stack.Deployment, now time.Time) {
	if d.Started.After(s.Newest) {
		s.Newest = d.Started
	}
	if s.Pending == nil && d.Started.After(s.Latest.Deployment.Started) {
		s.Pending = &Pending{Since: now}
	}
}

// NoteRequest records that a deployment is in progress, whatever a stale read may have said of it.
func (s *Stack) NoteRequest(d stack.Deployment, now time.Time) {
	s.NoteDeployment(d, now)
	if s.Pending == nil {
		s.Pending = &Pending{Since: now}
	}
}

// Postpone leaves a hint to the reconciler. It returns false if the record holds a better one.
func (s *Stack) Postpone(hint Hint, now time.Time) bool {
	switch held := s.Pending; {
	case held == nil || held.Status == "":
	case hint.Trusted != held.Trusted && held.Trusted:
		return false
	case hint.Trusted == held.Trusted && !hint.Time.After(held.Time):
		return false
	}
	s.Pending = &Pending{Hint: hint, Since: now}
	return true
}

// UnsettledStacks returns the ARNs of the stacks that have an open run, or a deployment that may need one. It may lag
// by a moment.
func UnsettledStacks(ctx context.Context, store ledger.Store) ([]string, error) {
	items, err := store.Running(ctx, stackSortKey)
	var ids []string
	for _, item := range items {
		ids = append(ids, item.Key.Partition)
	}
	return ids, err
}

// watchList is the partition that has an item for each registered stack.
const watchList = "post-deploy-stacks"

// Watch puts a stack on the list that the reconciler checks in turn. A deployment that does not change
// Custom::PostDeployActions sends it no request, so if its notification is lost, nothing else would find it.
func Watch(ctx context.Context, store ledger.Store, stackID string) error {
	_, err := ledger.Update(ctx, store, ledger.Key{Partition: watchList, Sort: stackID}, func(r *ledger.Record[struct{}]) error {
		if r.Exists() {
			return ledger.ErrUnchanged
		}
		return nil
	})
	return err
}

// Unwatch takes a stack off that list.
func Unwatch(ctx context.Context, store ledger.Store, stackID string) error {
	record, err := ledger.Load[struct{}](ctx, store, ledger.Key{Partition: watchList, Sort: stackID})
	if err != nil {
		return err
	}
	if err = record.Delete(ctx, store); errors.Is(err, ledger.ErrConflict) {
		return nil // it has been registered again
	}
	return err
}

// Watched returns the ARNs on that list, in order.
func Watched(ctx context.Context, store ledger.Store) ([]string, error) {
	items, err := store.List(ctx, watchList, "")
	var ids []string
	for _, item := range items {
		ids = append(ids, item.Key.Sort)
	}
	return ids, err
}
