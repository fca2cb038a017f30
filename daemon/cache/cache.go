// Package cache has each prompt read once. It may cost time and nothing else, so none of its failures reaches a request.
//
// llama-server keeps the last prompt of each of its seats, and reads only what a new prompt adds to that. This package
// decides who sits where, and carries a seat's content across an unload:
//
//	seats.go    the pure table: who sits where, and what to drop   visit.go  what is done before a request, and after it
//	save.go     cutting a seat to what the next prompt will extend  store.go  the files, their bounds and their erasure
//	restore.go  bringing a file back, and reading ahead             probe.go  what a server can save, and how fast
//	server.go   one llama-server, and its fingerprint               calls.go  the calls to it, and their traps
//	window.go   what a sliding-window model must be kept from
//
// The gateway calls Begin and End. Package models calls Attach when it finds a model loaded, Save before it loses one,
// and ReadAhead. Cache.mu guards every table, and is never held across a call or a file operation.
package cache

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/metrics"
	"gaiad/internal/modelid"
	"gaiad/internal/settings"
	"gaiad/internal/watched"
)

// worthKeeping is the fewest tokens for which a call is made or a file is written.
const worthKeeping = 1024

// followEvery is how soon a change of the settings is obeyed.
const followEvery = 2 * time.Second

// Options are the parts that a Cache works with.
type Options struct {
	Life   context.Context // ends when the daemon begins to stop
	Paths  home.Paths
	Events *events.Journal
	// WhenFree does work on a loaded model as background work, unless that would mean waiting for it.
	WhenFree func(ctx context.Context, model string, work func(context.Context))
}

// Cache is safe for concurrent use.
type Cache struct {
	Options
	store    *store
	settings watched.File[settings.Settings]
	workers  sync.WaitGroup
	tookOver sync.Once

	mu         sync.Mutex
	servers    map[string]*server // by modelid.Key
	handed     map[string][]seat  // the seats that the last daemon left, by their process
	counts     map[string]counts  // by modelid.Key
	unattached map[string]int     // open requests for models whose servers were unknown, by modelid.Key
	lastOwner  string             // of a request on a server that chooses seats by itself
	mixed      bool               // those have had several owners
	leasedAt   time.Time          // when a program last used a model past the gateway
	closed     bool
}

// counts are the prompt tokens of one model since the daemon started.
type counts struct{ reused, read, aside int64 }

// New returns a cache. It reads nothing until it is used.
func New(options Options) *Cache {
	c := &Cache{
		Options: options, store: &store{paths: options.Paths},
		servers: map[string]*server{}, counts: map[string]counts{}, unattached: map[string]int{},
	}
	c.settings.Path, c.settings.Load = options.Paths.Settings(), settings.Load
	return c
}

// Run keeps the store within its bounds until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	c.takeOver()
	var tidied time.Time
	for limit := c.limit(); ctx.Err() == nil; clock.AwaitTick(ctx, followEvery) {
		if now := c.limit(); now != limit || time.Since(tidied) > time.Hour {
			limit, tidied = now, time.Now()
			c.tidy()
		}
	}
}

func (c *Cache) tidy() {
	saved, err := c.settings.Get()
	if err != nil { // which is reported as a problem of its own
		return
	}
	if err := c.store.tidy(limitOf(saved), time.Now()); err != nil {
		c.Events.Warn("cache.failed", "", "cannot erase old prompts: %v", err)
	}
}

// limitOf is the most bytes that the store may hold.
func limitOf(saved settings.Settings) int64 {
	if !saved.SavePrompts {
		return 0
	}
	return int64(saved.SavedPromptsGB) * 1e9
}

// limit is 0 while saving is off, or the settings cannot be read.
func (c *Cache) limit() int64 {
	saved, _ := c.settings.Get()
	return limitOf(saved)
}

// KeyOwner owns the prompts of one of the port's keys.
func KeyOwner(name string) string { return "openai:" + name }

// AgentOwner owns an agent's prompts.
func AgentOwner(id string) string { return "agent:" + id }

// Forget erases an owner's saved prompts. What is in its seats now will not be saved either.
func (c *Cache) Forget(owner string) (client.CacheCleared, error) {
	return c.forget(func(other string) bool { return other == owner })
}

// ForgetAgents is Forget for all but the port's keys, since any agent or schedule may have been given a session or a memory.
func (c *Cache) ForgetAgents() (client.CacheCleared, error) {
	return c.forget(func(owner string) bool { return !strings.HasPrefix(owner, KeyOwner("")) })
}

// Clear is Forget for everyone, and has each model probed again.
func (c *Cache) Clear() (client.CacheCleared, error) {
	c.stopSaving(func(string) bool { return true })
	return c.store.clear()
}

func (c *Cache) forget(its func(owner string) bool) (client.CacheCleared, error) {
	c.stopSaving(its)
	return c.store.erase(func(e entry) bool { return its(e.Owner) })
}

func (c *Cache) stopSaving(its func(owner string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.store.erasures.Add(1)
	for _, s := range c.servers {
		s.table.forget(its)
	}
}

// Disown is Forget for an owner whose name may pass to someone else, who then gets nothing from its seats.
func (c *Cache) Disown(owner string) {
	c.takeOver()
	c.mu.Lock()
	for _, s := range c.servers {
		s.table.disown(func(seat *seat) bool { return seat.Owner == owner })
	}
	c.handed = nil
	c.mu.Unlock()
	if _, err := c.Forget(owner); err != nil {
		c.Events.Warn("cache.failed", owner, "cannot erase the saved prompts of %s: %v", owner, err)
	}
}

// ForgetModel erases the saved prompts of a model that has been removed.
func (c *Cache) ForgetModel(model string) {
	if _, err := c.store.erase(func(e entry) bool { return modelid.Same(e.Model, model) }); err != nil {
		c.Events.Warn("cache.failed", model, "cannot erase the saved prompts of %s: %v", model, err)
	}
}

// Leased notes that a program may use a model past the gateway, in the seats that GAIA's programs take.
func (c *Cache) Leased(model string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leasedAt = time.Now()
	if s := c.servers[modelid.Key(model)]; s != nil {
		s.table.disown(func(seat *seat) bool { return seat.number < gaiaSeats && !seat.Native })
	}
}

// Status describes the loaded models and the store.
func (c *Cache) Status() client.Cache {
	status := client.Cache{Models: c.Models(), Saved: []client.SavedPrompt{}, Folder: c.store.folder(), LimitBytes: c.limit()}
	for _, e := range c.store.list() {
		status.Saved = append(status.Saved, client.SavedPrompt{
			Owner: e.Owner, Model: e.Model, Base: e.Base, Tokens: e.Tokens, Bytes: e.size(), UsedAt: clock.Seconds(e.UsedAt),
		})
	}
	return status
}

// Models describes each loaded model that the gateway has used.
func (c *Cache) Models() []client.CachedModel {
	models := []client.CachedModel{}
	for _, s := range c.running() {
		v := c.verdictOf(s)
		model := client.CachedModel{Model: s.model, Mode: v.Mode, Reason: v.Reason, Fix: v.Fix, Seats: []client.Seat{}}
		c.mu.Lock()
		n := c.counts[modelid.Key(s.model)]
		model.ReusedTokens, model.ReadTokens, model.AsideTokens = n.reused, n.read, n.aside
		for _, seat := range s.table.seats {
			if s.pinned && seat.Owner != "" {
				model.Seats = append(model.Seats, client.Seat{Number: seat.number, Owner: seat.Owner, Tokens: seat.Tokens})
			}
		}
		c.mu.Unlock()
		models = append(models, model)
	}
	return models
}

// running lists the servers whose processes are alive, by name.
func (c *Cache) running() []*server {
	c.mu.Lock()
	servers := slices.Collect(maps.Values(c.servers))
	c.mu.Unlock()
	slices.SortFunc(servers, func(a, b *server) int { return cmp.Compare(a.model, b.model) })
	return slices.DeleteFunc(servers, func(s *server) bool { return !s.process.Alive() })
}

func (c *Cache) count(model string, more counts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := modelid.Key(model)
	n := c.counts[key]
	c.counts[key] = counts{n.reused + more.reused, n.read + more.read, n.aside + more.aside}
}

// Measure adds the tokens and the store's size to a scrape.
func (c *Cache) Measure(page *metrics.Page) {
	var bytes int64
	for _, e := range c.store.list() {
		bytes += e.size()
	}
	page.Gauge("saved_prompts_bytes", "Disk space that saved prompts take.").Value(float64(bytes))
	tokens := page.Counter("prompt_tokens_total", "Tokens that were reused, read for a request, or read aside for the cache's own work.")
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, model := range slices.Sorted(maps.Keys(c.counts)) {
		n := c.counts[model]
		tokens.Value(float64(n.reused), "kind", "reused", "model", model)
		tokens.Value(float64(n.read), "kind", "read", "model", model)
		tokens.Value(float64(n.aside), "kind", "aside", "model", model)
	}
}

// Close waits for the cache's own work, which ends with Life. If the models stay loaded, it leaves the next daemon their seats.
func (c *Cache) Close(handOver bool) {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.workers.Wait()
	if handOver {
		c.handOver()
	}
}

// goLocked runs work that Close waits for, unless it is too late for that.
func (c *Cache) goLocked(work func()) {
	if !c.closed {
		c.workers.Go(work)
	}
}
