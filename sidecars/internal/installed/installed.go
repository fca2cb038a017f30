// Package installed reads the records that say which agent binaries may be run.
package installed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"gaiad/internal/download"
	"gaiad/internal/textfile"
)

// SentinelName is the file in an agent's folder that proves an install. GAIA's tools read it too.
const SentinelName = ".installed"

// The kinds of install.
const (
	KindBinary  = "binary" // the only one that the daemon runs
	KindWheel   = "wheel"
	KindArchive = "cpp"
)

// ErrNotInstalled means that there is no record at all, as opposed to a damaged one.
var ErrNotInstalled = errors.New("it is not installed")

var idForm = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,50}[a-z0-9])?$`)

// ValidID is GAIA's rule for agent ids, which also makes them safe in paths and URLs.
func ValidID(id string) bool { return idForm.MatchString(id) }

// Sentinel is the content of .installed.
type Sentinel struct {
	ID          string `json:"id"`
	Version     string `json:"version"`
	Language    string `json:"language"`
	InstalledAt string `json:"installed_at"`
	SHA256      string `json:"artifact_sha256"`
	Path        string `json:"path"`
	Kind        string `json:"artifact_kind"`
	Executable  string `json:"executable"`

	Unpacked []string `json:"gaiad_unpacked,omitempty"` // what an archive put at the top of the folder
}

// ReadSentinel reads the record in an agent's folder.
func ReadSentinel(dir string) (Sentinel, error) {
	sentinel, path := Sentinel{Kind: KindWheel}, filepath.Join(dir, SentinelName)
	err := textfile.ReadJSON(path, &sentinel)
	if errors.Is(err, fs.ErrNotExist) {
		return sentinel, ErrNotInstalled
	}
	if err == nil && sentinel.Executable != "" && !IsBareName(sentinel.Executable) {
		err = fmt.Errorf("%s: the executable %q is not a bare file name", path, sentinel.Executable)
	}
	return sentinel, err
}

// IsBareName reports whether name, joined to a folder, stays directly in it on every system.
func IsBareName(name string) bool {
	return name != "." && filepath.IsLocal(name) && !strings.ContainsAny(name, "/\\:\x00")
}

// Binary is an agent's executable as its record describes it.
type Binary struct {
	Path, Version, SHA256 string
}

// InFolder finds the binary that the hub installed in an agent's folder.
func InFolder(dir string) (Binary, error) {
	sentinel, err := ReadSentinel(dir)
	if err != nil {
		return Binary{}, err
	}
	if sentinel.Kind != KindBinary {
		return Binary{}, fmt.Errorf("%w as a program (%s holds a %s package, which the daemon cannot run)", ErrNotInstalled, dir, sentinel.Kind)
	}
	if sentinel.Executable == "" || sentinel.SHA256 == "" {
		return Binary{}, fmt.Errorf("%s names no executable or no digest", filepath.Join(dir, SentinelName))
	}
	binary := Binary{Path: filepath.Join(dir, sentinel.Executable), Version: sentinel.Version, SHA256: sentinel.SHA256}
	_, err = os.Stat(binary.Path)
	return binary, err
}

// Verify hashes the file and compares it with the record.
func (b Binary) Verify() error {
	found, err := download.Digest(b.Path)
	if err != nil {
		return err
	}
	if !strings.EqualFold(found, b.SHA256) {
		return fmt.Errorf("%s has changed since it was installed: its SHA-256 is %s, and the record says %s", b.Path, found, b.SHA256)
	}
	return nil
}
