package integration

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

// mirrorVersion is a release whose digests gaiad does not know, so that a test can supply its own archive.
const mirrorVersion = "2026.41.0"

// releaseMirror serves one archive under every name, in place of Lemonade's release page.
type releaseMirror struct {
	url     string
	archive []byte
	stall   atomic.Bool // send half, and then nothing

	mu       sync.Mutex
	requests []*http.Request
}

func releaseArchive(t testing.TB, program string, extra ...testkit.Member) []byte {
	members := append([]testkit.Member{
		{Name: "lemonade-embeddable/" + exeName("lemond"), Content: program},
		{Name: "lemonade-embeddable/resources/defaults.json", Content: "{}"},
	}, extra...)
	if runtime.GOOS == "windows" {
		return testkit.Zip(t, members...)
	}
	return testkit.TarGz(t, members...)
}

// mirror points the home at a release server.
func (s *scratch) mirror(archive []byte) *releaseMirror {
	m := &releaseMirror{archive: archive}
	server := httptest.NewServer(m)
	s.t.Cleanup(server.Close)
	m.url = server.URL
	s.setenv("GAIA_LEMONADE_RELEASE_URL=" + m.url)
	return m
}

func (m *releaseMirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	m.requests = append(m.requests, r)
	m.mu.Unlock()
	if !m.stall.Load() {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(m.archive))
		return
	}
	w.Header().Set("Content-Length", fmt.Sprint(len(m.archive)))
	_, _ = w.Write(m.archive[:len(m.archive)/2+1])
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func (m *releaseMirror) seen() []*http.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests
}

// with adds the flags that choose the mirror's release.
func (m *releaseMirror) with(args ...string) []string {
	return append(args, "--version", mirrorVersion, "--sha256", fmt.Sprintf("%x", sha256.Sum256(m.archive)))
}

func (s *scratch) lemonadeVersions() string { return strings.Join(lemonade.Installed(s.paths), " ") }

func TestLemonadeInstallResumesAfterAKill(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	mirror := s.mirror(releaseArchive(t, strings.Repeat("program ", 1000)))
	install := mirror.with("lemonade", "install")
	mirror.stall.Store(true)
	first := s.begin(s.command(install...))
	testkit.Eventually(t, "half has come", func() bool { return strings.Contains(first.stderr.String(), "] 50%") })
	mirror.stall.Store(false)
	second := s.begin(s.command(install...))
	testkit.Eventually(t, "the second waits", func() bool { return strings.Contains(second.stderr.String(), "Waiting for another") })
	testkit.Equal(t, "installed meanwhile", s.lemonadeVersions(), "")
	s.kill(first.process.PID)

	got := second.wait()
	testkit.Contains(t, got.stdout, "Installed Lemonade "+mirrorVersion)
	testkit.Contains(t, got.stderr, "Downloading Lemonade Server v"+mirrorVersion, "] 100%")
	resumed := mirror.seen()[1]
	testkit.Equal(t, "the range", resumed.Header.Get("Range"), fmt.Sprintf("bytes=%d-", len(mirror.archive)/2+1))
	testkit.Equal(t, "the user agent", resumed.UserAgent(), "GAIA/1.0")
	testkit.Contains(t, resumed.URL.Path, "/v2026.41.0/lemonade-embeddable-2026.41.0-")
	testkit.Equal(t, "the download is left", testkit.Exists(filepath.Join(s.paths.Lemonade, "downloads")), false)

	defaults := testkit.WriteFile(t, filepath.Join(s.paths.Lemonade, "dist", mirrorVersion, "resources", "defaults.json"), "damaged")
	testkit.Contains(t, s.must(install...), "already installed")
	testkit.Equal(t, "requests", len(mirror.seen()), 2)
	s.must(append(install, "--force")...)
	testkit.Equal(t, "after --force", testkit.ReadFile(t, defaults), "{}")

	testkit.Contains(t, s.must("lemonade", "uninstall"), "Removed")
	testkit.Equal(t, "the folder is left", testkit.Exists(s.paths.Lemonade), false)
	testkit.Contains(t, s.must("lemonade", "uninstall"), "not installed")
}

func TestLemonadeInstallRefusesABadArchiveAndKeepsWhatIsThere(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	good := s.mirror(releaseArchive(t, "good"))
	s.fails(1, []string{"lemonade", "install"}, "SHA-256 is", "should be", "v2026.44.1")
	s.fails(1, []string{"lemonade", "install", "--version", "2026.45.3"}, "--sha256")
	s.fails(2, []string{"lemonade", "install", "--version", "../1"}, "not a version")
	s.fails(2, []string{"lemonade", "install", "--version", "2026.44.1", "--sha256", strings.Repeat("0", 64)}, "is known to be")
	testkit.Equal(t, "installed", s.lemonadeVersions(), "")
	s.must(good.with("lemonade", "install")...)

	for want, archive := range map[string][]byte{
		"leads outside":          releaseArchive(t, "bad", testkit.Member{Name: "../../escaped"}),
		"lemonade-embeddable/up": releaseArchive(t, "bad", testkit.Member{Name: "lemonade-embeddable/up", Content: "../..", Mode: fs.ModeSymlink}),
		"only files and folders": releaseArchive(t, "bad", testkit.Member{Name: "disk", Mode: fs.ModeDevice}),
		"holds no lemond":        testkit.TarGz(t, testkit.Member{Name: "README"}),
	} {
		s.fails(1, s.mirror(archive).with("lemonade", "install", "--force"), want)
	}
	s.fails(1, good.with("lemonade", "install", "--force"), "SHA-256 is") // the last mirror still serves
	testkit.Equal(t, "the server", testkit.ReadFile(t, filepath.Join(s.paths.Lemonade, "dist", mirrorVersion, exeName("lemond"))), "good")
	testkit.Equal(t, "escaped", testkit.Exists(filepath.Join(s.paths.Lemonade, "escaped")), false)
}

func TestLemonadeInstallFromAFileOrThroughAProxy(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	mirror := s.mirror(releaseArchive(t, "program"))
	file := testkit.WriteFile(t, filepath.Join(s.dir, "carried over"), string(mirror.archive))
	s.fails(1, []string{"lemonade", "install", "--from", file}, "SHA-256 is", "--version and --sha256")
	s.fails(1, []string{"lemonade", "install", "--from", s.dir}, "not a regular file")
	s.must(mirror.with("lemonade", "install", "--from", file)...)
	testkit.Equal(t, "installed", s.lemonadeVersions(), mirrorVersion)
	testkit.Equal(t, "requests", len(mirror.seen()), 0)
	testkit.Equal(t, "the archive stays", testkit.Exists(file), true)

	s.setenv("HTTP_PROXY="+mirror.url, "GAIA_LEMONADE_RELEASE_URL=http://releases.invalid/")
	s.must(mirror.with("lemonade", "install", "--force")...)
	testkit.Equal(t, "the host asked of the proxy", mirror.seen()[0].Host, "releases.invalid")
}
