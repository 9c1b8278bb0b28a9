package operation_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

// unverified leaves out the other reason to read a stack's events.
var unverified = suite.Options{Parameters: suitetest.Params{"VerifyRequests": "Off"}}

// missReplacement deploys a replacement with rollback disabled, and its SUCCESS comes too late for CloudFormation.
func (w *world) missReplacement(key string) *suitetest.Stack {
	things := len(w.things)
	stack := w.StartWithoutRollback("app", toy("Value: b, Seconds: 60, Key: "+key), nil)
	w.Pass(30 * time.Second)
	w.Cancel(stack)
	w.Finish(stack, "UPDATE_FAILED")
	w.has(things + 1)
	return stack
}

func TestAReplacementThatCloudFormationMissedGoesWithTheOldResource(t *testing.T) {
	t.Run("when the stack is deleted", func(t *testing.T) {
		w := newWorld(t)
		w.Apply("app", toy("Value: a, Key: one"), nil)
		w.Destroy(w.missReplacement("two"))
		w.has(0)
	})
	t.Run("when the events lag", func(t *testing.T) {
		w := newWorld(t)
		w.Apply("app", toy("Value: a, Key: one"), nil)
		stack := w.missReplacement("two")
		w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 0.8, MinLag: time.Minute, MaxLag: time.Minute}
		w.Destroy(stack)
		w.has(0)
	})
	for _, updatedBack := range []bool{false, true} {
		t.Run(fmt.Sprint("when the stack rolls back to a still older id, which gets an Update: ", updatedBack), func(t *testing.T) {
			w := newWorld(t)
			w.Switches.ReplacedResourceUpdatedBack = updatedBack
			id := w.Apply("app", toy("Value: a, Key: one"), nil).Resource("Toy").PhysicalID
			w.Break("After", 0)
			w.FailsWithoutRollback("app", toy("Value: a, Key: two"), nil)
			w.RollbackStack(w.missReplacement("three"))
			w.has(1)
			if w.things[id] != "a" {
				t.Errorf("the stack has %s, and there are %v", id, w.things)
			}
		})
	}
	t.Run("when the resource leaves the template", func(t *testing.T) {
		w := newWorld(t)
		w.Apply("app", toy("Value: a, Key: one"), nil)
		w.missReplacement("two")
		w.Finish(w.StartWithoutRollback("app", "Resources: {Beside: {Type: AWS::S3::Bucket}}", nil), "UPDATE_COMPLETE")
		w.has(0)
	})
}

func TestAReplacementThatCloudFormationKnowsIsKept(t *testing.T) {
	t.Run("after a retry", func(t *testing.T) {
		w := newWorld(t)
		w.Apply("app", toy("Value: a, Key: one"), nil)
		w.missReplacement("two")
		w.Break("After", 0)
		w.FailsWithoutRollback("app", toy("Value: c, Key: two"), nil)
		stack := w.Finish(w.StartWithoutRollback("app", toy("Value: d, Key: two"), nil), "UPDATE_COMPLETE")
		w.has(1)
		if w.things[stack.Resource("Toy").PhysicalID] != "d" {
			t.Errorf("what is left is %v", w.things)
		}
	})
	t.Run("by its DeletionPolicy", func(t *testing.T) {
		w := newWorld(t)
		w.Apply("app", retained("Value: a, Key: one"), nil)
		w.Break("After", 0)
		w.Destroy(w.FailsWithoutRollback("app", retained("Value: b, Key: two"), nil))
		w.has(1)
		if !strings.HasPrefix(w.journal[len(w.journal)-1], "Delete a") {
			t.Errorf("the toy did %v", w.journal)
		}
	})
}

func TestAReplacementIsKeptWithAnAlarmIfTheEventsCannotBeRead(t *testing.T) {
	w := newWorld(t, unverified)
	w.Apply("app", toy("Value: a, Key: one"), nil)
	stack := w.missReplacement("two")
	w.Inject("cloudformation:DescribeStackEvents", cloud.Deny, cloud.Always)
	w.Destroy(stack)
	w.has(1)
	w.ExpectAlarm("WorkUnfinished", "is left behind", "DescribeStackEvents")
}

func TestAnOrdinaryReplacementReadsNoEvents(t *testing.T) {
	w := newWorld(t, unverified)
	w.Apply("app", toy("Value: a, Key: one"), nil)
	w.Apply("app", toy("Value: b, Key: two"), nil)
	w.has(1)
	if calls := w.Count("cloudformation:DescribeStackEvents"); calls > 0 {
		t.Errorf("%d calls", calls)
	}
}
