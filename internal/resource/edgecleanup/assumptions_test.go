package edgecleanup_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"stackhand/internal/resource/edgecleanup"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/suite/suitetest"
)

// These tests run the resource under the opposite of each thing that it assumes of AWS.

func TestIfReplicasNeedTheRoleOnlyATeardownThatDoesNotWaitLeavesTheFunction(t *testing.T) {
	for _, waitSeconds := range []string{"1800", "0"} {
		t.Run(waitSeconds, func(t *testing.T) {
			w := newWorld(t, "", 10*time.Minute)
			w.Switches.ReplicasNeedRole = true
			stack := w.Apply("site", suitetest.Example(t, "edge-cleanup/template.yaml"), suitetest.Params{"WaitSeconds": waitSeconds})
			w.Destroy(stack)
			w.Settle(20 * day)
			if waitSeconds == "0" {
				w.ExpectAlarm(string(edgecleanup.EdgeDeletionOverdue), "replicas", "assumes that CloudFront removes replicas without the function's execution role")
			} else {
				w.expect()
			}
		})
	}
}

func TestIfRetainedResourcesStayListedTheyAreDeletedAllTheSame(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.Switches.RetainedResourcesStayListed = true
	w.Apply("site", site("one", ""), nil)
	w.Apply("site", strings.NewReplacer("  Version:", "  Next:", "!Ref Version", "!Ref Next").Replace(site("two", "")), nil)
	w.expectInTheEnd("edge", "edge:2")
	// These push the first version's events out of reach.
	for release := range 80 {
		body := strings.NewReplacer("  Version:", "  Next:", "!Ref Version", "!Ref Next").Replace(site("two", ""))
		w.Apply("site", body+"  Busy: {Type: AWS::SNS::Topic, Properties: {DisplayName: r"+strconv.Itoa(release)+"}}\n", nil)
	}
	w.Apply("site", stackOf(topic), nil)
	w.expectInTheEnd()
}

func TestIfAFunctionsStackCannotBeLookedUpItsTagKeepsAnImportedFunction(t *testing.T) {
	w := newWorld(t, "", day)
	w.Switches.PhysicalIDLookupMissesLambda = true
	w.Destroy(w.Apply("site", site("one", "WaitSeconds: 0"), nil))
	// The sandbox has no imports, so this does what one does to the function.
	successor := w.Apply("successor", stackOf(topic), nil)
	w.Lambda.Functions["edge"].Tags["aws:cloudformation:stack-id"] = successor.ID
	w.expectInTheEnd("edge", "edge:1")
}

func TestIfAFunctionsStackCannotBeLookedUpItsTagKeepsAnotherStacksFunction(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.Switches.PhysicalIDLookupMissesLambda = true
	w.Apply("owner", stackOf(function("one")), nil)
	w.Lambda.Functions["edge"].Tags["stackhand:shared-with"] = "any"
	w.Lambda.Publish(w.Lambda.Functions["edge"])
	w.Destroy(w.Apply("user", stackOf(guarded("Cleanup", versionARN("2"), "")), nil))
	w.expectInTheEnd("edge", "edge:1")
	suitetest.Contains(t, strings.Join(w.Logs.All(), "\n"), "physical-id-lookup-misses-lambda")
}

func TestAVersionThatAThirdStackHasIsKeptUnderEitherAnswer(t *testing.T) {
	for _, misses := range []bool{false, true} {
		t.Run(strconv.FormatBool(misses), func(t *testing.T) {
			w := newWorld(t, "", time.Minute)
			w.Switches.PhysicalIDLookupMissesLambda = misses
			w.outside("any")
			w.Apply("third", stackOf("  Version: {Type: AWS::Lambda::Version, Properties: {FunctionName: edge}}\n"), nil)
			w.Destroy(w.Apply("user", stackOf(guarded("Cleanup", versionARN("3"), "")), nil))
			w.expectInTheEnd("edge", "edge:1", "edge:2", "edge:3")
			if searched := w.Count("cloudformation:ListStacks") > 0; searched != misses {
				t.Errorf("every stack was searched: %t", searched)
			}
		})
	}
}

func TestIfAFunctionsStackCannotBeLookedUpAnUnusedFunctionIsStillDeleted(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.Switches.PhysicalIDLookupMissesLambda = true
	w.Destroy(w.Apply("site", site("one", ""), nil))
	w.expectInTheEnd()
	suitetest.Contains(t, strings.Join(w.Logs.All(), "\n"), "searching every stack", "physical-id-lookup-misses-lambda")
}

func TestARollbackDeletesItsVersionEvenIfTheStackListedItLate(t *testing.T) {
	for _, name := range []string{"replacement-listed-late", "dependants-start-early"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "", time.Minute)
			if err := w.Switches.Set(name, true); err != nil {
				t.Fatal(err)
			}
			w.Apply("site", site("one", ""), nil)
			w.RollsBack("site", site("two", "")+w.failing(), nil)
			w.expectInTheEnd("edge", "edge:1")
		})
	}
}

func TestAStaleReadDoesNotKeepAFunctionThatAnUpdateDropped(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.Apply("site", site("one", "")+topic, nil)
	w.Pass(time.Hour)
	// The reply is held up, so the stack still lists the function when it seems to be at rest.
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Action != "PUT" || w.CloudFormation.StaleReads.Share > 0 {
			return cloud.NoFault
		}
		w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: time.Minute}
		w.AddOutage(cloud.Outage{Service: cloud.Replies, For: 20 * time.Second})
		return cloud.ServerError
	})
	w.Apply("site", stackOf(topic), nil)
	w.expectInTheEnd()
}

func TestAStaleReadDoesNotKeepTheFunctionOfADeletedStack(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	stack := w.Apply("site", site("one", ""), nil)
	w.Pass(time.Hour)
	w.After(30*time.Second, func() { w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: time.Minute} })
	w.Destroy(stack)
	w.expectInTheEnd()
}
