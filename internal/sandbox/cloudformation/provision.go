package cloudformation

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"stackhand/internal/sandbox/cloudformation/replacement"
	"stackhand/internal/sandbox/sim"
)

// provision brings the stack's resources into line with its plan. A failure cancels the other resources, except in a
// rollback or with rollback disabled.
func (s *Service) provision(st *Stack) error {
	cancelled := st.cancelled
	// A reference in Metadata counts too: https://cloudonaut.io/optional-dependson-with-cloudformation-metadata-to-the-rescue and
	// https://carriagereturn.nl/aws/cloudformation/dependson/conditional/2020/09/06/conditional-dependency.html
	dependencies := func(id string) []string { return st.plan.resources[id].dependsOn }
	failed := inOrder(s.account.Sim, sortedKeys(st.plan.resources), dependencies, cancelled, func(id string) error {
		err := s.provisionOne(st, id)
		if err != nil && !st.rollingBack() && !st.pausesOnFailure() {
			s.account.Fire(cancelled)
		}
		return err
	})
	for _, r := range byLogicalID(st.resources) {
		s.waitFor(r.checking)
	}
	switch {
	case len(failed) > 0:
		return fmt.Errorf("the following resource(s) failed: [%s]", strings.Join(failed, ", "))
	case cancelled.Fired() || st.Status == "DELETE_IN_PROGRESS":
		return errors.New("the update was cancelled")
	}
	return s.resolveOutputs(st)
}

func (p *plan) explicitDependencies(id string) []string {
	return texts(child(p.template["Resources"], id)["DependsOn"])
}

func (s *Service) provisionOne(st *Stack, id string) error {
	// Only DependsOn makes a resource wait for its dependency's consistency check.
	for _, other := range st.plan.explicitDependencies(id) {
		if r := st.resources[other]; r != nil {
			s.waitFor(r.checking)
		}
	}
	if st.cancelled.Fired() || st.Status == "DELETE_IN_PROGRESS" {
		return nil
	}
	if st.rollingBack() && st.update.skipped[id] {
		st.resources[id].failedUpdate = nil
		s.report(st, st.resources[id], "UPDATE_COMPLETE", "Resource skipped during UpdateRollback")
		return nil
	}
	if st.rollingBack() && st.update.replaced[id] != nil {
		s.restore(st, id)
	}
	// With rollback disabled, a resource that failed to create stays until the next operation deletes it.
	if r := st.resources[id]; r != nil && r.createFailed && s.nestedStack(r) == nil {
		if err := s.deleteResource(st, r); err != nil {
			return err
		}
	}
	current := st.resources[id]
	next, err := s.desired(st, id)
	switch {
	case err != nil && current == nil:
		return s.reportFailure(st, next, "CREATE_FAILED", err)
	case err != nil:
		return s.reportFailure(st, current, "UPDATE_FAILED", err)
	case current == nil:
		st.resources[id] = next
		err = s.act(st, next, createAction)
		next.createFailed = err != nil
		return err
	case current.Type != next.Type:
		return s.reportFailure(st, current, "UPDATE_FAILED", errors.New("update of resource type is not permitted"))
	}
	return s.updateIfChanged(st, current, next)
}

// restore puts a replaced resource back in its place. It was never touched, so it needs no request.
func (s *Service) restore(st *Stack, id string) {
	original := st.update.replaced[id]
	delete(st.update.replaced, id)
	if replacement := st.resources[id]; replacement != nil {
		st.update.discarded = append(st.update.discarded, replacement)
		if s.account.Switches.ReplacedResourceUpdatedBack && isCustom(original.Type) {
			original.Properties = replacement.Properties
			original.masked = replacement.masked
		}
	}
	st.resources[id] = original
	s.report(st, original, "UPDATE_COMPLETE", "")
}

func (s *Service) updateIfChanged(st *Stack, current, next *resource) error {
	retrying := current.failedUpdate != nil && current.failedUpdate.inRollback == st.rollingBack()
	switch {
	case retrying:
		current = current.failedUpdate.from
	case len(changedProperties(current.Properties, next.Properties)) == 0 && !s.nestedMayDiffer(st, current):
		current.declaration = next.declaration
		current.failedUpdate = nil
		return nil
	}
	if len(changesThatRecreate(current, next, replacement.Always)) > 0 {
		return s.replaceResource(st, current, next)
	}
	update := updateAction(current)
	update.startReason = replacementWarning(current, next)
	err := s.updateInPlace(st, current, next, update)
	if err != nil && st.pausesOnFailure() {
		s.rollBackFailedResource(st, current, next)
	}
	return err
}

func changedProperties(a, b object) []string {
	return slices.DeleteFunc(propertyNames(a, b), func(name string) bool { return reflect.DeepEqual(a[name], b[name]) })
}

// propertyNames returns the names that either set of properties has, in order.
func propertyNames(a, b object) []string {
	both := object{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return sortedKeys(both)
}

// updateInPlace leaves the new properties on record even if it fails, so that a rollback sends the old ones.
// A custom resource's provider can still replace the resource, by replying with a new id.
func (s *Service) updateInPlace(st *Stack, current, next *resource, update action) error {
	next.PhysicalID = current.PhysicalID
	next.Attributes = maps.Clone(current.Attributes)
	next.stabilizing = current.stabilizing
	st.resources[next.LogicalID] = next
	err := s.act(st, next, update)
	from := current
	if next.PhysicalID != current.PhysicalID {
		st.update.replace(current)
		from = new(*current)
		from.PhysicalID = next.PhysicalID
	}
	if err != nil {
		next.failedUpdate = &failedUpdate{from: from, inRollback: st.rollingBack()}
	}
	return err
}

// rollBackFailedResource reverses one resource's failed update while the stack is still UPDATE_IN_PROGRESS, as AWS
// does when rollback is disabled.
// https://docs.aws.amazon.com/AWSCloudFormation/latest/UserGuide/stack-failure-options.html
func (s *Service) rollBackFailedResource(st *Stack, stable, failed *resource) {
	reversible := isNative(failed.Type) || isCustom(failed.Type) && s.account.Switches.FailedCustomResourceRolledBack
	if !reversible {
		return
	}
	reverse := updateAction(failed)
	reverse.status = "UPDATE_ROLLBACK"
	reverse.startReason = "Rolling back the failed resource only."
	reverse.endReason = "Rollback succeeded for the failed resources."
	restored := new(*stable)
	restored.Cancelled = new(sim.Signal)
	restored.failedUpdate = nil
	if s.updateInPlace(st, failed, restored, reverse) != nil {
		failed.status = restored.status
		st.resources[failed.LogicalID] = failed
	}
}
