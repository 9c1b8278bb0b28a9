package postdeploy_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/sandbox/sim"
	"stackhand/internal/suite/suitetest"
)

func TestAFunctionGetsItsPayloadWithTheStackAndItsOutputs(t *testing.T) {
	a := newApp(t, report, `{Name: smoke, Function: {FunctionName: !Ref Smoke, Payload: {Step: warm}}}`)
	run := a.good("1")
	equal(t, "calls", fmt.Sprint(a.calls), fmt.Sprintf("[{warm {%s app %s smoke false map[Release:1]}}]", a.stack.ID, run.ID))
	equal(t, "execution", a.executions()[0].Status+a.executions()[0].ARN, "SUCCEEDED"+run.Execution)
}

func TestRetriesAndContinueOnFailure(t *testing.T) {
	a := newApp(t, report, `{Name: flaky, Function: {FunctionName: !Ref Smoke}, Retries: 2, ContinueOnFailure: true}`, migrate)
	a.deploy("bad")
	run := a.expect(runs.Succeeded, "1 of 2 actions passed", "FAILED   flaky", "PASSED   migrate")
	equal(t, "calls", len(a.calls), 3)
	suitetest.Contains(t, run.Actions[0].Reason, "the home page is blank")
}

func TestAFunctionWhoseResultIsUnknownIsNotRetried(t *testing.T) {
	a := newApp(t, report, `{Name: slow, Function: {FunctionName: !Ref Smoke}, Retries: 2, TimeoutSeconds: 5}`)
	a.UserCode["Smoke"] = func(context.Context, []byte) ([]byte, error) { a.Pass(50 * time.Second); return nil, nil }
	a.deploy("1")
	run := a.expect(runs.Failed, "is unknown", "not invoked again")
	invocations := a.Lambda.Functions["app-smoke"].Invocations
	equal(t, "invocations", len(invocations), 1)
	equal(t, "the verdict waited for it", run.Ended.After(invocations[0].Ended), true)
}

func TestATaskFailsWithItsLogAndIsStoppedWhenLate(t *testing.T) {
	a := newApp(t, report, `{Name: migrate, Task: {Cluster: !Ref Cluster, TaskDefinition: !Ref Job}, TimeoutSeconds: 300}`, smoke)
	a.ECS.Script = func(*ecs.Task) ecs.Run { return ecs.Run{ExitCode: 3, Output: []string{"no such table"}} }
	a.deploy("1")
	a.expect(runs.Failed, "action migrate failed", "exited with code 3", "no such table", "SKIPPED  smoke")
	equal(t, "execution", a.driver(0).Status+" "+a.driver(0).Error, "FAILED FAILED")
	a.tasksTake(sim.Forever)
	a.deploy("2")
	a.expect(runs.Failed, "ran out of time after 5m0s")
	equal(t, "stack id", a.ECS.Tasks[1].Environment["STACKHAND_STACK_ID"], a.stack.ID)
}

func TestIncludeLogsDecidesWhetherATasksLogLeavesItsLogGroup(t *testing.T) {
	for _, include := range []bool{true, false} {
		t.Run(fmt.Sprint(include), func(t *testing.T) {
			task := fmt.Sprintf("IncludeLogs: %t, Task: {Cluster: !Ref Cluster, TaskDefinition: !Ref Job, Command: ", include)
			a := newApp(t, gate, "{Name: first, "+task+"[up]}, Undo: {Command: [down]}}", "{Name: second, "+task+"[seed]}}")
			a.ECS.Script = func(task *ecs.Task) ecs.Run {
				if task.Command[0] == "up" {
					return ecs.Run{}
				}
				return ecs.Run{ExitCode: 3, Output: []string{"private-" + task.Command[0]}}
			}
			a.refused("1", "action second failed", "the Undo of action first failed", "Log group jobs")
			a.await()
			shown := fmt.Sprint(a.runs(), a.messages(), a.stack.Events, a.executions()[0].History)
			equal(t, "the action's log is shown", strings.Contains(shown, "private-seed"), include)
			equal(t, "the Undo's log is shown", strings.Contains(shown, "private-down"), include)
		})
	}
}

func TestHttpPollsUntilItPassesOrTimesOut(t *testing.T) {
	a := newApp(t, report, `{Name: health, Http: {Url: "https://shop.example/health?key=hush", ExpectBodyContains: ok}, TimeoutSeconds: 120}`)
	answers := []cloud.Response{{Status: http.StatusServiceUnavailable}, {Body: []byte("starting")}, {Body: []byte("all ok")}}
	a.Sites["shop.example"] = cloud.Site{Name: "shop", Serve: func(*cloud.Call) (cloud.Response, error) {
		return answers[min(a.Count("shop:GET"), len(answers))-1], nil
	}}
	a.good("1")
	equal(t, "requests", a.Count("shop:GET"), 3)
	answers = answers[:1]
	a.deploy("2")
	a.expect(runs.Failed, "shop.example did not pass within 2m0s: the status was 503, not 200")
	delete(a.Sites, "shop.example")
	a.deploy("3")
	a.expect(runs.Failed, "no such host")
	a.Inject("shop:GET", cloud.Hang, cloud.Always)
	a.Sites["shop.example"] = cloud.Site{Name: "shop", Serve: func(*cloud.Call) (cloud.Response, error) { return cloud.Response{}, nil }}
	a.deploy("4")
	a.expect(runs.Failed, "no answer in 10s")
	equal(t, "the key is shown", strings.Contains(fmt.Sprint(a.runs(), a.Logs.All()), "hush"), false)
}

func machine(state, more string) string {
	return "  Suite:\n    Type: AWS::StepFunctions::StateMachine\n    Properties: {" + more + `DefinitionString: '{"StartAt": "S", "States": {"S": ` + state + "}}'}\n"
}

func TestAStateMachineIsJudgedByItsEndAndStoppedWhenLate(t *testing.T) {
	a := newApp(t, report, `{Name: suite, StateMachine: {Arn: !Ref Suite, Input: {Depth: full}}, TimeoutSeconds: 600}`)
	a.resources = machine(`{"Type": "Wait", "Seconds": 90, "End": true}`, "")
	a.good("1")
	suitetest.Contains(t, a.StepFunctions.Executions[1].Input, `"Depth":"full"`, `"Outputs":{"Release":"1"}`, a.stack.ID)
	a.resources = machine(`{"Type": "Fail", "Error": "Red", "Cause": "3 tests failed"}`, "")
	a.deploy("2")
	a.expect(runs.Failed, "ended as FAILED Red 3 tests failed")
	a.resources = machine(`{"Type": "Wait", "Seconds": 9000, "End": true}`, "")
	a.deploy("3")
	a.expect(runs.Failed, "was stopped after 10m0s")
	equal(t, "running", len(a.StepFunctions.Running()), 0)
	a.resources = machine(`{"Type": "Succeed"}`, "StateMachineType: EXPRESS, ")
	a.refused("4", "is Express")
}

func TestAStateMachinesErrorIsReportedThoughReadingItIsThrottled(t *testing.T) {
	a := newApp(t, report, `{Name: suite, StateMachine: {Arn: !Ref Suite}}`)
	a.resources = machine(`{"Type": "Fail", "Error": "Red"}`, "")
	throttledUntil := a.Now().Add(time.Minute)
	a.Intercept(func(c *cloud.Call) cloud.Fault {
		if strings.Contains(string(c.Body), "ALL_DATA") && c.At.Before(throttledUntil) {
			return cloud.Throttle
		}
		return cloud.NoFault
	})
	a.deploy("1")
	a.Pass(5 * time.Minute)
	a.expect(runs.Failed, "ended as FAILED Red")
}

func TestAStateMachineWithItsOwnKeyIsJudgedWithoutThatKey(t *testing.T) {
	const encrypted = "EncryptionConfiguration: {Type: CUSTOMER_MANAGED_KMS_KEY, KmsKeyId: key}, "
	a := newApp(t, report, `{Name: suite, StateMachine: {Arn: !Ref Suite}}`)
	a.resources = machine(`{"Type": "Wait", "Seconds": 90, "End": true}`, encrypted)
	a.good("1")
	a.resources = machine(`{"Type": "Fail", "Error": "Red"}`, encrypted)
	a.deploy("2")
	a.expect(runs.Failed, "ended as FAILED")
}

func TestAlarmsMustStayQuietForTheWholeTime(t *testing.T) {
	a := newApp(t, report, bake)
	a.deploy("1")
	a.After(time.Minute, func() { a.CloudWatch.SetState("errors", "OK") })
	run := a.expect(runs.Succeeded)
	equal(t, "watched for", run.Actions[0].Ended.Sub(run.Actions[0].Started).Round(10*time.Second), 10*time.Minute)

	a.deploy("2")
	a.After(400*time.Second, func() { a.CloudWatch.SetState("errors", "ALARM"); a.CloudWatch.SetState("errors", "OK") })
	a.expect(runs.Failed, "alarm errors went off, and has recovered")

	a.deploy("3")
	a.After(599*time.Second, func() { a.CloudWatch.SetState("health", "ALARM") })
	a.expect(runs.Failed, "alarm health went off")

	a.actions = []string{`{Name: bake, Alarms: {Names: [typo], ForSeconds: 60}}`}
	a.deploy("4")
	a.expect(runs.Failed, "there is no alarm named typo")
}

func (a *app) respond(action string, approved bool) error {
	answer := runs.Answer{Approved: approved, By: "arn:aws:iam::123456789012:user/reviewer", Comment: "checked", At: a.Now()}
	_, err := runs.Respond(context.Background(), a.Ledger(), a.stack.ID, a.last().ID, action, answer)
	return err
}

func TestAnApprovalIsAskedForOnceAndRecordsWhoAnswered(t *testing.T) {
	a := newApp(t, report, signoff)
	a.deploy("1")
	a.Pass(time.Hour)
	equal(t, "requests", len(a.announced("Approval Requested")), 1)
	suitetest.Contains(t, a.messages()[0], "APPROVAL_REQUESTED: stack app", "Look at the dashboard",
		"stackhand approve app --name stackhand --run "+a.last().ID+" --action signoff")
	equal(t, "another action", errors.Is(a.respond("other", true), runs.ErrNotAwaited), true)
	equal(t, "answer", a.respond("signoff", true), nil)
	equal(t, "second answer", errors.Is(a.respond("", false), runs.ErrNotAwaited), true)
	suitetest.Contains(t, a.expect(runs.Succeeded).Actions[0].Approval.Answer.By, "user/reviewer")

	a.deploy("2")
	a.Pass(time.Minute)
	equal(t, "answer", a.respond("", false), nil)
	a.expect(runs.Failed, "rejected by arn:aws:iam::123456789012:user/reviewer: checked")
}

func TestAnotherStacksTargetsAreRefusedUnlessShared(t *testing.T) {
	a := newApp(t, report)
	other := `
Parameters: {With: {Type: String}}
Resources:
  Function:
    Type: AWS::Lambda::Function
    Properties: {FunctionName: theirs, Tags: [{Key: "stackhand:shared-with", Value: !Ref With}]}
  Job:
    Type: AWS::ECS::TaskDefinition
    Properties: {Family: theirs, ContainerDefinitions: [{Name: app, Image: app}]}
` + machine(`{"Type": "Succeed"}`, `StateMachineName: theirs, Tags: [{Key: "stackhand:shared-with", Value: !Ref With}], `)
	a.Apply("other", other, suitetest.Params{"With": "nobody"})
	a.actions = []string{smoke}
	a.good("1")
	foreign := []string{
		`{Name: f, Function: {FunctionName: theirs}}`, `{Name: m, StateMachine: {Arn: "` + a.ARN("states", "stateMachine:theirs") + `"}}`,
		`{Name: t, Task: {Cluster: !Ref Cluster, TaskDefinition: theirs}}`,
	}
	for _, action := range foreign {
		a.actions = []string{action}
		a.refused("2", "does not belong to stack app")
	}
	a.Apply("other", other, suitetest.Params{"With": "app"})
	a.actions = foreign[:2]
	a.good("2")
}

func TestALinkLocalUrlFailsTheDeploymentWithoutBeingCalled(t *testing.T) {
	a := newApp(t, report, `{Name: health, Http: {Url: "http://169.254.10.10/"}}`)
	a.refused("1", "action health", "loopback or link-local")
}

func TestEachAttemptSaysWhereItsOutputIs(t *testing.T) {
	a := newApp(t, gate, migrate, `{Name: smoke, Function: {FunctionName: !Ref Smoke}, Retries: 1}`)
	a.start("bad")
	a.reach(0, "Wait for the action")
	running := a.last().Actions[0].Logs
	function := a.Lambda.Functions["app-smoke"] // the rollback deletes it
	equal(t, "while the task runs", fmt.Sprint(len(running), running[0].Group, running[0].Ended.IsZero()), "1jobstrue")
	run := a.expect(runs.Failed)
	equal(t, "the task's stream", run.Actions[0].Logs[0].Stream, "job/app/"+a.ECS.Tasks[0].ID)
	equal(t, "the Undo's stream", run.Actions[0].Undo.Logs[0].Stream, "job/app/"+a.ECS.Tasks[1].ID)
	equal(t, "the function's attempts", len(run.Actions[1].Logs), 2)
	for i, invocation := range function.Invocations {
		log := run.Actions[1].Logs[i]
		equal(t, "group", log.Group, "/aws/lambda/app-smoke")
		equal(t, "the invocation is in the range", !log.Started.After(invocation.Started) && !log.Ended.Before(invocation.Ended), true)
	}
}
