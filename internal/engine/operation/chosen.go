package operation

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/continuation"
	"stackhand/internal/engine/reply"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/digest"
	"stackhand/internal/platform/lazy"
)

// A user's handler chooses its resource's physical id, and the engine learns it only part of the way through an
// operation. So the instance keeps the id that the engine issued as its key, and gets the chosen one as a second name.
// A Delete under either name, or under one that CloudFormation made up, then finds the same instance.

// choice is an id that a step has chosen. Properties and old are the digests of its operation's properties.
type choice struct {
	id         string
	properties string
	old        string
}

// Choose gives the resource the physical id that CloudFormation is to know it by. The step must return next.
//
// In an Update, another id than ChosenID is a replacement. The old resource keeps the Memory that was last saved, and
// the operation moves to the new one. If CloudFormation never hears of that one, the engine queues its Delete.
func (h *Handle) Choose(id string) {
	h.choice = &choice{id: id, properties: digestOf(h.RawProperties), old: digestOf(h.RawOldProperties)}
}

// ReplySize returns how many bytes a SUCCESS with that id and those attributes would have.
func (h *Handle) ReplySize(id string, attributes map[string]string) int {
	c := change{ref: h.Ref, types: h.session.types}
	op := h.session.op()
	document := reply.Document{
		Status: cfn.StatusSuccess, PhysicalResourceID: id, Data: c.completeAttributes(op, attributes),
		StackID: h.Stack, RequestID: op.RequestID, LogicalResourceID: h.Resource,
	}
	return len(document.Encode())
}

// keyOf returns the key of the instance that CloudFormation knows by the id.
func (r *record) keyOf(id string) string {
	for key, in := range r.Instances {
		if in.ChosenID != "" && in.ChosenID == id {
			return key
		}
	}
	return id
}

// instanceOf returns nil if no instance has the id.
func (r *record) instanceOf(id string) *instance { return r.Instances[r.keyOf(id)] }

// chosenID returns the id of an instance that the engine did not name, or "".
func (r *record) chosenID(key string) string {
	in := r.Instances[key]
	switch {
	case in == nil:
		return ""
	case in.ChosenID != "" || issuedID().MatchString(key):
		return in.ChosenID
	default:
		return key // the instance was added for a request, after the ledger had lost it
	}
}

// storeChoice names the operation's instance, or moves the operation to a replacement.
func (c *change) storeChoice(chosen *choice) {
	op := c.op
	if chosen == nil || chosen.id == c.record.chosenID(op.PhysicalID) {
		return
	}
	earlier := c.record.instanceOf(chosen.id)
	existed := earlier != nil && !earlier.Deleted
	if existed && op.Reply != nil && op.PhysicalID == replacementKey(op) {
		c.dropReplacement(earlier)
		return
	}
	if op.Request == cfn.RequestUpdate && op.PhysicalID == c.record.keyOf(op.EchoID) {
		c.moveToReplacement(chosen)
	}
	if earlier != nil {
		// One id is one resource, so the new instance takes the place of the earlier one.
		earlier.ChosenID = ""
		earlier.Deleted = true
	}
	if existed {
		// This operation did not make it, so it is not the engine's to delete.
		c.record.release(op.PhysicalID)
		c.inheritPendingDeletes(earlier, chosen.id)
	}
	c.record.Instances[op.PhysicalID].ChosenID = chosen.id
	c.uncountIfUnreported(op)
	c.discardIfUnreported(op)
}

// inheritPendingDeletes gives the operation's instance the Deletes that are still to come for the earlier one of its id.
func (c *change) inheritPendingDeletes(earlier *instance, id string) {
	op := c.op
	in := c.record.Instances[op.PhysicalID]
	in.PendingDeletes = earlier.PendingDeletes
	in.PendingSince = earlier.PendingSince
	// With rollback disabled, a retry can go back to an id that a failed deployment replaced and has yet to clean up.
	// So can the rollback of the failed resource alone, which is why this goes by the stack's status and not the phase.
	replaced := (earlier.Replaced || earlier.Successor != "") && id != op.EchoID
	if replaced && stack.PhaseOf(op.Stack.Status) == stack.Forward && op.Stack.RollbackDisabled {
		in.PendingDeletes++
		in.PendingSince = c.now
		op.CountedDelete = true
	}
}

// uncountIfUnreported takes back a pending Delete if the reply names another id. CloudFormation then still knows the
// chosen one only as the earlier resource, and sends it one Delete.
func (c *change) uncountIfUnreported(op *entry) {
	sent := op.outgoing()
	in := c.record.Instances[op.PhysicalID]
	if op.CountedDelete && sent != nil && sent.PhysicalResourceID != in.ChosenID {
		in.PendingDeletes = max(in.PendingDeletes-1, 0)
		// That Delete is still to come, so a retry that goes back to this id has to count it again.
		in.Replaced = true
		op.CountedDelete = false
	}
}

// dropReplacement is for an Update that has failed, and whose replacement then turns out to be a resource that already
// existed. The replacement's Delete may be on its way, and must not reach that resource.
func (c *change) dropReplacement(existing *instance) {
	replacement := c.record.Instances[c.op.PhysicalID]
	replacement.ChosenID = ""
	replacement.Deleted = true
	c.record.release(c.op.PhysicalID)
	// The Update has changed the existing resource after all, so a rollback has work to do.
	existing.Memory = replacement.Memory
}

func replacementKey(op *entry) string { return idPrefix + "replacement-" + digest.Short(op.ID) }

func (c *change) moveToReplacement(chosen *choice) {
	op := c.op
	old := c.record.Instances[op.PhysicalID]
	op.PhysicalID = replacementKey(op)
	replacement := c.record.addInstance(op.PhysicalID, old.Identity)
	replacement.Properties = chosen.properties
	replacement.LastUpdate = old.LastUpdate
	old.Replaced = true
	old.Successor = op.PhysicalID
	old.SuccessorRequest = &successorRequest{Properties: op.Properties, PropertiesBlob: op.PropertiesBlob}
	// The old resource is as it was, unless a newer request has asked something of it since.
	if old.Properties == chosen.properties {
		old.Properties = chosen.old
	}
}

// predecessorOf returns the instance that the chosen one set out to replace, or nil.
func (r *record) predecessorOf(key string) *instance {
	for _, in := range r.Instances {
		if in.Successor == key && in.SuccessorRequest != nil {
			return in
		}
	}
	return nil
}

// release leaves the deletion of a chosen replacement to CloudFormation.
func (r *record) release(key string) {
	if old := r.predecessorOf(key); old != nil {
		old.Successor = ""
		old.SuccessorRequest = nil
	}
}

// settleSuccessor deals with a chosen replacement when an Update comes for the resource that it was to replace.
func (c *change) settleSuccessor(in *instance, fate successorFate) {
	in.Replaced = false
	key := in.Successor
	if in.SuccessorRequest == nil {
		return
	}
	if c.op.rollingBack() {
		c.discardSuccessor(key)
	} else {
		// One that CloudFormation has heard of belongs to a rollback that is over, and may have been retained on purpose.
		c.discardMissedSuccessor(in, fate)
	}
	c.record.release(key)
}

// discardIfUnreported queues the Delete of a chosen replacement that the operation's reply does not name.
func (c *change) discardIfUnreported(op *entry) {
	sent := op.outgoing()
	if sent != nil && c.record.predecessorOf(op.PhysicalID) != nil && sent.PhysicalResourceID != c.record.chosenID(op.PhysicalID) {
		c.discard(op.PhysicalID)
	}
}

// earlierHandlerWork returns an operation on another instance that a handler's request has to wait for, or nil.
//
// In a deployment the handler may choose that instance's id again, and its Delete would then hit the new resource. After
// any other request CloudFormation may delete the handlers, which that Delete needs. Such a request must not fail for
// waiting, so it keeps half of its time for its own work.
func (s *session) earlierHandlerWork(op *entry) *entry {
	if op.Begun || op.unrequested() || !s.types.servedByHandlers(op.Type, op.Function) {
		return nil
	}
	deploying := op.Stack.Phase == stack.Forward && op.Request != cfn.RequestDelete
	if !deploying && s.clock.Now().Sub(op.Started) >= op.serviceTimeout()/2 {
		return nil
	}
	for _, other := range s.record.Value.Operations {
		first := other.Sequence < op.Sequence || other.unrequested() || other.Begun
		if first && other.counts() && !other.finished() && !other.Unresolved {
			return other
		}
	}
	return nil
}

// replyID returns the physical id for the operation's reply. Data is nil unless a step gave the attributes.
func (c *change) replyID(op *entry, status cfn.StatusType, data map[string]string) string {
	chosen := c.record.chosenID(op.PhysicalID)
	succeeded := status == cfn.StatusSuccess
	switch {
	case op.Request == cfn.RequestDelete || op.PhysicalID == "":
		return op.EchoID
	case chosen == "" && succeeded:
		return op.PhysicalID
	case chosen == "" || !reply.ValidID(chosen):
		return op.EchoID
	case succeeded && data == nil:
		// A rollback goes on without the step, so the stack keeps the resource that it had.
		return op.EchoID
	default:
		// A failure names it too, so that CloudFormation deletes it.
		return chosen
	}
}

// madeUpSuffix ends the id that CloudFormation gives a resource whose Create it cancelled: <stack>-<logical id>-<suffix>.
// https://github.com/aws-cloudformation/cloudformation-coverage-roadmap/issues/1814
var madeUpSuffix = lazy.Regexp(`-[0-9A-Za-z]{12,13}$`)

// looksMadeUp compares only the start of the stack's name, because CloudFormation shortens long names.
func looksMadeUp(id, stackID string) bool {
	name := stack.NameOf(stackID)
	return strings.HasPrefix(id, name[:min(len(name), 8)]) && madeUpSuffix().MatchString(id)
}

// toDelete returns the instance that a Delete of the id means, or "" if there is none.
func (c *change) toDelete(id string) string {
	named := cmp.Or(c.record.keyOfUnmade(id), c.record.keyOf(id))
	key := c.record.toDelete(named)
	in := c.record.Instances[key]
	// An unknown id may be one that a handler chose for an earlier resource. It must not reach the current one.
	if in != nil && in.ChosenID != "" && in.Succeeded && key != named && !looksMadeUp(id, c.ref.Stack) {
		return ""
	}
	return key
}

// deletesEarlierResource reports whether the request is one of the instance's PendingDeletes. Passing it on would delete
// the resource that the stack is using.
func (c *change) deletesEarlierResource(d *delivery) bool {
	in := c.record.instanceOf(d.PhysicalResourceID)
	pending := c.op.Request == cfn.RequestDelete && in != nil && in.PendingDeletes > 0 && !d.cleanedUp && !c.op.Stack.Ending()
	if !pending {
		return false
	}
	// The count is too high if CloudFormation cancelled a retry. So an id that is out of use takes the first Delete that comes.
	busy := len(c.record.workingOn(c.record.keyOf(d.PhysicalResourceID))) > 0
	return busy || !c.deploymentEndedOnAnotherID(d.PhysicalResourceID)
}

// deploymentEndedOnAnotherID reports whether the request is part of the cleanup of a deployment that has given the resource
// another id than this one.
func (c *change) deploymentEndedOnAnotherID(id string) bool {
	// A nested stack shows its cleanup while its root can still fail, so under a stale status this could be a rollback.
	if c.op.Stack.Phase != stack.Cleanup || c.op.Stack.RootID != "" {
		return false
	}
	for _, op := range slices.Backward(c.record.Operations) {
		if op.Request != cfn.RequestDelete && op.counts() && op.PhysicalID != "" {
			succeeded := op.Reply != nil && op.Reply.Status == cfn.StatusSuccess
			return succeeded && op.Stack.Deployment.Same(c.op.Stack.Deployment) && op.Reply.PhysicalResourceID != id
		}
	}
	return false
}

// findCleanedUp looks whether the stack has completed a deployment since the PendingDeletes were counted. Any that are
// left then will never come: the earlier resource was retained, or CloudFormation had given up deleting it.
func (s *session) findCleanedUp(ctx context.Context, d *delivery, info stack.Info) error {
	d.cleanedUp = false
	in := s.record.Value.instanceOf(d.PhysicalResourceID)
	pending := d.RequestType == cfn.RequestDelete && in != nil && in.PendingDeletes > 0
	if !pending || info.Ending() || d.knownStack != nil {
		return nil
	}
	// The status may be stale, so the events have to reach the request. A root's events do not show a nested stack's.
	current := info.Deployment
	sent := d.sent.Add(-stack.ClockSkew)
	if info.RootID == "" && sent.After(current.Started) {
		current.Started = sent
	}
	if !current.Started.After(in.PendingSince) {
		return nil
	}
	ctx, cancel := s.withCallTimeout(ctx)
	defer cancel()
	events, err := s.Stacks.EventsSinceStable(ctx, cmp.Or(info.RootID, info.ID), current)
	if awserr.Retryable(err) {
		return err
	}
	// After any other error StableAt is zero, which spares the resource.
	d.cleanedUp = events.StableAt.After(in.PendingSince) && !events.StableAt.After(current.Started)
	return nil
}

// adoptForDelete adds the instance for a Delete of a handler's resource that the ledger has never heard of. The ledger
// was emptied, or local mode has none, and the resource exists all the same.
func (c *change) adoptForDelete(id string) {
	firstRequest := c.record.Sequence == 1
	chosen := !issuedID().MatchString(id) && !looksMadeUp(id, c.ref.Stack)
	if c.op.Request == cfn.RequestDelete && firstRequest && chosen && c.types.servedByHandlers(c.op.Type, c.op.Function) {
		c.record.addInstance(id, "")
	}
}

// handlerFunctionSuffix ends the name of the function that serves users' handlers.
const handlerFunctionSuffix = "-handler"

// servedByHandlers reports whether a user's handlers serve the request. Its type can have any name, even one of
// Stackhand's, so the watchdog goes by the function that it was sent to.
func (c catalog) servedByHandlers(name, function string) bool {
	if t, err := c.find(name); err == nil {
		return t.name() == AnyType
	}
	return name != continuation.Type && strings.HasSuffix(function, handlerFunctionSuffix)
}
