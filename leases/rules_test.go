package leases

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

func TestSleepEndsNoLeaseAndPassesNoIdleTime(t *testing.T) {
	start := time.Unix(1e9, 0)
	r := newRules(start)
	r.timeout = time.Minute
	r.observe(lemonade.Activity{Running: true})
	r.add(&lease{Registrant: client.Registrant{Agent: true}, renewed: start})
	r.advance(start.Add(30 * time.Second))
	woke := start.Add(8 * time.Hour)
	testkit.Equal(t, "leases lapsed at waking", len(r.advance(woke)), 0)
	at, _ := r.stopAt()
	testkit.Equal(t, "time left before the stop", at.Sub(woke), 30*time.Second)
	testkit.Equal(t, "leases lapsed a minute later", len(r.advance(woke.Add(time.Minute))), 0)
	testkit.Equal(t, "leases lapsed two minutes later", len(r.advance(woke.Add(2*time.Minute))), 1)
}

// simulation drives the rules as the registry does, and keeps its own account of what is true.
type simulation struct {
	*rules
	t      *testing.T
	random *rand.Rand
	counts map[action]int

	server    lemonade.Activity
	working   bool // the daemon is busy
	live      []*lease
	appClosed bool
	awake     time.Duration // the time that has passed, sleep apart
	lastUse   time.Duration // on that clock
}

func (s *simulation) end(l *lease) {
	s.live = slices.DeleteFunc(s.live, func(other *lease) bool { return other == l })
	s.appClosed = s.appClosed || (l.Kind == client.KindApp && !l.Agent)
}

func (s *simulation) inUse() bool {
	return s.working || s.server.InFlight != "" || slices.ContainsFunc(s.live, func(l *lease) bool { return !l.Agent })
}

// pass lets time go by, looking whenever the rules ask to.
func (s *simulation) pass(length time.Duration) {
	for end := s.now.Add(length); s.now.Before(end); {
		next := s.nextCheck()
		if !next.After(s.now) {
			s.t.Fatal("the rules ask to look again at once, which would spin")
		}
		next = slices.MinFunc([]time.Time{next, end}, time.Time.Compare)
		s.awake += next.Sub(s.now)
		if s.inUse() {
			s.lastUse = s.awake
		}
		for _, l := range s.advance(next) {
			testkit.Equal(s.t, "time without renewal at the lapse", next.Sub(l.renewed), leaseTTL)
			s.end(l)
		}
		s.evaluate()
	}
}

func (s *simulation) evaluate() {
	s.setBusy(s.working)
	if s.held() {
		return
	}
	s.observe(s.server)
	wanted := s.decide()
	s.counts[wanted]++
	switch {
	case wanted == wait:
		return
	case s.inUse() || !s.server.Running:
		s.t.Fatalf("action %d on a server that is in use or stopped", wanted)
	case wanted == unload && !s.appClosed:
		s.t.Fatal("an unload though no app has closed")
	case wanted == stop && (s.timeout == 0 || s.awake-s.lastUse < s.timeout):
		s.t.Fatalf("a stop %s after the last use, with a timeout of %s", s.awake-s.lastUse, s.timeout)
	case wanted == stop:
		s.server = lemonade.Activity{}
	}
	s.done(wanted, true)
	s.appClosed, s.server.Traffic = false, ""
}

func (s *simulation) step() {
	switch s.random.IntN(12) {
	case 0:
		kind := []string{client.KindApp, client.KindCLI}[s.random.IntN(2)]
		l := &lease{Registrant: client.Registrant{Kind: kind, Agent: s.random.IntN(4) == 0}, renewed: s.now}
		s.add(l)
		s.live = append(s.live, l)
	case 1, 2:
		if len(s.live) > 0 {
			l := s.live[s.random.IntN(len(s.live))]
			s.remove(l)
			s.end(l)
		}
	case 3:
		s.server.Running, s.lastUse = true, s.awake
		s.neededAt = s.now
	case 4:
		if s.server.Running {
			s.server.Traffic, s.lastUse = fmt.Sprint(s.random.Int64()), s.awake
			s.server.InFlight = []string{"", "a request"}[s.random.IntN(2)]
		}
	case 5:
		s.working = true
	case 6, 7:
		s.working, s.server.InFlight = false, ""
	case 8:
		s.timeout = time.Duration(s.random.IntN(4)) * time.Minute
	case 9:
		testkit.Equal(s.t, "leases lapsed by sleep", len(s.advance(s.now.Add(time.Hour))), 0)
	default:
		s.pass(time.Duration(s.random.Int64N(int64(4 * time.Minute))))
	}
	s.evaluate()
}

func TestRulesNeverBreakWorkAndAlwaysFreeTheMemory(t *testing.T) {
	counts := map[action]int{}
	for seed := range uint64(300) {
		s := &simulation{rules: newRules(time.Unix(1e9, 0)), t: t, random: rand.New(rand.NewPCG(seed, 0)), counts: counts}
		s.evaluate()
		for range 200 {
			s.step()
		}
		s.working, s.server.InFlight, s.timeout = false, "", 5*time.Minute
		s.evaluate()
		s.pass(leaseTTL + quietTime)
		testkit.Equal(t, "an unload is still due", s.unloadDue(), false)
		s.pass(s.timeout)
		if s.server.Running || t.Failed() {
			t.Fatalf("seed %d; the server runs: %t", seed, s.server.Running)
		}
	}
	if counts[unload] < 100 || counts[stop] < 100 {
		t.Errorf("the runs did too little to show anything: %v", counts)
	}
}
