package faults_test

import (
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/suite/suitetest"
)

// submit starts a deployment. If the hook refuses its change set, or Lambda cannot run the macro, the person waits and
// deploys directly. The hook's part judges the refusal.
func (s *simulation) submit(
	plan *stackPlan, in cloudformation.Input, start func(cloudformation.Input) (*suitetest.Stack, error),
) (*suitetest.Stack, error) {
	if s.addOns.uses("macro") {
		in.Capabilities = []string{"CAPABILITY_AUTO_EXPAND"}
	}
	isRetry := plan.failed()
	from := s.Now()
	stack, err := start(in)
	if err == nil {
		return stack, nil
	}
	refusal := failure{reason: err.Error()}
	throttled := refusal.says(macroThrottled) && s.wasDown(from, s.Now(), cloud.LambdaQuota)
	if !throttled && !refusal.says(hookRefusal) {
		return stack, err
	}
	s.note("the deployment of %s is refused: %v", plan.name, err)
	if stack != nil && stack.Status == "REVIEW_IN_PROGRESS" {
		s.must(s.CloudFormation.Delete(stack))
		s.Wait(longestWait, stack.Settled)
	}
	if throttled {
		s.took(macroLost)
		s.awaitEndOfOutages()
	}
	if !isRetry {
		s.repair(plan) // a revert may have begun meanwhile
	}
	return s.submit(plan, in, s.CloudFormation.Deploy)
}
