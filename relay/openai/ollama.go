package openai

// This file holds the two things in Ollama's dialect that cannot simply pass through.

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gaiad/internal/fault"
)

// emptiedChunk is all that Lemonade leaves of an error in an Ollama stream, which it then ends as a success.
var emptiedChunk = regexp.MustCompile(`^\{"created_at":"[^"]*","done":false,"model":"[^"]*"\}\n$`)

var errCauseDropped = coded(codeCauseDropped,
	fault.New(http.StatusBadGateway, "the model failed before the end of its answer, and Lemonade's Ollama stream does not say why").Fix("see its log, which `gaiad lemonade status` names"))

// wantsUnload reports a keep_alive of 0, as a number or as a duration.
func (u *upload) wantsUnload() bool {
	text := strings.Trim(u.raw("keep_alive"), `"`)
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		return seconds == 0
	}
	length, err := time.ParseDuration(text)
	return err == nil && length == 0
}

// onlyUnloads reports a request that Lemonade would answer by unloading the model at once, whoever is using it.
func (x *exchange) onlyUnloads() bool {
	question := "messages"
	if x.target.path == "/api/generate" {
		question = "prompt"
	}
	return x.target.purpose == generation && x.upload.wantsUnload() &&
		slices.Contains([]string{"", "null", "[]", "{}", `""`}, strings.Join(strings.Fields(x.upload.raw(question)), "")) &&
		!strings.HasPrefix(x.upload.raw(question), `" `)
}

func (x *exchange) unload() error {
	if err := x.handler.unload(x.waiting, x.claim.key, x.model); err != nil {
		return x.causeOf(err)
	}
	reply := fields{
		"model": jsonLine(x.model), "created_at": jsonLine(time.Now().UTC()),
		"done": json.RawMessage("true"), "done_reason": json.RawMessage(`"unload"`),
	}
	if x.target.path == "/api/generate" {
		reply["response"] = json.RawMessage(`""`)
	} else {
		reply["message"] = json.RawMessage(`{"role":"assistant","content":""}`)
	}
	x.caller.sendWhole(jsonLine(reply))
	return nil
}

func (h *Handler) unload(ctx context.Context, key, model string) error {
	if host, ok := h.options.Host.(managingHost); ok {
		return host.Unload(ctx, key, model)
	}
	return nil
}

// unloadSoon follows an answer, whose caller is not to wait for it. It is called while that request still counts as open.
func (h *Handler) unloadSoon(key, model string) {
	if _, queued := h.unloading.LoadOrStore(model, nil); queued {
		return
	}
	h.requests.Begin()
	go func() {
		defer h.requests.End()
		defer h.unloading.Delete(model)
		if err := h.unload(h.life, key, model); err != nil && h.life.Err() == nil {
			h.options.Events.Warn("model.failed", model, "%v", err)
		}
	}()
}

// droppedError reports whether a line of a stream stands for an error. before is the stream so far, or its end.
func droppedError(line []byte, before ...[]byte) bool {
	return emptiedChunk.Match(line) &&
		!slices.ContainsFunc(before, func(part []byte) bool { return bytes.Contains(part, []byte(`"done":true`)) })
}
