package lifecycle

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
	"gaiad/packaging/service"
)

// wantInService requires a daemon that the service runs, and returns its pid.
func wantInService(s *harness.Scratch) int {
	s.T.Helper()
	status := harness.Parse[service.Status](s.T, s.Must("service", "status", "--json"))
	testkit.Equal(s.T, "the service's daemon", status.PID, s.Record().PID)
	testkit.Equal(s.T, "problems", strings.Join(status.Problems, "; "), "")
	return status.PID
}

func TestServiceTakesOverTheDaemonAndKeepsTheModel(t *testing.T) {
	t.Parallel()
	s := harness.NewServiceScratch(t)
	name := `Zoë's 100% $HOME {{x}}`
	if runtime.GOOS != "windows" {
		name += ` "\n"`
	}
	program := filepath.Join(s.Dir, name, harness.ExeName("gaiad"))
	s.Install(s.Program, program)
	s.Program = program
	s.Setenv("GAIA_NOTE="+name, "HF_TOKEN=hunter2", "HTTPS_PROXY=http://me:hunter2@127.0.0.1:1")
	server := s.InstallLemonade(harness.PinnedLemonade)
	plain := s.Start().PID
	s.EnsureLemonade().Want(200)
	model := server.Load("tiny-a")

	s.Must("service", "install")
	first := wantInService(s)
	testkit.Equal(t, "the daemon was replaced", first != plain, true)
	getenv, err := s.Process(first).Getenv()
	testkit.Check(t, err)
	testkit.Equal(t, "the setting", getenv("GAIA_NOTE"), name)
	testkit.Equal(t, "the secrets", getenv("HF_TOKEN")+getenv("HTTPS_PROXY"), "")
	args, _ := s.Process(first).Args()
	testkit.Equal(t, "command line", strings.Join(args, " "), program+" serve -m gaia.daemon")
	testkit.Contains(t, s.Must("service", "status"), "at login", "GAIA_NOTE="+name, "HF_TOKEN, HTTPS_PROXY (secrets)")

	s.Must("service", "install")
	testkit.Equal(t, "the daemon after a second install", wantInService(s), first)
	s.Must("restart")
	testkit.Equal(t, "restart replaced the daemon", wantInService(s) != first, true)
	s.Setenv("GAIA_NOTE=changed")
	s.Must("service", "install")
	getenv, err = s.Process(wantInService(s)).Getenv()
	testkit.Check(t, err)
	testkit.Equal(t, "the new setting", getenv("GAIA_NOTE"), "changed")
	testkit.Equal(t, "the model's process", server.Loaded()["tiny-a"], model)
	testkit.Equal(t, "Lemonade's starts", server.Count(script.Started), 1)

	s.Must("stop")
	testkit.Equal(t, "state", s.ServiceStatus().State, service.Stopped)
	s.Must("start")
	last := s.Process(wantInService(s))
	testkit.Contains(t, s.Must("service", "uninstall"), "Removed")
	testkit.Equal(t, "the daemon lives", last.Alive(), false)
	testkit.Contains(t, s.Must("service", "uninstall"), "Nothing to remove")
	testkit.Contains(t, s.Fails(3, []string{"service", "status"}).Stdout, "not installed")
}

func TestServiceBelongsToOneHome(t *testing.T) {
	t.Parallel()
	s := harness.NewServiceScratch(t)
	s.Must("service", "install")
	daemon, record := wantInService(s), testkit.ReadFile(t, s.Paths.InHost("gaiad-service.json"))

	s.Setenv("GAIA_HOME=" + filepath.Join(s.Dir, "copy"))
	testkit.WriteFile(t, s.Paths.InHost("gaiad-service.json"), record)
	s.Must("start")
	testkit.Equal(t, "the copy's service", s.ServiceStatus().State, service.NotInstalled)
	s.Must("service", "install")
	wantInService(s)
	s.Must("uninstall", "--purge", "--yes")

	s.Setenv("GAIA_HOME=")
	testkit.Equal(t, "the first home's daemon", wantInService(s), daemon)
}

func TestServiceWithoutAManager(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "the registry is always there", "linux")
	s := harness.NewServiceScratch(t)
	s.Setenv("STANDIN_SYSTEMCTL_REFUSES=everything", "LEMONADE_API_KEY=hunter2")
	unit := s.Must("service", "install", "--dry-run")
	testkit.Contains(t, unit, "WantedBy=default.target", "Restart=on-failure", "KillMode=process")
	testkit.Equal(t, "the secret is in the unit", strings.Contains(unit, "hunter2"), false)
	s.Fails(1, []string{"service", "install"}, "No medium found", "`gaiad start`")
	s.Fails(1, []string{"service", "install", "--linger"}, "loginctl enable-linger")
	s.Setenv("STANDIN_SYSTEMCTL_REFUSES=enable")
	s.Fails(1, []string{"service", "install"}, "cannot install")
	testkit.Equal(t, "a failed install counts", s.ServiceStatus().Installed, false)

	s.Setenv("STANDIN_SYSTEMCTL_REFUSES=")
	s.Must("service", "install")
	file := s.ServiceStatus().Definition
	testkit.Equal(t, "the installed unit", testkit.ReadFile(t, file), unit)
	s.Setenv("STANDIN_SYSTEMCTL_REFUSES=everything")
	s.Fails(0, []string{"restart"}, "outside the login service", "No medium found")
	s.Call("GET", "/host/v1/status", "").Want(200)
	s.Setenv("STANDIN_SYSTEMCTL_REFUSES=")
	testkit.Contains(t, s.Run("service", "status").Stdout, "runs outside the service")
	s.Setenv("STANDIN_SYSTEMCTL_REFUSES=everything")
	s.Must("service", "uninstall")
	testkit.Equal(t, "the unit is left", testkit.Exists(file), false)
}

func TestServiceIsNotAskedUnlessInstalled(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "it counts the calls of systemctl", "linux")
	s := harness.NewServiceScratch(t)
	for _, command := range []string{"start", "restart", "stop", "service install --dry-run", "uninstall"} {
		s.Must(strings.Fields(command)...)
	}
	testkit.Equal(t, "systemctl was called", testkit.Exists(filepath.Join(s.Paths.User, ".standin-systemd")), false)
}

func TestServiceRefusesAGoRunBinary(t *testing.T) {
	t.Parallel()
	s := harness.NewServiceScratch(t)
	program := filepath.Join(s.Dir, "go-build123", "b001", "exe", harness.ExeName("gaiad"))
	s.Install(s.Program, program)
	s.Program = program
	s.Fails(1, []string{"service", "install"}, "go run", "go install")
	testkit.Equal(t, "installed", s.ServiceStatus().Installed, false)
}

func TestServiceOnWindowsSurvivesACrashAndAnUpgrade(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "only Windows has the parent", "windows")
	s := harness.NewServiceScratch(t)
	release, program := s.Program, filepath.Join(s.Dir, "gaiad.exe")
	s.Install(release, program)
	s.Program = program
	s.Must("service", "install")
	crashed := wantInService(s)
	s.Kill(crashed)
	testkit.Eventually(t, "the daemon is back", func() bool { return s.ServiceStatus().DaemonPID != 0 })
	s.AwaitLog("starts again")

	testkit.Check(t, os.Rename(program, program+".old"))
	s.Install(release, program)
	s.Must("restart")
	testkit.Check(t, os.Remove(program+".old"))

	s.Kill(wantInService(s))
	s.Must("stop")
	testkit.Equal(t, "state", s.ServiceStatus().State, service.Stopped)
}

func TestUninstallPurgesOnlyWhatIsGaiads(t *testing.T) {
	t.Parallel()
	s := harness.NewServiceScratch(t)
	s.Must("config", "set", "max_agents", "3")
	s.Must("config", "set", "profile", "chat")
	s.Must("service", "install")
	s.Must("stop")
	gaias := []string{s.Paths.Config, s.Paths.Log()}
	for _, name := range []string{
		"host/instance.lock", "host/custody.db", "host/scheduler.db", "host/custody/schema.json",
		"schedules.toml", "agents/email/notes", "lemonade/config/config.json",
	} {
		gaias = append(gaias, testkit.WriteFile(t, filepath.Join(s.Paths.Root, name), "{}"))
	}
	ours := []string{s.Paths.Settings(), s.Paths.InHost("daemon.lock"), s.Paths.InHost("launch.lock"), s.Paths.InHost("gaiad-service.json")}
	for _, name := range []string{"agents.d/notes.txt", "gaiad-later/data", "resume.json.damaged"} {
		ours = append(ours, testkit.WriteFile(t, s.Paths.InHost(name), ""))
	}
	wantAll := func(paths []string, exist bool) {
		t.Helper()
		for _, path := range paths {
			testkit.Equal(t, path+" exists", testkit.Exists(path), exist)
		}
	}

	testkit.Contains(t, s.Must("uninstall", "--purge", "--dry-run"), "Would remove "+s.Paths.Settings(), s.ServiceStatus().Definition)
	s.Fails(1, []string{"uninstall", "--purge"}, "--yes", s.Paths.Settings())
	wantAll(ours, true)
	s.Must("uninstall")
	testkit.Equal(t, "installed", s.ServiceStatus().Installed, false)
	wantAll(ours[:3], true)

	daemon := s.Process(s.Start().PID)
	testkit.Equal(t, "exit code", s.RunWithInput("y\n", "uninstall", "--purge").Code, 0)
	testkit.Equal(t, "the daemon lives", daemon.Alive(), false)
	wantAll(ours, false)
	wantAll(gaias, true)
	testkit.Contains(t, s.Must("uninstall", "--purge"), "Nothing to remove")
}
