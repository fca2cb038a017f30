package cache

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/modelid"
)

const (
	// worthRestoring is the fewest tokens that a restore must save.
	worthRestoring = 256
	restoreLimit   = 2 * time.Minute
)

// bestOf returns the saved prompt that spares a request most reading, beyond the tokens that its seat has already.
func bestOf(stored []saved, v verdict, tokens []int32, has int) (best saved, spared int) {
	for _, candidate := range stored {
		common := shared(candidate.tokens, tokens)
		// A hybrid model aborts the server if a prompt is exactly what was restored.
		usable := v.Mode == client.SaveWhole || (common == candidate.Tokens && common < len(tokens))
		took := v.Restore * time.Duration(candidate.Tokens)
		pays := common-has >= worthRestoring && (took < unnoticed || took < v.Read*time.Duration(common-has))
		if candidate.StateBytes > 0 && usable && pays && common > spared {
			best, spared = candidate, common
		}
	}
	return best, spared
}

// restore puts a saved prompt into a seat that its caller holds. vacated says that the seat has lost what it had.
// It runs to its end even if its caller leaves, since the server would, and then overwrite whoever sat there next.
func (c *Cache) restore(s *server, seat int, from saved) (vacated bool, err error) {
	ctx, cancel := context.WithTimeout(c.Life, restoreLimit)
	defer cancel()
	began := time.Now()
	if !s.unchanged() {
		return false, errors.New("the model's files have changed")
	}
	path, done := c.store.passage()
	defer done()
	if err := c.store.lend(from.entry, path); err != nil {
		c.store.remove(from.entry)
		c.Events.Warn("cache.damaged", s.model, "erased a saved prompt of %s: %v", from.Owner, err)
		return false, err
	}
	if err := c.vacate(ctx, s, seat); err != nil {
		return false, err
	}
	restored, err := s.transfer(ctx, "restore", seat, filepath.Base(path))
	if err == nil && restored.Restored != from.Tokens {
		err = fmt.Errorf("the server restored %d tokens in place of %d", restored.Restored, from.Tokens)
	}
	if err != nil {
		c.noteCrash(ctx, s, err)
		c.Events.Info("cache.missed", s.model, "cannot restore a prompt of %s: %v", from.Owner, err)
		return true, err
	}
	c.store.touch(from.entry, time.Now())
	c.Events.Info("cache.restored", s.model, "restored %d tokens of %s in %s", from.Tokens, from.Owner, since(began))
	return true, nil
}

// check learns from what a restore really spared.
func (c *Cache) check(s *server, from saved, expected, reused int) {
	missed, misses := reused < expected/2, 0
	c.store.judge(s.fingerprint, func(v *verdict) {
		if !missed {
			v.Misses = 0
			return
		}
		v.Misses++
		misses = v.Misses
		if v.Mode == client.SaveWhole && expected < from.Tokens {
			v.Mode, v.Reason = client.SaveBoundary, "its server could not go back in a restored prompt"
		}
	})
	if missed {
		c.store.remove(from.entry)
		c.Events.Info("cache.missed", s.model, "erased a prompt of %s, of which %d of %d tokens were reused", from.Owner, reused, expected)
	}
	if misses >= maxMisses {
		c.turnOff(s, off(newerBuild, "its server read %d restored prompts again", maxMisses))
	}
}

// LastModel is the model of an owner's latest saved prompt, or "". Unless only is empty, no other model counts.
func (c *Cache) LastModel(owner, only string) string {
	entries := c.store.list()
	counts := func(e entry) bool { return e.Owner == owner && (only == "" || modelid.Same(e.Model, only)) }
	if i := slices.IndexFunc(entries, counts); i >= 0 && c.limit() > 0 {
		return entries[i].Model
	}
	return ""
}

// ReadAhead puts the start of an owner's next prompt into a spare seat: from its file, or else by reading it.
func (c *Cache) ReadAhead(ctx context.Context, model, owner string) {
	s := c.serverOf(model)
	if s == nil || !s.pinned {
		return
	}
	c.doChore(ctx, s, func(ctx context.Context) {
		stored := c.store.find(owner, s.fingerprint)
		if len(stored) == 0 || c.rulesOutReadingAhead(s, owner) {
			return
		}
		restorable := c.verdictOf(s).works()
		next := stored[max(slices.IndexFunc(stored, func(e saved) bool { return e.Base && (e.StateBytes > 0 || !restorable) }), 0)]
		number, found := c.takeSpare(s, next.Tokens)
		if !found {
			return
		}
		now := seat{number: number, Owner: owner, exact: next.tokens, Tokens: next.Tokens, Used: time.Now()}
		if next.StateBytes > 0 && restorable {
			_, err := c.restore(s, number, next)
			now.Unsettled = err != nil
		} else {
			now.Unsettled, now.Marked = true, markLasts
			settle := func(int) { now.Unsettled = false } // what has been read stays if the request comes first
			_, _ = c.readAside(ctx, s, reading{Tokens: astray(next.tokens), Seat: number, onRead: settle})
		}
		c.change(func() {
			held := &s.table.seats[number]
			if held.Owner == ownWork {
				*held = now
			}
			held.busy = false
		})
	})
}

// rulesOutReadingAhead is true if the owner has its seat already, or another seat would be exposed as window.go describes.
func (c *Cache) rulesOutReadingAhead(s *server, owner string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(s.table.seats, func(seat seat) bool {
		return (seat.Owner == owner || s.table.window > 0) && seat.Tokens >= worthKeeping
	})
}
