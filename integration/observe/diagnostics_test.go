package observe

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/secret"
	"gaiad/internal/testkit"
)

const factFiles = "settings/config.json settings/gaiad.toml settings/policy.json system.txt"

func TestDiagnosticsHoldsNoSecretThatAnyChildPrinted(t *testing.T) {
	testkit.Slow(t)
	s, server := harness.NewPatient(t)
	gaia := s.InstallAgent("gaia")
	s.Setenv("GAIA_SHOP_TOKEN=only the daemon has this")
	app := s.EnableOpenAI()
	s.Setenv("GAIA_SHOP_TOKEN=", "HF_TOKEN=short", "HTTPS_PROXY=gopher://me:hunter2@proxy.invalid", "UNRELATED=nobody's business")
	s.Must("lemonade", "start")
	earlier, custodian := gaia.Ensure().Token, gaia.Depositor()
	custodian.Call("POST", "/memory", `{"item":"a private memory"}`).Want(200)
	s.Must("stop-agent", "gaia")
	s.AddOwn("mine", "--env", "SHOP=open sesame")
	s.Must(harness.ScheduleArgs("tea")...)
	s.Must("schedule", "run", "tea")
	testkit.WriteFile(t, filepath.Join(s.Paths.Root, "mcp_servers.json"), `{"mcpServers": {"a": {"env": {"LOGIN": "a tool's login"}}}}`)

	secrets := []string{
		s.Record().Token, server.State().APIKey, app.Key, earlier, custodian.Secret, gaia.Ensure().Token, "hunter2",
		"only the daemon has this", "open sesame", "a tool's login", "ya29.a0-an-oauth-access-token", "123456789:" + strings.Repeat("Ab-", 12),
	}
	email := s.InstallAgent("email").Set(agentscript.Behaviour{ExitAtStart: "I was given " + strings.Join(secrets, " and ")})
	email.TryEnsure("").Want(502)
	log := email.Entry().LogPath
	testkit.Contains(t, testkit.ReadFile(t, log), secrets...)

	files := s.Diagnostics()
	files.WantNone(t, append(secrets, "a private memory", "Suggest a tea", "Hello from model A", "nobody's business", "=short")...)
	testkit.Contains(t, files["agents/email/logs/"+filepath.Base(log)], "I was given [hidden] and [hidden]")
	testkit.Contains(t, files["host/daemon.log"], "schedule.ran")
	testkit.Contains(t, files["system.txt"], "HF_TOKEN=[hidden]", "HTTPS_PROXY=[hidden]@proxy.invalid", "[TCP listeners]", "UI backend:",
		fmt.Sprintf("daemon: pid %d, port %[2]d; listening there: 127.0.0.1:%[2]d", s.Record().PID, s.Record().Port),
		fmt.Sprintf("Lemonade: pid %d, port %d", server.State().PID, server.State().Port))
	testkit.Contains(t, fmt.Sprint(harness.Parse[harness.Diagnosis](t, files["doctor.json"]).Problems), "email did not start", "I was given")

	files = s.Diagnostics("--no-logs")
	testkit.Equal(t, "the files", files.Names(), "doctor.json ps.json "+factFiles)
	files.WantNone(t, "I was given")
}

func TestDiagnosticsTakesTheListedFilesAndNoOthers(t *testing.T) {
	s, _ := harness.NewPatient(t)
	taken := strings.Fields(`agents/a/logs/sidecar-1.log agents/a/logs/sidecar-1.log.1 electron-install-state.json electron-install.log
		electron-main.log electron-updater.log gaia.log gaia.log.2 host/daemon.log host/daemon.log.1 lemonade/lemond.log logs/ü.log`)
	for _, name := range taken {
		testkit.WriteFile(t, filepath.Join(s.Paths.Root, name), "this is "+name)
	}
	for i := range 12 {
		name := fmt.Sprintf("failures/GF-%02d.json", i)
		when := time.Now().Add(-time.Duration(i) * time.Hour)
		testkit.Check(t, os.Chtimes(testkit.WriteFile(t, filepath.Join(s.Paths.Root, name), "this is "+name), when, when))
		if i < 10 {
			taken = append(taken, name)
		}
	}
	for name := range strings.FieldsSeq("host/custody.db memory.db lemonade/env.sh agents/a/notes.txt logs/old.log.1.gz logs/folder.log/x") {
		testkit.WriteFile(t, filepath.Join(s.Paths.Root, name), "private")
	}
	testkit.WriteFile(t, s.Paths.Config, `{"default_model": "chosen", "unknown": "private"}`)
	_ = os.Symlink(filepath.Join(s.Paths.Root, "memory.db"), filepath.Join(s.Paths.Root, "logs", "link.log")) // Windows may not allow it

	got := s.Fails(0, []string{"diagnostics"}, "Left out logs/old.log.1.gz")
	path := strings.TrimSpace(got.Stdout)
	matches, _ := filepath.Match("diagnostics-????????-??????.tgz", filepath.Base(path))
	testkit.Equal(t, path+" is the default", matches && filepath.Dir(path) == s.Paths.Root, true)
	files := harness.ReadBundle(t, path)
	for _, name := range taken {
		testkit.Equal(t, name, files[name], "this is "+name)
		delete(files, name)
	}
	testkit.Equal(t, "the other files", files.Names(), "doctor.json left-out.txt "+factFiles)
	testkit.Contains(t, files["settings/config.json"]+files["left-out.txt"], "chosen", "folder.log")
	files.WantNone(t, "private\"", "\nprivate")
	testkit.Equal(t, "without logs", s.Diagnostics("--no-logs").Names(), "doctor.json electron-install-state.json "+factFiles)
	testkit.Equal(t, "processes", len(s.Processes()), 0)
}

func TestDiagnosticsTakesTheEndOfAHugeLogInLittleMemory(t *testing.T) {
	testkit.Slow(t)
	testkit.NotUnderWine(t, "a gaiad process starts at about the limit there")
	t.Parallel()
	const limit = 50 << 20
	s := harness.NewScratchOf(t, harness.ReleaseProgram(t))
	token, line := secret.New(), "an ordinary line, with 12 tokens in it\n"
	tail := token[20:] + "\nthe first whole line\n" + strings.Repeat("x ", 10<<20) + "\n"
	tail += strings.Repeat(line, (limit-len(tail))/len(line)-1)
	tail += strings.Repeat(".", limit-len(tail)-4) + "end\n"
	testkit.WriteFile(t, filepath.Join(s.Paths.Root, "gaia.log"), "too old\n"+token[:20]+tail)

	command, peak := s.Begin(s.Command("diagnostics")), int64(0)
	testkit.Eventually(t, "it has ended", func() bool {
		memory, _ := command.Process.Memory()
		peak = max(peak, memory)
		return !command.Process.Alive()
	})
	files := harness.ReadBundle(t, strings.TrimSpace(command.Wait().Stdout))
	if peak == 0 || peak > limit {
		t.Errorf("it used %d MiB", peak>>20)
	}
	t.Logf("peak memory: %d MiB", peak>>20)
	got := files["gaia.log.tail"]
	testkit.Equal(t, "the files", files.Names(), "doctor.json gaia.log.tail "+factFiles)
	testkit.Equal(t, "it begins at a whole line", strings.HasPrefix(got, "the first whole line\nx x"), true)
	testkit.Equal(t, "it reaches the end", strings.HasSuffix(got, ".end\n"), true)
	testkit.Equal(t, "ordinary lines", strings.Count(got, line), strings.Count(tail, line))
}

func TestDiagnosticsFailsCleanlyWhereItCannotWrite(t *testing.T) {
	s, _ := harness.NewPatient(t)
	out := filepath.Join(s.Dir, "out")
	s.Fails(1, []string{"diagnostics", "--output", filepath.Join(out, "b.tgz")}, "cannot write", "--output")
	s.Fails(2, []string{"diagnostics", "--output", ""}, "needs a path")
	notes := testkit.WriteFile(t, filepath.Join(out, "notes"), "mine")
	s.Fails(1, []string{"diagnostics", "--output", notes}, "not an earlier bundle")
	testkit.Equal(t, "the file in the way", testkit.ReadFile(t, notes), "mine")

	inFolder := strings.TrimSpace(s.Must("diagnostics", "--output", "out"))
	testkit.Equal(t, "its folder", filepath.Dir(inFolder), out)
	testkit.WriteFile(t, s.Paths.Log(), "a line\n")
	testkit.Equal(t, "the log in a replaced bundle", s.Diagnostics("--output", inFolder)["host/daemon.log"], "a line\n")

	harness.OnlyOn(t, "it uses prlimit", "linux")
	full := s.Begin(s.CommandOf(harness.NeedTool(t, "prlimit", "install util-linux"), "--fsize=100", s.Program, "diagnostics", "--output", inFolder)).Wait()
	testkit.Equal(t, "exit code with no room", full.Code, 1)
	testkit.Contains(t, harness.ReadBundle(t, inFolder).Names(), "host/daemon.log")
	left, _ := os.ReadDir(out)
	testkit.Equal(t, "files in the folder", len(left), 2)
}
