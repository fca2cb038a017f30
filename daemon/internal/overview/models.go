package overview

import (
	"context"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/client/problem"
	"gaiad/internal/modelserver"
	"gaiad/internal/proc"
)

// addModels fills in the server's state and models, and returns what is wrong with them.
func (r *Reporter) addModels(ctx context.Context, view *client.Overview, maxAge time.Duration) []client.Problem {
	external := view.Lemonade.ExternalURL
	list := r.lister.known(external)
	if external != "" || view.Lemonade.Embedded.State == client.LemonadeRunning {
		list = r.lister.read(ctx, external, maxAge)
	}
	view.Models, view.Downloads = []client.ModelUse{}, r.Models.Downloads()
	if external == "" {
		for _, model := range view.Lemonade.Embedded.Models {
			view.Models = append(view.Models, r.ownUse(model, *view.Lemonade.Use))
		}
		view.Downloaded = r.downloaded(list, view.Models)
		return r.Lemonade.ModelProblems()
	}
	view.External = &client.ExternalServer{URL: external, State: list.state()}
	if list.err != nil {
		return []client.Problem{problem.OfServer(external, list.err)}
	}
	for _, model := range list.loaded {
		view.Models = append(view.Models, client.ModelUse{LoadedModel: model}) // its pid may be another machine's
	}
	view.Downloaded = r.downloaded(list, view.Models)
	return nil
}

func (l listing) state() string {
	switch {
	case l.at.IsZero():
		return "unknown"
	case modelserver.RefusesKey(l.err):
		return "refusing"
	case l.err != nil:
		return "down"
	case l.busy:
		return "busy"
	}
	return "up"
}

func (r *Reporter) ownUse(model client.LoadedModel, server client.LemonadeUse) client.ModelUse {
	use := client.ModelUse{LoadedModel: model, MemoryBytes: memoryOf(proc.Process{PID: model.PID}), Kept: r.Models.IsKept(model.Name)}
	if use.Kept || use.Busy {
		return use
	}
	for _, seconds := range []*float64{r.Models.IdleSecondsLeft(model.Name), server.UnloadInSeconds, server.StopInSeconds} {
		if seconds != nil && (use.FreedInSeconds == nil || *seconds < *use.FreedInSeconds) {
			use.FreedInSeconds = seconds
		}
	}
	return use
}

func (r *Reporter) downloaded(list listing, loaded []client.ModelUse) []client.Model {
	if list.models == nil {
		return nil
	}
	models := []client.Model{}
	for _, entry := range list.models {
		models = append(models, client.Model{
			ID: entry.ID, Labels: append([]string{}, entry.Labels...), Recipe: entry.Recipe, SizeBytes: entry.Bytes(), Downloaded: entry.IsDownloaded(),
			Loaded: slices.ContainsFunc(loaded, func(use client.ModelUse) bool { return entry.Is(use.Name) }),
			Kept:   list.external == "" && r.Models.IsKept(entry.ID),
		})
	}
	return models
}
