package faults_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"stackhand/internal/api"
	"stackhand/internal/postdeploy/actions"
	"stackhand/internal/postdeploy/perform"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/events"
	"stackhand/internal/sandbox/sfn"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

const (
	machineAction  = "suite"
	approvalAction = "signoff"
)

// suiteMachine is a user's state machine. Its input says how long it takes, and whether it fails as a smoke test would.
var suiteMachine = fmt.Sprintf(`
  Suite:
    Type: AWS::StepFunctions::StateMachine
    Properties:
      DefinitionString: '{"StartAt": "Test", "States": {
        "Test": {"Type": "Wait", "SecondsPath": "$.Seconds", "Next": "Judge"},
        "Judge": {"Type": "Choice", "Choices": [{"Variable": "$.Result", "StringEquals": "red", "Next": "Red"}], "Default": "Green"},
        "Red": {"Type": "Fail", "Error": "Red", "Cause": %q},
        "Green": {"Type": "Succeed"}}}'
`, errSmoke.Message)

// onApprovalRequest calls the function each time that a run asks for its approvalAction on the event bus.
func onApprovalRequest(t *testing.T, w *suitetest.World, heard func(api.Run)) {
	w.Events.Watchers = append(w.Events.Watchers, func(e events.Event) {
		if e.DetailType != actions.ApprovalEvent {
			return
		}
		var run api.Run
		same(t, "the error", nil, json.Unmarshal(e.Detail, &run))
		if awaited := run.AwaitedApproval(); awaited != nil && awaited.Name == approvalAction {
			heard(run)
		}
	})
}

// suiteExecutions returns the executions of suiteMachine, by the run that started them.
func suiteExecutions(t *testing.T, w *suitetest.World) map[string][]*sfn.Execution {
	byRun := map[string][]*sfn.Execution{}
	for _, e := range w.StepFunctions.Executions {
		if strings.Contains(e.Machine.Name, "Suite") {
			var in struct{ Stackhand perform.Context }
			same(t, "the error", nil, json.Unmarshal([]byte(e.Input), &in))
			byRun[in.Stackhand.RunID] = append(byRun[in.Stackhand.RunID], e)
		}
	}
	return byRun
}

// liveAwaitedActions has the execution end, and the answer come, while the run sleeps.
func liveAwaitedActions(t *testing.T, w *suitetest.World) {
	body := "Resources:" + suiteMachine + `  AfterDeploy:
    Type: Custom::PostDeployActions
    Properties:
      ServiceToken: !ImportValue stackhand-ActionsToken
      OnFailure: Report
      Actions:
        - {Name: suite, StateMachine: {Arn: !Ref Suite, Input: '{"Seconds": 9, "Result": "green"}'}}
        - {Name: signoff, Approval: {}}
`
	var asking api.Run
	onApprovalRequest(t, w, func(run api.Run) { asking = run })
	stack := w.Apply("shop", body, nil)
	w.Until("the run asks for its approval", func() bool { return asking.ID != "" })
	w.Pass(8 * time.Second)
	same(t, "the verdict before the answer", "", runsOf(t, w, stack)[0].Verdict)
	_, err := operatorOf(w).Decide(t.Context(), asking, true, api.Decision{Action: approvalAction})
	same(t, "the error", nil, err)
	same(t, "verdicts", []runs.Verdict{runs.Succeeded}, verdictsOf(t, w, stack))
	w.Destroy(stack)
	var statuses []string
	for _, e := range suiteExecutions(t, w)[asking.ID] {
		statuses = append(statuses, e.Status)
	}
	same(t, "executions", []string{"SUCCEEDED"}, statuses)
}

// awaitedActions puts a StateMachine action or an Approval before the smoke test, in some post-deploy histories. Either
// may fail a bad release in the smoke test's place, and in its words.
type awaitedActions struct {
	*simulation
	// own is a random source of its own, so a seed that takes neither action is not changed by them.
	own                     *rand.Rand
	hasMachine, hasApproval bool
	// answers holds each run's answer, from when the run asks for one.
	answers map[string]*answer
}

type answer struct {
	approves bool
	// sent is true from the first call to the API, and accepted once a call has succeeded.
	sent, accepted bool
}

var (
	machinePassed    = rarePath("a StateMachine action passed")
	machineFailed    = rarePath("a StateMachine action failed")
	approvalGiven    = rarePath("an Approval was approved")
	approvalRejected = rarePath("an Approval was rejected")
	wokenByAnswer    = rarePath("an answer took effect within a second")
)

func newAwaitedActions(s *simulation) *awaitedActions {
	const share = 12
	a := &awaitedActions{simulation: s, own: rand.New(rand.NewPCG(s.seed, 20)), answers: map[string]*answer{}}
	a.hasMachine = a.own.IntN(100) < share
	a.hasApproval = a.own.IntN(100) < share
	onApprovalRequest(s.t, s.World, a.hear)
	return a
}

// addTo returns the resources with this history's actions before the smoke test.
func (a *awaitedActions) addTo(resources, smoke string) string {
	var added string
	if a.hasMachine {
		result := "green"
		if a.failsEarly(smoke) {
			result = "red"
		}
		input := fmt.Sprintf(`{"Seconds": %d, "Result": %q}`, int(a.drawDelay().Seconds()), result)
		added += fmt.Sprintf("- {Name: %s, StateMachine: {Arn: !Ref Suite, Input: '%s'}}\n        ", machineAction, input)
		resources += suiteMachine
	}
	if a.hasApproval {
		added += fmt.Sprintf("- {Name: %s, Approval: {}}\n        ", approvalAction)
	}
	smokeTest := "- {Name: " + smoke + ","
	return strings.Replace(resources, smokeTest, added+smokeTest, 1)
}

func (a *awaitedActions) failsEarly(smoke string) bool {
	return strings.HasPrefix(smoke, "bad") && a.own.IntN(100) < 40
}

// drawDelay is short enough for a gate to get through both actions in the recoveryTime after an outage.
func (a *awaitedActions) drawDelay() time.Duration {
	limits := []time.Duration{3 * time.Second, 20 * time.Second, 90 * time.Second}
	return time.Duration(a.own.Int64N(int64(limits[a.own.IntN(len(limits))])))
}

// hear has a person answer after a while, and try again until the API accepts or refuses the answer.
func (a *awaitedActions) hear(run api.Run) {
	if a.answers[run.ID] != nil {
		return
	}
	given := &answer{approves: !a.failsEarly(run.Actions[len(run.Actions)-1].Name)}
	a.answers[run.ID] = given
	decision := api.Decision{Action: approvalAction}
	if !given.approves {
		decision.Comment = errSmoke.Message
	}
	delay := a.drawDelay()
	a.Go(func() {
		a.Pass(delay)
		given.sent = true
		for {
			_, err := operatorOf(a.World).Decide(a.t.Context(), run, given.approves, decision)
			given.accepted = err == nil
			if given.accepted || isConflict(err) {
				a.note("a person has %s run %s, with the error %v", api.Decided(given.approves), run.ID, err)
				return
			}
			a.trace("the answer to run %s did not get through: %v", run.ID, err)
			a.Pass(time.Minute)
		}
	})
}

func isConflict(err error) bool {
	problem, ok := errors.AsType[*api.Error](err)
	return ok && problem.Status == http.StatusConflict
}

// verify is given the count of each run's smoke tests.
func (a *awaitedActions) verify(tests map[string]int) {
	executions := suiteExecutions(a.t, a.World)
	for _, stack := range a.CloudFormation.Stacks[1:] {
		for _, run := range runsOf(a.t, a.World, stack) {
			for i, action := range run.Actions {
				var err error
				switch action.Name {
				case machineAction:
					err = a.judgeMachine(action, executions[run.ID])
				case approvalAction:
					err = a.judgeApproval(action, a.answers[run.ID])
				default:
					continue
				}
				wentOn := tests[run.ID] > 0 || run.Verdict == runs.Succeeded ||
					slices.ContainsFunc(run.Actions[i+1:], func(later runs.Action) bool { return later.Attempts > 0 })
				if wentOn && action.Status != runs.ActionPassed {
					err = errors.New("the run went on without it")
				}
				if err != nil {
					a.t.Errorf("action %s of run %s: %v\n%s", action.Name, run.ID, err, suite.DescribeRun(run))
				}
			}
		}
	}
}

func (a *awaitedActions) judgeMachine(action runs.Action, executions []*sfn.Execution) error {
	passed := action.Status == runs.ActionPassed
	a.tookIf(passed, machinePassed)
	a.tookIf(action.Status == runs.ActionFailed, machineFailed)
	switch {
	case len(executions) > 1:
		return fmt.Errorf("it started %d executions", len(executions))
	case passed && (len(executions) == 0 || executions[0].Status != "SUCCEEDED"):
		return errors.New("it passed without an execution that succeeded")
	case len(executions) == 1 && executions[0].Stopped.After(action.Ended):
		return errors.New("it left its execution running")
	}
	return nil
}

// judgeApproval is given nil if the run never asked.
func (a *awaitedActions) judgeApproval(action runs.Action, given *answer) error {
	passed := action.Status == runs.ActionPassed
	if passed && (given == nil || !given.sent || !given.approves) {
		return errors.New("it passed, and nobody had approved it")
	}
	if given == nil || !given.accepted {
		return nil
	}
	want := runs.ActionFailed
	if given.approves {
		want = runs.ActionPassed
	}
	if action.Status != want || action.Approval.Answer == nil {
		return fmt.Errorf("the API accepted that it was %s", api.Decided(given.approves))
	}
	a.tookIf(given.approves, approvalGiven)
	a.tookIf(!given.approves, approvalRejected)
	a.tookIf(action.Ended.Sub(action.Approval.Answer.At) < time.Second, wokenByAnswer)
	return nil
}
