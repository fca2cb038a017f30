package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/download"
	"gaiad/internal/testkit"
)

func TestHubInstallsFromALockFileOfEitherSchema(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	h, gaia := s.hub(), s.agent("gaia")
	pinned := func(version string) (base, platforms string) {
		file := h.file("assets", version, "build", agentBinary(t, agentscript.Behaviour{AgentVersion: version}))
		return h.server.URL + "/agents/assets/" + version,
			fmt.Sprintf(`{%q: {"filename": "build", "executable": %q, "sha256": %q}}`, hubPlatform, exeName("gaia-agent"), strings.ToUpper(file.SHA256))
	}
	fromLock := func(format string, args ...any) []string {
		testkit.WriteFile(t, filepath.Join(s.dir, "binaries.lock.json"), "\ufeff"+fmt.Sprintf(format, args...))
		return []string{"hub", "install", "gaia", "--lock", "binaries.lock.json"}
	}
	const schema1 = `{"schemaVersion": "1.0", "agentVersion": %q, "baseUrl": %q, "binaries": %s}`
	const schema3 = `{"schemaVersion": "3.0", "components": {"tui": {"componentVersion": "9.0.0"},
		"sidecar": {"componentVersion": %q, "baseUrl": %q, "platforms": %s}}}`

	base, platforms := pinned("0.6.0")
	s.must(fromLock(schema1, "0.6.0", base+"/", platforms)...)
	testkit.Equal(t, "the version", gaia.serving(), "0.6.0")
	gaia.wantRefused(fromLock(schema1, "0.7.0", base, `{"plan9-mips": {}}`), "has builds for plan9-mips")
	gaia.wantRefused(fromLock(schema3, "0.7.0", base, `{"`+hubPlatform+`": {"sha256": "pending-release"}}`), "placeholder")
	gaia.wantRefused(fromLock(schema3, "0.7.0", base, strings.Replace(platforms, `"gaia-agent`, `"../gaia-agent`, 1)), "refused")
	gaia.wantRefused(fromLock(schema1, "0.7.0", base, strings.Replace(platforms, `"gaia-agent`, `"email-agent`, 1)), `pins the agent "email", not gaia`)
	fromLock(schema3, "0.6.0", base, platforms)
	gaia.wantRefused([]string{"hub", "install", "email", "--lock", "binaries.lock.json"}, `pins the agent "gaia", not email`)
	gaia.wantRefused(fromLock(`{"lockfileVersion": 3}`), "agentVersion")
	gaia.wantRefused([]string{"hub", "install", "gaia", "--lock", "missing.json"}, "missing.json")
	s.fails(2, []string{"hub", "install", "gaia", "--lock", "x", "--version", "1.0.0"})

	base, platforms = pinned("0.7.0")
	s.setenv("ASSETS_BASE_URL=" + base)
	s.must(fromLock(schema3, "0.7.0", h.server.URL+"/elsewhere", platforms)...)
	testkit.Equal(t, "the version", gaia.serving(), "0.7.0")
}

func TestHubTellsAnAgentWithNoSpecFromAnUnknownOne(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.hub().publish("weather", "1.0.0", agentscript.Behaviour{})
	s.fails(1, []string{"hub", "install", "weather"}, "published, but cannot be run", "GAIA_DAEMON_EXTRA_SPECS")
	s.agent("weather").beginInstall("").want(404)
	s.fails(1, []string{"hub", "install", "wether"}, `there is no agent "wether"`)
	testkit.Equal(t, "files", s.agentFiles(), "")
}

func TestHubFindsTheFlagshipThatALauncherInstalled(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	h, gaia := s.hub(), s.agent("gaia")
	program := filepath.Join(s.paths.Root, "bin", exeName("gaia-agent"))
	s.install(standin(t, "agent"), program)
	record := func(text string) {
		testkit.WriteFile(t, filepath.Join(filepath.Dir(program), "gaia-agent.install.json"), "\ufeff"+text)
	}
	s.start()
	gaia.tryEnsure("").want(502, "not installed")
	record(`{"version": "0.3.2"}`)
	gaia.tryEnsure("").want(502, "damaged", "gaia-agent.install.json")
	record(`{"version": "0.3.2", "sha256": "` + strings.Repeat("1", 64) + `"}`)
	gaia.tryEnsure("").want(502, "has changed")
	digest, _ := download.Digest(program)
	record(`{"version": "0.3.2", "sha256": "` + digest + `"}`)
	gaia.ensure()
	testkit.Equal(t, "what runs", gaia.self().Args[0], program)
	testkit.Equal(t, "the listed version", *gaia.listed().InstalledVersion, "0.3.2")
	gaia.wantRefused([]string{"hub", "uninstall", "gaia"}, program)

	h.publish("gaia", "2.0.0", agentscript.Behaviour{APIVersion: "3.0"})
	s.fails(1, installGAIA, "went back", "apiVersion")
	testkit.Equal(t, "what runs", gaia.self().Args[0], program)
	h.publish("gaia", "2.1.0", agentscript.Behaviour{})
	s.must(installGAIA...)
	testkit.Equal(t, "what runs", gaia.self().Args[0], gaia.executable)
}

func TestHubUnpacksArchivesSafely(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	h, email := s.hub(), s.agent("email")
	offer := func(version, name string, archive []byte) []string {
		h.list("email", version, `, "language": "cpp"`, h.file("email", version, name, archive))
		return []string{"hub", "install", "email"}
	}
	s.fails(0, offer("1.0.0", "email.zip", testkit.Zip(t, testkit.Member{Name: "bin/one", Content: "1"}, testkit.Member{Name: "only-in-one"},
		testkit.Member{Name: "config.json", Content: "default"}, testkit.Member{Name: ".installed", Content: `{"artifact_kind": "binary"}`})), "does not run")
	jsonFile(t, email.file(".installed")).wantFields("artifact_kind", `"cpp"`, "executable", `""`)
	email.tryEnsure("").want(502, "cpp package")
	testkit.WriteFile(t, email.file("config.json"), "mine")
	testkit.WriteFile(t, email.file("notes.txt"), "mine")

	email.wantRefused(offer("2.0.0", "email.zip", testkit.Zip(t, testkit.Member{Name: "../../../../escaped"})), "outside the folder")
	email.wantRefused(offer("2.0.0", "email.tar", testkit.Tar(t, testkit.Member{Name: "link", Content: "bin", Mode: fs.ModeSymlink})), "links are not allowed")
	s.must(offer("2.0.0", "email.tar.gz", testkit.TarGz(t, testkit.Member{Name: "bin/two"}, testkit.Member{Name: "config.json", Content: "default"}))...)
	present := func() string {
		return fmt.Sprint(testkit.Exists(email.file("bin", "one")), testkit.Exists(email.file("only-in-one")), testkit.Exists(email.file("bin", "two")),
			" ", testkit.ReadFile(t, email.file("config.json")), " ", testkit.ReadFile(t, email.file("notes.txt")))
	}
	testkit.Equal(t, "after the upgrade", present(), "false false true mine mine")
	s.must("hub", "rollback", "email")
	testkit.Equal(t, "after the rollback", present(), "true true false mine mine")
}

// offerWheel publishes a real wheel whose module knows its version.
func (h *agentHub) offerWheel(version string) []string {
	info := "mailer-" + version + ".dist-info/"
	h.list("email", version, "", h.file("email", version, "mailer-"+version+"-py3-none-any.whl", testkit.Zip(h.s.t,
		testkit.Member{Name: "mailer.py", Content: "print('" + version + "', end='')", Mode: 0o644},
		testkit.Member{Name: info + "METADATA", Content: "Metadata-Version: 2.1\nName: mailer\nVersion: " + version + "\n", Mode: 0o644},
		testkit.Member{Name: info + "WHEEL", Content: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", Mode: 0o644},
		testkit.Member{Name: info + "RECORD", Content: "mailer.py,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n", Mode: 0o644})))
	return []string{"hub", "install", "email"}
}

func TestHubInstallsWheels(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"pip", "uv"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			s := newScratch(t)
			h, python, tools := s.hub(), s.homeVenv(), filepath.Join(s.dir, "tools")
			s.setenv("PATH="+tools, "PIP_NO_INDEX=1", "UV_OFFLINE=1")
			s.fails(1, h.offerWheel("1.0.0"), "neither uv nor a Python with pip", "GAIA_PYTHON")
			testkit.Equal(t, "what a refusal left", s.agentFiles(), "")
			if tool == "uv" {
				s.install(needTool(t, "uv", "install uv to test wheels with it"), filepath.Join(tools, exeName("uv")))
			} else { // pip runs from the wheel that Python ships, which is far quicker than installing it
				bundled := python.must("-c", "import ensurepip, glob, sysconfig; "+
					"print(glob.glob((sysconfig.get_config_var('WHEEL_PKG_DIR') or ensurepip.__path__[0] + '/_bundled') + '/pip-*.whl')[0])")
				testkit.WriteFile(t, filepath.Join(python.site, "pip.pth"), bundled)
			}

			s.must(h.offerWheel("1.0.0")...)
			jsonFile(t, s.agent("email").file(".installed")).wantFields("artifact_kind", `"wheel"`, "executable", `""`)
			testkit.Equal(t, "the import", python.must("-c", "import mailer"), "1.0.0")
			if tool == "pip" {
				return // it takes seconds, and the rest does not depend on the tool
			}
			s.must(h.offerWheel("1.1.0")...)
			testkit.Equal(t, "the import", python.must("-c", "import mailer"), "1.1.0")
			h.list("email", "1.2.0", "", h.file("email", "1.2.0", "mailer-1.2.0-py3-none-any.whl", []byte("no zip")))
			s.agent("email").wantRefused([]string{"hub", "install", "email"}, "failed (exit status", "mailer")
			s.must("hub", "rollback", "email")
			testkit.Equal(t, "the import", python.must("-c", "import mailer"), "1.0.0")
			s.must("hub", "uninstall", "email")
			testkit.Equal(t, "it is on Python's path", testkit.Exists(filepath.Join(python.site, "gaia-hub-agents.pth")), false)
		})
	}
}

func TestHubStopsAWheelInstallThatHangs(t *testing.T) {
	t.Parallel()
	onlyOn(t, "the tool that hangs is a shell script", "linux", "darwin")
	s := newScratch(t)
	h := s.hub()
	script := testkit.WriteFile(t, filepath.Join(s.dir, "script"), "#!/bin/sh\necho \"Waiting to acquire lock for $UV_LOCK_TIMEOUT s\"\nsleep 600 &\nwait\n")
	s.install(script, filepath.Join(s.dir, "tools", "uv"))
	s.setenv("PATH="+filepath.Join(s.dir, "tools")+":"+os.Getenv("PATH"), "GAIA_PYTHON=none", "GAIA_HUB_PIP_TIMEOUT=4")
	s.fails(1, h.offerWheel("1.0.0"), "waiting for another install to finish", "GAIA_HUB_PIP_TIMEOUT", "lock for 2 s")
	testkit.Equal(t, "what is left", s.agentFiles(), "")
	testkit.Equal(t, "processes", len(s.processes()), 1)
}
