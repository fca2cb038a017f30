// Package conformance checks a running agent against what the daemon and GAIA's clients expect of it.
// It calls the agent directly, as the Agent UI does, since the relay would fix some faults.
package conformance

import (
	"context"
	"errors"
	"iter"
	"strings"

	"gaiad/client"
	"gaiad/internal/contract"
	"gaiad/internal/plain"
	"gaiad/internal/secret"
)

// Result is how one check ended.
type Result string

// The results. A note is something that the contract allows, and the agent's author should know.
const (
	Pass Result = "ok"
	Note Result = "note"
	Fail Result = "FAIL"
)

// Finding is one check and its outcome.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	Detail string `json:"detail,omitempty"`
}

// remark is an outcome that is no fault.
type remark string

func (r remark) Error() string { return string(r) }

// checks are run in order. One with a version applies to the agents that claim it.
var checks = []struct {
	name  string
	since string
	run   func(*probe, context.Context) error
}{
	{"GET /version names both versions", "", (*probe).version},
	{"GET /v1/ID/version agrees with it", "", (*probe).relayedVersion},
	{"a foreign Host is refused", "", (*probe).foreignHost},
	{"a foreign Origin is refused", "", (*probe).foreignOrigin},
	{"a missing or wrong token is refused", "", (*probe).badTokens},
	{"GET /v1/ID/init reports readiness", "", (*probe).readiness},
	{"a malformed query is refused", "", (*probe).badQueries},
	{"a query streams events, then one final or error", "", (*probe).answer},
	{"a cancel that overtakes its query still counts", "", (*probe).earlyCancel},
	{"respond refuses an unknown run", "2.6", (*probe).respond},
	{"GET /v1/ID/memory is served", "2.13", listing("memory", "available", boolean)},
	{"tool_decision refuses an unknown run", "2.14", unknownRun("tool_decision", `{"decision": "deny"}`)},
	{"followup refuses an unknown run", "2.15", unknownRun("followup", `{"text": "and then?"}`)},
	{"GET /v1/ID/skills is served", "2.17", listing("skills", "skills", array)},
}

// Check yields a finding for each check as it is made, until ctx ends. The agent is asked one question.
func Check(ctx context.Context, agent client.RunningAgent) iter.Seq[Finding] {
	p := &probe{id: agent.ID, token: agent.Token, prefix: "/v1/" + agent.ID}
	if agent.BaseURL != nil && agent.APIVersion != nil {
		p.baseURL, p.contract = *agent.BaseURL, *agent.APIVersion
	}
	return func(yield func(Finding) bool) {
		for _, check := range checks {
			if !p.speaks(check.since) {
				continue
			}
			err := check.run(p, ctx)
			if ctx.Err() != nil || !yield(p.finding(check.name, err)) {
				return
			}
		}
	}
}

func (p *probe) speaks(since string) bool {
	return since == "" || contract.Speaks(p.id, p.contract, since)
}

func (p *probe) finding(name string, err error) Finding {
	found := Finding{Check: strings.Replace(name, "/ID/", "/"+p.id+"/", 1), Result: Pass}
	if err == nil {
		return found
	}
	found.Result, found.Detail = Fail, plain.Line(plain.Cut(secret.Hide(err.Error(), p.token), 500))
	if _, harmless := errors.AsType[remark](err); harmless {
		found.Result = Note
	}
	return found
}
