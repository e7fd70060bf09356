package harness

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
)

// A Wire sits between clients and the API server. It records their requests, and can
// fail them or hold back their watches.
type Wire struct {
	mu       sync.Mutex
	requests []Request
	fault    Fault
	held     chan struct{}
}

// A Request is anything but a watch or discovery.
type Request struct{ Method, Path string }

// IsGroupWrite reports whether the request changes a group in the namespace.
func (r Request) IsGroupWrite(namespace string) bool {
	return r.Method != http.MethodGet && strings.Contains(r.Path, "/namespaces/"+namespace+"/podgroups")
}

// A Fault answers a request for a group in place of the server, which it can reach
// through send.
type Fault func(request *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error)

// Wrap returns a copy of config that uses the wire.
func (w *Wire) Wrap(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{w, next} })
	return config
}

// Requests returns the requests so far.
func (w *Wire) Requests() []Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.requests)
}

// During returns the requests that were made while action ran.
func (w *Wire) During(action func()) []Request {
	before := len(w.Requests())
	action()
	return w.Requests()[before:]
}

// GroupWrites counts the writes to groups in a namespace.
func (w *Wire) GroupWrites(namespace string) int {
	return len(slices.DeleteFunc(w.Requests(), func(r Request) bool { return !r.IsGroupWrite(namespace) }))
}

// SetFault sets the fault for all requests from now on, or none for nil.
func (w *Wire) SetFault(fault Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fault = fault
}

// HoldWatches makes caches go stale, or lets them catch up.
func (w *Wire) HoldWatches(hold bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if hold && w.held == nil {
		w.held = make(chan struct{})
	} else if !hold && w.held != nil {
		close(w.held)
		w.held = nil
	}
}

type transport struct {
	wire *Wire
	next http.RoundTripper
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Query().Get("watch") == "true" {
		response, err := t.next.RoundTrip(request)
		if err == nil {
			response.Body = heldBody{response.Body, t.wire, request.Context()}
		}
		return response, err
	}
	path := request.URL.Path
	isDiscovery := strings.Count(path, "/") <= 2 || (strings.HasPrefix(path, "/apis/") && strings.Count(path, "/") == 3)
	t.wire.mu.Lock()
	if !isDiscovery {
		t.wire.requests = append(t.wire.requests, Request{request.Method, path})
	}
	fault := t.wire.fault
	t.wire.mu.Unlock()
	if fault != nil && strings.Contains(path, "/podgroups") {
		return fault(request, t.next.RoundTrip)
	}
	return t.next.RoundTrip(request)
}

type heldBody struct {
	io.ReadCloser
	wire *Wire
	ctx  context.Context
}

func (b heldBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	b.wire.mu.Lock()
	held := b.wire.held
	b.wire.mu.Unlock()
	if held != nil {
		select {
		case <-held:
		case <-b.ctx.Done():
		}
	}
	return n, err
}
