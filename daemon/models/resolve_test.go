package models

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/broker"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
	"gaiad/internal/watched"
)

func scratchHome(t *testing.T, config string) home.Paths {
	dir := t.TempDir()
	return home.Paths{Host: dir, Lemonade: dir, Config: testkit.WriteFile(t, filepath.Join(dir, "config.json"), config)}
}

func TestChooseModel(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data": [{"id": "nomic-embed"}, {"id": "painter", "labels": ["image"]}, {"id": "tiny"}, {"id": "other"}]}`)
	}))
	defer server.Close()
	for _, c := range []struct {
		name, config, asked, want string
		external                  bool
	}{
		{name: "the one asked for", config: `{"default_model": "tiny"}`, asked: "huge", want: "huge"},
		{name: "the apps' choice before the default", config: `{"default_model": "tiny", "last_model": "user.other"}`, want: "other"},
		{name: "in the server's spelling", config: `{"default_model": "OTHER"}`, want: "other"},
		{name: "the default", config: `{"default_model": "other"}`, want: "other"},
		{name: "the first that can chat", config: `{}`, want: "tiny"},
		{name: "no download", config: `{"default_model": "huge"}`, want: "the model huge is not downloaded"},
		{name: "any name on an external server", config: `{"default_model": "huge"}`, external: true, want: "huge"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := managerOf(t, c.config, modelserver.Endpoint{BaseURL: server.URL, External: c.external})
			model, err := m.Prepare(t.Context(), Wanted{Name: c.asked, Fallback: ChatModel, Allowed: Everything, NoDownload: true})
			got := model.ID
			if err != nil {
				got = fault.Explain(err).Cause
			}
			testkit.Equal(t, "the choice", got, c.want)
		})
	}
}

// managerOf has found a server already.
func managerOf(t *testing.T, config string, server modelserver.Endpoint) *Manager {
	paths := scratchHome(t, config)
	m := New(Options{Life: t.Context(), Paths: paths, Broker: broker.New(events.NewJournal(io.Discard), func() {})})
	m.current.Store(&Server{Endpoint: server, choice: watched.NewStamp(paths.Config), state: watched.NewStamp(paths.Config)})
	return m
}

func TestWorkIsRepeatedOnceAfterAFailureThatMayPass(t *testing.T) {
	swapped := &modelserver.Error{Type: modelserver.SwappedOut, Message: "swapped"}
	refused := &modelserver.Error{Status: http.StatusUnauthorized, Message: "refused"}
	for _, c := range []struct {
		name     string
		failures []error
		want     string
	}{
		{name: "work that succeeds", want: "old <nil>"},
		{name: "a swap is retried once", failures: []error{swapped, swapped}, want: "old new swapped"},
		{name: "a new key is fetched", failures: []error{refused}, want: "old new <nil>"},
		{name: "a second refusal stands", failures: []error{refused, refused}, want: "old new refused"},
		{name: "a broken answer is not repeated", failures: []error{errors.New("broken")}, want: "old broken"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("LEMONADE_API_KEY", "new")
			m := managerOf(t, `{"lemonade_mode": "external", "lemonade_base_url": "http://127.0.0.1:1"}`, modelserver.Endpoint{Key: "old"})
			var keys []string
			err := m.WithServer(t.Context(), func(server *Server) (err error) {
				keys = append(keys, server.Key)
				if len(c.failures) > 0 {
					err, c.failures = c.failures[0], c.failures[1:]
				}
				return err
			})
			testkit.Equal(t, "the tries", strings.Join(append(keys, fmt.Sprint(err)), " "), c.want)
		})
	}
}

func TestASlowServerGetsAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := persist(t.Context(), func(context.Context) (*Server, error) { return nil, fault.Errorf("slow").Retry(7 * time.Second) })
		testkit.ErrorContains(t, err, "slow")
		testkit.Equal(t, "the wait", time.Since(began), 63*time.Second)
	})
}

func TestPrefs(t *testing.T) {
	m := managerOf(t, "{}", modelserver.Endpoint{})
	paths := m.Paths
	testkit.WriteFile(t, prefsFile.Path(paths), `{"format": 1, "models": {"tiny": {"context_size": 8192, "idle_minutes": 0}}, "aliases": {"gpt": "tiny"}}`)
	testkit.Check(t, m.updatePrefs(func(prefs *Prefs) error {
		prefs.Set("user.other", ModelPrefs{ContextSize: 4096})
		return nil
	}))
	prefs, err := LoadPrefs(paths)
	testkit.Check(t, err)
	tiny := prefs.Of("user.tiny")
	testkit.Equal(t, "format 1", fmt.Sprint(tiny.ContextSize, *tiny.IdleMinutes, prefs.Aliases), "8192 0 map[gpt:tiny]")
	testkit.Equal(t, "the change", prefs.Of("other").ContextSize, 4096)
}
