package migration_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/codebuild"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/sandbox/sim"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

// buildApp is a stack whose project's source changes with the hash. Migration and project are more properties.
func buildApp(hash, migration, project string) string {
	return fmt.Sprintf(`
Resources:
  Migrate:
    Type: Custom::Migration
    Properties: {ServiceToken: !ImportValue stackhand-MigrationToken, ContentHash: %[1]s, %[2]s
      Build: {ProjectName: !Ref Project, Environment: {DIRECTION: up}}}
  Project:
    Type: AWS::CodeBuild::Project
    Properties: {%[3]s Source: {Type: S3, Location: %[1]s, BuildSpec: %[1]s.yml},
      Environment: {Image: image-%[1]s, EnvironmentVariables: [{Name: RELEASE, Value: %[1]s}, {Name: DIRECTION, Value: none}]}}
  After: {Type: AWS::S3::Bucket, DependsOn: Migrate, Properties: {Version: %[1]s}}
Outputs:
  Result: {Value: !Sub "${Migrate.Outcome} ${Migrate.ContentHash}"}
  RunId: {Value: !GetAtt Migrate.RunId}
`, hash, migration, project)
}

func (w *world) buildsRun(run codebuild.Run) {
	w.CodeBuild.Script = func(*codebuild.Build) codebuild.Run { return run }
}

// built checks each build's direction and source once all is quiet, and that no two overlapped.
func (w *world) built(want string) {
	w.t.Helper()
	w.Settle(72 * time.Hour)
	var got []string
	for i, b := range w.CodeBuild.Builds {
		got = append(got, b.Environment["DIRECTION"]+" "+b.Source.Location)
		if i > 0 && b.Started.Before(w.CodeBuild.Builds[i-1].Ended) {
			w.t.Errorf("build %d overlapped the one before it", i)
		}
	}
	if joined := strings.Join(got, ", "); joined != want {
		w.t.Errorf("the builds are %q, not %q", joined, want)
	}
}

func (w *world) untilBuild(number int) *codebuild.Build {
	w.t.Helper()
	w.Until("the build started", func() bool { return len(w.CodeBuild.Builds) >= number })
	w.Pass(5 * time.Second)
	return w.CodeBuild.Builds[number-1]
}

func TestABuildRunsOnceForEachHash(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", buildApp("a", "", ""), nil)
	w.result(w.Apply("app", buildApp("a", "Trigger: again,", ""), nil), "Skipped a")
	stack := w.Apply("app", buildApp("b", "", ""), nil)
	w.built("up a, up b")
	b := w.CodeBuild.Builds[1]
	if stack.Outputs["RunId"] != b.ARN || b.Environment["STACKHAND_CONTENT_HASH"] != "b" || b.Environment["STACKHAND_PREVIOUS_CONTENT_HASH"] != "a" {
		t.Errorf("the outputs are %v, and the build's variables %v", stack.Outputs, b.Environment)
	}
}

func TestALateRequestDoesNotBuildAProjectThatWasRolledBack(t *testing.T) {
	w := newWorld(t)
	stack := w.Apply("app", buildApp("a", "", ""), nil)
	delays := []time.Duration{20 * time.Second, time.Minute}
	w.Lambda.Deliveries = func(f *lambda.Function, _ []byte) []time.Duration {
		if f.Name != "stackhand-migration" || len(delays) == 0 {
			return []time.Duration{0}
		}
		defer func() { delays = delays[1:] }()
		return delays[:1]
	}
	w.Start("app", buildApp("b", "", ""), nil)
	w.Until("the Update is sent", func() bool { return len(w.CloudFormation.Requests) == 2 })
	w.Pass(time.Second)
	w.Cancel(stack)
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 20 * time.Second}
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.built("up a")
}

func TestAStartThatIsTriedAgainDoesNotBuildAProjectThatWasRolledBack(t *testing.T) {
	w := newWorld(t)
	stack := w.crashBeforeBuildingB()
	w.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration { return []time.Duration{4 * time.Minute} }
	w.Cancel(stack)
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.built("up a")
}

func TestAFailedBuildGivesItsLogAndIsNotRetriedByCodeBuild(t *testing.T) {
	w := newWorld(t)
	w.buildsRun(codebuild.Run{ExitCode: 3, Output: []string{"no such table"}})
	w.RollsBack("app", buildApp("a", "", "AutoRetryLimit: 2,"), nil, "status FAILED in phase BUILD", "exit status 3", "Log group /aws/codebuild/", "ends: no such table")
	w.built("up a")
	if reasons := suite.Failures(w.RollsBack("quiet", buildApp("a", "IncludeLogs: false,", ""), nil)); strings.Contains(reasons, "no such table") {
		t.Error(reasons)
	}
}

func TestABuildIsStoppedAtItsTimeoutAndTheLockHeldUntilItHas(t *testing.T) {
	w := newWorld(t)
	w.buildsRun(codebuild.Run{Duration: sim.Forever, StopsIn: time.Minute})
	slow := w.Start("slow", buildApp("a", shared+"TimeoutSeconds: 100,", ""), nil)
	w.untilBuild(1)
	w.buildsRun(codebuild.Run{})
	w.Apply("next", buildApp("b", shared, ""), nil)
	suitetest.Contains(t, suite.Failures(w.Finish(slow, "ROLLBACK_COMPLETE")), "ran out of time after 1m40s")
	w.built("up a, up b")
}

func TestAProjectsOwnTimeoutIsNamed(t *testing.T) {
	w := newWorld(t)
	w.buildsRun(codebuild.Run{Duration: sim.Forever})
	w.RollsBack("app", buildApp("a", "Retries: 1,", "TimeoutInMinutes: 5,"), nil, "TIMED_OUT", "TimeoutInMinutes")
	w.built("up a")
}

func TestNoFaultAroundStartBuildStartsASecondBuild(t *testing.T) {
	for _, fault := range []cloud.Fault{cloud.CrashBefore, cloud.CrashAfter, cloud.ResetAfter, cloud.Hang, cloud.ServerError, cloud.Throttle} {
		t.Run(string(fault), func(t *testing.T) {
			w := newWorld(t)
			w.Inject("codebuild:StartBuild", fault, 4)
			w.result(w.Apply("app", buildApp("a", "", ""), nil), "Applied a")
			w.built("up a")
		})
	}
}

func TestAnOutageThatOutlastsTheIdempotencyTokenStartsOneBuild(t *testing.T) {
	for _, first := range []cloud.Fault{cloud.ResetBefore, cloud.ResetAfter} {
		t.Run(string(first), func(t *testing.T) {
			w := newWorld(t)
			w.Inject("codebuild:StartBuild", first, 1)
			w.outageFrom("codebuild:StartBuild", cloud.Outage{Service: "codebuild", After: 50 * time.Millisecond, For: 20 * time.Minute})
			w.result(w.Apply("app", buildApp("a", "", ""), nil), "Applied a")
			w.built("up a")
		})
	}
}

func TestABuildWaitsForTheProjectsConcurrencyLimit(t *testing.T) {
	w := newWorld(t)
	w.buildsRun(codebuild.Run{Duration: 3 * time.Minute})
	second := "  Second: {Type: Custom::Migration, Properties: {ServiceToken: !ImportValue stackhand-MigrationToken, ContentHash: a, Build: {ProjectName: !GetAtt Project.Arn}}}\n"
	w.Apply("app", strings.Replace(buildApp("a", "", "ConcurrentBuildLimit: 1,"), "Outputs:", second+"Outputs:", 1), nil)
	if len(w.CodeBuild.Builds) != 2 || w.Count("codebuild:StartBuild") < 3 {
		t.Errorf("%d builds after %d calls", len(w.CodeBuild.Builds), w.Count("codebuild:StartBuild"))
	}
}

func TestACancelledUpdateLetsItsBuildFinishAndUndoesItWithTheNewCode(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", buildApp("a", "", ""), nil)
	w.buildsRun(codebuild.Run{Duration: 5 * time.Minute})
	stack := w.Start("app", buildApp("b", "Undo: {Environment: {DIRECTION: down}},", ""), nil)
	w.untilBuild(2)
	w.Cancel(stack)
	w.result(w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE"), "Applied a")
	w.built("up a, up b, down b")
	if b := w.CodeBuild.Builds[2]; b.Image != "image-b" || b.Source.Buildspec != "b.yml" || b.Environment["RELEASE"] != "b" {
		t.Errorf("the Undo ran with %s, %s and %v", b.Image, b.Source.Buildspec, b.Environment)
	}
}

func TestAnotherStacksProjectRunsOnlyIfItIsShared(t *testing.T) {
	w := newWorld(t)
	w.CodeBuild.AddProject("theirs", map[string]string{"stackhand:shared-with": "friend"})
	build := "ContentHash: a, Build: {ProjectName: theirs, Environment: {DIRECTION: up}}"
	w.RollsBack("stranger", borrower(build), nil, "project/theirs does not belong to stack stranger")
	w.RollsBack("typo", borrower(strings.Replace(build, "theirs", "thiers", 1)), nil, "project thiers does not exist")
	w.Apply("friend", borrower(build), nil)
	w.built("up ")
}
