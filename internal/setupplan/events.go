package setupplan

// The events of a run are the lines of `gaiad init --progress-json`, and the source of the setup routes' status.

// The stages that the steps of a run belong to.
const (
	StageServer = "server"
	StageModels = "models"
	StageAgent  = "agent"
	StageTests  = "tests"
)

// StepEvent begins a step.
type StepEvent struct {
	Step    int    `json:"step"`
	Total   int    `json:"total"`
	Message string `json:"message"`
	Stage   string `json:"-"`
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
	State     string `json:"state"`
	Err       error  `json:"-"`
}

// TestEvent says how one test stands.
type TestEvent struct {
	Job     Job     `json:"job"`
	Subject string  `json:"subject"`
	State   string  `json:"state"`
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
