package handler_test

import (
	"fmt"
	"testing"
	"time"
)

// nameAtTheEnd makes OnEvent return the id of a job, and IsComplete that of the index once the job has taken so long.
func (w *world) nameAtTheEnd(d time.Duration) {
	w.onEvent = func(e event) (string, error) {
		if e.RequestType == "Delete" {
			return "null", nil
		}
		return fmt.Sprintf(`{"PhysicalResourceId": "job-%d"}`, len(w.events)), nil
	}
	w.isComplete = func(e event) (string, error) {
		if e.RequestType == "Delete" {
			return complete(e)
		}
		if w.Now().Sub(w.events[len(w.events)-1].at) < d {
			return incomplete(e)
		}
		return fmt.Sprintf(`{"IsComplete": true, "PhysicalResourceId": "index-%s"}`, e.ResourceProperties.Name), nil
	}
}

func TestACancelledUpdateWhoseIsCompleteNamesTheLiveResourceDoesNotDeleteIt(t *testing.T) {
	w := newWorld(t)
	w.nameAtTheEnd(2 * time.Minute)
	stack := w.apply(app{name: "a", size: "1", waits: true})
	w.Break("Beside", 30*time.Second)
	w.rollsBack(app{name: "a", size: "2", waits: true})
	same(t, "Ref", "index-a", stack.Outputs["Id"])
	w.Destroy(stack)
	w.called("Create - a1 forward", "Update index-a a2 forward", "Update index-a a1 rollback", "Delete index-a a1 teardown")
}

func TestACancelledReplacementIsDeletedUnderTheIdThatIsCompleteGaveIt(t *testing.T) {
	w := newWorld(t)
	w.nameAtTheEnd(2 * time.Minute)
	w.apply(app{name: "a", waits: true})
	w.Break("Beside", 30*time.Second)
	w.rollsBack(app{name: "b", waits: true})
	w.called("Create - a forward", "Update index-a b forward", "Delete index-b b rollback")
}

func TestAnUpdateWhoseIsCompleteKeepsTheIdSparesNoLaterDelete(t *testing.T) {
	w := newWorld(t)
	w.nameAtTheEnd(0)
	w.apply(app{name: "a", size: "1", waits: true})
	w.Break("After", 0)
	w.Finish(w.StartWithoutRollback("app", app{name: "a", size: "2", waits: true}.String(), nil), "UPDATE_FAILED")
	w.Pass(time.Minute)
	w.Finish(w.StartWithoutRollback("app", app{name: "b", size: "2", waits: true}.String(), nil), "UPDATE_COMPLETE")
	w.called("Create - a1 forward", "Update index-a a2 forward", "Update index-a b2 forward", "Delete index-a a2 cleanup")
}

func TestAnIdStaysSparedThroughAnUpdateWhoseIsCompleteKeepsIt(t *testing.T) {
	w := newWorld(t)
	w.nameAtTheEnd(0)
	w.apply(app{name: "a", waits: true})
	for _, name := range []string{"b", "a"} {
		w.Break("After", 0)
		w.Finish(w.StartWithoutRollback("app", app{name: name, size: "1", waits: true}.String(), nil), "UPDATE_FAILED")
		w.Pass(time.Minute)
	}
	w.Finish(w.StartWithoutRollback("app", app{name: "a", size: "2", waits: true}.String(), nil), "UPDATE_COMPLETE")
	w.called("Create - a forward", "Update index-a b1 forward", "Update index-b a1 forward", "Update index-a a2 forward", "Delete index-b b1 cleanup")
}
