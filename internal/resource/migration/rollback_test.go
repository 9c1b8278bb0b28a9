package migration_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
	"stackhand/internal/resource/migration"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/sandbox/sim"
	"stackhand/internal/suite/suitetest"
)

func TestARollbackNeverRunsTheOldMigration(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a"})
	w.Break("After", 0)
	w.result(w.rollsBack(app{hash: "b", migration: "Name: new, Target: new,"}), "Applied a")
	w.result(w.apply(app{hash: "b", migration: "Name: new, Target: new,"}), "Skipped b")
	w.ran("migrate image-a", "migrate image-b")
}

func TestUndoRunsOnTheNewTaskDefinitionAndForgetsTheHash(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a"})
	w.Break("After", 0)
	w.result(w.rollsBack(app{hash: "b", migration: undo}), "Applied a")
	w.result(w.apply(app{hash: "b", migration: undo}), "Applied b")
	w.ran("migrate image-a", "migrate image-b", "undo image-b", "migrate image-b")
	for _, task := range w.ECS.Tasks[2:] {
		if task.Environment["STACKHAND_CONTENT_HASH"] != "b" || task.Environment["STACKHAND_PREVIOUS_CONTENT_HASH"] != "a" {
			t.Errorf("%s was told %v", label(task), task.Environment)
		}
	}
}

func TestUndoRunsOnlyIfTheReversedUpdateApplied(t *testing.T) {
	t.Run("not after a skip", func(t *testing.T) {
		w := newWorld(t)
		w.apply(app{image: "one", migration: undo})
		w.apply(app{image: "two", migration: undo})
		w.Break("After", 0)
		w.rollsBack(app{image: "two", memory: "1024", migration: undo})
		w.ran("migrate one", "migrate two")
	})
	t.Run("not after a failure", func(t *testing.T) {
		w := newWorld(t)
		w.apply(app{hash: "a", migration: undo})
		w.runs["migrate image-b"] = ecs.Run{ExitCode: 1}
		w.rollsBack(app{hash: "b", migration: undo})
		w.ran("migrate image-a", "migrate image-b")
	})
	t.Run("not after a Create", func(t *testing.T) {
		w := newWorld(t)
		w.Break("After", 0)
		w.rollsBack(app{hash: "a", migration: undo})
		w.ran("migrate image-a")
	})
	t.Run("not for a late request that mirrors the deployment before", func(t *testing.T) {
		w := newWorld(t)
		a, b := app{hash: "a", image: "one", migration: undo}, app{hash: "b", image: "one", migration: undo}
		w.apply(a)
		w.apply(b)
		delays := []time.Duration{4 * time.Second, time.Minute}
		w.Lambda.Deliveries = func(_ *lambda.Function, payload []byte) []time.Duration {
			if !strings.HasPrefix(string(payload), `{"RequestType"`) || len(delays) == 0 {
				return []time.Duration{0}
			}
			defer func() { delays = delays[1:] }()
			return delays[:1]
		}
		w.Break("Beside", 0)
		w.rollsBack(a)
		w.ran("migrate one", "migrate one")
	})
}

func TestAFailedUndoKeepsTheHashAndAlarms(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a"})
	w.runs["undo image-b"] = ecs.Run{ExitCode: 3}
	w.Break("After", 0)
	w.rollsBack(app{hash: "b", migration: undo})
	w.ExpectAlarm("RollbackUnfinished", "Undo of migration b failed", "exited with code 3")
	w.result(w.apply(app{hash: "b", migration: undo}), "Skipped b")
}

func TestAnUndoThatOutlastsTheRollbackIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a", migration: "ServiceTimeout: 60, Name: schema,"})
	w.runs["undo image-b"] = ecs.Run{Duration: 10 * time.Minute}
	w.Break("After", 0)
	w.rollsBack(app{hash: "b", migration: "Name: schema," + undo})
	w.ExpectAlarm("RollbackUnfinished", "timed out after 48s")
	w.result(w.apply(app{hash: "b", id: "Renamed", migration: "Name: schema,"}), "Applied b")
	w.ran("migrate image-a", "migrate image-b", "undo image-b", "migrate image-b")
}

func TestACancelledUpdateLetsItsTaskFinishAndThenUndoesIt(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a"})
	w.runs["migrate image-b"] = ecs.Run{Duration: 10 * time.Minute}
	stack := w.Start("app", app{hash: "b", migration: undo}.String(), nil)
	task := w.untilTask(2)
	w.Cancel(stack)
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	if task.StopCode != "EssentialContainerExited" {
		t.Errorf("the task's stop code is %q", task.StopCode)
	}
	w.ran("migrate image-a", "migrate image-b", "undo image-b")
}

func TestTheRollbacksDeadlineComesWhileACancelledMigrationRuns(t *testing.T) {
	for hash, want := range map[string][]string{"b": nil, "c": {"migrate image-c"}} {
		t.Run("and "+hash+" is deployed next", func(t *testing.T) {
			w := newWorld(t)
			w.apply(app{hash: "a", migration: "ServiceTimeout: 60,"})
			w.runs["migrate image-b"] = ecs.Run{Duration: 20 * time.Minute}
			stack := w.Start("app", app{hash: "b"}.String(), nil)
			task := w.untilTask(2)
			w.Cancel(stack)
			w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
			w.ExpectAlarm("RollbackUnfinished", "the earlier Update")
			if locks, err := migration.Locks(t.Context(), w.Ledger()); len(locks) != 1 || locks[0].Task != task.ARN || !task.Stopped.IsZero() {
				t.Errorf("the locks are %v, %v", locks, err)
			}
			w.apply(app{hash: hash})
			w.ran(append([]string{"migrate image-a", "migrate image-b"}, want...)...)
		})
	}
}

func TestABackgroundUndoSparesAHashThatARenamedResourceHasSkipped(t *testing.T) {
	const shared = "Name: schema, Target: db,"
	w := newWorld(t)
	w.apply(app{hash: "a", migration: shared + "ServiceTimeout: 600,"})
	w.Break("After", 30*time.Second)
	stack := w.Start("app", app{hash: "b", migration: shared + undo}.String(), nil)
	w.untilTask(2)
	// Another stack holds the lock until the renamed resource has skipped the hash.
	w.runs["migrate image-other"] = ecs.Run{Duration: 11 * time.Minute}
	w.Start("other", app{hash: "other", migration: shared}.String(), nil)
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.ExpectAlarm("RollbackUnfinished", "timed out")
	// The old resource's Delete would stop the Undo.
	w.Lambda.Deliveries = func(_ *lambda.Function, payload []byte) []time.Duration {
		if strings.Contains(string(payload), `"RequestType":"Delete"`) {
			return []time.Duration{4 * time.Minute}
		}
		return []time.Duration{0}
	}
	w.result(w.apply(app{hash: "b", id: "Renamed", migration: shared}), "Skipped b")
	w.ran("migrate image-a", "migrate image-b", "migrate image-other")
}

func TestACancelledCreateIsWaitedForBeforeItsClusterGoes(t *testing.T) {
	w := newWorld(t)
	w.runs["migrate image-a"] = ecs.Run{Duration: sim.Forever}
	w.Break("Beside", time.Minute)
	w.rollsBack(app{hash: "a", migration: "TimeoutSeconds: 300,"}, "creation cancelled")
	w.ran("migrate image-a")
}

func TestAnUndoThatNeverRanKeepsTheHash(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a"})
	w.Break("After", 0)
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		rollbackIsLatest := len(w.CloudFormation.Requests) == 3
		if rollbackIsLatest && c.Action == "PutItem" && regexp.MustCompile(`"sk":\{"S":"migration#`).Match(c.Body) {
			return cloud.CrashAfter
		}
		return cloud.NoFault
	})
	w.rollsBack(app{hash: "b", migration: undo})
	w.ExpectAlarm("RollbackUnfinished", "kept failing with Runtime.ExitError")
	w.result(w.apply(app{hash: "b", migration: undo}), "Skipped b")
}

// revert deploys as Stackhand's post-deploy revert does.
func (w *world) revert(s *suitetest.Stack, to app) {
	w.t.Helper()
	w.revertFrom(s, to, time.Time{})
}

// revertFrom also reverses every deployment since then.
func (w *world) revertFrom(s *suitetest.Stack, to app, since time.Time) {
	w.t.Helper()
	changeSet := w.ARN("cloudformation", "changeSet/"+stack.RevertPrefix+"1/1")
	mark := ledger.Record[stack.Revert]{Key: stack.RevertKey(s.ID), Value: stack.Revert{ChangeSetID: changeSet, ReversesFrom: since}}
	err := mark.Save(w.t.Context(), w.Ledger())
	if err == nil {
		_, err = w.Deploy(cloudformation.Input{Name: s.Name, Body: []byte(to.String()), ChangeSetID: changeSet})
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

func TestARevertUndoesWithoutRunningTheOldMigration(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a"})
	s := w.apply(app{hash: "b", migration: undo})
	w.revert(s, app{hash: "a"})
	w.result(s, "Applied a")
	w.ran("migrate image-a", "migrate image-b", "undo image-b")
}

func TestARevertThatFailsAfterItsUndoRaisesTheAlarm(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a"})
	s := w.apply(app{hash: "b", migration: undo})
	w.Break("After", 0)
	w.revert(s, app{hash: "a"})
	w.ExpectAlarm("RollbackUnfinished", "migration b was undone", "change Trigger")
	w.result(w.apply(app{hash: "b", migration: undo + "Trigger: again,"}), "Applied b")
}

func TestARevertThatFailsAfterTwoUndosNamesBoth(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a"})
	between := w.Now().Add(time.Second)
	w.Pass(time.Minute)
	w.apply(app{hash: "b", migration: undo})
	s := w.apply(app{hash: "c", migration: undo})
	w.Break("After", 0)
	w.revertFrom(s, app{hash: "a"}, between)
	w.ran("migrate image-a", "migrate image-b", "migrate image-c", "undo image-c", "undo image-b")
	w.ExpectAlarm("RollbackUnfinished", "migration b was undone", "and so was c")
}

func TestUndoRunsInANestedStackThatHadFinished(t *testing.T) {
	w := newWorld(t)
	parent := func(hash string) string {
		w.CloudFormation.Templates[hash] = []byte(app{hash: hash, migration: undo}.String())
		return "Resources:\n  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: " + hash + "}}\n" +
			"  Last: {Type: AWS::S3::Bucket, DependsOn: Child, Properties: {Version: " + hash + "}}"
	}
	w.Apply("app", parent("a"), nil)
	w.Break("Last", 0)
	w.RollsBack("app", parent("b"), nil)
	w.ran("migrate image-a", "migrate image-b", "undo image-b")
}
