package agents

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/logfile"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func TestASidecarFromEnsureToStop(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Setenv("GAIA_EMAIL_SIDECAR_TOKEN=stale", "GAIA_HOST_KEYCHAIN_SECRET_FILE=stale", "USERS_OWN=kept")
	email := s.InstallAgent("email")
	record := s.Start()
	list := s.Call(http.MethodGet, "/daemon/v1/agents", "").Want(200)
	testkit.Contains(t, list.Body, `{"agent_id":"email","state":"stopped","mode":null,"pid":null,"port":null,"base_url":null,`+
		`"api_version":null,"agent_version":null,"started_at":null,"dev_src_dir":null,`)
	email.Call(http.MethodGet, "/init", "").Want(503, "no running sidecar")

	var ensures sync.WaitGroup
	pids := make([]string, 10)
	for i := range pids {
		ensures.Go(func() { pids[i] = email.TryEnsure([]string{"", "[]", `{"mode":null}`}[i%3]).Field("pid") })
	}
	ensures.Wait()
	first := email.Ensure()
	testkit.Equal(t, "pids", strings.Join(pids, ""), strings.Repeat(strconv.Itoa(*first.PID), len(pids)))
	email.TryEnsure("").WantFields("state", `"running"`, "mode", `"user"`, "api_version", `"2.24"`, "agent_version", `"1.0.0"`, "dev_src_dir", "null")
	harness.Send(t, harness.NewRequest(t, http.MethodGet, *first.BaseURL+"/v1/email/ping", first.Token, "")).Want(200) // as the Agent UI does

	self := email.Self()
	secretFile := self.Env["GAIA_EMAIL_SIDECAR_TOKEN_FILE"]
	testkit.Equal(t, "argv", fmt.Sprint(self.Args), fmt.Sprint([]string{email.Executable, "--host", "127.0.0.1", "--port", strconv.Itoa(*first.Port)}))
	for name, want := range map[string]string{
		"GAIA_MODEL_BROKER_TOKEN_FILE": secretFile, "GAIA_MODEL_BROKER_URL": record.URL(), "GAIA_HOST_CUSTODY_URL": record.URL(),
		"GAIA_DAEMON_SUPERVISED": "1", "GAIA_DAEMON_PID": strconv.Itoa(record.PID), "GAIA_EMAIL_FORWARDED_CREDENTIALS": "1", "USERS_OWN": "kept",
		"GAIA_EMAIL_SIDECAR_TOKEN": "", "GAIA_MODEL_BROKER_TOKEN": "", "GAIA_HOST_KEYCHAIN_SECRET_FILE": "",
	} {
		testkit.Equal(t, name, self.Env[name], want)
	}
	testkit.Equal(t, "the secret file", testkit.ReadFile(t, secretFile), first.Token)
	for _, path := range []string{secretFile, filepath.Dir(secretFile)} {
		private, err := safefile.IsPrivate(path)
		testkit.Equal(t, path+" is private", private && err == nil, true)
	}
	ledger := testkit.ReadFile(t, s.Paths.InHost("sidecars.json"))
	testkit.Contains(t, ledger, `"agent_id": "email"`, `"pid": `+strconv.Itoa(*first.PID), `"mode": "user"`, `"argv"`)
	public := ledger + s.Log() + s.Must("agents") + s.Must("agents", "--json") + s.Must("start-agent", "email")
	testkit.Equal(t, "the token is shown", strings.Contains(public, first.Token), false)
	testkit.Contains(t, s.Must("logs", "--agent", "email"), "serving on")

	// A sidecar's secrets open its own routes and no others.
	for _, secret := range []string{first.Token, self.Env["GAIA_HOST_CUSTODY_SECRET"]} {
		for _, path := range []string{"/daemon/v1/agents", "/v1/email/ping"} {
			harness.Send(t, harness.NewRequest(t, http.MethodGet, record.URL()+path, secret, "")).Want(401)
		}
	}

	for range 2 {
		s.Call(http.MethodPost, "/daemon/v1/agents/email/stop", "").Want(200).WantFields("agent_id", `"email"`, "state", `"stopped"`)
	}
	testkit.Equal(t, "processes", len(s.Processes()), 1)
	testkit.Equal(t, "the secret's folder remains", testkit.Exists(filepath.Dir(secretFile)), false)
	testkit.Equal(t, "the ledger", testkit.ReadFile(t, s.Paths.InHost("sidecars.json")), "[]\n")
	harness.Send(t, harness.NewRequest(t, http.MethodGet, record.URL()+"/host/v1/models/queue", first.Token, "")).Want(401)
	testkit.Equal(t, "the next token is the same", email.Ensure().Token == first.Token, false)
	testkit.Equal(t, "the next custody secret is the same", email.Self().Env["GAIA_HOST_CUSTODY_SECRET"] == self.Env["GAIA_HOST_CUSTODY_SECRET"], false)
}

func TestEveryWayThatAnEnsureFails(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	echo := s.InstallAgent("echo")
	s.AddSpec("echo", `, "health_timeout": 3`)
	s.Start()
	refused := func(a *harness.Agent, body string, status int, kind string, parts ...string) {
		t.Helper()
		got := a.TryEnsure(body).Want(status, parts...)
		testkit.Equal(t, "the error's kind", got.Header.Get("X-GAIA-Error-Kind"), kind)
		testkit.Equal(t, "processes left", len(s.Processes()), 1)
	}
	refused(s.Agent("nobody"), "", 404, "not_installed", "nobody", "assistant, echo")
	refused(s.Agent("..%2F.."), "", 404, "not_installed")
	refused(s.Agent("gaia"), "", 502, "start_failed", "gaiad hub install gaia")
	refused(echo, `{"mode":"turbo"}`, 400, "", "turbo")
	refused(echo, `{"mode":7}`, 422, "", "mode")
	refused(echo, `{"mode":"dev","dev_src_dir":"relative"}`, 400, "mode_conflict")
	refused(echo, `{"mode":"dev"}`, 502, "start_failed", "GAIA_SOURCE_DIR")
	s.Call(http.MethodPost, "/daemon/v1/agents/nobody/stop", "").Want(404, "nobody")
	s.Call(http.MethodGet, "/v1/nobody/init", "").Want(404, "nobody")

	refused(echo.Set(agentscript.Behaviour{Service: "another-service"}), "", 502, "start_failed", "another-service")
	refused(echo.Set(agentscript.Behaviour{APIVersion: "3.0"}), "", 502, "out_of_date", "3.0")
	refused(echo.Set(agentscript.Behaviour{APIVersion: "-"}), "", 502, "out_of_date")
	refused(echo.Set(agentscript.Behaviour{ExitAtStart: "no such module", ExitTimes: 5}), "", 502, "start_failed", "exit status 1", "no such module [hidden]")
	testkit.Equal(t, "attempts", testkit.ReadFile(t, echo.Executable+".starts"), "...")
	echo.Ensure() // on its third attempt
	logs, _ := filepath.Glob(filepath.Join(s.Paths.Agents(), "echo", "logs", "*"))
	testkit.Equal(t, "logs kept", len(logs), 5)
	echo.TryEnsure(`{"mode":"dev"}`).Want(409, "user mode")
	s.Must("stop-agent", "echo")

	echo.WriteSentinel("unknown")
	refused(echo, "", 502, "start_failed", "unknown")
	testkit.Check(t, os.Truncate(echo.Executable, 1000))
	refused(echo, "", 502, "start_failed", "SHA-256")
	testkit.WriteFile(t, filepath.Join(s.Paths.Agents(), "echo", ".installed"), `{"artifact_kind":"binary","executable":"../x","artifact_sha256":"0"}`)
	refused(echo, "", 502, "start_failed", "bare file name")
}

func TestCapacityIsASetting(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	gaia := s.InstallAgent("gaia")
	s.Must("config", "set", "max_agents", "1")
	s.Must("start-agent", "assistant")
	testkit.Equal(t, "the error's kind", gaia.TryEnsure("").Want(409, "max_agents").Header.Get("X-GAIA-Error-Kind"), "capacity")
	s.Must("config", "set", "max_agents", "2")
	gaia.Ensure()
}

func TestAnOldBinaryGetsItsTokenInTheEnvironment(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	email := s.InstallAgent("email")
	email.WriteSentinel("v0.5.9+build7")
	s.Start()
	token := email.Ensure().Token
	env := email.Self().Env
	testkit.Equal(t, "its variables", env["GAIA_EMAIL_SIDECAR_TOKEN"]+env["GAIA_MODEL_BROKER_TOKEN"]+env["GAIA_MODEL_BROKER_TOKEN_FILE"], token+token)
	s.AwaitLog("too old")
}

func TestDevModeRunsTheDaemonsOwnCheckout(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	source := filepath.Join(s.Dir, "checkout", "hub", "agents", "gaia", "python")
	testkit.Check(t, os.MkdirAll(source, 0o700))
	s.Setenv("GAIA_SOURCE_DIR="+filepath.Join(s.Dir, "checkout"), "GAIA_PYTHON="+harness.Standin(t, "agent"), "GAIA_GAIA_AGENT_MODE=dev")
	s.Start()
	gaia := s.Agent("gaia")
	gaia.TryEnsure(fmt.Sprintf(`{"mode":"dev","dev_src_dir":%q}`, s.Dir)).Want(409, "GAIA_SOURCE_DIR")
	testkit.Equal(t, "the mode", *gaia.Ensure().Mode, "dev")
	self := gaia.Self()
	testkit.Equal(t, "argv", strings.Join(self.Args[1:7], " "), "-m uvicorn server:app --app-dir "+filepath.Join(source, "packaging")+" --host")
	testkit.Equal(t, "its folder", self.Dir, source)

	spelled := source + string(filepath.Separator) + "."
	echoed := harness.Parse[client.Agent](t, gaia.TryEnsure(fmt.Sprintf(`{"mode":"dev","dev_src_dir":%q}`, spelled)).Want(200).Body)
	testkit.Equal(t, "the folder echoed", *echoed.DevSourceDir, spelled)
	s.Fails(1, []string{"start-agent", "gaia", "--mode", "user"}, "dev mode")
}

func TestBadExtraSpecsAreNamed(t *testing.T) {
	t.Parallel()
	for more, want := range map[string]string{
		`, "colour": "red"`: `unknown field "colour"`, `, "service_id": ""`: `"service_id" is required`,
		`, "cache_dir_name": "../up"`: "cache_dir_name", `, "health_timeout": "9"`: "must be a number",
	} {
		s := harness.NewScratch(t)
		s.AddSpec("echo", more)
		s.Fails(1, []string{"start"}, "specs.json", want)
	}
}

func TestAFloodOfOutputNeitherBlocksNorFillsTheDisk(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	gaia := s.InstallAgent("gaia")
	s.Start()
	log := gaia.Ensure().LogPath
	gaia.Call(http.MethodPost, "/flood?mib=35", "").Want(200)
	for _, path := range []string{log, log + ".1"} {
		info, err := os.Stat(path)
		testkit.Check(t, err)
		testkit.Equal(t, path+" is within the cap", info.Size() <= logfile.MaxSize, true)
	}
}
