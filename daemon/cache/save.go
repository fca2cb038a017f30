package cache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/modelid"
)

// Haste is how long saving may take.
type Haste time.Duration

const (
	// Hurried is for when a person waits. Only a save that takes much less than reading again is made.
	Hurried = Haste(5 * time.Second)
	// Unhurried is for an idle model.
	Unhurried = Haste(time.Minute)
)

const (
	// worthReplacing is the fewest new tokens for which a conversation is written again.
	worthReplacing = 64
	// mostToCut covers going back to a checkpoint, which is at most one batch away.
	mostToCut = 640
)

// Unsaved reports whether any seat holds a prompt that Save would look at.
func (c *Cache) Unsaved() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.servers {
		if slices.ContainsFunc(s.table.seats, func(seat seat) bool { return seat.body != nil }) {
			return true
		}
	}
	return false
}

// Save keeps the prompts of a model that is about to be unloaded, or of all if model is empty.
// It gives way to a request, and then reports false.
func (c *Cache) Save(ctx context.Context, model string, haste Haste) (undisturbed bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(haste))
	defer cancel()
	undisturbed = true
	for _, s := range c.running() {
		if model == "" || modelid.Same(s.model, model) {
			undisturbed = c.doChore(ctx, s, func(ctx context.Context) { c.saveSeats(ctx, s, haste) }) && undisturbed
		}
	}
	return undisturbed
}

func (c *Cache) saveSeats(ctx context.Context, s *server, haste Haste) {
	for first := true; ctx.Err() == nil; first = false {
		era := c.store.era()
		held, content := c.takeUnsaved(s)
		if held == nil {
			return
		}
		if first {
			c.probeWithin(ctx, s, haste)
		}
		kept, left := saving{Cache: c, server: s, seat: content, haste: haste, era: era}.save(ctx, true)
		if kept && c.verdictOf(s).Mode == client.SaveUntested && c.vacate(ctx, s, held.number) == nil { // it left the probe no room
			c.change(held.empty)
			c.probe(ctx, s)
			continue
		}
		c.change(func() {
			held.busy = false
			if left != nil && held.Owner == content.Owner {
				held.Chain, held.exact, held.Tokens = nil, left, len(left)
			}
		})
	}
}

// probeWithin keeps a waiting person for a moment at most.
func (c *Cache) probeWithin(ctx context.Context, s *server, haste Haste) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(haste)/5)
	defer cancel()
	c.probe(ctx, s)
}

// takeUnsaved takes the idle seat that is worth most, of those that have not been saved.
func (c *Cache) takeUnsaved(s *server) (best *seat, content seat) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for i := range s.table.seats {
		seat := &s.table.seats[i]
		if !seat.busy && seat.body != nil && (best == nil || seat.worth(seat.Tokens, now) > best.worth(best.Tokens, now)) {
			best = seat
		}
	}
	if best != nil {
		content = s.table.snapshot(best)
		best.busy, best.body = true, nil
	}
	return best, content
}

// saving is the saving of one seat, which its caller holds.
type saving struct {
	*Cache
	server *server
	seat   seat
	haste  Haste
	era    int64 // from before the seat was looked at
}

// save keeps the seat's conversation, and if asked its base. left is the base if the seat now holds no more than that.
func (j saving) save(ctx context.Context, withBase bool) (kept bool, left []int32) {
	s := j.server
	if j.seat.body == nil || j.limit() == 0 || !s.unchanged() {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(j.haste))
	defer cancel()
	v := j.verdictOf(s)
	p, err := s.prompt(ctx, j.seat.body)
	if err != nil {
		return false, nil
	}
	stored := j.store.find(j.seat.Owner, s.fingerprint)
	// With nobody waiting, it is saved ahead of the probe. Only a verdict lets it be restored.
	mayWork := v.works() || (v.Mode == client.SaveUntested && j.haste == Unhurried)
	if mayWork && !j.seat.oneOff { // a batch of those would push every conversation out of the store
		kept, err = j.saveConversation(ctx, v, s.conversation(ctx, p), stored)
	}
	if err == nil && withBase && (!kept || v.Mode != client.SaveWhole) {
		left, err = j.saveBase(ctx, v, j.baseOf(ctx, s, p, j.seat.earlier, stored), stored)
	}
	j.report(ctx, err)
	return kept, left
}

func (j saving) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, errErased) && !errors.Is(err, errTooMuch) { // the last follows a cancelled reading
		j.Events.Warn("cache.failed", j.server.model, "cannot save a prompt of %s: %v", j.seat.Owner, err)
	}
}

func (j saving) saveConversation(ctx context.Context, v verdict, tokens []int32, stored []saved) (kept bool, err error) {
	var replaces []saved
	for _, old := range stored {
		common := shared(old.tokens, tokens)
		if old.StateBytes > 0 && common > len(tokens)-worthReplacing && (common == old.Tokens || v.Mode == client.SaveWhole) {
			return true, nil
		}
		if common == old.Tokens && !old.Base {
			replaces = append(replaces, old)
		}
	}
	reachable := j.seat.mayCut(len(tokens)) || slices.Equal(j.seat.exact, tokens)
	if len(tokens) < worthKeeping || !reachable || !j.affords(ctx, v, len(tokens)) {
		return false, nil
	}
	err = j.write(ctx, addition{saved: saved{tokens: tokens}, replaces: replaces})
	return err == nil, err
}

// saveBase keeps only the tokens where the state cannot be had, so that they can be read ahead.
func (j saving) saveBase(ctx context.Context, v verdict, tokens []int32, stored []saved) (left []int32, err error) {
	if len(tokens) < worthKeeping {
		return nil, nil
	}
	withState := v.works() && (j.server.rewinds || j.seat.Marked > 0) && j.seat.mayCut(len(tokens)) &&
		j.affords(ctx, v, len(tokens))
	a := addition{saved: saved{entry{Base: true}, tokens}}
	for _, old := range stored {
		if old.Base && slices.Equal(old.tokens, tokens) && (old.StateBytes > 0 || !withState) {
			return nil, nil
		}
		if old.Base && related(old.tokens, tokens) {
			a.replaces = append(a.replaces, old)
		}
	}
	switch {
	case withState:
		return tokens, j.write(ctx, a)
	case j.server.folder != "" && readsAhead(j.seat.Owner):
		return nil, j.add(a)
	}
	return nil, nil
}

// readsAhead is true of the owners that a person opens: an agent in a chat, and a key's app in a launch.
func readsAhead(owner string) bool {
	return strings.HasPrefix(owner, AgentOwner("")) || strings.HasPrefix(owner, KeyOwner(""))
}

// related tells two versions of an app's instructions from those of two apps.
func related(a, b []int32) bool { return shared(a, b) >= max(len(a)/2, len(b)/2, worthKeeping) }

// baseOf is what an app's recent prompts have in common. That is less than its instructions if they hold, say, the time.
func (c *Cache) baseOf(ctx context.Context, s *server, p prompt, earlier []byte, stored []saved) []int32 {
	base := s.instructions(ctx, p)
	if earlier != nil {
		other, _ := s.prompt(ctx, earlier) // one that fails is unrelated
		if common := shared(base, other.all); common >= max(len(base)/2, worthKeeping) {
			base = base[:common]
		}
	}
	for _, old := range stored {
		if old.Base && related(base, old.tokens) {
			base = base[:shared(base, old.tokens)]
		}
	}
	return base
}

// affords predicts whether a save fits the time and the disk. Once begun, it cannot be stopped, and stalls the other seats.
func (j saving) affords(ctx context.Context, v verdict, tokens int) bool {
	if j.haste == Hurried && !v.savesQuickly(tokens, tokens) {
		return false
	}
	deadline, _ := ctx.Deadline()
	room, today := j.store.room(j.limit(), time.Now())
	return v.Save*time.Duration(tokens) < time.Until(deadline) && v.Bytes*int64(tokens) <= min(room, today)
}

// write cuts the seat first. So the file holds these tokens and no others, whatever has happened to the seat unseen.
func (j saving) write(ctx context.Context, a addition) (err error) {
	s, began := j.server, time.Now()
	if sheltered := j.seat.exposed.oldest && slices.Equal(j.seat.exact, a.tokens); !sheltered {
		err = j.cut(ctx, s, reading{Tokens: a.tokens, Seat: j.seat.number, Reuse: true, most: mostToCut})
	}
	if err != nil {
		return err
	}
	path, done := j.store.passage()
	defer done()
	a.state = path
	a.StateBytes, err = j.saveTo(ctx, s, j.seat.number, path, len(a.tokens))
	j.noteCrash(ctx, s, err)
	if err == nil {
		err = j.add(a)
	}
	if err == nil {
		j.Events.Info("cache.saved", s.model, "saved %d tokens of %s in %s", len(a.tokens), j.seat.Owner, since(began))
	}
	return err
}

func since(began time.Time) time.Duration { return time.Since(began).Round(time.Millisecond) }

func (j saving) add(a addition) error {
	a.Owner, a.Model, a.Fingerprint = j.seat.Owner, j.server.model, j.server.fingerprint
	a.era, a.limit = j.era, j.limit()
	return j.store.add(a, time.Now())
}

// saveTo returns the size of the file. On a full disk the server reports success.
func (c *Cache) saveTo(ctx context.Context, s *server, seat int, path string, tokens int) (int64, error) {
	done, err := s.transfer(ctx, "save", seat, filepath.Base(path))
	if err != nil {
		return 0, err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil || done.Written == 0 || info.Size() != done.Written:
		return 0, errors.New("the server did not write the whole file; the disk may be full")
	case done.Saved != tokens:
		return 0, fmt.Errorf("the server saved %d tokens in place of %d", done.Saved, tokens)
	}
	return done.Written, nil
}
