package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"gaiad/integration/standin/agent/script"
)

type query struct {
	Query     string `json:"query"`
	RunID     string `json:"run_id"`
	SessionID string `json:"session_id"`

	Context   []struct{ Content string }
	CanAnswer *bool `json:"can_answer_questions"`
}

// session is what the agent keeps between turns.
type session struct {
	turns   int
	history int // messages; as in the flagship, an empty context leaves the earlier one in place
	busyFor int
}

// beginTurn fails if the session is busy.
func (a *agent) beginTurn(q query) (kept session, began bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	kept = a.sessions[q.SessionID]
	began = kept.busyFor == 0
	if began {
		kept = session{turns: kept.turns + 1, history: cmp.Or(len(q.Context), kept.history), busyFor: a.WindsDown}
	} else {
		kept.busyFor--
	}
	if q.SessionID != "" {
		a.sessions[q.SessionID] = kept
	}
	return kept, began
}

// run writes one query's events.
type run struct {
	query
	session
	waits bool // for a decision
	w     http.ResponseWriter
	told  chan string
	left  <-chan struct{}
}

func (r *run) send(format string, args ...any) {
	fmt.Fprintf(r.w, "data: "+format+"\n\n", args...)
	_ = http.NewResponseController(r.w).Flush()
}

func (r *run) final(answer string) { r.send(`{"type": "final", "answer": %s}`, quote(answer)) }

func (r *run) await(released <-chan struct{}) string {
	select {
	case word := <-r.told:
		return word
	case <-released:
		return "released"
	case <-r.left:
		return ""
	}
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text)
	return quoted
}

func (a *agent) query(w http.ResponseWriter, request *http.Request) {
	r := &run{w: w, told: make(chan string, 1), left: request.Context().Done()}
	_ = json.NewDecoder(request.Body).Decode(&r.query)
	var began bool
	r.session, began = a.beginTurn(r.query)
	if !began {
		http.Error(w, `{"detail":"the session is already running a turn"}`, http.StatusConflict)
		return
	}
	r.waits = r.SessionID != "" && (r.CanAnswer == nil || *r.CanAnswer) && !a.NoDecisions && !a.Impatient
	a.mu.Lock()
	a.runs[r.RunID] = r.told
	released := a.released
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.runs, r.RunID)
	}()

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("X-Accel-Buffering", "no")
	switch {
	case request.URL.Query().Has("tokens"):
		r.pace(request)
	case a.UsesVariables && r.Query != script.Confirm:
		r.askModel()
	default:
		r.perform(released)
	}
}

func (r *run) perform(released <-chan struct{}) {
	const firstToken = `{"type": "token", "delta": "so far "}`
	switch r.Query {
	case script.Hold:
		r.send(firstToken)
		r.final("so far " + r.await(released))
	case script.Crash:
		r.send(firstToken)
		fmt.Fprint(r.w, `data: {"type": "fin`)
		_ = http.NewResponseController(r.w).Flush()
		os.Exit(7)
	case script.Quit:
		r.send(firstToken)
	case script.Fail:
		r.send(`{"type": "error", "detail": "the stand-in failed", "status": 500}`)
	case script.Confirm:
		r.send(`{"type": "needs_confirmation", "run_id": %q, "action": "delete_file", "summary": "Delete notes.txt", "confirm_id": "c1"}`, r.RunID)
		decision := "deny"
		if r.waits {
			decision = r.await(nil)
		}
		r.final("decision: " + decision)
	case script.Recall:
		r.final(fmt.Sprintf("turn %d, after %d messages", r.turns, r.history))
	case script.Input:
		r.send(`{"type": "needs_input", "run_id": %q, "request_id": "q1", "question": "Which tea?", "allow_free_text": false, `+
			`"options": [{"value": "g", "label": "Green"}, {"value": "b", "label": "Black"}]}`, r.RunID)
		r.final("choice: " + r.await(nil))
	case script.ToolFail:
		r.send(`{"type": "tool_call", "tool": "search", "args": {}}`)
		r.send(`{"type": "tool_result", "tool": "search", "data": {"ok": false}}`)
		r.final("nothing found")
	default:
		r.send(`{"type": "status", "message": "thinking"}`)
		for _, word := range strings.SplitAfter("you said: "+r.Query, " ") {
			r.send(`{"type": "token", "delta": %s}`, quote(word))
		}
		r.final("you said: " + r.Query)
	}
}

// pace sends ?tokens=N tokens, ?gap=D apart. Each holds the time at which it left, in Unix nanoseconds.
func (r *run) pace(request *http.Request) {
	count, _ := strconv.Atoi(request.URL.Query().Get("tokens"))
	gap, _ := time.ParseDuration(request.URL.Query().Get("gap"))
	for i := 0; i < count && request.Context().Err() == nil; i++ {
		time.Sleep(gap)
		r.send(`{"type": "token", "delta": "%d"}`, time.Now().UnixNano())
	}
	r.final("")
}

// tell serves cancel, tool_decision and respond.
func (a *agent) tell(w http.ResponseWriter, request *http.Request) {
	switch deciding := request.PathValue("verb") == "tool_decision"; {
	case deciding && a.NoDecisions:
		notFound(w, request)
		return
	case deciding && a.Impatient:
		http.Error(w, `{"detail":"no such run"}`, http.StatusNotFound)
		return
	}
	var body struct{ Decision, Value string }
	_ = json.NewDecoder(request.Body).Decode(&body)
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case a.runs[request.PathValue("run")] <- body.Decision + body.Value:
		reply(w, map[string]bool{"delivered": true})
	default:
		reply(w, map[string]bool{"delivered": false})
	}
}

// release lets every run that is held finish.
func (a *agent) release(http.ResponseWriter, *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	close(a.released)
	a.released = make(chan struct{})
}
