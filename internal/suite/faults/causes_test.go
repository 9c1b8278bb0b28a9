package faults_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/dynamodb"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/sandbox/events"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite/suitetest"
)

// Every failure in a history needs a cause: the history brought it about on purpose, or it met a limit of the promises.
// Faults, stale reads and outages are no cause by themselves. They may change nothing but the time taken.

// failure is something that a user would see go wrong.
type failure struct {
	// kind is one of the constants below, or an alarm's metric.
	kind   string
	reason string
	at     time.Time
	// began is when the run or the request that failed began. It is zero for an alarm.
	began time.Time
	// stackID, logicalID and request are set as far as they are known.
	stackID, logicalID string
	request            *cloudformation.Request
	// service is the ARN of the ECS service that a drain's alarm is about.
	service string
	// unrecorded is true for an alarm that names no operation.
	unrecorded bool
}

const (
	failedReply    = "FAILED reply"
	noReply        = "no reply in time"
	failedResource = "failed native resource"
)

func (f failure) says(phrases ...string) bool {
	return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(f.reason, phrase) })
}

func (f failure) String() string {
	return fmt.Sprintf("%s at %s for %s: %.600s", f.kind, f.at.Format(storyTime), f.logicalID, f.reason)
}

type cause struct {
	// limit is nil if the history brought the failure about on purpose.
	limit    *path
	explains func(failure) bool
}

// expect accepts the failures that the history brings about on purpose.
func (s *simulation) expect(explains func(failure) bool) {
	s.causes = append(s.causes, cause{nil, explains})
}

// excuse accepts the failures that are due to a limit of the promises, and counts them.
func (s *simulation) excuse(limit *path, explains func(failure) bool) {
	s.causes = append(s.causes, cause{limit, explains})
}

// explained reports whether the failure has a cause.
func (s *simulation) explained(f failure) bool {
	var limit *path
	for _, c := range s.causes {
		switch {
		case !c.explains(f):
		case c.limit == nil:
			return true
		case limit == nil:
			limit = c.limit
		}
	}
	s.tookIf(limit != nil, limit)
	return limit != nil
}

// recoveryTime is how long before a request's deadline an outage has to end, if it is to change nothing.
const recoveryTime = 10 * time.Minute

var (
	outageAtDeadline = promiseLimit("An outage that lasts into a request's last ten minutes can fail it")
	nothingCanReply  = promiseLimit("A request gets no reply if the ledger, Lambda's concurrency or the reply bucket is out in its last ten minutes")
	queueUnreadable  = promiseLimit("A request that the ledger could not record gets no reply if SQS is out in its last ten minutes")
	reconcilerMissed = promiseLimit("A request that an outage stalled can fail or get no reply if the reconciler misses a run in its last ten minutes")
	taskForgotten    = promiseLimit("A task's result is unknown if its event is lost, and an outage covers the hour after it stops")
	startUnknown     = promiseLimit("Whether a task ran is unknown if `RunTask` gets no response, and an outage covers the next hour")
	deletionUnheard  = promiseLimit("A deleted stack's records do not expire if the event is lost, and no resource got a Delete")
	secondReply      = promiseLimit("A request can get a second, different reply if the ledger cannot be reached in its last ten minutes")
	queuedForHours   = promiseLimit("Outages that keep an event in the retry queue for two hours raise an alarm")
	lostCall         = promiseLimit("The result of a user's function is unknown if Lambda fails during the call")
)

func (s *simulation) addCommonCauses() {
	s.expect(func(f failure) bool {
		return f.kind == failedResource && (f.says(errBroken.Error()) || f.says("cancelled") || f.says("Replacement type updates not supported"))
	})
	s.expect(s.repeatsEarlierFailure)
	s.excuse(outageAtDeadline, func(f failure) bool {
		if f.request == nil || f.kind == noReply {
			return false
		}
		lastMinutes := f.request.Deadline.Add(-recoveryTime)
		return f.at.After(lastMinutes) && s.wasDown(lastMinutes, f.request.Deadline)
	})
	s.excuse(nothingCanReply, func(f failure) bool {
		return (f.kind == noReply || f.kind == "ReplyLost") && f.request != nil &&
			s.wasDown(f.request.Deadline.Add(-recoveryTime), f.request.Deadline, "dynamodb", cloud.LambdaQuota, cloud.Replies)
	})
	s.excuse(queueUnreadable, func(f failure) bool {
		return (f.kind == noReply || f.kind == "ReplyLost") && f.request != nil && s.wasQueued(f.request) &&
			s.wasDown(f.request.Deadline.Add(-recoveryTime), f.request.Deadline, "sqs")
	})
	s.excuse(reconcilerMissed, func(f failure) bool {
		if f.request == nil || !s.wasDown(f.request.Sent, f.request.Deadline) {
			return false
		}
		lastMinutes := f.request.Deadline.Add(-recoveryTime)
		return f.at.After(lastMinutes) && s.missedRun(lastMinutes, f.request.Deadline)
	})
	s.excuse(taskForgotten, func(f failure) bool {
		return slices.ContainsFunc(s.ECS.Tasks, func(task *ecs.Task) bool {
			return f.says("ECS no longer shows task "+task.ID) && s.mayBeForgotten(task)
		})
	})
	s.excuse(startUnknown, s.lostItsRunTask)
	s.excuse(queuedForHours, func(f failure) bool {
		queued := f.at.Add(-2 * time.Hour)
		return f.kind == "WorkUnfinished" && f.says("waited in the retry queue for hours") &&
			s.wasDown(queued, queued) && s.wasDown(f.at.Add(-recoveryTime), f.at)
	})
}

// repeatsEarlierFailure accepts a link that is retried with rollback disabled, after a failure that is judged by itself.
func (s *simulation) repeatsEarlierFailure(f failure) bool {
	const repeated = "failed in an earlier deployment"
	return f.kind == failedReply && f.says(repeated) && slices.ContainsFunc(s.failedRequests(), func(earlier failure) bool {
		return earlier.stackID == f.stackID && earlier.logicalID == f.logicalID && !earlier.at.After(f.at) && !earlier.says(repeated)
	})
}

// lostItsCall reports whether the failure says that a function's result is unknown, and Lambda may have lost a call meanwhile.
func (s *simulation) lostItsCall(f failure) bool {
	lost := slices.ContainsFunc(s.lostCalls, func(at time.Time) bool { return !at.Before(f.began) && !at.After(f.at) })
	return f.says("the result of function", "is unknown") && (lost || s.wasDown(f.began, f.at, "lambda"))
}

// wasQueued reports whether the watchdog was handed the request while the ledger was down.
func (s *simulation) wasQueued(r *cloudformation.Request) bool {
	return slices.ContainsFunc(s.Function("watchdog").Invocations, func(run *lambda.Invocation) bool {
		return bytes.Contains(run.Payload, []byte(r.Payload.RequestID)) && s.wasDown(run.Started, run.Ended, "dynamodb")
	})
}

// missedRun reports whether a run of the reconciler between the two times was too late, was lost or was killed.
func (s *simulation) missedRun(from, until time.Time) bool {
	missed := slices.Clone(s.missedRuns)
	for _, run := range s.Function("watchdog").Invocations {
		if run.ErrorType == "Runtime.ExitError" && bytes.Contains(run.Payload, []byte(`"Scheduled Event"`)) {
			missed = append(missed, run.Started)
		}
	}
	return slices.ContainsFunc(missed, func(at time.Time) bool { return at.After(from) && at.Before(until) })
}

// excuseLateReplies accepts a second reply that differs, if it was sent without the ledger in the request's last minutes.
func (s *simulation) excuseLateReplies() {
	for _, r := range s.CloudFormation.Requests {
		for _, reply := range r.Replies {
			lastMinutes := r.Deadline.Add(-recoveryTime)
			if !bytes.Equal(reply.Body, r.Replies[0].Body) && reply.At.After(lastMinutes) && s.ledgerFailed(lastMinutes, reply.At) {
				s.took(secondReply)
				s.Tolerate(suitetest.Contradicted, r.Payload.RequestID)
			}
		}
	}
}

// ledgerFailed reports whether the ledger was down between the two times, or a call of the watchdog's to it failed.
func (s *simulation) ledgerFailed(from, until time.Time) bool {
	return s.wasDown(from, until, "dynamodb") || slices.ContainsFunc(s.Calls, func(c *cloud.Call) bool {
		failed := c.Service == "dynamodb" && c.Fault != cloud.NoFault && strings.Contains(c.Principal, "WatchdogRole")
		return failed && c.At.After(from) && !c.At.After(until)
	})
}

// excuseUnheardDeletions accepts the records of a stack of whose deletion nothing told Stackhand.
func (s *simulation) excuseUnheardDeletions() {
	for _, stack := range s.CloudFormation.Stacks {
		eventLost := slices.ContainsFunc(s.lostEvents, func(e events.Event) bool {
			return strings.Contains(e.DetailType, "Stack Status") && failure{reason: string(e.Detail)}.says(stack.ID, `"DELETE_COMPLETE"`)
		})
		ending := slices.IndexFunc(stack.Events, func(e cloudformation.Event) bool {
			return e.PhysicalID == stack.ID && (e.Status == "DELETE_IN_PROGRESS" || e.Status == "ROLLBACK_IN_PROGRESS")
		})
		if !eventLost || slices.ContainsFunc(s.CloudFormation.Requests, func(r *cloudformation.Request) bool {
			return r.Payload.StackID == stack.ID && r.Payload.RequestType == "Delete" && !r.Sent.Before(stack.Events[ending].Time)
		}) {
			continue
		}
		s.tookIf(slices.ContainsFunc(s.DynamoDB.Items(s.Table()), func(item dynamodb.Item) bool {
			_, expires := item["expires"]
			return item["pk"].Text() == stack.ID && !expires
		}), deletionUnheard)
		s.Tolerate(suitetest.Leaked, "ledger record", " of "+stack.ID)
	}
}

// verifyCauses judges each failure by itself, so the audit, which knows only their texts, is told to leave them alone.
func (s *simulation) verifyCauses() {
	s.excuseUnheardDeletions()
	s.excuseLateReplies()
	for _, f := range slices.Concat(s.failures, s.failedRequests(), s.failedResources(), s.alarms()) {
		if s.failsRollbackNeedlessly(f) {
			s.t.Errorf("a rollback was made worse: %s", f)
		} else if !s.explained(f) {
			s.t.Errorf("nothing explains this: %s", f)
		}
		if f.kind == noReply {
			s.Tolerate(suitetest.Unanswered, f.logicalID)
		} else {
			s.Tolerate(f.kind, f.reason)
		}
	}
}

// failsRollbackNeedlessly reports a FAILED reply in a rollback, which no cause excuses. The exceptions are a resource
// whose attributes are not known, and a stack whose status could not be read.
func (s *simulation) failsRollbackNeedlessly(f failure) bool {
	if f.kind != failedReply || f.says("cannot give this resource's attributes") || s.wasDown(f.at, f.at, "cloudformation") {
		return false
	}
	stack, _ := s.CloudFormation.Find(f.stackID)
	status := ""
	for _, e := range stack.Events {
		if e.LogicalID == f.logicalID && !e.Time.Before(f.request.Sent.Truncate(time.Millisecond)) {
			break
		}
		if e.PhysicalID == stack.ID {
			status = e.Status
		}
	}
	return strings.Contains(status, "ROLLBACK")
}

func (s *simulation) failedRequests() []failure {
	var found []failure
	for _, r := range s.CloudFormation.Requests {
		f := failure{stackID: r.Payload.StackID, logicalID: r.Payload.LogicalResourceID, request: r, began: r.Sent}
		switch {
		case r.Abandoned:
			continue
		case len(r.Replies) == 0 || r.Replies[0].At.After(r.Deadline):
			f.kind = noReply
			f.reason = r.Payload.RequestType
			f.at = r.Deadline
		case r.Replies[0].Status != "SUCCESS":
			f.kind = failedReply
			f.reason = r.Replies[0].Reason
			f.at = r.Replies[0].At
		default:
			continue
		}
		found = append(found, f)
	}
	return found
}

func (s *simulation) failedResources() []failure {
	var found []failure
	for _, stack := range s.CloudFormation.Stacks {
		for _, e := range stack.Events {
			// A custom resource's failure is judged by its request, and a stack's by its resources.
			hasOwnCause := strings.HasPrefix(e.Type, "Custom::") && e.Reason != "" && (strings.Contains(e.Reason, "received response status") ||
				strings.Contains(e.Reason, "did not receive a response")) || e.Type == "AWS::CloudFormation::Stack"
			if strings.HasSuffix(e.Status, "_FAILED") && !hasOwnCause {
				found = append(found, failure{kind: failedResource, reason: e.Reason, at: e.Time, stackID: stack.ID, logicalID: e.LogicalID})
			}
		}
	}
	return found
}

// alarmLine is a log line with an embedded metric.
type alarmLine struct {
	Msg, Stack, LogicalID, Service, Operation string
	AWS                                       struct {
		Timestamp         int64
		CloudWatchMetrics []struct{ Metrics []struct{ Name string } }
	} `json:"_aws"`
}

func (s *simulation) alarms() []failure {
	var found []failure
	for _, text := range s.Logs.All() {
		var line alarmLine
		if !strings.Contains(text, `"_aws"`) || json.Unmarshal([]byte(text), &line) != nil {
			continue
		}
		f := failure{
			kind: line.AWS.CloudWatchMetrics[0].Metrics[0].Name, reason: line.Msg, at: time.UnixMilli(line.AWS.Timestamp).UTC(),
			stackID: line.Stack, logicalID: line.LogicalID, service: line.Service, unrecorded: line.Operation == "",
		}
		if s.Install.Resource(f.kind+"Alarm") == nil {
			continue
		}
		f.request = s.requestBehind(f)
		found = append(found, f)
	}
	return found
}

// requestBehind returns the request that an alarm is about: the resource's latest that got no plain SUCCESS in time. A
// reply is given up at its request's deadline, even if it only repeats one that arrived.
func (s *simulation) requestBehind(f failure) *cloudformation.Request {
	if r := s.requestToldOf(f); r != nil {
		return r
	}
	for _, r := range slices.Backward(s.CloudFormation.Requests) {
		succeeded := len(r.Replies) > 0 && r.Replies[0].At.Before(r.Deadline) &&
			!slices.ContainsFunc(r.Replies, func(reply cloudformation.Reply) bool { return reply.Reason != "" })
		// An alarm is raised before its reply is saved, so the request's own success can still win that race.
		concerned := !succeeded || r.Replies[0].At.After(f.at)
		switch {
		case f.kind == "ReplyLost":
			concerned = f.at.After(r.Deadline.Add(-time.Minute))
		case f.kind == "RollbackUnfinished" && f.unrecorded:
			concerned = f.at.After(r.Deadline.Add(-recoveryTime)) && f.at.Before(r.Deadline)
		case f.kind == "RollbackUnfinished" && f.says(": timed out after"):
			concerned = concerned && f.at.After(r.Deadline.Add(-recoveryTime))
		}
		if r.Payload.StackID == f.stackID && r.Payload.LogicalResourceID == f.logicalID && !r.Sent.After(f.at) && concerned {
			return r
		}
	}
	return nil
}

// requestToldOf returns the request whose reply, sent along with the alarm, tells of it. A newer one may be waiting by then.
func (s *simulation) requestToldOf(alarm failure) *cloudformation.Request {
	for _, r := range s.CloudFormation.Requests {
		told := slices.ContainsFunc(r.Replies, func(reply cloudformation.Reply) bool {
			tells := strings.Contains(reply.Reason, "an alarm was raised") || strings.Contains(reply.Reason, "the rollback cannot go on")
			return tells && reply.At.Sub(alarm.at).Abs() < time.Second
		})
		if told && r.Payload.StackID == alarm.stackID && r.Payload.LogicalResourceID == alarm.logicalID {
			return r
		}
	}
	return nil
}
