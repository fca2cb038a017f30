package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"gaiad/internal/plain"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
	"gaiad/scheduler/internal/store"
)

// backupFile repeats the part of the store whose loss would go unseen: without its options, an
// agent's schedule would run as a plain chat.
var backupFile = statefile.File[backup]{Name: "gaiad-schedule-options.json", Format: 1}

type backup struct {
	Format    int                    `json:"format"`
	Schedules map[string]backupEntry `json:"schedules"`
}

type backupEntry struct {
	Created time.Time `json:"created,omitzero"`
	store.Options
	Once bool `json:"once,omitempty"` // it has yet to run; only its name is kept, as its sink may hold a token
}

// backupOf is zero for a state that needs no backup.
func backupOf(state store.State) backupEntry {
	switch {
	case state.Once != nil:
		return backupEntry{Once: state.Waiting()}
	case state.Options == store.Options{}:
		return backupEntry{}
	}
	return backupEntry{Created: state.Created.UTC(), Options: state.Options}
}

func backupEntries(states map[string]store.State) map[string]backupEntry {
	entries := map[string]backupEntry{}
	for name, state := range states {
		if entry := backupOf(state); entry != (backupEntry{}) {
			entries[name] = entry
		}
	}
	return entries
}

// changesBackup reports whether saving batch would put the backup out of date.
func changesBackup(saved *store.Store, batch store.Batch) bool {
	for name, state := range batch.States {
		if backupOf(state) != backupOf(saved.States[name]) {
			return true
		}
	}
	return !saved.Exists() && !batch.Empty()
}

func (s *Scheduler) writeBackup() {
	var err error
	if s.store.Exists() {
		err = backupFile.Save(s.options.Paths, backup{Format: backupFile.Format, Schedules: backupEntries(s.store.States)})
	} else {
		err = safefile.Remove(backupFile.Path(s.options.Paths))
	}
	if err != nil {
		s.options.Events.Warn("schedule.damaged", "", "the schedules' options have no backup: %v", err)
	}
}

// restoreBackup gives a store that has just opened the options it lacks, and reports what is lost.
// damage says what was wrong with the file that it replaces, if anything.
func (s *Scheduler) restoreBackup(opened *store.Store, damage string) (upToDate bool, err error) {
	kept, err := backupFile.Recover(s.options.Paths)
	if err != nil {
		s.options.Events.Warn("schedule.damaged", "", "%v", err)
	}
	hadBackup := kept.Format > 0
	if damage == "" && hadBackup && !opened.Exists() {
		damage = s.options.Paths.InHost(storeName) + " was deleted"
	}
	restored := map[string]store.State{}
	var lost []string
	for name, entry := range kept.Schedules {
		_, found := opened.States[name]
		if !found && entry.Once {
			lost = append(lost, name)
		} else if !found {
			restored[name] = store.State{Created: entry.Created, Options: entry.Options}
		}
	}
	if damage != "" {
		s.problems.set(lossProblem, describeLoss(damage, hadBackup, lost))
	}
	err = opened.Save(store.Batch{States: restored})
	return hadBackup == opened.Exists() && maps.Equal(kept.Schedules, backupEntries(opened.States)), err
}

func describeLoss(damage string, hadBackup bool, lost []string) string {
	const maxNamed = 10
	text := damage + ", so the history of runs is lost"
	slices.Sort(lost)
	switch {
	case !hadBackup:
		text += "; add again the schedules that had --at, --agent, --model, --allow, --timeout or --no-interrupt"
	case len(lost) > 0:
		text += fmt.Sprintf(", and so is %s that must be added again: %q",
			plain.Counted(len(lost), "one-time schedule"), lost[:min(len(lost), maxNamed)])
	}
	return text + "; the other schedules go on, and `gaiad restart` clears this notice"
}
