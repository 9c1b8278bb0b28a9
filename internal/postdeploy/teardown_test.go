package postdeploy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

const onDelete = gate + "\n      RunOn: [Delete]"

func (a *app) startDelete() {
	a.t.Helper()
	equal(a.t, "the error", a.CloudFormation.Delete(a.stack), nil)
}

func TestAGateRunsOnDeleteBeforeWhatItDependsOnGoes(t *testing.T) {
	a := newApp(t, "DependsOn: App\n    "+onDelete, migrate, smoke)
	a.resources = chain
	a.deploy("1")
	a.deploy("2")
	equal(t, "runs before the deletion", len(a.runs()), 0)
	a.tasksTake(10 * time.Minute)
	a.Destroy(a.stack)
	run := a.expect(runs.Succeeded, "2 of 2")
	equal(t, "the operation, tasks and calls", fmt.Sprint(run.Operation, " ", a.commands(), " ", len(a.calls)), "Delete app:2 up 1")
}

func TestAFailureStopsTheDeletionAndSaysHowToGetPastIt(t *testing.T) {
	a := newApp(t, onDelete, migrate, `{Name: second, Task: {Cluster: !Ref Cluster, TaskDefinition: !Ref Job, Command: [fail]}}`)
	a.ECS.Script = func(task *ecs.Task) ecs.Run {
		if task.Command[0] == "fail" {
			return ecs.Run{Duration: time.Second, ExitCode: 1}
		}
		return ecs.Run{Duration: time.Second}
	}
	a.deploy("1")
	for range 2 {
		a.startDelete()
		a.Finish(a.stack, "DELETE_FAILED")
		suitetest.Contains(t, suite.Failures(a.stack), "action second failed", "delete-stack --stack-name app --retain-resources Actions")
	}
	equal(t, "each attempt ran the actions, and no Undo", a.commands(), "app:1 up, app:1 fail, app:1 up, app:1 fail")
	equal(t, "the error", a.CloudFormation.DeleteRetaining(a.stack, "Actions"), nil)
	a.Finish(a.stack, "DELETE_COMPLETE")
	equal(t, "verdicts", a.verdicts(), "FAILED FAILED")
}

func TestAGateRunsNothingOnDeleteInACleanupOrARollback(t *testing.T) {
	const after = "  After: {Type: AWS::S3::Bucket, DependsOn: Actions}\n"
	without := func(a *app) {
		a.Apply("app", "Parameters: {Release: {Type: String}}\n"+targets, suitetest.Params{"Release": "1"})
	}
	fails := func(a *app) {
		a.resources = after
		a.Break("After", 0)
		a.refused("1")
	}
	for name, scenario := range map[string]func(*app){
		"cleanup":               func(a *app) { a.deploy("1"); without(a) },
		"rollback of an update": func(a *app) { without(a); fails(a) },
		"rollback of a Create":  fails,
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, onDelete, migrate)
			scenario(a)
			equal(t, "the last request", a.LastRequest().Payload.RequestType, "Delete")
			a.Destroy(a.stack)
			equal(t, "tasks", a.commands(), "")
		})
	}
}

func TestANestedGateRunsOnDeleteOnlyIfItsRootIsDeleted(t *testing.T) {
	const other = "Resources:\n  Other: {Type: AWS::S3::Bucket}\n"
	const root = other + "  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: 'https://templates.s3.amazonaws.com/child', Parameters: {Release: '1'}}}\n"
	a := newApp(t, onDelete, migrate)
	a.S3.Objects["templates/child"] = []byte(a.body())
	a.Apply("root", root, nil)
	a.Apply("root", other, nil)
	equal(t, "tasks after the parent's update removed it", a.commands(), "")
	a.Destroy(a.Apply("root", root, nil))
	equal(t, "tasks after the root's deletion", a.commands(), "app:1 up")
}

func TestStaleReadsDoNotHideATeardown(t *testing.T) {
	for lag := 5 * time.Second; lag < time.Minute; lag += 7 * time.Second {
		t.Run(lag.String(), func(t *testing.T) {
			a := newApp(t, onDelete, migrate)
			a.resources = "  Old: {Type: AWS::S3::Bucket}\n"
			a.deploy("1")
			a.resources = ""
			a.deploy("2")
			a.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: lag, MaxLag: lag}
			a.Destroy(a.stack)
			equal(t, "tasks", a.commands(), "app:2 up")
		})
	}
}

func TestAStaleReadOfTheGatesEarlierDeleteDoesNotHideATeardown(t *testing.T) {
	a := newApp(t, onDelete, migrate)
	a.deploy("1")
	a.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration { return []time.Duration{5 * time.Second} }
	a.Apply("app", "Parameters: {Release: {Type: String}}\n"+targets, suitetest.Params{"Release": "1"})
	removed := a.CloudFormation.Requests[1].Sent
	a.deploy("1")
	a.Lambda.Deliveries = nil
	staleUntil := a.Now().Add(20 * time.Second)
	a.Intercept(func(c *cloud.Call) cloud.Fault {
		a.CloudFormation.StaleReads = cloudformation.StaleReads{}
		if c.Action == "DescribeStackEvents" && c.At.Before(staleUntil) {
			a.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: a.Now().Sub(removed) - 2*time.Second}
		}
		return cloud.NoFault
	})
	a.Destroy(a.stack)
	equal(t, "tasks", a.commands(), "app:1 up")
}

func TestAGateThatCouldNotRunOnDeleteIsRefusedWhenItIsDeployed(t *testing.T) {
	a := newApp(t, onDelete, `{Name: seed, Build: {ProjectName: theirs}}`)
	a.CodeBuild.AddProject("theirs", nil)
	a.RollsBack("foreign", a.body(), suitetest.Params{"Release": "1"}, "project/theirs does not belong")
	a.actions = []string{strings.Replace(bake, "600", "4000", 1)}
	a.RollsBack("long", a.body(), suitetest.Params{"Release": "1"}, "in a deletion")
	a.kind = report + "\n      RunOn: [Delete]"
	a.RollsBack("after", a.body(), suitetest.Params{"Release": "1"}, "RunOn")
}

func TestAStaleRollbackStatusDoesNotLetADeletionPassAFailedAction(t *testing.T) {
	for lag := time.Second; lag < 30*time.Second; lag += 4 * time.Second {
		t.Run(lag.String(), func(t *testing.T) {
			a := newApp(t, onDelete, migrate)
			a.ECS.Script = func(*ecs.Task) ecs.Run { return ecs.Run{Duration: time.Second, ExitCode: 1} }
			a.deploy("1")
			a.resources = "  After: {Type: AWS::S3::Bucket, DependsOn: Actions}\n"
			a.Break("After", 0)
			_, err := a.CloudFormation.Deploy(cloudformation.Input{Name: "app", Body: []byte(a.body()), Parameters: suitetest.Params{"Release": "2"}})
			equal(t, "the error", err, nil)
			a.Finish(a.stack, "UPDATE_ROLLBACK_COMPLETE")
			a.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: lag, MaxLag: lag}
			a.startDelete()
			a.Finish(a.stack, "DELETE_FAILED")
			suitetest.Contains(t, suite.Failures(a.stack), "action migrate failed", "--retain-resources Actions")
			a.Tolerate(suitetest.Stuck, "app is DELETE_FAILED")
		})
	}
}
