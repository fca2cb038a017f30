package setup

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const (
	gemma    = "Gemma-4-E4B-it-GGUF"
	qwen     = "Qwen3.6-35B-A3B-GGUF"
	huge     = "gpt-oss-120b-mxfp-GGUF"
	embedder = "user.embeddinggemma-300m-GGUF"
)

// largeMachine gets the larger model, with a window of 180224. Its kind of GPU reports no free memory, so the test's own machine plays no part.
func largeMachine() script.Behaviour {
	return script.Behaviour{
		Devices:  json.RawMessage(`{"nvidia_gpu":[{"available":true,"name":"Example GPU","vram_gb":34}]}`),
		Backends: map[string]string{"llamacpp:cuda": "installed"},
		Models: append(script.Catalog(),
			script.Model{ID: qwen, Labels: []string{"chat", "vision"}, Size: 23.3, PulledSize: 21.7}, script.Model{ID: huge, Labels: []string{"chat"}, Size: 63.4}),
	}
}

// tuiStatus has the types of GAIA's terminal UI, for which a fraction in a count makes a reply unreadable.
type tuiStatus struct {
	State       string
	Error       string
	ModelFailed bool `json:"model_failed"`
	Models      []tuiModel
	Overall     struct {
		tuiCounts
		Failed  int
		Percent *int
	}
	Tests      []struct{ Job, Subject, State, Kind string }
	Steps      []struct{ Key, Status string }
	Components map[string]string
	Problem    *struct{ Kind, Message string }
}

type tuiModel struct {
	tuiCounts
	ID, State     string
	Roles         []string
	ErrorKind     string `json:"error_kind"`
	CanRetry      bool   `json:"can_retry"`
	RetryingUntil *int64 `json:"retrying_until"`
}

type tuiCounts struct {
	Done  int64  `json:"bytes_done"`
	Total int64  `json:"bytes_total"`
	Speed int64  `json:"speed_bps"`
	ETA   *int64 `json:"eta_s"`
}

func (s tuiStatus) model(id string) (found tuiModel) {
	if i := slices.IndexFunc(s.Models, func(m tuiModel) bool { return m.ID == id }); i >= 0 {
		found = s.Models[i]
	}
	return found
}

// tui makes the terminal UI's calls.
type tui struct{ *harness.Scratch }

func (u tui) get(path string) harness.Reply {
	u.T.Helper()
	return u.Call("GET", "/daemon/v1/setup"+path, "").Want(200)
}

func (u tui) post(path, body string, args ...any) harness.Reply {
	u.T.Helper()
	return u.Call("POST", "/daemon/v1/setup"+path, fmt.Sprintf(body, args...))
}

func (u tui) status() tuiStatus { return harness.Parse[tuiStatus](u.T, u.get("/status").Body) }

func (u tui) await(what string, reached func(tuiStatus) bool) (status tuiStatus) {
	u.T.Helper()
	testkit.Eventually(u.T, what, func() bool {
		status = u.status()
		return reached(status)
	})
	return status
}

func (u tui) awaitEnd(want string) tuiStatus {
	u.T.Helper()
	status := u.await("the run has ended", func(s tuiStatus) bool { return s.State != "running" && s.State != "verifying" })
	testkit.Equal(u.T, "the state, with the error "+status.Error, status.State, want)
	return status
}

func (u tui) awaitModel(id, state string) {
	u.T.Helper()
	u.await(id+" is "+state, func(s tuiStatus) bool { return s.model(id).State == state })
}

func TestSetupRoutesFromAnEmptyHomeToReady(t *testing.T) {
	t.Parallel()
	u := tui{harness.NewScratch(t)}
	mirror := u.Mirror(harness.ReleaseArchive(t, testkit.ReadFile(t, harness.Standin(t, "lemond"))))
	u.Hub().Publish("gaia", "1.0.0", agentscript.Behaviour{})
	u.Start()
	u.get("/plan?skip_chat_model=false").WantFields("lemonade", `{"mode":"gaia","url":null,"reachable":false}`, "decided_after_server", "true", "memory_gb", "null")
	testkit.Equal(t, "the first status", strings.TrimSpace(u.get("/status").Body), `{"state":"idle"}`)
	u.post("/chat-model", `{"model_id":%q}`, gemma).Want(503)

	machine := largeMachine()
	machine.FreeBytes = 25e9
	server := u.Lemond().Set(machine)
	u.Must(mirror.With("lemonade", "install")...)
	u.post("/run", `{"server_only":true}`).Want(200)
	u.awaitEnd("ready")
	u.get("/plan?skip_chat_model=false").Want(200, `"chat_model":{"id":"`+qwen+`","user_set":false,"size_gb":23.3,"downloaded":false}`).
		WantFields("recommended_model", `"`+qwen+`"`, "memory_gb", "37", "capacity_gb", "36.5", "memory_source", `"NVIDIA GPU"`, "download_gb", "29.6")
	u.Call("GET", "/daemon/v1/gpu-memory", "").Want(200).WantFields("applies", "false", "method", `"unsupported"`)

	// A model that does not fit.
	u.post("/chat-model", `{"model_id":%q}`, huge).Want(409, `"detail":{"code":"no_fit","acknowledge":"acknowledge_no_fit"`, `"need_gb":70,"capacity_gb":36.5`)
	u.post("/chat-model", `{"model_id":%q,"acknowledge_no_fit":true}`, huge).Want(200, `"chat_model":{"id":"`+huge+`","user_set":true`)
	u.Fails(1, []string{"init"}, "needs 70.0 GiB", "--acknowledge-no-fit")
	u.post("/chat-model", `{"model_id":"gemma4-it-e4b-FLM","acknowledge_no_fit":true}`).Want(409, `"detail":"gemma4-it-e4b-FLM needs an NPU`)
	u.post("/chat-model", `{"model_id":%q}`, strings.ToLower(qwen)).Want(200, `"chat_model":{"id":"`+qwen+`","user_set":false`)

	// A low disk, and then a broken download.
	u.post("/run", `{}`).Want(409, `"code":"low_disk","acknowledge":"acknowledge_low_disk"`, `"need_gb":29.6,"free_gb":25,"free_up_gb":4.6`, `"drop":["`+qwen+`"]`)
	machine.PullError = "No space left on device"
	server.Set(machine)
	u.post("/run", `{"acknowledge_low_disk":true}`).Want(200)
	status := u.awaitEnd("failed")
	testkit.Equal(t, "the failure", fmt.Sprint(status.ModelFailed, status.Overall.Failed, " ", status.model(qwen).ErrorKind, " ", status.model(qwen).CanRetry), "true 3 disk_full true")

	// A cancel, while the lost connection is waited for.
	machine.PullError, machine.FreeBytes = "Connection reset by peer", 0
	server.Set(machine)
	u.post("/run", `{"keep_trying":true}`).Want(200).WantFields("state", `"running"`)
	u.await("it waits for the connection", func(s tuiStatus) bool { return s.model(embedder).RetryingUntil != nil })
	u.post("/run", `{}`).Want(409, "setup is running")
	u.post("/models/download", `{"model_id":%q}`, gemma).Want(409, "setup is running")
	u.post("/cancel", ``).Want(200, `"cancelled":true`)
	status = u.status()
	testkit.Equal(t, "after the cancel", status.State+" "+status.model(qwen).State, "cancelled cancelled")
	u.post("/cancel", ``).Want(200, `"cancelled":false`)

	// A restart of the daemon, half way.
	machine.PullError, machine.Hold = "", []script.Step{script.Pull}
	server.Set(machine)
	u.post("/run", `{}`).Want(200)
	u.await("half has come", func(s tuiStatus) bool { return s.model(embedder).Done > 0 && s.model(embedder).State == "downloading" })
	u.Call("GET", harness.ClientsRoute, "").Want(200, "gaiad setup")
	u.Must("restart")
	testkit.Equal(t, "after the restart", u.status().State, "idle")
	u.InitCheck(1).Want(0, qwen+" is not downloaded")

	// The tests wait for the slot.
	server.LetGo()
	release := u.TakeSlot(`{"model":"other"}`)
	u.post("/run", `{}`).Want(200)
	testkit.Eventually(t, "the run waits for the slot", func() bool { return len(u.SlotQueue().Waiting) == 1 })
	testkit.Equal(t, "meanwhile", fmt.Sprint(u.status().State, " ", server.Count(script.Loaded)), "verifying 0")
	release()
	status = u.awaitEnd("ready")
	testkit.Equal(t, "tests", fmt.Sprint(status.Tests),
		"[{server Lemonade passed } {embedding "+embedder+" passed } {chat "+gemma+" passed } {chat "+qwen+" passed } {agent The flagship agent passed }]")
	testkit.Equal(t, "steps", fmt.Sprint(status.Steps, status.Components), "[{server done} {models done} {finish done}] map[agent:done backend:done server:done]")
	testkit.Equal(t, "the models", fmt.Sprint(status.model(qwen).State, status.model(qwen).Roles, status.model(gemma).Roles, *status.Overall.Percent), "ready[chat vision] [vision] 100")
	testkit.Equal(t, "the mark", testkit.ReadFile(t, filepath.Join(u.Paths.Root, "chat", "initialized")), "ready")
	testkit.Equal(t, "default_model", u.Must("config", "get", "default_model"), qwen+"\n")
	u.InitCheck(0, "--load")
	testkit.Contains(t, u.Must("ps"), "180224")
}

func TestSetupRoutesForSingleModels(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, largeMachine())
	u := tui{s}
	const added = "user.ggml-gpt-oss-20b-MXFP4-GGUF"

	t.Run("choices are checked and saved", func(*testing.T) {
		u.post("/models/skip", `{"model_id":%q}`, huge).Want(422)
		u.post("/models/skip", `{"model_id":%q}`, qwen).Want(200, `"chat_model":{"id":"`+gemma+`"`).WantFields("skipped_models", `["`+qwen+`"]`)
		u.post("/vision-model", `{"model_id":%q}`, huge).Want(422, "reads no images")
		u.post("/vision-model", `{"model_id":%q}`, gemma).Want(200).WantFields("vision_model", `"`+gemma+`"`)
		u.post("/vision-model", `{"model_id":null}`).Want(200).WantFields("vision_model", "null")
		u.post("/chat-model", `{"model_id":%q}`, embedder).Want(422)
		u.post("/run", `{"extra_models":["nope"]}`).Want(422)
		u.post("/run", `{"server_only":true,"upgrade_embedded":true}`).Want(422)
		u.get("/plan?skip_chat_model=true").WantFields("download_gb", "0.33")
	})
	t.Run("a download is visible at once, and can be cancelled alone", func(t *testing.T) {
		server.Hold(script.Pull)
		for _, id := range []string{qwen, added} {
			begun := harness.Parse[tuiStatus](t, u.post("/models/download", `{"model_id":%q}`, id).Want(202).Body)
			testkit.Equal(t, "states", begun.State+" "+begun.model(id).State, "idle downloading")
		}
		u.post("/models/download", `{"model_id":%q}`, qwen).Want(409)
		u.post("/run", `{}`).Want(409)
		server.Await("POST /pull", 2)
		u.post("/cancel", `{"model_id":%q}`, added).Want(200, "true")
		server.LetGo()
		u.awaitModel(added, "cancelled")
		u.awaitModel(qwen, "ready")
		testkit.Contains(t, fmt.Sprint(server.Seen("POST /pull")), `{"model_name":"`+qwen+`","stream":true}`,
			`"checkpoint":"ggml-org/gpt-oss-20b-GGUF:gpt-oss-20b-MXFP4.gguf","recipe":"llamacpp","reasoning":true`)
		u.get("/plan").WantFields("skipped_models", "[]")
	})
	t.Run("a removal says what it freed", func(*testing.T) {
		u.post("/models/remove", `{"model_id":%q}`, gemma).Want(422, "not downloaded")
		u.post("/models/remove", `{"model_id":%q}`, qwen).Want(200).WantFields("freed_gb", "23.3", "skipped_models", `["`+qwen+`"]`)
	})
	t.Run("a model that does not load can be fetched again", func(t *testing.T) {
		broken := largeMachine()
		broken.Models[0].Broken = true
		server.Set(broken)
		u.post("/run", `{}`).Want(200)
		status := u.awaitEnd("failed")
		testkit.Equal(t, "the cause", fmt.Sprint(status.ModelFailed, " ", status.model(gemma).ErrorKind, " ", status.model(qwen).State), "false verify skipped")
	})
}

func TestSetupRoutesWithAnExternalServerThatIsDown(t *testing.T) {
	t.Parallel()
	u := tui{harness.NewScratch(t)}
	endpoint, process := u.RunLemond(harness.Standin(t, "lemond"), "", t.TempDir())
	u.Kill(process.Process.PID)
	u.InstallLemonade(harness.PinnedLemonade)
	u.Setenv("LEMONADE_BASE_URL=" + endpoint.BaseURL)
	u.Start()
	u.get("/plan").WantFields("lemonade", `{"mode":"external","url":"`+endpoint.BaseURL+`","reachable":false}`)
	u.post("/run", `{}`).Want(200)
	testkit.Equal(t, "the problem", u.awaitEnd("failed").Problem.Kind, "server_unreachable")

	u.InstallAgent("gaia")
	u.post("/run", `{"gaia_lemonade":true,"skip_chat_model":true}`).Want(200)
	testkit.Equal(t, "models", len(u.awaitEnd("ready").Models), 1)
}

func TestSetupRoutesUpgradeLemonade(t *testing.T) {
	t.Parallel()
	u := tui{harness.NewScratch(t)}
	u.InstallLemonade("2026.40.0")
	u.Must("config", "set", "lemonade_version", "2026.40.0")
	u.Start()
	u.EnsureLemonade().Want(200)
	u.InstallLemonade(harness.PinnedLemonade)
	u.Must("config", "set", "lemonade_version", "")
	u.post("/run", `{"upgrade_embedded":true}`).Want(200)
	u.awaitEnd("ready")
	testkit.Equal(t, "the version", u.LemonadeStatus().Embedded.Version, harness.PinnedLemonade)
	testkit.Equal(t, "pulls", u.Lemond().Count("POST /pull"), 0)
}

func TestGPUMemoryIsDescribedAndRecorded(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "windows" && runtime.GOOS != "linux" {
		t.Skip("this system has no such setting")
	}
	s, _ := harness.RunningLemonade(t, script.Behaviour{Memory: "64.00 GB", Devices: json.RawMessage(`{"amd_igpu":{"vram_gb":0.5,"virtual_mem_gb":2}}`)})
	const route = "/daemon/v1/gpu-memory"
	described := s.Call("GET", route, "").Want(200).WantFields("applies", "true", "method", `"guided"`, "gpu_gb", "2.7", "pending", "null")
	for _, command := range [][]string{{"init", "--plan"}, {"doctor"}} { // how high a setting can go depends on the test's own machine
		got := s.Run(command...)
		testkit.Equal(t, command[0]+" gives advice", fmt.Sprint(strings.Contains(got.Stdout+got.Stderr, "this machine could run")), described.Field("show_in_setup"))
	}
	s.Call("GET", route+"?setting_gb=999", "").Want(422)
	s.Call("POST", route+"/apply", `{"setting_gb":8}`).Want(400)
	s.Call("POST", route+"/apply", `{"setting_gb":8,"confirm":true}`).Want(409, "guided steps")
	record := filepath.Join(s.Paths.Root, "gpu_memory.json")
	testkit.WriteFile(t, record, `{"setting_gb":32,"source":"guided","recorded_at_epoch":1}`)
	s.Call("GET", route, "").Want(200, `"state":"not_applied"`)
	s.Call("DELETE", route+"/pending", "").Want(200).WantFields("pending", "null")
	testkit.Equal(t, "the record stays", testkit.Exists(record), false)
	s.Must("lemonade", "stop")
	s.Call("GET", route, "").Want(503)
}
