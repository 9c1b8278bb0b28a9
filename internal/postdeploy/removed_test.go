package postdeploy_test

import (
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
)

// otherActions is a second resource that runs the same task as the app's own.
const otherActions = "  Other:\n    " + report + "\n      ServiceToken: !ImportValue stackhand-ActionsToken\n      Actions: [" + migrate + "]\n"

func TestTheActionsOfARetainedResourceLeaveTheStackWithIt(t *testing.T) {
	a := newApp(t, report, smoke)
	a.resources = otherActions + "    DeletionPolicy: Retain\n"
	a.good("1")
	a.resources = ""
	a.good("2")
	equal(t, "tasks", a.commands(), "app:1 up")
	equal(t, "smoke tests", len(a.calls), 2)
}

func TestTheActionsOfAResourceWhoseDeleteIsQueuedJoinNoRun(t *testing.T) {
	a := newApp(t, report, migrate)
	a.good("1")
	a.resources = otherActions + "  Last: {Type: AWS::SQS::Queue, DependsOn: Other}\n"
	a.Break("Last", time.Minute)
	a.when("UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS", func() {
		a.outage("dynamodb", 70*time.Minute)
		a.AddOutage(cloud.Outage{Service: "sqs", After: 65 * time.Minute, For: time.Hour})
	})
	a.refused("2")
	a.WaitUntilUp("dynamodb")
	a.resources = ""
	a.good("3")
	a.settle()
	a.ExpectAlarm("RollbackUnfinished", "went on without this resource")
	equal(t, "tasks", a.commands(), "app:1 up, app:3 up")
}

func TestANewResourceThatAStaleListLeavesOutStillRunsItsActions(t *testing.T) {
	a := newApp(t, report, migrate)
	a.when("CREATE_COMPLETE", func() {
		actions := a.stack.Resource("Actions")
		actions.LogicalID = "NotListedYet" // the sandbox's list of resources never lags by itself
		a.After(time.Minute, func() { actions.LogicalID = "Actions" })
	})
	a.good("1")
	equal(t, "tasks", a.commands(), "app:1 up")
}
