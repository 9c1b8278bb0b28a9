package postdeploy_test

import (
	"fmt"
	"testing"
	"time"

	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/sim"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

func TestAFailedGateUndoesThenLetsCloudFormationRollBack(t *testing.T) {
	a := newApp(t, gate, migrate, smoke)
	a.in.RoleARN = ""
	run := a.good("1")
	equal(t, "RunId", a.stack.Resource("Actions").Attributes["RunId"], run.ID)
	equal(t, "outputs are withheld", a.calls[0].Stackhand.Outputs == nil && a.calls[0].Stackhand.StackID == a.stack.ID, true)
	a.refused("bad", "action smoke failed", "the home page is blank", "execution:stackhand-post-stack:")
	a.expect(runs.Failed)
	equal(t, "live and tasks", a.live()+": "+a.commands(), "1: app:1 up, app:bad up, app:bad down")
	equal(t, "RunId after the rollback", a.stack.Resource("Actions").Attributes["RunId"], run.ID)
	a.Destroy(a.stack)
	equal(t, "verdicts", fmt.Sprint(a.announced("Deployment Verdict"), len(a.calls), len(a.S3.Objects)), "[SUCCEEDED FAILED] 2 0")
}

func TestAGatesRunOnSpeaksOfTheStack(t *testing.T) {
	a := newApp(t, gate+"\n      RunOn: [Update]", smoke)
	a.deploy("1")
	equal(t, "calls on create", len(a.calls), 0)
	a.resources = "  Added:\n    " + gate + "\n      RunOn: [Create]\n      ServiceToken: !ImportValue stackhand-ActionsToken\n      Actions: [" + migrate + "]\n"
	a.good("2")
	equal(t, "calls and tasks on update", fmt.Sprint(len(a.calls), len(a.ECS.Tasks)), "1 0")
}

func TestAGateNamesTheActionThatOutlastsIt(t *testing.T) {
	a := newApp(t, gate+"\n      ServiceTimeout: 600", signoff)
	a.refused("1", "action signoff failed: nobody answered within 8m")
}

func TestAGateCanBeApproved(t *testing.T) {
	a := newApp(t, gate, signoff)
	a.start("1")
	a.Pass(10 * time.Minute)
	equal(t, "answer", a.respond("signoff", true), nil)
	a.Finish(a.stack, "CREATE_COMPLETE")
}

func TestACancelledGateLetsItsTaskFinishAndStartsNoMore(t *testing.T) {
	a := newApp(t, gate, migrate, smoke)
	a.good("1")
	a.tasksTake(10 * time.Minute)
	a.start("2")
	a.reach(1, "Wait for the action")
	a.Cancel(a.stack)
	a.Finish(a.stack, "UPDATE_ROLLBACK_COMPLETE")
	a.expect(runs.Superseded, "PASSED   migrate", "SKIPPED  smoke")
}

func TestAGateStartsNothingInARollbackThatHasNotReachedItYet(t *testing.T) {
	for _, added := range []bool{false, true} {
		t.Run(fmt.Sprint("added ", added), func(t *testing.T) {
			a := newApp(t, "DependsOn: App\n    "+gate+"\n      RunOn: [Update]", bake, migrate)
			if added {
				a.in.Body = []byte("Parameters: {Release: {Type: String}}\n" + targets)
				a.in.Parameters = suitetest.Params{"Release": "1"}
				if _, err := a.Deploy(a.in); err != nil {
					t.Fatal(err)
				}
			} else {
				a.deploy("1")
			}
			a.start("2")
			a.reach(0, "Wait for the action")
			a.CloudFormation.Trouble = func(_ string, r *cloud.Resource) error {
				if r.LogicalID == "App" {
					a.Pass(20 * time.Minute)
				}
				return nil
			}
			a.Cancel(a.stack)
			a.Finish(a.stack, "UPDATE_ROLLBACK_COMPLETE")
			a.expect(runs.Superseded, "SKIPPED  migrate")
		})
	}
}

func TestAnAbortedExecutionFailsItsGateAndStopsItsTask(t *testing.T) {
	a := newApp(t, gate, migrate)
	a.tasksTake(sim.Forever)
	a.start("1")
	a.StepFunctions.Abort(a.reach(0, "Wait for the action"))
	aborted := a.Now()
	a.Finish(a.stack, "ROLLBACK_COMPLETE")
	suitetest.Contains(t, suite.Failures(a.stack), "ended as ABORTED")
	a.expect(runs.Failed)
	equal(t, "prompt", a.Now().Sub(aborted) < 2*time.Minute, true)
}

func TestAGateRunsNothingInARollbackThatAStaleReadShowsAsADeployment(t *testing.T) {
	a := newApp(t, "DependsOn: App\n    "+gate+"\n      RunOn: [Update]", smoke)
	a.deploy("1")
	a.in.DisableRollback = true
	a.in.Express = true
	a.start("bad")
	a.Finish(a.stack, "UPDATE_FAILED")
	a.Pass(time.Minute)
	// This retry fails before it gets to the gate, so its status fits the rollback's request too.
	a.Break("App", time.Minute)
	a.start("3")
	a.Finish(a.stack, "UPDATE_FAILED")
	a.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 30 * time.Second}
	a.RollbackStack(a.stack)
	equal(t, "the verdicts", a.verdicts(), "FAILED")
}
