// Package hub installs agents from GAIA's hub. A new version is made ready beside the running one,
// and takes its place in a swap that can be undone at every step, also after a crash.
package hub

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/download"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/sidecars"
	"gaiad/sidecars/internal/installed"
)

// lockWait is how long GAIA's tools, too, wait for an agent's install lock.
const lockWait = 500 * time.Millisecond

// Options configure an Installer.
type Options struct {
	Paths  home.Paths
	Events *events.Journal
	Agents *sidecars.Supervisor

	// Hold makes an agent's new queries wait until release. It returns once those in flight, or ctx, have ended.
	Hold func(ctx context.Context, id string) (release func())
	// OnIdle is called after each install, rollback or uninstall.
	OnIdle func()
}

// Installer installs, upgrades and removes the agents of one home. It is safe for concurrent use.
type Installer struct {
	options  Options
	workRoot string // holds the work folders
	recent   recentIndex

	life    context.Context
	endLife context.CancelCauseFunc
	claims  sync.WaitGroup

	mu       sync.Mutex // guards the statuses, and orders claims against Close
	statuses map[string]*client.InstallStatus
}

// Open returns an installer, having finished or undone whatever a crash left half done.
func Open(options Options) *Installer {
	in := &Installer{options: options, workRoot: findWorkRoot(options.Paths), statuses: map[string]*client.InstallStatus{}}
	in.life, in.endLife = context.WithCancelCause(context.Background())
	in.migrateWork()
	for _, id := range namesIn(in.workRoot) {
		if installed.ValidID(id) && in.installSiteOf(id).unsettled() {
			if release, err := in.claim(in.installSiteOf(id)); err != nil {
				options.Events.Warn("hub.failed", id, "%v", err)
			} else {
				release()
			}
		}
	}
	return in
}

// Close cuts short the work in progress, and waits until each agent's folder is whole again.
func (in *Installer) Close() {
	in.mu.Lock()
	in.endLife(fault.Stopping())
	in.mu.Unlock()
	in.claims.Wait()
}

// installSiteOf also serves ids that have no spec, as those can be listed and removed.
func (in *Installer) installSiteOf(id string) installSite {
	root := in.options.Paths.Agents()
	dir, err := in.options.Agents.InstallDir(id)
	if err != nil {
		dir = filepath.Join(root, id)
	}
	return installSite{id: id, dir: dir, work: filepath.Join(in.workRoot, id)}
}

func checkID(id string) error {
	if !installed.ValidID(id) {
		return fault.New(http.StatusNotFound, "there is no agent %.60q", id).Fix("an id is up to 52 lower-case letters, digits and inner hyphens")
	}
	return nil
}

func (in *Installer) checkInstallable(id string) error {
	if err := checkID(id); err != nil {
		return err
	}
	_, err := in.options.Agents.InstallDir(id)
	return err
}

// claim takes the agent's install lock, which GAIA's tools take too, and settles what a crash left.
func (in *Installer) claim(s installSite) (release func(), err error) {
	in.mu.Lock()
	err = context.Cause(in.life)
	if err == nil {
		in.claims.Add(1)
	}
	in.mu.Unlock()
	if err != nil {
		return nil, err
	}
	lock, err := in.lock(s.id)
	if err != nil {
		in.claims.Done()
		return nil, err
	}
	release = func() {
		lock.Release()
		in.claims.Done()
	}
	outcome, err := s.settle()
	if err != nil {
		release()
		return nil, fault.Errorf("cannot clear up after an interrupted install of %s: %w", s.id, err).
			Fix("fix that, or delete %s and install it again", s.work)
	}
	if outcome != "" {
		in.options.Events.Warn("hub.recovered", s.id, "a change to %s was interrupted, and %s", s.id, outcome)
	}
	return release, nil
}

func (in *Installer) lock(id string) (*filelock.Lock, error) {
	root := in.options.Paths.Agents()
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, download.ExplainDiskFull(err, root)
	}
	lock, err := filelock.Wait(in.life, filepath.Join(root, "."+id+".install.lock"), lockWait)
	if errors.Is(err, filelock.ErrHeld) {
		return nil, fault.New(http.StatusConflict, "an install or uninstall of %s is already in progress", id).
			Fix("wait for it to end, then try again")
	}
	return lock, download.ExplainDiskFull(err, root)
}

// Status reports on an agent's latest install.
func (in *Installer) Status(id string) (client.InstallStatus, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if status := in.statuses[id]; status != nil {
		return *status, nil
	}
	return client.InstallStatus{}, fault.New(http.StatusNotFound, "no install of %.60q has been asked for", id).
		Fix("begin one with `gaiad hub install ID`")
}

func (in *Installer) forget(id string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.statuses, id)
}
