package ipset_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stackhand/internal/engine/operation"
	"stackhand/internal/resource/ipset"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

func TestANewDescriptionErasesOutsideAddressesOnlyFromTheNativeSet(t *testing.T) {
	w := newWorld(t)
	body := func(description string) string {
		return template(sharedSet("Shared", description), nativeSet("Native", "Addresses: [], "+description))
	}
	stack := w.Apply("shop", body("Description: one"), nil)
	shared := w.set(stack, "Shared")
	native := w.set(stack, "Native")
	w.outsiderAdds(shared, "203.0.113.1/32")
	w.outsiderAdds(native, "203.0.113.1/32")
	w.Apply("shop", body(""), nil)
	w.holds(shared, "203.0.113.1/32")
	w.holds(native, "")
	if shared.Description != "" {
		t.Errorf("the description is still %q", shared.Description)
	}
}

func TestTagsFollowTheTemplateAndOtherPeoplesStay(t *testing.T) {
	w := newWorld(t)
	stack := w.Apply("shop", template(sharedSet("Set", "Tags: [{Key: a, Value: '1'}, {Key: b}]")), nil)
	set := w.set(stack, "Set")
	set.Tags["finance"] = "x"
	want := map[string]string{"a": "1", "b": "", "finance": "x", ipset.OwnerTag: stack.ID, ipset.ResourceTag: stack.Resource("Set").PhysicalID}
	next := sharedSet("Set", "Tags: [{Key: a, Value: '2'}, {Key: c, Value: '3'}]")

	w.Break("Last", 0)
	w.RollsBack("shop", template(next, last("Set")), nil)
	if diff := cmp.Diff(want, set.Tags); diff != "" {
		t.Errorf("after the rollback (-want +got):\n%s", diff)
	}
	w.Apply("shop", template(next), nil)
	maps.Copy(want, map[string]string{"a": "2", "c": "3"})
	delete(want, "b")
	if diff := cmp.Diff(want, set.Tags); diff != "" || set.Writes != 0 {
		t.Errorf("after the update, with %d writes (-want +got):\n%s", set.Writes, diff)
	}
}

func TestASetThatItDidNotMakeIsNeitherAdoptedNorDeleted(t *testing.T) {
	for name, other := range map[string]string{"native": nativeSet("Set", "Name: taken, Addresses: []"), "another stack's": sharedSet("Set", "Name: taken")} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Apply("other", template(other), nil)
			w.RollsBack("shop", template(sharedSet("Set", "Name: taken")), nil, "named taken exists already", "Choose another Name")
			w.leaves(1, 0)
		})
	}
}

func TestANamedSetSurvivesAChangeThatWouldNeedItsName(t *testing.T) {
	w := newWorld(t)
	set := w.set(w.Apply("shop", template(sharedSet("Set", "Name: allowed")), nil), "Set")
	for _, changed := range []string{sharedSet("Renamed", "Name: allowed"), strings.Replace(sharedSet("Set", "Name: allowed"), "IPV4", "IPV6", 1)} {
		w.RollsBack("shop", template(changed), nil, "needs a new Name")
		w.Pass(time.Hour)
		if w.WAF.Find(set.ARN) == nil {
			t.Fatal("the set was deleted")
		}
	}
}

func TestASetWhoseTagWasRemovedIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	stack := w.Apply("shop", template(sharedSet("Set", "")), nil)
	delete(w.set(stack, "Set").Tags, ipset.OwnerTag)
	w.RollsBack("shop", template(sharedSet("Set", "Description: new")), nil, "was left alone", "stackhand:owner = "+stack.ID)
	w.Destroy(stack)
	w.leaves(1, 0)
}

func TestASetDeletedByHandFailsAnUpdateButNotADelete(t *testing.T) {
	w := newWorld(t)
	offices := entries("Offices", "!GetAtt Set.Arn", "192.0.2.1")
	stack := w.Apply("shop", template(sharedSet("Set", ""), offices), nil)
	w.WAF.Sets = nil
	w.RollsBack("shop", template(sharedSet("Set", "Description: new"), offices), nil, "was deleted outside the stack")
	w.RollsBack("shop", template(sharedSet("Set", ""), entries("Offices", "!GetAtt Set.Arn", "192.0.2.2")), nil, "does not exist", "Correct IPSetArn")
	w.Destroy(stack)
	w.leaves(0, 0)
}

func TestAReplacedSetTakesItsEntriesAlong(t *testing.T) {
	w := newWorld(t)
	w.WAF.UnavailableFor = 20 * time.Second
	offices := entries("Offices", "!GetAtt Set.Arn", "192.0.2.1")
	w.Apply("shop", template(sharedSet("Set", ""), offices), nil)
	stack := w.Apply("shop", template(custom("Set", "SharedIPSet", "Scope: CLOUDFRONT, IPAddressVersion: IPV4"), offices), nil)
	suitetest.Contains(t, w.set(stack, "Set").ARN, ":us-east-1:123456789012:global/ipset/")
	w.holds(w.set(stack, "Set"), "192.0.2.1/32")
	w.leaves(1, 1)
	w.Destroy(stack)
	w.leaves(0, 0)
}

func TestCloudFrontScopeIsRefusedWhereItsRegionIsOutOfReach(t *testing.T) {
	w := worldIn(t, "us-gov-west-1")
	w.RollsBack("shop", template(custom("Set", "SharedIPSet", "Scope: CLOUDFRONT, IPAddressVersion: IPV4")), nil, "this partition cannot reach")
}

func TestASetMadeByACancelledCreateIsFoundAndDeleted(t *testing.T) {
	w := newWorld(t)
	w.Inject("wafv2:CreateIPSet", cloud.CrashAfter, 1)
	w.Break("Sibling", 5*time.Second)
	w.RollsBack("shop", template(sharedSet("Set", ""), "  Sibling: {Type: AWS::SNS::Topic}\n"), nil)
	w.leaves(0, 0)
}

func TestADeleteGivesUpOnAWebACLThatNeverLetsGo(t *testing.T) {
	w := newWorld(t)
	stack := w.Apply("shop", template(sharedSet("Set", "")), nil)
	set := w.set(stack, "Set")
	acl := w.Apply("acl", template("  Acl: {Type: AWS::WAFv2::WebACL, Properties: {Scope: REGIONAL, Rules: ['"+set.ARN+"']}}\n"), nil)
	if err := w.Delete(stack); err != nil {
		t.Fatal(err)
	}
	suitetest.Contains(t, suite.Failures(stack), "DELETE_FAILED", "still uses the IP set after 15 minutes", set.ARN)
	w.Destroy(acl)
	w.Destroy(stack)
	w.leaves(0, 0)
}

func TestARollbackGoesOnWithoutASetThatIsStillInUse(t *testing.T) {
	w := newWorld(t)
	w.WAF.InUseFor = 2 * time.Hour
	w.Break("Last", 0)
	acl := "  Acl: {Type: AWS::WAFv2::WebACL, Properties: {Scope: REGIONAL, Rules: [!GetAtt Set.Arn]}}\n"
	w.RollsBack("shop", template(sharedSet("Set", ""), acl, last("Acl")), nil)
	w.ExpectAlarm(string(operation.RollbackUnfinished), "still uses the IP set")
	w.leaves(1, 0)
	w.Until("the set is deleted", func() bool { return len(w.WAF.Sets) == 0 })
}

func TestTheWatchdogRescuesARequestThatTheFunctionDiedOn(t *testing.T) {
	w := newWorld(t)
	w.Inject("cloudformation:DescribeStacks", cloud.CrashBefore, 3)
	w.Apply("shop", template(sharedSet("Set", "ServiceTimeout: 600")), nil)
	if len(w.WAF.Sets) != 1 {
		t.Errorf("there are %d sets", len(w.WAF.Sets))
	}
}

func TestASlowUpdateDoesNotWriteAfterItsRollback(t *testing.T) {
	w := newWorld(t)
	set := w.set(w.Apply("shop", template(sharedSet("Set", "Description: one")), nil), "Set")
	w.Pass(time.Minute)
	slowed := false
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Name() == "wafv2:ListTagsForResource" && !slowed {
			slowed = true
			w.Pass(4 * time.Second)
		}
		return cloud.NoFault
	})
	shop := w.Start("shop", template(sharedSet("Set", "Description: two")), nil)
	w.Until("the Update is under way", func() bool { return slowed })
	w.Cancel(shop)
	w.Finish(shop, "UPDATE_ROLLBACK_COMPLETE")
	if w.Settle(time.Hour); set.Description != "one" {
		t.Errorf("the description is %q", set.Description)
	}
}
