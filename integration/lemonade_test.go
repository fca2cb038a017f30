package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gaiad/client"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

const lemonadeRoute = "/daemon/v1/lemonade"

// runningLemonade is a home whose daemon and stand-in Lemonade are both up.
func runningLemonade(t *testing.T, behaviour script.Behaviour) (*scratch, *lemond) {
	t.Helper()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade).set(behaviour)
	s.start()
	s.ensureLemonade().want(200)
	return s, server
}

func (s *scratch) ensureLemonade() reply {
	s.t.Helper()
	return s.call("POST", lemonadeRoute+"/ensure", "")
}

func (s *scratch) lemonadeStatus() client.LemonadeStatus {
	s.t.Helper()
	return parse[client.LemonadeStatus](s.t, s.call("GET", lemonadeRoute+"/status", "").want(200).body)
}

func (s *scratch) awaitLemonade(state string) {
	s.t.Helper()
	testkit.Eventually(s.t, "Lemonade is "+state, func() bool { return s.lemonadeStatus().Embedded.State == state })
}

func (s *scratch) awaitLog(text string) {
	s.t.Helper()
	testkit.Eventually(s.t, "the log has "+text, func() bool { return strings.Contains(s.log(), text) })
}

func (s *scratch) lemonadeFile(names ...string) string {
	return filepath.Join(append([]string{s.paths.Lemonade}, names...)...)
}

// jsonFile reads a file so that its fields can be held to their exact text.
func jsonFile(t testing.TB, path string) reply {
	t.Helper()
	return reply{t: t, body: testkit.ReadFile(t, path)}
}

func TestLemonadeStartsWithTheDaemonAsGAIAWouldStartIt(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.setenv("GAIA_MODEL_BROKER_TOKEN=a", "GAIA_EMAIL_SIDECAR_TOKEN_FILE=b", "PRIVATE=c", "GAIA_CHILD_ENV_DENY=private", "KEPT=d",
		"XDG_RUNTIME_DIR="+filepath.Join(s.dir, "missing"))
	s.installLemonade("11.8.1")
	server := s.installLemonade(pinnedLemonade)
	testkit.WriteFile(t, s.lemonadeFile("config", "config.json"), "\ufeff{\"cloud_providers\":7,\r\n\"no_fetch_executables\":true,\"broadcast\":true}")
	daemon := s.start()
	s.awaitLog("started Lemonade 2026.44.1")

	state := server.state()
	url := fmt.Sprintf("http://localhost:%d/api/v1", state.Port)
	ensured := s.ensureLemonade().want(200).wantFields("base_url", strconv.Quote(url), "port", strconv.Itoa(state.Port),
		"version", `"2026.44.1"`, "started", "false", "pid", strconv.Itoa(state.PID))
	testkit.Equal(t, "the reply has the key", strings.Contains(ensured.body+s.log(), state.APIKey), false)
	testkit.Equal(t, "key length", len(state.APIKey), 43)
	jsonFile(t, s.lemonadeFile("state.json")).wantFields("version", `"2026.44.1"`, "owner_pid", strconv.Itoa(daemon.PID), "stop_requested_by", "")
	jsonFile(t, s.lemonadeFile("last_port.json")).wantFields("port", strconv.Itoa(state.Port))
	jsonFile(t, s.lemonadeFile("config", "config.json")).wantFields("cloud_providers", "7", "no_fetch_executables", "",
		"config_version", "2", "host", `"localhost"`, "broadcast", "false", "auto_evict", "false", "global_timeout", "2048")
	testkit.Contains(t, testkit.ReadFile(t, lemonade.EnvFile(s.paths)), `"`+url+`"`, `"`+state.APIKey+`"`, "GAIA_LEMONADE_EMBEDDED")
	for _, path := range []string{s.lemonadeFile("state.json"), lemonade.EnvFile(s.paths)} {
		private, _ := safefile.IsPrivate(path)
		testkit.Equal(t, path+" is private", private, true)
	}
	testkit.Equal(t, "command line", server.seen(script.Started)[0].Body, strings.Join([]string{
		s.lemonadeFile("dist", "2026.44.1", exeName("lemond")), s.lemonadeFile("cache"), s.lemonadeFile("config"), "--port", strconv.Itoa(state.Port),
	}, " "))
	process := s.process(state.PID)
	getenv, err := process.Getenv()
	testkit.Check(t, err)
	testkit.Equal(t, "inherited", getenv("GAIA_MODEL_BROKER_TOKEN")+getenv("GAIA_EMAIL_SIDECAR_TOKEN_FILE")+getenv("PRIVATE")+getenv("KEPT"), "d")

	model := s.process(server.load("tiny-a"))
	s.must("stop")
	testkit.Equal(t, "a process is left", process.Alive() || model.Alive(), false)
	testkit.Equal(t, "a record is left", testkit.Exists(s.lemonadeFile("state.json")) || testkit.Exists(lemonade.EnvFile(s.paths)), false)
	testkit.Equal(t, "signals to a server that left when asked", server.count(script.Signalled), 0)
}

func TestLemonadeEnvFileLoadsFromAnyHome(t *testing.T) {
	t.Parallel()
	onlyOn(t, "it needs sh", "linux", "darwin")
	s := newScratch(t)
	s.setenv("HOME=" + filepath.Join(s.dir, "it's $HOME `id` \"x\" ü"))
	server := s.installLemonade(pinnedLemonade)
	s.start()
	s.ensureLemonade().want(200)
	output, err := exec.Command("sh", "-c", lemonade.LoadEnvCommand(s.paths)+`; printenv LEMONADE_API_KEY`).Output()
	testkit.Check(t, err)
	testkit.Equal(t, "key", string(output), server.state().APIKey+"\n")
}

func TestLemonadeIsStartedOnceForManyCallers(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start()
	s.ensureLemonade().want(409, "gaiad init", "LEMONADE_BASE_URL")
	server := s.installLemonade(pinnedLemonade).hold(script.Start)
	replies := make([]reply, 20)
	var callers sync.WaitGroup
	for i := range replies {
		callers.Go(func() { replies[i] = s.ensureLemonade() })
	}
	server.await(script.Started, 1)
	s.awaitLemonade("starting")
	server.letGo()
	callers.Wait()
	started := map[string]int{}
	for _, got := range replies {
		started[got.want(200).wantFields("pid", strconv.Itoa(server.state().PID)).field("started")]++
	}
	testkit.Equal(t, "callers told that they started it", started["true"], 1)
	testkit.Equal(t, "starts", server.count(script.Started), 1)
}

func TestLemonadeKeepsItsPortUnlessThatIsTaken(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade)
	port := quietPort(t, 21000)
	testkit.WriteFile(t, s.lemonadeFile("last_port.json"), fmt.Sprintf(`{"port": %d}`, port))
	s.start()
	s.ensureLemonade().want(200)
	first := server.state()
	s.call("POST", "/host/v1/lemonade/stop", "").want(200).wantFields("stopped", "true")
	s.ensureLemonade().want(200).wantFields("port", strconv.Itoa(port), "started", "true")
	testkit.Equal(t, "the key is the same", server.state().APIKey == first.APIKey, false)

	s.call("POST", "/host/v1/lemonade/stop", "").want(200)
	stranger, err := loopback.Listen(port)
	testkit.Check(t, err)
	defer stranger.Close()
	s.call("POST", "/host/v1/lemonade/launch", fmt.Sprintf(`{"port":%d}`, port)).want(503, "is not free")
	server.set(script.Behaviour{LosePorts: 4})
	s.ensureLemonade().want(200)
	testkit.Equal(t, "starts, two of which lost their port", server.count(script.Started), 5)
	testkit.Equal(t, "it has the stranger's port", server.state().Port == port, false)
}

// quietPort finds a free port below the range from which the OS hands them to other tests.
func quietPort(t testing.TB, from int) int {
	t.Helper()
	for port := from + os.Getpid()%500; port < from+1000; port++ {
		if listener, err := net.Listen("tcp", loopback.Address(port)); err == nil {
			testkit.Check(t, listener.Close())
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

func TestLemonadeThatFailsToStartSaysWhy(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade).set(script.Behaviour{ExitAtStart: "libvulkan is missing"})
	s.start()
	failed := s.ensureLemonade().want(503, "libvulkan is missing", "exit status 1", "lemond.log")
	testkit.Equal(t, "Retry-After", failed.header.Get("Retry-After"), "")
	testkit.Contains(t, s.lemonadeStatus().Embedded.StartError, "libvulkan is missing")

	server.set(script.Behaviour{Hold: []script.Step{script.Health}})
	s.call("POST", "/host/v1/lemonade/launch", `{"timeout_s":0.3}`).want(503, "not healthy after 300ms")
	testkit.Equal(t, "a record is left", testkit.Exists(s.lemonadeFile("state.json")), false)
	for _, command := range s.processes() {
		testkit.Equal(t, "the failed server is left", strings.Contains(command, "--port"), false)
	}

	server.letGo()
	if runtime.GOOS != "darwin" {
		options := testkit.WriteFile(t, s.lemonadeFile("config", "recipe_options.json"), "[1]")
		s.ensureLemonade().want(503, "recipe_options.json", "correct the file")
		testkit.Equal(t, "the user's file", testkit.ReadFile(t, options), "[1]")
		testkit.Check(t, os.Remove(options))
	}
	s.ensureLemonade().want(200)
	testkit.Equal(t, "start error", s.lemonadeStatus().Embedded.StartError, "")
}

func TestLemonadeStartRoute(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{})
	const start = lemonadeRoute + "/start"
	s.call("POST", start, "").want(200, "waited_seconds").wantFields("status", `"already_running"`, "ctx_size", "65536",
		"supervised", "true", "pid", strconv.Itoa(server.state().PID), "base_url", s.ensureLemonade().field("base_url"))
	s.call("POST", "/host/v1/lemonade/stop", "").want(200)
	s.call("POST", start, `{"ctx_size":8192}`).want(200).wantFields("status", `"started"`, "ctx_size", "8192")
	testkit.WriteFile(t, s.paths.Config, `{"default_device":"npu"}`)
	s.call("POST", start, `{"ctx_size":null}`).want(200).wantFields("ctx_size", "32768")
	for _, body := range []string{`{"ctx_size":0}`, `{"ctx_size":-1}`, `{"ctx_size":"big"}`, `{"ctx_size":1.5}`, `[`} {
		s.call("POST", start, body).want(422)
	}
	for _, body := range []string{`{"port":70000}`, `{"port":"x"}`, `{"timeout_s":-1}`, `{"timeout_s":1e300}`} {
		s.call("POST", "/host/v1/lemonade/launch", body).want(422)
	}
	s.call("GET", lemonadeRoute+"/status", "").want(200).wantFields("supervised", "false", "pid", "null")
	testkit.Equal(t, "log_path", s.lemonadeStatus().LogPath, filepath.Join(s.paths.Root, "logs", "lemonade.log"))

	testkit.WriteFile(t, s.paths.Config, `{"lemonade_mode":`)
	s.call("POST", start, "").want(503, "config.json")
	s.ensureLemonade().want(409, "config.json")
	s.call("GET", lemonadeRoute+"/target", "").want(409, "config.json")
	s.call("POST", lemonadeRoute+"/reconfigure", "").want(409, "config.json")
	testkit.Contains(t, s.lemonadeStatus().ConfigError, "config.json")
}

func TestLemonadeStartRouteFindsButNeverLaunchesAnotherServer(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	other := s.externalLemonade("key")
	s.setenv("GAIA_LEMONADE_EMBEDDED=1", "LEMONADE_BASE_URL="+other.endpoint().BaseURL, "LEMONADE_API_KEY=key")
	s.start()
	s.call("GET", lemonadeRoute+"/target", "").want(200).wantFields("mode", `"gaia"`, "base_url", "null")
	s.call("POST", lemonadeRoute+"/start", "{}").want(200).wantFields("status", `"already_running"`, "supervised", "false", "pid", "null")
	s.kill(other.seen(script.Started)[other.count(script.Started)-1].PID)
	refused := s.call("POST", lemonadeRoute+"/start", "{}").want(503, "gaiad init")
	testkit.Equal(t, "Retry-After", refused.header.Get("Retry-After"), "")
}

func TestLemonadeExternalServerIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	own, external := s.installLemonade(pinnedLemonade), s.externalLemonade("key")
	external.load("tiny-a")
	url := external.endpoint().BaseURL
	s.setenv("LEMONADE_BASE_URL="+url+"/", "LEMONADE_API_KEY=key")
	s.start()
	s.call("GET", lemonadeRoute+"/target", "").want(200).wantFields("mode", `"external"`, "source", `"env"`, "base_url", strconv.Quote(url),
		"saved_mode", "null", "saved_base_url", "null", "api_key", "null", "api_key_stored", "false", "env_url_ignored", "null")
	s.ensureLemonade().want(409, url, "unset LEMONADE_BASE_URL")
	s.call("POST", lemonadeRoute+"/start", "").want(200).wantFields("status", `"already_running"`, "base_url", strconv.Quote(url), "supervised", "false")
	s.releaseLease(s.takeLease("app", os.Getpid())).wantFields("unloaded", "false")
	s.call("POST", "/host/v1/lemonade/unload", "").want(409, "external")
	s.must("stop")
	testkit.Equal(t, "models still loaded", len(external.loaded()), 1)
	testkit.Equal(t, "unloads", external.count("POST /unload"), 0)
	testkit.Equal(t, "starts of GAIA's own", own.count(script.Started), 0)
}

func TestLemonadeReconfigure(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{})
	const reconfigure = lemonadeRoute + "/reconfigure"
	s.call("GET", lemonadeRoute+"/target", "").want(200).wantFields("mode", `"gaia"`, "source", `"gaia"`, "base_url", "null", "saved_mode", "null")
	process, external := s.process(server.state().PID), s.externalLemonade("secret")
	url := external.endpoint().BaseURL
	saved := strconv.Quote(strings.TrimSuffix(url, "api/v1"))
	testkit.WriteFile(t, s.paths.Config, `{"lemonade_mode":"external","lemonade_base_url":`+saved+`}`)
	s.call("POST", reconfigure, "").want(200).wantFields("action", `"stopped_gaia_lemonade"`, "mode", `"external"`, "source", `"config"`,
		"base_url", strconv.Quote(url), "saved_mode", `"external"`, "saved_base_url", saved, "api_key", "")
	testkit.Equal(t, "GAIA's own is alive", process.Alive(), false)
	s.call("POST", reconfigure, "").want(200).wantFields("action", `"none"`)
	s.call("POST", lemonadeRoute+"/start", "").want(503, "refused the key")

	testkit.WriteFile(t, s.paths.Config, `{"lemonade_mode":"gaia","lemonade_base_url":`+saved+`}`)
	s.call("POST", reconfigure, "").want(200).wantFields("action", `"starting_gaia_lemonade"`, "mode", `"gaia"`, "base_url", "null")
	s.awaitLemonade("running")
}
