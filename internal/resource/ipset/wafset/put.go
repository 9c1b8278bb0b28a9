package wafset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/resource/ipset/address"
	"stackhand/internal/resource/ipset/spec"
)

// RefusedError says why the addresses do not fit the set. Nothing was written.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// Put makes one attempt at a change. Removing an owner succeeds even if the set is gone too.
// The attempt may be interrupted at any point, and may run beside any number of others.
//
// The caller has checked that the set is this account's, in the Region of its scope, and that the owner may use it.
func (s *Sets) Put(ctx context.Context, set spec.Ref, c Change) (Outcome, error) {
	c.Addresses = sorted(setOf(c.Addresses))
	outcome, err := s.put(ctx, set, c)
	if errors.Is(err, ErrNotFound) {
		if forgetErr := s.Forget(ctx, set); forgetErr != nil || len(c.Addresses) == 0 {
			err = forgetErr
		}
	}
	return outcomeOf(set, outcome, err)
}

func (s *Sets) put(ctx context.Context, set spec.Ref, c Change) (Outcome, error) {
	slot, err := s.checkWriteSlot(ctx, set.Scope)
	if err != nil {
		return Outcome{}, err
	}
	// Read the record before the set. If saving the record then succeeds, no other writer has started in between, so the
	// record names every address that Stackhand has put in the set.
	record, err := ledger.Load[ownership](ctx, s.store, ownershipKey(set))
	if err != nil {
		return Outcome{}, err
	}
	current, err := s.readLatest(ctx, set, slot)
	if err != nil {
		return Outcome{}, err
	}
	m := merge(record.Value, current, c)
	if err = m.validate(set, record.Value, c.Addresses); err != nil {
		return Outcome{}, err
	}
	// Skip a write that changes nothing, unless an interrupted write may still succeed and undo this change.
	if !m.changesSet() && record.Value.pendingToken != current.token {
		return m.outcome, s.saveIfChanged(ctx, record, m.intent.committed())
	}
	if err = s.takeWriteSlot(ctx, slot); err != nil {
		return Outcome{}, err
	}
	// The record cannot track three full lists: the set's, an interrupted write's and this one. Write the set back
	// unchanged. That invalidates the old lock token, so the next attempt can forget the interrupted write's addresses.
	if len(m.intent.removing) > address.MaxPerSet {
		return Outcome{}, cmp.Or(s.cancelPending(ctx, set, record, current), errInterrupted)
	}
	return s.apply(ctx, set, record, m)
}

// cancelPending writes the set back unchanged. If WAF keeps the lock token, only time cancels the interrupted write.
func (s *Sets) cancelPending(ctx context.Context, set spec.Ref, record *ledger.Record[ownership], current snapshot) error {
	newToken, err := s.write(ctx, set, current)
	if err != nil || newToken || s.mayStillSucceed(record.Value) {
		return err
	}
	expired := record.Value
	expired.pendingToken = ""
	return s.save(ctx, record, expired)
}

// merged is a change that is ready to be made.
type merged struct {
	intent  ownership
	result  snapshot
	outcome Outcome
}

func (m merged) changesSet() bool { return m.outcome.Added+m.outcome.Removed > 0 }

// merge leaves every address that it does not add or remove as WAF spelled it.
func merge(o ownership, current snapshot, c Change) merged {
	present := current.present()
	m := merged{intent: o.withChange(c, present), result: current}
	m.outcome = explain(o, m.intent, c.Owner, present)
	m.intent.pendingToken = current.token
	if o.pendingToken != current.token {
		maps.DeleteFunc(m.intent.removing, func(prefix netip.Prefix, _ bool) bool { return !present[prefix] })
	}
	m.result.addresses = slices.DeleteFunc(slices.Clone(current.addresses), func(text string) bool {
		prefix, err := netip.ParsePrefix(text)
		return err == nil && m.intent.removing[prefix]
	})
	m.outcome.Removed = len(current.addresses) - len(m.result.addresses)
	for _, prefix := range c.Addresses {
		if !present[prefix] {
			m.result.addresses = append(m.result.addresses, format(prefix))
			m.outcome.Added++
		}
	}
	return m
}

func (s snapshot) present() addressSet {
	present := make(addressSet, len(s.addresses))
	for _, text := range s.addresses {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			present[prefix] = true
		}
	}
	return present
}

func (m merged) validate(set spec.Ref, before ownership, addresses []netip.Prefix) error {
	for _, prefix := range addresses {
		if err := address.Check(prefix); err != nil {
			return RefusedError(err.Error())
		}
		if family := address.FamilyOf(prefix); family != m.result.family {
			return RefusedError(fmt.Sprintf("%s is %s, but IP set %s holds %s; put it in a set of its own family", prefix, family, set.Name, m.result.family))
		}
	}
	// What the other owners list counts even if an outside writer has erased it: their next update brings it back.
	total := len(m.result.addresses)
	if listed := len(m.intent.listed()); listed > len(before.listed()) {
		total = max(total, listed)
	}
	if total > address.MaxPerSet {
		return RefusedError(fmt.Sprintf("IP set %s would hold %d addresses with those of its other writers, and WAF allows 10,000; use wider ranges or a second set", set.Name, total))
	}
	return nil
}

// apply saves the intent, writes the set, and then commits the record.
func (s *Sets) apply(ctx context.Context, set spec.Ref, record *ledger.Record[ownership], m merged) (Outcome, error) {
	before := record.Value
	m.intent.pendingSince = before.pendingSince
	if m.changesSet() || before.pendingSince.IsZero() {
		m.intent.pendingSince = s.clock.Now()
	}
	// Save even an unchanged intent. The new version stops an earlier writer with this token from withdrawing it.
	if err := s.save(ctx, record, m.intent); err != nil {
		return Outcome{}, err
	}
	newToken, err := s.write(ctx, set, m.result)
	if err != nil {
		if !s.wroteNothing(ctx, set, m.result.token, err) {
			return Outcome{}, s.unlessGone(ctx, set, err)
		}
		// Withdraw the intent, so that an address which an outside writer has just added is not taken for ours.
		// If that fails, the intent stays, as it would after a crash.
		_ = s.saveIfChanged(ctx, record, before)
		return Outcome{}, err
	}
	if !newToken && s.mayStillSucceed(m.intent) {
		return Outcome{}, errPendingWrite
	}
	return m.outcome, s.saveIfChanged(ctx, record, m.intent.committed())
}

// SetDescription makes one attempt at changing the description, and keeps the addresses.
//
// If previous differs, it writes even if the set already shows the description. The read may be from before a write that
// a crash left unrecorded, and only WAF's check of the lock token finds that out.
func (s *Sets) SetDescription(ctx context.Context, set spec.Ref, previous, description string) (Outcome, error) {
	outcome, err := s.setDescription(ctx, set, previous, description)
	return outcomeOf(set, outcome, err)
}

func (s *Sets) setDescription(ctx context.Context, set spec.Ref, previous, description string) (Outcome, error) {
	slot, err := s.checkWriteSlot(ctx, set.Scope)
	if err != nil {
		return Outcome{}, err
	}
	current, err := s.readLatest(ctx, set, slot)
	if err != nil || current.description == description && previous == description {
		return Outcome{}, err
	}
	if err = s.takeWriteSlot(ctx, slot); err != nil {
		return Outcome{}, err
	}
	current.description = description
	if _, err = s.write(ctx, set, current); err != nil || description != "" {
		return Outcome{}, err
	}
	// WAF takes no empty description, so erasing one relies on leaving it out.
	after, err := s.read(ctx, set)
	return Outcome{DescriptionKept: err == nil && after.description != ""}, nil
}

// format avoids the dotted form of an IPv4-mapped address, which WAF does not document.
func format(prefix netip.Prefix) string {
	if prefix.Addr().Is4In6() {
		return fmt.Sprintf("%s/%d", prefix.Addr().StringExpanded(), prefix.Bits())
	}
	return prefix.String()
}
