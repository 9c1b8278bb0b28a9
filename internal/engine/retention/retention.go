// Package retention lets the records of a deleted stack expire. No Delete request covers them all: history outlives its
// resource, a retained resource gets no Delete, and background work may write after the stack has gone.
package retention

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
)

// Period is how long records outlive what they describe.
const Period = 7 * 24 * time.Hour

const (
	markerSort = "expiry"
	// A marker stays for quietTime after it was last written, which covers stale reads and the write that it announced.
	quietTime = 5 * time.Minute
	// refreshAfter keeps the Deletes of a large stack from all writing the one marker.
	refreshAfter = time.Minute
	// A stack whose deletion failed can stay for years, so it is looked at once in failedInterval, for failedTime.
	failedInterval = 6 * time.Hour
	failedTime     = 48 * time.Hour
)

// marker keeps a stack that is being deleted in the running index, so that the reconciler comes back to it.
type marker struct {
	Written time.Time `json:"written"`
	// NextLook is set while the stack's deletion has failed.
	NextLook time.Time `json:"nextLook,omitzero"`
}

func markerKey(stackID string) ledger.Key { return ledger.Key{Partition: stackID, Sort: markerSort} }

// Mark asks the reconciler to expire the stack's records once the stack is deleted. Call it before writing a record of
// a stack that is being deleted, or is gone.
func Mark(ctx context.Context, store ledger.Store, stackID string, now time.Time) error {
	record, err := ledger.Load[marker](ctx, store, markerKey(stackID))
	if err != nil || record.Running && now.Sub(record.Value.Written) < refreshAfter {
		return err
	}
	record.Value = marker{Written: now}
	record.Running = true
	record.Expires = time.Time{}
	return record.Save(ctx, store)
}

// Reconcile sweeps every stack that is marked.
func Reconcile(ctx context.Context, store ledger.Store, stacks *stack.Reader, now time.Time) error {
	markers, err := ledger.ListRunning[marker](ctx, store, markerSort)
	errs := []error{err}
	for _, record := range markers {
		if !now.Before(record.Value.NextLook) {
			errs = append(errs, Sweep(ctx, store, stacks, record.Key.Partition, now))
		}
	}
	return errors.Join(errs...)
}

// Sweep sets the expiry of a marked stack's records if the stack is deleted. It clears the mark once nothing can write
// another.
func Sweep(ctx context.Context, store ledger.Store, stacks *stack.Reader, stackID string, now time.Time) error {
	record, err := ledger.Load[marker](ctx, store, markerKey(stackID))
	if err != nil || !record.Running {
		return err
	}
	described, err := stacks.Get(ctx, stackID)
	status := described.StackStatus
	busy := stack.Info{Status: status}.Ending()
	// A stack whose creation rolled back can only be deleted, and has no resource left to send a request then.
	if errors.Is(err, stack.ErrNotFound) || status == types.StackStatusDeleteComplete || status == types.StackStatusRollbackComplete {
		busy, err = expire(ctx, store, stackID, now)
	}
	if err != nil || busy || now.Sub(record.Value.Written) < quietTime {
		return err
	}
	// A forced deletion may follow, which sends no request that would mark the stack again.
	failed := status == types.StackStatusDeleteFailed || status == types.StackStatusRollbackFailed
	if failed && now.Sub(record.Value.Written) < failedTime {
		record.Value.NextLook = now.Add(failedInterval)
		return record.Save(ctx, store)
	}
	record.Running = false
	record.Expires = now.Add(Period)
	return record.Save(ctx, store)
}

// expire reports whether it had to leave a record alone because its work is still running.
func expire(ctx context.Context, store ledger.Store, stackID string, now time.Time) (running bool, err error) {
	items, err := store.List(ctx, stackID, "")
	if err != nil {
		return false, err
	}
	for _, item := range items {
		switch {
		case item.Key.Sort == markerSort:
		case item.Running:
			running = true
		case item.Expires.IsZero():
			item.Expires = now.Add(Period).Truncate(time.Second)
			if _, err = store.Put(ctx, item); err != nil {
				return false, err
			}
		}
	}
	return running, nil
}
