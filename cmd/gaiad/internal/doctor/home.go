package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"gaiad/internal/home"
	"gaiad/internal/modelfile"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/remedy"
	"gaiad/internal/safefile"
	"gaiad/internal/settings"
	"gaiad/lemonade"
)

// The free space below which a disk is a problem, and below which it is worth a note.
const (
	diskFull = 100 << 20
	diskLow  = 2 << 30
)

// unusable is the subject of a problem after which every other check would only echo it.
const unusable = "access"

func (e *examination) homeUnusable() bool { return e.failedOn("home", unusable) }

func (e *examination) folders() []string {
	return []string{e.paths.Root, e.paths.Host, e.paths.Lemonade, e.paths.Agents(), filepath.Dir(e.paths.Config)}
}

func (e *examination) checkHome(context.Context) {
	for _, folder := range e.folders() {
		e.checkFolder(folder)
	}
	if e.homeUnusable() {
		return
	}
	record, state, store := e.paths.InHost("instance.json"), lemonade.StatePath(e.paths), e.paths.InHost("gaiad-custody.db")
	for _, path := range []string{record, state, store, e.paths.Log(), e.paths.InHost("daemon.lock"), e.paths.InHost("launch.lock")} {
		if info, err := os.Stat(path); err == nil && !usable(path, info) {
			e.problem(finding(unusable, "you cannot read and write "+path, run(regainCommand(path, info))))
		}
	}
	for _, file := range []struct{ path, holds string }{
		{record, "the daemon's token"}, {state, "Lemonade's key"}, {lemonade.EnvFile(e.paths), "Lemonade's key"}, {store, "what agents remember"},
	} {
		if private, err := safefile.IsPrivate(file.path); err == nil && !private {
			e.problem(finding(file.path, fmt.Sprintf("%s holds %s, and is not kept from other users", file.path, file.holds),
				run(hideCommand(file.path))))
		}
	}
	if _, err := os.Stat(e.paths.Root); err != nil {
		e.saw("%s, which is yet to be made", e.paths.Root)
	} else {
		e.saw("%s", e.paths.Root)
	}
}

// checkFolder judges a folder that is missing by the one that it would be made in.
func (e *examination) checkFolder(folder string) {
	path := nearest(folder)
	info, err := os.Stat(path)
	switch {
	case err != nil:
		e.problem(finding(unusable, path+" is a link that leads nowhere", "restore its target, or "+run(remedy.MoveAside(path))))
	case !info.IsDir():
		e.problem(finding(unusable, path+" is a file, where a folder is needed", run(remedy.MoveAside(path))))
	case !usable(path, info) && path != folder && !slices.Contains(e.folders(), path):
		e.problem(finding(unusable, "you cannot make a folder in "+path, "set GAIA_HOME to a folder of your own"))
	case !usable(path, info):
		e.problem(finding(unusable, "you cannot read and write "+path, run(regainCommand(path, info))))
	case path == folder && openToAll(info):
		e.problem(finding(path, "any user can write to "+path+", and so choose what gaiad runs", run("chmod o-w "+remedy.Quote(path))))
	}
}

// nearest is path, or else the closest folder above it that can be seen.
func nearest(path string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); err == nil {
			break
		}
	}
	return path
}

// checkDisk judges the fullest of the disks that gaiad and Lemonade write to.
func (e *examination) checkDisk(context.Context) {
	fullest, least := "", int64(0)
	for _, folder := range append(e.folders(), modelCache(e.paths), os.TempDir()) {
		folder = nearest(folder)
		if free, err := proc.FreeDisk(folder); err == nil && (fullest == "" || free < least) {
			fullest, least = folder, free
		}
	}
	found := finding(fullest, fmt.Sprintf("the disk of %s has only %s free", fullest, plain.Bytes(least)),
		"free some space there; `"+usageCommand(fullest)+"` shows what takes it")
	switch {
	case fullest == "":
		e.skip("the system does not say how much is free")
		return
	case least < diskFull:
		e.problem(found)
	case least < diskLow:
		e.note(found)
	}
	e.saw("%s free", plain.Bytes(least))
}

// modelCache is where new models go.
func modelCache(paths home.Paths) string {
	saved, _ := settings.Load(paths.Settings()) // another check reports a fault in them
	return cmp.Or(saved.ModelsFolder, modelfile.HuggingFaceCache(cmp.Or(paths.User, paths.Root)))
}
