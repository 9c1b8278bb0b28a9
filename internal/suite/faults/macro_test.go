package faults_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/suite/suitetest"
)

// liveMacro has the hook warn: under Fail, a guard that is killed stops the deployment, as it is meant to.
func liveMacro(t *testing.T, w *suitetest.World) {
	const body = `
Transform: Stackhand
Parameters: {Release: {Type: Number}}
Resources:
  Worker:
    Type: AWS::Lambda::Function
    Properties: {FunctionName: worker, Timeout: !Ref Release, ReservedConcurrentExecutions: !Ref Release}
  Queue: {Type: AWS::SQS::Queue, DependsOn: StackhandConcurrency, Properties: {DelaySeconds: !Ref Release}}
`
	w.Apply(w.Install.Name, string(w.Install.Input.Body), suitetest.Params{"GuardMode": "Warn"})
	stack := w.Apply("shop", body, suitetest.Params{"Release": "5"})
	w.Break("Queue", 0)
	w.RollsBack("shop", body, suitetest.Params{"Release": "9"}, "broken by the test")
	same(t, "the reservation", new(5), w.Lambda.Functions["worker"].Reserved)
	w.Destroy(stack)
	same(t, "the hook's answers", 2, len(w.Hooks.Results))
	for _, answer := range w.Hooks.Results {
		if answer.HookStatus != "SUCCESS" && !killed(w, "guard") {
			t.Errorf("under Fail, the hook would have stopped the deployment: %s", answer.Message)
		}
	}
}

// macro has every template list the transform, which also orders the other parts' gates and gives them a Trigger. Its
// own resources are a function with native reserved concurrency, and a resource whose Trigger follows an SSM parameter.
type macro struct {
	*simulation
	// stages holds the parameter's value for each Trigger that was seen, and triggers the reverse.
	stages, triggers map[string]string
}

const macroThrottled = "Transform Stackhand failed with: TooManyRequestsException"

var macroLost = promiseLimit("A deployment or a revert fails if the macro cannot be invoked")

func newMacro(s *simulation) part {
	s.preamble += "Transform: Stackhand\n"
	s.excuse(macroLost, func(f failure) bool { return f.says(macroThrottled) && s.wasDown(time.Time{}, f.at, cloud.LambdaQuota) })
	return macro{s, map[string]string{}, map[string]string{}}
}

func (m macro) draw(string) (string, func(*suitetest.Stack)) {
	m.CloudFormation.Parameters[stageParameter] = pick(m.simulation, "production", "production", "canary")
	reserved := pick(m.simulation, 5, 10, 20)
	resources := fmt.Sprintf(`
  Worker: {Type: AWS::Lambda::Function, Properties: {Timeout: %d, ReservedConcurrentExecutions: %d}}
  Staged: {Type: AWS::CloudWatch::Dashboard, Properties: {DashboardBody: !Ref Stage}}
  OnStage:
    Type: Custom::SequencedConcurrency
    Metadata: {Stackhand: {TriggerOn: [Staged]}}
    Properties: {ServiceToken: !ImportValue stackhand-ConcurrencyToken, Functions: []}
`, pick(m.simulation, 3, 30), reserved)
	return resources, func(stack *suitetest.Stack) {
		worker := stack.Resource("Worker")
		same(m.t, "the native reservation in "+stack.Name, nil, worker.Properties["ReservedConcurrentExecutions"])
		live := m.Lambda.Functions[worker.PhysicalID].Reserved
		if live == nil || *live == reserved || !m.failedOnItsWayBack(stack, "StackhandConcurrency") {
			same(m.t, "the reservation in "+stack.Name, &reserved, live)
		}
		m.checkTrigger(stack)
	}
}

// checkTrigger requires that the Trigger changes with the SSM parameter's value, and with nothing else.
func (m macro) checkTrigger(stack *suitetest.Stack) {
	stage := fmt.Sprint(stack.Resource("Staged").Properties["DashboardBody"])
	trigger := fmt.Sprint(stack.Resource("OnStage").Properties["Trigger"])
	m.stages[trigger] = cmp.Or(m.stages[trigger], stage)
	m.triggers[stage] = cmp.Or(m.triggers[stage], trigger)
	same(m.t, "the stage of Trigger "+trigger, m.stages[trigger], stage)
	same(m.t, "the Trigger of stage "+stage, m.triggers[stage], trigger)
}

func (m macro) verify() {
	if !m.deleteWithheld() {
		noRecordsLeft(m.t, m.World, "function#")
	}
}
