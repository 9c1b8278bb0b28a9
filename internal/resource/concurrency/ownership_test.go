package concurrency_test

import (
	"strings"
	"testing"
	"time"

	"stackhand/internal/engine/operation"
	"stackhand/internal/sandbox/cloud"
)

func TestDroppingAndDeletingRestoreTheValueFromBefore(t *testing.T) {
	w := newWorld(t)
	w.share("a", "b", "c")
	w.set(limits{"a": 0, "b:live": 1, "c": 7})
	w.Apply("app", stackOf(resource("Limits", limits{"a": 10, "a:live": 5, "b": 10, "b:live": 5, "c": 10})), nil)
	stack := w.Apply("app", stackOf(resource("Limits", limits{"b": 20, "b:live": 6, "c:live": 2})), nil)
	w.expect(limits{"a": 0, "b": 20, "b:live": 6, "c": 7, "c:live": 2})
	w.Apply("app", stackOf(resource("Limits", limits{"b": 20, "c:live": 2})), nil)
	if restored := w.Lambda.Functions["b"].Provisioned["live"]; restored.Requested != 1 || w.Now().Before(restored.SettlesAt) {
		t.Errorf("at %s the update has ended, and b:live is %+v", w.Now(), restored)
	}

	w.Destroy(stack)
	w.expect(limits{"a": 0, "b:live": 1, "c": 7})
	w.expectNoRecords()
}

func TestAValueThatSomeoneChangedIsNotRestored(t *testing.T) {
	w := newWorld(t)
	w.share("a", "b")
	w.Apply("app", stackOf(resource("Limits", limits{"a": 10, "b": 10})), nil)
	w.set(limits{"a": 3, "b": 4})
	w.Destroy(w.Apply("app", stackOf(resource("Limits", limits{"b:live": 1})), nil))
	w.expect(limits{"a": 3, "b": 4})
	w.expectNoRecords()
}

func TestARollbackPutsBackAThrottleThatWasSetByHand(t *testing.T) {
	for name, attempt := range map[string]limits{"changed": {"a": 20}, "dropped": {}, "refused": {"a": 5000}, "invalid": {"a": -1}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.share("a")
			w.Apply("app", stackOf(resource("Limits", limits{"a": 10})), nil)
			w.set(limits{"a": 0})
			w.RollsBack("app", stackOf(resource("Limits", attempt), w.failing("Limits")), nil)
			w.expect(limits{"a": 0})
		})
	}
}

func TestASettingThatTheTemplateNowMakesNativelyIsLeft(t *testing.T) {
	const alias = "  V: {Type: AWS::Lambda::Version, Properties: {FunctionName: !Ref a}}\n" +
		"  Live: {Type: AWS::Lambda::Alias, Properties: {FunctionName: !Ref a, Name: live, FunctionVersion: !GetAtt V.Version, }}\n"
	native := function("a", "ReservedConcurrentExecutions: 10") +
		strings.Replace(alias, ", }}", ", ProvisionedConcurrencyConfig: {ProvisionedConcurrentExecutions: 2}}}", 1)
	for name, rest := range map[string]string{"dropped from the list": resource("Limits", limits{}), "resource removed": ""} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Apply("app", stackOf(function("a", ""), function("b", ""), alias, resource("Limits", limits{"a": 10, "a:live": 2, "b": 5}, "Live", "b")), nil)
			w.Apply("app", stackOf(native, function("b", ""), rest), nil)
			w.expect(limits{"a": 10, "a:live": 2})
			w.expectNoRecords()
		})
	}
}

func TestMovingOverFromTheNativePropertyCanRollBack(t *testing.T) {
	w := newWorld(t)
	w.Apply("app", stackOf(function("a", "ReservedConcurrentExecutions: 10")), nil)
	adopted := function("a", "") + resource("Limits", limits{"a": 10}, "a")
	w.RollsBack("app", stackOf(adopted, w.failing("Limits")), nil)
	w.expect(limits{"a": 10})
	w.Apply("app", stackOf(adopted), nil)
	w.expect(limits{"a": 10})
}

func TestRenamingOrMovingKeepsTheSettingWithoutAGap(t *testing.T) {
	first := limits{"a": 10, "a:live": 2}
	second := limits{"a": 20, "a:live": 3}
	for name, c := range map[string]struct{ before, after string }{
		"renamed":                {resource("Old", first), resource("New", second) + "  Last: {Type: AWS::SNS::Topic, DependsOn: New}\n"},
		"moved to a new one":     {resource("Old", first), resource("Old", nil) + resource("Last", second, "Old")},
		"dropped and then taken": {resource("Old", first) + resource("Last", nil, "Old"), resource("Old", nil) + resource("Last", second, "Old")},
		"taken and then dropped": {resource("New", nil) + resource("Last", first, "New"), resource("New", second) + resource("Last", nil, "New")},
		"both at once":           {resource("Old", first) + resource("Last", nil), resource("Old", nil) + resource("Last", second)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.share("a")
			w.set(limits{"a": 5})
			w.Apply("app", stackOf(c.before), nil)
			watching := true
			w.Intercept(func(*cloud.Call) cloud.Fault {
				if now := w.limits(); watching && (now["a"] < 10 || now["a:live"] < 2) {
					watching = false
					t.Errorf("in between, the settings were %v", now)
				}
				return cloud.NoFault
			})

			w.RollsBack("app", stackOf(c.after, w.failing("Last")), nil)
			w.Settle(time.Hour)
			w.expect(first)
			stack := w.Apply("app", stackOf(c.after), nil)
			w.Settle(time.Hour)
			w.expect(second)

			watching = false
			w.Destroy(stack)
			w.expect(limits{"a": 5})
			w.expectNoRecords()
		})
	}
}

func TestAMoveHasNoGapIfTheFunctionIsNamedWithSpacesInASub(t *testing.T) {
	w := newWorld(t)
	taker := strings.Replace(resource("Last", limits{"a": 20}, "Old"), "FunctionName: a", "FunctionName: !Sub '${ a }'", 1)
	w.Apply("app", stackOf(function("a", ""), resource("Old", limits{"a": 10}, "a")), nil)
	w.Apply("app", stackOf(function("a", ""), resource("Old", nil, "a"), taker), nil)
	w.Settle(time.Hour)
	w.expect(limits{"a": 20})
	if n := w.Count("lambda:DeleteFunctionConcurrency"); n > 0 {
		t.Errorf("the reservation was removed %d times on the way", n)
	}
}

func TestASettingThatNoOtherResourceTakesAfterAllIsRestored(t *testing.T) {
	w := newWorld(t)
	w.share("a")
	other := resource("Other", limits{"a:live": 1})
	w.Apply("app", stackOf(resource("Limits", limits{"a": 10}), other), nil)
	w.Apply("app", stackOf(resource("Limits", nil), other), nil)
	w.Settle(time.Hour)
	w.expect(limits{"a:live": 1})
}

func TestAFunctionMovesBetweenStacksForGood(t *testing.T) {
	w := newWorld(t)
	w.share("a")
	w.set(limits{"a": 5})
	old := w.Apply("old", stackOf(resource("Limits", limits{"a": 10})), nil)
	successor := w.Apply("new", stackOf(resource("Limits", limits{"a": 10})), nil)
	w.Destroy(old)
	w.Pass(30 * 24 * time.Hour)
	w.expect(limits{"a": 10})
	w.Destroy(successor)
	w.expect(limits{"a": 5})
	w.expectNoRecords()
}

func TestTheClaimOfARetainedResourceEndsWithItsStack(t *testing.T) {
	w := newWorld(t)
	w.share("a")
	w.Destroy(w.Apply("old", stackOf(resource("Limits", limits{"a": 10})+"    DeletionPolicy: Retain\n"), nil))
	w.Destroy(w.Apply("new", stackOf(resource("Limits", limits{"a": 20})), nil))
	w.expect(limits{"a": 10})
	w.expectNoRecords()
}

func TestAClaimOutlivesItsStackWhileItsDeleteIsInTheRetryQueue(t *testing.T) {
	w := newWorld(t)
	w.share("a")
	w.set(limits{"a": 5})
	old := w.Start("old", stackOf(resource("Limits", limits{"a": 10}), w.failing("Limits")), nil)
	w.Until("the rollback began", func() bool { return old.Status == "ROLLBACK_IN_PROGRESS" })
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 65 * time.Minute})
	w.AddOutage(cloud.Outage{Service: "sqs", After: time.Hour, For: 20 * time.Minute})
	w.Finish(old, "ROLLBACK_COMPLETE")
	if err := w.Delete(old); err != nil {
		t.Fatal(err)
	}
	w.WaitUntilUp("dynamodb")
	next := w.Apply("new", stackOf(resource("Limits", limits{"a": 20})), nil)
	if len(w.RetryQueue()) == 0 {
		t.Fatal("the old stack's Delete should still be waiting")
	}
	w.WaitUntilUp("sqs")
	w.Settle(time.Hour)
	w.expect(limits{"a": 20})
	w.Destroy(next)
	w.expect(limits{"a": 5})
	w.expectNoRecords()
	w.ExpectAlarm("RollbackUnfinished", "the rollback went on without this resource")
}

func TestAClaimOutlivesItsStackWhileItsRollbackGoesOnInTheBackground(t *testing.T) {
	w := newWorld(t)
	w.share("a")
	w.set(limits{"a": 5})
	old := w.Start("old", stackOf(resource("Limits", limits{"a": 10})+"      ServiceTimeout: 600\n", w.failing("Limits")), nil)
	w.Until("the limit is set", func() bool { return w.limits()["a"] == 10 })
	mend := w.Inject("lambda:PutFunctionConcurrency", cloud.Throttle, cloud.Always)
	w.Finish(old, "ROLLBACK_COMPLETE")
	if err := w.Delete(old); err != nil {
		t.Fatal(err)
	}
	mend()
	next := w.Apply("new", stackOf(resource("Limits", limits{"a": 20})), nil)
	w.Settle(time.Hour)
	w.expect(limits{"a": 20})
	w.Destroy(next)
	w.expect(limits{"a": 5})
	w.expectNoRecords()
	w.ExpectAlarm("RollbackUnfinished", "reserved concurrency of a to 5")
}

func TestAValueThatAnotherStackIsJustChangingIsNotTakenForOneSetByHand(t *testing.T) {
	for _, read := range []string{"lambda:GetFunction", "lambda:ListProvisionedConcurrencyConfigs"} {
		t.Run("during "+read, func(t *testing.T) {
			w := newWorld(t)
			w.share("a")
			w.set(limits{"a": 5})
			first := w.Apply("first", stackOf(resource("Limits", limits{"a": 10})), nil)
			armed := true
			w.Intercept(func(c *cloud.Call) cloud.Fault {
				if armed && c.Name() == read {
					armed = false
					w.Start("first", stackOf(resource("Limits", limits{"a": 11})), nil)
					w.Pass(2 * time.Second)
				}
				return cloud.NoFault
			})
			w.RollsBack("second", stackOf(resource("Limits", limits{"a": 20}), w.failing("Limits")), nil)
			w.expect(limits{"a": 11})
			w.Destroy(first)
			w.expect(limits{"a": 5})
		})
	}
}

func TestAFunctionOrAliasThatIsGoneIsNoErrorInARollbackOrDelete(t *testing.T) {
	w := newWorld(t)
	w.share("a", "b", "c")
	w.set(limits{"c:live": 1})
	w.Apply("app", stackOf(resource("Limits", limits{"a": 10, "b": 10, "c:live": 2})), nil)
	stack := w.Start("app", stackOf(resource("Limits", limits{"a": 20, "b": 20, "c:live": 2}), w.failing("Limits")), nil)
	w.Until("both are raised", func() bool { return w.limits()["b"] == 20 })
	delete(w.Lambda.Functions, "a")
	delete(w.Lambda.Functions["c"].Aliases, "live")
	delete(w.Lambda.Functions["c"].Provisioned, "live")
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.expect(limits{"b": 10})

	delete(w.Lambda.Functions, "b")
	w.Destroy(stack)
	w.expectNoRecords()
}

func TestAnEarlierValueThatNoLongerFitsDoesNotFailTheDelete(t *testing.T) {
	w := newWorld(t)
	w.share("a", "other")
	w.set(limits{"a": 800})
	stack := w.Apply("app", stackOf(resource("Limits", limits{"a": 10})), nil)
	w.set(limits{"other": 500})
	w.Destroy(stack)
	w.expect(limits{"a": 10, "other": 500})
	w.ExpectAlarm(string(operation.WorkUnfinished), "reserved concurrency of a to 800")
	w.expectNoRecords()
}

func TestAWriteThatWasNeverRecordedIsUndoneEvenAfterAConflict(t *testing.T) {
	w := newWorld(t)
	w.share("a")
	w.Apply("app", stackOf(resource("Limits", nil)), nil)
	w.Inject("lambda:PutFunctionConcurrency", cloud.CrashAfter, 1)
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Action == "DeleteFunctionConcurrency" && w.Count(c.Name()) == 1 {
			w.Lambda.Functions["a"].UpdatingUntil = w.Now().Add(time.Second)
		}
		return cloud.NoFault
	})
	w.interrupt(stackOf(resource("Limits", limits{"a": 10})), 1)
	w.expect(limits{})
}

func TestAnEarlierValueThatNoLongerFitsEndsAHandoverWithAnAlarm(t *testing.T) {
	w := newWorld(t)
	w.share("a", "other")
	w.set(limits{"a": 800})
	other := resource("Other", limits{"a:live": 1})
	w.Apply("app", stackOf(resource("Limits", limits{"a": 10}), other), nil)
	w.set(limits{"other": 500})
	w.Apply("app", stackOf(resource("Limits", nil), other), nil)
	w.Pass(time.Minute)
	w.ExpectAlarm(string(operation.WorkUnfinished), "reserved concurrency of a to 800")
}
