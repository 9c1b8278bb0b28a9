package migration_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/sandbox/events"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite/suitetest"
)

func TestAnOutageDuringAMigrationChangesNothingButTheTimeTaken(t *testing.T) {
	cases := []struct {
		service, from string
		exitCode      int
	}{
		{"ecs", "ecs:DescribeTaskDefinition", 0}, {"ecs", "ecs:RunTask", 0}, {"ecs", "ecs:DescribeTasks", 0}, {"ecs", "ecs:DescribeTasks", 1},
		{"dynamodb", "ecs:DescribeTaskDefinition", 0}, {"dynamodb", "ecs:RunTask", 0}, {"dynamodb", "ecs:DescribeTasks", 1},
		{"logs", "ecs:RunTask", 0}, {"logs", "ecs:RunTask", 1},
		{cloud.LambdaQuota, "ecs:RunTask", 0}, {cloud.LambdaQuota, "ecs:DescribeTasks", 0},
	}
	for _, c := range cases {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			w := newWorld(t)
			w.apply(app{hash: "a"})
			w.Settle(time.Hour)
			w.runs["migrate image-b"] = ecs.Run{Duration: time.Minute, ExitCode: c.exitCode}
			w.outageFrom(c.from, cloud.Outage{Service: c.service, For: 48 * time.Minute})
			if c.exitCode == 0 {
				w.result(w.apply(app{hash: "b"}), "Applied b")
			} else {
				w.result(w.rollsBack(app{hash: "b"}, "exited with code 1"), "Applied a")
			}
			w.ran("migrate image-a", "migrate image-b")
		})
	}
}

func TestAMigrationThatAnOutageHeldUpDoesNotStartOnceItsStackRollsBack(t *testing.T) {
	w := newWorld(t)
	stack := w.apply(app{hash: "a"})
	w.Settle(time.Hour)
	w.outageFrom("ecs:DescribeTaskDefinition", cloud.Outage{Service: "ecs", For: 3 * time.Minute})
	w.After(2*time.Minute, func() {
		// The rollback's request arrives after ECS is back.
		w.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration { return []time.Duration{4 * time.Minute} }
		w.Cancel(stack)
	})
	w.rollsBack(app{hash: "b"})
	w.ran("migrate image-a")
}

// outageFrom begins an outage at the next call with the name.
func (w *world) outageFrom(name string, outage cloud.Outage) {
	begun := false
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if !begun && c.Name() == name {
			begun = true
			w.AddOutage(outage)
		}
		return cloud.NoFault
	})
}

func TestAnOutageDoesNotUseUpTheWaitForAMissingTask(t *testing.T) {
	w := newWorld(t)
	w.ECS.Lag = 2
	w.After(20*time.Minute, w.Inject("ecs:DescribeTasks", cloud.ServerError, cloud.Always))
	w.result(w.apply(app{hash: "a"}), "Applied a")
}

func TestTheResultOfATaskThatECSForgetsComesFromItsEvent(t *testing.T) {
	for _, service := range []string{"ecs", "dynamodb", "lambda", cloud.LambdaQuota, cloud.StateTransitions} {
		for _, from := range []string{"ecs:RunTask", "ecs:DescribeTasks"} {
			t.Run(service+" from "+from, func(t *testing.T) {
				w := newWorld(t)
				// Nothing can reply while one of these two is down at the deadline.
				if service == "dynamodb" || service == cloud.LambdaQuota {
					w.Tolerate(suitetest.Unanswered, "Migrate")
					w.Tolerate("ReplyLost", "send the reply to")
				}
				w.apply(app{hash: "a"})
				w.Settle(time.Hour)
				w.outageFrom(from, cloud.Outage{Service: service, After: time.Millisecond, For: 90 * time.Minute})
				w.runsOnceDespiteOutage()
			})
		}
	}
}

// runsOnceDespiteOutage deploys hash b, waits out the outage, and checks that the next deployment skips b.
func (w *world) runsOnceDespiteOutage() {
	w.t.Helper()
	w.Start("app", app{hash: "b"}.String(), nil)
	w.Pass(3 * time.Hour)
	w.result(w.apply(app{hash: "b"}), "Skipped b")
	w.ran("migrate image-a", "migrate image-b")
}

// ECS does not show the new task before the outage, and has forgotten it afterwards.
func TestALateEventIsWaitedForThoughTheTaskWasMissingBeforeTheOutage(t *testing.T) {
	w := newWorld(t)
	w.Tolerate(suitetest.Unanswered, "Migrate")
	w.Tolerate("ReplyLost", "send the reply to")
	w.apply(app{hash: "a"})
	w.Settle(time.Hour)
	w.ECS.Lag = 1000
	w.delayTaskEvents(86 * time.Minute)
	w.outageFrom("ecs:DescribeTasks", cloud.Outage{Service: cloud.LambdaQuota, After: time.Millisecond, For: 77 * time.Minute})
	w.Start("app", app{hash: "b"}.String(), nil)
	w.Pass(3 * time.Hour)
	w.ECS.Lag = 0
	w.result(w.apply(app{hash: "b"}), "Skipped b")
	w.ran("migrate image-a", "migrate image-b")
}

func TestALateEventIsWaitedForThoughTheSearchForTheTaskBeganInTheOutage(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a"})
	w.Settle(time.Hour)
	w.delayTaskEvents(99 * time.Minute)
	w.outageFrom("ecs:RunTask", cloud.Outage{Service: "ecs", After: time.Millisecond, For: 90 * time.Minute})
	w.Inject("ecs:RunTask", cloud.ResetAfter, 1)
	w.runsOnceDespiteOutage()
}

func TestAnEventThatIsStuckInTheRetryQueueIsWaitedFor(t *testing.T) {
	for name, faultsOfRunTask := range map[string]int{"the task is known": 0, "the response to RunTask is lost": 3} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.apply(app{hash: "a"})
			w.holdNextEventInRetryQueue()
			w.Inject("ecs:RunTask", cloud.ResetAfter, faultsOfRunTask)
			w.runsOnceDespiteOutage()
		})
	}
}

func TestWaitingForTheRetryQueueDoesNotCountAgainstTheNextMigration(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a", migration: shared})
	w.holdNextEventInRetryQueue()
	w.Start("app", app{hash: "b", migration: shared}.String(), nil)
	w.Pass(72 * time.Minute)
	w.Apply("next", app{hash: "c", migration: shared}.String(), nil)
	w.ran("migrate image-a", "migrate image-b", "migrate image-c")
}

// holdNextEventInRetryQueue takes the ledger down until ECS has forgotten the next task, and SQS for 40 minutes more.
// The task's request gets no reply, because the ledger is down at its deadline.
func (w *world) holdNextEventInRetryQueue() {
	w.Tolerate(suitetest.Unanswered, "Migrate")
	w.Settle(time.Hour)
	w.outageFrom("ecs:RunTask", cloud.Outage{Service: "dynamodb", After: time.Millisecond, For: 70 * time.Minute})
	w.outageFrom("ecs:RunTask", cloud.Outage{Service: "sqs", After: time.Hour, For: 50 * time.Minute})
}

func (w *world) delayTaskEvents(delay time.Duration) {
	w.Events.Delays = func(e events.Event) []time.Duration {
		if e.Source == "aws.ecs" {
			return []time.Duration{delay}
		}
		return []time.Duration{0}
	}
}

func TestAFailureIsReadFromTheEventToo(t *testing.T) {
	w := newWorld(t)
	w.runs["migrate image-a"] = ecs.Run{ExitCode: 3}
	w.ECS.Lag = 1000
	w.rollsBack(app{hash: "a"}, "exited with code 3")
}

// loseTaskEvents leaves DescribeTasks as the only source of a result.
func (w *world) loseTaskEvents() {
	w.Events.Delays = func(e events.Event) []time.Duration {
		if e.Source == "aws.ecs" {
			return nil
		}
		return []time.Duration{0}
	}
}

func TestAForgottenTaskWhoseEventIsLostFailsAsUnknown(t *testing.T) {
	w := newWorld(t)
	w.loseTaskEvents()
	w.apply(app{hash: "a"})
	w.outageFrom("ecs:DescribeTasks", cloud.Outage{Service: "ecs", For: 90 * time.Minute})
	w.rollsBack(app{hash: "b", migration: "Retries: 2,"}, "timed out", "DescribeTasks")
	w.ran("migrate image-a", "migrate image-b")
	w.ExpectAlarm("WorkUnfinished", "migration b failed", "its result is unknown")
}

func TestAnUndoThatCannotStartBeforeTheRollbacksDeadlineStillRuns(t *testing.T) {
	for name, block := range map[string]func(w *world){
		"ECS is down":       func(w *world) { w.AddOutage(cloud.Outage{Service: "ecs", For: 80 * time.Minute}) },
		"RunTask fails":     func(w *world) { w.After(80*time.Minute, w.Inject("ecs:RunTask", cloud.ServerError, cloud.Always)) },
		"RunTask throttles": func(w *world) { w.After(80*time.Minute, w.Inject("ecs:RunTask", cloud.Throttle, cloud.Always)) },
	} {
		for _, hidden := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, inactive definitions hidden %t", name, hidden), func(t *testing.T) {
				w := newWorld(t)
				w.Switches.InactiveDefinitionHidden = hidden
				w.apply(app{hash: "a", migration: "ServiceTimeout: 600,"})
				w.Break("After", time.Second)
				stack := w.Start("app", app{hash: "b", memory: "2048", migration: undo}.String(), nil)
				w.Until("the rollback began", func() bool { return strings.Contains(stack.Status, "ROLLBACK") })
				block(w)
				w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
				w.ExpectAlarm("RollbackUnfinished", "timed out")
				w.ran("migrate image-a", "migrate image-b", "undo image-b")
				original, copied := w.ECS.Tasks[1].Definition, w.ECS.Tasks[2].Definition
				if copied.Family != "stackhand-undo" || copied.Memory != "2048" || copied.TaskRoleARN != original.TaskRoleARN {
					t.Errorf("the Undo ran on %+v", copied)
				}
				w.result(w.apply(app{hash: "b"}), "Applied b")
			})
		}
	}
}

func TestARollbackThatIsDeniedTheLedgerIsFinishedInTheBackground(t *testing.T) {
	w := newWorld(t)
	w.Break("After", 0)
	w.RollsBackWithoutLedger("app", app{hash: "a"}.String(), nil)
	w.ran("migrate image-a")
}
