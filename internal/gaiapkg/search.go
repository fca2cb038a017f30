package gaiapkg

import (
	"io/fs"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/home"
	"gaiad/internal/textfile"
)

// importPath lists the folders from which a Python might import GAIA, the likeliest first.
func importPath(paths home.Paths) iter.Seq[string] {
	return func(yield func(string) bool) {
		dirs := filepath.SplitList(os.Getenv("PYTHONPATH"))
		if checkout := os.Getenv("GAIA_SOURCE_DIR"); checkout != "" {
			dirs = slices.Insert(dirs, 0, filepath.Join(checkout, "src"))
		}
		for _, site := range siteFolders(paths) {
			dirs = append(append(dirs, site), editableFolders(site)...)
		}
		for _, dir := range dirs {
			if filepath.IsAbs(dir) && !yield(dir) {
				return
			}
		}
	}
}

// Environments lists the Python environments in which GAIA is looked for, the likeliest first.
// GAIA_PYTHON, which the shim sets, rules out the others.
func Environments(paths home.Paths) []string {
	if chosen := os.Getenv("GAIA_PYTHON"); chosen != "" {
		return []string{environmentOf(chosen)}
	}
	environments := []string{os.Getenv("VIRTUAL_ENV"), filepath.Join(paths.Root, "venv")}
	if command, err := exec.LookPath("gaia"); err == nil {
		environments = append(environments, environmentOf(home.Real(command))) // pipx and uv link to theirs
	}
	environments = append(environments, environmentOf("python3"), environmentOf("python"))
	return slices.Compact(slices.DeleteFunc(environments, func(dir string) bool { return dir == "" }))
}

// environmentOf keeps links, since a virtual environment's interpreter is one.
func environmentOf(program string) string {
	path, err := exec.LookPath(program)
	if err != nil {
		return ""
	}
	dir := filepath.Dir(path)
	if name := filepath.Base(dir); name == "bin" || name == "Scripts" {
		return filepath.Dir(dir)
	}
	return dir
}

func siteFolders(paths home.Paths) (sites []string) {
	for _, environment := range Environments(paths) {
		sites = append(sites, glob(environment, "lib/python3*/*-packages")...)
		sites = append(sites, filepath.Join(environment, "Lib", "site-packages"))
	}
	return sites
}

// editableFolders reads the .pth file by which an editable install adds its checkout.
func editableFolders(site string) (dirs []string) {
	for _, file := range glob(site, "*gaia*.pth") {
		text, _ := textfile.Read(file)
		for line := range strings.Lines(string(text)) {
			dirs = append(dirs, strings.TrimSpace(line))
		}
	}
	return dirs
}

// glob takes dir literally, whatever characters it has.
func glob(dir, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(dir), pattern)
	for i, match := range matches {
		matches[i] = filepath.Join(dir, match)
	}
	return matches
}
