package cloud

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"stackhand/internal/sandbox/sim"
)

// largestRequest is above any AWS limit that the services enforce themselves.
const largestRequest = 16 << 20

// Site is a web server that is not an AWS API, such as the bucket that takes custom resources' replies.
type Site struct {
	Name  string
	Serve Operation
}

// Do serves a request in memory. It makes the account an HTTP client for the SDK, which then never opens a socket.
func (a *Account) Do(r *http.Request) (*http.Response, error) {
	response, err := a.exchange(r)
	if err != nil {
		return nil, &url.Error{Op: r.Method, URL: r.URL.String(), Err: err}
	}
	return &http.Response{
		StatusCode: response.Status, Header: response.Header, Request: r,
		Body: io.NopCloser(bytes.NewReader(response.Body)), ContentLength: int64(len(response.Body)),
	}, nil
}

// ServeHTTP serves a request from a socket, while the Sim follows the wall clock.
func (a *Account) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, largestRequest))
	if err != nil {
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		return
	}
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(body))
	var response Response
	var failure error
	err = a.Sim.Do(r.Context(), func() { response, failure = a.exchange(r) })
	if err != nil || failure != nil || response.Status == 0 {
		panic(http.ErrAbortHandler) // drops the connection
	}
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.Status)
	_, _ = w.Write(response.Body)
}

func (a *Account) exchange(r *http.Request) (Response, error) {
	c := &Call{HTTP: r, account: a}
	defer func() { c.HTTP = nil }()
	if r.Body != nil {
		var err error
		c.Body, err = io.ReadAll(r.Body)
		if err != nil {
			return Response{}, err
		}
	}
	protocol, serve := a.route(c)
	if serve == nil {
		return Response{}, &net.DNSError{Err: "no such host in the sandbox", Name: r.URL.Hostname(), IsNotFound: true}
	}
	if err := a.Sleep(r.Context(), a.Latency); err != nil {
		return Response{}, err
	}
	c.At = a.Now()
	a.Calls = append(a.Calls, c)
	c.Fault = a.faultFor(c)
	if err := a.dropConnection(c, Hang, ResetBefore, CrashBefore); err != nil {
		return Response{}, err
	}
	response := a.respond(c, protocol, serve)
	if errors.Is(c.Err, context.DeadlineExceeded) {
		return Response{}, c.Err // the caller has stopped waiting
	}
	if a.Observe != nil {
		a.Observe(c, response)
	}
	return response, a.dropConnection(c, ResetAfter, CrashAfter)
}

// dropConnection ends a call without a response, if its fault is one of those given.
func (a *Account) dropConnection(c *Call, faults ...Fault) error {
	if !slices.Contains(faults, c.Fault) {
		return nil
	}
	if c.Fault == Hang {
		return a.Sleep(c.HTTP.Context(), sim.Forever)
	}
	if c.Fault == CrashBefore || c.Fault == CrashAfter {
		a.Kill(a.Current())
	}
	return &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
}

func (a *Account) respond(c *Call, protocol Protocol, serve Operation) Response {
	var response Response
	if injected := c.Fault.errorFor(c, protocol); injected != nil {
		c.Err = injected
	} else {
		response, c.Err = serve(c)
	}
	if c.Err != nil {
		known, ok := errors.AsType[*Error](c.Err)
		if !ok {
			known = Errorf("ValidationException", "%v", c.Err)
		}
		response = protocol.Fail(known)
	}
	if response.Header == nil {
		response.Header = http.Header{}
	}
	if response.Status == 0 {
		response.Status = http.StatusOK
	}
	response.Header.Set("Content-Length", strconv.Itoa(len(response.Body)))
	response.Header.Set("X-Amzn-Requestid", a.UUID())
	return response
}

// route finds the service in the signature's scope, so that one endpoint can stand for all of them.
func (a *Account) route(c *Call) (Protocol, Operation) {
	_, credential, _ := strings.Cut(c.HTTP.Header.Get("Authorization"), "Credential=")
	scope := strings.Split(credential, "/") // key/date/region/service/aws4_request
	if len(scope) < 5 {
		site, ok := a.Sites[c.HTTP.Host]
		c.Service = site.Name
		c.Action = c.HTTP.Method
		fromSocket := c.HTTP.RequestURI != ""
		if !ok && fromSocket {
			c.Service = "http"
			site.Serve = refuse(Errorf("MissingAuthenticationToken", "this is the Stackhand sandbox; it takes signed AWS requests"))
		}
		return RestXML, site.Serve
	}
	c.Principal = scope[0]
	c.Region = scope[2]
	c.Service = scope[3]
	service := a.services[c.Service]
	if service == nil {
		return JSON, refuse(Unsupported("the service " + c.Service))
	}
	serve := service.find(c)
	if serve == nil {
		serve = refuse(Unsupported(fmt.Sprintf("%s (%s %s)", c.Name(), c.HTTP.Method, c.HTTP.URL.Path)))
	}
	return service.protocol, serve
}

func refuse(err error) Operation { return func(*Call) (Response, error) { return Response{}, err } }
