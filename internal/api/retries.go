package api

import (
	"net/http"
	"time"

	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/retryqueue"
	"stackhand/internal/engine/stack"
)

// Retry is a request or an event that waits in the retry queue.
type Retry struct {
	ID       string    `json:"messageId"`
	Function string    `json:"function"`
	Since    time.Time `json:"since"`
	// The rest is empty where the event does not say.
	StackID   string `json:"stackId,omitempty"`
	StackName string `json:"stackName,omitempty"`
	LogicalID string `json:"logicalId,omitempty"`
	Request   string `json:"request,omitempty"`
	// Replied is true if CloudFormation has had its reply, and only the work is left.
	Replied bool `json:"replied,omitempty"`
}

// listRetries does not read the ledger, because the queue fills when the ledger is out of reach.
func (s *server) listRetries(r *http.Request) (Page[Retry], error) {
	sc, err := scopeOf(r)
	if err != nil {
		return Page[Retry]{}, err
	}
	messages, err := s.retries.Peek(r.Context())
	if err != nil {
		return Page[Retry]{}, err
	}
	var retries []Retry
	for _, m := range messages {
		// Marking a stack for expiry holds nothing up, so it is left out.
		if retry := retryOf(m); m.Expire == "" && sc.covers(retry.StackID) {
			retries = append(retries, retry)
		}
	}
	return paginate(r, retries, func(retry Retry) string { return oldestFirst(retry.Since) + retry.ID })
}

func retryOf(m retryqueue.Message) Retry {
	failure := m.Innermost()
	retry := Retry{ID: m.ID, Function: failure.Function(), Since: m.Sent, StackID: failure.StackID(), Replied: m.Rollback != nil}
	retry.StackName = stack.NameOf(retry.StackID)
	if request, ok := operation.ParseRequest(failure.RequestPayload); ok {
		retry.LogicalID = request.LogicalResourceID
		retry.Request = string(request.RequestType)
	}
	return retry
}
