package overview

import (
	"context"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/client/problem"
	"gaiad/daemon/models"
	"gaiad/internal/proc"
)

// addModels fills in the server's state and models, and returns what is wrong with them.
func (r *Reporter) addModels(ctx context.Context, view *client.Overview, maxAge time.Duration) []client.Problem {
	external := view.Lemonade.ExternalURL
	list := r.Models.LastGlance(external)
	if external != "" || view.Lemonade.Embedded.State == client.LemonadeRunning {
		list = r.Models.Glance(ctx, external, maxAge)
	}
	view.Models, view.Downloads = []client.ModelUse{}, r.Models.Downloads()
	if external == "" {
		for _, model := range view.Lemonade.Embedded.Models {
			view.Models = append(view.Models, r.ownUse(model))
		}
		view.Downloaded = r.downloaded(list, view.Models)
		if own := view.Lemonade.Embedded; own.PID != 0 {
			view.Loading = r.Models.Loading(list.Models, own.Models)
		}
		return r.Lemonade.ModelProblems()
	}
	view.External = &client.ExternalServer{URL: external, State: list.State()}
	if list.Err != nil {
		return []client.Problem{problem.OfServer(external, list.Err)}
	}
	for _, model := range list.Loaded {
		view.Models = append(view.Models, client.ModelUse{LoadedModel: model}) // its pid may be another machine's
	}
	view.Downloaded = r.downloaded(list, view.Models)
	return nil
}

func (r *Reporter) ownUse(model client.LoadedModel) client.ModelUse {
	use := client.ModelUse{LoadedModel: model, MemoryBytes: memoryOf(proc.Process{PID: model.PID}), Kept: r.Models.IsKept(model.Name)}
	if !use.Busy {
		use.FreedInSeconds = r.Models.FreedInSeconds(model.Name)
	}
	return use
}

func (r *Reporter) downloaded(list models.Glance, loaded []client.ModelUse) []client.Model {
	if list.Models == nil {
		return nil
	}
	models := []client.Model{}
	for _, entry := range list.Models {
		models = append(models, client.Model{
			ID: entry.ID, Labels: append([]string{}, entry.Labels...), Recipe: entry.Recipe,
			SizeBytes: entry.Bytes(), Downloaded: entry.IsDownloaded(),
			Loaded: slices.ContainsFunc(loaded, func(use client.ModelUse) bool { return entry.Is(use.Name) }),
			Kept:   list.External == "" && r.Models.IsKept(entry.ID),
		})
	}
	return models
}

// addServers fills in the added servers, and returns what is wrong with them.
func (r *Reporter) addServers(ctx context.Context, view *client.Overview, maxAge time.Duration) (problems []client.Problem) {
	var err error
	view.Servers, err = r.Models.Servers(ctx, maxAge, false)
	if err != nil {
		problems = append(problems, problem.From("server", "", err))
	}
	for _, server := range view.Servers {
		if server.Problem != nil {
			problems = append(problems, *server.Problem)
		}
	}
	return problems
}
