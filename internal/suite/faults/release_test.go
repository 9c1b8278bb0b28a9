package faults_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"stackhand/internal/api"
	"stackhand/internal/api/client"
	"stackhand/internal/postdeploy/perform"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/iam"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/sandbox/sfn"
	"stackhand/internal/suite/suitetest"
)

const backupOnDelete = `
  Backup: {Type: AWS::Lambda::Function, Properties: {Timeout: 30}}
  LastBackup:
    Type: Custom::DeployGate
    Properties:
      ServiceToken: !ImportValue stackhand-ActionsToken
      RunOn: [Delete]
      Actions: [{Name: backup, Function: {FunctionName: !Ref Backup}}]
`

// liveTeardown takes a backup in the deletion, and none when a Create is rolled back.
func liveTeardown(t *testing.T, w *suitetest.World) {
	backups := 0
	w.UserCode["Backup"] = func(context.Context, []byte) ([]byte, error) {
		backups++
		return []byte("null"), nil
	}
	w.Break("After", 0)
	w.RollsBack("failed", "Resources:"+backupOnDelete+"  After: {Type: AWS::S3::Bucket, DependsOn: LastBackup}\n", nil)
	stack := w.Apply("shop", "Resources:"+backupOnDelete, nil)
	same(t, "backups before the deletion", 0, backups)
	w.Destroy(stack)
	same(t, "verdicts", []runs.Verdict{runs.Succeeded}, verdictsOf(t, w, stack))
	same(t, "backups", 1, backups)
}

func operatorOf(w *suitetest.World) *client.Client {
	key := iam.NameOf(w.CloudFormation.Export("stackhand-OperatorPolicy"))
	return &client.Client{URL: w.CloudFormation.Export("stackhand-ApiUrl"), Name: "stackhand", Config: w.Config(key), Clock: w.Sim}
}

func liveRollbackByHand(t *testing.T, w *suitetest.World) {
	body := strings.NewReplacer("      Actions:\n", "      RunOn: [Create]\n      Actions:\n", "ForSeconds: 600", "ForSeconds: 0").
		Replace(suitetest.Example(t, "post-deploy/template.yaml"))
	w.CloudFormation.Pace = 0
	w.UserCode["Smoke"] = func(context.Context, []byte) ([]byte, error) { return []byte("null"), nil }
	var stack *suitetest.Stack
	for _, release := range []string{"1", "2"} {
		stack = deployWithRole(t, w, "prices", body, suitetest.Params{"Release": release})
		w.Settle(24 * time.Hour)
	}
	run, err := operatorOf(w).RollBack(t.Context(), "prices")
	same(t, "the error", nil, err)
	w.Until("the rollback waits for its confirmation", func() bool {
		return slices.ContainsFunc(w.StepFunctions.Running(), func(e *sfn.Execution) bool {
			asked := slices.Index(e.States, "Undo, last action first")
			return asked >= 0 && len(e.States) > asked+12 // by then even a first step that failed has been repeated
		})
	})
	_, err = operatorOf(w).Decide(t.Context(), run, true, api.Decision{Action: runs.ConfirmAction})
	same(t, "the error", nil, err)
	same(t, "verdicts", []runs.Verdict{runs.Succeeded, runs.Succeeded, runs.RolledBack}, verdictsOf(t, w, stack))
	same(t, "release", "1", w.Lambda.Functions[stack.Resource("Prices").PhysicalID].Environment["RELEASE"])
	w.Destroy(stack)
	same(t, "snapshots", 0, len(w.S3.Objects))
}

// teardown gives most templates a gate that takes a backup when its stack is deleted.
type teardown struct {
	*simulation
	// backups counts those of each run.
	backups map[string]int
	// passed holds when each stack's backups succeeded, and refused the stacks in which one has failed.
	passed  map[string][]time.Time
	refused map[string]bool
}

var (
	backupTaken     = rarePath("a gate ran in a teardown")
	deletionStopped = rarePath("a gate stopped a teardown")

	errBackup = &lambda.FunctionError{Type: "IOError", Message: "the vault is full"}
)

func newTeardown(s *simulation) part {
	p := &teardown{simulation: s, backups: map[string]int{}, passed: map[string][]time.Time{}, refused: map[string]bool{}}
	s.UserCode["Backup"] = func(_ context.Context, payload []byte) ([]byte, error) {
		var in struct{ Stackhand perform.Context }
		p.must(json.Unmarshal(payload, &in))
		return []byte("null"), p.backUp(in.Stackhand)
	}
	s.expect(func(f failure) bool { return f.kind == failedReply && f.says(errBackup.Message) })
	s.excuse(lostCall, func(f failure) bool { return f.says("action backup") && s.lostItsCall(f) })
	return p
}

// backUp fails at most once for a stack, so that deleting it again gets through.
func (p *teardown) backUp(c perform.Context) error {
	p.took(backupTaken)
	p.backups[c.RunID]++
	stack, err := p.CloudFormation.Find(c.StackID)
	p.must(err)
	// An outage can hold the call back until the deletion has failed, or has been forced.
	if root := stack.Root(); !strings.HasPrefix(root.Status, "DELETE_") {
		p.t.Errorf("stack %s took its last backup while its root was %s", stack.Name, root.Status)
	}
	if !p.refused[c.StackID] && p.chance(25) {
		p.refused[c.StackID] = true
		p.took(deletionStopped)
		return errBackup
	}
	p.passed[c.StackID] = append(p.passed[c.StackID], p.Now())
	return nil
}

func (p *teardown) draw(string) (string, func(*suitetest.Stack)) {
	if p.chance(25) {
		return "", func(*suitetest.Stack) {}
	}
	return backupOnDelete, func(*suitetest.Stack) {}
}

func (p *teardown) verify() {
	for _, stack := range p.CloudFormation.Stacks[1:] {
		for _, run := range runsOf(p.t, p.World, stack) {
			if n := p.backups[run.ID]; run.Gate == "LastBackup" && (n > 1 || run.Verdict == runs.Succeeded && n == 0) {
				p.t.Errorf("run %s ended as %s after %d backups", run.ID, run.Verdict, n)
			}
		}
	}
	created := map[string]bool{}
	for _, r := range p.CloudFormation.Requests {
		if r.Payload.LogicalResourceID != "LastBackup" || len(r.Replies) == 0 || r.Replies[0].Status != "SUCCESS" {
			continue
		}
		gate := r.Payload.StackID + r.Replies[0].PhysicalResourceID
		if r.Payload.RequestType != "Delete" {
			created[gate] = true
			continue
		}
		// Every backup is of the stack's one teardown. One whose reply was lost is not taken again.
		backedUp := slices.ContainsFunc(p.passed[r.Payload.StackID], func(at time.Time) bool { return !at.After(r.Replies[0].At) })
		if created[gate] && p.inTeardown(r) && !backedUp {
			p.t.Errorf("the Delete at %s went on without a backup of %s", r.Sent.Format(storyTime), r.Payload.StackID)
		}
	}
}

// inTeardown reports whether the request was sent in the deletion of a stack, and of its root, that had been complete.
func (p *teardown) inTeardown(r *cloudformation.Request) bool {
	stack, err := p.CloudFormation.Find(r.Payload.StackID)
	p.must(err)
	for _, s := range []*suitetest.Stack{stack, stack.Root()} {
		var statuses []string
		for _, e := range s.Events {
			if e.PhysicalID == s.ID && !e.Time.After(r.Sent) {
				statuses = append(statuses, e.Status)
			}
		}
		wasComplete := slices.Contains(statuses, "CREATE_COMPLETE") || slices.Contains(statuses, "UPDATE_COMPLETE")
		if !wasComplete || statuses[len(statuses)-1] != "DELETE_IN_PROGRESS" {
			return false
		}
	}
	return true
}

var rolledBackByOperator = rarePath("an operator's rollback was executed")

// operate now and then asks for a rollback, and mostly confirms it. The API may refuse, or be down.
func (p *postDeploy) operate(plan *stackPlan) {
	if !plan.exists() || !p.chance(25) {
		return
	}
	// The client repeats a call whose response is lost, so a run that is refused at once may be followed by another.
	stackID := plan.stack.ID
	protected := !strings.Contains(string(plan.stack.Input.Body), "AllowDataLoss: true")
	asked := p.Now()
	p.expect(func(f failure) bool {
		refused := f.kind == string(runs.RollbackRefused) && f.stackID == stackID && f.at.After(asked) && p.requested[f.logicalID]
		return refused && (f.says("no deployment that passed before this one") || protected && f.says("could lose data"))
	})
	run, err := operatorOf(p.World).RollBack(p.t.Context(), plan.name)
	if err != nil {
		p.trace("the rollback of %s did not start: %v", plan.name, err)
		return
	}
	p.note("a person asks for a rollback of %s", plan.name)
	p.expect(func(f failure) bool { return f.logicalID == run.ID && f.kind == string(runs.RolledBack) })
	p.Pass(2 * time.Minute)
	_, err = operatorOf(p.World).Decide(p.t.Context(), run, p.chance(85), api.Decision{Action: runs.ConfirmAction})
	p.trace("the answer to the rollback gives the error %v", err)
}
