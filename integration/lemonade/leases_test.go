package lemonade

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestLeaseRoutes(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	pid := strconv.Itoa(os.Getpid())
	id := s.Call("POST", harness.ClientsRoute, `{"kind":"app","pids":[`+pid+`],"name":"desk-ui","client_id":null,"hidden":true}`).
		Want(200).WantFields("clients", "1", "added", "true").Field("client_id")
	testkit.Equal(t, "length of the id", len(id), 16+2)
	s.Call("POST", harness.ClientsRoute, `{"kind":"other","pids":[2147483000],"client_id":`+id+`}`).Want(200).
		WantFields("client_id", id, "clients", "1", "added", "false")
	s.Call("POST", "/host/v1/lemonade/clients", `{"kind":"cli","pids":[`+pid+`],"client_id":"from-an_old-daemon"}`).Want(200).
		WantFields("client_id", `"from-an_old-daemon"`, "clients", "2", "added", "true")
	s.Call("GET", harness.ClientsRoute, "").Want(200).WantFields("idle_seconds", "null", "seconds_since_request", "null", "idle_timeout_error", "null",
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
		testkit.Equal(t, body, s.Call("POST", harness.ClientsRoute, strings.ReplaceAll(body, "PID", pid)).Status, status)
	}
	harness.Send(t, harness.NewRequest(t, "GET", s.Record().URL()+harness.ClientsRoute, "", "")).Want(401)

	s.ReleaseLease("from-an_old-daemon").WantFields("clients", "1", "unloaded", "false")
	s.ReleaseLease(harness.Parse[string](t, id)).WantFields("clients", "0", "unloaded", "false", "unload_error", "")
	s.Call("DELETE", harness.ClientsRoute+"/from-an_old-daemon", "").Want(404, "no client has this lease")
	testkit.WriteFile(t, s.Paths.Config, `{"lemonade_idle_timeout_minutes":"15"}`)
	list := s.Call("GET", harness.ClientsRoute, "").Want(200).WantFields("clients", "[]")
	testkit.Contains(t, list.Field("idle_timeout_error"), "lemonade_idle_timeout_minutes")
	testkit.Equal(t, "idle_seconds is null", list.Field("idle_seconds") == "null", false)
}

func TestLeaseOfTheLastAppUnloadsAndThatOfACommandDoesNot(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	model := s.Process(server.Load("tiny-a"))
	s.ReleaseLease(s.TakeLease("cli", os.Getpid())).WantFields("unloaded", "false")

	first, second := s.TakeLease("app", os.Getpid()), s.TakeLease("app", os.Getpid())
	release, err := s.Client().HoldLease(context.Background(), "a command")
	testkit.Check(t, err)
	s.ReleaseLease(first).WantFields("clients", "2", "unloaded", "false")
	s.ReleaseLease(second).WantFields("clients", "1", "unloaded", "false")
	status := s.LemonadeStatus()
	testkit.Equal(t, "its use", fmt.Sprint(status.Use.HeldBy, status.Use.UnloadDue), "[a command] true")
	testkit.Contains(t, fmt.Sprint(status.Embedded.Models), fmt.Sprintf("[{tiny-a llm %d false ", model.PID))
	testkit.Equal(t, "unloads", server.Count("POST /unload"), 0)

	release()
	s.AwaitLog("unloaded tiny-a: the last app closed")
	testkit.Equal(t, "the model's process lives", model.Alive(), false)
	testkit.Equal(t, "state", s.LemonadeStatus().Embedded.State, "running")
}

func TestLeaseEndsWithAnyOfItsProcesses(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	app := s.Bystander(s.Dir + "/" + harness.ExeName("llama-server"))
	s.Call("POST", harness.ClientsRoute, fmt.Sprintf(`{"kind":"app","pids":[%d,%d]}`, os.Getpid(), app.PID)).Want(200)
	server.Load("tiny-a")
	s.Kill(app.PID)
	server.Await(script.Unloaded, 1)
	s.AwaitLog("its process ended")
	s.Call("GET", harness.ClientsRoute, "").WantFields("clients", "[]")
}

func TestLeaseNeverUnloadsAServerThatIsWorking(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for name, begin := range map[string]func(*harness.Lemond){
		"a request to tiny-a":                func(l *harness.Lemond) { l.BeginAnswer() },
		"work that holds up its health call": func(l *harness.Lemond) { l.Hold(script.Health) },
		"the download of SDXL-Turbo": func(l *harness.Lemond) {
			l.Hold(script.Pull).Call("POST", "/pull", `{"model_name":"SDXL-Turbo","stream":true,"subscribe":false}`).Want(200)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, server := harness.RunningLemonade(t, script.Behaviour{})
			id := s.TakeLease("app", os.Getpid())
			model := s.Process(server.Load("tiny-a"))
			begin(server)
			s.ReleaseLease(id).WantFields("unloaded", "false")
			s.Call("POST", "/host/v1/lemonade/unload", "").Want(409, name)
			testkit.Eventually(t, "status names the work", func() bool { return fmt.Sprint(s.LemonadeStatus().Use.HeldBy) == "["+name+"]" })
			testkit.Equal(t, "unloads", server.Count("POST /unload"), 0)
			testkit.Equal(t, "the model's process lives", model.Alive(), true)

			server.LetGo()
			testkit.Eventually(t, "the unload is planned", func() bool { return s.LemonadeStatus().Use.UnloadInSeconds != nil })
			testkit.Equal(t, "unloads before the quiet time has passed", server.Count("POST /unload"), 0)
		})
	}
}

func TestLeaseReleaseDoesNotWaitForASlowUnload(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{Hold: []script.Step{script.Unload}})
	server.Load("tiny-a")
	s.ReleaseLease(s.TakeLease("app", os.Getpid())).WantFields("clients", "0", "unloaded", "false")
	server.Await("POST /unload", 1)
	server.LetGo()
	s.AwaitLog("unloaded tiny-a")
}

func TestLeaseUnloadIsConfirmed(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{KeepModels: true})
	server.Load("tiny-a")
	s.ReleaseLease(s.TakeLease("app", os.Getpid())).WantFields("unloaded", "false")
	s.AwaitLog("reported success but kept tiny-a loaded")
	s.Call("POST", "/host/v1/lemonade/unload", "").Want(503, "kept tiny-a")
}

func TestLeaseStartsLemonadeAndItsRenewalDoesNot(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	id := s.TakeLease("app", os.Getpid())
	s.Call("POST", "/host/v1/lemonade/stop", "").Want(200).WantFields("stopped", "true")
	s.Call("POST", harness.ClientsRoute, `{"kind":"app","pids":[1],"client_id":"`+id+`"}`).Want(200).WantFields("added", "false")
	status := s.LemonadeStatus().Embedded
	testkit.Equal(t, "state and crash", status.State+status.LastCrash, "stopped")
	s.TakeLease("cli", os.Getpid())
	awaitLemonade(s, "running")
	testkit.Equal(t, "starts", server.Count(script.Started), 2)
	testkit.Equal(t, "restarts", s.LemonadeStatus().Embedded.Restarts, 0)
}

func TestLeaseOfAnAgentKeepsNothingButTheSlotDoes(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server, sidecar := s.InstallLemonade(harness.PinnedLemonade), s.Agent("assistant")
	s.Start()
	s.EnsureLemonade().Want(200)
	s.TakeLease("cli", *sidecar.Ensure().PID)
	s.Call("GET", harness.ClientsRoute, "").Want(200, `"agent":true`)
	server.Load("tiny-a")

	slot := s.Call("POST", "/host/v1/models/lease", `{"model":"tiny-a"}`).Want(200).Field("lease_id")
	s.ReleaseLease(s.TakeLease("app", os.Getpid())).WantFields("clients", "0", "unloaded", "false")
	testkit.Equal(t, "held by", fmt.Sprint(s.LemonadeStatus().Use.HeldBy), "[a request through gaiad]")
	testkit.Equal(t, "unloads while the slot is held", server.Count("POST /unload"), 0)
	s.Call("POST", "/host/v1/models/lease/"+harness.Parse[string](t, slot)+"/release", "").Want(200)
	server.Await(script.Unloaded, 1)
}
