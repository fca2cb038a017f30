package models

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/remedy"
	"gaiad/internal/settings"
	"gaiad/lemonade"
)

// Fallback is the model that serves a request which names none.
type Fallback int

// The fallbacks.
const (
	NoFallback  Fallback = iota
	ChatModel            // the home's default_model, or else one that can chat
	PortDefault          // that of `gaiad openai default`, which also serves a name that the server lacks
)

// ErrNoName is the refusal of a request that names no model, and has no fallback.
var ErrNoName = fault.New(http.StatusBadRequest, `the request names no "model"`).
	Fix("name one of GET /v1/models, or choose one for such requests with `gaiad openai default MODEL`")

// Wanted is a model as a caller asks for it.
type Wanted struct {
	Name       string // in any spelling, or an alias
	Fallback   Fallback
	Allowed    client.Allowance
	For        string // who asks: for a caller with less than Everything, its key's name
	NoDownload bool   // a name that is not downloaded is left for the server to judge
	NoWake     bool   // the main server is to stay stopped, so its last list decides
	Hurried    bool   // another model can answer, so a server that was down is not waited for
}

// Choice is a model that can be used, under its server's own spelling.
type Choice struct {
	modelserver.Model
	Remote *Remote // nil for the main server
}

// Name is the model as callers know it.
func (c Choice) Name() string {
	if c.Remote != nil {
		return c.Remote.Name + "/" + c.ID
	}
	return c.ID
}

// Candidates returns the models that may answer a request, in order. Only an alias gives more than one.
func (m *Manager) Candidates(ctx context.Context, wanted Wanted) ([]string, error) {
	prefs, unreadable := m.Prefs()
	name, err := m.fallBack(ctx, wanted, prefs)
	if errors.Is(err, ErrNoName) {
		err = cmp.Or(unreadable, err) // the default might have served it
	}
	if err != nil {
		return nil, err
	}
	names := prefs.Expand(name)
	if !Opens(wanted.Allowed, name) {
		names = slices.DeleteFunc(names, func(model string) bool { return !Opens(wanted.Allowed, model) })
	}
	if len(names) == 0 {
		return nil, fault.New(http.StatusForbidden, "the key %s does not open %s", wanted.For, plain.Cut(name, 200)).Fix("see GET /v1/models")
	}
	return names, nil
}

// Choose returns one of the candidates once it can be used. Left to itself, Lemonade would download a missing one
// unseen, while its caller held the slot. An external server may take names that it does not list.
func (m *Manager) Choose(ctx context.Context, name string, wanted Wanted) (choice Choice, err error) {
	choice.Remote, name, err = m.RemoteOf(name)
	switch {
	case err != nil:
		return choice, err
	case choice.Remote != nil:
		choice.Model, err = choice.Remote.prepare(ctx, name, wanted)
		return choice, err
	}
	err = m.WithServer(ctx, func(server *Server) (err error) {
		if wanted.Hurried && server.External {
			ctx, cancel := context.WithTimeout(ctx, connectLimit)
			defer cancel()
			if err := server.Connect(ctx); err != nil {
				return fault.New(http.StatusBadGateway, "%s", err.Error()) // and no longer one to try again
			}
		}
		choice.Model, err = m.makeUsable(ctx, server, name, wanted)
		return err
	})
	if _, unreadable := m.Prefs(); unreadable != nil && fault.Status(err) == http.StatusNotFound {
		return choice, unreadable // an alias or the default might have served it
	}
	return choice, err
}

// Prepare is Candidates and Choose for a caller that will ask later. An alias of several models stays as it is, for each request to choose.
func (m *Manager) Prepare(ctx context.Context, wanted Wanted) (modelserver.Model, error) {
	names, err := m.Candidates(ctx, wanted)
	if err != nil || len(names) > 1 {
		return modelserver.Model{ID: wanted.Name}, err
	}
	choice, err := m.Choose(ctx, names[0], wanted)
	choice.ID = choice.Name()
	return choice.Model, err
}

// fallBack returns the name that was asked for, or the one that serves in its place.
func (m *Manager) fallBack(ctx context.Context, wanted Wanted, prefs Prefs) (name string, err error) {
	hasDefault := wanted.Fallback == PortDefault && prefs.Default != ""
	switch {
	case hasDefault && (wanted.Name == "" || (prefs.Resolve(wanted.Name) == wanted.Name && m.lacks(ctx, wanted))):
		return prefs.Default, nil
	case wanted.Name != "":
		return wanted.Name, nil
	case wanted.Fallback != ChatModel:
		return "", ErrNoName
	}
	err = m.WithServer(ctx, func(server *Server) (err error) {
		name, err = m.chatModel(ctx, server)
		return err
	})
	return name, err
}

// lacks is true only if a name is known to be no model's, since the default may be on another machine.
func (m *Manager) lacks(ctx context.Context, wanted Wanted) bool {
	if remote, _, err := m.RemoteOf(wanted.Name); remote != nil || err != nil {
		return false
	}
	if wanted.NoWake {
		return m.Lists.models() != nil && !m.mainHas(wanted.Name)
	}
	server, err := m.awaitServer(ctx)
	if err != nil {
		return !m.usesExternal() && len(lemonade.Installed(m.Paths)) == 0 // so it has no models at all
	}
	if _, found := server.find(ctx, wanted.Name); found || server.listed.Load() == nil {
		return false
	}
	return server.External || !m.isUnplugged(ctx, server.Endpoint, wanted.Name)
}

// chatModel never returns one that Lemonade would have to download.
func (m *Manager) chatModel(ctx context.Context, server *Server) (string, error) {
	config, err := settings.LoadConfig(m.Paths.Config)
	if err != nil || (server.External && config.ChatModel() != "") {
		return config.ChatModel(), err
	}
	if saved, found := modelserver.Find(server.lastList(), config.ChatModel()); found {
		return saved.ID, nil
	}
	models, err := server.Models(ctx)
	if err != nil {
		return "", explainSilence(server.Endpoint, err)
	}
	chosen := modelserver.ChatModel(config.ChatModel(), server.WithoutRefusers(ctx, models))
	if _, found := modelserver.Find(models, chosen); !found && !server.External {
		models = m.onDrives(ctx, server.Endpoint)
		chosen = modelserver.ChatModel(chosen, models)
	}
	if chosen == "" {
		return "", fault.New(http.StatusConflict, "the model server has no chat model").Fix("run `gaiad init` to download one")
	}
	if _, found := modelserver.Find(models, chosen); !found {
		return "", fault.New(http.StatusConflict, "the model %s is not downloaded", chosen).
			Fix("download it, or choose another with `gaiad models default`")
	}
	return chosen, nil
}

func (m *Manager) makeUsable(ctx context.Context, server *Server, name string, wanted Wanted) (modelserver.Model, error) {
	if listed, found := server.find(ctx, name); found {
		if err := m.checkAllowed(wanted, listed, server.lastList()); err != nil {
			return listed, err
		}
		return listed, m.checkFiles(server.Endpoint, listed)
	}
	if err := m.checkUnlisted(ctx, server, name, wanted); err != nil {
		return modelserver.Model{}, err
	}
	if server.External || wanted.NoDownload || server.listed.Load() == nil {
		return modelserver.Model{ID: name}, nil
	}
	release := m.Leases.Hold(wanted.For)
	defer release()
	_, model, err := m.lookUp(ctx, name)
	switch {
	case model.Missing != "":
		return modelserver.Model{}, errMissing(model.ID, model.Missing)
	case err != nil, model.Downloaded, model.Recipe == "cloud":
		return modelserver.Model{ID: model.ID, Recipe: model.Recipe}, err
	case !model.OnDemand:
		if _, err := settings.Load(m.Paths.Settings()); err != nil { // the reason, then
			return modelserver.Model{}, err
		}
		return modelserver.Model{}, fault.New(http.StatusConflict, "%s is not downloaded, and download_on_demand is off", model.ID).
			Fix("run `gaiad models pull %s`", model.ID)
	}
	_, err = m.Pull(ctx, client.PullRequest{Model: model.ID, For: wanted.For}, func(client.Progress) {})
	return modelserver.Model{ID: model.ID, Recipe: model.Recipe}, err
}

func (m *Manager) downloadsOnDemand() bool {
	saved, err := settings.Load(m.Paths.Settings())
	return err == nil && saved.DownloadOnDemand
}

// explainSilence adds the remedy for a server that gave no answer.
func explainSilence(server modelserver.Endpoint, err error) error {
	if !errors.Is(err, modelserver.ErrUnreachable) {
		return err
	}
	return fault.New(http.StatusBadGateway, "%w", err).Fix("%s", (&Server{Endpoint: server}).RemedyForSilence())
}

// RemedyForSilence is what to do about a server that gives no answer.
func (s *Server) RemedyForSilence() string {
	switch {
	case s.Name != "":
		return remedy.ForAddedServer
	case s.External:
		return remedy.ForExternalServer
	}
	return "see `gaiad lemonade status`"
}
