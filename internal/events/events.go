// Package events is the daemon's one account of what happened and why: a line in the log,
// and an entry in a bounded history. Never give it a secret, a prompt or an answer.
package events

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sort"
	"sync"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

const (
	// Routine events have a history of their own, so that a busy minute cannot push out a crash.
	notableHistory = 1024
	routineHistory = 1024

	maxMessage = 2500
	timeLayout = "2006-01-02T15:04:05.000Z07:00"
)

// Level says how much an event matters.
type Level string

// The levels. Routine events are too frequent for the log, and reach the history alone.
const (
	Routine Level = "routine"
	Info    Level = "info"
	Warning Level = "warning"
)

// Event is one change of state.
type Event struct {
	ID      uint64 // rises by one with each event, and across restarts
	Time    time.Time
	Level   Level
	Kind    string // part.what, as in agent.crashed
	Subject string // the agent, model or schedule concerned, if any
	Message string // a sentence that gives the reason
}

// Journal records events. It is safe for concurrent use, and never waits for a reader.
type Journal struct {
	log io.Writer

	mu      sync.Mutex // guards the rest
	notable []Event    // oldest first
	routine []Event
	counts  map[string]uint64 // by kind, of which the code has a fixed number
	next    uint64
	added   chan struct{} // closed by the next event; nil while nobody waits
}

// NewJournal returns a journal that logs to w, which must be safe for concurrent use.
func NewJournal(w io.Writer) *Journal {
	// Counting from the clock keeps an earlier daemon's ids below ours.
	start := uint64(time.Now().UnixMicro())
	return &Journal{log: w, next: start, counts: map[string]uint64{}}
}

// Routine records a frequent event, in the history alone.
func (j *Journal) Routine(kind, subject, format string, args ...any) {
	j.record(Routine, kind, subject, sprintf(format, args))
}

// Info records a change of state.
func (j *Journal) Info(kind, subject, format string, args ...any) {
	j.record(Info, kind, subject, sprintf(format, args))
}

// Warn records something that went wrong.
func (j *Journal) Warn(kind, subject, format string, args ...any) {
	j.record(Warning, kind, subject, sprintf(format, args))
}

func (j *Journal) record(level Level, kind, subject, message string) {
	if len(message) > maxMessage {
		message = plain.Cut(message, maxMessage)
	}
	event := Event{Time: time.Now(), Level: level, Kind: kind, Subject: plain.Line(subject), Message: plain.Line(message)}
	j.remember(event)
	if level != Routine {
		fmt.Fprintf(j.log, "%s %-7s %s: %s\n", event.Time.Format(timeLayout), level, kind, event.Message)
	}
}

func (j *Journal) remember(event Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	event.ID = j.next
	j.next++
	if event.Level == Routine {
		j.routine = append(j.routine[max(0, len(j.routine)-routineHistory+1):], event)
	} else {
		j.notable = append(j.notable[max(0, len(j.notable)-notableHistory+1):], event)
		j.counts[event.Kind]++
	}
	if j.added != nil {
		close(j.added)
		j.added = nil
	}
}

// Count is how many events of a kind there have been, unless they are routine.
func (j *Journal) Count(kind string) uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.counts[kind]
}

// After returns the remembered events that follow id, and a channel that the next event closes.
// An id that is yet to come is an earlier daemon's, from before the clock was set back, so all follow it.
func (j *Journal) After(id uint64) ([]Event, <-chan struct{}) {
	j.mu.Lock()
	if id >= j.next {
		id = 0
	}
	found := slices.Concat(after(j.notable, id), after(j.routine, id))
	if j.added == nil {
		j.added = make(chan struct{})
	}
	added := j.added
	j.mu.Unlock()
	slices.SortFunc(found, func(a, b Event) int { return cmp.Compare(a.ID, b.ID) })
	return found, added
}

func after(history []Event, id uint64) []Event {
	return history[sort.Search(len(history), func(i int) bool { return history[i].ID > id }):]
}

// sprintf leaves out the log tail of an error. Its caller may see that text, but it can hold a prompt.
func sprintf(format string, args []any) string {
	args = slices.Clone(args)
	for i, arg := range args {
		if err, isError := arg.(error); isError {
			args[i] = fault.WithoutLogTail(err)
		}
	}
	return fmt.Sprintf(format, args...)
}
