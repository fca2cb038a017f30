package client

import (
	"context"
	"net/http"
	"net/url"
)

// Agent is an agent that the daemon can run. The fields from Mode to DevSourceDir are nil unless it is running.
type Agent struct {
	ID           string   `json:"agent_id"`
	State        string   `json:"state"` // running or stopped, which is all that GAIA's clients know
	Mode         *string  `json:"mode"`
	PID          *int     `json:"pid"`
	Port         *int     `json:"port"`
	BaseURL      *string  `json:"base_url"`
	APIVersion   *string  `json:"api_version"`
	AgentVersion *string  `json:"agent_version"`
	StartedAt    *float64 `json:"started_at"`
	DevSourceDir *string  `json:"dev_src_dir"`

	Condition Condition `json:"condition"`
	Installed bool      `json:"installed"`
	Restarts  int       `json:"restarts"`             // since it was last started by hand
	LastError string    `json:"last_error,omitempty"` // why it last crashed or failed to start
	LogTail   string    `json:"log_tail,omitempty"`   // what it had logged by then
	LogPath   string    `json:"log_path,omitempty"`
}

// Condition is an agent's state in detail.
type Condition string

// The conditions.
const (
	AgentStopped      Condition = "stopped"
	AgentStarting     Condition = "starting"
	AgentRunning      Condition = "running"
	AgentUnresponsive Condition = "unresponsive" // alive, but failing its health check
	AgentRestarting   Condition = "restarting"   // it crashed, and comes back after a pause
	AgentFailed       Condition = "failed"       // given up on, until the next ensure
)

// Agents is the list of agents, sorted by id.
type Agents struct {
	Agents   []Agent  `json:"agents"`
	Problems []string `json:"problems,omitempty"` // definitions that could not be read
}

// EnsureRequest says how an agent must be running.
type EnsureRequest struct {
	Mode         string `json:"mode,omitempty"`        // user or dev; empty accepts whichever is running
	DevSourceDir string `json:"dev_src_dir,omitempty"` // in dev mode, the checkout that the caller expects
}

// RunningAgent is an agent with the token for calling it directly.
type RunningAgent struct {
	Agent
	Token string `json:"token"`
}

// StoppedAgent is the answer to StopAgent.
type StoppedAgent struct {
	ID    string `json:"agent_id"`
	State string `json:"state"`
}

// Agents lists every agent, installed or not.
func (c *Client) Agents(ctx context.Context) (Agents, error) {
	return call[Agents](ctx, c, http.MethodGet, daemonV1+"/agents", nil)
}

// EnsureAgent starts an agent unless it is running, and waits until it is ready.
func (c *Client) EnsureAgent(ctx context.Context, id string, request EnsureRequest) (RunningAgent, error) {
	return call[RunningAgent](ctx, c, http.MethodPost, agentPath(id)+"/ensure", request)
}

// StopAgent stops an agent and everything that it started. It stays stopped until it is ensured again.
func (c *Client) StopAgent(ctx context.Context, id string) (StoppedAgent, error) {
	return call[StoppedAgent](ctx, c, http.MethodPost, agentPath(id)+"/stop", nil)
}

func agentPath(id string) string { return daemonV1 + "/agents/" + url.PathEscape(id) }
