package conformance

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"

	"gaiad/client"
	"gaiad/internal/fault"
)

const (
	runLimit     = 5 * time.Minute  // a first answer may have to load a model
	silenceLimit = 30 * time.Second // three keepalives missed
	closeLimit   = 5 * time.Second
)

// earlyCancelSince is the first contract that is known to remember the cancel of a run that has not arrived.
const earlyCancelSince = "2.24"

// eventFields are what each type of event must have. Other types and fields are allowed.
var eventFields = map[string][]field{
	"status":             {{"message", text}},
	"token":              {{"delta", text}},
	"reasoning":          {{"delta", text}},
	"tool_call":          {{"tool", text}, {"args", nested}},
	"tool_result":        {{"tool", text}, {"data", anything}},
	"needs_confirmation": {{"run_id", text}, {"action", text}, {"summary", text}},
	"needs_input":        {{"run_id", text}, {"request_id", text}, {"question", text}, {"options", array}},
	"final":              {{"answer", text}},
	"error":              {{"detail", text}, {"status", number}},
}

// run is what a stream has held so far.
type run struct {
	tokens  int
	last    object // the final or error event
	midway  bool   // a data line awaits its blank line
	headers error  // a fault in them, which is reported only if the events have none
}

func (p *probe) answer(ctx context.Context) error {
	got, err := p.ask(ctx, uuid.NewString())
	err = cmp.Or(err, got.headers)
	if err == nil && valueOf[string](got.last, "type") == "error" {
		return remark("the stream is well formed, but the run failed: " + valueOf[string](got.last, "detail"))
	}
	return err
}

func (p *probe) earlyCancel(ctx context.Context) error {
	if err := p.hasRunRoute(ctx, "cancel"); err != nil {
		return err
	}
	runID := uuid.NewString()
	status, reply, err := p.fetch(ctx, post(p.runPath(runID, "cancel"), ""), http.StatusOK, http.StatusNotFound)
	switch {
	case err != nil:
		return err
	case status == http.StatusNotFound:
		return remark("cancel answers 404 for a run that it does not know, so such a cancel is lost")
	case valueOf[string](reply, "run_id") != runID || string(reply["cancelled"]) != "false":
		return errors.New(`cancelling an unknown run must answer with its "run_id" and "cancelled": false`)
	}
	got, err := p.ask(ctx, runID)
	switch {
	case err != nil:
		return err
	case got.tokens == 0 && valueOf[string](got.last, "type") == "error":
		return remark("the run failed, so it does not show whether the cancel counted")
	case got.tokens == 0 && valueOf[string](got.last, "answer") == "":
		return nil
	case !p.speaks(earlyCancelSince):
		return remark("the run was answered, so such a cancel is lost")
	}
	return errors.New(`the run was answered; it must send no token, and a final event with an empty "answer"`)
}

// ask sends the optional fields that clients would, given the version that the agent claims.
func (p *probe) ask(ctx context.Context, runID string) (got run, err error) {
	query := client.Query{Query: "Reply with the one word OK.", RunID: runID, Context: []client.Message{}}
	if p.speaks("2.6") {
		query.CanAnswerQuestions = new(false)
	}
	if p.speaks("2.12") {
		query.SessionID = "gaiad-check-" + runID
	}
	if p.speaks("2.20") {
		query.Surface = "cli"
	}
	if p.speaks("2.24") {
		query.WorkingDirectory = os.TempDir()
	}
	body, _ := json.Marshal(query)
	ctx, cancel := context.WithTimeoutCause(ctx, runLimit, fmt.Errorf("the run took over %s", runLimit))
	defer cancel()
	c := post(p.prefix+"/query", string(body))
	response, err := p.open(ctx, c)
	if err != nil {
		return got, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return got, fmt.Errorf("%w, to this query, which apiVersion %s allows: %s",
			wrongStatus(c, response.StatusCode, http.StatusOK), p.contract, body)
	}
	if err := hasHeader(response, "Content-Type", "text/event-stream"); err != nil {
		return got, err
	}
	got, err = readRun(response.Body)
	got.headers = cmp.Or(hasHeader(response, "Cache-Control", "no-cache"), hasHeader(response, "X-Accel-Buffering", "no"))
	return got, err
}

func hasHeader(response *http.Response, name, value string) error {
	if found := response.Header.Get(name); !strings.Contains(found, value) {
		return fmt.Errorf("the header %s must be %s, found %q", name, value, found)
	}
	return nil
}

// readRun is stricter than a reader of server-sent events, as GAIA's clients take a line for an event.
func readRun(body io.ReadCloser) (got run, err error) {
	watchdog := time.AfterFunc(silenceLimit, func() { _ = body.Close() })
	defer watchdog.Stop()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxReply)
	for lines.Scan() {
		ended := got.last != nil
		if err := got.take(lines.Bytes()); err != nil {
			return got, err
		}
		if got.last == nil {
			watchdog.Reset(silenceLimit)
		} else if !ended {
			watchdog.Reset(closeLimit)
		}
	}
	switch gaveUp := !watchdog.Stop(); {
	case gaveUp && got.last != nil:
		return got, errors.New("the stream stayed open after its last event")
	case gaveUp:
		return got, fault.Errorf("the stream was silent for %s", silenceLimit).Fix("send `: keepalive` after 10 s, and flush each event")
	case lines.Err() != nil:
		return got, fmt.Errorf("the stream broke off: %w", lines.Err())
	case got.midway:
		return got, errNoBlankLine
	case got.last == nil:
		return got, errors.New("the stream ended with no final or error event")
	}
	return got, nil
}

var errNoBlankLine = errors.New("each event must be one data line and a blank line")

func (r *run) take(line []byte) error {
	data, isData := bytes.CutPrefix(line, []byte("data:"))
	switch {
	case len(line) == 0:
		r.midway = false
		return nil
	case r.midway:
		return errNoBlankLine
	case line[0] == ':':
		return nil
	case !isData:
		return fmt.Errorf("the stream may hold only data lines and comments, found %.40q", line)
	}
	r.midway = true
	var event object
	if json.Unmarshal(data, &event) != nil || event.has(field{"type", text}) != nil {
		return errors.New(`an event is not a JSON object with a "type"`)
	}
	kind := valueOf[string](event, "type")
	if r.last != nil {
		return fmt.Errorf("a %q event came after the %s one, which must be the last", kind, r.last["type"])
	}
	if err := event.has(eventFields[kind]...); err != nil {
		return fmt.Errorf("in a %q event, %w", kind, err)
	}
	switch kind {
	case "token":
		r.tokens++
	case "needs_input":
		return errors.New("it asked a question, though nobody was there to answer")
	case "final", "error":
		r.last = event
	}
	return nil
}
