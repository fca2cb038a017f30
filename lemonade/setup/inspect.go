package setup

import (
	"context"

	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
)

// Inspection is what a running server has and lacks for a home.
type Inspection struct {
	Chat      string   // the model that would answer a question; empty if there is none
	ChatKnown bool     // the server's catalogue has it
	ChatReady bool     // it needs no download
	Foreign   bool     // the server is no Lemonade, so nothing can be downloaded to it
	Models    []string // the saved profile's other models that are not downloaded
	Backends  []string // those that the first load would download
	NoBackend error    // why no backend suits the machine
}

// Inspect asks a server for its models and backends. Unlike Check it starts nothing, and does not count as use.
func Inspect(ctx context.Context, server modelserver.Endpoint, choices settings.Choices) (Inspection, error) {
	s, err := takeSurvey(ctx, server, choices)
	if err != nil {
		return Inspection{}, err
	}
	found := Inspection{Chat: modelserver.ChatModel(choices.Config, s.catalogue), Foreign: s.foreign}
	chat, known := s.look(model{id: found.Chat})
	found.ChatKnown, found.ChatReady = known, chat.downloaded || chat.recipe == "cloud"
	if s.foreign {
		return found, nil
	}
	profile, _ := findProfile(choices.Profile) // one that only a later GAIA knows needs nothing that we know of
	p, err := s.plan(profile, "")
	found.Backends, found.NoBackend = p.backends, err
	missing, _ := p.missing()
	for _, m := range missing {
		if m.id != p.newDefault && m.id != found.Chat {
			found.Models = append(found.Models, m.id)
		}
	}
	return found, nil
}
