package lemonade

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"gaiad/internal/home"
	"gaiad/internal/version"
)

// Installed lists the versions that have a server program in the home, newest first.
func Installed(paths home.Paths) []string {
	entries, _ := os.ReadDir(filepath.Join(paths.Lemonade, "dist")) // no folder, no versions
	var versions []string
	for _, entry := range entries {
		if version.Valid(entry.Name()) && holdsServer(releaseFolder(paths, entry.Name())) {
			versions = append(versions, entry.Name())
		}
	}
	slices.SortStableFunc(versions, func(a, b string) int { return version.Compare(b, a) })
	return versions
}

func releaseFolder(paths home.Paths, release string) string {
	return filepath.Join(paths.Lemonade, "dist", release)
}

// releaseProgram is the path of lemond or lemonade in a release's folder.
func releaseProgram(folder, name string) string {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(folder, name)
}

func holdsServer(folder string) bool {
	info, err := os.Stat(releaseProgram(folder, "lemond"))
	return err == nil && info.Mode().IsRegular()
}
