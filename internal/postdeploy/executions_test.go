package postdeploy_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/sandbox/sim"
	"stackhand/internal/suite/suitetest"
)

const day = 24 * time.Hour

func TestARejectionIsActedOnWithinAMinuteHoweverLongItWaited(t *testing.T) {
	a := newApp(t, rollback+"\n      RunOn: [Update]", `{Name: signoff, Approval: {}, TimeoutSeconds: 604800}`)
	a.good("1")
	a.deploy("2")
	a.Pass(2 * day)
	gets := a.Count("cloudformation:DescribeStacks")
	a.Until("the run has just taken a step", func() bool { return a.Count("cloudformation:DescribeStacks") > gets })
	a.Pass(time.Second)
	equal(t, "answer", a.respond("signoff", false), nil)
	rejected := a.Now()
	a.Until("the revert is planned", func() bool { return a.Count("cloudformation:CreateChangeSet") > 0 })
	equal(t, "planned within a minute", a.Now().Sub(rejected) <= time.Minute, true)
	run := a.expect(runs.RolledBack, "rejected by")
	equal(t, "reverted within two minutes", run.Ended.Sub(rejected) <= 2*time.Minute, true)

	executions := a.executions()[1:]
	equal(t, "the run moved to fresh executions", len(executions) > 3, true)
	for _, e := range executions {
		equal(t, "the history of "+e.Name+" is far from its limit", e.Events < 12_000, true)
	}
	last := executions[len(executions)-1]
	equal(t, "the run's execution", run.Execution+" "+last.Error, last.ARN+" ROLLED_BACK")
	equal(t, "requests for approval", len(a.announced("Approval Requested")), 1)
}

func TestLongTasksAreNoticedAsPromptlyAtTheEndOfARunAsAtItsStart(t *testing.T) {
	a := newApp(t, report)
	for i := range 18 {
		a.actions = append(a.actions, fmt.Sprintf(`{Name: job%d, Task: {Cluster: !Ref Cluster, TaskDefinition: !Ref Job}, TimeoutSeconds: 7200}`, i))
	}
	a.tasksTake(time.Hour)
	a.deploy("1")
	run := a.expect(runs.Succeeded, "18 of 18")
	equal(t, "tasks", len(a.ECS.Tasks), 18)
	for i, task := range a.ECS.Tasks {
		equal(t, fmt.Sprint("task ", i, " was noticed within a minute"), run.Actions[i].Ended.Sub(task.Stopped) <= time.Minute, true)
	}
}

func TestAHandOverSurvivesAFailedStart(t *testing.T) {
	a := newApp(t, report, signoff)
	a.deploy("1")
	a.reach(0, "Wait for the action")
	a.Inject("states:StartExecution", cloud.ServerError, 10)
	a.reach(1, "Wait for the action")
	equal(t, "answer", a.respond("signoff", true), nil)
	a.expect(runs.Succeeded)
	equal(t, "executions", fmt.Sprint(len(a.executions()), a.executions()[0].Status), "2SUCCEEDED")
}

func TestNoTaskStartsAfterAThrottledRunTaskOnceTheRunMustNotGoOn(t *testing.T) {
	for _, fault := range []cloud.Fault{cloud.Throttle, cloud.ServerError} {
		for name, c := range map[string]struct {
			kind    string
			stop    func(*app)
			verdict runs.Verdict
		}{
			"superseded": {report, func(a *app) {
				a.actions = []string{smoke}
				a.deploy("2")
			}, runs.Superseded},
			"aborted":   {report, func(a *app) { a.StepFunctions.Abort(a.executions()[1]) }, runs.Failed},
			"cancelled": {gate, func(a *app) { a.Cancel(a.stack) }, runs.Superseded},
		} {
			t.Run(fmt.Sprint(name, " after a ", fault), func(t *testing.T) {
				a := newApp(t, c.kind, smoke)
				a.good("0")
				a.actions = []string{migrate}
				restore := a.Inject("ecs:RunTask", fault, cloud.Always)
				a.start("1")
				a.Until("RunTask has failed a few times", func() bool { return a.Count("ecs:RunTask") == 6 })
				a.Pass(time.Second)
				c.stop(a)
				restore()
				a.await()
				run := a.runs()[1]
				equal(t, "verdict and action", fmt.Sprint(run.Verdict, " ", run.Actions[0].Status), fmt.Sprint(c.verdict, " STOPPED"))
				equal(t, "tasks", a.commands(), "")
			})
		}
	}
}

func TestAThrottledTaskWaitsForANewerDeploymentToRollBack(t *testing.T) {
	a := newApp(t, report, migrate)
	restore := a.Inject("ecs:RunTask", cloud.Throttle, cloud.Always)
	a.deploy("1")
	a.Until("RunTask has been throttled", func() bool { return a.Count("ecs:RunTask") == 3 })
	a.Break("App", 5*time.Minute)
	a.start("2")
	restore()
	a.Finish(a.stack, "UPDATE_ROLLBACK_COMPLETE")
	equal(t, "tasks beside the deployment", a.commands(), "")
	equal(t, "attempts", a.expect(runs.Succeeded).Actions[0].Attempts, 1)
}

// failToStartSuite gives the app a StateMachine action whose StartExecution has the fault, until restore is called.
func (a *app) failToStartSuite(fault cloud.Fault) (restore func()) {
	a.actions = []string{`{Name: suite, StateMachine: {Arn: !Ref Suite}, TimeoutSeconds: 120}`}
	a.resources = machine(`{"Type": "Wait", "Seconds": 90, "End": true}`, "StateMachineName: suite, ")
	failures := 0
	restored := false
	a.Intercept(func(c *cloud.Call) cloud.Fault {
		if restored || c.Name() != "states:StartExecution" || !bytes.Contains(c.Body, []byte("stateMachine:suite")) {
			return cloud.NoFault
		}
		failures++
		return fault
	})
	a.start("1")
	a.Until("StartExecution has failed", func() bool { return failures == 3 })
	a.Pass(100 * time.Millisecond)
	return func() { restored = true }
}

func (a *app) suiteStatuses() string {
	var all []string
	for _, e := range a.StepFunctions.Executions {
		if e.Machine.Name == "suite" {
			all = append(all, e.Status)
		}
	}
	return strings.Join(all, " ")
}

func TestAThrottledExecutionWaitsForANewerDeploymentToRollBack(t *testing.T) {
	a := newApp(t, report)
	restore := a.failToStartSuite(cloud.Throttle)
	a.Break("App", 5*time.Minute)
	a.start("2")
	restore()
	a.Finish(a.stack, "UPDATE_ROLLBACK_COMPLETE")
	equal(t, "executions beside the deployment", a.suiteStatuses(), "")
	equal(t, "attempts", a.expect(runs.Succeeded).Actions[0].Attempts, 1)
	equal(t, "executions", a.suiteStatuses(), "SUCCEEDED")
}

func TestAnExecutionWhoseStartWasNotConfirmedIsStoppedWhenItsRunIsSuperseded(t *testing.T) {
	a := newApp(t, report)
	a.failToStartSuite(cloud.ResetAfter)
	a.actions = []string{smoke}
	a.CloudFormation.Pace = 5 * time.Second
	a.deploy("2")
	equal(t, "verdicts and executions", a.verdicts()+" "+a.suiteStatuses(), "SUPERSEDED SUCCEEDED ABORTED")
}

func TestAGateStartsNoThrottledExecutionOnceItIsCancelled(t *testing.T) {
	a := newApp(t, gate, smoke)
	a.good("0")
	restore := a.failToStartSuite(cloud.Throttle)
	// The rollback's own request would stop the run too.
	a.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration { return []time.Duration{4 * time.Minute} }
	a.Cancel(a.stack)
	restore()
	a.Finish(a.stack, "UPDATE_ROLLBACK_COMPLETE")
	equal(t, "verdicts and executions", a.verdicts()+" "+a.suiteStatuses(), "SUCCEEDED SUPERSEDED ")
}

func TestARunResumesAfterItsExecutionDies(t *testing.T) {
	for _, state := range append([]string{"Follow the revert"}, beforeTheRevert...) {
		t.Run(state, func(t *testing.T) {
			a := failingAt(t, state)
			dying := a.driver(1)
			a.Intercept(func(c *cloud.Call) cloud.Fault {
				if dying.Status == "RUNNING" && c.Name() == "dynamodb:GetItem" && bytes.Contains(c.Body, []byte("run#")) {
					return cloud.CrashBefore
				}
				return cloud.NoFault
			})
			a.Until("another execution has taken over", func() bool { return a.last().Execution != dying.ARN && dying.Status != "RUNNING" })
			if state == "Call the action's function" {
				// The function's result was in the execution, and nowhere else.
				a.expect(runs.Failed, "is unknown", "the stack was not reverted, because the action may have passed")
			} else {
				a.expect(runs.RolledBack)
				equal(t, "live and tasks", a.live()+": "+a.commands(), "1: app:1 up, app:bad up, app:bad down")
			}
			equal(t, "smoke tests", len(a.calls), 2)
		})
	}
}

func TestExecutionsThatKeepDyingBackOffAndOutlastTheCause(t *testing.T) {
	a := newApp(t, report, bake)
	a.deploy("1")
	a.reach(0, "Wait for the action")
	restore := a.Inject("cloudformation:DescribeStacks", cloud.CrashBefore, cloud.Always)
	a.Pass(90 * time.Minute)
	restore()
	a.Pass(10 * time.Minute)
	a.expect(runs.Succeeded)
	equal(t, "fewer than 25 executions", len(a.executions()) < 25, true)
}

func TestARunWhoseExecutionsAllDieIsEndedWithoutOne(t *testing.T) {
	a := newApp(t, report, migrate)
	a.tasksTake(sim.Forever)
	a.deploy("1")
	a.reach(0, "Wait for the action")
	a.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Name() == "cloudformation:DescribeStacks" && !a.RunsEnded() {
			return cloud.CrashBefore
		}
		return cloud.NoFault
	})
	a.Pass(day)
	a.expect(runs.Failed, "ended as FAILED", "STOPPED  migrate")
	a.ExpectAlarm("WorkUnfinished", "could not be cleaned up")
	equal(t, "the task is running", a.ECS.Tasks[0].Stopped.IsZero(), false)
}

func TestARunThatCannotReadItsStackEndsWithAnAlarm(t *testing.T) {
	a := newApp(t, report, bake)
	a.deploy("1")
	a.reach(0, "Wait for the action")
	a.Inject("cloudformation:DescribeStacks", cloud.Deny, cloud.Always)
	a.expect(runs.Failed, "the run could not go on", "AccessDenied")
	a.ExpectAlarm("WorkUnfinished", "could not be cleaned up", "AccessDenied")
}

func TestFiftyFunctionActionsDeployUnderLambdasRateLimit(t *testing.T) {
	for name, kind := range map[string]string{"gate": gate + "\n      ServiceTimeout: 600", "post-deploy": report} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, kind)
			for i := range 50 {
				a.resources += fmt.Sprintf("  Page%d: {Type: AWS::Lambda::Function}\n", i)
				a.actions = append(a.actions, fmt.Sprintf(`{Name: page%d, Function: {FunctionName: !Ref Page%[1]d}}`, i))
			}
			a.limitRate("lambda:GetFunctionConfiguration", 15)
			suitetest.Contains(t, a.good("1").Reason, "50 of 50")
			equal(t, "it was throttled", a.Count("lambda:GetFunctionConfiguration") > 50, true)
		})
	}
}

func TestAHundredAlarmsAreWatchedUnderARateLimit(t *testing.T) {
	a := newApp(t, report)
	var names string
	for i := range 100 {
		a.resources += fmt.Sprintf("  Alarm%d: {Type: AWS::CloudWatch::Alarm, Properties: {AlarmName: a%[1]d}}\n", i)
		names += fmt.Sprintf("a%d, ", i)
	}
	a.actions = []string{`{Name: bake, Alarms: {Names: [` + names + `], ForSeconds: 600}}`}
	a.limitRate("monitoring:DescribeAlarmHistory", 20)
	a.deploy("1")
	a.Pass(time.Minute)
	for i := range 100 {
		a.CloudWatch.SetState(fmt.Sprint("a", i), "OK")
	}
	run := a.expect(runs.Succeeded)
	equal(t, "it ended on time", run.Ended.Sub(run.Started) < 11*time.Minute, true)
}

// limitRate throttles a call when it has been served that many times in the last second.
func (a *app) limitRate(name string, perSecond int) {
	var served []time.Time
	a.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Name() != name {
			return cloud.NoFault
		}
		served = slices.DeleteFunc(served, func(at time.Time) bool { return a.Now().Sub(at) >= time.Second })
		if len(served) >= perSecond {
			return cloud.Throttle
		}
		served = append(served, a.Now())
		return cloud.NoFault
	})
}
