package faults_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"stackhand/internal/platform/digest"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite/suitetest"
)

// handlerEvent is what a user's handler is given.
type handlerEvent struct {
	RequestType, RequestID, StackID, LogicalResourceID, PhysicalResourceID string
	ResourceProperties                                                     struct{ Name, Size string }
	Stackhand                                                              struct{ Phase, OperationID string }
	// ReadyAt is a field of OnEvent's own, and State counts the calls of IsComplete.
	ReadyAt time.Time
	State   int
}

func handle(code func(handlerEvent) (string, error)) lambda.Handler {
	return func(_ context.Context, payload []byte) ([]byte, error) {
		var e handlerEvent
		if err := json.Unmarshal(payload, &e); err != nil {
			return nil, err
		}
		result, err := code(e)
		return []byte(result), err
	}
}

var errIndex = &lambda.FunctionError{Type: "IndexError", Message: "the search service refused"}

// liveHandler takes a resource through a failed Update and a replacement that is rolled back.
func liveHandler(t *testing.T, w *suitetest.World) {
	const body = `
Parameters: {Name: {Type: String}, Size: {Type: String}}
Outputs: {Id: {Value: !Ref Index}, Size: {Value: !GetAtt Index.Size}}
Resources:
  OnEvent: {Type: AWS::Lambda::Function, Properties: {Timeout: 60}}
  IsComplete: {Type: AWS::Lambda::Function}
  Index:
    Type: Custom::Index
    Properties:
      ServiceToken: !ImportValue stackhand-HandlerToken
      Stackhand: {OnEvent: !GetAtt OnEvent.Arn, IsComplete: !GetAtt IsComplete.Arn}
      Name: !Ref Name
      Size: !Ref Size
  After: {Type: AWS::S3::Bucket, DependsOn: Index, Properties: {Version: !Ref Name}}
`
	var calls []string
	w.UserCode["OnEvent"] = handle(func(e handlerEvent) (string, error) {
		p := e.ResourceProperties
		calls = append(calls, strings.Join([]string{e.RequestType, e.PhysicalResourceID, p.Name + p.Size, e.Stackhand.Phase}, " "))
		if p.Size == "0" {
			return "", errIndex
		}
		return fmt.Sprintf(`{"PhysicalResourceId": %q, "Data": {"Size": %q}}`, p.Name, p.Size), nil
	})
	w.UserCode["IsComplete"] = handle(func(e handlerEvent) (string, error) {
		return fmt.Sprintf(`{"IsComplete": %t, "State": 1}`, e.State == 1 || e.RequestType != "Create"), nil
	})
	stack := w.Apply("search", body, suitetest.Params{"Name": "a", "Size": "1"})
	w.RollsBack("search", body, suitetest.Params{"Name": "a", "Size": "0"}, errIndex.Message)
	w.Break("After", 0)
	w.RollsBack("search", body, suitetest.Params{"Name": "b", "Size": "2"})
	same(t, "the outputs", map[string]string{"Id": "a", "Size": "1"}, stack.Outputs)
	w.Settle(time.Hour)
	w.Destroy(stack)
	same(t, "the calls of OnEvent", []string{
		"Create  a1 forward", "Update a a0 forward", "Update a a1 rollback", "Update a b2 forward", "Delete b b2 rollback", "Delete a a1 teardown",
	}, calls)
}

// indexKey is a NoEcho attribute of every index.
const indexKey = "tr0ub4dor-and-three"

var (
	indexReplaced     = rarePath("a handler replaced its resource")
	handlerRolledBack = rarePath("a handler was called in a rollback")
	handlerHandedOver = rarePath("a handler's work needed its continuation")
	handlerResultLost = promiseLimit("What a handler made gets no Delete if the result of `OnEvent` is lost")
	handlerDeleted    = promiseLimit("A handler's Delete that a rollback went on without is not done if the function is deleted first")
)

// searchIndexes gives stacks an index in a service that only their own handlers know.
type searchIndexes struct {
	*simulation
	// idsRecur makes an id of the index's name. Otherwise no id is used twice.
	idsRecur bool
	// chained gives the resources a continuation, and some of their work over 45 minutes.
	chained bool
	live    map[string]*searchIndex
	// running holds the resources for which OnEvent is running, by their physical id.
	running map[string]bool
	// called holds the operations for which OnEvent has been called.
	called map[string]bool
}

type searchIndex struct {
	stackID, name, size string
	// madeBy is the operation that made it.
	madeBy  string
	written time.Time
	// deleteRefused is true if its latest Delete raised an error.
	deleteRefused bool
	// overwritten is true if a replacement was given the id of this index, and no rollback has written it since.
	overwritten bool
}

// rolledBackUntold reports whether CloudFormation has gone back to an index that the handler overwrote. It takes the old
// id for untouched, so it sends no request.
func (index *searchIndex) rolledBackUntold(stack *suitetest.Stack) bool {
	return index.overwritten && slices.ContainsFunc(stack.Events, func(e cloudformation.Event) bool {
		return e.PhysicalID == stack.ID && e.Status == "UPDATE_ROLLBACK_COMPLETE" && !e.Time.Before(index.written)
	})
}

func newSearchIndexes(s *simulation) part {
	p := searchIndexes{
		simulation: s, idsRecur: s.chance(50), chained: s.chance(15),
		live: map[string]*searchIndex{}, running: map[string]bool{}, called: map[string]bool{},
	}
	s.UserCode["OnEvent"] = handle(p.onEvent)
	s.UserCode["IsComplete"] = handle(p.isComplete)
	s.expect(func(f failure) bool { return f.says(errIndex.Message) })
	s.excuse(handlerResultLost, func(f failure) bool {
		return f.says("OnEvent") && (f.says("is unknown") || f.says("was lost")) && p.mayHaveLostAResult(f)
	})
	s.excuse(handlerDeleted, p.lostItsFunction)
	return p
}

// mayHaveLostAResult reports whether, since the failure's request was sent, a call has failed in Lambda or something can
// have ended its execution.
func (p searchIndexes) mayHaveLostAResult(f failure) bool {
	during := func(at time.Time) bool { return !at.Before(f.began) && !at.After(f.at) }
	return slices.ContainsFunc(slices.Concat(p.lostCalls, p.aborts), during) ||
		p.wasDown(f.began, f.at, "lambda", cloud.LambdaQuota, cloud.StateTransitions)
}

// lostItsFunction reports whether the failure names a function that really was deleted, after a rollback went on without it.
func (p searchIndexes) lostItsFunction(f failure) bool {
	name := goneFunction.FindStringSubmatch(f.reason)
	return name != nil && p.Lambda.Functions[name[1]] == nil && p.rollbackUnfinished(f.stackID, f.logicalID, time.Time{})
}

var goneFunction = regexp.MustCompile(`([\w-]+), does not exist any more`)

func (p searchIndexes) onEvent(e handlerEvent) (string, error) {
	operation := e.Stackhand.OperationID
	p.trace("OnEvent gets %+v", e)
	if p.called[operation] || p.called[e.RequestID+e.RequestType+e.PhysicalResourceID] {
		p.t.Errorf("OnEvent was called again with %+v", e)
	}
	p.called[operation] = true
	p.called[e.RequestID+e.RequestType+e.PhysicalResourceID] = true
	p.tookIf(e.Stackhand.Phase == "rollback", handlerRolledBack)
	id := e.PhysicalResourceID
	if id != "" && p.running[id] {
		p.t.Errorf("OnEvent was still running for %s when it got %+v", id, e)
	}
	p.running[id] = true
	p.Pass(p.within(pick(p.simulation, time.Second, 5*time.Second, 50*time.Second)))
	delete(p.running, id)

	wanted := e.ResourceProperties
	index := p.live[id]
	if p.chance(6) {
		if index != nil {
			index.deleteRefused = e.RequestType == "Delete"
		}
		return "", errIndex
	}
	switch {
	case e.RequestType == "Delete":
		delete(p.live, id)
	case index != nil && index.name == wanted.Name:
		index.size = wanted.Size
		index.written = p.Now()
		index.overwritten = index.overwritten && e.Stackhand.Phase == "forward"
	default:
		p.tookIf(index != nil, indexReplaced)
		id = operation
		if p.idsRecur {
			id = digest.Short(e.StackID, e.LogicalResourceID) + "-" + wanted.Name
		}
		overwritten := p.live[id] != nil && e.RequestType == "Update" && e.Stackhand.Phase == "forward"
		p.live[id] = &searchIndex{stackID: e.StackID, name: wanted.Name, size: wanted.Size, madeBy: operation, written: p.Now(), overwritten: overwritten}
	}
	readyAt := p.Now().Add(p.within(pick(p.simulation, time.Second, 30*time.Second)))
	if p.chained && e.RequestType != "Delete" && e.Stackhand.Phase == "forward" && p.chance(30) {
		p.took(handlerHandedOver)
		readyAt = p.Now().Add(46 * time.Minute)
	}
	return fmt.Sprintf(`{"PhysicalResourceId": %q, "ReadyAt": %q, "NoEcho": true, "Data": {"Size": %q, "Key": %q}}`,
		id, readyAt.Format(time.RFC3339), wanted.Size, indexKey), nil
}

// isComplete sometimes raises an error once, and for one request in sixteen every time.
func (p searchIndexes) isComplete(e handlerEvent) (string, error) {
	if p.chance(5) || strings.HasSuffix(e.Stackhand.OperationID, "0") {
		return "", errIndex
	}
	return fmt.Sprintf(`{"IsComplete": %t, "State": %d}`, p.Now().After(e.ReadyAt), e.State+1), nil
}

func (p searchIndexes) draw(string) (string, func(*suitetest.Stack)) {
	logicalID := pick(p.simulation, "Index", "Index", "Index", "IndexAnew")
	name := pick(p.simulation, "a", "a", "b", "c")
	size := pick(p.simulation, "1", "2", "3")
	waiting := pick(p.simulation, "", "IsComplete: !Ref IsComplete", "IsComplete: !Ref IsComplete, IntervalSeconds: 10")
	// The attributes are read from the end of the chain.
	last := logicalID
	link := ""
	if p.chained {
		waiting = "IsComplete: !Ref IsComplete, IntervalSeconds: 120, TimeoutSeconds: 5400"
		// If GetTemplate lags, a chain that an update adds is refused. So the resource keeps its logical id.
		logicalID = "Index"
		last = "IndexReady"
		link = fmt.Sprintf(`  %s:
    Type: Custom::Continuation
    Properties: {ServiceToken: !ImportValue stackhand-HandlerToken, After: !GetAtt %s.Continuation, Last: true}
`, last, logicalID)
	}
	resources := fmt.Sprintf(`
  OnEvent: {Type: AWS::Lambda::Function, Properties: {Timeout: 60}}
  IsComplete: {Type: AWS::Lambda::Function}
  %s:
    Type: Custom::Index
    Properties:
      ServiceToken: !ImportValue stackhand-HandlerToken
      Stackhand: {OnEvent: !GetAtt OnEvent.Arn, %s}
      Name: %s
      Size: %s
`, logicalID, waiting, name, size)
	return resources + link, func(stack *suitetest.Stack) {
		resource := stack.Resource(logicalID)
		index := p.live[resource.PhysicalID]
		if index == nil {
			p.t.Errorf("stack %s stands on index %s, which does not exist", stack.Name, resource.PhysicalID)
			return
		}
		attributes := stack.Resource(last).Attributes
		asWritten := index.name == name && index.size == size && attributes["Size"] == size
		switch {
		case asWritten || p.rollbackUnfinished(stack.ID, logicalID, index.written):
		case index.rolledBackUntold(stack) || p.keepsFailedChange(stack, logicalID):
			p.took(changeNotReversed)
		default:
			p.t.Errorf("stack %s stands on %s%s, and has %+v with the attributes %v", stack.Name, name, size, index, attributes)
		}
	}
}

// rollbackUnfinished reports whether a rollback has gone on without the resource since then.
func (p searchIndexes) rollbackUnfinished(stackID, logicalID string, since time.Time) bool {
	return slices.ContainsFunc(p.alarms(), func(f failure) bool {
		return f.kind == "RollbackUnfinished" && f.stackID == stackID && f.logicalID == logicalID && !f.at.Before(since)
	})
}

// reportedLeft reports whether an alarm has said that the index may be left. Each alarm needs a cause of its own.
func (p searchIndexes) reportedLeft(id string, index *searchIndex) bool {
	return slices.ContainsFunc(p.Logs.All(), func(line string) bool {
		said := failure{reason: line}
		return said.says(`"_aws"`) &&
			(said.says(index.madeBy, "gets no Delete") || said.says(id, "may still exist") || said.says(id, "was left behind"))
	})
}

func (p searchIndexes) verify() {
	if i := slices.IndexFunc(p.Logs.All(), func(line string) bool { return strings.Contains(line, indexKey) }); i >= 0 {
		p.t.Errorf("a NoEcho attribute is in %s", p.Logs.All()[i])
	}
	if p.deleteWithheld() {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(p.live)) {
		index := p.live[id]
		if !index.deleteRefused && !p.reportedLeft(id, index) {
			p.t.Errorf("index %s is left: %+v", id, index)
		}
	}
}
