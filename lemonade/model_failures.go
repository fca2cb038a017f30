package lemonade

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/events"
	"gaiad/internal/logfile"
	"gaiad/internal/modelid"
	"gaiad/internal/plain"
	"gaiad/internal/remedy"
	"gaiad/internal/safefile"
)

const (
	failureScanEvery = 4 * time.Second  // as logfile.Watch at rest, so that the two share a wakeup
	loadFailureLasts = time.Hour        // unless the model loads
	crashLasts       = 10 * time.Minute // likewise, unless it crashed twice in that time
)

// A line begins with its time, its level and its source. What a model's own process prints has the source Process.
var (
	logLine    = regexp.MustCompile(`^\S+ \S+ \[\w+\] \((\w+)\) (.*)`)
	crashedPID = regexp.MustCompile(`backend marked unavailable(?:.* PID (\d+))?`)
)

// modelFailures reads failed loads and crashes from Lemonade's log. No route reports them, and most
// loads are asked of Lemonade directly, so only the caller would know.
type modelFailures struct {
	path   string
	events *events.Journal

	mu       sync.Mutex // guards the rest
	watching bool       // false until offset has been set past what earlier servers wrote
	offset   int64
	loading  string                  // Lemonade loads one model at a time
	pids     map[string]string       // of each model's latest process
	failures map[string]modelFailure // by model
}

type modelFailure struct {
	crashes  int  // 0 for a failed load
	reloaded bool // since the last of those
	until    time.Time
}

// ModelProblems names the models that have lately failed to load or crashed in GAIA's own Lemonade.
func (s *Server) ModelProblems() []client.Problem { return s.failures.problems() }

// Loading names the model that GAIA's own Lemonade is loading, as far as its log tells, or is empty.
func (s *Server) Loading() string {
	s.failures.scan()
	s.failures.mu.Lock()
	defer s.failures.mu.Unlock()
	return s.failures.loading
}

// started lists the latest process of each model that has finished loading, whether or not it still runs.
func (f *modelFailures) started() (models []client.LoadedModel) {
	f.scan()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(f.pids)) {
		if pid, err := strconv.Atoi(f.pids[name]); err == nil && name != f.loading {
			models = append(models, client.LoadedModel{Name: name, PID: pid})
		}
	}
	return models
}

// begin skips what was logged before the first server that this daemon supervises.
func (f *modelFailures) begin() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.loading = "" // an earlier server may have ended in the middle of one
	if f.watching {
		return
	}
	f.watching, f.pids, f.failures = true, map[string]string{}, map[string]modelFailure{}
	f.offset = safefile.Size(f.path)
}

func (f *modelFailures) watch(running context.Context) {
	for running.Err() == nil {
		clock.AwaitTick(running, failureScanEvery)
		f.scan()
	}
}

func (f *modelFailures) scan() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.watching {
		return
	}
	var lines string
	lines, f.offset = logfile.LinesAfter(f.path, f.offset)
	for line := range strings.Lines(lines) {
		if parts := logLine.FindStringSubmatch(line); parts != nil && parts[1] != "Process" {
			f.readLocked(parts[1], strings.TrimSpace(parts[2]))
		}
	}
	maps.DeleteFunc(f.failures, func(_ string, failure modelFailure) bool { return !time.Now().Before(failure.until) })
}

func (f *modelFailures) readLocked(source, message string) {
	model, begins := strings.CutPrefix(message, "Loading model: ")
	pid, spawned := strings.CutPrefix(message, "Process started successfully, PID: ")
	switch {
	case begins:
		f.loading = plain.Name(modelid.Bare(model))
	case spawned && f.loading != "":
		f.pids[f.loading] = pid
	case source == "WrappedServer" && strings.HasSuffix(message, " is ready!"),
		source == "Router" && strings.HasPrefix(message, "Model loaded successfully"):
		f.loadedLocked(f.loading)
		f.loadedLocked("") // a crash of a model whose name is unknown
		f.loading = ""
	case source == "Router" && strings.HasPrefix(message, "Failed to load model") && f.loading != "":
		f.failures[f.loading] = modelFailure{until: time.Now().Add(loadFailureLasts)}
		f.events.Warn("model.failed", f.loading, "%s failed to load; Lemonade's log is %s", f.loading, f.path)
		f.loading = ""
	case source == "BackendWatchdog" && crashedPID.MatchString(message):
		model = f.modelOfLocked(crashedPID.FindStringSubmatch(message)[1])
		f.failures[model] = modelFailure{crashes: f.failures[model].crashes + 1, until: time.Now().Add(crashLasts)}
		f.events.Warn("model.crashed", model, "the process of %s crashed or hung; Lemonade's log is %s", cmp.Or(model, "a model"), f.path)
	}
}

// loadedLocked remembers a crash, so that a second one shows as a pattern.
func (f *modelFailures) loadedLocked(model string) {
	failure := f.failures[model]
	if failure.crashes == 0 {
		delete(f.failures, model)
		return
	}
	failure.reloaded = true
	f.failures[model] = failure
}

// modelOfLocked is empty for a model that was loaded before this daemon took the server over.
func (f *modelFailures) modelOfLocked(pid string) string {
	for model, known := range f.pids {
		if known == pid {
			return model
		}
	}
	return ""
}

func (f *modelFailures) problems() (problems []client.Problem) {
	f.scan()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, model := range slices.Sorted(maps.Keys(f.failures)) {
		failure := f.failures[model]
		if failure.crashes == 1 && failure.reloaded {
			continue
		}
		problem := client.Problem{
			Kind: "model", Subject: model, Cause: model + " failed to load",
			Fix: "see why in " + f.path +
				"; if memory is short, choose a smaller model or context; then run `gaiad models load " + remedy.Quote(model) + "`",
		}
		if failure.crashes > 0 {
			what := " has crashed or hung"
			if failure.crashes > 1 {
				what = " keeps crashing or hanging"
			}
			problem.Cause = "the process of " + cmp.Or(model, "a model") + what
			problem.Fix = "it loads again when it is needed; see why in " + f.path + ", and if memory is short, choose a smaller model or context"
		}
		problems = append(problems, problem)
	}
	return problems
}
