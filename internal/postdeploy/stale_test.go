package postdeploy_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite/suitetest"
)

// withStaleReads runs a test with DescribeStacks lagging in several ways. A share below 1 makes reads non-monotonic.
func withStaleReads(t *testing.T, test func(*testing.T, cloudformation.StaleReads)) {
	t.Helper()
	for _, stale := range []cloudformation.StaleReads{
		{Share: 1, MinLag: 3 * time.Second, MaxLag: 3 * time.Second},
		{Share: 1, MinLag: 90 * time.Second, MaxLag: 90 * time.Second},
		{Share: 0.3, MaxLag: 30 * time.Second},
		{Share: 0.6, MaxLag: 2 * time.Minute},
	} {
		t.Run(fmt.Sprintf("%v of reads by up to %s", stale.Share, stale.MaxLag), func(t *testing.T) { test(t, stale) })
	}
}

// staleForPostDeploy leaves the custom resource's own requests with true reads, which are the engine's concern.
func (a *app) staleForPostDeploy(stale cloudformation.StaleReads) {
	a.CloudFormation.Watchers = append(a.CloudFormation.Watchers, func(e cloudformation.Event) {
		if e.LogicalID != "Actions" {
			return
		}
		a.CloudFormation.StaleReads = stale
		if e.Status == "CREATE_IN_PROGRESS" || e.Status == "UPDATE_IN_PROGRESS" || e.Status == "DELETE_IN_PROGRESS" {
			a.CloudFormation.StaleReads = cloudformation.StaleReads{}
		}
	})
}

func TestUnderStaleReadsEachDeploymentGetsOneRunAndNothingElseDoes(t *testing.T) {
	withStaleReads(t, func(t *testing.T, stale cloudformation.StaleReads) {
		for name, actions := range map[string][]string{"the resource changes": {migrate, smoke}, "it does not": {smoke}} {
			t.Run(name, func(t *testing.T) {
				a := newApp(t, rollback, actions...)
				a.staleForPostDeploy(stale)
				for _, release := range []string{"1", "2", "bad"} {
					a.deploy(release)
					a.settle()
				}
				equal(t, "live after the revert", a.live(), "2")
				a.Break("App", time.Second)
				a.refused("3")
				a.settle()
				a.deploy("4")
				a.settle()
				equal(t, "verdicts and smoke tests", fmt.Sprint(a.verdicts(), " ", len(a.calls)), "SUCCEEDED SUCCEEDED ROLLED_BACK SUCCEEDED 4")
			})
		}
	})
}

func TestUnderStaleReadsACreationGetsItsRunThoughAnUpdateFollowsAndRollsBack(t *testing.T) {
	// The task makes the actions the last resource, so the stack completes in the second in which they are registered.
	a := newApp(t, report, migrate, smoke)
	a.staleForPostDeploy(cloudformation.StaleReads{Share: 1, MinLag: 3 * time.Second, MaxLag: 3 * time.Second})
	a.in.NotificationARNs = nil
	a.deploy("1")
	a.Pass(time.Second)
	a.Break("App", time.Second)
	a.refused("2")
	a.settle()
	equal(t, "verdicts and smoke tests", fmt.Sprint(a.verdicts(), " ", len(a.calls)), "SUCCEEDED 1")
}

func TestUnderStaleReadsANewerDeploymentIsNotRevertedOver(t *testing.T) {
	withStaleReads(t, func(t *testing.T, stale cloudformation.StaleReads) {
		for name, actions := range map[string][]string{"the resource changes": {migrate, signoff}, "it does not": {signoff}} {
			for _, delay := range []time.Duration{0, 20 * time.Second} {
				t.Run(fmt.Sprint(name, ", rejected after ", delay), func(t *testing.T) {
					a := newApp(t, rollback+"\n      RunOn: [Update]", actions...)
					a.good("1")
					a.deploy("bad")
					a.Until("the approval is awaited", func() bool { return len(a.announced("Approval Requested")) == 1 })
					a.Pass(10 * time.Second)
					a.staleForPostDeploy(stale)
					a.CloudFormation.StaleReads = stale
					rejected := a.last().ID
					a.After(delay, func() {
						_, _ = runs.Respond(t.Context(), a.Ledger(), a.stack.ID, rejected, "", runs.Answer{By: "ann", At: a.Now()})
					})
					a.deploy("2")
					a.Pass(10 * time.Minute)
					equal(t, "answer to the newer run", a.respond("signoff", true), nil)
					equal(t, "verdicts and live", a.verdicts()+" "+a.live(), "SUCCEEDED SUPERSEDED SUCCEEDED 2")
				})
			}
		}
	})
}

func TestUnderStaleReadsAGateIsNotTakenForCancelled(t *testing.T) {
	withStaleReads(t, func(t *testing.T, stale cloudformation.StaleReads) {
		a := newApp(t, gate, migrate, smoke)
		a.good("1")
		a.Pass(time.Hour)
		a.start("bad")
		a.reach(1, "Where does the run stand?")
		a.CloudFormation.StaleReads = stale
		a.expect(runs.Failed, "action smoke failed", "Undo PASSED")
		a.CloudFormation.StaleReads = cloudformation.StaleReads{}
		a.Finish(a.stack, "UPDATE_ROLLBACK_COMPLETE")
	})
}

func TestAStackThatAChangeSetCreatesGetsOneRun(t *testing.T) {
	withStaleReads(t, func(t *testing.T, stale cloudformation.StaleReads) {
		a := newApp(t, rollback+"\n      RunOn: [Create]", smoke)
		a.staleForPostDeploy(stale)
		a.in.Body = []byte(a.body())
		a.in.Parameters = map[string]string{"Release": "1"}
		var err error
		a.stack, err = a.CloudFormation.DeployByChangeSet(a.in)
		if err != nil {
			t.Fatal(err)
		}
		a.Finish(a.stack, "CREATE_COMPLETE")
		a.settle()
		equal(t, "verdicts and smoke tests", fmt.Sprint(a.verdicts(), " ", len(a.calls)), "SUCCEEDED 1")
	})
}

func TestAForgedNotificationAboutAStackAtRestStartsNothing(t *testing.T) {
	a := newApp(t, report, smoke)
	a.good("1")
	a.Pass(time.Hour)
	event := fmt.Sprintf(`{"Records": [{"Sns": {"Message": %q}}]}`, fmt.Sprintf(
		"StackId='%s'\nTimestamp='%s'\nPhysicalResourceId='%[1]s'\nResourceStatus='UPDATE_COMPLETE'\nResourceType='AWS::CloudFormation::Stack'\n",
		a.stack.ID, a.Now().Format(time.RFC3339)))
	reads := a.Count("cloudformation:DescribeStacks")
	if err := a.Lambda.InvokeAsync("", a.Function("notification").Name, []byte(event)); err != nil {
		t.Fatal(err)
	}
	a.settle()
	reads = a.Count("cloudformation:DescribeStacks") - reads
	equal(t, "verdicts", a.verdicts(), "SUCCEEDED")
	equal(t, "it was read again, for a bounded time", reads > 2 && reads < 10, true)
}

func TestAGateSurvivesAReadThatShowsTheDeploymentBefore(t *testing.T) {
	for lag := 11 * time.Second; lag < 18*time.Second; lag += 2 * time.Second {
		t.Run(lag.String(), func(t *testing.T) {
			a := newApp(t, gate, migrate, smoke)
			a.tasksTake(time.Second)
			a.good("1")
			a.Pass(time.Hour)
			a.resources = "  Added: {Type: AWS::SNS::Topic}\n"
			a.deploy("1")
			a.Pass(10 * time.Second)
			a.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: lag}
			a.good("2")
		})
	}
}

func TestARevertGetsNoRunThoughReadsLagAndHideItsChangeSet(t *testing.T) {
	a := newApp(t, rollback, smoke)
	a.Switches.ChangeSetIDLate = true
	a.Switches.StackReadsLag = true
	for _, release := range []string{"1", "bad"} {
		a.deploy(release)
		a.settle()
	}
	equal(t, "verdicts and smoke tests", fmt.Sprint(a.verdicts(), " ", len(a.calls)), "SUCCEEDED ROLLED_BACK 2")
}

// The request's read shows the deployment before in progress, and the notification's read shows it complete.
func TestTheDeploymentBeforeTheFirstActionsGetsNoRun(t *testing.T) {
	const withoutEvents = "a creation, while events are throttled"
	for name, earlier := range map[string][]string{"a creation": {"1"}, "an update": {"0", "1"}, withoutEvents: {"1"}} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, report, smoke)
			a.CloudFormation.Pace = 10 * time.Second
			if name == withoutEvents {
				a.Inject("cloudformation:DescribeStackEvents", cloud.Throttle, cloud.Always)
			}
			withoutActions, _, _ := strings.Cut(a.body(), "\n  Actions:")
			for _, release := range earlier {
				a.Pass(time.Hour)
				a.Apply("app", withoutActions, suitetest.Params{"Release": release})
			}
			a.Pass(time.Minute)
			a.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 75 * time.Second}
			a.CloudFormation.Watchers = append(a.CloudFormation.Watchers, func(e cloudformation.Event) {
				if e.LogicalID == "Actions" && e.Status == "CREATE_COMPLETE" {
					a.CloudFormation.StaleReads.MinLag = 45 * time.Second
				}
			})
			added := a.Now()
			a.deploy("1")
			a.Pass(time.Hour)
			equal(t, "verdicts and smoke tests", fmt.Sprint(a.verdicts(), " ", len(a.calls)), "SUCCEEDED 1")
			equal(t, "start of the deployment that was tested", a.last().Deployment.Started, added.Truncate(time.Millisecond))
		})
	}
}

func TestARevertReversesAnUpdateThatWasReadAsPartOfTheBaseline(t *testing.T) {
	a := newApp(t, rollback, smoke)
	a.CloudFormation.Pace = 10 * time.Second
	migration := func(hash string) string {
		return "  Migrate: {Type: Custom::Migration, Properties: {ServiceToken: !ImportValue stackhand-MigrationToken, ContentHash: " + hash +
			", Undo: {Command: [down]}, Task: {Cluster: !Ref Cluster, TaskDefinition: !Ref Schema, Command: [up]}}}\n" +
			"  Schema: {Type: AWS::ECS::TaskDefinition, Properties: {Family: schema, ContainerDefinitions: [{Name: app, Image: schema}]}}\n"
	}
	a.resources = migration("a")
	a.good("0")
	a.Pass(time.Hour)
	a.good("1")
	a.Pass(5 * time.Second)
	baseline := a.last().Deployment.Started
	a.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: a.Now().Sub(baseline) - 5*time.Second}
	a.resources = migration("b")
	a.start("bad")
	a.Pass(time.Second)
	a.CloudFormation.StaleReads = cloudformation.StaleReads{}
	a.Finish(a.stack, "UPDATE_COMPLETE")
	a.expect(runs.RolledBack)
	equal(t, "tasks", a.commands(), "schema up, schema up, schema down")
}

func TestARevertsRequestIsNotResolvedWithTheStatusOfTheDeploymentBefore(t *testing.T) {
	a := newApp(t, rollback, smoke)
	a.Switches.ReplacementListedLate = true
	a.CloudFormation.Pace = 20 * time.Second
	a.resources = "  Removed:\n    " + report + "\n      ServiceToken: !ImportValue stackhand-ActionsToken\n      Actions: [" + migrate + "]\n"
	a.good("1")
	a.resources = ""
	a.deploy("bad")
	completed := a.Now()
	a.CloudFormation.Watchers = append(a.CloudFormation.Watchers, func(e cloudformation.Event) {
		if e.LogicalID == "Removed" && e.Status == "CREATE_IN_PROGRESS" {
			// The first read shows the cleanup of the deployment that failed, and the rest are current.
			a.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: a.Now().Sub(completed) + time.Second}
		}
	})
	a.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Action == "DescribeStackEvents" {
			a.CloudFormation.StaleReads = cloudformation.StaleReads{}
		}
		return cloud.NoFault
	})
	a.expect(runs.RolledBack)
	equal(t, "alarms", len(a.Logs.Metrics["RollbackUnfinished"]), 0)
}

// The first event comes in the last seconds of deployment 2, and the second once deployment 3 has begun.
func TestALateEventDoesNotHideThatTheNextDeploymentCompleted(t *testing.T) {
	a := newApp(t, report, migrate)
	a.in.NotificationARNs = []string{}
	a.resources = "  Last: {Type: AWS::SQS::Queue, DependsOn: Actions, Properties: {Note: !Ref Release}}\n"
	listener := a.Function("notification")
	var held []byte
	a.Lambda.Deliveries = func(f *lambda.Function, payload []byte) []time.Duration {
		if f == listener && !bytes.Equal(payload, held) {
			held = payload
			return nil
		}
		return []time.Duration{0}
	}
	deliver := func() { equal(t, "the error", a.Lambda.InvokeAsync("", listener.Name, held), nil) }
	a.deploy("1")
	a.Pass(time.Second)
	a.when("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", deliver)
	a.deploy("2")
	a.Pass(20 * time.Second)
	a.Break("Last", time.Second)
	a.when("UPDATE_IN_PROGRESS", deliver)
	a.refused("3")
	a.settle()
	equal(t, "tasks", a.commands(), "app:2 up")
}

func TestARunThatALateEventOpensCountsAsDrivenBeforeItsFirstStep(t *testing.T) {
	a := newApp(t, report, smoke)
	a.resources = "  Last: {Type: AWS::SQS::Queue, DependsOn: Actions, Properties: {Note: !Ref Release}}\n"
	a.deliverNotifications(10 * time.Minute)
	a.deploy("1")
	a.Break("Last", time.Minute)
	a.refused("2")
	a.Inject("states:StartExecution", cloud.ServerError, 3)
	var active []runs.ActiveRun
	a.Until("the run was opened", func() bool {
		active, _ = runs.Active(t.Context(), a.Ledger(), a.stack.ID)
		return len(active) > 0
	})
	equal(t, "driven", active[0].Driven(a.Now()), true)
}
