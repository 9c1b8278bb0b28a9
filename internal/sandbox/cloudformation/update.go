package cloudformation

import (
	"maps"
	"reflect"
	"slices"
)

// ErrNoUpdates is CloudFormation's error for an update that changes nothing.
var ErrNoUpdates = invalid("No updates are to be performed.")

// pendingUpdate is what an update needs in order to be cleaned up or rolled back. With rollback disabled, it lasts
// through every retry.
type pendingUpdate struct {
	// stable is what a rollback returns to. Its plan is nil if the stack's creation never completed.
	stable deployment
	// attempted is what a rollback is reversing.
	attempted   deployment
	rollingBack bool
	// replaced holds the stable physical resources that new ones have taken the place of.
	replaced map[string]*resource
	// discarded holds the other physical resources that are no longer wanted.
	discarded []*resource
	// skipped holds the logical ids that the rollback leaves as they are.
	skipped map[string]bool
}

// replace notes that a new physical resource has taken the place of this one.
func (u *pendingUpdate) replace(old *resource) {
	if u.rollingBack || u.replaced[old.LogicalID] != nil {
		u.discarded = append(u.discarded, old)
		return
	}
	u.replaced[old.LogicalID] = old
}

// leftovers returns the physical resources that the stack still owns, though no logical id stands for them.
func (u *pendingUpdate) leftovers() []*resource {
	if u == nil {
		return nil
	}
	return slices.Concat(byLogicalID(u.replaced), u.discarded)
}

func (s *Service) updateStack(st *Stack, in Input) error {
	if err := checkUpdatable(st); err != nil {
		return err
	}
	d, err := s.prepare(st, in)
	if err != nil {
		return err
	}
	// A macro takes time, in which another update may have begun.
	if err = checkUpdatable(st); err != nil {
		return err
	}
	if !st.paused() && st.isAt(d) {
		return ErrNoUpdates
	}
	return s.startUpdate(st, d)
}

func checkUpdatable(st *Stack) error {
	if !st.paused() && !slices.Contains([]string{"CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE", "IMPORT_COMPLETE"}, st.Status) {
		return invalid("Stack:%s is in %s state and can not be updated.", st.ID, st.Status)
	}
	return nil
}

// isAt reports whether the deployment is the one that the stack stands on.
func (st *Stack) isAt(d deployment) bool {
	return reflect.DeepEqual(d.plan.template, st.plan.template) && maps.Equal(d.plan.parameters, st.plan.parameters) && st.hasSettings(d.input)
}

func (st *Stack) hasSettings(in Input) bool {
	return maps.Equal(in.Tags, st.Input.Tags) && slices.Equal(in.NotificationARNs, st.Input.NotificationARNs)
}

// startUpdate updates a root stack in the background.
func (s *Service) startUpdate(st *Stack, d deployment) error {
	if st.paused() && !d.input.DisableRollback {
		return invalid("This stack is currently in a non-terminal [%s] state. To update the stack from this state, please use the "+
			"disable-rollback parameter with update-stack API. To rollback to the last known good state, use the rollback-stack API", st.Status)
	}
	s.beginUpdate(st, d)
	s.account.Go(func() {
		err := s.applyUpdate(st)
		switch {
		case err == nil:
			s.cleanUp(st)
		case st.pausesOnFailure():
			s.SetStatus(st, "UPDATE_FAILED", err.Error())
		default:
			s.beginRollback(st, "ROLLBACK")
			s.markUpdateRollingBack(st, err.Error())
			s.finishRollback(st)
		}
	})
	return nil
}

func (s *Service) beginUpdate(st *Stack, d deployment) {
	if st.update == nil {
		st.update = &pendingUpdate{stable: deployment{st.Input, st.plan}, replaced: map[string]*resource{}, skipped: map[string]bool{}}
	}
	if st.Status == "CREATE_FAILED" {
		st.update.stable.plan = nil
	}
	st.update.attempted = d
	st.plan = d.plan
	st.Input = d.input
	st.Updated = s.now()
	s.begin(st, "UPDATE_STACK", d.input.Token)
	s.SetStatus(st, "UPDATE_IN_PROGRESS", userInitiated)
}

// applyUpdate takes an update as far as the start of its cleanup.
func (s *Service) applyUpdate(st *Stack) error {
	stable := st.update.stable
	previousBody := s.hookBody(stable.input, stable.plan)
	if s.account.Switches.HookPreviousTemplateProcessed {
		previousBody = processedBody(stable.input, stable.plan)
	}
	if err := s.askHook(st, "UPDATE", s.hookBody(st.Input, st.plan), previousBody); err != nil {
		return err
	}
	if err := s.provision(st); err != nil {
		return err
	}
	if s.account.Switches.CleanupMovesLastUpdatedTime {
		st.Updated = s.now()
	}
	s.SetStatus(st, "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", "")
	return nil
}

// Cancel is CancelUpdateStack. A provider that is at work is told nothing.
func (s *Service) Cancel(st *Stack) error {
	if st.Status != "UPDATE_IN_PROGRESS" {
		return invalid("CancelUpdateStack cannot be called from current stack status")
	}
	s.account.Fire(st.cancelled)
	return nil
}

// cleanUp ends an update or its rollback: it deletes what was replaced or is no longer in the plan. Nested stacks wait
// for their root to get this far.
func (s *Service) cleanUp(st *Stack) {
	obsolete := st.update.leftovers()
	for _, r := range byLogicalID(st.resources) {
		if st.plan.resources[r.LogicalID] == nil {
			obsolete = append(obsolete, r)
		} else if nested := s.nestedStack(r); nested != nil && nested.update != nil {
			s.cleanUp(nested)
		}
	}
	reason := ""
	if s.deleteInCleanup(st, obsolete) != nil {
		reason = "Update successful. One or more resources could not be deleted."
	}
	maps.DeleteFunc(st.resources, func(id string, _ *resource) bool { return st.plan.resources[id] == nil })
	status := "UPDATE_COMPLETE"
	if st.rollingBack() {
		status = "UPDATE_ROLLBACK_COMPLETE"
	}
	st.update = nil
	s.SetStatus(st, status, reason)
}
