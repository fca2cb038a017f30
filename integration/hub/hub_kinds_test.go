package hub

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/download"
	"gaiad/internal/testkit"
)

func TestHubInstallsFromALockFileOfEitherSchema(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	h, gaia := s.Hub(), s.Agent("gaia")
	pinned := func(version string) (base, platforms string) {
		file := h.File("assets", version, "build", harness.AgentBinary(t, agentscript.Behaviour{AgentVersion: version}))
		return h.Server.URL + "/agents/assets/" + version,
			fmt.Sprintf(`{%q: {"filename": "build", "executable": %q, "sha256": %q}}`, harness.HubPlatform, harness.ExeName("gaia-agent"), strings.ToUpper(file.SHA256))
	}
	fromLock := func(format string, args ...any) []string {
		testkit.WriteFile(t, filepath.Join(s.Dir, "binaries.lock.json"), "\ufeff"+fmt.Sprintf(format, args...))
		return []string{"hub", "install", "gaia", "--lock", "binaries.lock.json"}
	}
	const schema1 = `{"schemaVersion": "1.0", "agentVersion": %q, "baseUrl": %q, "binaries": %s}`
	const schema3 = `{"schemaVersion": "3.0", "components": {"tui": {"componentVersion": "9.0.0"},
		"sidecar": {"componentVersion": %q, "baseUrl": %q, "platforms": %s}}}`

	base, platforms := pinned("0.6.0")
	s.Must(fromLock(schema1, "0.6.0", base+"/", platforms)...)
	testkit.Equal(t, "the version", gaia.Serving(), "0.6.0")
	gaia.WantRefused(fromLock(schema1, "0.7.0", base, `{"plan9-mips": {}}`), "has builds for plan9-mips")
	gaia.WantRefused(fromLock(schema3, "0.7.0", base, `{"`+harness.HubPlatform+`": {"sha256": "pending-release"}}`), "placeholder")
	gaia.WantRefused(fromLock(schema3, "0.7.0", base, strings.Replace(platforms, `"gaia-agent`, `"../gaia-agent`, 1)), "refused")
	gaia.WantRefused(fromLock(schema1, "0.7.0", base, strings.Replace(platforms, `"gaia-agent`, `"email-agent`, 1)), `pins the agent "email", not gaia`)
	fromLock(schema3, "0.6.0", base, platforms)
	gaia.WantRefused([]string{"hub", "install", "email", "--lock", "binaries.lock.json"}, `pins the agent "gaia", not email`)
	gaia.WantRefused(fromLock(`{"lockfileVersion": 3}`), "agentVersion")
	gaia.WantRefused([]string{"hub", "install", "gaia", "--lock", "missing.json"}, "missing.json")
	s.Fails(2, []string{"hub", "install", "gaia", "--lock", "x", "--version", "1.0.0"})

	base, platforms = pinned("0.7.0")
	s.Setenv("ASSETS_BASE_URL=" + base)
	s.Must(fromLock(schema3, "0.7.0", h.Server.URL+"/elsewhere", platforms)...)
	testkit.Equal(t, "the version", gaia.Serving(), "0.7.0")
}

func TestHubTellsAnAgentWithNoSpecFromAnUnknownOne(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Hub().Publish("weather", "1.0.0", agentscript.Behaviour{})
	s.Fails(1, []string{"hub", "install", "weather"}, "published, but cannot be run", "GAIA_DAEMON_EXTRA_SPECS")
	s.Agent("weather").BeginInstall("").Want(404)
	s.Fails(1, []string{"hub", "install", "wether"}, `there is no agent "wether"`)
	testkit.Equal(t, "files", s.AgentFiles(), "")
}

func TestHubFindsTheFlagshipThatALauncherInstalled(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	h, gaia := s.Hub(), s.Agent("gaia")
	program := filepath.Join(s.Paths.Root, "bin", harness.ExeName("gaia-agent"))
	s.Install(harness.Standin(t, "agent"), program)
	record := func(text string) {
		testkit.WriteFile(t, filepath.Join(filepath.Dir(program), "gaia-agent.install.json"), "\ufeff"+text)
	}
	s.Start()
	gaia.TryEnsure("").Want(502, "not installed")
	record(`{"version": "0.3.2"}`)
	gaia.TryEnsure("").Want(502, "damaged", "gaia-agent.install.json")
	record(`{"version": "0.3.2", "sha256": "` + strings.Repeat("1", 64) + `"}`)
	gaia.TryEnsure("").Want(502, "has changed")
	digest, _ := download.Digest(program)
	record(`{"version": "0.3.2", "sha256": "` + digest + `"}`)
	gaia.Ensure()
	testkit.Equal(t, "what runs", gaia.Self().Args[0], program)
	testkit.Equal(t, "the listed version", *gaia.Listed().InstalledVersion, "0.3.2")
	gaia.WantRefused([]string{"hub", "uninstall", "gaia"}, program)

	h.Publish("gaia", "2.0.0", agentscript.Behaviour{APIVersion: "3.0"})
	s.Fails(1, installGAIA, "went back", "apiVersion")
	testkit.Equal(t, "what runs", gaia.Self().Args[0], program)
	h.Publish("gaia", "2.1.0", agentscript.Behaviour{})
	s.Must(installGAIA...)
	testkit.Equal(t, "what runs", gaia.Self().Args[0], gaia.Executable)
}

func TestHubUnpacksArchivesSafely(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	h, email := s.Hub(), s.Agent("email")
	offer := func(version, name string, archive []byte) []string {
		h.List("email", version, `, "language": "cpp"`, h.File("email", version, name, archive))
		return []string{"hub", "install", "email"}
	}
	s.Fails(0, offer("1.0.0", "email.zip", testkit.Zip(t, testkit.Member{Name: "bin/one", Content: "1"}, testkit.Member{Name: "only-in-one"},
		testkit.Member{Name: "config.json", Content: "default"}, testkit.Member{Name: ".installed", Content: `{"artifact_kind": "binary"}`})), "does not run")
	harness.JSONFile(t, email.File(".installed")).WantFields("artifact_kind", `"cpp"`, "executable", `""`)
	email.TryEnsure("").Want(502, "cpp package")
	testkit.WriteFile(t, email.File("config.json"), "mine")
	testkit.WriteFile(t, email.File("notes.txt"), "mine")

	email.WantRefused(offer("2.0.0", "email.zip", testkit.Zip(t, testkit.Member{Name: "../../../../escaped"})), "outside the folder")
	email.WantRefused(offer("2.0.0", "email.tar", testkit.Tar(t, testkit.Member{Name: "link", Content: "bin", Mode: fs.ModeSymlink})), "links are not allowed")
	s.Must(offer("2.0.0", "email.tar.gz", testkit.TarGz(t, testkit.Member{Name: "bin/two"}, testkit.Member{Name: "config.json", Content: "default"}))...)
	present := func() string {
		return fmt.Sprint(testkit.Exists(email.File("bin", "one")), testkit.Exists(email.File("only-in-one")), testkit.Exists(email.File("bin", "two")),
			" ", testkit.ReadFile(t, email.File("config.json")), " ", testkit.ReadFile(t, email.File("notes.txt")))
	}
	testkit.Equal(t, "after the upgrade", present(), "false false true mine mine")
	s.Must("hub", "rollback", "email")
	testkit.Equal(t, "after the rollback", present(), "true true false mine mine")
}

func TestHubInstallsWheels(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, tool := range []string{"pip", "uv"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			s := harness.NewScratch(t)
			h, python, tools := s.Hub(), s.HomeVenv(), filepath.Join(s.Dir, "tools")
			s.Setenv("PATH="+tools, "PIP_NO_INDEX=1", "UV_OFFLINE=1")
			s.Fails(1, h.OfferWheel("1.0.0"), "neither uv nor a Python with pip", "GAIA_PYTHON")
			testkit.Equal(t, "what a refusal left", s.AgentFiles(), "")
			if tool == "uv" {
				s.Install(harness.NeedTool(t, "uv", "install uv to test wheels with it"), filepath.Join(tools, harness.ExeName("uv")))
			} else { // pip runs from the wheel that Python ships, which is far quicker than installing it
				bundled := python.Must("-c", "import ensurepip, glob, sysconfig; "+
					"print(glob.glob((sysconfig.get_config_var('WHEEL_PKG_DIR') or ensurepip.__path__[0] + '/_bundled') + '/pip-*.whl')[0])")
				testkit.WriteFile(t, filepath.Join(python.Site, "pip.pth"), bundled)
			}

			s.Must(h.OfferWheel("1.0.0")...)
			harness.JSONFile(t, s.Agent("email").File(".installed")).WantFields("artifact_kind", `"wheel"`, "executable", `""`)
			testkit.Equal(t, "the import", python.Must("-c", "import mailer"), "1.0.0")
			if tool == "pip" {
				return // it takes seconds, and the rest does not depend on the tool
			}
			s.Must(h.OfferWheel("1.1.0")...)
			testkit.Equal(t, "the import", python.Must("-c", "import mailer"), "1.1.0")
			h.List("email", "1.2.0", "", h.File("email", "1.2.0", "mailer-1.2.0-py3-none-any.whl", []byte("no zip")))
			s.Agent("email").WantRefused([]string{"hub", "install", "email"}, "failed (exit status", "mailer")
			s.Must("hub", "rollback", "email")
			testkit.Equal(t, "the import", python.Must("-c", "import mailer"), "1.0.0")
			s.Must("hub", "uninstall", "email")
			testkit.Equal(t, "it is on Python's path", testkit.Exists(filepath.Join(python.Site, "gaia-hub-agents.pth")), false)
		})
	}
}

func TestHubStopsAWheelInstallThatHangs(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	harness.OnlyOn(t, "the tool that hangs is a shell script", "linux", "darwin")
	s := harness.NewScratch(t)
	h := s.Hub()
	script := testkit.WriteFile(t, filepath.Join(s.Dir, "script"), "#!/bin/sh\necho \"Waiting to acquire lock for $UV_LOCK_TIMEOUT s\"\nsleep 600 &\nwait\n")
	s.Install(script, filepath.Join(s.Dir, "tools", "uv"))
	s.Setenv("PATH="+filepath.Join(s.Dir, "tools")+":"+os.Getenv("PATH"), "GAIA_PYTHON=none", "GAIA_HUB_PIP_TIMEOUT=4")
	s.Fails(1, h.OfferWheel("1.0.0"), "waiting for another install to finish", "GAIA_HUB_PIP_TIMEOUT", "lock for 2 s")
	testkit.Equal(t, "what is left", s.AgentFiles(), "")
	testkit.Equal(t, "processes", len(s.Processes()), 1)
}
