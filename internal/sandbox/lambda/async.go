package lambda

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/sim"
)

const largestAsyncPayload = 1 << 20

type asyncSettings struct {
	FunctionName             string
	MaximumEventAgeInSeconds int `json:",string"`
	MaximumRetryAttempts     int `json:",string"`
	DestinationConfig        struct{ OnFailure struct{ Destination string } }
}

var defaultAsync = asyncSettings{MaximumEventAgeInSeconds: 6 * 3600, MaximumRetryAttempts: 2}

// InvokeAsync queues an event. An error is retried after one minute and then two, and a throttle until the event is
// too old. Then the event goes to the function's failure destination.
func (s *Service) InvokeAsync(caller, nameOrARN string, payload []byte) error {
	f, err := s.authorizeInvoke(caller, nameOrARN)
	if err != nil {
		return err
	}
	if len(payload) > largestAsyncPayload {
		return cloud.Errorf("RequestTooLargeException", "Request must be smaller than %d bytes for the InvokeAsync operation", largestAsyncPayload).
			WithStatus(http.StatusRequestEntityTooLarge)
	}
	delays := []time.Duration{50 * time.Millisecond}
	if s.Deliveries != nil {
		delays = s.Deliveries(f, payload)
	}
	for _, delay := range delays {
		s.account.After(delay, func() { s.deliver(f, payload) })
	}
	return nil
}

func (s *Service) deliver(f *Function, payload []byte) {
	expires := s.account.Now().Add(time.Duration(f.async.MaximumEventAgeInSeconds) * time.Second)
	record := failureRecord{Version: "1.0", RequestPayload: payload}
	record.RequestContext.FunctionARN = f.ARN + ":$LATEST"
	record.RequestContext.Condition = "EventAgeExceeded"
	throttleDelay := time.Second
	for s.account.Now().Before(expires) {
		// A reservation of 0 sends an event to the destination at once, with no retry.
		if f.Reserved != nil && *f.Reserved == 0 {
			record.RequestContext.Condition = "ZeroReservedConcurrency"
			break
		}
		run, err := s.run(f, payload, sim.Forever)
		var wait time.Duration
		switch {
		case err != nil:
			// The jitter keeps events that were queued together from coming back at one instant.
			wait = throttleDelay/2 + time.Duration(s.account.Rand.Int64N(int64(throttleDelay/2)))
			throttleDelay = min(2*throttleDelay, 5*time.Minute)
		case run.ErrorType == "":
			return
		default:
			record.ResponsePayload = run.Result
			record.RequestContext.Count++
			wait = time.Duration(record.RequestContext.Count) * time.Minute
		}
		if record.RequestContext.Count > f.async.MaximumRetryAttempts {
			record.RequestContext.Condition = "RetriesExhausted"
			break
		}
		s.account.Pass(min(wait, expires.Sub(s.account.Now())))
	}
	s.sendToDestination(f, record)
}

type failureRecord struct {
	Version        string `json:"version"`
	RequestContext struct {
		FunctionARN string `json:"functionArn"`
		Condition   string `json:"condition"`
		Count       int    `json:"approximateInvokeCount"`
	} `json:"requestContext"`
	RequestPayload  json.RawMessage `json:"requestPayload"`
	ResponsePayload json.RawMessage `json:"responsePayload,omitempty"`
}

// sendToDestination uses the failed function's role. Lambda drops the record if that is denied.
func (s *Service) sendToDestination(f *Function, record failureRecord) {
	destination := f.async.DestinationConfig.OnFailure.Destination
	encoded, err := json.Marshal(record)
	parts := strings.Split(destination, ":")
	if err != nil || len(parts) < 3 {
		return
	}
	if send := s.Destinations[parts[2]]; send != nil {
		_ = send(f.Role, destination, encoded)
	} else {
		_ = s.InvokeAsync(f.Role, destination, encoded)
	}
}
