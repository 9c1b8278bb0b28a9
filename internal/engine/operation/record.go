package operation

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"stackhand/internal/engine/ledger"
)

const (
	recordPrefix = "resource#"
	// A finished operation is kept to reply to its duplicates, for longer than its signed URL lasts.
	finishedKeptFor = 24 * time.Hour
	finishedKept    = 12
)

func recordKey(stackID, logicalID string) ledger.Key {
	return ledger.Key{Partition: stackID, Sort: recordPrefix + logicalID}
}

// record is the ledger record of one logical id. All its requests share it, so that one compare-and-swap decides
// which of two came first.
type record struct {
	// Instances is keyed by physical id.
	Instances  map[string]*instance `json:"instances,omitempty"`
	Operations []*entry             `json:"operations,omitempty"`
	Sequence   int                  `json:"sequence"`
	// Unconfirmed is the id of the latest Create, until CloudFormation shows that it knows that id.
	Unconfirmed string `json:"unconfirmed,omitempty"`
	// LastSigned is when the newest request was sent.
	LastSigned time.Time `json:"lastSigned,omitzero"`
}

// instance is one physical resource.
type instance struct {
	Identity string          `json:"identity,omitempty"`
	Memory   json.RawMessage `json:"memory,omitempty"`
	// Grants maps a target's digest to the Sequence of the operation that last checked it.
	Grants map[string]int `json:"grants,omitempty"`
	// Succeeded is true once CloudFormation has been told of this id with SUCCESS. Data went with the latest.
	Succeeded  bool              `json:"succeeded,omitempty"`
	Data       map[string]string `json:"data,omitempty"`
	LastUpdate *update           `json:"lastUpdate,omitempty"`
	// EarlierUpdates is newest first. ForgottenUpdate is the deployment time of the newest one that did not fit.
	EarlierUpdates  []update  `json:"earlierUpdates,omitempty"`
	ForgottenUpdate time.Time `json:"forgottenUpdate,omitzero"`
	// Properties is the digest of those that the latest request asked for.
	Properties string `json:"properties,omitempty"`
	// Overtaken is set by a rollback to the properties that the instance already has. The Update that it reverses
	// either has not arrived yet, or went to a Successor.
	Overtaken *overtaken `json:"overtaken,omitempty"`
	// HandedOver is the operation that gave CloudFormation an interim SUCCESS, until a real one follows.
	HandedOver string `json:"handedOver,omitempty"`
	// Successor is the id that an Update set out to replace this one with.
	Successor string `json:"successor,omitempty"`
	// SuccessorRequest is set if a handler chose the Successor. Its Delete needs the properties that made it.
	SuccessorRequest *successorRequest `json:"successorRequest,omitempty"`
	// ChosenID is the id that CloudFormation knows the instance by, if a handler chose it. See chosen.go.
	ChosenID string `json:"chosenId,omitempty"`
	// UnmadeID is the id that CloudFormation has for it, if a duplicate of its Create was failed without the ledger.
	UnmadeID string `json:"unmadeId,omitempty"`
	// Replaced is true from when a handler chooses another id, until an Update comes for this one again. Successor does not
	// show that if the other id already existed.
	Replaced bool `json:"replaced,omitempty"`
	// PendingDeletes counts the Deletes that are still to come for earlier resources with the same ChosenID.
	PendingDeletes int `json:"pendingDeletes,omitempty"`
	// PendingSince is when the latest of them was counted.
	PendingSince time.Time `json:"pendingSince,omitzero"`
	// Deleted is true once CloudFormation has let go. The instance stays until its operations have finished.
	Deleted bool `json:"deleted,omitempty"`
}

type successorRequest struct {
	Properties     propertyPair `json:"properties,omitzero"`
	PropertiesBlob *ledger.Blob `json:"propertiesBlob,omitempty"`
}

// overtaken describes an Update that may still arrive, signed in the same second as its rollback. One that was signed
// earlier is recognised by its time alone.
type overtaken struct {
	Properties string    `json:"properties"`
	Signed     time.Time `json:"signed,omitzero"`
}

// find returns nil if the record does not have the operation.
func (r *record) find(id string) *entry {
	for _, op := range r.Operations {
		if op.ID == id {
			return op
		}
	}
	return nil
}

func (r *record) latestWith(fingerprint string) *entry {
	for _, op := range slices.Backward(r.Operations) {
		if op.Fingerprint == fingerprint {
			return op
		}
	}
	return nil
}

// workingOn returns the unfinished operations on one physical resource, oldest first.
func (r *record) workingOn(physicalID string) []*entry {
	var working []*entry
	for _, op := range r.Operations {
		if !op.finished() && op.PhysicalID == physicalID {
			working = append(working, op)
		}
	}
	return working
}

// firstInLine returns the operation whose turn it is on a physical resource. One that has begun keeps its turn, because
// a request that was recorded before it may have been resolved after it.
func (r *record) firstInLine(physicalID string) *entry {
	working := r.workingOn(physicalID)
	begun := slices.IndexFunc(working, func(op *entry) bool { return op.Begun })
	return working[max(begun, 0)]
}

func (r *record) addInstance(id, identity string) *instance {
	if r.Instances == nil {
		r.Instances = map[string]*instance{}
	}
	r.Instances[id] = &instance{Identity: identity}
	return r.Instances[id]
}

// prune drops the instances and operations that nothing needs any more, except the operation with the id to keep.
func (r *record) prune(keep string, now time.Time) {
	maps.DeleteFunc(r.Instances, func(id string, in *instance) bool { return in.Deleted && len(r.workingOn(id)) == 0 })
	// Audits and refused requests have a limit of their own, so that forged requests cannot push out the real history.
	newer := map[bool]int{}
	crowded := map[*entry]bool{}
	for _, op := range slices.Backward(r.Operations) {
		crowded[op] = newer[op.counts()] >= finishedKept
		newer[op.counts()]++
	}
	r.Operations = slices.DeleteFunc(r.Operations, func(op *entry) bool {
		age := now.Sub(op.Finished)
		crowdedOut := crowded[op] && (age > time.Minute || !op.counts())
		return op.ID != keep && op.state() == done && (age > finishedKeptFor || crowdedOut)
	})
}

func (r *record) working() bool {
	return slices.ContainsFunc(r.Operations, func(op *entry) bool { return !op.finished() })
}

func (r *record) running() bool {
	return slices.ContainsFunc(r.Operations, func(op *entry) bool { return op.state() != done })
}
