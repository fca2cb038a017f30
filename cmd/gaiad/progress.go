package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"gaiad/internal/plain"
)

const barWidth = 30

// meter shows long work: lines of text, and a bar for the current download. A terminal gets a bar
// with the rate and the time left. Anything else gets a line for every tenth, which GAIA's apps read.
type meter struct {
	*app
	out   io.Writer
	bar   *progressbar.ProgressBar // nil unless one is being drawn
	tenth int                      // one more than the last tenth printed
}

func (a *app) newMeter() *meter { return &meter{app: a, out: a.stderr} }

// Say prints a line, which ends the bar before it.
func (m *meter) Say(format string, args ...any) {
	m.endBar()
	fmt.Fprintln(m.out, plain.Text(fmt.Sprintf(format, args...)))
}

// Bar shows how far a download is. A total of 0 is unknown.
func (m *meter) Bar(done, total int64) {
	if isTerminal(m.out) {
		m.draw(done, total)
	} else {
		m.printTenth(done, total)
	}
}

func (m *meter) draw(done, total int64) {
	if total <= 0 {
		total = -1 // the library's word for unknown
	}
	if m.bar != nil && m.bar.GetMax64() != total {
		_ = m.bar.Clear()
		m.bar = nil
	}
	if m.bar == nil {
		m.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(m.out), progressbar.OptionSetWidth(barWidth), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionUseIECUnits(true),
			progressbar.OptionSetSpinnerChangeInterval(0))
	}
	_ = m.bar.Set64(done)
}

func (m *meter) printTenth(done, total int64) {
	line, percent := "  "+plain.Bytes(done), 0
	if total > 0 {
		percent = int(100 * min(max(float64(done)/float64(total), 0), 1))
		line = fmt.Sprintf("  [%-*s] %d%%  %s of %s",
			barWidth, strings.Repeat("#", percent*barWidth/100), percent, plain.Bytes(done), plain.Bytes(total))
	}
	if tenth := percent/10 + 1; tenth > m.tenth {
		m.tenth = tenth
		fmt.Fprintln(m.out, line)
	}
}

// endBar leaves the bar as it stands. The next one starts from nothing.
func (m *meter) endBar() {
	m.clearLine()
	m.tenth = 0
}

// clearLine moves below a bar that is being drawn, so that something else can be printed.
func (m *meter) clearLine() {
	if m.bar != nil {
		fmt.Fprintln(m.out)
	}
	m.bar = nil
}
