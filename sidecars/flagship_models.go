package sidecars

import (
	"cmp"

	"gaiad/internal/hardware"
	"gaiad/internal/home"
	"gaiad/internal/settings"
	"gaiad/internal/version"
	"gaiad/sidecars/internal/installed"
)

// FlagshipModels are those that the installed flagship uses when a query names none. One that is not certain is empty.
type FlagshipModels struct {
	Chat     string
	Embedder string // only if it is not the one that GAIA's profiles download
}

// ModelsOfFlagship needs no daemon, and does not start the agent.
func ModelsOfFlagship(paths home.Paths) FlagshipModels {
	c, err := openCatalogue(paths)
	if err != nil {
		return FlagshipModels{}
	}
	spec, err := c.find(installed.Flagship)
	if err != nil || spec.command != nil {
		return FlagshipModels{}
	}
	binary, err := c.findBinary(spec)
	if err != nil {
		return FlagshipModels{}
	}
	if version.Valid(binary.Version) && version.Compare(binary.Version, "0.1.1") <= 0 { // these read no settings
		return FlagshipModels{Chat: hardware.GemmaID, Embedder: "nomic-embed-text-v2-moe-GGUF"}
	}
	choices, err := settings.LoadChoices(paths.Config)
	chat := cmp.Or(choices.DefaultModel, hardware.GemmaID)
	if err != nil || cmp.Or(choices.LastModel, chat) != chat || cmp.Or(choices.LastProvider, "lemonade") != "lemonade" {
		return FlagshipModels{}
	}
	return FlagshipModels{Chat: chat}
}
