package hub

import (
	"errors"
	"os"
	"path/filepath"

	"gaiad/internal/download"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/sidecars/internal/installed"
)

// The work folder is in the host dir, since GAIA warns about any folder among the agents that is no agent.
// A swap is made of renames, though, so agents on another disk have it among them, as older homes do.
const (
	workName      = "gaiad-hub"
	innerWorkName = ".gaiad"
)

func findWorkRoot(paths home.Paths) string {
	if renamesFail(paths.Agents(), paths.Host) {
		return filepath.Join(paths.Agents(), innerWorkName)
	}
	return paths.InHost(workName)
}

// renamesFail tries one, as nothing else tells on every system. A folder that is yet to be made is on its parent's disk.
func renamesFail(from, to string) bool {
	for !safefile.MayExist(from) && filepath.Dir(from) != from {
		from = filepath.Dir(from)
	}
	probe, err := os.CreateTemp(from, ".gaiad-*.tmp")
	if err != nil {
		return false
	}
	_ = probe.Close()
	moved := filepath.Join(to, filepath.Base(probe.Name()))
	err = safefile.Rename(probe.Name(), moved)
	_, _ = os.Remove(probe.Name()), os.Remove(moved)
	return err != nil && !download.IsDiskFull(err)
}

// migrateWork moves each agent's work folder out from among the agents, with any swap that is half done.
func (in *Installer) migrateWork() {
	inner := filepath.Join(in.options.Paths.Agents(), innerWorkName)
	if inner == in.workRoot {
		return
	}
	for _, id := range namesIn(inner) {
		if !installed.ValidID(id) {
			continue
		}
		if err := in.moveWork(id, filepath.Join(inner, id)); err != nil {
			in.warner(id)("cannot move %s to %s: %v; `gaiad restart` tries again", filepath.Join(inner, id), in.workRoot, err)
		}
	}
	_ = os.Remove(inner) // only if it is empty
}

func (in *Installer) moveWork(id, from string) error {
	lock, err := in.lock(id)
	if err != nil {
		return err
	}
	defer lock.Release()
	// If both exist, an older gaiad has run since the last move, and its folder is the current one.
	to := filepath.Join(in.workRoot, id)
	if err := errors.Join(os.RemoveAll(to), os.MkdirAll(in.workRoot, 0o700)); err != nil {
		return err
	}
	return safefile.Rename(from, to)
}
