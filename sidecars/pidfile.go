package sidecars

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/proctree"
	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

const (
	pidFileName   = "sidecars.json"
	pidFileFormat = 1
)

// pidEntry is one spawn, in the format that GAIA's `gaia daemon stop` reads too.
type pidEntry struct {
	AgentID   string    `json:"agent_id"`
	PID       int       `json:"pid"`
	Port      int       `json:"port"`
	Mode      string    `json:"mode"`
	Args      []string  `json:"argv"`
	StartedAt float64   `json:"started_at"`
	Ours      *pidProof `json:"gaiad,omitempty"` // nil if GAIA's own daemon wrote the entry
}

// pidProof identifies a spawn's processes beyond doubt. It holds no secret.
type pidProof struct {
	Format     int    `json:"format"`
	StartID    string `json:"birth"`
	Mark       string `json:"mark"`
	SecretFile string `json:"secret_file,omitempty"`
}

// pidFile is the second line against orphans: it lets the next daemon end what this one could not.
type pidFile struct {
	path   string
	events *events.Journal
	mu     sync.Mutex // guards the file
}

func (l *pidFile) add(entry pidEntry) {
	l.change(func(entries []pidEntry) []pidEntry { return append(entries, entry) })
}

func (l *pidFile) remove(mark string) {
	l.change(func(entries []pidEntry) []pidEntry {
		return slices.DeleteFunc(entries, func(entry pidEntry) bool { return entry.Ours != nil && entry.Ours.Mark == mark })
	})
}

// change only warns of a failure: a full disk should not keep an agent from starting or stopping.
func (l *pidFile) change(edit func([]pidEntry) []pidEntry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before, err := l.read()
	if err != nil {
		l.events.Warn("ledger.unwritten", "", "the list of running agents is left as it is: %v", err)
		return
	}
	after := append([]pidEntry{}, edit(slices.Clone(before))...)
	if len(after) == len(before) {
		return
	}
	if err := safefile.WriteJSON(l.path, after); err != nil {
		l.events.Warn("ledger.unwritten", "", "%v", err)
	}
}

func (l *pidFile) read() (entries []pidEntry, err error) {
	err = textfile.ReadJSON(l.path, &entries)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return entries, nil
	}
	// A file that another user made stays unreadable, so it is set aside too.
	if _, damaged := errors.AsType[*textfile.SyntaxError](err); !damaged && !errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	if kept, moveErr := safefile.RenameDamaged(l.path); moveErr == nil {
		err = fmt.Errorf("%w; it is renamed to %s", err, kept)
	}
	l.events.Warn("ledger.damaged", "", "the list of running agents is damaged, and starts afresh: %v", err)
	return nil, nil
}

// Reap ends the sidecars that an earlier daemon left behind. The caller holds the home's lifetime lock.
func Reap(ctx context.Context, paths home.Paths, journal *events.Journal) (failures error) {
	specs, _ := loadSpecs(paths) // without them, fewer of GAIA's own entries can be proved
	left := pidFile{path: paths.InHost(pidFileName), events: journal}
	left.change(func(entries []pidEntry) []pidEntry {
		return slices.DeleteFunc(entries, func(entry pidEntry) bool {
			if err := entry.reap(ctx, specs[entry.AgentID].ServiceID); err != nil {
				failures = errors.Join(failures, fmt.Errorf("agent %s survives from an earlier daemon: %w", entry.AgentID, err))
				return false
			}
			journal.Info("agent.reaped", entry.AgentID, "cleared up after %s (pid %d), which an earlier daemon had started",
				entry.AgentID, entry.PID)
			return true
		})
	})
	return failures
}

func (e pidEntry) reap(ctx context.Context, service string) error {
	if e.Ours != nil {
		removeSecretFile(e.Ours.SecretFile)
		return proctree.Reap(proc.Process{PID: e.PID, StartID: e.Ours.StartID}, e.Ours.Mark)
	}
	// GAIA's own daemon records less, so its command line or its health answer has to prove it.
	leader, err := proc.Find(e.PID)
	proven := err == nil && e.matches(leader.Process)
	if errors.Is(err, proc.ErrGone) && service != "" {
		proven = e.PID > 1 && answersAs(ctx, e.Port, service, 1500*time.Millisecond) == nil
	}
	if !proven {
		return nil
	}
	return proctree.ReapGroup(leader.Process, e.PID)
}

func (e pidEntry) matches(p proc.Process) bool {
	args, err := p.Args()
	line := strings.Join(args, " ") + " "
	return err == nil && len(e.Args) > 0 && e.Args[0] != "" &&
		strings.Contains(line, e.Args[0]) && strings.Contains(line, "--port "+strconv.Itoa(e.Port)+" ")
}
