package operation

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/continuation"
	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
)

// Status is an unfinished operation, as it may be shown to people: it holds no URL and no property.
type Status struct {
	Ref
	// Root is the ARN of the outermost stack, if the operation's is nested.
	Root     string
	Request  cfn.RequestType
	Type     string
	Function string
	Phase    stack.Phase
	Started  time.Time
	Deadline time.Time
	// Reply is empty until the reply has been decided.
	Reply     cfn.StatusType
	Stopping  Stop
	Waiting   string
	LastError string
	// Execution names the operation's latest execution, which may not have started yet.
	Execution string
}

// Running lists the unfinished operations of one stack, or of all if stackID is empty.
func (e *Engine) Running(ctx context.Context, stackID string) ([]Status, error) {
	var records []*ledger.Record[record]
	var err error
	if stackID == "" {
		records, err = ledger.ListRunning[record](ctx, e.Store, recordPrefix)
	} else {
		records, err = ledger.List[record](ctx, e.Store, stackID, recordPrefix)
	}
	var running []Status
	for _, r := range records {
		for _, op := range r.Value.Operations {
			// A link has no work of its own: the operation at the head of its chain is listed.
			if op.state() != done && op.Type != continuation.Type && !op.Audit {
				running = append(running, statusOf(r.Key, op))
			}
		}
	}
	return running, err
}

// IsRunning reports whether the stack has an unfinished operation on a resource of the type.
func (e *Engine) IsRunning(ctx context.Context, stackID, resourceType string) (bool, error) {
	running, err := e.Running(ctx, stackID)
	return slices.ContainsFunc(running, func(s Status) bool { return s.Type == resourceType }), err
}

func refOf(key ledger.Key, op *entry) Ref {
	return Ref{Stack: key.Partition, Resource: strings.TrimPrefix(key.Sort, recordPrefix), ID: op.ID}
}

func statusOf(key ledger.Key, op *entry) Status {
	status := Status{
		Ref: refOf(key, op), Root: op.Stack.RootID,
		Request: op.Request, Type: op.Type, Function: op.Function, Phase: op.Stack.Phase, Started: op.Started, Deadline: op.Deadline,
		Stopping: op.Stop, Waiting: op.Waiting, LastError: op.LastError, Execution: ExecutionName(op.ID, op.Driver.Generation),
	}
	if op.Reply != nil {
		status.Reply = op.Reply.Status
	}
	return status
}
