package ipset_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"stackhand/internal/engine/stack"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/sandbox/wafv2"
	"stackhand/internal/suite/suitetest"
)

// lend returns a set that another stack has shared with stack shop.
func (w world) lend(name string) *wafv2.IPSet {
	return w.set(w.Apply(name, template(nativeSet("Set", "Addresses: [], Tags: [{Key: 'stackhand:shared-with', Value: shop}]")), nil), "Set")
}

func TestEntriesWorkOnTheStacksOwnNativeSet(t *testing.T) {
	w := newWorld(t)
	native := nativeSet("Set", "Description: kept, Addresses: [192.0.2.1/32]")
	set := w.set(w.Apply("shop", template(native, entries("Offices", "!GetAtt Set.Arn", "[192.0.2.1, ' 192.0.2.2 ', '']")), nil), "Set")
	w.holds(set, "192.0.2.1/32 192.0.2.2/32")
	w.Apply("shop", template(native, entries("Offices", "!GetAtt Set.Arn", "[]")), nil)
	w.holds(set, "192.0.2.1/32")
	w.leaves(1, 0)
	if set.Description != "kept" {
		t.Errorf("the description is %q", set.Description)
	}
}

func TestANestedStackMayUseItsParentsSet(t *testing.T) {
	w := newWorld(t)
	w.CloudFormation.Templates["https://example.com/child"] = []byte("Parameters: {Arn: {Type: String}}\n" + template(entries("Offices", "!Ref Arn", "192.0.2.1")))
	child := "  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: 'https://example.com/child', Parameters: {Arn: !GetAtt Set.Arn}}}\n"
	w.holds(w.set(w.Apply("shop", template(sharedSet("Set", ""), child), nil), "Set"), "192.0.2.1/32")
}

func TestASetThatIsNeitherOwnedNorSharedIsNotTouched(t *testing.T) {
	w := newWorld(t)
	other := w.Apply("other", template(sharedSet("Shared", ""), nativeSet("Native", "Addresses: []")), nil)
	arn := w.set(other, "Shared").ARN
	for n, c := range []struct{ arn, reason string }{
		{arn, "does not belong to stack"},
		{w.set(other, "Native").ARN, "does not belong to stack"},
		{strings.Replace(arn, w.ID, "999999999999", 1), "another account, \"999999999999\", and this stack is in 123456789012"},
		{strings.Replace(arn, w.Region, "eu-west-2", 1), "another region, \"eu-west-2\", and this stack is in eu-west-1"},
	} {
		w.RollsBack(fmt.Sprint("shop", n), template(entries("Offices", "'"+c.arn+"'", "192.0.2.1")), nil, c.reason)
	}
	w.leaves(2, 0)
	if w.Count("wafv2:UpdateIPSet") > 0 {
		t.Error("a set was written to")
	}
}

func TestAStackThatLostItsAccessCanOnlyTakeItsAddressesBack(t *testing.T) {
	w := newWorld(t)
	set := w.lend("network")
	shop := w.Apply("shop", template(entries("Offices", set.ARN, "192.0.2.1")), nil)
	delete(set.Tags, stack.SharedWithTag)
	w.RollsBack("shop", template(entries("Offices", set.ARN, "192.0.2.2")), nil, "does not belong to stack shop")
	w.holds(set, "192.0.2.1/32")
	w.Destroy(shop)
	w.holds(set, "")
}

func TestEachKindOfChangeIsMadeAndRolledBack(t *testing.T) {
	for name, c := range map[string]struct {
		id            string
		set           int
		first, second string
	}{
		"new addresses":    {"Offices", 0, "192.0.2.2/32 192.0.2.3/32", ""},
		"a new logical id": {"Renamed", 0, "192.0.2.2/32 192.0.2.3/32", ""},
		"another set":      {"Offices", 1, "", "192.0.2.2/32 192.0.2.3/32"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			sets := []*wafv2.IPSet{w.lend("first"), w.lend("second")}
			shop := w.Apply("shop", template(entries("Offices", sets[0].ARN, "[192.0.2.1, 192.0.2.2]")), nil)
			w.Intercept(func(*cloud.Call) cloud.Fault {
				if strings.HasPrefix(shop.Status, "UPDATE") && !slices.Contains(slices.Concat(sets[0].Addresses, sets[1].Addresses), "192.0.2.2/32") {
					t.Error("an address that both versions list was missing for a moment")
				}
				return cloud.NoFault
			})
			changed := entries(c.id, sets[c.set].ARN, "[192.0.2.2, 192.0.2.3]")
			w.Break("Last", 0)
			w.RollsBack("shop", template(changed, last(c.id)), nil)
			w.holds(sets[0], "192.0.2.1/32 192.0.2.2/32")
			w.holds(sets[1], "")
			w.Apply("shop", template(changed), nil)
			w.holds(sets[0], c.first)
			w.holds(sets[1], c.second)
			w.Destroy(shop)
			w.leaves(2, 0)
		})
	}
}

func TestAMoveToAnotherSetThatIsCancelledHalfWayLeavesNothingThere(t *testing.T) {
	w := newWorld(t)
	first := w.lend("first")
	second := w.lend("second")
	w.Apply("shop", template(entries("Offices", first.ARN, "192.0.2.1")), nil)
	w.Inject("wafv2:UpdateIPSet", cloud.CrashAfter, 1)
	shop := w.Start("shop", template(entries("Offices", second.ARN, "192.0.2.1")), nil)
	w.Until("the second set is written", func() bool { return second.Writes > 0 })
	w.Cancel(shop)
	w.Finish(shop, "UPDATE_ROLLBACK_COMPLETE")
	w.Pass(time.Hour)
	w.holds(first, "192.0.2.1/32")
	w.holds(second, "")
	w.leaves(2, 1)
}

func TestAFailedUpdateChangesNothingAndRollsBackQuietly(t *testing.T) {
	w := newWorld(t)
	set := w.lend("network")
	w.Apply("shop", template(entries("Offices", set.ARN, "192.0.2.1")), nil)
	w.RollsBack("shop", template(entries("Offices", set.ARN, "192.0.2.66/29")), nil, "write 192.0.2.64/29")
	w.RollsBack("shop", template(entries("Offices", set.ARN, "'2001:db8::1'")), nil, "is IPV6, but IP set")
	w.Inject("wafv2:UpdateIPSet", cloud.Deny, cloud.Always)
	w.RollsBack("shop", template(entries("Offices", set.ARN, "192.0.2.2")), nil, "not authorized to perform: wafv2:UpdateIPSet")
	w.holds(set, "192.0.2.1/32")
	if set.Writes != 1 {
		t.Errorf("there were %d writes", set.Writes)
	}
}

func TestAWriterThatAlwaysWinsIsNamedInTheTimeout(t *testing.T) {
	w := newWorld(t)
	set := w.lend("network")
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Name() == "wafv2:UpdateIPSet" {
			_ = w.WAF.Write(set, "203.0.113.1/32")
		}
		return cloud.NoFault
	})
	w.RollsBack("shop", template(entries("Offices", set.ARN, "192.0.2.1, ServiceTimeout: 60")), nil, "timed out", "WAFOptimisticLockException")
	w.leaves(1, 0)
}

func TestTenThousandIPv6AddressesAreReplacedByAsManyOthers(t *testing.T) {
	w := newWorld(t)
	for range 2 {
		want := make([]string, 10_000)
		for i := range want {
			var address [16]byte
			for j := range address {
				address[j] = byte(w.Rand.Uint32())
			}
			want[i] = netip.AddrFrom16(address).String() + "/128"
		}
		list := entries("Feed", "!GetAtt Set.Arn", "'"+strings.Join(want, ",")+"'")
		shop := w.Apply("shop", template(custom("Set", "SharedIPSet", "Scope: REGIONAL, IPAddressVersion: IPV6"), list), nil)
		if !slices.Equal(slices.Sorted(slices.Values(w.set(shop, "Set").Addresses)), slices.Sorted(slices.Values(want))) {
			t.Fatal("the set differs from the list")
		}
	}
}

func TestTwentyStacksAndAnOutsiderEndAtExactlyTheUnionDespiteCrashes(t *testing.T) {
	w := newWorld(t)
	set := w.set(w.Apply("network", template(sharedSet("Set", "Tags: [{Key: 'stackhand:shared-with', Value: any}]")), nil), "Set")
	var outside []string
	crashes := 0
	role := w.Function("ipset").Role
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		switch roll := w.Rand.IntN(100); {
		case c.Name() == "wafv2:UpdateIPSet" && roll < 25:
			outside = append(outside, fmt.Sprintf("203.0.113.%d/32", len(outside)))
			w.outsiderAdds(set, outside[len(outside)-1])
		case c.Principal == role && (roll == 99 || c.Name() == "wafv2:UpdateIPSet" && roll > 80):
			crashes++
			return []cloud.Fault{cloud.CrashBefore, cloud.CrashAfter}[crashes%2]
		}
		return cloud.NoFault
	})
	stacks := make([]*suitetest.Stack, 20)
	for round, status := range []string{"CREATE_COMPLETE", "UPDATE_COMPLETE"} {
		var union []string
		for n := range stacks {
			own := []string{fmt.Sprintf("10.%d.0.%d/32", round, n), fmt.Sprintf("192.0.2.%d/32", n/2+5*round)}
			union = append(union, own...)
			stacks[n] = w.Start(fmt.Sprint("team", n), template(entries("Own", set.ARN, "["+strings.Join(own, ", ")+"]")), nil)
		}
		for _, team := range stacks {
			w.Finish(team, status)
		}
		w.holds(set, strings.Join(slices.Compact(slices.Sorted(slices.Values(append(union, outside...)))), " "))
	}
	for _, team := range stacks {
		_ = w.CloudFormation.Delete(team)
	}
	for _, team := range stacks {
		w.Finish(team, "DELETE_COMPLETE")
	}
	w.holds(set, strings.Join(slices.Sorted(slices.Values(outside)), " "))
	w.leaves(1, 0)
	if crashes < 10 || len(outside) < 10 {
		t.Errorf("there were only %d crashes and %d outside writes", crashes, len(outside))
	}
}

func TestACrashAfterAnyCallChangesNothingOfTheOutcome(t *testing.T) {
	body := func(description, addresses string) string {
		more := "Description: " + description + ", Tags: [{Key: " + description + "}]"
		return template(sharedSet("Set", more), entries("Offices", "!GetAtt Set.Arn", addresses))
	}
	for crashAt, calls := 1, 1; crashAt <= calls && !t.Failed(); crashAt++ {
		t.Run(fmt.Sprint("call ", crashAt), func(t *testing.T) {
			w := newWorld(t)
			calls = 0
			w.Intercept(func(c *cloud.Call) cloud.Fault {
				if c.Principal != w.Function("ipset").Role || c.Service != "wafv2" && !strings.Contains(string(c.Body), `"ipset`) {
					return cloud.NoFault
				}
				calls++
				if calls == crashAt {
					return cloud.CrashAfter
				}
				return cloud.NoFault
			})
			shop := w.Apply("shop", body("one", "[192.0.2.1, 192.0.2.2]"), nil)
			set := w.set(shop, "Set")
			w.Apply("shop", body("two", "[192.0.2.2, 192.0.2.3]"), nil)
			w.holds(set, "192.0.2.2/32 192.0.2.3/32")
			if _, tagged := set.Tags["two"]; !tagged || len(set.Tags) != 3 || set.Description != "two" {
				t.Errorf("the set is %+v", set)
			}
			w.Destroy(shop)
			w.holds(set, "")
			w.leaves(0, 0)
		})
	}
}

func TestACancelledUpdateIsNotFinishedAsIfItWereTheRollback(t *testing.T) {
	w := newWorld(t)
	set := w.lend("network")
	body := func(address string) string {
		return template(entries("Offices", set.ARN, address+", ServiceTimeout: 900"))
	}
	w.Apply("shop", body("192.0.2.1"), nil)
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 16 * time.Minute})
	shop := w.Start("shop", body("192.0.2.2"), nil)
	w.Pass(9 * time.Minute)
	// The rollback's own request comes last, so that it cannot hide what was done before it.
	w.Lambda.Deliveries = func(_ *lambda.Function, payload []byte) []time.Duration {
		if strings.HasPrefix(string(payload), `{"RequestType"`) {
			return []time.Duration{12 * time.Minute}
		}
		return []time.Duration{0}
	}
	w.Cancel(shop)
	w.Pass(11 * time.Minute)
	w.holds(set, "192.0.2.1/32")
	w.Finish(shop, "UPDATE_ROLLBACK_COMPLETE")
	suitetest.Contains(t, w.CloudFormation.Requests[1].Replies[0].Reason, "rollback is unfinished")
}
