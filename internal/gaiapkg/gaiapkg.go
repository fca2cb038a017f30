// Package gaiapkg reads what the installed GAIA Python package says of itself.
// It reads source files as text, because importing GAIA takes seconds.
package gaiapkg

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"

	"gaiad/internal/home"
	"gaiad/internal/settings"
	"gaiad/internal/textfile"
	"gaiad/internal/version"
)

// The GAIA releases that gaiad supports.
const (
	Oldest = "0.23.0"
	Newest = "0.27"

	// assumed is the release that gaiad claims to be when no package is installed.
	assumed = "0.25.4"
)

// Package is one installation. The zero value means that there is none.
type Package struct {
	Dir         string // the folder that holds version.py
	Version     string
	Lemonade    string // the version that it installs
	MinLemonade string // the oldest that it accepts
}

// Find returns the first GAIA that the environment or the home leads to.
func Find(paths home.Paths) Package {
	for dir := range importPath(paths) {
		if found := Read(filepath.Join(dir, "gaia")); found.Version != "" {
			return found
		}
	}
	return Package{}
}

// Read returns the package in dir, or the zero value.
func Read(dir string) Package {
	source, err := textfile.Read(filepath.Join(dir, "version.py"))
	if err != nil {
		return Package{}
	}
	found := Package{
		Dir: dir, Version: constant(source, "__version__"),
		Lemonade: constant(source, "LEMONADE_VERSION"), MinLemonade: constant(source, "LEMONADE_MIN_VERSION"),
	}
	if found.Version == "" || found.Lemonade == "" { // another package is also named gaia
		return Package{}
	}
	return found
}

// constant returns the version that a line assigns to name. Of Python's 0.26.0rc3 it keeps the numbers.
func constant(source []byte, name string) string {
	match := regexp.MustCompile(`(?m)^` + name + `\b[^=\n]*= *["']v?(\d+(?:\.\d+)*)`).FindSubmatch(source)
	if match == nil || !version.Valid(string(match[1])) {
		return ""
	}
	return string(match[1])
}

// Digests maps the names of Lemonade's archives to their SHA-256. It is empty for a GAIA that
// embeds no Lemonade, such as 0.23.
func (p Package) Digests() map[string]string {
	if p.Dir == "" {
		return nil
	}
	source, _ := textfile.Read(filepath.Join(p.Dir, "llm", "lemonade_embedded.py"))
	row := regexp.MustCompile(`["'](lemonade-embeddable-[^"'\s]+)["']\s*:\s*\(?\s*["']([0-9a-fA-F]{64})["']`)
	digests := map[string]string{}
	for _, match := range row.FindAllSubmatch(source, -1) {
		digests[string(match[1])] = strings.ToLower(string(match[2]))
	}
	return digests
}

// Checkout is the repository that an editable install runs from, or "".
func (p Package) Checkout() string {
	if parent := filepath.Dir(p.Dir); filepath.Base(parent) == "src" {
		return filepath.Dir(parent)
	}
	return ""
}

// Supported reports whether the release is one of those from Oldest to Newest.
func (p Package) Supported() bool {
	return version.Compare(p.Version, Oldest) >= 0 && (version.Compare(p.Version, Newest) <= 0 || strings.HasPrefix(p.Version, Newest+"."))
}

// Release is the GAIA version that gaiad gives the hub and its clients: the setting, else the installed one.
func Release(paths home.Paths) (string, error) {
	chosen, err := settings.Load(paths.Settings())
	return cmp.Or(chosen.GAIAVersion, Find(paths).Version, assumed), err
}
