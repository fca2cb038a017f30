package broker

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

const testContext = 1000

var testKinds = map[string]Kind{
	"a": {Pool: "llm"}, "b": {Pool: "llm"}, "c": {Pool: "llm"}, "embed": {Pool: "embedding"},
	"npu-chat": {Pool: "llm", NPU: true}, "npu-speech": {Pool: "transcription", NPU: true},
}

// server loads and evicts as Lemonade does, and fails the test where Lemonade would make someone wait or fail.
type server struct {
	t             *testing.T
	places, seats int

	mu      sync.Mutex // guards the rest
	loaded  []string   // least recently used first
	running map[string][]Request
	peak    int
}

func newServer(t *testing.T, places, seats int) (*server, *Broker) {
	s, b := &server{t: t, places: places, seats: seats, running: map[string][]Request{}}, newBroker(t)
	b.SurveyWith(s.survey, func(context.Context, Survey) bool { return true })
	return s, b
}

func (s *server) survey(context.Context) Survey {
	s.mu.Lock()
	survey := Survey{Kinds: testKinds, Places: map[string]int{"llm": s.places, "embedding": s.places, "transcription": s.places}}
	for _, name := range s.loaded {
		survey.Loaded = append(survey.Loaded, Loaded{Name: name, Seats: s.seats, Context: testContext, Numbered: true, Busy: len(s.running[name]) > 0})
	}
	s.mu.Unlock()
	time.Sleep(3 * time.Millisecond) // so that it can be out of date when it arrives
	return survey
}

// serve answers one request, unless stop closes first.
func (s *server) serve(r Request, length time.Duration, stop <-chan struct{}) (complete bool) {
	defer s.end(r)
	if !s.begin(r) {
		time.Sleep(300 * time.Millisecond)
		s.mu.Lock()
		s.loaded = append(s.loaded, r.Model)
		s.mu.Unlock()
	}
	select {
	case <-time.After(length):
		return true
	case <-stop:
		return false
	}
}

func (s *server) begin(r Request) (loaded bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[r.Model] = append(s.running[r.Model], r)
	s.checkCapacity(r)
	if i := slices.Index(s.loaded, r.Model); i >= 0 {
		s.loaded = append(slices.Delete(s.loaded, i, i+1), r.Model)
		return true
	}
	kind := testKinds[r.Model]
	var pool []string
	for _, name := range slices.Clone(s.loaded) {
		if kind.NPU && testKinds[name].NPU {
			s.evict(name, r)
		} else if testKinds[name].Pool == kind.Pool {
			pool = append(pool, name)
		}
	}
	if len(pool) >= s.places {
		s.evict(pool[0], r)
	}
	return false
}

func (s *server) evict(name string, by Request) {
	if len(s.running[name]) > 0 {
		s.t.Errorf("%s for %s evicted %s in mid-answer", by.Name, by.Model, name)
	}
	s.loaded = slices.DeleteFunc(s.loaded, func(other string) bool { return other == name })
}

func (s *server) checkCapacity(r Request) {
	tokens, leases, inPool, leasesInPool, models, all := 0, 0, 0, 0, 0, 0
	for name, requests := range s.running {
		samePool := testKinds[name].Pool == testKinds[r.Model].Pool
		if samePool && len(requests) > 0 {
			models++
		}
		for _, other := range requests {
			all++
			if other.Work == nil {
				leases++
			} else if name == r.Model {
				tokens += other.Work.Prompt + other.Work.Answer
			}
			if samePool {
				inPool++
			}
			if samePool && other.Work == nil {
				leasesInPool++
			}
		}
	}
	s.peak = max(s.peak, all)
	if leases > 1 || (leasesInPool > 0 && inPool > 1) || models > s.places || len(s.running[r.Model]) > s.seats || tokens > testContext {
		s.t.Errorf("%s for %s: %d plain leases, %d tokens and %d models among %v", r.Name, r.Model, leases, tokens, models, s.running)
	}
}

func (s *server) end(r Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[r.Model] = slices.DeleteFunc(s.running[r.Model], func(other Request) bool { return other.Name == r.Name })
}

// outcome is what became of one request.
type outcome struct {
	attempts, answers int
	began             time.Time // its last attempt
	err               error
}

// run makes a request as the port does. A streamed one commits as it begins.
func (s *server) run(ctx context.Context, b *Broker, r Request, length time.Duration, streamed bool) (o outcome) {
	turn, err := b.Enter(ctx, r, nil)
	if err != nil {
		return outcome{err: err}
	}
	defer turn.Release()
	o.err = turn.Do(ctx, func(attempt Attempt) error {
		o.attempts, o.began = o.attempts+1, time.Now()
		if streamed && attempt.Commit() != nil {
			return ErrInterrupted
		}
		stop := make(chan struct{})
		defer attempt.OnInterrupt(func() { close(stop) })()
		if !s.serve(r, length, stop) {
			if streamed {
				s.t.Errorf("%s was cut", r.Name)
			}
			return ErrInterrupted
		}
		o.answers++
		return nil
	})
	return o
}

func shared(name, model string, priority client.Priority) Request {
	return Request{Name: name, Model: model, Priority: priority, Work: &Work{Prompt: 10, Answer: 10, Interruptible: true}}
}

// start returns once the request has come as far as it can in a second.
func (s *server) start(b *Broker, r Request, length time.Duration) <-chan outcome {
	done := make(chan outcome, 1)
	go func() { done <- s.run(context.Background(), b, r, length, false) }()
	time.Sleep(time.Second)
	return done
}

const callerCount, longest = 16, 20 * time.Second

// callAtRandom makes requests of every kind. Each must be answered once, unless its caller leaves.
func (s *server) callAtRandom(b *Broker, seed, caller uint64) {
	models := []string{"a", "a", "a", "a", "b", "b", "c", "embed", "embed", "npu-chat", "npu-speech"}
	random := rand.New(rand.NewPCG(seed, caller))
	upTo := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
	for i := range 12 {
		time.Sleep(upTo(4 * longest))
		r := shared(fmt.Sprint(seed, "/", caller, "/", i), models[random.IntN(len(models))], []client.Priority{client.Interactive, client.Background}[caller%2])
		r.Work.Prompt = random.IntN(testContext * 2 / 3)
		if random.IntN(8) == 0 {
			r.Work = nil
		}
		patience, impatient := ageLimit+3*callerCount*longest, random.IntN(6) == 0
		if impatient {
			patience = upTo(longest)
		}
		ctx, cancel := context.WithTimeout(s.t.Context(), patience)
		o := s.run(ctx, b, r, upTo(longest), random.IntN(3) == 0)
		cancel()
		if served := o.err == nil && o.answers == 1; o.attempts > 1+maxInterruptions || (!served && (!impatient || o.answers > 0)) {
			s.t.Errorf("%s: %+v", r.Name, o)
		}
	}
}

func TestSharingUnderRandomTraffic(t *testing.T) {
	peak, reruns := 0, uint64(0)
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			s, b := newServer(t, 1+int(seed%2), 1+int(seed%5))
			var callers sync.WaitGroup
			for caller := range uint64(callerCount) {
				callers.Go(func() { s.callAtRandom(b, seed, caller) })
			}
			callers.Wait()
			testkit.Equal(t, "busy at the end", b.Busy(), false)
			testkit.Equal(t, "sharers at the end", b.policy.sharers, 0)
			peak, reruns = max(peak, s.peak), reruns+b.record.interruptions
		})
	}
	if peak < 4 || reruns < 100 {
		t.Errorf("the traffic proves little: at most %d ran at once, and %d were interrupted", peak, reruns)
	}
}

func TestSharing(t *testing.T) {
	in := func(name string, places, seats int, test func(*testing.T, *server, *Broker)) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, b := newServer(t, places, seats)
				test(t, s, b)
				for b.Busy() {
					time.Sleep(time.Minute)
				}
			})
		})
	}
	in("newcomers do not starve a load", 1, 4, func(t *testing.T, s *server, b *Broker) {
		s.start(b, shared("first", "a", client.Interactive), 3*time.Second)
		began, load := time.Now(), s.start(b, shared("load", "b", client.Interactive), time.Second)
		for i := range 60 {
			s.start(b, shared(fmt.Sprint(i), "a", client.Interactive), 3*time.Second)
		}
		testkit.Equal(t, "its wait", (<-load).began.Sub(began), (maxOvertakes+3)*time.Second)
	})
	in("a person takes the seat of the latest background work, and no more", 1, 3, func(t *testing.T, s *server, b *Broker) {
		early, late := s.start(b, shared("early", "a", client.Background), time.Minute), s.start(b, shared("late", "a", client.Background), time.Minute)
		s.start(b, shared("one", "a", client.Interactive), 10*time.Second)
		began := time.Now()
		testkit.Equal(t, "the second person's wait", (<-s.start(b, shared("two", "a", client.Interactive), time.Second)).began.Sub(began) < 10*time.Millisecond, true)
		testkit.Equal(t, "attempts", fmt.Sprint((<-early).attempts, (<-late).attempts), "1 2")
		i := slices.IndexFunc(b.Turns(), func(turn client.SlotTurn) bool { return turn.Ending == interrupted })
		testkit.Equal(t, "the record", b.Turns()[i].Name+" for "+b.Turns()[i].InterruptedBy, "late for two")
	})
	in("work that the hold limit ends is told so", 1, 4, func(t *testing.T, _ *server, b *Broker) {
		request := shared("endless", "a", client.Background)
		request.MaxHold = time.Hour
		turn, err := b.Enter(t.Context(), request, nil)
		testkit.Check(t, err)
		defer turn.Release()
		err = turn.Do(t.Context(), func(attempt Attempt) error {
			<-attempt.Interrupted.Done()
			return context.Canceled
		})
		testkit.ErrorContains(t, err, "hold limit of 1h")
		testkit.Equal(t, "its status", fault.Status(err), http.StatusGatewayTimeout)
	})
	in("nothing is interrupted in vain", 1, 4, func(t *testing.T, s *server, b *Broker) {
		background := s.start(b, shared("background", "a", client.Background), 30*time.Second)
		s.start(b, shared("person", "a", client.Interactive), time.Minute)
		s.start(b, shared("other model", "b", client.Interactive), time.Second)
		testkit.Equal(t, "attempts", (<-background).attempts, 1)
	})
	in("an aged request is not interrupted", 1, 4, func(t *testing.T, s *server, b *Broker) {
		s.start(b, shared("long", "b", client.Interactive), ageLimit+5*time.Second)
		aged := s.start(b, shared("aged", "a", client.Background), time.Minute)
		time.Sleep(ageLimit + 10*time.Second)
		s.start(b, shared("person", "b", client.Interactive), time.Second)
		testkit.Equal(t, "attempts", (<-aged).attempts, 1)
	})
	in("a restart lets an interrupted request finish", 1, 1, func(t *testing.T, s *server, b *Broker) {
		background := s.start(b, shared("background", "a", client.Background), time.Minute)
		s.start(b, shared("person", "a", client.Interactive), time.Minute)
		b.Drain()
		testkit.Equal(t, "answers", (<-background).answers, 1)
	})
	in("a model that the server does not list runs alone", 2, 4, func(t *testing.T, s *server, b *Broker) {
		s.start(b, shared("known", "a", client.Interactive), time.Minute)
		s.start(b, shared("unlisted", "x", client.Interactive), time.Second)
		testkit.Equal(t, "reason", b.Queue().Waiting[0].WaitsFor, client.WaitUnknown)
	})
	sized := func(name string, priority client.Priority, work Work) Request {
		work.Interruptible = true
		return Request{Name: name, Model: "a", Priority: priority, Work: &work}
	}
	in("the answer that outgrows its share yields, and goes on when it fits", 1, 4, func(t *testing.T, s *server, b *Broker) {
		within := s.start(b, sized("within", client.Interactive, Work{Answer: 600}), time.Minute)
		turn := b.NewTurn(sized("growing", client.Interactive, Work{Answer: 100}), nil)
		defer turn.Release()
		var grants []bool
		testkit.Check(t, turn.Do(t.Context(), func(attempt Attempt) error {
			testkit.Check(t, attempt.Commit())
			grants = append(grants, turn.Grow(400), turn.Grow(500))
			if len(grants) == 2 {
				return Yield{Work{Answer: 500}}
			}
			return nil
		}))
		testkit.Equal(t, "its growth", fmt.Sprint(grants), "[true false true true]")
		testkit.Equal(t, "the neighbour's attempts", (<-within).attempts, 1)
	})
	in("background work makes way for a person's growing answer", 1, 4, func(t *testing.T, s *server, b *Broker) {
		background := s.start(b, sized("background", client.Background, Work{Answer: 600}), time.Minute)
		turn, err := b.Enter(t.Context(), sized("growing", client.Interactive, Work{Answer: 100}), nil)
		testkit.Check(t, err)
		testkit.Equal(t, "it may grow", turn.Grow(500), true)
		time.Sleep(time.Second)
		turn.Release()
		testkit.Equal(t, "attempts", (<-background).attempts, 2)
	})
	in("a long read yields to every question, and waits for its end", 1, 4, func(t *testing.T, s *server, b *Broker) {
		reader := s.start(b, sized("reader", client.Background, Work{Unread: 20000}), time.Minute)
		for range maxInterruptions + 2 {
			person := s.start(b, shared("person", "a", client.Interactive), 5*time.Second)
			testkit.Equal(t, "reason", b.Queue().Waiting[0].WaitsFor, client.WaitReading)
			<-person
			time.Sleep(time.Second)
		}
		testkit.Equal(t, "attempts", (<-reader).attempts, maxInterruptions+3)
	})
	in("what fits runs beside a lease, and out of its conversation's seat", 1, 2, func(t *testing.T, s *server, b *Broker) {
		<-s.start(b, shared("load", "a", client.Interactive), time.Second)
		grant, err := b.Acquire(t.Context(), Request{Model: "a", Holder: "gaia", renewable: true}, nil)
		testkit.Check(t, err)
		editor := b.NewTurn(sized("editor", client.Interactive, Work{Prompt: 200}), nil)
		testkit.Check(t, editor.Do(t.Context(), func(attempt Attempt) error {
			testkit.Equal(t, "its seat", attempt.Seat, 1)
			return nil
		}))
		editor.Release()
		s.start(b, sized("large", client.Interactive, Work{Prompt: 300}), time.Second)
		testkit.Equal(t, "reason", b.Queue().Waiting[0].WaitsFor, client.WaitContext)
		testkit.Check(t, b.Release("gaia", grant.LeaseID))
	})
	in("a forgotten lease is revoked only while someone waits", 1, 2, func(t *testing.T, s *server, b *Broker) {
		<-s.start(b, shared("load", "a", client.Interactive), time.Second)
		_, err := b.Acquire(t.Context(), Request{Model: "a"}, nil)
		testkit.Check(t, err)
		time.Sleep(5 * time.Minute)
		began := time.Now()
		waited := (<-s.start(b, shared("other", "b", client.Interactive), time.Second)).began.Sub(began)
		testkit.Equal(t, "the wait", waited.Truncate(time.Second), unusedLimit)
	})
}

type blockedLog chan struct{}

func (l blockedLog) Write(line []byte) (int, error) {
	<-l
	return len(line), nil
}

func TestABlockedLogDoesNotBlockTheBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := make(blockedLog)
		b := New(events.NewJournal(log), func() {})
		defer b.Close()
		defer close(log)
		take(t, b, `{"model":"expires"}`)
		take(t, b, `{"model":"next","timeout":null}`)
		testkit.Equal(t, "the holder", b.Queue().Active.Model, "next")
	})
}

// BenchmarkArrivals fills the queue and serves it, at the usual size and at ten times that.
func BenchmarkArrivals(b *testing.B) {
	const usual, allowed = 1000, 15
	for name, survey := range map[string]Survey{
		"lemonade":  {Kinds: testKinds, Loaded: []Loaded{{Name: "a", Seats: 4, Context: testContext}, {Name: "embed", Seats: 4}}},
		"unlimited": {Whole: &Loaded{Seats: Unlimited}},
	} {
		b.Run(name, func(b *testing.B) {
			var small, large time.Duration
			for b.Loop() {
				small += processorTime(b, 30, func() { arriveAndLeave(b, survey, usual) })
				large += processorTime(b, 3, func() { arriveAndLeave(b, survey, 10*usual) })
			}
			growth := float64(large) / float64(small)
			b.ReportMetric(float64(small.Nanoseconds())/usual/float64(b.N), "ns/request")
			b.ReportMetric(growth, "growth")
			if growth > allowed {
				b.Errorf("ten times the requests took %.1f times as long", growth)
			}
		})
	}
}

// processorTime is the mean of some runs. A busy machine disturbs it less than the clock.
func processorTime(b *testing.B, runs int, run func()) time.Duration {
	self := proc.Process{PID: os.Getpid()}
	before, err := self.CPUTime()
	testkit.Check(b, err)
	for range runs {
		run()
	}
	after, err := self.CPUTime()
	testkit.Check(b, err)
	return (after - before) / time.Duration(runs)
}

func arriveAndLeave(b *testing.B, survey Survey, size int) {
	broker, began := newBroker(b), time.Now()
	broker.surveys.latest = began.Add(time.Hour)
	broker.policy.observe(survey, broker.policy.moment(), began)
	for i := range size {
		w := &waiter{Request: shared("", []string{"a", "b", "embed"}[i%3], []client.Priority{client.Interactive, client.Background}[i%2])}
		w.Work.Interruptible = false
		_, err := broker.join(b.Context(), w, "", nil)
		testkit.Check(b, err)
	}
	for broker.Busy() {
		broker.leave(front(&broker.policy.holders))
	}
}
