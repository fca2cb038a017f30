package relay

import (
	"bytes"

	"gaiad/internal/jsonscan"
)

const dataPrefix = "data:"

// watcher reads along an event stream for its terminal event and its run id. It keeps no event.
type watcher struct {
	terminated bool   // a complete frame held a final or error event
	failed     bool   // it was an error event
	runID      string // the latest that an event named

	event        *jsonscan.Scanner
	column       int  // bytes of the current line so far
	isData       bool // they begin with dataPrefix, or may yet
	isBlank      bool // they are no more than the CR of a CRLF
	inFrame      bool
	frameHasLast bool // the frame being read holds a terminal event
}

func newWatcher() *watcher {
	return &watcher{event: jsonscan.New("type", "run_id"), isData: true, isBlank: true}
}

// markers are the spellings without which a line can neither end a run nor name one.
var markers = [][]byte{[]byte("final"), []byte("error"), []byte("run_id"), []byte(`\u00`)}

func (w *watcher) watch(chunk []byte) {
	if w.terminated {
		return
	}
	skipParse := true
	for _, marker := range markers {
		skipParse = skipParse && !bytes.Contains(chunk, marker)
	}
	for len(chunk) > 0 {
		end := bytes.IndexByte(chunk, '\n')
		switch {
		case end < 0:
			w.continueLine(chunk)
			return
		case skipParse && w.column == 0 && end > 1:
			w.inFrame = true // nearly every token goes this way, unparsed
		default:
			w.continueLine(chunk[:end])
			w.endLine()
		}
		chunk = chunk[end+1:]
	}
}

func (w *watcher) continueLine(part []byte) {
	if len(part) == 0 {
		return
	}
	w.isBlank = w.column == 0 && string(part) == "\r"
	wanted := dataPrefix[min(w.column, len(dataPrefix)):]
	seen := min(len(wanted), len(part))
	w.isData = w.isData && string(part[:seen]) == wanted[:seen]
	if w.isData {
		_, _ = w.event.Write(part[seen:])
	}
	w.column += len(part)
}

func (w *watcher) endLine() {
	if w.event.Complete() {
		w.failed = w.failed || w.event.Is("type", "error")
		w.frameHasLast = w.frameHasLast || w.failed || w.event.Is("type", "final")
		if !w.event.Is("run_id", "") && !w.event.Is("run_id", w.runID) {
			w.runID = w.event.Value("run_id")
		}
	}
	w.inFrame = !w.isBlank
	if w.isBlank {
		w.terminated = w.frameHasLast
	}
	w.event.Reset()
	w.column, w.isData, w.isBlank = 0, true, true
}

// closeFrame returns what ends a frame that was cut short. That may complete a terminal event.
func (w *watcher) closeFrame() []byte {
	if w.terminated || (!w.inFrame && w.column == 0) {
		return nil
	}
	closing := []byte("\n\n")
	w.watch(closing)
	return closing
}
