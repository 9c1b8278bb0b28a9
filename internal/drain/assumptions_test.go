package drain_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

// These tests run the drain under the opposite of each thing that it assumes of AWS.

func TestIfBlueGreenRefusesRegistriesTheUpdateFailsAndTheTasksAreUntouched(t *testing.T) {
	s := open(t, "plain.yaml", 1)
	s.Switches.BlueGreenRefusesRegistries = true
	s.body = suitetest.Example(t, "drain/template.yaml")
	s.release("api:2")
	s.endsWithoutLoss("UPDATE_ROLLBACK_COMPLETE", "api:1")
	suitetest.Contains(t, suite.Failures(s.stack), "BLUE_GREEN")
}

func TestIfTheNewTasksCannotBeFoundTheDeploymentFailsAndTheOldTasksStay(t *testing.T) {
	for _, name := range []string{"tasks-register-after-shift", "instance-id-differs"} {
		t.Run(name, func(t *testing.T) {
			s := open(t, "template.yaml", 1)
			s.traffic.Stop()
			if err := s.Switches.Set(name, true); err != nil {
				t.Fatal(err)
			}
			s.release("api:2")
			s.ends("UPDATE_ROLLBACK_COMPLETE", "api:1")
			s.ExpectAlarm("DrainFailed", "only 0 of 1", "assumes that ECS registers each new task under its task id, before the traffic shift", name)
			if s.Count(deregister) > 0 {
				t.Error("a task was deregistered")
			}
		})
	}
}

func TestIfECSRegistersTasksAgainTheDeploymentEndsUndrainedWithAnAlarm(t *testing.T) {
	s := open(t, "template.yaml", 1)
	s.Switches.ECSRegistersTasksAgain = true
	s.release("api:2")
	s.ends("UPDATE_COMPLETE", "api:2")
	s.ExpectAlarm("DrainFailed", "assumes that ECS does not register a task again")
}

func TestIfARestoredInstanceOutlivesItsTaskTheHookRemovesIt(t *testing.T) {
	s := open(t, "template.yaml", 1)
	s.Switches.RestoredInstanceOutlivesTask = true
	s.releaseUntilRemoved()
	s.Fire(&s.deployment().Alarm)
	s.endsWithoutLoss("UPDATE_ROLLBACK_COMPLETE", "api:1")
	s.traffic.Stop()
	old := s.running("api:1")[0]
	s.ECS.Stop(old, "UserInitiated", "")
	s.Pass(2 * time.Minute)
	if s.registry.Instances[old.ID] != nil || len(s.registry.Instances) != 1 {
		t.Errorf("Cloud Map has %v after task %s stopped", s.registry.Instances, old.ID)
	}
	suitetest.Contains(t, strings.Join(s.Logs.All(), "\n"), "restored-instance-outlives-task")
}

func TestIfARollbackDoesNotWaitForTheHookTheOldTasksStillComeBack(t *testing.T) {
	s := open(t, "template.yaml", 2)
	s.Switches.RollbackIgnoresInProgress = true
	s.releaseUntilRemoved()
	s.CloudMap.FailingOperations = 1
	s.Fire(&s.deployment().Alarm)
	s.ends("UPDATE_ROLLBACK_COMPLETE", "api:1")
	s.ExpectAlarm("DrainFailed", "ECS did not let the hook finish")
}

func TestIfDNSIsSlowDrainSecondsHasToCoverIt(t *testing.T) {
	for seconds, drops := range map[string]bool{"0": true, "120": false} {
		t.Run(seconds, func(t *testing.T) {
			s := open(t, "template.yaml", 1)
			s.Switches.SlowDNS = true
			s.edit(`"DrainSeconds": 30`, `"DrainSeconds": `+seconds)
			s.release("api:2")
			s.ends("UPDATE_COMPLETE", "api:2")
			if s.traffic.Empty > 0 || (s.traffic.Dropped > 0) != drops {
				t.Errorf("%d requests were dropped, and %d lookups found nothing", s.traffic.Dropped, s.traffic.Empty)
			}
			suitetest.Contains(t, strings.Join(s.Logs.All(), "\n"), "raise DrainSeconds", "slow-dns")
		})
	}
}

func TestIfTheEntrypointCannotDeregisterItHoldsTheSignalWhileECSDoes(t *testing.T) {
	for name, phrase := range map[string]string{
		"deregister-needs-record-sets":    "assumes that Cloud Map needs no direct route53:ChangeResourceRecordSets",
		"stopping-task-loses-credentials": "no credentials",
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, "entrypoint.yaml", 2)
			if err := s.Switches.Set(name, true); err != nil {
				t.Fatal(err)
			}
			s.Tolerate(suitetest.Denied, "route53:ChangeResourceRecordSets")
			var log *strings.Builder
			s.Scheduler.Terminate = func(task *ecs.Task) {
				d, own := s.drainer(task, "", "--stop-timeout 120")
				log = own
				d.Drain(context.Background())
			}
			s.release("api:2")
			s.endsWithoutLoss("UPDATE_COMPLETE", "api:2")
			suitetest.Contains(t, log.String(), "could not deregister", phrase)
		})
	}
}
