package integration

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/filelock"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

var installGAIA = []string{"hub", "install", "gaia"}

// underLoad asks the agent questions from several callers until stop, and fails the test for each that gets no whole answer.
func (a *agent) underLoad() (answered *atomic.Int64, stop func()) {
	answered = new(atomic.Int64)
	record := a.s.record()
	ctx, cancel := context.WithCancel(context.Background())
	var callers sync.WaitGroup
	for range 6 {
		callers.Go(func() {
			for ctx.Err() == nil {
				url := record.URL() + "/v1/" + a.id + "/query?tokens=5&gap=4ms"
				response, err := loopback.Client.Do(newRequest(a.s.t, http.MethodPost, url, record.Token, queryBody("q", uuid.NewString())))
				var body []byte
				if err == nil {
					body, err = io.ReadAll(response.Body)
					_ = response.Body.Close()
				}
				if last := terminalEvents(string(body)); err != nil || len(last) != 1 || last[0].Type != "final" {
					a.s.t.Errorf("a question was lost: %v\n%s", err, body)
					return
				}
				answered.Add(1)
			}
		})
	}
	return answered, func() { cancel(); callers.Wait() }
}

func TestHubInstallAskUpgradeUnderLoadRollBackAndRemove(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	h, gaia := s.hub(), s.agent("gaia")
	s.installLemonade(pinnedLemonade)
	first := h.publish("gaia", "1.0.0", agentscript.Behaviour{})
	installed := s.run(installGAIA...)
	testkit.Equal(t, "the result", installed.stdout, "Installed gaia 1.0.0\n")
	testkit.Contains(t, installed.stderr, "] 100%")
	testkit.Equal(t, "its state", gaia.entry().State, "stopped")
	testkit.Equal(t, "the claimed release", h.seen("/" + first.Path)[0].Header.Get("X-GAIA-Core-Version"), "0.25.4")
	record := jsonFile(t, gaia.file(".installed")).wantFields("id", `"gaia"`, "version", `"1.0.0"`, "language", `"python"`,
		"artifact_sha256", `"`+first.SHA256+`"`, "artifact_kind", `"binary"`, "executable", `"`+exeName("gaia-agent")+`"`)
	testkit.Contains(t, record.field("installed_at"), `+00:00"`)
	testkit.Equal(t, "the answer", s.must("ask", "hello"), "you said: hello\n")
	testkit.WriteFile(t, gaia.file("config.json"), "mine")

	answered, stopLoad := gaia.underLoad()
	defer stopLoad()
	moreAnswers := func() {
		goal := answered.Load() + 12
		testkit.Eventually(t, "more questions are answered", func() bool { return answered.Load() >= goal || t.Failed() })
	}
	second := h.publish("gaia", "1.1.0", agentscript.Behaviour{})
	letGo := h.stall(second)
	upgrade := s.begin(s.command(installGAIA...))
	gaia.awaitInstall("bytes_done", fmt.Sprint(second.Size/2))
	moreAnswers()
	testkit.Equal(t, "the version during the download", gaia.serving(), "1.0.0")
	long := gaia.query(agentscript.Hold)
	letGo()
	gaia.awaitInstall("phase", `"registering"`)
	gaia.call(http.MethodPost, "/release", "").want(200)
	testkit.Equal(t, "the answer that was in flight", long.last().Type, "final")
	testkit.Equal(t, "the result", upgrade.wait().stdout, "Installed gaia 1.1.0 and restarted it\n")
	testkit.Equal(t, "the version", *gaia.entry().AgentVersion, "1.1.0")
	testkit.Equal(t, "its description", testkit.ReadFile(t, gaia.file("gaia-agent.yaml")), "version: 1.1.0")
	moreAnswers()

	h.publish("gaia", "1.2.0", agentscript.Behaviour{ExitAtStart: "no libfoo"})
	files := s.agentFiles()
	s.fails(1, installGAIA, "went back", "no libfoo")
	testkit.Equal(t, "the files after a failed handshake", s.agentFiles(), files)
	testkit.Equal(t, "the version", *gaia.entry().AgentVersion, "1.1.0")
	moreAnswers()

	s.must("hub", "install", "gaia", "--version", "1.1.0") // a second copy must not push out the previous version
	testkit.Equal(t, "the result", s.must("hub", "rollback", "gaia"), "Rolled gaia back to 1.0.0\n")
	testkit.Equal(t, "the version", *gaia.entry().AgentVersion, "1.0.0")
	testkit.Equal(t, "the previous version", gaia.listed().PreviousVersion, "1.1.0")
	testkit.Equal(t, "its settings", testkit.ReadFile(t, gaia.file("config.json")), "mine")
	moreAnswers()
	stopLoad()

	process := s.process(*gaia.entry().PID)
	testkit.WriteFile(t, filepath.Join(s.paths.Agents(), ".backup", "gaia", "old"), "from GAIA's own upgrade")
	testkit.Equal(t, "the result", s.must("hub", "uninstall", "gaia"), "Uninstalled gaia\n")
	testkit.Equal(t, "it runs", process.Alive(), false)
	testkit.Equal(t, "what is left", s.agentFiles(), "")
	gaia.tryEnsure("").want(502, "not installed")
	s.fails(1, []string{"hub", "rollback", "gaia"}, "not installed")
}

func TestHubFailuresAreClearAndChangeNothing(t *testing.T) {
	t.Parallel()
	s, h, gaia := runningFromHub(t)
	gaia.wantRefused([]string{"hub", "rollback", "gaia"}, "no previous version", "--version")
	gaia.wantRefused([]string{"hub", "install", "gaia", "--version", "7.0.0"}, "not published", "1.0.0")
	gaia.installStatus().wantFields("status", `"failed"`, "phase", `"failed"`, "percent", "0", "version", `"7.0.0"`)

	good := h.file("gaia", "2.0.0", exeName("gaia-agent-"+hubPlatform), []byte("a program"))
	other := "darwin-x64"
	if hubPlatform == other {
		other = "linux-x64"
	}
	for _, c := range []struct {
		change     func(*hubFile)
		more, want string
	}{
		{change: func(f *hubFile) { f.SHA256 = strings.Repeat("ab", 32) }, want: "its SHA-256 is " + good.SHA256},
		{change: func(f *hubFile) { f.SHA256 = "" }, want: "no valid SHA-256"},
		{change: func(f *hubFile) { f.Size++ }, want: "it has 9 bytes and should have 10"},
		{change: func(f *hubFile) { f.Path += "-gone" }, want: "404"},
		{change: func(f *hubFile) { f.Filename = "gaia-agent-" + other }, want: hubPlatform + "; it has builds for " + other},
		{change: func(f *hubFile) { f.Filename = "../../" + f.Filename }, want: "not a plain file name"},
		{change: func(f *hubFile) { f.Filename = ".installed-" + hubPlatform }, want: "cannot be given to an executable"},
		{change: func(f *hubFile) { f.Path = "../" + f.Path }, want: "leaves the hub"},
		{change: func(f *hubFile) { f.Filename = "gaia.whl" }, more: `, "requirements": {"platforms": ["win-arm64"]}`, want: "it has builds for win32-arm64"},
		{change: func(*hubFile) {}, more: `, "requirements": {"min_disk_gb": 9000000}`, want: "not enough disk space"},
	} {
		file := good
		c.change(&file)
		h.list("gaia", "2.0.0", c.more, file)
		gaia.wantRefused(installGAIA, c.want)
	}

	h.list("email", "1.0.0", "", hubFile{Filename: good.Filename, Path: good.Path, SHA256: strings.Repeat("ab", 32)})
	s.fails(1, []string{"hub", "install", "email"}, "SHA-256")
	testkit.Equal(t, "a failed first install left a folder", testkit.Exists(s.agent("email").file()), false)
}

func TestHubAllowsOneChangeAtATime(t *testing.T) {
	t.Parallel()
	s, h, gaia := runningFromHub(t)
	file := h.publish("gaia", "1.1.0", agentscript.Behaviour{})
	lockPath := filepath.Join(s.paths.Agents(), ".gaia.install.lock")
	byGAIA, err := filelock.Try(lockPath)
	testkit.Check(t, err)
	gaia.wantRefused(installGAIA, "already in progress")
	byGAIA.Release()

	letGo := h.stall(file)
	gaia.beginInstall("").want(202)
	gaia.awaitInstall("bytes_done", fmt.Sprint(file.Size/2))
	gaia.wantRefused([]string{"hub", "install", "gaia", "--version", "1.0.0"}, "already in progress")
	s.call(http.MethodDelete, "/daemon/v1/agents/gaia", "").want(409, "already in progress")
	s.call(http.MethodPost, "/host/v1/agents/gaia/rollback", "").want(409, "already in progress")
	_, err = filelock.Try(lockPath)
	testkit.ErrorContains(t, err, "holds the lock")
	gaia.installStatus().wantFields("status", `"running"`, "phase", `"downloading"`, "percent", "44", "version", `"1.1.0"`, "error", "null")
	letGo()
	gaia.awaitInstall("status", `"completed"`)
	testkit.Equal(t, "the version", gaia.serving(), "1.1.0")
}

func TestHubResumesRetriesAndGivesUp(t *testing.T) {
	t.Parallel()
	s, h, gaia := runningFromHub(t)
	file := h.publish("gaia", "1.1.0", agentscript.Behaviour{})
	h.stall(file)
	interrupted := s.begin(s.command(installGAIA...))
	gaia.awaitInstall("bytes_done", fmt.Sprint(file.Size/2))
	s.kill(s.record().PID)
	testkit.Contains(t, interrupted.wait().stderr, "the download resumes")

	h.handle("/"+file.Path, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	s.fails(1, installGAIA, "being tried again", "503", "3 tries in a row got no further")
	testkit.Equal(t, "the version", gaia.serving(), "1.0.0")
	h.put("/"+file.Path, file.content)
	s.must(installGAIA...)
	requests := h.seen("/" + file.Path)
	testkit.Equal(t, "requests", len(requests), 5)
	testkit.Equal(t, "the last one's range", requests[len(requests)-1].Header.Get("Range"), fmt.Sprintf("bytes=%d-", file.Size/2))
	testkit.Equal(t, "the version", gaia.serving(), "1.1.0")
}

func TestHubStoppedDuringAHandshakeKeepsTheOldVersion(t *testing.T) {
	t.Parallel()
	s, h, gaia := runningFromHub(t)
	files := s.agentFiles()
	h.publish("gaia", "1.1.0", agentscript.Behaviour{NeverHealthy: true})
	gaia.beginInstall("").want(202)
	gaia.await("starting")
	s.must("stop")
	testkit.Equal(t, "the files", s.agentFiles(), files)
}

func TestHubNeverRunsADamagedInstallButListsRemovesAndReplacesIt(t *testing.T) {
	t.Parallel()
	s, _, gaia := runningFromHub(t)
	for name, damage := range map[string]func(){
		"a changed binary": func() { testkit.WriteFile(t, gaia.executable, "garbage") },
		"a missing binary": func() { testkit.Check(t, os.Remove(gaia.executable)) },
		"a garbled record": func() { testkit.WriteFile(t, gaia.file(".installed"), "{") },
		"a straying record": func() {
			testkit.WriteFile(t, gaia.file(".installed"), `{"artifact_kind": "binary", "executable": "../outside", "artifact_sha256": "00"}`)
		},
	} {
		outside := testkit.WriteFile(t, gaia.file("..", "outside"), "not the agent's")
		s.must("stop-agent", "gaia")
		damage()
		gaia.tryEnsure("").want(502, "damaged", "gaiad hub install gaia")
		testkit.Contains(t, s.must("hub", "list", "--installed"), "gaia", "damaged")
		s.must("hub", "uninstall", "gaia")
		s.must(installGAIA...)
		damage()
		s.must(installGAIA...)
		testkit.Equal(t, "the version after "+name, gaia.serving(), "1.0.0")
		testkit.Equal(t, "the previous version", gaia.listed().PreviousVersion, "")
		testkit.Equal(t, "the file outside", testkit.Exists(outside), true)
	}
}

func TestHubLeavesAFolderAloneWhileAStrangerRunsFromIt(t *testing.T) {
	t.Parallel()
	s, _, gaia := runningFromHub(t)
	stranger := s.begin(s.commandOf(gaia.executable, "--host", "127.0.0.1", "--port", "0"))
	s.fails(1, installGAIA, fmt.Sprint("process ", stranger.process.PID))
	s.call(http.MethodDelete, "/daemon/v1/agents/gaia", "").want(500, "still running from")
	testkit.Equal(t, "its state", gaia.entry().State, "running")
	s.must("stop-agent", "gaia")
	gaia.beginInstall("").want(500, "still running from")
	s.kill(stranger.process.PID)
	s.must("hub", "uninstall", "gaia")
}

func TestHubInstalls200MBWithTheDaemonUnder40MiB(t *testing.T) {
	t.Parallel()
	const size = 200_000_000
	s := newScratchOf(t, releaseProgram(t))
	h, gaia := s.hub(), s.agent("gaia")
	digest := sha256.New()
	_, _ = io.CopyN(digest, zeros{}, size)
	h.handle("/large", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.CopyN(w, zeros{}, size) })
	h.list("gaia", "1.0.0", "", hubFile{Filename: exeName("gaia-agent-" + hubPlatform), Path: "large", Size: size, SHA256: fmt.Sprintf("%x", digest.Sum(nil))})
	daemon := s.process(s.start().PID)
	install := s.begin(s.command(installGAIA...))
	var peak int64
	for !install.process.EndsWithin(5 * time.Millisecond) {
		memory, _ := daemon.Memory()
		peak = max(peak, memory)
	}
	testkit.Equal(t, "the result", install.wait().stdout, "Installed gaia 1.0.0\n")
	gaia.installStatus().wantFields("bytes_done", fmt.Sprint(size))
	if t.Logf("the daemon's peak was %.1f MiB", float64(peak)/(1<<20)); peak == 0 || peak > 40<<20 {
		t.Fail()
	}
}
