package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/archive"
	"gaiad/internal/download"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
	"gaiad/sidecars/internal/installed"
)

const (
	maxDescription = 1 << 20
	maxNotes       = 50
)

// phase is a stage of an install, with the name and the figure that GAIA's clients know it by.
type phase struct {
	name    string
	percent int
}

var (
	resolving   = phase{"resolving", 5}
	checking    = phase{"checking", 10}
	downloading = phase{"downloading", 30}
	installing  = phase{"installing", 60}
	awaitingUV  = phase{"waiting for another install to finish", 60}
	registering = phase{"registering", 90}
)

// Install begins to install or upgrade an agent from the hub. Status follows it.
func (in *Installer) Install(ctx context.Context, id string, request client.InstallRequest) (client.HubChange, error) {
	if err := in.checkInstallable(id); err != nil {
		return client.HubChange{}, in.explainUnknown(ctx, id, err)
	}
	server, err := in.server()
	if err != nil {
		return client.HubChange{}, err
	}
	m, err := server.manifest(ctx, id)
	if err != nil {
		return client.HubChange{}, err
	}
	if m.SecurityTier != "verified" && !request.Trusted {
		return client.HubChange{}, fault.New(http.StatusForbidden,
			"%s is published by %.80q in the tier %.40q: the hub has not verified it, and it would run with your rights",
			id, m.publisher(), cmp.Or(m.SecurityTier, "experimental")).Fix("if you trust the publisher, run `gaiad hub install %s --trust`", id)
	}
	chosen, err := m.choose(request.Version, server.core)
	if err != nil {
		return client.HubChange{}, fault.New(http.StatusConflict, "cannot install %s: %w", id, err).
			Fix("choose another with --version, or claim a newer GAIA with `gaiad config set gaia_version V`")
	}
	return in.begin(id, request.Version, func() (release, error) { return m.release(server, id, chosen, thisPlatform()) })
}

// explainUnknown tells an agent that the hub has, and the daemon has no spec for, from a mistyped id.
func (in *Installer) explainUnknown(ctx context.Context, id string, refusal error) error {
	if !installed.ValidID(id) || fault.Status(refusal) != http.StatusNotFound {
		return refusal
	}
	server, err := in.server()
	if err == nil {
		_, err = server.manifest(ctx, id)
	}
	if err != nil {
		return refusal
	}
	return fault.New(http.StatusNotFound, "%s is published, but cannot be run: the daemon has no spec that says how to start it", id).
		Fix("install it in GAIA's Agent UI, or give it a spec in GAIA_DAEMON_EXTRA_SPECS and run `gaiad restart`").OfKind("not_installed")
}

// InstallFromLock is Install for the binary that a binaries.lock.json pins.
func (in *Installer) InstallFromLock(id string, request client.LockInstallRequest) (client.HubChange, error) {
	if err := in.checkInstallable(id); err != nil {
		return client.HubChange{}, err
	}
	pins, err := readLock(request.Path)
	if err != nil {
		return client.HubChange{}, fault.New(http.StatusUnprocessableEntity, "cannot use the lock file: %w", err).
			Fix("give the binaries.lock.json of GAIA's npm package")
	}
	if other := pins.otherAgent(id); other != "" {
		return client.HubChange{}, fault.New(http.StatusUnprocessableEntity, "the lock file pins the agent %.60q, not %s", other, id).
			Fix("give the binaries.lock.json of %s's own npm package", id)
	}
	pins.BaseURL = cmp.Or(request.BaseURL, os.Getenv("ASSETS_BASE_URL"), pins.BaseURL)
	return in.begin(id, pins.Version, func() (release, error) { return pins.release(thisPlatform()) })
}

// job is one install.
type job struct {
	*Installer
	installSite
	status *client.InstallStatus // guarded by Installer.mu
}

func (in *Installer) begin(id, requested string, resolve func() (release, error)) (client.HubChange, error) {
	queued := &client.InstallStatus{ID: id, Status: client.InstallQueued, Phase: client.InstallQueued, Version: plain.OrNull(requested)}
	j := &job{in, in.installSiteOf(id), queued}
	unlock, err := in.claim(j.installSite)
	if err != nil {
		return client.HubChange{}, err
	}
	// Unrelated processes are told from the agent's own processes for sure only once it has stopped, at the swap.
	if err := checkUnused(j.installSite); err != nil && in.options.Agents.Wanted()[id] == "" {
		unlock()
		return client.HubChange{}, err
	}
	j.report(func(status *client.InstallStatus) { in.statuses[id] = status })
	go func() {
		defer in.options.OnIdle()
		in.claims.Add(1) // so that Close also waits for the report
		defer in.claims.Done()
		err := j.run(resolve)
		in.tidy(j.installSite)
		unlock() // whoever sees the end may ask for the next change at once
		j.finish(requested, err)
	}()
	return client.HubChange{ID: id, Status: client.InstallQueued, Version: plain.OrNull(requested)}, nil
}

func (j *job) run(resolve func() (release, error)) error {
	j.enter(resolving)
	r, err := resolve()
	if err != nil {
		return err
	}
	j.report(func(status *client.InstallStatus) { status.Version, status.BytesTotal = &r.version, r.size })
	j.options.Events.Info("hub.installing", j.id, "%s %s is being installed from %s, as a client asked", j.id, r.version, r.source)

	j.enter(checking)
	unpack, err := j.check(r)
	if err != nil {
		return err
	}
	j.enter(downloading)
	file, err := j.download(r)
	if err != nil {
		return err
	}
	j.enter(installing)
	err = errors.Join(j.stage(r, file, unpack), os.RemoveAll(j.in(downloadName)))
	if err != nil {
		return err
	}
	j.enter(registering)
	defer j.trackPackages(j.installSite, r.kind, j.note)()
	restarted, err := j.replace(j.installSite, stagedName, "version "+r.version+" is taking its place")
	if err == nil {
		j.report(func(status *client.InstallStatus) { status.Restarted = restarted })
		j.options.Events.Info("hub.installed", j.id, "%s %s is installed", j.id, r.version)
	}
	return err
}

// unpacker creates dir, and fills it from a verified download.
type unpacker func(file, dir string) error

// check refuses all that it can before the first byte, and decides how the download will be unpacked.
func (j *job) check(r release) (unpacker, error) {
	for _, warning := range r.warnings {
		j.note("%s %s %s", j.id, r.version, warning)
	}
	if err := download.CheckSpace(j.options.Paths.Agents(), r.disk); err != nil {
		return nil, err
	}
	if r.kind != installed.KindBinary {
		j.note("%s %s is a %s package, which GAIA's own tools use and the daemon does not run", j.id, r.version, r.kind)
	}
	switch r.kind {
	case installed.KindWheel:
		return j.wheelUnpacker()
	case installed.KindArchive:
		return func(file, dir string) error {
			_, err := archive.Unpack(j.life, file, dir, archive.Options{})
			return err
		}, nil
	}
	return func(file, dir string) error {
		if err := errors.Join(os.Mkdir(dir, 0o700), os.Chmod(file, 0o755)); err != nil {
			return err
		}
		return safefile.Rename(file, filepath.Join(dir, r.executable))
	}, nil
}

func (j *job) download(r release) (file string, err error) {
	if err := os.MkdirAll(j.in(downloadName), 0o700); err != nil {
		return "", err
	}
	file = filepath.Join(j.in(downloadName), r.filename)
	err = download.File(j.life, download.Request{
		Source: r.source, Path: file, SHA256: r.sha256, Size: r.size,
		Retrying: func(cause error) { j.note("the download is being tried again: %v", cause) },
		Progress: func(done, total int64) {
			j.report(func(status *client.InstallStatus) {
				status.BytesDone, status.BytesTotal = done, total
				if total > 0 {
					status.Percent = downloading.percent + int(int64(installing.percent-downloading.percent-1)*done/total)
				}
			})
		},
	})
	if errors.Is(err, download.ErrMismatch) {
		err = fmt.Errorf("%w; nothing was changed. Try again, and tell the publisher if the checksum stays wrong", err)
	}
	return file, err
}

// stage makes the version whole in the work folder, its record included.
func (j *job) stage(r release, file string, unpack unpacker) error {
	dir := j.in(stagedName)
	if err := unpack(file, dir); err != nil {
		return err
	}
	record := installed.Sentinel{
		ID: j.id, Version: r.version, Language: r.language, InstalledAt: time.Now().UTC().Format("2006-01-02T15:04:05.000000-07:00"),
		SHA256: r.sha256, Path: j.dir, Kind: r.kind, Executable: r.executable,
	}
	if r.kind == installed.KindArchive {
		record.Unpacked = namesIn(dir)
	}
	for _, name := range namesIn(dir) {
		if !installed.IsBareName(name) {
			return fmt.Errorf("the archive's member %.80q has a name that not every system allows", name)
		}
		if isUserFile(name) && safefile.MayExist(filepath.Join(j.dir, name)) {
			if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	if r.description.URL != "" {
		if text, err := download.Bytes(j.life, r.description, maxDescription); err == nil { // an agent runs without it
			_ = safefile.Write(filepath.Join(dir, descriptionName), text)
		}
	}
	return safefile.WriteJSON(filepath.Join(dir, installed.SentinelName), record)
}

func (j *job) finish(requested string, err error) {
	if err == nil {
		j.report(func(status *client.InstallStatus) {
			status.Status, status.Phase, status.Percent = client.InstallCompleted, client.InstallCompleted, 100
		})
		return
	}
	failure := fmt.Errorf("cannot install %s: %w", j.id, download.ExplainDiskFull(err, j.options.Paths.Agents()))
	j.options.Events.Warn("hub.failed", j.id, "%v", failure)
	text := failure.Error()
	j.report(func(status *client.InstallStatus) {
		status.Status, status.Phase, status.Percent = client.InstallFailed, client.InstallFailed, 0
		status.Version, status.Error = plain.OrNull(requested), &text
		status.ErrorKind = client.KindOf(err)
		if errors.Is(err, errNoBuild) {
			status.ErrorKind = client.KindNoBuild
		}
	})
}

func (j *job) report(change func(*client.InstallStatus)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(j.status)
}

func (j *job) enter(p phase) {
	j.report(func(status *client.InstallStatus) {
		status.Status, status.Phase, status.Percent = client.InstallRunning, p.name, p.percent
	})
}

// note tells the log, and whoever follows the install.
func (j *job) note(format string, args ...any) {
	text := plain.Line(plain.Cut(fmt.Sprintf(format, args...), 500))
	j.warner(j.id)("%s", text)
	j.report(func(status *client.InstallStatus) {
		if len(status.Notes) < maxNotes {
			status.Notes = append(slices.Clip(status.Notes), text) // readers hold the old slice
		}
	})
}
