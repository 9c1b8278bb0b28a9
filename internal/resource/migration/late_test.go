package migration_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/sandbox/lambda"
)

// crashBeforeBuildingB deploys hash a, and begins an update to b whose first attempt to start the build crashes.
func (w *world) crashBeforeBuildingB() *cloudformation.Stack {
	stack := w.Apply("app", buildApp("a", "", ""), nil)
	w.Inject("codebuild:StartBuild", cloud.CrashBefore, 1)
	w.Start("app", buildApp("b", "", ""), nil)
	w.Until("the Update is sent", func() bool { return len(w.CloudFormation.Requests) == 2 })
	w.Pass(10 * time.Second)
	return stack
}

func TestAProjectThatWasRolledBackIsNotBuiltWhileTheStackCannotBeRead(t *testing.T) {
	w := newWorld(t)
	stack := w.crashBeforeBuildingB()
	w.AddOutage(cloud.Outage{Service: "cloudformation", For: 3 * time.Minute})
	w.Cancel(stack)
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.result(w.Apply("app", buildApp("b", "", ""), nil), "Applied b")
	w.built("up a, up b")
}

func TestAProjectThatAQuickRetryChangedIsNotBuiltForTheEarlierHash(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", buildApp("a", "", ""), nil)
	w.Inject("codebuild:StartBuild", cloud.CrashBefore, 1)
	stack := w.StartWithoutRollback("app", buildApp("b", "", ""), nil)
	w.Until("the Update is sent", func() bool { return len(w.CloudFormation.Requests) == 2 })
	w.Pass(time.Second)
	w.Cancel(stack)
	w.Finish(stack, "UPDATE_FAILED")
	w.Pass(time.Second)
	// The retry's own request is late, so only the stack shows that there is one.
	w.Lambda.Deliveries = func(_ *lambda.Function, payload []byte) []time.Duration {
		if strings.Contains(string(payload), `"ContentHash":"c"`) {
			return []time.Duration{5 * time.Minute}
		}
		return []time.Duration{0}
	}
	w.Finish(w.StartWithoutRollback("app", buildApp("c", "", ""), nil), "UPDATE_COMPLETE")
	w.built("up a, up c")
}

func TestALateRetryRunsThoughTheRequestsOwnReadWasStale(t *testing.T) {
	w := newWorld(t)
	first := app{hash: "a", image: "same"}
	w.apply(first)
	w.Pass(time.Hour)
	w.Apply("app", strings.Replace(first.String(), "Resources:\n", "Resources:\n  Other: {Type: AWS::S3::Bucket}\n", 1), nil)
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: time.Second, MaxLag: time.Second}
	w.ECS.Script = func(*ecs.Task) ecs.Run {
		if len(w.ECS.Tasks) == 2 {
			return ecs.Run{ExitCode: 1, Duration: 2 * time.Minute}
		}
		return ecs.Run{}
	}
	w.result(w.apply(app{hash: "b", image: "same", migration: "Retries: 2,"}), "Applied b")
}

func TestARetryOfAFailedMigrationIsNotTakenForARollback(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a", image: "same"})
	w.runs["migrate same"] = ecs.Run{ExitCode: 1}
	failing := app{hash: "b", image: "same"}.String()
	w.FailsWithoutRollback("app", failing, nil)
	w.Pass(10 * time.Minute)
	w.AddOutage(cloud.Outage{Service: "cloudformation", For: 59*time.Minute + 20*time.Second})
	w.Finish(w.StartWithoutRollback("app", failing, nil), "UPDATE_FAILED")
	w.Pass(25 * time.Second)
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 40 * time.Second, MaxLag: 40 * time.Second}
	w.Destroy(w.Finish(w.StartWithoutRollback("app", failing, nil), "UPDATE_FAILED"))
	w.ran("migrate same", "migrate same", "migrate same")
}

func TestAFunctionWhoseCodeChangesBeforeARetryIsNotRunForTheOldHash(t *testing.T) {
	w := newWorld(t)
	w.UserCode["Code"] = func(context.Context, []byte) ([]byte, error) {
		w.Lambda.Functions["app"].CodeSHA256 = "changed by hand"
		return nil, &lambda.FunctionError{Type: "Error", Message: "the database is waking up"}
	}
	w.RollsBack("app", functionApp("v1", "{}", "Retries: 1,"), nil, "changed while it waited")
}
