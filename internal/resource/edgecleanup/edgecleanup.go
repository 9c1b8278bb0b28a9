// Package edgecleanup is Custom::EdgeFunctionCleanup: it deletes a Lambda@Edge function once its replicas are gone,
// however long after its stack that is.
package edgecleanup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/account"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudfront"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	lambdasdk "github.com/aws/aws-sdk-go-v2/service/lambda"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/clock"
	"stackhand/internal/platform/settings"
	"stackhand/internal/platform/telemetry"
	"stackhand/internal/resource/edgecleanup/spec"
	"stackhand/internal/resource/lambdaarn"
)

// EdgeDeletionOverdue is raised when a function still cannot be deleted after 14 days.
const EdgeDeletionOverdue telemetry.Metric = "EdgeDeletionOverdue"

const (
	arnAttribute = "FunctionVersionArn"
	functionType = "AWS::Lambda::Function"
	versionType  = "AWS::Lambda::Version"
	stackIDTag   = "aws:cloudformation:stack-id"
)

// New returns the edgecleanup function's handler.
func New(cfg aws.Config, s settings.Settings) lambda.Handler {
	engine := operation.New(cfg, s)
	edge := cfg.Copy()
	edge.Region = spec.EdgeRegion
	p := &provider{
		clock: s.Clock, log: s.Log, store: engine.Store, stacks: engine.Stacks, edgeStacks: stack.NewReader(edge, engine.Store),
		lambda: lambdasdk.NewFromConfig(edge), cloudFormation: cloudformation.NewFromConfig(edge), cloudFront: cloudfront.NewFromConfig(edge),
		logs: cloudwatchlogs.NewFromConfig(edge), account: account.NewFromConfig(edge),
		lookup: &lookupCheck{client: cloudformation.NewFromConfig(cfg), function: s.Getenv("AWS_LAMBDA_FUNCTION_NAME")},
	}
	engine.Serve(operation.Definition[spec.Properties, state, memory]{
		Name: spec.Type, Attributes: []string{arnAttribute}, Step: p.step,
		Identity: func(properties spec.Properties) string { return properties.FunctionVersionARN },
	})
	// A sweep has to find the version that the stack retained. Local mode has no schedule, and so no sweeps.
	if !s.Local {
		engine.BeforeUnmadeDelete = func(ctx context.Context, _, stackID string) error { return p.requestSweep(ctx, stackID) }
	}
	return handler{provider: p, engine: engine, offline: s.Offline}
}

// provider's clients all call the edge region, except store, stacks and lookup.
type provider struct {
	clock              clock.Clock
	log                *slog.Logger
	store              ledger.Store
	stacks, edgeStacks *stack.Reader
	lambda             *lambdasdk.Client
	cloudFormation     *cloudformation.Client
	cloudFront         *cloudfront.Client
	logs               *cloudwatchlogs.Client
	account            *account.Client
	lookup             *lookupCheck
}

// Operation is one request for this resource type.
type Operation = operation.Operation[spec.Properties, state, memory]

// memory is filled in once the stack has been authorized, and is all that a Delete acts on.
type memory struct {
	VersionARN string `json:"versionArn,omitempty"`
	// CodeSHA256 and CreatedBy tell the version and its function from later ones of the same name.
	CodeSHA256 string `json:"codeSha256,omitempty"`
	CreatedBy  string `json:"madeBy,omitempty"`
	// Listed says which of the two were resources of the stack's family. An update deletes only one that was, and no
	// longer is.
	Listed parts `json:"listed"`
}

// parts has one flag for the function and one for the version.
type parts struct {
	Function bool `json:"function,omitempty"`
	Version  bool `json:"version,omitempty"`
}

// job is one step's work on one version.
type job struct {
	*provider
	*Operation
	version
}

func (p *provider) step(ctx context.Context, op *Operation) (operation.Result, error) {
	if op.Stopping != "" {
		return operation.Done(nil), nil
	}
	j := job{provider: p, Operation: op}
	if op.Request == cfn.RequestDelete {
		return j.delete(ctx)
	}
	if op.StackInfo.Phase == stack.Rollback && op.Old != nil && op.Old.FunctionVersionARN != op.Props.FunctionVersionARN {
		// The Update that named the other version may never have been worked on.
		if err := j.sweepFamily(ctx, op.Old.FunctionVersionARN); err != nil {
			return operation.Result{}, err
		}
	}
	if op.Memory.VersionARN == "" || op.StackInfo.Phase != stack.Rollback {
		if err := j.authorize(ctx); err != nil {
			return operation.Result{}, err
		}
		if err := op.Save(ctx); err != nil {
			return operation.Result{}, err
		}
	}
	j.version, _ = parseVersion(op.Memory.VersionARN)
	if err := j.saveClaim(ctx); err != nil {
		return operation.Result{}, err
	}
	return operation.Done(map[string]string{arnAttribute: j.arn}), nil
}

// noSuchTargetError means that the account has no such version, so a Delete has nothing to do.
type noSuchTargetError string

func (e noSuchTargetError) Error() string { return string(e) }

// authorize checks that the stack may have the version deleted, and remembers which one it is.
func (j job) authorize(ctx context.Context) error {
	j.version, _ = parseVersion(j.Props.FunctionVersionARN)
	if home, _ := arn.Parse(j.Stack); home.AccountID != j.accountID {
		return noSuchTargetError(j.arn + " is in another account than this stack")
	}
	live, err := j.readFunction(ctx, j.version)
	if err != nil {
		return err
	}
	if live.codeSHA256 == "" {
		return noSuchTargetError(j.arn + " does not exist")
	}
	target := stack.Target{ARN: j.functionARN, Tags: func(context.Context) (map[string]string, error) { return live.tags, nil }}
	if inEdgeRegion(j.Stack) {
		// In any other region, a stack's function of the same name is a different function.
		target.Type = functionType
		target.PhysicalID = j.function
	}
	if err = j.Authorize(ctx, target); err != nil {
		return err
	}
	j.warnOfCustomLogGroup(live)
	listed, err := j.listedParts(ctx)
	if err == nil {
		j.Memory = memory{VersionARN: j.arn, CodeSHA256: live.codeSHA256, CreatedBy: live.tags[stackIDTag], Listed: listed}
	}
	return err
}

// listedParts returns what the stack's family had among its resources when it sent the request.
func (j job) listedParts(ctx context.Context) (listed parts, err error) {
	resources, err := j.Family().All(ctx)
	hasVersion := false
	for _, r := range resources {
		listed.add(j.partsOf(r))
		v, isVersion := parseVersion(r.PhysicalID)
		hasVersion = hasVersion || isVersion && v.functionARN == j.functionARN
	}
	if err != nil || listed.Version || j.Request == cfn.RequestDelete {
		return listed, err
	}
	// The list may not show the version as complete yet.
	err = j.Allow(ctx, stack.Target{Type: versionType, PhysicalID: j.arn})
	if _, notOwned := errors.AsType[*stack.NotOwnedError](err); !notOwned {
		listed.Version = err == nil
		return listed, err
	}
	if !hasVersion {
		return listed, nil
	}
	// If the stack has begun to roll back, it lists the earlier version instead of the one in the request.
	now, err := j.stacks.Describe(ctx, j.Stack)
	listed.Version = now.Phase == stack.Rollback
	return listed, err
}

func inEdgeRegion(stackID string) bool {
	parsed, _ := arn.Parse(stackID)
	return parsed.Region == spec.EdgeRegion
}

// liveFunction is the function and its version, as Lambda reports them.
type liveFunction struct {
	exists bool
	tags   map[string]string
	// codeSHA256 is empty if the version is gone.
	codeSHA256 string
	// logGroup is the version's LoggingConfig.LogGroup.
	logGroup string
}

func isNotFound(err error) bool { return awserr.Is(err, "ResourceNotFoundException") }

func (p *provider) readFunction(ctx context.Context, v version) (liveFunction, error) {
	tags, err := p.lambda.ListTags(ctx, &lambdasdk.ListTagsInput{Resource: &v.functionARN})
	if isNotFound(err) {
		return liveFunction{}, nil
	}
	if err != nil {
		return liveFunction{}, fmt.Errorf("read the tags of function %s: %w", v.function, err)
	}
	live := liveFunction{exists: true, tags: tags.Tags}
	if v.arn == "" {
		return live, nil
	}
	out, err := p.lambda.GetFunctionConfiguration(ctx, &lambdasdk.GetFunctionConfigurationInput{FunctionName: &v.arn})
	if isNotFound(err) {
		return live, nil
	}
	if err != nil {
		return liveFunction{}, fmt.Errorf("read %s: %w", v.arn, err)
	}
	live.codeSHA256 = aws.ToString(out.CodeSha256)
	if out.LoggingConfig != nil {
		live.logGroup = aws.ToString(out.LoggingConfig.LogGroup)
	}
	return live, nil
}

// matches reports whether this is still the function that was authorized, and not a new one of the same name.
// Lambda never reuses a version number, so finding the version proves it. If the version is gone, the stack's tag decides.
func (m memory) matches(live liveFunction) bool {
	createdBy := live.tags[stackIDTag]
	if live.codeSHA256 != "" {
		return live.codeSHA256 == m.CodeSHA256 && (createdBy == "" || createdBy == m.CreatedBy)
	}
	return createdBy != "" && createdBy == m.CreatedBy
}

// version is a published version of a function. In a sweep it may be a function alone, with no arn or number.
type version struct{ arn, functionARN, accountID, function, number string }

func parseVersion(s string) (version, bool) {
	parsed, ok := lambdaarn.Parse(s)
	if !ok || !parsed.IsVersion() {
		return version{}, false
	}
	return version{s, parsed.Unqualified(), parsed.AccountID, parsed.Function, parsed.Qualifier}, true
}
