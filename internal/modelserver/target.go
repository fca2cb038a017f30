// Package modelserver finds the model server that a home uses, and chats with it.
// It serves GAIA's own Lemonade and any other OpenAI-compatible server alike.
package modelserver

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/keyring"
	"gaiad/internal/proc"
	"gaiad/internal/settings"
	"gaiad/internal/textfile"
)

// Where the choice of server comes from.
const (
	SourceGAIA   = "gaia"
	SourceEnv    = "env"
	SourceConfig = "config"
	SourceSystem = "system" // only from InUse
)

// Target is the choice between GAIA's own Lemonade and an external server.
type Target struct {
	Source  string
	BaseURL string // empty for GAIA's own
	Config  settings.Config
}

// External reports whether the server is someone else's, and so never started, unloaded or stopped.
func (t Target) External() bool { return t.Source != SourceGAIA }

// Choose applies this process's environment and the home's config.json, in that order.
func Choose(paths home.Paths) (Target, error) {
	config, err := settings.LoadConfig(paths.Config)
	if err != nil {
		return Target{}, err
	}
	if raw := strings.TrimSpace(os.Getenv("LEMONADE_BASE_URL")); raw != "" && os.Getenv("GAIA_LEMONADE_EMBEDDED") != "1" {
		base, err := NormalizeURL(raw)
		if err != nil {
			return Target{}, fault.Errorf("LEMONADE_BASE_URL %w", err).Fix("correct or unset it, then run `gaiad restart`")
		}
		if ignored, _ := NormalizeURL(config.LemonadeEnvURLIgnored); base != ignored {
			return Target{Source: SourceEnv, BaseURL: base, Config: config}, nil
		}
	}
	if config.LemonadeMode != "external" {
		return Target{Source: SourceGAIA, Config: config}, nil
	}
	base, err := NormalizeURL(config.LemonadeBaseURL)
	if err != nil {
		return Target{}, fault.Errorf("%s: lemonade_base_url %w", paths.Config, err).Fix("run `gaiad config set lemonade_base_url URL`")
	}
	return Target{Source: SourceConfig, BaseURL: base, Config: config}, nil
}

// InUse is Choose, except that a home with no Lemonade of its own gets the machine's, if that answers.
// GAIA's clients turn to it in the same case.
func InUse(ctx context.Context, paths home.Paths) (Target, error) {
	target, err := Choose(paths)
	if err != nil || target.External() || hasOwn(paths) {
		return target, err
	}
	if system := systemLemonade(); system.Probe(ctx) == nil {
		target.Source, target.BaseURL = SourceSystem, system.BaseURL
	}
	return target, nil
}

func hasOwn(paths home.Paths) bool {
	if len(Installed(paths)) > 0 {
		return true
	}
	_, stopped := Own(paths)
	return stopped == nil
}

// NormalizeURL writes a server's address as GAIA does. Its errors follow the name of the setting.
func NormalizeURL(raw string) (string, error) { return settings.NormalizeURL(raw) }

// StoredKey returns the key that was saved with an external server, or "" if there is none.
// A server that the environment names never gets it.
func (t Target) StoredKey(ctx context.Context, paths home.Paths) (string, error) {
	if t.Source != SourceConfig || !t.Config.LemonadeAPIKeyStored {
		return "", nil
	}
	key, err := keyring.For(paths).Get(ctx, keyring.ServerKey)
	if err != nil {
		return "", fault.Errorf("cannot read the stored key of %s: %w", t.BaseURL, err).
			Fix("store it again with `gaiad init --lemonade-url URL --api-key-stdin`, or run `gaiad config set lemonade_api_key_stored false` and use LEMONADE_API_KEY")
	}
	return key, nil
}

// EnvKey is LEMONADE_API_KEY, unless that came from the env file of GAIA's own Lemonade.
func EnvKey() string {
	if os.Getenv("GAIA_LEMONADE_EMBEDDED") == "1" {
		return ""
	}
	return os.Getenv("LEMONADE_API_KEY")
}

// ErrStopped means that GAIA's own Lemonade is the server in use, and is not running.
var ErrStopped = errors.New("GAIA's Lemonade is not running")

// Locate returns the address and key of the server in use, or ErrStopped.
func Locate(paths home.Paths) (Endpoint, error) {
	target, err := InUse(context.Background(), paths) // the probe bounds its own wait
	if err != nil {
		return Endpoint{}, err
	}
	return target.Locate(paths)
}

// Locate returns the target's address and key, or ErrStopped.
func (t Target) Locate(paths home.Paths) (Endpoint, error) {
	switch t.Source {
	case SourceGAIA:
		return Own(paths)
	case SourceSystem:
		return systemLemonade(), nil
	}
	key, err := t.StoredKey(context.Background(), paths) // the store bounds its own waits
	if err != nil {
		return Endpoint{}, err
	}
	return Endpoint{BaseURL: t.BaseURL, Key: cmp.Or(key, EnvKey()), External: true}, nil
}

// State is the part of Lemonade's state.json that a client needs.
type State struct {
	PID    int    `json:"pid"`
	Port   int    `json:"port"`
	APIKey string `json:"api_key"`
}

// StatePath is where the running server is recorded.
func StatePath(paths home.Paths) string { return filepath.Join(paths.Lemonade, "state.json") }

// Complete reports whether the record has what GAIA requires of it.
func (s State) Complete() bool { return s.PID > 0 && s.Port > 0 && s.APIKey != "" }

// Endpoint is the recorded server's address and key.
func (s State) Endpoint() Endpoint {
	return Endpoint{BaseURL: "http://127.0.0.1:" + strconv.Itoa(s.Port) + "/api/v1", Key: s.APIKey}
}

// Own returns the address and key of GAIA's own Lemonade, whichever server is in use, or ErrStopped.
func Own(paths home.Paths) (Endpoint, error) {
	var state State
	if textfile.ReadJSON(StatePath(paths), &state) != nil || !state.Complete() {
		return Endpoint{}, ErrStopped
	}
	if _, err := proc.Find(state.PID); errors.Is(err, proc.ErrGone) {
		return Endpoint{}, ErrStopped
	}
	return state.Endpoint(), nil
}
