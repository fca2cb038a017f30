package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/modelserver"
)

const (
	// ProbeTokens reach past the windows of sliding-window models.
	ProbeTokens = 1280
	// probeStep is read at a time, so that a request that arrives waits for no more than that.
	probeStep  = 256
	probeAfter = time.Second
	probeLimit = 5 * time.Minute

	// tolerance is how far a log probability may move. A GPU does not add in the same order each time.
	tolerance = 0.05
	// unnoticed is a time that is not weighed against what it saves.
	unnoticed = 250 * time.Millisecond
	maxMisses = 3

	newerBuild = `a newer llama.cpp may do better: set your backend's llamacpp.*_bin to "latest" in GAIA's lemonade/config/config.json`
	tryAgain   = "run `gaiad cache clear` to try again before tomorrow"
)

// verdict is what one fingerprint can save, and at what cost.
type verdict struct {
	Mode   client.SaveMode `json:"mode"`
	Reason string          `json:"reason"`
	Fix    string          `json:"fix,omitempty"`
	At     time.Time       `json:"at"`
	Lasts  time.Duration   `json:"lasts_ns,omitempty"` // 0 for as long as a saved prompt
	Trims  bool            `json:"trims,omitempty"`    // it keeps only a window's own cells, so window.go is not needed
	Misses int             `json:"misses"`             // restores in a row that saved no reading

	// Each is for one token.
	Read    time.Duration `json:"read_ns"`
	Save    time.Duration `json:"save_ns"`
	Restore time.Duration `json:"restore_ns"`
	Bytes   int64         `json:"bytes"`
}

func (v verdict) works() bool { return v.Mode == client.SaveWhole || v.Mode == client.SaveBoundary }

// savesQuickly reports whether a save of so many tokens is worth a person's wait, if it keeps atStake of them from being read again.
func (v verdict) savesQuickly(tokens, atStake int) bool {
	took := v.Save * time.Duration(tokens)
	return took < unnoticed || took < v.Read*time.Duration(atStake)/4
}

func off(fix, format string, args ...any) verdict {
	return verdict{Mode: client.SaveOff, Reason: fmt.Sprintf(format, args...), Fix: fix, At: time.Now()}
}

// failed is off for a day, since the cause may have been a full disk, or someone who ended the server.
func failed(format string, args ...any) verdict {
	v := off(tryAgain, format, args...)
	v.Lasts = 24 * time.Hour
	return v
}

func (c *Cache) verdictOf(s *server) verdict {
	switch {
	case !s.pinned:
		return off("to have gaiad keep its prompts, add `--cache-ram 0` to its flags", "its flags leave its seats to llama-server")
	case c.limit() == 0:
		return off("", "the settings turn saving off")
	case s.altered.Load():
		return off("", "its Lemonade alters requests, so their tokens cannot be told")
	case s.folder == "":
		return off("", "its Lemonade was started without gaiad's folder for saved prompts")
	case s.fingerprint == "":
		return off("", "its files cannot be read, or have changed since it was loaded")
	}
	if v, known := c.store.verdict(s.fingerprint); known {
		return v
	}
	return verdict{Mode: client.SaveUntested, Reason: "it is tested once it has had a long prompt, and is idle"}
}

func (c *Cache) turnOff(s *server, v verdict) {
	c.store.judge(s.fingerprint, func(old *verdict) { *old = v })
	c.Events.Warn("cache.off", s.model, "no longer saving the prompts of %s: %s", s.model, v.Reason)
}

// noteCrash turns saving off if a save or a restore ended with the server.
func (c *Cache) noteCrash(ctx context.Context, s *server, err error) {
	if errors.Is(err, modelserver.ErrUnreachable) && ctx.Err() == nil {
		c.turnOff(s, failed("its server ended while a prompt was saved or restored"))
	}
}

// probeSoonLocked probes a server once it has been idle for a moment.
func (c *Cache) probeSoonLocked(s *server) {
	if s.probing {
		return
	}
	s.probing = true
	c.goLocked(func() {
		for clock.Sleep(c.Life, probeAfter) == nil && !c.claimProbe(s) {
			continue
		}
		if c.Life.Err() == nil && s.process.Alive() {
			c.WhenFree(c.Life, s.model, func(ctx context.Context) {
				c.doChore(ctx, s, func(ctx context.Context) {
					c.probe(ctx, s)
					if !s.rewinds && c.verdictOf(s).works() { // the bases so far, while their checkpoints last
						c.saveSeats(ctx, s, Unhurried)
					}
				})
			})
		}
	})
}

// claimProbe reports whether the server is idle. If the probe is then disturbed, the request that did so asks for another.
func (c *Cache) claimProbe(s *server) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	inUse := func(seat seat) bool { return seat.busy || time.Since(seat.Used) < probeAfter }
	s.probing = s.chore != nil || slices.ContainsFunc(s.table.seats, inUse)
	return !s.probing
}

// probe gives an untested server its verdict, if it has a seat to spare.
func (c *Cache) probe(ctx context.Context, s *server) {
	if c.verdictOf(s).Mode != client.SaveUntested {
		return
	}
	number, found := c.takeSpare(s, ProbeTokens)
	if !found {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	v, err := c.tryRestoring(ctx, s, number)
	c.leaveSpare(s, number)
	switch {
	case ctx.Err() != nil && err != nil:
		return
	case modelserver.RefusalStatus(err) == http.StatusNotImplemented:
		v = off(newerBuild, "this llama.cpp cannot save a model that takes images")
	case err != nil:
		v = failed("a test of saving failed: %v", err)
	}
	c.store.judge(s.fingerprint, func(old *verdict) { *old = v })
	c.Events.Info("cache.probed", s.model, "saving for %s is %s: %s", s.model, v.Mode, v.Reason)
}

func (c *Cache) takeSpare(s *server, tokens int) (number int, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	spare := s.table.spare(tokens, c.gaiaAboutLocked(), time.Now())
	if spare == nil {
		return 0, false
	}
	*spare = seat{number: spare.number, busy: true, Owner: ownWork, Tokens: tokens}
	return spare.number, true
}

// leaveSpare empties the seat even for a probe that was disturbed, since its noise would be in the others' way.
func (c *Cache) leaveSpare(s *server, number int) {
	ctx, cancel := context.WithTimeout(c.Life, propsLimit)
	defer cancel()
	err := c.vacate(ctx, s, number)
	c.change(func() {
		spare := &s.table.seats[number]
		spare.busy = false
		if err == nil {
			spare.empty()
		}
	})
}

func (c *Cache) change(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// tryRestoring reads noise, saves it, and goes on from it twice: in the warm seat, and from the file.
func (c *Cache) tryRestoring(ctx context.Context, s *server, seat int) (v verdict, err error) {
	const further = 16
	tokens := noise(ProbeTokens + further)
	path, done := c.store.passage()
	defer done()
	name := filepath.Base(path)
	var sizes []int64
	for end := probeStep; end <= ProbeTokens; end += probeStep {
		step, err := c.readAside(ctx, s, reading{Tokens: tokens[:end], Seat: seat, Reuse: end > probeStep})
		if err != nil {
			return v, err
		}
		v.Read += step.took / ProbeTokens
		began := time.Now()
		saved, err := c.saveTo(ctx, s, seat, path, end)
		if err != nil {
			return v, err
		}
		v.Save, v.Bytes = quicker(v.Save, time.Since(began)/time.Duration(end)), saved/ProbeTokens+1
		sizes = append(sizes, saved)
	}
	v.Trims = sizes[len(sizes)-1]-sizes[len(sizes)-2] < (sizes[1]-sizes[0])*95/100
	if err := c.store.reaches(path); err != nil {
		return v, err
	}
	goOn := reading{Tokens: tokens, Seat: seat, Reuse: true, Predict: 1, Choices: 5}
	fromFile := func(r reading) (result, error) {
		if err := c.vacate(ctx, s, seat); err != nil {
			return result{}, err
		}
		began := time.Now()
		if _, err := s.transfer(ctx, "restore", seat, name); err != nil {
			return result{}, err
		}
		v.Restore = quicker(v.Restore, time.Since(began)/ProbeTokens)
		return c.readAside(ctx, s, r)
	}
	warm, err := c.readAside(ctx, s, goOn)
	if err != nil {
		return v, err
	}
	goOn.most = probeStep
	restored, err := fromFile(goOn)
	if err == nil && v.Restore*ProbeTokens > unnoticed {
		restored, err = fromFile(goOn) // for a second timing
	}
	switch {
	case errors.Is(err, errTooMuch):
		return off(newerBuild, "this llama.cpp reads a restored prompt again"), nil
	case err != nil:
		return v, err
	case !agree(warm.likeliest, restored.likeliest):
		return off(newerBuild, "a restored prompt gives other answers than a warm one"), nil
	case v.Restore*ProbeTokens > unnoticed && v.Restore > v.Read/2:
		return off("", "restoring a prompt is hardly faster than reading it"), nil
	}
	v.Mode, v.Reason, v.At = client.SaveBoundary, "a saved prompt serves the prompts that begin with all of it", time.Now()
	if !s.rewinds {
		return v, nil
	}
	rewound, err := fromFile(reading{Tokens: astray(tokens[:probeStep]), Seat: seat, Reuse: true})
	if rewound.reused > probeStep/2 {
		v.Mode, v.Reason = client.SaveWhole, "a saved prompt serves the prompts that begin with any part of it"
	}
	return v, err
}

// quicker keeps the best of several timings, so that one stall of the machine does not stop all saving for a week.
func quicker(best, took time.Duration) time.Duration { return min(cmp.Or(best, took), took) }

// agree compares the likeliest tokens. Those at the end of the two lists may differ.
func agree(a, b map[int32]float64) bool {
	both := 0
	for token, p := range a {
		if q, listed := b[token]; listed && math.Abs(p-q) <= tolerance {
			both++
		}
	}
	return both > 0 && both >= len(a)-1
}

// reaches checks that a file of the server's can be linked into the store, which it cannot on another disk.
func (s *store) reaches(path string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	link := filepath.Join(s.folder(), filepath.Base(path))
	return errors.Join(s.makeFolder(), os.Link(path, link), os.Remove(link))
}
