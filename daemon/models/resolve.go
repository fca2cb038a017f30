package models

import (
	"context"
	"errors"
	"net/http"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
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
}

// Prepare returns the model that is wanted, under the server's own spelling, once it can be used. Left to itself, Lemonade
// would download a missing one unseen, while its caller held the slot. An external server may take names that it does not list.
func (m *Manager) Prepare(ctx context.Context, wanted Wanted) (model modelserver.Model, err error) {
	prefs, unreadable := m.Prefs()
	err = m.WithServer(ctx, func(server *Server) (err error) {
		name := prefs.Resolve(wanted.Name)
		if name == wanted.Name { // no alias
			name, err = m.fallBack(ctx, server, wanted, prefs)
		}
		if err == nil {
			model, err = m.makeUsable(ctx, server, name, wanted)
		}
		return err
	})
	if unreadable != nil && (errors.Is(err, ErrNoName) || fault.Status(err) == http.StatusNotFound) {
		return model, unreadable // an alias or the default might have served it
	}
	return model, err
}

func (m *Manager) fallBack(ctx context.Context, server *Server, wanted Wanted, prefs Prefs) (string, error) {
	switch {
	case wanted.Fallback == PortDefault && prefs.Default != "" && (wanted.Name == "" || server.lacks(ctx, wanted.Name)):
		return prefs.Resolve(prefs.Default), nil
	case wanted.Name != "":
		return wanted.Name, nil
	case wanted.Fallback == ChatModel:
		return m.chatModel(ctx, server)
	}
	return "", ErrNoName
}

// lacks is false if the server gave no list.
func (s *Server) lacks(ctx context.Context, name string) bool {
	_, found := s.find(ctx, name)
	return !found && s.listed.Load() != nil
}

// chatModel never returns one that Lemonade would have to download.
func (m *Manager) chatModel(ctx context.Context, server *Server) (string, error) {
	config, err := settings.LoadConfig(m.Paths.Config)
	if err != nil || (server.External && config.ChatModel() != "") {
		return config.ChatModel(), err
	}
	models, err := server.Models(ctx)
	if err != nil {
		return "", explainSilence(server.Endpoint, err)
	}
	chosen := modelserver.ChatModel(config.ChatModel(), server.WithoutRefusers(ctx, models))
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
		return listed, m.checkAllowed(wanted, listed, server.lastList())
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
	return fault.New(http.StatusBadGateway, "%w", err).Fix("%s", RemedyForSilence(server))
}

// RemedyForSilence is what to do about a server that gives no answer.
func RemedyForSilence(server modelserver.Endpoint) string {
	if server.External {
		return "start it, correct LEMONADE_BASE_URL or lemonade_base_url, or run `gaiad init --gaia-lemonade` to use GAIA's own"
	}
	return "see `gaiad lemonade status`"
}
