package sidecars

import (
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/fault"
)

// spec returns the definition of an agent, or the 404 for an unknown id.
func (s *Supervisor) spec(id string) (spec, error) {
	if found, known := s.fixedSpecs[id]; known {
		return found, nil
	}
	specs, _ := s.specs()
	return spec{}, fault.New(http.StatusNotFound, "there is no agent %q", id).
		Fix("the agents are %s", strings.Join(slices.Sorted(maps.Keys(specs)), ", ")).OfKind("not_installed")
}

// specs returns every definition by id, and what is wrong with those that cannot be read.
func (s *Supervisor) specs() (specs map[string]spec, problems []string) { return s.fixedSpecs, nil }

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
