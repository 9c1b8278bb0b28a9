package edgecleanup_test

import (
	"testing"
	"time"

	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/suite/suitetest"
)

func TestRollbackStackDeletesNothingThatIsInUse(t *testing.T) {
	w := newWorld(t, "us-east-1", time.Minute)
	w.Switches.RollbackStackUnlinked = true
	release := func(trigger string) string {
		return site("one", "Trigger: "+trigger) + "  Last: {Type: AWS::S3::Bucket, DependsOn: Cleanup, Properties: {Version: " + trigger + "}}\n"
	}
	w.Apply("site", release("a"), nil)
	w.Break("Last", 0)
	w.RollbackStack(w.FailsWithoutRollback("site", release("b"), nil))
	w.Settle(time.Hour)
	if deletes := w.Count("lambda:DeleteFunction"); deletes > 0 {
		t.Errorf("%d deletions", deletes)
	}
}

func TestARollbackThatIsDeniedTheLedgerIsFinishedInTheBackground(t *testing.T) {
	w := newWorld(t, "us-east-1", time.Hour)
	w.RollsBackWithoutLedger("site", site("v1", "")+w.failing(), nil)
	w.expectInTheEnd()
}

// failsAfterPublishing leaves the stack in UPDATE_FAILED, with a new version that the cleanup resource has refused.
func (w world) failsAfterPublishing(release string) *suitetest.Stack {
	body := site(release, "Unknown: property")
	// With rollback disabled, only express mode allows a replacement.
	stack, err := w.CloudFormation.Deploy(cloudformation.Input{Name: "site", Body: []byte(body), DisableRollback: true, Express: true})
	if err != nil {
		w.t.Fatal(err)
	}
	return w.Finish(stack, "UPDATE_FAILED")
}

func TestAVersionThatOnlyALaterRollbackStackRetainsIsDeleted(t *testing.T) {
	w := newWorld(t, "us-east-1", time.Minute)
	w.Apply("site", site("one", ""), nil)
	w.Switches.FailedCustomResourceRolledBack = true
	stack := w.failsAfterPublishing("two")
	w.Pass(time.Hour)
	w.RollbackStack(stack)
	w.expectInTheEnd("edge", "edge:1")
}

func TestAStackThatIsLeftFailedRaisesNoAlarm(t *testing.T) {
	w := newWorld(t, "us-east-1", time.Minute)
	w.Apply("site", site("one", ""), nil)
	stack := w.failsAfterPublishing("two")
	w.expectInTheEnd("edge", "edge:1", "edge:2")
	w.Destroy(stack)
	w.expectInTheEnd()
}
