package perform

import (
	"time"

	"stackhand/internal/runner"
)

// Attempt is the saved state of one attempt. Fill in the first three fields, and keep it between steps.
type Attempt struct {
	// ID is unique to the attempt, and at most 56 letters, digits and hyphens.
	ID       string    `json:"id"`
	Started  time.Time `json:"started"`
	Deadline time.Time `json:"deadline"`

	Task *runner.TaskRun `json:"task,omitempty"`
	// TaskResult is set if the task ended while the ledger was down. See TaskWatch.
	TaskResult *TaskResult `json:"taskResult,omitempty"`
	// TimeoutReason is set when a task or build is stopped for being late. It explains more than the exit code that follows.
	TimeoutReason string `json:"finding,omitempty"`

	Build *runner.BuildRun `json:"build,omitempty"`
	Call  *Call            `json:"call,omitempty"`
	// Execution is the ARN of the execution of a user's state machine.
	Execution string `json:"execution,omitempty"`
	// AlarmsChecked holds, for each alarm, the latest change of state that its history has been checked for.
	AlarmsChecked map[string]time.Time `json:"alarmsChecked,omitempty"`
}

// SetDeadline moves the deadline.
func (a *Attempt) SetDeadline(deadline time.Time) {
	a.Deadline = deadline
	if a.Task != nil {
		a.Task.Deadline = deadline
	}
	if a.Build != nil {
		a.Build.Deadline = deadline
	}
}

// Running reports whether the attempt's task, build or execution is known to have started.
func (a *Attempt) Running() bool { return a != nil && a.ARN() != "" }

// ARN returns that of the attempt's task, build or execution, once it is known to have started.
func (a *Attempt) ARN() string {
	switch {
	case a.Task != nil:
		return a.Task.ARN
	case a.Build != nil:
		return a.Build.ARN
	}
	return a.Execution
}

// MayBeRunning also counts a task or build whose start has not been confirmed.
func (a *Attempt) MayBeRunning() bool {
	return a.Running() || a != nil && (a.Task != nil && a.Task.MayExist() || a.Build != nil && a.Build.MayExist())
}

// Starting reports whether the next step of an attempt at that kind of action may start a task, a build or an
// execution, or call a function.
func (a *Attempt) Starting(kind string) bool {
	if a == nil {
		return false
	}
	switch kind {
	case "Task", "Build", "StateMachine":
		return !a.Running()
	case "Function":
		return a.Call == nil || a.Call.notMade()
	}
	return false
}

func (a *Attempt) allowed() time.Duration { return a.Deadline.Sub(a.Started).Round(time.Second) }
