package client

import (
	"context"
	"net/http"
)

// Overview is what the daemon is doing.
type Overview struct {
	Daemon   Status         `json:"daemon"`
	Problems []Problem      `json:"problems"`
	Lemonade LemonadeStatus `json:"lemonade"`
	Models   []ModelUse     `json:"models"`
	Outlook  string         `json:"outlook"` // for a person: what holds the models, or when they will be unloaded

	External   *ExternalServer `json:"external,omitempty"` // the server in use, if that is not GAIA's own
	Servers    []Server        `json:"servers,omitempty"`  // the added ones
	Downloaded []Model         `json:"downloaded"`         // as the server last listed them; null if it has not yet
	Loading    []string        `json:"loading,omitempty"`  // those of them that GAIA's own is bringing into memory
	Downloads  []ModelDownload `json:"downloads,omitempty"`

	ScheduleCount   int              `json:"schedule_count"`
	ScheduleResults []ScheduleResult `json:"schedule_results"` // up to 200, the failing ones first and then by name

	Slot      Queue         `json:"slot"`
	Apps      []Registrant  `json:"apps"`
	Agents    []AgentUse    `json:"agents"` // those that are installed or have been started
	Runs      []Run         `json:"runs"`
	Schedules []DueSchedule `json:"schedules"` // the next few, soonest first
	OpenAI    OpenAIStatus  `json:"openai"`
	Cache     []CachedModel `json:"cache"`
	Usage     []TokenUse    `json:"usage"` // of that port, by key and then by model
}

// TokenUse is what one of the OpenAI port's keys has had of one model since the daemon started.
// Tokens count only where the server's reply reports them.
type TokenUse struct {
	Key             string  `json:"key"`
	Model           string  `json:"model"`
	Requests        int64   `json:"requests"`
	PromptTokens    int64   `json:"prompt_tokens"`
	AnswerTokens    int64   `json:"answer_tokens"`
	TokensPerSecond float64 `json:"tokens_per_s"` // the mean while answers were generated; 0 if unknown
	LastUsedAt      float64 `json:"last_used_at"` // Unix time
}

// Problem is something that is wrong now.
type Problem struct {
	Kind    string `json:"kind"` // slot, agent, config, lemonade, model, server, schedule or openai
	Subject string `json:"subject,omitempty"`
	Cause   string `json:"cause"`
	Fix     string `json:"fix,omitempty"`      // absent when Cause ends in the fix
	LogTail string `json:"log_tail,omitempty"` // the end of the log of a child that failed
}

// ExternalServer is how a model server that gaiad does not run answered just now.
type ExternalServer struct {
	URL   string      `json:"url"`
	State ServerState `json:"state"`
}

// ModelUse is a loaded model and its cost.
type ModelUse struct {
	LoadedModel
	MemoryBytes int64 `json:"memory_bytes"` // resident, so without what a GPU holds; 0 if unknown

	Kept           bool     `json:"kept,omitempty"`
	FreedInSeconds *float64 `json:"freed_in_s,omitempty"` // until an idle rule unloads it or stops the server
}

// AgentUse is an agent and its cost.
type AgentUse struct {
	Agent
	UptimeSeconds float64 `json:"uptime_s"`
	MemoryBytes   int64   `json:"memory_bytes"` // resident, of all its processes
	Processes     int     `json:"processes"`
}

// SlotTurn is one stay in the model slot. Stays can overlap.
type SlotTurn struct {
	SlotUser
	GrantedAt     float64 `json:"granted_at"` // Unix time
	WaitedSeconds float64 `json:"waited_s"`
	HeldSeconds   float64 `json:"held_s"`
	Ending        string  `json:"ending"` // released, revoked, interrupted or overflowed; empty while it lasts

	Request       uint64     `json:"request,omitempty"`    // the same in each turn of a request that ran again
	Pool          string     `json:"pool,omitempty"`       // as in llm or embedding, if the server says
	Shared        bool       `json:"shared,omitempty"`     // false for a plain lease
	WaitedFor     WaitReason `json:"waited_for,omitempty"` // as it joined the queue
	InterruptedBy string     `json:"interrupted_by,omitempty"`
}

// Overview shows what the daemon is doing. It starts nothing, and never counts as use.
func (c *Client) Overview(ctx context.Context) (Overview, error) {
	return call[Overview](ctx, c, http.MethodGet, hostV1+"/ps", nil)
}

// DashboardLink signs a browser in to the dashboard.
type DashboardLink struct {
	URL              string  `json:"url"`
	ExpiresInSeconds float64 `json:"expires_in_s"`
}

// DashboardLink makes a link that works once.
func (c *Client) DashboardLink(ctx context.Context) (DashboardLink, error) {
	return call[DashboardLink](ctx, c, http.MethodPost, hostV1+"/dashboard/links", nil)
}
