package client

// SlotTurn is one stay in the model slot.
type SlotTurn struct {
	SlotUser
	GrantedAt     float64 `json:"granted_at"` // Unix time
	WaitedSeconds float64 `json:"waited_s"`
	HeldSeconds   float64 `json:"held_s"`
	Ending        string  `json:"ending"` // released or revoked; empty while it lasts
}
