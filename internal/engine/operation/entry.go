package operation

import (
	"encoding/json"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/execution"
	"stackhand/internal/engine/hint"
	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/reply"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/logsource"
)

// entry is an operation as its record stores it. The embedded parts are one flat object in JSON.
type entry struct {
	ID       string `json:"id"`
	Sequence int    `json:"sequence"`
	origin
	target
	deadlines
	response
	extension
	verification
	progress
	Driver driver `json:"driver"`
}

// origin is what CloudFormation asked for.
type origin struct {
	// Fingerprint is empty for a deletion that the engine queued by itself.
	Fingerprint string          `json:"fingerprint,omitempty"`
	RequestID   string          `json:"requestId,omitempty"`
	Request     cfn.RequestType `json:"request"`
	Type        string          `json:"type"`
	Function    string          `json:"function"`
	// Properties are in PropertiesBlob instead if they are large.
	Properties     propertyPair `json:"properties,omitzero"`
	PropertiesBlob *ledger.Blob `json:"propertiesBlob,omitempty"`
	Signed         time.Time    `json:"signed,omitzero"`
	// SentBy is the latest time at which it can have been sent. Signed is the earliest, and is in whole seconds.
	SentBy time.Time `json:"sentBy,omitzero"`
}

type propertyPair struct {
	New json.RawMessage `json:"new,omitempty"`
	Old json.RawMessage `json:"old,omitempty"`
}

// target is what the request turned out to mean, once the stack's phase was known.
type target struct {
	// Unresolved is true until then.
	Unresolved bool       `json:"unplaced,omitempty"`
	Stack      stack.Info `json:"stack"`
	// PhysicalID is the instance that is worked on, and EchoID the one that a failure or a Delete replies with.
	PhysicalID      string            `json:"physicalId,omitempty"`
	EchoID          string            `json:"echoId,omitempty"`
	Reverses        string            `json:"reverses,omitempty"`
	ReversedUpdates []string          `json:"reversedUpdates,omitempty"`
	Previous        map[string]string `json:"previous,omitempty"`
	// CountedDelete is true if this operation added one to its instance's PendingDeletes, and has not taken it back.
	CountedDelete bool `json:"countedDelete,omitempty"`
}

// verification is what VerifyRequests adds to an entry.
type verification struct {
	// Event is the id of the stack event that confirmed the request.
	Event string `json:"event,omitempty"`
	// Refused is true if no event did.
	Refused bool `json:"refused,omitempty"`
	// OutOfOrder is true for a rollback's Delete that was recorded after newer requests.
	OutOfOrder bool `json:"outOfOrder,omitempty"`
	// RefusedProperties is the digest of the properties of an Update that the stack did send, but that is refused or
	// about to be.
	RefusedProperties string `json:"refusedProperties,omitempty"`
	// Audit is true for an entry that only looks for an earlier request in the stack's events.
	Audit bool `json:"audit,omitempty"`
}

type deadlines struct {
	Started time.Time `json:"started"`
	// Deadline is when the engine replies by itself, and TimesOut when CloudFormation stops listening.
	Deadline time.Time `json:"deadline"`
	TimesOut time.Time `json:"timesOut"`
	// GiveUpAt bounds the work that goes on after the reply.
	GiveUpAt time.Time `json:"giveUpAt,omitzero"`
}

type response struct {
	Reply *reply.Document `json:"reply,omitempty"`
	// Undelivered holds the URLs that the reply still has to be sent to.
	Undelivered []reply.URL `json:"undelivered,omitempty"`
}

// progress is how far the resource's steps have come.
type progress struct {
	// Begun is true once a step may have had an effect.
	Begun bool `json:"begun,omitempty"`
	// StepState is the step's own Operation.State.
	StepState json.RawMessage `json:"state,omitempty"`
	// Listing is a listing of the stack's family that an error cut short.
	Listing   *ledger.Blob       `json:"listing,omitempty"`
	Call      *pendingCall       `json:"call,omitempty"`
	Calls     int                `json:"calls,omitempty"`
	Outcome   *execution.Outcome `json:"outcome,omitempty"`
	Waiting   string             `json:"waiting,omitempty"`
	LastError string             `json:"lastError,omitempty"`
	// Errors counts the steps in a row that returned one.
	Errors       int               `json:"errors,omitempty"`
	Queued       QueueTime         `json:"queued,omitzero"`
	Subscription hint.Subscription `json:"subscription,omitzero"`
	NotBefore    time.Time         `json:"notBefore,omitzero"`
	Stop         Stop              `json:"stop,omitempty"`
	Finished     time.Time         `json:"finished,omitzero"`
	// Logs is where the functions that it called write.
	Logs []logsource.Location `json:"logs,omitempty"`
}

type pendingCall struct {
	execution.Call
	execution.Dispatch
}

// driver says who may step an operation: first the invocation that recorded it, then one execution at a time.
type driver struct {
	execution.Fence
	Token execution.Token `json:"token,omitempty"`
	// Revision counts the driver's writes, so that it notices another driver's.
	Revision int `json:"revision"`
	// LeaseUntil keeps executions off the operation while the first invocation steps it.
	LeaseUntil time.Time `json:"leaseUntil,omitzero"`
}

// revoke takes the operation from whoever is driving it, for a new execution.
func (d *driver) revoke() {
	d.Renew()
	d.Revision++
	d.LeaseUntil = time.Time{}
}

func (op *entry) finished() bool { return !op.Finished.IsZero() }

func (op *entry) rollingBack() bool { return op.Stack.Phase == stack.Rollback }

// unrequested reports whether the engine queued the operation by itself.
func (op *entry) unrequested() bool { return op.Fingerprint == "" }

// counts reports whether the entry is part of the resource's history. One that is not must have no effect on the others.
func (op *entry) counts() bool { return !op.Refused && !op.Audit }

// describeWait completes "the operation is".
func (op *entry) describeWait() string {
	if op.LastError != "" {
		return "held up by an error: " + op.LastError
	}
	return "waiting for " + op.Waiting
}
