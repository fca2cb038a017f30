package settings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"

	"gaiad/internal/home"
	"gaiad/internal/textfile"
)

// Config is the part of GAIA's config.json that the daemon acts on. A null reads as the default.
// The tags' rules bind what gaiad writes. A later GAIA may write more, so reading checks less.
type Config struct {
	LemonadeMode          ServerMode `json:"lemonade_mode" choices:"gaia external" help:"gaia for GAIA's own Lemonade, which unset also means, or external"`
	LemonadeBaseURL       string     `json:"lemonade_base_url" form:"url" help:"the external server's address"`
	LemonadeAPIKeyStored  bool       `json:"lemonade_api_key_stored" help:"that server's key is in the credential store"`
	LemonadeEnvURLIgnored string     `json:"lemonade_env_url_ignored" form:"url" help:"a value of LEMONADE_BASE_URL to disregard"`
	IdleTimeoutMinutes    int        `json:"lemonade_idle_timeout_minutes" default:"15" min:"0" max:"525600" help:"stop an unused Lemonade after this long; 0 is never"`
	DefaultDevice         string     `json:"default_device" default:"gpu" choices:"cpu gpu npu" help:"where models run"`
	DefaultModel          string     `json:"default_model" help:"the chat model to use when none is named"`
	LastModel             string     `json:"last_model" help:"the model last chosen in GAIA's apps"`
}

// Choices is Config with the keys that only commands read, so that none of those can stop the daemon.
type Choices struct {
	Config
	LastProvider    string   `json:"last_provider" help:"the provider last chosen in GAIA's apps"`
	SkippedModels   []string `json:"skipped_models" help:"models that init leaves out"`
	VisionModel     string   `json:"vision_model" help:"the model that GAIA's apps read images with"`
	LlamaCppBackend string   `json:"llamacpp_backend" help:"the backend for chat models, as in vulkan or rocm; unset leaves the choice to Lemonade"`
	Profile         string   `json:"profile" default:"chat" help:"the profile that init last set up"`
	FlagshipAgent   string   `json:"flagship_agent" help:"the program that runs as the agent gaia: gaiapy, which unset also means, or gaiacpp"`
}

// Policy is GAIA's policy.json.
type Policy struct {
	Network string `json:"network_policy" default:"cloud_allowed" choices:"cloud_allowed local_ai_only" help:"local_ai_only refuses cloud models"`
}

// LocalOnly reports whether cloud models are forbidden.
func (p Policy) LocalOnly() bool { return p.Network == "local_ai_only" }

// LoadConfig reads config.json.
func LoadConfig(path string) (Config, error) { return load(path, parseConfig) }

// LoadChoices reads all that gaiad knows of config.json.
func LoadChoices(path string) (Choices, error) { return load(path, parseChoices) }

// LoadFlagship reads flagship_agent alone, so that a fault in another key does not keep the agent from starting.
func LoadFlagship(path string) (string, error) {
	type flagship struct {
		Program string `json:"flagship_agent"`
	}
	saved, err := load(path, parseObject[flagship])
	return saved.Program, err
}

// LoadContextSizes reads context_sizes alone: the tokens that the user chose for each model in GAIA's Settings.
// What is not a whole number is left out.
func LoadContextSizes(path string) map[string]int {
	var config struct {
		Sizes map[string]json.RawMessage `json:"context_sizes"`
	}
	_ = textfile.ReadJSON(path, &config) // LoadConfig reports a fault in the file
	sizes := map[string]int{}
	for model, text := range config.Sizes {
		if tokens, err := strconv.Atoi(string(text)); err == nil {
			sizes[model] = tokens
		}
	}
	return sizes
}

// LoadPolicy reads the policy.json beside config.json.
func LoadPolicy(paths home.Paths) (Policy, error) { return load(PolicyPath(paths), parsePolicy) }

// PolicyPath is where policy.json is.
func PolicyPath(paths home.Paths) string {
	return filepath.Join(filepath.Dir(paths.Config), "policy.json")
}

func parseConfig(path string, text []byte) (Config, error) {
	config, err := parseObject[Config](path, text)
	switch {
	case err != nil:
		return config, err
	case config.LemonadeMode != "" && config.LemonadeMode != ModeGAIA && config.LemonadeMode != ModeExternal:
		err = fmt.Errorf(`%s: lemonade_mode must be "gaia" or "external", found %q`, path, config.LemonadeMode)
	case config.IdleTimeoutMinutes < 0:
		err = fmt.Errorf("%s: lemonade_idle_timeout_minutes must be 0 (never) or more, found %d", path, config.IdleTimeoutMinutes)
	}
	return config, err
}

func parseChoices(path string, text []byte) (Choices, error) {
	if _, err := parseConfig(path, text); err != nil {
		return Choices{}, err
	}
	return parseObject[Choices](path, text)
}

func parsePolicy(path string, text []byte) (Policy, error) {
	policy, err := parseObject[Policy](path, text)
	if err != nil {
		return policy, err
	}
	return policy, checkAll(path, policy)
}

func parseObject[T any](path string, text []byte) (T, error) {
	value := withDefaults[T]()
	if text == nil {
		return value, nil
	}
	err := textfile.ParseJSON(path, text, &value)
	if err == nil && !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		err = fmt.Errorf("%s: the file must hold a JSON object", path)
	}
	return value, err
}

// ChatModel is the one that config.json names, in GAIA's order, or "".
func (c Config) ChatModel() string { return cmp.Or(c.LastModel, c.DefaultModel) }

// DefaultModelChanges make a model the default. GAIA's apps save a last_model, which would outrank it.
func DefaultModelChanges(model string) Changes {
	if model == "" {
		return Changes{"default_model": nil, "last_model": nil}
	}
	return Changes{"default_model": model, "last_model": nil}
}

// ServerMode is the value of lemonade_mode. Unset, it means GAIA's own Lemonade.
type ServerMode string

// The modes.
const (
	ModeGAIA     ServerMode = "gaia"
	ModeExternal ServerMode = "external"
)
