package openapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"

	"gaiad/docs"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// Each tour fills the lists that it then reads, since an empty one agrees with any schema.

func tourAgents(t *testing.T, v *tour) {
	v.Scratch = harness.NewScratch(t)
	gaia, server := v.InstallAgent("gaia"), v.InstallLemonade(harness.PinnedLemonade)
	daemon := v.Start()
	testkit.Equal(t, "the document is the one in docs", v.do("GET /openapi.json", "").Body == docs.OpenAPI, true)
	v.do("GET /status", "").WantFields("api_version", harness.Reply{T: t, Body: docs.OpenAPI}.Field("info", "version"))
	launchToken := v.do("POST /agents/gaia/ensure", `{"mode":"user"}`).Text("token")
	v.succeed(false, daemon.URL(), daemon.Token, "POST /v1/gaia/query", harness.QueryBody("hello", uuid.NewString()))
	for _, method := range []string{"GET", "HEAD", "OPTIONS", "DELETE", "POST", "PUT", "PATCH"} {
		v.succeed(false, daemon.URL(), daemon.Token, method+" /v1/gaia/any/method", "")
	}

	v.do("POST /lemonade/clients", fmt.Sprintf(`{"kind":"app","pids":[%d]}`, os.Getpid()))
	v.do("POST /lemonade/ensure", "")
	server.Load("tiny-a")
	v.Must(harness.ScheduleArgs("tea")...)
	first, second := gaia.Query(agentscript.Hold), gaia.Query(agentscript.Hold)
	first.Until("token")
	second.Until("token")
	lease := v.as(launchToken, "POST /models/lease", `{"model":"a","priority":"interactive","renewable":true,"max_hold_s":600,"name":"tour"}`).Text("lease_id")
	v.do("POST /models/lease", `{"model":"b","stream":true,"timeout":0.2}`).Want(200, `"error"`)
	waiter := harness.Open(t, v.Request("POST", "/host/v1/models/lease", `{"model":"b","stream":true}`))
	v.do("GET /models/queue", "").Want(200, `"model":"b"`)
	v.do("POST /previews", fmt.Sprintf(`{"name":"tour","pid":%d}`, os.Getpid()))
	v.do("GET /ps", "").Want(200, "tiny-a", "tea", first.RunID)
	v.do("GET /runs", "").Want(200, first.RunID)
	v.do("GET /agents", "")
	v.do("GET /metrics", "")
	v.do("GET /cache", "")
	v.do("POST /pause", `{"duration_s":60}`)
	v.do("GET /ps", "")
	v.do("POST /resume", "")
	v.do("POST /cache/ahead?owner=agent:gaia", "")
	v.do("DELETE /cache", "")
	v.do("GET /events?follow=false&last=50&level=routine", "").Want(200, "data:")

	for _, file := range []string{"", "/style.css", "/icon.svg", "/app.js", "/view.js", "/modules/dom.js"} {
		v.as("", "GET /dashboard"+file, "")
	}
	_, link, _ := strings.Cut(v.do("POST /dashboard/links", "").Text("url"), "#")
	session := v.as(link, "POST /dashboard/session", "").Text("session")
	v.as(session, "GET /dashboard/state", "")
	v.as(session, "GET /dashboard/log?of=agent:gaia", "")
	testkit.Check(t, waiter.Body.Close())
	testkit.Eventually(t, "the waiter has left", func() bool { return v.do("GET /models/queue", "").Field("waiting") == "[]" })
	v.as(launchToken, "POST /models/lease/"+lease+"/renew", "")
	v.as(launchToken, "POST /models/lease/"+lease+"/release", "")
	v.do("POST /runs/"+first.RunID+"/cancel", "")
	v.as(session, "POST /dashboard/runs/"+second.RunID+"/cancel", "")
	for _, verb := range []string{"load", "keep", "unload"} {
		v.as(session, "POST /dashboard/models/"+verb, `{"name":"tiny-a"}`)
	}
	v.as(session, "POST /dashboard/unload", "")
	v.as(session, "POST /dashboard/pause", "{}")
	v.as(session, "POST /dashboard/resume", "")
	for _, verb := range []string{"pause", "resume", "run"} {
		v.as(session, "POST /dashboard/schedules/"+verb, `{"name":"tea"}`)
	}
	v.do("POST /models/lease", `{"model":"b","stream":true,"timeout":null}`).Want(200, `"granted"`)
	v.as(session, "POST /dashboard/agents/gaia/restart", "")
	v.as(session, "POST /dashboard/agents/gaia/stop", "")
	v.do("POST /agents/gaia/verify", "")
	v.do("POST /agents/gaia/stop", "")

	for _, ending := range [][2]string{{"POST /handover", `{"drain_s":0}`}, {"POST /shutdown", ""}} {
		process := v.Process(v.Start().PID)
		v.do(ending[0], ending[1])
		testkit.Equal(t, "the daemon ends", process.EndsWithin(testkit.Patience), true)
	}
}

func tourLemonade(t *testing.T, v *tour) {
	v.Scratch = harness.NewScratch(t)
	v.InstallLemonade(harness.PinnedLemonade)
	v.Start()
	v.do("POST /lemonade/ensure", "")
	v.do("POST /lemonade/launch", `{"timeout_s":60}`)
	v.do("POST /lemonade/start", `{"ctx_size":4096}`)
	id := v.do("POST /lemonade/clients", fmt.Sprintf(`{"kind":"app","pids":[%d],"name":"tour"}`, os.Getpid())).Text("client_id")
	v.do("POST /models/downloads", fmt.Sprintf(`{"model":"large","done_bytes":1,"total_bytes":2,"pid":%d}`, os.Getpid()))
	v.do("POST /models/pull", `{"model":"tiny-a"}`)
	v.do("POST /models/test", `{"model":"tiny-a","job":"chat"}`)
	v.do("POST /lemonade/backends", `{"backend":"llamacpp:cpu"}`)
	v.do("POST /models/load", `{"model":"tiny-a","keep":true,"ctx_size":4096}`)
	for _, path := range []string{"/lemonade/clients", "/lemonade/status", "/lemonade/target", "/models?all=true"} {
		v.do("GET "+path, "")
	}
	v.do("POST /models/unload", `{"model":"tiny-a"}`)
	v.do("POST /models/import", fmt.Sprintf(`{"path":%q}`, testkit.WriteFile(t, filepath.Join(v.Dir, "own.gguf"), harness.EmptyGGUF)))
	v.do("POST /models/alias", `{"alias":"mine","model":"own"}`)
	v.do("POST /models/set", `{"model":"mine","ctx_size":4096,"idle_minutes":5}`)
	for _, verb := range []string{"default", "prepare"} {
		v.do("POST /models/"+verb, `{"model":"mine"}`)
	}
	v.do("GET /models/show?model=mine", "")
	v.do("POST /models/link", fmt.Sprintf(`{"paths":[%q]}`, filepath.Join(v.Dir, "own.gguf")))
	v.do("GET /models/search?words=tiny", "")
	v.do("POST /servers", fmt.Sprintf(`{"name":"desk","url":%q}`, v.ExternalLemonade("").Endpoint().BaseURL))
	v.do("GET /servers", "")
	v.do("DELETE /servers/desk", "")
	v.do("POST /models/remove", `{"model":"mine"}`)
	v.do("POST /lemonade/unload", "")
	v.do("DELETE /lemonade/clients/"+id, "")
	v.do("POST /lemonade/reconfigure", "")

	v.do("POST /schedules", `{"name":"tea","cron":"0 0 29 2 *","prompt":"Suggest a tea.","timeout_s":60}`)
	v.do("POST /schedules", `{"name":"once","at":"+1d","prompt":"Suggest a tea."}`)
	for _, verb := range []string{"run", "pause", "resume"} {
		v.do("POST /schedules/tea/"+verb, "")
	}
	for _, path := range []string{"/schedules", "/schedules/tea", "/schedules/tea/history?limit=5", "/schedule-history?limit=5"} {
		v.do("GET "+path, "").Want(200, `"tea"`)
	}
	v.do("DELETE /schedules/tea", "")
	v.do("POST /lemonade/stop", "")
	v.do("GET /lemonade/status", "")
}

func tourHub(t *testing.T, v *tour) {
	v.Scratch = harness.NewScratch(t)
	h, gaia := v.Hub(), v.Agent("gaia")
	h.Publish("gaia", "1.0.0", agentscript.Behaviour{})
	h.Put("/index.json", []byte(`{"schema_version":1,"agents":[{"id":"gaia","name":"GAIA","latest_version":"1.0.0","author":"AMD"}]}`))
	v.Start()
	v.do("POST /agents/gaia/install", `{"version":"1.0.0","trusted":true}`)
	gaia.AwaitInstall("status", `"completed"`)
	v.do("GET /agents/gaia/install-status", "")
	v.do("GET /catalog?refresh=true&include_unsupervised=true", "").Want(200, `"author"`)
	v.do("GET /catalog?installed_only=true", "").Want(200, `"gaia"`)

	file := h.File("assets", "2.0.0", "build", harness.AgentBinary(t, agentscript.Behaviour{AgentVersion: "2.0.0"}))
	lock, _ := json.Marshal(testkit.WriteFile(t, filepath.Join(v.Dir, "binaries.lock.json"), fmt.Sprintf(
		`{"schemaVersion":"1.0","agentVersion":"2.0.0","baseUrl":%q,"binaries":{%q:{"filename":"build","executable":%q,"sha256":%q}}}`,
		h.Server.URL+"/agents/assets/2.0.0", harness.HubPlatform, harness.ExeName("gaia-agent"), file.SHA256)))
	v.do("POST /agents/gaia/install-from-lock", fmt.Sprintf(`{"path":%s}`, lock))
	gaia.AwaitInstall("status", `"completed"`)
	v.do("POST /agents/gaia/rollback", "")
	v.do("DELETE /agents/gaia", "")
}

func tourCredentials(t *testing.T, v *tour) {
	m := harness.NewMailbox(t, 3600)
	v.Scratch = m.Scratch
	v.Grant(harness.GoogleGrant)
	v.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Providers: map[string]string{"amd": "amd-secret", "fireworks": "fw-secret"}})
	v.Start()
	m.Email.Ensure()
	v.do("POST /agents/email/connections/forward", "").Want(200, "google", "not_granted")
	v.do("POST /agents/email/connections/google/forward", "")
	v.do("DELETE /agents/email/connections/google", "")
	v.do("POST /providers/fireworks/key", `{"key":"fw-secret"}`)
	v.do("POST /providers/fireworks/authenticate", "")
	v.do("DELETE /providers/fireworks/key", "")
	v.do("POST /gateway/token", `{"token":"amd-secret"}`)
	v.do("POST /gateway/authenticate", "")
	v.do("DELETE /gateway/token", "")
}

func tourCustody(t *testing.T, v *tour) {
	var gaia harness.Depositor
	v.Scratch, gaia = harness.NewCustody(t)
	v.as("", "GET /version", "")
	for _, n := range []string{"1", "2"} {
		v.as(gaia.Secret, "POST /memory", `{"item":"likes tea","scope":"user"}`)
		v.as(gaia.Secret, "POST /sessions", `{"session_id":"s`+n+`"}`)
		v.as(gaia.Secret, "POST /sessions/s1/messages", `{"role":"user","content":"hello"}`)
		v.as(gaia.Secret, "POST /rag/chunks", `{"source":"zoo","chunks":["a zebra","a cat"],"replace":true}`)
		v.as(gaia.Secret, "POST /audit", `{"action_id":"`+n+`","action":"send","summary":"to Kim","ts":12.5}`)
	}
	for _, list := range []string{"/memory?scope=user&query=tea&", "/sessions?", "/sessions/s1?", "/rag/chunks?source=zoo&", "/audit?"} {
		next := v.as(gaia.Secret, "GET "+list+"limit=1", "").Text("next")
		v.as(gaia.Secret, "GET "+list+"cursor="+next, "")
	}
	v.as(gaia.Secret, "POST /rag/query", `{"query":"zebra","k":2}`).Want(200, "score")

	v.do("POST /custody/conversations/trip", `{"messages":[{"role":"user","content":"Where to?"}]}`)
	v.do("GET /custody/conversations/trip", "").Want(200, "Where to?")
	v.do("POST /custody/forget", `{"text":"Kim"}`)
	v.do("GET /custody", "")
	v.do("GET /custody/rows", "").Want(200, "forgotten")
	v.do("GET /custody/rows?agent=gaia&kind=message&id=0&session=s1&source=&text=hello", "").Want(200, "hello")
	export := v.do("GET /custody/export?agent=gaia", "").Body
	v.do("POST /custody/import", export)
	backup := v.do("POST /custody/backups", "").Field("name")
	v.do("PUT /custody", export)
	v.do("GET /custody/backups", "")
	v.do("POST /custody/restore", `{"backup":`+backup+`}`)
	v.do("POST /custody/verify", "")
	for _, path := range []string{"/memory/1", "/sessions/s1", "/rag/chunks?source=zoo"} {
		v.as(gaia.Secret, "DELETE "+path, "")
	}
}

// tourOpenAI uses a server that answers anything, as the stand-in Lemonade has no audio or images.
func tourOpenAI(t *testing.T, v *tour) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			Model  string
			Stream bool
		}
		_ = json.NewDecoder(r.Body).Decode(&asked)
		w.Header().Set("Content-Type", "application/json")
		switch {
		case asked.Model == "missing":
			w.WriteHeader(404)
			fmt.Fprint(w, `{"error":{"message":"no such model","code":"model_not_found"}}`)
		case asked.Stream:
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":1}}`+"\n\ndata: [DONE]\n\n")
		default:
			fmt.Fprint(w, `{"id":"m","data":[{"id":"m","embedding":[1]}],"tokens":[1]}`)
		}
	}))
	t.Cleanup(server.Close)
	v.Scratch = harness.NewScratch(t)
	v.Setenv("LEMONADE_BASE_URL=" + server.URL + "/api/v1")
	app := v.EnableOpenAI()
	v.do("POST /openai/enable", fmt.Sprintf(`{"port":%s}`, v.do("GET /openai", "").Field("port")))
	v.succeed(true, app.URL, v.do("POST /openai/keys", `{"name":"scraper","scope":"metrics"}`).Text("key"), "GET /metrics", "")
	for _, path := range []string{"/v1/health", "/v1/models", "/v1/models/m", "/api/tags", "/api/ps", "/api/version"} {
		v.succeed(true, app.URL, app.Key, "GET "+path, "")
	}
	v.succeed(true, app.URL, app.Key, "POST /v1/chat/completions", `{"model":"m","stream":true}`).Want(200, "[DONE]")
	const messages = `"messages":[{"role":"user","content":"hi"}],`
	questions := map[string]string{ // the translated routes need one
		"/v1/messages": messages + `"max_tokens":9,`, "/v1/messages/count_tokens": messages, "/v1/responses": `"input":"hi",`,
		"/api/embed": `"input":"hi",`, "/api/embeddings": `"prompt":"hi",`,
	}
	for _, o := range harness.APIOperations() {
		if o.OnOpenAIPort() && o.Method == "POST" {
			question := questions[o.Path]
			v.succeed(true, app.URL, app.Key, o.String(), `{`+question+`"model":"m"}`)
			for body, status := range map[string]int{`{` + question + `"model":"missing"}`: 404, `{"model":7}`: 400} {
				testkit.Check(t, o.CheckReply(harness.Send(t, harness.NewRequest(t, "POST", app.URL+o.Path, app.Key, body)).Want(status)))
			}
		}
	}
	v.do("POST /openai/keys/app/allowance", `{"cloud":true}`)
	v.do("POST /openai/app-keys", `{"app":"codex"}`)
	v.do("GET /openai/keys", "")
	v.do("DELETE /openai/keys/scraper", "")
	v.do("POST /openai/disable", "")
}
