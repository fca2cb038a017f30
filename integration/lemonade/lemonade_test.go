package lemonade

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

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

func awaitLemonade(s *harness.Scratch, state string) {
	s.T.Helper()
	testkit.Eventually(s.T, "Lemonade is "+state, func() bool { return s.LemonadeStatus().Embedded.State == state })
}

func lemonadeFile(s *harness.Scratch, names ...string) string {
	return filepath.Join(append([]string{s.Paths.Lemonade}, names...)...)
}

func TestLemonadeStartsWithTheDaemonAsGAIAWouldStartIt(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Setenv("GAIA_MODEL_BROKER_TOKEN=a", "GAIA_EMAIL_SIDECAR_TOKEN_FILE=b", "PRIVATE=c", "GAIA_CHILD_ENV_DENY=private", "KEPT=d",
		"XDG_RUNTIME_DIR="+filepath.Join(s.Dir, "missing"))
	s.InstallLemonade("11.8.1")
	server := s.InstallLemonade(harness.PinnedLemonade)
	testkit.WriteFile(t, lemonadeFile(s, "config", "config.json"), "\ufeff{\"cloud_providers\":7,\r\n\"no_fetch_executables\":true,\"broadcast\":true}")
	daemon := s.Start()
	s.AwaitLog("started Lemonade 2026.44.1")

	state := server.State()
	url := fmt.Sprintf("http://localhost:%d/api/v1", state.Port)
	ensured := s.EnsureLemonade().Want(200).WantFields("base_url", strconv.Quote(url), "port", strconv.Itoa(state.Port),
		"version", `"2026.44.1"`, "started", "false", "pid", strconv.Itoa(state.PID))
	testkit.Equal(t, "the reply has the key", strings.Contains(ensured.Body+s.Log(), state.APIKey), false)
	testkit.Equal(t, "key length", len(state.APIKey), 43)
	harness.JSONFile(t, lemonadeFile(s, "state.json")).WantFields("version", `"2026.44.1"`, "owner_pid", strconv.Itoa(daemon.PID), "stop_requested_by", "")
	harness.JSONFile(t, lemonadeFile(s, "last_port.json")).WantFields("port", strconv.Itoa(state.Port))
	harness.JSONFile(t, lemonadeFile(s, "config", "config.json")).WantFields("cloud_providers", "7", "no_fetch_executables", "",
		"config_version", "2", "host", `"localhost"`, "broadcast", "false", "auto_evict", "false", "global_timeout", "2048")
	testkit.Contains(t, testkit.ReadFile(t, lemonade.EnvFile(s.Paths)), `"`+url+`"`, `"`+state.APIKey+`"`, "GAIA_LEMONADE_EMBEDDED")
	for _, path := range []string{lemonadeFile(s, "state.json"), lemonade.EnvFile(s.Paths)} {
		private, _ := safefile.IsPrivate(path)
		testkit.Equal(t, path+" is private", private, true)
	}
	testkit.Equal(t, "command line", server.Seen(script.Started)[0].Body, strings.Join([]string{
		lemonadeFile(s, "dist", "2026.44.1", harness.ExeName("lemond")), lemonadeFile(s, "cache"), lemonadeFile(s, "config"), "--port", strconv.Itoa(state.Port),
	}, " "))
	process := s.Process(state.PID)
	getenv, err := process.Getenv()
	testkit.Check(t, err)
	testkit.Equal(t, "inherited", getenv("GAIA_MODEL_BROKER_TOKEN")+getenv("GAIA_EMAIL_SIDECAR_TOKEN_FILE")+getenv("PRIVATE")+getenv("KEPT"), "d")

	model := s.Process(server.Load("tiny-a"))
	s.Must("stop")
	testkit.Equal(t, "a process is left", process.Alive() || model.Alive(), false)
	testkit.Equal(t, "a record is left", testkit.Exists(lemonadeFile(s, "state.json")) || testkit.Exists(lemonade.EnvFile(s.Paths)), false)
	testkit.Equal(t, "signals to a server that left when asked", server.Count(script.Signalled), 0)
}

func TestLemonadeEnvFileLoadsFromAnyHome(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "it needs sh", "linux", "darwin")
	s := harness.NewScratch(t)
	s.Setenv("HOME=" + filepath.Join(s.Dir, "it's $HOME `id` \"x\" ü"))
	server := s.InstallLemonade(harness.PinnedLemonade)
	s.Start()
	s.EnsureLemonade().Want(200)
	output, err := exec.Command("sh", "-c", lemonade.LoadEnvCommand(s.Paths)+`; printenv LEMONADE_API_KEY`).Output()
	testkit.Check(t, err)
	testkit.Equal(t, "key", string(output), server.State().APIKey+"\n")
}

func TestLemonadeIsStartedOnceForManyCallers(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	s.EnsureLemonade().Want(409, "gaiad init", "LEMONADE_BASE_URL")
	server := s.InstallLemonade(harness.PinnedLemonade).Hold(script.Start)
	replies := make([]harness.Reply, 20)
	var callers sync.WaitGroup
	for i := range replies {
		callers.Go(func() { replies[i] = s.EnsureLemonade() })
	}
	server.Await(script.Started, 1)
	awaitLemonade(s, "starting")
	server.LetGo()
	callers.Wait()
	started := map[string]int{}
	for _, got := range replies {
		started[got.Want(200).WantFields("pid", strconv.Itoa(server.State().PID)).Field("started")]++
	}
	testkit.Equal(t, "callers told that they started it", started["true"], 1)
	testkit.Equal(t, "starts", server.Count(script.Started), 1)
}

func TestLemonadeKeepsItsPortUnlessThatIsTaken(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	port := quietPort(t, 21000)
	testkit.WriteFile(t, lemonadeFile(s, "last_port.json"), fmt.Sprintf(`{"port": %d}`, port))
	s.Start()
	s.EnsureLemonade().Want(200)
	first := server.State()
	s.Call("POST", "/host/v1/lemonade/stop", "").Want(200).WantFields("stopped", "true")
	s.EnsureLemonade().Want(200).WantFields("port", strconv.Itoa(port), "started", "true")
	testkit.Equal(t, "the key is the same", server.State().APIKey == first.APIKey, false)

	s.Call("POST", "/host/v1/lemonade/stop", "").Want(200)
	unrelated, err := loopback.Listen(port)
	testkit.Check(t, err)
	defer unrelated.Close()
	s.Call("POST", "/host/v1/lemonade/launch", fmt.Sprintf(`{"port":%d}`, port)).Want(503, "is not free")
	server.Set(script.Behaviour{LosePorts: 4})
	s.EnsureLemonade().Want(200)
	testkit.Equal(t, "starts, two of which lost their port", server.Count(script.Started), 5)
	testkit.Equal(t, "it has the unrelated process's port", server.State().Port == port, false)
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
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{ExitAtStart: "libvulkan is missing"})
	s.Start()
	failed := s.EnsureLemonade().Want(503, "libvulkan is missing", "exit status 1", "lemond.log")
	testkit.Equal(t, "Retry-After", failed.Header.Get("Retry-After"), "")
	testkit.Contains(t, s.LemonadeStatus().Embedded.StartError, "libvulkan is missing")

	server.Set(script.Behaviour{Hold: []script.Step{script.Health}})
	s.Call("POST", "/host/v1/lemonade/launch", `{"timeout_s":0.3}`).Want(503, "not healthy after 300ms")
	testkit.Equal(t, "a record is left", testkit.Exists(lemonadeFile(s, "state.json")), false)
	for _, command := range s.Processes() {
		testkit.Equal(t, "the failed server is left", strings.Contains(command, "--port"), false)
	}

	server.LetGo()
	if runtime.GOOS != "darwin" {
		options := testkit.WriteFile(t, lemonadeFile(s, "config", "recipe_options.json"), "[1]")
		s.EnsureLemonade().Want(503, "recipe_options.json", "correct the file")
		testkit.Equal(t, "the user's file", testkit.ReadFile(t, options), "[1]")
		testkit.Check(t, os.Remove(options))
	}
	s.EnsureLemonade().Want(200)
	testkit.Equal(t, "start error", s.LemonadeStatus().Embedded.StartError, "")
}

func TestLemonadeStartRoute(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	const start = harness.LemonadeRoute + "/start"
	s.Call("POST", start, "").Want(200, "waited_seconds").WantFields("status", `"already_running"`, "ctx_size", "65536",
		"supervised", "true", "pid", strconv.Itoa(server.State().PID), "base_url", s.EnsureLemonade().Field("base_url"))
	s.Call("POST", "/host/v1/lemonade/stop", "").Want(200)
	s.Call("POST", start, `{"ctx_size":8192}`).Want(200).WantFields("status", `"started"`, "ctx_size", "8192")
	testkit.WriteFile(t, s.Paths.Config, `{"default_device":"npu"}`)
	s.Call("POST", start, `{"ctx_size":null}`).Want(200).WantFields("ctx_size", "32768")
	for _, body := range []string{`{"ctx_size":0}`, `{"ctx_size":-1}`, `{"ctx_size":"big"}`, `{"ctx_size":1.5}`, `[`} {
		s.Call("POST", start, body).Want(422)
	}
	for _, body := range []string{`{"port":70000}`, `{"port":"x"}`, `{"timeout_s":-1}`, `{"timeout_s":1e300}`} {
		s.Call("POST", "/host/v1/lemonade/launch", body).Want(422)
	}
	s.Call("GET", harness.LemonadeRoute+"/status", "").Want(200).WantFields("supervised", "false", "pid", "null")
	testkit.Equal(t, "log_path", s.LemonadeStatus().LogPath, filepath.Join(s.Paths.Root, "logs", "lemonade.log"))

	testkit.WriteFile(t, s.Paths.Config, `{"lemonade_mode":`)
	s.Call("POST", start, "").Want(503, "config.json")
	s.EnsureLemonade().Want(409, "config.json")
	s.Call("GET", harness.LemonadeRoute+"/target", "").Want(409, "config.json")
	s.Call("POST", harness.LemonadeRoute+"/reconfigure", "").Want(409, "config.json")
	testkit.Contains(t, s.LemonadeStatus().ConfigError, "config.json")
}

func TestLemonadeStartRouteFindsButNeverLaunchesAnotherServer(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	other := s.ExternalLemonade("key")
	s.Setenv("GAIA_LEMONADE_EMBEDDED=1", "LEMONADE_BASE_URL="+other.Endpoint().BaseURL, "LEMONADE_API_KEY=key")
	s.Start()
	s.Call("GET", harness.LemonadeRoute+"/target", "").Want(200).WantFields("mode", `"gaia"`, "base_url", "null")
	s.Call("POST", harness.LemonadeRoute+"/start", "{}").Want(200).WantFields("status", `"already_running"`, "supervised", "false", "pid", "null")
	s.Kill(other.Seen(script.Started)[other.Count(script.Started)-1].PID)
	refused := s.Call("POST", harness.LemonadeRoute+"/start", "{}").Want(503, "gaiad init")
	testkit.Equal(t, "Retry-After", refused.Header.Get("Retry-After"), "")
}

func TestLemonadeExternalServerIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	own, external := s.InstallLemonade(harness.PinnedLemonade), s.ExternalLemonade("key")
	external.Load("tiny-a")
	url := external.Endpoint().BaseURL
	s.Setenv("LEMONADE_BASE_URL="+url+"/", "LEMONADE_API_KEY=key")
	s.Start()
	s.Call("GET", harness.LemonadeRoute+"/target", "").Want(200).WantFields("mode", `"external"`, "source", `"env"`, "base_url", strconv.Quote(url),
		"saved_mode", "null", "saved_base_url", "null", "api_key", "null", "api_key_stored", "false", "env_url_ignored", "null")
	s.EnsureLemonade().Want(409, url, "unset LEMONADE_BASE_URL")
	s.Call("POST", harness.LemonadeRoute+"/start", "").Want(200).WantFields("status", `"already_running"`, "base_url", strconv.Quote(url), "supervised", "false")
	s.ReleaseLease(s.TakeLease("app", os.Getpid())).WantFields("unloaded", "false")
	s.Call("POST", "/host/v1/lemonade/unload", "").Want(409, "external")
	s.Must("stop")
	testkit.Equal(t, "models still loaded", len(external.Loaded()), 1)
	testkit.Equal(t, "unloads", external.Count("POST /unload"), 0)
	testkit.Equal(t, "starts of GAIA's own", own.Count(script.Started), 0)
}

func TestLemonadeReconfigure(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	const reconfigure = harness.LemonadeRoute + "/reconfigure"
	s.Call("GET", harness.LemonadeRoute+"/target", "").Want(200).WantFields("mode", `"gaia"`, "source", `"gaia"`, "base_url", "null", "saved_mode", "null")
	process, external := s.Process(server.State().PID), s.ExternalLemonade("secret")
	url := external.Endpoint().BaseURL
	saved := strconv.Quote(strings.TrimSuffix(url, "api/v1"))
	testkit.WriteFile(t, s.Paths.Config, `{"lemonade_mode":"external","lemonade_base_url":`+saved+`}`)
	s.Call("POST", reconfigure, "").Want(200).WantFields("action", `"stopped_gaia_lemonade"`, "mode", `"external"`, "source", `"config"`,
		"base_url", strconv.Quote(url), "saved_mode", `"external"`, "saved_base_url", saved, "api_key", "")
	testkit.Equal(t, "GAIA's own is alive", process.Alive(), false)
	s.Call("POST", reconfigure, "").Want(200).WantFields("action", `"none"`)
	s.Call("POST", harness.LemonadeRoute+"/start", "").Want(503, "refused the key")

	testkit.WriteFile(t, s.Paths.Config, `{"lemonade_mode":"gaia","lemonade_base_url":`+saved+`}`)
	s.Call("POST", reconfigure, "").Want(200).WantFields("action", `"starting_gaia_lemonade"`, "mode", `"gaia"`, "base_url", "null")
	awaitLemonade(s, "running")
}

func TestLemonadeStopsWhenAHandEditChoosesAnExternalServer(t *testing.T) {
	t.Parallel()
	s, embedded := harness.RunningLemonade(t, script.Behaviour{})
	server := s.Process(embedded.State().PID)
	external := s.ExternalLemonade("")
	testkit.WriteFile(t, s.Paths.Config, fmt.Sprintf(`{"lemonade_mode":"external","lemonade_base_url":%q}`, external.Endpoint().BaseURL))
	testkit.Equal(t, "it has ended", server.EndsWithin(testkit.Patience), true)
}
