package connections

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/keyring"
	"gaiad/internal/testkit"
	"gaiad/sidecars"
)

var email = sidecars.Sidecar{ID: "email", Port: 1, Token: "launch", GrantID: emailGrant, ForwardProviders: []string{"google"}}

// world is a store, a provider that retires each refresh token as it is used, and a sidecar, all in memory.
type world struct {
	t *testing.T
	*Forwarder
	log testkit.Buffer

	mu        sync.Mutex
	stored    map[string]string
	locked    bool // the store cannot be read
	readOnly  bool
	reads     int
	refreshes int
	lifetime  int
	delay     time.Duration
	fault     func() (*http.Response, error) // answers in the provider's place
	refusing  bool                           // the sidecar
	gone      bool
	holds     delivery
}

func storedConnection(refreshToken string, connectedAt int) string {
	scopes, _ := json.Marshal(googleMail)
	return fmt.Sprintf(`{"client_id_hash":"cbf43926","connected_at":%d,"refresh_token":%q,"scopes":%s}`, connectedAt, refreshToken, scopes)
}

// inWorld runs a test in which Google is connected and granted, on a clock that waits for nobody.
func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, lifetime: 3599, stored: map[string]string{
			"google:default": storedConnection("refresh-0", 1), "provider:google": `{"client_id": "123456789", "client_secret": "hunter2"}`,
		}}
		var err error
		w.Forwarder, err = New(Options{
			Paths: home.Paths{State: t.TempDir(), User: t.TempDir()}, Events: events.NewJournal(&w.log),
			Alive: func(sidecars.Sidecar) (alive bool) { w.do(func() { alive = !w.gone }); return alive },
		})
		testkit.Check(t, err)
		w.toSidecars = &http.Client{Transport: w}
		w.accounts["google"].http, w.accounts["google"].store = w.toSidecars, store{w.get, w.swap, w.delete}
		w.grant(googleMail...)
		var running sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		running.Go(func() { w.Run(ctx) })
		defer running.Wait()
		defer stop()
		test(w)
	})
}

func (w *world) do(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) welcome() { w.Welcome(w.t.Context(), email) }

func (w *world) grant(scopes ...string) {
	text, _ := json.Marshal(map[string]map[string][]string{"google": {emailGrant: scopes}})
	testkit.WriteFile(w.t, w.grantFile.path, string(text))
}

// usable is the token that the sidecar would use now, if any.
func (w *world) usable() (value string) {
	w.do(func() {
		if time.Until(clock.Time(w.holds.ExpiresAt)) > sidecarMargin {
			value = w.holds.AccessToken
		}
	})
	return value
}

func (w *world) want(accessToken string) {
	w.t.Helper()
	testkit.Equal(w.t, "the sidecar's token", w.usable(), accessToken)
}

func (w *world) wantStored(connection string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	testkit.Equal(w.t, "the stored connection", w.stored["google:default"], connection)
}

func (w *world) staysSupplied(d time.Duration) {
	w.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); w.pass(time.Second) {
		if w.usable() == "" {
			w.t.Fatalf("the sidecar has no usable token at %s\n%s", time.Now(), &w.log)
		}
	}
}

func (w *world) get(_ context.Context, name string) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reads++
	if w.locked {
		return "", keyring.ErrUnavailable
	}
	if value, found := w.stored[name]; found {
		return value, nil
	}
	return "", keyring.ErrNotFound
}

func (w *world) swap(ctx context.Context, name, previous, next string) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.readOnly || ctx.Err() != nil {
		return false, keyring.ErrUnavailable
	}
	if w.stored[name] != previous {
		return false, nil
	}
	w.stored[name] = next
	return true, nil
}

func (w *world) delete(_ context.Context, name string) (bool, error) {
	w.do(func() { delete(w.stored, name) })
	return true, nil
}

func answer(status int, body string) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	recorder.Header().Set("Content-Type", "application/json")
	recorder.WriteHeader(status)
	_, _ = io.WriteString(recorder, body)
	return recorder.Result(), nil
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	var delay time.Duration
	w.do(func() { delay = w.delay })
	if r.URL.Path != "/token" {
		return w.serveSidecar(r)
	}
	select {
	case <-time.After(delay):
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fault != nil {
		return w.fault()
	}
	if r.FormValue("refresh_token") != fmt.Sprint("refresh-", w.refreshes) {
		return answer(400, `{"error": "invalid_grant"}`)
	}
	w.refreshes++
	return answer(200, fmt.Sprintf(`{"access_token": "access-%d", "refresh_token": "refresh-%[1]d", "expires_in": %d}`, w.refreshes, w.lifetime))
}

func (w *world) serveSidecar(r *http.Request) (*http.Response, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refusing {
		return nil, errors.New("connection reset")
	}
	w.holds = delivery{}
	_ = json.NewDecoder(r.Body).Decode(&w.holds)
	return answer(200, "{}")
}
