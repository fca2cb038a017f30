// Package settings reads and changes gaiad.toml, which is ours, and GAIA's config.json and policy.json.
// All are read afresh at each use, so an edit needs no restart. A missing file means the defaults.
package settings

import (
	"errors"
	"io/fs"

	"gaiad/internal/fault"
	"gaiad/internal/statefile"
	"gaiad/internal/textfile"
)

// format is the version of gaiad.toml that this release writes, and the newest that it reads.
const format = 1

// Settings is gaiad.toml. A new setting is one more field: its tags, which field.go explains,
// give it a default, a check and a place in `gaiad config`.
type Settings struct {
	Format int `toml:"format"`

	MaxAgents         int      `toml:"max_agents" default:"8" min:"1" max:"256" help:"how many agents may run at once"`
	GAIAVersion       string   `toml:"gaia_version" form:"version" help:"the GAIA release to report to the hub, in place of the installed one"`
	LemonadeVersion   string   `toml:"lemonade_version" form:"version" help:"the Lemonade to run, in place of the one that GAIA pins"`
	PreloadModel      string   `toml:"preload_model" help:"a model to load ahead of the first request"`
	MaxLoadedModels   int      `toml:"max_loaded_models" min:"0" max:"64" help:"how many models of each type Lemonade keeps loaded, from its next start; 0 leaves that to Lemonade"`
	ServerParallel    int      `toml:"server_parallel" default:"1" min:"0" max:"65536" help:"how many requests go at once to an external server that does not say; 0 for no limit"`
	DownloadOnDemand  bool     `toml:"download_on_demand" default:"true" help:"download a model of the catalog when a request names it"`
	ModelsFolder      string   `toml:"models_folder" form:"path" help:"the folder for new downloads and imports; earlier models stay usable where they are"`
	SavePrompts       bool     `toml:"save_prompts" default:"true" help:"keep long prompts on disk across an unload; false erases them"`
	SaveGAIAPrompts   bool     `toml:"save_gaia_prompts" help:"also save those of GAIA's programs that may be private chats"`
	SavedPromptsGB    int      `toml:"saved_prompts_gb" default:"4" min:"1" max:"1000" help:"the most disk space for saved prompts"`
	LowBatteryPercent int      `toml:"low_battery_percent" default:"20" min:"0" max:"100" help:"the charge at which background work waits for mains power; 0 for never"`
	LastingAddress    bool     `toml:"lasting_address" default:"true" help:"answer on port 13305 for a GAIA that looks only there"`
	OpenAIEnabled     bool     `toml:"openai_enabled" help:"serve the OpenAI-compatible port"`
	OpenAIPort        int      `toml:"openai_port" min:"0" max:"65535" help:"the number of that port; 0 lets gaiad choose"`
	OpenAIOrigins     []string `toml:"openai_origins" form:"origin" help:"the web origins that may call that port"`
	OpenAIHosts       []string `toml:"openai_hosts" form:"host" help:"further host names under which that port may be called"`
	OpenAIListen      string   `toml:"openai_listen" form:"address" help:"an IP address on which that port listens besides loopback"`
	OpenAITLSCert     string   `toml:"openai_tls_cert" form:"path" help:"a PEM certificate, for TLS on that address"`
	OpenAITLSKey      string   `toml:"openai_tls_key" form:"path" help:"the PEM file of its private key"`
	OllamaEnabled     bool     `toml:"ollama_enabled" help:"with that port, also stand in for Ollama, for your own programs and with no key"`
	OllamaPort        int      `toml:"ollama_port" default:"11434" min:"1" max:"65535" help:"the port on which gaiad does so"`
}

// Defaults are the settings of a home without a gaiad.toml.
func Defaults() Settings {
	defaults := withDefaults[Settings]()
	defaults.Format = format
	return defaults
}

// Load reads gaiad.toml.
func Load(path string) (Settings, error) { return load(path, parseSettings) }

func parseSettings(path string, text []byte) (Settings, error) {
	loaded := Defaults()
	if err := textfile.ParseTOML(path, text, &loaded); err != nil {
		return Settings{}, err
	}
	if err := statefile.CheckFormat(path, loaded.Format, format); err != nil {
		return Settings{}, err
	}
	if err := checkAll(path, loaded); err != nil {
		return Settings{}, err
	}
	for i, origin := range loaded.OpenAIOrigins {
		loaded.OpenAIOrigins[i], _ = normalizeOrigin(origin) // as a browser sends it, however it was typed
	}
	for i, host := range loaded.OpenAIHosts {
		loaded.OpenAIHosts[i], _ = normalizeHost(host)
	}
	loaded.OpenAIListen, _ = normalizeAddress(loaded.OpenAIListen)
	return loaded, nil
}

// load hands parse the file's text, which is nil if there is no file.
func load[T any](path string, parse func(path string, text []byte) (T, error)) (loaded T, err error) {
	text, err := read(path)
	if err != nil {
		return loaded, err
	}
	parsed, err := parse(path, text)
	if err != nil {
		return loaded, unusable(err)
	}
	return parsed, nil
}

func read(path string) ([]byte, error) {
	text, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, unusable(err)
	}
	return text, nil
}

func unusable(err error) error {
	return fault.Errorf("%w", err).Fix("correct the file, or move it away to get the defaults")
}
