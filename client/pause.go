package client

import (
	"context"
	"fmt"
	"net/http"
)

// Pause is a time in which the machine is left to its owner: no model stays loaded, and background work waits.
type Pause struct {
	Since float64  `json:"since"` // Unix time
	Until *float64 `json:"until"` // null for a pause that lasts until a resume
}

// LowBattery is the charge because of which background work waits for mains power.
type LowBattery struct {
	Percent int `json:"percent"`
}

func (b LowBattery) String() string {
	return fmt.Sprintf("%d%%, so background work waits for mains power", b.Percent)
}

// PauseRequest begins a pause, or gives the present one another end.
type PauseRequest struct {
	Seconds *float64 `json:"duration_s,omitempty"` // at most a year; until a resume if absent
}

// Paused is the answer to a PauseRequest.
type Paused struct {
	Pause
	Unloaded []string `json:"unloaded"`
	InUse    []string `json:"in_use"` // the models that unload once their work is done
}

// Resumed is the answer to Resume.
type Resumed struct {
	WasPaused  bool        `json:"was_paused"`
	LowBattery *LowBattery `json:"low_battery,omitempty"`
}

// Pause unloads every model and defers background work. It does not wait for a model that is in use.
func (c *Client) Pause(ctx context.Context, request PauseRequest) (Paused, error) {
	return call[Paused](ctx, c, http.MethodPost, hostV1+"/pause", request)
}

// Resume ends a pause, if there is one.
func (c *Client) Resume(ctx context.Context) (Resumed, error) {
	return call[Resumed](ctx, c, http.MethodPost, hostV1+"/resume", nil)
}
