package hub

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
	"gaiad/sidecars/internal/installed"
)

const (
	pathFileName = "gaia-hub-agents.pth"
	probeLimit   = 30 * time.Second
	probe        = `import json, sys, sysconfig
from importlib.util import find_spec
print(json.dumps({"packages": sysconfig.get_path("purelib"), "uv": bool(find_spec("uv")), "pip": bool(find_spec("pip")),
                  "ours": sys.prefix != sys.base_prefix or bool(find_spec("gaia"))}))`
)

// python is an interpreter's account of itself.
type python struct {
	path     string
	Packages string `json:"packages"`
	HasUV    bool   `json:"uv"`
	HasPip   bool   `json:"pip"`
	Ours     bool   `json:"ours"` // it has GAIA or is a virtual environment, so it is not the system's to keep clean
}

func (in *Installer) python() (py python, err error) {
	py.path, err = in.options.Agents.Python()
	if err != nil {
		return py, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, py.path, "-c", probe)
	cmd.Env, cmd.Dir, cmd.WaitDelay = secret.ForeignEnv(), filepath.Dir(py.path), time.Second // -c imports from where it runs
	output, err := cmd.Output()
	output = bytes.TrimSpace(output)
	if err == nil {
		err = json.Unmarshal(output[bytes.LastIndexByte(output, '\n')+1:], &py)
	}
	if err != nil {
		return py, fmt.Errorf("%s does not work as a Python: %w", py.path, err)
	}
	return py, nil
}

// trackPackages keeps Python's path in step with a change to an install of the given kind. A wheel's folder is
// added first, as Python ignores one that is missing. after drops it unless the agent is a wheel by then.
func (in *Installer) trackPackages(s installSite, kind string, warn func(format string, args ...any)) (after func()) {
	packages := filepath.Join(s.dir, packagesName)
	if kind != installed.KindWheel && !safefile.MayExist(packages) {
		return func() {}
	}
	py, err := in.python()
	if err == nil && !py.Ours {
		err = fault.Errorf("%s does not have GAIA", py.path).Fix("set GAIA_PYTHON to one that has, run `gaiad restart` and install again")
	}
	if err == nil && kind == installed.KindWheel {
		err = py.setOnPath(packages, true)
	}
	if err != nil && kind == installed.KindWheel {
		warn("%s is not on Python's path: %v", packages, err)
	}
	return func() {
		if err == nil && !safefile.MayExist(packages) {
			if err := py.setOnPath(packages, false); err != nil {
				warn("%s stays on Python's path: %v", packages, err)
			}
		}
	}
}

// pathFileEdits keeps the installs of two agents from losing each other's line.
var pathFileEdits sync.Mutex

func (py python) setOnPath(dir string, wanted bool) error {
	pathFileEdits.Lock()
	defer pathFileEdits.Unlock()
	path := filepath.Join(py.Packages, pathFileName)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	lines := strings.FieldsFunc(string(text), func(char rune) bool { return char == '\n' || char == '\r' })
	if slices.Contains(lines, dir) == wanted {
		return nil
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == dir })
	if wanted {
		lines = append(lines, dir)
	}
	if len(lines) == 0 {
		return safefile.Remove(path)
	}
	return safefile.Write(path, []byte(strings.Join(lines, "\n")+"\n"))
}
