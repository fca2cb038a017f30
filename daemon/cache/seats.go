package cache

import (
	"cmp"
	"hash/crc32"
	"math"
	"slices"
	"time"
)

const (
	// gaiaSeats are the first seats, which GAIA's programs ask for by number: one for the conversation, and one for side work.
	gaiaSeats = 2
	// enoughSeats is the number from which those are left alone even before GAIA has been seen.
	enoughSeats = 6

	chainBlock    = 64 // bytes
	bytesPerToken = 3
	// halfWorth is the age at which a seat's content is half as likely to be wanted again.
	halfWorth = 10 * time.Minute
	// backgroundWorth is what a token is worth when nobody waits for it.
	backgroundWorth = 0.1
	// leavingTime is how long llama-server may work on for a caller that has hung up.
	leavingTime = 2 * time.Second
	// answerRoom is kept free for an answer. For a longer one, the server empties idle seats by itself.
	answerRoom = 512
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// chain has a running checksum for each block of a prompt's text. A wrong match costs only time, since the server compares tokens.
type chain []uint32

func chainOf(text []byte) (sums chain) {
	var sum uint32
	for ; len(text) >= chainBlock; text = text[chainBlock:] {
		sum = crc32.Update(sum, castagnoli, text[:chainBlock])
		sums = append(sums, sum)
	}
	return sums
}

// shared is the length of the start that two lists have in common.
func shared[T comparable](a, b []T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// seat is what one of llama-server's seats is believed to hold. Its exported fields outlast a restart of the daemon.
type seat struct {
	Owner      string    `json:"owner"` // empty if unknown
	Native     bool      `json:"native"`
	Background bool      `json:"background"`
	Unsettled  bool      `json:"unsettled"` // the server may still hold the prompt of whoever had it before
	Chain      chain     `json:"chain"`
	Prompt     int       `json:"prompt"` // the tokens that the chain stands for
	Tokens     int       `json:"tokens"` // with the answer
	Marked     int       `json:"marked"` // for how many more requests the checkpoint at its base will last
	Brink      uint32    `json:"brink"`  // its prompt's sum, if it may hold just what a request will send again; see stepAside
	Pins       pins      `json:"pins"`
	Used       time.Time `json:"used"`

	number        int
	busy          bool
	oneOff        bool      // as its claim was
	abandoned     time.Time // when its last request was broken off
	exact         []int32   // its tokens, in place of a chain, after the cache's own work
	last          []byte    // its request, on a sliding-window model
	exposed       exposure  // in a snapshot
	body, earlier []byte    // the last two requests, while they may be saved
}

// claim is what the table needs to know of a request.
type claim struct {
	owner              string
	native, background bool
	wanted             *int // the seat that one of GAIA's programs asks for
	opening            bool // it holds no earlier answer
	chain              chain
	sum                uint32 // of all of its text
	tokens             int
}

// oneOff is side work, which seldom has a second turn.
func (c claim) oneOff() bool { return c.opening && (c.background || c.tokens < worthKeeping) }

// supersededBy keeps an owner's one-offs to one seat, since every idle token slows the reading in all seats.
func (s *seat) supersededBy(c claim) bool {
	return s.oneOff && c.oneOff() && s.Owner == c.owner && (c.tokens >= worthKeeping || s.Prompt < worthKeeping)
}

// extendedBy reports whether a request goes on from the seat's prompt.
func (s *seat) extendedBy(c claim) bool {
	return s.belongsTo(c.owner) && len(s.Chain) > 0 && shared(s.Chain, c.chain) == len(s.Chain)
}

func (s *seat) belongsTo(owner string) bool { return s.Owner == owner && !s.Unsettled }

// common estimates how many of the seat's tokens a request begins with.
func (s *seat) common(c claim) int {
	switch {
	case !s.belongsTo(c.owner):
		return 0
	case s.extendedBy(c):
		return s.Tokens
	case s.Chain == nil && s.exact != nil && c.tokens > s.Tokens/2: // a short request is side work
		return s.Tokens
	}
	return s.Prompt * shared(s.Chain, c.chain) / max(len(s.Chain), 1)
}

// worth is what losing so many of the seat's tokens is expected to cost.
func (s *seat) worth(tokens int, now time.Time) float64 {
	return float64(tokens) * weight(s.Background) / (1 + max(now.Sub(s.Used), 0).Seconds()/halfWorth.Seconds())
}

func weight(background bool) float64 {
	if background {
		return backgroundWorth
	}
	return 1
}

// table is the seats of one loaded model. It does no I/O and reads no clock.
type table struct {
	seats   []seat
	window  int // of a sliding-window model whose checkpoints may not fit, or 0
	context int // the tokens that all seats share, or 0 if each has its own
}

func newTable(seats, context int) table {
	t := table{seats: make([]seat, seats), context: context}
	for i := range t.seats {
		t.seats[i].number = i
	}
	return t
}

// estimate gives a request's tokens from those of the owner's seat that is most like it, and the bytes that this does not cover.
func (t *table) estimate(c claim) (tokens, unknown int) {
	known := 0
	for i := range t.seats {
		s := &t.seats[i]
		if blocks := shared(s.Chain, c.chain); s.belongsTo(c.owner) && blocks > known {
			tokens, known = s.Prompt*blocks/len(s.Chain), blocks
		}
	}
	unknown = (len(c.chain) - known + 1) * chainBlock
	return tokens + unknown/bytesPerToken, unknown
}

// choose returns the free seat that costs least: what the request must read there, and what others must then read again.
// It is nil if there is none. gaia says that GAIA's programs are about.
func (t *table) choose(c claim, gaia bool, now time.Time) (best *seat) {
	if c.wanted != nil {
		if n := *c.wanted; n >= 0 && n < len(t.seats) && !t.seats[n].busy {
			return &t.seats[n]
		}
		return nil
	}
	least := math.Inf(1)
	for i := range t.seats {
		s := &t.seats[t.preferred(i, c)]
		common := s.common(c)
		loss := s.worth(s.Tokens-common, now)
		if s.supersededBy(c) {
			loss = -1 // better than an empty seat
		}
		cost := weight(c.background)*float64(max(c.tokens-common, 0)) + loss
		if now.Sub(s.abandoned) < leavingTime && !s.extendedBy(c) && !c.background {
			cost += worthKeeping
		}
		if t.reserved(s, c, gaia) {
			cost += float64(gaiaSeats-s.number) * math.MaxInt32
		}
		if !s.busy && cost < least {
			best, least = s, cost
		}
	}
	return best
}

// preferred gives the seats in the order that breaks ties. Among many, it puts late the third, which later GAIAs take,
// and the last, which the server gives to a request that names none. Among few, side work keeps away from the first.
func (t *table) preferred(rank int, c claim) int {
	switch {
	case len(t.seats) >= enoughSeats:
		return (rank + gaiaSeats + 1) % len(t.seats)
	case c.background || c.tokens < worthKeeping:
		return len(t.seats) - 1 - rank
	}
	return rank
}

// reserved seats are taken only when all others are busy.
func (t *table) reserved(s *seat, c claim, gaia bool) bool {
	if len(t.seats) >= enoughSeats {
		return s.number < gaiaSeats
	}
	return gaia && !c.native && s.number == 0
}

// take gives a seat to a request.
func (s *seat) take(c claim, now time.Time) {
	before := *s
	*s = seat{
		number: s.number, busy: true, Owner: c.owner, Native: c.native, Background: c.background, oneOff: c.oneOff(),
		Pins:  pins{before.Pins.Oldest, before.Pins.Latest, math.MaxInt},
		Chain: c.chain, Prompt: c.tokens, Tokens: c.tokens, Used: now,
		// GAIA's programs also reach the server past the gateway, and keep what they put there.
		Unsettled: !before.belongsTo(c.owner) && (c.wanted == nil || before.Owner != ""),
	}
	if !s.Unsettled {
		s.earlier = before.body
	}
	if before.common(c) >= worthKeeping {
		s.Marked = max(before.Marked-1, 0)
	}
}

// crowding returns the idle seats to empty so that the others and an answer fit, beginning with those whose tokens are worth least.
func (t *table) crowding(now time.Time) (unwanted []*seat) {
	held := 0
	for i := range t.seats {
		s := &t.seats[i]
		if s.Owner == "" { // it may be GAIA's by now
			continue
		}
		held += s.Tokens
		if s.busy {
			held += answerRoom
		} else if s.Tokens > 0 {
			unwanted = append(unwanted, s)
		}
	}
	slices.SortStableFunc(unwanted, func(a, b *seat) int { return cmp.Compare(a.worth(1, now), b.worth(1, now)) })
	for i, s := range unwanted {
		if t.context == 0 || held <= t.context {
			return unwanted[:i]
		}
		held -= s.Tokens
	}
	return unwanted
}

// spare returns a seat that the cache's own work can fill with so many tokens at no loss to anyone, or nil.
func (t *table) spare(tokens int, gaia bool, now time.Time) *seat {
	c := claim{owner: ownWork, background: true, tokens: tokens}
	s := t.choose(c, gaia, now)
	if s == nil || (s.Owner != "" && s.Tokens >= worthKeeping) || t.reserved(s, c, gaia) {
		return nil
	}
	for _, other := range t.seats {
		tokens += other.Tokens
	}
	if t.context > 0 && tokens > t.context {
		return nil
	}
	return s
}

// ownWork owns a seat that holds nobody's prompt.
const ownWork = "gaiad"

func (s *seat) empty() { *s = seat{number: s.number} }

// forget keeps some owners' seats from being saved.
func (t *table) forget(its func(owner string) bool) {
	for i := range t.seats {
		if s := &t.seats[i]; its(s.Owner) {
			s.body, s.earlier = nil, nil
		}
	}
}

// disown gives up knowing what some seats hold. Their next requests read everything.
func (t *table) disown(unknown func(*seat) bool) {
	for i := range t.seats {
		if s := &t.seats[i]; unknown(s) {
			*s = seat{number: s.number, busy: s.busy, Tokens: s.Tokens}
		}
	}
}
