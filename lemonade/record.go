package lemonade

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"gaiad/internal/clock"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

// record is state.json, which GAIA's own commands read and write too.
type record struct {
	State
	Version         string   `json:"version"`
	OwnerPID        *int     `json:"owner_pid"`
	OwnerStarted    *float64 `json:"owner_started"`
	StartedAt       float64  `json:"started_at"`
	StopRequestedBy int      `json:"stop_requested_by,omitempty"`
}

var errDamaged = errors.New("it is damaged")

// baseURL is the address as GAIA writes it.
func (r record) baseURL() string { return "http://localhost:" + strconv.Itoa(r.Port) + "/api/v1" }

func (r record) ownedByUs() bool { return r.OwnerPID != nil && *r.OwnerPID == os.Getpid() }

// orphaned reports whether the owning daemon has gone. One that cannot be inspected counts as alive.
func (r record) orphaned() bool {
	if r.OwnerPID == nil {
		return false
	}
	owner, err := proc.Find(*r.OwnerPID)
	if err != nil {
		return errors.Is(err, proc.ErrGone)
	}
	const tolerance = 2 // seconds; each reader derives the time from its own idea of the boot time
	return r.OwnerStarted != nil && math.Abs(clock.Seconds(owner.Started)-*r.OwnerStarted) > tolerance
}

func (r record) ownedByAnotherDaemon() bool {
	return r.OwnerPID != nil && !r.ownedByUs() && !r.orphaned()
}

// claimed is the record with this process as its owner.
func (r record) claimed() record {
	r.OwnerPID, r.OwnerStarted, r.StopRequestedBy = new(os.Getpid()), nil, 0
	if self, err := proc.Self(); err == nil {
		r.OwnerStarted = new(clock.Seconds(self.Started))
	}
	return r
}

func (s *Server) inRoot(names ...string) string {
	return filepath.Join(append([]string{s.paths.Lemonade}, names...)...)
}

// LogPath is the log of GAIA's own server.
func (s *Server) LogPath() string { return s.inRoot("lemond.log") }

// readRecord returns state.json, fs.ErrNotExist, errDamaged or the failure to read it.
func (s *Server) readRecord() (record, error) {
	path := StatePath(s.paths)
	text, err := textfile.Read(path)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return record{}, err
	}
	return parseRecord(text)
}

func parseRecord(text []byte) (r record, err error) {
	if json.Unmarshal(text, &r) != nil || !r.Complete() || r.Port > math.MaxUint16 {
		return record{}, errDamaged
	}
	return r, nil
}

// writeRecord keeps the keys that a later GAIA may have added about the same server.
func (s *Server) writeRecord(r record) error {
	path := StatePath(s.paths)
	fields := map[string]json.RawMessage{}
	if s.recorded(r) {
		_ = textfile.ReadJSON(path, &fields)
		delete(fields, "stop_requested_by")
	}
	ours, _ := json.Marshal(r)
	_ = json.Unmarshal(ours, &fields)
	if err := safefile.WriteJSON(path, fields); err != nil {
		return fmt.Errorf("cannot record Lemonade: %w", err)
	}
	return nil
}

// forget deletes the record and the env file, unless they have come to describe another server.
func (s *Server) forget(pid int) {
	if r, err := s.readRecord(); err != nil || r.PID == pid {
		_ = safefile.Remove(EnvFile(s.paths))
		_ = safefile.Remove(StatePath(s.paths))
	}
}

// publish writes what tells other programs of a healthy server, unless they have it already.
func (s *Server) publish(r record) error {
	if old, err := s.readRecord(); err != nil || old.State != r.State || !old.ownedByUs() || old.orphaned() || old.StopRequestedBy != 0 {
		if err := s.writeRecord(r.claimed()); err != nil {
			return err
		}
	}
	forShells := r // which keep an address for longer than the server runs
	if s.Hooks.Lasting != nil {
		forShells.Port = cmp.Or(s.Hooks.Lasting(), r.Port)
	}
	return errors.Join(
		writeIfChanged(EnvFile(s.paths), envScript(forShells, hostShell)),
		writeIfChanged(s.inRoot(lastPortFile), fmt.Appendf(nil, "{\"port\": %d}\n", r.Port)))
}

// recorded reports whether state.json leads to the server, which is all that its clients need.
func (s *Server) recorded(r record) bool {
	old, err := s.readRecord()
	return err == nil && old.State == r.State
}

func writeIfChanged(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && string(old) == string(content) {
		return nil
	}
	return safefile.Write(path, content)
}

// renameDamaged moves a damaged file that can be rebuilt out of the way.
func (s *Server) renameDamaged(path string) {
	if kept, err := safefile.RenameDamaged(path); err == nil {
		s.events.Warn("lemonade.damaged", "", "%s was damaged and will be rebuilt; the old one is kept as %s", path, kept)
	}
}
