// Package edgesweep asks the edgecleanup function to search a stack for edge functions that failed deployments have left
// behind. It is part of the engine because the watchdog has to ask too, when it replies in that function's place.
package edgesweep

import (
	"context"
	"slices"
	"time"

	"stackhand/internal/engine/ledger"
)

// Prefix begins both keys of a sweep's record.
const Prefix = "edge-sweep#"

// Request is a sweep's record before any work is done on it.
type Request struct {
	Stack     string    `json:"stack"`
	Requested time.Time `json:"requested"`
	// Named holds versions that requests have named. A nested stack's requests are not in this stack's events.
	Named []string `json:"named,omitempty"`
}

// Start begins a sweep of the stack. If one is under way, its progress is dropped and it begins again.
func Start(ctx context.Context, store ledger.Store, stackID string, now time.Time, named ...string) error {
	key := ledger.Key{Partition: Prefix + stackID, Sort: Prefix}
	_, err := ledger.Update(ctx, store, key, func(r *ledger.Record[Request]) error {
		all := slices.Compact(slices.Sorted(slices.Values(append(r.Value.Named, named...))))
		r.Value = Request{Stack: stackID, Requested: now, Named: all}
		r.Running = true
		return nil
	})
	return err
}
