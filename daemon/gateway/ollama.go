package gateway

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
	"gaiad/internal/modelserver"
)

// emptiedChunk is all that Lemonade leaves of an error in an Ollama stream, which it then ends as a success.
var emptiedChunk = regexp.MustCompile(`^\{"created_at":"[^"]*","done":false,"model":"[^"]*"\}\n$`)

var errCauseDropped = &refusal{
	code: codeCauseDropped, from: modelserver.ErrUnreachable,
	cause: fault.New(http.StatusBadGateway, "the model failed before the end of its answer, and Lemonade's Ollama stream does not say why").
		Fix("see its log, which `gaiad lemonade status` names"),
}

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
	if err := x.chooseListedModel(); err != nil {
		return err
	}
	if err := x.gateway.unload(x.waiting, x.caller.Name, x.model); err != nil {
		return err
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
	x.reply.sendWhole(jsonLine(reply))
	return nil
}

func (g *Gateway) unload(ctx context.Context, who, model string) error {
	return g.Models.UnloadUnlessKept(ctx, model, "a request of "+who+" had keep_alive 0")
}

// unloadSoon follows an answer, whose caller is not to wait for it. It is called while that request still counts as open.
func (g *Gateway) unloadSoon(key, model string) {
	if _, queued := g.unloading.LoadOrStore(model, nil); queued {
		return
	}
	g.requests.Begin()
	go func() {
		defer g.requests.End()
		defer g.unloading.Delete(model)
		if err := g.unload(g.life, key, model); err != nil && g.life.Err() == nil {
			g.Events.Warn("model.failed", model, "%v", err)
		}
	}()
}

// droppedError reports whether a line of a stream stands for an error. before is the stream so far, or its end.
func droppedError(line []byte, before ...[]byte) bool {
	return emptiedChunk.Match(line) &&
		!slices.ContainsFunc(before, func(part []byte) bool { return bytes.Contains(part, []byte(`"done":true`)) })
}
