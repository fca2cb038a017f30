package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/remedy"
	"gaiad/scheduler/internal/schedfile"
)

// The things that can be wrong for a while, the worst first.
const (
	storeProblem = iota
	readProblem
	zoneProblem
	lockProblem
	writeProblem
	clockProblem
	lossProblem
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

func unknownZone(err error) error {
	return fault.Errorf("in the daemon, %w", err).Fix("set it to a name such as Europe/Berlin or unset it, then run `gaiad restart`")
}

// mistakesIn lists what is wrong in a file that parses.
func mistakesIn(contents schedfile.Contents, path string) (found []client.Problem) {
	report := func(subject, cause, fix string) {
		found = append(found, client.Problem{Kind: "config", Subject: subject, Cause: cause, Fix: "correct it in " + path + fix})
	}
	for _, mistake := range contents.Mistakes {
		report(path, "among the schedules, "+mistake, "")
	}
	for name, entry := range contents.Entries {
		if entry.Problem != nil {
			report(name, fmt.Sprintf("schedule %.256q cannot run: %v", name, entry.Problem),
				", or run `gaiad schedule remove -- "+remedy.Quote(name)+"`")
		}
		for _, mistake := range entry.Mistakes {
			if mistake != entry.Problem.Error() {
				report(name, fmt.Sprintf("in schedule %.256q, %s", name, mistake), "")
			}
		}
	}
	slices.SortStableFunc(found, func(a, b client.Problem) int { return cmp.Compare(a.Subject, b.Subject) })
	return found
}

// sentence is a mistake on one line.
func sentence(mistake client.Problem, path string) string { return path + ": " + mistake.Cause }

// Problems reads a home's schedules.toml, and says what is wrong with it or its entries. It needs no daemon.
func Problems(paths home.Paths) []client.Problem {
	file := schedfile.In(paths)
	contents := file.Load(schedfile.Contents{}, time.UTC)
	if contents.Err != nil {
		return []client.Problem{{
			Kind: "config", Subject: file.Path, Cause: contents.Err.Error(),
			Fix: "correct the file, or go on without its schedules with `" + remedy.MoveAside(file.Path) + "`",
		}}
	}
	return mistakesIn(contents, file.Path)
}
