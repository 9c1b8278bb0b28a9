package edgecleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"stackhand/internal/engine/edgesweep"
	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/clock"
	"stackhand/internal/platform/telemetry"
	"stackhand/internal/resource/lambdaarn"
	"stackhand/internal/template"
)

const (
	// maxEventPages bounds how far back a sweep looks. A page has about 100 events.
	maxEventPages = 30
	// sweepTime and sweepSaveTime fit in the function's shortest timeout.
	sweepTime     = 20 * time.Second
	sweepSaveTime = 4 * time.Second
)

// sweep is the ledger record of a search for what a stack's failed deployments have left behind. A deployment that
// fails before its cleanup resource is created still retains the function, and no Delete request follows for it.
//
// The search reads the stack's events once the stack is at rest, and then deletes what they show was abandoned. Each
// scheduled event takes it further.
type sweep struct {
	edgesweep.Request

	// Events holds those read so far, newest first, from so many Pages.
	Events    []stackEvent `json:"events,omitempty"`
	Pages     int          `json:"pages,omitempty"`
	NextToken string       `json:"nextToken,omitempty"`
	// Abandoned holds the physical ids that are left to delete. It is valid once Searched is true.
	Searched  bool     `json:"searched,omitempty"`
	Abandoned []string `json:"abandoned,omitempty"`
	// NextAttempt spaces out the attempts on a function that has replicas.
	NextAttempt time.Time `json:"nextAttempt,omitzero"`
}

// requestSweep starts a sweep of the stack, or starts it again. Only a stack in the edge region can have edge functions.
func (p *provider) requestSweep(ctx context.Context, stackID string, named ...string) error {
	if !inEdgeRegion(stackID) {
		return nil
	}
	return edgesweep.Start(ctx, p.store, stackID, p.clock.Now(), named...)
}

// sweepFamily requests a sweep of the calling stack and of its root, for a version that a request has named.
func (j job) sweepFamily(ctx context.Context, versionARN string) error {
	for _, stackID := range slices.Compact([]string{j.Stack, j.root()}) {
		if err := j.requestSweep(ctx, stackID, versionARN); err != nil {
			return err
		}
	}
	return nil
}

// runSweeps takes each sweep as far as it can. It returns no error, because the next scheduled event tries again.
func (p *provider) runSweeps(ctx context.Context) {
	work, cancel := clock.WithTimeout(ctx, p.clock, sweepTime)
	defer cancel()
	saving, cancel := clock.WithTimeout(ctx, p.clock, sweepTime+sweepSaveTime)
	defer cancel()
	records, err := ledger.ListRunning[sweep](work, p.store, edgesweep.Prefix)
	// The sweep that was tried longest ago goes first, so a slow one cannot starve the others.
	slices.SortStableFunc(records, func(a, b *ledger.Record[sweep]) int { return a.Value.NextAttempt.Compare(b.Value.NextAttempt) })
	for _, r := range records {
		if work.Err() == nil && !p.clock.Now().Before(r.Value.NextAttempt) {
			err = errors.Join(err, p.runSweep(work, saving, r))
		}
	}
	if err != nil {
		p.log.Warn("the search for abandoned edge functions will be tried again: " + awserr.Explain(err))
	}
}

// runSweep does its work with one context, and saves the progress with another that lasts longer. If the sweep was
// requested again meanwhile, the save conflicts and the new request stands.
func (p *provider) runSweep(work, saving context.Context, r *ledger.Record[sweep]) error {
	s := &r.Value
	done, err := p.advanceSweep(work, s)
	elapsed := p.clock.Now().Sub(s.Requested)
	log := p.log.With("stack", s.Stack)
	switch {
	case done, errors.Is(err, stack.ErrNotFound):
		return r.Delete(saving, p.store)
	case err != nil && !awserr.Retryable(err):
		telemetry.Alarm(log, p.clock.Now(), operation.WorkUnfinished,
			"an edge function that a failed deployment retained may be left behind: "+operation.Explain(err))
		return r.Delete(saving, p.store)
	case elapsed >= overdueAfter && err == nil && !s.Searched:
		log.Warn("the search for abandoned edge functions is dropped, because the stack has not come to rest for 14 days")
		return r.Delete(saving, p.store)
	case elapsed >= overdueAfter:
		telemetry.Alarm(log, p.clock.Now(), EdgeDeletionOverdue,
			fmt.Sprintf("gave up after 14 days on what a failed deployment of stack %s retained: %v. Finish the deletion by hand", stack.NameOf(s.Stack), s.Abandoned))
		return r.Delete(saving, p.store)
	}
	s.NextAttempt = p.clock.Now().Add(polling.Interval(elapsed / 2))
	return errors.Join(err, r.Save(saving, p.store))
}

func (p *provider) advanceSweep(ctx context.Context, s *sweep) (done bool, err error) {
	// The watchdog asks for a sweep whatever the stack's region.
	if !inEdgeRegion(s.Stack) {
		return true, nil
	}
	if atRest, err := p.isAtRest(ctx, s.Stack); err != nil || !atRest {
		return false, err
	}
	if !s.Searched {
		if err = p.search(ctx, s); err != nil || !s.Searched {
			return false, err
		}
	}
	for _, id := range slices.Clone(s.Abandoned) {
		err = p.deleteAbandoned(ctx, s.Stack, id)
		if isReplicaError(err) {
			continue
		}
		if err != nil {
			return false, err
		}
		s.Abandoned = slices.DeleteFunc(s.Abandoned, func(other string) bool { return other == id })
	}
	return len(s.Abandoned) == 0, nil
}

// mayStillRollBack lists the statuses of a stack that keeps what a failed deployment made until a person acts.
var mayStillRollBack = []types.StackStatus{types.StackStatusCreateFailed, types.StackStatusUpdateFailed, types.StackStatusUpdateRollbackFailed}

// isAtRest reports whether neither the stack nor its root has an operation in progress, or a rollback still to come.
func (p *provider) isAtRest(ctx context.Context, stackID string) (bool, error) {
	described, err := p.stacks.Get(ctx, stackID)
	if err != nil || stack.PhaseOf(described.StackStatus) != stack.Idle || slices.Contains(mayStillRollBack, described.StackStatus) {
		return false, err
	}
	if root := aws.ToString(described.RootId); root != "" && root != stackID {
		return p.isAtRest(ctx, root)
	}
	return true, nil
}

// search reads the stack's events and template, and fills in Abandoned.
func (p *provider) search(ctx context.Context, s *sweep) error {
	for s.Pages == 0 || s.NextToken != "" && s.Pages < maxEventPages {
		in := &cloudformation.DescribeStackEventsInput{StackName: &s.Stack}
		if s.NextToken != "" {
			in.NextToken = &s.NextToken
		}
		page, err := p.cloudFormation.DescribeStackEvents(ctx, in)
		if err != nil {
			return fmt.Errorf("read the events of stack %s: %w", stack.NameOf(s.Stack), err)
		}
		if s.Pages == 0 && (!endsAtRest(page.StackEvents) || s.mayPredate(page.StackEvents[0], p.clock.Now())) {
			return nil // the read was stale, or another deployment has begun
		}
		for _, e := range page.StackEvents {
			if event, relevant := relevantEvent(e); relevant {
				s.Events = append(s.Events, event)
			}
		}
		s.Pages++
		s.NextToken = aws.ToString(page.NextToken)
	}
	body, err := p.edgeStacks.Template(ctx, s.Stack)
	if err != nil {
		return err
	}
	var logicalIDs []string
	// CloudFormation garbles text outside ASCII. If that makes the template unreadable, the events alone decide.
	if model, err := template.Load(body); err == nil {
		logicalIDs = cleanedUpIn(model)
	}
	slices.Reverse(s.Events)
	h := readHistory(s.Events)
	for _, versionARN := range s.Named {
		h.name(versionARN, true)
	}
	s.Abandoned = h.abandoned(logicalIDs)
	s.Searched = true
	s.Events = nil
	return nil
}

// mayPredate reports whether the stack's newest event may be a stale read, from before the deployment that asked for
// the sweep.
func (s *sweep) mayPredate(newest types.StackEvent, now time.Time) bool {
	return aws.ToTime(newest.Timestamp).Before(s.Requested) && now.Sub(s.Requested) < stack.LongestLag
}

// endsAtRest reports whether the newest event is the end of a stack operation.
func endsAtRest(newestFirst []types.StackEvent) bool {
	if len(newestFirst) == 0 {
		return false
	}
	event, relevant := relevantEvent(newestFirst[0])
	return relevant && event.Type == "" && stack.PhaseOf(types.StackStatus(event.Status)) == stack.Idle
}

// deleteAbandoned deletes a function or version of the stack, unless something has started to use it.
func (p *provider) deleteAbandoned(ctx context.Context, stackID, physicalID string) error {
	v, isVersion := parseVersion(physicalID)
	if !isVersion {
		home, _ := arn.Parse(stackID)
		function := lambdaarn.ARN{Partition: home.Partition, Region: home.Region, AccountID: home.AccountID, Function: physicalID}
		v = version{function: physicalID, functionARN: function.String()}
	}
	target := cmp.Or(v.arn, v.functionARN)
	own, err := p.stacks.Resources(ctx, stackID)
	if err != nil {
		return err
	}
	own, err = p.withoutRetained(ctx, v, own)
	if err != nil {
		return err
	}
	used, _, err := p.findUsage(ctx, v, stack.Info{ID: stackID}, own)
	if err != nil || used.Version || used.Function && !isVersion {
		return err
	}
	live, err := p.readFunction(ctx, v)
	// A version number is never reused, but a function's name is.
	if err != nil || !live.exists || !isVersion && live.tags[stackIDTag] != stackID {
		return err
	}
	_, err = p.lambda.DeleteFunction(ctx, &lambda.DeleteFunctionInput{FunctionName: &target})
	switch {
	case isAliasConflict(err):
		p.log.Warn(target+" is kept, because an alias points at it", "stack", stackID)
	case err != nil && !isNotFound(err):
		return fmt.Errorf("delete %s: %w", target, err)
	default:
		p.log.Info(target+", which a failed deployment retained, is deleted", "stack", stackID)
	}
	return nil
}
