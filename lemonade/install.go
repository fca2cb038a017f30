package lemonade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"gaiad/internal/archive"
	"gaiad/internal/download"
	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/settings"
	"gaiad/internal/version"
)

// Release says which Lemonade to install. The zero value is the one that the home wants.
type Release struct {
	Version string // saved as lemonade_version once it is installed
	SHA256  string // needed for a version that gaiad does not know
	From    string // an archive on disk, in place of a download
	Force   bool   // replace the version if it is there
}

// InstallProgress hears how a download goes.
type InstallProgress interface {
	Say(format string, args ...any)
	Bar(done, total int64)
}

// Validate finds the mistakes that show without looking at any file.
func (r Release) Validate() error {
	r = r.named()
	pinned := pinnedDigest(strings.TrimPrefix(r.Version, "v"), thisPlatform)
	switch {
	case r.Version != "" && !version.Valid(r.Version):
		return fmt.Errorf("%q is not a version such as %s", r.Version, pins[0].version)
	case r.SHA256 != "" && !download.ValidDigest(r.SHA256):
		return errors.New("--sha256 must be 64 hexadecimal digits")
	case r.SHA256 != "" && r.Version == "":
		return errors.New("--sha256 needs the --version that it belongs to, or a --from archive that is named for it")
	case r.SHA256 != "" && pinned != "" && !strings.EqualFold(r.SHA256, pinned):
		return fault.Errorf("the SHA-256 of Lemonade %s is known to be %s", r.Version, pinned).Fix("leave out --sha256")
	}
	return nil
}

var archiveName = regexp.MustCompile(`^lemonade-embeddable-v?([0-9][0-9.]*)-`)

func (r Release) versionInName() string {
	if match := archiveName.FindStringSubmatch(filepath.Base(r.From)); match != nil && version.Valid(match[1]) {
		return match[1]
	}
	return ""
}

// named takes the version that a digest belongs to from the archive's name.
func (r Release) named() Release {
	if r.SHA256 != "" {
		r.Version = cmp.Or(r.Version, r.versionInName())
	}
	return r
}

// resolve fills in the version and the digest.
func (r Release) resolve(want wanted) (Release, error) {
	if err := r.Validate(); err != nil {
		return r, err
	}
	if r.From != "" {
		digest, err := download.Digest(r.From)
		if err != nil {
			return r, fmt.Errorf("cannot read the archive: %w", err)
		}
		r.Version = cmp.Or(r.Version, pinnedRelease(digest, thisPlatform), r.versionInName())
	}
	r.Version = cmp.Or(strings.TrimPrefix(r.Version, "v"), want.version)
	r.SHA256 = cmp.Or(r.SHA256, want.digestOf(r.Version))
	return r, nil
}

// Install puts a release beside any others, and returns its version and whether it did anything.
// Nothing is unpacked before its SHA-256 is right, and a failure leaves what was installed as it was.
func Install(ctx context.Context, paths home.Paths, release Release, progress InstallProgress) (installed string, changed bool, err error) {
	release = release.named()
	resolved, err := release.resolve(wantedBy(paths, readGAIAPin(paths)))
	if err != nil {
		return "", false, err
	}
	changed, err = resolved.install(ctx, paths, progress, func(cause error) { progress.Say("Trying again: %v", cause) })
	if err == nil && release.Version != "" {
		err = settings.Set(paths, "lemonade_version", resolved.Version)
	}
	return resolved.Version, changed, err
}

func (r Release) install(ctx context.Context, paths home.Paths, progress InstallProgress, retrying func(error)) (changed bool, err error) {
	lock, err := lockInstallation(ctx, paths, progress)
	if err != nil {
		return false, err
	}
	defer lock.Release()
	if HoldsServer(ReleaseFolder(paths, r.Version)) && !r.Force {
		return false, nil
	}
	if err := r.refuseWhileRunning(paths); err != nil {
		return false, err
	}

	work := filepath.Join(paths.Lemonade, "downloads")
	if err := os.MkdirAll(work, 0o700); err != nil {
		return false, err
	}
	file, err := r.fetch(ctx, work, progress, retrying)
	if err != nil {
		_ = os.Remove(work) // unless a part is there to resume
		return false, err
	}
	defer os.RemoveAll(work)
	unpacked, err := unpackRelease(ctx, file, filepath.Join(work, "unpacked"))
	if err == nil {
		err = r.moveIn(ctx, paths, unpacked, filepath.Join(work, "replaced"))
	}
	return err == nil, err
}

// lockInstallation has a lock of its own, since a download is far too long to hold up a start or a stop.
func lockInstallation(ctx context.Context, paths home.Paths, progress InstallProgress) (*filelock.Lock, error) {
	if err := os.MkdirAll(paths.Lemonade, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create Lemonade's folder: %w", err)
	}
	name := filepath.Join(paths.Lemonade, "install.lock")
	lock, err := filelock.Try(name)
	if errors.Is(err, filelock.ErrHeld) {
		progress.Say("Waiting for another installation of Lemonade to finish")
		lock, err = filelock.Wait(ctx, name, time.Hour)
	}
	return lock, err
}

// lockServer keeps gaiad and GAIA from starting the server meanwhile.
func lockServer(ctx context.Context, paths home.Paths) (*filelock.Lock, error) {
	return filelock.Wait(ctx, Standalone(paths).lockPath(), lockWait)
}

func (r Release) refuseWhileRunning(paths home.Paths) error {
	if running, up := Running(paths); up && (r.Force || running == r.Version) {
		return fault.Errorf("cannot reinstall Lemonade while it is running").
			Fix("run `gaiad lemonade stop` first")
	}
	return nil
}

// fetch returns the path of the archive, checked.
func (r Release) fetch(ctx context.Context, work string, progress InstallProgress, retrying func(error)) (string, error) {
	address, err := assetURL(r.Version, thisPlatform)
	if err != nil && r.From == "" {
		return "", err
	}
	if r.SHA256 == "" {
		return "", fault.Errorf("gaiad does not know the SHA-256 of Lemonade %s", r.Version).
			Fix("give it with --sha256, from the release's page")
	}
	if r.From != "" {
		if err := download.Verify(r.From, r.SHA256); err != nil {
			return "", fault.Errorf("cannot install %s as Lemonade %s: %w", r.From, r.Version, err).
				Fix("for another release, give its --version and --sha256")
		}
		return r.From, nil
	}

	progress.Say("Downloading Lemonade Server v%s", r.Version)
	file := filepath.Join(work, path.Base(address))
	err = download.File(ctx, download.Request{
		Source: download.Source{URL: address, Header: http.Header{"User-Agent": {"GAIA/1.0"}}},
		Path:   file, SHA256: r.SHA256, Progress: progress.Bar, Retrying: retrying,
	})
	if err != nil && !download.IsDiskFull(err) {
		err = fault.Errorf("%w", err).Fix("run the command again, or fetch the archive another way and give it with --from")
	}
	return file, err
}

func unpackRelease(ctx context.Context, file, dir string) (string, error) {
	if err := os.RemoveAll(dir); err != nil { // what a killed run left
		return "", err
	}
	top, err := archive.Unpack(ctx, file, dir, archive.Options{Links: true, Unwrap: true})
	if err != nil {
		return "", err
	}
	if !HoldsServer(top) {
		return "", fault.Errorf("%s holds no %s", filepath.Base(file), ReleaseProgram("", "lemond")).
			Fix("use the lemonade-embeddable archive for this system")
	}
	for _, name := range []string{"lemond", "lemonade"} {
		if err := os.Chmod(ReleaseProgram(top, name), 0o755); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return top, nil
}

// moveIn makes the unpacked folder the release's, in one rename.
func (r Release) moveIn(ctx context.Context, paths home.Paths, unpacked, aside string) error {
	lock, err := lockServer(ctx, paths)
	if err != nil {
		return err
	}
	defer lock.Release()
	folder := ReleaseFolder(paths, r.Version)
	if err := errors.Join(r.refuseWhileRunning(paths), os.MkdirAll(filepath.Dir(folder), 0o700), os.RemoveAll(aside)); err != nil {
		return err
	}
	if err := safefile.Rename(folder, aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := safefile.Rename(unpacked, folder); err != nil {
		_ = safefile.Rename(aside, folder)
		return err
	}
	return nil
}

// Uninstall removes Lemonade's whole folder, backends included, and reports whether anything was there.
func Uninstall(ctx context.Context, paths home.Paths, progress InstallProgress) (removed bool, err error) {
	if _, err := os.Stat(paths.Lemonade); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	for _, kept := range []string{paths.Root, paths.User} {
		if kept != "" && (home.Real(kept) == paths.Lemonade || home.Contains(paths.Lemonade, kept)) {
			return false, fault.Errorf("Lemonade's folder is a link to %s, which holds your home", paths.Lemonade).
				Fix("remove its files by hand")
		}
	}
	removed, err = emptyFolder(ctx, paths, progress)
	if err != nil {
		return removed, err
	}
	// Windows cannot delete the locks while they are held. The target of a link stays, so that it does not dangle.
	for _, name := range []string{"install.lock", "instance.lock"} {
		_ = os.Remove(filepath.Join(paths.Lemonade, name))
	}
	if info, err := os.Lstat(filepath.Join(paths.Root, "lemonade")); err == nil && info.IsDir() {
		_ = os.Remove(paths.Lemonade)
	}
	return removed, nil
}

func emptyFolder(ctx context.Context, paths home.Paths, progress InstallProgress) (removed bool, err error) {
	installLock, err := lockInstallation(ctx, paths, progress)
	if err != nil {
		return false, err
	}
	defer installLock.Release()
	serverLock, err := lockServer(ctx, paths)
	if err != nil {
		return false, err
	}
	defer serverLock.Release()
	if _, up := Running(paths); up {
		return false, fault.Errorf("cannot uninstall Lemonade while it is running").
			Fix("run `gaiad lemonade stop` first")
	}
	entries, err := os.ReadDir(paths.Lemonade)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".lock" {
			removed, err = true, errors.Join(err, os.RemoveAll(filepath.Join(paths.Lemonade, entry.Name())))
		}
	}
	return removed, err
}
