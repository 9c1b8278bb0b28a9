package suite_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

// The engine under the opposite of what it assumes of requests. Each feature has its own assumptions_test.go.

const migratingStack = `
Parameters: {Release: {Type: String}}
Resources:
  Worker: {Type: AWS::Lambda::Function}
  Sibling: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref Release}}
  Migrate:
    Type: Custom::Migration
    Properties:
      ServiceToken: !ImportValue stackhand-MigrationToken
      ContentHash: !Ref Release
      Function: {FunctionName: !Ref Worker}
`

type migratingWorld struct {
	*suitetest.World
	t       *testing.T
	runs    int
	failing bool
}

func newMigratingWorld(t *testing.T, o suite.Options) *migratingWorld {
	t.Parallel()
	w := &migratingWorld{World: suitetest.New(t, o), t: t}
	w.UserCode["Worker"] = func(context.Context, []byte) ([]byte, error) {
		w.runs++
		if w.failing {
			return nil, errors.New("no such table")
		}
		return []byte("null"), nil
	}
	return w
}

func withSwitches(s cloud.Switches) suite.Options {
	return suite.Options{Options: sandbox.Options{Switches: s}}
}

func release(name string) suitetest.Params { return suitetest.Params{"Release": name} }

func (w *migratingWorld) ran(times int) {
	w.t.Helper()
	if w.runs != times {
		w.t.Errorf("the migration ran %d times, and not %d", w.runs, times)
	}
}

func TestAURLThatIsSignedEarlyStopsTheFirstCreateAndNamesTheAssumption(t *testing.T) {
	w := newMigratingWorld(t, withSwitches(cloud.Switches{ReplyURLSignedEarly: true}))
	w.RollsBack("shop", migratingStack, release("1"), "reply-url-signed-early")
	w.ran(0)
}

func TestALateRequestIsRefusedByNameIfLastUpdatedTimeMoves(t *testing.T) {
	w := newMigratingWorld(t, withSwitches(cloud.Switches{LastUpdatedTimeMoves: true}))
	w.Apply("shop", migratingStack, release("1"))
	w.Apply("shop", migratingStack, release("2"))
	w.CloudFormation.Pace = 30 * time.Second
	w.Lambda.Deliveries = func(_ *lambda.Function, payload []byte) []time.Duration {
		if strings.Contains(string(payload), `"ResourceProperties":{"ContentHash":"3"`) {
			return []time.Duration{time.Minute}
		}
		return []time.Duration{0}
	}
	w.RollsBack("shop", migratingStack, release("3"), "last-updated-time-moves")
	w.ran(2)
	w.Lambda.Deliveries = nil
	w.Apply("shop", migratingStack, release("3"))
	w.ran(3)
}

func TestARequestThatIsRepeatedExactlyGetsItsOldFailureAndRunsNothing(t *testing.T) {
	w := newMigratingWorld(t, withSwitches(cloud.Switches{RepeatedRequestKeepsURL: true}))
	w.Apply("shop", migratingStack, release("1"))
	w.failing = true
	w.RollsBack("shop", migratingStack, release("2"), "no such table")
	w.failing = false
	w.RollsBack("shop", migratingStack, release("2"), "no such table")
	w.ran(2)
	suitetest.Contains(t, strings.Join(w.Logs.All(), "\n"), "repeated-request-keeps-url")
	w.Pass(2 * time.Hour)
	w.Apply("shop", migratingStack, release("2"))
	w.ran(3)
}

func TestAReplyURLOffAWSRunsNothingAndItsAlarmSaysWhatToSet(t *testing.T) {
	w := newMigratingWorld(t, withSwitches(cloud.Switches{ReplyURLOffAWS: true}))
	w.Tolerate(suitetest.Unanswered, "of Migrate")
	w.Tolerate(suitetest.Stuck, "shop is ROLLBACK_FAILED")
	w.Finish(w.Start("shop", migratingStack, release("1")), "ROLLBACK_FAILED")
	w.ExpectAlarm("ReplyLost", "custom-resource-response.example", "ExtraReplyHosts", "reply-url-off-aws")
	w.ran(0)
}

func TestExtraReplyHostsCuresAReplyURLOffAWS(t *testing.T) {
	o := withSwitches(cloud.Switches{ReplyURLOffAWS: true})
	o.Parameters = suitetest.Params{"ExtraReplyHosts": "custom-resource-response.example"}
	w := newMigratingWorld(t, o)
	w.Destroy(w.Apply("shop", migratingStack, release("1")))
	w.ran(1)
}

func TestAGateWaitsForAConditionalResource(t *testing.T) {
	const body = `
Transform: Stackhand
Conditions: {Always: !Equals [a, a]}
Resources:
  Worker: {Type: AWS::Lambda::Function}
  Slow: {Type: AWS::SNS::Topic, Condition: Always}
  Gate:
    Type: Custom::DeployGate
    Properties:
      ServiceToken: !ImportValue stackhand-ActionsToken
      Actions: [{Name: smoke, Function: {FunctionName: !Ref Worker}}]
`
	w := newMigratingWorld(t, suite.Options{})
	w.CloudFormation.Trouble = func(_ string, r *cloud.Resource) error {
		if r.LogicalID == "Slow" {
			w.Pass(5 * time.Minute)
			w.ran(0)
		}
		return nil
	}
	w.Apply("shop", body, nil)
	w.ran(1)
}
