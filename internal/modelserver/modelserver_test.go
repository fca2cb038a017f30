package modelserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/testkit"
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
		{name: "the apps' choice before the default", config: `{"default_model": "tiny", "last_model": "user.other"}`, want: "user.other"},
		{name: "the default", config: `{"default_model": "other"}`, want: "other"},
		{name: "the first that can chat", config: `{}`, want: "tiny"},
		{name: "no download", config: `{"default_model": "huge"}`, want: "the model huge is not downloaded"},
		{name: "any name on an external server", config: `{"default_model": "huge"}`, external: true, want: "huge"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := Endpoint{BaseURL: server.URL, External: c.external}.ChooseModel(t.Context(), scratchHome(t, c.config), c.asked)
			if err != nil {
				got = fault.Explain(err).Cause
			}
			testkit.Equal(t, "the choice", got, c.want)
		})
	}
}

func TestRunner(t *testing.T) {
	swapped, refused := &Error{Type: SwappedOut, Message: "swapped"}, &Error{Status: http.StatusUnauthorized, Message: "refused"}
	for _, c := range []struct {
		name     string
		external bool
		failures []error
		want     string
	}{
		{name: "the slot is held around the work", want: "hold work release <nil>"},
		{name: "a swap is retried once", failures: []error{swapped, swapped}, want: "hold work restart work release swapped"},
		{name: "a new key is fetched", failures: []error{refused}, want: "hold work restart work release <nil>"},
		{name: "an external server's refusal stands", external: true, failures: []error{refused}, want: "hold work release refused"},
		{name: "a broken answer is not repeated", failures: []error{errors.New("broken")}, want: "hold work release broken"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var steps []string
			runner := Runner{
				Wake: func(_ context.Context, failed bool) (Endpoint, error) {
					if failed {
						steps = append(steps, "restart")
					}
					return Endpoint{External: c.external}, nil
				},
				Hold: func(context.Context, string) (func(), error) {
					steps = append(steps, "hold")
					return func() { steps = append(steps, "release") }, nil
				},
			}
			err := runner.Run(t.Context(), "tiny", func(Endpoint, string) (err error) {
				steps = append(steps, "work")
				if len(c.failures) > 0 {
					err, c.failures = c.failures[0], c.failures[1:]
				}
				return err
			})
			testkit.Equal(t, "steps", strings.Join(append(steps, fmt.Sprint(err)), " "), c.want)
		})
	}
	t.Run("a slow server gets a minute", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := Runner{Wake: func(context.Context, bool) (Endpoint, error) {
				return Endpoint{}, fault.Errorf("slow").Retry(7 * time.Second)
			}}.Run(t.Context(), "tiny", nil)
			testkit.ErrorContains(t, err, "slow")
			testkit.Equal(t, "the wait", time.Since(began), 63*time.Second)
		})
	})
}

func TestPrefs(t *testing.T) {
	paths := scratchHome(t, "{}")
	testkit.WriteFile(t, prefsFile.Path(paths), `{"format": 1, "models": {"tiny": {"context_size": 8192, "idle_minutes": 0}}, "aliases": {"gpt": "tiny"}}`)
	testkit.Check(t, UpdatePrefs(t.Context(), paths, func(prefs *Prefs) error {
		prefs.Set("user.other", ModelPrefs{ContextSize: 4096})
		return nil
	}))
	prefs, err := LoadPrefs(paths)
	testkit.Check(t, err)
	tiny := prefs.Of("user.tiny")
	testkit.Equal(t, "format 1", fmt.Sprint(tiny.ContextSize, *tiny.IdleMinutes, prefs.Aliases), "8192 0 map[gpt:tiny]")
	testkit.Equal(t, "the change", prefs.Of("other").ContextSize, 4096)
}

func TestSavedChoice(t *testing.T) {
	paths := scratchHome(t, `{"profile": "chat"}`)
	testkit.WriteFile(t, choiceFile.Path(paths), `{"format": 1, "base_url": "http://studio:1/v1", "api_key_stored": true}`)
	address, keyStored := Forgotten(paths)
	testkit.Equal(t, "format 1", fmt.Sprint(address, keyStored), "http://studio:1/v1true")
}
