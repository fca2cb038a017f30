package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"

	"gaiad/internal/textfile"
)

// Config is the part of GAIA's config.json that gaiad acts on. A null reads as the default.
type Config struct {
	LemonadeMode          string `json:"lemonade_mode"` // gaia, external, or empty for gaia
	LemonadeBaseURL       string `json:"lemonade_base_url"`
	LemonadeAPIKeyStored  bool   `json:"lemonade_api_key_stored"`
	LemonadeEnvURLIgnored string `json:"lemonade_env_url_ignored"`
	IdleTimeoutMinutes    int    `json:"lemonade_idle_timeout_minutes"`
	DefaultDevice         string `json:"default_device"`
	DefaultModel          string `json:"default_model"`
	LastModel             string `json:"last_model"`
}

// LoadConfig reads config.json.
func LoadConfig(path string) (Config, error) {
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = []byte("{}"), nil
	}
	if err != nil {
		return Config{}, unusable(err)
	}
	return parseConfig(path, text)
}

func parseConfig(path string, text []byte) (Config, error) {
	config := Config{IdleTimeoutMinutes: 15, DefaultDevice: "gpu"}
	if err := textfile.ParseJSON(path, text, &config); err != nil {
		return Config{}, unusable(err)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return Config{}, unusable(fmt.Errorf("%s: the file must hold a JSON object", path))
	}
	if err := config.validate(); err != nil {
		return Config{}, unusable(fmt.Errorf("%s: %w", path, err))
	}
	return config, nil
}

func (c Config) validate() error {
	switch {
	case c.LemonadeMode != "" && c.LemonadeMode != "gaia" && c.LemonadeMode != "external":
		return fmt.Errorf(`lemonade_mode must be "gaia" or "external", found %q`, c.LemonadeMode)
	case c.IdleTimeoutMinutes < 0:
		return fmt.Errorf("lemonade_idle_timeout_minutes must be 0 (never) or more, found %d", c.IdleTimeoutMinutes)
	}
	return nil
}
