package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// ScheduleRequest adds a schedule. It has either Cron or At.
type ScheduleRequest struct {
	Name           string            `json:"name"`
	Cron           string            `json:"cron,omitempty"` // with standard weekday numbers, or a shorthand such as @daily
	At             string            `json:"at,omitempty"`   // an ISO 8601 time, or a delay such as +1d12h
	Prompt         string            `json:"prompt"`
	Skill          string            `json:"skill,omitempty"` // refused, as GAIA refuses it
	Sink           string            `json:"sink,omitempty"`  // stdout if empty
	SinkArgs       map[string]string `json:"sink_args,omitempty"`
	Agent          string            `json:"agent,omitempty"` // ask this agent, and not the model
	TimeoutSeconds float64           `json:"timeout_s,omitempty"`
	Model          string            `json:"model,omitempty"`        // in place of the usual choice
	NoInterrupt    bool              `json:"no_interrupt,omitempty"` // never interrupt a run for other work
	Allow          []string          `json:"allow,omitempty"`        // the agent's tools that a run may use unconfirmed
}

// ScheduleState says whether a schedule will fire.
type ScheduleState string

// The states.
const (
	ScheduleEnabled ScheduleState = "enabled"
	SchedulePaused  ScheduleState = "paused"
	ScheduleDone    ScheduleState = "done"    // a one-time schedule that has fired
	ScheduleInvalid ScheduleState = "invalid" // Problem says why
)

// Schedule is a prompt and when it runs.
type Schedule struct {
	Name           string            `json:"name"`
	State          ScheduleState     `json:"state"`
	Running        bool              `json:"running"`
	Cron           string            `json:"cron,omitempty"`         // as the file has it, in GAIA's dialect
	CronByName     string            `json:"cron_by_name,omitempty"` // the same with the weekdays' names, if it has their numbers
	At             time.Time         `json:"at,omitzero"`
	Prompt         string            `json:"prompt"`
	Skill          string            `json:"skill,omitempty"`
	Sink           string            `json:"sink"`
	SinkArgs       map[string]string `json:"sink_args"` // never the token
	Agent          string            `json:"agent,omitempty"`
	TimeoutSeconds float64           `json:"timeout_s"`
	CreatedAt      time.Time         `json:"created_at,omitzero"`
	Model          string            `json:"model,omitempty"`
	NoInterrupt    bool              `json:"no_interrupt,omitempty"`
	Allow          []string          `json:"allow,omitempty"`
	TimeZone       string            `json:"time_zone,omitempty"` // the daemon's, by its offsets, as in UTC+09:00

	NextRuns      []time.Time `json:"next_runs"`         // up to three
	LastRun       time.Time   `json:"last_run,omitzero"` // the end of the last run that gave an answer
	FailedRuns    int         `json:"failed_runs"`       // since then
	LastError     string      `json:"last_error,omitempty"`
	MissedCount   int         `json:"missed_count"`
	MissedAtLeast bool        `json:"missed_at_least,omitempty"` // the count is a lower bound
	LastMissed    time.Time   `json:"last_missed,omitzero"`

	Problem string   `json:"problem,omitempty"`
	Notes   []string `json:"notes,omitempty"` // where it may not do what its owner expects

	Mistakes []string `json:"mistakes,omitempty"` // in its entry, such as a misspelt key; Schedules.Problems has them too
}

// Schedules is every schedule of a home, sorted by name.
type Schedules struct {
	File      string     `json:"file"`
	Schedules []Schedule `json:"schedules"`
	Problems  []string   `json:"problems,omitempty"` // whatever keeps any of them from running

	Unreadable bool `json:"unreadable,omitempty"` // the file cannot be read, so Schedules is incomplete or out of date
}

// DueSchedule is a schedule's next due time.
type DueSchedule struct {
	Name string    `json:"name"`
	Due  time.Time `json:"due"`
}

// ScheduleResult is how a schedule stands and how it last went, without its prompt or answers.
type ScheduleResult struct {
	Name       string        `json:"name"`
	State      ScheduleState `json:"state"`
	Running    bool          `json:"running"`
	Due        time.Time     `json:"due,omitzero"`
	Deferred   bool          `json:"deferred,omitempty"` // it has come due, and waits for a pause or a low battery to end
	FailedRuns int           `json:"failed_runs"`        // since the last answer
	Error      string        `json:"error,omitempty"`    // why it is invalid, or else why the last of those failed
	Runs       []RunResult   `json:"runs"`               // up to five that have ended, the newest first

	RanElsewhere time.Time `json:"ran_elsewhere,omitzero"` // the last answer, if it came after all of Runs, as from GAIA's scheduler
	Undelivered  string    `json:"undelivered,omitempty"`  // why an answer is still waiting, or why the last one was given up
	Notes        []string  `json:"notes,omitempty"`        // where it may not do what its owner expects
}

// RunResult is how one run ended.
type RunResult struct {
	StartedAt       time.Time  `json:"started_at"`
	DurationSeconds float64    `json:"duration_s"`
	Outcome         RunOutcome `json:"outcome"`
	Error           string     `json:"error,omitempty"` // with the outcome ok, why the answer was not delivered
}

// RunOutcome is how a run ended.
type RunOutcome string

// The outcomes.
const (
	RunRunning     RunOutcome = "running"
	RunOK          RunOutcome = "ok"
	RunFailed      RunOutcome = "failed"
	RunHeldBack    RunOutcome = "held_back"   // the agent answered, but was not allowed an action
	RunInterrupted RunOutcome = "interrupted" // by a stop, a crash, or its caller leaving
	RunMissed      RunOutcome = "missed"      // one or more due times that did not run
)

// Delivery is how far an answer has got towards its sink.
type Delivery string

// The states of delivery.
const (
	DeliveryPending   Delivery = "pending"
	DeliveryDone      Delivery = "delivered"
	DeliveryAbandoned Delivery = "abandoned"
)

// ScheduleRun is an entry of the history.
type ScheduleRun struct {
	ID              uint64     `json:"id"`
	Schedule        string     `json:"schedule"`
	Due             time.Time  `json:"due,omitzero"` // absent for a run that was asked for
	StartedAt       time.Time  `json:"started_at"`
	DurationSeconds float64    `json:"duration_s"`
	Outcome         RunOutcome `json:"outcome"`
	Missed          int        `json:"missed,omitempty"` // the due times that it stands for, of which Due is the last
	Output          string     `json:"output"`
	Cut             bool       `json:"cut,omitempty"`       // the model reached its length limit
	Reasoning       string     `json:"reasoning,omitempty"` // no sink gets it
	Error           string     `json:"error,omitempty"`

	Delivery      Delivery  `json:"delivery,omitempty"`
	DeliveryError string    `json:"delivery_error,omitempty"`
	RetryAt       time.Time `json:"retry_at,omitzero"`
}

// ScheduleHistory is a list of runs, the newest first.
type ScheduleHistory struct {
	Runs []ScheduleRun `json:"runs"`
}

const schedulesPath = hostV1 + "/schedules"

func schedulePath(name string) string { return schedulesPath + "/" + url.PathEscape(name) }

// Schedules lists the schedules.
func (c *Client) Schedules(ctx context.Context) (Schedules, error) {
	return call[Schedules](ctx, c, http.MethodGet, schedulesPath, nil)
}

// Schedule describes one schedule.
func (c *Client) Schedule(ctx context.Context, name string) (Schedule, error) {
	return call[Schedule](ctx, c, http.MethodGet, schedulePath(name), nil)
}

// AddSchedule stores a schedule, or nothing if it is refused.
func (c *Client) AddSchedule(ctx context.Context, request ScheduleRequest) (Schedule, error) {
	return call[Schedule](ctx, c, http.MethodPost, schedulesPath, request)
}

// RemoveSchedule deletes a schedule, and returns it as it was. Its history stays.
func (c *Client) RemoveSchedule(ctx context.Context, name string) (Schedule, error) {
	return call[Schedule](ctx, c, http.MethodDelete, schedulePath(name), nil)
}

// PauseSchedule keeps a schedule from firing. A run in progress goes on.
func (c *Client) PauseSchedule(ctx context.Context, name string) (Schedule, error) {
	return call[Schedule](ctx, c, http.MethodPost, schedulePath(name)+"/pause", nil)
}

// ResumeSchedule lets a schedule fire again, from now on.
func (c *Client) ResumeSchedule(ctx context.Context, name string) (Schedule, error) {
	return call[Schedule](ctx, c, http.MethodPost, schedulePath(name)+"/resume", nil)
}

// RunSchedule runs a schedule now, even a paused one, and waits for the run and the first try at
// delivery. A run that fails is no error: see its Outcome. Ending ctx cancels the run.
func (c *Client) RunSchedule(ctx context.Context, name string) (ScheduleRun, error) {
	return call[ScheduleRun](ctx, c, http.MethodPost, schedulePath(name)+"/run", nil)
}

// ScheduleHistory returns up to limit runs of a schedule, or of all schedules if name is empty.
func (c *Client) ScheduleHistory(ctx context.Context, name string, limit int) (ScheduleHistory, error) {
	path := hostV1 + "/schedule-history"
	if name != "" {
		path = schedulePath(name) + "/history"
	}
	return call[ScheduleHistory](ctx, c, http.MethodGet, path+"?limit="+strconv.Itoa(limit), nil)
}
