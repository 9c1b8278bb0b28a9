package faults_test

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/sim"
	"stackhand/internal/suite/suitetest"
)

// These functions run in a process of the sandbox, one for each stack, so they must not call t.Fatal.

var (
	createdByChangeSet  = rarePath("a stack was created by a change set")
	expressMode         = rarePath("a deployment used express mode")
	retriedAfterFailure = rarePath("a deployment failed with rollback disabled, and was retried")
	rolledBackByHand    = rarePath("RollbackStack was called")
	rollbackContinued   = rarePath("ContinueUpdateRollback was called")
	resourcesSkipped    = rarePath("ContinueUpdateRollback skipped a resource")
	updateCancelled     = rarePath("an update was cancelled")
	deletedWhileCreated = rarePath("a stack was deleted while it was being created")
	deletionForced      = rarePath("a deletion was forced")
	deleteWithheld      = rarePath("a forced deletion sent custom resources no Delete")
	executionAborted    = rarePath("a person aborted an execution")
)

// deploy creates or updates a stack, with something going wrong about half of the time. It leaves the stack at rest.
func (s *simulation) deploy(plan *stackPlan) {
	s.repair(plan)
	if plan.exists() && (plan.stack.Status == "ROLLBACK_COMPLETE" || s.chance(6)) {
		s.delete(plan, plan.sibling(), false)
	}
	body := s.drawTemplate(plan)
	in := cloudformation.Input{
		Name: plan.name, Body: []byte(body), Parameters: suitetest.Params{"Secret": secret},
		RoleARN: s.ARNIn("iam", "", "role/deployer"), DisableRollback: !plan.calm && s.troubleChance(22),
	}
	// With rollback disabled, only express mode allows a replacement.
	in.Express = s.chance(8) || in.DisableRollback && s.chance(80)
	if s.chance(25) {
		in.NotificationARNs = []string{s.Install.Outputs["StackEventsTopic"]}
	}
	s.attempt(plan, in)
	for in.DisableRollback && slices.Contains([]string{"CREATE_FAILED", "UPDATE_FAILED"}, plan.stack.Status) && s.chance(50) {
		s.took(retriedAfterFailure)
		// A signed URL tells the time to the second, and nobody sees a failure and retries within one.
		s.Pass(time.Second)
		if s.chance(50) {
			in.Body = []byte(s.drawTemplate(plan))
		}
		s.attempt(plan, in)
	}
	s.repair(plan)
}

// attempt runs one deployment to its end.
func (s *simulation) attempt(plan *stackPlan, in cloudformation.Input) {
	start := s.CloudFormation.Deploy
	byChangeSet := s.chance(25) && !plan.failed() && !s.Switches.NestedChangeSetsFail
	if byChangeSet {
		start = s.CloudFormation.DeployByChangeSet
	}
	stack, err := s.submit(plan, in, start)
	if err != nil && plan.exists() && (byChangeSet || strings.Contains(err.Error(), "_IN_PROGRESS state")) {
		// A revert began while the change set was planned, or the macro ran.
		s.repair(plan)
		stack, err = s.submit(plan, in, s.CloudFormation.Deploy)
	}
	if err != nil {
		s.giveUp(fmt.Errorf("deploy %s: %w", plan.name, err))
	}
	s.note("%s is deployed: change set %t, rollback disabled %t, express %t", plan.name, byChangeSet, in.DisableRollback, in.Express)
	s.tookIf(byChangeSet && stack != plan.stack, createdByChangeSet)
	s.tookIf(in.Express, expressMode)
	plan.stack = stack
	if !plan.calm {
		s.drawTrouble(plan)
	}
	s.awaitRest(plan)
	delete(s.broken, plan.sibling())
	delete(s.broken, plan.last())
}

func (s *simulation) drawTrouble(plan *stackPlan) {
	stack := plan.stack
	settled := stack.Settled
	creating := stack.Status == "CREATE_IN_PROGRESS"
	if creating && s.chance(40) {
		return // a stack that is never created has no updates
	}
	after := s.within(pick(s, 8*time.Second, 30*time.Second, 2*time.Minute))
	switch s.random.IntN(10) {
	case 0, 1:
		s.broken[plan.sibling()] = &breakage{after: after}
	case 2, 3:
		s.After(after, func() {
			if !settled.Fired() {
				s.interrupt(stack)
			}
		})
	case 4:
		s.After(after, s.abortAnExecution)
	case 5, 6, 7: // the rollback has the most to undo, and may be disturbed itself
		s.broken[plan.last()] = &breakage{then: func() { s.drawRollbackTrouble(plan) }}
	}
}

func (s *simulation) drawRollbackTrouble(plan *stackPlan) {
	switch s.random.IntN(4) {
	case 0:
		s.After(s.within(20*time.Second), s.abortAnExecution)
	case 1:
		s.broken[pick(s, plan.first(), plan.sibling())] = &breakage{}
	}
}

func (s *simulation) interrupt(stack *suitetest.Stack) {
	switch stack.Status {
	case "UPDATE_IN_PROGRESS":
		s.must(s.CloudFormation.Cancel(stack))
		s.took(updateCancelled)
	case "CREATE_IN_PROGRESS":
		s.must(s.CloudFormation.Delete(stack))
		s.took(deletedWhileCreated)
	}
}

func (s *simulation) abortAnExecution() {
	running := s.StepFunctions.Running()
	if len(running) == 0 {
		return
	}
	victim := pick(s, running...)
	s.note("execution %s is aborted", victim.Name)
	s.took(executionAborted)
	s.aborts = append(s.aborts, s.Now())
	s.expect(func(f failure) bool { return f.says(victim.Name, "ABORTED") })
	s.StepFunctions.Abort(victim)
}

func (s *simulation) awaitRest(plan *stackPlan) {
	for plan.stack != nil && plan.stack.Busy() {
		s.Wait(sim.Forever, plan.stack.Settled)
	}
}

// repair waits for the stack, and takes it out of a failed state as a person would. verifyCauses judges the failure.
func (s *simulation) repair(plan *stackPlan) {
	s.awaitRest(plan)
	for attempt := 1; plan.failed(); attempt++ {
		if attempt > 5 {
			s.giveUp(fmt.Errorf("stack %s cannot be taken out of %s", plan.name, plan.stack.Status))
		}
		if attempt > 1 {
			s.awaitEndOfOutages()
		}
		s.Pass(s.within(pick(s, 5*time.Second, 10*time.Minute)))
		switch plan.stack.Status {
		case "CREATE_FAILED", "UPDATE_FAILED":
			s.took(rolledBackByHand)
			s.must(s.CloudFormation.RollbackStack(plan.stack))
		case "UPDATE_ROLLBACK_FAILED":
			s.continueRollback(plan)
		default:
			s.must(s.CloudFormation.Delete(plan.stack))
		}
		s.awaitRest(plan)
	}
}

var changeNotReversed = promiseLimit("A resource keeps a change if a retry replaces it, and `RollbackStack` then goes back to it")

// keepsFailedChange reports whether the stack stands on a physical resource whose latest request asked for other
// properties. CloudFormation takes a replaced resource for untouched, so it sends none when it goes back to it.
func (s *simulation) keepsFailedChange(stack *suitetest.Stack, logicalID string) bool {
	resource := stack.Resource(logicalID)
	if s.failedOnItsWayBack(stack, logicalID) {
		return true
	}
	for _, r := range slices.Backward(s.CloudFormation.Requests) {
		isForIt := r.Payload.StackID == stack.ID && r.Payload.LogicalResourceID == logicalID && r.Payload.RequestType != "Delete" &&
			len(r.Replies) > 0 && r.Replies[0].PhysicalResourceID == resource.PhysicalID
		if isForIt {
			kept := s.taken[rolledBackByHand] && !reflect.DeepEqual(r.Payload.ResourceProperties, resource.Properties)
			s.tookIf(kept, changeNotReversed)
			return kept
		}
	}
	return false
}

var retryNotRepeated = promiseLimit("A resource keeps a change if a retry back to its old properties fails, and `RollbackStack` follows")

// failedOnItsWayBack reports whether the resource's latest request is an Update to its present properties that did not
// succeed. CloudFormation has those on record, so RollbackStack sends no other.
func (s *simulation) failedOnItsWayBack(stack *suitetest.Stack, logicalID string) bool {
	for _, r := range slices.Backward(s.CloudFormation.Requests) {
		if r.Payload.StackID != stack.ID || r.Payload.LogicalResourceID != logicalID || r.Payload.RequestType == "Delete" {
			continue
		}
		failed := r.Abandoned || len(r.Replies) == 0 || r.Replies[0].Status != "SUCCESS"
		resource := stack.Resource(logicalID)
		unchanged := resource != nil && reflect.DeepEqual(r.Payload.ResourceProperties, resource.Properties)
		kept := s.taken[rolledBackByHand] && r.Payload.RequestType == "Update" && failed && unchanged
		s.tookIf(kept, retryNotRepeated)
		return kept
	}
	return false
}

func (s *simulation) continueRollback(plan *stackPlan) {
	s.took(rollbackContinued)
	for _, id := range []string{plan.first(), plan.sibling()} {
		// CloudFormation refuses to skip a resource that has not failed.
		if s.chance(50) && s.CloudFormation.ContinueUpdateRollback(plan.stack, id) == nil {
			s.took(resourcesSkipped)
			return
		}
	}
	s.must(s.CloudFormation.ContinueUpdateRollback(plan.stack))
}

// deleteForGood may leave resources behind, which no later round could be checked with.
func (s *simulation) deleteForGood(plan *stackPlan) {
	s.delete(plan, pick(s, plan.sibling(), plan.last()), true)
}

// delete now and then has a native resource refuse, and forces the deletion.
func (s *simulation) delete(plan *stackPlan, obstacle string, mayLeaveResources bool) {
	s.repair(plan)
	if !plan.exists() {
		return
	}
	force := s.chance(10) && plan.stack.Resource(obstacle) != nil
	if force {
		s.broken[obstacle] = &breakage{onDelete: true}
	}
	s.must(s.CloudFormation.Delete(plan.stack))
	s.awaitRest(plan)
	if force && (mayLeaveResources || !otherDeleteFailed(plan.stack, obstacle)) {
		s.took(deletionForced)
		s.must(s.CloudFormation.ForceDelete(plan.stack))
	}
	s.repair(plan)
	s.tookIf(s.deleteWithheld(), deleteWithheld)
}

// otherDeleteFailed reports whether forcing the stack's deletion would retain more than the obstacle.
func otherDeleteFailed(stack *suitetest.Stack, obstacle string) bool {
	return slices.ContainsFunc(stack.Events, func(e cloudformation.Event) bool {
		return e.Status == "DELETE_FAILED" && !e.Time.Before(stack.Deleted) && e.LogicalID != obstacle && e.PhysicalID != stack.ID
	})
}

// deleteWithheld reports whether a forced deletion retained a custom resource or a nested stack. What those hold stays,
// as the person asked.
func (s *simulation) deleteWithheld() bool {
	return slices.ContainsFunc(s.CloudFormation.Stacks, func(stack *suitetest.Stack) bool {
		return slices.ContainsFunc(stack.Events, func(e cloudformation.Event) bool {
			return e.Status == "DELETE_SKIPPED" && (strings.HasPrefix(e.Type, "Custom::") || e.LogicalID == "Child")
		})
	})
}

func (s *simulation) must(err error) {
	s.t.Helper()
	if err != nil {
		s.giveUp(err)
	}
}

// giveUp fails the test, and ends the process that calls it.
func (s *simulation) giveUp(err error) {
	s.t.Helper()
	s.t.Error(err)
	runtime.Goexit()
}

// breakage fails a native resource once: its next Create or Update, or its Delete.
type breakage struct {
	after    time.Duration
	onDelete bool
	then     func()
}

var errBroken = errors.New("broken by the test")

func (s *simulation) breakResource(action string, r *cloud.Resource) error {
	b := s.broken[r.LogicalID]
	if b == nil || b.onDelete != (action == "DELETE") {
		return nil
	}
	delete(s.broken, r.LogicalID)
	s.Pass(b.after)
	if b.then != nil {
		b.then()
	}
	return errBroken
}
