package modelserver

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/testkit"
)

func TestDownloadAddsUpTheFilesAndMustEndInComplete(t *testing.T) {
	var stream strings.Builder
	for _, event := range [][3]int{{1, 0, 70}, {1, 20, 0}, {1, 20, 70}, {1, 60, 70}, {2, 0, 30}, {2, 25, 30}} {
		fmt.Fprintf(&stream, "event: progress\ndata: {\"file_index\":%d,\"bytes_downloaded\":%d,\"bytes_total\":%d,\"total_download_size\":100}\n\n",
			event[0], event[1], event[2])
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, stream.String()) }))
	defer server.Close()
	shown := ""
	err := transfer{Download{
		Server:   func(context.Context) (Endpoint, error) { return Endpoint{BaseURL: server.URL}, nil },
		Progress: func(done, total int64) { shown += fmt.Sprint(done, "/", total, " ") },
	}, "/pull", nil, pullSilence}.try(t.Context(), &tally{})
	testkit.Equal(t, "progress", shown, "0/100 20/100 20/100 60/100 70/100 95/100 ")
	testkit.ErrorContains(t, err, "before the download was complete")
}

func TestDownloadRetriesOnlyFaultsThatMayPass(t *testing.T) {
	for _, test := range []struct {
		cause      error
		keepTrying bool
		want       time.Duration
	}{
		{ErrUnreachable, false, 4 * time.Second},
		{&Error{Message: "Connection reset"}, false, 4 * time.Second},
		{&Error{Message: "Connection reset"}, true, 2 * time.Minute},
		{&Error{Message: "No space left on device"}, true, 0},
		{&Error{Message: "No .gguf files found for variant Q9."}, false, 0},
		{&Error{Message: "Model 'user.v' is already registered with different model metadata"}, false, 0},
		{&Error{Status: 400, Message: "Unsupported GPU"}, false, 0},
	} {
		t.Run(test.cause.Error(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				download := Download{KeepTrying: test.keepTrying, Server: func(context.Context) (Endpoint, error) { return Endpoint{}, test.cause }}
				testkit.ErrorContains(t, download.Backend(t.Context(), "llamacpp:cpu"), test.cause.Error())
				testkit.Equal(t, "time spent", time.Since(began), test.want)
			})
		})
	}
}

func TestPullRequestNamesAModelAfterItsCheckpoint(t *testing.T) {
	for asked, want := range map[string]string{
		"unsloth/Qwen3-8B-GGUF:Q4_0": "user.Qwen3-8B-GGUF-Q4_0",
		"example/a":                  "user.a",
		"example/a:*":                "user.a",
		"example/a:a-Q8_0.gguf":      "user.a-Q8_0",
	} {
		testkit.Equal(t, asked, PullRequest{Name: asked}.Complete(), PullRequest{Name: want, Checkpoint: asked, Recipe: "llamacpp"})
	}
}

func TestModelSizes(t *testing.T) {
	testkit.Equal(t, "a downloaded model of 129 MiB", Model{Size: 0.126}.Bytes()>>20, 129)
	testkit.Equal(t, "a model of the catalog", Model{Size: 5.97, Downloaded: new(false)}.Bytes(), 5.97e9)
}
