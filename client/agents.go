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
	Program      *string  `json:"program"` // for a running flagship: gaiapy or gaiacpp

	ModelCalls ModelCalls `json:"model_calls,omitzero"`

	ModelProxy bool      `json:"model_proxy,omitempty"` // it reaches the model server through the daemon
	Condition  Condition `json:"condition"`
	Installed  bool      `json:"installed"`
	Restarts   int       `json:"restarts"`             // since it was last started by hand
	LastError  string    `json:"last_error,omitempty"` // why it last crashed or failed to start
	LogTail    string    `json:"log_tail,omitempty"`   // what it had logged by then
	LogPath    string    `json:"log_path,omitempty"`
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

	Program        string `json:"program,omitempty"`         // the flagship program that the caller expects
	ReplaceProgram bool   `json:"replace_program,omitempty"` // run that one, even if another runs or is saved
}

// RunningAgent is an agent with the token for calling it directly.
type RunningAgent struct {
	Agent
	Token string `json:"token"`

	Harness      string `json:"harness,omitempty"`       // Program, under the name that the Agent UI reads
	StaleHarness bool   `json:"stale_harness,omitempty"` // flagship_agent now names another program
}

// Verified says how an agent showed that it can use the model.
type Verified struct {
	ID string `json:"agent_id"`
	By string `json:"by"` // readiness, question, or its model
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

// VerifyAgent starts an agent and the model server, and fails unless the one can use the other.
func (c *Client) VerifyAgent(ctx context.Context, id string) (Verified, error) {
	return call[Verified](ctx, c, http.MethodPost, hostV1+"/agents/"+url.PathEscape(id)+"/verify", nil)
}

func agentPath(id string) string { return daemonV1 + "/agents/" + url.PathEscape(id) }
