package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// depositor calls the custody routes with what a running sidecar found in its environment.
type depositor struct {
	t           testing.TB
	url, secret string
}

func (a *agent) depositor() depositor {
	a.ensure()
	env := a.self().Env
	return depositor{a.s.t, env["GAIA_HOST_CUSTODY_URL"] + "/host/v1", env["GAIA_HOST_CUSTODY_SECRET"]}
}

func (d depositor) call(method, path, body string) reply {
	d.t.Helper()
	return send(d.t, newRequest(d.t, method, d.url+path, d.secret, body))
}

func newCustody(t *testing.T) (*scratch, depositor) {
	s := newScratch(t)
	s.installAgent("gaia")
	s.installAgent("email")
	s.start()
	return s, s.agent("gaia").depositor()
}

func TestCustodyRoutes(t *testing.T) {
	t.Parallel()
	s, gaia := newCustody(t)
	email, nobody := s.agent("email").depositor(), depositor{t, gaia.url, ""}
	s.must("custody", "verify")
	files, _ := filepath.Glob(s.paths.InHost("gaiad-custody*"))
	testkit.Equal(t, "files before the first use", len(files), 0)
	for _, step := range []struct {
		who           depositor
		request, body string
		status        int
		part          string
	}{
		{nobody, "GET /version", "", 200, `{"apiVersion":"1.0"}`},
		{nobody, "POST /memory", "{", 403, "secret"},
		{depositor{t, gaia.url, s.record().Token}, "GET /memory", "", 403, "secret"},
		{gaia, "GET /custody/export", "", 401, "Invalid client token"},
		{gaia, "POST /memory", `{"item":"ÉCOLE","scope":"user","agent_id":"email"}`, 200, `{"id":1}`},
		{gaia, "POST /memory", `{"content":{"a": 1}}`, 200, `{"id":2}`},
		{gaia, "GET /memory?query=%C3%A9cole", "", 200, `{"items":[{"id":1,"scope":"user","content":"ÉCOLE","created_at":1`},
		{gaia, "GET /memory?scope=agent", "", 200, `"content":"{\"a\":1}"`},
		{gaia, "GET /memory?limit=1", "", 200, `"next":"`},
		{gaia, "GET /memory?query=%25", "", 200, `{"items":[]}`},
		{email, "GET /memory", "", 200, `{"items":[]}`},
		{email, "DELETE /memory/1", "", 404, "no memory 1"},
		{gaia, "DELETE /memory/1", "", 200, `{"deleted":1}`},
		{gaia, "DELETE /memory/x", "", 400, "number"},
		{gaia, "GET /memory?scope=", "", 400, "scope"},
		{gaia, "GET /memory?limit=0", "", 400, "limit"},
		{gaia, "GET /memory?cursor=AAAA", "", 400, "cursor"},
		{gaia, "POST /memory", `{"item":""}`, 400, "item"},
		{gaia, "POST /memory", `{"item":"x","scope":"all"}`, 400, "scope"},
		{gaia, "POST /memory", "", 422, "object"},
		{gaia, "POST /memory", "[]", 422, "object"},
		{gaia, "POST /memory", `{"item":"` + strings.Repeat("x", 1<<20+1) + `"}`, 413, "1.0 MiB"},
		{email, "POST /sessions", "", 200, `{"session_id":"`},
		{gaia, "POST /sessions", `{"session_id":"a/b"}`, 200, `{"session_id":"a/b"}`},
		{gaia, "POST /sessions", `{"session_id":"a/b"}`, 403, "exists"},
		{gaia, "GET /sessions/a%2Fb", "", 200, `{"session_id":"a/b","transcript":[]}`},
		{gaia, "POST /sessions/a%2Fb/messages", `{"role":"user","content":""}`, 200, `{"seq":0}`},
		{gaia, "GET /sessions/a%2Fb", "", 200, `[{"seq":0,"role":"user","content":"","created_at":1`},
		{gaia, "POST /sessions/a%2Fb/messages", `{"role":"user","content":null}`, 400, "content"},
		{gaia, "POST /sessions/a%2Fb/messages", `{"content":"x"}`, 400, "role"},
		{email, "POST /sessions/a%2Fb/messages", `{"role":"user","content":"x"}`, 403, "another agent"},
		{email, "GET /sessions/a%2Fb", "", 403, "another agent"},
		{email, "DELETE /sessions/a%2Fb", "", 403, "another agent"},
		{gaia, "GET /sessions", "", 200, `{"sessions":[{"session_id":"a/b","created_at":1`},
		{gaia, "DELETE /sessions/a%2Fb", "", 200, "deleted"},
		{gaia, "GET /sessions/a%2Fb", "", 404, "no session"},
		{gaia, "POST /rag/chunks", `{"source":"zoo","chunks":["a zebra","a cat"]}`, 200, `{"ids":[1,2]}`},
		{gaia, "POST /rag/query", `{"query":"a ZEBRA"}`, 200, `{"chunks":[{"id":1,"content":"a zebra","source":"zoo","created_at":1`},
		{email, "POST /rag/query", `{"query":"zebra"}`, 200, `{"chunks":[]}`},
		{gaia, "POST /rag/query", `{"query":""}`, 400, "query"},
		{gaia, "POST /rag/query", `{"query":"a","k":4.0}`, 400, "1 to 50"},
		{gaia, "POST /rag/query", `{"query":"a","k":null}`, 400, "1 to 50"},
		{gaia, "POST /rag/query", `{"query":"a","k":51}`, 400, "1 to 50"},
		{gaia, "GET /rag/chunks?source=zoo", "", 200, "a cat"},
		{gaia, "DELETE /rag/chunks?source=zoo", "", 200, `{"deleted":2}`},
		{gaia, "POST /audit", `{"action_id":"1","action":"send","ts":12.5}`, 200, `{"seq":1}`},
		{email, "POST /audit", `{"action_id":"1","action":"send"}`, 200, `{"seq":2}`},
		{gaia, "POST /audit", `{"action_id":"1","action":"send"}`, 409, "already"},
		{gaia, "POST /audit", `{"action_id":"2"}`, 400, "action"},
		{gaia, "POST /audit", `{"action_id":"2","action":"send","ts":"now"}`, 422, "number"},
		{gaia, "GET /audit", "", 200, `{"entries":[{"seq":1,"action_id":"1","action":"send","summary":"","ts":12.5,"hash":"`},
	} {
		method, path, _ := strings.Cut(step.request, " ")
		if got := step.who.call(method, path, step.body); got.status != step.status || !strings.Contains(got.body, step.part) {
			t.Errorf("%s %.60s: %d %s, want %d %s", step.request, step.body, got.status, got.body, step.status, step.part)
		}
	}

	gaia.call("POST", "/sessions", `{"session_id":"long"}`).want(200)
	for range 101 {
		gaia.call("POST", "/sessions/long/messages", `{"role":"user","content":"x"}`).want(200)
	}
	whole, part := gaia.call("GET", "/sessions/long", ""), gaia.call("GET", "/sessions/long?limit=100", "")
	testkit.Equal(t, "messages", len(parse[[]client.Message](t, whole.field("transcript"))), 101)
	gaia.call("GET", "/sessions/long?cursor="+parse[string](t, part.field("next")), "").want(200, `[{"seq":100,`)

	s.must("stop-agent", "gaia")
	s.agent("gaia").depositor().call("GET", "/memory", "").want(200, `"id":2`)
	gaia.call("GET", "/memory", "").want(403)
}

func TestCustodyKeepsEveryAcknowledgedWriteWhenKilled(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	a, random := s.installAgent("gaia"), rand.New(rand.NewPCG(7, 7))
	var acknowledged sync.Map // text to id
	for round := range 5 {
		daemon := s.process(s.start().PID)
		gaia := a.depositor()
		var writers sync.WaitGroup
		var count atomic.Int64
		for writer := range 8 {
			writers.Go(func() {
				for i := 0; ; i++ {
					text := fmt.Sprint(round, " ", writer, " ", i)
					id, err := gaia.remember(text)
					if err != nil {
						return
					}
					acknowledged.Store(text, id)
					count.Add(1)
				}
			})
		}
		enough := 1 + random.Int64N(200)
		testkit.Eventually(t, "enough is written", func() bool { return count.Load() >= enough })
		s.kill(daemon.PID)
		writers.Wait()
	}
	stored := map[string]uint64{}
	for _, row := range parse[client.RowPage](t, s.must("custody", "list", "--agent=gaia", "--limit=0", "--json")).Rows {
		stored[row.Content] = row.ID
	}
	for text, id := range acknowledged.Range {
		testkit.Equal(t, "the id of "+text.(string), stored[text.(string)], id.(uint64))
	}
	s.must("custody", "verify")
}

func (d depositor) remember(text string) (uint64, error) {
	response, err := loopback.Client.Do(newRequest(d.t, http.MethodPost, d.url+"/memory", d.secret, fmt.Sprintf(`{"item":%q}`, text)))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	testkit.Equal(d.t, "the status", response.StatusCode, 200)
	var reply struct{ ID uint64 }
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply.ID, err
}

func TestCustodyCommands(t *testing.T) {
	t.Parallel()
	s, gaia := newCustody(t)
	gaia.call("POST", "/memory", `{"item":"likes tea\u001b[2J"}`).want(200)
	gaia.call("POST", "/memory", `{"item":"the PIN is walrus"}`).want(200)
	testkit.Contains(t, s.must("custody", "list"), "gaia   2", "of 256.0 MiB")
	testkit.Contains(t, s.must("custody", "search", "TEA"), "likes tea[2J")
	s.must("custody", "export", "all.jsonl")
	s.fails(1, []string{"custody", "export", "all.jsonl"}, "already exists")
	export, other := testkit.ReadFile(t, filepath.Join(s.dir, "all.jsonl")), newScratch(t)
	testkit.Contains(t, other.runWithInput(export, "custody", "import", "-").stdout, "Imported 2 rows")
	testkit.Equal(t, "the export of the import", other.must("custody", "export"), export)
	testkit.Equal(t, "a backup to stdout", s.must("custody", "backup", "-"), export)
	s.fails(2, []string{"custody", "export", "--agent="}, "empty")
	s.fails(1, []string{"custody", "restore", "--yes", "typo"}, "no backup or file", "gaiad custody backups")

	backup := strings.TrimSpace(s.must("custody", "backup"))
	s.fails(2, []string{"custody", "forget", "--yes"}, "say what")
	s.fails(2, []string{"custody", "forget", "--agent=", "--kind=memory", "--yes"}, "empty")
	s.fails(1, []string{"custody", "forget", "Walrus"}, "Erase 1 row in the store", "nothing was erased")
	testkit.Contains(t, testkit.ReadFile(t, backup), "walrus")
	testkit.Contains(t, s.runWithInput("y\n", "custody", "forget", "Walrus").stdout, "Erased 1 row")
	s.fails(1, []string{"custody", "restore"}, "not damaged", "nothing was restored")
	s.must("stop")
	testkit.Check(t, filepath.WalkDir(s.paths.Host, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(strings.ToLower(testkit.ReadFile(t, path)), "walrus") {
			t.Errorf("%s still has the text", path)
		}
		return err
	}))
	testkit.Contains(t, s.must("custody", "restore", "--yes", "all.jsonl"), "Restored 2 rows", "-replaced.jsonl")
}

func TestCustodyTakesOverWhatGAIAsDaemonKept(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	email, originals := s.installAgent("email"), map[string]string{}
	for _, name := range []string{"custody.db", "custody.db-wal"} {
		content := testkit.ReadFile(t, filepath.Join("..", "custody", "testdata", name))
		originals[testkit.WriteFile(t, s.paths.InHost(name), content)] = content
	}
	for range 2 {
		s.start()
		email.depositor().call("GET", "/memory", "").want(200).
			wantFields("items", `[{"id":70000,"scope":"user","content":"only in the log","created_at":1700000200.125}]`)
		s.must("stop")
	}
	for path, content := range originals {
		testkit.Equal(t, path+" is as it was", testkit.ReadFile(t, path) == content, true)
	}
}

func TestCustodyDamageStopsNothingElseAndOneCommandRestores(t *testing.T) {
	t.Parallel()
	s, gaia := newCustody(t)
	gaia.call("POST", "/memory", `{"item":"precious"}`).want(200)
	s.must("stop")
	testkit.Check(t, os.Truncate(s.paths.InHost("gaiad-custody.db"), 9000))
	s.start()
	gaia = s.agent("gaia").depositor()
	gaia.call("GET", "/memory", "").want(503, "gaiad-custody.db", "gaiad custody restore")
	s.fails(1, []string{"custody", "verify"}, "cut short")
	testkit.Equal(t, "an answer", s.agent("gaia").query("hello").last().Type, "final")
	testkit.Contains(t, s.must("custody", "backups"), "-auto.jsonl")
	testkit.Contains(t, s.must("custody", "restore"), "Restored 1 row", "damaged-")
	gaia.call("GET", "/memory", "").want(200, "precious")
}

func TestCustodySessionFollowsTheUserAcrossAgentsAndRestarts(t *testing.T) {
	t.Parallel()
	s, gaia := newCustody(t)
	gaia.call("POST", "/sessions", `{"session_id":"trip"}`).want(200)
	answer := strings.TrimSpace(s.must("ask", "--session", "trip", "Where to?"))
	s.fails(1, []string{"ask", "--session", "trip", agentscript.Fail})
	s.must("restart")
	s.must("ask", "--session", "trip", "--agent", "email", "And then?")
	var sent client.Query
	for _, request := range s.agent("email").self().Seen {
		if strings.HasSuffix(request.Path, "/query") {
			sent = parse[client.Query](t, request.Body)
		}
	}
	testkit.Equal(t, "the context", fmt.Sprint(sent.Context), "[{user Where to?} {assistant "+answer+"}]")
	s.agent("gaia").depositor().call("GET", "/sessions/trip", "").want(200, `"transcript":[]`)
	testkit.Contains(t, s.must("custody", "list", "--session", "trip"), "user: And then?")
}
