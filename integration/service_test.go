package integration

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
	"gaiad/packaging/service"
)

// newServiceScratch is a user whose service manager is not the real one: a stand-in systemctl, or Wine's registry.
func newServiceScratch(t *testing.T) *scratch {
	t.Helper()
	onlyOn(t, "launchd takes its agents from the real home", "linux", "windows")
	s := newScratch(t)
	if runtime.GOOS == "linux" {
		bin := filepath.Join(s.dir, "bin")
		s.install(standin(t, "systemctl"), filepath.Join(bin, "systemctl"))
		s.setenv("PATH=" + bin)
	} else if !testkit.UnderWine() && os.Getenv("GAIAD_TEST_RUN_KEY") == "" {
		t.Skip("it would write to this account's Run key; set GAIAD_TEST_RUN_KEY=1 to allow that")
	}
	t.Cleanup(func() { s.run("service", "uninstall") })
	return s
}

func (s *scratch) serviceStatus() service.Status {
	s.t.Helper()
	return parse[service.Status](s.t, s.run("service", "status", "--json").stdout)
}

// wantInService requires a daemon that the service runs, and returns its pid.
func (s *scratch) wantInService() int {
	s.t.Helper()
	status := parse[service.Status](s.t, s.must("service", "status", "--json"))
	testkit.Equal(s.t, "the service's daemon", status.PID, s.record().PID)
	testkit.Equal(s.t, "problems", strings.Join(status.Problems, "; "), "")
	return status.PID
}

func TestServiceTakesOverTheDaemonAndKeepsTheModel(t *testing.T) {
	t.Parallel()
	s := newServiceScratch(t)
	name := `Zoë's 100% $HOME {{x}}`
	if runtime.GOOS != "windows" {
		name += ` "\n"`
	}
	program := filepath.Join(s.dir, name, exeName("gaiad"))
	s.install(s.program, program)
	s.program = program
	s.setenv("GAIA_NOTE="+name, "HF_TOKEN=hunter2", "HTTPS_PROXY=http://me:hunter2@127.0.0.1:1")
	server := s.installLemonade(pinnedLemonade)
	plain := s.start().PID
	s.ensureLemonade().want(200)
	model := server.load("tiny-a")

	s.must("service", "install")
	first := s.wantInService()
	testkit.Equal(t, "the daemon was replaced", first != plain, true)
	getenv, err := s.process(first).Getenv()
	testkit.Check(t, err)
	testkit.Equal(t, "the setting", getenv("GAIA_NOTE"), name)
	testkit.Equal(t, "the secrets", getenv("HF_TOKEN")+getenv("HTTPS_PROXY"), "")
	args, _ := s.process(first).Args()
	testkit.Equal(t, "command line", strings.Join(args, " "), program+" serve -m gaia.daemon")
	testkit.Contains(t, s.must("service", "status"), "at login", "GAIA_NOTE="+name, "HF_TOKEN, HTTPS_PROXY (secrets)")

	s.must("service", "install")
	testkit.Equal(t, "the daemon after a second install", s.wantInService(), first)
	s.must("restart")
	testkit.Equal(t, "restart replaced the daemon", s.wantInService() != first, true)
	s.setenv("GAIA_NOTE=changed")
	s.must("service", "install")
	getenv, err = s.process(s.wantInService()).Getenv()
	testkit.Check(t, err)
	testkit.Equal(t, "the new setting", getenv("GAIA_NOTE"), "changed")
	testkit.Equal(t, "the model's process", server.loaded()["tiny-a"], model)
	testkit.Equal(t, "Lemonade's starts", server.count(script.Started), 1)

	s.must("stop")
	testkit.Equal(t, "state", s.serviceStatus().State, service.Stopped)
	s.must("start")
	last := s.process(s.wantInService())
	testkit.Contains(t, s.must("service", "uninstall"), "Removed")
	testkit.Equal(t, "the daemon lives", last.Alive(), false)
	testkit.Contains(t, s.must("service", "uninstall"), "Nothing to remove")
	testkit.Contains(t, s.fails(3, []string{"service", "status"}).stdout, "not installed")
}

func TestServiceBelongsToOneHome(t *testing.T) {
	t.Parallel()
	s := newServiceScratch(t)
	s.must("service", "install")
	daemon, record := s.wantInService(), testkit.ReadFile(t, s.paths.InHost("gaiad-service.json"))

	s.setenv("GAIA_HOME=" + filepath.Join(s.dir, "copy"))
	testkit.WriteFile(t, s.paths.InHost("gaiad-service.json"), record)
	s.must("start")
	testkit.Equal(t, "the copy's service", s.serviceStatus().State, service.NotInstalled)
	s.must("service", "install")
	s.wantInService()
	s.must("uninstall", "--purge", "--yes")

	s.setenv("GAIA_HOME=")
	testkit.Equal(t, "the first home's daemon", s.wantInService(), daemon)
}

func TestServiceWithoutAManager(t *testing.T) {
	t.Parallel()
	onlyOn(t, "the registry is always there", "linux")
	s := newServiceScratch(t)
	s.setenv("STANDIN_SYSTEMCTL_REFUSES=everything", "LEMONADE_API_KEY=hunter2")
	unit := s.must("service", "install", "--dry-run")
	testkit.Contains(t, unit, "WantedBy=default.target", "Restart=on-failure", "KillMode=process")
	testkit.Equal(t, "the secret is in the unit", strings.Contains(unit, "hunter2"), false)
	s.fails(1, []string{"service", "install"}, "No medium found", "`gaiad start`")
	s.fails(1, []string{"service", "install", "--linger"}, "loginctl enable-linger")
	s.setenv("STANDIN_SYSTEMCTL_REFUSES=enable")
	s.fails(1, []string{"service", "install"}, "cannot install")
	testkit.Equal(t, "a failed install counts", s.serviceStatus().Installed, false)

	s.setenv("STANDIN_SYSTEMCTL_REFUSES=")
	s.must("service", "install")
	file := s.serviceStatus().Definition
	testkit.Equal(t, "the installed unit", testkit.ReadFile(t, file), unit)
	s.setenv("STANDIN_SYSTEMCTL_REFUSES=everything")
	s.fails(0, []string{"restart"}, "outside the login service", "No medium found")
	s.call("GET", "/host/v1/status", "").want(200)
	s.setenv("STANDIN_SYSTEMCTL_REFUSES=")
	testkit.Contains(t, s.run("service", "status").stdout, "runs outside the service")
	s.setenv("STANDIN_SYSTEMCTL_REFUSES=everything")
	s.must("service", "uninstall")
	testkit.Equal(t, "the unit is left", testkit.Exists(file), false)
}

func TestServiceIsNotAskedUnlessInstalled(t *testing.T) {
	t.Parallel()
	onlyOn(t, "it counts the calls of systemctl", "linux")
	s := newServiceScratch(t)
	for _, command := range []string{"start", "restart", "stop", "service install --dry-run", "uninstall"} {
		s.must(strings.Fields(command)...)
	}
	testkit.Equal(t, "systemctl was called", testkit.Exists(filepath.Join(s.paths.User, ".standin-systemd")), false)
}

func TestServiceRefusesAGoRunBinary(t *testing.T) {
	t.Parallel()
	s := newServiceScratch(t)
	program := filepath.Join(s.dir, "go-build123", "b001", "exe", exeName("gaiad"))
	s.install(s.program, program)
	s.program = program
	s.fails(1, []string{"service", "install"}, "go run", "go install")
	testkit.Equal(t, "installed", s.serviceStatus().Installed, false)
}

func TestServiceOnWindowsSurvivesACrashAndAnUpgrade(t *testing.T) {
	t.Parallel()
	onlyOn(t, "only Windows has the parent", "windows")
	s := newServiceScratch(t)
	release, program := s.program, filepath.Join(s.dir, "gaiad.exe")
	s.install(release, program)
	s.program = program
	s.must("service", "install")
	crashed := s.wantInService()
	s.kill(crashed)
	testkit.Eventually(t, "the daemon is back", func() bool { return s.serviceStatus().DaemonPID != 0 })
	testkit.Contains(t, s.log(), "starts again")

	testkit.Check(t, os.Rename(program, program+".old"))
	s.install(release, program)
	s.must("restart")
	testkit.Check(t, os.Remove(program+".old"))

	s.kill(s.wantInService())
	s.must("stop")
	testkit.Equal(t, "state", s.serviceStatus().State, service.Stopped)
}

func TestUninstallPurgesOnlyWhatIsGaiads(t *testing.T) {
	t.Parallel()
	s := newServiceScratch(t)
	s.must("config", "set", "max_agents", "3")
	s.must("config", "set", "profile", "chat")
	s.must("service", "install")
	s.must("stop")
	gaias := []string{s.paths.Config, s.paths.Log()}
	for _, name := range []string{
		"host/instance.lock", "host/custody.db", "host/scheduler.db", "host/custody/schema.json",
		"schedules.toml", "agents/email/notes", "lemonade/config/config.json",
	} {
		gaias = append(gaias, testkit.WriteFile(t, filepath.Join(s.paths.Root, name), "{}"))
	}
	ours := []string{s.paths.Settings(), s.paths.InHost("daemon.lock"), s.paths.InHost("launch.lock"), s.paths.InHost("gaiad-service.json")}
	for _, name := range []string{"agents.d/notes.txt", "gaiad-later/data", "resume.json.damaged"} {
		ours = append(ours, testkit.WriteFile(t, s.paths.InHost(name), ""))
	}
	wantAll := func(paths []string, exist bool) {
		t.Helper()
		for _, path := range paths {
			testkit.Equal(t, path+" exists", testkit.Exists(path), exist)
		}
	}

	testkit.Contains(t, s.must("uninstall", "--purge", "--dry-run"), "Would remove "+s.paths.Settings(), s.serviceStatus().Definition)
	s.fails(1, []string{"uninstall", "--purge"}, "--yes", s.paths.Settings())
	wantAll(ours, true)
	s.must("uninstall")
	testkit.Equal(t, "installed", s.serviceStatus().Installed, false)
	wantAll(ours[:3], true)

	daemon := s.process(s.start().PID)
	testkit.Equal(t, "exit code", s.runWithInput("y\n", "uninstall", "--purge").code, 0)
	testkit.Equal(t, "the daemon lives", daemon.Alive(), false)
	wantAll(ours, false)
	wantAll(gaias, true)
	testkit.Contains(t, s.must("uninstall", "--purge"), "Nothing to remove")
}
