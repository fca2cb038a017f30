package client

import (
	"context"
	"net/http"
)

// Lemonade is GAIA's own model server, healthy. Its key is in the home's lemonade/state.json.
type Lemonade struct {
	BaseURL string `json:"base_url"`
	Port    int    `json:"port"`
	Version string `json:"version"`
	Started bool   `json:"started"` // by this call
	PID     int    `json:"pid"`
}

// LaunchRequest is what a person can ask of a start.
type LaunchRequest struct {
	Port           int     `json:"port,omitempty"`      // 0 for the last one used, or any free one
	Move           bool    `json:"move,omitempty"`      // replace a server on another port, rather than fail
	TimeoutSeconds float64 `json:"timeout_s,omitempty"` // 0 for 60
}

// ServerReady is the answer of the start route, which GAIA's clients call for whichever server is in use.
type ServerReady struct {
	Status        string  `json:"status"` // started or already_running
	BaseURL       string  `json:"base_url"`
	ContextSize   int     `json:"ctx_size"`
	Supervised    bool    `json:"supervised"`
	PID           *int    `json:"pid"`
	WaitedSeconds float64 `json:"waited_seconds"`
}

// LemonadeChoice says which model server is in use, and why.
type LemonadeChoice struct {
	Mode          string       `json:"mode"`   // gaia or external
	Source        ServerSource `json:"source"` // gaia, env or config
	BaseURL       *string      `json:"base_url"`
	SavedMode     *string      `json:"saved_mode"`
	SavedBaseURL  *string      `json:"saved_base_url"`
	APIKeyStored  bool         `json:"api_key_stored"`
	EnvURLIgnored *string      `json:"env_url_ignored"`
}

// LemonadeTarget is the choice, with the stored key of an external server that config.json names.
type LemonadeTarget struct {
	LemonadeChoice
	APIKey *string `json:"api_key"`
}

// Reconfigured is the choice, with what the daemon did about it.
type Reconfigured struct {
	LemonadeChoice
	Action string `json:"action"` // stopped_gaia_lemonade, starting_gaia_lemonade or none
}

// The states of GAIA's own Lemonade.
const (
	LemonadeNotInstalled = "not_installed"
	LemonadeStopped      = "stopped"
	LemonadeStarting     = "starting"
	LemonadeRunning      = "running"
	LemonadeBusy         = "busy" // alive, but a load or an unload holds up its health call
	LemonadeUnresponsive = "unresponsive"
	LemonadeRestarting   = "restarting" // it crashed, and the next start is due
)

// LemonadeStatus describes the model server. Asking for it never counts as use.
type LemonadeStatus struct {
	// GAIA's three fields describe a system-wide Lemonade launched by the daemon, which gaiad never does.
	Supervised bool   `json:"supervised"`
	PID        *int   `json:"pid"`
	LogPath    string `json:"log_path"`

	ExternalURL string         `json:"external_url,omitempty"` // the server in use, if that is not GAIA's own
	ConfigError string         `json:"config_error,omitempty"`
	Embedded    EmbeddedStatus `json:"embedded"`
	Use         *LemonadeUse   `json:"use,omitempty"`
}

// EmbeddedStatus describes GAIA's own Lemonade.
type EmbeddedStatus struct {
	State            string        `json:"state"`
	PID              int           `json:"pid,omitempty"`
	Port             int           `json:"port,omitempty"`
	BaseURL          string        `json:"base_url,omitempty"`
	Version          string        `json:"version,omitempty"`       // of the running server
	NewerVersion     string        `json:"newer_version,omitempty"` // installed, and used from the next start
	WantedVersion    string        `json:"wanted_version"`
	WantedBy         string        `json:"wanted_by"`              // lemonade_version, gaia or gaiad
	VersionNote      string        `json:"version_note,omitempty"` // why another version serves
	VersionFix       string        `json:"version_fix,omitempty"`  // what to do about that, if anything
	StartedAt        float64       `json:"started_at,omitempty"`
	Models           []LoadedModel `json:"models"`
	Installed        []string      `json:"installed"` // newest first
	Backends         []string      `json:"backends"`  // as in llamacpp:cpu
	Restarts         int           `json:"restarts"`  // after crashes, since the daemon started
	RestartInSeconds *float64      `json:"restart_in_seconds,omitempty"`
	LastCrash        string        `json:"last_crash,omitempty"`
	LastCrashAt      float64       `json:"last_crash_at,omitempty"`
	StartError       string        `json:"start_error,omitempty"` // why the last start failed, if it did
	LogPath          string        `json:"log_path"`
}

// LoadedModel is a model in memory.
type LoadedModel struct {
	Name string `json:"name"`
	Type string `json:"type"` // as in llm or embedding
	PID  int    `json:"pid"`
	Busy bool   `json:"busy"`

	ContextSize int    `json:"ctx_size,omitempty"` // in tokens
	Device      string `json:"device,omitempty"`   // as in cpu, gpu or npu
}

// LemonadeUse says what keeps the server and its models, or when they will go.
type LemonadeUse struct {
	HeldBy          []string `json:"held_by"` // the names of the leases that count, and any work in flight
	UnloadDue       bool     `json:"unload_due"`
	UnloadInSeconds *float64 `json:"unload_in_seconds"`
	StopInSeconds   *float64 `json:"stop_in_seconds"`
}

// LemonadeStop is the outcome of a stop.
type LemonadeStop struct {
	Stopped bool `json:"stopped"` // false if it was not running
}

// LemonadeUnload is the outcome of an unload.
type LemonadeUnload struct {
	Unloaded []string `json:"unloaded"`
}

// EnsureLemonade returns GAIA's own Lemonade once it is healthy, starting it if need be.
// The error has status 409 if it is not installed, or if an external server is in use.
func (c *Client) EnsureLemonade(ctx context.Context) (Lemonade, error) {
	return call[Lemonade](ctx, c, http.MethodPost, daemonV1+"/lemonade/ensure", nil)
}

// LaunchLemonade is EnsureLemonade with a choice of port and time limit.
func (c *Client) LaunchLemonade(ctx context.Context, request LaunchRequest) (Lemonade, error) {
	return call[Lemonade](ctx, c, http.MethodPost, hostV1+"/lemonade/launch", request)
}

// StopLemonade stops GAIA's own Lemonade until it is next needed.
func (c *Client) StopLemonade(ctx context.Context) (LemonadeStop, error) {
	return call[LemonadeStop](ctx, c, http.MethodPost, hostV1+"/lemonade/stop", nil)
}

// UnloadModels frees every model's memory. The error has status 409 while Lemonade is working.
func (c *Client) UnloadModels(ctx context.Context) (LemonadeUnload, error) {
	return call[LemonadeUnload](ctx, c, http.MethodPost, hostV1+"/lemonade/unload", nil)
}

// LemonadeStatus describes the model server. It starts nothing.
func (c *Client) LemonadeStatus(ctx context.Context) (LemonadeStatus, error) {
	return call[LemonadeStatus](ctx, c, http.MethodGet, daemonV1+"/lemonade/status", nil)
}

// LemonadeTarget says which model server the daemon uses.
func (c *Client) LemonadeTarget(ctx context.Context) (LemonadeTarget, error) {
	return call[LemonadeTarget](ctx, c, http.MethodGet, daemonV1+"/lemonade/target", nil)
}

// ReconfigureLemonade has the daemon act on a change of lemonade_mode in config.json.
func (c *Client) ReconfigureLemonade(ctx context.Context) (Reconfigured, error) {
	return call[Reconfigured](ctx, c, http.MethodPost, daemonV1+"/lemonade/reconfigure", nil)
}

// ServerSource is where the choice of model server comes from.
type ServerSource string

// The sources.
const (
	SourceGAIA   ServerSource = "gaia" // nothing names another, so GAIA's own Lemonade serves
	SourceEnv    ServerSource = "env"
	SourceConfig ServerSource = "config"
	SourceSystem ServerSource = "system" // the machine's Lemonade, for a home that has none
)
