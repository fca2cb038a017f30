package schedfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"gaiad/internal/spelling"
)

// maxReported bounds what is said of one entry, and of the rest of the file.
const maxReported = 10

var (
	entryKeys = strings.Fields(`cron at prompt skill sink sink_args enabled state created_at resumed_at last_run next_run session_ref
		missed_count missed_at_least missed_since last_missed failed_runs last_failed last_error`)
	sinkKeys   = []string{"path", "title", "to", "token"}
	onceStates = []string{"", "pending", "running", "completed", "failed"}
)

// adviceOn says what the writer of a key that no entry has probably meant, or nothing if it cannot tell.
func adviceOn(key string) string {
	key = spelling.Normalize(key)
	switch key {
	case "agent", "model", "timeout", "no_interrupt":
		return "add the schedule with `gaiad schedule add --" + strings.ReplaceAll(key, "_", "-") + "`"
	case "paused", "pause", "disabled", "disable", "active":
		return "did you mean enabled = false?"
	case "timezone", "time_zone", "tz", "zone":
		return "every schedule runs in the daemon's time zone"
	}
	if slices.Contains(sinkKeys, key) {
		return "it belongs in the schedule's sink_args"
	}
	return spelling.Suggest(key, entryKeys)
}

// unknownKeys returns a table's keys that are not among known, in order.
func unknownKeys[T any](table map[string]T, known []string) (keys []string) {
	for key := range table {
		if !slices.Contains(known, key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func firstFew(texts []string) []string { return slices.Clone(texts[:min(len(texts), maxReported)]) }

// review finds what is valid in an entry, yet does not do what its writer probably meant.
func review(e Entry, keys map[string]any) (mistakes, notes []string) {
	report := func(what, advice string) {
		if advice == "" {
			notes = append(notes, what+" is ignored")
		} else {
			mistakes = append(mistakes, what+" is unknown; "+advice)
		}
	}
	for _, key := range unknownKeys(keys, entryKeys) {
		advice := adviceOn(key)
		if isEntry(keys[key]) {
			advice = fmt.Sprintf("did you mean [schedules.%.64q]?", e.Name+"."+key)
		}
		report(fmt.Sprintf("the key %.64q", key), advice)
	}
	for _, key := range unknownKeys(e.SinkArgs, sinkKeys) {
		report(fmt.Sprintf("the key %.64q of sink_args", key), spelling.Suggest(key, sinkKeys))
	}
	if strings.ContainsFunc(e.Sink+e.SinkArgs["path"], unicode.IsControl) {
		mistakes = append(mistakes,
			`its sink has a control character, which is what \t or \n means in double quotes; put the path in single quotes`)
	}
	if e.Once() && !slices.Contains(onceStates, e.State) {
		mistakes = append(mistakes, `its state is unknown; write "pending" to have it run`)
	}
	return firstFew(mistakes), firstFew(notes)
}

func isEntry(value any) bool {
	keys, _ := value.(map[string]any)
	return keys["cron"] != nil || keys["at"] != nil || keys["prompt"] != nil
}

// reviewTop finds schedules that were written outside the schedules table.
func reviewTop(document map[string]any) (mistakes []string) {
	for _, key := range unknownKeys(document, []string{"schedules"}) {
		table, isTable := document[key].(map[string]any)
		_, isArray := document[key].([]any)
		if !isTable && !isArray && !slices.Contains(entryKeys, key) {
			continue
		}
		advice := "each schedule needs a header such as [schedules.NAME]"
		names := slices.Sorted(maps.Keys(table))
		if isEntry(table) && !spelling.Resembles(key, "schedules") {
			advice = fmt.Sprintf("did you mean [schedules.%.64s]?", key)
		} else if len(names) > 0 && isEntry(table[names[0]]) {
			advice = fmt.Sprintf("did you mean [schedules.%.64s]?", names[0])
		}
		mistakes = append(mistakes, fmt.Sprintf("%.64q is ignored; %s", key, advice))
	}
	return firstFew(mistakes)
}
