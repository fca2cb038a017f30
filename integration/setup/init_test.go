package setup

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/internal/lessee"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// progressEvents returns the lines of --progress-json that are events, without those of progress itself.
func progressEvents(t *testing.T, stdout string) (events []string) {
	for line := range strings.Lines(stdout) {
		if !strings.HasPrefix(line, "{") {
			continue
		}
		event := harness.Parse[struct{ Event, Component, Job, State string }](t, line)
		if event.Event != "progress" {
			events = append(events, strings.Join(strings.Fields(event.Event+" "+event.Component+event.Job+" "+event.State), ":"))
		}
	}
	return events
}

func TestInitFromAnEmptyHomeToAnAnswer(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	mirror := s.Mirror(harness.ReleaseArchive(t, testkit.ReadFile(t, harness.Standin(t, "lemond"))))
	s.Hub().Publish("gaia", "1.0.0", agentscript.Behaviour{})
	s.InitCheck(1).WantFields("ready", "false", "stage", `"setup"`, "agent_missing", "true").Want(0, `"reasons":["Lemonade is not installed"`)
	testkit.Equal(t, "the check made the home", testkit.Exists(s.Paths.Root), false)

	stdout := s.Must(mirror.With("init", "--progress-json")...)
	testkit.Equal(t, "events", strings.Join(progressEvents(t, stdout), " "),
		"step component:server:active component:server:done step plan component:backend:active component:backend:done "+
			"step model_done model_done done step component:agent:active component:agent:done "+
			"step test:server:passed test:embedding:running test:embedding:passed test:chat:running test:chat:passed test:agent:running test:agent:passed")
	testkit.Contains(t, stdout, "Step 1/5: Starting Lemonade", "Downloading Lemonade Server v2026.41.0", "Step 3/5: Downloading models",
		"Downloading: Gemma-4-E4B-it-GGUF", "] 100%", "Step 4/5: Agent installation", "Step 5/5: Verifying", "Chat model: Gemma-4-E4B-it-GGUF",
		`{"id":"Gemma-4-E4B-it-GGUF","bytes_total":5970000000,"downloaded":false}],"skipped":[],"bytes_total":6300000000,"disk_free_bytes":80000000000}`,
		`{"event":"progress","model":"user.embeddinggemma-300m-GGUF","index":1,"count":2,"bytes_done":`)
	server := s.Lemond()
	testkit.Contains(t, server.Seen("POST /install")[0].Body, `"recipe":"llamacpp","backend":"cpu"`)
	testkit.Contains(t, server.Seen("POST /pull")[0].Body,
		`"model_name":"user.embeddinggemma-300m-GGUF","checkpoint":"ggml-org/embeddinggemma-300M-GGUF:Q8_0","recipe":"llamacpp","embedding":true`)
	testkit.Contains(t, server.Seen("POST /load")[0].Body, `"ctx_size":65536`)
	testkit.Equal(t, "the flagship's answer", s.Must("ask", "hello"), "you said: hello\n")
	testkit.Equal(t, "the model's answer", s.Must("ask", "--agent", "assistant", "hello"), "Hello from model A.\n")

	again := s.Run("init")
	testkit.Equal(t, "the result", again.Stdout, "Ready. Try: gaiad ask \"What can you do?\"\n")
	testkit.Contains(t, again.Stderr, "flagship agent is installed already")
	testkit.Equal(t, "downloads in all", len(mirror.Seen())+server.Count("POST /install")+server.Count("POST /pull"), 4)
	s.Fails(1, mirror.With("lemonade", "embedded", "install", "--force"), "gaiad lemonade stop")
	s.Fails(1, []string{"lemonade", "uninstall"}, "gaiad lemonade stop")
	s.Must("stop")
	s.InitCheck(0, "--load").WantFields("ready", "true", "stage", "null", "reasons", "[]").Want(0, `"role":"chat","size_gb":0.003221225,"loaded":true`)
}

func TestInitWithoutTheFlagshipFinishesTheOtherSteps(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallLemonade(harness.PinnedLemonade)
	failed := s.Fails(1, []string{"init", "--progress-json"}, "the other steps are done", "hub is unreachable", "gaiad init --minimal")
	testkit.Contains(t, strings.Join(progressEvents(t, failed.Stdout), " "), "component:agent:failed step", "test:chat:passed test:agent:failed error")
	testkit.Equal(t, "the answer", s.Must("ask", "hello"), "Hello from model A.\n")
	s.InitCheck(0, "-p", "chat").WantFields("agent_missing", "false")
	s.Must("init", "-p", "chat")

	s.Must("stop")
	h := s.Hub()
	h.List("gaia", "1.0.0", `, "requirements": {"platforms": ["none-x64"]}`, h.File("gaia", "1.0.0", "gaia-agent-none-x64", nil))
	s.Fails(0, []string{"init"}, "no build for this platform", "built-in assistant")
}

func TestInitResumesAndLeavesAnInstalledLemonadeAlone(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	mirror := s.Mirror(nil)
	server := s.InstallLemonade("2026.44.1").Set(script.Behaviour{
		Models: script.Catalog(), Hold: []script.Step{script.Pull}, Backends: map[string]string{"llamacpp:vulkan": "installed", "llamacpp:cpu": "installable"},
	})
	first := s.Begin(s.Command("init", "--minimal"))
	testkit.Eventually(t, "half has come", func() bool { return strings.Contains(first.Stderr.String(), "] 50%") })
	s.Call("GET", "/daemon/v1/lemonade/clients", "").Want(200, "gaiad setup")
	s.Kill(first.Process.PID)
	s.InitCheck(1, "--minimal").Want(0, "Gemma-4-E4B-it-GGUF is not downloaded")

	second := s.Begin(s.Command("init", "--minimal", "--progress-json"))
	server.Await("POST /pull", 2)
	s.Kill(server.State().PID)
	server.LetGo()
	got := second.Wait()
	testkit.Equal(t, "exit code", got.Code, 0)
	testkit.Contains(t, got.Stdout, `{"event":"retrying","model":"Gemma-4-E4B-it-GGUF","until":`, "Ready")
	testkit.Equal(t, "installs", len(mirror.Seen())+server.Count("POST /install"), 0)
	testkit.Equal(t, "versions", s.LemonadeVersions(), "2026.44.1")
	testkit.Equal(t, "the saved profile", s.Must("config", "get", "profile"), "minimal\n")
}

func TestInitWaitsForTheModelSlotBeforeItTests(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	s.Start()
	_, release, err := lessee.Hold(t.Context(), s.Record(), client.SlotRequest{Model: "tiny-a"})
	testkit.Check(t, err)
	waiting := s.Begin(s.Command("init", "--minimal"))
	testkit.Eventually(t, "init waits", func() bool { return strings.Contains(waiting.Stderr.String(), "Waiting for the model slot") })
	testkit.Equal(t, "models loaded meanwhile", server.Count(script.Loaded), 0)
	release()
	testkit.Equal(t, "exit code", waiting.Wait().Code, 0)
}

func TestInitSaysWhatWentWrong(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallAgent("gaia")
	s.Fails(2, []string{"init", "--profile", "huge"}, "unknown profile", "minimal")
	s.Fails(2, []string{"init", "--lemonade-url", "studio"}, "http or https")
	s.Fails(2, []string{"init", "--json"}, "--check")
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{FreeBytes: 6e9}) // room for either model, but not for both
	s.Fails(1, []string{"init"}, "not enough disk space", "need 5.9 GiB", "5.6 GiB is free")
	s.Fails(1, []string{"init", "-p", "npu"}, "needs an NPU")
	testkit.Equal(t, "downloads", server.Count("POST /pull")+server.Count("POST /install"), 0)

	server.Set(script.Behaviour{ManualSetup: true})
	s.Fails(1, []string{"init"}, "llamacpp:cpu", "https://example.com/setup")
	server.Set(script.Behaviour{})
	s.Must("init", "--skip-models")
	testkit.Equal(t, "pulls with --skip-models", server.Count("POST /pull"), 0)

	server.Set(script.Behaviour{PullError: "Hugging Face repository not found or not accessible"})
	failed := s.Fails(1, []string{"init", "--progress-json"}, "cannot download Gemma-4-E4B-it-GGUF", "repository not found")
	testkit.Contains(t, failed.Stdout, `{"event":"done","ok":false}`, `"model":"user.embeddinggemma-300m-GGUF"}`, "\n❌")

	broken := script.Catalog()
	broken[0].Broken = true
	server.Set(script.Behaviour{Models: broken, FreeBytes: 1})
	failed = s.Fails(1, []string{"init", "--allow-low-disk", "--progress-json"}, "Gemma-4-E4B-it-GGUF does not work", "failed to start")
	testkit.Contains(t, failed.Stdout, `"state":"failed"`, `"kind":"broken"`)
	s.InitCheck(0)
	s.InitCheck(3, "--load").WantFields("stage", `"load"`)
	s.Must("lemonade", "stop")
	server.Set(script.Behaviour{ExitAtStart: "no libvulkan"})
	s.InitCheck(1).WantFields("stage", `"server"`).Want(0, "no libvulkan")
}

func TestInitWithAnExternalServerAndBack(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	external := s.ExternalLemonade("key")
	s.InstallAgent("gaia")
	address := strings.TrimSuffix(external.Endpoint().BaseURL, "/api/v1")
	s.Fails(1, []string{"init", "--lemonade-url", address}, "wants a key")
	testkit.Contains(t, s.RunWithInput("key", "init", "--lemonade-url", address, "--api-key-stdin").Stderr, "no key in a plain file", "LEMONADE_API_KEY")
	testkit.Equal(t, "a failure was saved", testkit.Exists(s.Paths.Config), false)

	s.Setenv("LEMONADE_API_KEY=key")
	s.Fails(0, []string{"init", "--minimal", "--lemonade-url", address}, "only in LEMONADE_API_KEY", "--api-key-stdin")
	s.Must("stop")
	s.Setenv("LEMONADE_API_KEY=")
	s.Start()
	s.Setenv("LEMONADE_API_KEY=key")
	s.Fails(1, []string{"init"}, "the running daemon cannot use the server", "gaiad restart")
	s.Must("stop")
	s.Must("init")
	testkit.Contains(t, testkit.ReadFile(t, s.Paths.Config), `"lemonade_mode": "external"`, address+`/api/v1"`)
	s.Fails(1, []string{"lemonade", "install-backend", "llamacpp:cpu"}, "external")
	testkit.Equal(t, "pulls", external.Count("POST /pull"), 2)
	testkit.Equal(t, "backends installed", external.Count("POST /install"), 0)
	testkit.Equal(t, "Lemonade was installed", testkit.Exists(s.Paths.Lemonade), false)

	s.InstallLemonade(harness.PinnedLemonade)
	s.Setenv("LEMONADE_BASE_URL=" + address)
	s.Start()
	s.Must("init", "--gaia-lemonade", "--skip-models")
	s.Call("GET", "/daemon/v1/lemonade/target", "").Want(200).WantFields("mode", `"gaia"`, "env_url_ignored", `"`+address+`/api/v1"`)
}

func TestInitTheMCPProfileOnlyWritesItsFile(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InitCheck(1, "-p", "mcp")
	s.Must("init", "-p", "mcp")
	list := filepath.Join(s.Paths.Root, "mcp_servers.json")
	testkit.Contains(t, testkit.ReadFile(t, list), `"mcpServers": {}`)
	testkit.WriteFile(t, list, "mine")
	s.Must("init", "-p", "mcp")
	s.InitCheck(0, "-p", "mcp")
	entries, _ := os.ReadDir(s.Paths.Root)
	testkit.Equal(t, "the file", testkit.ReadFile(t, list), "mine")
	testkit.Equal(t, "files in the home", len(entries), 1)
}

func TestLemonadeInstallOfABackendAndOfANewerVersion(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Fails(2, []string{"lemonade", "install-backend", "vulkan"}, "RECIPE:BACKEND")
	s.Fails(1, []string{"lemonade", "install-backend", "llamacpp:vulkan"}, "gaiad lemonade install")
	s.InstallLemonade(harness.PinnedLemonade)
	testkit.Contains(t, s.Run("lemonade", "embedded", "install-backend", "llamacpp:vulkan").Stderr, "] 100%")
	testkit.Contains(t, s.Must("lemonade", "status"), "llamacpp:vulkan")
	s.Fails(1, []string{"lemonade", "install-backend", "llamacpp:rocm"}, "Unsupported GPU")
	s.Fails(1, []string{"lemonade", "install-backend", "magic:cpu"}, "Unknown recipe")
	s.Fails(0, s.Mirror(harness.ReleaseArchive(t, "newer")).With("lemonade", "install"), "lemonade_version is now 2026.41.0")
}

func TestInitFlags(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	archive := harness.ReleaseArchive(t, testkit.ReadFile(t, harness.Standin(t, "lemond")))
	file := filepath.Join(s.Dir, "lemonade-embeddable-2026.45.0-any.tar.gz")
	testkit.WriteFile(t, file, string(archive))
	from := []string{"init", "-p", "chat", "--from", file, "--sha256", fmt.Sprintf("%x", sha256.Sum256(archive))}
	server := s.Lemond()

	t.Run("--plan changes nothing", func(t *testing.T) {
		testkit.Contains(t, s.Must("init", "--plan"), "Install Lemonade", gemma+" (5.6 GiB)", "flagship")
		testkit.Equal(t, "the home exists", testkit.Exists(s.Paths.Root), false)
	})
	t.Run("--from takes the version from the name, and --skip-chat-model leaves that out", func(t *testing.T) {
		s.Must(append(from, "--skip-chat-model")...)
		testkit.Equal(t, "the version", s.Must("config", "get", "lemonade_version"), "2026.45.0\n")
		testkit.Equal(t, "pulls", server.Count("POST /pull"), 1)
	})
	t.Run("--plan says why the larger model was passed over", func(t *testing.T) {
		s.Fails(0, []string{"init", "--plan"}, qwen+" was passed over: it is too slow without a GPU")
		harness.Reply{T: t, Body: s.Must("init", "--plan", "--json")}.WantFields("download_gb", "5.97")
	})
	t.Run("--force-models and --force-reinstall fetch again", func(t *testing.T) {
		before := server.State().PID
		s.Fails(0, append(from, "--force-models", "--force-reinstall"), "Installed Lemonade 2026.45.0")
		testkit.Equal(t, "pulls", server.Count("POST /pull"), 3)
		testkit.Equal(t, "it is the same process", server.State().PID == before, false)
	})
}
