package client

// ForwardedToken describes an OAuth access token that an agent was sent. No reply holds the token itself.
type ForwardedToken struct {
	Provider  string   `json:"provider"`
	Scopes    []string `json:"scopes"`
	ExpiresAt float64  `json:"expires_at"` // Unix seconds
	Forwarded bool     `json:"forwarded"`
}

// ForwardedTokens is what became of each of an agent's providers.
type ForwardedTokens struct {
	AgentID   string            `json:"agent_id"`
	Forwarded []ForwardedToken  `json:"forwarded"`
	Skipped   []SkippedProvider `json:"skipped"`
	Errors    []FailedProvider  `json:"errors"`
}

// SkippedProvider is one that the user has not set up for the agent.
type SkippedProvider struct {
	Provider string `json:"provider"`
	Reason   string `json:"reason"` // not_granted or not_connected
}

// FailedProvider is one whose token could not be had or delivered.
type FailedProvider struct {
	Provider string `json:"provider"`
	Error    string `json:"error"`
}

// WithdrawnToken is a token that was taken back from an agent.
type WithdrawnToken struct {
	Provider  string `json:"provider"`
	Withdrawn bool   `json:"withdrawn"`
}
