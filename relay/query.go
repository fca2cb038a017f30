package relay

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"gaiad/internal/loopback"
	"gaiad/internal/sse"
)

const cancelLimit = 10 * time.Second

// errEnded means that the client's response is complete, though the sidecar's was not.
var errEnded = errors.New("the relay ended the stream")

// syntheticError stands in for the terminal event that a sidecar did not send.
type syntheticError struct {
	Type   string `json:"type"`
	Detail string `json:"detail"`
	Source string `json:"source"`
}

// copyQuery is copyBody for a stream that must end in a final or error event.
func (x *exchange) copyQuery(response *http.Response) error {
	delete(x.writer.Header(), "Content-Length") // an event may be added
	watcher := newWatcher()
	err := x.copyBody(response, watcher)
	x.sendHeader(response.StatusCode)
	_, _ = x.writer.Write(watcher.closeFrame())
	switch {
	case !watcher.terminated:
		x.endRun(watcher.runID)
	case watcher.failed:
		x.progress.ending = "the agent reported an error"
	default:
		x.progress.ending = "the agent gave its answer"
	}
	if err != nil {
		return errEnded
	}
	return nil
}

// endRun tells both sides about a run that has no terminal event.
func (x *exchange) endRun(runID string) {
	if clientLeft := errors.Is(context.Cause(x.ctx), context.Canceled); !clientLeft {
		detail := x.truncationReason()
		x.allowLastWrite()
		_, _ = x.writer.Write(sse.Frame(syntheticError{Type: "error", Detail: detail, Source: "daemon_relay"}))
		_ = x.client.Flush()
		if !errors.Is(context.Cause(x.ctx), errCancelled) {
			x.relay.options.Events.Warn("run.cut", x.agent, "run %s of %s ended without an answer. %s", x.progress.id, x.agent, detail)
		}
	}
	x.cancelRun(runID)
}

// cancelRun asks the sidecar to stop work on a run, which is the request's unless an event named another.
// It comes before the connection is closed, so that the sidecar still knows the run.
func (x *exchange) cancelRun(runID string) {
	x.endUpload()
	if x.upload.fields != nil {
		runID = cmp.Or(runID, x.upload.fields.Value("run_id"))
	}
	if runID == "" || runID == "." || runID == ".." {
		return
	}
	address := loopback.URL(x.peer.Port) + Prefix + x.agent + "/query/" + url.PathEscape(runID) + "/cancel"
	outcome := "it agreed"
	if err := loopback.Expect200(x.relay.cancels, cancelLimit, http.MethodPost, address, x.peer.Token); err != nil {
		outcome = err.Error()
	}
	x.relay.options.Events.Routine("run.cancelled", x.agent, "asked %s to cancel run %s: %s", x.agent, x.progress.id, outcome)
}
