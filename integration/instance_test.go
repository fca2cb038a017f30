package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/instance"
	"gaiad/internal/filelock"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func TestTwentyStartsGiveOneDaemon(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	var starts []*running
	for range 20 {
		starts = append(starts, s.begin(s.command("start")))
	}
	for _, start := range starts {
		got := start.wait() // returns only if the daemon holds none of the pipes
		testkit.Equal(t, "exit code", got.code, 0)
		testkit.Contains(t, got.stdout, "pid "+strconv.Itoa(s.record().PID))
	}
	testkit.Equal(t, "processes", len(s.processes()), 1)
}

func TestTheRecordAndStatusAreWhatGAIAReads(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.setenv("GIN_MODE=production", "HTTP_PROXY=http://127.0.0.1:1")
	record := s.start()
	file := reply{t: t, body: testkit.ReadFile(t, s.paths.InHost("instance.json"))}
	file.wantFields("host", `"127.0.0.1"`, "api_version", `"1.5"`, "service", `"gaia-daemon"`, "gaia_version", `"0.25.4"`, "version_file", "")
	testkit.Equal(t, "the token's form", regexp.MustCompile(`^[\w-]{43}$`).MatchString(record.Token), true)
	private, err := safefile.IsPrivate(s.paths.InHost("instance.json"))
	testkit.Equal(t, "the record is private", private && err == nil, true)
	testkit.Equal(t, "the command line", strings.HasSuffix(s.processes()[s.process(record.PID)], " serve -m gaia.daemon"), true)

	for _, prefix := range []string{"/daemon/v1", "/host/v1"} {
		status := s.call(http.MethodGet, prefix+"/status", "").want(200).wantFields(
			"service", `"gaia-daemon"`, "api_version", `"1.5"`, "pid", strconv.Itoa(record.PID), "port", strconv.Itoa(record.Port),
			"started_at", file.field("started_at"), "agent_read_timeout_s", "300", "relayed_turns", "0")
		testkit.Equal(t, "pending jobs", status.field("clock", "pending_jobs"), "0")
	}
	daemon := s.process(record.PID)
	s.call(http.MethodPost, "/host/v1/shutdown", "").want(200).wantFields("status", `"stopping"`, "pid", strconv.Itoa(record.PID))
	testkit.Equal(t, "it exits", daemon.EndsWithin(testkit.Patience), true)
	testkit.Equal(t, "the record remains", testkit.Exists(s.paths.InHost("instance.json")), false)
	testkit.Equal(t, "the token is in the log", strings.Contains(s.log(), record.Token), false)
	testkit.Equal(t, "the next token is the same", s.start().Token == record.Token, false)
}

func TestCallersAreChecked(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	record := s.start()
	with := func(path, header, value string) reply {
		request := s.request(http.MethodGet, path, "")
		if request.Header.Set(header, value); header == "Host" {
			request.Host = value
		}
		return send(t, request)
	}
	for _, path := range []string{"/daemon/v1/status", "/host/v1/agents", "/v1/gaia/init"} {
		missing := with(path, "Authorization", "").want(401, "Authorization", "token", "instance.json")
		testkit.Equal(t, "the challenge", missing.header.Get("WWW-Authenticate"), "Bearer")
		with(path, "Authorization", "Basic "+record.Token).want(401)
		with(path, "Authorization", "Bearer wrong").want(401, "Invalid client token")
		with(path, "Host", "localhost.example.com").want(400, `"detail"`)
		with(path, "Origin", "https://example.com").want(403, `"detail"`)
		with(path, "Origin", "null").want(403)
	}
	with("/daemon/v1/status", "Authorization", "bEARER "+record.Token).want(200)
	with("/daemon/v1/status", "Origin", "http://localhost:4200").want(200)
	with("/daemon/v1/status", "Host", "[::1]:1").want(200)
	for _, path := range []string{"/", "/daemon/v1/status/", "/daemon/v1/setup/plan", "/daemon/v1/gpu-memory", "/daemon/v1/models/queue"} {
		s.call(http.MethodGet, path, "").want(404).wantFields("detail", `"Not Found"`)
	}
	s.call(http.MethodGet, "/daemon/v1/shutdown", "").want(405, `"detail"`)
}

func TestStartWorksWhileItsParentHoldsGAIAsLock(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	testkit.Check(t, s.paths.MakeHost())
	lock, err := filelock.Try(s.paths.InHost("instance.lock"))
	testkit.Check(t, err)
	defer lock.Release()
	s.must("daemon", "start")
	s.must("daemon", "restart")
}

func TestServeRunsInTheForegroundAndASecondOneMakesWay(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	first := s.begin(s.command("serve"))
	testkit.Eventually(t, "it serves", func() bool { return first.stderr.Has("is serving on") })
	testkit.Equal(t, "the record's pid", s.record().PID, first.process.PID)
	s.fails(0, []string{"serve", "-m", "gaia.daemon"}, "another daemon is running")
	testkit.Contains(t, s.must("logs", "-n", "50"), "is serving on")
	s.must("stop")
	testkit.Equal(t, "its exit code", first.wait().code, 0)
}

func TestCommandsWithNoDaemon(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	testkit.Contains(t, s.fails(3, []string{"status"}).stdout, "not running")
	testkit.Contains(t, s.fails(3, []string{"status", "--json"}).stdout, `"running": false`)
	testkit.Contains(t, s.must("daemon", "status"), "not running")
	testkit.Contains(t, s.must("stop"), "not running")
	testkit.Equal(t, "logs", s.must("logs"), "")
	testkit.Contains(t, s.must("version"), "gaiad ")
	testkit.Contains(t, s.must("completion", "bash"), "gaiad")
	s.fails(1, []string{"agents"}, "gaiad start")
	s.fails(1, []string{"stop-agent", "gaia"}, "gaiad start")
	s.fails(1, []string{"logs", "--agent", "../x"}, "no agent")
	for _, args := range [][]string{{"nonsense"}, {"daemon", "nonsense"}, {"start", "--bad"}, {"start-agent"}, {"kill"}, {"ask"}, {"logs", "-n", "-1"}} {
		s.fails(2, args, "--help")
	}
	testkit.Equal(t, "looking made a home", testkit.Exists(s.paths.Root), false)
}

func TestAStaleRecordNeverGetsAStrangerSignalled(t *testing.T) {
	t.Parallel()
	other, s := newScratch(t), newScratch(t)
	stranger := other.start() // even its command line is a daemon's
	testkit.WriteFile(t, s.paths.InHost("instance.json"), fmt.Sprintf(
		`{"pid": %d, "port": %d, "token": "old", "api_version": "1.5", "started_at": %d}`, stranger.PID, stranger.Port, time.Now().Add(-time.Hour).Unix()))
	stale := testkit.ReadFile(t, s.paths.InHost("instance.json"))
	s.must("start")
	s.must("stop")
	testkit.WriteFile(t, s.paths.InHost("instance.json"), stale)
	s.must("stop")
	other.call(http.MethodGet, "/daemon/v1/status", "").want(200)
}

func TestABusyDaemonIsKeptAndAHungOneIsReplaced(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	frozen := s.process(s.start().PID)
	freeze(t, frozen)
	s.fails(1, []string{"start"}, "does not answer", "gaiad restart")
	testkit.Equal(t, "the busy daemon lives", frozen.Alive(), true)
	reply{t: t, body: testkit.ReadFile(t, s.paths.InHost("busy_since.json"))}.wantFields("pid", strconv.Itoa(frozen.PID))

	now := time.Now().Unix()
	testkit.WriteFile(t, s.paths.InHost("busy_since.json"), fmt.Sprintf(`{"pid": %d, "since": %d, "last": %d}`, frozen.PID, now-121, now))
	testkit.Equal(t, "the same daemon serves", s.start().PID == frozen.PID, false)
	testkit.Equal(t, "the hung daemon lives", frozen.Alive(), false)
	testkit.Equal(t, "the busy record remains", testkit.Exists(s.paths.InHost("busy_since.json")), false)
}

// referenceDaemon answers as GAIA's Python daemon does, and like it takes no lifetime lock.
const referenceDaemon = `
import http.server, json, os, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, status, body):
        self.send_response(status); self.end_headers(); self.wfile.write(json.dumps(body).encode())
    def do_GET(self):
        known = {"/daemon/v1/status": record, "/daemon/v1/agents": {"agents": [{"agent_id": "assistant", "state": "running", "mode": "user"}]}}
        self.answer(200 if self.path in known else 404, known.get(self.path, {"detail": "Not Found"}))
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/daemon/v1/shutdown":
            return self.answer(404, {"detail": "Not Found"})
        self.answer(200, {"status": "stopping"}); os.remove(sys.argv[1]); os._exit(0)
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
record = {"pid": os.getpid(), "port": server.server_port, "token": "t", "host": "127.0.0.1",
          "api_version": "1.5", "service": "gaia-daemon", "started_at": time.time()}
with open(sys.argv[1], "w") as file: json.dump(record, file)
server.serve_forever()
`

func TestGAIAsOwnDaemonIsAttachedToAndReplacedByARestart(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	testkit.Check(t, s.paths.MakeHost())
	script := testkit.WriteFile(t, filepath.Join(s.dir, "reference.py"), referenceDaemon)
	reference := s.begin(s.commandOf(realPython(t), script, s.paths.InHost("instance.json"), "-m", "gaia.daemon"))
	testkit.Eventually(t, "it answers", func() bool { _, err := instance.Find(t.Context(), s.paths); return err == nil })

	testkit.Contains(t, s.must("start"), "already running")
	s.fails(0, []string{"serve"}, "another daemon is running")
	testkit.Contains(t, s.must("status"), "GAIA's own daemon")
	s.must("restart")
	testkit.Equal(t, "it was asked to exit", reference.wait().code, 0)
	testkit.Contains(t, s.must("status", "--json"), `"gaiad_version": "0`)
	s.agent("assistant").await(client.AgentRunning)
}

func TestTheDaemonExitsWhenItsHomeOrRecordIsDeleted(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*scratch) error{
		"record": func(s *scratch) error { return os.Remove(s.paths.InHost("instance.json")) },
		"home": func(s *scratch) error {
			onlyOn(s.t, "open files cannot be deleted", "linux", "darwin")
			return os.RemoveAll(s.paths.Root)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScratch(t)
			s.installLemonade(pinnedLemonade)
			s.must("ask", "hello")
			testkit.Check(t, remove(s))
			testkit.Eventually(t, "everything has ended", func() bool { return len(s.processes()) == 0 })
			testkit.Equal(t, "the home exists", testkit.Exists(s.paths.Root), name == "record")
		})
	}
}

func TestAGarbledRecordIsRepaired(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	before := s.start()
	testkit.WriteFile(t, s.paths.InHost("instance.json"), `{"pid": 1`)
	testkit.Equal(t, "the daemon that start finds", s.start(), before)
	testkit.Eventually(t, "it is logged", func() bool { return strings.Contains(s.log(), "garbled") })
}

func TestTheDaemonExitsWithAnotherProcess(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	parent := s.begin(s.commandOf(standin(t, "agent"), "--linger"))
	s.setenv("GAIA_DAEMON_EXIT_WITH_PID=" + strconv.Itoa(parent.process.PID))
	daemon := s.process(s.start().PID)
	s.kill(parent.process.PID)
	testkit.Equal(t, "it exits", daemon.EndsWithin(testkit.Patience), true)
	testkit.Contains(t, s.log(), "GAIA_DAEMON_EXIT_WITH_PID")
}

func TestABadVariableFailsTheStartAndIsNamed(t *testing.T) {
	t.Parallel()
	for _, pair := range []string{"GAIA_DAEMON_EXIT_WITH_PID=0", "GAIA_DAEMON_IDLE_EXIT_MINUTES=soon", "GAIA_DAEMON_EXTRA_SPECS=missing.json"} {
		s := newScratch(t)
		s.setenv(pair)
		name, _, _ := strings.Cut(pair, "=")
		s.fails(1, []string{"start"}, name)
	}
}

func TestDamagedRecordsAreSetAsideAndSettingsAreKept(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	for _, name := range []string{"instance.json", "sidecars.json", "resume.json", "busy_since.json", "gaiad.toml"} {
		testkit.WriteFile(t, s.paths.InHost(name), "\x00[broken")
	}
	s.start()
	testkit.Contains(t, s.log(), "sidecars.json.damaged", "resume.json.damaged")
	testkit.Contains(t, s.must("status"), "Problem:", "gaiad.toml")
	s.fails(1, []string{"start-agent", "assistant"}, "gaiad.toml")
	testkit.Equal(t, "the settings", testkit.ReadFile(t, s.paths.Settings()), "\x00[broken")
}

func TestAHomeIsFoundAsGAIAFindsIt(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.setenv("GAIA_HOME= ~/$FLAVOUR ", "FLAVOUR=work")
	s.start()
	testkit.Equal(t, "the record's place", testkit.Exists(filepath.Join(s.paths.User, "work", "host", "instance.json")), true)
	testkit.Equal(t, "the default home was made", testkit.Exists(filepath.Join(s.paths.User, ".gaia")), false)
}
