package operation

import (
	"errors"
	"maps"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/continuation"
	"stackhand/internal/engine/hint"
	"stackhand/internal/engine/reply"
	"stackhand/internal/platform/telemetry"
)

const (
	// cleanUpTime bounds cleaning up, and a rollback's work in the background.
	cleanUpTime = 24 * time.Hour
	// backgroundTime bounds the work that a step chose to go on with after replying.
	backgroundTime = 30 * 24 * time.Hour
)

// A transition is what one event does to an operation. It is pure: it makes no call and reads no clock, so it can be
// applied again after a write conflict. It returns ledger.ErrUnchanged if there is nothing to save, and errInterrupted
// if the event has been overtaken.
type transition func(*change) error

// errInterrupted means that the record has moved on since the caller read it. The caller reads it again.
var errInterrupted = errors.New("the operation was told to stop")

// effects is what has to be logged because of a transition.
type effects struct {
	// alarms are raised before the record is saved, so that a crash may repeat one but never loses one.
	alarms   []alarm
	warnings []string
	// replies are logged once the record is saved.
	replies []decision
	// subjects are announced to the operations that wait for them, once the record is saved.
	subjects []string
	// accepted is the request that has been resolved to work, and superseded is true if that stopped older work.
	accepted   *delivery
	superseded bool
}

// An alarm or a decision names its operation, which may be an older one that the transition has stopped.
type alarm struct {
	operation string
	metric    telemetry.Metric
	message   string
}

type decision struct {
	operation string
	request   cfn.RequestType
	reply     reply.Document
}

// change is a transition in progress. Its methods are the moves that transitions are made of.
type change struct {
	record *record
	ref    Ref
	now    time.Time
	types  catalog
	// op is the operation that the event is about. It is nil until a new request has been added to the record.
	op *entry
	effects
}

// apply runs the transition on the record, and returns its operation and its effects.
func (t transition) apply(r *record, ref Ref, now time.Time, types catalog) (*entry, effects, error) {
	c := &change{record: r, ref: ref, now: now, types: types, op: r.find(ref.ID)}
	err := t(c)
	return c.op, c.effects, err
}

// wouldReply reports whether the transition would decide the reply of an unresolved operation. It changes nothing.
func (t transition) wouldReply(c *change) bool {
	op := *c.op
	trial := &change{record: &record{}, ref: c.ref, now: c.now, types: c.types, op: &op}
	return t(trial) == nil && op.Reply != nil
}

func (c *change) alarm(op *entry, metric telemetry.Metric, message string) {
	c.alarms = append(c.alarms, alarm{op.ID, metric, message})
}

// decide is the only place where an operation gets its reply. The first one stands, and it is saved before it is sent.
func (c *change) decide(op *entry, status cfn.StatusType, reason string, data map[string]string) {
	if op.Reply != nil {
		return
	}
	document := reply.Document{
		Status: status, Reason: reason, PhysicalResourceID: c.replyID(op, status, data),
		StackID: c.ref.Stack, RequestID: op.RequestID, LogicalResourceID: c.ref.Resource,
	}
	if status == cfn.StatusSuccess && op.Request != cfn.RequestDelete {
		document.Data = c.completeAttributes(op, data)
	}
	document = document.Fit()
	op.Reply = &document
	c.uncountIfUnreported(op)
	c.replies = append(c.replies, decision{op.ID, op.Request, document})
	if op.Interim != nil {
		c.subjects = append(c.subjects, replySubject(op.ID))
	}
	if document.Status == cfn.StatusFailed {
		// Attributes that do not fit turn a success into a failure, which must not name an id that the engine issued.
		document.PhysicalResourceID = c.replyID(op, cfn.StatusFailed, nil)
		op.GiveUpAt = c.now.Add(cleanUpTime)
		return
	}
	op.GiveUpAt = c.now.Add(backgroundTime)
	in := c.record.Instances[op.PhysicalID]
	if in != nil && op.Request != cfn.RequestDelete {
		in = c.record.instanceOf(document.PhysicalResourceID)
	}
	if in != nil {
		in.Succeeded = true
		in.HandedOver = ""
		in.Data = document.Data
		in.Deleted = op.Request == cfn.RequestDelete
	}
}

// completeAttributes fills in what the step left out, because a template that asks for a missing attribute fails.
func (c *change) completeAttributes(op *entry, data map[string]string) map[string]string {
	all := map[string]string{}
	for _, name := range c.types.attributes(op.Type) {
		all[name] = ""
	}
	maps.Copy(all, op.Previous)
	maps.Copy(all, data)
	// A rollback gives back the earlier token, along with the earlier attributes.
	token, hasToken := all[continuation.Attribute]
	if hasToken && op.Type != continuation.Type && (token == "" || !op.rollingBack()) {
		all[continuation.Attribute] = c.token(op)
	}
	return all
}

// fail replies FAILED. In a rollback that would leave the stack stuck, so it replies SUCCESS and raises an alarm, unless
// the attributes that a SUCCESS needs are not known.
func (c *change) fail(op *entry, reason string) {
	switch {
	case op.Reply != nil:
	case op.rollingBack() && !c.attributesKnown(op):
		c.alarm(op, RollbackUnfinished, "the rollback was stopped, because the resource's attributes are not known: "+reason)
		c.decide(op, cfn.StatusFailed, unknownAttributesReason(op.Stack, reason), nil)
	case op.rollingBack():
		c.alarm(op, RollbackUnfinished, "the rollback went on without this resource: "+reason)
		c.goOnInBackground(op, reason)
	default:
		c.decide(op, cfn.StatusFailed, reason, nil)
	}
}

// unfinishedRollback starts the reason of a SUCCESS that lets a rollback go on without the work.
const unfinishedRollback = "Stackhand's part of the rollback is unfinished, and an alarm was raised: "

func (c *change) goOnInBackground(op *entry, reason string) {
	c.decide(op, cfn.StatusSuccess, unfinishedRollback+reason, nil)
	op.GiveUpAt = c.now.Add(cleanUpTime)
}

// attributesKnown reports whether the operation could reply SUCCESS without the help of a step.
func (c *change) attributesKnown(op *entry) bool {
	return op.Request == cfn.RequestDelete || len(op.Previous) > 0 || !c.types.hasAttributes(op.Type, op.Function)
}

// abort replies for an operation that cannot finish in time. A rollback's work goes on; other work is cleaned up.
func (c *change) abort(op *entry, why Stop, reason string) {
	if op.Reply != nil {
		return
	}
	c.fail(op, reason)
	if op.Reply.Status == cfn.StatusFailed {
		c.stop(op, why)
	}
}

// stop tells the operation to clean up at once. One that has not begun has nothing to clean up, and finishes.
func (c *change) stop(op *entry, why Stop) {
	alreadyStopping := op.Stop != "" && why != Cancelled
	if op.finished() || alreadyStopping {
		return
	}
	op.Stop = why
	op.Errors = 0
	c.stepNow(op, slowestPoll)
	op.GiveUpAt = c.now.Add(cleanUpTime)
	if !op.Begun {
		c.finish(op)
	}
}

// giveUp finishes an operation whose cleanup cannot be done.
func (c *change) giveUp(op *entry, reason string) {
	c.alarm(op, WorkUnfinished, "the operation could not be cleaned up, and may have left work running: "+reason)
	c.finish(op)
}

// finish ends the work, and drops what only the steps needed.
func (c *change) finish(op *entry) {
	op.Finished = c.now
	c.discardIfUnreported(op)
	op.Waiting = ""
	op.Properties = propertyPair{}
	op.PropertiesBlob = nil
	op.StepState = nil
	op.Listing = nil
	op.Subscription = hint.Subscription{}
	op.Call = nil
	op.Outcome = nil
	op.Previous = nil
	op.ReversedUpdates = nil
}
