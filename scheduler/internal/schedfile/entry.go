package schedfile

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"gaiad/internal/textfile"
	"gaiad/scheduler/internal/cron"
)

const maxName = 4096

// MaxEntries is the most schedules that a home may have.
const MaxEntries = 20_000

// Entry is one schedule as the file has it.
type Entry struct {
	Name          string
	Cron          string
	Expr          cron.Expr
	At            time.Time // in place of Cron, in a one-time schedule
	State         string    // of a one-time schedule that a GAIA after 0.25 wrote
	Prompt, Skill string
	Sink          string
	SinkArgs      map[string]string
	Enabled       bool

	CreatedAt, ResumedAt, LastRun, NextRun time.Time

	MissedCount             int
	MissedAtLeast           bool
	MissedSince, LastMissed time.Time

	FailedRuns int // in a row, as GAIA from 0.26 keeps them
	LastFailed time.Time
	LastError  string

	Problem  error    // why it cannot run
	Mistakes []string // what it probably does not mean; the first is its Problem, unless it has another
	Notes    []string // what else is ignored
}

// Once reports whether this is a one-time schedule.
func (e Entry) Once() bool { return !e.At.IsZero() }

// Key is the path to one of the entry's keys, or with none to the entry.
func (e Entry) Key(key ...string) []string { return append([]string{"schedules", e.Name}, key...) }

// Table is what a new entry is written as. It has only keys that GAIA 0.25 knows.
func (e Entry) Table() any {
	return struct {
		Cron        string            `toml:"cron"`
		Prompt      string            `toml:"prompt"`
		Sink        string            `toml:"sink"`
		SinkArgs    map[string]string `toml:"sink_args,omitempty"`
		Enabled     bool              `toml:"enabled"`
		CreatedAt   string            `toml:"created_at"`
		MissedSince string            `toml:"missed_since"`
	}{e.Cron, e.Prompt, e.Sink, e.SinkArgs, e.Enabled, FormatTime(e.CreatedAt), FormatTime(e.CreatedAt)}
}

// Parsed is what a text of the file says.
type Parsed struct {
	Entries  map[string]Entry
	Mistakes []string // outside the entries
}

// parse reads an at that has no offset in zone.
func parse(path string, text []byte, zone *time.Location) (Parsed, error) {
	document, err := textfile.DecodeTOML(path, text) // into a map, so that one entry's wrong type affects no other
	tables, isTable := document["schedules"].(map[string]any)
	switch {
	case err != nil:
		return Parsed{}, err
	case !isTable && document["schedules"] != nil:
		return Parsed{}, &textfile.SyntaxError{Path: path, Reason: "each schedule must be a table with a header such as [schedules.tea]"}
	case len(tables) > MaxEntries:
		return Parsed{}, &textfile.SyntaxError{Path: path, Reason: fmt.Sprintf("the file is over the limit of %d schedules", MaxEntries)}
	}
	entries := make(map[string]Entry, len(tables))
	for name, table := range tables {
		entries[name] = parseEntry(name, table, zone)
	}
	return Parsed{Entries: entries, Mistakes: reviewTop(document)}, nil
}

func parseEntry(name string, table any, zone *time.Location) Entry {
	keys, isTable := table.(map[string]any)
	if !isTable {
		return Entry{Name: name, Problem: errors.New("it must be a table")}
	}
	r := &reader{keys: keys}
	e := Entry{
		Name: name, Cron: r.text("cron", ""), At: r.timeIn("at", zone), State: r.text("state", ""),
		Prompt: r.text("prompt", ""), Skill: r.text("skill", ""), Sink: r.text("sink", "stdout"), SinkArgs: r.texts("sink_args"),
		Enabled:   r.flag("enabled", true),
		CreatedAt: r.time("created_at"), ResumedAt: r.time("resumed_at"), LastRun: r.time("last_run"), NextRun: r.time("next_run"),
		MissedCount: int(read(r, "missed_count", int64(0), "a whole number")), MissedAtLeast: r.flag("missed_at_least", false),
		MissedSince: r.time("missed_since"), LastMissed: r.time("last_missed"),
	}
	optional := &reader{keys: keys} // an error in these stops no run
	e.FailedRuns = max(int(read(optional, "failed_runs", int64(0), "a whole number")), 0)
	e.LastFailed, e.LastError = optional.time("last_failed"), optional.text("last_error", "")
	e.Mistakes, e.Notes = review(e, keys)
	switch {
	case r.problem != nil:
		e.Problem = r.problem
	case len(name) > maxName:
		e.Problem = fmt.Errorf("its name is over the limit of %d bytes", maxName)
	case (e.Prompt == "") == (e.Skill == ""):
		e.Problem = errors.New("it needs a prompt or a skill, and not both")
	case (e.Cron == "") != e.Once():
		e.Problem = errors.New("it needs cron or at, and not both")
	case !e.Once():
		expr, err := cron.Parse(e.Cron)
		e.Expr = expr
		if err != nil {
			e.Problem = fmt.Errorf("cron %.100q is not valid: %w", e.Cron, err)
		}
	}
	if e.Problem == nil && len(e.Mistakes) > 0 { // it would do what its writer did not mean
		e.Problem = errors.New(e.Mistakes[0])
	}
	return e
}

// reader keeps the first error in an entry. No error quotes a value, which could be a token.
type reader struct {
	keys    map[string]any
	problem error
}

func (r *reader) want(key, what string) {
	if r.problem == nil {
		r.problem = fmt.Errorf("%s must be %s", key, what)
	}
}

func read[T any](r *reader, key string, fallback T, what string) T {
	if value, fits := r.keys[key].(T); fits {
		return value
	}
	if r.keys[key] != nil {
		r.want(key, what)
	}
	return fallback
}

func (r *reader) text(key, fallback string) string { return read(r, key, fallback, "text in quotes") }

func (r *reader) flag(key string, fallback bool) bool { return read(r, key, fallback, "true or false") }

// texts takes numbers too, as people write a chat id without quotes.
func (r *reader) texts(key string) (texts map[string]string) {
	for name, value := range read[map[string]any](r, key, nil, "a table") {
		if texts == nil {
			texts = map[string]string{}
		}
		texts[name] = fmt.Sprint(value)
	}
	return texts
}

// time reads a time that a program wrote, which is in UTC unless it has an offset.
func (r *reader) time(key string) time.Time { return r.timeIn(key, time.UTC) }

func (r *reader) timeIn(key string, zone *time.Location) time.Time {
	switch value := r.keys[key].(type) {
	case nil:
		return time.Time{}
	case time.Time:
		return value.UTC()
	case toml.LocalDateTime:
		return value.AsTime(zone).UTC()
	case toml.LocalDate:
		return value.AsTime(zone).UTC()
	}
	text := r.text(key, "")
	t, valid := ParseTime(text, zone)
	if !valid && text != "" {
		r.want(key, `a time such as "2026-11-01T09:00:00+00:00"`)
	}
	return t
}

// ParseTime reads an ISO 8601 date or time. One without an offset is in zone.
func ParseTime(text string, zone *time.Location) (t time.Time, valid bool) {
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, offset := range []string{"Z07:00", "", "Z0700", "Z07", "Z07:00:00"} {
		for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
			if t, err := time.ParseInLocation(layout+offset, text, zone); err == nil && t.UTC().Year() >= 1 && t.UTC().Year() <= 9999 {
				return t.UTC(), true
			}
		}
	}
	return t, false
}

// FormatTime writes a time as Python does: with a numeric offset, and six decimals or none.
func FormatTime(t time.Time) string {
	return strings.Replace(t.UTC().Format("2006-01-02T15:04:05.000000-07:00"), ".000000", "", 1)
}
