package faults_test

import (
	"slices"
	"time"

	"stackhand/internal/sandbox/codebuild"
	"stackhand/internal/sandbox/ecs"
)

// work is a task or a build, so that one check serves both.
type work struct {
	// command is the first word of a task's command, or a build's variable COMMAND.
	command string
	// code is a task's image, or the location of a build's source.
	code           string
	token          string
	environment    map[string]string
	started, ended time.Time
	passed         bool
	// task is nil for a build.
	task *ecs.Task
}

// worksIn returns, oldest first, the tasks of a cluster or the builds whose variable PLACE has that value.
func (s *simulation) worksIn(place string) []work {
	var found []work
	for _, task := range s.ECS.Tasks {
		if task.Cluster == place {
			found = append(found, work{
				command: task.Command[0], code: task.Image, token: task.Request.ClientToken, environment: task.Environment,
				started: task.Created, ended: task.Stopped, passed: task.ExitCodes["app"] == 0, task: task,
			})
		}
	}
	for _, b := range s.CodeBuild.Builds {
		if b.Environment["PLACE"] == place {
			found = append(found, work{
				command: b.Environment["COMMAND"], code: b.Source.Location, token: b.Environment["STACKHAND_BUILD_TOKEN"],
				environment: b.Environment, started: b.Started, ended: b.Ended, passed: b.Status == "SUCCEEDED",
			})
		}
	}
	return found
}

var outageTookWorkTime = promiseLimit("A long migration can run out of time if an outage holds up its task")

// scriptWork has some tasks and builds fail: about one in ten, and more of those that undo a migration.
func (s *simulation) scriptWork() {
	duration := func() time.Duration {
		return time.Second + s.within(pick(s, 5*time.Second, 5*time.Second, 40*time.Second))
	}
	fails := func(command string) bool { return s.chance(8) || command == "undo" && s.chance(20) }
	s.ECS.Lag = pick(s, 0, 0, 2)
	longTaskFailed := false
	s.ECS.Script = func(task *ecs.Task) ecs.Run {
		run := ecs.Run{Duration: duration()}
		long := task.Cluster == longCluster && task.Command[0] == "up" && s.chance(40)
		if long {
			run.Duration = 46*time.Minute + s.within(2*time.Minute)
			s.expect(func(f failure) bool { return s.leftNoTimeForAHiddenTask(task, f) })
			s.excuse(outageTookWorkTime, func(f failure) bool {
				return f.says("task "+task.ID, "ran out of time") && s.wasDown(task.Created.Add(-recoveryTime), task.Created)
			})
		}
		if long && longTaskFailed {
			// TimeoutSeconds includes retries, and has no room for two long tasks.
			s.expect(func(f failure) bool { return f.says(" times: task "+task.ID, "ran out of time") })
		}
		if fails(task.Command[0]) {
			longTaskFailed = longTaskFailed || long
			run.ExitCode = 1
			s.expect(func(f failure) bool { return f.says(task.ID, "exited with code 1") })
		}
		return run
	}
	s.CodeBuild.Script = func(b *codebuild.Build) codebuild.Run {
		run := codebuild.Run{Duration: duration()}
		if fails(b.Environment["COMMAND"]) {
			run.ExitCode = 1
			s.expect(func(f failure) bool { return f.says(b.ID, "exit status 1") })
		}
		return run
	}
}

// leftNoTimeForAHiddenTask accepts a rollback that timed out because the long task used up most of its time, and ECS
// then hid the Undo's task for the rest.
func (s *simulation) leftNoTimeForAHiddenTask(long *ecs.Task, f failure) bool {
	const hiddenFor = 10 * time.Minute
	return s.Switches.TaskMissingLong && f.kind == "RollbackUnfinished" && slices.ContainsFunc(s.ECS.Tasks, func(undo *ecs.Task) bool {
		follows := undo.Created.After(long.Stopped) && undo.Created.Sub(long.Stopped) < 5*time.Minute
		return follows && f.at.Sub(undo.Created) < hiddenFor && f.says("timed out", "waiting for ECS to show task "+undo.ID)
	})
}
