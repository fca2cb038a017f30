package lemonade

import (
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/settings"
	"gaiad/internal/statefile"
)

// choiceFile repeats the external server that config.json names. GAIA 0.23 rewrites config.json with
// only the keys that it knows, and this tells that loss from a home that never had such a server.
var choiceFile = statefile.File[savedChoice]{Name: "gaiad-external-server.json", Format: 1}

type savedChoice struct {
	Format    int    `json:"format"`
	BaseURL   string `json:"base_url"`
	KeyStored bool   `json:"api_key_stored"`
}

// RecordChoice is called after a deliberate change of server, and when the daemon finds an external one saved.
func RecordChoice(paths home.Paths) error {
	config, err := settings.LoadConfig(paths.Config)
	if err != nil {
		return err
	}
	if config.LemonadeMode != settings.ModeExternal {
		return safefile.Remove(choiceFile.Path(paths))
	}
	choice := savedChoice{choiceFile.Format, config.LemonadeBaseURL, config.LemonadeAPIKeyStored}
	if saved, _ := choiceFile.Load(paths); saved == choice {
		return nil
	}
	if err := paths.MakeHost(); err != nil {
		return err
	}
	return choiceFile.Save(paths, choice)
}

// Forgotten returns the external server that config.json has lost, or "".
func Forgotten(paths home.Paths) (baseURL string, keyStored bool) {
	config, err := settings.LoadConfig(paths.Config)
	if err != nil || config.LemonadeMode != "" || config.LemonadeBaseURL != "" {
		return "", false
	}
	saved, _ := choiceFile.Load(paths)
	return saved.BaseURL, saved.KeyStored
}
