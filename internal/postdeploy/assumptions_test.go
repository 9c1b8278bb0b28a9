package postdeploy_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/iam"
	"stackhand/internal/suite/suitetest"
)

const undoableMigration = `  Migrate:
    Type: Custom::Migration
    Properties:
      ServiceToken: !ImportValue stackhand-MigrationToken
      ContentHash: !Ref Release
      Task: {Cluster: !Ref Cluster, TaskDefinition: !Ref Job, Command: [up]}
      Undo: {Command: [down]}
`

func TestEachDeploymentGetsOneRunAndARevertNoneUnderEitherAnswer(t *testing.T) {
	for _, name := range []string{
		"last-updated-time-moves", "cleanup-moves-last-updated-time", "change-set-id-late", "notifications-are-json", "stack-reads-lag",
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, rollback, smoke)
			if err := a.Switches.Set(name, true); err != nil {
				t.Fatal(err)
			}
			a.resources = undoableMigration
			for _, release := range [][2]string{{"1", "1"}, {"bad", "1"}, {"2", "2"}} {
				a.deploy(release[0])
				a.Pass(15 * time.Minute)
				equal(t, "live after "+release[0], a.live(), release[1])
			}
			equal(t, "verdicts", a.verdicts(), "SUCCEEDED ROLLED_BACK SUCCEEDED")
			equal(t, "tasks", a.commands(), "app:1 up, app:bad up, app:bad down, app:2 up")
		})
	}
}

func TestALargeTemplateIsNotRevertedIfTheServiceRoleHasToReadIt(t *testing.T) {
	a := newApp(t, rollback, smoke)
	a.Switches.TemplateURLReadByServiceRole = true
	a.Tolerate(suitetest.Denied, "Deployer: s3:GetObject on "+a.Install.Resource("Snapshots").Attributes["Arn"], "/template")
	a.IAM.Roles["deployer"] = &iam.Role{LogicalID: "Deployer", Used: map[string]bool{}, Statements: []iam.Statement{
		{Effect: "Allow", Action: cloud.Strings{"*"}, Resource: cloud.Strings{"*"}},
		{Effect: "Deny", Action: cloud.Strings{"s3:*"}, Resource: cloud.Strings{"*"}},
	}}
	a.resources = "# " + strings.Repeat("x", 52000) + "\n"
	a.good("1")
	a.deploy("bad")
	a.expect(runs.RollbackFailed, "the stack was not reverted", "template-url-read-by-service-role")
	a.ExpectAlarm("RevertFailed", "S3 error")
	equal(t, "status", a.stack.Status, "UPDATE_COMPLETE")
}

func TestAStackWithANestedOneIsNotRevertedIfTheCallerHasToReadItsTemplate(t *testing.T) {
	a := newApp(t, rollback, smoke)
	a.Switches.NestedTemplatesReadByCaller = true
	a.Tolerate(suitetest.Denied, "ActionsRole", "s3:GetObject")
	a.resources = a.child("one", "")
	a.good("1")
	a.resources = a.child("two", "  Worker: {Type: AWS::Lambda::Function}\n")
	a.deploy("bad")
	a.expect(runs.RollbackFailed, "the revert did not complete", "nested-templates-read-by-caller")
	a.ExpectAlarm("RevertFailed", "the revert did not complete")
	equal(t, "status", a.stack.Status, "UPDATE_ROLLBACK_COMPLETE")
}

// docs/assumptions.md lists this among what Stackhand cannot survive: nothing else tells a mangled ? from a real one.
func TestMangledTextIsRestoredWithAWarningIfAChangeSetMissesIt(t *testing.T) {
	a := newApp(t, rollback, smoke)
	a.Switches.ChangeSetMissesMangledText = true
	a.resources = "  Greeter: {Type: AWS::Lambda::Function, Properties: {Description: 'caf\u00e9'}}\n"
	a.good("1")
	a.deploy("bad")
	a.expect(runs.RolledBack, `each "?" in Greeter`, "change-set-misses-mangled-text")
	equal(t, "description", a.stack.Resource("Greeter").Properties["Description"], any("caf?"))
}

func TestADeploymentGetsItsRunThoughTheNextOnesHookHidesTheStack(t *testing.T) {
	a := newApp(t, report, smoke)
	a.Switches.StackHiddenFromHook = true
	a.deliverNotifications(10 * time.Second)
	a.deploy("1")
	a.CloudFormation.Hook = func(*suitetest.Stack, string, []byte, []byte) error {
		a.Pass(20 * time.Second)
		return errors.New("refused by the test")
	}
	a.refused("2")
	a.CloudFormation.Hook = nil
	a.Pass(time.Hour)
	equal(t, "verdicts", a.verdicts(), "SUCCEEDED")
}
