package integration

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
	"gaiad/internal/testkit"
)

// bundle is the content of an archive, by name.
type bundle map[string]string

func (s *scratch) diagnostics(args ...string) bundle {
	s.t.Helper()
	return readBundle(s.t, strings.TrimSpace(s.must(append([]string{"diagnostics"}, args...)...)))
}

func readBundle(t testing.TB, path string) bundle {
	t.Helper()
	private, err := safefile.IsPrivate(path)
	testkit.Check(t, err)
	testkit.Equal(t, "the bundle is private", private, true)
	unpacked, err := gzip.NewReader(strings.NewReader(testkit.ReadFile(t, path)))
	testkit.Check(t, err)
	files := bundle{}
	for archive := tar.NewReader(unpacked); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testkit.Check(t, err)
		content, err := io.ReadAll(archive)
		testkit.Check(t, err)
		files[header.Name] = string(content)
	}
}

func (b bundle) names() string { return strings.Join(slices.Sorted(maps.Keys(b)), " ") }

func (b bundle) wantNone(t testing.TB, texts ...string) {
	t.Helper()
	for name, content := range b {
		for _, text := range texts {
			if strings.Contains(content, text) {
				t.Errorf("%s has %q", name, text)
			}
		}
	}
}

const factFiles = "settings/config.json settings/gaiad.toml settings/policy.json system.txt"

func TestDiagnosticsHoldsNoSecretThatAnyChildPrinted(t *testing.T) {
	s, server := newPatient(t)
	gaia := s.installAgent("gaia")
	s.setenv("GAIA_SHOP_TOKEN=only the daemon has this")
	app := s.enableOpenAI()
	s.setenv("GAIA_SHOP_TOKEN=", "HF_TOKEN=short", "HTTPS_PROXY=gopher://me:hunter2@proxy.invalid", "UNRELATED=nobody's business")
	s.must("lemonade", "start")
	earlier, custodian := gaia.ensure().Token, gaia.depositor()
	custodian.call("POST", "/memory", `{"item":"a private memory"}`).want(200)
	s.must("stop-agent", "gaia")
	s.addOwn("mine", "--env", "SHOP=open sesame")
	s.must(scheduleArgs("tea")...)
	s.must("schedule", "run", "tea")
	testkit.Contains(t, s.log(), "Hello from model A.")
	testkit.WriteFile(t, filepath.Join(s.paths.Root, "mcp_servers.json"), `{"mcpServers": {"a": {"env": {"LOGIN": "a tool's login"}}}}`)

	secrets := []string{
		s.record().Token, server.state().APIKey, app.key, earlier, custodian.secret, gaia.ensure().Token, "hunter2",
		"only the daemon has this", "open sesame", "a tool's login", "ya29.a0-an-oauth-access-token", "123456789:" + strings.Repeat("Ab-", 12),
	}
	email := s.installAgent("email").set(agentscript.Behaviour{ExitAtStart: "I was given " + strings.Join(secrets, " and ")})
	email.tryEnsure("").want(502)
	log := email.entry().LogPath
	testkit.Contains(t, testkit.ReadFile(t, log), secrets...)

	files := s.diagnostics()
	files.wantNone(t, append(secrets, "a private memory", "Suggest a tea", "Hello from model A", "nobody's business", "=short")...)
	testkit.Contains(t, files["agents/email/logs/"+filepath.Base(log)], "I was given [hidden] and [hidden]")
	testkit.Contains(t, files["host/daemon.log"], "schedule.ran", "a schedule's answer is left out")
	testkit.Contains(t, files["system.txt"], "HF_TOKEN=[hidden]", "HTTPS_PROXY=[hidden]@proxy.invalid", "[TCP listeners]", "UI backend:",
		fmt.Sprintf("daemon: pid %d, port %[2]d; listening there: 127.0.0.1:%[2]d", s.record().PID, s.record().Port),
		fmt.Sprintf("Lemonade: pid %d, port %d", server.state().PID, server.state().Port))
	testkit.Contains(t, fmt.Sprint(parse[diagnosis](t, files["doctor.json"]).Problems), "email did not start", "I was given")

	files = s.diagnostics("--no-logs")
	testkit.Equal(t, "the files", files.names(), "doctor.json ps.json "+factFiles)
	files.wantNone(t, "I was given")
}

func TestDiagnosticsTakesTheListedFilesAndNoOthers(t *testing.T) {
	s, _ := newPatient(t)
	taken := strings.Fields(`agents/a/logs/sidecar-1.log agents/a/logs/sidecar-1.log.1 electron-install-state.json electron-install.log
		electron-main.log electron-updater.log gaia.log gaia.log.2 host/daemon.log host/daemon.log.1 lemonade/lemond.log logs/ü.log`)
	for _, name := range taken {
		testkit.WriteFile(t, filepath.Join(s.paths.Root, name), "this is "+name)
	}
	for i := range 12 {
		name := fmt.Sprintf("failures/GF-%02d.json", i)
		when := time.Now().Add(-time.Duration(i) * time.Hour)
		testkit.Check(t, os.Chtimes(testkit.WriteFile(t, filepath.Join(s.paths.Root, name), "this is "+name), when, when))
		if i < 10 {
			taken = append(taken, name)
		}
	}
	for name := range strings.FieldsSeq("host/custody.db memory.db lemonade/env.sh agents/a/notes.txt logs/old.log.1.gz logs/folder.log/x") {
		testkit.WriteFile(t, filepath.Join(s.paths.Root, name), "private")
	}
	testkit.WriteFile(t, s.paths.Config, `{"default_model": "chosen", "unknown": "private"}`)
	_ = os.Symlink(filepath.Join(s.paths.Root, "memory.db"), filepath.Join(s.paths.Root, "logs", "link.log")) // Windows may not allow it

	got := s.fails(0, []string{"diagnostics"}, "Left out logs/old.log.1.gz")
	path := strings.TrimSpace(got.stdout)
	matches, _ := filepath.Match("diagnostics-????????-??????.tgz", filepath.Base(path))
	testkit.Equal(t, path+" is the default", matches && filepath.Dir(path) == s.paths.Root, true)
	files := readBundle(t, path)
	for _, name := range taken {
		testkit.Equal(t, name, files[name], "this is "+name)
		delete(files, name)
	}
	testkit.Equal(t, "the other files", files.names(), "doctor.json left-out.txt "+factFiles)
	testkit.Contains(t, files["settings/config.json"]+files["left-out.txt"], "chosen", "folder.log")
	files.wantNone(t, "private\"", "\nprivate")
	testkit.Equal(t, "without logs", s.diagnostics("--no-logs").names(), "doctor.json electron-install-state.json "+factFiles)
	testkit.Equal(t, "processes", len(s.processes()), 0)
}

func TestDiagnosticsTakesTheEndOfAHugeLogInLittleMemory(t *testing.T) {
	t.Parallel()
	const limit = 50 << 20
	s := newScratchOf(t, releaseProgram(t))
	token, line := secret.New(), "an ordinary line, with 12 tokens in it\n"
	tail := token[20:] + "\nthe first whole line\n" + strings.Repeat("x ", 10<<20) + "\n"
	tail += strings.Repeat(line, (limit-len(tail))/len(line)-1)
	tail += strings.Repeat(".", limit-len(tail)-4) + "end\n"
	testkit.WriteFile(t, filepath.Join(s.paths.Root, "gaia.log"), "too old\n"+token[:20]+tail)

	command, peak := s.begin(s.command("diagnostics")), int64(0)
	testkit.Eventually(t, "it has ended", func() bool {
		memory, _ := command.process.Memory()
		peak = max(peak, memory)
		return !command.process.Alive()
	})
	files := readBundle(t, strings.TrimSpace(command.wait().stdout))
	if peak == 0 || peak > limit {
		t.Errorf("it used %d MiB", peak>>20)
	}
	t.Logf("peak memory: %d MiB", peak>>20)
	got := files["gaia.log.tail"]
	testkit.Equal(t, "the files", files.names(), "doctor.json gaia.log.tail "+factFiles)
	testkit.Equal(t, "it begins at a whole line", strings.HasPrefix(got, "the first whole line\nx x"), true)
	testkit.Equal(t, "it reaches the end", strings.HasSuffix(got, ".end\n"), true)
	testkit.Equal(t, "ordinary lines", strings.Count(got, line), strings.Count(tail, line))
}

func TestDiagnosticsFailsCleanlyWhereItCannotWrite(t *testing.T) {
	s, _ := newPatient(t)
	out := filepath.Join(s.dir, "out")
	s.fails(1, []string{"diagnostics", "--output", filepath.Join(out, "b.tgz")}, "cannot write", "--output")
	s.fails(2, []string{"diagnostics", "--output", ""}, "needs a path")
	notes := testkit.WriteFile(t, filepath.Join(out, "notes"), "mine")
	s.fails(1, []string{"diagnostics", "--output", notes}, "not an earlier bundle")
	testkit.Equal(t, "the file in the way", testkit.ReadFile(t, notes), "mine")

	inFolder := strings.TrimSpace(s.must("diagnostics", "--output", "out"))
	testkit.Equal(t, "its folder", filepath.Dir(inFolder), out)
	testkit.WriteFile(t, s.paths.Log(), "a line\n")
	testkit.Equal(t, "the log in a replaced bundle", s.diagnostics("--output", inFolder)["host/daemon.log"], "a line\n")

	onlyOn(t, "it uses prlimit", "linux")
	full := s.begin(s.commandOf(needTool(t, "prlimit", "install util-linux"), "--fsize=100", s.program, "diagnostics", "--output", inFolder)).wait()
	testkit.Equal(t, "exit code with no room", full.code, 1)
	testkit.Contains(t, readBundle(t, inFolder).names(), "host/daemon.log")
	left, _ := os.ReadDir(out)
	testkit.Equal(t, "files in the folder", len(left), 2)
}
