package custody

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/testkit"
)

func TestCustodyRoutes(t *testing.T) {
	t.Parallel()
	s, gaia := harness.NewCustody(t)
	email, nobody := s.Agent("email").Depositor(), harness.Depositor{T: t, URL: gaia.URL, Secret: ""}
	s.Must("custody", "verify")
	files, _ := filepath.Glob(s.Paths.InHost("gaiad-custody*"))
	testkit.Equal(t, "files before the first use", len(files), 0)
	for _, step := range []struct {
		who           harness.Depositor
		request, body string
		status        int
		part          string
	}{
		{nobody, "GET /version", "", 200, `{"apiVersion":"1.0"}`},
		{nobody, "POST /memory", "{", 403, "secret"},
		{harness.Depositor{T: t, URL: gaia.URL, Secret: s.Record().Token}, "GET /memory", "", 403, "secret"},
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
		{gaia, "POST /sessions", `{"session_id":"a%2Fb"}`, 200, `{"session_id":"a%2Fb"}`},
		{gaia, "GET /sessions/a%252Fb", "", 200, `{"session_id":"a%2Fb","transcript":[]}`},
		{gaia, "DELETE /sessions/a%252Fb", "", 200, "deleted"},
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
		if got := step.who.Call(method, path, step.body); got.Status != step.status || !strings.Contains(got.Body, step.part) {
			t.Errorf("%s %.60s: %d %s, want %d %s", step.request, step.body, got.Status, got.Body, step.status, step.part)
		}
	}

	gaia.Call("POST", "/sessions", `{"session_id":"long"}`).Want(200)
	for range 101 {
		gaia.Call("POST", "/sessions/long/messages", `{"role":"user","content":"x"}`).Want(200)
	}
	whole, part := gaia.Call("GET", "/sessions/long", ""), gaia.Call("GET", "/sessions/long?limit=100", "")
	testkit.Equal(t, "messages", len(harness.Parse[[]client.Message](t, whole.Field("transcript"))), 101)
	gaia.Call("GET", "/sessions/long?cursor="+harness.Parse[string](t, part.Field("next")), "").Want(200, `[{"seq":100,`)

	s.Must("stop-agent", "gaia")
	s.Agent("gaia").Depositor().Call("GET", "/memory", "").Want(200, `"id":2`)
	gaia.Call("GET", "/memory", "").Want(403)
}

func TestCustodyKeepsEveryAcknowledgedWriteWhenKilled(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	a, random := s.InstallAgent("gaia"), rand.New(rand.NewPCG(7, 7))
	var acknowledged sync.Map // text to id
	for round := range 5 {
		daemon := s.Process(s.Start().PID)
		gaia := a.Depositor()
		var writers sync.WaitGroup
		var count atomic.Int64
		for writer := range 8 {
			writers.Go(func() {
				for i := 0; ; i++ {
					text := fmt.Sprint(round, " ", writer, " ", i)
					id, err := gaia.Remember(text)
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
		s.Kill(daemon.PID)
		writers.Wait()
	}
	stored := map[string]uint64{}
	for _, row := range harness.Parse[client.RowPage](t, s.Must("custody", "list", "--agent=gaia", "--limit=0", "--json")).Rows {
		stored[row.Content] = row.ID
	}
	for text, id := range acknowledged.Range {
		testkit.Equal(t, "the id of "+text.(string), stored[text.(string)], id.(uint64))
	}
	s.Must("custody", "verify")
}

func TestCustodyCommands(t *testing.T) {
	t.Parallel()
	s, gaia := harness.NewCustody(t)
	gaia.Call("POST", "/memory", `{"item":"likes tea\u001b[2J"}`).Want(200)
	gaia.Call("POST", "/memory", `{"item":"the PIN is walrus"}`).Want(200)
	testkit.Contains(t, s.Must("custody", "list"), "gaia   2", "of 256 MiB")
	testkit.Contains(t, s.Must("custody", "search", "TEA"), "likes tea[2J")
	s.Must("custody", "export", "all.jsonl")
	s.Fails(1, []string{"custody", "export", "all.jsonl"}, "already exists")
	export, other := testkit.ReadFile(t, filepath.Join(s.Dir, "all.jsonl")), harness.NewScratch(t)
	imported := other.RunWithInput(export, "custody", "import", "-")
	t.Log("the import's stderr:", imported.Stderr)
	testkit.Contains(t, imported.Stdout, "Imported 2 rows")
	testkit.Equal(t, "the export of the import", other.Must("custody", "export"), export)
	testkit.Equal(t, "a backup to stdout", s.Must("custody", "backup", "-"), export)
	s.Fails(2, []string{"custody", "export", "--agent="}, "empty")
	s.Fails(1, []string{"custody", "restore", "--yes", "typo"}, "no backup or file", "gaiad custody backups")

	backup := strings.TrimSpace(s.Must("custody", "backup"))
	s.Fails(2, []string{"custody", "forget", "--yes"}, "say what")
	s.Fails(2, []string{"custody", "forget", "--agent=", "--kind=memory", "--yes"}, "empty")
	s.Fails(1, []string{"custody", "forget", "Walrus"}, "Erase 1 row in the store", "nothing was erased")
	testkit.Contains(t, testkit.ReadFile(t, backup), "walrus")
	testkit.Contains(t, s.RunWithInput("y\n", "custody", "forget", "Walrus").Stdout, "Erased 1 row")
	s.Fails(1, []string{"custody", "restore"}, "not damaged", "nothing was restored")
	s.Must("stop")
	testkit.Check(t, filepath.WalkDir(s.Paths.Host, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(strings.ToLower(testkit.ReadFile(t, path)), "walrus") {
			t.Errorf("%s still has the text", path)
		}
		return err
	}))
	testkit.Contains(t, s.Must("custody", "restore", "--yes", "all.jsonl"), "Restored 2 rows", "-replaced.jsonl")
}

func TestCustodyTakesOverWhatGAIAsDaemonKept(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	email, originals := s.InstallAgent("email"), map[string]string{}
	for _, name := range []string{"custody.db", "custody.db-wal"} {
		content := testkit.ReadFile(t, harness.ProjectFile("custody", "testdata", name))
		originals[testkit.WriteFile(t, s.Paths.InHost(name), content)] = content
	}
	for range 2 {
		s.Start()
		email.Depositor().Call("GET", "/memory", "").Want(200).
			WantFields("items", `[{"id":70000,"scope":"user","content":"only in the log","created_at":1700000200.125}]`)
		s.Must("stop")
	}
	for path, content := range originals {
		testkit.Equal(t, path+" is as it was", testkit.ReadFile(t, path) == content, true)
	}
}

func TestCustodyDamageStopsNothingElseAndOneCommandRestores(t *testing.T) {
	t.Parallel()
	s, gaia := harness.NewCustody(t)
	gaia.Call("POST", "/memory", `{"item":"precious"}`).Want(200)
	s.Must("stop")
	testkit.Check(t, os.Truncate(s.Paths.InHost("gaiad-custody.db"), 9000))
	s.Start()
	gaia = s.Agent("gaia").Depositor()
	gaia.Call("GET", "/memory", "").Want(503, "gaiad-custody.db", "gaiad custody restore")
	s.Fails(1, []string{"custody", "verify"}, "cut short")
	testkit.Equal(t, "an answer", s.Agent("gaia").Query("hello").Last().Type, "final")
	testkit.Contains(t, s.Must("custody", "backups"), "-auto.jsonl")
	testkit.Contains(t, s.Must("custody", "restore"), "Restored 1 row", "damaged-")
	gaia.Call("GET", "/memory", "").Want(200, "precious")
}

func TestCustodySessionFollowsTheUserAcrossAgentsAndRestarts(t *testing.T) {
	t.Parallel()
	s, gaia := harness.NewCustody(t)
	gaia.Call("POST", "/sessions", `{"session_id":"trip"}`).Want(200)
	answer := strings.TrimSpace(s.Must("ask", "--session", "trip", "Where to?"))
	s.Fails(1, []string{"ask", "--session", "trip", agentscript.Fail})
	s.Must("restart")
	s.Must("ask", "--session", "trip", "--agent", "email", "And then?")
	var sent client.Query
	for _, request := range s.Agent("email").Self().Seen {
		if strings.HasSuffix(request.Path, "/query") {
			sent = harness.Parse[client.Query](t, request.Body)
		}
	}
	testkit.Equal(t, "the context", fmt.Sprint(sent.Context), "[{user Where to?} {assistant "+answer+"}]")
	s.Agent("gaia").Depositor().Call("GET", "/sessions/trip", "").Want(200, `"transcript":[]`)
	testkit.Contains(t, s.Must("custody", "list", "--session", "trip"), "user: And then?")
}

func TestCustodyNoticesADeletedStore(t *testing.T) {
	t.Parallel()
	t.Run("while stopped, it is damage that a restore fixes", func(t *testing.T) {
		t.Parallel()
		s, gaia := harness.NewCustody(t)
		gaia.Call("POST", "/memory", `{"item":"precious"}`).Want(200)
		s.Must("stop")
		testkit.Check(t, os.Remove(s.Paths.InHost("gaiad-custody.db")))
		s.Fails(1, []string{"custody", "verify"}, "missing", "gaiad custody restore")
		s.Agent("gaia").Depositor().Call("POST", "/memory", `{"item":"new"}`).Want(503, "missing")
		testkit.Contains(t, s.Must("custody", "restore"), "Restored 1 row")
	})
	t.Run("while running, no write is lost", func(t *testing.T) {
		t.Parallel()
		harness.OnlyOn(t, "Windows does not let an open file be deleted", "linux", "darwin")
		s, gaia := harness.NewCustody(t)
		gaia.Call("POST", "/memory", `{"item":"before"}`).Want(200)
		testkit.Check(t, os.Remove(s.Paths.InHost("gaiad-custody.db")))
		testkit.Equal(t, "doctor reports it missing", strings.Contains(s.Run("doctor").Stdout, "it is missing"), false)
		_ = os.Remove(s.Paths.InHost("gaiad-custody.db"))
		gaia.Call("POST", "/memory", `{"item":"after"}`).Want(200)
		s.Kill(s.Record().PID)
		testkit.Contains(t, s.Must("custody", "export"), "before", "after")
		s.AwaitLog("custody.file_restored")
	})
}

func TestCustodyRefusesAnImportPastItsLimits(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	harness.OnlyOn(t, "it needs sparse files", "linux", "darwin")
	s := harness.NewScratch(t)
	for size, limit := range map[int64]string{200 << 20: "line 1: it is over the limit of 64 MiB", 17 << 30: "limit of 16 GiB"} {
		path := testkit.WriteFile(t, filepath.Join(s.Dir, "large.jsonl"), "")
		testkit.Check(t, os.Truncate(path, size))
		s.Fails(1, []string{"custody", "import", path}, limit)
	}
}
