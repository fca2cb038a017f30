package sidecars

import (
	"errors"
	"net/http"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/sidecars/internal/installed"
)

// InstallDir is the folder in which an agent's binary is looked for. It fails for an agent that runs no such binary.
func (s *Supervisor) InstallDir(id string) (string, error) {
	spec, err := s.spec(id)
	if err != nil {
		return "", err
	}
	if spec.command != nil {
		return "", fault.New(http.StatusBadRequest, "agent %q runs a command of its own, so there is nothing to install", id).
			Fix("start it with `gaiad start-agent %s`", id)
	}
	return s.catalog.dirOf(spec), nil
}

// HasBinary reports whether an agent's binary is installed and undamaged. It needs no daemon.
func HasBinary(paths home.Paths, id string) bool {
	c, err := openCatalog(paths)
	if err != nil {
		return false
	}
	spec, err := c.find(id)
	if err == nil {
		_, err = c.verifiedBinary(spec)
	}
	return err == nil
}

// Python is the interpreter that GAIA is taken to live in.
func (s *Supervisor) Python() (string, error) { return s.catalog.python() }

// findBinary locates an agent's installed program without hashing it.
func (c catalog) findBinary(spec spec) (installed.Binary, error) {
	if flagship, _ := c.flagshipOf(spec); flagship == nativeFlagship {
		return c.findNative()
	}
	binary, err := installed.InFolder(c.dirOf(spec))
	if err != nil && spec.id == installed.Flagship {
		if launched, launchedErr := installed.ByLauncher(c.paths.State); !errors.Is(launchedErr, installed.ErrNotInstalled) {
			return launched, launchedErr
		}
	}
	return binary, err
}

// verifiedBinary is findBinary for a spawn. The file is hashed every time.
func (c catalog) verifiedBinary(spec spec) (installed.Binary, error) {
	if flagship, _ := c.flagshipOf(spec); flagship == nativeFlagship {
		return c.verifiedNative()
	}
	binary, err := c.findBinary(spec)
	if errors.Is(err, installed.ErrNotInstalled) {
		return binary, fault.Errorf("%w", err).Fix("run `gaiad hub install %s`", spec.id)
	}
	if err == nil {
		err = binary.Verify()
	}
	if err != nil {
		return binary, fault.Errorf("its install is damaged: %w", err).Fix("run `gaiad hub install %s` to replace it", spec.id)
	}
	return binary, nil
}
