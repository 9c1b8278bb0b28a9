package api_test

import (
	"encoding/json"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"stackhand"
	"stackhand/internal/api"
	"stackhand/internal/api/client"
	"stackhand/internal/cli/samples"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/sandbox/iam"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

func TestEachPolicyOpensOnlyItsOwnRoutes(t *testing.T) {
	w := newWorld(t)
	w.Apply("shop", partners, nil)
	for policy, methods := range map[string]string{"": "", reader: "GET", writer: "PUT", operator: "GET POST PUT"} {
		for _, route := range api.Routes() {
			w.Pass(2 * second)
			method, _, _ := strings.Cut(route.Pattern, " ")
			want := map[string]int{"GET": 200, "PUT": 200, "POST": 404}[method]
			switch route.Pattern {
			case "POST /v1/stacks/{stack}/runs", "POST /v1/stacks/{stack}/rollback":
				want = 409 // the stack has no actions
			case "GET /v1/stacks/{stack}/runs/{run}":
				want = 404
			}
			if !strings.Contains(methods, method) || policy == writer && strings.Contains(route.Pattern, "/claims/") {
				want = 403
				w.tolerateDenial(policy, instance(route.Pattern))
			}
			w.expect(policy, instance(route.Pattern), validBody(route.Pattern), want)
		}
	}
	w.tolerateDenial(reader, "POST /v1/operations/op-1/cancel")
	_, err := w.as(reader).Cancel(t.Context(), "op-1", "")
	fails(t, err, "may not POST", "stackhand-OperatorPolicy")
}

func TestEachPolicyIsEnoughToFindTheInstall(t *testing.T) {
	w := newWorld(t)
	for name, value := range map[string]string{
		"AWS_CONFIG_FILE": t.TempDir() + "/none", "AWS_SHARED_CREDENTIALS_FILE": t.TempDir() + "/none", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_SECRET_ACCESS_KEY": "sandbox", "AWS_PROFILE": "", "AWS_ENDPOINT_URL": "", "AWS_CA_BUNDLE": "", "AWS_MAX_ATTEMPTS": "1",
	} {
		t.Setenv(name, value)
	}
	options := client.Options{Name: "stackhand", Region: w.Region, Clock: w.Sim, HTTP: w.Account}
	for _, policy := range []string{reader, operator, writer} {
		t.Setenv("AWS_ACCESS_KEY_ID", w.key(policy))
		found, err := client.Connect(t.Context(), options)
		must(t, err)
		equal(t, "the URL", w.CloudFormation.Export("stackhand-ApiUrl"), found.URL)
	}
	w.Inject("ssm:GetParameter", cloud.Deny, 1)
	_, err := client.Connect(t.Context(), options)
	fails(t, err, "/stackhand/ApiUrl", "stackhand-ReaderPolicy")
}

func TestTheFunctionRefusesWhatIAMHasNotVouchedFor(t *testing.T) {
	w := newWorld(t)
	run, err := w.Lambda.Invoke("", "stackhand-api", []byte(`{"rawPath": "/v1/locks", "requestContext": {"http": {"method": "GET"}}}`))
	must(t, err)
	suitetest.Contains(t, string(run.Result), `"statusCode":403`)
	run, err = w.Lambda.Invoke("", "stackhand-api", []byte(`{"httpMethod": "GET"}`))
	must(t, err)
	suitetest.Contains(t, string(run.Result), "payload format 2.0")
}

func TestBadRequestsAreRefusedByCause(t *testing.T) {
	w := newWorld(t)
	const put = "PUT /v1/ipsets/partners/owners/hourly"
	w.expect(operator, put, `{"addresses": "192.0.2.1"}`, 400, "addresses cannot be a JSON string")
	w.expect(operator, put, `{"Adresses": []}`, 400, "Adresses")
	w.expect(operator, put, `["192.0.2.1"]`, 400, "must be a JSON object")
	w.expect(operator, put, `{"addresses": [`, 400, "not valid")
	w.expect(operator, put, `{} {}`, 400, "goes on after")
	w.expect(operator, put, strings.Repeat(" ", 1<<20+1), 413, "1 MB")
	w.expect(operator, "POST /v1/stacks/shop/runs/1/approve", "", 400, "action must name")
	w.expect(reader, "GET /v1/stacks/shop/deployment", "", 404, "there is no stack shop")
	w.expect(reader, "GET /v1/stacks/shop/deployment?stackId="+w.ARN("cloudformation", "stack/shop/1"), "", 404, "there is no stack arn:")
	w.expect(reader, "GET /v1/stacks/shop/runs?stackId="+w.Install.ID, "", 400, "not the ARN of a stack named")
	w.expect(reader, "GET /v1/stacks/a%3Fb/runs", "", 400, "a path holds only")
	w.expect(reader, "GET /v1/later", "", 404, "NoSuchRoute")
}

func TestAnOutageIsToldFromAFault(t *testing.T) {
	w := newWorld(t)
	for fault, want := range map[cloud.Fault]struct {
		status int
		phrase string
	}{cloud.Throttle: {503, "Busy"}, cloud.Hang: {503, "did not answer in time"}, cloud.Deny: {500, "PermissionsBoundary"}} {
		restore := w.Inject("dynamodb:Query", fault, cloud.Always)
		w.expect(reader, "GET /v1/locks", "", want.status, want.phrase)
		restore()
	}
}

func TestNoAnswerHoldsASignedURLOrAParameter(t *testing.T) {
	w := newWorld(t)
	w.ECS.Script = func(*ecs.Task) ecs.Run {
		return ecs.Run{Duration: time.Minute, ExitCode: 1, Output: []string{
			"GET https://b.s3.amazonaws.com/dump?X-Amz-Date=1&X-Amz-Signature=hunter2 failed",
			`{"url":"/json?a=1\u0026sig=hunter2"}`, "/xml?a=1&amp;sig=hunter2", "/escaped%3Fa%3D1%26sig%3Dhunter2", "postgres://app:hunter2@db/shop",
		}}
	}
	w.Apply("shop", migrating, nil)
	w.Pass(time.Minute)
	stack := w.Start("shop", migrating+migrate+`
  After:
    Type: Custom::PostDeployActions
    Properties:
      ServiceToken: !ImportValue stackhand-ActionsToken
      OnFailure: Report
      Actions: [{Name: load, Task: {Cluster: !Ref Cluster, TaskDefinition: !Ref Task, Subnets: [subnet-1], Environment: {KEY: !Ref Secret}}}]
`, nil)
	failing := w.ECS.Script
	w.ECS.Script = func(*ecs.Task) ecs.Run {
		w.ECS.Script = failing
		return ecs.Run{Duration: time.Minute}
	}
	var all strings.Builder
	for range 12 {
		w.Pass(30 * second)
		for _, route := range api.Routes() {
			if route.Request == nil {
				_, _, response := w.send(reader, instance(route.Pattern), "")
				all.WriteString(response)
				if !json.Valid([]byte(response)) {
					t.Errorf("%s answered %s", route.Pattern, response)
				}
			}
		}
	}
	w.Finish(stack, "UPDATE_COMPLETE")
	suitetest.Contains(t, all.String(), `"operationId"`, `"targetId"`, `"Applied"`, "/dump?REDACTED failed", "/json?", "/xml?", "/escaped%3F", "postgres://app:REDACTED@db/shop")
	for _, secret := range []string{"hunter2", "Signature", "custom-resource-response"} {
		if strings.Contains(all.String(), secret) {
			t.Errorf("an answer holds %s", secret)
		}
	}
	w.Tolerate(suitetest.Exposed, "X-Amz-Signature=hunter2") // the task's own log has the URL
}

func TestEverySampleEventIsAnsweredWith200(t *testing.T) {
	w := newWorld(t)
	w.Tolerate(suitetest.Stuck, "sample-", "_IN_PROGRESS") // the samples' stacks are held mid-operation
	must(t, samples.Seed(w.Suite))
	files, _ := fs.Glob(stackhand.Files, "events/api/*.json")
	for _, file := range files {
		event, _ := stackhand.Files.ReadFile(file)
		run, err := w.Lambda.Invoke("", "stackhand-api", event)
		must(t, err)
		suitetest.Contains(t, string(run.Result), `"statusCode":200`)
	}
	equal(t, "events", 5, len(files))
}

func TestTheDeployerPolicyInvokesEveryTokenAndTheMacroAndNothingElse(t *testing.T) {
	w := newWorld(t, suite.Options{Parameters: suitetest.Params{"GuardMode": "Warn"}})
	wanted := []string{w.Function("transform").ARN}
	for name, value := range w.Install.Outputs {
		if strings.HasSuffix(name, "Token") {
			wanted = append(wanted, value)
		}
	}
	deployer := iam.NameOf(w.CloudFormation.Export("stackhand-DeployerPolicy"))
	for _, f := range w.Lambda.Functions {
		if !slices.Contains(wanted, f.ARN) {
			w.Tolerate(suitetest.Denied, "DeployerPolicy: lambda:InvokeFunction on "+f.ARN)
		}
		err := w.Authorize(deployer, "lambda:InvokeFunction", f.ARN, nil)
		if (err == nil) != slices.Contains(wanted, f.ARN) {
			t.Errorf("invoking %s gives the error %v", f.Name, err)
		}
	}
}
