package client

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
)

// Status describes the running daemon.
type Status struct {
	Service               string  `json:"service"`
	APIVersion            string  `json:"api_version"`
	Version               string  `json:"gaiad_version"` // empty for GAIA's own daemon
	PID                   int     `json:"pid"`
	Port                  int     `json:"port"`
	Host                  string  `json:"host"`
	StartedAt             float64 `json:"started_at"`
	UptimeSeconds         float64 `json:"uptime_seconds"`
	Clock                 Clock   `json:"clock"`
	AgentReadTimeout      Limit   `json:"agent_read_timeout_s,omitzero"`
	AgentReadTimeoutError string  `json:"agent_read_timeout_error,omitempty"`
	RelayedTurns          int     `json:"relayed_turns"`
	Restarting            bool    `json:"restarting"` // a restart is waiting for work to finish

	Pause      *Pause      `json:"pause,omitempty"`
	LowBattery *LowBattery `json:"low_battery,omitempty"`
}

// Clock describes the scheduler.
type Clock struct {
	Running     bool     `json:"running"`
	LastPollAt  *float64 `json:"last_poll_at"`
	PendingJobs int      `json:"pending_jobs"`
	FailedJobs  int      `json:"failed_jobs"`
	Waiting     string   `json:"waiting,omitempty"` // why enabled schedules are not being fired
}

// Limit is a time limit in seconds. Infinity, no limit at all, is null on the wire.
type Limit float64

// MarshalJSON implements json.Marshaler.
func (l Limit) MarshalJSON() ([]byte, error) {
	if math.IsInf(float64(l), 1) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(l))
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *Limit) UnmarshalJSON(data []byte) error {
	*l = Limit(math.Inf(1))
	return json.Unmarshal(data, (*float64)(l)) // null leaves the value as it is
}

// Stopping is the daemon's answer to a request to stop or restart.
type Stopping struct {
	Service string `json:"service"`
	Status  string `json:"status"`
	PID     int    `json:"pid"`
}

// HandoverRequest says how long a daemon may wait for work in flight before it exits.
type HandoverRequest struct {
	DrainSeconds *float64 `json:"drain_s,omitempty"` // 30 if absent
}

// Status asks the daemon how it is. The daemon answers without waiting on anything.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, daemonV1+"/status", nil)
}

// Shutdown asks the daemon to stop, along with its agents and Lemonade. It does not wait.
func (c *Client) Shutdown(ctx context.Context) (Stopping, error) {
	return call[Stopping](ctx, c, http.MethodPost, daemonV1+"/shutdown", nil)
}

// Handover asks the daemon to finish its work and exit, leaving Lemonade running and a note
// of its agents for the next daemon, which the caller starts. It does not wait.
func (c *Client) Handover(ctx context.Context, request HandoverRequest) (Stopping, error) {
	return call[Stopping](ctx, c, http.MethodPost, hostV1+"/handover", request)
}
