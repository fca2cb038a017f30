package hub

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/filelock"
	"gaiad/internal/testkit"
)

var installGAIA = []string{"hub", "install", "gaia"}

func TestHubInstallAskUpgradeUnderLoadRollBackAndRemove(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	h, gaia := s.Hub(), s.Agent("gaia")
	s.InstallLemonade(harness.PinnedLemonade)
	first := h.Publish("gaia", "1.0.0", agentscript.Behaviour{})
	installed := s.Run(installGAIA...)
	testkit.Equal(t, "the result", installed.Stdout, "Installed gaia 1.0.0\n")
	testkit.Contains(t, installed.Stderr, "] 100%")
	testkit.Equal(t, "its state", gaia.Entry().State, "stopped")
	testkit.Equal(t, "the claimed release", h.Seen("/" + first.Path)[0].Header.Get("X-GAIA-Core-Version"), "0.25.4")
	record := harness.JSONFile(t, gaia.File(".installed")).WantFields("id", `"gaia"`, "version", `"1.0.0"`, "language", `"python"`,
		"artifact_sha256", `"`+first.SHA256+`"`, "artifact_kind", `"binary"`, "executable", `"`+harness.ExeName("gaia-agent")+`"`)
	testkit.Contains(t, record.Field("installed_at"), `+00:00"`)
	testkit.Equal(t, "the answer", s.Must("ask", "hello"), "you said: hello\n")
	testkit.WriteFile(t, gaia.File("config.json"), "mine")

	answered, stopLoad := gaia.UnderLoad()
	defer stopLoad()
	moreAnswers := func() {
		goal := answered.Load() + 12
		testkit.Eventually(t, "more questions are answered", func() bool { return answered.Load() >= goal || t.Failed() })
	}
	second := h.Publish("gaia", "1.1.0", agentscript.Behaviour{})
	letGo := h.Stall(second)
	upgrade := s.Begin(s.Command(installGAIA...))
	gaia.AwaitInstall("bytes_done", fmt.Sprint(second.Size/2))
	moreAnswers()
	testkit.Equal(t, "the version during the download", gaia.Serving(), "1.0.0")
	long := gaia.Query(agentscript.Hold)
	letGo()
	gaia.AwaitInstall("phase", `"registering"`)
	gaia.Call(http.MethodPost, "/release", "").Want(200)
	testkit.Equal(t, "the answer that was in flight", long.Last().Type, "final")
	testkit.Equal(t, "the result", upgrade.Wait().Stdout, "Installed gaia 1.1.0 and restarted it\n")
	testkit.Equal(t, "the version", *gaia.Entry().AgentVersion, "1.1.0")
	testkit.Equal(t, "its description", testkit.ReadFile(t, gaia.File("gaia-agent.yaml")), "version: 1.1.0")
	moreAnswers()

	h.Publish("gaia", "1.2.0", agentscript.Behaviour{ExitAtStart: "no libfoo"})
	files := s.AgentFiles()
	s.Fails(1, installGAIA, "went back", "no libfoo")
	testkit.Equal(t, "the files after a failed handshake", s.AgentFiles(), files)
	testkit.Equal(t, "the version", *gaia.Entry().AgentVersion, "1.1.0")
	moreAnswers()

	s.Must("hub", "install", "gaia", "--version", "1.1.0") // a second copy must not push out the previous version
	testkit.Equal(t, "the result", s.Must("hub", "rollback", "gaia"), "Rolled gaia back to 1.0.0\n")
	testkit.Equal(t, "the version", *gaia.Entry().AgentVersion, "1.0.0")
	testkit.Equal(t, "the previous version", gaia.Listed().PreviousVersion, "1.1.0")
	testkit.Equal(t, "its settings", testkit.ReadFile(t, gaia.File("config.json")), "mine")
	moreAnswers()
	stopLoad()

	process := s.Process(*gaia.Entry().PID)
	testkit.WriteFile(t, filepath.Join(s.Paths.Agents(), ".backup", "gaia", "old"), "from GAIA's own upgrade")
	testkit.Equal(t, "the result", s.Must("hub", "uninstall", "gaia", "--purge"), "Uninstalled gaia\n")
	testkit.Equal(t, "it runs", process.Alive(), false)
	testkit.Equal(t, "what is left", s.AgentFiles(), "")
	gaia.TryEnsure("").Want(502, "not installed")
	s.Fails(1, []string{"hub", "rollback", "gaia"}, "not installed")
}

func TestHubFailuresAreClearAndChangeNothing(t *testing.T) {
	t.Parallel()
	s, h, gaia := runningFromHub(t)
	gaia.WantRefused([]string{"hub", "rollback", "gaia"}, "no previous version", "--version")
	gaia.WantRefused([]string{"hub", "install", "gaia", "--version", "7.0.0"}, "not published", "1.0.0")
	gaia.InstallStatus().WantFields("status", `"failed"`, "phase", `"failed"`, "percent", "0", "version", `"7.0.0"`)

	good := h.File("gaia", "2.0.0", harness.ExeName("gaia-agent-"+harness.HubPlatform), []byte("a program"))
	other := "darwin-x64"
	if harness.HubPlatform == other {
		other = "linux-x64"
	}
	for _, c := range []struct {
		change     func(*harness.HubFile)
		more, want string
	}{
		{change: func(f *harness.HubFile) { f.SHA256 = strings.Repeat("ab", 32) }, want: "its SHA-256 is " + good.SHA256},
		{change: func(f *harness.HubFile) { f.SHA256 = "" }, want: "no valid SHA-256"},
		{change: func(f *harness.HubFile) { f.Size++ }, want: "it has 9 bytes and should have 10"},
		{change: func(f *harness.HubFile) { f.Path += "-gone" }, want: "404"},
		{change: func(f *harness.HubFile) { f.Filename = "gaia-agent-" + other }, want: harness.HubPlatform + "; it has builds for " + other},
		{change: func(f *harness.HubFile) { f.Filename = "../../" + f.Filename }, want: "not a plain file name"},
		{change: func(f *harness.HubFile) { f.Filename = ".installed-" + harness.HubPlatform }, want: "cannot be given to an executable"},
		{change: func(f *harness.HubFile) { f.Path = "../" + f.Path }, want: "leaves the hub"},
		{change: func(f *harness.HubFile) { f.Filename = "gaia.whl" }, more: `, "requirements": {"platforms": ["win-arm64"]}`, want: "it has builds for win32-arm64"},
		{change: func(*harness.HubFile) {}, more: `, "requirements": {"min_disk_gb": 9000000}`, want: "not enough disk space"},
	} {
		file := good
		c.change(&file)
		h.List("gaia", "2.0.0", c.more, file)
		gaia.WantRefused(installGAIA, c.want)
	}

	h.List("email", "1.0.0", "", harness.HubFile{Filename: good.Filename, Path: good.Path, SHA256: strings.Repeat("ab", 32)})
	s.Fails(1, []string{"hub", "install", "email"}, "SHA-256")
	testkit.Equal(t, "a failed first install left a folder", testkit.Exists(s.Agent("email").File()), false)
}

func TestHubAllowsOneChangeAtATime(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s, h, gaia := runningFromHub(t)
	file := h.Publish("gaia", "1.1.0", agentscript.Behaviour{})
	lockPath := filepath.Join(s.Paths.Agents(), ".gaia.install.lock")
	byGAIA, err := filelock.Try(lockPath)
	testkit.Check(t, err)
	gaia.WantRefused(installGAIA, "already in progress")
	byGAIA.Release()

	letGo := h.Stall(file)
	gaia.BeginInstall("").Want(202)
	gaia.AwaitInstall("bytes_done", fmt.Sprint(file.Size/2))
	gaia.WantRefused([]string{"hub", "install", "gaia", "--version", "1.0.0"}, "already in progress")
	s.Call(http.MethodDelete, "/daemon/v1/agents/gaia", "").Want(409, "already in progress")
	s.Call(http.MethodPost, "/host/v1/agents/gaia/rollback", "").Want(409, "already in progress")
	_, err = filelock.Try(lockPath)
	testkit.ErrorContains(t, err, "holds the lock")
	gaia.InstallStatus().WantFields("status", `"running"`, "phase", `"downloading"`, "percent", "44", "version", `"1.1.0"`, "error", "null")
	letGo()
	gaia.AwaitInstall("status", `"completed"`)
	testkit.Equal(t, "the version", gaia.Serving(), "1.1.0")
}

func TestHubResumesRetriesAndGivesUp(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s, h, gaia := runningFromHub(t)
	file := h.Publish("gaia", "1.1.0", agentscript.Behaviour{})
	h.Stall(file)
	interrupted := s.Begin(s.Command(installGAIA...))
	gaia.AwaitInstall("bytes_done", fmt.Sprint(file.Size/2))
	s.Kill(s.Record().PID)
	testkit.Contains(t, interrupted.Wait().Stderr, "the download resumes")

	h.Handle("/"+file.Path, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	s.Fails(1, installGAIA, "being tried again", "503", "3 tries in a row got no further")
	testkit.Equal(t, "the version", gaia.Serving(), "1.0.0")
	h.Put("/"+file.Path, file.Content)
	s.Must(installGAIA...)
	requests := h.Seen("/" + file.Path)
	testkit.Equal(t, "requests", len(requests), 5)
	testkit.Equal(t, "the last one's range", requests[len(requests)-1].Header.Get("Range"), fmt.Sprintf("bytes=%d-", file.Size/2))
	testkit.Equal(t, "the version", gaia.Serving(), "1.1.0")
}

func TestHubStoppedDuringAHandshakeKeepsTheOldVersion(t *testing.T) {
	t.Parallel()
	s, h, gaia := runningFromHub(t)
	files := s.AgentFiles()
	h.Publish("gaia", "1.1.0", agentscript.Behaviour{NeverHealthy: true})
	gaia.BeginInstall("").Want(202)
	gaia.Await("starting")
	s.Must("stop")
	testkit.Equal(t, "the files", s.AgentFiles(), files)
}

func TestHubNeverRunsADamagedInstallButListsRemovesAndReplacesIt(t *testing.T) {
	t.Parallel()
	s, _, gaia := runningFromHub(t)
	for name, damage := range map[string]func(){
		"a changed binary": func() { testkit.WriteFile(t, gaia.Executable, "garbage") },
		"a missing binary": func() { testkit.Check(t, os.Remove(gaia.Executable)) },
		"a garbled record": func() { testkit.WriteFile(t, gaia.File(".installed"), "{") },
		"a straying record": func() {
			testkit.WriteFile(t, gaia.File(".installed"), `{"artifact_kind": "binary", "executable": "../outside", "artifact_sha256": "00"}`)
		},
	} {
		outside := testkit.WriteFile(t, gaia.File("..", "outside"), "not the agent's")
		s.Must("stop-agent", "gaia")
		damage()
		gaia.TryEnsure("").Want(502, "damaged", "gaiad hub install gaia")
		testkit.Contains(t, s.Must("hub", "list", "--installed"), "gaia", "damaged")
		s.Must("hub", "uninstall", "gaia")
		s.Must(installGAIA...)
		damage()
		s.Must(installGAIA...)
		testkit.Equal(t, "the version after "+name, gaia.Serving(), "1.0.0")
		testkit.Equal(t, "the previous version", gaia.Listed().PreviousVersion, "")
		testkit.Equal(t, "the file outside", testkit.Exists(outside), true)
	}
}

func TestHubLeavesAFolderAloneWhileAnotherProcessRunsFromIt(t *testing.T) {
	t.Parallel()
	s, _, gaia := runningFromHub(t)
	unrelated := s.Begin(s.CommandOf(gaia.Executable, "--host", "127.0.0.1", "--port", "0"))
	s.Fails(1, installGAIA, fmt.Sprint("process ", unrelated.Process.PID))
	s.Call(http.MethodDelete, "/daemon/v1/agents/gaia", "").Want(500, "still running from")
	testkit.Equal(t, "its state", gaia.Entry().State, "running")
	s.Must("stop-agent", "gaia")
	gaia.BeginInstall("").Want(500, "still running from")
	s.Kill(unrelated.Process.PID)
	s.Must("hub", "uninstall", "gaia")
}

func TestHubInstalls200MBWithTheDaemonUnder40MiB(t *testing.T) {
	testkit.Slow(t)
	testkit.NotUnderWine(t, "any gaiad command takes more than that there")
	t.Parallel()
	const size = 200_000_000
	s := harness.NewScratchOf(t, harness.ReleaseProgram(t))
	h, gaia := s.Hub(), s.Agent("gaia")
	digest := sha256.New()
	_, _ = io.CopyN(digest, harness.Zeros{}, size)
	h.Handle("/large", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.CopyN(w, harness.Zeros{}, size) })
	h.List("gaia", "1.0.0", "", harness.HubFile{Filename: harness.ExeName("gaia-agent-" + harness.HubPlatform), Path: "large", Size: size, SHA256: fmt.Sprintf("%x", digest.Sum(nil))})
	daemon := s.Process(s.Start().PID)
	install := s.Begin(s.Command(installGAIA...))
	var peak int64
	for !install.Process.EndsWithin(5 * time.Millisecond) {
		memory, _ := daemon.Memory()
		peak = max(peak, memory)
	}
	testkit.Equal(t, "the result", install.Wait().Stdout, "Installed gaia 1.0.0\n")
	gaia.InstallStatus().WantFields("bytes_done", fmt.Sprint(size))
	t.Logf("the daemon's peak was %.1f MiB", float64(peak)/(1<<20))
	if peak == 0 || peak > 40<<20 {
		t.Fail()
	}
}
