package lemonade

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"gaiad/internal/home"
	"gaiad/internal/version"
)

// Installed lists the versions that have a server program in the home, newest first.
func Installed(paths home.Paths) []string {
	versions, _ := ListInstalled(paths)
	return versions
}

// ListInstalled is Installed for a caller that acts on finding none.
func ListInstalled(paths home.Paths) (versions []string, err error) {
	entries, err := os.ReadDir(filepath.Join(paths.Lemonade, "dist"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if version.Valid(entry.Name()) && HoldsServer(ReleaseFolder(paths, entry.Name())) {
			versions = append(versions, entry.Name())
		}
	}
	slices.SortStableFunc(versions, func(a, b string) int { return version.Compare(b, a) })
	return versions, err
}

// ReleaseFolder is where a version is unpacked.
func ReleaseFolder(paths home.Paths, release string) string {
	return filepath.Join(paths.Lemonade, "dist", release)
}

// ReleaseProgram is the path of lemond or lemonade in a release's folder.
func ReleaseProgram(folder, name string) string {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(folder, name)
}

// HoldsServer reports whether a folder has the server program.
func HoldsServer(folder string) bool {
	info, err := os.Stat(ReleaseProgram(folder, "lemond"))
	return err == nil && info.Mode().IsRegular()
}
