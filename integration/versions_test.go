package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// pinnedLemonade is the version that gaiad wants in a home with no GAIA.
const pinnedLemonade = "2026.44.1"

// installGAIA writes a release whose pin is the mirror's archive, or that has no digests if mirror is nil.
func (s *scratch) installGAIA(release, lemonade string, mirror *releaseMirror) {
	digest := ""
	if mirror != nil {
		digest = fmt.Sprintf("%x", sha256.Sum256(mirror.archive))
	}
	testkit.WriteGAIA(s.t, filepath.Join(s.paths.Root, "venv", "lib", "python3.12", "site-packages"), release, lemonade, digest)
}

func (s *scratch) workingMirror() *releaseMirror {
	return s.mirror(releaseArchive(s.t, testkit.ReadFile(s.t, standin(s.t, "lemond"))))
}

func (s *scratch) awaitVersions(what string, reached func(client.EmbeddedStatus) bool) {
	s.t.Helper()
	testkit.Eventually(s.t, what, func() bool { return reached(s.lemonadeStatus().Embedded) })
}

func TestLemonadeVersion(t *testing.T) {
	t.Parallel()
	wantServing := func(s *scratch, version string) {
		s.t.Helper()
		s.ensureLemonade().want(200).wantFields("version", `"`+version+`"`)
	}
	claim := func(name string, test func(*testing.T, *scratch)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newScratch(t))
		})
	}
	claim("our pin runs rather than the newest, with a GAIA that has no digests", func(t *testing.T, s *scratch) {
		s.installGAIA("0.23.0", "11.5.0", nil)
		for _, version := range []string{"11.5.0", pinnedLemonade, "2026.45.3"} {
			s.installLemonade(version)
		}
		testkit.Equal(t, "gaia_version", s.start().GAIAVersion, "0.23.0")
		jsonFile(t, s.paths.InHost("instance.json")).wantFields("version_file", "")
		wantServing(s, pinnedLemonade)
	})
	claim("a missing pin is downloaded before the old version starts", func(t *testing.T, s *scratch) {
		s.installGAIA("0.26.0", "2026.45.3", s.workingMirror())
		s.installLemonade(pinnedLemonade)
		s.start()
		wantServing(s, "2026.45.3")
		testkit.Equal(t, "starts", strings.Count(s.log(), "lemonade.started"), 1)
	})
	claim("an upgrade of GAIA is noticed, and the swap waits for an answer", func(t *testing.T, s *scratch) {
		mirror, server := s.workingMirror(), s.installLemonade(pinnedLemonade)
		s.start()
		wantServing(s, pinnedLemonade)
		server.beginAnswer()
		s.installGAIA("0.27.0", "2026.45.3", mirror)
		s.awaitVersions("it is downloaded", func(own client.EmbeddedStatus) bool { return own.NewerVersion == "2026.45.3" })
		wantServing(s, pinnedLemonade)
		server.letGo()
		s.awaitVersions("it serves", func(own client.EmbeddedStatus) bool { return own.Version == "2026.45.3" })
		testkit.Eventually(t, "instance.json follows", func() bool { return s.record().GAIAVersion == "0.27.0" })
	})
	claim("a failed download leaves the old one serving", func(t *testing.T, s *scratch) {
		s.mirror([]byte("not the release"))
		s.installLemonade("2026.40.0")
		s.start()
		wantServing(s, "2026.40.0")
		testkit.Contains(t, s.must("lemonade", "status"), "2026.40.0 serves", "2026.44.1, which gaiad pins, could not be installed", "SHA-256")
		s.wantNote(s.doctor(), "lemonade", "could not be installed")
		s.installGAIA("0.25.4", pinnedLemonade, nil)
		s.wantProblem("lemonade", "GAIA 0.25.4 refuses a Lemonade older than 2026.44.1")
	})
	claim("a wanted version that does not start leaves the old one serving", func(t *testing.T, s *scratch) {
		s.installGAIA("0.26.0", "2026.45.3", s.mirror(releaseArchive(t, "no program")))
		s.installLemonade(pinnedLemonade)
		s.start()
		wantServing(s, pinnedLemonade)
		s.ensureLemonade().wantFields("started", "false")
		testkit.Contains(t, s.must("lemonade", "status"), "2026.45.3, which the installed GAIA pins, did not start")
	})
	claim("the old one is not started during GAIA's init", func(t *testing.T, s *scratch) {
		mirror := s.mirror(nil)
		s.installLemonade("2026.40.0")
		gaia := filepath.Join(s.dir, exeName("gaia"))
		s.install(standin(t, "agent"), gaia)
		initialising := s.begin(s.commandOf(gaia, "init", "--linger"))
		s.start()
		s.ensureLemonade().want(503, "`gaia init`")
		testkit.Equal(t, "downloads beside GAIA's", len(mirror.seen()), 0)
		s.kill(initialising.process.PID)
		wantServing(s, "2026.40.0")
	})
	claim("an explicit version stays the user's choice", func(t *testing.T, s *scratch) {
		mirror := s.workingMirror()
		s.installLemonade(pinnedLemonade)
		s.installGAIA("0.25.4", pinnedLemonade, mirror)
		s.must(mirror.with("lemonade", "install")...)
		s.must("init", "--minimal")
		wantServing(s, mirrorVersion)
		s.apply(s.wantProblem("lemonade", "lemonade_version names "+mirrorVersion))
		s.awaitVersions("the pin serves", func(own client.EmbeddedStatus) bool { return own.Version == pinnedLemonade })
	})
	claim("init replaces a running older version before it tests", func(t *testing.T, s *scratch) {
		mirror := s.workingMirror()
		s.installLemonade(pinnedLemonade)
		s.must("lemonade", "start")
		s.must(mirror.with("init", "--minimal")...)
		s.ensureLemonade().wantFields("version", `"`+mirrorVersion+`"`, "started", "false")
	})
}

func TestTheMachinesLemonadeServesAnEmptyHome(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	address := s.externalLemonade("").endpoint().BaseURL
	s.setenv("GAIA_SYSTEM_LEMONADE_URL=" + address)
	testkit.Contains(t, s.wantHealthy().stateOf("lemonade"), "external, at "+address)
	testkit.Equal(t, "the answer", s.must("ask", "hello"), modelAnswer)
	s.must("schedule", "add", "--name", "tea", "--cron", "0 9 * * *", "--prompt", "hello")
	testkit.Contains(t, s.must("schedule", "run", "tea"), "Hello from model A.")
	s.call("GET", "/daemon/v1/lemonade/target", "").want(200).wantFields("mode", `"gaia"`) // as GAIA's apps work it out
	testkit.Equal(t, "Lemonade's folder exists", testkit.Exists(s.paths.Lemonade), false)
}

func TestDoctorNamesAServerThatGAIAForgot(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	address := s.externalLemonade("").endpoint().BaseURL
	s.must("init", "--minimal", "--lemonade-url", address)
	s.installAgent("gaia")
	testkit.WriteFile(t, s.paths.Config, `{"profile": "chat", "default_device": "gpu", "default_model": null}`)
	s.cure(s.wantProblem("lemonade", address, "`gaia config set` rewrites").only(0))
	jsonFile(t, s.paths.InHost("gaiad-external-server.json")).wantFields("format", "1", "base_url", `"`+address+`"`)

	s.installLemonade(pinnedLemonade).set(script.Behaviour{})
	s.must("config", "set", "lemonade_mode", "gaia")
	testkit.Check(t, os.Remove(s.paths.Config))
	s.wantHealthy()
}

func TestDoctorSaysWhichGAIAIsSupported(t *testing.T) {
	s, _ := newPatient(t)
	s.setenv("GAIA_PYTHON=")
	s.installGAIA("0.23.0", "11.5.0", nil)
	testkit.Contains(t, s.wantHealthy().stateOf("gaia"), "ok: 0.23.0", "supports 0.23.0 to 0.27", "has been run with 0.23")
	s.installGAIA("0.28.0", pinnedLemonade, nil)
	s.wantNote(s.wantHealthy(), "gaia", "GAIA 0.28.0 is installed")
}

func TestDevModeRunsFromAnEditableCheckout(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	checkout, other := filepath.Join(s.dir, "checkout"), filepath.Join(s.dir, "other")
	testkit.WriteGAIA(t, filepath.Join(checkout, "src"), "0.23.0", "11.5.0", "")
	testkit.WriteFile(t, filepath.Join(s.paths.Root, "venv", "lib", "python3.12", "site-packages", "amd_gaia.pth"), filepath.Join(checkout, "src"))
	s.start()
	source := func(root string) string { return filepath.Join(root, "hub", "agents", "email", "python") }
	_, err := s.client().EnsureAgent(t.Context(), "email", client.EnsureRequest{Mode: "dev", DevSourceDir: source(other)})
	testkit.ErrorContains(t, err, "runs from "+source(checkout), "Python environment", "rooted at "+other+".")
}

func TestServiceLeavesOutTheServerVariable(t *testing.T) {
	t.Parallel()
	s := newServiceScratch(t)
	address := s.externalLemonade("").endpoint().BaseURL
	s.setenv("LEMONADE_BASE_URL=" + address)
	s.fails(0, []string{"service", "install"}, "does not get LEMONADE_BASE_URL", "gaiad init --lemonade-url")
	testkit.Equal(t, "the service's", s.serviceStatus().Environment["LEMONADE_BASE_URL"], "")
	s.wantNote(s.doctor(), "service", "shuts it down", "gaiad init --lemonade-url")
	s.fails(1, []string{"ask", "hello"}, "gaiad init --lemonade-url")
}
