package shim

import (
	"bytes"
	"context"
	_ "embed" // for the Python sources
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
)

const (
	probeLimit  = 30 * time.Second
	probeOutput = 64 << 10
)

//go:embed probe.py
var probe string

// python is an interpreter as it describes itself.
type python struct {
	Executable string   `json:"executable"`
	Supported  bool     `json:"supported"` // 3.10 or later
	Package    string   `json:"package"`   // the folder of gaia, if gaia.daemon can be imported
	Sites      []string `json:"sites"`     // the environment's site folder, then the user's if it is read
}

// files are the places where this interpreter's shim may be, the best first.
func (p python) files() (files []string) {
	for _, site := range p.Sites {
		files = append(files, filepath.Join(site, fileName))
	}
	return files
}

// findPython returns the interpreter that the user chose, else the first likely one that has GAIA.
func findPython(ctx context.Context, paths home.Paths, chosen string) (python, error) {
	if chosen != "" {
		return inspect(ctx, home.ExpandTilde(chosen, paths.User))
	}
	chosen = os.Getenv("GAIA_PYTHON")
	if chosen != "" {
		found, err := inspect(ctx, chosen)
		if err != nil {
			err = fmt.Errorf("GAIA_PYTHON: %w", err)
		}
		return found, err
	}
	candidates := gaiapkg.Environments(paths)
	for _, candidate := range candidates {
		if found, err := inspect(ctx, candidate); err == nil && found.Package != "" {
			return found, nil
		}
	}
	return python{}, fault.Errorf("no Python with GAIA was found (tried %s)", strings.Join(candidates, ", ")).Fix("name one with --python")
}

// interpreter takes a command, a path or an environment's folder. Links are kept: they make an environment.
func interpreter(name string) (string, error) {
	candidates := []string{name, filepath.Join(name, "bin", "python"), filepath.Join(name, "bin", "python3")}
	if runtime.GOOS == "windows" {
		candidates = []string{name, filepath.Join(name, "Scripts", "python.exe"), filepath.Join(name, "python.exe")}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fault.Errorf("there is no Python at %s", name).Fix("give --python an interpreter or a virtual environment")
}

func inspect(ctx context.Context, name string) (found python, err error) {
	path, err := interpreter(name)
	if err != nil {
		return found, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	var output tail
	cmd := exec.CommandContext(ctx, path, "-c", probe)
	cmd.Env, cmd.Stdout, cmd.WaitDelay = append(secret.ForeignEnv(), "PYTHONDONTWRITEBYTECODE=1"), &output, time.Second
	proc.HideWindow(cmd)
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return found, fault.Errorf("%s does not run as Python 3: %w", path, errors.Join(ctx.Err(), err)).Fix("name another with --python")
	}
	if json.Unmarshal(output.lastLine(), &found) != nil || len(found.Sites) == 0 {
		return found, fault.Errorf("%s does not answer as Python does", path).Fix("name another with --python")
	}
	return found, nil
}

// tail keeps the end of a program's output. What comes before is the chatter of other packages.
type tail []byte

func (t *tail) Write(chunk []byte) (int, error) {
	*t = append(*t, chunk...)
	*t = (*t)[max(0, len(*t)-probeOutput):]
	return len(chunk), nil
}

func (t *tail) lastLine() []byte {
	text := bytes.TrimSpace(*t)
	return text[bytes.LastIndexByte(text, '\n')+1:]
}
