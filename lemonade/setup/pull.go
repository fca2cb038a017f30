package setup

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
)

// Wanted is a model to download.
type Wanted struct {
	Name       string
	Checkpoint string // as in owner/repo:variant, for a model that Lemonade's catalogue lacks
	Recipe     string // what runs that checkpoint; llamacpp if empty
	Embedding  bool   // that checkpoint makes embeddings
}

// Pull has the server in use download one model, and reports false if it had it already.
// A download evicts nothing, so it takes no turn in the model slot.
func Pull(ctx context.Context, paths home.Paths, wanted Wanted, connect Connect, console Console) (fetched bool, err error) {
	r := &run{session: session{paths: paths, console: console, connect: connect}}
	defer r.close()
	if err := r.useCurrent(); err != nil {
		return false, err
	}
	if system, found := modelserver.System(ctx, paths); found && r.external == nil {
		r.external = &system
	}
	server, err := r.server(ctx)
	if err != nil {
		return false, err
	}
	found, err := takeSurvey(ctx, server, settings.Choices{})
	if err != nil {
		return false, err
	}
	m, known := found.look(wanted.model())
	switch {
	case found.foreign:
		return false, fmt.Errorf("the server at %s is no Lemonade, so gaiad cannot download to it; add the model there", server.BaseURL)
	case m.downloaded:
		return false, nil
	case !known && m.checkpoint == "":
		return false, fmt.Errorf("there is no model %q; see `gaiad models list --all`, or name its files with --checkpoint", wanted.Name)
	}
	if err := r.pull(ctx, m, progressEvent{Model: m.id, Index: 1, Count: 1}); err != nil {
		return false, fmt.Errorf("cannot download %s: %w; run the command again to resume", wanted.Name, err)
	}
	return true, nil
}

func (w Wanted) model() model {
	if w.Checkpoint == "" {
		return model{id: w.Name}
	}
	m := model{id: "user." + strings.TrimPrefix(w.Name, "user."), checkpoint: w.Checkpoint, recipe: cmp.Or(w.Recipe, "llamacpp")}
	if w.Embedding {
		m.job = jobEmbedding
	}
	return m
}
