package client

import (
	"context"
	"net/http"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

// Priority decides who gets the model slot first.
type Priority string

// The priorities.
const (
	Interactive Priority = "interactive" // a person is waiting
	Background  Priority = "background"
)

// SlotRequest asks for the model slot.
type SlotRequest struct {
	Model          string   `json:"model"`
	Priority       Priority `json:"priority,omitempty"`   // Background if empty
	TimeoutSeconds *float64 `json:"timeout,omitempty"`    // the longest wait; none if nil
	MaxHoldSeconds float64  `json:"max_hold_s,omitempty"` // 900 if 0; at most 7200
	PID            int      `json:"pid,omitempty"`        // a process whose death frees the slot
	Name           string   `json:"name,omitempty"`       // shown to those who wait

	Share         bool `json:"share,omitempty"`          // run beside other work, and load the model only by asking it something
	ContextTokens int  `json:"context_tokens,omitempty"` // with Share, the most tokens that the prompt can have
}

// Grant is a lease on the model slot. Its id is a secret.
type Grant struct {
	LeaseID              string   `json:"lease_id"`
	Model                string   `json:"model"`
	Priority             Priority `json:"priority"`
	Holder               string   `json:"holder"`
	GrantedAt            float64  `json:"granted_at"` // on the daemon's own clock
	Waited               bool     `json:"waited"`
	Switching            bool     `json:"switching"`
	Renewable            bool     `json:"renewable"`
	MaxHoldSeconds       float64  `json:"max_hold_s,omitempty"`
	HeartbeatSeconds     float64  `json:"heartbeat_ttl_s,omitempty"`
	RenewIntervalSeconds float64  `json:"renew_interval_s,omitempty"`
}

// QueueUpdate tells a waiter where it stands.
type QueueUpdate struct {
	Position       int        `json:"position"` // 1 is next
	QueueLength    int        `json:"queue_length"`
	Model          string     `json:"model"`
	WaitedSeconds  float64    `json:"waited_s"`
	Holder         *string    `json:"holder"`
	HolderName     string     `json:"holder_name,omitempty"`
	HolderModel    *string    `json:"holder_model"`
	HeldForSeconds *float64   `json:"held_for_s"`
	Reason         string     `json:"reason"`
	WaitsFor       WaitReason `json:"waits_for,omitempty"`
}

// WaitReason says what keeps a request in the queue.
type WaitReason string

// The reasons.
const (
	WaitLease    WaitReason = "lease"    // it or a holder has a plain lease, which shares nothing
	WaitLoad     WaitReason = "load"     // a model of its pool is being loaded
	WaitEviction WaitReason = "eviction" // its load would evict a model that is in use
	WaitNPU      WaitReason = "npu"      // the same, on the NPU
	WaitSeats    WaitReason = "seats"    // its model is answering as many requests as it can
	WaitReserved WaitReason = "reserved" // the last seat is reserved for interactive work
	WaitContext  WaitReason = "context"  // it may not fit in the context beside the holders
	WaitUnknown  WaitReason = "unknown"  // the server has not said what can run together
	WaitReading  WaitReason = "reading"  // its long prompt would hold up a person's answer
	WaitRun      WaitReason = "run"      // it would take the model from a person's run
	WaitQueue    WaitReason = "queue"    // others are ahead of it
	WaitPause    WaitReason = "pause"    // it is background work, and gaiad is paused
	WaitBattery  WaitReason = "battery"  // it is background work, and the battery is low
)

// IsDeferral reports whether the wait is for the machine's owner, and not for other work.
func (r WaitReason) IsDeferral() bool { return r == WaitPause || r == WaitBattery }

// Renewal is the answer to a renewal of the slot.
type Renewal struct {
	LeaseID          string  `json:"lease_id"`
	ExpiresInSeconds float64 `json:"expires_in_s"`
}

// SlotReleased is the answer to a release of the slot.
type SlotReleased struct {
	LeaseID string `json:"lease_id"`
	State   string `json:"state"`
}

// Queue is the model slot and those who wait for it.
type Queue struct {
	Active                 *SlotHolder  `json:"active"`            // the plain lease, or else the earliest holder
	Holders                []SlotHolder `json:"holders,omitempty"` // earliest first
	LoadedModel            *string      `json:"loaded_model"`      // the model of the last grant
	Waiting                []SlotWaiter `json:"waiting"`           // next first
	LastActivitySecondsAgo *float64     `json:"last_activity_s_ago"`
}

// SlotUser is someone who holds or wants the slot.
type SlotUser struct {
	Model    string   `json:"model"`
	Holder   string   `json:"holder"` // an agent's id, or host
	Name     string   `json:"name,omitempty"`
	PID      int      `json:"pid,omitempty"`
	Priority Priority `json:"priority"`
}

// SlotHolder is one of those who have the slot.
type SlotHolder struct {
	SlotUser
	HeldForSeconds   float64 `json:"held_for_s"`
	Renewable        bool    `json:"renewable"`
	ExpiresInSeconds float64 `json:"expires_in_s"`
	Shared           bool    `json:"shared,omitempty"`  // false for a plain lease
	Reading          bool    `json:"reading,omitempty"` // it has yet to read a long prompt, which holds up the others on its model
	Interruptions    int     `json:"interruptions,omitempty"`
}

// SlotWaiter is someone in the queue.
type SlotWaiter struct {
	SlotUser
	WaitedSeconds float64    `json:"waited_s"`
	WaitsFor      WaitReason `json:"waits_for,omitempty"`
	Reason        string     `json:"reason,omitempty"` // the same, for a person
	Interruptions int        `json:"interruptions,omitempty"`
}

// Queue shows the model slot.
func (c *Client) Queue(ctx context.Context) (Queue, error) {
	return call[Queue](ctx, c, http.MethodGet, hostV1+"/models/queue", nil)
}

// TimedOut is the error of a request that gave up at this place in the queue.
func (u QueueUpdate) TimedOut(waited time.Duration) error {
	return fault.New(http.StatusGatewayTimeout, "gave up waiting for the model after %s at %s", plain.Duration(waited), u.Reason).
		Fix("try again, or allow a longer wait")
}

// LeaseRun begins the agent of a Run that is a client's slot lease.
const LeaseRun = "lease:"
