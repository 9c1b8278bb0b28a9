package migration_test

import (
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/codebuild"
	"stackhand/internal/sandbox/ecs"
)

// The switches about rollbacks are tested in recovery_test.go, and InactiveDefinitionHidden in outage_test.go.

func TestAReplacedTaskDefinitionIsTheStacksEvenIfItIsListedLate(t *testing.T) {
	w := newWorld(t)
	w.Switches.ReplacementListedLate = true
	w.apply(app{hash: "a"})
	w.Break("After", 0)
	w.rollsBack(app{hash: "b", migration: undo})
	w.ran("migrate image-a", "migrate image-b", "undo image-b")

	w.Apply("owner", owner(""), nil)
	w.RollsBack("app", strings.Replace(app{hash: "c"}.String(), "!Ref Task", "theirs", 1), nil, "does not belong")
}

func TestAMigrationWaitsForATaskDefinitionThatIsStillBeingCreated(t *testing.T) {
	w := newWorld(t)
	w.Switches.DependantsStartEarly = true
	w.result(w.apply(app{hash: "a"}), "Applied a")
	w.ran("migrate image-a")
}

func TestATaskThatIsMissingForLongIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.Switches.TaskMissingLong = true
	w.runs["migrate image-a"] = ecs.Run{Duration: 8 * time.Minute}
	first := w.Start("first", app{hash: "a", migration: shared}.String(), nil)
	w.untilTask(1)
	w.result(w.apply(app{hash: "b", migration: shared}), "Applied b")
	w.result(w.Finish(first, "CREATE_COMPLETE"), "Applied a")
	w.ran("migrate image-a", "migrate image-b")
}

func TestATaskThatIsListedLateIsNotRunAgainAfterAnAbort(t *testing.T) {
	cases := map[string]struct {
		duration  time.Duration
		eventLost bool
	}{
		"its event tells of it":          {5 * time.Second, false},
		"it is listed while it runs":     {6 * time.Minute, false},
		"it is listed after it ends":     {5 * time.Second, true},
		"it ends before it is described": {6 * time.Minute, true},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Switches.TaskMissingLong = true
			w.runs["migrate image-a"] = ecs.Run{Duration: c.duration}
			if c.eventLost {
				w.loseTaskEvents()
			}
			mend := w.Inject("ecs:RunTask", cloud.CrashAfter, cloud.Always)
			body := app{hash: "a"}.String()
			stack := w.StartWithoutRollback("app", body, nil)
			w.untilTask(1)
			w.Until("an execution runs", func() bool { return len(w.StepFunctions.Running()) > 0 })
			w.StepFunctions.Abort(w.StepFunctions.Running()[0])
			w.Finish(stack, "CREATE_FAILED")
			mend()
			w.Pass(time.Second)
			w.Finish(w.StartWithoutRollback("app", body, nil), "UPDATE_COMPLETE")
			w.ran("migrate image-a")
		})
	}
}

func TestABuildThatIsListedLateIsNotStartedTwice(t *testing.T) {
	w := newWorld(t)
	w.Switches.BuildListedLate = true
	w.CodeBuild.Script = func(*codebuild.Build) codebuild.Run { return codebuild.Run{Duration: time.Second} }
	w.Inject("codebuild:StartBuild", cloud.ResetAfter, 1)
	w.Inject("codebuild:StartBuild", cloud.Deny, 2)
	w.result(w.Apply("app", buildApp("a", "", ""), nil), "Applied a")
	w.built("up a")
}

func TestAReplacedTaskDefinitionIsTheStacksEvenIfItsEventsLagToo(t *testing.T) {
	w := newWorld(t)
	w.Switches.ReplacementListedLate = true
	w.CloudFormation.Pace = 10 * time.Second
	w.apply(app{hash: "a"})
	w.Pass(time.Hour)
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 5 * time.Second}
	w.result(w.apply(app{hash: "b"}), "Applied b")
}
