package gateway

import (
	"bytes"
	"io"
	"net/http"

	"gaiad/internal/modelserver"
)

// Endpoint is the gateway as the daemon's own work calls it, with no socket between them.
func (g *Gateway) Endpoint(caller Caller) modelserver.Endpoint {
	caller.patient = true
	return modelserver.Endpoint{BaseURL: "http://gaiad" + apiPrefix, Via: &inProcess{g, caller}}
}

type inProcess struct {
	gateway *Gateway
	caller  Caller
}

// RoundTrip returns once the answer is whole.
func (p *inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	recorded := &recorder{header: http.Header{}, status: http.StatusOK}
	request.Header.Del("Via") // it has not been anywhere
	p.serve(recorded, request)
	return &http.Response{StatusCode: recorded.status, Header: recorded.header, Body: io.NopCloser(recorded)}, nil
}

// serve keeps what came of an answer that was cut off inside an event. Its reader finds that it is not complete.
func (p *inProcess) serve(w http.ResponseWriter, request *http.Request) {
	defer func() {
		if cause := recover(); cause != nil && cause != any(http.ErrAbortHandler) {
			panic(cause)
		}
	}()
	p.gateway.Serve(w, request, p.caller)
}

// takeBack drops what an interrupted attempt has written for a patient caller, who is always in this process.
func (r *reply) takeBack() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writer.(*recorder).Reset()
	r.midEvent = false
}

// recorder is a response in memory.
type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
func (r *recorder) Flush()                 {}
