package handler_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/sandbox/sfn"
	"stackhand/internal/suite/suitetest"
)

// largeState is an IsComplete that returns the State on both of its calls.
func largeState(state string) lambda.Handler {
	return func(_ context.Context, payload []byte) ([]byte, error) {
		return fmt.Appendf(nil, `{"IsComplete": %t, "State": %s}`, bytes.Contains(payload, []byte(`"State"`)), state), nil
	}
}

func TestIsCompleteCarriesStateAtItsInterval(t *testing.T) {
	w := newWorld(t)
	w.isComplete = func(e event) (string, error) {
		if len(w.checks) == 2 {
			return `{"IsComplete": false}`, nil // the State stays
		}
		return fmt.Sprintf(`{"IsComplete": %t, "State": %d}`, e.State == 2, e.State+1), nil
	}
	w.apply(app{waits: true, settings: "IntervalSeconds: 100"})
	var states []int
	for i, e := range w.checks {
		states = append(states, e.State)
		if gap := e.at.Sub(w.checks[max(i-1, 0)].at); i > 0 && (gap < 100*time.Second || gap > 103*time.Second) {
			t.Errorf("call %d came after %s", i+1, gap)
		}
	}
	same(t, "the states", []int{0, 1, 1, 2}, states)
}

func TestIsCompleteIsRetriedUntilItFailsThreeTimesInARow(t *testing.T) {
	w := newWorld(t)
	script := []code{raises, raises, incomplete, raises, raises, complete, raises, raises, raises, complete}
	w.isComplete = func(e event) (string, error) { return script[len(w.checks)-1](e) }
	w.apply(app{name: "a", size: "1", waits: true})
	w.rollsBack(app{name: "a", size: "2", waits: true}, "IsComplete, 3 times in a row", "too many indexes")
	w.called("Create - a1 forward", "Update index-a a2 forward", "Update index-a a1 rollback")
}

func TestIsCompleteOutlastsTroubleInLambda(t *testing.T) {
	w := newWorld(t)
	faults := []sfn.InvokeFault{sfn.InvokeResultLost, sfn.InvokeNotMade, sfn.InvokeThrottled, sfn.InvokeResultLost, sfn.InvokeNotMade}
	w.faultCalls("check", faults...)
	w.apply(app{name: "a", waits: true})
	w.called("Create - a forward")
	same(t, "the calls of IsComplete", 3, len(w.checks))
}

func TestTheLastCallOfIsCompleteIsRepeatedIfItFails(t *testing.T) {
	w := newWorld(t)
	script := []code{incomplete, incomplete, raises, complete}
	w.isComplete = func(e event) (string, error) { return script[len(w.checks)-1](e) }
	w.apply(app{name: "a", waits: true, settings: "TimeoutSeconds: 90, IntervalSeconds: 60"})
	same(t, "the calls of IsComplete", 4, len(w.checks))
}

func TestALongIntervalDoesNotFailWorkThatIsCompleteByTheDeadline(t *testing.T) {
	for _, settings := range []string{"IntervalSeconds: 1800", "IntervalSeconds: 600, TimeoutSeconds: 3600", "IntervalSeconds: 3600"} {
		t.Run(settings, func(t *testing.T) {
			w := newWorld(t)
			w.isComplete = w.completeAfter(58*time.Minute + 40*time.Second)
			w.Destroy(w.apply(app{name: "a", waits: true, settings: settings}))
			w.called("Create - a forward", "Delete index-a a teardown")
		})
	}
}

func TestWorkThatNeverCompletesFailsInTimeAndGetsItsDelete(t *testing.T) {
	tests := map[string]struct {
		app    app
		after  time.Duration
		reason string
	}{
		"TimeoutSeconds": {app{settings: "TimeoutSeconds: 90, IntervalSeconds: 60"}, 90 * time.Second, "did not return true within 1m30s"},
		"ServiceTimeout": {app{properties: "ServiceTimeout: 100,"}, 80 * time.Second, "timed out after 1m20s waiting for"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.isComplete = only("Create index-a a forward", incomplete, complete)
			test.app.name = "a"
			test.app.waits = true
			w.rollsBack(test.app, test.reason)
			w.called("Create - a forward", "Delete index-a a rollback")
			same(t, "the failure's id", "index-a", w.reply(0).PhysicalResourceID)
			if (w.took(0) - test.after).Abs() > 3*time.Second {
				t.Errorf("the failure took %s", w.took(0))
			}
		})
	}
}

func TestAnOnEventThatOutlastsTheDeadlineFailsInTimeAndGetsItsDelete(t *testing.T) {
	w := newWorld(t)
	w.onEvent = only("Create - a forward", w.takes(5*time.Minute, named), named)
	w.rollsBack(app{name: "a", properties: "ServiceTimeout: 300,"}, "timed out after 4m0s waiting for function")
	w.called("Create - a forward", "Delete index-a a rollback")
}

// chain returns links for Index, and a resource that reads an attribute from the last.
func chain(links int) string {
	var resources strings.Builder
	previous := "Index"
	for i := 1; i <= links; i++ {
		fmt.Fprintf(&resources, "  Link%d: {Type: Custom::Continuation, Properties: "+
			"{ServiceToken: !ImportValue stackhand-HandlerToken, After: !GetAtt %s.Continuation, Last: %t}}\n", i, previous, i == links)
		previous = fmt.Sprint("Link", i)
	}
	return resources.String() + "  Reader: {Type: AWS::S3::Bucket, Properties: {Size: !GetAtt " + previous + ".Size}}\n"
}

func TestAChainWaitsTwelveHoursAndPassesOnNoEcho(t *testing.T) {
	w := newWorld(t)
	w.onEvent = returns(`{"PhysicalResourceId": "index-a", "Data": {"Size": "9"}, "NoEcho": true}`)
	w.isComplete = w.completeAfter(11*time.Hour + 50*time.Minute)
	stack := w.apply(app{name: "a", waits: true, settings: "TimeoutSeconds: 43200, IntervalSeconds: 600", extras: chain(15)})
	same(t, "Ref", "index-a", stack.Outputs["Id"])
	same(t, "what was read", "9", stack.Resource("Reader").Properties["Size"])
	same(t, "NoEcho", true, w.LastRequest().Replies[0].NoEcho)
	w.isComplete = complete
	w.Destroy(stack)
	w.called("Create - a forward", "Delete index-a a teardown")
}

func TestAReplacementThatFailsAfterItHandedOverIsRolledBack(t *testing.T) {
	w := newWorld(t)
	long := app{name: "a", size: "1", waits: true, settings: "TimeoutSeconds: 3700, IntervalSeconds: 600", extras: chain(1)}
	stack := w.apply(long)
	w.isComplete = only("Update index-b b2 forward", incomplete, complete)
	long.name = "b"
	long.size = "2"
	w.rollsBack(long, "did not return true within 1h1m40s")
	same(t, "Ref", "index-a", stack.Outputs["Id"])
	same(t, "what is read", "1", stack.Resource("Link1").Attributes["Size"])
	w.called("Create - a1 forward", "Update index-a b2 forward", "Delete index-b b2 rollback")
}

func TestAChainIsRolledBackAfterAnUpdateInPlace(t *testing.T) {
	w := newWorld(t)
	long := app{name: "a", size: "1", waits: true, settings: "TimeoutSeconds: 3700", extras: chain(1)}
	stack := w.apply(long)
	before := stack.Resource("Link1").Attributes
	w.Break("Reader", 0)
	long.size = "2"
	w.rollsBack(long)
	same(t, "the link's attributes", before, stack.Resource("Link1").Attributes)
	w.called("Create - a1 forward", "Update index-a a2 forward", "Update index-a a1 rollback")
}

func TestAnOutageBeforeOnEventTakesNoneOfTimeoutSeconds(t *testing.T) {
	w := newWorld(t)
	ready := w.AddOutage(cloud.Outage{Service: "dynamodb", For: 20 * time.Minute}).Add(5 * time.Minute)
	w.isComplete = func(event) (string, error) {
		return fmt.Sprintf(`{"IsComplete": %t}`, w.Now().After(ready)), nil
	}
	w.apply(app{name: "a", waits: true, settings: "TimeoutSeconds: 600, IntervalSeconds: 60"})
	w.called("Create - a forward")
}

func TestAChainEndsLaterIfAnOutageHeldUpOnEvent(t *testing.T) {
	w := newWorld(t)
	ready := w.AddOutage(cloud.Outage{Service: "states", For: 52 * time.Minute}).Add(53 * time.Minute)
	w.isComplete = func(event) (string, error) {
		return fmt.Sprintf(`{"IsComplete": %t}`, w.Now().After(ready)), nil
	}
	w.apply(app{name: "a", waits: true, settings: "TimeoutSeconds: 5400, IntervalSeconds: 60", extras: chain(1)})
	w.called("Create - a forward")
}

func TestAShortChainIsRefusedBeforeOnEventIsCalled(t *testing.T) {
	w := newWorld(t)
	w.rollsBack(app{waits: true, settings: "TimeoutSeconds: 7200", extras: chain(1)}, "needs a chain of 2")
	w.called()
}

// faultCalls hits the state machine's next calls of a function.
func (w *world) faultCalls(function string, faults ...sfn.InvokeFault) {
	w.StepFunctions.InterceptInvoke = func(_ *sfn.Execution, name string) sfn.InvokeFault {
		if len(faults) == 0 || !strings.HasSuffix(name, ":"+function) {
			return sfn.NoInvokeFault
		}
		fault := faults[0]
		faults = faults[1:]
		return fault
	}
}

func TestOnlyAFunctionThatTheStackMayUseIsCalled(t *testing.T) {
	w := newWorld(t)
	foreign := w.Lambda.Add(w.Region, "foreign")
	w.rollsBack(app{onEvent: "foreign"}, "does not belong to stack app")
	w.RollsBack("second", strings.NewReplacer("!GetAtt Check.Arn", "foreign").Replace(app{waits: true}.String()), nil, "does not belong to stack second")
	w.RollsBack("third", app{onEvent: "missing"}.String(), nil, "read function missing")
	w.called()
	same(t, "the foreign function's calls", 0, len(foreign.Invocations))

	foreign.Tags["stackhand:shared-with"] = "fourth"
	stack := w.Apply("fourth", app{onEvent: "foreign"}.String(), suitetest.Params{})
	delete(foreign.Tags, "stackhand:shared-with")
	w.Destroy(stack)
	same(t, "the shared function's calls", 2, len(foreign.Invocations))
}
