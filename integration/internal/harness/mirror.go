package harness

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

// MirrorVersion is a release whose digests gaiad does not know, so that a test can supply its own archive.
const MirrorVersion = "2026.41.0"

// ReleaseMirror serves one archive under every name, in place of Lemonade's release page.
type ReleaseMirror struct {
	URL     string
	Archive []byte
	Stall   atomic.Bool // send half, and then nothing

	mu       sync.Mutex
	requests []*http.Request
}

func ReleaseArchive(t testing.TB, program string, extra ...testkit.Member) []byte {
	members := append([]testkit.Member{
		{Name: "lemonade-embeddable/" + ExeName("lemond"), Content: program},
		{Name: "lemonade-embeddable/resources/defaults.json", Content: "{}"},
	}, extra...)
	if runtime.GOOS == "windows" {
		return testkit.Zip(t, members...)
	}
	return testkit.TarGz(t, members...)
}

// Mirror points the home at a release server.
func (s *Scratch) Mirror(archive []byte) *ReleaseMirror {
	m := &ReleaseMirror{Archive: archive}
	server := httptest.NewServer(m)
	s.T.Cleanup(server.Close)
	m.URL = server.URL
	s.Setenv("GAIA_LEMONADE_RELEASE_URL=" + m.URL)
	return m
}

func (m *ReleaseMirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	m.requests = append(m.requests, r)
	m.mu.Unlock()
	if !m.Stall.Load() {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(m.Archive))
		return
	}
	w.Header().Set("Content-Length", fmt.Sprint(len(m.Archive)))
	_, _ = w.Write(m.Archive[:len(m.Archive)/2+1])
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func (m *ReleaseMirror) Seen() []*http.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests
}

// With adds the flags that choose the mirror's release.
func (m *ReleaseMirror) With(args ...string) []string {
	return append(args, "--version", MirrorVersion, "--sha256", fmt.Sprintf("%x", sha256.Sum256(m.Archive)))
}

func (s *Scratch) LemonadeVersions() string { return strings.Join(lemonade.Installed(s.Paths), " ") }
