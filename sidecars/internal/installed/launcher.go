package installed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"gaiad/internal/download"
	"gaiad/internal/textfile"
)

// Flagship is the id of GAIA's main agent.
const Flagship = "gaia"

const launchedName = "gaia-agent"

// ByLauncher finds the flagship that one of GAIA's installers put in the home's bin folder, beside
// this program or on PATH. The first copy decides, and one without a record is not installed.
func ByLauncher(home string) (Binary, error) {
	candidates := []string{filepath.Join(home, "bin", launchedName)}
	if self, err := os.Executable(); err == nil {
		candidates = append(candidates, filepath.Join(filepath.Dir(self), launchedName))
	}
	for _, candidate := range append(candidates, launchedName) {
		if path, err := exec.LookPath(candidate); err == nil { // which adds .exe on Windows
			return RecordBeside(path, launchedName)
		}
	}
	return Binary{}, ErrNotInstalled
}

// RecordBeside reads <name>.install.json, which GAIA's installers put beside a program.
func RecordBeside(program, name string) (Binary, error) {
	var record struct {
		Version string `json:"version"`
		SHA256  string `json:"sha256"`
	}
	path := filepath.Join(filepath.Dir(program), name+".install.json")
	switch err := textfile.ReadJSON(path, &record); {
	case errors.Is(err, fs.ErrNotExist):
		return Binary{}, ErrNotInstalled
	case err != nil:
		return Binary{}, err
	case record.Version == "" || !download.ValidDigest(record.SHA256):
		return Binary{}, fmt.Errorf("%s names no version or no SHA-256", path)
	}
	return Binary{Path: program, Version: record.Version, SHA256: record.SHA256}, nil
}
