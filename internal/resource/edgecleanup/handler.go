package edgecleanup

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/aws/aws-lambda-go/lambda"

	"stackhand/internal/platform/schedule"
	"stackhand/internal/platform/settings"
)

// handler takes the function's EventBridge events, and passes everything else to the engine.
type handler struct {
	*provider
	engine  lambda.Handler
	offline bool
}

// Invoke implements lambda.Handler.
func (h handler) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	var event struct {
		Source string `json:"source"`
		Detail struct {
			StackID       string `json:"stack-id"`
			ResourceType  string `json:"resource-type"`
			StatusDetails struct {
				Status string `json:"status"`
			} `json:"status-details"`
		} `json:"detail"`
	}
	_ = json.Unmarshal(payload, &event) // the engine reports a payload that is not an event
	switch {
	case event.Source != schedule.Source && event.Source != "aws.cloudformation":
		return h.engine.Invoke(ctx, payload)
	case h.offline:
		return nil, errors.New(settings.OfflineAdvice)
	case event.Source == schedule.Source:
		h.runSweeps(ctx)
		return []byte("null"), nil
	case event.Detail.ResourceType == functionType && event.Detail.StatusDetails.Status != deleteSkipped:
		return []byte("null"), nil // the rule cannot pair each type with its own statuses
	}
	// A stack has retained a function, or a cleanup resource has failed.
	return []byte("null"), h.requestSweep(ctx, event.Detail.StackID)
}
