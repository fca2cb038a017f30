package setup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"gaiad/internal/download"
	"gaiad/internal/modelserver"
	"gaiad/internal/sse"
)

// maxSilence is long, because Lemonade says nothing while it checks or unpacks a large file.
const maxSilence = 10 * time.Minute

// transferRequest is the body of a pull or of a backend's install.
type transferRequest struct {
	Model      string `json:"model_name,omitempty"`
	Checkpoint string `json:"checkpoint,omitempty"`
	Recipe     string `json:"recipe,omitempty"`
	Backend    string `json:"backend,omitempty"`
	Embedding  bool   `json:"embedding,omitempty"`
	Stream     bool   `json:"stream"`
}

// transfer is a download that Lemonade makes. Asked again, it resumes.
type transfer struct {
	server   func(context.Context) (modelserver.Endpoint, error) // asked at each try: a restart changes the key
	path     string
	request  transferRequest
	progress func(done, total int64)
	retrying func(cause error)
}

func pullOf(m model) (string, transferRequest) {
	request := transferRequest{Model: m.id, Stream: true}
	if m.checkpoint != "" {
		request.Checkpoint, request.Recipe, request.Embedding = m.checkpoint, m.recipe, m.job == jobEmbedding
	}
	return "/pull", request
}

func (t transfer) run(ctx context.Context) error {
	var furthest int64
	return download.Persist(ctx, t.retrying, func() (further, again bool, err error) {
		var count tally
		err = t.try(ctx, &count)
		further, furthest = count.done() > furthest, max(count.done(), furthest)
		return further, mayPass(err), err
	})
}

// mayPass tells a fault of the network from a refusal. An error in a stream has only its words to go by.
func mayPass(err error) bool {
	refusal, refused := errors.AsType[*modelserver.Error](err)
	if !refused {
		return true
	}
	for _, words := range []string{"not found", "offline mode", "unknown", "registering", "space"} {
		if strings.Contains(strings.ToLower(refusal.Message), words) {
			return false
		}
	}
	return refusal.Status == 0 || refusal.Status >= http.StatusInternalServerError
}

func (t transfer) try(ctx context.Context, count *tally) error {
	server, err := t.server(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("Lemonade reported no progress for %s", maxSilence)) })
	defer silence.Stop()
	response, err := server.Open(ctx, http.MethodPost, t.path, t.request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	if strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		return plainOutcome(json.NewDecoder(http.MaxBytesReader(nil, response.Body, 1<<20)))
	}

	for event, err := range sse.Read(response.Body) {
		if err != nil {
			return fmt.Errorf("Lemonade broke off the download: %w", cmp.Or(context.Cause(ctx), err))
		}
		silence.Reset(maxSilence)
		if refusal := server.ErrorIn(event.Data); refusal != nil {
			return refusal
		}
		if event.Name == "complete" {
			return nil
		}
		if count.add(event.Data) {
			t.progress(count.done(), count.total())
		}
	}
	return errors.New("Lemonade stopped before the download was complete")
}

// plainOutcome reads a 200 that is no stream. It may only point to steps that a person must take.
func plainOutcome(body *json.Decoder) error {
	var reply struct {
		Status string `json:"status"`
		Action string `json:"action"`
	}
	if err := body.Decode(&reply); err != nil {
		return fmt.Errorf("cannot read Lemonade's reply: %w", err)
	}
	if reply.Status == "" {
		return &modelserver.Error{Status: http.StatusOK, Message: "it must be set up by hand first: " + cmp.Or(reply.Action, "see Lemonade's manual")}
	}
	return nil
}

// tally adds up progress events, which count each file by itself, repeat, and at times report 0.
type tally struct {
	file          int
	earlier, sent int64 // the bytes of the files before this one, and of this one
	size, whole   int64 // of this file, and of all
}

func (t *tally) add(event []byte) bool {
	var progress struct {
		File  int   `json:"file_index"`
		Sent  int64 `json:"bytes_downloaded"`
		Size  int64 `json:"bytes_total"`
		Whole int64 `json:"total_download_size"`
	}
	if json.Unmarshal(event, &progress) != nil || progress.File < t.file {
		return false
	}
	if progress.File > t.file {
		*t = tally{file: progress.File, earlier: t.earlier + max(t.size, t.sent), whole: t.whole}
	}
	t.sent, t.size, t.whole = max(t.sent, progress.Sent), max(t.size, progress.Size), max(t.whole, progress.Whole)
	return true
}

func (t *tally) done() int64 { return t.earlier + t.sent }

func (t *tally) total() int64 {
	if t.whole == 0 && t.size == 0 {
		return 0
	}
	return max(t.whole, t.earlier+t.size, t.done())
}
