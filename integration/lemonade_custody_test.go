package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/logfile"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// recordLemonade writes state.json as `gaia lemonade embedded start` does.
func (s *scratch) recordLemonade(pid, port int, key string) {
	s.t.Helper()
	testkit.WriteFile(s.t, s.lemonadeFile("state.json"), fmt.Sprintf(
		`{"pid":%d,"port":%d,"api_key":%q,"version":"2026.44.1","owner_pid":null,"owner_started":null,"started_at":1.5,"later":[]}`, pid, port, key))
}

func portOf(t testing.TB, baseURL string) int {
	return parse[int](t, strings.TrimSuffix(baseURL[strings.LastIndex(baseURL, ":")+1:], "/api/v1"))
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
			s, server := runningLemonade(t, script.Behaviour{})
			before, model := server.state(), server.load("tiny-b")
			s.kill(s.record().PID)
			damage(t, s.lemonadeFile("state.json"))
			daemon := s.start()
			s.ensureLemonade().want(200).wantFields("started", "false", "version", `"2026.44.1"`)
			testkit.Equal(t, "server", server.state(), before)
			testkit.Equal(t, "model process", server.loaded()["tiny-b"], model)
			testkit.Equal(t, "starts", server.count(script.Started), 1)
			jsonFile(t, s.lemonadeFile("state.json")).wantFields("owner_pid", strconv.Itoa(daemon.PID))
			testkit.Equal(t, "damage is reported", strings.Contains(s.log(), "state.json was damaged"), name == "damaged record")
		})
	}
}

func TestLemonadeStartedByHandIsTakenOver(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.installLemonade(pinnedLemonade)
	endpoint, byHand := s.runLemond(s.lemonadeFile("dist", "2026.44.1", exeName("lemond")), "key", s.lemonadeFile("cache"), s.lemonadeFile("config"))
	s.recordLemonade(byHand.process.PID, portOf(t, endpoint.BaseURL), "key")
	daemon := s.start()
	s.ensureLemonade().want(200).wantFields("started", "false", "pid", strconv.Itoa(byHand.process.PID))
	jsonFile(t, s.lemonadeFile("state.json")).wantFields("owner_pid", strconv.Itoa(daemon.PID), "later", "[]", "started_at", "1.5")
	s.must("stop")
	testkit.Equal(t, "it is alive", byHand.process.Alive(), false)
}

func TestLemonadeStillStartingIsTakenOverAndNotReplaced(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade).hold(script.Start)
	first := s.start()
	testkit.Eventually(t, "it is recorded", func() bool { return testkit.Exists(s.lemonadeFile("state.json")) })
	s.kill(first.PID)
	s.start()
	s.awaitLemonade("starting")
	server.letGo()
	s.ensureLemonade().want(200).wantFields("started", "false")
	testkit.Equal(t, "starts", server.count(script.Started), 1)
}

func TestLemonadeRecordNamingAReusedPidSignalsNobody(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade)
	elsewhere, stranger := s.runLemond(standin(t, "lemond"), "their key", filepath.Join(s.dir, "their cache"))
	twin, otherKey := s.runLemond(s.lemonadeFile("dist", "2026.44.1", exeName("lemond")), "their key", filepath.Join(s.dir, "their cache"))
	theirs := &lemond{s: s, cache: filepath.Join(s.dir, "their cache")}
	for pid, url := range map[int]string{stranger.process.PID: elsewhere.BaseURL, otherKey.process.PID: twin.BaseURL} {
		s.recordLemonade(pid, portOf(t, url), "old key")
		testkit.Contains(t, s.must("lemonade", "stop"), "not running")
		s.recordLemonade(pid, portOf(t, url), "old key")
		s.start()
		s.ensureLemonade().want(200)
		testkit.Equal(t, "the stranger was taken for ours", server.state().PID == pid, false)
		s.must("stop")
	}

	// Even a server that answers to the recorded key is not signalled without proof.
	s.recordLemonade(stranger.process.PID, portOf(t, elsewhere.BaseURL), "their key")
	s.fails(1, []string{"lemonade", "stop"}, "cannot prove", "left alone")
	testkit.Check(t, os.Remove(s.lemonadeFile("state.json")))
	testkit.Equal(t, "the strangers live", stranger.process.Alive() && otherKey.process.Alive(), true)
	testkit.Equal(t, "attempts on them", theirs.count(script.Signalled)+theirs.count("POST /internal/shutdown"), 0)
}

func TestLemonadeThatIgnoresSigtermIsKilled(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{IgnoreStop: true, ChildOutlives: true})
	process, model := s.process(server.state().PID), s.process(server.load("tiny-a"))
	stop := s.begin(s.command("stop"))
	server.await("POST /internal/shutdown", 1)
	if marked, err := os.ReadFile(s.lemonadeFile("state.json")); err == nil {
		testkit.Contains(t, string(marked), "stop_requested_by")
	}
	testkit.Equal(t, "exit code", stop.wait().code, 0)
	testkit.Equal(t, "a process is left", process.Alive() || model.Alive(), false)
	testkit.Equal(t, "a crash is reported", strings.Contains(s.log(), "crashed"), false)
}

func TestLemonadeStopCallsOffAStart(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade).hold(script.Start)
	s.start()
	for i, stop := range [][]string{{"lemonade", "stop"}, {"stop"}} {
		start := s.begin(s.command("lemonade", "start"))
		server.await(script.Started, i+1)
		process := s.process(server.seen(script.Started)[i].PID)
		if i == 0 { // the daemon began this start, so the command may not have joined it yet
			testkit.Check(t, proc.Stop(0, start.process))
		}
		s.must(stop...)
		testkit.Equal(t, "the start succeeded", start.wait().code == 0, false)
		testkit.Equal(t, "it is alive", process.Alive(), false)
	}
}

func TestLemonadeOrphanIsReplacedOnlyIfItNoLongerAnswers(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{})
	orphan := s.process(server.state().PID)
	s.kill(s.record().PID)
	server.hold(script.Health)
	s.start()
	s.ensureLemonade().want(200).wantFields("pid", strconv.Itoa(orphan.PID), "started", "false")
	testkit.Equal(t, "state of a slow server", s.lemonadeStatus().Embedded.State, "busy")

	server.hold(script.Health, script.Live)
	refused := s.ensureLemonade().want(503, "does not answer", "gaiad lemonade stop")
	testkit.Equal(t, "Retry-After", refused.header.Get("Retry-After"), "2")
	testkit.Equal(t, "a server whose daemon lives is alive", orphan.Alive(), true)

	s.kill(s.record().PID)
	s.start()
	server.await(script.Started, 2)
	server.letGo()
	s.ensureLemonade().want(200)
	testkit.Equal(t, "the orphan is alive", orphan.Alive(), false)
	testkit.Contains(t, s.log(), "no longer answers")
}

func TestLemonadeCrashIsRepairedOnlyWhileItIsInUse(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{ChildOutlives: true})
	usersOwn := s.bystander(s.lemonadeFile("cache", "bin", "llamacpp", "vulkan", exeName("llama-server")))
	model := s.process(server.load("tiny-a"))
	s.kill(server.state().PID)
	s.awaitLog("ended model process " + strconv.Itoa(model.PID))
	testkit.Equal(t, "the orphaned model lives", model.Alive(), false)
	testkit.Equal(t, "a backend that the user runs lives", usersOwn.Alive(), true)
	testkit.Equal(t, "state with no lease", s.lemonadeStatus().Embedded.State, "stopped")
	testkit.Equal(t, "state.json is left", testkit.Exists(s.lemonadeFile("state.json")), false)

	s.takeLease("app", os.Getpid())
	for restarts := 1; restarts <= 3; restarts++ {
		testkit.Eventually(t, "it is back", func() bool { return s.lemonadeStatus().Embedded.Restarts == restarts })
		s.kill(server.seen(script.Started)[restarts].PID)
	}
	s.awaitLog("again in 2s")
	testkit.Contains(t, s.log(), "again in 500ms", "again in 1s")
	testkit.Contains(t, s.must("lemonade", "status"), "ended unexpectedly", "restarts so far")
	s.must("lemonade", "stop")
	testkit.Equal(t, "state after a stop", s.lemonadeStatus().Embedded.State, "stopped")
}

func TestLemonadeStoppedByGAIAIsNoCrash(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{})
	s.takeLease("app", os.Getpid())
	s.ensureLemonade().want(200) // joins the ensure that the lease began
	path := s.lemonadeFile("state.json")
	testkit.WriteFile(t, path, strings.Replace(testkit.ReadFile(t, path), "{", `{"stop_requested_by":77,`, 1))
	s.kill(server.state().PID)
	s.awaitLog("another program stopped Lemonade")
	status := s.lemonadeStatus().Embedded
	testkit.Equal(t, "state and crash", status.State+status.LastCrash, "stopped")
}

func TestLemonadeIsStoppedFromMemoryWhenTheHomeIsGone(t *testing.T) {
	t.Parallel()
	onlyOn(t, "a folder in use cannot be moved", "linux", "darwin")
	s, server := runningLemonade(t, script.Behaviour{})
	daemon, process := s.process(s.record().PID), s.process(server.state().PID)
	testkit.Check(t, os.Rename(s.paths.Root, filepath.Join(s.dir, "bin")))
	_ = daemon.Terminate() // unless it has noticed already
	testkit.Eventually(t, "both have ended", func() bool { return !daemon.Alive() && !process.Alive() })
	testkit.Equal(t, "the home is back", testkit.Exists(s.paths.Root), false)
}

func TestLemonadeOfAnotherDaemonOutlivesOurStop(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{})
	process, host := s.process(server.state().PID), s.paths.Host
	s.setenv("GAIA_DAEMON_HOME=" + filepath.Join(s.dir, "newer"))
	s.start()
	s.ensureLemonade().want(200).wantFields("started", "false")
	s.setenv("GAIA_DAEMON_HOME=" + host)
	s.must("stop")
	testkit.Equal(t, "it is alive", process.Alive(), true)
	s.setenv("GAIA_DAEMON_HOME=" + filepath.Join(s.dir, "newer"))
}

func TestLemonadeDamagedFilesAreSetAsideAndItsLogIsCapped(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.installLemonade(pinnedLemonade)
	for _, name := range []string{"state.json", "last_port.json", "config/config.json"} {
		testkit.WriteFile(t, s.lemonadeFile(name), "\x00garbage")
	}
	s.start()
	s.ensureLemonade().want(200)
	testkit.Contains(t, s.log(), "state.json was damaged", "last_port.json was damaged", "config.json was damaged")

	log, err := logfile.Append(s.lemonadeFile("lemond.log"))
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
	s, server := runningLemonade(t, script.Behaviour{})
	s.takeLease("app", os.Getpid())
	before, model := server.state(), server.load("tiny-a")
	s.must("restart")
	s.ensureLemonade().want(200).wantFields("started", "false")
	testkit.Equal(t, "server", server.state(), before)
	testkit.Equal(t, "model process", server.loaded()["tiny-a"], model)
}
