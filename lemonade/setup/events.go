package setup

import (
	"context"

	"gaiad/lemonade"
)

// Console is how setup speaks to whoever runs it. GAIA's apps read some of the lines, so the
// prefixes "Step n/m:", "Downloading:", "Chat model:" and "❌" and the steps' titles must stay.
type Console interface {
	lemonade.InstallProgress
	// Event reports to a program. fields is a struct, to be written as JSON beside "event": name.
	Event(name string, fields any)
	// Confirm asks before a large download.
	Confirm(ctx context.Context, question string) bool
}

type stepEvent struct {
	Step    int    `json:"step"`
	Total   int    `json:"total"`
	Message string `json:"message"`
}

type planEvent struct {
	Models   []plannedModel `json:"models"`
	Skipped  []string       `json:"skipped"`
	Bytes    int64          `json:"bytes_total"` // of those still to download
	DiskFree *int64         `json:"disk_free_bytes"`
}

type plannedModel struct {
	ID         string `json:"id"`
	Bytes      *int64 `json:"bytes_total"`
	Downloaded bool   `json:"downloaded"`
}

type progressEvent struct {
	Model string `json:"model"`
	Index int    `json:"index"`
	Count int    `json:"count"`
	Done  int64  `json:"bytes_done"`
	Total int64  `json:"bytes_total"`
	Speed int64  `json:"speed_bps"`
}

type retryingEvent struct {
	Model string  `json:"model"`
	Until float64 `json:"until"`
}

type modelDoneEvent struct {
	Model      string `json:"model"`
	Downloaded bool   `json:"downloaded"` // by this run
}

type doneEvent struct {
	OK bool `json:"ok"`
}

type componentEvent struct {
	Component string `json:"component"`
	State     string `json:"state"`
}

type testEvent struct {
	Job     job     `json:"job"`
	Subject string  `json:"subject"`
	State   string  `json:"state"`
	Error   string  `json:"error,omitempty"`
	Kind    string  `json:"kind,omitempty"`
	Seconds float64 `json:"seconds"`
}

type errorEvent struct {
	Message string `json:"message"`
	Model   string `json:"model,omitempty"`
}
