package cache

import (
	"bytes"
	"context"
	"encoding/json"
	"hash/crc32"
	"net/http"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
)

const (
	// gaiaMemory is how long after a lease GAIA's programs are taken to be about.
	gaiaMemory = time.Hour
	// maxBody bounds a request that is held in memory so that it can be saved.
	maxBody = 2 << 20
	// markLasts is for how many requests a checkpoint stays. Each adds up to two, and gaiad's flags keep eight.
	markLasts = 3
	// nearlyRead is the most tokens that the server may yet read for a caller that has hung up.
	nearlyRead = 4096
)

// Saving says whether a request's prompt may be written to disk.
type Saving int

// The choices. The setting save_prompts outranks them.
const (
	Always    Saving = iota
	IfAllowed        // by save_gaia_prompts, since it may be a private chat
	Never
)

// Request is a chat or a completion that is about to be sent.
type Request struct {
	Model      string
	Owner      string // nothing is reused between two owners
	Native     bool   // it is one of GAIA's programs, which may name a seat in the body
	Background bool
	Saving     Saving
	Body       []byte // as llama-server takes it; nil if it is too large to hold
	Tokens     int    // of the prompt, at most
	// OnRead is told how many of the prompt's tokens are in the seat, while Begin reads some.
	OnRead func(done, total int)
}

// Visit is a request's stay in a seat.
type Visit struct {
	// Managed says that gaiad chooses this model's seats. If not, only Shared applies.
	Managed bool
	// Shared says that the server may reuse another owner's prompt, which the caller must not be told.
	Shared bool
	// Seat is the one to ask for, or nil to let the server choose.
	Seat *int
	// Afresh says that the server must reuse nothing, since the seat may hold another owner's prompt.
	Afresh bool
	// Early counts the prompt's tokens that Begin had read. The server will report them as reused.
	Early int

	cache    *Cache
	server   *server
	request  Request
	claim    claim
	prompt   prompt // once the server has been asked
	seat     *seat
	era      int64
	anew     bool // Begin has replaced all that the seat held
	marked   int  // the tokens of the base that Begin has read
	restored saved
	expected int // the tokens that the restore should spare
}

// Outcome is what the server said of a request.
type Outcome struct {
	Prompt, Reused, Answer int  // tokens; Prompt is 0 if the server never began
	Unread                 int  // of the prompt, at the last news
	Finished               bool // else we hung up
}

// Begin finds a request its seat, and prepares that. End must follow.
func (c *Cache) Begin(ctx context.Context, request Request) *Visit {
	s := c.serverOf(request.Model)
	v := &Visit{cache: c, server: s, request: request, era: c.store.era()}
	if s == nil || !s.pinned {
		v.goUnmanaged()
		return v
	}
	v.Managed = true
	unseatable := v.examine()
	v.count(ctx)
	now, window := time.Now(), 0
	if s.window > 0 && s.table.context > 0 && !c.verdictOf(s).Trims {
		window = s.window
	}
	c.lockWithoutChore(s)
	s.table.window = window
	if v.claim.wanted != nil {
		c.leasedAt = now
	}
	if !unseatable {
		v.seat = s.table.choose(v.claim, c.gaiaAboutLocked(), now)
	}
	if v.seat == nil {
		v.goUnseatedLocked()
		c.mu.Unlock()
		return v
	}
	before := s.table.snapshot(v.seat)
	endangered := s.table.endangeredBy(v.seat)
	v.seat.take(v.claim, now)
	v.Seat, v.Afresh = new(v.seat.number), v.seat.Unsettled
	var crowding []seat
	for _, other := range s.table.crowding(now) {
		crowding, other.busy = append(crowding, s.table.snapshot(other)), true
	}
	c.mu.Unlock()

	for _, other := range endangered {
		v.shelter(ctx, other)
	}
	for _, other := range crowding {
		v.drop(ctx, other)
	}
	c.change(s.table.notePins)
	v.prepare(ctx, before)
	return v
}

// goUnmanaged is for a server that chooses seats by itself, or has yet to be loaded.
func (v *Visit) goUnmanaged() {
	c := v.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mixed = c.mixed || (c.lastOwner != "" && c.lastOwner != v.request.Owner)
	c.lastOwner, v.Shared = v.request.Owner, c.mixed
	c.unattached[modelid.Key(v.request.Model)]++
}

func (v *Visit) endUnmanaged() {
	c, key := v.cache, modelid.Key(v.request.Model)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unattached[key]--
	if c.unattached[key] > 0 {
		return
	}
	delete(c.unattached, key)
	if s := c.servers[key]; s != nil && s.lastIsTaken {
		s.table.seats[len(s.table.seats)-1].empty()
		s.lastIsTaken = false
	}
}

// count sizes the request. The server is asked only if much is new, which will take far longer to read than to count.
func (v *Visit) count(ctx context.Context) {
	var tokens, unknown int
	var goesOn bool
	v.cache.change(func() {
		tokens, unknown = v.server.table.estimate(v.claim)
		goesOn = slices.ContainsFunc(v.server.table.seats, func(s seat) bool { return s.extendedBy(v.claim) })
	})
	switch {
	case v.request.Body == nil:
		return
	case !goesOn && unknown >= worthKeeping && v.tokenize(ctx):
		v.claim.tokens = len(v.prompt.all)
	default:
		v.claim.tokens = tokens
	}
}

func (c *Cache) gaiaAboutLocked() bool { return time.Since(c.leasedAt) < gaiaMemory }

// examine makes the request's claim, and reports whether it cannot be given one seat.
func (v *Visit) examine() (unseatable bool) {
	r := &v.request
	opaque := r.Body == nil
	var body struct {
		Tools, Messages, Prompt, Lora json.RawMessage
		Seat                          *int  `json:"id_slot"`
		Reuse                         *bool `json:"cache_prompt"`
		N                             int
		Completions                   int `json:"n_cmpl"`
		Thinking                      json.RawMessage
		Thinks                        *bool           `json:"enable_thinking"`
		Infill                        json.RawMessage `json:"input_prefix"`
		Suffix                        json.RawMessage `json:"input_suffix"`
	}
	_ = json.Unmarshal(r.Body, &body) // the server judges it
	text := slices.Concat(body.Tools, bytes.TrimSuffix(body.Messages, []byte("]")), body.Prompt, body.Infill, body.Suffix)
	v.claim = claim{owner: r.Owner, native: r.Native, background: r.Background, chain: chainOf(text), tokens: r.Tokens}
	v.claim.sum = crc32.Checksum(text, castagnoli) | 1
	v.claim.opening = !bytes.Contains(body.Messages, []byte(`"assistant"`))
	if body.Infill != nil { // an editor's, whose text changes with each key
		v.claim.chain = chain{0}
	}
	if r.Native && body.Seat != nil && *body.Seat >= 0 {
		v.claim.wanted = body.Seat
	}
	onlyText := !bytes.Contains(body.Messages, []byte(`"image_url"`)) && !bytes.Contains(body.Messages, []byte(`"input_audio"`))
	// For these two, Lemonade rewrites the last question.
	rewritten := (body.Thinks != nil && !*body.Thinks) || string(body.Thinking) == "false" || bytes.Contains(body.Thinking, []byte("disabled"))
	if body.Messages == nil || body.Lora != nil || !onlyText || rewritten || (body.Reuse != nil && !*body.Reuse) || len(r.Body) > maxBody {
		r.Body = nil // it gets a seat, and no more
	}
	return opaque || body.N > 1 || body.Completions > 1
}

// goUnseatedLocked is for a request that waits for a busy seat, or takes seats that cannot be told.
func (v *Visit) goUnseatedLocked() {
	seats, wanted := v.server.table.seats, v.claim.wanted
	v.Afresh = true
	if wanted != nil && *wanted < len(seats) {
		v.Seat = wanted
		v.Afresh = !seats[*wanted].belongsTo(v.claim.owner)
	}
	if v.Afresh {
		v.server.unseated++
		v.disownLocked()
	}
}

func (v *Visit) disownLocked() {
	v.server.table.disown(func(s *seat) bool { return v.Seat == nil || s.number == *v.Seat })
}

func (v *Visit) maySave() bool {
	saved, _ := v.cache.settings.Get() // unreadable, they allow nothing
	return saved.SavePrompts && (v.request.Saving == Always || (v.request.Saving == IfAllowed && saved.SaveGAIAPrompts))
}

func (v *Visit) saving(content seat) saving {
	return saving{Cache: v.cache, server: v.server, seat: content, haste: Hurried, era: v.era}
}

// drop empties another seat to make room. Left to itself, the server would begin with GAIA's.
func (v *Visit) drop(ctx context.Context, other seat) {
	v.saving(other).save(ctx, true)
	_ = v.cache.vacate(ctx, v.server, other.number) // the server makes room itself if need be
	v.cache.change(v.server.table.seats[other.number].empty)
}

// prepare saves what the request would overwrite, and restores what it begins with.
func (v *Visit) prepare(ctx context.Context, before seat) {
	c, s := v.cache, v.server
	v.stepAside(ctx, before)
	unsafe := !v.Afresh && !v.goesBackSafely(ctx, before)
	if before.extendedBy(v.claim) && !unsafe {
		v.restoreLonger(ctx, before.Tokens)
		return
	}
	has := before.common(v.claim)
	v.saveOverwritten(ctx, before, has)
	if unsafe {
		v.settle(true, 0)
		has, before.exact = 0, nil
	}
	if v.request.Body == nil || v.claim.tokens < worthKeeping || v.claim.tokens > s.context {
		return
	}
	var stored []saved
	if c.limit() > 0 && (!s.rewinds || before.exact != nil || v.claim.tokens-has >= worthRestoring) {
		stored = c.store.find(v.claim.owner, s.fingerprint)
	}
	marks := !s.rewinds && !v.claim.background && s.fingerprint != "" && (v.claim.tokens-has >= worthKeeping || before.exact != nil)
	if (len(stored) == 0 && !marks) || !v.tokenize(ctx) {
		return
	}
	toBeat := has
	switch {
	case has > 0 && before.exact != nil:
		has = shared(before.exact, v.prompt.all)
		toBeat = has
	case !s.rewinds && before.Marked == 0: // it may have no checkpoint to go back to, so a file that is as good is better
		toBeat = max(has-mostToCut, 0)
	}
	if verdict := c.verdictOf(s); verdict.works() && v.restore(ctx, stored, verdict, toBeat) {
		return
	}
	if v.Afresh {
		has = 0
	}
	if marks {
		v.markBase(ctx, stored, has)
	}
}

// saveOverwritten saves the seat's prompt if the request would keep only its first has tokens, and the rest is worth the wait.
func (v *Visit) saveOverwritten(ctx context.Context, before seat, has int) {
	lost := before.Tokens - has
	worthIt := lost >= worthKeeping || (lost >= worthRestoring && v.cache.verdictOf(v.server).savesQuickly(before.Tokens, lost))
	// A longer prompt of the same owner is most likely the same conversation, whose start has changed. That can happen at each turn.
	if worthIt && (has < worthKeeping || v.claim.tokens < before.Prompt) {
		v.saving(before).save(ctx, has < worthKeeping)
	}
}

// restoreLonger is for a request that only seems to go on from its seat. A chain cannot tell
// two conversations apart if they differ in its last few bytes, as they do after a first question of "hi".
func (v *Visit) restoreLonger(ctx context.Context, has int) {
	c, s := v.cache, v.server
	verdict := c.verdictOf(s)
	if v.claim.tokens-has < worthRestoring || !verdict.works() || c.limit() == 0 {
		return
	}
	longer := slices.DeleteFunc(c.store.find(v.claim.owner, s.fingerprint), func(e saved) bool { return e.Tokens-has < worthRestoring })
	if len(longer) > 0 && v.tokenize(ctx) {
		v.restore(ctx, longer, verdict, has)
	}
}

// stepAside keeps a hybrid model from a prompt that is exactly what its seat holds, at which some builds abort. That can be
// a prompt whose answer was one token, sent again; or one with the start of its answer, after that was broken off.
func (v *Visit) stepAside(ctx context.Context, before seat) {
	s := v.server
	if s.rewinds || s.window > 0 || v.Afresh || before.Brink == 0 || shared(before.Chain, v.claim.chain) < len(before.Chain) {
		return
	}
	if len(before.Chain) > 0 && v.tokenize(ctx) && v.readEarly(ctx, v.prompt.all) == nil {
		return
	}
	if before.Brink == v.claim.sum && ctx.Err() == nil { // work that was interrupted keeps what it has read
		v.settle(true, 0)
	}
}

// readEarly reads the start of the request's prompt, and leaves the seat astray, with a checkpoint at the end of that.
func (v *Visit) readEarly(ctx context.Context, tokens []int32) error {
	onRead := func(done int) { v.request.OnRead(done, len(v.prompt.all)) }
	done, err := v.server.read(ctx, reading{Tokens: astray(tokens), Seat: *v.Seat, Reuse: !v.Afresh, onRead: onRead})
	v.Early += done.read
	v.anew = v.anew || (err == nil && done.reused == 0)
	return err
}

// tokenize reports whether the request's tokens are known.
func (v *Visit) tokenize(ctx context.Context) bool {
	if v.prompt.all == nil && v.request.Body != nil {
		v.prompt, _ = v.server.prompt(ctx, v.request.Body) // the request itself will meet any refusal
	}
	return len(v.prompt.all) > 0
}

// restore tries the saved prompts that spare the request more than toBeat tokens, the best first.
func (v *Visit) restore(ctx context.Context, stored []saved, verdict verdict, toBeat int) (restored bool) {
	best, spared := bestOf(stored, verdict, v.prompt.all, toBeat)
	if spared == 0 {
		return false
	}
	vacated, err := v.cache.restore(v.server, *v.Seat, best)
	if vacated && modelserver.RefusalStatus(err) == http.StatusBadRequest && v.clearRing(ctx, verdict, spared) {
		_, err = v.cache.restore(v.server, *v.Seat, best)
	}
	switch {
	case err == nil:
		v.restored, v.expected, v.anew = best, spared, true
		v.settle(false, 0)
	case vacated: // what a failed restore leaves is not to be trusted
		v.settle(true, 0)
	default:
		return v.restore(ctx, slices.DeleteFunc(slices.Clone(stored), func(e saved) bool { return e.ID == best.ID }), verdict, toBeat)
	}
	return err == nil
}

// markBase reads the base by itself, at no extra cost, so that the server takes a checkpoint at its end. A model that
// cannot go back to any token can then go back there for a new conversation. The checkpoint does not last, so it is saved now.
func (v *Visit) markBase(ctx context.Context, stored []saved, has int) {
	c, s := v.cache, v.server
	base := c.baseOf(ctx, s, v.prompt, nil, stored)
	if len(base)-has < worthKeeping || v.readEarly(ctx, base) != nil {
		return
	}
	v.marked = len(base)
	v.settle(false, markLasts)
	if verdict := c.verdictOf(s); v.maySave() && verdict.works() && verdict.savesQuickly(len(base), len(base)) && s.unchanged() {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(Hurried))
		defer cancel()
		j := v.saving(seat{number: *v.Seat, Owner: v.claim.owner, Marked: markLasts})
		_, err := j.saveBase(ctx, verdict, base, stored)
		j.report(ctx, err)
	}
}

func (v *Visit) settle(afresh bool, marked int) {
	v.Afresh = afresh
	v.cache.change(func() { v.seat.Unsettled, v.seat.Marked = afresh, marked })
}

// End frees the seat.
func (v *Visit) End(outcome Outcome) {
	c, s := v.cache, v.server
	began := outcome.Prompt > 0
	reused := max(outcome.Reused-v.Early, 0)
	if began || outcome.Finished {
		c.count(v.request.Model, counts{reused: int64(reused), read: int64(max(outcome.Prompt-reused, 0))})
	}
	if !v.Managed {
		v.endUnmanaged()
		return
	}
	if began && v.marked > 0 && outcome.Reused < v.marked/2 {
		s.altered.Store(true)
	}
	if began && v.expected > 0 {
		c.check(s, v.restored, v.expected, outcome.Reused)
	}
	keep := began && v.maySave() && outcome.Prompt >= worthKeeping && v.request.Body != nil
	untested := keep && c.verdictOf(s).Mode == client.SaveUntested

	c.mu.Lock()
	defer c.mu.Unlock()
	held := v.seat
	if held == nil {
		v.endUnseatedLocked()
		return
	}
	held.busy, held.Used = false, time.Now()
	if !outcome.Finished {
		held.abandoned = held.Used
	}
	if s.unseated > 0 || held.Owner != v.claim.owner { // someone else may be next in it
		held.empty()
		return
	}
	if (outcome.Answer <= 1 || !outcome.Finished) && outcome.Unread <= nearlyRead {
		held.Brink = v.claim.sum
	}
	held.Pins = held.Pins.after(outcome, v.anew)
	if began && s.window > 0 {
		held.last = v.request.Body
	}
	if began {
		held.Unsettled, held.Prompt, held.Tokens = false, outcome.Prompt, outcome.Prompt+outcome.Answer
	}
	if !keep || c.store.era() != v.era {
		held.earlier = nil
		return
	}
	held.body = v.request.Body
	if untested {
		c.probeSoonLocked(s)
	}
}

// endUnseatedLocked is End for a visit that held no seat of its own.
func (v *Visit) endUnseatedLocked() {
	if v.Afresh {
		v.server.unseated--
	}
	if v.Afresh || !v.server.table.seats[*v.Seat].belongsTo(v.claim.owner) {
		v.disownLocked()
	}
}
