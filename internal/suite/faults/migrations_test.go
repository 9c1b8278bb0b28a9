package faults_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"stackhand/internal/engine/stack"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/codebuild"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/suite/suitetest"
)

// migrations gives stacks a migration of one shared database.
type migrations struct {
	*simulation
	// cluster is the place where its work runs, and is also its Target.
	cluster string
}

// longCluster runs the migrations that may outlast one request.
const longCluster = "long"

const undoneForRevert = " was undone for a revert, which then failed"

var (
	revertFailedAfterUndo = promiseLimit("A migration stays undone if the revert that undid it then fails")
	migrationUndone       = rarePath("a migration's Undo ran")
	handedOver            = rarePath("a migration handed over to a continuation")
	migrationRetried      = rarePath("a migration was retried")
	migratedByBuild       = rarePath("a build ran a migration")
)

func newMigrations(s *simulation) part {
	return migrationsOn(s, "shared")
}

func migrationsOn(s *simulation, cluster string) migrations {
	s.ECS.AddCluster(cluster)
	s.excuse(revertFailedAfterUndo, func(f failure) bool {
		return f.kind == "RollbackUnfinished" && f.says(undoneForRevert) && s.revertFailed(f)
	})
	return migrations{s, cluster}
}

// revertFailed reports whether CloudFormation had begun to roll back a revert of the failure's stack by then.
func (s *simulation) revertFailed(f failure) bool {
	failed, err := s.CloudFormation.Find(f.stackID)
	return err == nil && slices.ContainsFunc(failed.Root().Events, func(e cloudformation.Event) bool {
		return e.Status == "UPDATE_ROLLBACK_IN_PROGRESS" && strings.HasPrefix(e.Token, stack.RevertPrefix) && !e.Time.After(f.at)
	})
}

func (m migrations) draw(string) (string, func(*suitetest.Stack)) {
	id := pick(m.simulation, "Migrate", "Migrate", "Migrate", "Renamed")
	return m.drawMigration(id, "Task", "")
}

func (m migrations) drawMigration(id, taskID, property string) (string, func(*suitetest.Stack)) {
	hash := pick(m.simulation, "a", "b", "c")
	resources := fmt.Sprintf(`
  %[1]s:
    Type: Custom::Migration
    Properties:
      ServiceToken: !ImportValue stackhand-MigrationToken
      ContentHash: %[2]s
      Name: schema
      Target: %[3]s
      Retries: %[7]d
      %[4]s
      Undo: {Command: [undo]}
      Task: {Cluster: %[3]s, TaskDefinition: !Ref %[5]s, Command: [up], Environment: {STACK: !Ref AWS::StackId, RETRIES: '%[7]d', PASSWORD: !Ref Secret}}
  %[5]s: {Type: AWS::ECS::TaskDefinition, Properties: {Memory: %[6]d, ContainerDefinitions: [{Name: app, Image: %[2]s}]}}
`, id, hash, m.cluster, property, taskID, pick(m.simulation, 512, 1024), m.drawRetries())
	return resources, m.isApplied(hash)
}

func (s *simulation) drawRetries() int { return pick(s, 0, 0, 1, 2) }

func (m migrations) isApplied(hash string) func(*suitetest.Stack) {
	return func(stack *suitetest.Stack) {
		if m.replay()[stack.ID+hash] == notApplied && !m.undoneInVain(stack, hash) {
			m.t.Errorf("stack %s stands on hash %s, which is not applied", stack.Name, hash)
		}
	}
}

// undoneInVain reports whether an alarm has said that the hash was undone for a revert that then failed.
func (m migrations) undoneInVain(stack *suitetest.Stack, hash string) bool {
	return slices.ContainsFunc(m.alarms(), func(f failure) bool {
		_, others, _ := strings.Cut(f.reason, "and so was ")
		others, _, _ = strings.Cut(others, ";")
		named := f.says("migration "+hash+undoneForRevert) || slices.Contains(strings.Split(others, ", "), hash)
		return f.stackID == stack.ID && f.says(undoneForRevert) && named
	})
}

// buildMigrations runs its migrations in CodeBuild.
type buildMigrations struct{ migrations }

func newBuildMigrations(s *simulation) part {
	return buildMigrations{migrationsOn(s, "builds")}
}

func (m buildMigrations) draw(string) (string, func(*suitetest.Stack)) {
	hash := pick(m.simulation, "a", "b", "c")
	return fmt.Sprintf(`
  %[1]s:
    Type: Custom::Migration
    Properties:
      ServiceToken: !ImportValue stackhand-MigrationToken
      ContentHash: %[2]s
      Name: seeds
      Target: %[3]s
      Retries: %[4]d
      Undo: {Environment: {COMMAND: undo}}
      Build:
        ProjectName: !Ref SeedProject
        Environment: {PLACE: %[3]s, COMMAND: up, STACK: !Ref AWS::StackId, RETRIES: '%[4]d', PASSWORD: !Ref Secret}
  SeedProject: {Type: AWS::CodeBuild::Project, Properties: {Source: {Type: S3, Location: %[2]s}}}
`, pick(m.simulation, "Seed", "Seed", "Seed", "Reseed"), hash, m.cluster, m.drawRetries()), m.isApplied(hash)
}

// longMigrations gives the first stack a migration with a continuation.
type longMigrations struct{ migrations }

func newLongMigrations(s *simulation) part {
	return longMigrations{migrationsOn(s, longCluster)}
}

func (m longMigrations) draw(name string) (string, func(*suitetest.Stack)) {
	if name != stackNames[0] {
		return "", func(*suitetest.Stack) {}
	}
	resources, holds := m.drawMigration("Backfill", "BackfillTask", "TimeoutSeconds: 5400")
	return resources + `  Backfilled:
    Type: Custom::Continuation
    Properties: {ServiceToken: !ImportValue stackhand-MigrationToken, After: !GetAtt Backfill.Continuation, Last: true}
`, holds
}

// hashState is what the tasks have done to one stack's hash.
type hashState int

const (
	notApplied hashState = iota
	applied
	// inDoubt follows a task whose result Stackhand may have missed.
	inDoubt
)

// replay goes through the work, and reports any that should not have run. The keys are a stack's id and a hash.
func (m migrations) replay() map[string]hashState {
	states := map[string]hashState{}
	var busyUntil time.Time
	for _, w := range m.worksIn(m.cluster) {
		hash := w.environment["STACKHAND_CONTENT_HASH"]
		key := w.environment["STACK"] + hash
		result := applied
		if w.command == "undo" {
			result = notApplied
			m.took(migrationUndone)
		} else {
			m.checkRetry(w)
		}
		if w.started.Before(busyUntil) {
			m.t.Errorf("migrations overlapped at %s", w.started)
		}
		if states[key] == result || w.code != hash {
			m.t.Errorf("%s of %s ran at %s on code %s, though its work was done", w.command, hash, w.started, w.code)
		}
		busyUntil = w.ended
		m.tookIf(w.task == nil, migratedByBuild)
		m.tookIf(w.ended.Sub(w.started) > 45*time.Minute, handedOver)
		switch {
		case w.task != nil && m.resultWasLost(w.task):
			states[key] = inDoubt
		case w.passed:
			states[key] = result
		}
	}
	return states
}

// retryNumber finds, in an idempotency token, how many runs its operation made before.
var retryNumber = regexp.MustCompile(`-r(\d+)-\d+$`)

func (m migrations) checkRetry(w work) {
	match := retryNumber.FindStringSubmatch(w.token)
	if match == nil {
		return
	}
	m.took(migrationRetried)
	number, _ := strconv.Atoi(match[1])
	if allowed, _ := strconv.Atoi(w.environment["RETRIES"]); number > allowed {
		m.t.Errorf("retry %d ran at %s, with Retries %d", number, w.started, allowed)
	}
}

func (m migrations) resultWasLost(task *ecs.Task) bool {
	return m.mayBeForgotten(task) &&
		slices.ContainsFunc(m.Logs.All(), func(line string) bool { return strings.Contains(line, "ECS no longer shows task "+task.ID) })
}

func (m migrations) verify() { m.replay() }

// liveBuildMigration takes a build through a retry, a failure and an Undo.
func liveBuildMigration(t *testing.T, w *suitetest.World) {
	const body = `
Parameters: {Hash: {Type: String}}
Resources:
  Project: {Type: AWS::CodeBuild::Project, Properties: {Source: {Type: S3, Location: !Ref Hash}}}
  Migrate:
    Type: Custom::Migration
    Properties:
      ServiceToken: !ImportValue stackhand-MigrationToken
      ContentHash: !Ref Hash
      Retries: 1
      Build: {ProjectName: !Ref Project, Environment: {DIRECTION: up}}
      Undo: {Environment: {DIRECTION: down}}
  After: {Type: AWS::S3::Bucket, DependsOn: Migrate, Properties: {Version: !Ref Hash}}
`
	w.CodeBuild.Script = func(b *codebuild.Build) codebuild.Run {
		if len(w.CodeBuild.Builds) == 1 || b.Source.Location == "broken" {
			return codebuild.Run{Duration: time.Second, ExitCode: 1}
		}
		return codebuild.Run{Duration: time.Second}
	}
	stack := w.Apply("shop", body, suitetest.Params{"Hash": "a"})
	w.RollsBack("shop", body, suitetest.Params{"Hash": "broken"}, "failed 2 times")
	w.Break("After", 0)
	w.RollsBack("shop", body, suitetest.Params{"Hash": "b"})
	w.Destroy(stack)
	var ran []string
	for _, b := range w.CodeBuild.Builds {
		ran = append(ran, b.Environment["DIRECTION"]+" "+b.Source.Location)
	}
	same(t, "builds", []string{"up a", "up a", "up broken", "up broken", "up b", "down b"}, ran)
}

// liveContinuation shortens the head's ServiceTimeout, so that it hands over after seven and a half minutes.
func liveContinuation(t *testing.T, w *suitetest.World) {
	body := strings.Replace(suitetest.Example(t, "continuation/template.yaml"), "TimeoutSeconds: 7200", "TimeoutSeconds: 3700\n      ServiceTimeout: 600", 1)
	w.ECS.Script = func(*ecs.Task) ecs.Run { return ecs.Run{Duration: 11 * time.Minute} }
	stack := w.Apply("shop", body, suitetest.Params{"Image": "one", "MigrationsHash": "a", "Subnets": "subnet-1"})
	same(t, "the output", "a", stack.Outputs["SchemaVersion"])
	w.Destroy(stack)
	same(t, "tasks", 1, len(w.ECS.Tasks))
}
