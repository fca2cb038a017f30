package lemonade

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// installGAIA writes a release whose pin is the mirror's archive, or that has no digests if mirror is nil.
func installGAIA(s *harness.Scratch, release, lemonade string, mirror *harness.ReleaseMirror) {
	digest := ""
	if mirror != nil {
		digest = fmt.Sprintf("%x", sha256.Sum256(mirror.Archive))
	}
	testkit.WriteGAIA(s.T, filepath.Join(s.Paths.Root, "venv", "lib", "python3.12", "site-packages"), release, lemonade, digest)
}

func workingMirror(s *harness.Scratch) *harness.ReleaseMirror {
	return s.Mirror(harness.ReleaseArchive(s.T, testkit.ReadFile(s.T, harness.Standin(s.T, "lemond"))))
}

func awaitVersions(s *harness.Scratch, what string, reached func(client.EmbeddedStatus) bool) {
	s.T.Helper()
	testkit.Eventually(s.T, what, func() bool { return reached(s.LemonadeStatus().Embedded) })
}

func TestLemonadeVersion(t *testing.T) {
	t.Parallel()
	wantServing := func(s *harness.Scratch, version string) {
		s.T.Helper()
		s.EnsureLemonade().Want(200).WantFields("version", `"`+version+`"`)
	}
	claim := func(name string, test func(*testing.T, *harness.Scratch)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, harness.NewScratch(t))
		})
	}
	claim("our pin runs rather than the newest, with a GAIA that has no digests", func(t *testing.T, s *harness.Scratch) {
		installGAIA(s, "0.23.0", "11.5.0", nil)
		for _, version := range []string{"11.5.0", harness.PinnedLemonade, "2026.45.3"} {
			s.InstallLemonade(version)
		}
		testkit.Equal(t, "gaia_version", s.Start().GAIAVersion, "0.23.0")
		harness.JSONFile(t, s.Paths.InHost("instance.json")).WantFields("version_file", "")
		wantServing(s, harness.PinnedLemonade)
	})
	claim("a missing pin is downloaded before the old version starts", func(t *testing.T, s *harness.Scratch) {
		installGAIA(s, "0.26.0", "2026.45.3", workingMirror(s))
		s.InstallLemonade(harness.PinnedLemonade)
		s.Start()
		wantServing(s, "2026.45.3")
		testkit.Equal(t, "starts", strings.Count(s.AwaitLog("lemonade.started"), "lemonade.started"), 1)
	})
	claim("an upgrade of GAIA is noticed, and the swap waits for an answer", func(t *testing.T, s *harness.Scratch) {
		testkit.Slow(t)
		mirror, server := workingMirror(s), s.InstallLemonade(harness.PinnedLemonade)
		s.Start()
		wantServing(s, harness.PinnedLemonade)
		server.BeginAnswer()
		installGAIA(s, "0.27.0", "2026.45.3", mirror)
		awaitVersions(s, "it is downloaded", func(own client.EmbeddedStatus) bool { return own.NewerVersion == "2026.45.3" })
		wantServing(s, harness.PinnedLemonade)
		server.LetGo()
		awaitVersions(s, "it serves", func(own client.EmbeddedStatus) bool { return own.Version == "2026.45.3" })
		testkit.Eventually(t, "instance.json follows", func() bool { return s.Record().GAIAVersion == "0.27.0" })
	})
	claim("a failed download leaves the old one serving", func(t *testing.T, s *harness.Scratch) {
		s.Mirror([]byte("not the release"))
		s.InstallLemonade("2026.40.0")
		s.Start()
		wantServing(s, "2026.40.0")
		testkit.Contains(t, s.Must("lemonade", "status"), "2026.40.0 serves", "2026.44.1, which gaiad pins, could not be installed", "SHA-256")
		s.WantNote(s.Doctor(), "lemonade", "could not be installed")
		installGAIA(s, "0.25.4", harness.PinnedLemonade, nil)
		s.WantProblem("lemonade", "GAIA 0.25.4 refuses a Lemonade older than 2026.44.1")
	})
	claim("a wanted version that does not start leaves the old one serving", func(t *testing.T, s *harness.Scratch) {
		installGAIA(s, "0.26.0", "2026.45.3", s.Mirror(harness.ReleaseArchive(t, "no program")))
		s.InstallLemonade(harness.PinnedLemonade)
		s.Start()
		wantServing(s, harness.PinnedLemonade)
		s.EnsureLemonade().WantFields("started", "false")
		testkit.Contains(t, s.Must("lemonade", "status"), "2026.45.3, which the installed GAIA pins, did not start")
	})
	claim("the old one is not started during GAIA's init", func(t *testing.T, s *harness.Scratch) {
		mirror := s.Mirror(nil)
		s.InstallLemonade("2026.40.0")
		gaia := filepath.Join(s.Dir, harness.ExeName("gaia"))
		s.Install(harness.Standin(t, "agent"), gaia)
		initialising := s.Begin(s.CommandOf(gaia, "init", "--linger"))
		s.Start()
		s.EnsureLemonade().Want(503, "`gaia init`")
		testkit.Equal(t, "downloads beside GAIA's", len(mirror.Seen()), 0)
		s.Kill(initialising.Process.PID)
		wantServing(s, "2026.40.0")
	})
	claim("an explicit version stays the user's choice", func(_ *testing.T, s *harness.Scratch) {
		mirror := workingMirror(s)
		s.InstallLemonade(harness.PinnedLemonade)
		installGAIA(s, "0.25.4", harness.PinnedLemonade, mirror)
		s.Must(mirror.With("lemonade", "install")...)
		s.Must("init", "--minimal")
		wantServing(s, harness.MirrorVersion)
		s.Apply(s.WantProblem("lemonade", "lemonade_version names "+harness.MirrorVersion))
		awaitVersions(s, "the pin serves", func(own client.EmbeddedStatus) bool { return own.Version == harness.PinnedLemonade })
	})
	claim("init replaces a running older version before it tests", func(_ *testing.T, s *harness.Scratch) {
		mirror := workingMirror(s)
		s.InstallLemonade(harness.PinnedLemonade)
		s.Must("lemonade", "start")
		s.Must(mirror.With("init", "--minimal")...)
		s.EnsureLemonade().WantFields("version", `"`+harness.MirrorVersion+`"`, "started", "false")
	})
}

func TestTheMachinesLemonadeServesAnEmptyHome(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	address := s.ExternalLemonade("").Endpoint().BaseURL
	s.Setenv("GAIA_SYSTEM_LEMONADE_URL=" + address)
	testkit.Contains(t, s.WantHealthy().StateOf("lemonade"), "external, at "+address)
	testkit.Equal(t, "the answer", s.Must("ask", "hello"), harness.ModelAnswer)
	s.Must("schedule", "add", "--name", "tea", "--cron", "0 9 * * *", "--prompt", "hello")
	testkit.Contains(t, s.Must("schedule", "run", "tea"), "Hello from model A.")
	s.Call("GET", "/daemon/v1/lemonade/target", "").Want(200).WantFields("mode", `"gaia"`) // as GAIA's apps work it out
	testkit.Equal(t, "Lemonade's folder exists", testkit.Exists(s.Paths.Lemonade), false)
}

func TestDoctorNamesAServerThatGAIAForgot(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	address := s.ExternalLemonade("").Endpoint().BaseURL
	s.Must("init", "--minimal", "--lemonade-url", address)
	s.InstallAgent("gaia")
	testkit.WriteFile(t, s.Paths.Config, `{"profile": "chat", "default_device": "gpu", "default_model": null}`)
	s.Cure(s.WantProblem("lemonade", address, "`gaia config set` rewrites").Only(0))
	harness.JSONFile(t, s.Paths.InHost("gaiad-external-server.json")).WantFields("format", "1", "base_url", `"`+address+`"`)

	s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{})
	s.Must("config", "set", "lemonade_mode", "gaia")
	testkit.Check(t, os.Remove(s.Paths.Config))
	s.WantHealthy()
}

func TestDoctorSaysWhichGAIAIsSupported(t *testing.T) {
	s, _ := harness.NewPatient(t)
	s.Setenv("GAIA_PYTHON=")
	installGAIA(s, "0.23.0", "11.5.0", nil)
	testkit.Contains(t, s.WantHealthy().StateOf("gaia"), "ok: 0.23.0", "supports 0.23.0 to 0.27", "has been run with 0.23")
	installGAIA(s, "0.28.0", harness.PinnedLemonade, nil)
	s.WantNote(s.WantHealthy(), "gaia", "GAIA 0.28.0 is installed")
}

func TestDevModeRunsFromAnEditableCheckout(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	checkout, other := filepath.Join(s.Dir, "checkout"), filepath.Join(s.Dir, "other")
	testkit.WriteGAIA(t, filepath.Join(checkout, "src"), "0.23.0", "11.5.0", "")
	testkit.WriteFile(t, filepath.Join(s.Paths.Root, "venv", "lib", "python3.12", "site-packages", "amd_gaia.pth"), filepath.Join(checkout, "src"))
	s.Start()
	source := func(root string) string { return filepath.Join(root, "hub", "agents", "email", "python") }
	_, err := s.Client().EnsureAgent(t.Context(), "email", client.EnsureRequest{Mode: "dev", DevSourceDir: source(other)})
	testkit.ErrorContains(t, err, "runs from "+source(checkout), "Python environment", "rooted at "+other+".")
}

func TestServiceLeavesOutTheServerVariable(t *testing.T) {
	t.Parallel()
	s := harness.NewServiceScratch(t)
	address := s.ExternalLemonade("").Endpoint().BaseURL
	s.Setenv("LEMONADE_BASE_URL=" + address)
	s.Fails(0, []string{"service", "install"}, "does not get LEMONADE_BASE_URL", "gaiad init --lemonade-url")
	testkit.Equal(t, "the service's", s.ServiceStatus().Environment["LEMONADE_BASE_URL"], "")
	s.WantNote(s.Doctor(), "service", "shuts it down", "gaiad init --lemonade-url")
	s.Fails(1, []string{"ask", "hello"}, "gaiad init --lemonade-url")
}
