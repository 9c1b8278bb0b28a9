package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"stackhand/internal/api"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/suite/suitetest"
)

const shop = appStack + afterDeploy

var gated = strings.NewReplacer("PostDeployActions", "DeployGate", "      OnFailure: Rollback\n", "").Replace(shop)

// Pipelines hold these numbers.
func TestExitCodesNeverChangeAndAreDocumented(t *testing.T) {
	const pinned = "map[FAILED:1 ROLLBACK_FAILED:5 ROLLBACK_REFUSED:4 ROLLED_BACK:3 STACK_FAILED:8 STACK_ROLLED_BACK:7 SUCCEEDED:0 SUPERSEDED:6 TIMED_OUT:9]"
	if got := fmt.Sprint(waitCodes); got != pinned {
		t.Errorf("the codes are %s", got)
	}
	page, err := os.ReadFile("../../docs/operating.md")
	if err != nil {
		t.Fatal(err)
	}
	for outcome, code := range waitCodes {
		suitetest.Contains(t, expectExit(t, exitOK, "wait", "--help"), fmt.Sprintf("%d  %s ", code, outcome))
		suitetest.Contains(t, string(page), fmt.Sprintf("| %d | `%s` |", code, outcome))
	}
}

func TestWaitReportsThisDeploymentWheneverItIsStarted(t *testing.T) {
	for delay := time.Duration(0); delay < 30*time.Second; delay += 3 * time.Second {
		w := newInstall(t)
		w.deployAndWait(shop, "v1")
		w.begin(shop, "bad")
		w.Pass(delay)
		w.expect("wait shop", 3, "action smoke  FAILED", "ROLLED_BACK  action smoke failed", "the home page is blank", "execution: https://")
		w.Pass(time.Minute)
		w.expect("wait shop", 3)
		w.begin(shop, "v2")
		w.Pass(delay)
		w.expect("wait shop", 0, "action smoke  PASSED", "SUCCEEDED")
	}
}

func TestWaitOutlastsALateNotification(t *testing.T) {
	w := newInstall(t)
	w.deployAndWait(shop, "v1")
	notify := w.Function("notification")
	invocations := len(w.Function("notification").Invocations)
	w.Finish(w.begin(shop, "bad"), "UPDATE_COMPLETE")
	w.Intercept(func(c *cloud.Call) cloud.Fault {
		if c.Principal == notify.Role && len(notify.Invocations) == invocations+1 {
			return cloud.ServerError
		}
		return cloud.NoFault
	})
	w.expect("wait shop", 3, "waiting for the stack's notification", "ROLLED_BACK")
}

func TestWaitEndsWithEachOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*install)
		code    int
		phrase  string
	}{
		"no Stackhand resource": {func(w *install) { w.begin(appStack, "v1") }, 0, "has no post-deploy actions"},
		"no actions due":        {func(w *install) { w.begin(shop+"      RunOn: [Update]\n", "bad") }, 0, "no actions were due"},
		"a gate that passes":    {func(w *install) { w.begin(gated, "v1") }, 0, "gate After, action smoke  PASSED"},
		"no baseline":           {func(w *install) { w.begin(shop, "bad") }, 1, "FAILED  action smoke failed"},
		"a revert that would lose data": {func(w *install) {
			w.deployAndWait(shop, "v1")
			w.begin(shop+"  Uploads: {Type: AWS::S3::Bucket}\n", "bad")
		}, 4, "Uploads"},
		"a revert that fails": {func(w *install) {
			w.deployAndWait(shop, "v1")
			w.Finish(w.begin(shop, "bad"), "UPDATE_COMPLETE")
			w.Break("Smoke", 0)
			w.Tolerate("RevertFailed", "the revert did not complete")
		}, 5, "ROLLBACK_FAILED"},
		"a newer deployment": {func(w *install) {
			w.begin(shop+signoff, "v1")
			w.After(time.Minute, func() { w.begin(shop, "v2") })
		}, 6, "a newer deployment"},
		"a deletion": {func(w *install) {
			stack := w.begin(shop+signoff, "v1")
			w.After(time.Minute, func() { _ = w.CloudFormation.Delete(stack) })
		}, 6, "deleted"},
		"a resource that fails": {func(w *install) {
			w.deployAndWait(shop, "v1")
			w.Break("Smoke", 10*time.Second)
			w.begin(shop, "v2")
		}, 7, "events: https://"},
		"a blue/green service that ECS refuses": {func(w *install) {
			w.Switches.BlueGreenRefusesRegistries = true
			w.begin(appStack+`
  Task: {Type: AWS::ECS::TaskDefinition, Properties: {ContainerDefinitions: [{Name: app, Image: app}]}}
  Discovery: {Type: AWS::ServiceDiscovery::Service}
  Service:
    Type: AWS::ECS::Service
    Properties: {TaskDefinition: !Ref Task, ServiceRegistries: [{RegistryArn: !GetAtt Discovery.Arn}], DeploymentConfiguration: {Strategy: BLUE_GREEN}}
`, "v1")
		}, 7, "blue-green-refuses-registries"},
		"a gate that fails": {func(w *install) {
			w.deployAndWait(gated, "v1")
			w.begin(gated, "bad")
		}, 7, "rolled the deployment back; gate After: action smoke failed"},
		"a migration that fails": {func(w *install) {
			w.begin(appStack+`
  Migrate:
    Type: Custom::Migration
    Properties: {ServiceToken: !ImportValue stackhand-MigrationToken, Function: {FunctionName: !Ref Smoke, Payload: {release: !Ref Release}}}
`, "bad")
		}, 7, "migration Migrate failed"},
		"a rollback that fails": {func(w *install) {
			w.deployAndWait(shop, "v1")
			w.Break("Smoke", 0)
			w.Break("Smoke", 0)
			w.Tolerate(suitetest.Stuck, "shop is UPDATE_ROLLBACK_FAILED")
			w.begin(shop, "v2")
		}, 8, "UPDATE_ROLLBACK_FAILED"},
		"nobody approves": {func(w *install) { w.begin(shop+signoff, "v1") }, 9, "still waiting for action signoff: an approval after 20m"},
		"an expired verdict": {func(w *install) {
			w.deployAndWait(shop, "v1")
			w.Pass(100 * 24 * time.Hour)
			w.expire()
		}, 2, "no longer kept"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newInstall(t)
			c.arrange(w)
			w.expect("wait shop --timeout 20m", c.code, c.phrase)
		})
	}
}

type silentWatcher struct{}

func (silentWatcher) OnUpdate(api.Deployment) {}
func (silentWatcher) OnError(error)           {}

// This drives the limit by hand, because hours of polling take long even in virtual time.
func TestByDefaultWaitOutlastsTheStacksOperationByTwoHours(t *testing.T) {
	for limit, want := range map[waitLimit]int{{}: 15, {given: true}: 24} {
		w := newInstall(t)
		ctx, cancel, watcher := limit.apply(t.Context(), w.Sim, silentWatcher{})
		hours := 0
		for hours < 24 && ctx.Err() == nil {
			w.Pass(time.Hour)
			hours++
			status := "UPDATE_COMPLETE"
			if hours <= 13 {
				status = "UPDATE_IN_PROGRESS"
			}
			watcher.OnUpdate(api.Deployment{StackStatus: status})
		}
		cancel()
		if hours != want {
			t.Errorf("with --timeout 0 given: %t, it waited for %d hours, want %d", limit.given, hours, want)
		}
	}
}

func TestWaitFollowsTheActionsOfNestedStacks(t *testing.T) {
	const parent = `
Parameters:
  Release: {Type: String}
Resources:
  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: "https://bucket/child", Parameters: {Release: !Ref Release}}}
`
	w := newInstall(t)
	w.CloudFormation.Templates["https://bucket/child"] = []byte(strings.Replace(shop, "Rollback", "Report", 1))
	w.begin(parent, "bad")
	w.expect("wait shop", 1, "FAILED  nested stack shop-Child", "the home page is blank")
	w.Pass(time.Minute)
	w.begin(parent+"  Queue: {Type: AWS::SQS::Queue}\n", "bad")
	w.expect("wait shop", 0) // this deployment left the child alone
	w.begin(parent, "v2")
	w.expect("wait shop", 0, ", action smoke  PASSED", "the actions of its nested stacks passed")
}

func TestWaitDoesNotVouchForActionsThatTheInstallDoesNotKnow(t *testing.T) {
	w := newInstall(t)
	stack := w.deployAndWait(shop, "bad")
	// Another install's ledger has nothing of the stack.
	items, err := w.Ledger().List(t.Context(), stack.ID, "")
	for _, item := range items {
		err = errors.Join(err, w.Ledger().Delete(t.Context(), item.Key, item.Version))
	}
	if err != nil {
		t.Fatal(err)
	}
	w.expect("wait shop", exitTrouble, "After of stack shop is not registered with install stackhand", "--name")
}

// expire drops stack shop's expired records, as DynamoDB does in its own time.
func (w *install) expire() {
	stack, _ := w.CloudFormation.Find("shop")
	items, err := w.Ledger().List(w.t.Context(), stack.ID, "")
	for _, item := range items {
		if err == nil && !item.Expires.IsZero() && item.Expires.Before(w.Now()) {
			err = w.Ledger().Delete(w.t.Context(), item.Key, item.Version)
		}
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

func TestWaitKeepsToItsDeploymentThroughAnOutage(t *testing.T) {
	for _, fault := range []cloud.Fault{cloud.Throttle, cloud.ServerError, cloud.ResetBefore, cloud.Hang} {
		w := newInstall(t)
		w.deployAndWait(shop, "v1")
		w.begin(shop, "bad")
		w.After(time.Second, func() {
			defer w.Inject("execute-api:Invoke", fault, cloud.Always)()
			w.Pass(10 * time.Minute)
			w.deployAndWait(shop, "v2")
		})
		// Twenty minutes of one error are a line every four.
		if printed := w.expect("wait shop", 3); strings.Count(printed, "trying again") != 5 {
			t.Errorf("under %s it printed:\n%s", fault, printed)
		}
	}
}

func TestWaitGivesUpOnWhatWillNotPass(t *testing.T) {
	w := newInstall(t)
	w.expect("wait shpo", exitTrouble, "there is no stack shpo")
	w.begin(shop+signoff, "v1")
	w.After(time.Minute, func() { w.Inject("execute-api:Invoke", cloud.Deny, 1) })
	w.expect("wait shop", exitTrouble, "stackhand-ReaderPolicy")
	w.Inject("execute-api:Invoke", cloud.ResetBefore, cloud.Always)
	w.expect("wait shop", exitTrouble, "cannot reach http://sandbox", "is `stackhand sandbox` running?")
}

func TestAnInterruptedWaitNeverSucceeds(t *testing.T) {
	w := newInstall(t)
	w.begin(shop+signoff, "v1")
	ctx, interrupt := context.WithCancel(context.WithValue(t.Context(), environment{}, environment{clock: w.Sim, http: w.Account}))
	w.After(time.Minute, interrupt)
	var out strings.Builder
	if code := run(ctx, []string{"wait", "shop", "--endpoint", "http://sandbox"}, nil, &out, &out); code != exitTrouble || !strings.Contains(out.String(), "interrupted") {
		t.Errorf("it exited with %d:\n%s", code, &out)
	}
}

func TestWaitSpeaksToItsAudience(t *testing.T) {
	t.Setenv("NO_COLOR", "")
	w := newInstall(t)
	w.begin(shop+signoff, "v1")
	plain := w.expect("wait shop --timeout 9m", 9, "Ship it? (run `stackhand approve shop`")
	if beats := regexp.MustCompile(`\d  waiting for action signoff`).FindAllString(plain, -1); len(beats) != 3 || strings.ContainsAny(plain, "\r\x1b") {
		t.Errorf("in CI it printed:\n%q", plain)
	}
	var d api.Deployment
	w.decode("wait shop --timeout 5s", 9, &d)
	if d.Outcome != timedOut || len(d.Runs) != 1 {
		t.Errorf("the JSON is %+v", d)
	}
	w.columns = 30
	w.expect("wait shop --timeout 5s", 9, "\x1b[32mPASSED\x1b[0m", "\r[2s] waiting for action si...\r")
	t.Setenv("NO_COLOR", "1")
	if printed := w.expect("wait shop --timeout 5s", 9); strings.Contains(printed, "\x1b") {
		t.Errorf("despite NO_COLOR it printed %q", printed)
	}
}

func TestWaitStopsAskingForAnApprovalOnceItIsAnswered(t *testing.T) {
	for _, body := range []string{shop, gated} {
		w := newInstall(t)
		w.begin(body+signoff, "v1")
		w.expect("wait shop --timeout 10m", 9, "an approval")
		w.expect("approve shop", 0)
		// The run's next step is held back, so that wait sees the answer before the run does.
		restore := w.Inject("dynamodb:PutItem", cloud.Throttle, cloud.Always)
		w.After(10*time.Second, restore)
		if printed := w.expect("wait shop", 0, "approved by", "the answer to action signoff to take effect"); strings.Contains(printed, "an approval") {
			t.Errorf("after the answer it printed:\n%s", printed)
		}
	}
}

func TestWaitAppendsItsVerdictToTheJobSummary(t *testing.T) {
	inFolderWith(t, map[string]string{"summary.md": "an earlier step\n"})
	t.Setenv("GITHUB_ACTIONS", "true")
	w := newInstall(t)
	t.Setenv("GITHUB_STEP_SUMMARY", "summary.md")
	w.deployAndWait(shop, "v1")
	w.UserCode["Smoke"] = func(context.Context, []byte) ([]byte, error) {
		return nil, errors.New("<img src=x>\n\n# blank ##[group]")
	}
	w.begin(shop, "v2")
	if printed := w.expect("wait shop", 3, "## [group]"); strings.Contains(printed, "##[") {
		t.Errorf("a function's error became a workflow command:\n%s", printed)
	}
	summary, _ := os.ReadFile("summary.md")
	suitetest.Contains(t, string(summary), "an earlier step\n\n<h3>Stack shop: ROLLED_BACK</h3>", "<td>smoke</td><td>FAILED</td>", "&lt;img src=x&gt;  # blank", `<a href="https://`)

	t.Setenv("GITHUB_STEP_SUMMARY", "missing/summary.md")
	w.expect("wait shop", 3, "the job summary was not written")
}
