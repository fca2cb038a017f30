package cache

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"gaiad/internal/testkit"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

// asks is a request whose text is each letter a thousand times, at a token a letter.
func asks(owner, letters string) claim {
	var text strings.Builder
	for _, letter := range letters {
		text.WriteString(strings.Repeat(string(letter), 1000))
	}
	return claim{owner: owner, chain: chainOf([]byte(text.String())), tokens: text.Len()}
}

func opening(c claim) claim {
	c.opening = true
	return c
}

func inBackground(c claim) claim {
	c.background = true
	return c
}

// serve takes a request through the table, and returns its seat.
func serve(t *table, c claim, gaia bool, now time.Time) *seat {
	s := t.choose(c, gaia, now)
	s.take(c, now)
	s.busy, s.Unsettled = false, false
	return s
}

func TestWhoSitsWhere(t *testing.T) {
	side, title := claim{owner: "a", tokens: 50}, claim{owner: "a", tokens: 50, opening: true}
	job := func(letters string) claim { return opening(inBackground(asks("a", letters))) }
	for name, c := range map[string]struct {
		seats    int
		gaia     bool
		requests []claim
		want     string
	}{
		"a conversation returns":            {8, false, []claim{asks("a", "ssq"), asks("b", "ssq"), asks("a", "ssqr")}, "[3 4 3]"},
		"a new one takes over for its base": {8, false, []claim{asks("a", "sssq"), asks("a", "sssx")}, "[3 3]"},
		"but not from a far longer one":     {8, false, []claim{asks("a", "sqqqq"), asks("a", "sx")}, "[3 4]"},
		"side work spares the first":        {2, false, []claim{asks("a", "ss"), side, inBackground(asks("b", "bbbbb")), side}, "[0 1 1 1]"},
		"GAIA keeps the first of two":       {2, true, []claim{asks("a", "ss"), asks("b", "tt")}, "[1 1]"},
		"GAIA's own request names its seat": {8, true, []claim{{owner: "gaia", native: true, wanted: new(0)}}, "[0]"},
		"a batch keeps to one seat":         {8, false, []claim{job("aa"), job("bb"), job("cc")}, "[3 3 3]"},
		"as titles do, sparing a long job":  {8, false, []claim{job("aa"), title, title}, "[3 4 4]"},
		"a job that goes on keeps its seat": {8, false, []claim{job("aa"), inBackground(asks("a", "aaq")), job("bb")}, "[3 3 4]"},
		"one too many takes the least useful": {
			6, false, []claim{asks("a", "aaa"), asks("b", "b"), asks("c", "cc"), asks("d", "dd"), asks("e", "e")}, "[3 4 5 2 4]",
		},
	} {
		table, got := newTable(c.seats, 0), []int{}
		for _, request := range c.requests {
			got = append(got, serve(&table, request, c.gaia, noon).number)
		}
		testkit.Equal(t, name, fmt.Sprint(got), c.want)
	}
}

func TestAFullContextDropsBackgroundWorkAndThenTheOldest(t *testing.T) {
	table := newTable(8, 10_000)
	serve(&table, asks("old", "aaa"), false, noon.Add(-time.Hour))
	serve(&table, asks("recent", "bbb"), false, noon)
	serve(&table, inBackground(asks("batch", "ccc")), false, noon)
	for letters, want := range map[string]string{"": "[]", "ddd": "[batch]", "dddd": "[batch old]", "ddddddd": "[batch old recent]"} {
		table.seats[7].take(asks("new", letters), noon)
		var owners []string
		for _, s := range table.crowding(noon) {
			owners = append(owners, s.Owner)
		}
		testkit.Equal(t, "dropped for "+letters, fmt.Sprint(owners), want)
	}
}

// The server's seats are modelled by whose prompt each holds. A request may be broken off before the server has begun it.
func TestNoRequestReusesAnothersSeat(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	table, holds, reused := newTable(3, 0), make([]string, 3), 0
	for range 5000 {
		c := asks(fmt.Sprint("key", random.IntN(5)), "ss")
		s := table.choose(c, false, noon)
		s.take(c, noon)
		if !s.Unsettled {
			testkit.Equal(t, "whose prompt is reused", holds[s.number], c.owner)
			reused++
		}
		if s.busy = false; random.IntN(3) > 0 {
			holds[s.number], s.Unsettled = c.owner, false
		}
	}
	testkit.Equal(t, "seats were reused", reused > 1000, true)
}

func TestWhichSavedPromptIsRestored(t *testing.T) {
	tokens := noise(3000)
	base, conversation := saved{entry{Tokens: 1500, StateBytes: 1}, tokens[:1500]}, saved{entry{Tokens: 2500, StateBytes: 1}, tokens[:2500]}
	boundary, whole := verdict{Mode: "boundary"}, verdict{Mode: "whole"}
	slow := verdict{Mode: "whole", Read: time.Millisecond, Restore: time.Millisecond / 3}
	for name, c := range map[string]struct {
		verdict   verdict
		prompt    []int32
		has, want int
	}{
		"the longest":                       {boundary, tokens, 0, 2500},
		"never exactly the prompt":          {boundary, tokens[:2500], 0, 1500},
		"a part only where it can go back":  {boundary, astray(tokens[:2001]), 0, 1500},
		"as a dense model can":              {whole, astray(tokens[:2001]), 0, 2000},
		"none for a few tokens":             {whole, tokens, 2400, 0},
		"none that is slower than the rest": {slow, tokens, 2000, 0},
	} {
		_, spared := bestOf([]saved{base, conversation}, c.verdict, c.prompt, c.has)
		testkit.Equal(t, name, spared, c.want)
	}
}

func TestAPromptIsWorkedOutAsLemonadeSendsIt(t *testing.T) {
	c, err := parseChat([]byte(`{"messages":[],"tools":[{"z":{"maxLength":524288,"minLength":1},"a":{"maxItems":2000,"maximum":1e9}}]}`))
	testkit.Check(t, err)
	testkit.Equal(t, "the tools", string(c.fields["tools"]), `[{"a":{"maxItems":2000,"maximum":1e9},"z":{"minLength":1}}]`)
}
