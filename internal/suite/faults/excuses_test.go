package faults_test

import (
	"testing"
	"time"
)

func TestALostCallExcusesOnlyAFunctionsResultOfThatTime(t *testing.T) {
	const ofFunction = "action smoke failed: the result of function smoke is unknown (Lambda.Unknown)"
	lost := time.Date(2026, time.January, 1, 12, 0, 0, 0, time.UTC)
	before := lost.Add(-time.Hour)
	after := lost.Add(time.Hour)
	for _, s := range []*simulation{{lostCalls: []time.Time{lost}}, {outages: []outage{{"lambda", lost, lost.Add(time.Minute)}}}} {
		same(t, "the function's result", true, s.lostItsCall(failure{reason: ofFunction, began: before, at: after}))
		same(t, "an earlier run", false, s.lostItsCall(failure{reason: ofFunction, began: before, at: before}))
		same(t, "a later run", false, s.lostItsCall(failure{reason: ofFunction, began: after, at: after}))
		same(t, "a task's result", false, s.lostItsCall(failure{reason: "ECS no longer shows task 1, so its result is unknown", began: before, at: after}))
	}
}
