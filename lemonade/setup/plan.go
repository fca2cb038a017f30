package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/settings"
)

// survey is all that a plan is made from.
type survey struct {
	machine   machine
	catalogue []modelserver.Model
	choices   settings.Choices
	external  bool
	foreign   bool // the server speaks OpenAI's API but is no Lemonade, so it has what it has
}

// plan is what a profile needs on one server.
type plan struct {
	models     []model  // the chat model that will be used comes last
	backends   []string // those to install
	skipped    []string
	newDefault string // the default_model to save once it works
	warnings   []string
}

func takeSurvey(ctx context.Context, server modelserver.Endpoint, choices settings.Choices) (survey, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute) // the list waits for any unload
	defer cancel()
	found := survey{choices: choices, external: server.External}
	catalogue, err := server.Catalogue(ctx)
	if err != nil {
		return found, explainServer(server, err)
	}
	found.catalogue = catalogue
	err = server.Call(ctx, http.MethodGet, "/system-info", nil, &found.machine)
	if refusal, ok := errors.AsType[*modelserver.Error](err); ok && refusal.Status == http.StatusNotFound && server.External {
		found.foreign, err = true, nil
	}
	return found, explainServer(server, err)
}

func explainServer(server modelserver.Endpoint, err error) error {
	refusal, _ := errors.AsType[*modelserver.Error](err)
	switch {
	case err == nil:
		return nil
	case !server.External:
		return fmt.Errorf("%w; see `gaiad lemonade status`", err)
	case refusal != nil && refusal.Status == http.StatusUnauthorized:
		return fmt.Errorf("the server at %s wants a key (%w); give it with `gaiad init --lemonade-url URL --api-key-stdin`, or in LEMONADE_API_KEY",
			server.BaseURL, err)
	}
	return fmt.Errorf("%w; check that %s is the server's address and that it is running, or use GAIA's own with `gaiad init --gaia-lemonade`",
		err, server.BaseURL)
}

// look fills in what the catalogue knows of a model.
func (s survey) look(m model) (found model, known bool) {
	entry, known := modelserver.Find(s.catalogue, m.id)
	if !known {
		return m, false
	}
	m.downloaded = entry.IsDownloaded()
	if entry.Bytes() > 0 {
		m.bytes = entry.Bytes()
	}
	if entry.Recipe != "" {
		m.recipe = entry.Recipe
	}
	return m, true
}

// plan decides what the profile needs. chatModel, unless it is empty, stands for the default_model setting.
func (s survey) plan(profile profile, chatModel string) (p plan, err error) {
	if s.foreign {
		return s.foreignPlan(chatModel)
	}
	for _, wanted := range profile.models {
		s.include(&p, wanted)
	}
	slices.SortStableFunc(p.models, func(a, b model) int { return chatLast(a) - chatLast(b) })
	if chatModel == "" && profile.grows {
		chatModel = s.choices.DefaultModel
	}
	chosen, known := s.look(model{id: chatModel, job: jobChat})
	switch {
	case chatModel == "" && profile.grows:
		s.grow(&p)
	case chatModel == "", chosen.recipe == "cloud":
	case known:
		s.include(&p, chosen)
	default:
		p.warnings = append(p.warnings, fmt.Sprintf("the server does not know the chat model %s; see `gaiad config get default_model`", chatModel))
	}
	if !s.external {
		p.backends, err = s.backends(p.models)
	}
	return p, err
}

func chatLast(m model) int {
	if m.job == jobChat {
		return 1
	}
	return 0
}

// include adds a model at the end, unless the user skips it.
func (s survey) include(p *plan, wanted model) {
	if slices.ContainsFunc(s.choices.SkippedModels, modelserver.Model{ID: wanted.id}.Is) {
		p.skipped = append(p.skipped, wanted.id)
		return
	}
	wanted, _ = s.look(wanted)
	p.models = append(slices.DeleteFunc(p.models, func(m model) bool { return m.id == wanted.id }), wanted)
}

// grow adds the larger chat model, if the machine has the memory and the disk for it.
func (s survey) grow(p *plan) {
	if _, known := s.look(qwen); !known || s.machine.graphicsMemoryGB() < qwenMemoryGB || s.choices.DefaultDevice != "gpu" {
		return
	}
	grown := *p
	grown.models = slices.Clone(p.models)
	if s.include(&grown, qwen); len(grown.models) > len(p.models) {
		grown.newDefault = qwen.id
	}
	if s.checkDisk(grown) != nil {
		p.warnings = append(p.warnings, "this machine could run "+qwen.id+", but has no room for it on disk")
		return
	}
	*p = grown
}

func (s survey) foreignPlan(chatModel string) (plan, error) {
	id := cmp.Or(chatModel, modelserver.ChatModel(s.choices.Config, s.catalogue))
	if id == "" {
		return plan{}, errors.New("the server lists no chat model, and is no Lemonade that gaiad could download one to; add one there")
	}
	return plan{models: []model{{id: id, job: jobChat, downloaded: true}}}, nil
}

func (s survey) backends(models []model) (specs []string, err error) {
	for _, m := range models {
		spec, err := s.machine.backendFor(m.recipe, s.choices.DefaultDevice)
		if err != nil {
			return nil, err
		}
		if spec != "" && !slices.Contains(specs, spec) {
			specs = append(specs, spec)
		}
	}
	return specs, nil
}

// missing lists the models still to download, and their size as far as it is known.
func (p plan) missing() (models []model, bytes int64) {
	for _, m := range p.models {
		if !m.downloaded {
			models, bytes = append(models, m), bytes+m.bytes
		}
	}
	return models, bytes
}

func (s survey) checkDisk(p plan) error {
	_, needed := p.missing()
	if free := s.machine.Storage.Free; free != nil && *free < needed {
		return fmt.Errorf("not enough disk space in %s: the models need %s and %s is free; free some, or try --profile minimal; "+
			"if an earlier run fetched most of it, add --allow-low-disk", s.machine.Storage.Path, plain.Bytes(needed), plain.Bytes(*free))
	}
	return nil
}
