package sidecars

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/internal/textfile"
	"gaiad/sidecars/internal/installed"
)

// spec says how to run one agent. The exported fields are those of GAIA_DAEMON_EXTRA_SPECS.
type spec struct {
	id        string
	command   []string // if set, this is run rather than an installed binary
	dir       string   // where command runs; empty for the daemon's own folder
	env       []string // NAME=value, over the daemon's environment
	autostart bool
	flagship  string // the program that an ensure chose in place of the saved one

	modelProxy     bool   // it always needs LEMONADE_BASE_URL and LEMONADE_API_KEY
	modelProxyUpTo string // the last version that needs them

	ServiceID            string  `json:"service_id"`
	DisplayName          string  `json:"display_name"`
	APIMajor             string  `json:"expected_api_major"`
	DirName              string  `json:"cache_dir_name"`
	TokenVariable        string  `json:"token_env_var"`
	ModeVariable         string  `json:"mode_env_var"`
	TokenFileVariable    string  `json:"token_file_env_var"`
	SecretFileMinVersion string  `json:"secret_file_min_version"`
	HealthTimeout        float64 `json:"health_timeout"`
	DevSourceDir         string  `json:"dev_src_dir"`
	DevAppDir            string  `json:"dev_app_dir"`
	DevModule            string  `json:"dev_module"`
	DocsURL              string  `json:"docs_url"`

	GrantID           string   `json:"grant_agent_id"`
	ForwardProviders  []string `json:"forward_providers"`
	ForwardedVariable string   `json:"forwarded_mode_env_var"`

	// GAIA accepts these in the file, and gaiad has no use for them.
	RequiredConnections    json.RawMessage `json:"required_connections"`
	DaemonOwnsKeychain     bool            `json:"daemon_owns_keychain"`
	KeychainFileMinVersion string          `json:"keychain_file_min_version"`
}

// thisProgram, in a command, stands for the running gaiad.
const thisProgram = ""

func blankSpec(id string) spec {
	return spec{id: id, HealthTimeout: 30, DevAppDir: "packaging", DevModule: "server:app"}
}

// conventionalSpec names everything after the id, as GAIA does for its own agents.
func conventionalSpec(id string) spec {
	prefix := "GAIA_" + strings.ToUpper(strings.ReplaceAll(id, "-", "_"))
	s := blankSpec(id)
	s.ServiceID, s.DisplayName, s.APIMajor, s.DirName = "gaia-agent-"+id, id, "2", id
	s.TokenVariable, s.TokenFileVariable = prefix+"_SIDECAR_TOKEN", prefix+"_SIDECAR_TOKEN_FILE"
	s.ModeVariable = prefix + "_AGENT_MODE"
	return s
}

func gaiaSpec(id, displayName, checkout string) spec {
	s := conventionalSpec(id)
	s.DisplayName, s.DocsURL = displayName, "https://amd-gaia.ai/docs/guides/"+id
	if checkout != "" {
		s.DevSourceDir, _ = filepath.Abs(filepath.Join(checkout, "hub", "agents", id, "python"))
	}
	return s
}

// builtIn is the agent that gaiad itself runs as.
const builtIn = "assistant"

// loadSpecs returns the built-in specs, overlaid with those of GAIA_DAEMON_EXTRA_SPECS.
func loadSpecs(paths home.Paths) (map[string]spec, error) {
	assistant := conventionalSpec("assistant")
	assistant.command = []string{thisProgram, "assistant"}
	checkout := cmp.Or(os.Getenv("GAIA_SOURCE_DIR"), gaiapkg.Find(paths).Checkout())
	flagship := gaiaSpec("gaia", "GAIA", checkout)
	flagship.SecretFileMinVersion, flagship.modelProxyUpTo = "0.1.0", "0.1.1"
	email := gaiaSpec("email", "Email", checkout)
	email.SecretFileMinVersion, email.modelProxyUpTo = "0.6.0", "0.6.0"
	email.GrantID, email.ForwardedVariable = "installed:email", "GAIA_EMAIL_FORWARDED_CREDENTIALS"
	email.ForwardProviders = []string{"google", "microsoft", "microsoft_work"}
	specs := map[string]spec{"assistant": assistant, "email": email, "gaia": flagship}

	if path := strings.TrimSpace(os.Getenv("GAIA_DAEMON_EXTRA_SPECS")); path != "" {
		if err := addExtraSpecs(specs, path); err != nil {
			return nil, fault.Errorf("GAIA_DAEMON_EXTRA_SPECS: %w", err).Fix("correct the file or unset the variable")
		}
	}
	return specs, nil
}

func addExtraSpecs(specs map[string]spec, path string) error {
	var entries map[string]json.RawMessage
	if err := textfile.ReadJSON(path, &entries); err != nil {
		return err
	}
	if len(entries) > maxDefinitions {
		return fmt.Errorf("%s is over the limit of %d agents", path, maxDefinitions)
	}
	for id, entry := range entries {
		extra, err := parseSpec(id, entry)
		if err != nil {
			return fmt.Errorf("%s, agent %q: %w", path, id, err)
		}
		specs[id] = extra
	}
	return nil
}

var (
	extraID      = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	variableName = regexp.MustCompile(`^([A-Za-z_][A-Za-z0-9_]*)?$`)
)

func parseSpec(id string, entry []byte) (spec, error) {
	s := blankSpec(id)
	decoder := json.NewDecoder(bytes.NewReader(entry))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return s, errors.New(textfile.DescribeMismatch(mismatch))
		}
		return s, errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	for _, required := range []struct{ name, value string }{
		{"service_id", s.ServiceID}, {"display_name", s.DisplayName}, {"expected_api_major", s.APIMajor},
		{"cache_dir_name", s.DirName}, {"token_env_var", s.TokenVariable}, {"mode_env_var", s.ModeVariable},
	} {
		if required.value == "" {
			return s, fmt.Errorf("%q is required", required.name)
		}
	}
	for _, name := range []string{s.TokenVariable, s.TokenFileVariable, s.ModeVariable, s.ForwardedVariable} {
		if !variableName.MatchString(name) {
			return s, fmt.Errorf("%q cannot be the name of a variable", name)
		}
	}
	switch {
	case !extraID.MatchString(id) || slices.Contains(reservedIDs, id):
		return s, fmt.Errorf("an id is up to 64 letters, digits, - and _, and none of %q", reservedIDs)
	case !installed.IsBareName(s.DirName):
		return s, errors.New(`"cache_dir_name" must be a folder's name, not a path`)
	case s.HealthTimeout <= 0:
		return s, errors.New(`"health_timeout" must be a number of seconds above 0`)
	}
	return s, nil
}

// reservedIDs cannot name an agent. The first would let the relay reach /v1/connections, where a
// sidecar takes its OAuth tokens. The second is the slot holder's label for the daemon token.
var reservedIDs = []string{"connections", "host"}
