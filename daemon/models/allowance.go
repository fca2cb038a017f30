package models

import (
	"context"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/lemonade"
)

// Everything is the allowance of the user, and of the programs that run as the user.
var Everything = client.Allowance{Cloud: true, Download: true, Servers: []string{"*"}}

// ollamaCloud is how Ollama names the models that it passes on to its makers' service.
var ollamaCloud = regexp.MustCompile(`(?i):([^:/]+-)?cloud$`)

// checkAllowed refuses a model that would cost the owner what the caller has no leave for. known has its components, if any.
func (m *Manager) checkAllowed(wanted Wanted, model modelserver.Model, known []modelserver.Model) error {
	inCloud := model.Recipe == "cloud" || (model.Recipe == "" && ollamaCloud.MatchString(model.ID)) || slices.ContainsFunc(model.Components, func(name string) bool {
		component, _ := modelserver.Find(known, name)
		return component.Recipe == "cloud"
	})
	if inCloud {
		if err := lemonade.AllowCloud(m.Paths); err != nil {
			return fault.New(http.StatusForbidden, "%w", err)
		}
	}
	downloads := !model.IsDownloaded() && model.Recipe != "cloud" && !filepath.IsAbs(model.Checkpoint) // a path is only unplugged
	switch {
	case inCloud && !wanted.Allowed.Cloud:
		return fault.New(http.StatusForbidden, "%s runs at a cloud provider, and the key %s may not use those", model.ID, wanted.For).
			Fix("gaiad's owner can allow it with `gaiad openai key allow %s cloud`", wanted.For)
	case downloads && !wanted.Allowed.Download:
		return fault.New(http.StatusForbidden, "%s is not downloaded, and the key %s may not cause a download", model.ID, wanted.For).
			Fix("gaiad's owner can run `gaiad models pull %s`, or `gaiad openai key allow %s download`", model.ID, wanted.For)
	}
	return nil
}

// checkUnlisted is checkAllowed for a name that the list of downloaded models lacks. Left to itself, Lemonade would fetch it.
func (m *Manager) checkUnlisted(ctx context.Context, server *Server, name string, wanted Wanted) error {
	mayDoAll := wanted.Allowed.Cloud && wanted.Allowed.Download && lemonade.AllowCloud(m.Paths) == nil
	if listed := server.lastList(); mayDoAll || (len(listed) > 0 && !modelserver.IsLemonade(listed)) {
		return nil
	}
	catalog, _ := server.Catalog(ctx) // a server that cannot list it fetches nothing by that name
	if model, found := modelserver.Find(catalog, name); found {
		return m.checkAllowed(wanted, model, catalog)
	}
	return context.Cause(ctx)
}

// Opens reports whether an allowance's list of models, if it has one, covers a name.
func Opens(allowed client.Allowance, name string) bool {
	return len(allowed.Models) == 0 || slices.ContainsFunc(allowed.Models, func(pattern string) bool {
		start, isPrefix := strings.CutSuffix(modelid.Key(pattern), "*")
		return modelid.Key(name) == start || (isPrefix && strings.HasPrefix(modelid.Key(name), start))
	})
}
