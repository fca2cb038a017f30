// Package connections forwards OAuth access tokens to the sidecars that were granted them.
// Refresh tokens go from the credential store to their provider, and nowhere else.
package connections

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/envvar"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/keyring"
	"gaiad/internal/loopback"
	"gaiad/internal/plain"
	"gaiad/sidecars"
)

// GAIA changes grants and connections without telling the daemon, so they have to be looked at.
const (
	grantsEvery   = 2 * time.Second
	storeEvery    = 15 * time.Second
	defaultResend = 5 * time.Minute
	shortestTick  = 50 * time.Millisecond
)

// Options configure a Forwarder.
type Options struct {
	Paths  home.Paths
	Events *events.Journal
	// Alive reports whether a spawn still exists.
	Alive func(sidecars.Sidecar) bool
}

// Forwarder keeps sidecars supplied with tokens. While none of them takes any, it does nothing at all.
type Forwarder struct {
	Options
	grantFile   grantFile
	accounts    map[string]*account // by provider
	resendEvery time.Duration
	toSidecars  *http.Client

	mu    sync.Mutex
	feeds map[feedKey]*feed
	added chan struct{}
}

type feedKey struct{ spawn, provider string }

// New reads the settings in the environment. It opens neither the grants nor the credential store.
func New(options Options) (*Forwarder, error) {
	f := &Forwarder{
		Options: options, grantFile: grantFileOf(options.Paths), accounts: map[string]*account{},
		toSidecars: loopback.Client, feeds: map[feedKey]*feed{}, added: make(chan struct{}, 1),
	}
	for _, p := range providers {
		if err := p.applyOverride(); err != nil {
			return nil, err
		}
		f.accounts[p.name] = &account{
			provider: p, store: storeOf(keyring.For(options.Paths)),
			lockDir: options.Paths.Connectors(), events: options.Events, lock: semaphore.NewWeighted(1),
		}
	}
	var err error
	f.resendEvery, err = resendInterval()
	return f, err
}

func resendInterval() (time.Duration, error) {
	seconds, err := envvar.FiniteSeconds("GAIA_DAEMON_FORWARD_REFRESH_INTERVAL", defaultResend.Seconds())
	return max(clock.Duration(seconds), shortestTick), err
}

// Run renews and withdraws tokens until ctx ends.
func (f *Forwarder) Run(ctx context.Context) {
	var tending sync.WaitGroup
	defer tending.Wait()
	for {
		var tick <-chan time.Time
		if len(f.liveFeeds()) > 0 {
			tick = clock.Tick(min(grantsEvery, f.resendEvery))
		}
		select {
		case <-ctx.Done():
			return
		case <-f.added:
		case <-tick:
			for _, feed := range f.liveFeeds() { // side by side, so that a slow provider holds up no other
				tending.Go(func() { feed.maintain(ctx) })
			}
		}
	}
}

func (f *Forwarder) liveFeeds() []*feed {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.feeds, func(_ feedKey, feed *feed) bool { return !f.Alive(feed.sidecar) })
	return slices.Collect(maps.Values(f.feeds))
}

// feedOf returns the feed of one provider's tokens to a spawn, beginning it if need be.
func (f *Forwarder) feedOf(sidecar sidecars.Sidecar, provider string) (*feed, error) {
	if sidecar.GrantID == "" {
		return nil, takesNoTokens(sidecar)
	}
	if !slices.Contains(sidecar.ForwardProviders, provider) || f.accounts[provider] == nil {
		return nil, fault.New(http.StatusForbidden, "gaiad forwards no %q tokens to agent %q", plain.Cut(provider, 80), sidecar.ID).
			Fix("the agent takes %q, and gaiad knows %q", sidecar.ForwardProviders, slices.Sorted(maps.Keys(f.accounts)))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	key := feedKey{sidecar.Token, provider}
	if f.feeds[key] == nil {
		f.feeds[key] = &feed{forwarder: f, sidecar: sidecar, account: f.accounts[provider], lock: semaphore.NewWeighted(1)}
		select {
		case f.added <- struct{}{}:
		default:
		}
	}
	return f.feeds[key], nil
}

func takesNoTokens(sidecar sidecars.Sidecar) error {
	return fault.New(http.StatusForbidden, "agent %q takes no connector tokens, as its definition has no grant id", sidecar.ID)
}

// Welcome sends a new sidecar its tokens, and keeps it supplied from then on. Failures go to the journal.
func (f *Forwarder) Welcome(ctx context.Context, sidecar sidecars.Sidecar) {
	if sidecar.GrantID == "" {
		return
	}
	if advice := f.grantFile.passedOver(); advice != "" {
		f.Events.Warn("connection.grants", sidecar.ID, "%s gets no tokens: %s", sidecar.ID, advice)
	}
	_, _ = f.ForwardAll(ctx, sidecar)
}

// ForwardAll sends a token of each provider that is granted and connected.
func (f *Forwarder) ForwardAll(ctx context.Context, sidecar sidecars.Sidecar) (client.ForwardedTokens, error) {
	all := client.ForwardedTokens{
		AgentID: sidecar.ID, Forwarded: []client.ForwardedToken{}, Skipped: []client.SkippedProvider{}, Errors: []client.FailedProvider{},
	}
	if sidecar.GrantID == "" {
		return all, takesNoTokens(sidecar)
	}
	sent, errs := make([]client.ForwardedToken, len(sidecar.ForwardProviders)), make([]error, len(sidecar.ForwardProviders))
	var forwards sync.WaitGroup
	for i, provider := range sidecar.ForwardProviders {
		forwards.Go(func() { sent[i], errs[i] = f.Forward(ctx, sidecar, provider) })
	}
	forwards.Wait()
	for i, provider := range sidecar.ForwardProviders {
		switch err := errs[i]; {
		case err == nil:
			all.Forwarded = append(all.Forwarded, sent[i])
		case errors.Is(err, errNotGranted):
			all.Skipped = append(all.Skipped, client.SkippedProvider{Provider: provider, Reason: "not_granted"})
		case errors.Is(err, errNotConnected):
			all.Skipped = append(all.Skipped, client.SkippedProvider{Provider: provider, Reason: "not_connected"})
		default:
			all.Errors = append(all.Errors, client.FailedProvider{Provider: provider, Error: err.Error()})
		}
	}
	return all, nil
}

// Forward sends one provider's token now, whether or not the sidecar has it.
func (f *Forwarder) Forward(ctx context.Context, sidecar sidecars.Sidecar, provider string) (client.ForwardedToken, error) {
	feed, err := f.feedOf(sidecar, provider)
	if err != nil {
		return client.ForwardedToken{}, err
	}
	return feed.forward(ctx)
}

// Withdraw takes a token back. While the grant stands, the next regular sending brings another.
func (f *Forwarder) Withdraw(ctx context.Context, sidecar sidecars.Sidecar, provider string) (client.WithdrawnToken, error) {
	withdrawn := client.WithdrawnToken{Provider: provider, Withdrawn: true}
	if feed, _ := f.feedOf(sidecar, provider); feed != nil { // without a feed it was never sent one
		return withdrawn, feed.withdrawForNow(ctx)
	}
	return withdrawn, nil
}

// since is the longer of what the two clocks say: one stops during a suspend, and the other can be set back.
func since(t time.Time) time.Duration { return max(time.Since(t), time.Since(t.Round(0))) }
