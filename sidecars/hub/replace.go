package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/download"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/sidecars"
	"gaiad/sidecars/internal/installed"
)

// drainLimit is how long an agent's answers in flight may hold up a swap.
const drainLimit = time.Minute

// replace swaps in the version that lies in one of the work folders. An agent that was running is
// started again, and is back on its old version if the new one fails its handshake.
func (in *Installer) replace(s installSite, from, reason string) (restarted bool, err error) {
	plan := s.plan(from) // it hashes the old version, which can go on serving meanwhile
	drain, cancel := context.WithTimeout(in.life, drainLimit)
	defer cancel()
	defer in.options.Hold(drain, s.id)()
	if err := context.Cause(in.life); err != nil {
		return false, err
	}
	pause, err := in.options.Agents.Pause(in.life, s.id, reason)
	if err != nil {
		return false, err
	}
	defer pause.Resume()

	err = in.attempt(s, plan, pause)
	if err == nil {
		in.tidy(s)
		return pause.Mode != "", nil
	}
	if undoErr := pause.Stop("the new version is being taken back"); undoErr != nil {
		return false, errors.Join(err, undoErr)
	}
	if _, undoErr := s.settle(); undoErr != nil {
		return false, fmt.Errorf("%w\nThe old version could not be put back: %w. `gaiad restart` tries again", err, undoErr)
	}
	return false, in.restartAfter(err, pause)
}

func (in *Installer) attempt(s installSite, plan swap, pause *sidecars.Pause) error {
	if err := checkUnused(s); err != nil {
		return err
	}
	if err := s.exchange(plan); err != nil {
		return download.ExplainDiskFull(err, s.dir)
	}
	if pause.Mode != "" {
		if err := pause.Start(in.life); err != nil {
			return fmt.Errorf("it failed its handshake, so gaiad went back to the version before: %w", err)
		}
	}
	return s.keep()
}

// restartAfter brings back an agent that was stopped for a change that has failed.
func (in *Installer) restartAfter(failure error, pause *sidecars.Pause) error {
	if in.life.Err() != nil {
		return context.Cause(in.life)
	}
	if pause.Mode != "" {
		if err := pause.Start(in.life); err != nil {
			return fmt.Errorf("%w\nThe old version did not start again either: %w", failure, err)
		}
	}
	return failure
}

// tidy is settle for a change whose outcome is decided. What it cannot clear waits for the next.
func (in *Installer) tidy(s installSite) {
	if _, err := s.settle(); err != nil {
		in.options.Events.Warn("hub.leftover", s.id, "cannot clear up %s: %v", s.work, err)
	}
}

// checkUnused refuses to change a folder that a program runs from. The agent must be stopped.
func checkUnused(s installSite) error {
	if !safefile.MayExist(s.dir) {
		return nil
	}
	table, err := proc.Scan()
	if err != nil {
		return fmt.Errorf("cannot tell whether a program is running from %s: %w", s.dir, err)
	}
	for _, entry := range table {
		exe, _ := entry.Exe()
		args, _ := entry.Args()
		for _, path := range append([]string{exe}, args[:min(len(args), 2)]...) {
			if filepath.IsAbs(path) && home.Contains(s.dir, path) && !home.Contains(filepath.Join(s.dir, "logs"), path) {
				return fault.New(http.StatusInternalServerError, "process %d is still running from %s", entry.PID, s.dir).
					Fix("end it, or close the app that started it, then try again")
			}
		}
	}
	return nil
}

// claimWith is claim for an agent whose folder must have a file, such as its record, damaged or not.
func (in *Installer) claimWith(id, file string) (s installSite, release func(), err error) {
	if err := checkID(id); err != nil {
		return s, nil, err
	}
	missing := fault.New(http.StatusNotFound, "%s is not installed from the hub", id).Fix("`gaiad hub list --installed` shows what is")
	if launched, err := installed.ByLauncher(in.options.Paths.State); id == installed.Flagship && err == nil {
		missing = missing.Fix("GAIA's installer put it at %s, and `gaia uninstall` removes that", launched.Path)
	}
	s = in.installSiteOf(id)
	if !safefile.MayExist(s.dir) && !safefile.MayExist(s.work) {
		return s, nil, missing // and no lock file is left for a mistyped id
	}
	unlock, err := in.claim(s)
	if err != nil {
		return s, nil, err
	}
	if !safefile.MayExist(filepath.Join(s.dir, file)) {
		unlock()
		return s, nil, missing
	}
	return s, func() { unlock(); in.options.OnIdle() }, nil
}

// Rollback exchanges an agent's version with the one before it.
func (in *Installer) Rollback(id string) (client.HubChange, error) {
	s, release, err := in.claimWith(id, installed.SentinelName)
	if err != nil {
		return client.HubChange{}, err
	}
	defer release()
	previous, err := inspect(s.in(previousName))
	if errors.Is(err, installed.ErrNotInstalled) {
		err = errors.New("none is kept")
	}
	if err != nil {
		return client.HubChange{}, fault.New(http.StatusConflict, "%s has no previous version to return to: %w", id, err).
			Fix("install one with `gaiad hub install %s --version V`", id)
	}
	defer in.trackPackages(s, previous.Kind, in.warner(id))()
	if _, err := in.replace(s, previousName, "it is being rolled back to "+previous.Version); err != nil {
		err = fmt.Errorf("cannot roll %s back to %s: %w", id, previous.Version, err)
		in.options.Events.Warn("hub.failed", id, "%v", err)
		return client.HubChange{}, err
	}
	in.forget(id)
	in.options.Events.Info("hub.rolled_back", id, "%s is back at %s, as a client asked", id, previous.Version)
	return client.HubChange{ID: id, Status: "rolled_back", Version: plain.OrNull(previous.Version)}, nil
}

// Uninstall stops an agent and removes its files. Its settings stay unless purge is set, which also takes those that were left before.
func (in *Installer) Uninstall(id string, purge bool) (client.HubChange, error) {
	sign := installed.SentinelName
	if purge && installed.ValidID(id) && slices.Equal(namesIn(in.installSiteOf(id).dir), []string{settingsName}) {
		sign = settingsName
	}
	s, release, err := in.claimWith(id, sign)
	if err != nil {
		return client.HubChange{}, err
	}
	defer release()
	record, _ := installed.ReadSentinel(s.dir)
	defer in.trackPackages(s, "", in.warner(id))()
	pause, err := in.options.Agents.Pause(in.life, id, "it is being uninstalled")
	if err != nil {
		return client.HubChange{}, err
	}
	defer pause.Resume()
	err = checkUnused(s)
	if err == nil {
		err = s.remove(purge)
	}
	if err != nil {
		return client.HubChange{}, in.restartAfter(fmt.Errorf("cannot uninstall %s: %w", id, err), pause)
	}
	in.forget(id)
	in.options.Events.Info("hub.uninstalled", id, "%s is uninstalled, as a client asked", id)
	_, err = s.settle()
	err = errors.Join(err, os.RemoveAll(filepath.Join(in.options.Paths.Agents(), ".backup", id)))
	if err != nil {
		return client.HubChange{}, fault.Errorf("%s is uninstalled, but some of its files remain: %w", id, err).Fix("delete them by hand")
	}
	return client.HubChange{ID: id, Status: "uninstalled", Version: plain.OrNull(record.Version)}, nil
}

func (in *Installer) warner(id string) func(format string, args ...any) {
	return func(format string, args ...any) { in.options.Events.Warn("hub.warning", id, format, args...) }
}
