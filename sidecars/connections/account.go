package connections

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"gaiad/internal/events"
	"gaiad/internal/fault"
)

const (
	sidecarMargin = 30 * time.Second // a sidecar drops a token this long before it expires
	renewAhead    = 10 * time.Minute // so an outage of almost this length goes unnoticed
	blockedRetry  = 5 * time.Minute  // each try is a failed sign-in in the administrator's log
	stopGrace     = 3 * time.Second
)

// token is an access token. The zero value is none.
type token struct {
	value    string
	scopes   []string // the connection's
	signIn   string
	issued   time.Time
	lifetime time.Duration
}

func (t token) usable() bool { return t.value != "" && since(t.issued) < t.lifetime-sidecarMargin }

// renewIn is not above 0 once the token is due. A short-lived one is due halfway through its use.
func (t token) renewIn() time.Duration {
	return max(t.lifetime-renewAhead, (t.lifetime-sidecarMargin)/2) - since(t.issued)
}

func (t token) due() bool { return !t.usable() || t.renewIn() <= 0 }

// account is the user's connection to one provider.
type account struct {
	provider
	store   store
	lockDir string // where GAIA's refresh locks are; empty if unknown
	events  *events.Journal

	lock    *semaphore.Weighted // guards the rest, so one refresh runs at a time
	cached  token
	unsaved rotation
	blocked block
}

// block is a provider's last errBlocked.
type block struct {
	refreshToken string
	at           time.Time
	err          error
}

// rotation is a new refresh token that the store has yet to take.
type rotation struct {
	stored, latest string
	reported       bool
}

// token returns an access token, renewed if it is due. A failure may come with a token that is still good.
func (a *account) token(ctx context.Context, required []string) (token, error) {
	if err := a.lock.Acquire(ctx, 1); err != nil {
		return token{}, err
	}
	defer a.lock.Release(1)
	err := a.update(ctx, required)
	if !a.cached.usable() {
		return token{}, err
	}
	return a.cached, err
}

func (a *account) update(ctx context.Context, required []string) error {
	if _, err := a.read(ctx, required); err != nil {
		return err
	}
	if !a.cached.due() && a.unsaved.latest == a.unsaved.stored {
		return nil
	}
	unlock, err := lockRefresh(ctx, a.lockDir, a.name)
	if err != nil {
		return err
	}
	defer unlock()
	current, err := a.read(ctx, required) // the lock's last holder may have rotated the refresh token
	if err != nil {
		return err
	}

	// The provider may retire the old refresh token as it answers, so an answer on its way runs to its end.
	ctx, done := withGrace(ctx)
	defer done()
	if a.cached.due() {
		err = a.refresh(ctx, current)
	}
	a.save(ctx)
	return err
}

// read returns the stored connection, and forgets the tokens that came from another one.
func (a *account) read(ctx context.Context, required []string) (connection, error) {
	current, err := a.store.connection(ctx, a.name)
	if isStoreFault(ctx, err) {
		return current, err
	}
	if missing := lacking(current.Scopes, required); err == nil && missing != nil {
		err = fault.Errorf("the connection to %s lacks the scopes %q", a.name, missing).Fix(reconnect)
	}
	if err != nil || current.signIn() != a.cached.signIn {
		a.cached = token{}
	}
	if err == nil && a.unsaved.stored != current.RefreshToken {
		a.unsaved = rotation{stored: current.RefreshToken, latest: current.RefreshToken}
	}
	return current, err
}

func (a *account) refresh(ctx context.Context, current connection) error {
	if a.blocked.refreshToken == a.unsaved.latest && since(a.blocked.at) < blockedRetry {
		return a.blocked.err
	}
	app, err := a.store.application(ctx, a.provider, current)
	if err != nil {
		return err
	}
	asked := time.Now()
	issued, err := a.exchange(ctx, app, a.unsaved.latest)
	if errors.Is(err, errRevoked) {
		return a.disconnect(ctx, err)
	}
	if errors.Is(err, errBlocked) {
		a.cached, a.blocked = token{}, block{a.unsaved.latest, asked, err}
	}
	if err != nil {
		return err
	}
	a.unsaved.latest = issued.RefreshToken // the same one, unless it was rotated
	fresh := token{value: issued.AccessToken, scopes: current.Scopes, signIn: current.signIn(), issued: asked, lifetime: defaultLifetime}
	if !issued.Expiry.IsZero() {
		fresh.lifetime = time.Until(issued.Expiry).Round(time.Second)
	}
	if !fresh.usable() {
		return fmt.Errorf("%s issued a token that lasts %s, which is too short to use; gaiad keeps trying", a.name, fresh.lifetime)
	}
	a.cached = fresh
	return nil
}

// save writes a rotated refresh token back. One that the store refuses stays in memory for the next try.
func (a *account) save(ctx context.Context) {
	if a.unsaved.latest == a.unsaved.stored {
		return
	}
	replaced, err := a.store.replace(ctx, a.name, a.unsaved.stored, a.unsaved.latest)
	if err != nil {
		if !a.unsaved.reported {
			a.events.Warn("connection.unsaved", a.name, "the new refresh token of %s is not stored yet, and is lost if gaiad stops: %v", a.name, err)
		}
		a.unsaved.reported = true
		return
	}
	a.unsaved = (rotation{})
	if replaced {
		a.events.Routine("connection.rotated", a.name, "stored the new refresh token that %s issued", a.name)
	}
}

func (a *account) disconnect(ctx context.Context, cause error) error {
	stored := a.unsaved.stored
	a.cached, a.unsaved = token{}, rotation{}
	if deleted, _ := a.store.replace(ctx, a.name, stored, ""); deleted { // else the next refresh tries again
		a.events.Warn("connection.deleted", a.name, "deleted the connection to %s: %v", a.name, cause)
	}
	return fault.Errorf("%s says that %w", a.name, cause).Fix(reconnect)
}

func lacking(scopes, required []string) (missing []string) {
	for _, scope := range required {
		if !slices.Contains(scopes, scope) {
			missing = append(missing, scope)
		}
	}
	return missing
}

// withGrace returns a context that ends stopGrace later than its parent.
func withGrace(parent context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	forget := context.AfterFunc(parent, func() { time.AfterFunc(stopGrace, cancel) })
	return ctx, func() {
		forget()
		cancel()
	}
}
