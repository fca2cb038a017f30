package hub

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/testkit"
)

// tlsHub points the home at an https hub, and returns the file of its certificate.
func tlsHub(s *harness.Scratch) (bundle string) {
	h := s.Hub()
	h.Publish("gaia", "1.0.0", agentscript.Behaviour{})
	server := httptest.NewUnstartedServer(h)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	s.T.Cleanup(server.Close)
	s.Setenv("GAIA_HUB_URL=" + server.URL)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return testkit.WriteFile(s.T, filepath.Join(s.Dir, "ca.pem"), string(certificate))
}

func TestPrivateCertificateAuthority(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"} {
		t.Run("is trusted through "+variable, func(t *testing.T) {
			t.Parallel()
			s := harness.NewScratch(t)
			s.Setenv(variable + "=" + tlsHub(s))
			testkit.Equal(t, "the result", s.Must(installGAIA...), "Installed gaia 1.0.0\n")
		})
	}
	t.Run("is refused otherwise, with the variable to set and the one that is wrong", func(t *testing.T) {
		t.Parallel()
		s := harness.NewScratch(t)
		s.Setenv("CURL_CA_BUNDLE=" + tlsHub(s) + ".missing")
		s.Fails(1, installGAIA, "unknown authority", "SSL_CERT_FILE", "CURL_CA_BUNDLE names no")
	})
}

// forwardProxy sends every request to one server, whatever host it names.
func forwardProxy(t *testing.T, target string) (address string) {
	server, err := url.Parse(target)
	testkit.Check(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Host, r.Out.Host = server.Host, ""
	}})
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String()
}

func TestModelServerAndProxy(t *testing.T) {
	t.Parallel()
	wantAnswers := func(t *testing.T, s *harness.Scratch) {
		testkit.Contains(t, s.Must("ask", "--model", "tiny-a", "hi"), "Hello")
		app := s.EnableOpenAI()
		app.Attempt(app.ChatRequest("tiny-a", false)).Want(http.StatusOK)
	}
	t.Run("a remote one is reached through it", func(t *testing.T) {
		t.Parallel()
		s := harness.NewScratch(t)
		proxy := forwardProxy(t, s.ExternalLemonade("key").Endpoint().BaseURL)
		s.Setenv("HTTP_PROXY="+proxy, "LEMONADE_BASE_URL=http://models.invalid/api/v1", "LEMONADE_API_KEY=key")
		wantAnswers(t, s)
	})
	t.Run("an https one asks it for a tunnel", func(t *testing.T) {
		t.Parallel()
		var asked testkit.Buffer
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(&asked, r.Method+" "+r.Host+"\n")
			w.WriteHeader(http.StatusForbidden)
		}))
		t.Cleanup(proxy.Close)
		s := harness.NewScratch(t)
		s.Setenv("HTTPS_PROXY="+proxy.URL, "LEMONADE_BASE_URL=https://models.invalid/v1")
		s.Fails(1, []string{"models", "list"}, "Forbidden")
		testkit.Contains(t, asked.String(), "CONNECT models.invalid:443")
	})
	t.Run("one on loopback never is", func(t *testing.T) {
		t.Parallel()
		s := harness.NewScratch(t)
		s.Setenv("HTTP_PROXY=http://127.0.0.1:1", "LEMONADE_BASE_URL="+s.ExternalLemonade("key").Endpoint().BaseURL, "LEMONADE_API_KEY=key")
		wantAnswers(t, s)
	})
}

func TestAShellWithAnotherProxyThanTheDaemon(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	h := s.Hub()
	h.Publish("gaia", "1.0.0", agentscript.Behaviour{})
	s.Setenv("GAIA_HUB_URL=http://hub.invalid/", "HTTP_PROXY=http://127.0.0.1:1", "NO_PROXY=localhost,127.0.0.1")
	s.Start()
	testkit.Equal(t, "a restart is advised with no difference", strings.Contains(s.Fails(1, installGAIA).Stderr, "gaiad restart"), false)

	s.Setenv("HTTP_PROXY=http://me:hunter2@" + forwardProxy(t, h.Server.URL))
	failed := s.Fails(1, installGAIA, "differ in HTTP_PROXY", "`gaiad restart`")
	testkit.Equal(t, "the password is shown", strings.Contains(failed.Stderr, "hunter2"), false)
	s.WantNote(s.Doctor(), "proxy", "differ in HTTP_PROXY", "`gaiad restart`")
	s.Must("restart")
	s.Must(installGAIA...)
}
