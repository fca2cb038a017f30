package sidecars

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
	"gaiad/internal/settings"
	"gaiad/sidecars/internal/installed"
)

// The programs that can run as the agent gaia. One never stands in for another.
const (
	pythonFlagship = "gaiapy"
	nativeFlagship = "gaiacpp"
)

const nativeVersionLimit = 10 * time.Second

var (
	errFlagshipMissing = errors.New("is not installed")
	errFlagshipUnknown = errors.New("is no program that gaiad can run")

	flagshipName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,63}$`)
)

// flagshipOf is the program that a start of the agent would run now, or "" for any agent but the flagship.
func (c catalog) flagshipOf(spec spec) (string, error) {
	if spec.id != installed.Flagship || spec.flagship != "" {
		return spec.flagship, nil
	}
	saved, err := settings.LoadFlagship(c.paths.Config)
	return cmp.Or(saved, pythonFlagship), err
}

// chooseFlagship applies an ensure's choice of program, and stops the agent if it asks to replace another.
func (s *Supervisor) chooseFlagship(spec *spec, request client.EnsureRequest) error {
	if request.Program == "" {
		return nil
	}
	if spec.id != installed.Flagship || !flagshipName.MatchString(request.Program) {
		return fault.New(http.StatusBadRequest, `"program" is for the agent gaia, and must be a name such as %s`, nativeFlagship)
	}
	current, err := s.catalog.flagshipOf(*spec)
	if err != nil {
		return startFailed(spec.id, err)
	}
	if running := s.describe(spec.id).Program; running != nil {
		current = *running
	}
	spec.flagship = request.Program
	switch {
	case current == request.Program:
		return nil
	case !request.ReplaceProgram:
		return fault.New(http.StatusConflict, "the agent gaia is %s, not %s", current, request.Program).
			Fix(`send "replace_program": true, or run `+"`gaiad config set flagship_agent %s`", request.Program).OfKind("mode_conflict")
	}
	return s.Stop(spec.id, "a client asked for "+request.Program)
}

// isStale reports whether the running program is no longer the saved one.
func (c catalog) isStale(agent client.Agent) bool {
	saved, err := c.flagshipOf(spec{id: agent.ID})
	return err == nil && agent.Program != nil && *agent.Program != saved
}

func (c catalog) nativePath() string {
	name := nativeFlagship
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return cmp.Or(os.Getenv("GAIA_GAIACPP_PATH"), filepath.Join(c.paths.State, "bin", name))
}

// findNative does not hash the file. Without a record beside it, the digest is empty.
func (c catalog) findNative() (installed.Binary, error) {
	path := c.nativePath()
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return installed.Binary{}, fault.Errorf("flagship_agent names %s, which %w at %s", nativeFlagship, errFlagshipMissing, path).
			Fix("choose it in the Agent UI to download it, or run `gaiad config set flagship_agent %s`", pythonFlagship)
	}
	binary, err := installed.RecordBeside(path, nativeFlagship)
	if errors.Is(err, installed.ErrNotInstalled) {
		return installed.Binary{Path: path}, nil
	}
	return binary, err
}

func (c catalog) verifiedNative() (installed.Binary, error) {
	binary, err := c.findNative()
	if err == nil && binary.SHA256 != "" {
		err = binary.Verify()
	}
	if err != nil && !errors.Is(err, errFlagshipMissing) {
		err = fault.Errorf("its install is damaged: %w", err).Fix("delete %s, and choose it again in the Agent UI", c.nativePath())
	}
	return binary, err
}

func (c catalog) nativeProgram() (program, error) {
	binary, err := c.verifiedNative()
	if err != nil {
		return program{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), nativeVersionLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary.Path, "--version")
	cmd.Env, cmd.WaitDelay = secret.ForeignEnv(), time.Second
	proc.HideWindow(cmd)
	output, err := cmd.Output()
	if err != nil || !regexp.MustCompile(`(?m)^gaiacpp \d+\.\d+\.\d+`).Match(output) {
		return program{}, fault.Errorf("%s does not answer --version as %s does", binary.Path, nativeFlagship).Fix("replace it")
	}
	return program{args: []string{binary.Path}, dir: c.workingDir(), tokenInFile: true}, nil
}

func unknownFlagship(name string) error {
	return fault.Errorf("flagship_agent names %.64q, which %w", name, errFlagshipUnknown).
		Fix("run `gaiad config set flagship_agent %s`", pythonFlagship)
}
