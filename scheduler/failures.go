package scheduler

import (
	"cmp"
	"strings"
	"time"

	"gaiad/internal/plain"
	"gaiad/internal/tomledit"
	"gaiad/internal/version"
	"gaiad/scheduler/internal/schedfile"
	"gaiad/scheduler/internal/store"
)

const (
	// failuresInFileSince is the first GAIA to read a schedule's failures from the file.
	// Earlier ones ignore the keys, and drop them at every write.
	failuresInFileSince = "0.26.0"
	maxErrorInFile      = 300
)

func readsFailures(gaiaVersion string) bool {
	return version.Compare(gaiaVersion, failuresInFileSince) >= 0
}

// withGAIARuns takes the count of failures from the file if GAIA has run the schedule since we did.
func withGAIARuns(entry schedfile.Entry, state store.State, now time.Time) store.State {
	if state.Failures > 0 && state.LastFailed.IsZero() { // older stores lack the time
		state.LastFailed = cmp.Or(state.Through, state.Created)
	}
	theirs := latest(entry.LastRun, entry.LastFailed)
	switch {
	case entry.Once(), !theirs.After(latest(state.LastRun, state.LastFailed)), theirs.After(now):
		return state
	case entry.LastFailed.After(entry.LastRun):
		state.Failures, state.LastFailed, state.LastError = entry.FailedRuns, entry.LastFailed, entry.LastError
	default:
		state.Failures, state.LastError = 0, ""
	}
	return state
}

// failureUpdates lists where a repeating entry's failure keys differ from our store.
// Stale ones are always removed, and new ones written only if wanted.
func failureUpdates(entry schedfile.Entry, state store.State, wanted func() bool) []tomledit.Change {
	var runs, failed, reason any // nil removes a key
	switch {
	case entry.Once(), state.Failures == 0 && entry.FailedRuns == 0:
		return nil
	case state.Failures > 0:
		if (state.Failures == entry.FailedRuns && state.LastFailed.Equal(entry.LastFailed)) || !wanted() {
			return nil
		}
		firstLine, _, _ := strings.Cut(state.LastError, "\n")
		runs, failed, reason = state.Failures, schedfile.FormatTime(state.LastFailed), plain.Cut(firstLine, maxErrorInFile)
	}
	return []tomledit.Change{
		{Path: entry.Key("failed_runs"), Value: runs},
		{Path: entry.Key("last_failed"), Value: failed},
		{Path: entry.Key("last_error"), Value: reason},
	}
}
