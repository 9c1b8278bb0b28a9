package faults_test

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"stackhand/internal/sandbox/cloudformation"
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
