package observe

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// snapshot describes every file of the user's.
func snapshot(s *harness.Scratch) string {
	var all strings.Builder
	testkit.Check(s.T, filepath.Walk(s.Paths.User, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Name() != script.RecordFile {
			fmt.Fprintln(&all, path, info.Mode(), info.Size(), info.ModTime())
		}
		return err
	}))
	return all.String()
}

func TestDoctorLeadsFromAnEmptyHomeToAHealthyOneAndTouchesNothing(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Setenv("GAIA_PYTHON=" + filepath.Join(s.Dir, "no-python"))
	mirror := s.Mirror(harness.ReleaseArchive(t, testkit.ReadFile(t, harness.Standin(t, "lemond"))))
	s.Hub().Publish("gaia", "1.0.0", agentscript.Behaviour{})
	empty := s.Fails(1, []string{"doctor"})
	testkit.Contains(t, empty.Stdout, "Problem (lemonade): Lemonade is not installed\n  Fix: run `gaiad init`")
	testkit.Equal(t, "problems", strings.Count(empty.Stdout, "Problem"), 1)
	testkit.Equal(t, "the doctor made the home", testkit.Exists(s.Paths.Root), false)

	s.Must(mirror.With("init")...)
	s.Agent("gaia").Depositor().Call("POST", "/memory", `{"item":"tea"}`).Want(200)
	found := s.WantHealthy()
	for _, check := range found.Checks {
		want := "ok"
		if check.Name == "reach" {
			want = "skipped" // init installs none of GAIA's Python programs
		}
		testkit.Equal(t, check.Name, check.State, want)
	}
	testkit.Contains(t, found.StateOf("model")+found.StateOf("agents"), "Gemma-4-E4B-it-GGUF", "llamacpp:cpu", "digests of gaia")

	s.Must("stop")
	before := snapshot(s)
	testkit.Contains(t, s.Must("doctor"), "No problem was found", "Lemonade is stopped")
	testkit.Equal(t, "the files", snapshot(s), before)
	testkit.Equal(t, "processes", len(s.Processes()), 0)

	s.Must("lemonade", "start")
	s.Must("lemonade", "stop")
	starts := s.Lemond().Count(script.Started)
	s.WantHealthy()
	testkit.Equal(t, "Lemonade's starts", s.Lemond().Count(script.Started), starts)
	testkit.Equal(t, "openings of custody's store", strings.Count(s.AwaitLog("custody.opened"), "custody.opened"), 1)
}

func TestDoctorNamesAWedgedSlotHolder(t *testing.T) {
	testkit.Slow(t)
	s, server := harness.NewPatient(t)
	email := s.InstallAgent("email")
	record := s.Start()
	s.Must("lemonade", "start")
	server.Load("tiny-a")
	harness.Send(t, harness.NewRequest(t, http.MethodPost, record.URL()+harness.LeasePath, email.Ensure().Token, `{"model":"tiny-a"}`)).Want(200)
	s.WantHealthy() // holding it is no fault while nobody waits
	waiter := s.QueueFor(`{"model":"m","stream":true}`)
	testkit.Eventually(t, "the daemon loses patience", func() bool {
		return s.Call("GET", "/host/v1/ps", "").Field("problems") != "[]"
	})
	s.Apply(s.WantProblem("slot", "email may be stuck", "1 waiting", "`gaiad stop-agent email`"))
	waiter.Until("lease_id")
	s.WantHealthy()
}

func TestDoctorNamesACrashLoopingAgent(t *testing.T) {
	testkit.Slow(t)
	s, _ := harness.NewPatient(t)
	gaia := s.InstallAgent("gaia")
	s.Start()
	pid := *gaia.Ensure().PID
	gaia.Set(agentscript.Behaviour{ExitAtStart: "ImportError: no module named tea"})
	s.Kill(pid)
	gaia.Await("failed")
	found := s.WantProblem("agents", "gaia kept crashing", "no module named tea")
	gaia.Set(agentscript.Behaviour{})
	testkit.Contains(t, s.Apply(found), "ImportError")
	s.WantHealthy()

	s.Agent("email").TryEnsure("") // asking for one that is not installed breaks nothing
	s.WantHealthy()
}

func TestDoctorNamesACorruptConfigOnceWithOrWithoutADaemon(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ file, content, cause string }{
		"syntax":    {"config.json", "{\n\"lemonade_mode\": ,}", "config.json, line 2"},
		"type":      {"config.json", `{"skipped_models": 7}`, "skipped_models"},
		"settings":  {"host/gaiad.toml", "max_agents = 0", "max_agents"},
		"policy":    {"policy.json", `{"network_policy": "maybe"}`, "network_policy"},
		"schedules": {"schedules.toml", "[schedules.tea\n", "schedules.toml, line 1"},
		"schedule":  {"schedules.toml", "[schedules.\"-it's $tea\"]\ncron = \"soon\"\nprompt = \"p\"\n", "cannot run"},
		"agent":     {"host/agents.d/mine.toml", "comand = []", `unknown key "comand"`},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := harness.NewPatient(t)
			testkit.WriteFile(t, filepath.Join(s.Paths.Root, c.file), c.content)
			down := s.WantProblem("config", c.cause)
			s.Start()
			testkit.Equal(t, "the finding with a daemon", s.WantProblem("config"), down)
			s.Apply(down)
			testkit.Eventually(t, "the daemon has read it again", func() bool { return s.Doctor().Healthy })
		})
	}
}

func TestDoctorKnowsThatAMendedFileNeedsARestart(t *testing.T) {
	s, _ := harness.NewPatient(t)
	s.EnableOpenAI()
	s.Must("stop")
	good := testkit.ReadFile(t, s.Paths.Settings())
	testkit.WriteFile(t, s.Paths.Settings(), "[")
	s.Start()
	testkit.WriteFile(t, s.Paths.Settings(), good)
	s.Cure(s.WantProblem("daemon", "the OpenAI port is closed"))
	testkit.Equal(t, "the port is open", s.OpenAIStatus().Listening, true)
}

func TestDoctorNamesBadVariables(t *testing.T) {
	s, _ := harness.NewPatient(t)
	for name, value := range map[string]string{
		"GAIA_CTX_SIZE": "big", "LEMONADE_BASE_URL": "ftp://x", "GAIA_DAEMON_EXTRA_SPECS": filepath.Join(s.Dir, "gone.json"),
	} {
		s.Setenv(name + "=" + value)
		s.WantProblem("config", name)
		s.Setenv(name + "=")
	}
	s.WantHealthy()
}

func TestDoctorNamesADamagedAgentAndNotItsFailureToStart(t *testing.T) {
	s, _ := harness.NewPatient(t)
	s.Hub().Publish("gaia", "1.0.0", agentscript.Behaviour{})
	gaia := s.InstallAgent("gaia")
	testkit.WriteFile(t, gaia.Executable, "tampered")
	s.WantProblem("agents", "has changed since it was installed")
	s.Start()
	gaia.TryEnsure("").Want(502)
	s.Apply(s.WantProblem("agents", "has changed since it was installed", "`gaiad hub install gaia`"))
	s.WantHealthy()

	program := filepath.Join(s.Dir, harness.ExeName("mine"))
	s.Install(harness.Standin(t, "agent"), program)
	s.Must("agents", "add", "mine", "--", program)
	testkit.Check(t, os.Remove(program))
	s.Cure(s.WantProblem("agents", "mine cannot run", "gaiad agents remove mine"))
}

func TestDoctorNamesAFailingScheduleUnlessItsCauseIsKnown(t *testing.T) {
	s, server := harness.NewPatient(t)
	server.Set(script.Behaviour{Fault: script.Overflow})
	s.Must(harness.ScheduleArgs("tea")...)
	s.Fails(1, []string{"schedule", "run", "tea"})
	found := s.WantProblem("schedules", `schedule "tea" failed`)
	s.Must("config", "set", "default_model", "absent")
	s.Apply(s.WantProblem("model", "default_model is absent").Only(1))
	server.Set(script.Behaviour{})
	s.Cure(found)
}

func TestDoctorNamesADamagedCustodyStore(t *testing.T) {
	s, _ := harness.NewPatient(t)
	gaia := s.InstallAgent("gaia")
	s.Start()
	gaia.Depositor().Call("POST", "/memory", `{"item":"precious"}`).Want(200)
	s.Must("stop")
	testkit.Check(t, os.Truncate(s.Paths.InHost("gaiad-custody.db"), 9000))
	s.Cure(s.WantProblem("custody", "is damaged", "`gaiad custody restore`"))
	gaia.Depositor().Call("GET", "/memory", "").Want(200, "precious")
}
