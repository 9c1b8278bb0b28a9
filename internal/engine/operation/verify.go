package operation

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/settings"
	"stackhand/internal/platform/telemetry"
)

// CloudFormation does not sign its requests, so each one is looked for in its stack's events. Under Enforce that is part
// of resolving it, which every path to a step goes through. audit.go has what Report does.

// UnverifiedRequest is the alarm for a call that did not come from where it claims to.
const UnverifiedRequest telemetry.Metric = "UnverifiedRequest"

// verifyMode is the install's VerifyRequests parameter.
type verifyMode string

const (
	verifyOff     verifyMode = "Off"
	verifyReport  verifyMode = "Report"
	verifyEnforce verifyMode = "Enforce"
)

func verifyModeOf(s settings.Settings) verifyMode {
	mode := verifyMode(s.Getenv("STACKHAND_VERIFY_REQUESTS"))
	switch {
	case s.Local: // a sample event comes from no stack
		return verifyOff
	case mode == verifyOff || mode == verifyEnforce:
		return mode
	case mode != verifyReport && mode != "":
		s.Log.Error("STACKHAND_VERIFY_REQUESTS must be Off, Report or Enforce; using Report", "value", mode)
	}
	return verifyReport
}

// findEvidence reads the stack's events. It returns only transient errors: any other is the evidence's Problem.
func (s *session) findEvidence(ctx context.Context, d *delivery, unknownProperties json.RawMessage) (*stack.Evidence, error) {
	if !d.isForItsFunction() {
		return &stack.Evidence{Problem: "its ServiceToken is not this function", Absent: true}, nil
	}
	evidence, err := s.Stacks.FindRequest(ctx, stack.ProviderRequest{
		Type: d.RequestType, StackID: d.StackID, LogicalID: d.LogicalResourceID, ResourceType: d.ResourceType, PhysicalID: d.PhysicalResourceID,
		Properties: d.ResourceProperties, PastProperties: unknownProperties, Sent: d.sent,
	}, s.withCallTimeout)
	switch {
	case awserr.Retryable(err):
		return nil, err
	case err != nil:
		evidence.Problem = Explain(err)
	case evidence.Partial:
		s.log.Info("some of the request's properties are masked or cut off in the stack's event, and were not compared")
	}
	return &evidence, nil
}

// isForItsFunction is false for a real request that was copied to another install. That install's ledger does not know
// what has been run, so it would run it again.
func (d *delivery) isForItsFunction() bool {
	var properties map[string]any
	_ = json.Unmarshal(d.ResourceProperties, &properties) // properties that are no object have no token
	token, _ := properties["ServiceToken"].(string)
	return strings.Contains(token+":", ":function:"+d.function+":")
}

// confirmingEvent returns the event that lets the request go on, or "". Each event confirms one request, or a copy with
// another RequestId would supersede the real one.
func (c *change) confirmingEvent(d *delivery) string {
	// A rollback that went on without the ledger has had its reply, and its work is still to be done.
	if !d.evidence.InProgress && d.knownStack == nil {
		return ""
	}
	for _, id := range d.evidence.EventIDs {
		if !slices.ContainsFunc(c.record.Operations, func(op *entry) bool { return op.Event == id }) {
			return id
		}
	}
	return ""
}

const unverifiedReason = "Stackhand did nothing, because the stack's events do not confirm this request and VerifyRequests is Enforce. " +
	"Search Stackhand's logs for UnverifiedRequest, and run `stackhand selftest --only verify-requests`: the assumption events-lack-properties may be wrong"

// holdOrRefuse deals with a request that no event confirms. Events can be late, so it is refused only after a wait.
func (c *change) holdOrRefuse(d *delivery, info stack.Info) {
	op := c.op
	shown := len(d.evidence.EventIDs) > 0
	if shown && op.Request == cfn.RequestUpdate {
		op.RefusedProperties = digestOf(d.ResourceProperties)
	}
	harmless := c.deletesNothing(d)
	if !harmless && c.mayReadAgain() && !d.lastRead && d.knownStack == nil {
		c.schedule(Again("the stack's events to confirm this %s", op.Request))
		return
	}
	op.Stack = info
	op.Unresolved = false
	op.Refused = true
	late := shown && !d.evidence.InProgress
	switch {
	case late, harmless:
	case shown:
		c.alarm(op, UnverifiedRequest, "this "+string(op.Request)+" was refused: the stack asked for one, and another request has already claimed to be it")
	default:
		c.alarm(op, UnverifiedRequest, "this "+string(op.Request)+" was refused: "+d.evidence.Problem)
	}
	switch {
	case op.Request == cfn.RequestDelete && c.toDelete(d.PhysicalResourceID) == "":
		c.decide(op, cfn.StatusSuccess, "", nil)
	case late:
		c.decide(op, cfn.StatusFailed, "this request arrived after the stack had given up on it, and was not acted on", nil)
	case !d.evidence.Absent && !shown && c.restoresCurrentState(d):
		// The Update before it was refused too. FAILED would leave the rollback stuck.
		c.decide(op, cfn.StatusSuccess, "", c.record.instanceOf(d.PhysicalResourceID).Data)
	default:
		c.fail(op, unverifiedReason)
	}
	c.finish(op)
}

// deletesNothing reports whether the stack asked for this Delete of a resource that is already gone. Its properties do
// not matter then, and after a failed replacement they can be those of the earlier resource.
func (c *change) deletesNothing(d *delivery) bool {
	knownResource := c.record.Sequence > 1
	return c.op.Request == cfn.RequestDelete && d.evidence.PastUnknown && knownResource && c.toDelete(d.PhysicalResourceID) == ""
}

// restoresCurrentState reports whether the request is a rollback to the properties that the resource has already.
func (c *change) restoresCurrentState(d *delivery) bool {
	in := c.record.instanceOf(d.PhysicalResourceID)
	rollingBack := c.op.Request == cfn.RequestUpdate && c.op.rollingBack()
	return rollingBack && in != nil && in.Succeeded && in.Properties == digestOf(d.ResourceProperties)
}

// unknownProperties returns an Update's old properties, or a Delete's, unless the record shows that the resource has had
// them. The request's own event may not have them, and a user's handler acts on them.
func (r *record) unknownProperties(d *delivery) json.RawMessage {
	properties := d.OldResourceProperties
	in := r.instanceOf(d.PhysicalResourceID)
	if d.RequestType == cfn.RequestDelete {
		properties = d.ResourceProperties
	}
	if d.RequestType == cfn.RequestCreate || in != nil && in.accountsFor(d.RequestType, digestOf(properties)) {
		return nil
	}
	if len(properties) == 0 {
		return json.RawMessage("{}")
	}
	return properties
}

// accountsFor reports whether the instance has those properties now or, for an Update, had them before its last one.
// A Delete must have the current ones, because a replacement's earlier properties belong to the resource that it replaced.
func (in *instance) accountsFor(request cfn.RequestType, digest string) bool {
	hadThem := in.LastUpdate != nil && in.LastUpdate.From == digest
	return in.Properties == digest || request == cfn.RequestUpdate && hadThem
}

// maxUnconfirmed bounds the requests that wait in one record, so that forged ones cannot fill it.
const maxUnconfirmed = 8

// crowdedError is transient: the request is delivered again, and needs no room if an event confirms it by then.
type crowdedError struct{}

func (crowdedError) Error() string {
	return "too many requests for this resource are waiting for the stack's events to confirm them"
}

func (crowdedError) RetryableError() bool { return true }

// unlessCrowded refuses to record one more request that has to wait.
func (t transition) unlessCrowded(c *change) error {
	if err := t(c); err != nil {
		return err
	}
	others := 0
	for _, op := range c.record.Operations {
		if op != c.op && (op.state() == resolving || op.Refused && op.state() == replying) {
			others++
		}
	}
	if others >= maxUnconfirmed && c.op.Event == "" {
		return crowdedError{}
	}
	return nil
}
