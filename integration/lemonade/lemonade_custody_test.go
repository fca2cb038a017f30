package lemonade

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/logfile"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// recordLemonade writes state.json as `gaia lemonade embedded start` does.
func recordLemonade(s *harness.Scratch, pid, port int, key string) {
	s.T.Helper()
	testkit.WriteFile(s.T, lemonadeFile(s, "state.json"), fmt.Sprintf(
		`{"pid":%d,"port":%d,"api_key":%q,"version":"2026.44.1","owner_pid":null,"owner_started":null,"started_at":1.5,"later":[]}`, pid, port, key))
}

func portOf(t testing.TB, baseURL string) int {
	return harness.Parse[int](t, strings.TrimSuffix(baseURL[strings.LastIndex(baseURL, ":")+1:], "/api/v1"))
}

func TestLemonadeIsTakenOverWhenItsFilesCannotBeWritten(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	s.Start()
	s.EnsureLemonade().Want(200)
	s.Kill(s.Record().PID)
	lastPort := lemonadeFile(s, "last_port.json")
	testkit.Check(t, os.Remove(lastPort))
	testkit.Check(t, os.Mkdir(lastPort, 0o700))
	s.Start()
	s.EnsureLemonade().Want(200)
	s.AwaitLog("lemonade.unrecorded", "last_port.json")
	testkit.Equal(t, "starts", server.Count(script.Started), 1)
}

func TestLemonadeIsTakenOverWithItsModel(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(t *testing.T, path string){
		"intact record":  func(*testing.T, string) {},
		"damaged record": func(t *testing.T, path string) { testkit.WriteFile(t, path, `{"pid": 12`) },
		"deleted record": func(t *testing.T, path string) { testkit.Check(t, os.Remove(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, server := harness.RunningLemonade(t, script.Behaviour{})
			before, model := server.State(), server.Load("tiny-b")
			s.Kill(s.Record().PID)
			damage(t, lemonadeFile(s, "state.json"))
			daemon := s.Start()
			s.EnsureLemonade().Want(200).WantFields("started", "false", "version", `"2026.44.1"`)
			testkit.Equal(t, "server", server.State(), before)
			testkit.Equal(t, "model process", server.Loaded()["tiny-b"], model)
			testkit.Equal(t, "starts", server.Count(script.Started), 1)
			harness.JSONFile(t, lemonadeFile(s, "state.json")).WantFields("owner_pid", strconv.Itoa(daemon.PID))
			testkit.Equal(t, "damage is reported", strings.Contains(s.Log(), "state.json was damaged"), name == "damaged record")
		})
	}
}

func TestLemonadeStartedByHandIsTakenOver(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallLemonade(harness.PinnedLemonade)
	endpoint, byHand := s.RunLemond(lemonadeFile(s, "dist", "2026.44.1", harness.ExeName("lemond")), "key", lemonadeFile(s, "cache"), lemonadeFile(s, "config"))
	recordLemonade(s, byHand.Process.PID, portOf(t, endpoint.BaseURL), "key")
	daemon := s.Start()
	s.EnsureLemonade().Want(200).WantFields("started", "false", "pid", strconv.Itoa(byHand.Process.PID))
	harness.JSONFile(t, lemonadeFile(s, "state.json")).WantFields("owner_pid", strconv.Itoa(daemon.PID), "later", "[]", "started_at", "1.5")
	s.Must("stop")
	testkit.Equal(t, "it is alive", byHand.Process.Alive(), false)
}

func TestLemonadeStillStartingIsTakenOverAndNotReplaced(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Hold(script.Start)
	first := s.Start()
	testkit.Eventually(t, "it is recorded", func() bool { return testkit.Exists(lemonadeFile(s, "state.json")) })
	s.Kill(first.PID)
	s.Start()
	awaitLemonade(s, "starting")
	server.LetGo()
	s.EnsureLemonade().Want(200).WantFields("started", "false")
	testkit.Equal(t, "starts", server.Count(script.Started), 1)
}

func TestLemonadeRecordNamingAReusedPidSignalsNobody(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	elsewhere, unrelated := s.RunLemond(harness.Standin(t, "lemond"), "their key", filepath.Join(s.Dir, "their cache"))
	twin, otherKey := s.RunLemond(lemonadeFile(s, "dist", "2026.44.1", harness.ExeName("lemond")), "their key", filepath.Join(s.Dir, "their cache"))
	theirs := &harness.Lemond{S: s, Cache: filepath.Join(s.Dir, "their cache")}
	for pid, url := range map[int]string{unrelated.Process.PID: elsewhere.BaseURL, otherKey.Process.PID: twin.BaseURL} {
		recordLemonade(s, pid, portOf(t, url), "old key")
		testkit.Contains(t, s.Must("lemonade", "stop"), "not running")
		recordLemonade(s, pid, portOf(t, url), "old key")
		s.Start()
		s.EnsureLemonade().Want(200)
		testkit.Equal(t, "the unrelated process was taken for ours", server.State().PID == pid, false)
		s.Must("stop")
	}

	// Even a server that answers to the recorded key is not signalled without proof.
	recordLemonade(s, unrelated.Process.PID, portOf(t, elsewhere.BaseURL), "their key")
	s.Fails(1, []string{"lemonade", "stop"}, "cannot prove", "left alone")
	testkit.Check(t, os.Remove(lemonadeFile(s, "state.json")))
	testkit.Equal(t, "the unrelated processes live", unrelated.Process.Alive() && otherKey.Process.Alive(), true)
	testkit.Equal(t, "attempts on them", theirs.Count(script.Signalled)+theirs.Count("POST /internal/shutdown"), 0)
}

func TestLemonadeThatIgnoresSigtermIsKilled(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{IgnoreStop: true, ChildOutlives: true})
	process, model := s.Process(server.State().PID), s.Process(server.Load("tiny-a"))
	stop := s.Begin(s.Command("stop"))
	server.Await("POST /internal/shutdown", 1)
	if marked, err := os.ReadFile(lemonadeFile(s, "state.json")); err == nil {
		testkit.Contains(t, string(marked), "stop_requested_by")
	}
	testkit.Equal(t, "exit code", stop.Wait().Code, 0)
	testkit.Equal(t, "a process is left", process.Alive() || model.Alive(), false)
	testkit.Equal(t, "a crash is reported", strings.Contains(s.Log(), "crashed"), false)
}

func TestLemonadeStopCallsOffAStart(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Hold(script.Start)
	s.Start()
	for i, stop := range [][]string{{"lemonade", "stop"}, {"stop"}} {
		start := s.Begin(s.Command("lemonade", "start"))
		server.Await(script.Started, i+1)
		process := s.Process(server.Seen(script.Started)[i].PID)
		if i == 0 { // the daemon began this start, so the command may not have joined it yet
			testkit.Check(t, proc.Stop(0, start.Process))
		}
		s.Must(stop...)
		testkit.Equal(t, "the start succeeded", start.Wait().Code == 0, false)
		testkit.Equal(t, "it is alive", process.Alive(), false)
	}
}

func TestLemonadeOrphanIsReplacedOnlyIfItNoLongerAnswers(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	orphan := s.Process(server.State().PID)
	s.Kill(s.Record().PID)
	server.Hold(script.Health)
	s.Start()
	s.EnsureLemonade().Want(200).WantFields("pid", strconv.Itoa(orphan.PID), "started", "false")
	testkit.Equal(t, "state of a slow server", s.LemonadeStatus().Embedded.State, "busy")

	server.Hold(script.Health, script.Live)
	refused := s.EnsureLemonade().Want(503, "does not answer", "gaiad lemonade stop")
	testkit.Equal(t, "Retry-After", refused.Header.Get("Retry-After"), "2")
	testkit.Equal(t, "a server whose daemon lives is alive", orphan.Alive(), true)

	s.Kill(s.Record().PID)
	s.Start()
	server.Await(script.Started, 2)
	server.LetGo()
	s.EnsureLemonade().Want(200)
	testkit.Equal(t, "the orphan is alive", orphan.Alive(), false)
	s.AwaitLog("no longer answers")
}

func TestLemonadeCrashIsRepairedOnlyWhileItIsInUse(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{ChildOutlives: true})
	usersOwn := s.Bystander(lemonadeFile(s, "cache", "bin", "llamacpp", "vulkan", harness.ExeName("llama-server")))
	model := s.Process(server.Load("tiny-a"))
	s.Kill(server.State().PID)
	s.AwaitLog("ended model process " + strconv.Itoa(model.PID))
	testkit.Equal(t, "the orphaned model lives", model.Alive(), false)
	testkit.Equal(t, "a backend that the user runs lives", usersOwn.Alive(), true)
	testkit.Equal(t, "state with no lease", s.LemonadeStatus().Embedded.State, "stopped")
	testkit.Equal(t, "state.json is left", testkit.Exists(lemonadeFile(s, "state.json")), false)

	s.TakeLease("app", os.Getpid())
	for restarts := 1; restarts <= 3; restarts++ {
		testkit.Eventually(t, "it is back", func() bool { return s.LemonadeStatus().Embedded.Restarts == restarts })
		s.Kill(server.Seen(script.Started)[restarts].PID)
	}
	s.AwaitLog("again in 500ms", "again in 1s", "again in 2s")
	testkit.Contains(t, s.Must("lemonade", "status"), "ended unexpectedly", "restarts so far")
	s.Must("lemonade", "stop")
	testkit.Equal(t, "state after a stop", s.LemonadeStatus().Embedded.State, "stopped")
}

func TestLemonadeStoppedByGAIAIsNoCrash(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	s.TakeLease("app", os.Getpid())
	s.EnsureLemonade().Want(200) // joins the ensure that the lease began
	path := lemonadeFile(s, "state.json")
	testkit.WriteFile(t, path, strings.Replace(testkit.ReadFile(t, path), "{", `{"stop_requested_by":77,`, 1))
	s.Kill(server.State().PID)
	s.AwaitLog("another program stopped Lemonade")
	status := s.LemonadeStatus().Embedded
	testkit.Equal(t, "state and crash", status.State+status.LastCrash, "stopped")
}

func TestLemonadeIsStoppedFromMemoryWhenTheHomeIsGone(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "a folder in use cannot be moved", "linux", "darwin")
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	daemon, process := s.Process(s.Record().PID), s.Process(server.State().PID)
	testkit.Check(t, os.Rename(s.Paths.Root, filepath.Join(s.Dir, "bin")))
	_ = daemon.Terminate() // unless it has noticed already
	testkit.Eventually(t, "both have ended", func() bool { return !daemon.Alive() && !process.Alive() })
	testkit.Equal(t, "the home is back", testkit.Exists(s.Paths.Root), false)
}

func TestLemonadeOfAnotherDaemonOutlivesOurStop(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	process, host := s.Process(server.State().PID), s.Paths.Host
	s.Setenv("GAIA_DAEMON_HOME=" + filepath.Join(s.Dir, "newer"))
	s.Start()
	s.EnsureLemonade().Want(200).WantFields("started", "false")
	s.Setenv("GAIA_DAEMON_HOME=" + host)
	s.Must("stop")
	testkit.Equal(t, "it is alive", process.Alive(), true)
	s.Setenv("GAIA_DAEMON_HOME=" + filepath.Join(s.Dir, "newer"))
}

func TestLemonadeDamagedFilesAreRenamedAndItsLogIsCapped(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallLemonade(harness.PinnedLemonade)
	for _, name := range []string{"state.json", "last_port.json", "config/config.json"} {
		testkit.WriteFile(t, lemonadeFile(s, name), "\x00garbage")
	}
	s.Start()
	s.EnsureLemonade().Want(200)
	s.AwaitLog("state.json was damaged", "last_port.json was damaged", "config.json was damaged")

	log, err := logfile.Append(lemonadeFile(s, "lemond.log"))
	testkit.Check(t, err)
	defer log.Close()
	_, err = log.Write(bytes.Repeat([]byte("flood\n"), logfile.MaxSize/5))
	testkit.Check(t, err)
	testkit.Eventually(t, "the log is capped", func() bool {
		info, err := log.Stat()
		return err == nil && info.Size() < logfile.MaxSize
	})
}

func TestLemonadeAndItsModelOutliveARestart(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	s.TakeLease("app", os.Getpid())
	before, model := server.State(), server.Load("tiny-a")
	s.Must("restart")
	s.EnsureLemonade().Want(200).WantFields("started", "false")
	testkit.Equal(t, "server", server.State(), before)
	testkit.Equal(t, "model process", server.Loaded()["tiny-a"], model)
}
