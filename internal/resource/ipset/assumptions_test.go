package ipset_test

import (
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/suite/suitetest"
)

// These tests run the resources under the opposite of each thing that they assume of AWS.

func TestTheSetFollowsEveryChangeAndRollbackUnderEachSwitch(t *testing.T) {
	for _, name := range []string{"unchanged-set-keeps-token", "stale-ip-set-reads", "throttled-update-writes", "omitted-description-stays", "new-set-has-no-tags-yet"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			if err := w.Switches.Set(name, true); err != nil {
				t.Fatal(err)
			}
			body := func(addresses string) string {
				return template(sharedSet("Set", "Description: Offices"), entries("Offices", "!GetAtt Set.Arn", addresses))
			}
			w.Inject("wafv2:CreateIPSet", cloud.ResetAfter, 1)
			set := w.set(w.Apply("shop", body("192.0.2.1"), nil), "Set")
			w.Pass(time.Minute)
			w.Break("Last", 0)
			w.RollsBack("shop", body("192.0.2.2")+last("Offices"), nil)
			w.holds(set, "192.0.2.1/32")
			w.Apply("shop", body("[]"), nil)
			w.holds(set, "")
			shop := w.Apply("shop", body("192.0.2.1"), nil)
			w.holds(set, "192.0.2.1/32")
			w.Destroy(shop)
			w.leaves(0, 0)
		})
	}
}

func TestIfTagsLagEntriesOnANewSetAreStillAuthorized(t *testing.T) {
	w := newWorld(t)
	w.Switches.NewSetHasNoTagsYet = true
	shop := w.Apply("shop", template(sharedSet("Set", ""), entries("Offices", "!GetAtt Set.Arn", "192.0.2.1")), nil)
	w.holds(w.set(shop, "Set"), "192.0.2.1/32")
}

func TestIfADescriptionCannotBeErasedTheLogSaysSo(t *testing.T) {
	w := newWorld(t)
	w.Switches.OmittedDescriptionStays = true
	w.Apply("shop", template(sharedSet("Set", "Description: Offices")), nil)
	w.Apply("shop", template(sharedSet("Set", "")), nil)
	suitetest.Contains(t, strings.Join(w.Logs.All(), "\n"), "assumes that UpdateIPSet without Description erases it")
}

func TestIfAnUnchangedSetKeepsItsTokenAWriteThatArrivesAfterTheRollbackBeganIsUndone(t *testing.T) {
	w := newWorld(t)
	w.Switches.UnchangedSetKeepsToken = true
	set := w.lend("network")
	w.Apply("shop", template(entries("Offices", set.ARN, "192.0.2.1")), nil)
	w.Inject("wafv2:UpdateIPSet", cloud.ResetBefore, 1)
	writes := w.Count("wafv2:UpdateIPSet")
	shop := w.Start("shop", template(entries("Offices", set.ARN, "[192.0.2.1, 192.0.2.2]")), nil)
	w.Until("the write is on its way", func() bool { return w.Count("wafv2:UpdateIPSet") > writes })
	endFault := w.Inject("wafv2:GetIPSet", cloud.Throttle, cloud.Always)
	w.Cancel(shop)
	w.Pass(30 * time.Second)
	endFault()
	w.Pass(2 * time.Minute)
	if set.Writes != 1 {
		t.Fatal("the set's token has changed, so the interrupted write cannot succeed")
	}
	w.outsiderAdds(set, "192.0.2.2/32") // what the interrupted write does
	w.Finish(shop, "UPDATE_ROLLBACK_COMPLETE")
	w.holds(set, "192.0.2.1/32")
}

func TestASetThatIsCreatedAfterAnOutageIsGivenTimeToShowItsTags(t *testing.T) {
	w := newWorld(t)
	w.Switches.NewSetHasNoTagsYet = true
	w.AddOutage(cloud.Outage{Service: "wafv2", For: 3 * time.Minute})
	w.Apply("shop", template(sharedSet("Set", "")), nil)
}

func TestARollbackRestoresADescriptionThatAStaleReadStillShows(t *testing.T) {
	w := newWorld(t)
	w.Switches.StaleIPSetReads = true
	set := w.set(w.Apply("shop", template(sharedSet("Set", "Description: one")), nil), "Set")
	w.Pass(time.Minute)
	w.Inject("wafv2:UpdateIPSet", cloud.CrashAfter, 1)
	shop := w.Start("shop", template(sharedSet("Set", "Description: two")), nil)
	w.Until("the description has changed", func() bool { return set.Description == "two" })
	w.Cancel(shop)
	w.Finish(shop, "UPDATE_ROLLBACK_COMPLETE")
	if w.Settle(time.Hour); set.Description != "one" {
		t.Errorf("the description is %q", set.Description)
	}
}
