package sidecars

import (
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/fault"
)

// spec returns the definition of an agent, or the 404 for an unknown id.
// It must not be called with Supervisor.mu held.
func (s *Supervisor) spec(id string) (spec, error) {
	if found, known := s.fixedSpecs[id]; known {
		return found, nil
	}
	if found, inUse := s.specsInUse()[id]; inUse {
		return found, nil
	}
	if CheckOwnID(id) == nil {
		found, err := readOwn(s.Paths, id)
		if err == nil {
			return found, nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return spec{}, fault.New(http.StatusBadGateway, "agent %q cannot be used: %w", id, err).Fix("%s", ownRemedy(id)).OfKind("start_failed")
		}
	}
	specs, _ := s.specs()
	return spec{}, fault.New(http.StatusNotFound, "there is no agent %q", id).
		Fix("the agents are %s", strings.Join(slices.Sorted(maps.Keys(specs)), ", ")).OfKind("not_installed")
}

// specs returns every definition by id, and what is wrong with those that cannot be read.
func (s *Supervisor) specs() (specs map[string]spec, problems []string) {
	specs = s.specsInUse()
	maps.Copy(specs, s.fixedSpecs)
	own, problems := s.ownSpecs()
	for _, found := range own {
		specs[found.id] = found
	}
	return specs, problems
}

// specsInUse keeps an agent known for as long as it runs, whatever has become of its file.
func (s *Supervisor) specsInUse() map[string]spec {
	s.mu.Lock()
	defer s.mu.Unlock()
	specs := map[string]spec{}
	for id, t := range s.tenures {
		if t.wanted() {
			specs[id] = t.spec
		}
	}
	return specs
}

// dirOf is the agent's own folder.
func (s *Supervisor) dirOf(spec spec) string { return filepath.Join(s.Paths.Agents(), spec.DirName) }

func (s *Supervisor) logDirOf(spec spec) string { return filepath.Join(s.dirOf(spec), "logs") }

func (s *Supervisor) isInstalled(spec spec) bool {
	if spec.command != nil {
		return true
	}
	_, err := s.findBinary(spec)
	return err == nil
}
