package stoppedtask

import (
	"context"
	"fmt"
	"time"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/retention"
)

// delay is the one record that says when events were last stuck in the retry queue.
type delay struct {
	At time.Time `json:"at"`
}

var delayKey = ledger.Key{Partition: "tasks#", Sort: "delay"}

// RecordDelay notes that the retry queue could not be drained, so that the event of a task's end may still be in it.
func RecordDelay(ctx context.Context, store ledger.Store, now time.Time) error {
	_, err := ledger.Update(ctx, store, delayKey, func(r *ledger.Record[delay]) error {
		r.Value.At = now
		r.Expires = now.Add(retention.Period)
		return nil
	})
	return err
}

// LastDelay returns the time that RecordDelay saved last, or the zero time.
func LastDelay(ctx context.Context, store ledger.Store) (time.Time, error) {
	record, err := ledger.Load[delay](ctx, store, delayKey)
	if err != nil {
		return time.Time{}, fmt.Errorf("find out whether the events of tasks are delayed: %w", err)
	}
	return record.Value.At, nil
}
