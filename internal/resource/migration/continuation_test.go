package migration_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/engine/operation"
	"stackhand/internal/resource/migration"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

// long returns the app under the macro, with a migration that may take so many hours.
func long(hash string, hours int, more string) string {
	return "Transform: Stackhand" + app{hash: hash, migration: fmt.Sprintf("TimeoutSeconds: %d, %s", hours*3600, more)}.String()
}

func TestAMigrationMayTakeTwelveHoursAndItsDependantsWait(t *testing.T) {
	w := newWorld(t)
	w.runs["migrate image-a"] = ecs.Run{Duration: 12*time.Hour - time.Minute}
	stack := w.Apply("app", long("a", 12, ""), nil)
	w.result(stack, "Applied a")
	for _, e := range stack.Events {
		if e.LogicalID == "After" && e.Time.Before(w.ECS.Tasks[0].Stopped) {
			t.Errorf("After was %s before the migration had ended", e.Status)
		}
	}
	if lag := w.LastRequest().Replies[0].At.Sub(w.ECS.Tasks[0].Stopped); lag > time.Second {
		t.Errorf("the last link replied %s after the task had stopped", lag)
	}
	w.ran("migrate image-a")
}

func TestAQuickRunPassesDownTheChainInSeconds(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", long("a", 12, ""), nil)
	stack := w.Apply("app", long("b", 12, ""), nil)
	w.result(stack, "Applied b")
	if spent := w.Now().Sub(w.ECS.Tasks[1].Stopped); spent > 40*time.Second {
		t.Errorf("the update ended %s after its task", spent)
	}
}

func TestAFailureInHourFiveIsLikeOneInMinuteFive(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", long("a", 6, ""), nil)
	w.runs["migrate image-b"] = ecs.Run{Duration: 5 * time.Hour, ExitCode: 3, Output: []string{"no such table"}}
	stack := w.RollsBack("app", long("b", 6, ""), nil, "exited with code 3", "no such table")
	w.result(stack, "Applied a")
	w.ran("migrate image-a", "migrate image-b")
	if locks, err := migration.Locks(t.Context(), w.Ledger()); err != nil || len(locks) != 0 {
		t.Errorf("the locks are %v, %v", locks, err)
	}
}

func TestALongMigrationIsUndoneWhenItsDeploymentRollsBack(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", long("a", 3, undo), nil)
	w.runs["migrate image-b"] = ecs.Run{Duration: 2 * time.Hour}
	w.Break("After", 0)
	w.result(w.RollsBack("app", long("b", 3, undo), nil), "Applied a")
	w.ran("migrate image-a", "migrate image-b", "undo image-b")
}

func TestALongMigrationThatOutlastsItsLimitIsStopped(t *testing.T) {
	w := newWorld(t)
	w.runs["migrate image-a"] = ecs.Run{Duration: 9 * time.Hour}
	w.RollsBack("app", long("a", 2, ""), nil, "ran out of time after 2h0m0s")
	w.ran("migrate image-a")
}

func TestAnUpdateThatIsCancelledInHourThreeLetsTheMigrationFinishAndUndoesIt(t *testing.T) {
	for name, left := range map[string]time.Duration{"within the rollback's hour": 20 * time.Minute, "after it": 2 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Apply("app", long("a", 6, undo), nil)
			w.runs["migrate image-b"] = ecs.Run{Duration: 3*time.Hour + left}
			stack := w.Start("app", long("b", 6, undo), nil)
			w.Pass(3 * time.Hour)
			w.Cancel(stack)
			w.result(w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE"), "Applied a")
			if left > time.Hour {
				w.ExpectAlarm("RollbackUnfinished", "waiting for the earlier Update")
			}
			w.ran("migrate image-a", "migrate image-b", "undo image-b")
		})
	}
}

func TestAnOperatorWhoCancelsInHourThreeStopsTheTaskAtOnce(t *testing.T) {
	w := newWorld(t)
	w.runs["migrate image-a"] = ecs.Run{Duration: 5 * time.Hour}
	stack := w.Start("app", long("a", 6, ""), nil)
	w.Pass(3*time.Hour + 20*time.Minute)
	operator := operation.New(w.Config(""), w.Settings(w.Function("watchdog"), nil))
	running, err := operator.Running(t.Context(), stack.ID)
	if err != nil || len(running) != 1 || running[0].Resource != "Migrate" {
		t.Fatalf("running: %+v, %v", running, err)
	}
	if err = operator.Cancel(t.Context(), running[0].Ref, "cancelled by a test"); err != nil {
		t.Fatal(err)
	}
	w.Pass(45 * time.Second)
	if w.ECS.Tasks[0].Stopped.IsZero() {
		t.Error("the task is still running")
	}
	suitetest.Contains(t, suite.Failures(w.Finish(stack, "ROLLBACK_COMPLETE")), "Migrate: cancelled by a test")
}

func TestTheChainMayChangeItsLength(t *testing.T) {
	w := newWorld(t)
	w.runs["migrate image-c"] = ecs.Run{Duration: 4 * time.Hour}
	w.apply(app{hash: "a"})
	w.Break("After", 0)
	w.result(w.RollsBack("app", long("a", 3, ""), nil), "Applied a")
	w.result(w.Apply("app", long("b", 2, ""), nil), "Applied b")
	w.result(w.Apply("app", long("c", 5, ""), nil), "Applied c")
	w.Break("After", 0)
	w.result(w.RollsBack("app", long("d", 2, ""), nil), "Applied c")
	w.result(w.apply(app{hash: "c"}), "Skipped c")
	w.ran("migrate image-a", "migrate image-b", "migrate image-c", "migrate image-d")
}

func TestACrashAtEachCallOfAHandOverIsSafe(t *testing.T) {
	for _, fault := range []cloud.Fault{cloud.CrashBefore, cloud.CrashAfter} {
		// The head's hand-over, the first link's request, and that link's own hand-over.
		for _, from := range []time.Duration{45 * time.Minute, 90 * time.Minute} {
			for call := range 8 {
				t.Run(fmt.Sprint(fault, " ", from, " ", call), func(t *testing.T) {
					w := newWorld(t)
					w.runs["migrate image-a"] = ecs.Run{Duration: 100 * time.Minute}
					armed, role := w.Now().Add(from), w.Function("migration").Role
					w.Intercept(func(c *cloud.Call) cloud.Fault {
						if c.Principal != role || c.At.Before(armed) {
							return cloud.NoFault
						}
						call--
						return map[bool]cloud.Fault{true: fault}[call == -1]
					})
					w.result(w.Apply("app", long("a", 2, ""), nil), "Applied a")
					w.ran("migrate image-a")
				})
			}
		}
	}
}

func TestAnOutageAtTheHandOverOnlyTakesTime(t *testing.T) {
	for _, service := range []string{"dynamodb", cloud.LambdaQuota, cloud.StateTransitions} {
		t.Run(service, func(t *testing.T) {
			w := newWorld(t)
			w.runs["migrate image-a"] = ecs.Run{Duration: 100 * time.Minute}
			w.AddOutage(cloud.Outage{Service: service, After: 40 * time.Minute, For: 12 * time.Minute})
			w.result(w.Apply("app", long("a", 2, ""), nil), "Applied a")
			w.ran("migrate image-a")
		})
	}
}

func TestWorkThatAnOutageStartsLateGetsAllThatItsLinksCanWait(t *testing.T) {
	w := newWorld(t)
	w.runs["migrate image-a"] = ecs.Run{Duration: 100 * time.Minute}
	w.AddOutage(cloud.Outage{Service: "ecs", For: 55 * time.Minute})
	w.result(w.Apply("app", long("a", 2, ""), nil), "Applied a")
	w.ran("migrate image-a")
}

func handWritten(links ...string) string {
	chain, previous := "", "Migrate"
	for i, more := range links {
		id := fmt.Sprint("Link", i+1)
		chain += fmt.Sprintf("  %s: {Type: Custom::Continuation, Properties: {ServiceToken: !ImportValue stackhand-MigrationToken, After: !GetAtt %s.Continuation, %s}}\n", id, previous, more)
		previous = id
	}
	body := app{hash: "a", migration: "TimeoutSeconds: 7200,"}.String()
	return body[:strings.Index(body, "Outputs:")] + chain
}

func TestNothingRunsWithoutALongEnoughChain(t *testing.T) {
	for want, body := range map[string]string{
		"needs a chain of 2 Custom::Continuation resources, and it has 0. Add Transform: Stackhand": handWritten(),
		"and it has 1": handWritten("Last: true"),
		"Link2, in the chain of Migrate, must have Last: true": handWritten("", ""),
		"is not the end":         handWritten("Last: true", "Last: true"),
		"default ServiceTimeout": handWritten("ServiceTimeout: 60", "Last: true"),
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			w.RollsBack("app", body, nil, want)
			w.ran()
		})
	}
}

func TestARetryWithRollbackDisabledDoesNotPassFailedWork(t *testing.T) {
	w := newWorld(t)
	w.runs["migrate image-a"] = ecs.Run{Duration: time.Hour, ExitCode: 1}
	deploy := func(status, phrase string) *suitetest.Stack {
		stack, err := w.Deploy(cloudformation.Input{Name: "app", Body: []byte(handWritten("", "Last: true")), DisableRollback: true})
		if err != nil {
			t.Fatal(err)
		}
		suitetest.Contains(t, suite.Failures(w.Finish(stack, status)), phrase)
		return stack
	}
	deploy("CREATE_FAILED", "exited with code 1")
	w.Pass(48 * time.Hour)
	w.Destroy(deploy("UPDATE_FAILED", "Change the first resource's Trigger"))
	w.ran("migrate image-a")
}

func TestALongMigrationIsRefusedIfGetTemplateGivesTheEarlierTemplate(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a"})
	if err := w.Switches.Set("template-lags-update", true); err != nil {
		t.Fatal(err)
	}
	w.RollsBack("app", long("b", 2, ""), nil, "the assumption that GetTemplate gives the template that is being deployed")
	w.ran("migrate image-a")
}
