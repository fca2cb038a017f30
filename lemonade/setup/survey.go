package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/hardware"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/lemonade"
)

// Survey is all that a plan is made from. Without Reachable, only Choices and Server are known.
type Survey struct {
	Choices     settings.Choices
	Server      modelserver.Endpoint
	Reachable   bool
	NotLemonade bool // the server speaks OpenAI's API but is no Lemonade, so it has what it has
	Machine     hardware.Machine
	Catalog     []modelserver.Model
	Health      modelserver.Health
	LockLimit   int64 // the bytes that GAIA's own Lemonade may lock; 0 for no known limit
}

// TakeSurvey asks a server what it has, and what it runs on.
func TakeSurvey(ctx context.Context, server modelserver.Endpoint, choices settings.Choices) (Survey, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute) // the list waits for any unload
	defer cancel()
	s := Survey{Choices: choices, Server: server}
	var err error
	s.Catalog, err = server.Catalog(ctx)
	if err != nil {
		return s, explainServer(server, err)
	}
	s.Reachable = true
	s.Machine, err = server.Machine(ctx)
	if server.External && (modelserver.RefusalStatus(err) == http.StatusNotFound || (err == nil && s.Machine.Recipes == nil)) {
		s.NotLemonade, s.Machine = true, hardware.Machine{}
		return s, nil
	}
	if err == nil {
		s.Health, err = server.Health(ctx)
	}
	return s, explainServer(server, err)
}

func explainServer(server modelserver.Endpoint, err error) error {
	unavailable := fault.New(http.StatusServiceUnavailable, "%w", err)
	switch {
	case err == nil:
		return nil
	case !server.External:
		return unavailable.Fix("see `gaiad lemonade status`")
	case modelserver.RefusalStatus(err) == http.StatusUnauthorized:
		unavailable.Cause = fmt.Errorf("the server at %s wants a key (%w)", server.BaseURL, err)
		return unavailable.Fix("give it with `gaiad init --lemonade-url URL --api-key-stdin`, or in LEMONADE_API_KEY")
	}
	return unavailable.Fix("check that %s is the server's address and that it is running, or use GAIA's own with `gaiad init --gaia-lemonade`",
		server.BaseURL)
}

// IsDown reports whether err says that no server answered at all.
func IsDown(err error) bool {
	return errors.Is(err, modelserver.ErrUnreachable) || errors.Is(err, lemonade.ErrStopped)
}

// Model is what GAIA and the server together know of one.
type Model struct {
	modelid.Model
	Job          Job
	Recipe       string
	Listed       bool // in the server's catalog
	Downloaded   bool
	Bytes        int64 // 0 if unknown
	PartialBytes int64 // left by a download that broke off
}

// Obtainable reports whether the server has the model, or can be told where it is.
func (m Model) Obtainable() bool { return m.Listed || m.Checkpoint != "" }

// PendingBytes is how much is still to fetch, as far as that is known.
func (m Model) PendingBytes() int64 {
	if m.Downloaded {
		return 0
	}
	return max(m.Bytes-m.PartialBytes, 0)
}

// Model looks an id up.
func (s Survey) Model(id string) Model {
	known, _ := modelid.Known(id)
	m := Model{Model: known, Job: client.JobChat, Recipe: "llamacpp", Bytes: int64(known.SizeGB*1e9 + 0.5)}
	if extra, found := findExtra(id); found {
		m.ID, m.Job, m.Recipe, m.Vision = extra.id, extra.job, extra.recipe, extra.job == client.JobVision
	}
	switch {
	case m.ID == embedder:
		m.Job = client.JobEmbedding
	case m.OnNPU():
		m.Recipe = "flm"
	}
	checkpoint := m.Checkpoint
	if entry, found := modelserver.Find(s.Catalog, id); found {
		m.Listed, m.Downloaded, checkpoint = true, entry.IsDownloaded(), entry.Checkpoint
		m.Bytes, m.Recipe = cmp.Or(entry.Bytes(), m.Bytes), cmp.Or(entry.Recipe, m.Recipe)
		m.Vision = m.Vision || slices.Contains(entry.Labels, "vision")
		if modelid.Bare(entry.ID) != modelid.Bare(m.ID) {
			m.ID = entry.ID
		}
	}
	m.SizeGB = cmp.Or(m.SizeGB, float64(m.Bytes)/1e9)
	if !m.Downloaded && s.Machine.Host != nil {
		m.PartialBytes = partialBytes(s.Machine.Storage.Path, checkpoint)
	}
	return m
}

// Skips reports whether the user has left a model out.
func (s Survey) Skips(id string) bool {
	return slices.ContainsFunc(s.Choices.SkippedModels, func(skipped string) bool { return modelid.Same(skipped, id) })
}

// ChatsInCloud reports whether GAIA's apps last chose a cloud model.
func (s Survey) ChatsInCloud() bool {
	return slices.Contains([]string{"fireworks", "amd"}, s.Choices.LastProvider) || s.Model(s.Choices.ChatModel()).Recipe == "cloud"
}
