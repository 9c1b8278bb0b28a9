package cloudformation_test

import (
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloudformation"
)

func TestAFailedUpdateWithoutRollbackIsRetriedFromWhereItStopped(t *testing.T) {
	flatAndNested(t, func(w *world, body string) {
		st := w.deploy(release(body, "a"), "CREATE_COMPLETE")
		w.failing = []string{"Update Thing a>b"}
		w.deploy(withoutRollback(release(body, "b")), "UPDATE_FAILED")
		w.equal("the innermost stack", w.innermost().Status, "UPDATE_FAILED")
		_, err := w.cfn.Deploy(release(body, "b"))
		w.refused(err, "non-terminal [UPDATE_FAILED] state")

		w.failing = []string{"UPDATE Queue"}
		w.deploy(withoutRollback(release(body, "b")), "UPDATE_FAILED")
		w.got("Create Thing a", "Update Thing a>b", "Update Thing a>b")

		w.failing = nil
		w.deploy(withoutRollback(release(body, "b")), "UPDATE_COMPLETE")
		w.got()
		w.equal("the queue", w.innermost().Resource("Queue").Properties["DelaySeconds"], "b")
		w.equal("the innermost stack", w.innermost().Status, "UPDATE_COMPLETE")
		w.equal("the output", st.Outputs["Value"], "b")
	})
}

func TestAFailedCreateWithoutRollbackIsDeletedByTheRetry(t *testing.T) {
	flatAndNested(t, func(w *world, body string) {
		w.failing = []string{"Create Thing a"}
		w.deploy(withoutRollback(release(body, "a")), "CREATE_FAILED")
		inner := w.innermost()
		w.deploy(withoutRollback(release(body, "b")), "UPDATE_COMPLETE")
		w.got("Create Thing a", "Delete Thing a", "Create Thing b")
		w.equal("the first innermost stack", inner.Status, "UPDATE_COMPLETE")
	})
}

func TestRollbackStackReturnsToTheStableStateAcrossRetries(t *testing.T) {
	flatAndNested(t, func(w *world, body string) {
		st := w.deploy(release(body, "a"), "CREATE_COMPLETE")
		w.refused(w.cfn.RollbackStack(st), "current stack status")
		w.failing = []string{"UPDATE Queue"}
		w.deploy(withoutRollback(release(body, "b")), "UPDATE_FAILED")
		w.deploy(withoutRollback(release(body, "c")), "UPDATE_FAILED")
		w.failing = nil
		w.ok(w.cfn.RollbackStack(st))
		w.settle(st, "UPDATE_ROLLBACK_COMPLETE")
		w.got("Create Thing a", "Update Thing a>b", "Update Thing b>c", "Update Thing c>a")
		w.equal("the innermost stack", w.innermost().Status, "UPDATE_ROLLBACK_COMPLETE")
		w.equal("the parameters", st.Input.Parameters, params{"V": "a"})
	})
}

func TestRollbackStackEmptiesAStackThatWasNeverStable(t *testing.T) {
	flatAndNested(t, func(w *world, body string) {
		w.failing = []string{"CREATE Queue"}
		st := w.deploy(withoutRollback(release(body, "a")), "CREATE_FAILED")
		w.deploy(withoutRollback(release(body, "b")), "UPDATE_FAILED")
		w.ok(w.cfn.RollbackStack(st))
		w.settle(st, "ROLLBACK_COMPLETE")
		w.got("Create Thing a", "Update Thing a>b", "Delete Thing b")
	})
}

func TestWithoutRollbackAFailureStopsOnlyItsOwnPathAndIsReversedAlone(t *testing.T) {
	const body = `Parameters: {V: {Type: String}}
Resources:
  Broken: {Type: AWS::SQS::Queue, Properties: {DelaySeconds: !Ref V}}
  First: {Type: AWS::SQS::Queue, Properties: {DelaySeconds: !Ref V}}
  Second: {Type: Custom::Thing, DependsOn: First, Properties: {ServiceToken: provider, Value: !Ref V}}`
	w := newWorld(t)
	st := w.deploy(release(body, "a"), "CREATE_COMPLETE")
	w.failing = []string{"UPDATE Broken"}
	w.cfn.Watchers = append(w.cfn.Watchers, func(e cloudformation.Event) {
		if e.Status == "UPDATE_FAILED" {
			w.failing = nil
		}
	})
	w.deploy(withoutRollback(release(body, "b")), "UPDATE_FAILED")
	w.got("Create Second a", "Update Second a>b")
	w.equal("its events", last(statuses(st, "Broken"), 3), []string{"UPDATE_FAILED", "UPDATE_ROLLBACK_IN_PROGRESS", "UPDATE_ROLLBACK_COMPLETE"})
	w.equal("its property", st.Resource("Broken").Properties["DelaySeconds"], "a")
}

func TestWithoutRollbackANativeResourceCannotBeReplaced(t *testing.T) {
	body := strings.Replace(twoSteps, "DelaySeconds", "QueueName", 1)
	w := newWorld(t)
	st := w.deploy(release(body, "a"), "CREATE_COMPLETE")
	w.deploy(withoutRollback(release(body, "b")), "UPDATE_FAILED")
	w.equal("the reason", last(st.Events, 2)[0].Reason, "Replacement type updates not supported on stack with disable-rollback.")
}

func TestEveryReplacementFromSeveralRetriesIsDeletedOnce(t *testing.T) {
	body := strings.Replace(twoSteps, "Value: !Ref V", "Value: !Ref V, Name: !Ref V", 1)
	for name, c := range map[string]struct {
		finish   func(*world, *stack)
		requests []string
	}{
		"rolled back": {func(w *world, st *stack) { w.ok(w.cfn.RollbackStack(st)) }, []string{"Delete Thing b", "Delete Thing c"}},
		"completed":   {func(w *world, _ *stack) { w.start(withoutRollback(release(body, "c"))) }, []string{"Delete Thing a", "Delete Thing b"}},
		"deleted":     {func(w *world, st *stack) { w.ok(w.cfn.Delete(st)) }, []string{"Delete Thing c", "Delete Thing a", "Delete Thing b"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			st := w.deploy(release(body, "a"), "CREATE_COMPLETE")
			w.failing = []string{"UPDATE Queue"}
			w.deploy(withoutRollback(release(body, "b")), "UPDATE_FAILED")
			w.deploy(withoutRollback(release(body, "c")), "UPDATE_FAILED")
			w.failing = nil
			w.requests = nil
			c.finish(w, st)
			w.RunUntil(day, st.Settled.Fired)
			w.got(c.requests...)
		})
	}
}

// stuckInRollback leaves the stack in UPDATE_ROLLBACK_FAILED, over its custom resource.
func (w *world) stuckInRollback(body string) *stack {
	st := w.deploy(release(body, "a"), "CREATE_COMPLETE")
	w.failing = []string{"Update Thing a>b", "Update Thing b>a"}
	w.deploy(release(body, "b"), "UPDATE_ROLLBACK_FAILED")
	w.got("Create Thing a", "Update Thing a>b", "Update Thing b>a")
	return st
}

func TestContinueUpdateRollbackSendsTheFailedRequestAgain(t *testing.T) {
	flatAndNested(t, func(w *world, body string) {
		st := w.stuckInRollback(body)
		w.ok(w.cfn.ContinueUpdateRollback(st))
		w.settle(st, "UPDATE_ROLLBACK_FAILED")
		w.failing = nil
		w.ok(w.cfn.ContinueUpdateRollback(st))
		w.settle(st, "UPDATE_ROLLBACK_COMPLETE")
		w.got("Update Thing b>a", "Update Thing b>a")
		w.equal("LastOperations", lastOperations(w.describe(w.innermost())), []string{"CONTINUE_ROLLBACK", "UPDATE_STACK"})
	})
}

func TestContinueUpdateRollbackSkipsOnlyWhatFailed(t *testing.T) {
	flatAndNested(t, func(w *world, body string) {
		st := w.stuckInRollback(body)
		prefix := ""
		if inner := w.innermost(); inner != st {
			prefix = inner.Name + "."
			w.refused(w.cfn.ContinueUpdateRollback(inner), "child stacks")
		}
		w.refused(w.cfn.ContinueUpdateRollback(st, prefix+"Queue"), "Only the resources in UPDATE_FAILED")
		w.ok(w.cfn.ContinueUpdateRollback(st, prefix+"Thing"))
		w.settle(st, "UPDATE_ROLLBACK_COMPLETE")
		w.got()
		w.deploy(release(body, "c"), "UPDATE_COMPLETE")
		w.got("Update Thing a>c")
	})
}

func TestAStackThatFailedToDeleteCanLeaveResourcesBehind(t *testing.T) {
	stuck := func(t *testing.T) (*world, *stack) {
		w := newWorld(t)
		st := w.deploy(release(twoSteps, "a"), "CREATE_COMPLETE")
		w.refused(w.cfn.ForceDelete(st), "DELETE_FAILED")
		w.refused(w.cfn.DeleteRetaining(st, "Queue"), "DELETE_FAILED")
		w.failing = []string{"DELETE Queue"}
		w.ok(w.cfn.Delete(st))
		return w, w.settle(st, "DELETE_FAILED")
	}
	t.Run("retaining one deletes its dependencies", func(t *testing.T) {
		w, st := stuck(t)
		w.ok(w.cfn.DeleteRetaining(st, "Queue"))
		w.settle(st, "DELETE_COMPLETE")
		w.got("Create Thing a", "Delete Thing a")
	})
	t.Run("forcing retains them too", func(t *testing.T) {
		w, st := stuck(t)
		w.ok(w.cfn.ForceDelete(st))
		w.settle(st, "DELETE_COMPLETE")
		w.got("Create Thing a")
		w.equal("its last event", last(statuses(st, "Thing"), 1), []string{"DELETE_SKIPPED"})
		w.equal("DeletionMode", w.describe(st).DeletionMode, "FORCE_DELETE_STACK")
	})
}

func TestAStackThatIsDeletedWhileItsHookRunsIsNeverComplete(t *testing.T) {
	w := newWorld(t)
	w.cfn.Hook = func(*stack, string, []byte, []byte) error {
		w.Pass(10 * time.Second)
		return nil
	}
	withoutOutputs, _, _ := strings.Cut(twoSteps, "Outputs:")
	st := w.start(release(withoutOutputs, "a"))
	w.Pass(time.Second)
	w.ok(w.cfn.Delete(st))
	w.settle(st, "DELETE_COMPLETE")
	w.equal("its statuses", statuses(st, "app"), []string{"CREATE_IN_PROGRESS", "DELETE_IN_PROGRESS", "DELETE_COMPLETE"})
}

func TestDeletingAStackCancelsItsCreation(t *testing.T) {
	flatAndNested(t, func(w *world, body string) {
		st := w.start(release(body, "a"))
		w.RunUntil(day, func() bool { return len(w.requests) > 0 })
		w.ok(w.cfn.Delete(st))
		w.settle(st, "DELETE_COMPLETE")
		w.equal("its statuses", statuses(st, "app"), []string{"CREATE_IN_PROGRESS", "DELETE_IN_PROGRESS", "DELETE_COMPLETE"})
		w.equal("the innermost stack", w.innermost().Status, "DELETE_COMPLETE")
		w.equal("the queue's events", statuses(w.innermost(), "Queue"), []string{})
	})
}
