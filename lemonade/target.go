package lemonade

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/keyring"
	"gaiad/internal/modelserver"
	"gaiad/internal/proc"
	"gaiad/internal/settings"
	"gaiad/internal/textfile"
)

// Target is the choice between GAIA's own Lemonade and an external server.
type Target struct {
	Source  client.ServerSource
	BaseURL string // empty for GAIA's own
	Config  settings.Config
}

// External reports whether the server is someone else's, and so never started, unloaded or stopped.
func (t Target) External() bool { return t.Source != client.SourceGAIA }

// Choose applies this process's environment and the home's config.json, in that order.
func Choose(paths home.Paths) (Target, error) {
	config, err := settings.LoadConfig(paths.Config)
	if err != nil {
		return Target{}, err
	}
	if raw := strings.TrimSpace(os.Getenv("LEMONADE_BASE_URL")); raw != "" && os.Getenv("GAIA_LEMONADE_EMBEDDED") != "1" {
		base, err := settings.NormalizeURL(raw)
		if err != nil {
			return Target{}, fault.Errorf("LEMONADE_BASE_URL %w", err).Fix("correct or unset it, then run `gaiad restart`")
		}
		if ignored, _ := settings.NormalizeURL(config.LemonadeEnvURLIgnored); base != ignored {
			return Target{Source: client.SourceEnv, BaseURL: base, Config: config}, nil
		}
	}
	if config.LemonadeMode != settings.ModeExternal {
		return Target{Source: client.SourceGAIA, Config: config}, nil
	}
	base, err := settings.NormalizeURL(config.LemonadeBaseURL)
	if err != nil {
		return Target{}, fault.Errorf("%s: lemonade_base_url %w", paths.Config, err).Fix("run `gaiad config set lemonade_base_url URL`")
	}
	return Target{Source: client.SourceConfig, BaseURL: base, Config: config}, nil
}

// InUse is Choose, except that a home with no Lemonade of its own gets the machine's, if that answers.
// GAIA's clients turn to it in the same case.
func InUse(ctx context.Context, paths home.Paths) (Target, error) {
	target, err := Choose(paths)
	if err != nil || target.External() || hasOwn(paths) {
		return target, err
	}
	if system := systemLemonade(); system.Probe(ctx) == nil {
		target.Source, target.BaseURL = client.SourceSystem, system.BaseURL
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

// StoredKey returns the key that was saved with an external server, or "" if there is none.
// A server that the environment names never gets it.
func (t Target) StoredKey(ctx context.Context, paths home.Paths) (string, error) {
	if t.Source != client.SourceConfig || !t.Config.LemonadeAPIKeyStored {
		return "", nil
	}
	key, err := keyring.For(paths).Get(ctx, keyring.ServerKey)
	if err != nil {
		return "", fault.Errorf("cannot read the stored key of %s: %w", t.BaseURL, err).
			Fix("store it again with `gaiad init --lemonade-url URL --api-key-stdin`, " +
				"or run `gaiad config set lemonade_api_key_stored false` and use LEMONADE_API_KEY")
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
func Locate(paths home.Paths) (modelserver.Endpoint, error) {
	target, err := InUse(context.Background(), paths) // the probe bounds its own wait
	if err != nil {
		return modelserver.Endpoint{}, err
	}
	return target.Locate(paths)
}

// Locate returns the target's address and key, or ErrStopped.
func (t Target) Locate(paths home.Paths) (modelserver.Endpoint, error) {
	switch t.Source {
	case client.SourceGAIA:
		return Own(paths)
	case client.SourceSystem:
		return systemLemonade(), nil
	}
	key, err := t.StoredKey(context.Background(), paths) // the store bounds its own waits
	if err != nil {
		return modelserver.Endpoint{}, err
	}
	server := modelserver.Endpoint{BaseURL: t.BaseURL, Key: cmp.Or(key, EnvKey()), External: true}
	if t.Source == client.SourceEnv && !namesAPI(t.BaseURL) { // as GAIA reads the variable
		server.BaseURL += "/api/v1"
	}
	return server, nil
}

var apiVersion = regexp.MustCompile(`://[^/]+.*/v\d`)

// namesAPI tells an address that ends in its API's path from one that has only a proxy's prefix.
func namesAPI(address string) bool { return apiVersion.MatchString(address) }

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
func (s State) Endpoint() modelserver.Endpoint {
	return modelserver.Endpoint{BaseURL: "http://127.0.0.1:" + strconv.Itoa(s.Port) + "/api/v1", Key: s.APIKey}
}

// Own returns the address and key of GAIA's own Lemonade, whichever server is in use, or ErrStopped.
func Own(paths home.Paths) (modelserver.Endpoint, error) {
	var state State
	if textfile.ReadJSON(StatePath(paths), &state) != nil || !state.Complete() {
		return modelserver.Endpoint{}, ErrStopped
	}
	if _, err := proc.Find(state.PID); errors.Is(err, proc.ErrGone) {
		return modelserver.Endpoint{}, ErrStopped
	}
	return state.Endpoint(), nil
}

// systemLemonade is where a Lemonade that is installed for the whole machine would be.
func systemLemonade() modelserver.Endpoint {
	address := os.Getenv("GAIA_SYSTEM_LEMONADE_URL")
	if os.Getenv("GAIA_LEMONADE_EMBEDDED") == "1" { // the env file of another home's Lemonade
		address = cmp.Or(os.Getenv("LEMONADE_BASE_URL"), address)
	}
	return modelserver.Endpoint{BaseURL: systemURL(address), Key: os.Getenv("LEMONADE_API_KEY"), External: true}
}

func systemURL(named string) string {
	address, _ := settings.NormalizeURL(named)
	return cmp.Or(address, "http://localhost:13305/api/v1")
}

// TypedURL is settings.NormalizeURL for an address that a person gave, which may be only HOST:PORT.
// bare reports that it names no API, so that the rest of the path has to be found.
func TypedURL(typed string) (address string, bare bool, err error) {
	typed = strings.TrimRight(strings.TrimSpace(typed), "/")
	hostAndPort, _, _ := strings.Cut(typed, "/")
	_, port, _ := net.SplitHostPort(hostAndPort)
	if _, err := strconv.Atoi(port); err == nil {
		typed = "http://" + typed
	}
	address, err = settings.NormalizeURL(typed)
	if err != nil {
		return "", false, err
	}
	parsed, err := url.Parse(typed)
	return address, err == nil && (parsed.Path == "" || !namesAPI(address)), nil
}
