package postdeploy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/sandbox/sim"
)

// outage takes a service down from now on, and returns when that ends.
func (a *app) outage(service string, d time.Duration) time.Time {
	a.AddOutage(cloud.Outage{Service: service, For: d})
	return a.Now().Add(d)
}

// when calls do the next time that the stack reaches the status.
func (a *app) when(status string, do func()) {
	done := false
	a.CloudFormation.Watchers = append(a.CloudFormation.Watchers, func(e cloudformation.Event) {
		if !done && e.Status == status && e.LogicalID == a.in.Name {
			done = true
			do()
		}
	})
}

// settle waits until the reconciler has nothing left to do either.
func (a *app) settle() {
	a.t.Helper()
	if !a.Settle(3 * day) {
		a.t.Fatal("the sandbox is still busy")
	}
}

func (a *app) loseEvents() {
	a.in.NotificationARNs = []string{}
	a.Lambda.Deliveries = func(_ *lambda.Function, payload []byte) []time.Duration {
		if strings.Contains(string(payload), `"aws.cloudformation"`) || strings.Contains(string(payload), `"aws.states"`) {
			return nil
		}
		return []time.Duration{0}
	}
}

func TestOrphanedRun(t *testing.T) {
	// The longer outage ends the execution, whose retries last about two hours.
	for d, executions := range map[time.Duration]int{25 * time.Minute: 2, 3 * time.Hour: 3} {
		t.Run(d.String(), func(t *testing.T) {
			a := newApp(t, rollback+"\n      RunOn: [Update]", migrate, signoff)
			a.good("1")
			a.deploy("2")
			a.Pass(10 * time.Minute)
			a.loseEvents()
			end := a.outage(cloud.LambdaQuota, d)
			equal(t, "answer", a.respond("signoff", false), nil)
			a.settle()
			run := a.expect(runs.RolledBack, "rejected by")
			equal(t, "live and tasks", a.live()+": "+a.commands(), "1: app:2 up, app:2 down")
			equal(t, "executions", len(a.drivers()), executions)
			equal(t, "it resumed within ten minutes", run.Ended.Sub(end) < 10*time.Minute, true)
		})
	}
}

func TestAnAbortStopsARunEvenIfItsEventIsLost(t *testing.T) {
	a := newApp(t, report, migrate)
	a.tasksTake(sim.Forever)
	a.deploy("1")
	running := a.reach(0, "Wait for the action")
	a.loseEvents()
	a.StepFunctions.Abort(running)
	a.Pass(5 * time.Minute)
	a.expect(runs.Failed, "ended as ABORTED", "STOPPED  migrate")
}

func TestAnEventAboutAnExecutionCanComeLateAndTwice(t *testing.T) {
	a := newApp(t, report, signoff)
	a.deploy("1")
	a.reach(0, "Wait for the action")
	a.Lambda.Deliveries = func(_ *lambda.Function, payload []byte) []time.Duration {
		if strings.Contains(string(payload), `"aws.states"`) {
			return []time.Duration{0, time.Second, 4 * time.Minute}
		}
		return []time.Duration{0}
	}
	a.Inject("cloudformation:DescribeStacks", cloud.CrashBefore, 7)
	a.Pass(time.Hour)
	equal(t, "answer", a.respond("signoff", true), nil)
	a.expect(runs.Succeeded)
	equal(t, "executions", len(a.drivers()), 2)
}

func TestLostNotification(t *testing.T) {
	for name, lose := range map[string]func(*app){
		"the ledger is down":         func(a *app) { a.outage("dynamodb", 4*time.Minute) },
		"the ledger is down longer":  func(a *app) { a.outage("dynamodb", 90*time.Minute) },
		"CloudFormation is down":     func(a *app) { a.outage("cloudformation", 90*time.Minute) },
		"Step Functions is down":     func(a *app) { a.outage("states", 90*time.Minute) },
		"the event is lost for good": (*app).loseEvents,
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, rollback, migrate, smoke)
			a.in.NotificationARNs = []string{}
			a.good("1")
			a.when("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", func() { lose(a) })
			a.deploy("bad")
			a.settle()
			equal(t, "verdicts", a.verdicts(), "SUCCEEDED ROLLED_BACK")
			equal(t, "live and tasks", a.live()+": "+a.commands(), "1: app:1 up, app:bad up, app:bad down")
		})
	}
}

// tick sends the reconciler's event. The sandbox sends it only while something is running, to keep idle time cheap.
func (a *app) tick() {
	a.t.Helper()
	event, _ := stackhand.Files.ReadFile("events/actions/reconcile.json")
	if err := a.Lambda.InvokeAsync("", a.Function("actions").Name, event); err != nil {
		a.t.Fatal(err)
	}
	a.Pass(3 * time.Minute)
}

func TestALostDeploymentIsFoundEvenIfItSentNoRequest(t *testing.T) {
	a := newApp(t, report, smoke)
	const stacks = 25
	for i := range stacks {
		a.in.Name = fmt.Sprint("app", i)
		a.good("1")
	}
	a.loseEvents()
	requests := len(a.CloudFormation.Requests)
	for i := range stacks {
		a.in.Name = fmt.Sprint("app", i)
		a.deploy("2")
	}
	equal(t, "requests", len(a.CloudFormation.Requests), requests)
	for range 3 {
		a.tick()
	}
	equal(t, "smoke tests", len(a.calls), 2*stacks)

	before := a.Count("cloudformation:DescribeStacks")
	a.tick()
	equal(t, "calls of an idle tick", a.Count("cloudformation:DescribeStacks")-before, 10)
	equal(t, "smoke tests", len(a.calls), 2*stacks)
}

func TestALostDeploymentIsLookedForThoughItsRequestReadTheOneBefore(t *testing.T) {
	a := newApp(t, report, smoke)
	a.good("1")
	a.loseEvents()
	// A Create fits a stack that a stale read shows as still being created.
	a.resources = "  More: {Type: Custom::PostDeployActions, Properties: {ServiceToken: !ImportValue stackhand-ActionsToken, " +
		"OnFailure: Report, Actions: [{Name: more, Function: {FunctionName: !Ref Smoke}}]}}\n"
	lag := a.Now().Sub(a.stack.Created) - 3*time.Second
	a.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: lag, MaxLag: lag}
	a.deploy("2")
	a.settle()
	equal(t, "verdicts", a.verdicts(), "SUCCEEDED SUCCEEDED")
}

func TestWithoutEventsARollbackAndARevertStillGetNoRun(t *testing.T) {
	a := newApp(t, rollback, migrate, smoke)
	a.loseEvents()
	a.resources = "  Last: {Type: AWS::SQS::Queue, DependsOn: Actions, Properties: {Note: !Ref Release}}\n"
	for _, release := range []string{"1", "bad"} {
		a.deploy(release)
		a.settle()
		a.tick()
	}
	a.Break("Last", 10*time.Minute)
	a.refused("2")
	a.settle()
	a.tick()
	equal(t, "verdicts", a.verdicts(), "SUCCEEDED ROLLED_BACK")
}

func TestAThrottledNotificationDoesNotSleep(t *testing.T) {
	a := newApp(t, report, smoke)
	a.good("1")
	a.Pass(time.Minute)
	a.when("UPDATE_COMPLETE", func() {
		a.AddOutage(cloud.Outage{Service: "cloudformation", For: 20 * time.Minute, Fault: cloud.Throttle})
	})
	a.deploy("2")
	a.settle()
	equal(t, "verdicts", a.verdicts(), "SUCCEEDED SUCCEEDED")
	for _, invocation := range a.Function("notification").Invocations {
		// What is left is the SDK's own two retries.
		equal(t, "an invocation took under 7 seconds", invocation.Ended.Sub(invocation.Started) < 7*time.Second, true)
	}
}

// Each outage is longer than the timeout of every action, and begins as the run enters a state.
func TestAnOutageOfNinetyMinutesChangesNothingButTheTimeTaken(t *testing.T) {
	const (
		health = `{Name: health, Http: {Url: "https://shop.example/"}}`
		suite  = `{Name: suite, StateMachine: {Arn: !Ref Suite}, TimeoutSeconds: 300}`
		brief  = `{Name: bake, Alarms: {Names: [errors], ForSeconds: 20}}`
	)
	for _, c := range []struct{ service, state string }{
		{"dynamodb", "Snapshot the deployment"}, {"dynamodb", "Wait for the action"}, {"dynamodb", "Call the action's function"},
		{"dynamodb", "Vet the change set"}, {"dynamodb", "Wait for the undo"}, {"dynamodb", "Revert the stack"},
		{"dynamodb", "Record and publish the verdict"},
		{"cloudformation", "Snapshot the deployment"}, {"cloudformation", "Wait for the action"}, {"cloudformation", "Wait for the change set"},
		{"cloudformation", "Wait for the undo"}, {"cloudformation", "Revert the stack"},
		{"ecs", "Snapshot the deployment"}, {"ecs", "Plan the revert"},
		{"states", "Snapshot the deployment"}, {"monitoring", "Snapshot the deployment"},
		{"s3", "Snapshot the deployment"}, {"s3", "Plan the revert"}, {"sns", "Plan the revert"}, {"events", "Plan the revert"},
		{"lambda", "Snapshot the deployment"}, {"lambda", "Wait for the change set"},
		{cloud.LambdaQuota, "Call the action's function"}, {cloud.StateTransitions, "Snapshot the deployment"},
	} {
		t.Run(c.service+" at "+c.state, func(t *testing.T) {
			a := newApp(t, rollback+"\n      RunOn: [Update]", migrate, health, suite, brief, smoke)
			a.resources = machine(`{"Type": "Wait", "Seconds": 10, "End": true}`, "")
			a.Sites["shop.example"] = cloud.Site{Name: "shop", Serve: func(*cloud.Call) (cloud.Response, error) { return cloud.Response{}, nil }}
			a.good("1")
			a.deploy("bad")
			a.reach(1, c.state)
			a.outage(c.service, 90*time.Minute)
			a.settle()
			run := a.expect(runs.RolledBack, "action smoke failed", "the home page is blank")
			equal(t, "live, tasks and calls", fmt.Sprint(a.live(), ": ", a.commands(), " ", len(a.calls)), "1: app:bad up, app:bad down 1")
			equal(t, "verdicts published", fmt.Sprint(a.announced("Deployment Verdict"), len(a.messages())), "[SUCCEEDED ROLLED_BACK] 2")
			for _, action := range run.Actions[:4] {
				equal(t, action.Name, fmt.Sprint(action.Status, action.Attempts), "PASSED1")
			}
		})
	}
}

func TestAnOutageDoesNotUseUpTheTimeForAnApproval(t *testing.T) {
	for _, service := range []string{"dynamodb", "sns"} {
		t.Run(service, func(t *testing.T) {
			a := newApp(t, report, `{Name: signoff, Approval: {}, TimeoutSeconds: 1800}`)
			a.deploy("1")
			a.reach(0, "Run the next action")
			a.outage(service, 90*time.Minute)
			a.Pass(110 * time.Minute)
			equal(t, "answer", a.respond("signoff", true), nil)
			a.expect(runs.Succeeded)
			equal(t, "requests", fmt.Sprint(len(a.announced("Approval Requested")), len(a.messages())), "1 2")
		})
	}
}

// ECS forgets a task an hour after it has stopped, and nothing can ask it without ECS or Lambda.
func TestAResultThatAnOutageHidComesFromTheTasksEvent(t *testing.T) {
	for _, service := range []string{"ecs", "lambda"} {
		t.Run(service, func(t *testing.T) {
			a := newApp(t, rollback, migrate)
			a.deploy("1")
			a.reach(0, "Wait for the action")
			a.outage(service, 90*time.Minute)
			a.expect(runs.Succeeded)
			equal(t, "tasks", a.commands(), "app:1 up")
		})
	}
}

func TestAResultThatIsLostIsNeitherRetriedNorRevertedOver(t *testing.T) {
	for _, service := range []string{"ecs", "lambda"} {
		t.Run(service, func(t *testing.T) {
			a := newApp(t, rollback, strings.Replace(migrate, "Undo:", "Retries: 2, Undo:", 1))
			a.loseHints()
			a.good("1")
			a.deploy("2")
			a.reach(1, "Wait for the action")
			a.outage(service, 90*time.Minute)
			a.expect(runs.Failed, "its result is unknown", "the stack was not reverted, because the action may have passed")
			equal(t, "live and tasks", a.live()+": "+a.commands(), "2: app:1 up, app:2 up")
		})
	}
}

func TestOutageInARevert(t *testing.T) {
	for _, service := range []string{"dynamodb", "cloudformation"} {
		t.Run(service, func(t *testing.T) {
			a := failingAt(t, "Plan the revert")
			a.when("UPDATE_IN_PROGRESS", func() { a.outage(service, 10*time.Minute) })
			a.settle()
			equal(t, "verdicts", a.verdicts(), "SUCCEEDED ROLLED_BACK")
			a.resources = "  Extra: {Type: AWS::Lambda::Function}\n"
			a.good("1")
			equal(t, "tasks", a.commands(), "app:1 up, app:bad up, app:bad down, app:1 up")
		})
	}
}

func TestARollbackThatIsDeniedTheLedgerIsFinishedInTheBackground(t *testing.T) {
	a := newApp(t, report, smoke)
	a.resources = "  Last: {Type: AWS::SNS::Topic, DependsOn: Actions}\n"
	a.Break("Last", 0)
	a.RollsBackWithoutLedger("app", a.body(), map[string]string{"Release": "v1"})
	if len(a.calls) > 0 {
		t.Errorf("the actions ran: %v", a.calls)
	}
}

func TestARunNeverTakesTheActionsOfADeploymentThatWasRolledBack(t *testing.T) {
	for _, service := range []string{"ecs", "dynamodb"} {
		t.Run(service, func(t *testing.T) {
			a := newApp(t, report, migrate)
			a.resources = "  Last: {Type: AWS::SQS::Queue, DependsOn: Actions, Properties: {Note: !Ref Release}}\n"
			a.deploy("1")
			a.Break("Last", time.Minute)
			a.when("UPDATE_ROLLBACK_IN_PROGRESS", func() {
				a.outage(service, 70*time.Minute)
				a.AddOutage(cloud.Outage{Service: "sqs", After: time.Hour, For: 20 * time.Minute})
			})
			a.refused("2")
			a.settle()
			a.ExpectAlarm("RollbackUnfinished", "went on without this resource")
			equal(t, "verdicts and tasks", a.verdicts()+": "+a.commands(), "SUCCEEDED: app:1 up")
		})
	}
}

func TestTheDeploymentBeforeTheFirstActionsNeverRunsThem(t *testing.T) {
	for lag := time.Second; lag <= 12*time.Second; lag += time.Second {
		t.Run(lag.String(), func(t *testing.T) {
			a := newApp(t, report, migrate)
			a.Apply("app", "Resources: {Queue: {Type: AWS::SQS::Queue}}", nil)
			a.Pass(time.Second)
			a.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: lag, MaxLag: lag}
			a.deploy("1")
			a.settle()
			equal(t, "tasks", a.commands(), "app:1 up")
		})
	}
}
