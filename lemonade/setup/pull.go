package setup

import (
	"context"

	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/setupplan"
)

// Wanted is a model to download.
type Wanted struct {
	Name       string // or a checkpoint, which then gives the name
	Checkpoint string // as in owner/repo:variant, for a model that Lemonade's catalogue lacks
	Recipe     string // what runs that checkpoint; llamacpp if empty
	Embedding  bool   // that checkpoint makes embeddings
	KeepTrying bool   // wait for a lost connection to come back
}

// Pull has the server in use download one model, and reports false if it had it already.
// A download evicts nothing, so it takes no turn in the model slot.
func Pull(ctx context.Context, paths home.Paths, wanted Wanted, connect Connect, console Console) (fetched bool, err error) {
	r := &run{session: session{paths: paths, console: console, connect: connect}, Options: Options{KeepTrying: wanted.KeepTrying}}
	defer r.close()
	if err := r.useCurrent(); err != nil {
		return false, err
	}
	if target, _ := modelserver.InUse(ctx, paths); target.Source == modelserver.SourceSystem {
		system, _ := target.Locate(paths) // which cannot fail for that source
		r.external = &system
	}
	request := modelserver.PullRequest{Name: wanted.Name, Checkpoint: wanted.Checkpoint, Recipe: wanted.Recipe, Embedding: wanted.Embedding}
	return r.pull(ctx, request, setupplan.ProgressEvent{Model: wanted.Name, Index: 1, Count: 1})
}
