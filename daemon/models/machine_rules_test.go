package models

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"gaiad/internal/hardware"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
)

const mib = 1 << 20

// computer has one gauge of 16,000 MiB, which is low below 1,600. It does as the pressure rules say.
type computer struct {
	seen     idleRules
	rules    pressureRules
	now      time.Time
	card     int
	others   int64
	models   map[string]int64
	uses     map[string]int
	working  string
	kept     []string
	unloaded []string
}

func (c *computer) run(length time.Duration) {
	for range length / memoryCheckEvery {
		c.now = c.now.Add(memoryCheckEvery)
		c.uses[c.working]++
		gauge := hardware.Gauge{Card: c.card, Total: 16000 * mib, Available: (16000 - c.others) * mib}
		footprints := map[string]footprint{}
		var loaded []modelserver.LoadedModel
		for name, size := range c.models {
			gauge.Available -= size * mib
			footprints[name] = footprint{bytes: size * mib, onGPU: name != "cpu"}
			loaded = append(loaded, usedAt(name, c.uses[name]))
		}
		c.seen.observe(c.now, loaded, nil)
		c.rules.observe(c.now, []hardware.Gauge{gauge}, footprints, c.working != "")
		if short, models := c.rules.shortage(&c.seen, c.kept); len(models) > 0 {
			c.unloaded = append(c.unloaded, models[0])
			delete(c.models, models[0])
			if slices.Contains(c.kept, models[0]) {
				c.rules.gaveWay(models[0], short)
			}
		}
	}
}

func newComputer(card int, models map[string]int64) *computer {
	c := &computer{now: time.Now(), card: card, others: 4000, models: models, uses: map[string]int{}, kept: []string{"kept"}}
	c.run(time.Minute)
	return c
}

func TestPressureRules(t *testing.T) {
	type sizes = map[string]int64
	for name, test := range map[string]struct {
		card     int
		models   sizes
		then     func(c *computer)
		unloaded string
	}{
		"a model that fills the machine": {0, sizes{"a": 11900}, func(*computer) {}, "[]"},
		"a model that grows":             {0, sizes{"a": 5000}, func(c *computer) { c.models["a"] = 11900 }, "[]"},
		"growth with room to spare":      {0, sizes{"a": 5000}, func(c *computer) { c.others = 9000 }, "[]"},
		"growth into a shortage":         {0, sizes{"a": 5000}, func(c *computer) { c.others = 10000 }, "[a]"},
		"a second model on a GPU":        {1, sizes{"a": 5000}, func(c *computer) { c.models["b"] = 6900 }, "[]"},
		"a model that works":             {0, sizes{"a": 5000}, func(c *computer) { c.others, c.working = 10900, "a" }, "[]"},
		"a GPU that it does not use":     {1, sizes{"cpu": 0}, func(c *computer) { c.others = 15900 }, "[]"},
		"a spike": {0, sizes{"a": 5000}, func(c *computer) {
			c.others = 10900
			c.run(memoryCheckEvery)
			c.others = 4000
		}, "[]"},
		"a model's buffers on a GPU": {1, sizes{"a": 10000}, func(c *computer) {
			c.models["a"], c.working = 11000, "a"
			c.run(memoryCheckEvery)
			c.working = ""
		}, "[]"},
		"only as many as needed": {0, sizes{"a": 3000, "b": 3000, "kept": 3000}, func(c *computer) {
			c.working = "a"
			c.run(time.Minute)
			c.others, c.working = 6900, ""
		}, "[b]"},
		"the kept one last": {1, sizes{"a": 300, "z": 300, "kept": 300}, func(c *computer) { c.others = 15000 }, "[a z kept]"},
		"a load in spite of a shortage": {0, sizes{"a": 5000}, func(c *computer) {
			c.others = 10900
			c.run(time.Minute)
			c.models["a"] = 5000
		}, "[a]"},
	} {
		c := newComputer(test.card, test.models)
		test.then(c)
		c.run(time.Hour)
		testkit.Equal(t, name, fmt.Sprint(c.unloaded), test.unloaded)
	}
}

func TestAKeptModelAwaitsLastingRelief(t *testing.T) {
	for _, size := range []int64{5000, 11000} { // the second leaves the machine low by itself
		for card := range 2 {
			c := newComputer(card, map[string]int64{"kept": size})
			away := func(others int64, length time.Duration) string {
				c.others = others
				c.run(length)
				return fmt.Sprint(slices.Collect(maps.Keys(c.rules.absent)))
			}
			testkit.Equal(t, "while only its own room is free", away(15900-size, time.Hour), "[kept]")
			testkit.Equal(t, "after a short relief", away(4000, reliefTime-time.Minute), "[kept]")
			away(15900-size, time.Minute)
			testkit.Equal(t, "after another", away(4000, reliefTime-time.Minute), "[kept]")
			testkit.Equal(t, "after a lasting one", away(4000, 2*time.Minute), "[]")
		}
	}
}

func TestPauseRules(t *testing.T) {
	var seen idleRules
	var rules pauseRules
	start := time.Now()
	due := func(after time.Duration, loaded ...modelserver.LoadedModel) string {
		seen.observe(start.Add(after), loaded, nil)
		return fmt.Sprint(rules.due(&seen))
	}
	answering := modelserver.LoadedModel{Name: "chat", Busy: true}
	testkit.Equal(t, "at once", due(0, answering, usedAt("embed", 1)), "[embed]")
	testkit.Equal(t, "as the answer ends", due(time.Second, usedAt("chat", 1)), "[chat]")
	rules.unloaded("chat")
	testkit.Equal(t, "after a person's question", due(2*time.Second, usedAt("chat", 2)), "[]")
	testkit.Equal(t, "soon after that", due(2*time.Second+pauseLinger, usedAt("chat", 2)), "[chat]")
}

func TestBatteryRules(t *testing.T) {
	var rules batteryRules
	now := time.Now()
	for _, step := range []struct {
		percent, level int
		inUse, low     bool
	}{
		{21, 20, true, false}, {20, 20, true, true}, {22, 20, true, true}, {5, 20, false, false},
		{22, 20, true, false}, {5, 20, true, true}, {0, 0, true, false}, {100, 100, true, true}, {60, 20, true, false},
	} {
		rules.observe(now, hardware.Battery{Present: true, InUse: step.inUse, Percent: step.percent}, step.level)
		testkit.Equal(t, fmt.Sprintf("%+v", step), rules.low, step.low)
	}
	rules.observe(now, hardware.Battery{}, 100)
	testkit.Equal(t, "with no battery", rules, batteryRules{readAt: now.Add(time.Hour)})
}
