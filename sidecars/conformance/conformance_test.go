package conformance

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/internal/testkit"
)

// released serves the routes in which flagship 0.1.1 and email 0.6.0 differ from later flagships.
type released struct {
	id, contract string
	versionKeys  string
	answerField  string // that respond takes; empty for no such route
	cancelStatus int    // for an unknown run; 0 for no such route
}

func (a released) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply := func(status int, format string, args ...any) {
		w.WriteHeader(status)
		fmt.Fprintf(w, format, args...)
	}
	body, _ := io.ReadAll(r.Body)
	var fields object
	_ = json.Unmarshal(body, &fields)
	parts := strings.Split(r.URL.Path, "/")
	switch verb := parts[len(parts)-1]; {
	case verb == "version":
		reply(200, `{"apiVersion": %q, %s}`, a.contract, a.versionKeys)
	case verb == "query":
		w.Header().Set("Content-Type", "text/event-stream")
		reply(200, "data: %s\n\n", `{"type": "final", "answer": "OK"}`)
	case verb == "cancel" && a.cancelStatus != 0:
		reply(a.cancelStatus, `{"run_id": %q, "cancelled": false, "detail": "no such run"}`, parts[len(parts)-2])
	case verb == "respond" && a.answerField != "" && fields[a.answerField] == nil:
		reply(422, `{"detail": []}`)
	case verb == "respond" && a.answerField != "":
		reply(404, `{"detail": "no such run"}`)
	default:
		reply(404, `{"detail": "Not Found"}`)
	}
}

func TestCheckOfRoutesThatDifferBetweenAgents(t *testing.T) {
	const flagshipKeys, emailKeys = `"version": "0.1.1", "agent": "gaia"`, `"agentVersion": "0.6.0"`
	for name, c := range map[string]struct {
		agent released
		want  string
	}{
		"flagship 0.1.1 passes": {released{"gaia", "2.12", flagshipKeys, "response", 200}, "agrees:ok cancel:note respond:note "},
		"email 0.6.0 passes":    {released{"email", "2.14", emailKeys, "value", 404}, "agrees:ok cancel:note respond:ok "},
		"a missing route fails": {
			released{"own", "2.15", flagshipKeys, "", 0},
			"agrees:ok cancel:FAIL respond:FAIL memory:FAIL tool_decision:FAIL followup:FAIL ",
		},
		"a later flagship must remember a cancel": {
			released{"gaia", "2.24", flagshipKeys, "value", 200},
			"agrees:ok cancel:FAIL respond:ok memory:FAIL tool_decision:FAIL followup:FAIL ",
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(c.agent)
			defer server.Close()
			agent := client.RunningAgent{Token: "secret"}
			agent.ID, agent.BaseURL, agent.APIVersion = c.agent.id, &server.URL, &c.agent.contract
			var got strings.Builder
			for finding := range Check(t.Context(), agent) {
				for _, word := range []string{"agrees", "cancel", "respond", "memory", "tool_decision", "followup"} {
					if strings.Contains(finding.Check, word) {
						fmt.Fprintf(&got, "%s:%s ", word, finding.Result)
					}
				}
			}
			testkit.Equal(t, "the findings", got.String(), c.want)
		})
	}
}
