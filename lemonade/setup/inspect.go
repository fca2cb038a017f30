package setup

import (
	"context"

	"gaiad/internal/gpumemory"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/internal/setupplan"
)

// Inspection is what a running server has and lacks for a home.
type Inspection struct {
	Chat      string   // the model that would answer a question; empty if there is none
	ChatKnown bool     // the server's catalogue has it
	ChatReady bool     // it needs no download
	Foreign   bool     // the server is no Lemonade, so nothing can be downloaded to it
	Models    []string // the saved profile's other models that are not downloaded
	Backends  []string // those that the first load would download
	NoBackend error    // why a model of the profile cannot run on the machine
	GPUAdvice error    // a setting that would allow a larger model, with the steps as its remedy
}

// Inspect asks a server for its models and backends. Unlike Check it starts nothing, and does not count as use.
func Inspect(ctx context.Context, server modelserver.Endpoint, choices settings.Choices) (Inspection, error) {
	s, err := setupplan.TakeSurvey(ctx, server, choices)
	if err != nil {
		return Inspection{}, err
	}
	found := Inspection{Chat: modelserver.ChatModel(choices.Config, s.Catalogue), Foreign: s.Foreign}
	chat := s.Model(found.Chat)
	found.ChatKnown, found.ChatReady = chat.Obtainable(), chat.Downloaded || chat.Recipe == "cloud"
	if s.Foreign {
		return found, nil
	}
	profile, _ := setupplan.FindProfile(choices.Profile) // one that only a later GAIA knows needs nothing that we know of
	plan := s.Plan(setupplan.Request{Profile: profile})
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
