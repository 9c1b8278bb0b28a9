// Package events is EventBridge's default bus, with rules whose targets are functions.
package events

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/lambda"
)

// Event is one event, as a target receives it.
type Event struct {
	Version    string          `json:"version"`
	ID         string          `json:"id"`
	DetailType string          `json:"detail-type"`
	Source     string          `json:"source"`
	Account    string          `json:"account"`
	Time       string          `json:"time"`
	Region     string          `json:"region"`
	Resources  []string        `json:"resources"`
	Detail     json.RawMessage `json:"detail"`
}

type rule struct {
	Name, State        string
	EventPattern       any
	ScheduleExpression string
	Targets            []struct{ Arn string }
}

// Service is EventBridge.
type Service struct {
	// Published holds every event.
	Published []Event
	// Watchers are told of each event as it is published.
	Watchers []func(Event)
	// Delays, if set, says when an event reaches a rule's targets: never, late or more than once. AWS's own services
	// deliver on a best-effort basis.
	Delays func(Event) []time.Duration
	// TickWanted says whether a scheduled rule should fire. Without it none does, so that the sandbox can come to rest.
	TickWanted func(rule string) bool
	// TickLost, if set, says whether a tick that is wanted is lost all the same.
	TickLost func() bool

	account   *cloud.Account
	functions *lambda.Service
	rules     map[string]rule
}

// New adds EventBridge to the account.
func New(account *cloud.Account, functions *lambda.Service) *Service {
	s := &Service{account: account, functions: functions, rules: map[string]rule{}}
	account.Service("events", cloud.JSON).Handle("PutEvents", cloud.Typed(s.putEvents))
	put := func(r, _ *cloud.Resource) error {
		var p rule
		err := r.Decode(&p)
		if r.PhysicalID == "" {
			r.PhysicalID = account.NameFor(r, p.Name)
		}
		if p.ScheduleExpression != s.rules[r.PhysicalID].ScheduleExpression {
			s.schedule(r.PhysicalID, p.ScheduleExpression)
		}
		s.rules[r.PhysicalID] = p
		r.Attributes = map[string]string{"Arn": account.ARN("events", "rule/"+r.PhysicalID)}
		return err
	}
	account.Types["AWS::Events::Rule"] = cloud.ResourceType{
		Create: func(r *cloud.Resource) error { return put(r, nil) },
		Update: put,
		Delete: func(r *cloud.Resource) error { delete(s.rules, r.PhysicalID); return nil },
	}
	return s
}

// Publish puts an event on the bus.
func (s *Service) Publish(source, detailType string, resources []string, detail any) {
	event := s.newEvent(source, detailType, resources, detail)
	s.Published = append(s.Published, event)
	for _, watch := range s.Watchers {
		watch(event)
	}
	var tree any
	for _, name := range slices.Sorted(maps.Keys(s.rules)) {
		r := s.rules[name]
		if r.State == "DISABLED" || !mayMatch(r.EventPattern, event) {
			continue
		}
		if tree == nil {
			payload, _ := json.Marshal(event)
			_ = json.Unmarshal(payload, &tree)
		}
		if matches(r.EventPattern, tree) {
			s.deliver(r, event)
		}
	}
}

// mayMatch looks only at the detail type. It saves decoding the many events that no rule is about.
func mayMatch(pattern any, event Event) bool {
	fields, isPattern := pattern.(map[string]any)
	detailTypes, restricted := fields["detail-type"]
	return isPattern && (!restricted || matches(detailTypes, event.DetailType))
}

func (s *Service) newEvent(source, detailType string, resources []string, detail any) Event {
	encoded, _ := json.Marshal(detail)
	return Event{
		Version: "0", ID: s.account.UUID(), DetailType: detailType, Source: source, Account: s.account.ID,
		Time: s.account.Now().Format(time.RFC3339), Region: s.account.Region, Resources: resources, Detail: encoded,
	}
}

func (s *Service) deliver(r rule, event Event) {
	payload, _ := json.Marshal(event)
	invokeTargets := func() {
		for _, target := range r.Targets {
			_ = s.functions.InvokeAsync("events.amazonaws.com", target.Arn, payload) // a refused delivery is dropped
		}
	}
	if s.Delays == nil {
		invokeTargets()
		return
	}
	for _, delay := range s.Delays(event) {
		s.account.After(delay, invokeTargets)
	}
}

// matches knows exact values, prefixes, and anything-but with a list. Any other operator matches nothing.
func matches(pattern, value any) bool {
	switch p := pattern.(type) {
	case map[string]any:
		object, _ := value.(map[string]any)
		for key, inner := range p {
			if !matches(inner, object[key]) {
				return false
			}
		}
		return true
	case []any:
		if values, ok := value.([]any); ok {
			return slices.ContainsFunc(values, func(v any) bool { return matches(p, v) })
		}
		text, isText := value.(string)
		return isText && slices.ContainsFunc(p, func(option any) bool {
			operator, _ := option.(map[string]any)
			if excluded, ok := operator["anything-but"].([]any); ok {
				return !slices.Contains(excluded, any(text))
			}
			prefix, hasPrefix := operator["prefix"].(string)
			return option == any(text) || hasPrefix && strings.HasPrefix(text, prefix)
		})
	}
	return false
}
