package api_test

import (
	"strings"
	"testing"
	"time"

	"stackhand/internal/api"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

// askRollback returns the run once it waits for its confirmation, or has a verdict.
func (s *smokeShop) askRollback() api.Run {
	s.t.Helper()
	s.Pass(time.Minute)
	run, err := s.as(operator).RollBack(s.t.Context(), "shop")
	must(s.t, err)
	run, err = s.as(reader).AwaitRun(s.t.Context(), run, func(run api.Run) bool { return run.AwaitedApproval() != nil })
	must(s.t, err)
	return run
}

func (s *smokeShop) endRollback(run api.Run, verdict runs.Verdict, phrases ...string) {
	s.t.Helper()
	run, err := s.as(reader).AwaitRun(s.t.Context(), run, func(api.Run) bool { return false })
	must(s.t, err)
	s.Pass(time.Minute)
	suitetest.Contains(s.t, suite.DescribeRun(run.Run), append(phrases, "Verdict: "+string(verdict))...)
}

func (s *smokeShop) confirm(run api.Run) {
	s.t.Helper()
	_, err := s.as(operator).Decide(s.t.Context(), run, true, api.Decision{Action: runs.ConfirmAction})
	must(s.t, err)
}

func (s *smokeShop) releases(body string, releases ...string) {
	s.t.Helper()
	for _, release := range releases {
		s.deploy(body, release)
		s.Pass(5 * time.Minute)
	}
}

func (s *smokeShop) live() string { return s.stack.Input.Parameters["Release"] }

func TestARollbackGoesToThePreviousDeploymentThatPassedAndMakesItTheBaseline(t *testing.T) {
	s := newSmokeShop(t)
	s.releases(smokeTested, "1", "2", "3")
	_, err := s.as(operator).RunNow(t.Context(), "shop") // passing again does not make release 3 its own predecessor
	must(t, err)

	s.Pass(time.Minute)
	s.Inject("execute-api:Invoke", cloud.ResetAfter, 1)
	run := s.askRollback()
	equal(t, "the first change", runs.Change{LogicalID: "Smoke", Type: "AWS::Lambda::Function", Action: "Modify"}, run.Rollback.Changes[0])
	equal(t, "the release before the answer", "3", s.live())
	_, err = s.as(operator).RollBack(t.Context(), "shop")
	fails(t, err, "already has a rollback")
	s.confirm(run)
	s.endRollback(run, runs.RolledBack)
	equal(t, "the release", "2", s.live())
	equal(t, "smoke tests", 4, s.tests)

	s.endRollback(s.askRollback(), runs.RollbackRefused, "no deployment that passed before this one")
	s.failing = true
	s.releases(smokeTested, "4")
	equal(t, "the release after a failed deployment", "2", s.live())
	s.Destroy(s.stack)
	equal(t, "snapshots", 0, len(s.S3.Objects))
}

func TestARollbackOfAFailedDeploymentGoesToTheBaseline(t *testing.T) {
	s := newSmokeShop(t)
	reported := strings.Replace(smokeTested, "OnFailure: Rollback", "OnFailure: Report", 1)
	s.releases(reported, "1", "2")
	s.failing = true
	s.releases(reported, "3")
	for _, want := range []string{"2", "1"} {
		run := s.askRollback()
		s.confirm(run)
		s.endRollback(run, runs.RolledBack)
		equal(t, "the release", want, s.live())
	}
}

func TestARollbackIsVettedLikeAnyRevert(t *testing.T) {
	const bucket = "  Uploads: {Type: AWS::S3::Bucket}\n"
	s := newSmokeShop(t)
	s.releases(smokeTested, "1")
	s.releases(smokeTested+bucket, "2")
	s.endRollback(s.askRollback(), runs.RollbackRefused, "could lose data", "Uploads")
	equal(t, "change sets left", 0, len(s.CloudFormation.ChangeSets))
}

func TestAResourceThatHasLeftTheStackAllowsARollbackNothing(t *testing.T) {
	const retained = `  Retained:
    Type: Custom::PostDeployActions
    DeletionPolicy: Retain
    Properties:
      ServiceToken: !ImportValue stackhand-ActionsToken
      OnFailure: Rollback
      AllowDataLoss: true
      Actions: [{Name: old, Function: {FunctionName: !Ref Smoke}}]
`
	s := newSmokeShop(t)
	s.releases(smokeTested+retained, "1")
	s.releases(smokeTested, "2")
	s.releases(smokeTested+"  Uploads: {Type: AWS::S3::Bucket}\n", "3")
	s.endRollback(s.askRollback(), runs.RollbackRefused, "could lose data", "Uploads")
}

func TestARollbackThatIsNotConfirmedInTimeChangesNothing(t *testing.T) {
	s := newSmokeShop(t)
	s.releases(smokeTested, "1", "2")
	s.endRollback(s.askRollback(), runs.Superseded, "not confirmed", "nobody answered within 15m")
	equal(t, "the release", "2", s.live())

	run := s.askRollback()
	s.releases(smokeTested, "3")
	s.endRollback(run, runs.Superseded, "a newer deployment")
	equal(t, "the release", "3", s.live())
}
