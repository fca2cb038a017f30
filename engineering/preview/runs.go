// Package preview runs a candidate from a job's worktree, with a home of its own, and records what really ran.
// It keeps GAIA's own paths from leading to the user's data. It is not a sandbox.
//
// A detached supervisor owns the candidate's process tree. While it lives, only it writes the record.
package preview

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"gaiad/engineering/private"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/proc"
	"gaiad/internal/remedy"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
	"gaiad/internal/textfile"
)

const (
	format  = 1
	maxRuns = 100

	// stopGrace lets the supervisor end the tree and write the record.
	stopGrace = 10 * time.Second

	stopped = "stopped"
)

// Folder holds one job's runs, log and home. Whoever calls Start, Stop or Remove holds the job's lock.
type Folder struct{ Dir string }

// Run is one start of a candidate.
type Run struct {
	Revision     int     `json:"revision"`
	Command      string  `json:"command"`
	Commit       string  `json:"commit"`
	Dirty        bool    `json:"dirty"`
	Verification string  `json:"verification"` // observed, unlike what the coding app reports
	PID          int     `json:"pid,omitempty"`
	StartedAt    float64 `json:"started_at"`
	EndedAt      float64 `json:"ended_at,omitempty"`
	Outcome      string  `json:"outcome,omitempty"` // empty while it runs
}

// Status is a job's runs, oldest first. Only the last can be running.
type Status struct {
	Running bool   `json:"running"`
	Home    string `json:"home"`
	Log     string `json:"log"`
	Runs    []Run  `json:"runs"`
}

// record is runs.json.
type record struct {
	Format     int          `json:"format"`
	Supervisor proc.Process `json:"supervisor"` // of the last run
	Mark       string       `json:"mark"`       // in the environment of the last run's processes
	Runs       []Run        `json:"runs"`
}

func (f Folder) home() string       { return filepath.Join(f.Dir, "home") }
func (f Folder) log() string        { return filepath.Join(f.Dir, "preview.log") }
func (f Folder) recordFile() string { return filepath.Join(f.Dir, "runs.json") }

func (f Folder) load() (r record, err error) {
	path := f.recordFile()
	if err := private.NoLinks(path, f.home(), f.log()); err != nil {
		return r, err
	}
	err = textfile.ReadJSON(path, &r)
	if newer := statefile.CheckFormat(path, r.Format, format); newer != nil {
		return r, newer
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, fault.Errorf("%w", err).Fix("repair it, or run `%s`", remedy.MoveAside(path))
	}
	return r, nil
}

func (f Folder) save(r record) error {
	r.Format, r.Runs = format, r.Runs[max(0, len(r.Runs)-maxRuns):]
	private.RemoveLeftovers(f.Dir, ".runs.json.*.tmp")
	return safefile.WriteJSON(f.recordFile(), r)
}

// unfinished returns the last run, if it has no outcome yet.
func (r record) unfinished() *Run {
	if len(r.Runs) == 0 || r.Runs[len(r.Runs)-1].Outcome != "" {
		return nil
	}
	return &r.Runs[len(r.Runs)-1]
}

func (f Folder) finish(outcome string) error {
	r, err := f.load()
	run := r.unfinished()
	if err != nil || run == nil {
		return err
	}
	run.Outcome, run.EndedAt = outcome, clock.Seconds(time.Now())
	return f.save(r)
}

// settled is load, with an outcome for a run whose supervisor died without writing one.
func (f Folder) settled() (record, error) {
	r, err := f.load()
	if err != nil || r.unfinished() == nil || r.Supervisor.Alive() {
		return r, err
	}
	dead := r.Supervisor
	r, err = f.load() // it may have written one just before it ended
	if run := r.unfinished(); run != nil && r.Supervisor == dead {
		run.Outcome = "its supervisor was killed"
	}
	return r, err
}

// Status changes nothing.
func (f Folder) Status() (Status, error) {
	r, err := f.settled()
	return Status{r.unfinished() != nil, f.home(), f.log(), append([]Run{}, r.Runs...)}, err
}

// Stop returns once every process of the last run has ended.
func (f Folder) Stop() (Status, error) {
	r, err := f.settled()
	if err != nil {
		return Status{}, err
	}
	if err := r.end(); err != nil {
		return Status{}, err
	}
	if r.unfinished() != nil { // on Windows the supervisor gets no time to write this
		if err := f.finish(stopped); err != nil {
			return Status{}, err
		}
	}
	return f.Status()
}

func (r record) end() error {
	if len(r.Runs) == 0 {
		return nil
	}
	return errors.Join(proc.Stop(stopGrace, r.Supervisor), endMarked(r.Mark))
}

// Remove deletes the folder, with whatever the candidate wrote in its home.
func (f Folder) Remove() error {
	if _, err := f.Stop(); err != nil {
		return err
	}
	_ = filepath.WalkDir(f.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // Go's module cache, for one, is read-only
		}
		return nil
	})
	return os.RemoveAll(f.Dir)
}
