package faults_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/wafv2"
	"stackhand/internal/suite/suitetest"
)

func addressesOf(set *wafv2.IPSet) []string { return slices.Sorted(slices.Values(set.Addresses)) }

func noOwnersLeft(t *testing.T, w *suitetest.World) {
	t.Helper()
	for _, item := range w.DynamoDB.Items(w.Table()) {
		if strings.HasPrefix(item["pk"].Text(), "ipset#") {
			t.Errorf("the ledger still has %s", item["body"].B)
		}
	}
}

func liveIPSet(t *testing.T, w *suitetest.World) {
	w.WAF.InUseFor = w.CloudFormation.Pace
	body := suitetest.Example(t, "ip-set/template.yaml")
	stack := w.Apply("firewall", body, nil)
	set := w.WAF.Find(stack.Outputs["IPSetArn"])
	same(t, "the outsider's error", nil, w.WAF.Write(set, append(set.Addresses, "203.0.113.1/32")...))
	w.Break("Last", 0)
	body = strings.Replace(body, "\nOutputs:", "  Last: {Type: AWS::SNS::Topic, DependsOn: Offices}\nOutputs:", 1)
	w.RollsBack("firewall", body, suitetest.Params{"OfficeAddresses": "192.0.2.1, 203.0.113.1", "SetDescription": "Moved"})
	same(t, "addresses", []string{"192.0.2.0/24", "198.51.100.64/28", "198.51.100.7/32", "203.0.113.1/32"}, addressesOf(set))
	same(t, "description", "Offices and partners", set.Description)
	w.Destroy(stack)
	same(t, "sets", 0, len(w.WAF.Sets))
	noOwnersLeft(t, w)
}

// Few seeds of the simulation lose the ledger for the whole of a rollback. The audit checks the attributes.
func TestARollbackOutlastsAnOutageOfTheLedger(t *testing.T) {
	w := suitetest.New(t)
	body := strings.Replace(suitetest.Example(t, "ip-set/template.yaml"), "\nOutputs:",
		"  Last: {Type: AWS::SNS::Topic, DependsOn: Offices, Properties: {DisplayName: !Ref SetDescription}}\nOutputs:", 1)
	stack := w.Apply("firewall", body, nil)
	w.Break("Last", 0)
	w.Start("firewall", body, suitetest.Params{"SetDescription": "Moved"})
	w.Until("the rollback began", func() bool { return stack.Status == "UPDATE_ROLLBACK_IN_PROGRESS" })
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 70 * time.Minute})
	w.Settle(2 * time.Hour)
	w.Pass(time.Hour)
	if stack.Status == "UPDATE_ROLLBACK_FAILED" {
		same(t, "the error", nil, w.CloudFormation.ContinueUpdateRollback(stack))
	}
	w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
	w.ExpectAlarm("RollbackUnfinished", "the resource's attributes are not known")
	same(t, "description", "Offices and partners", w.WAF.Find(stack.Outputs["IPSetArn"]).Description)
}

func TestTenThousandAddressesTakeAboutAsManyCallsAsATenthOfThem(t *testing.T) {
	callsFor := func(count int) int {
		w := suitetest.New(t)
		var stack *suitetest.Stack
		for release := range 2 {
			want := make([]string, count)
			for i := range want {
				want[i] = fmt.Sprintf("10.%d.%d.%d/32", release, i/256, i%256)
			}
			// The example's other owner lists two more.
			want = append(want[2:], "198.51.100.64/28", "198.51.100.7/32")
			body := strings.Replace(suitetest.Example(t, "ip-set/template.yaml"), "!Ref OfficeAddresses", strings.Join(want, ","), 1)
			stack = w.Apply("firewall", body, nil)
			if got := addressesOf(w.WAF.Find(stack.Outputs["IPSetArn"])); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				t.Fatalf("the set's %d addresses are not the %d that are listed", len(got), count)
			}
		}
		w.Destroy(stack)
		noOwnersLeft(t, w)
		return len(slices.DeleteFunc(slices.Clone(w.Calls), func(c *cloud.Call) bool { return !ours(c) }))
	}
	tenth, full := callsFor(1_000), callsFor(10_000)
	t.Logf("%d calls for 1,000 addresses, and %d for 10,000", tenth, full)
	if full > 2*tenth { // a set is written whole, so the calls should hardly grow at all
		t.Error("the calls grow with the addresses")
	}
}

// ipSets gives every stack a set of its own, and entries that move between that and one which all stacks share.
type ipSets struct {
	*simulation
	common *wafv2.IPSet
}

const outsideAddress = "203.0.113.1/32"

func newIPSets(s *simulation) part {
	network := s.Apply("network", `Resources:
  Common:
    Type: AWS::WAFv2::IPSet
    Properties: {Scope: REGIONAL, IPAddressVersion: IPV4, Addresses: [`+outsideAddress+`], Tags: [{Key: "stackhand:shared-with", Value: any}]}
`, nil)
	s.Pass(time.Minute) // until its tags can be read
	return ipSets{s, s.WAF.Find(network.Resource("Common").Attributes["Arn"])}
}

func (p ipSets) draw(name string) (string, func(*suitetest.Stack)) {
	subnet := fmt.Sprintf("10.0.%d.", slices.Index(stackNames, name))
	own := subnet + pick(p.simulation, "1/32", "2/32", "3/32")
	overlapping := pick(p.simulation, "192.0.2.1/32", outsideAddress)
	description := pick(p.simulation, "one", "two", "")
	target := pick(p.simulation, p.common.ARN, p.common.ARN, "!GetAtt Allowed.Arn")
	scope := pick(p.simulation, "REGIONAL", "REGIONAL", "CLOUDFRONT")
	entries := pick(p.simulation, "Offices", "Offices", "Branches")
	resources := fmt.Sprintf(`
  Allowed:
    Type: Custom::SharedIPSet
    Properties: {ServiceToken: !ImportValue stackhand-IPSetToken, Scope: %s, IPAddressVersion: IPV4, Description: %s}
  %s:
    Type: Custom::IPSetEntries
    Properties: {ServiceToken: !ImportValue stackhand-IPSetToken, IPSetArn: %s, Addresses: [%s, %s]}
`, scope, cmp.Or(description, "!Ref AWS::NoValue"), entries, target, own, overlapping)
	return resources, func(stack *suitetest.Stack) {
		allowed := p.WAF.Find(stack.Resource("Allowed").Attributes["Arn"])
		mayStay := description == "" && p.Switches.OmittedDescriptionStays
		if allowed == nil || allowed.Description != description && !mayStay && !p.keepsFailedChange(stack, "Allowed") {
			p.t.Fatalf("the set of stack %s is %+v", stack.Name, allowed)
		}
		holder := allowed
		if target == p.common.ARN {
			holder = p.common
		}
		stacksOwn := slices.DeleteFunc(slices.Concat(allowed.Addresses, p.common.Addresses), func(a string) bool { return !strings.HasPrefix(a, subnet) })
		asListed := slices.Contains(holder.Addresses, own) && slices.Contains(holder.Addresses, overlapping)
		if len(stacksOwn) != 1 || !asListed && !p.keepsFailedChange(stack, entries) {
			p.t.Errorf("stack %s lists %s and %s in %s, but the sets hold %v and %v", stack.Name, own, overlapping, target, allowed.Addresses, p.common.Addresses)
		}
	}
}

func (p ipSets) verify() {
	if p.deleteWithheld() {
		return
	}
	same(p.t, "sets", 1, len(p.WAF.Sets))
	same(p.t, "addresses", []string{outsideAddress}, addressesOf(p.common))
	noOwnersLeft(p.t, p.World)
}
