package faults_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/suite/suitetest"
)

// lifecycles takes each example from its creation to its deletion, through a rollback.
var lifecycles = map[string]func(*testing.T, *suitetest.World){
	"awaited-actions":    liveAwaitedActions,
	"build-migration":    liveBuildMigration,
	"concurrency":        liveConcurrency,
	"continuation":       liveContinuation,
	"drain":              liveDrain,
	"edge-cleanup":       liveEdgeCleanup,
	"handler":            liveHandler,
	"ip-set":             liveIPSet,
	"function-migration": liveFunctionMigration,
	"macro":              liveMacro,
	"migration":          liveMigration,
	"post-deploy":        livePostDeploy,
	"teardown-gate":      liveTeardown,
	"rollback-by-hand":   liveRollbackByHand,
	"deploy-gate":        liveDeployGate,
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func liveMigration(t *testing.T, w *suitetest.World) {
	body := strings.Replace(suitetest.Example(t, "migration/template.yaml"), "      Task:", "      Undo: {Command: [goose, down]}\n      Task:", 1)
	release := func(image, hash string) suitetest.Params {
		return suitetest.Params{"Image": image, "MigrationsHash": hash, "Vpc": "vpc-1", "Subnets": "subnet-1"}
	}
	w.ECS.Script = func(task *ecs.Task) ecs.Run {
		if task.Image == "broken" {
			return ecs.Run{Duration: time.Second, ExitCode: 1}
		}
		return ecs.Run{Duration: time.Second}
	}
	stack := w.Apply("shop", body, release("one", "a"))
	w.Apply("shop", body, release("two", "a"))
	w.RollsBack("shop", body, release("broken", "b"), "exited with code 1")
	w.Break("Service", 0)
	w.RollsBack("shop", body, release("three", "c"))
	w.Destroy(stack)
	var ran []string
	for _, task := range w.ECS.Tasks {
		ran = append(ran, task.Command[1]+" "+task.Image)
	}
	same(t, "tasks", []string{"up one", "up broken", "up three", "down three"}, ran)
}

func liveFunctionMigration(t *testing.T, w *suitetest.World) {
	const body = `
Parameters: {Hash: {Type: String}}
Resources:
  Migrator: {Type: AWS::Lambda::Function, Properties: {Timeout: 60}}
  Migrate:
    Type: Custom::Migration
    Properties:
      ServiceToken: !ImportValue stackhand-MigrationToken
      ContentHash: !Ref Hash
      Function: {FunctionName: !Ref Migrator, Payload: {Hash: !Ref Hash}}
`
	var ran []string
	w.UserCode["Migrator"] = func(_ context.Context, payload []byte) ([]byte, error) {
		if ran = append(ran, string(payload)); strings.Contains(string(payload), "broken") {
			return nil, errSmoke
		}
		return []byte("null"), nil
	}
	stack := w.Apply("shop", body, suitetest.Params{"Hash": "a"})
	w.RollsBack("shop", body, suitetest.Params{"Hash": "broken"}, errSmoke.Message)
	w.Destroy(stack)
	same(t, "invocations", []string{`{"Hash":"a"}`, `{"Hash":"broken"}`}, ran)
}
