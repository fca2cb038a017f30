package setup

import (
	"context"

	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/lemonade/setup/gpumemory"
)

// Inspection is what a running server has and lacks for a home.
type Inspection struct {
	Chat        string   // the model that would answer a question; empty if there is none
	ChatKnown   bool     // the server's catalog has it
	ChatReady   bool     // it needs no download
	NotLemonade bool     // the server is no Lemonade, so nothing can be downloaded to it
	Models      []string // the saved profile's other models that are not downloaded
	Backends    []string // those that the first load would download
	NoBackend   error    // why a model of the profile cannot run on the machine
	GPUAdvice   error    // a setting that would allow a larger model, with the steps as its remedy
}

// Inspect asks a server for its models and backends. Unlike Check it starts nothing, and does not count as use.
func Inspect(ctx context.Context, server modelserver.Endpoint, choices settings.Choices) (Inspection, error) {
	s, err := TakeSurvey(ctx, server, choices)
	if err != nil {
		return Inspection{}, err
	}
	found := Inspection{Chat: modelserver.ChatModel(choices.ChatModel(), s.Catalog), NotLemonade: s.NotLemonade}
	chat := s.Model(found.Chat)
	found.ChatKnown, found.ChatReady = chat.Obtainable(), chat.Downloaded || chat.Recipe == "cloud"
	if s.NotLemonade {
		return found, nil
	}
	profile, _ := FindProfile(choices.Profile) // one that only a later GAIA knows needs nothing that we know of
	plan := s.Plan(Request{Profile: profile})
	found.Backends, found.NoBackend = plan.Backends, plan.HardRefusal()
	for _, m := range plan.Missing() {
		if m.ID != chat.ID {
			found.Models = append(found.Models, m.ID)
		}
	}
	if advice := gpumemory.Advise(s.Machine); advice != nil {
		found.GPUAdvice = advice
	}
	return found, nil
}
