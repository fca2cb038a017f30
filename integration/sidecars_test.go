package integration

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
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/logfile"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func TestASidecarFromEnsureToStop(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.setenv("GAIA_EMAIL_SIDECAR_TOKEN=stale", "GAIA_HOST_KEYCHAIN_SECRET_FILE=stale", "USERS_OWN=kept")
	email := s.installAgent("email")
	record := s.start()
	list := s.call(http.MethodGet, "/daemon/v1/agents", "").want(200)
	testkit.Contains(t, list.body, `{"agent_id":"email","state":"stopped","mode":null,"pid":null,"port":null,"base_url":null,`+
		`"api_version":null,"agent_version":null,"started_at":null,"dev_src_dir":null,`)
	email.call(http.MethodGet, "/init", "").want(503, "no running sidecar")

	var ensures sync.WaitGroup
	pids := make([]string, 10)
	for i := range pids {
		ensures.Go(func() { pids[i] = email.tryEnsure([]string{"", "[]", `{"mode":null}`}[i%3]).field("pid") })
	}
	ensures.Wait()
	first := email.ensure()
	testkit.Equal(t, "pids", strings.Join(pids, ""), strings.Repeat(strconv.Itoa(*first.PID), len(pids)))
	email.tryEnsure("").wantFields("state", `"running"`, "mode", `"user"`, "api_version", `"2.24"`, "agent_version", `"1.0.0"`, "dev_src_dir", "null")
	send(t, newRequest(t, http.MethodGet, *first.BaseURL+"/v1/email/ping", first.Token, "")).want(200) // as the Agent UI does

	self := email.self()
	secretFile := self.Env["GAIA_EMAIL_SIDECAR_TOKEN_FILE"]
	testkit.Equal(t, "argv", fmt.Sprint(self.Args), fmt.Sprint([]string{email.executable, "--host", "127.0.0.1", "--port", strconv.Itoa(*first.Port)}))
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
	ledger := testkit.ReadFile(t, s.paths.InHost("sidecars.json"))
	testkit.Contains(t, ledger, `"agent_id": "email"`, `"pid": `+strconv.Itoa(*first.PID), `"mode": "user"`, `"argv"`)
	public := ledger + s.log() + s.must("agents") + s.must("agents", "--json") + s.must("start-agent", "email")
	testkit.Equal(t, "the token is shown", strings.Contains(public, first.Token), false)
	testkit.Contains(t, s.must("logs", "--agent", "email"), "serving on")

	// A sidecar's secrets open its own routes and no others.
	for _, secret := range []string{first.Token, self.Env["GAIA_HOST_CUSTODY_SECRET"]} {
		for _, path := range []string{"/daemon/v1/agents", "/v1/email/ping"} {
			send(t, newRequest(t, http.MethodGet, record.URL()+path, secret, "")).want(401)
		}
	}

	for range 2 {
		s.call(http.MethodPost, "/daemon/v1/agents/email/stop", "").want(200).wantFields("agent_id", `"email"`, "state", `"stopped"`)
	}
	testkit.Equal(t, "processes", len(s.processes()), 1)
	testkit.Equal(t, "the secret's folder remains", testkit.Exists(filepath.Dir(secretFile)), false)
	testkit.Equal(t, "the ledger", testkit.ReadFile(t, s.paths.InHost("sidecars.json")), "[]\n")
	send(t, newRequest(t, http.MethodGet, record.URL()+"/host/v1/models/queue", first.Token, "")).want(401)
	testkit.Equal(t, "the next token is the same", email.ensure().Token == first.Token, false)
	testkit.Equal(t, "the next custody secret is the same", email.self().Env["GAIA_HOST_CUSTODY_SECRET"] == self.Env["GAIA_HOST_CUSTODY_SECRET"], false)
}

func TestEveryWayThatAnEnsureFails(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	echo := s.installAgent("echo")
	s.addSpec("echo", `, "health_timeout": 3`)
	s.start()
	refused := func(a *agent, body string, status int, kind string, parts ...string) {
		t.Helper()
		got := a.tryEnsure(body).want(status, parts...)
		testkit.Equal(t, "the error's kind", got.header.Get("X-GAIA-Error-Kind"), kind)
		testkit.Equal(t, "processes left", len(s.processes()), 1)
	}
	refused(s.agent("nobody"), "", 404, "not_installed", "nobody", "assistant, echo")
	refused(s.agent("..%2F.."), "", 404, "not_installed")
	refused(s.agent("gaia"), "", 502, "start_failed", "gaiad hub install gaia")
	refused(echo, `{"mode":"turbo"}`, 400, "", "turbo")
	refused(echo, `{"mode":7}`, 422, "", "mode")
	refused(echo, `{"mode":"dev","dev_src_dir":"relative"}`, 400, "mode_conflict")
	refused(echo, `{"mode":"dev"}`, 502, "start_failed", "GAIA_SOURCE_DIR")
	s.call(http.MethodPost, "/daemon/v1/agents/nobody/stop", "").want(404, "nobody")
	s.call(http.MethodGet, "/v1/nobody/init", "").want(404, "nobody")

	refused(echo.set(agentscript.Behaviour{Service: "a-stranger"}), "", 502, "start_failed", "a-stranger")
	refused(echo.set(agentscript.Behaviour{APIVersion: "3.0"}), "", 502, "out_of_date", "3.0")
	refused(echo.set(agentscript.Behaviour{APIVersion: "-"}), "", 502, "out_of_date")
	refused(echo.set(agentscript.Behaviour{ExitAtStart: "no such module", ExitTimes: 5}), "", 502, "start_failed", "exit status 1", "no such module [token]")
	testkit.Equal(t, "attempts", testkit.ReadFile(t, echo.executable+".starts"), "...")
	echo.ensure() // on its third attempt
	logs, _ := filepath.Glob(filepath.Join(s.paths.Agents(), "echo", "logs", "*"))
	testkit.Equal(t, "logs kept", len(logs), 5)
	echo.tryEnsure(`{"mode":"dev"}`).want(409, "user mode")
	s.must("stop-agent", "echo")

	echo.writeSentinel("unknown")
	refused(echo, "", 502, "start_failed", "unknown")
	testkit.Check(t, os.Truncate(echo.executable, 1000))
	refused(echo, "", 502, "start_failed", "SHA-256")
	testkit.WriteFile(t, filepath.Join(s.paths.Agents(), "echo", ".installed"), `{"artifact_kind":"binary","executable":"../x","artifact_sha256":"0"}`)
	refused(echo, "", 502, "start_failed", "bare file name")
}

func TestCapacityIsASetting(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	gaia := s.installAgent("gaia")
	s.must("config", "set", "max_agents", "1")
	s.must("start-agent", "assistant")
	testkit.Equal(t, "the error's kind", gaia.tryEnsure("").want(409, "max_agents").header.Get("X-GAIA-Error-Kind"), "capacity")
	s.must("config", "set", "max_agents", "2")
	gaia.ensure()
}

func TestAnOldBinaryGetsItsTokenInTheEnvironment(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	email := s.installAgent("email")
	email.writeSentinel("v0.5.9+build7")
	s.start()
	token := email.ensure().Token
	env := email.self().Env
	testkit.Equal(t, "its variables", env["GAIA_EMAIL_SIDECAR_TOKEN"]+env["GAIA_MODEL_BROKER_TOKEN"]+env["GAIA_MODEL_BROKER_TOKEN_FILE"], token+token)
	testkit.Contains(t, s.log(), "too old")
}

func TestDevModeRunsTheDaemonsOwnCheckout(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	source := filepath.Join(s.dir, "checkout", "hub", "agents", "gaia", "python")
	testkit.Check(t, os.MkdirAll(source, 0o700))
	s.setenv("GAIA_SOURCE_DIR="+filepath.Join(s.dir, "checkout"), "GAIA_PYTHON="+standin(t, "agent"), "GAIA_GAIA_AGENT_MODE=dev")
	s.start()
	gaia := s.agent("gaia")
	gaia.tryEnsure(fmt.Sprintf(`{"mode":"dev","dev_src_dir":%q}`, s.dir)).want(409, "GAIA_SOURCE_DIR")
	testkit.Equal(t, "the mode", *gaia.ensure().Mode, "dev")
	self := gaia.self()
	testkit.Equal(t, "argv", strings.Join(self.Args[1:7], " "), "-m uvicorn server:app --app-dir "+filepath.Join(source, "packaging")+" --host")
	testkit.Equal(t, "its folder", self.Dir, source)

	spelled := source + string(filepath.Separator) + "."
	echoed := parse[client.Agent](t, gaia.tryEnsure(fmt.Sprintf(`{"mode":"dev","dev_src_dir":%q}`, spelled)).want(200).body)
	testkit.Equal(t, "the folder echoed", *echoed.DevSourceDir, spelled)
	s.fails(1, []string{"start-agent", "gaia", "--mode", "user"}, "dev mode")
}

func TestBadExtraSpecsAreNamed(t *testing.T) {
	t.Parallel()
	for more, want := range map[string]string{
		`, "colour": "red"`: `unknown field "colour"`, `, "service_id": ""`: `"service_id" is required`,
		`, "cache_dir_name": "../up"`: "cache_dir_name", `, "health_timeout": "9"`: "must be a number",
	} {
		s := newScratch(t)
		s.addSpec("echo", more)
		s.fails(1, []string{"start"}, "specs.json", want)
	}
}

func TestAFloodOfOutputNeitherBlocksNorFillsTheDisk(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	gaia := s.installAgent("gaia")
	s.start()
	log := gaia.ensure().LogPath
	gaia.call(http.MethodPost, "/flood?mib=35", "").want(200)
	for _, path := range []string{log, log + ".1"} {
		info, err := os.Stat(path)
		testkit.Check(t, err)
		testkit.Equal(t, path+" is within the cap", info.Size() <= logfile.MaxSize, true)
	}
}
