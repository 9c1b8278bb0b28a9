// Package stack reports what CloudFormation says of a stack: which phase it is in, and what it owns.
package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/platform/awserr"
)

// Phase is what a stack is in the middle of.
type Phase string

// The phases. Idle is any status that is not in progress.
const (
	Idle     Phase = "idle"
	Forward  Phase = "forward"
	Rollback Phase = "rollback"
	Cleanup  Phase = "cleanup"
	Teardown Phase = "teardown"
)

// LongestLag is the longest that a read is assumed to lag behind a change, unless it is known to be stale.
const LongestLag = 2 * time.Minute

// MaxStaleness is how long a status that does not fit is read again. After that it is believed.
const MaxStaleness = 5 * time.Minute

// ErrNotFound means that this account and region have no such stack.
var ErrNotFound = errors.New("the stack does not exist in this account and region")

// Info is a stack at one moment.
type Info struct {
	ID string `json:"id"`
	// RootID is empty unless the stack is nested.
	RootID string            `json:"rootId,omitempty"`
	Status types.StackStatus `json:"status"`
	Phase  Phase             `json:"phase"`
	// Reverting is true during Stackhand's own post-deploy revert, whose Phase is Rollback.
	Reverting bool `json:"reverting,omitempty"`
	// RollbackDisabled is true if a failed deployment stays as it is, with its cleanup left to a later one.
	RollbackDisabled bool `json:"rollbackDisabled,omitempty"`
	// RootAtRest is true if the stack is nested and in progress, but its root is not. One of the reads may be stale.
	RootAtRest bool `json:"-"`
	// CleanupPending is true if the stack is nested and shows its cleanup, but its root is still being updated. That
	// cleanup has not begun, and never does if the root rolls back.
	CleanupPending bool `json:"-"`
	// ReversesFrom is set if a rollback may reverse earlier deployments too: it reverses all that started then or later.
	// ReversesFromError says why that could not be found out.
	ReversesFrom      time.Time `json:"reversesFrom,omitzero"`
	ReversesFromError string    `json:"-"`
	// StableAt is set with ReversesFrom, if it is known. The rollback reverses every request that was sent after it.
	StableAt time.Time `json:"stableAt,omitzero"`
	// ServiceRole is the role that CloudFormation uses for this stack, if it has one.
	ServiceRole string     `json:"serviceRole,omitempty"`
	Deployment  Deployment `json:"deployment"`
}

// Name returns the stack's name.
func (i Info) Name() string { return NameOf(i.ID) }

// RootName returns the name of the outermost stack.
func (i Info) RootName() string { return NameOf(cmp.Or(i.RootID, i.ID)) }

// Ending reports whether every resource is being deleted: a teardown, or the rollback of a Create.
func (i Info) Ending() bool {
	return i.Status == types.StackStatusDeleteInProgress || i.Status == types.StackStatusRollbackInProgress
}

// NameOf returns the name in a stack's ARN. Anything else is returned as it is.
func NameOf(stackID string) string {
	parsed, err := arn.Parse(stackID)
	parts := strings.Split(parsed.Resource, "/")
	if err == nil && len(parts) == 3 {
		return parts[1]
	}
	return stackID
}

// Deployment identifies one stack operation, together with its rollback.
type Deployment struct {
	Started    time.Time `json:"started"`
	Operations []string  `json:"operations,omitempty"`
}

// Same reports whether both are one deployment. AWS promises neither that a rollback keeps the stack's update time nor
// that it keeps listing the operation's id, so either is taken as proof.
func (d Deployment) Same(other Deployment) bool {
	return d.Started.Equal(other.Started) ||
		slices.ContainsFunc(d.Operations, func(id string) bool { return slices.Contains(other.Operations, id) })
}

// DeploymentOf returns the stack's latest deployment.
func DeploymentOf(s types.Stack) Deployment {
	d := Deployment{Started: aws.ToTime(s.CreationTime)}
	if s.LastUpdatedTime != nil {
		d.Started = *s.LastUpdatedTime
	}
	if s.DeletionTime != nil && strings.HasPrefix(string(s.StackStatus), "DELETE_") {
		d.Started = *s.DeletionTime
	}
	for _, operation := range s.LastOperations {
		d.Operations = append(d.Operations, aws.ToString(operation.OperationId))
	}
	return d
}

// Reader asks CloudFormation about stacks.
type Reader struct {
	client *cloudformation.Client
	store  ledger.Store
}

// NewReader returns a Reader. The store is where a post-deploy revert is marked.
func NewReader(cfg aws.Config, store ledger.Store) *Reader {
	return &Reader{client: cloudformation.NewFromConfig(cfg), store: store}
}

// Get returns the stack as CloudFormation describes it, or ErrNotFound, or ErrHidden.
func (r *Reader) Get(ctx context.Context, nameOrID string) (types.Stack, error) {
	if nameOrID == "" { // DescribeStacks would list every stack
		return types.Stack{}, ErrNotFound
	}
	out, err := r.client.DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &nameOrID})
	if missing(err) || err == nil && len(out.Stacks) == 0 {
		return types.Stack{}, r.whyMissing(ctx, nameOrID)
	}
	if err != nil {
		return types.Stack{}, fmt.Errorf("describe stack %s: %w", NameOf(nameOrID), err)
	}
	return out.Stacks[0], nil
}

// missing matches on the text, because CloudFormation has no error code for it.
func missing(err error) bool {
	return awserr.Is(err, "ValidationError") && strings.Contains(awserr.Message(err), "does not exist")
}

// Describe returns the stack's phase. A nested stack is in a rollback whenever its root is.
func (r *Reader) Describe(ctx context.Context, stackID string) (Info, error) {
	s, err := r.Get(ctx, stackID)
	if err != nil {
		return Info{}, err
	}
	info := Info{
		ID: aws.ToString(s.StackId), RootID: aws.ToString(s.RootId), Status: s.StackStatus, Phase: PhaseOf(s.StackStatus),
		ServiceRole: aws.ToString(s.RoleARN), Deployment: DeploymentOf(s),
	}
	if info.Phase == Idle {
		return info, nil
	}
	root := s
	if info.RootID != "" {
		root, err = r.Get(ctx, info.RootID)
		if err != nil {
			return Info{}, err
		}
		// A child that has finished is rolled back by what may look like a new operation of its own.
		info.RootAtRest = PhaseOf(root.StackStatus) == Idle
		if !info.RootAtRest {
			info.Deployment = DeploymentOf(root)
		}
	}
	info.RollbackDisabled = aws.ToBool(root.DisableRollback)
	revert, err := r.runningRevert(ctx, root)
	if err != nil {
		return Info{}, err
	}
	if revert != nil {
		info.Reverting = true
		info.ReversesFrom = revert.ReversesFrom
		info.StableAt = revert.StableAt
	}
	if info.Reverting || PhaseOf(root.StackStatus) == Rollback {
		info.Phase = Rollback
	}
	info.CleanupPending = info.Phase == Cleanup && root.StackStatus == types.StackStatusUpdateInProgress
	return info, nil
}

// PhaseOf maps a status to its phase.
func PhaseOf(status types.StackStatus) Phase {
	switch status {
	case types.StackStatusCreateInProgress, types.StackStatusUpdateInProgress, types.StackStatusImportInProgress:
		return Forward
	case types.StackStatusRollbackInProgress, types.StackStatusUpdateRollbackInProgress,
		types.StackStatusUpdateRollbackCompleteCleanupInProgress, types.StackStatusImportRollbackInProgress:
		return Rollback
	case types.StackStatusUpdateCompleteCleanupInProgress:
		return Cleanup
	case types.StackStatusDeleteInProgress:
		return Teardown
	default:
		return Idle
	}
}
