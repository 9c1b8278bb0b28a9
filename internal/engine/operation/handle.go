package operation

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/digest"
	"stackhand/internal/platform/logsource"
)

// Ref locates an operation.
type Ref struct {
	Stack    string `json:"stack"`
	Resource string `json:"resource"`
	ID       string `json:"id"`
}

// sibling returns the Ref of another operation on the same logical id.
func (r Ref) sibling(id string) Ref { return Ref{Stack: r.Stack, Resource: r.Resource, ID: id} }

// Stop is why an operation has to clean up.
type Stop string

// The reasons to stop.
const (
	// Superseded: a newer request came for the same physical resource. It waits until this one has finished.
	Superseded Stop = "superseded"
	// Expired: the deadline passed.
	Expired Stop = "expired"
	// Broken: a step failed, or the function or execution that ran it died.
	Broken Stop = "broken"
	// Cancelled: a person asked for it to end now.
	Cancelled Stop = "cancelled"
)

// Handle is the part of an Operation that is the same for every resource type: what the engine tells a step, and what
// a step may ask of the engine.
type Handle struct {
	Ref
	Request    cfn.RequestType
	PhysicalID string
	// ChosenID is the physical id that a step gave to Choose, or "" if none has.
	ChosenID string
	// RequestID is empty for a Delete that the engine queued by itself.
	RequestID    string
	ResourceType string
	// RawProperties and RawOldProperties are as CloudFormation sent them.
	RawProperties    json.RawMessage
	RawOldProperties json.RawMessage
	// StackInfo is the stack as it was when the request arrived.
	StackInfo stack.Info
	Started   time.Time
	// Deadline is when the engine replies by itself if the step has not.
	Deadline time.Time
	// Stopping is set once the work is not wanted any more. Start nothing new, clean up, and return Done.
	Stopping Stop
	// Replied is true once the reply has been decided.
	Replied bool
	// ReversedUpdates holds, in a rollback, the ids of the Updates that it reverses and that reached Stackhand, newest
	// first. Reverses is the first of them.
	ReversedUpdates []string
	Reverses        string
	// Previous holds the attributes of the last success; in a rollback, of the last one before the reversed Updates.
	Previous map[string]string
	// Queued is how long the operation waited for earlier ones on the same physical resource. See QueueTime.
	Queued time.Duration
	// Outcome is the result of the latest Calling.
	Outcome *execution.Outcome
	Log     *slog.Logger

	session  *session
	sequence int
	family   *stack.Family
	// listing is a listing of the family that was cut short, and listed how many stacks it covers.
	listing *ledger.Blob
	listed  int
	grants  map[string]int
	// extendedTo is the deadline that Extend has set.
	extendedTo time.Time
	choice     *choice
	logs       []logsource.Location
	// teardown is set by ConfirmTeardown.
	teardown bool
	// state and memory point at the Operation's fields. They are nil if there is nothing that can be trusted to save.
	state  any
	memory any
	// saveErr is the error of a Save that failed. What the step holds is then in doubt, and its result is dropped.
	saveErr error
}

// checkpoint is a step's progress, encoded for the ledger.
type checkpoint struct {
	state      json.RawMessage
	memory     json.RawMessage
	grants     map[string]int
	listing    *ledger.Blob
	extendedTo time.Time
	choice     *choice
	logs       []logsource.Location
	teardown   bool
}

// checkpoint returns nil if the step has nothing to save.
func (h *Handle) checkpoint() (*checkpoint, error) {
	if h.state == nil {
		return nil, nil
	}
	state, err := json.Marshal(h.state)
	if err != nil {
		return nil, err
	}
	memory, err := json.Marshal(h.memory)
	if err != nil {
		return nil, err
	}
	return &checkpoint{
		state: state, memory: memory, grants: h.grants, listing: h.listing, extendedTo: h.extendedTo, choice: h.choice, logs: h.logs,
		teardown: h.teardown,
	}, nil
}

// Now returns the time.
func (h *Handle) Now() time.Time { return h.session.clock.Now() }

// Save stores State and Memory. If it fails, return its error without acting: the step will be run again.
func (h *Handle) Save(ctx context.Context) error {
	progress, err := h.checkpoint()
	if err == nil {
		err = h.session.update(ctx, stepSaved(h.Stopping, progress))
	}
	h.saveErr = err
	return err
}

// Begin is for a step that is about to act and has nothing to Save. Until an operation has saved once, a newer request
// takes it for idle and does not wait for it.
func (h *Handle) Begin(ctx context.Context) error {
	if h.session.op().Begun {
		return nil
	}
	return h.Save(ctx)
}

// ConfirmTeardown is for a step that has proof that its Delete is part of the stack's deletion. A stale status may have
// shown a rollback, in which a failure would get SUCCESS. It takes effect when the step's progress is saved.
func (h *Handle) ConfirmTeardown() { h.teardown = true }

// grantingOperationsKept bounds the recorded grants: a rollback or Delete needs only the latest operations'.
const grantingOperationsKept = 8

// Authorize returns nil if the stack may act on the target. The grant is recorded with the resource, and a rollback or
// Delete relies on it. A forward Create or Update checks again, so that removing a tag takes effect.
func (h *Handle) Authorize(ctx context.Context, target stack.Target) error {
	key := digest.Short(target.Type, target.ARN, target.PhysicalID)
	grantedTo, granted := h.grants[key]
	mustCheck := h.StackInfo.Phase == stack.Forward && h.Request != cfn.RequestDelete
	if granted && (grantedTo == h.sequence || !mustCheck) {
		return nil
	}
	if err := h.Allow(ctx, target); err != nil {
		return err
	}
	h.grants[key] = h.sequence
	sequences := slices.Compact(slices.Sorted(maps.Values(h.grants)))
	if len(sequences) > grantingOperationsKept {
		maps.DeleteFunc(h.grants, func(_ string, sequence int) bool { return sequence == sequences[0] })
	}
	return nil
}
