package observe

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

func TestDoctorChecksTheHome(t *testing.T) {
	harness.OnlyOn(t, "it uses file modes", "linux", "darwin")
	s, _ := harness.NewPatient(t)
	testkit.WriteFile(t, s.Paths.Host, "in the way")
	found := s.Doctor()
	testkit.Contains(t, found.StateOf("daemon"), "skipped")
	s.Cure(s.OnlyProblem(found, "home", "is a file"))

	s.Start()
	testkit.Check(t, os.Chmod(s.Paths.InHost("instance.json"), 0o644))
	s.Cure(s.WantProblem("home", "the daemon's token"))
	testkit.Check(t, os.Chmod(s.Paths.Host, 0o777))
	s.Cure(s.WantProblem("home", "any user can write"))
}

func TestDoctorNamesAHomeThatCannotBeEntered(t *testing.T) {
	harness.OnlyOn(t, "it uses file modes", "linux", "darwin")
	s, _ := harness.NewPatient(t)
	doctor := func() *exec.Cmd {
		if os.Getuid() != 0 {
			return s.Command("doctor", "--json")
		}
		// Root is held to a file's mode only without these.
		return s.CommandOf(harness.NeedTool(t, "setpriv", "install util-linux"), "--bounding-set=-dac_override,-dac_read_search", s.Program, "doctor", "--json")
	}
	testkit.Check(t, os.Chmod(s.Paths.Root, 0))
	defer os.Chmod(s.Paths.Root, 0o700) //nolint:errcheck // only for the clean-up after a failure
	s.Apply(s.OnlyProblem(s.DiagnosisOf(doctor()), "home", "cannot read and write", "chmod"))
	testkit.Equal(t, "healthy after the fix", s.DiagnosisOf(doctor()).Healthy, true)
}

func TestDoctorNamesAFullDisk(t *testing.T) {
	harness.OnlyOn(t, "it mounts a small disk", "linux")
	s, _ := harness.NewPatient(t)
	unshare := harness.NeedTool(t, "unshare", "install util-linux")
	testkit.Check(t, s.Paths.MakeHost())
	onSmallDisk := func(command ...string) *exec.Cmd {
		return s.CommandOf(unshare, append([]string{"-rm", "sh", "-c", `mount -t tmpfs -o size=1m,mode=700 none "$0" && exec "$@"`, s.Paths.Host}, command...)...)
	}
	if err := onSmallDisk("true").Run(); err != nil {
		t.Skip("this system allows no private mount:", err)
	}
	s.OnlyProblem(s.DiagnosisOf(onSmallDisk(s.Program, "doctor", "--json")), "disk", s.Paths.Host, "1.0 MiB free")
	s.WantHealthy()
}

func TestDoctorNamesAFrozenDaemonAndKeepsNoNoteOfIt(t *testing.T) {
	testkit.Slow(t)
	s, _ := harness.NewPatient(t)
	s.Must("lemonade", "start")
	s.Must("lemonade", "stop") // so that only the doctor could write
	pid := s.Record().PID
	harness.Freeze(t, s.Process(pid))
	before := snapshot(s)
	found := s.WantProblem("daemon", "does not answer", strconv.Itoa(pid))
	testkit.Equal(t, "the files", snapshot(s), before)
	s.Cure(found)
}

func TestDoctorNamesADaemonThatNothingCanReach(t *testing.T) {
	testkit.Slow(t)
	s, _ := harness.NewPatient(t)
	s.Must("lemonade", "start")
	daemon := s.Process(s.Record().PID)
	harness.Freeze(t, daemon)
	testkit.Check(t, os.Remove(s.Paths.InHost("instance.json")))
	s.Apply(s.WantProblem("processes", "nothing can reach it", strconv.Itoa(daemon.PID)))
	testkit.Equal(t, "the daemon ends", daemon.EndsWithin(testkit.Patience), true)
	s.Cure(s.WantProblem("processes", "the memory of Lemonade").Only(0))
}

func TestDoctorNamesWhatACrashedDaemonLeft(t *testing.T) {
	testkit.Slow(t)
	s, server := harness.NewPatient(t)
	server.Set(script.Behaviour{ChildOutlives: true})
	gaia := s.InstallAgent("gaia")
	s.Must("lemonade", "start")
	server.Load("tiny-a")
	leader, child := s.Process(*gaia.Ensure().PID), gaia.Spawn("setsid,orphan")
	keeper := harness.KeeperOf(t, leader)
	harness.Freeze(t, keeper)
	s.Kill(s.Record().PID)
	s.Kill(keeper.PID)
	found := s.Doctor()
	s.WantNote(found, "daemon", "ended without clearing up")
	s.Cure(s.OnlyProblem(found, "processes", "agent gaia", strconv.Itoa(child.PID), "and Lemonade").Only(1))

	s.Must("lemonade", "start")
	model := s.Process(server.Load("tiny-a"))
	s.Kill(s.Record().PID)
	s.Kill(server.State().PID)
	s.Cure(s.WantProblem("processes", "model processes", strconv.Itoa(model.PID)))
	testkit.Equal(t, "the model's process lives", model.Alive(), false)
}

func TestDoctorChecksTheService(t *testing.T) {
	t.Parallel()
	s := harness.NewServiceScratch(t)
	s.InstallLemonade(harness.PinnedLemonade)
	s.Must("service", "install")
	testkit.Equal(t, "the service check", s.WantHealthy().StateOf("service"), "ok: running")
	harness.OnlyOn(t, "the definition is a file", "linux")
	s.Must("stop")
	testkit.Check(t, os.Remove(s.ServiceStatus().Definition))
	s.Cure(s.WantProblem("service", "has gone", "`gaiad service install`"))
}

func TestDoctorChecksTheShim(t *testing.T) {
	s, _ := harness.NewPatient(t)
	s.Setenv("GAIA_PYTHON=")
	v := s.HomeVenv()
	testkit.Contains(t, s.Cure(s.WantNote(s.WantHealthy(), "shim", "starts its own daemon")).StateOf("shim"), v.Python)

	moved := filepath.Join(s.Dir, "old", harness.ExeName("gaiad"))
	s.Install(s.Program, moved)
	testkit.Equal(t, "exit code", s.Begin(s.CommandOf(moved, "shim", "install")).Wait().Code, 0)
	testkit.Check(t, os.Remove(moved))
	s.Cure(s.WantProblem("shim", moved, "has gone"))
	testkit.Check(t, os.Remove(v.ShimFile()))
	s.Cure(s.WantProblem("shim", "has been deleted"))
	testkit.WriteFile(t, v.ShimFile(), "# not ours\n")
	s.Cure(s.WantProblem("shim", "is not a shim"))
}

func TestDoctorChecksProxyVariablesAndShowsNoPassword(t *testing.T) {
	s, _ := harness.NewPatient(t)
	proxy, err := loopback.Listen(0)
	testkit.Check(t, err)
	defer proxy.Close()
	address := proxy.Addr().String()
	wantProblem := func(parts ...string) harness.Finding {
		t.Helper()
		found := s.WantProblem("proxy", parts...)
		testkit.Equal(t, "the password is shown", strings.Contains(found.Cause+found.Fix, "hunter2"), false)
		return found
	}
	s.Setenv("HTTPS_PROXY=gopher://me:hunter2@" + address)
	wantProblem("HTTPS_PROXY is not an address")
	s.Setenv("HTTPS_PROXY=me:hunter2@" + address)
	testkit.Equal(t, "the proxy check", s.WantHealthy().StateOf("proxy"), "ok: "+address)

	s.Setenv("HTTP_PROXY=http://me:hunter2@"+address, "NO_PROXY=.corp.test,localhost")
	s.Start()
	wantProblem("NO_PROXY lacks 127.0.0.1", ".corp.test,localhost,127.0.0.1", "gaiad restart")
	s.Setenv("NO_PROXY=.corp.test,localhost,127.0.0.1")
	s.Cure(wantProblem("the daemon's HTTP_PROXY"))

	s.Setenv("HTTP_PROXY=")
	testkit.Check(t, proxy.Close())
	wantProblem("does not answer", address)
}
