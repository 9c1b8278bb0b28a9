package migration_test

import (
	"slices"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/ecs"
)

const noInterface = "Timeout waiting for network interface provisioning to complete."

// failToStart makes the next tasks stop before their containers start.
func (w *world) failToStart(times int, reason string) {
	first := len(w.ECS.Tasks)
	w.ECS.Script = func(task *ecs.Task) ecs.Run {
		if slices.Index(w.ECS.Tasks, task) < first+times {
			return ecs.Run{FailsToStart: reason}
		}
		return w.runs[label(task)]
	}
}

func TestATransientStartFailureIsRetriedWithANewToken(t *testing.T) {
	w := newWorld(t)
	w.failToStart(2, noInterface)
	stack := w.apply(app{hash: "a"})
	w.ran("migrate image-a", "migrate image-a", "migrate image-a")
	if stack.Outputs["RunId"] != w.ECS.Tasks[2].ARN {
		t.Errorf("the RunId is %s", stack.Outputs["RunId"])
	}
}

func TestStartFailuresAreRetriedThreeTimes(t *testing.T) {
	w := newWorld(t)
	w.failToStart(100, noInterface)
	w.rollsBack(app{hash: "a"}, "network interface provisioning", "4 tasks")
	w.ran(slices.Repeat([]string{"migrate image-a"}, 4)...)
}

func TestAMissingImageFailsPromptly(t *testing.T) {
	w := newWorld(t)
	w.failToStart(100, "CannotPullContainerError: pull image manifest has been retried 1 time(s): failed to resolve ref app:1: not found")
	w.rollsBack(app{hash: "a"}, "not found")
	w.ran("migrate image-a")
}

func TestACancelledMigrationDoesNotRetryItsStart(t *testing.T) {
	w := newWorld(t)
	w.apply(app{hash: "a"})
	w.failToStart(1, noInterface)
	stack := w.Start("app", app{hash: "b"}.String(), nil)
	w.Until("the task started", func() bool { return len(w.ECS.Tasks) == 2 })
	w.Cancel(stack)
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.ran("migrate image-a", "migrate image-b")
}

func TestALostRetryIsNotConfusedWithTheTaskThatFailedToStart(t *testing.T) {
	w := newWorld(t)
	w.failToStart(1, noInterface)
	w.runs["migrate image-a"] = ecs.Run{Duration: time.Second}
	stack := w.Start("app", app{hash: "a"}.String(), nil)
	w.untilTask(1)
	w.Inject("ecs:RunTask", cloud.CrashAfter, 1)
	w.Inject("ecs:RunTask", cloud.Deny, 2)
	w.Finish(stack, "CREATE_COMPLETE")
	w.ran("migrate image-a", "migrate image-a")
}

var transientErrors = map[string]*cloud.Error{
	"a new role":    cloud.Errorf("ClientException", "ECS was unable to assume the role 'arn:aws:iam::123456789012:role/task' that was provided for this task."),
	"no instances":  cloud.Errorf("InvalidParameterException", "No Container Instances were found in your cluster."),
	"EC2 throttles": cloud.Errorf("InvalidParameterException", "Error retrieving subnet information for [subnet-1]: Request limit exceeded. (ErrorCode: RequestLimitExceeded)"),
	"provisioning":  cloud.Errorf("ClientException", "Tasks provisioning capacity limit exceeded."),
}

func TestRunTasksTransientErrorsAreRetried(t *testing.T) {
	for name, refusal := range transientErrors {
		for _, first := range []cloud.Fault{cloud.NoFault, cloud.ServerError} {
			t.Run(name+" after "+string(first), func(t *testing.T) {
				w := newWorld(t)
				w.Inject("ecs:RunTask", first, 1)
				w.ECS.Errors = slices.Repeat([]*cloud.Error{refusal}, 5)
				w.result(w.apply(app{hash: "a"}), "Applied a")
				w.ran("migrate image-a")
			})
		}
	}
}

func TestATransientErrorThatLastsFailsWithinMinutes(t *testing.T) {
	// After a call with no clear answer, ECS has five more minutes to show a task.
	for first, least := range map[cloud.Fault]time.Duration{cloud.NoFault: 3 * time.Minute, cloud.ServerError: 8 * time.Minute} {
		w := newWorld(t)
		w.Inject("ecs:RunTask", first, 1)
		w.ECS.Errors = slices.Repeat([]*cloud.Error{transientErrors["a new role"]}, 100)
		began := w.Now()
		w.rollsBack(app{hash: "a"}, "unable to assume the role")
		if took := w.Now().Sub(began); took < least || took > least+time.Minute {
			t.Errorf("it failed after %s", took)
		}
	}
}

func TestATargetInAnotherAccountOrRegionIsRefusedByName(t *testing.T) {
	for property, work := range map[string]string{
		"Task.Cluster":          "Task: {Cluster: 'arn:aws:ecs:eu-west-1:123456789012:cluster/theirs', TaskDefinition: theirs}",
		"Task.TaskDefinition":   "Task: {Cluster: theirs, TaskDefinition: 'arn:aws:ecs:us-east-1:210987654321:task-definition/theirs:1'}",
		"Function.FunctionName": "Function: {FunctionName: '210987654321:function:theirs'}",
	} {
		t.Run(property, func(t *testing.T) {
			w := newWorld(t)
			w.Apply("owner", owner("any"), nil)
			w.RollsBack("app", borrower(work), nil, property, "this stack is in")
			w.ran()
		})
	}
}
