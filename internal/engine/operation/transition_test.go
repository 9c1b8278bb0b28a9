package operation

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/reply"
	"stackhand/internal/engine/stack"
)

var start = time.Date(2027, time.January, 4, 9, 0, 0, 0, time.UTC)

const (
	toyID  = "stackhand-toy-00000000000000000000"
	anyURL = reply.URL("https://bucket.s3.amazonaws.com/reply")
)

func updateRequest(id string) *delivery {
	request := Request{
		RequestType: cfn.RequestUpdate, RequestID: id, ResourceType: "Custom::Toy", PhysicalResourceID: toyID,
		ResponseURL: anyURL + reply.URL(id), ResourceProperties: []byte(`{"Value": "` + id + `"}`), OldResourceProperties: []byte(`{"Value": "b"}`),
	}
	return &delivery{Request: request, identity: new(""), replyTo: []reply.URL{request.ResponseURL}, sent: start}
}

// subject is an Update in a record of its own.
type subject struct {
	record record
	ref    Ref
	info   stack.Info
	alarms []string
}

func (s *subject) on(event transition, after time.Duration) {
	op, effects, _ := event.apply(&s.record, s.ref, start.Add(after), catalog{})
	if s.ref.ID == "" {
		s.ref.ID = op.ID
	}
	for _, a := range effects.alarms {
		s.alarms = append(s.alarms, string(a.metric))
	}
}

// newSubject brings an Update to the state by way of real transitions.
func newSubject(phase stack.Phase, want state) *subject {
	s := &subject{info: stack.Info{Phase: phase, Deployment: stack.Deployment{Started: start}}}
	in := s.record.addInstance(toyID, "")
	in.Succeeded = true
	in.Data = map[string]string{"Value": "a"}
	if phase == stack.Rollback {
		in.Properties = digestOf([]byte(`{"Value": "b"}`))
		in.LastUpdate = &update{Properties: in.Properties, Deployment: s.info.Deployment, DataBefore: in.Data}
	}
	s.on(requested(updateRequest("first"), nil, time.Time{}), 0)
	resolved := stackDescribed(updateRequest("first"), s.info)
	begun := stepSaved("", &checkpoint{})
	finished := stepReturned("", nil, Done(nil))
	for _, event := range map[state][]transition{
		working:    {resolved, begun},
		background: {resolved, begun, stepReturned("", nil, Again("more").Replying(nil))},
		cleaningUp: {resolved, begun, cancelled("by a person")},
		replying:   {resolved, begun, finished},
		done:       {resolved, begun, finished, replySent([]reply.URL{anyURL + "first"})},
	}[want] {
		s.on(event, 0)
	}
	s.alarms = nil
	return s
}

// String gives the state, the reply, and the alarms.
func (s *subject) String() string {
	op := s.record.find(s.ref.ID)
	words := []string{string(op.state())}
	if op.Reply != nil {
		words = append(words, string(op.Reply.Status))
	}
	return strings.Join(append(words, s.alarms...), " ")
}

var events = map[string]func(*subject){
	"the stack is described": func(s *subject) { s.on(stackDescribed(updateRequest("first"), s.info), 0) },
	"a step returns Again":   func(s *subject) { s.on(stepReturned("", nil, Again("more")), 0) },
	"a step returns Done":    func(s *subject) { s.on(stepReturned("", nil, Done(nil)), 0) },
	"a step returns Failed":  func(s *subject) { s.on(stepReturned("", nil, Failed(errors.New("no"))), 0) },
	"a step replies early":   func(s *subject) { s.on(stepReturned("", nil, Again("more").Replying(nil)), 0) },
	"a step fails early":     func(s *subject) { s.on(stepReturned("", nil, Again("more").Failing(errors.New("no"))), 0) },
	"a transient error":      func(s *subject) { s.on(stepFailed(nil, ledger.ErrConflict), 0) },
	"a permanent error":      func(s *subject) { s.on(stepFailed(nil, errors.New("no")), 0) },
	"the deadline passes":    func(s *subject) { s.on(timePassed, time.Hour) },
	"31 days pass":           func(s *subject) { s.on(timePassed, 31*24*time.Hour) },
	"a person cancels":       func(s *subject) { s.on(cancelled("by a person"), 0) },
	"a newer request arrives": func(s *subject) {
		s.on(requested(updateRequest("second"), &stack.Info{Phase: stack.Forward, Deployment: stack.Deployment{Started: start.Add(time.Second)}}, start), 0)
	},
	"a duplicate arrives":          func(s *subject) { s.on(duplicated(updateRequest("first")), 0) },
	"the function crashes":         func(s *subject) { s.on(driverDied("it crashed"), 0) },
	"the execution is lost":        func(s *subject) { s.on(driverLost, 0) },
	"the stack stays at rest":      func(s *subject) { s.on(stackDescribed(updateRequest("first"), s.info), stack.MaxStaleness) },
	"the reconciler's last chance": func(s *subject) { s.on(lastChance, 0) },
	"the reply is sent":            func(s *subject) { s.on(replySent([]reply.URL{anyURL + "first"}), 0) },
}

// TestTransitions is the table of transitions. Each row gives the state that an event leads to, then the reply that has
// been decided, then the alarms that the event raises.
func TestTransitions(t *testing.T) {
	const forward, rollback = stack.Forward, stack.Rollback
	for _, row := range []struct {
		phase stack.Phase
		from  state
		event string
		to    string
	}{
		{forward, resolving, "the stack is described", "Working"},
		{forward, resolving, "a transient error", "Resolving"},
		{forward, resolving, "a permanent error", "Replying FAILED"},
		{forward, resolving, "the deadline passes", "Replying FAILED"},
		{forward, resolving, "a person cancels", "Replying FAILED"},
		{forward, resolving, "the function crashes", "Replying FAILED"},
		{forward, resolving, "a duplicate arrives", "Resolving"},
		{forward, resolving, "the execution is lost", "Resolving"},
		{stack.Idle, resolving, "the stack is described", "Resolving"},
		{stack.Idle, resolving, "the stack stays at rest", "Replying FAILED"},

		{forward, working, "a step returns Again", "Working"},
		{forward, working, "a step returns Done", "Replying SUCCESS"},
		{forward, working, "a step returns Failed", "Replying FAILED"},
		{forward, working, "a step replies early", "Background SUCCESS"},
		{forward, working, "a step fails early", "CleaningUp FAILED"},
		{forward, working, "a transient error", "Working"},
		{forward, working, "a permanent error", "CleaningUp FAILED"},
		{forward, working, "the deadline passes", "CleaningUp FAILED"},
		{forward, working, "a person cancels", "CleaningUp FAILED"},
		{forward, working, "a newer request arrives", "CleaningUp FAILED"},
		{forward, working, "the function crashes", "CleaningUp FAILED"},
		{forward, working, "a duplicate arrives", "Working"},
		{forward, working, "the execution is lost", "Working"},
		{forward, working, "the reconciler's last chance", "CleaningUp FAILED"},

		{rollback, working, "a step returns Done", "Replying SUCCESS"},
		{rollback, working, "a step returns Failed", "Replying SUCCESS RollbackUnfinished"},
		{rollback, working, "a step fails early", "CleaningUp SUCCESS RollbackUnfinished"},
		{rollback, working, "a permanent error", "Background SUCCESS RollbackUnfinished"},
		{rollback, working, "the deadline passes", "Background SUCCESS RollbackUnfinished"},
		{rollback, working, "the function crashes", "Background SUCCESS RollbackUnfinished"},
		{rollback, working, "the execution is lost", "Working"},
		{rollback, working, "the reconciler's last chance", "Background SUCCESS RollbackUnfinished"},
		{rollback, working, "a person cancels", "CleaningUp SUCCESS RollbackUnfinished"},

		{forward, background, "a step returns Again", "Background SUCCESS"},
		{forward, background, "a step returns Done", "Replying SUCCESS"},
		{forward, background, "a step returns Failed", "Replying SUCCESS WorkUnfinished"},
		{forward, background, "a permanent error", "Background SUCCESS"},
		{forward, background, "the deadline passes", "Background SUCCESS"},
		{forward, background, "31 days pass", "CleaningUp SUCCESS WorkUnfinished"},
		{forward, background, "a person cancels", "CleaningUp SUCCESS"},
		{forward, background, "a newer request arrives", "CleaningUp SUCCESS"},
		{forward, background, "the function crashes", "Background SUCCESS"},
		{forward, background, "the reply is sent", "Background SUCCESS"},

		{forward, cleaningUp, "a step returns Again", "CleaningUp FAILED"},
		{forward, cleaningUp, "a step returns Done", "Replying FAILED"},
		{forward, cleaningUp, "a permanent error", "CleaningUp FAILED"},
		{forward, cleaningUp, "31 days pass", "Replying FAILED WorkUnfinished"},
		{forward, cleaningUp, "the function crashes", "CleaningUp FAILED"},

		{forward, replying, "the reply is sent", "Done SUCCESS"},
		{forward, replying, "a step returns Failed", "Replying SUCCESS"},
		{forward, replying, "the function crashes", "Replying SUCCESS"},

		{forward, done, "a duplicate arrives", "Replying SUCCESS"},
		{forward, done, "a newer request arrives", "Done SUCCESS"},
		{forward, done, "the function crashes", "Done SUCCESS"},
		{forward, done, "31 days pass", "Done SUCCESS"},
	} {
		t.Run(fmt.Sprintf("%s, %s, %s", row.phase, row.from, row.event), func(t *testing.T) {
			s := newSubject(row.phase, row.from)
			if from := s.record.find(s.ref.ID).state(); from != row.from {
				t.Fatalf("the operation starts as %s", from)
			}
			events[row.event](s)
			if s.String() != row.to {
				t.Errorf("the operation is %q, want %q", s, row.to)
			}
		})
	}
}

func TestAnOperationThatHasBegunKeepsItsTurn(t *testing.T) {
	recordedFirst := &entry{target: target{PhysicalID: "a"}}
	resolvedFirst := &entry{target: target{PhysicalID: "a"}}
	r := record{Operations: []*entry{recordedFirst, resolvedFirst}}
	if r.firstInLine("a") != recordedFirst {
		t.Error("until one has begun, the oldest should go first")
	}
	resolvedFirst.Begun = true
	if r.firstInLine("a") != resolvedFirst {
		t.Error("the one that has begun should go first")
	}
}
