package lambda

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/sim"
)

// Invocation is one run of a function.
type Invocation struct {
	RequestID      string
	Payload        []byte
	Started, Ended time.Time
	// Result is what the function returned: if ErrorType is set, the error document.
	Result    []byte
	ErrorType string
}

// FunctionError is a handler's error with a type of its own.
type FunctionError struct {
	Type    string `json:"errorType"`
	Message string `json:"errorMessage"`
}

func (e *FunctionError) Error() string { return e.Message }

// Invoke runs a function for a caller, who is a role's name or a service principal, and waits for it. The function runs
// on if the caller is killed. An error means that it did not run.
func (s *Service) Invoke(caller, nameOrARN string, payload []byte) (*Invocation, error) {
	f, err := s.authorizeInvoke(caller, nameOrARN)
	if err != nil {
		return nil, err
	}
	return s.run(f, payload, sim.Forever)
}

func (s *Service) authorizeInvoke(caller, nameOrARN string) (*Function, error) {
	if err := s.account.Authorize(caller, "lambda:InvokeFunction", s.arnOf(nameOrARN), nil); err != nil {
		return nil, err
	}
	f, err := s.Find(nameOrARN)
	if err == nil && strings.HasSuffix(caller, ".amazonaws.com") && !f.invokers[caller] {
		return nil, cloud.Denied(caller, "lambda:InvokeFunction", f.ARN)
	}
	return f, err
}

// acquire takes one execution from the function's reservation, or else from the account's unreserved pool.
func (s *Service) acquire(f *Function) (release func(), err error) {
	throttled := cloud.Errorf("TooManyRequestsException", "Rate Exceeded.").WithStatus(http.StatusTooManyRequests)
	if f.Reserved != nil {
		if f.running >= *f.Reserved {
			return nil, throttled
		}
		f.running++
		return func() { f.running-- }, nil
	}
	if s.unreservedRunning >= s.Unreserved() || s.account.Down(cloud.LambdaQuota) {
		return nil, throttled
	}
	f.running++
	s.unreservedRunning++
	return func() {
		f.running--
		s.unreservedRunning--
	}, nil
}

// run returns context.DeadlineExceeded if the function outlasts the caller's patience. The function then runs on.
func (s *Service) run(f *Function, payload []byte, patience time.Duration) (*Invocation, error) {
	release, err := s.acquire(f)
	if err != nil {
		return nil, err
	}
	run := &Invocation{RequestID: s.account.UUID(), Payload: payload, Started: s.account.Now()}
	f.Invocations = append(f.Invocations, run)
	supervisor := s.account.Go(func() {
		run.fail(&FunctionError{"Runtime.ExitError", "Runtime exited with error: signal: killed"})
		code := s.account.Go(func() { s.execute(f, run) })
		if !s.account.Wait(f.Timeout, &code.Ended) {
			s.account.Kill(code)
			run.fail(&FunctionError{"Sandbox.Timedout", fmt.Sprintf("Task timed out after %.2f seconds", f.Timeout.Seconds())})
		}
		release()
		run.Ended = s.account.Now()
	})
	if !s.account.Wait(min(2*f.Timeout, patience), &supervisor.Ended) && patience < 2*f.Timeout {
		return nil, context.DeadlineExceeded
	}
	return run, nil
}

func (s *Service) execute(f *Function, run *Invocation) {
	defer func() {
		if cause := recover(); cause != nil {
			run.fail(&FunctionError{"Runtime.Panic", fmt.Sprint(cause)})
		}
	}()
	ctx := lambdacontext.NewContext(context.Background(), &lambdacontext.LambdaContext{AwsRequestID: run.RequestID, InvokedFunctionArn: f.ARN})
	ctx, cancel := s.account.WithDeadline(ctx, run.Started.Add(f.Timeout))
	defer cancel()
	handler := s.standIn(f)
	if s.HasCode(f) {
		handler = f.handler
	}
	result, err := handler(ctx, run.Payload)
	run.Result = bytes.Clone(result) // concurrent invocations share the handler, and lambda.NewHandler reuses its buffer
	run.ErrorType = ""
	if err != nil {
		typed, ok := err.(*FunctionError) //nolint:errorlint // a runtime reports the outermost type
		if !ok {
			typed = &FunctionError{"errorString", err.Error()}
		}
		run.fail(typed)
		_, _ = f.Log.Write(run.Result)
	}
}

func (run *Invocation) fail(err *FunctionError) {
	run.ErrorType = err.Type
	run.Result, _ = json.Marshal(err)
}

func (s *Service) invokeOverWire(c *cloud.Call) (cloud.Response, error) {
	if c.HTTP.Header.Get("X-Amz-Invocation-Type") == "Event" {
		return cloud.Response{Status: http.StatusAccepted}, s.InvokeAsync(c.Principal, c.HTTP.PathValue("name"), c.Body)
	}
	f, err := s.authorizeInvoke(c.Principal, c.HTTP.PathValue("name"))
	if err != nil {
		return cloud.Response{}, err
	}
	run, err := s.run(f, c.Body, s.account.TimeLeft(c.HTTP.Context()))
	if err != nil {
		return cloud.Response{}, err
	}
	response := cloud.Response{Header: http.Header{}, Body: run.Result}
	if run.ErrorType != "" {
		response.Header.Set("X-Amz-Function-Error", "Unhandled")
	}
	return response, nil
}
