package faults_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"stackhand/internal/postdeploy/perform"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

var errSmoke = &lambda.FunctionError{Type: "AssertionError", Message: "the home page is blank"}

func runsOf(t *testing.T, w *suitetest.World, stack *suitetest.Stack) []runs.Run {
	t.Helper()
	all, err := w.Runs(stack)
	same(t, "the error", nil, err)
	return all
}

func verdictsOf(t *testing.T, w *suitetest.World, stack *suitetest.Stack) (verdicts []runs.Verdict) {
	t.Helper()
	w.Settle(24 * time.Hour)
	for _, run := range runsOf(t, w, stack) {
		verdicts = append(verdicts, run.Verdict)
	}
	return verdicts
}

func deployWithRole(t *testing.T, w *suitetest.World, name, body string, parameters suitetest.Params) *suitetest.Stack {
	t.Helper()
	stack, err := w.CloudFormation.Deploy(cloudformation.Input{
		Name: name, Body: []byte(body), Parameters: parameters,
		RoleARN: w.ARNIn("iam", "", "role/deployer"), NotificationARNs: []string{w.Install.Outputs["StackEventsTopic"]},
	})
	if err != nil {
		t.Fatal(err)
	}
	return stack
}

// livePostDeploy puts a task with an Undo before the example's smoke test, and spares the first deployment its actions.
func livePostDeploy(t *testing.T, w *suitetest.World) {
	body := strings.NewReplacer("      Actions:\n", `      RunOn: [Update]
      Actions:
        - {Name: migrate, Task: {Cluster: jobs, TaskDefinition: !Ref Job, Command: [up]}, Undo: {Command: [down]}}
`, "Retries: 1", "Retries: 0", "\nOutputs:", `
  Job: {Type: AWS::ECS::TaskDefinition, Properties: {ContainerDefinitions: [{Name: app, Image: app}]}}
Outputs:`).Replace(suitetest.Example(t, "post-deploy/template.yaml"))
	w.ECS.AddCluster("jobs")
	w.CloudFormation.Pace, w.ECS.Script = 0, func(*ecs.Task) ecs.Run { return ecs.Run{Duration: time.Second} }
	tests := 0
	w.UserCode["Smoke"] = func(context.Context, []byte) ([]byte, error) { tests++; return nil, errSmoke }
	stack := deployWithRole(t, w, "prices", body, suitetest.Params{"Release": "1"})
	same(t, "verdicts", []runs.Verdict{runs.Succeeded}, verdictsOf(t, w, stack))
	deployWithRole(t, w, "prices", body, suitetest.Params{"Release": "2"})
	same(t, "verdicts", []runs.Verdict{runs.Succeeded, runs.RolledBack}, verdictsOf(t, w, stack))
	same(t, "release", "1", w.Lambda.Functions[stack.Resource("Prices").PhysicalID].Environment["RELEASE"])
	w.Destroy(stack)
	var ran []string
	for _, task := range w.ECS.Tasks {
		ran = append(ran, task.Command...)
	}
	same(t, "tasks", []string{"up", "down"}, ran)
	same(t, "smoke tests and snapshots", []int{1, 0}, []int{tests, len(w.S3.Objects)})
}

func liveDeployGate(t *testing.T, w *suitetest.World) {
	body := strings.NewReplacer("ForSeconds: 120", "ForSeconds: 0", "Retries: 1", "Retries: 0").Replace(suitetest.Example(t, "deploy-gate/template.yaml"))
	tests := 0
	w.UserCode["Smoke"] = func(context.Context, []byte) ([]byte, error) {
		if tests++; tests > 1 {
			return nil, errSmoke
		}
		return []byte("null"), nil
	}
	stack := w.Apply("prices", body, suitetest.Params{"Release": "1"})
	w.RollsBack("prices", body, suitetest.Params{"Release": "2"}, errSmoke.Message)
	same(t, "verdicts", []runs.Verdict{runs.Succeeded, runs.Failed}, verdictsOf(t, w, stack))
	w.Destroy(stack)
	same(t, "smoke tests", 2, tests)
}

// postDeploy gives most templates a gate or post-deploy actions: a task or build with an Undo, then a smoke test that may fail.
type postDeploy struct {
	*simulation
	releases int
	// builds is true if the first action is a build, and not a task.
	builds bool
	// tests counts the smoke tests of each run.
	tests map[string]int
	// protected holds the releases that do not allow data loss, by the name of their smoke test and by their run.
	protected map[string]bool
	// requested holds the runs that a person asked for.
	requested map[string]bool
	awaited   *awaitedActions
}

var (
	revertExecuted      = declare(path{name: "a revert was executed", leastShare: 15})
	revertRefused       = rarePath("a revert was refused")
	runSuperseded       = rarePath("a run was superseded")
	supersededByFailure = promiseLimit("A run is superseded if a newer deployment leaves the stack in a failed state")
	notificationLost    = promiseLimit("A deployment gets no run if its event is lost, and the next one begins within minutes and rolls back")
	actionBuilt         = rarePath("a build ran as an action")
	actionRetried       = rarePath("an action was retried")
	gateFailed          = rarePath("a gate failed")
)

func newPostDeploy(s *simulation) part {
	p := &postDeploy{simulation: s, tests: map[string]int{}, protected: map[string]bool{}, requested: map[string]bool{}}
	p.builds = s.chance(25)
	p.awaited = newAwaitedActions(s)
	s.ECS.AddCluster("jobs")
	s.UserCode["Smoke"] = func(_ context.Context, payload []byte) ([]byte, error) {
		var in struct{ Stackhand perform.Context }
		err := json.Unmarshal(payload, &in)
		p.tests[in.Stackhand.RunID]++
		if strings.HasPrefix(in.Stackhand.Action, "bad") {
			return nil, errSmoke
		}
		return []byte("null"), err
	}
	s.expect(p.failedItsSmokeTest)
	s.expect(func(f failure) bool {
		return f.kind == string(runs.RollbackRefused) &&
			f.says("AllowDataLoss") && p.protected[f.logicalID]
	})
	s.expect(p.revertRolledBack)
	s.excuse(notificationLost, p.lostItsNotification)
	s.excuse(lostCall, s.lostItsCall)
	return p
}

// failedItsSmokeTest accepts a bad release's failure, unless the revert went wrong too.
func (p *postDeploy) failedItsSmokeTest(f failure) bool {
	return f.says(errSmoke.Message) && !slices.Contains([]string{"RevertFailed", string(runs.RollbackFailed), string(runs.RollbackRefused)}, f.kind)
}

// revertRolledBack accepts a revert that one of its resources failed. That failure needs a cause of its own.
func (p *postDeploy) revertRolledBack(f failure) bool { return f.says("the revert did not complete") }

const (
	releaseTask   = "{Type: AWS::ECS::TaskDefinition, Properties: {ContainerDefinitions: [{Name: app, Image: %[1]s}]}}"
	releaseByTask = `
          Task: {Cluster: jobs, TaskDefinition: !Ref ReleaseJob, Command: [release], Environment: {RETRIES: '%[5]d', PASSWORD: !Ref Secret}}
          Undo: {Command: [withdraw]}`
	releaseProject = "{Type: AWS::CodeBuild::Project, Properties: {Source: {Type: S3, Location: %[1]s}}}"
	releaseByBuild = `
          Build: {ProjectName: !Ref ReleaseJob, Environment: {PLACE: jobs, COMMAND: release, RETRIES: '%[5]d', PASSWORD: !Ref Secret}}
          Undo: {Environment: {COMMAND: withdraw}}`
)

func (p *postDeploy) draw(name string) (string, func(*suitetest.Stack)) {
	if p.chance(4) {
		return "", func(*suitetest.Stack) {}
	}
	plan := p.plan(name)
	p.releases++
	smoke := fmt.Sprint("good", p.releases)
	if plan.exists() && p.chance(65) || p.chance(5) {
		smoke = fmt.Sprint("bad", p.releases)
	}
	id := pick(p.simulation, "AfterDeploy", "AfterDeploy", "Checks")
	kind := "PostDeployActions"
	more := "OnFailure: Report"
	switch {
	case p.chance(12) || plan.nested["post-deploy"] && p.chance(50):
		id = pick(p.simulation, "Gate", "Gate", "Barrier")
		kind = "DeployGate"
		more = ""
	case !plan.nested["post-deploy"] && p.chance(90): // only a root stack can be reverted
		allowDataLoss := p.chance(75)
		p.protected[smoke] = !allowDataLoss
		more = fmt.Sprintf("OnFailure: Rollback\n      AllowDataLoss: %t", allowDataLoss)
		plan.calm = p.chance(75)
	}
	job := releaseTask
	release := releaseByTask
	if p.builds {
		job = releaseProject
		release = releaseByBuild
	}
	resources := fmt.Sprintf(`
  Smoke: {Type: AWS::Lambda::Function, Properties: {Timeout: 30}}
  ReleaseJob: `+job+`
  %s:
    Type: Custom::%s
    Properties:
      ServiceToken: !ImportValue stackhand-ActionsToken
      %s
      Actions:
        - Name: release
          Retries: %[5]d`+release+`
        - {Name: %[1]s, Function: {FunctionName: !Ref Smoke}}
`, smoke, id, kind, more, p.drawRetries())
	if p.chance(12) { // a revert would remove it
		resources += fmt.Sprintf("  Uploads%d: {Type: AWS::S3::Bucket}\n", p.releases)
	}
	return p.awaited.addTo(resources, smoke), func(stack *suitetest.Stack) { p.wasTested(stack, smoke) }
}

// wasTested checks that the template which a stack stands on had one run, and that its verdict lets it stand.
func (p *postDeploy) wasTested(stack *suitetest.Stack, smoke string) {
	all := runsOf(p.t, p.World, stack)
	own := slices.DeleteFunc(slices.Clone(all), func(r runs.Run) bool { return len(r.Actions) == 0 || r.Actions[len(r.Actions)-1].Name != smoke })
	if len(own) == 0 && slices.ContainsFunc(all, func(r runs.Run) bool { return len(r.Actions) == 0 && r.Verdict == runs.Failed }) {
		return // it failed before its snapshot, and verify asks why
	}
	if len(own) == 0 && slices.ContainsFunc(all, func(r runs.Run) bool { return len(r.Actions) == 0 && stoppedByFailedStack(r) }) {
		p.took(supersededByFailure)
		return
	}
	// A gate that failed with rollback disabled runs again when the deployment is retried.
	own = slices.DeleteFunc(own, func(r runs.Run) bool { return r.Gate != "" && (r.Verdict != runs.Succeeded || p.requestFailed(r)) })
	own = p.withNewestTrigger(own)
	if len(own) != 1 {
		p.failures = append(p.failures, failure{
			kind: notTestedOnce, reason: fmt.Sprintf("%s had %d runs", smoke, len(own)), at: p.Now(), stackID: stack.ID,
		})
		return
	}
	run := own[0]
	wronglyPassed := run.Verdict == runs.Succeeded && (p.tests[run.ID] != 1 || strings.HasPrefix(smoke, "bad"))
	if run.Verdict == runs.RolledBack || wronglyPassed {
		p.t.Errorf("stack %s stands on %s after %s", stack.Name, smoke, suite.DescribeRun(run))
	}
}

// requestFailed reports whether CloudFormation got no SUCCESS for the request that started a gate's run. The run may
// have passed all the same, if the request's execution was aborted.
func (p *postDeploy) requestFailed(run runs.Run) bool {
	r := p.gateRequest(run)
	return r.Abandoned || len(r.Replies) == 0 || r.Replies[0].Status != "SUCCESS" || r.Replies[0].At.After(r.Deadline)
}

// withNewestTrigger leaves out a gate's runs for an earlier Trigger. The macro gives the retry of a template a new one
// if an SSM parameter has changed.
func (p *postDeploy) withNewestTrigger(all []runs.Run) []runs.Run {
	if len(all) == 0 || all[0].Gate == "" {
		return all
	}
	trigger := func(r runs.Run) any { return p.gateRequest(r).Payload.ResourceProperties["Trigger"] }
	newest := slices.MaxFunc(all, func(a, b runs.Run) int { return a.Started.Compare(b.Started) })
	return slices.DeleteFunc(all, func(r runs.Run) bool { return trigger(r) != trigger(newest) })
}

// gateRequest returns the request that started a gate's run.
func (p *postDeploy) gateRequest(run runs.Run) *cloudformation.Request {
	// A newer request may have been sent before the run began, but the run's id has the time of its own.
	const layout = "20060102-150405"
	sent, err := time.Parse(layout, run.ID[:len(layout)])
	p.must(err)
	for _, r := range slices.Backward(p.CloudFormation.Requests) {
		if r.Payload.StackID == run.StackID && r.Payload.LogicalResourceID == run.Gate && !r.Sent.Truncate(time.Second).After(sent) {
			return r
		}
	}
	p.t.Fatalf("no request started %s", suite.DescribeRun(run))
	return nil
}

func stoppedByFailedStack(r runs.Run) bool {
	return r.Verdict == runs.Superseded && strings.HasSuffix(r.Reason, "_FAILED")
}

const notTestedOnce = "deployment without exactly one run"

func (p *postDeploy) verify() {
	p.verifyWork()
	p.awaited.verify(p.tests)
	for _, stack := range p.CloudFormation.Stacks[1:] {
		for _, run := range runsOf(p.t, p.World, stack) {
			if run.Stage != runs.Ended || p.tests[run.ID] > 1 {
				p.t.Errorf("run %s is at stage %s after %d smoke tests: %s", run.ID, run.Stage, p.tests[run.ID], suite.DescribeRun(run))
			}
			p.judge(run)
		}
	}
	if !p.deleteWithheld() {
		same(p.t, "snapshots", 0, len(p.S3.Objects))
	}
}

func (p *postDeploy) judge(run runs.Run) {
	p.trace("run %s: %s", run.ID, suite.DescribeRun(run))
	p.tookIf(run.Verdict == runs.RolledBack, revertExecuted)
	p.tookIf(run.Verdict == runs.RolledBack && run.Rollback != nil, rolledBackByOperator)
	p.tookIf(run.Verdict == runs.RollbackRefused, revertRefused)
	p.tookIf(run.Verdict == runs.Superseded, runSuperseded)
	p.tookIf(run.Verdict == runs.Failed && run.Gate != "", gateFailed)
	if len(run.Actions) > 0 {
		p.protected[run.ID] = p.protected[run.Actions[len(run.Actions)-1].Name]
	}
	p.requested[run.ID] = run.RequestedBy != ""
	// A gate's failure is judged by its reply.
	if run.Verdict != runs.Succeeded && run.Verdict != runs.Superseded && run.Gate == "" {
		p.failures = append(p.failures, failure{
			kind: string(run.Verdict), reason: run.Reason, began: run.Started, at: run.Ended, stackID: run.StackID, logicalID: run.ID,
		})
	}
}

// verifyWork checks that each run starts its task or build again only to retry a failure, and its Undo at most once,
// after it has passed.
func (p *postDeploy) verifyWork() {
	starts := map[string]int{}
	latest := map[string]work{}
	for _, w := range p.worksIn("jobs") {
		run := w.environment["STACKHAND_RUN_ID"]
		before, repeated := latest[run]
		retries, _ := strconv.Atoi(w.environment["RETRIES"])
		due := !before.passed && starts[run] <= retries
		if w.command == "withdraw" {
			due = before.passed && before.command == "release"
		}
		if !due || w.started.Before(before.ended) {
			p.t.Errorf("run %s should not have started %s at %s", run, w.command, w.started)
		}
		p.tookIf(w.task == nil, actionBuilt)
		p.tookIf(repeated && w.command == "release", actionRetried)
		starts[run]++
		latest[run] = w
	}
}

// One stack in five has no actions. The stacks' notifications are held back, and then arrive at once, each several times.
func TestScaleNotifications(t *testing.T) {
	const plain = "Resources:\n  Smoke: {Type: AWS::Lambda::Function}\n"
	const tested = plain + `  AfterDeploy:
    Type: Custom::PostDeployActions
    Properties: {ServiceToken: !ImportValue stackhand-ActionsToken, OnFailure: Rollback, Actions: [{Name: smoke, Function: {FunctionName: !Ref Smoke}}]}
`
	growsLinearly(t, 5000, func(w *suitetest.World, size int) time.Time {
		listener, tests := w.Function("notification"), 0
		w.UserCode["Smoke"] = func(context.Context, []byte) ([]byte, error) { tests++; return []byte("null"), nil }
		var held [][]byte
		w.Lambda.Deliveries = func(f *lambda.Function, payload []byte) []time.Duration {
			if f != listener {
				return []time.Duration{0}
			}
			held = append(held, payload)
			return nil
		}
		var stacks []*suitetest.Stack
		for i := range size / 25 {
			w.Finish(deployWithRole(t, w, fmt.Sprint("shop", i), tested, nil), "CREATE_COMPLETE")
			if stacks = append(stacks, w.CloudFormation.Stacks[len(w.CloudFormation.Stacks)-1]); i%4 == 0 {
				w.Finish(deployWithRole(t, w, fmt.Sprint("plain", i), plain, nil), "CREATE_COMPLETE")
			}
		}
		w.Pass(time.Second)
		w.Lambda.Deliveries = nil
		start := w.Now()
		for i := range size {
			same(t, "the error", nil, w.Lambda.InvokeAsync("", listener.Name, held[i%len(held)]))
		}
		for _, stack := range stacks {
			same(t, "verdicts of "+stack.Name, []runs.Verdict{runs.Succeeded}, verdictsOf(t, w, stack))
		}
		same(t, "smoke tests and dead letters", []int{len(stacks), 0}, []int{tests, len(w.DeadLetters())})
		return start
	})
}
