package sidecars

import (
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/client/problem"
	"gaiad/internal/fault"
	"gaiad/internal/home"
)

// catalog knows which agents there are and what each one runs. It reads files, and knows nothing of processes.
type catalog struct {
	paths home.Paths
	fixed map[string]spec // the built-in agents, and those of GAIA_DAEMON_EXTRA_SPECS
}

func openCatalog(paths home.Paths) (catalog, error) {
	fixed, err := loadSpecs(paths)
	return catalog{paths, fixed}, err
}

// find returns the definition of an agent, or the 404 for an unknown id.
func (c catalog) find(id string) (spec, error) {
	if found, known := c.fixed[id]; known {
		return found, nil
	}
	if CheckOwnID(id) == nil {
		found, err := readOwn(c.paths, id)
		if err == nil {
			return found, nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return spec{}, fault.New(http.StatusBadGateway, "agent %q cannot be used: %w", id, err).Fix("%s", ownRemedy(id)).OfKind("start_failed")
		}
	}
	specs, _ := c.all()
	return spec{}, fault.New(http.StatusNotFound, "there is no agent %q", id).
		Fix("the agents are %s", strings.Join(slices.Sorted(maps.Keys(specs)), ", ")).OfKind("not_installed")
}

// all returns every definition by id, and what is wrong with those that cannot be read.
func (c catalog) all() (specs map[string]spec, faults []error) {
	specs = maps.Clone(c.fixed)
	own, faults := c.ownSpecs()
	for _, found := range own {
		specs[found.id] = found
	}
	return specs, faults
}

// dirOf is the agent's own folder.
func (c catalog) dirOf(spec spec) string { return filepath.Join(c.paths.Agents(), spec.DirName) }

func (c catalog) logDirOf(spec spec) string { return filepath.Join(c.dirOf(spec), "logs") }

func (c catalog) isInstalled(spec spec) bool {
	if spec.command != nil {
		return true
	}
	_, err := c.findBinary(spec)
	return err == nil
}

func textsOf(faults []error) (texts []string) {
	for _, err := range faults {
		texts = append(texts, err.Error())
	}
	return texts
}

func problemsOf(faults []error) (problems []client.Problem) {
	for _, err := range faults {
		problems = append(problems, problem.From("config", "", err))
	}
	return problems
}
