package faults_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/sandbox/events"
)

// lostItsNotification accepts a deployment with no run, if its event was lost, the next one began before the reconciler
// could notice it, and the stack has rolled back to it since.
func (p *postDeploy) lostItsNotification(f failure) bool {
	stack, err := p.CloudFormation.Find(f.stackID)
	if err != nil || f.kind != notTestedOnce || !f.says("had 0 runs") {
		return false
	}
	// since holds the stack's own statuses, from the last deployment that completed.
	var since []cloudformation.Event
	for _, e := range stack.Events {
		switch {
		case e.PhysicalID != stack.ID || e.Time.After(f.at):
		case e.Status == "CREATE_COMPLETE" || e.Status == "UPDATE_COMPLETE":
			since = []cloudformation.Event{e}
		default:
			since = append(since, e)
		}
	}
	if !slices.ContainsFunc(since, func(e cloudformation.Event) bool { return e.Status == "UPDATE_ROLLBACK_COMPLETE" }) {
		return false
	}
	completed := since[0]
	next := since[1]
	unnoticed := next.Time.Sub(completed.Time) < recoveryTime || p.wasDown(completed.Time, next.Time) || p.missedRun(completed.Time, next.Time)
	return unnoticed && slices.ContainsFunc(p.lostEvents, func(lost events.Event) bool {
		isStatus := strings.Contains(lost.DetailType, "Stack Status") && lost.Time == completed.Time.Format(time.RFC3339)
		return isStatus && failure{reason: string(lost.Detail)}.says(stack.ID, strconv.Quote(completed.Status))
	})
}

// mayBeForgotten reports whether the event of a task's end was lost, and an outage lasted into the last minutes of the
// hour for which ECS shows it.
func (s *simulation) mayBeForgotten(task *ecs.Task) bool {
	forgotten := task.Stopped.Add(time.Hour)
	return s.wasDown(forgotten.Add(-recoveryTime), forgotten) && slices.ContainsFunc(s.lostEvents, func(e events.Event) bool {
		return failure{reason: string(e.Detail)}.says(task.ARN, `"stopCode"`)
	})
}

var unknownStart = regexp.MustCompile(`ECS no longer shows whether the task started by (\S+) ran`)

// lostItsRunTask accepts an unknown start if RunTask or the write before it had a fault, an outage lasted into the last
// minutes of the next hour, and no event could have told of a task.
func (s *simulation) lostItsRunTask(f failure) bool {
	match := unknownStart.FindStringSubmatch(f.reason)
	if match == nil {
		return false
	}
	startedBy := match[1]
	announced := slices.ContainsFunc(s.ECS.Tasks, func(task *ecs.Task) bool { return task.StartedBy == startedBy && !s.mayBeForgotten(task) })
	return !announced && slices.ContainsFunc(s.Calls, func(c *cloud.Call) bool {
		unanswered := c.Fault != cloud.NoFault && asksForTask(c, startedBy)
		return unanswered && s.wasDown(c.At.Add(time.Hour-recoveryTime), c.At.Add(time.Hour))
	})
}

// asksForTask reports whether the call is the RunTask with that startedBy, or saves that one is about to be made.
func asksForTask(c *cloud.Call, startedBy string) bool {
	if c.Action != "PutItem" {
		return c.Action == "RunTask" && strings.Contains(string(c.Body), startedBy)
	}
	var put struct {
		Item struct{ Body struct{ B []byte } }
	}
	_ = json.Unmarshal(c.Body, &put) // an item that cannot be read holds no run
	runID := strings.TrimPrefix(startedBy, "stackhand/")
	return failure{reason: string(put.Item.Body.B)}.says(`{"id":"`+runID+`","container"`, `"requested"`)
}
