package lemonade

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"gaiad/internal/clock"
	"gaiad/internal/home"
	"gaiad/internal/proc"
)

// lemond is a live server process.
type lemond struct {
	record
	process proc.Process
	proven  bool // it is provably ours, and so may be signalled
}

// watchable is false for a process that the OS will not even let us wait for.
func (l *lemond) watchable() bool { return l.process.StartID != "" }

// Running reports whether the home's server is alive, answering or not, and its version.
func Running(paths home.Paths) (version string, running bool) {
	if found, _ := Standalone(paths).search(context.Background()); found != nil {
		return found.Version, true
	}
	return "", false
}

// find returns the server that state.json or our own memory names, or nil. It is cheap, and changes nothing.
func (s *Server) find(ctx context.Context) *lemond {
	r, err := s.readRecord()
	if held := s.supervisedServer(); held != nil && held.process.Alive() {
		found := held.lemond
		if err == nil && r.State == found.State {
			found.record = r
		}
		return &found
	}
	if err != nil {
		return nil
	}
	return s.identify(ctx, r)
}

// search is find, and also looks through the process table for a server whose record was lost.
// It fails if it finds none and could not look everywhere.
func (s *Server) search(ctx context.Context) (*lemond, error) {
	if found := s.find(ctx); found != nil {
		return found, nil
	}
	if _, err := os.Stat(s.inRoot("cache")); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	table, err := proc.Scan()
	for _, entry := range table {
		if found := s.recognise(entry); found != nil {
			return found, nil
		}
	}
	if err != nil {
		return nil, unavailable("cannot tell whether Lemonade is running: %w", err).Fix("try again")
	}
	return nil, nil
}

// identify returns the process that a record names, or nil if that is gone or its pid is now an unrelated process's.
func (s *Server) identify(ctx context.Context, r record) *lemond {
	entry, err := proc.Find(r.PID)
	if errors.Is(err, proc.ErrGone) {
		return nil
	}
	found := &lemond{record: r, process: proc.Process{PID: r.PID, StartID: entry.StartID}}
	args, _ := found.process.Args()
	if len(args) == 0 {
		if name, _ := found.process.Name(); name == "" || isLemond(name) {
			return found
		}
	} else if key, visible := keyOf(found.process); s.portIn(args) == r.Port && (!visible || key == r.APIKey) {
		found.proven = err == nil
		return found
	}
	if r.requiresKey(ctx) && r.answers(ctx) {
		return found // usable, but never to be signalled
	}
	return nil
}

// recognise rebuilds the record of a process that was started as GAIA starts this home's server.
// If the OS hides its key, the record has none, and the server can only be replaced.
func (s *Server) recognise(entry proc.Entry) *lemond {
	args, _ := entry.Args()
	port := s.portIn(args)
	if port == 0 || home.Real(args[1]) != home.Real(s.inRoot("cache")) {
		return nil
	}
	key, visible := keyOf(entry.Process)
	if visible && key == "" {
		return nil
	}
	return &lemond{process: entry.Process, proven: true, record: record{
		State:   State{PID: entry.PID, Port: port, APIKey: key},
		Version: filepath.Base(filepath.Dir(args[0])), StartedAt: clock.Seconds(entry.Started),
	}}
}

// portIn returns the port on the command line of one of this home's servers, and 0 for any other program.
func (s *Server) portIn(args []string) int {
	flag := slices.Index(args, "--port")
	if flag < 1 || flag == len(args)-1 || !isLemond(args[0]) || !filepath.IsAbs(args[0]) || !home.Contains(s.inRoot("dist"), args[0]) {
		return 0
	}
	port, _ := strconv.ParseUint(args[flag+1], 10, 16)
	return int(port)
}

func isLemond(program string) bool {
	name := filepath.Base(program)
	return strings.EqualFold(strings.TrimSuffix(name, filepath.Ext(name)), "lemond")
}

func keyOf(process proc.Process) (key string, visible bool) {
	getenv, err := process.Getenv()
	if err != nil {
		return "", false
	}
	return getenv("LEMONADE_API_KEY"), true
}

func (l *lemond) descendants() []proc.Process {
	table, _ := proc.Scan()
	return table.Descendants(l.process)
}

// Orphans lists the model processes that a dead server left. They would hold their memory for good.
func Orphans(paths home.Paths) (orphans []proc.Process) {
	backends := filepath.Join(paths.Lemonade, "cache", "bin")
	if _, err := os.Stat(backends); err != nil {
		return nil
	}
	table, _ := proc.Scan()
	for _, entry := range table {
		if !isOrphan(entry, proc.Find) {
			continue
		}
		if program, err := entry.Exe(); err == nil && filepath.IsAbs(program) && home.Contains(backends, program) {
			orphans = append(orphans, entry.Process)
		}
	}
	return orphans
}

func (s *Server) endOrphans() {
	for _, orphan := range Orphans(s.paths) {
		if err := proc.Stop(0, orphan); err != nil {
			s.events.Warn("lemonade.orphan", "", "cannot end a model process that Lemonade left behind: %v", err)
		} else {
			s.events.Info("lemonade.orphan", "", "ended model process %d, which Lemonade had left behind", orphan.PID)
		}
	}
}

// isOrphan reports whether whatever started a process has gone: its session's leader, or on
// Windows its parent. So a backend that a person runs by hand is safe for as long as their shell lives.
func isOrphan(entry proc.Entry, find func(int) (proc.Entry, error)) bool {
	pid := entry.Session
	if runtime.GOOS == "windows" {
		pid = entry.Parent
	}
	if pid <= 0 { // it lies outside our container
		return false
	}
	starter, err := find(pid)
	return errors.Is(err, proc.ErrGone) || (err == nil && starter.Started.After(entry.Started))
}
