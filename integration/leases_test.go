package integration

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

const clientsRoute = lemonadeRoute + "/clients"

func (s *scratch) takeLease(kind string, pid int) (id string) {
	s.t.Helper()
	return parse[string](s.t, s.call("POST", clientsRoute, fmt.Sprintf(`{"kind":%q,"pids":[%d]}`, kind, pid)).want(200).field("client_id"))
}

func (s *scratch) releaseLease(id string) reply {
	s.t.Helper()
	return s.call("DELETE", clientsRoute+"/"+id, "").want(200)
}

// bystander runs a program that does nothing until the test ends.
func (s *scratch) bystander(path string) proc.Process {
	s.t.Helper()
	s.install(standin(s.t, "lemond"), path)
	cmd := s.commandOf(path)
	_, err := cmd.StdinPipe()
	testkit.Check(s.t, err)
	return s.begin(cmd).process
}

// beginAnswer starts a streamed answer that the server holds open until it is let go.
func (l *lemond) beginAnswer() {
	l.s.t.Helper()
	endpoint := l.hold(script.Answer).endpoint()
	open(l.s.t, newRequest(l.s.t, "POST", endpoint.BaseURL+"/chat/completions", endpoint.Key, `{"model":"tiny-a","messages":[],"stream":true}`))
}

func TestLeaseRoutes(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start()
	pid := strconv.Itoa(os.Getpid())
	id := s.call("POST", clientsRoute, `{"kind":"app","pids":[`+pid+`],"name":"desk-ui","client_id":null,"hidden":true}`).
		want(200).wantFields("clients", "1", "added", "true").field("client_id")
	testkit.Equal(t, "length of the id", len(id), 16+2)
	s.call("POST", clientsRoute, `{"kind":"other","pids":[2147483000],"client_id":`+id+`}`).want(200).
		wantFields("client_id", id, "clients", "1", "added", "false")
	s.call("POST", "/host/v1/lemonade/clients", `{"kind":"cli","pids":[`+pid+`],"client_id":"from-an_old-daemon"}`).want(200).
		wantFields("client_id", `"from-an_old-daemon"`, "clients", "2", "added", "true")
	s.call("GET", clientsRoute, "").want(200).wantFields("idle_seconds", "null", "seconds_since_request", "null", "idle_timeout_error", "null",
		"clients", `[{"client_id":`+id+`,"kind":"app","name":"desk-ui","pids":[`+pid+`],"agent":false},`+
			`{"client_id":"from-an_old-daemon","kind":"cli","name":"cli","pids":[`+pid+`],"agent":false}]`)

	for body, status := range map[string]int{
		``: 422, `[]`: 422, `{"kind":"app"}`: 422, `{"pids":[PID]}`: 422, `{"kind":"app","pids":[]}`: 422,
		`{"kind":1,"pids":[PID]}`: 422, `{"kind":"app","pids":["PID"]}`: 422, `{"kind":"app","pids":[1e99]}`: 422,
		`{"kind":"app","pids":[PID],"name":7}`:                        422,
		`{"kind":"app","pids":[PID,PID,PID,PID,PID,PID,PID,PID,PID]}`: 422,
		`{"kind":"app","pids":[PID],"client_id":""}`:                  400,
		`{"kind":"app","pids":[PID],"client_id":"short"}`:             400,
		`{"kind":"app","pids":[PID],"client_id":"long-enough\n"}`:     400,
		`{"kind":"tool","pids":[PID]}`:                                400,
		`{"kind":"app","pids":[PID,2147483000]}`:                      400,
		`{"kind":"app","pids":[-1]}`:                                  400,
	} {
		testkit.Equal(t, body, s.call("POST", clientsRoute, strings.ReplaceAll(body, "PID", pid)).status, status)
	}
	send(t, newRequest(t, "GET", s.record().URL()+clientsRoute, "", "")).want(401)

	s.releaseLease("from-an_old-daemon").wantFields("clients", "1", "unloaded", "false")
	s.releaseLease(parse[string](t, id)).wantFields("clients", "0", "unloaded", "false", "unload_error", "")
	s.call("DELETE", clientsRoute+"/from-an_old-daemon", "").want(404, "no client has this lease")
	testkit.WriteFile(t, s.paths.Config, `{"lemonade_idle_timeout_minutes":"15"}`)
	list := s.call("GET", clientsRoute, "").want(200).wantFields("clients", "[]")
	testkit.Contains(t, list.field("idle_timeout_error"), "lemonade_idle_timeout_minutes")
	testkit.Equal(t, "idle_seconds is null", list.field("idle_seconds") == "null", false)
}

func TestLeaseOfTheLastAppUnloadsAndThatOfACommandDoesNot(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{})
	model := s.process(server.load("tiny-a"))
	s.releaseLease(s.takeLease("cli", os.Getpid())).wantFields("unloaded", "false")

	first, second := s.takeLease("app", os.Getpid()), s.takeLease("app", os.Getpid())
	release, err := s.client().HoldLease(context.Background(), "a command")
	testkit.Check(t, err)
	s.releaseLease(first).wantFields("clients", "2", "unloaded", "false")
	s.releaseLease(second).wantFields("clients", "1", "unloaded", "false")
	status := s.lemonadeStatus()
	testkit.Equal(t, "status", fmt.Sprint(status.Use.HeldBy, status.Use.UnloadDue, status.Embedded.Models), fmt.Sprintf("[a command] true [{tiny-a llm %d false}]", model.PID))
	testkit.Equal(t, "unloads", server.count("POST /unload"), 0)

	release()
	s.awaitLog("unloaded tiny-a: the last app closed")
	testkit.Equal(t, "the model's process lives", model.Alive(), false)
	testkit.Equal(t, "state", s.lemonadeStatus().Embedded.State, "running")
}

func TestLeaseEndsWithAnyOfItsProcesses(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{})
	app := s.bystander(s.dir + "/" + exeName("llama-server"))
	s.call("POST", clientsRoute, fmt.Sprintf(`{"kind":"app","pids":[%d,%d]}`, os.Getpid(), app.PID)).want(200)
	server.load("tiny-a")
	s.kill(app.PID)
	server.await(script.Unloaded, 1)
	testkit.Contains(t, s.log(), "its process ended")
	s.call("GET", clientsRoute, "").wantFields("clients", "[]")
}

func TestLeaseNeverUnloadsAServerThatIsWorking(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(*lemond){
		"a request to tiny-a":                func(l *lemond) { l.beginAnswer() },
		"work that holds up its health call": func(l *lemond) { l.hold(script.Health) },
		"the download of SDXL-Turbo": func(l *lemond) {
			l.hold(script.Pull).call("POST", "/pull", `{"model_name":"SDXL-Turbo","stream":true,"subscribe":false}`).want(200)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, server := runningLemonade(t, script.Behaviour{})
			id := s.takeLease("app", os.Getpid())
			model := s.process(server.load("tiny-a"))
			begin(server)
			s.releaseLease(id).wantFields("unloaded", "false")
			s.call("POST", "/host/v1/lemonade/unload", "").want(409, name)
			testkit.Eventually(t, "status names the work", func() bool { return fmt.Sprint(s.lemonadeStatus().Use.HeldBy) == "["+name+"]" })
			testkit.Equal(t, "unloads", server.count("POST /unload"), 0)
			testkit.Equal(t, "the model's process lives", model.Alive(), true)

			server.letGo()
			testkit.Eventually(t, "the unload is planned", func() bool { return s.lemonadeStatus().Use.UnloadInSeconds != nil })
			testkit.Equal(t, "unloads before the quiet time has passed", server.count("POST /unload"), 0)
		})
	}
}

func TestLeaseReleaseDoesNotWaitForASlowUnload(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{Hold: []script.Step{script.Unload}})
	server.load("tiny-a")
	s.releaseLease(s.takeLease("app", os.Getpid())).wantFields("clients", "0", "unloaded", "false")
	server.await("POST /unload", 1)
	server.letGo()
	s.awaitLog("unloaded tiny-a")
}

func TestLeaseUnloadIsConfirmed(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{KeepModels: true})
	server.load("tiny-a")
	s.releaseLease(s.takeLease("app", os.Getpid())).wantFields("unloaded", "false")
	s.awaitLog("reported success but kept tiny-a loaded")
	s.call("POST", "/host/v1/lemonade/unload", "").want(503, "kept tiny-a")
}

func TestLeaseStartsLemonadeAndItsRenewalDoesNot(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{})
	id := s.takeLease("app", os.Getpid())
	s.call("POST", "/host/v1/lemonade/stop", "").want(200).wantFields("stopped", "true")
	s.call("POST", clientsRoute, `{"kind":"app","pids":[1],"client_id":"`+id+`"}`).want(200).wantFields("added", "false")
	status := s.lemonadeStatus().Embedded
	testkit.Equal(t, "state and crash", status.State+status.LastCrash, "stopped")
	s.takeLease("cli", os.Getpid())
	s.awaitLemonade("running")
	testkit.Equal(t, "starts", server.count(script.Started), 2)
	testkit.Equal(t, "restarts", s.lemonadeStatus().Embedded.Restarts, 0)
}

func TestLeaseOfAnAgentKeepsNothingButTheSlotDoes(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server, sidecar := s.installLemonade(pinnedLemonade), s.agent("assistant")
	s.start()
	s.ensureLemonade().want(200)
	s.takeLease("cli", *sidecar.ensure().PID)
	s.call("GET", clientsRoute, "").want(200, `"agent":true`)
	server.load("tiny-a")

	slot := s.call("POST", "/host/v1/models/lease", `{"model":"tiny-a"}`).want(200).field("lease_id")
	s.releaseLease(s.takeLease("app", os.Getpid())).wantFields("clients", "0", "unloaded", "false")
	testkit.Equal(t, "held by", fmt.Sprint(s.lemonadeStatus().Use.HeldBy), "[a request through gaiad]")
	testkit.Equal(t, "unloads while the slot is held", server.count("POST /unload"), 0)
	s.call("POST", "/host/v1/models/lease/"+parse[string](t, slot)+"/release", "").want(200)
	server.await(script.Unloaded, 1)
}
