package cache

// The seats of a sliding-window model share one ring of cells, in which each pins only its window. Some builds put all
// of a seat's cells into a checkpoint, and abort if those no longer fit when they go back to it: that is, if the other
// seats have come to pin more. They refuse a saved prompt for the same reason. This file keeps such a server from going
// back, and makes room for a restore. It can go when no such build is in use.

import (
	"context"
	"slices"
	"time"
)

const (
	// nearEnd is how far from a prompt's end its latest checkpoint is sure to serve.
	nearEnd = 16
	// checkpointGap is the fewest tokens read for which the server takes a new checkpoint.
	checkpointGap = 80
)

// pins is how many cells the other seats pinned, at least, while a seat's checkpoints were taken.
type pins struct {
	Oldest  int `json:"oldest"`
	Latest  int `json:"latest"`
	pending int // during the open request
}

// exposure says which of a seat's checkpoints may no longer fit.
type exposure struct{ oldest, latest bool }

// pinnedBeside counts the cells of the other seats. A busy one counts as whenBusy.
func (t *table) pinnedBeside(s *seat, whenBusy int) (cells int) {
	for _, other := range t.seats {
		if other.number != s.number && other.busy {
			cells += whenBusy
		} else if other.number != s.number {
			cells += min(other.Tokens, t.window)
		}
	}
	return cells
}

// exposureOf judges a seat as if the others pinned so many more cells.
func (t *table) exposureOf(s *seat, more int) exposure {
	pinned := t.pinnedBeside(s, t.window) + more
	fits := t.window == 0 || s.Tokens <= t.window*len(t.seats)-pinned
	return exposure{oldest: !fits && pinned > s.Pins.Oldest, latest: !fits && pinned > s.Pins.Latest}
}

// endangeredBy takes the idle seats whose latest checkpoint fits now, and will not once a newcomer has filled its window.
func (t *table) endangeredBy(newcomer *seat) (taken []seat) {
	growth := t.window - min(newcomer.Tokens, t.window)
	for i := range t.seats {
		s := &t.seats[i]
		if s != newcomer && !s.busy && s.last != nil && s.exact == nil && !t.exposureOf(s, 0).latest && t.exposureOf(s, growth).latest {
			taken = append(taken, t.snapshot(s))
		}
	}
	for _, s := range taken {
		t.seats[s.number].busy = true
	}
	return taken
}

// snapshot is a seat's content, for work that is done outside the lock.
func (t *table) snapshot(s *seat) seat {
	content := *s
	content.exposed = t.exposureOf(s, 0)
	return content
}

// notePins follows the beginning of a request, whose seat may be emptied under the others.
func (t *table) notePins() {
	for i := range t.seats {
		if s := &t.seats[i]; s.busy {
			s.Pins.pending = min(s.Pins.pending, t.pinnedBeside(s, 0))
		}
	}
}

// after gives the pins once a request has ended. One that reused nothing has left no older checkpoint.
func (p pins) after(outcome Outcome, anew bool) pins {
	switch {
	case outcome.Prompt > 0 && (anew || outcome.Reused == 0):
		return pins{Oldest: p.pending, Latest: p.pending}
	case outcome.Finished && outcome.Prompt-outcome.Reused >= checkpointGap:
		return pins{Oldest: min(p.Oldest, p.pending), Latest: p.pending}
	}
	return pins{Oldest: min(p.Oldest, p.pending), Latest: min(p.Latest, p.pending)}
}

// mayCut reports whether the seat can go back to the first tokens of its prompt.
func (s *seat) mayCut(tokens int) bool {
	return !s.exposed.oldest || (!s.exposed.latest && s.Prompt-tokens <= nearEnd)
}

// shelter cuts another seat to what its next prompt will extend, while it can still go back.
func (v *Visit) shelter(ctx context.Context, other seat) {
	c, s := v.cache, v.server
	var tokens []int32
	if p, err := s.prompt(ctx, other.last); err == nil {
		tokens = s.conversation(ctx, p)
	}
	cuts := len(tokens) >= worthKeeping && other.mayCut(len(tokens))
	failed := cuts && c.cut(ctx, s, reading{Tokens: tokens, Seat: other.number, Reuse: true, most: mostToCut}) != nil
	c.change(func() {
		held := &s.table.seats[other.number]
		held.busy = false
		switch {
		case failed:
			held.Unsettled = true
		case cuts && held.Owner == other.Owner:
			held.exact, held.Tokens = tokens, len(tokens)
		}
	})
}

// goesBackSafely reports whether the request needs no checkpoint that may not fit.
func (v *Visit) goesBackSafely(ctx context.Context, before seat) bool {
	switch {
	case !before.exposed.oldest:
		return true
	case !v.tokenize(ctx):
		return false
	case before.exact != nil:
		return len(v.prompt.all) > len(before.exact) && slices.Equal(v.prompt.all[:len(before.exact)], before.exact)
	case before.exposed.latest || before.last == nil:
		return false
	}
	last, _ := v.server.prompt(ctx, before.last) // one that fails shares nothing
	return before.mayCut(shared(last.all, v.prompt.all))
}

// expendable seats are not worth a file.
func (s *seat) expendable() bool { return s.oneOff || s.Tokens < worthKeeping }

// movable takes the idle seats that can be emptied at little loss, unless that means saving more than so many tokens.
func (t *table) movable(most int) (taken []seat) {
	for i := range t.seats {
		s := &t.seats[i]
		if t.window == 0 || s.busy || s.Owner == "" || s.Native || (!s.expendable() && s.body == nil) {
			continue
		}
		taken = append(taken, t.snapshot(s))
		if !s.expendable() {
			most -= s.Tokens
		}
	}
	if most < 0 {
		return nil
	}
	for _, s := range taken {
		t.seats[s.number].busy = true
	}
	return taken
}

// clearRing moves the other conversations to disk, so that a prompt that was saved beside fewer of them fits. It does so
// only if that, and bringing them back, takes less than half as long as reading what the restore would spare.
func (v *Visit) clearRing(ctx context.Context, verdict verdict, spared int) (cleared bool) {
	if v.claim.background {
		return false
	}
	c, s := v.cache, v.server
	allowed := min(max(verdict.Read*time.Duration(spared)/2, unnoticed), time.Duration(Hurried))
	var others []seat
	c.change(func() { others = s.table.movable(int(allowed / max(verdict.Save+verdict.Restore, 1))) })
	for _, other := range others {
		leaves := other.expendable()
		if !leaves {
			leaves, _ = v.saving(other).save(ctx, false)
		}
		held := &s.table.seats[other.number]
		if !leaves {
			c.change(func() { held.busy = false })
			continue
		}
		if c.vacate(ctx, s, other.number) == nil {
			_, _ = s.transfer(ctx, "erase", other.number, "") // even the one token that is left may be in the way
		}
		c.change(held.empty)
		cleared = true
	}
	c.change(s.table.notePins)
	return cleared
}
