package relay

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"gaiad/internal/testkit"
)

func watched(stream string, pieceSize int) *watcher {
	w := newWatcher()
	for rest := []byte(stream); len(rest) > 0; rest = rest[min(pieceSize, len(rest)):] {
		w.watch(rest[:min(pieceSize, len(rest))])
	}
	return w
}

var streams = map[string]bool{ // to whether each is terminated
	"data: {\"type\": \"final\", \"answer\": \"4\"}\n\n":                   true,
	"data:{\"answer\":\"4\",\"usage\":{\"a\":[1]},\"type\":\"error\"}\n\n": true,
	": keepalive\r\n\r\nevent: x\r\ndata: {\"type\":\"final\"}\r\n\r\n":    true,
	"data: {\"t\\u0079pe\":\"\\u0066inal\"}\n\n":                           true,
	"data: {\"type\":\"final\"}\ndata: {\"type\":\"token\"}\nid: 1\n\n":    true,
	"data: {\"type\":\"final\"}\n":                                         false,
	"data: {\"type\":\"tool_result\",\"data\":{\"type\":\"final\"}}\n\n":   false,
	"data: {\"data\":{\"type\":\"error\"},\"type\":\"tool_result\"}\n\n":   false,
	"data: {\"type\":\"token\",\"delta\":\"\\\"type\\\":\\\"final\"}\n\n":  false,
	"data: {\"type\":\ndata: \"final\"}\n\n":                               false,
	"data: {\"type\":\"final\",\"answer\":\"cut\n\n":                       false,
	"data: [{\"type\":\"final\"}]\n\n":                                     false,
	": data: {\"type\":\"final\"}\n\n":                                     false,
	"data: {\"type\":\"finally\",\"run_id\":\"r\"}\n\n":                    false,
}

func TestOnlyATopLevelTypeInACompleteFrameIsTerminal(t *testing.T) {
	for stream, want := range streams {
		for pieceSize := 1; pieceSize <= len(stream); pieceSize++ {
			testkit.Equal(t, stream, watched(stream, pieceSize).terminated, want)
		}
	}
}

func TestWatchingAllocatesNothingHoweverLongTheEvent(t *testing.T) {
	w, piece := watched(`data: {"answer":"`, 99), []byte(strings.Repeat("final ", 5000))
	testkit.Equal(t, "allocations", testing.AllocsPerRun(1000, func() { w.watch(piece) }), 0.0)
	w.watch([]byte("\",\"type\":\"final\"}\n\n"))
	testkit.Equal(t, "terminated after 30 MB", w.terminated, true)
}

// plainReading is what the watcher does, done the obvious way.
func plainReading(stream string) (terminated bool, runID string) {
	pending := false
	for line := range strings.Lines(stream) {
		if line == "\n" || line == "\r\n" {
			if pending {
				return true, runID
			}
			continue
		}
		var event map[string]json.RawMessage
		data, isData := strings.CutPrefix(line, "data:")
		if !isData || !strings.HasSuffix(line, "\n") || json.Unmarshal([]byte(data), &event) != nil {
			continue
		}
		var kind, id string
		_, _ = json.Unmarshal(event["type"], &kind), json.Unmarshal(event["run_id"], &id)
		pending = pending || kind == "final" || kind == "error"
		if id != "" {
			runID = id
		}
	}
	return false, runID
}

func FuzzWatcher(f *testing.F) {
	for stream := range streams {
		f.Add(stream, uint8(3))
	}
	f.Fuzz(func(t *testing.T, stream string, pieceSize uint8) {
		w := watched(stream, int(pieceSize)+1)
		if len(stream) > 1000 || !utf8.ValidString(stream) || strings.Contains(stream, "NaN") || strings.Contains(stream, "Infinity") {
			return // here it differs from encoding/json on purpose
		}
		terminated, runID := plainReading(stream)
		testkit.Equal(t, "terminated", w.terminated, terminated)
		if !terminated {
			testkit.Equal(t, "run id", w.runID, runID)
		}
	})
}

func BenchmarkWatchToken(b *testing.B) {
	w, event := newWatcher(), []byte("data: {\"type\": \"token\", \"delta\": \" the\"}\n\n")
	b.ReportAllocs()
	for b.Loop() {
		w.watch(event)
	}
}
