package edgecleanup_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/engine/operation"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/events"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite/suitetest"
)

// failingEarly is a site whose deployment fails after the version is created, and before its cleanup resource is.
func (w world) failingEarly(release string) string {
	w.Break("Early", 0)
	late := strings.Replace(site(release, ""), "Cleanup, Properties", "Cleanup, DependsOn: Early, Properties", 1)
	return late + "  Early: {Type: AWS::SNS::Topic, DependsOn: Version}\n"
}

// loseStackEvents has EventBridge deliver only its scheduled events.
func (w world) loseStackEvents() {
	w.Events.Delays = func(e events.Event) []time.Duration {
		return map[string][]time.Duration{"aws.events": {0}}[e.Source]
	}
}

// unnamed lets CloudFormation name the function, so that a second deployment does not collide with the first's.
func unnamed(body string) string { return strings.Replace(body, "FunctionName: edge, ", "", 1) }

func TestAFunctionIsDeletedIfItsCreateFailsBeforeAnyRequest(t *testing.T) {
	for _, deleted := range []bool{false, true} {
		t.Run(fmt.Sprint("the stack is deleted at once: ", deleted), func(t *testing.T) {
			w := newWorld(t, "", time.Minute)
			stack := w.RollsBack("site", w.failingEarly("one"), nil)
			w.expect("edge", "edge:1")
			if deleted {
				w.Destroy(stack)
			}
			w.Pass(4 * time.Minute)
			w.expect()
			if len(w.CloudFormation.Requests) > 0 {
				t.Error("there was a request")
			}
		})
	}
}

func TestAFunctionThatAFailedUpdateAddedIsDeletedIfAnyRequestNamedIt(t *testing.T) {
	for name, fail := range map[string]func(w world){
		"the request is invalid": func(w world) { w.RollsBack("site", site("one", "WaitSeconds: 9999")+topic, nil, "WaitSeconds") },
		"the request fails": func(w world) {
			w.Inject("lambda:ListTags", cloud.Deny, 1)
			w.RollsBack("site", site("one", "")+topic, nil, "ListTags")
		},
		"the request fails, and every event is lost": func(w world) {
			w.loseStackEvents()
			w.Inject("lambda:ListTags", cloud.Deny, 1)
			w.RollsBack("site", site("one", "")+topic, nil, "ListTags")
		},
		"the request arrives after the rollback": func(w world) {
			w.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration {
				w.Lambda.Deliveries = nil
				return []time.Duration{4 * time.Minute}
			}
			stack := w.Start("site", site("one", "")+topic, nil)
			w.Until("the Create is sent", func() bool { return len(w.CloudFormation.Requests) > 0 })
			w.Cancel(stack)
			w.Finish(stack, "UPDATE_ROLLBACK_COMPLETE")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "", time.Minute)
			w.Apply("site", stackOf(topic), nil)
			fail(w)
			w.expectInTheEnd()
		})
	}
}

func TestAFunctionThatAFailedUpdateAddedIsDeletedIfANestedStacksRequestNamedIt(t *testing.T) {
	const child = "  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: child, Parameters: {Arn: !Ref Version}}}\n"
	w := newWorld(t, "", time.Minute)
	w.CloudFormation.Templates["child"] = []byte("Parameters: {Arn: {Type: String}}\n" + stackOf(guarded("Cleanup", "!Ref Arn", "")))
	w.Apply("site", stackOf(topic), nil)
	w.Inject("lambda:ListTags", cloud.Deny, 1)
	w.RollsBack("site", stackOf(topic, function("one"), child), nil)
	w.expectInTheEnd()
}

func TestAVersionThatAFailedRequestNamedIsDeleted(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.Apply("site", site("one", ""), nil)
	w.RollsBack("site", site("two", "WaitSeconds: 9999"), nil, "WaitSeconds")
	w.expectInTheEnd("edge", "edge:1")
}

func TestAVersionIsDeletedIfItsCreateWasRefusedAndTheRollbackComesLater(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.Apply("site", site("one", ""), nil)
	w.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration {
		w.Lambda.Deliveries = nil
		return []time.Duration{4 * time.Minute}
	}
	renamed := stackOf(function("two"), guarded("Renamed", "!Ref Version", ""))
	stack, err := w.CloudFormation.Deploy(cloudformation.Input{Name: "site", Body: []byte(renamed), DisableRollback: true, Express: true})
	if err != nil {
		t.Fatal(err)
	}
	w.Until("the Create is sent", func() bool { return len(w.CloudFormation.Requests) > 1 })
	w.Cancel(stack)
	w.Finish(stack, "UPDATE_FAILED")
	w.Pass(20 * time.Minute)
	w.RollbackStack(stack)
	w.expectInTheEnd("edge", "edge:1")
}

func TestAFunctionThatNoRequestNamedIsFoundWhenTheStackEnds(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.Apply("site", stackOf(topic), nil)
	w.RollsBack("site", unnamed(w.failingEarly("one")), nil)
	w.Settle(time.Hour)
	stack := w.Apply("site", unnamed(site("one", "")), nil)
	// The sweep reads several pages of events, and CloudFormation throttles every second one.
	for i := range 20 {
		w.Apply("site", unnamed(site("one", ""))+fmt.Sprintf("  Topic%d: {Type: AWS::SNS::Topic}\n", i), nil)
	}
	var last time.Time
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Name() != "cloudformation:DescribeStackEvents" {
			return cloud.NoFault
		}
		if c.At.Sub(last) < time.Minute {
			return cloud.Throttle
		}
		last = c.At
		return cloud.NoFault
	})
	w.Destroy(stack)
	w.expectInTheEnd()
}

func TestAFunctionThatNoRequestNamedIsFoundThoughTheEventsOfTheStacksEndAreLost(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.Apply("site", stackOf(topic), nil)
	w.RollsBack("site", unnamed(w.failingEarly("one")), nil)
	w.Settle(time.Hour)
	stack := w.Apply("site", unnamed(site("one", "")), nil)
	w.loseStackEvents()
	w.Destroy(stack)
	w.expectInTheEnd()
}

func TestTheSweepKeepsWhatWasNotAbandonedToACleanupResource(t *testing.T) {
	for name, happen := range map[string]func(w world){
		"the template has no cleanup resource": func(w world) {
			w.Break("Early", 0)
			w.RollsBack("site", stackOf(function("one"), "  Early: {Type: AWS::SNS::Topic, DependsOn: Version}\n"), nil)
		},
		"the cleanup resource is retained": func(w world) {
			w.RollsBack("site", strings.Replace(w.failingEarly("one"), "DependsOn: Early", "DependsOn: Early, DeletionPolicy: Retain", 1), nil)
		},
		"it is retained after its Create": func(w world) {
			w.RollsBack("site", strings.Replace(site("one", ""), "Cleanup, Properties", "Cleanup, DeletionPolicy: Retain, Properties", 1)+w.failing(), nil)
		},
		"the cleanup resource has a condition of its own": func(w world) {
			body, _, _ := strings.Cut(w.failingEarly("one"), "  Distribution:")
			body = strings.Replace(body, "DependsOn: Early", "Condition: Never", 1) + "  Early: {Type: AWS::SNS::Topic, DependsOn: Version}\n"
			w.RollsBack("site", "Conditions: {Never: !Equals [a, b]}\n"+body, nil)
		},
		"the cleanup resource is another provider's": func(w world) {
			w.RollsBack("site", strings.Replace(w.failingEarly("one"), "!ImportValue stackhand-EdgeCleanupToken", "arn:aws:sns:us-east-1:123456789012:theirs", 1), nil)
		},
		"a deployment succeeded with it, and a later request named it": func(w world) {
			w.Apply("site", stackOf(function("one")), nil)
			w.Apply("site", stackOf(topic), nil)
			w.RollsBack("site", stackOf(topic, cleanup("Cleanup", versionARN("1"), "")), nil, "does not belong")
		},
		"another stack has imported it": func(w world) {
			w.RollsBack("site", w.failingEarly("one"), nil)
			imported := w.Apply("successor", stackOf(topic, strings.Replace(topic, "Topic:", "Second:", 1)), nil)
			imported.Resource("Topic").Type = "AWS::Lambda::Function"
			imported.Resource("Topic").PhysicalID = "edge"
			imported.Resource("Second").PhysicalID = strings.Trim(versionARN("1"), `"`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "", time.Minute)
			happen(w)
			w.expectInTheEnd("edge", "edge:1")
			if w.Count("cloudformation:DescribeStackEvents") == 0 {
				t.Error("there was no sweep")
			}
		})
	}
}

func TestTheSweepKeepsANewFunctionOfTheSameName(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.RollsBack("site", w.failingEarly("one"), nil)
	w.Lambda.Publish(w.Lambda.Add("us-east-1", "edge"))
	w.expectInTheEnd("edge", "edge:2")
}

func TestASweepWaitsOutAnOutageAndReportsADenial(t *testing.T) {
	for _, service := range []string{"lambda", "cloudformation"} {
		t.Run(service, func(t *testing.T) {
			w := newWorld(t, "", time.Minute)
			w.RollsBack("site", w.failingEarly("one"), nil)
			w.AddOutage(cloud.Outage{Service: service, For: 90 * time.Minute})
			w.expectInTheEnd()
		})
	}
	t.Run("denied", func(t *testing.T) {
		w := newWorld(t, "", time.Minute)
		w.Inject("lambda:DeleteFunction", cloud.Deny, cloud.Always)
		w.RollsBack("site", w.failingEarly("one"), nil)
		w.Settle(time.Hour)
		w.ExpectAlarm(string(operation.WorkUnfinished), "may be left behind", "function:edge")
	})
}

func TestAFunctionThatIsRetainedWhileTheLedgerIsDownIsDeleted(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 30 * time.Minute})
	w.RollsBack("site", w.failingEarly("one"), nil)
	w.expectInTheEnd()
}

func TestASweepWaitsForReplicas(t *testing.T) {
	w := newWorld(t, "", time.Hour)
	w.RollsBack("site", w.failingEarly("one"), nil)
	user := w.Apply("other", stackOf(distribution(versionARN("1"))), nil)
	w.Pass(10 * time.Minute)
	w.Destroy(user)
	w.expect("edge", "edge:1")
	w.expectInTheEnd()
	suitetest.Contains(t, strings.Join(w.Logs.All(), "\n"), "which a failed deployment retained, is deleted")
}

func TestAFunctionIsDeletedThoughOnlyTheWatchdogGotItsRequests(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.loseStackEvents()
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 20 * time.Minute})
	w.Break("Early", 30*time.Second)
	w.RollsBack("site", site("one", "")+"  Early: {Type: AWS::SNS::Topic, DependsOn: Version}\n", nil)
	w.expectInTheEnd()
}

func TestAFunctionIsDeletedThoughItsDeleteGotItsReplyWithoutTheLedger(t *testing.T) {
	w := newWorld(t, "", time.Minute)
	w.loseStackEvents()
	w.AddOutage(cloud.Outage{Service: "dynamodb", For: 80 * time.Minute})
	w.Break("Early", 30*time.Second)
	w.RollsBack("site", site("one", "")+"  Early: {Type: AWS::SNS::Topic, DependsOn: Version}\n", nil)
	w.ExpectAlarm("RollbackUnfinished", "the rollback went on without this resource")
	w.expectInTheEnd()
}

func TestASweepIsNotEndedByAStaleReadFromBeforeTheDeployment(t *testing.T) {
	// One of these has the reconciler run less than a minute after the deployment began.
	for step := range 6 {
		w := newWorld(t, "", time.Minute)
		w.Pass(time.Duration(step) * 30 * time.Second)
		w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: time.Minute}
		if _, err := w.CloudFormation.DeployByChangeSet(cloudformation.Input{Name: "site", Body: []byte(w.failingEarly("one"))}); err != nil {
			t.Fatal(err)
		}
		w.expectInTheEnd()
	}
}
