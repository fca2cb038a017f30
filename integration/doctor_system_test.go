package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

func TestDoctorChecksTheHome(t *testing.T) {
	onlyOn(t, "it uses file modes", "linux", "darwin")
	s, _ := newPatient(t)
	testkit.WriteFile(t, s.paths.Host, "in the way")
	found := s.doctor()
	testkit.Contains(t, found.stateOf("daemon"), "skipped")
	s.cure(s.onlyProblem(found, "home", "is a file"))

	s.start()
	testkit.Check(t, os.Chmod(s.paths.InHost("instance.json"), 0o644))
	s.cure(s.wantProblem("home", "the daemon's token"))
	testkit.Check(t, os.Chmod(s.paths.Host, 0o777))
	s.cure(s.wantProblem("home", "any user can write"))
}

func TestDoctorNamesAHomeThatCannotBeEntered(t *testing.T) {
	onlyOn(t, "it uses file modes", "linux", "darwin")
	s, _ := newPatient(t)
	doctor := func() *exec.Cmd {
		if os.Getuid() != 0 {
			return s.command("doctor", "--json")
		}
		// Root is held to a file's mode only without these.
		return s.commandOf(needTool(t, "setpriv", "install util-linux"), "--bounding-set=-dac_override,-dac_read_search", s.program, "doctor", "--json")
	}
	testkit.Check(t, os.Chmod(s.paths.Root, 0))
	defer os.Chmod(s.paths.Root, 0o700) //nolint:errcheck // only for the clean-up after a failure
	s.apply(s.onlyProblem(s.diagnosisOf(doctor()), "home", "cannot read and write", "chmod"))
	testkit.Equal(t, "healthy after the fix", s.diagnosisOf(doctor()).Healthy, true)
}

func TestDoctorNamesAFullDisk(t *testing.T) {
	onlyOn(t, "it mounts a small disk", "linux")
	s, _ := newPatient(t)
	unshare := needTool(t, "unshare", "install util-linux")
	testkit.Check(t, s.paths.MakeHost())
	onSmallDisk := func(command ...string) *exec.Cmd {
		return s.commandOf(unshare, append([]string{"-rm", "sh", "-c", `mount -t tmpfs -o size=1m,mode=700 none "$0" && exec "$@"`, s.paths.Host}, command...)...)
	}
	if err := onSmallDisk("true").Run(); err != nil {
		t.Skip("this system allows no private mount:", err)
	}
	s.onlyProblem(s.diagnosisOf(onSmallDisk(s.program, "doctor", "--json")), "disk", s.paths.Host, "1.0 MiB free")
	s.wantHealthy()
}

func TestDoctorNamesAFrozenDaemonAndKeepsNoNoteOfIt(t *testing.T) {
	s, _ := newPatient(t)
	s.must("lemonade", "start")
	s.must("lemonade", "stop") // so that only the doctor could write
	pid := s.record().PID
	freeze(t, s.process(pid))
	before := s.snapshot()
	found := s.wantProblem("daemon", "does not answer", strconv.Itoa(pid))
	testkit.Equal(t, "the files", s.snapshot(), before)
	s.cure(found)
}

func TestDoctorNamesADaemonThatNothingCanReach(t *testing.T) {
	s, _ := newPatient(t)
	s.must("lemonade", "start")
	daemon := s.process(s.record().PID)
	freeze(t, daemon)
	testkit.Check(t, os.Remove(s.paths.InHost("instance.json")))
	s.apply(s.wantProblem("processes", "nothing can reach it", strconv.Itoa(daemon.PID)))
	testkit.Equal(t, "the daemon ends", daemon.EndsWithin(testkit.Patience), true)
	s.cure(s.wantProblem("processes", "the memory of Lemonade").only(0))
}

func TestDoctorNamesWhatACrashedDaemonLeft(t *testing.T) {
	s, server := newPatient(t)
	server.set(script.Behaviour{ChildOutlives: true})
	gaia := s.installAgent("gaia")
	s.must("lemonade", "start")
	server.load("tiny-a")
	leader, child := s.process(*gaia.ensure().PID), gaia.spawn("setsid,orphan")
	keeper := keeperOf(t, leader)
	freeze(t, keeper)
	s.kill(s.record().PID)
	s.kill(keeper.PID)
	found := s.doctor()
	s.wantNote(found, "daemon", "ended without clearing up")
	s.cure(s.onlyProblem(found, "processes", "agent gaia", strconv.Itoa(child.PID), "and Lemonade").only(1))

	s.must("lemonade", "start")
	model := s.process(server.load("tiny-a"))
	s.kill(s.record().PID)
	s.kill(server.state().PID)
	s.cure(s.wantProblem("processes", "model processes", strconv.Itoa(model.PID)))
	testkit.Equal(t, "the model's process lives", model.Alive(), false)
}

func TestDoctorChecksTheService(t *testing.T) {
	t.Parallel()
	s := newServiceScratch(t)
	s.installLemonade(pinnedLemonade)
	s.must("service", "install")
	testkit.Equal(t, "the service check", s.wantHealthy().stateOf("service"), "ok: running")
	onlyOn(t, "the definition is a file", "linux")
	s.must("stop")
	testkit.Check(t, os.Remove(s.serviceStatus().Definition))
	s.cure(s.wantProblem("service", "has gone", "`gaiad service install`"))
}

func TestDoctorChecksTheShim(t *testing.T) {
	s, _ := newPatient(t)
	s.setenv("GAIA_PYTHON=")
	v := s.homeVenv()
	testkit.Contains(t, s.cure(s.wantNote(s.wantHealthy(), "shim", "starts its own daemon")).stateOf("shim"), v.python)

	moved := filepath.Join(s.dir, "old", exeName("gaiad"))
	s.install(s.program, moved)
	testkit.Equal(t, "exit code", s.begin(s.commandOf(moved, "shim", "install")).wait().code, 0)
	testkit.Check(t, os.Remove(moved))
	s.cure(s.wantProblem("shim", moved, "has gone"))
	testkit.Check(t, os.Remove(v.shimFile()))
	s.cure(s.wantProblem("shim", "has been deleted"))
	testkit.WriteFile(t, v.shimFile(), "# not ours\n")
	s.cure(s.wantProblem("shim", "is not a shim"))
}

func TestDoctorChecksProxyVariablesAndShowsNoPassword(t *testing.T) {
	s, _ := newPatient(t)
	proxy, err := loopback.Listen(0)
	testkit.Check(t, err)
	defer proxy.Close()
	address := proxy.Addr().String()
	wantProblem := func(parts ...string) finding {
		t.Helper()
		found := s.wantProblem("proxy", parts...)
		testkit.Equal(t, "the password is shown", strings.Contains(found.Cause+found.Fix, "hunter2"), false)
		return found
	}
	s.setenv("HTTPS_PROXY=gopher://me:hunter2@" + address)
	wantProblem("HTTPS_PROXY is not an address")
	s.setenv("HTTPS_PROXY=me:hunter2@" + address)
	testkit.Equal(t, "the proxy check", s.wantHealthy().stateOf("proxy"), "ok: "+address)

	s.setenv("HTTP_PROXY=http://me:hunter2@"+address, "NO_PROXY=.corp.test,localhost")
	s.start()
	wantProblem("NO_PROXY lacks 127.0.0.1", ".corp.test,localhost,127.0.0.1", "gaiad restart")
	s.setenv("NO_PROXY=.corp.test,localhost,127.0.0.1")
	s.cure(wantProblem("the daemon's HTTP_PROXY"))

	s.setenv("HTTP_PROXY=")
	testkit.Check(t, proxy.Close())
	wantProblem("does not answer", address)
}
