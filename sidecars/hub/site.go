package hub

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/download"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
	"gaiad/sidecars/internal/installed"
)

// Each agent has a work folder, with these in it.
const (
	downloadName = "download"
	stagedName   = "new"       // a version that is being made ready
	asideName    = "old"       // the version that a swap has moved out
	previousName = "previous"  // what a rollback returns to
	removedName  = "removed"   // the agent's folder, on its way out
	purgedName   = "purged"    // the same, with settings that are to go too
	pendingName  = "swap.json" // a swap that is to be undone
	keptName     = "kept.json" // the same record, once the swap is to stand

	swapFormat = 1
)

// What an install puts in an agent's folder, besides the record and an executable.
const (
	descriptionName = "gaia-agent.yaml"
	packagesName    = "site-packages"
)

// settingsName is what the user has set for the agent, which outlasts an uninstall.
const settingsName = "config.json"

// userFiles belong to no version, and stay through every swap.
var userFiles = []string{"logs", settingsName}

// installSite is an agent's folder, and the folder in which changes to it are prepared.
type installSite struct{ id, dir, work string }

func (s installSite) in(name string) string { return filepath.Join(s.work, name) }

// swap exchanges one version's files for another's by renames alone. It is recorded before the first.
type swap struct {
	Format   int      `json:"format"`
	Folder   string   `json:"folder"` // the agent's
	From     string   `json:"from"`   // stagedName or previousName
	Outgoing []string `json:"outgoing"`
	Incoming []string `json:"incoming"`
	KeepOld  bool     `json:"keep_old"` // as the previous version
	Records  []string `json:"records"`  // the digests of both versions' records
}

// plan describes the swap to the version in one of the work folders.
func (s installSite) plan(from string) swap {
	plan := swap{Format: swapFormat, Folder: filepath.Base(s.dir), From: from, Incoming: namesIn(s.in(from))}
	for _, name := range slices.Concat(filesOfVersion(s.dir), plan.Incoming) {
		if installed.IsBareName(name) && safefile.MayExist(filepath.Join(s.dir, name)) && !slices.Contains(plan.Outgoing, name) {
			plan.Outgoing = append(plan.Outgoing, name)
		}
	}
	for _, dir := range []string{s.dir, s.in(from)} {
		if digest, err := download.Digest(filepath.Join(dir, installed.SentinelName)); err == nil {
			plan.Records = append(plan.Records, digest)
		}
	}
	// Neither a damaged install nor a second copy of the same one is worth going back to.
	old, damage := inspect(s.dir)
	next, _ := installed.ReadSentinel(s.in(from))
	plan.KeepOld = damage == nil && (old.Version != next.Version || !strings.EqualFold(old.SHA256, next.SHA256))
	return plan
}

// filesOfVersion lists what an install put in dir, its record first.
func filesOfVersion(dir string) []string {
	names := []string{installed.SentinelName, descriptionName}
	switch record, err := installed.ReadSentinel(dir); {
	case err != nil:
	case record.Kind == installed.KindBinary:
		names = append(names, record.Executable)
	case record.Kind == installed.KindWheel:
		names = append(names, packagesName)
	case record.Unpacked != nil:
		names = append(names, record.Unpacked...)
	default: // GAIA unpacked it, and kept no list
		names = append(names, namesIn(dir)...)
	}
	return slices.DeleteFunc(names, isUserFile)
}

func isUserFile(name string) bool { return slices.Contains(userFiles, name) }

// inspect reads the record in dir, and hashes the binary if there is one.
func inspect(dir string) (installed.Sentinel, error) {
	record, err := installed.ReadSentinel(dir)
	if err != nil || record.Kind != installed.KindBinary {
		return record, err
	}
	binary, err := installed.InFolder(dir)
	if err != nil {
		return record, err
	}
	return record, binary.Verify()
}

type move struct{ from, to string }

// moves takes the old record out first and brings the new one in last, so that none describes the wrong files.
func (s installSite) moves(plan swap) (moves []move) {
	dir := filepath.Join(filepath.Dir(s.dir), plan.Folder)
	bringIn := func(name string) move { return move{filepath.Join(s.in(plan.From), name), filepath.Join(dir, name)} }
	for _, name := range plan.Outgoing {
		moves = append(moves, move{filepath.Join(dir, name), filepath.Join(s.in(asideName), name)})
	}
	for _, name := range plan.Incoming {
		if name != installed.SentinelName {
			moves = append(moves, bringIn(name))
		}
	}
	return append(moves, bringIn(installed.SentinelName))
}

// exchange makes the swap. Unless keep follows, settle undoes it.
func (s installSite) exchange(plan swap) error {
	err := errors.Join(os.MkdirAll(s.dir, 0o700), os.Mkdir(s.in(asideName), 0o700))
	if err == nil {
		err = safefile.WriteJSON(s.in(pendingName), plan)
	}
	for _, m := range s.moves(plan) {
		if err == nil {
			err = safefile.Rename(m.from, m.to)
		}
	}
	return err
}

// keep is the one step at which a swap comes to stand.
func (s installSite) keep() error { return safefile.Rename(s.in(pendingName), s.in(keptName)) }

// unsettled reports whether there is more in the work folder than what may stay there.
func (s installSite) unsettled() bool { return len(s.leftovers()) > 0 }

func (s installSite) leftovers() []string {
	return slices.DeleteFunc(namesIn(s.work), func(name string) bool { return name == previousName || name == downloadName })
}

// settle leaves one whole version in the agent's folder, or none, and says what that took. It is the end
// of every change and the recovery from a crash alike, and may itself be cut short at any step.
func (s installSite) settle() (outcome string, err error) {
	switch {
	case safefile.MayExist(s.in(removedName)), safefile.MayExist(s.in(purgedName)):
		outcome, err = "its removal has been finished", s.finishRemoval()
	case safefile.MayExist(s.in(keptName)):
		outcome, err = "the new version stands", s.conclude(keptName, s.retireOld)
	case safefile.MayExist(s.in(pendingName)):
		outcome, err = "has been undone", s.conclude(pendingName, s.undo)
	}
	if err != nil {
		return "", err
	}
	for _, name := range s.leftovers() {
		if err := os.RemoveAll(s.in(name)); err != nil {
			return "", err
		}
	}
	for _, dir := range []string{s.in(downloadName), s.in(previousName), s.work, s.dir} {
		if info, err := os.Lstat(dir); err == nil && info.IsDir() {
			_ = os.Remove(dir) // only if it is empty
		}
	}
	return outcome, nil
}

// conclude acts on a swap's record, and then drops it.
func (s installSite) conclude(name string, act func(swap) error) error {
	file, folder := statefile.File[swap]{Name: name, Format: swapFormat}, home.Paths{Host: s.work}
	if !file.Exists(folder) {
		return fs.ErrNotExist
	}
	plan, err := file.Load(folder)
	escapesFolder := func(name string) bool { return !installed.IsBareName(name) }
	switch {
	case errors.Is(err, statefile.ErrDamaged),
		err == nil && slices.ContainsFunc(slices.Concat(plan.Outgoing, plan.Incoming, []string{plan.Folder, plan.From}), escapesFolder):
		err = nil // the folder stays as it is, and a new install fixes it
	case err == nil:
		err = act(plan)
	}
	if err != nil {
		return err
	}
	return safefile.Remove(s.in(name))
}

func (s installSite) undo(plan swap) error {
	dir := filepath.Join(filepath.Dir(s.dir), plan.Folder)
	record, err := download.Digest(filepath.Join(dir, installed.SentinelName))
	if !safefile.MayExist(dir) || (err == nil && !slices.Contains(plan.Records, record)) {
		return os.RemoveAll(s.in(plan.From)) // one of GAIA's tools has removed or installed the agent since
	}
	for _, m := range slices.Backward(s.moves(plan)) {
		if !safefile.MayExist(m.from) && safefile.MayExist(m.to) {
			if err := safefile.Rename(m.to, m.from); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s installSite) retireOld(plan swap) error {
	if !safefile.MayExist(s.in(asideName)) || (!plan.KeepOld && len(plan.Records) > 1) {
		return nil
	}
	// After a first install, any previous version is from before a removal that we did not see.
	if err := os.RemoveAll(s.in(previousName)); err != nil || !plan.KeepOld {
		return err
	}
	return safefile.Rename(s.in(asideName), s.in(previousName))
}

// remove takes the agent's folder away in one step. settle deletes it.
func (s installSite) remove(purge bool) error {
	err := os.MkdirAll(s.work, 0o700)
	switch {
	case download.IsDiskFull(err):
		return s.removeInPlace(purge)
	case err != nil:
		return err
	case purge:
		return safefile.Rename(s.dir, s.in(purgedName))
	}
	return safefile.Rename(s.dir, s.in(removedName))
}

// removeInPlace needs no room. The record goes first, so that what a crash leaves is not taken for an install.
func (s installSite) removeInPlace(purge bool) error {
	err := safefile.Remove(filepath.Join(s.dir, installed.SentinelName))
	for _, name := range namesIn(s.dir) {
		if purge || name != settingsName {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, name)))
		}
	}
	return err
}

// finishRemoval deletes the other versions, and brings the settings back from a folder that was not purged.
func (s installSite) finishRemoval() error {
	if err := errors.Join(os.RemoveAll(s.in(previousName)), os.RemoveAll(s.in(downloadName))); err != nil {
		return err
	}
	from, to := filepath.Join(s.in(removedName), settingsName), filepath.Join(s.dir, settingsName)
	if !safefile.MayExist(from) || safefile.MayExist(to) {
		return nil
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	return safefile.Rename(from, to)
}

func namesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
