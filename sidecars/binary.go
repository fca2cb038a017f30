package sidecars

import (
	"errors"
	"fmt"

	"gaiad/sidecars/internal/installed"
)

// findBinary locates an agent's installed program without hashing it.
func (s *Supervisor) findBinary(spec spec) (installed.Binary, error) {
	return installed.InFolder(s.dirOf(spec))
}

// verifiedBinary is findBinary for a spawn. The file is hashed every time.
func (s *Supervisor) verifiedBinary(spec spec) (installed.Binary, error) {
	binary, err := s.findBinary(spec)
	if errors.Is(err, installed.ErrNotInstalled) {
		return binary, fmt.Errorf("%w; run `gaiad hub install %s`", err, spec.id)
	}
	if err == nil {
		err = binary.Verify()
	}
	if err != nil {
		return binary, fmt.Errorf("its install is damaged: %w; run `gaiad hub install %s` to replace it", err, spec.id)
	}
	return binary, nil
}
