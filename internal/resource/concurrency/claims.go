package concurrency

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/retryqueue"
	"stackhand/internal/engine/stack"
	"stackhand/internal/resource/concurrency/spec"
)

// ownership is the ledger record of one function: which resources manage which of its settings. It has a partition of
// its own, because a function can move between stacks. It is deleted with its last claim.
type ownership struct {
	// Settings is keyed by qualifier.
	Settings map[string]*setting `json:"settings"`
}

type record = ledger.Record[ownership]

func recordKey(function string) ledger.Key {
	return ledger.Key{Partition: "function#" + function, Sort: "concurrency"}
}

type setting struct {
	// Baseline is the value from before the first claim. Here and in a claim, -1 is unset.
	Baseline int32 `json:"baseline"`
	// Claims ends with the one that was applied last.
	Claims []*claim `json:"claims"`
}

// holder is one physical resource.
type holder struct {
	Stack string `json:"stack"`
	ID    string `json:"id"`
}

// claim says that a resource manages a setting.
type claim struct {
	Holder holder `json:"holder"`
	// Value is nil until the claim has been applied.
	Value *int32 `json:"value,omitempty"`
	// Writing is a value that the holder may have written, without having recorded that yet.
	Writing *int32 `json:"writing,omitempty"`
}

// read loads the record before it reads the function. If another resource changes a value in between, it changes the
// record too, and our save of the record conflicts.
func (j *job) read(ctx context.Context, function string, withProvisioned bool) (*record, liveFunction, error) {
	r, err := j.loadRecord(ctx, function)
	if err != nil {
		return nil, liveFunction{}, err
	}
	live, err := j.readFunction(ctx, function, withProvisioned)
	return r, live, err
}

func (j *job) loadRecord(ctx context.Context, function string) (*record, error) {
	r, err := ledger.Load[ownership](ctx, j.store, recordKey(function))
	if err != nil {
		return nil, err
	}
	if r.Value.Settings == nil {
		r.Value.Settings = map[string]*setting{}
	}
	// A resource that was retained when its stack was deleted never released its claims.
	for _, qualifier := range slices.Sorted(maps.Keys(r.Value.Settings)) {
		for _, c := range slices.Clone(r.Value.Settings[qualifier].Claims) {
			live, err := j.holderIsLive(ctx, c.Holder)
			if err != nil {
				return nil, err
			}
			if !live {
				r.Value.release(qualifier, c.Holder)
			}
		}
	}
	return r, nil
}

// holderIsLive reports whether a resource's claims still count. They do until its stack is deleted, and after that for
// as long as its Delete may still restore their values.
func (j *job) holderIsLive(ctx context.Context, h holder) (bool, error) {
	if h.Stack == j.Stack {
		return true, nil
	}
	if live, cached := j.liveHolders[h]; cached {
		return live, nil
	}
	described, err := j.describeStack(ctx, h.Stack)
	if err != nil {
		return false, err
	}
	live := described.StackId != nil && described.StackStatus != types.StackStatusDeleteComplete
	if !live {
		if live, err = j.deleteMayFollow(ctx, h, aws.ToTime(described.DeletionTime)); err != nil {
			return false, err
		}
	}
	j.liveHolders[h] = live
	return live, nil
}

// deleteMayFollow reports whether work for a resource of a deleted stack goes on in the background, or may be waiting in
// the retry queue. A queued request is not in the ledger, so only the stack's events can rule one out.
func (j *job) deleteMayFollow(ctx context.Context, h holder, stackDeleted time.Time) (bool, error) {
	running, err := j.engine.IsRunning(ctx, h.Stack, spec.Type)
	if err != nil || running {
		return running, err
	}
	if j.Now().Sub(stackDeleted) > retryqueue.KeepFor {
		return false, nil
	}
	retained, err := j.stacks.Retained(ctx, h.Stack, h.ID)
	return !retained, err
}

// describeStack asks once a step, and returns the zero value for a stack that is not found.
func (j *job) describeStack(ctx context.Context, id string) (types.Stack, error) {
	if _, known := j.stackCache[id]; !known {
		described, err := j.stacks.Get(ctx, id)
		if err != nil && !errors.Is(err, stack.ErrNotFound) {
			return described, err
		}
		j.stackCache[id] = described
	}
	return j.stackCache[id], nil
}

func (j *job) saveRecord(ctx context.Context, r *record) error {
	if len(r.Value.Settings) == 0 {
		return r.Delete(ctx, j.store)
	}
	return r.Save(ctx, j.store)
}

// claimOf returns nil if the holder has no claim on the setting.
func (o ownership) claimOf(qualifier string, h holder) *claim {
	if s := o.Settings[qualifier]; s != nil {
		if i := slices.IndexFunc(s.Claims, func(c *claim) bool { return c.Holder == h }); i >= 0 {
			return s.Claims[i]
		}
	}
	return nil
}

// ensureClaim returns the holder's claim, and makes it if need be.
func (o ownership) ensureClaim(qualifier string, h holder, current int32) *claim {
	if o.Settings[qualifier] == nil {
		o.Settings[qualifier] = &setting{Baseline: current}
	}
	if s := o.Settings[qualifier]; o.claimOf(qualifier, h) == nil {
		s.Claims = append(s.Claims, &claim{Holder: h})
	}
	return o.claimOf(qualifier, h)
}

// markWriting records a value that the holder is about to write.
func (o ownership) markWriting(qualifier string, h holder, value, current int32) {
	own := o.ensureClaim(qualifier, h, current)
	if own.Writing != nil && *own.Writing == current {
		// An earlier write succeeded. Record it, so that it is not forgotten if this one fails.
		o.markApplied(qualifier, h, current, current)
	}
	own.Writing = &value
}

// markApplied records that the holder's value is the function's current one.
func (o ownership) markApplied(qualifier string, h holder, value, current int32) {
	own := o.ensureClaim(qualifier, h, current)
	own.Value = &value
	own.Writing = nil
	s := o.Settings[qualifier]
	s.Claims = append(slices.DeleteFunc(s.Claims, func(c *claim) bool { return c == own }), own)
}

func (o ownership) release(qualifier string, h holder) {
	if s := o.Settings[qualifier]; s != nil {
		s.Claims = slices.DeleteFunc(s.Claims, func(c *claim) bool { return c.Holder == h })
		if len(s.Claims) == 0 {
			delete(o.Settings, qualifier)
		}
	}
}

// lastApplied returns the claim that was applied last, leaving out one holder's, or nil.
func (s *setting) lastApplied(without holder) *claim {
	for _, c := range slices.Backward(s.Claims) {
		if c.Value != nil && c.Holder != without {
			return c
		}
	}
	return nil
}

// setByStackhand reports whether the value is one that a claim left there, rather than somebody else's.
func (s *setting) setByStackhand(value int32) bool {
	last := s.lastApplied(holder{})
	return last != nil && *last.Value == value || slices.ContainsFunc(s.Claims, func(c *claim) bool { return c.Writing != nil && *c.Writing == value })
}

// fallback is the value that takes over when the holder releases the setting.
func (s *setting) fallback(h holder) int32 {
	if other := s.lastApplied(h); other != nil {
		return *other.Value
	}
	return s.Baseline
}

// target returns the value that a setting should have after this operation. It is called both to plan and just
// before the write, because another resource may act in between.
func (j *job) target(o ownership, function, qualifier string, current int32) int32 {
	want, listed := j.wanted[function][qualifier]
	own := o.claimOf(qualifier, j.holder)
	s := o.Settings[qualifier]
	switch {
	case listed && j.rollingBack():
		return j.rollbackTarget(s, own, settingKey(function, qualifier), want, current)
	case listed:
		return want
	case own == nil || !s.setByStackhand(current) || j.State.Template.setsNatively(function, qualifier):
		return current
	}
	// A Delete that is finished in the background may find that a later deployment has set a value since.
	overwritten := j.Replied && own.Value != nil && own != s.lastApplied(holder{})
	if before, drifted := j.driftToRestore(settingKey(function, qualifier)); drifted && !overwritten {
		return before
	}
	return s.fallback(j.holder)
}

// driftToRestore returns the manually set value that the operation being rolled back overwrote. That operation is an
// Update, or the Create if the rollback sends a Delete.
func (j *job) driftToRestore(key string) (before int32, drifted bool) {
	before, drifted = j.Memory.Drift[key]
	return before, drifted && j.rollingBack() && (j.Request == cfn.RequestDelete || j.reversesWrites())
}

// reversesWrites reports whether this is the rollback of an Update that got as far as writing.
func (j *job) reversesWrites() bool { return j.Reverses != "" && j.Memory.Operation == j.Reverses }

// rollbackTarget keeps a value that somebody had set by hand before the update, such as an emergency throttle. An
// absent value is never kept, since the function's own update may be what removed it.
func (j *job) rollbackTarget(s *setting, own *claim, key string, want, current int32) int32 {
	if before, drifted := j.driftToRestore(key); drifted {
		return before
	}
	// Our last value is the wanted one, so somebody else has set the current one. Keep it, unless another resource set
	// it and this rollback has writes to reverse: those may need the capacity before that resource is rolled back.
	if own.appliedAs(want) && current != unset && (!j.reversesWrites() || !s.setByStackhand(current)) {
		return current
	}
	return want
}

// holds reports whether the holder's claim was applied last, with that value.
func (o ownership) holds(qualifier string, h holder, value int32) bool {
	own := o.claimOf(qualifier, h)
	return own.appliedAs(value) && own == o.Settings[qualifier].lastApplied(holder{})
}

// appliedAs reports whether the claim exists, was applied with the value, and has no write in progress.
func (c *claim) appliedAs(value int32) bool {
	return c != nil && c.Writing == nil && c.Value != nil && *c.Value == value
}
