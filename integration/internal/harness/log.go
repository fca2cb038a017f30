package harness

import (
	"fmt"
	"slices"
	"strings"

	"gaiad/internal/logfile"
	"gaiad/internal/testkit"
)

// Log is the daemon's log so far. The daemon records a change after making it, so a test that has
// seen the change must still wait for the line, with AwaitLog or AwaitEvents.
func (s *Scratch) Log() string { return logfile.Tail(s.Paths.Log(), logfile.MaxSize) }

// AwaitLog waits until the log has every part, and returns it.
func (s *Scratch) AwaitLog(parts ...string) string {
	s.T.Helper()
	return s.awaitText("the log", s.Log, parts)
}

// AwaitEvents waits until `gaiad events` shows every part at a level or above, and returns what it showed.
func (s *Scratch) AwaitEvents(level string, parts ...string) string {
	s.T.Helper()
	return s.awaitText("gaiad events", func() string { return s.Must("events", "--level", level) }, parts)
}

func (s *Scratch) awaitText(source string, read func() string, parts []string) (text string) {
	s.T.Helper()
	testkit.Eventually(s.T, fmt.Sprintf("%s has %q", source, parts), func() bool {
		text = read()
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	})
	return text
}
