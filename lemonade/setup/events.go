package setup

// The events of a run are the lines of `gaiad init --progress-json`, and the source of the setup routes' status.

// Event is one of the types below.
type Event interface{ name() string }

// NameOf is the "event" of an event's line.
func NameOf(event Event) string { return event.name() }

// Phase is a part of a run.
type Phase int

// The phases that the steps of a run belong to.
const (
	PhaseServer Phase = iota
	PhaseModels
	PhaseAgent
	PhaseTests
)

// State is how a run, one of its steps, a model or a test stands.
type State string

// The states.
const (
	Idle        State = "idle"
	Pending     State = "pending"
	Queued      State = "queued"
	Active      State = "active"
	Running     State = "running"
	Downloading State = "downloading"
	Verifying   State = "verifying"
	Done        State = "done"
	Ready       State = "ready"
	Passed      State = "passed"
	Unchecked   State = "unchecked"
	Skipped     State = "skipped"
	Cancelled   State = "cancelled"
	Failed      State = "failed"
)

// StepEvent begins a step.
type StepEvent struct {
	Step    int    `json:"step"`
	Total   int    `json:"total"`
	Message string `json:"message"`
	Phase   Phase  `json:"-"`
}

// PlanEvent comes before any download.
type PlanEvent struct {
	Models   []PlannedModel `json:"models"`
	Skipped  []string       `json:"skipped"`
	Bytes    int64          `json:"bytes_total"` // of those still to download
	DiskFree *int64         `json:"disk_free_bytes"`
	Plan     Plan           `json:"-"`
}

// PlannedModel is a model of a PlanEvent.
type PlannedModel struct {
	ID         string `json:"id"`
	Bytes      *int64 `json:"bytes_total"`
	Downloaded bool   `json:"downloaded"`
}

// ProgressEvent says how far a model's download is.
type ProgressEvent struct {
	Model string `json:"model"`
	Index int    `json:"index"`
	Count int    `json:"count"`
	Done  int64  `json:"bytes_done"`
	Total int64  `json:"bytes_total"`
	Speed int64  `json:"speed_bps"`
}

// RetryingEvent says that a download has broken off, and will be tried again.
type RetryingEvent struct {
	Model string  `json:"model"`
	Until float64 `json:"until"`
}

// ModelDoneEvent says that a model is on disk.
type ModelDoneEvent struct {
	Model      string `json:"model"`
	Downloaded bool   `json:"downloaded"` // by this run
}

// DoneEvent ends the downloads.
type DoneEvent struct {
	OK bool `json:"ok"`
}

// ComponentEvent says how the server, the backend or the agent stands.
type ComponentEvent struct {
	Component string `json:"component"`
	State     State  `json:"state"`
	Err       error  `json:"-"`
}

// TestEvent says how one test stands.
type TestEvent struct {
	Job     Job     `json:"job"`
	Subject string  `json:"subject"`
	State   State   `json:"state"`
	Error   string  `json:"error,omitempty"`
	Kind    string  `json:"kind,omitempty"`
	Seconds float64 `json:"seconds"`
	Cause   string  `json:"-"` // a finer Kind: memory, stuck, window, verify or answer
}

// ErrorEvent is the failure of one model's download, or of the run.
type ErrorEvent struct {
	Message string `json:"message"`
	Model   string `json:"model,omitempty"`
	Err     error  `json:"-"`
}

func (StepEvent) name() string      { return "step" }
func (PlanEvent) name() string      { return "plan" }
func (ProgressEvent) name() string  { return "progress" }
func (RetryingEvent) name() string  { return "retrying" }
func (ModelDoneEvent) name() string { return "model_done" }
func (DoneEvent) name() string      { return "done" }
func (ComponentEvent) name() string { return "component" }
func (TestEvent) name() string      { return "test" }
func (ErrorEvent) name() string     { return "error" }
