package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"gaiad/internal/plain"
)

// meter shows long work: lines of text, and a bar for the download at hand. At a terminal the bar is
// redrawn in place. Anywhere else it is a line for every tenth, which programs and logs can take.
type meter struct {
	out   *os.File
	drawn time.Time
	tenth int // one more than the last tenth shown
	open  bool
}

func newMeter() *meter { return &meter{out: os.Stderr} }

// Say prints a line, which ends the bar before it.
func (m *meter) Say(format string, args ...any) {
	m.endBar()
	fmt.Fprintln(m.out, plain.Text(fmt.Sprintf(format, args...)))
}

// Bar shows how far a download is. A total of 0 is unknown.
func (m *meter) Bar(done, total int64) {
	const width = 30
	line, percent := "  "+plain.Bytes(done), 0
	if total > 0 {
		percent = int(100 * min(max(float64(done)/float64(total), 0), 1))
		filled := strings.Repeat("#", percent*width/100)
		line = fmt.Sprintf("  [%-*s] %d%%  %s of %s", width, filled, percent, plain.Bytes(done), plain.Bytes(total))
	}
	tenth := percent/10 + 1
	switch inPlace := isTerminal(m.out); {
	case inPlace && (tenth != m.tenth || time.Since(m.drawn) > 100*time.Millisecond):
		fmt.Fprintf(m.out, "\r%-70s", line)
		m.drawn, m.open = time.Now(), true
	case !inPlace && tenth > m.tenth:
		fmt.Fprintln(m.out, line)
	}
	m.tenth = max(m.tenth, tenth)
}

// endBar leaves the bar as it stands. The next one starts from nothing.
func (m *meter) endBar() {
	m.clearLine()
	m.tenth = 0
}

// clearLine moves below a bar that is being redrawn, so that something else can be printed.
func (m *meter) clearLine() {
	if m.open {
		fmt.Fprintln(m.out)
	}
	m.open = false
}
