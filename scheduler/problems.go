package scheduler

import (
	"fmt"
	"maps"
	"slices"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/remedy"
	"gaiad/scheduler/internal/schedfile"
)

// The things that can be wrong for a while, the worst first.
const (
	storeProblem = iota
	readProblem
	lockProblem
	writeProblem
	clockProblem
	problemKinds
)

// problems holds the current problem of each kind. Each is logged when it begins, and shown while it lasts.
type problems struct {
	events  *events.Journal
	texts   [problemKinds]string
	changed bool // since the last pass
}

// set replaces the problem of a kind. An empty text clears it.
func (p *problems) set(kind int, text string) {
	if p.texts[kind] == text {
		return
	}
	p.texts[kind], p.changed = text, true
	if text != "" {
		p.events.Warn("schedule.waiting", "", "%s", text)
	}
}

// unreadable is empty for a nil error.
func unreadable(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("cannot read the schedules: %v; correct the file", err)
}

func invalid(entry schedfile.Entry, path string) string {
	return fmt.Sprintf("schedule %q cannot run: %v; correct it in %s", entry.Name, entry.Problem, path)
}

// mistakesIn lists what is wrong in a file that parses.
func mistakesIn(contents schedfile.Contents, path string) (mistakes []string) {
	for _, entry := range contents.Entries {
		if entry.Problem != nil {
			mistakes = append(mistakes, invalid(entry, path))
		}
	}
	slices.Sort(mistakes)
	return mistakes
}

// Problems reads a home's schedules.toml, and says what is wrong with it or its entries. It needs no daemon.
func Problems(paths home.Paths) (found []client.Problem) {
	file := schedfile.In(paths)
	contents := file.Load(schedfile.Contents{})
	if contents.Err != nil {
		return []client.Problem{{
			Kind: "config", Subject: file.Path, Cause: contents.Err.Error(),
			Fix: "correct the file, or go on without its schedules with `" + remedy.MoveAside(file.Path) + "`",
		}}
	}
	for _, name := range slices.Sorted(maps.Keys(contents.Entries)) {
		if cause := contents.Entries[name].Problem; cause != nil {
			found = append(found, client.Problem{
				Kind: "config", Subject: name, Cause: fmt.Sprintf("schedule %q cannot run: %v", name, cause),
				Fix: "correct it in " + file.Path + ", or run `gaiad schedule remove -- " + remedy.Quote(name) + "`",
			})
		}
	}
	return found
}

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
