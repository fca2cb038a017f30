package lemonade

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

func TestLemonadeInstallResumesAfterAKill(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	mirror := s.Mirror(harness.ReleaseArchive(t, strings.Repeat("program ", 1000)))
	install := mirror.With("lemonade", "install")
	mirror.Stall.Store(true)
	first := s.Begin(s.Command(install...))
	testkit.Eventually(t, "half has come", func() bool { return strings.Contains(first.Stderr.String(), "] 50%") })
	mirror.Stall.Store(false)
	second := s.Begin(s.Command(install...))
	testkit.Eventually(t, "the second waits", func() bool { return strings.Contains(second.Stderr.String(), "Waiting for another") })
	testkit.Equal(t, "installed meanwhile", s.LemonadeVersions(), "")
	s.Kill(first.Process.PID)

	got := second.Wait()
	testkit.Contains(t, got.Stdout, "Installed Lemonade "+harness.MirrorVersion)
	testkit.Contains(t, got.Stderr, "Downloading Lemonade Server v"+harness.MirrorVersion, "] 100%")
	resumed := mirror.Seen()[1]
	testkit.Equal(t, "the range", resumed.Header.Get("Range"), fmt.Sprintf("bytes=%d-", len(mirror.Archive)/2+1))
	testkit.Equal(t, "the user agent", resumed.UserAgent(), "GAIA/1.0")
	testkit.Contains(t, resumed.URL.Path, "/v2026.41.0/lemonade-embeddable-2026.41.0-")
	testkit.Equal(t, "the download is left", testkit.Exists(filepath.Join(s.Paths.Lemonade, "downloads")), false)

	defaults := testkit.WriteFile(t, filepath.Join(s.Paths.Lemonade, "dist", harness.MirrorVersion, "resources", "defaults.json"), "damaged")
	testkit.Contains(t, s.Must(install...), "already installed")
	testkit.Equal(t, "requests", len(mirror.Seen()), 2)
	s.Must(append(install, "--force")...)
	testkit.Equal(t, "after --force", testkit.ReadFile(t, defaults), "{}")

	testkit.Contains(t, s.Must("lemonade", "uninstall"), "Removed")
	testkit.Equal(t, "the folder is left", testkit.Exists(s.Paths.Lemonade), false)
	testkit.Contains(t, s.Must("lemonade", "uninstall"), "not installed")
}

func TestLemonadeInstallRefusesABadArchiveAndKeepsWhatIsThere(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	good := s.Mirror(harness.ReleaseArchive(t, "good"))
	s.Fails(1, []string{"lemonade", "install"}, "SHA-256 is", "should be", "v2026.44.1")
	s.Fails(1, []string{"lemonade", "install", "--version", "2026.45.3"}, "--sha256")
	s.Fails(2, []string{"lemonade", "install", "--version", "../1"}, "not a version")
	s.Fails(2, []string{"lemonade", "install", "--version", "2026.44.1", "--sha256", strings.Repeat("0", 64)}, "is known to be")
	testkit.Equal(t, "installed", s.LemonadeVersions(), "")
	s.Must(good.With("lemonade", "install")...)

	for want, archive := range map[string][]byte{
		"leads outside":          harness.ReleaseArchive(t, "bad", testkit.Member{Name: "../../escaped"}),
		"lemonade-embeddable/up": harness.ReleaseArchive(t, "bad", testkit.Member{Name: "lemonade-embeddable/up", Content: "../..", Mode: fs.ModeSymlink}),
		"only files and folders": harness.ReleaseArchive(t, "bad", testkit.Member{Name: "disk", Mode: fs.ModeDevice}),
		"holds no lemond":        testkit.TarGz(t, testkit.Member{Name: "README"}),
	} {
		s.Fails(1, s.Mirror(archive).With("lemonade", "install", "--force"), want)
	}
	s.Fails(1, good.With("lemonade", "install", "--force"), "SHA-256 is") // the last mirror still serves
	testkit.Equal(t, "the server", testkit.ReadFile(t, filepath.Join(s.Paths.Lemonade, "dist", harness.MirrorVersion, harness.ExeName("lemond"))), "good")
	testkit.Equal(t, "escaped", testkit.Exists(filepath.Join(s.Paths.Lemonade, "escaped")), false)
}

func TestLemonadeInstallFromAFileOrThroughAProxy(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	mirror := s.Mirror(harness.ReleaseArchive(t, "program"))
	file := testkit.WriteFile(t, filepath.Join(s.Dir, "carried over"), string(mirror.Archive))
	s.Fails(1, []string{"lemonade", "install", "--from", file}, "SHA-256 is", "--version and --sha256")
	s.Fails(1, []string{"lemonade", "install", "--from", s.Dir}, "not a regular file")
	s.Must(mirror.With("lemonade", "install", "--from", file)...)
	testkit.Equal(t, "installed", s.LemonadeVersions(), harness.MirrorVersion)
	testkit.Equal(t, "requests", len(mirror.Seen()), 0)
	testkit.Equal(t, "the archive stays", testkit.Exists(file), true)

	s.Setenv("HTTP_PROXY="+mirror.URL, "GAIA_LEMONADE_RELEASE_URL=http://releases.invalid/")
	s.Must(mirror.With("lemonade", "install", "--force")...)
	testkit.Equal(t, "the host asked of the proxy", mirror.Seen()[0].Host, "releases.invalid")
}
