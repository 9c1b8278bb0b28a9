package concurrency_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
)

// throttleAfter throttles the provider's calls with the name, but for so many in each minute.
func (w world) throttleAfter(name string, perMinute int) {
	var window time.Time
	served := 0
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Name() != name {
			return cloud.NoFault
		}
		if c.At.Sub(window) > time.Minute {
			window = c.At
			served = 0
		}
		served++
		if served > perMinute {
			return cloud.Throttle
		}
		return cloud.NoFault
	})
}

func TestAnOutageChangesOnlyTheTimeTaken(t *testing.T) {
	before := limits{"a": 10, "a:live": 2, "b": 30}
	after := limits{"a": 20, "a:live": 5, "b": 5}
	for _, service := range []string{"lambda", "cloudformation", "dynamodb"} {
		// The update makes three writes, so the outage begins in the update or in its rollback.
		for _, writes := range []int{1, 4} {
			t.Run(fmt.Sprint(service, " after write ", writes), func(t *testing.T) {
				w := newWorld(t)
				w.share("a", "b")
				w.Apply("app", stackOf(resource("Limits", before)), nil)
				writes := writes + w.writes()
				stack := w.Start("app", stackOf(resource("Limits", after), w.failing("Limits")), nil)
				w.Until("the writes are made", func() bool { return w.writes() >= writes })
				w.AddOutage(cloud.Outage{Service: service, For: 20 * time.Minute})
				w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
				for _, r := range w.CloudFormation.Requests {
					if reply := r.Replies[0]; reply.Status != "SUCCESS" || reply.Reason != "" {
						t.Errorf("a reply was %s", reply.Body)
					}
				}
				w.expect(before)
			})
		}
	}
}

func TestManyAliasesAreCheckedWhileLambdaThrottles(t *testing.T) {
	w := newWorld(t)
	w.share("a")
	f := w.Lambda.Functions["a"]
	values := limits{}
	for range 20 {
		values["a:"+strings.TrimPrefix(w.Lambda.Publish(f).ARN, f.ARN+":")] = 1
	}
	w.throttleAfter("lambda:GetFunction", 15)
	w.Apply("app", stackOf(resource("Limits", values)), nil)
	w.expect(values)
}

func TestManyNestedTemplatesAreReadWhileCloudFormationThrottles(t *testing.T) {
	w := newWorld(t)
	w.CloudFormation.Templates["child"] = []byte("Resources: {Topic: {Type: AWS::SNS::Topic}}")
	children := function("a", "")
	for i := range 12 {
		children += fmt.Sprintf("  Child%d: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: child}}\n", i)
	}
	w.Apply("app", stackOf(children, resource("Limits", limits{"a": 10}, "a")), nil)
	w.throttleAfter("cloudformation:ListStackResources", 5)
	w.Apply("app", stackOf(children, resource("Limits", nil, "a")), nil)
	w.expect(limits{})
}

func TestAProviderWithAReservationOfZeroStillGetsAReply(t *testing.T) {
	w := newWorld(t)
	w.share("a")
	w.Function("concurrency").Reserved = new(0)
	stack := w.Start("app", stackOf(resource("Limits", limits{"a": 10}), "      ServiceTimeout: 600\n"), nil)
	w.Until("the Create has a reply", func() bool {
		return len(w.CloudFormation.Requests) > 0 && len(w.CloudFormation.Requests[0].Replies) > 0
	})
	w.Function("concurrency").Reserved = nil
	w.Finish(stack, "ROLLBACK_COMPLETE")
	if reason := w.CloudFormation.Requests[0].Replies[0].Reason; !strings.Contains(reason, "stackhand-concurrency") {
		t.Errorf("the reason is %q", reason)
	}
	w.expect(limits{})
}

func TestARollbackThatIsDeniedTheLedgerIsFinishedInTheBackground(t *testing.T) {
	w := newWorld(t)
	w.share("api")
	w.RollsBackWithoutLedger("app", stackOf(resource("Limits", limits{"api": 5}), w.failing("Limits")), nil)
	w.expect(limits{})
	w.expectNoRecords()
}

func TestALateDeleteDoesNotPutBackAManualValueOverANewerDeployments(t *testing.T) {
	w := newWorld(t)
	w.share("a")
	w.Apply("other", stackOf(resource("Limits", limits{"a": 5})), nil)
	w.set(limits{"a": 3})
	w.Apply("app", "Resources: {Topic: {Type: AWS::SNS::Topic}}", nil)
	stack := w.Start("app", stackOf(resource("Limits", limits{"a": 10}), w.failing("Limits")), nil)
	w.Until("the rollback began", func() bool { return strings.Contains(stack.Status, "ROLLBACK") })
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 70 * time.Minute})
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.ExpectAlarm("RollbackUnfinished", "the rollback went on without this resource")
	w.WaitUntilUp("dynamodb")
	w.Apply("app", stackOf(resource("Limits", limits{"a": 20})), nil)
	w.Settle(time.Hour)
	w.expect(limits{"a": 20})
}
