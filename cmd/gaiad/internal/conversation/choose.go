package conversation

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/home"
	"gaiad/internal/modelid"
)

// Model is one that is ready for another program to ask.
type Model struct {
	client.ModelDetails
	Name string // as it was asked for, which may be an alias
}

// ReadyModel checks options.Model, or else the default one, and offers a setup or a download as a conversation would.
func ReadyModel(ctx context.Context, paths home.Paths, daemon *client.Client, user User, options Options) (model Model, err error) {
	options.Agent = BuiltIn
	c := &Conversation{options: options, paths: paths, daemon: daemon, user: user}
	model, err = c.describeModel(ctx)
	if err != nil && client.StatusOf(err) != http.StatusNotFound {
		if err := c.readyServer(ctx); err != nil {
			return model, err
		}
		model, _ = c.describeModel(ctx) // prepareModel reports any failure
	}
	if model.Downloaded {
		model.ContextSize = c.leastContext(ctx, model)
		return model, nil
	}
	if _, err := c.prepareModel(ctx, model.Name); err != nil {
		return model, err
	}
	model.ModelDetails, err = daemon.ShowModel(ctx, model.Name)
	if client.StatusOf(err) == http.StatusNotFound { // an external server may take names that it does not list
		model.ID, model.External, err = model.Name, true, nil
	}
	return model, err
}

// leastContext is what a conversation may fill, and still go on with any model of an alias.
func (c *Conversation) leastContext(ctx context.Context, model Model) int {
	prefs, _ := models.LoadPrefs(c.paths) // the daemon has just read them
	least := model.ContextSize
	for _, name := range prefs.Expand(model.Name)[1:] {
		if other, _ := c.daemon.ShowModel(ctx, name); other.ContextSize > 0 {
			least = min(cmp.Or(least, other.ContextSize), other.ContextSize)
		}
	}
	return least
}

func (c *Conversation) describeModel(ctx context.Context) (model Model, err error) {
	model.Name = c.options.Model
	if model.Name == "" {
		list, _ := c.daemon.Models(ctx, true) // ShowModel meets the same failure
		if i := slices.IndexFunc(list.Models, func(m client.Model) bool { return m.Default }); i >= 0 {
			model.Name = list.Models[i].ID
		}
	}
	model.Name = cmp.Or(model.Name, modelid.GemmaID)
	model.ModelDetails, err = c.daemon.ShowModel(ctx, model.Name)
	return model, err
}

// IsModel reports whether a word is the name or an alias of a model.
func (c *Conversation) IsModel(ctx context.Context, word string) bool {
	if c.noServer != nil {
		return false
	}
	if c.ownServer { // whose catalog takes longer to read than a warm answer takes to begin
		return models.Remembers(c.paths, word)
	}
	_, err := c.daemon.ShowModel(ctx, word)
	return err == nil
}
