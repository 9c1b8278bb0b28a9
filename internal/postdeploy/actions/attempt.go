package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"stackhand/internal/engine/operation"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/clock"
	"stackhand/internal/platform/logsource"
	"stackhand/internal/postdeploy/perform"
	"stackhand/internal/postdeploy/runs"
)

// unreadableFor is how long past its deadline an attempt is kept whose task or execution cannot be read.
const unreadableFor = 10 * time.Minute

// stepAttempt takes one step of an attempt at an action or its Undo, beginning one if there is none. When the attempt
// ends, its result goes in the entry.
func (j *job) stepAttempt(ctx context.Context, view stackView, p perform.Prepared, entry *runs.Progress, index int) (perform.Progress, instruction, error) {
	if view.busy && !j.stopping() && p.Action.StateMachine != nil && j.Attempt.Starting(p.Action.Kind()) {
		// A StartExecution that failed may have taken effect, so the attempt is kept for the run to stop it if need be.
		next, err := j.stopOrWait(view)
		j.setAttemptDeadline(j.Attempt.Deadline.Add(next.wait))
		return perform.Progress{}, next, err
	}
	if view.busy && j.startsOverLater(p) {
		j.Attempt = nil
		entry.Attempts--
		return perform.Progress{}, instruction{}, nil
	}
	if j.Attempt == nil {
		j.beginAttempt(p, entry, index)
		if err := j.save(ctx); err != nil {
			return perform.Progress{}, instruction{}, err
		}
	}
	step := perform.Step{Prepared: p, Attempt: j.Attempt, Context: j.actionContext(view, p), Stop: j.Stop.Mode, Generation: j.Generation}
	progress, err := j.perform(ctx, step)
	j.recordLog(entry, step)
	switch {
	case err != nil:
		return progress, instruction{}, err
	case progress.Ended:
		j.endAttempt(p, entry, progress.Failure)
		return progress, instruction{}, nil
	}
	next := j.poll(j.Attempt.Started, "action %s: %s", p.Action.Name, progress.Waiting)
	if progress.Invoke != nil {
		return progress, instruction{call: progress.Invoke, wait: j.Attempt.Deadline.Sub(j.now())}, nil
	}
	subject := j.Attempt.ARN()
	if p.Action.Approval != nil {
		subject = runs.AnswerSubject(p.Action.Name)
	}
	if subject != "" {
		next = j.subscribe(ctx, next, subject)
	}
	next.task = step.Watch()
	return progress, j.shorten(next, progress.By, j.Attempt.Deadline), nil
}

// startsOverLater reports whether the attempt is dropped while a newer deployment is in progress. Http and Alarms would
// be judging that deployment, and nothing new may start beside it.
func (j *job) startsOverLater(p perform.Prepared) bool {
	nothingStarted := p.Action.StateMachine == nil && j.Attempt.Starting(p.Action.Kind()) && !j.Attempt.MayBeRunning()
	return p.Action.HTTP != nil || p.Action.Alarms != nil || nothingStarted
}

func (j *job) beginAttempt(p perform.Prepared, entry *runs.Progress, index int) {
	now := j.now()
	entry.Status = runs.ActionRunning
	entry.Attempts++
	entry.Started = cmp.Or(entry.Started, now)
	j.Attempt = &perform.Attempt{ID: fmt.Sprintf("%s-%s-%d-%d", j.run.ID, j.run.Stage, index, entry.Attempts), Started: now}
	if wanted := p.Action.Approval; wanted != nil {
		j.run.Actions[index].Approval = &runs.Approval{Message: printable(wanted.Message), Approvers: wanted.Approvers, Required: wanted.Required}
	}
	j.setAttemptDeadline(now.Add(p.Timeout()))
}

// setAttemptDeadline keeps a gate's actions within the gate's own deadline.
func (j *job) setAttemptDeadline(deadline time.Time) {
	if j.run.Stage == runs.Acting && !j.Deadline.IsZero() {
		deadline = clock.Earliest(deadline, j.Deadline)
	}
	j.Attempt.SetDeadline(deadline)
	if awaited := j.run.AwaitedApproval(); awaited != nil {
		awaited.Approval.Expires = deadline
	}
}

// recordLog adds the attempt's log to the entry, if that has not been done.
func (j *job) recordLog(entry *runs.Progress, step perform.Step) {
	location, started := step.Log()
	isSame := func(l logsource.Location) bool {
		return l.Stream == location.Stream && l.Started.Equal(location.Started)
	}
	if started && !slices.ContainsFunc(entry.Logs, isSame) {
		j.closeLogs(entry)
		entry.Logs = append(entry.Logs, location)
	}
}

func (j *job) closeLogs(entry *runs.Progress) {
	for i := range entry.Logs {
		entry.Logs[i].Ended = cmp.Or(entry.Logs[i].Ended, j.now())
	}
}

func (j *job) endAttempt(p perform.Prepared, entry *runs.Progress, failure error) {
	switch {
	case failure == nil:
		entry.Status = runs.ActionPassed
		entry.Reason = ""
	case errors.Is(failure, perform.ErrStopped):
		entry.Status = runs.ActionStopped
	default:
		entry.Status = runs.ActionFailed
		entry.Reason = printable(operation.Explain(failure))
	}
	entry.Ended = j.now()
	j.closeLogs(entry)
	j.Attempt = nil
	j.AskedOnBus = false
	j.Asked = false
	j.log.Info("an attempt ended", "action", p.Action.Name, "stage", j.run.Stage, "status", entry.Status, "reason", entry.Reason)
}

// perform returns only errors that are the step's. A permanent error from the action's own service is the attempt's
// failure, unless it hides work that may be running.
func (j *job) perform(ctx context.Context, step perform.Step) (perform.Progress, error) {
	if step.Action.Approval != nil {
		return j.awaitApproval(ctx)
	}
	var saveErr error
	step.Save = func(ctx context.Context) error {
		saveErr = j.save(ctx)
		return saveErr
	}
	progress, err := j.performer.Advance(ctx, step)
	switch {
	case err == nil || saveErr != nil:
		return progress, err
	case awserr.Retryable(err):
		// The attempt may have learnt something first, such as that a throttled RunTask started nothing.
		_ = j.save(ctx)
		return progress, err
	case j.Attempt.MayBeRunning() && j.now().Before(j.Attempt.Deadline.Add(unreadableFor)):
		return perform.Progress{Waiting: "an end to this error: " + operation.Explain(err)}, nil
	}
	return perform.Progress{Ended: true, Failure: err, InDoubt: j.Attempt.MayBeRunning()}, nil
}

func (j *job) actionContext(view stackView, p perform.Prepared) perform.Context {
	c := perform.Context{StackID: j.run.StackID, StackName: j.run.StackName, RunID: j.run.ID, Action: p.Action.Name, Undo: j.run.Stage == runs.Undoing}
	if j.run.Gate == "" {
		c.Outputs = map[string]string{}
		for _, output := range view.Outputs {
			c.Outputs[aws.ToString(output.OutputKey)] = aws.ToString(output.OutputValue)
		}
	}
	return c
}

func (j *job) awaitApproval(ctx context.Context) (perform.Progress, error) {
	approval := j.run.Actions[j.Index].Approval
	answer := approval.Answer
	var failure error
	switch {
	case answer != nil && answer.Approved:
	case answer != nil:
		failure = fmt.Errorf("rejected by %s: %s", answer.By, cmp.Or(answer.Comment, "no reason given"))
	case j.stopping():
		failure = perform.ErrStopped
	case !j.now().Before(approval.Expires):
		failure = unanswered(approval, approval.Expires.Sub(j.Attempt.Started).Round(time.Second))
	default:
		return perform.Progress{Waiting: "an approval"}, j.askForApproval(ctx)
	}
	return perform.Progress{Ended: true, Failure: failure}, nil
}

func unanswered(approval *runs.Approval, allowed time.Duration) error {
	switch {
	case len(approval.Partial) > 0:
		return fmt.Errorf("only %d of the %d people required approved within %s", len(approval.Partial), approval.Required, allowed)
	case len(approval.Refused) > 0:
		return fmt.Errorf("none of the approvers answered within %s", allowed)
	}
	return fmt.Errorf("nobody answered within %s", allowed)
}
