package operation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/reply"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/clock"
)

// resolve decides which physical resource the operation is about, and stops older work on that resource.
// An operation with nothing to do gets its reply at once.
func (c *change) resolve(d *delivery, info stack.Info) {
	op := c.op
	if d.evidence != nil && c.confirmingEvent(d) == "" {
		c.holdOrRefuse(d, info)
		return
	}
	if !d.believeStatus && !d.lastRead && c.mayReadAgain() && c.looksStale(d, info) {
		c.schedule(Again("CloudFormation to report a status that fits this %s (it says %s)", op.Request, info.Status))
		return
	}
	if !d.believeStatus && c.rollsBackDespiteStatus(d, info) {
		info.Phase = stack.Rollback
	}
	op.Stack = info
	op.Unresolved = false
	unwanted := c.acceptIfWanted(d)
	switch {
	case op.Request == cfn.RequestDelete && c.toDelete(d.PhysicalResourceID) == "":
		c.decide(op, cfn.StatusSuccess, "", nil)
	case unwanted != "":
		c.decide(op, cfn.StatusFailed, unwanted, nil)
	case c.deletesEarlierResource(d):
		c.record.instanceOf(d.PhysicalResourceID).PendingDeletes--
		c.decide(op, cfn.StatusSuccess, "", nil)
	case op.Request == cfn.RequestDelete:
		op.PhysicalID = c.toDelete(d.PhysicalResourceID)
		c.discardMissedSuccessor(c.record.Instances[op.PhysicalID], d.successor)
	case op.Request == cfn.RequestUpdate:
		c.resolveUpdate(d)
	case d.invalid != nil:
		// The watchdog recorded this Create, so its provider had no chance to refuse it.
		c.decide(op, cfn.StatusFailed, d.invalid.Error(), nil)
	case d.identity != nil:
		op.PhysicalID = c.record.newInstance(d)
		c.record.Instances[op.PhysicalID].UnmadeID = op.EchoID
		op.EchoID = op.PhysicalID
		c.record.Unconfirmed = op.PhysicalID
	default:
		// The watchdog is about to reply for a provider that never read the properties.
		op.Unresolved = true
		return
	}
	if op.Reply != nil {
		c.finish(op)
		return
	}
	c.accepted = d
	c.supersedeOlder(op)
}

// acceptIfWanted returns why the request is not to be acted on, or "".
func (c *change) acceptIfWanted(d *delivery) string {
	unwanted := c.whyUnwanted()
	switch {
	case unwanted == "":
		c.accept(d)
		c.adoptForDelete(d.PhysicalResourceID)
	case c.finishesQueuedDelete(d):
		c.op.OutOfOrder = true
		return ""
	}
	return unwanted
}

// accept makes the request the newest one for its resource.
func (c *change) accept(d *delivery) {
	// A time in the future would make every later request look overtaken.
	c.record.LastSigned = clock.Earliest(c.op.Signed, c.now.Add(stack.ClockSkew))
	if d.evidence != nil {
		c.op.Event = c.confirmingEvent(d)
	}
}

// whyUnwanted returns why CloudFormation cannot be waiting for this request, or "".
func (c *change) whyUnwanted() string {
	op := c.op
	switch {
	case op.Stack.Phase == stack.Idle:
		return fmt.Sprintf("stack %s is %s; Stackhand acts only for a stack that is in the middle of an operation", op.Stack.Name(), op.Stack.Status)
	case c.overtaken(op.Stack):
		return "this request arrived after a newer one, and was not acted on. If there was none, run `stackhand selftest`: " +
			"the assumption reply-url-signed-early or last-updated-time-moves may be wrong"
	case op.Request == cfn.RequestCreate && (op.Stack.Phase != stack.Forward && !op.Stack.Reverting || c.deletedIn(op.Stack.Deployment)):
		return "this Create arrived after the stack had given up on it, and was not acted on"
	}
	return ""
}

// finishesQueuedDelete reports whether the request is a rollback's Delete from the retry queue, which newer requests
// have overtaken only for other instances. Nothing else would delete this one.
//
// A handler's resource does not count, because the handler may be about to choose its id again for a newer request.
func (c *change) finishesQueuedDelete(d *delivery) bool {
	id := d.PhysicalResourceID
	queuedDelete := d.knownStack != nil && c.op.Request == cfn.RequestDelete
	if !queuedDelete || !wasCreated(id) || c.record.Instances[id] == nil || c.types.servedByHandlers(c.op.Type, c.op.Function) {
		return false
	}
	return !slices.ContainsFunc(c.record.Operations, func(other *entry) bool {
		newer := other != c.op && !other.Started.Before(c.op.Started)
		return newer && (other.PhysicalID == id || other.EchoID == id)
	})
}

// overtaken reports whether the request was sent before a newer one, or before the stack's deployment began.
func (c *change) overtaken(info stack.Info) bool {
	op := c.op
	newerArrived := !op.Signed.IsZero() && op.Signed.Before(c.record.LastSigned) && !c.isOneOfSeveralDeletes()
	return newerArrived || op.Started.Add(stack.ClockSkew).Before(info.Deployment.Started)
}

// isOneOfSeveralDeletes reports whether the request is a Delete that was sent along with the newest one. After retries
// that each replaced the resource, CloudFormation sends one for each replacement, all at once.
func (c *change) isOneOfSeveralDeletes() bool {
	return slices.ContainsFunc(c.record.Operations, func(other *entry) bool {
		return other.Signed.Equal(c.record.LastSigned) && other.counts() && c.op.deletesAlongWith(other)
	})
}

// deletedIn reports whether the deployment has sent this resource a Delete since the request. With rollback disabled, a
// Create that follows a Delete is a retry.
func (c *change) deletedIn(deployment stack.Deployment) bool {
	return slices.ContainsFunc(c.record.Operations, func(op *entry) bool {
		inDeployment := op.rollingBack() && op.Stack.Deployment.Started.Equal(deployment.Started)
		return op.counts() && op.Request == cfn.RequestDelete && inDeployment && !c.op.Signed.After(op.Signed)
	})
}

// toDelete returns the instance that a Delete of the id means, or "" if there is none.
func (r *record) toDelete(id string) string {
	// CloudFormation makes up an id when it cancels a Create, or cannot read the reply.
	if r.Instances[id] == nil && !issuedID().MatchString(id) {
		id = r.Unconfirmed
	}
	if in := r.Instances[id]; in == nil || in.Deleted {
		return ""
	}
	return id
}

// keyOfUnmade returns the key of the instance whose UnmadeID is the id, or "".
func (r *record) keyOfUnmade(id string) string {
	for key, in := range r.Instances {
		if in.UnmadeID == id && r.Instances[id] == nil {
			return key
		}
	}
	return ""
}

// newInstance adds the physical resource that the request asks for, and returns its id.
func (r *record) newInstance(d *delivery) string {
	id := d.physicalIDFor(*d.identity)
	// An earlier resource with the plain id may still get a Delete, which must not reach this one.
	if r.Instances[id] != nil {
		id += "-" + strconv.Itoa(r.Sequence)
	}
	in := r.addInstance(id, *d.identity)
	in.Properties = digestOf(d.ResourceProperties)
	return id
}

func (c *change) resolveUpdate(d *delivery) {
	op := c.op
	in := c.record.instanceOf(d.PhysicalResourceID)
	if in == nil {
		// The ledger was emptied, or local mode has none.
		in = c.record.addInstance(d.PhysicalResourceID, *cmp.Or(d.identity, new("")))
	}
	c.record.Unconfirmed = ""
	op.PhysicalID = c.record.keyOf(d.PhysicalResourceID)
	op.Previous = in.Data
	wanted := digestOf(d.ResourceProperties)
	if in.Overtaken.is(op.Signed, op.Stack, wanted) {
		// Nobody should be listening. If somebody is, FAILED would leave the rollback stuck.
		c.decide(op, cfn.StatusSuccess, "this Update arrived after its own rollback, and was not acted on", nil)
		return
	}
	in.Overtaken = nil
	old := digestOf(d.OldResourceProperties)
	if op.rollingBack() {
		c.linkRollback(in, wanted, old)
	}
	// To CloudFormation a revert is an update, which can itself be rolled back.
	if !op.rollingBack() || op.Stack.Reverting {
		in.addUpdate(update{Operation: op.ID, Properties: wanted, From: old, Deployment: op.Stack.Deployment, SentBy: op.SentBy, DataBefore: in.Data})
	}
	c.resolveReplacement(d, in)
	c.record.Instances[op.PhysicalID].Properties = wanted
}

func (o *overtaken) is(signed time.Time, info stack.Info, wanted string) bool {
	return o != nil && info.Phase != stack.Forward && signed.Equal(o.Signed) && o.Properties == wanted
}

// resolveReplacement points an Update at a new physical resource if its properties change the identity.
func (c *change) resolveReplacement(d *delivery, in *instance) {
	identity := *cmp.Or(d.identity, &in.Identity)
	c.settleSuccessor(in, d.successor)
	// An Update under the old id shows that CloudFormation never took up the successor.
	successor := c.record.Instances[in.Successor]
	if successor == nil || successor.Deleted || successor.Identity != identity {
		c.discardSuccessor(in.Successor)
		in.Successor = ""
	}
	switch {
	case d.invalid != nil:
		c.fail(c.op, d.invalid.Error())
	case identity != in.Identity:
		if in.Successor == "" {
			in.Successor = c.record.newInstance(d)
		}
		c.op.PhysicalID = in.Successor
		c.op.Previous = nil
	}
}

// discard queues a background deletion of an instance that CloudFormation never heard of, and so will not delete.
func (c *change) discard(id string) {
	in := c.record.Instances[id]
	if in == nil || in.Deleted {
		return
	}
	cause := c.op
	op := &entry{
		origin:    origin{Request: cfn.RequestDelete, Type: cause.Type, Function: cause.Function},
		target:    target{Stack: cause.Stack, PhysicalID: id, EchoID: id},
		deadlines: deadlines{Started: cause.Started, Deadline: cause.Deadline, GiveUpAt: c.now.Add(cleanUpTime)},
	}
	if old := c.record.predecessorOf(id); old != nil {
		op.Properties = old.SuccessorRequest.Properties
		op.PropertiesBlob = old.SuccessorRequest.PropertiesBlob
	}
	c.add(op)
	c.supersedeOlder(op)
	// Nobody asked for it, so it starts in the background, with a reply that goes nowhere.
	op.Reply = &reply.Document{Status: cfn.StatusSuccess, PhysicalResourceID: id, StackID: c.ref.Stack, LogicalResourceID: c.ref.Resource}
	in.Deleted = true
}

// discardSuccessor deletes a replacement that the stack is not using. In a rollback it also deletes whatever retries
// replaced that one with, because CloudFormation sends no Delete for a replacement that it cancelled.
func (c *change) discardSuccessor(key string) {
	successor := c.record.Instances[key]
	if successor == nil || successor.Deleted || key == c.op.PhysicalID {
		return
	}
	c.discard(key)
	if c.op.rollingBack() {
		c.discardSuccessor(successor.Successor)
	}
}

func (c *change) supersedeOlder(op *entry) {
	const reason = "a newer request for this resource took over"
	for _, older := range c.record.workingOn(op.PhysicalID) {
		// An id that retries chose twice gets two Deletes, which take turns.
		if older == op || older.Reply == nil && op.deletesAlongWith(older) {
			continue
		}
		// A request that is known to be newer finishes the rollback, or raises the alarm itself. A deletion that the engine
		// queued is as new as the request that caused it.
		switch {
		case !c.now.Before(older.Deadline):
			// This reply may have been sent already, if the ledger would not save it.
			c.fail(older, timeoutReason(older))
		case !older.rollingBack() || !c.op.Signed.After(older.Signed):
			c.fail(older, reason)
		case c.attributesKnown(older):
			c.decide(older, cfn.StatusSuccess, reason, nil)
		default:
			c.decide(older, cfn.StatusFailed, reason, nil)
		}
		c.stop(older, Superseded)
		c.superseded = true
	}
}

// deletesAlongWith reports whether both are Deletes that CloudFormation sent at about the same time.
func (op *entry) deletesAlongWith(other *entry) bool {
	bothDelete := op.Request == cfn.RequestDelete && other.Request == cfn.RequestDelete && !op.unrequested() && !other.unrequested()
	return bothDelete && op.Signed.Sub(other.Signed).Abs() <= stack.ClockSkew
}
