//go:build long

package long

import (
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"gaiad/client"
	"gaiad/instance"
	"gaiad/integration/internal/harness"
	"gaiad/integration/internal/lessee"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

var (
	chaosFaults = flag.Int("chaos.faults", 80, "how many faults TestChaos injects for each seed")
	chaosSeed   = flag.Uint64("chaos.seed", 1, "the first seed of TestChaos")
	chaosSeeds  = flag.Uint64("chaos.seeds", 1, "how many seeds TestChaos runs, side by side")
	chaosOnly   = flag.String("chaos.only", "", "a regular expression for the names of the faults that TestChaos injects")
)

// chaos is a home under load, and what the test has seen and done to it.
type chaos struct {
	*harness.Scratch
	random    *rand.Rand
	unrelated proc.Process // its pid is planted in records, and any signal would end it

	app harness.OpenAIApp

	acknowledged sync.Map // the texts that custody has said it stored
	killed       sync.Map // the tokens of daemons that were given SIGKILL
	records      sync.Map // every record seen, by token
	holders      sync.Map // a count of slot holders, by the daemon's token

	streams, cutStreams, grants atomic.Int64
	answers                     map[string]*atomic.Int64 // by agent, and of the port
}

func TestChaos(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "it freezes processes", "linux", "darwin")
	for seed := *chaosSeed; seed < *chaosSeed+*chaosSeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			if !ranIsolated(t, seed) {
				runChaos(t, seed)
			}
		})
	}
}

func runChaos(t *testing.T, seed uint64) {
	c := &chaos{
		Scratch: harness.NewScratch(t), random: rand.New(rand.NewPCG(seed, 0)),
		answers: map[string]*atomic.Int64{"gaia": {}, "assistant": {}, "the port": {}},
	}
	c.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Slots: chaosSeats})
	c.InstallAgent("gaia")
	c.unrelated = c.Begin(c.CommandOf(harness.Standin(t, "agent"), "--linger")).Process
	c.Start()
	c.prepareState()
	batch := c.NewOpenAIApp("batch", "--priority", "background")

	ctx, stopLoad := context.WithCancel(context.Background())
	var load sync.WaitGroup
	defer load.Wait()
	defer stopLoad()
	defer func() {
		if t.Failed() {
			t.Logf("gaiad ps:\n%s", c.Run("ps").Stdout)
			c.Run("stop") // which ends the requests that are stuck
		}
	}()
	for _, work := range []func(context.Context, instance.Record){
		c.asker("gaia"), c.asker("gaia"), c.asker("assistant"), c.asker("assistant"), c.useSlot, c.useSlot, c.inspect,
		c.chatter(c.app), c.chatter(batch), c.chatter(batch), c.inspectSlot, c.writeSlowly,
	} {
		load.Go(func() { c.repeat(ctx, work) })
	}

	faults, names := c.weightedFaults()
	done, took := map[string]int{}, map[string]time.Duration{}
	for i := 0; i < *chaosFaults && !t.Failed(); i++ {
		name := names[c.random.IntN(len(names))]
		began := time.Now()
		faults[name]()
		awaited := 0.2 // at other times the next fault lands on the recovery from this one
		if !strings.HasPrefix(name, "hang up") {
			c.Must("start")
			awaited = 0.7
		}
		if c.random.Float64() < awaited {
			c.awaitAnswers(fmt.Sprintf("fault %d, %s", i, name))
		}
		done[name]++
		took[name] += time.Since(began)
	}
	c.awaitAnswers("the last fault")
	stopLoad()
	load.Wait()
	writes := c.checkState()

	testkit.Equal(t, "the unrelated process lives", c.unrelated.Alive(), true)
	c.Kill(c.unrelated.PID)
	c.Must("stop")
	testkit.Eventually(t, "no process is left", func() bool { return len(c.Processes()) == 0 })
	for _, name := range slices.Sorted(maps.Keys(done)) {
		t.Logf("%5d times, with recovery in %s: %s", done[name], took[name].Round(time.Millisecond), name)
	}
	t.Logf("seed %d, %d faults: %d streams ended in one terminal event, %d were cut by the SIGKILL of their daemon, %d slot grants, %d whole answers on the port, %d custody writes",
		seed, *chaosFaults, c.streams.Load(), c.cutStreams.Load(), c.grants.Load(), c.answers["the port"].Load(), writes)
}

// weightedFaults lists a hang-up several times, as it is the commonest fault in use and the quickest to recover from.
func (c *chaos) weightedFaults() (faults map[string]func(), names []string) {
	const hangUpWeight = 10
	faults = c.faults()
	maps.Copy(faults, c.stateFaults())
	maps.Copy(faults, c.shortageFaults())
	names = slices.Collect(maps.Keys(faults))
	for name, fault := range c.hangUpFaults() {
		faults[name], names = fault, append(names, slices.Repeat([]string{name}, hangUpWeight)...)
	}
	only := regexp.MustCompile(*chaosOnly)
	names = slices.DeleteFunc(names, func(name string) bool { return !only.MatchString(name) })
	slices.Sort(names)
	return faults, names
}

func (c *chaos) awaitAnswers(after string) {
	before, grants := map[string]int64{}, c.grants.Load()
	for agent, count := range c.answers {
		before[agent] = count.Load()
	}
	c.mustWrite(after)
	for agent, count := range c.answers {
		testkit.Eventually(c.T, agent+" answers again after "+after, func() bool { return count.Load() > before[agent] })
	}
	testkit.Eventually(c.T, "the slot is granted again after "+after, func() bool { return c.grants.Load() > grants })
}

func (c *chaos) repeat(ctx context.Context, work func(context.Context, instance.Record)) {
	for pace := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-pace {
		if record, err := instance.Read(c.Paths); err == nil && record.PID != c.unrelated.PID {
			c.records.Store(record.Token, record)
			limited, cancel := context.WithTimeout(context.Background(), 2*testkit.Patience)
			work(limited, record)
			cancel()
		}
	}
}

// asker checks that a stream whose daemon lives ends in exactly one terminal event.
func (c *chaos) asker(agent string) func(context.Context, instance.Record) {
	return func(ctx context.Context, record instance.Record) {
		if _, err := client.New(record.URL(), record.Token).EnsureAgent(ctx, agent, client.EnsureRequest{}); err != nil {
			return
		}
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, record.URL()+"/v1/"+agent+"/query?tokens=10&gap=5ms",
			strings.NewReader(harness.QueryBody("q", uuid.NewString())))
		request.Header.Set("Authorization", "Bearer "+record.Token)
		response, err := loopback.Client.Do(request)
		if err != nil {
			return
		}
		defer response.Body.Close()
		stream, err := io.ReadAll(response.Body)
		_, killed := c.killed.Load(record.Token)
		switch terminal := harness.TerminalEvents(string(stream)); {
		case response.StatusCode != http.StatusOK:
		case err != nil && killed:
			c.cutStreams.Add(1)
		case err != nil || len(terminal) != 1:
			c.T.Errorf("a stream of %s ended with %d terminal events and the error %v:\n%s", agent, len(terminal), err, stream)
		default:
			c.streams.Add(1)
			if terminal[0].Type == "final" {
				c.answers[agent].Add(1)
			}
		}
	}
}

// useSlot checks that the slot never has two plain leases.
func (c *chaos) useSlot(ctx context.Context, record instance.Record) {
	daemon := client.New(record.URL(), record.Token)
	name := uuid.NewString()
	_, release, err := lessee.Hold(ctx, record, client.SlotRequest{Model: "tiny-a", Name: name, Priority: client.Interactive})
	if err != nil {
		return
	}
	defer release()
	c.grants.Add(1)
	counter, _ := c.holders.LoadOrStore(record.Token, new(atomic.Int32))
	holders := counter.(*atomic.Int32)
	defer holders.Add(-1)
	if holders.Add(1) > 1 {
		c.T.Error("two clients hold the slot")
	}
	if queue, err := daemon.Queue(ctx); err == nil && queue.Active != nil && queue.Active.Name != name {
		c.T.Errorf("we hold the slot, and so does %+v", queue.Active)
	}
}

// inspect checks that there are never two daemons or two Lemonades.
func (c *chaos) inspect(ctx context.Context, newest instance.Record) {
	if servers := c.find(proc.Process.IsLemonade); len(servers) > 1 && servers[0].Alive() && servers[1].Alive() {
		c.T.Errorf("two Lemonades: %v", servers)
	}
	// One daemon may still be exiting as the next begins, but it must have stopped serving.
	for _, daemon := range c.find(proc.Process.IsDaemon) {
		for _, value := range c.records.Range {
			older := value.(instance.Record)
			if older.PID != daemon.PID || older.StartedAt >= newest.StartedAt {
				continue
			}
			if _, err := client.New(older.URL(), older.Token).Status(ctx); err == nil {
				c.T.Errorf("two daemons: %d and %d", older.PID, newest.PID)
			}
		}
	}
}

// find lists the home's processes of one kind. A fork that has yet to exec leads no session, and is left out.
func (c *chaos) find(kind func(proc.Process) bool) (found []proc.Process) {
	for process := range c.Processes() {
		if entry, err := proc.Find(process.PID); err == nil && entry.Session == entry.PID && kind(process) {
			found = append(found, process)
		}
	}
	return found
}
