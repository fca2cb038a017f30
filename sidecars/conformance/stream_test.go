package conformance

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/testkit"
)

const (
	token = `data: {"type": "token", "delta": "a"}` + "\n\n"
	final = `data: {"type": "final", "answer": "a"}` + "\n\n"
)

func read(stream string) (run, error) { return readRun(io.NopCloser(strings.NewReader(stream))) }

func TestStreamsThatClientsCanRead(t *testing.T) {
	for _, stream := range []string{
		token + final,
		": keepalive\n\n" + token + `data: {"type": "new", "x": 1}` + "\n\n" + final,
		strings.ReplaceAll(token+final, "\n", "\r\n"),
	} {
		got, err := read(stream)
		testkit.Check(t, err)
		testkit.Equal(t, "tokens", got.tokens, 1)
	}
}

func TestFaultyStreams(t *testing.T) {
	for stream, says := range map[string]string{
		token:                            "no final or error",
		final + final:                    "must be the last",
		final + token:                    "must be the last",
		"event: token\n" + token + final: "only data lines",
		strings.TrimSpace(final) + "\n":  "a blank line",
		token[:len(token)-1] + final:     "a blank line",
		"data: [DONE]\n\n":               "not a JSON object",
		`data: {"type": "error", "detail": "x"}` + "\n\n":  `"status" is missing`,
		`data: {"type": "final", "answer": null}` + "\n\n": `"answer" must be a string`,
	} {
		_, err := read(stream)
		testkit.ErrorContains(t, err, says)
	}
}

func TestAStreamThatStallsIsGivenUpOn(t *testing.T) {
	for last, want := range map[string]struct {
		after time.Duration
		says  string
	}{token: {silenceLimit, "silent"}, final: {closeLimit, "stayed open"}} {
		synctest.Test(t, func(t *testing.T) {
			body, agent := io.Pipe()
			go func() {
				for range 6 {
					time.Sleep(10 * time.Second)
					_, _ = io.WriteString(agent, ": keepalive\n\n")
				}
				_, _ = io.WriteString(agent, last)
			}()
			began := time.Now()
			_, err := readRun(body)
			testkit.ErrorContains(t, err, want.says)
			testkit.Equal(t, "the wait", time.Since(began), time.Minute+want.after)
		})
	}
}

func FuzzReadRun(f *testing.F) {
	f.Add(token + final)
	f.Add(": c\r\n\r\ndata:null\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		if got, err := read(stream); err == nil {
			kind := valueOf[string](got.last, "type")
			testkit.Equal(t, "an accepted stream has ended", kind == "final" || kind == "error", true)
		}
	})
}
