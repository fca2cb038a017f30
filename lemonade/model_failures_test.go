package lemonade

import (
	"io"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/events"
	"gaiad/internal/logfile"
	"gaiad/internal/testkit"
)

// The lines are in the form that Lemonade 11.7.0 logs.
func TestModelFailures(t *testing.T) {
	const (
		loading = "[Info] (LlamaCpp) Loading model: m|[Info] (ProcessManager) Process started successfully, PID: 118|"
		loads   = loading + "[Info] (WrappedServer) llama-server is ready!|"
		retries = loading + "[Error] (Router) Backend load failed: llama-server failed to start|"
		fails   = retries + loading + "[Error] (Router) Failed to load model: llama-server failed to start|[Error] (Server) Failed to load model: x|"
		crashes = "[Error] (BackendWatchdog) llama-server backend marked unavailable: exited; reaped exited backend process PID 118 (exit_code=137)|"
	)
	for _, c := range []struct {
		name, log, cause string
		lasts            time.Duration
	}{
		{"a failed load", fails, "m failed to load", time.Hour},
		{"a load that works at its second try", retries + loads, "", 0},
		{"a load that works later", fails + loads, "", 0},
		{"a crash", loads + crashes, "the process of m has crashed or hung", 10 * time.Minute},
		{"a crash, and the reload", loads + crashes + loads, "", 0},
		{"a second crash", loads + crashes + loads + crashes + loads, "the process of m keeps crashing or hanging", 10 * time.Minute},
		{"a crash of a model that an earlier daemon saw load", crashes, "the process of a model has crashed or hung", 10 * time.Minute},
		{"text that a model's process prints", loads + "[Info] (Process) " + crashes, "", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := &modelFailures{path: filepath.Join(t.TempDir(), "lemond.log"), events: events.NewJournal(io.Discard)}
				log, err := logfile.Open(f.path)
				testkit.Check(t, err)
				defer log.Close()
				write := func(lines string) {
					for line := range strings.SplitSeq(lines, "|") {
						_, _ = io.WriteString(log, "2026-12-29 03:46:58.064 "+line+"\r\n")
					}
				}
				causes := func() (text string) {
					for _, problem := range f.problems() {
						text += problem.Cause
					}
					return text
				}
				write(fails) // in an earlier run
				f.begin()
				write(c.log)
				testkit.Equal(t, "the problem", causes(), c.cause)
				time.Sleep(c.lasts - time.Millisecond)
				testkit.Equal(t, "the problem, near its end", causes(), c.cause)
				time.Sleep(time.Millisecond)
				testkit.Equal(t, "the problem, later", causes(), "")
			})
		})
	}
}
