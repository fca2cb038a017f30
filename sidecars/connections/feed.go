package connections

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/keyring"
	"gaiad/internal/loopback"
	"gaiad/sidecars"
)

const (
	firstRetry        = 4 * time.Second // doubles with each failure in a row
	longestRetry      = 30 * time.Second
	longestStoreRetry = 5 * time.Minute // a look at a locked store may ask for a password
)

var errNotGranted = errors.New("has no grant")

// feed supplies one spawn with one provider's tokens.
type feed struct {
	forwarder *Forwarder
	sidecar   sidecars.Sidecar
	account   *account

	lock     *semaphore.Weighted // guards the rest, so that a sending cannot overtake a withdrawal
	granted  []string            // the grant at the last look
	looked   time.Time           // the next look is due pause after this
	pause    time.Duration
	failures int  // in a row
	blocked  bool // the last one was the provider's refusal
	mayHold  bool
	holds    delivery // what the sidecar is known to have
	sent     time.Time
}

// delivery is the body that a sidecar takes.
type delivery struct {
	AccessToken string   `json:"access_token"`
	Scopes      []string `json:"scopes"`
	ExpiresAt   float64  `json:"expires_at"`
}

func (f *feed) grant() ([]string, error) {
	return f.forwarder.grantFile.granted(f.account.name, f.sidecar.GrantID)
}

// maintain looks again if the grant has changed or a look is due. It skips a feed that is in use.
func (f *feed) maintain(ctx context.Context) {
	if !f.lock.TryAcquire(1) {
		return
	}
	defer f.lock.Release(1)
	if granted, err := f.grant(); since(f.looked) >= f.pause || (err == nil && !slices.Equal(granted, f.granted)) {
		_ = f.look(ctx, since(f.sent) >= f.forwarder.resendEvery)
	}
}

func (f *feed) forward(ctx context.Context) (client.ForwardedToken, error) {
	if err := f.lock.Acquire(ctx, 1); err != nil {
		return client.ForwardedToken{}, err
	}
	defer f.lock.Release(1)
	err := f.look(ctx, true)
	return client.ForwardedToken{Provider: f.account.name, Scopes: f.holds.Scopes, ExpiresAt: f.holds.ExpiresAt, Forwarded: err == nil}, err
}

func (f *feed) withdrawForNow(ctx context.Context) error {
	if err := f.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.lock.Release(1)
	err := f.withdraw(ctx, errors.New("a client asked for it"))
	if err == nil {
		f.looked, f.pause = time.Now(), f.forwarder.resendEvery
	}
	return err
}

// look brings the sidecar in line with the grant and the connection, and sets the time of the next look.
// It returns nil if the sidecar then has a good token.
func (f *feed) look(ctx context.Context, resend bool) error {
	current, failure := f.entitlement(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	outcome := failure
	switch {
	case current.value != "":
		outcome = f.send(ctx, current, resend)
		failure = cmp.Or(outcome, failure)
	case f.mayHold && !errors.Is(failure, errGrantsUnreadable):
		failure = cmp.Or(f.withdraw(ctx, failure), failure)
	}
	f.schedule(current, failure)
	return outcome
}

// entitlement returns the token that the sidecar should have. An error may come with a token that is still good.
func (f *feed) entitlement(ctx context.Context) (token, error) {
	granted, err := f.grant()
	if err != nil {
		return token{}, err
	}
	f.granted = granted
	name, required := f.account.name, f.account.required(f.sidecar.GrantID)
	if len(granted) == 0 {
		return token{}, fault.New(http.StatusForbidden, "%s %w for %s in %s", f.sidecar.GrantID, errNotGranted, name, f.forwarder.grantFile.path).
			Fix("%s", cmp.Or(f.forwarder.grantFile.passedOver(), "grant it with `gaia connectors`"))
	}
	if missing := lacking(granted, required); missing != nil {
		return token{}, fault.Errorf("the grant of %s to %s lacks the scopes %q", name, f.sidecar.GrantID, missing).
			Fix("grant them with `gaia connectors`")
	}
	return f.account.token(ctx, required)
}

func (f *feed) schedule(current token, failure error) {
	f.looked, f.pause = time.Now(), storeEvery
	wasBlocked := f.blocked
	f.blocked = errors.Is(failure, errBlocked)
	switch {
	case failure == nil:
		f.failures, f.pause = 0, min(storeEvery, current.renewIn())
	case errors.Is(failure, errNotGranted), errors.Is(failure, errNotConnected):
		f.failures = 0
	default:
		longest := longestRetry
		if errors.Is(failure, keyring.ErrUnavailable) {
			longest = longestStoreRetry
		}
		f.pause = min(firstRetry<<min(f.failures, 10), longest)
		f.failures++
		if f.failures == 1 || (f.blocked && !wasBlocked) { // a refusal needs a person, even after a network fault
			f.forwarder.Events.Warn("connection.failed", f.sidecar.ID, "cannot keep the %s token of %s up to date: %v",
				f.account.name, f.sidecar.ID, failure)
		}
	}
	f.pause = min(f.pause, f.forwarder.resendEvery)
}

func (f *feed) send(ctx context.Context, current token, resend bool) error {
	next := delivery{AccessToken: current.value, Scopes: []string{}, ExpiresAt: clock.Seconds(current.issued.Add(current.lifetime))}
	for _, scope := range current.scopes {
		if slices.Contains(f.granted, scope) {
			next.Scopes = append(next.Scopes, scope)
		}
	}
	earlier := f.holds
	changed := next.AccessToken != earlier.AccessToken || next.ExpiresAt != earlier.ExpiresAt || !slices.Equal(next.Scopes, earlier.Scopes)
	if !changed && !resend {
		return nil
	}
	body, _ := json.Marshal(next)
	f.mayHold = true // even a call that fails may have arrived
	if err := f.call(ctx, http.MethodPost, body); err != nil {
		return err
	}
	f.holds, f.sent = next, time.Now()
	if earlier.AccessToken == "" {
		f.forwarder.Events.Info("connection.forwarded", f.sidecar.ID, "sent %s a %s token, as it is granted and connected",
			f.sidecar.ID, f.account.name)
	} else if changed {
		f.forwarder.Events.Routine("connection.renewed", f.sidecar.ID, "sent %s a renewed %s token", f.sidecar.ID, f.account.name)
	}
	return nil
}

func (f *feed) withdraw(ctx context.Context, reason error) error {
	f.holds = delivery{}
	if err := f.call(ctx, http.MethodDelete, nil); err != nil {
		return err
	}
	f.mayHold = false
	f.forwarder.Events.Info("connection.withdrawn", f.sidecar.ID, "took the %s token back from %s: %v", f.account.name, f.sidecar.ID, reason)
	return nil
}

// call never reads the reply, in which a sidecar may quote the token.
func (f *feed) call(ctx context.Context, method string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	path := "/v1/connections/" + f.account.name
	request, err := http.NewRequestWithContext(ctx, method, loopback.URL(f.sidecar.Port)+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+f.sidecar.Token)
	request.Header.Set("Content-Type", "application/json")
	response, err := f.forwarder.toSidecars.Do(request)
	if err == nil {
		_ = response.Body.Close()
		if status := response.StatusCode; status < http.StatusBadRequest || (status == http.StatusNotFound && method == http.MethodDelete) {
			return nil
		}
		err = fmt.Errorf("it answered %d to %s %s", response.StatusCode, method, path)
	}
	return fault.New(http.StatusBadGateway, "agent %q did not take the call: %w", f.sidecar.ID, err).
		Fix("see `gaiad logs --agent %s`", f.sidecar.ID)
}
