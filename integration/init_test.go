package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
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
		event := parse[struct{ Event, Component, Job, State string }](t, line)
		if event.Event != "progress" {
			events = append(events, strings.Join(strings.Fields(event.Event+" "+event.Component+event.Job+" "+event.State), ":"))
		}
	}
	return events
}

// initCheck runs `gaiad init --check --json`, and gives its output the methods of a reply.
func (s *scratch) initCheck(code int, args ...string) reply {
	s.t.Helper()
	got := s.fails(code, append([]string{"init", "--check", "--json"}, args...))
	testkit.Equal(s.t, "lines of output", strings.Count(got.stdout, "\n"), 1)
	return reply{t: s.t, body: got.stdout}
}

func TestInitFromAnEmptyHomeToAnAnswer(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	mirror := s.mirror(releaseArchive(t, testkit.ReadFile(t, standin(t, "lemond"))))
	s.hub().publish("gaia", "1.0.0", agentscript.Behaviour{})
	s.initCheck(1).wantFields("ready", "false", "stage", `"setup"`, "agent_missing", "true").want(0, `"reasons":["Lemonade is not installed"`)
	testkit.Equal(t, "the check made the home", testkit.Exists(s.paths.Root), false)

	stdout := s.must(mirror.with("init", "--progress-json")...)
	testkit.Equal(t, "events", strings.Join(progressEvents(t, stdout), " "),
		"step component:server:active component:server:done step plan component:backend:active component:backend:done "+
			"step model_done model_done done step component:agent:active component:agent:done "+
			"step test:server:passed test:embedding:running test:embedding:passed test:chat:running test:chat:passed")
	testkit.Contains(t, stdout, "Step 1/5: Starting Lemonade", "Downloading Lemonade Server v2026.41.0", "Step 3/5: Downloading models",
		"Downloading: Gemma-4-E4B-it-GGUF", "] 100%", "Step 4/5: Agent installation", "Step 5/5: Verifying", "Chat model: Gemma-4-E4B-it-GGUF",
		`{"id":"Gemma-4-E4B-it-GGUF","bytes_total":5970000000,"downloaded":false}],"skipped":[],"bytes_total":6304000000,"disk_free_bytes":80000000000}`,
		`{"event":"progress","model":"user.embeddinggemma-300m-GGUF","index":1,"count":2,"bytes_done":`)
	server := s.lemond()
	testkit.Contains(t, server.seen("POST /install")[0].Body, `"recipe":"llamacpp","backend":"cpu"`)
	testkit.Contains(t, server.seen("POST /pull")[0].Body,
		`"model_name":"user.embeddinggemma-300m-GGUF","checkpoint":"ggml-org/embeddinggemma-300M-GGUF:Q8_0","recipe":"llamacpp","embedding":true`)
	testkit.Contains(t, server.seen("POST /load")[0].Body, `"ctx_size":32768`)
	testkit.Equal(t, "the flagship's answer", s.must("ask", "hello"), "you said: hello\n")
	testkit.Equal(t, "the model's answer", s.must("ask", "--agent", "assistant", "hello"), "Hello from model A.\n")

	again := s.run("init")
	testkit.Equal(t, "the result", again.stdout, "Ready. Try: gaiad ask \"What can you do?\"\n")
	testkit.Contains(t, again.stderr, "flagship agent is installed already")
	testkit.Equal(t, "downloads in all", len(mirror.seen())+server.count("POST /install")+server.count("POST /pull"), 4)
	s.fails(1, mirror.with("lemonade", "embedded", "install", "--force"), "gaiad lemonade stop")
	s.fails(1, []string{"lemonade", "uninstall"}, "gaiad lemonade stop")
	s.must("stop")
	s.initCheck(0, "--load").wantFields("ready", "true", "stage", "null", "reasons", "[]").want(0, `"role":"chat","size_gb":5.97,"loaded":true`)
}

func TestInitWithoutTheFlagshipFinishesTheOtherSteps(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.installLemonade(pinnedLemonade)
	failed := s.fails(1, []string{"init", "--progress-json"}, "the other steps are done", "hub is unreachable", "gaiad init")
	testkit.Contains(t, strings.Join(progressEvents(t, failed.stdout), " "), "component:agent:failed step", "test:chat:passed error")
	testkit.Equal(t, "the answer", s.must("ask", "hello"), "Hello from model A.\n")
	s.initCheck(0, "-p", "chat").wantFields("agent_missing", "false")
	s.must("init", "-p", "chat")

	s.must("stop")
	h := s.hub()
	h.list("gaia", "1.0.0", `, "requirements": {"platforms": ["none-x64"]}`, h.file("gaia", "1.0.0", "gaia-agent-none-x64", nil))
	s.fails(0, []string{"init"}, "no build for this platform", "built-in assistant")
}

func TestInitResumesAndLeavesAnInstalledLemonadeAlone(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	mirror := s.mirror(nil)
	server := s.installLemonade("2026.44.1").set(script.Behaviour{
		Models: script.Catalogue(), Hold: []script.Step{script.Pull}, Backends: map[string]string{"llamacpp:vulkan": "installed", "llamacpp:cpu": "installable"},
	})
	first := s.begin(s.command("init", "--minimal"))
	testkit.Eventually(t, "half has come", func() bool { return strings.Contains(first.stderr.String(), "] 50%") })
	s.call("GET", "/daemon/v1/lemonade/clients", "").want(200, "gaiad setup")
	s.kill(first.process.PID)
	s.initCheck(1, "--minimal").want(0, "Gemma-4-E4B-it-GGUF is not downloaded")

	second := s.begin(s.command("init", "--minimal", "--progress-json"))
	server.await("POST /pull", 2)
	s.kill(server.state().PID)
	server.letGo()
	got := second.wait()
	testkit.Equal(t, "exit code", got.code, 0)
	testkit.Contains(t, got.stdout, `{"event":"retrying","model":"Gemma-4-E4B-it-GGUF","until":`, "Ready")
	testkit.Equal(t, "installs", len(mirror.seen())+server.count("POST /install"), 0)
	testkit.Equal(t, "versions", s.lemonadeVersions(), "2026.44.1")
	testkit.Equal(t, "the saved profile", s.must("config", "get", "profile"), "minimal\n")
}

func TestInitWaitsForTheModelSlotBeforeItTests(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade)
	s.start()
	_, release, err := s.client().HoldSlot(t.Context(), client.SlotRequest{Model: "tiny-a"}, nil)
	testkit.Check(t, err)
	waiting := s.begin(s.command("init", "--minimal"))
	testkit.Eventually(t, "init waits", func() bool { return strings.Contains(waiting.stderr.String(), "Waiting for the model slot") })
	testkit.Equal(t, "models loaded meanwhile", server.count(script.Loaded), 0)
	release()
	testkit.Equal(t, "exit code", waiting.wait().code, 0)
}

func TestInitSaysWhatWentWrong(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.installAgent("gaia")
	s.fails(2, []string{"init", "--profile", "huge"}, "unknown profile", "minimal")
	s.fails(2, []string{"init", "--lemonade-url", "studio"}, "http or https")
	s.fails(2, []string{"init", "--json"}, "--check")
	server := s.installLemonade(pinnedLemonade).set(script.Behaviour{FreeBytes: 6e9}) // room for either model, but not for both
	s.fails(1, []string{"init"}, "not enough disk space", "need 5.9 GiB", "5.6 GiB is free")
	s.fails(1, []string{"init", "-p", "npu"}, "no flm backend")
	testkit.Equal(t, "downloads", server.count("POST /pull")+server.count("POST /install"), 0)

	server.set(script.Behaviour{ManualSetup: true})
	s.fails(1, []string{"init"}, "llamacpp:cpu", "https://example.com/setup")
	server.set(script.Behaviour{})
	s.must("init", "--skip-models")
	testkit.Equal(t, "pulls with --skip-models", server.count("POST /pull"), 0)

	server.set(script.Behaviour{PullError: "Hugging Face repository not found or not accessible"})
	failed := s.fails(1, []string{"init", "--progress-json"}, "cannot download Gemma-4-E4B-it-GGUF", "repository not found", "again to resume")
	testkit.Contains(t, failed.stdout, `{"event":"done","ok":false}`, `"model":"user.embeddinggemma-300m-GGUF"}`, "\n❌")

	broken := script.Catalogue()
	broken[0].Broken = true
	server.set(script.Behaviour{Models: broken, FreeBytes: 1})
	failed = s.fails(1, []string{"init", "--allow-low-disk", "--progress-json"}, "Gemma-4-E4B-it-GGUF does not work", "failed to start")
	testkit.Contains(t, failed.stdout, `"state":"failed"`, `"kind":"broken"`)
	s.initCheck(0)
	s.initCheck(3, "--load").wantFields("stage", `"load"`)
	s.must("lemonade", "stop")
	server.set(script.Behaviour{ExitAtStart: "no libvulkan"})
	s.initCheck(1).wantFields("stage", `"server"`).want(0, "no libvulkan")
}

func TestInitWithAnExternalServerAndBack(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	external := s.externalLemonade("key")
	s.installAgent("gaia")
	address := strings.TrimSuffix(external.endpoint().BaseURL, "/api/v1")
	s.fails(1, []string{"init", "--lemonade-url", address}, "wants a key")
	testkit.Contains(t, s.runWithInput("key", "init", "--lemonade-url", address, "--api-key-stdin").stderr, "no key in a plain file", "LEMONADE_API_KEY")
	testkit.Equal(t, "a failure was saved", testkit.Exists(s.paths.Config), false)

	s.setenv("LEMONADE_API_KEY=key")
	s.must("init", "--lemonade-url", address)
	testkit.Contains(t, testkit.ReadFile(t, s.paths.Config), `"lemonade_mode": "external"`, address+`/api/v1"`)
	s.fails(1, []string{"lemonade", "install-backend", "llamacpp:cpu"}, "external")
	testkit.Equal(t, "pulls", external.count("POST /pull"), 2)
	testkit.Equal(t, "backends installed", external.count("POST /install"), 0)
	testkit.Equal(t, "Lemonade was installed", testkit.Exists(s.paths.Lemonade), false)

	s.installLemonade(pinnedLemonade)
	s.setenv("LEMONADE_BASE_URL=" + address)
	s.start()
	s.must("init", "--gaia-lemonade", "--skip-models")
	s.call("GET", "/daemon/v1/lemonade/target", "").want(200).wantFields("mode", `"gaia"`, "env_url_ignored", `"`+address+`/api/v1"`)
}

func TestInitTheMCPProfileOnlyWritesItsFile(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.initCheck(1, "-p", "mcp")
	s.must("init", "-p", "mcp")
	list := filepath.Join(s.paths.Root, "mcp_servers.json")
	testkit.Contains(t, testkit.ReadFile(t, list), `"mcpServers": {}`)
	testkit.WriteFile(t, list, "mine")
	s.must("init", "-p", "mcp")
	s.initCheck(0, "-p", "mcp")
	entries, _ := os.ReadDir(s.paths.Root)
	testkit.Equal(t, "the file", testkit.ReadFile(t, list), "mine")
	testkit.Equal(t, "files in the home", len(entries), 1)
}

func TestLemonadeInstallOfABackendAndOfANewerVersion(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.fails(2, []string{"lemonade", "install-backend", "vulkan"}, "RECIPE:BACKEND")
	s.fails(1, []string{"lemonade", "install-backend", "llamacpp:vulkan"}, "gaiad lemonade install")
	s.installLemonade(pinnedLemonade)
	testkit.Contains(t, s.run("lemonade", "embedded", "install-backend", "llamacpp:vulkan").stderr, "] 100%")
	testkit.Contains(t, s.must("lemonade", "status"), "llamacpp:vulkan")
	s.fails(1, []string{"lemonade", "install-backend", "llamacpp:rocm"}, "Unsupported GPU")
	s.fails(1, []string{"lemonade", "install-backend", "magic:cpu"}, "Unknown recipe")
	s.fails(0, s.mirror(releaseArchive(t, "newer")).with("lemonade", "install"), "lemonade_version is now 2026.41.0")
}
