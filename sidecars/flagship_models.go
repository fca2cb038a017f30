package sidecars

import (
	"cmp"

	"gaiad/internal/home"
	"gaiad/internal/modelid"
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
	release, found := flagshipRelease(paths)
	if !found {
		return FlagshipModels{}
	}
	if version.Valid(release) && version.Compare(release, "0.1.1") <= 0 { // these read no settings
		return FlagshipModels{Chat: modelid.GemmaID, Embedder: "nomic-embed-text-v2-moe-GGUF"}
	}
	choices, err := settings.LoadChoices(paths.Config)
	chat := cmp.Or(choices.DefaultModel, modelid.GemmaID)
	if err != nil || cmp.Or(choices.LastModel, chat) != chat || cmp.Or(choices.LastProvider, "lemonade") != "lemonade" {
		return FlagshipModels{}
	}
	return FlagshipModels{Chat: chat}
}

// FlagshipVersion is that of the installed flagship, or "".
func FlagshipVersion(paths home.Paths) string {
	release, _ := flagshipRelease(paths)
	return release
}

func flagshipRelease(paths home.Paths) (release string, found bool) {
	c, err := openCatalog(paths)
	if err != nil {
		return "", false
	}
	spec, err := c.find(installed.Flagship)
	if err != nil || spec.command != nil {
		return "", false
	}
	binary, err := c.findBinary(spec)
	return binary.Version, err == nil
}
