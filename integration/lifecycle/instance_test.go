package lifecycle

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
	"gaiad/integration/internal/harness"
	"gaiad/internal/filelock"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func TestTwentyStartsGiveOneDaemon(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	var starts []*harness.Running
	for range 20 {
		starts = append(starts, s.Begin(s.Command("start")))
	}
	for _, start := range starts {
		got := start.Wait() // returns only if the daemon holds none of the pipes
		testkit.Equal(t, "exit code", got.Code, 0)
		testkit.Contains(t, got.Stdout, "pid "+strconv.Itoa(s.Record().PID))
	}
	testkit.Equal(t, "processes", len(s.Processes()), 1)
}

func TestTheRecordAndStatusAreWhatGAIAReads(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Setenv("GIN_MODE=production", "HTTP_PROXY=http://127.0.0.1:1")
	record := s.Start()
	file := harness.Reply{T: t, Body: testkit.ReadFile(t, s.Paths.InHost("instance.json"))}
	file.WantFields("host", `"127.0.0.1"`, "api_version", `"1.5"`, "service", `"gaia-daemon"`, "gaia_version", `"0.25.4"`, "version_file", "")
	testkit.Equal(t, "the token's form", regexp.MustCompile(`^[\w-]{43}$`).MatchString(record.Token), true)
	private, err := safefile.IsPrivate(s.Paths.InHost("instance.json"))
	testkit.Equal(t, "the record is private", private && err == nil, true)
	testkit.Equal(t, "the command line", strings.HasSuffix(s.Processes()[s.Process(record.PID)], " serve -m gaia.daemon"), true)

	for _, prefix := range []string{"/daemon/v1", "/host/v1"} {
		status := s.Call(http.MethodGet, prefix+"/status", "").Want(200).WantFields(
			"service", `"gaia-daemon"`, "api_version", `"1.5"`, "pid", strconv.Itoa(record.PID), "port", strconv.Itoa(record.Port),
			"started_at", file.Field("started_at"), "agent_read_timeout_s", "300", "relayed_turns", "0")
		testkit.Equal(t, "pending jobs", status.Field("clock", "pending_jobs"), "0")
	}
	daemon := s.Process(record.PID)
	s.Call(http.MethodPost, "/host/v1/shutdown", "").Want(200).WantFields("status", `"stopping"`, "pid", strconv.Itoa(record.PID))
	testkit.Equal(t, "it exits", daemon.EndsWithin(testkit.Patience), true)
	testkit.Equal(t, "the record remains", testkit.Exists(s.Paths.InHost("instance.json")), false)
	testkit.Equal(t, "the token is in the log", strings.Contains(s.Log(), record.Token), false)
	testkit.Equal(t, "the next token is the same", s.Start().Token == record.Token, false)
}

func TestCallersAreChecked(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	record := s.Start()
	with := func(path, header, value string) harness.Reply {
		request := s.Request(http.MethodGet, path, "")
		request.Header.Set(header, value)
		if header == "Host" {
			request.Host = value
		}
		return harness.Send(t, request)
	}
	for _, path := range []string{"/daemon/v1/status", "/host/v1/agents", "/v1/gaia/init"} {
		missing := with(path, "Authorization", "").Want(401, "Authorization", "token", "instance.json")
		testkit.Equal(t, "the challenge", missing.Header.Get("WWW-Authenticate"), "Bearer")
		with(path, "Authorization", "Basic "+record.Token).Want(401)
		with(path, "Authorization", "Bearer wrong").Want(401, "Invalid client token")
		with(path, "Host", "localhost.example.com").Want(400, `"detail"`)
		with(path, "Origin", "https://example.com").Want(403, `"detail"`)
		with(path, "Origin", "null").Want(403)
	}
	with("/daemon/v1/status", "Authorization", "bEARER "+record.Token).Want(200)
	with("/daemon/v1/status", "Origin", "http://localhost:4200").Want(200)
	with("/daemon/v1/status", "Host", "[::1]:1").Want(200)
	for _, path := range []string{"/", "/daemon/v1/status/", "/daemon/v1/models/queue"} {
		s.Call(http.MethodGet, path, "").Want(404).WantFields("detail", `"Not Found"`)
	}
	s.Call(http.MethodGet, "/daemon/v1/shutdown", "").Want(405, `"detail"`)
}

func TestStartWorksWhileItsParentHoldsGAIAsLock(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	testkit.Check(t, s.Paths.MakeHost())
	lock, err := filelock.Try(s.Paths.InHost("instance.lock"))
	testkit.Check(t, err)
	defer lock.Release()
	s.Must("daemon", "start")
	s.Must("daemon", "restart")
}

func TestServeRunsInTheForegroundAndASecondOneMakesWay(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	first := s.Begin(s.Command("serve"))
	testkit.Eventually(t, "it serves", func() bool { return first.Stderr.Has("is serving on") })
	testkit.Equal(t, "the record's pid", s.Record().PID, first.Process.PID)
	s.Fails(0, []string{"serve", "-m", "gaia.daemon"}, "another daemon is running")
	testkit.Contains(t, s.Must("logs", "-n", "50"), "is serving on")
	s.Must("stop")
	testkit.Equal(t, "its exit code", first.Wait().Code, 0)
}

func TestCommandsWithNoDaemon(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	testkit.Contains(t, s.Fails(3, []string{"status"}).Stdout, "not running")
	testkit.Contains(t, s.Fails(3, []string{"status", "--json"}).Stdout, `"running": false`)
	testkit.Contains(t, s.Must("daemon", "status"), "not running")
	testkit.Contains(t, s.Must("stop"), "not running")
	testkit.Equal(t, "logs", s.Must("logs"), "")
	testkit.Contains(t, s.Must("version"), "gaiad ")
	testkit.Contains(t, s.Must("completion", "bash"), "gaiad")
	s.Fails(1, []string{"agents"}, "gaiad start")
	s.Fails(1, []string{"stop-agent", "gaia"}, "gaiad start")
	s.Fails(1, []string{"logs", "--agent", "../x"}, "no agent")
	for _, args := range [][]string{{"nonsense"}, {"daemon", "nonsense"}, {"start", "--bad"}, {"start-agent"}, {"kill"}, {"ask"}, {"logs", "-n", "-1"}} {
		s.Fails(2, args, "--help")
	}
	testkit.Equal(t, "looking made a home", testkit.Exists(s.Paths.Root), false)
}

func TestAStaleRecordNeverGetsAnotherProcessSignalled(t *testing.T) {
	t.Parallel()
	other, s := harness.NewScratch(t), harness.NewScratch(t)
	unrelated := other.Start() // even its command line is a daemon's
	testkit.WriteFile(t, s.Paths.InHost("instance.json"), fmt.Sprintf(
		`{"pid": %d, "port": %d, "token": "old", "api_version": "1.5", "started_at": %d}`, unrelated.PID, unrelated.Port, time.Now().Add(-time.Hour).Unix()))
	stale := testkit.ReadFile(t, s.Paths.InHost("instance.json"))
	s.Must("start")
	s.Must("stop")
	testkit.WriteFile(t, s.Paths.InHost("instance.json"), stale)
	s.Must("stop")
	other.Call(http.MethodGet, "/daemon/v1/status", "").Want(200)
}

func TestABusyDaemonIsKeptAndAHungOneIsReplaced(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	frozen := s.Process(s.Start().PID)
	harness.Freeze(t, frozen)
	status := s.Begin(s.Command("status"))
	s.Fails(1, []string{"start"}, "does not answer", "gaiad restart")
	testkit.Contains(t, status.Wait().Stderr, "does not answer", "gaiad restart")
	testkit.Equal(t, "the busy daemon lives", frozen.Alive(), true)
	harness.Reply{T: t, Body: testkit.ReadFile(t, s.Paths.InHost("busy_since.json"))}.WantFields("pid", strconv.Itoa(frozen.PID))

	now := time.Now().Unix()
	testkit.WriteFile(t, s.Paths.InHost("busy_since.json"), fmt.Sprintf(`{"pid": %d, "since": %d, "last": %d}`, frozen.PID, now-121, now))
	testkit.Equal(t, "the same daemon serves", s.Start().PID == frozen.PID, false)
	testkit.Equal(t, "the hung daemon lives", frozen.Alive(), false)
	testkit.Equal(t, "the busy record remains", testkit.Exists(s.Paths.InHost("busy_since.json")), false)
}

func TestACommandWaitsForADaemonThatIsSilentForAMoment(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	daemon := s.Process(s.Start().PID)
	for _, command := range []string{"status", "ps", "runs"} {
		thaw := harness.Freeze(t, daemon)
		waiting := s.Begin(s.Command(command))
		testkit.Eventually(t, "it has had no answer", func() bool { return testkit.Exists(s.Paths.InHost("busy_since.json")) })
		thaw()
		if got := waiting.Wait(); got.Code != 0 {
			t.Fatalf("gaiad %s: %+v", command, got)
		}
	}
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
	s := harness.NewScratch(t)
	testkit.Check(t, s.Paths.MakeHost())
	script := testkit.WriteFile(t, filepath.Join(s.Dir, "reference.py"), referenceDaemon)
	reference := s.Begin(s.CommandOf(harness.RealPython(t), script, s.Paths.InHost("instance.json"), "-m", "gaia.daemon"))
	testkit.Eventually(t, "it answers", func() bool { _, err := instance.Find(t.Context(), s.Paths); return err == nil })

	testkit.Contains(t, s.Must("start"), "already running")
	s.Fails(0, []string{"serve"}, "another daemon is running")
	testkit.Contains(t, s.Must("status"), "GAIA's own daemon")
	s.Must("restart")
	testkit.Equal(t, "it was asked to exit", reference.Wait().Code, 0)
	testkit.Contains(t, s.Must("status", "--json"), `"gaiad_version": "0`)
	s.Agent("assistant").Await(client.AgentRunning)
}

func TestTheDaemonExitsWhenItsHomeOrRecordIsDeleted(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*harness.Scratch) error{
		"record": func(s *harness.Scratch) error { return os.Remove(s.Paths.InHost("instance.json")) },
		"home": func(s *harness.Scratch) error {
			harness.OnlyOn(s.T, "open files cannot be deleted", "linux", "darwin")
			return os.RemoveAll(s.Paths.Root)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.NewScratch(t)
			s.InstallLemonade(harness.PinnedLemonade)
			s.Must("ask", "hello")
			testkit.Check(t, remove(s))
			testkit.Eventually(t, "everything has ended", func() bool { return len(s.Processes()) == 0 })
			testkit.Equal(t, "the home exists", testkit.Exists(s.Paths.Root), name == "record")
		})
	}
}

func TestAGarbledRecordIsRepaired(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	before := s.Start()
	testkit.WriteFile(t, s.Paths.InHost("instance.json"), `{"pid": 1`)
	testkit.Equal(t, "the daemon that start finds", s.Start(), before)
	s.AwaitLog("garbled")
}

func TestARecordThatCannotBeReadIsNotTakenForNoDaemon(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "it makes a symbolic link", "linux", "darwin")
	s := harness.NewScratch(t)
	testkit.Check(t, s.Paths.MakeHost())
	record := s.Paths.InHost("instance.json")
	testkit.Check(t, os.Symlink(record, record)) // which not even root can open
	for _, verb := range []string{"status", "start", "serve", "stop", "restart"} {
		s.Fails(1, []string{verb}, "cannot tell whether gaiad is running", record, "delete it if no daemon is running")
	}
	testkit.Equal(t, "processes", len(s.Processes()), 0)
	testkit.Check(t, os.Remove(record))
	s.Start()
}

func TestTheDaemonExitsWithAnotherProcess(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	parent := s.Begin(s.CommandOf(harness.Standin(t, "agent"), "--linger"))
	s.Setenv("GAIA_DAEMON_EXIT_WITH_PID=" + strconv.Itoa(parent.Process.PID))
	daemon := s.Process(s.Start().PID)
	s.Kill(parent.Process.PID)
	testkit.Equal(t, "it exits", daemon.EndsWithin(testkit.Patience), true)
	s.AwaitLog("GAIA_DAEMON_EXIT_WITH_PID")
}

func TestABadVariableFailsTheStartAndIsNamed(t *testing.T) {
	t.Parallel()
	for _, pair := range []string{"GAIA_DAEMON_EXIT_WITH_PID=0", "GAIA_DAEMON_IDLE_EXIT_MINUTES=soon", "GAIA_DAEMON_EXTRA_SPECS=missing.json"} {
		s := harness.NewScratch(t)
		s.Setenv(pair)
		name, _, _ := strings.Cut(pair, "=")
		s.Fails(1, []string{"start"}, name)
	}
}

func TestDamagedRecordsAreRenamedAndSettingsAreKept(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	for _, name := range []string{"instance.json", "sidecars.json", "resume.json", "busy_since.json", "gaiad.toml"} {
		testkit.WriteFile(t, s.Paths.InHost(name), "\x00[broken")
	}
	s.Start()
	s.AwaitLog("sidecars.json.damaged", "resume.json.damaged")
	testkit.Contains(t, s.Must("status"), "Problem:", "gaiad.toml")
	s.Fails(1, []string{"start-agent", "assistant"}, "gaiad.toml")
	testkit.Equal(t, "the settings", testkit.ReadFile(t, s.Paths.Settings()), "\x00[broken")
}

func TestAHomeIsFoundAsGAIAFindsIt(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Setenv("GAIA_HOME= ~/$FLAVOUR ", "FLAVOUR=work")
	s.Start()
	testkit.Equal(t, "the record's place", testkit.Exists(filepath.Join(s.Paths.User, "work", "host", "instance.json")), true)
	testkit.Equal(t, "the default home was made", testkit.Exists(filepath.Join(s.Paths.User, ".gaia")), false)
}
