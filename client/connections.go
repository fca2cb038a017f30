package client

import (
	"context"
	"net/http"
	"net/url"
)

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

// WithdrawnToken is the answer to WithdrawToken.
type WithdrawnToken struct {
	Provider  string `json:"provider"`
	Withdrawn bool   `json:"withdrawn"`
}

// ForwardTokens sends a running agent a token of each provider that is granted and connected.
func (c *Client) ForwardTokens(ctx context.Context, agent string) (ForwardedTokens, error) {
	return call[ForwardedTokens](ctx, c, http.MethodPost, agentPath(agent)+"/connections/forward", nil)
}

// ForwardToken sends a running agent one provider's token.
func (c *Client) ForwardToken(ctx context.Context, agent, provider string) (ForwardedToken, error) {
	return call[ForwardedToken](ctx, c, http.MethodPost, connectionPath(agent, provider)+"/forward", nil)
}

// WithdrawToken takes a token back from a running agent. While the grant stands, another follows later.
func (c *Client) WithdrawToken(ctx context.Context, agent, provider string) (WithdrawnToken, error) {
	return call[WithdrawnToken](ctx, c, http.MethodDelete, connectionPath(agent, provider), nil)
}

func connectionPath(agent, provider string) string {
	return agentPath(agent) + "/connections/" + url.PathEscape(provider)
}
