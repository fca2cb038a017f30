package integration

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// diagnosis is the output of `gaiad doctor --json`.
type diagnosis struct {
	Healthy         bool
	Checks          []struct{ Name, State, Summary string }
	Problems, Notes []finding
}

type finding struct{ Check, Subject, Cause, Fix string }

func (d diagnosis) stateOf(name string) string {
	for _, check := range d.Checks {
		if check.Name == name {
			return check.State + ": " + check.Summary
		}
	}
	return ""
}

// newPatient is a home in which the doctor finds no problem.
func newPatient(t *testing.T) (*scratch, *lemond) {
	t.Parallel()
	s := newScratch(t)
	s.setenv("GAIA_PYTHON=" + filepath.Join(s.dir, "no-python")) // so that the machine's own GAIA is not found
	return s, s.installLemonade(pinnedLemonade)
}

func (s *scratch) doctor() diagnosis {
	s.t.Helper()
	return s.diagnosisOf(s.command("doctor", "--json"))
}

func (s *scratch) diagnosisOf(cmd *exec.Cmd) diagnosis {
	s.t.Helper()
	got := s.begin(cmd).wait()
	testkit.Equal(s.t, "stderr", got.stderr, "")
	found := parse[diagnosis](s.t, got.stdout)
	testkit.Equal(s.t, "exit code", got.code, min(len(found.Problems), 1))
	testkit.Equal(s.t, "healthy", found.Healthy, len(found.Problems) == 0)
	return found
}

func (s *scratch) wantHealthy() diagnosis {
	s.t.Helper()
	found := s.doctor()
	if !found.Healthy {
		s.t.Fatalf("problems: %+v", found.Problems)
	}
	return found
}

// wantProblem requires one problem and no other, whose cause and fix have every part between them.
func (s *scratch) wantProblem(check string, parts ...string) finding {
	s.t.Helper()
	return s.onlyProblem(s.doctor(), check, parts...)
}

func (s *scratch) onlyProblem(found diagnosis, check string, parts ...string) finding {
	s.t.Helper()
	if len(found.Problems) != 1 || found.Problems[0].Check != check {
		s.t.Fatalf("want one problem, of the %s check; got %+v", check, found)
	}
	testkit.Contains(s.t, found.Problems[0].Cause+"\n"+found.Problems[0].Fix, parts...)
	return found.Problems[0]
}

// apply pastes into a shell each command of the fix, and returns what they printed.
func (s *scratch) apply(found finding) (stdout string) {
	s.t.Helper()
	onlyOn(s.t, "the fixes are run with sh", "linux", "darwin")
	parts := strings.Split(found.Fix, "`")
	if len(parts) < 3 {
		s.t.Fatalf("no command in %q", found.Fix)
	}
	for i := 1; i < len(parts); i += 2 {
		stdout += s.shell(parts[i])
	}
	return stdout
}

func (s *scratch) shell(command string) string {
	s.t.Helper()
	got := s.begin(s.commandOf("/bin/sh", "-c", `PATH="$0:$PATH"; `+command, filepath.Dir(s.program))).wait()
	if got.code != 0 {
		s.t.Fatalf("%s: exit %d\n%s%s", command, got.code, got.stdout, got.stderr)
	}
	return got.stdout
}

// cure applies a fix, and requires that it worked.
func (s *scratch) cure(found finding) diagnosis {
	s.t.Helper()
	s.apply(found)
	return s.wantHealthy()
}

// only narrows a fix that offers a choice to one of its commands.
func (f finding) only(index int) finding {
	f.Fix = "`" + strings.Split(f.Fix, "`")[2*index+1] + "`"
	return f
}

// snapshot describes every file of the user's.
func (s *scratch) snapshot() string {
	var all strings.Builder
	testkit.Check(s.t, filepath.Walk(s.paths.User, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Name() != script.RecordFile {
			fmt.Fprintln(&all, path, info.Mode(), info.Size(), info.ModTime())
		}
		return err
	}))
	return all.String()
}

func TestDoctorLeadsFromAnEmptyHomeToAHealthyOneAndTouchesNothing(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.setenv("GAIA_PYTHON=" + filepath.Join(s.dir, "no-python"))
	mirror := s.mirror(releaseArchive(t, testkit.ReadFile(t, standin(t, "lemond"))))
	s.hub().publish("gaia", "1.0.0", agentscript.Behaviour{})
	empty := s.fails(1, []string{"doctor"})
	testkit.Contains(t, empty.stdout, "Problem (lemonade): Lemonade is not installed\n  Fix: run `gaiad init`")
	testkit.Equal(t, "problems", strings.Count(empty.stdout, "Problem"), 1)
	testkit.Equal(t, "the doctor made the home", testkit.Exists(s.paths.Root), false)

	s.must(mirror.with("init")...)
	s.agent("gaia").depositor().call("POST", "/memory", `{"item":"tea"}`).want(200)
	found := s.wantHealthy()
	for _, check := range found.Checks {
		testkit.Equal(t, check.Name, check.State, "ok")
	}
	testkit.Contains(t, found.stateOf("model")+found.stateOf("agents"), "Gemma-4-E4B-it-GGUF", "llamacpp:cpu", "digests of gaia")

	s.must("stop")
	before := s.snapshot()
	testkit.Contains(t, s.must("doctor"), "No problem was found", "Lemonade is stopped")
	testkit.Equal(t, "the files", s.snapshot(), before)
	testkit.Equal(t, "processes", len(s.processes()), 0)

	s.must("lemonade", "start")
	s.must("lemonade", "stop")
	starts := s.lemond().count(script.Started)
	s.wantHealthy()
	testkit.Equal(t, "Lemonade's starts", s.lemond().count(script.Started), starts)
	testkit.Equal(t, "openings of custody's store", strings.Count(s.log(), "custody.opened"), 1)
}

func TestDoctorNamesAWedgedSlotHolder(t *testing.T) {
	s, server := newPatient(t)
	email := s.installAgent("email")
	record := s.start()
	s.must("lemonade", "start")
	server.load("tiny-a")
	send(t, newRequest(t, http.MethodPost, record.URL()+leasePath, email.ensure().Token, `{"model":"tiny-a"}`)).want(200)
	s.wantHealthy() // holding it is no fault while nobody waits
	waiter := s.queueFor(`{"model":"m","stream":true}`)
	testkit.Eventually(t, "the daemon loses patience", func() bool {
		return s.call("GET", "/host/v1/ps", "").field("problems") != "[]"
	})
	s.apply(s.wantProblem("slot", "email may be stuck", "1 waiting", "`gaiad stop-agent email`"))
	waiter.until("lease_id")
	s.wantHealthy()
}

func TestDoctorNamesACrashLoopingAgent(t *testing.T) {
	s, _ := newPatient(t)
	gaia := s.installAgent("gaia")
	s.start()
	pid := *gaia.ensure().PID
	gaia.set(agentscript.Behaviour{ExitAtStart: "ImportError: no module named tea"})
	s.kill(pid)
	gaia.await("failed")
	found := s.wantProblem("agents", "gaia kept crashing", "no module named tea")
	gaia.set(agentscript.Behaviour{})
	testkit.Contains(t, s.apply(found), "ImportError")
	s.wantHealthy()

	s.agent("email").tryEnsure("") // asking for one that is not installed breaks nothing
	s.wantHealthy()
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
			s, _ := newPatient(t)
			testkit.WriteFile(t, filepath.Join(s.paths.Root, c.file), c.content)
			down := s.wantProblem("config", c.cause)
			s.start()
			testkit.Equal(t, "the finding with a daemon", s.wantProblem("config"), down)
			s.apply(down)
			testkit.Eventually(t, "the daemon has read it again", func() bool { return s.doctor().Healthy })
		})
	}
}

func TestDoctorKnowsThatAMendedFileNeedsARestart(t *testing.T) {
	s, _ := newPatient(t)
	s.enableOpenAI()
	s.must("stop")
	good := testkit.ReadFile(t, s.paths.Settings())
	testkit.WriteFile(t, s.paths.Settings(), "[")
	s.start()
	testkit.WriteFile(t, s.paths.Settings(), good)
	s.cure(s.wantProblem("daemon", "the OpenAI port is closed"))
	testkit.Equal(t, "the port is open", s.openAIStatus().Listening, true)
}

func TestDoctorNamesBadVariables(t *testing.T) {
	s, _ := newPatient(t)
	for name, value := range map[string]string{
		"GAIA_CTX_SIZE": "big", "LEMONADE_BASE_URL": "ftp://x", "GAIA_DAEMON_EXTRA_SPECS": filepath.Join(s.dir, "gone.json"),
	} {
		s.setenv(name + "=" + value)
		s.wantProblem("config", name)
		s.setenv(name + "=")
	}
	s.wantHealthy()
}

func TestDoctorNamesADamagedAgentAndNotItsFailureToStart(t *testing.T) {
	s, _ := newPatient(t)
	s.hub().publish("gaia", "1.0.0", agentscript.Behaviour{})
	gaia := s.installAgent("gaia")
	testkit.WriteFile(t, gaia.executable, "tampered")
	s.wantProblem("agents", "has changed since it was installed")
	s.start()
	gaia.tryEnsure("").want(502)
	s.apply(s.wantProblem("agents", "has changed since it was installed", "`gaiad hub install gaia`"))
	s.wantHealthy()

	program := filepath.Join(s.dir, exeName("mine"))
	s.install(standin(t, "agent"), program)
	s.must("agents", "add", "mine", "--", program)
	testkit.Check(t, os.Remove(program))
	s.cure(s.wantProblem("agents", "mine cannot run", "gaiad agents remove mine"))
}

func TestDoctorNamesAFailingScheduleUnlessItsCauseIsKnown(t *testing.T) {
	s, server := newPatient(t)
	server.set(script.Behaviour{Fault: script.Overflow})
	s.must(scheduleArgs("tea")...)
	s.fails(1, []string{"schedule", "run", "tea"})
	found := s.wantProblem("schedules", `schedule "tea" failed`)
	s.must("config", "set", "default_model", "absent")
	s.apply(s.wantProblem("model", "default_model is absent").only(1))
	server.set(script.Behaviour{})
	s.cure(found)
}

func TestDoctorNamesADamagedCustodyStore(t *testing.T) {
	s, _ := newPatient(t)
	gaia := s.installAgent("gaia")
	s.start()
	gaia.depositor().call("POST", "/memory", `{"item":"precious"}`).want(200)
	s.must("stop")
	testkit.Check(t, os.Truncate(s.paths.InHost("gaiad-custody.db"), 9000))
	s.cure(s.wantProblem("custody", "is damaged", "`gaiad custody restore`"))
	gaia.depositor().call("GET", "/memory", "").want(200, "precious")
}
