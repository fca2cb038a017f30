package service

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/events"
	"gaiad/internal/filelock"
	"gaiad/internal/logfile"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
	"gaiad/internal/statefile"
)

// The parent's files, in the host dir.
const (
	parentName     = "gaiad-service.exe"
	oldParentName  = "gaiad-service.old" // one that was running when it was replaced
	parentLockName = "gaiad-service.lock"
	parentNoteName = "gaiad-service-state.json"
)

var parentNoteFile = statefile.File[parentNote]{Name: parentNoteName, Format: recordFormat}

// parentNote is how the parent answers what systemctl would be asked.
type parentNote struct {
	Format int          `json:"format"`
	Parent proc.Process `json:"parent"`
	Daemon proc.Process `json:"daemon"`
	GaveUp bool         `json:"gave_up"`
}

// RunParent stands in for a service manager on Windows. It runs the daemon of the service whose
// record is in host, again after each failure, and returns when that daemon exits cleanly.
func RunParent(ctx context.Context, host string) error {
	r, err := readRecord(host)
	if err != nil {
		return err
	}
	lock, err := filelock.Try(r.paths().InHost(parentLockName))
	if errors.Is(err, filelock.ErrHeld) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Release()
	log, err := logfile.Append(r.paths().Log())
	if err != nil {
		return err
	}
	defer log.Close()
	self, err := proc.Self()
	if err != nil {
		return err
	}
	p := parent{host: host, log: log, self: self.Process}
	err = keepRunning(ctx, events.NewJournal(log), p.runDaemon)
	if err != nil {
		return errors.Join(err, p.note(r, parentNote{GaveUp: true}))
	}
	return nil
}

// keepRunning repeats run until it succeeds, ctx ends, or it has failed too often in too short a time.
func keepRunning(ctx context.Context, journal *events.Journal, run func() error) error {
	var starts []time.Time
	for {
		starts = append(starts, time.Now())
		err := run()
		if err == nil || errors.Is(err, errNoRecord) {
			return nil
		}
		starts = slices.DeleteFunc(starts, func(start time.Time) bool { return time.Since(start) > burstWindow })
		if len(starts) >= startBurst {
			journal.Warn("service.failed", "", "gaiad keeps failing (%v), and stays stopped until `gaiad start`", err)
			return err
		}
		journal.Warn("service.restarting", "", "gaiad failed (%v), and starts again in %s", err, restartDelay)
		if clock.Sleep(ctx, restartDelay) != nil {
			return nil //nolint:nilerr // that is how it is told to end
		}
	}
}

type parent struct {
	host string
	log  *os.File
	self proc.Process
}

// runDaemon reads the record afresh, so that a new install or a deleted home takes effect.
func (p parent) runDaemon() error {
	r, err := readRecord(p.host)
	if err != nil {
		return err
	}
	command := r.command()
	cmd := exec.Command(command[0], command[1:]...) //nolint:noctx // only a stop ends the daemon
	cmd.Env, cmd.Stdout, cmd.Stderr = secret.Without(os.Environ(), homeVariables...), p.log, p.log
	for _, name := range r.variables() {
		cmd.Env = append(cmd.Env, name+"="+r.Environment[name])
	}
	if err := proc.StartDetached(cmd); err != nil {
		return err
	}
	daemon, _ := proc.Find(cmd.Process.Pid)
	_ = p.note(r, parentNote{Daemon: daemon.Process}) // a full disk must not cost the daemon its parent
	return cmd.Wait()
}

func (p parent) note(r record, note parentNote) error {
	note.Format, note.Parent = recordFormat, p.self
	return parentNoteFile.Save(r.paths(), note)
}

// windowless turns a console program into one for which Windows opens no console, as pythonw.exe is
// to python.exe. The two differ in one field of the PE header.
func windowless(program []byte) ([]byte, error) {
	const (
		headerPointer = 0x3c
		subsystem     = 4 + 20 + 68 // after the signature and the file header, in the optional header
		gui           = 2
	)
	if len(program) >= headerPointer+4 && string(program[:2]) == "MZ" {
		header := int64(binary.LittleEndian.Uint32(program[headerPointer:]))
		if header+subsystem+2 <= int64(len(program)) && string(program[header:header+4]) == "PE\x00\x00" {
			patched := slices.Clone(program)
			binary.LittleEndian.PutUint16(patched[header+subsystem:], gui)
			return patched, nil
		}
	}
	return nil, fmt.Errorf("its %d bytes are not a Windows program", len(program))
}
