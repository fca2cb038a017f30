package modelserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/download"
	"gaiad/internal/sse"
)

// Lemonade says nothing while it checks or unpacks a large file. For ROCm that normally takes half an hour.
const (
	pullSilence    = 10 * time.Minute
	installSilence = time.Hour
)

// With KeepTrying, a download that gets no further is tried for this long.
const (
	keepTryingFor   = 2 * time.Minute
	keepTryingEvery = 5 * time.Second
)

// Download has Lemonade fetch a model or a backend. It evicts nothing, so it needs no turn in the model slot.
type Download struct {
	Server     func(context.Context) (Endpoint, error) // asked at each try: a restart changes the key
	KeepTrying bool                                    // wait for a lost connection to come back

	// Each of these may be nil.
	Progress func(done, total int64) // a total of 0 is unknown
	Retrying func(cause error, until time.Time)
}

// Backend installs one, named as in llamacpp:vulkan.
func (d Download) Backend(ctx context.Context, spec string) error {
	body := struct {
		Recipe  string `json:"recipe"`
		Backend string `json:"backend"`
		Stream  bool   `json:"stream"`
	}{Stream: true}
	body.Recipe, body.Backend, _ = strings.Cut(spec, ":")
	return transfer{d, "/install", body, installSilence}.run(ctx)
}

// transfer is one streamed request to download. Asked again, Lemonade resumes.
type transfer struct {
	Download
	path       string
	body       any
	maxSilence time.Duration
}

func (t transfer) run(ctx context.Context) error {
	var furthest int64
	try := func() (further, again bool, err error) {
		var count tally
		err = t.try(ctx, &count)
		further, furthest = count.done() > furthest, max(count.done(), furthest)
		return further, FailureOf(err) == LostConnection || RefusalOf(err) == nil, err
	}
	if !t.KeepTrying {
		return download.Persist(ctx, func(cause error) { t.retrying(cause, download.NextTry()) }, try)
	}
	var deadline time.Time
	for {
		further, again, err := try()
		if further || deadline.IsZero() {
			deadline = time.Now().Add(keepTryingFor)
		}
		if err == nil || !again || ctx.Err() != nil || !time.Now().Before(deadline) {
			return err
		}
		t.retrying(err, deadline)
		if err := clock.Sleep(ctx, keepTryingEvery); err != nil {
			return err
		}
	}
}

func (t transfer) retrying(cause error, until time.Time) {
	if t.Retrying != nil {
		t.Retrying(cause, until)
	}
}

// Failure is why a download failed.
type Failure string

// The failures, named as GAIA's setup screens know them.
const (
	DiskFull       Failure = "disk_full"
	PathTooLong    Failure = "path_too_long"
	LostConnection Failure = "network"
	OtherFailure   Failure = "lemonade"
)

// untrusted is what curl says of a certificate that it cannot verify, and of a missing list of authorities.
var untrusted = regexp.MustCompile(`(?i)SSL peer certificate|SSL certificate problem|SSL CA cert`)

// IsUntrusted reports whether Lemonade could not verify the site of a download.
func IsUntrusted(err error) bool {
	return RefusalOf(err) != nil && untrusted.MatchString(RefusalOf(err).Message)
}

// failureWords are Lemonade's and the system's. An error in a stream has nothing else to go by.
var failureWords = []struct {
	failure Failure
	words   *regexp.Regexp
}{
	{DiskFull, regexp.MustCompile(`(?i)insufficient disk space|disk full|no space left on device|not enough space on the disk`)},
	{PathTooLong, regexp.MustCompile(`(?i)(name|path|extension) (is )?too long`)},
	{OtherFailure, untrusted},
	{OtherFailure, regexp.MustCompile(
		`(?i)not found|files found|offline mode|unknown|register|namespace|variant|invalid|denied|unauthorized|gated`)},
}

// FailureOf sorts the error of a download.
func FailureOf(err error) Failure {
	refusal := RefusalOf(err)
	if refusal == nil {
		return OtherFailure
	}
	for _, known := range failureWords {
		if known.words.MatchString(refusal.Message) {
			return known.failure
		}
	}
	if refusal.Status == 0 || refusal.Status >= http.StatusInternalServerError {
		return LostConnection
	}
	return OtherFailure
}

func (t transfer) try(ctx context.Context, count *tally) error {
	server, err := t.Server(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(t.maxSilence, func() { cancel(fmt.Errorf("Lemonade reported no progress for %s", t.maxSilence)) })
	defer silence.Stop()
	response, err := server.Open(ctx, http.MethodPost, t.path, t.body)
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
		silence.Reset(t.maxSilence)
		if refusal := server.ErrorIn(event.Data); refusal != nil {
			return refusal
		}
		if event.Name == "complete" {
			return nil
		}
		counted := count.add(event.Data)
		if counted && t.Progress != nil {
			t.Progress(count.done(), count.total())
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
		return &Error{Status: http.StatusOK, Message: "it must be set up by hand first: " + cmp.Or(reply.Action, "see Lemonade's manual")}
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
