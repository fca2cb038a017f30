// Package script is how a test tells the stand-in agent to behave.
package script

// Marker precedes a Behaviour, as JSON, at the very end of the agent's executable. That gives each
// published version its own digest and conduct. A file named <executable>.json overrides it.
const Marker = "\nstandin-behaviour:"

// Behaviour is how the stand-in acts. The zero value is a healthy agent.
type Behaviour struct {
	Service      string // by default gaia-agent-<id>, with the id taken from its token variable
	APIVersion   string // 2.24 if empty; "-" leaves it out
	AgentVersion string // 1.0.0 if empty

	ExitAtStart  string // print this and its token, then exit 1
	ExitTimes    int    // for the first so many starts; 0 for all
	NeverHealthy bool
	NeverListens bool // it says which port it was given, and leaves that free
	IgnoreStop   bool // it ignores SIGTERM

	UsesVariables bool   // as the flagship 0.1.1: it asks the model, which it finds only by LEMONADE_BASE_URL and LEMONADE_API_KEY
	NotReady      string // the hint with which its readiness route refuses
	PrintsVersion string // what --version prints

	WindsDown int // a session is still busy for so many queries after each turn, as while the flagship extracts memories

	NoDecisions bool // as email 0.6.0: it has no tool_decision route, and declines each action at once
	Impatient   bool // it has the route, but declines before a decision comes
}

// The questions that make the agent do something other than repeat them.
const (
	Hold     = "hold"      // one token, then wait for POST /v1/<id>/release or a cancel
	Crash    = "crash"     // one token, then exit in the middle of an event
	Quit     = "quit"      // one token, then end the stream with no terminal event
	Fail     = "fail"      // an error event
	Confirm  = "confirm"   // ask for a confirmation
	Recall   = "recall"    // tell the session's turn, and the history that it has
	Input    = "input"     // ask a question with two choices
	ToolFail = "tool-fail" // a tool fails, and the run ends normally
)

// Self is the reply of GET /v1/<id>/self.
type Self struct {
	Args []string
	Dir  string
	Env  map[string]string
	Seen []Request // every request but health checks
}

// Request is one request that the agent served.
type Request struct {
	Method, Path, Body string
}
