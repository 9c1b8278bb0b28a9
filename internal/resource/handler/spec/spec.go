// Package spec holds the properties of a custom resource that a user's own handlers serve. It links no AWS SDK client.
package spec

import (
	"encoding/json"
	"time"

	"stackhand/internal/engine/continuation"
	"stackhand/internal/engine/props"
)

const (
	// Property is the one property that is Stackhand's. A resource's type can have any name.
	Property = "Stackhand"
	// LargestProperties and LargestResult are in bytes of JSON. An event holds up to two of each, and has to fit in
	// Step Functions' 256 KB of state together with the next result.
	LargestProperties = 64 << 10
	LargestResult     = 32 << 10
)

// Properties is what a template may say of the resource. Any other property belongs to the handlers.
type Properties struct {
	props.Common
	// Trigger hides the one in Common, so that handlers can have a property of that name in any shape.
	Trigger   struct{} `prop:"-"`
	Stackhand Handlers `prop:"required" doc:"The functions that serve the resource. Every other property is passed to them."`
}

// Handlers is the Stackhand property.
type Handlers struct {
	OnEvent         string `prop:"required,max=256" doc:"The name or ARN of the function that gets each Create, Update and Delete, at most once."`
	IsComplete      string `prop:"min=1,max=256" doc:"The name or ARN of a function that is called after OnEvent, until it returns IsComplete: true."`
	IntervalSeconds int    `prop:"min=1,max=3600" doc:"How long to wait between calls of IsComplete. By default it is 2 at first, and slows to 12."`
	TimeoutSeconds  int    `prop:"min=1,max=43200" doc:"How long after the call of OnEvent to stop calling IsComplete, and fail. Over 3600 it needs a chain of continuations."`
}

// CheckOthers implements props.Open.
func (p *Properties) CheckOthers(others map[string]any, c props.Check) {
	encoded, _ := json.Marshal(others) // it was decoded from JSON
	if len(encoded) > LargestProperties {
		c.Refuse("the handlers' properties must be at most %d bytes of JSON, not %d. Put large input in S3, and pass its key",
			LargestProperties, len(encoded))
	}
}

// Validate implements props.Validator.
func (p *Properties) Validate(c props.Check) {
	if !c.Field("ServiceTimeout").Known() {
		return
	}
	h := p.Stackhand
	c = c.Field(Property)
	long := Need(h.TimeoutSeconds).Limit > 0
	if !long && h.TimeoutSeconds > p.ServiceTimeout {
		c.Field("TimeoutSeconds").Refuse("cannot be more than ServiceTimeout, which is %d", p.ServiceTimeout)
	}
}

// Validate implements props.Validator.
func (h *Handlers) Validate(c props.Check) {
	c.Field("OnEvent").RequireLocal(h.OnEvent)
	c.Field("IsComplete").RequireLocal(h.IsComplete)
	if h.IsComplete != "" || !c.Field("IsComplete").Known() {
		return
	}
	if h.IntervalSeconds > 0 {
		c.Field("IntervalSeconds").Refuse("needs IsComplete")
	}
	if h.TimeoutSeconds > 0 {
		c.Field("TimeoutSeconds").Refuse("needs IsComplete. To limit OnEvent, set its function's Timeout")
	}
}

// Need returns how long a resource with that TimeoutSeconds needs, if that is more than one resource can wait.
func Need(timeoutSeconds int) continuation.Need {
	if limit := time.Duration(timeoutSeconds) * time.Second; limit > time.Hour {
		return continuation.Need{Limit: limit}
	}
	return continuation.Need{}
}
