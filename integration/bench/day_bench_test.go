package bench

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

const (
	dayQuestion = 100 // with the template, 122 are new in each turn
	dayContext  = 65536
	mostInATurn = 400
)

// dayPlan is what differs from one day to another.
type dayPlan struct {
	kind      gguf.Kind
	prompt    int // tokens of each app's instructions
	noSaving  bool
	saveDelay time.Duration // for each token
}

// day is five apps and some background work, on one way to the model.
type day struct {
	dayPlan
	apps          []harness.OpenAIApp
	background    harness.OpenAIApp
	stop, restart func()
	pause         func()        // the person reads the first answer
	log           func() string // llama-server's, once it has ended

	steps     []string
	most      map[string]int     // tokens read in one turn of a step
	waits     map[string]float64 // milliseconds, of all turns of a step
	new, read int                // tokens that no request had held before, and all that llama-server read
	seeds     uint64
}

func (d *day) letters(count int) string {
	d.seeds++
	return harness.Letters(d.seeds, count)
}

const firstReadings = "prompts that are new"

func (d *day) say(talk *harness.Talk, step string) (turn harness.Turn) {
	d.waits[step] += timed(time.Millisecond, func() { turn = talk.Say(d.letters(dayQuestion)) })
	return turn
}

// once sends a request that has nothing in common with any other.
func (d *day) once(app harness.OpenAIApp, kind gguf.Kind, tokens int) *harness.Talk {
	talk := app.NewTalk(kind, d.letters(tokens))
	turn := d.say(talk, firstReadings)
	d.new, d.read = d.new+turn.Read+turn.Reused, d.read+turn.Read
	return talk
}

func (d *day) step(name string, talks ...*harness.Talk) {
	d.steps = append(d.steps, name)
	for _, talk := range talks {
		read := d.say(talk, name).Read
		d.most[name] = max(d.most[name], read)
		d.new, d.read = d.new+dayQuestion+22, d.read+read
	}
}

var promptRead = regexp.MustCompile(`prompt eval time = +[\d.]+ ms / +(\d+) tokens`)

func (d *day) run() {
	d.most, d.waits = map[string]int{}, map[string]float64{}
	agent := d.once(d.apps[0], d.kind, d.prompt)
	d.pause()
	d.step("the next turn", agent)
	for range 3 {
		d.once(d.background, d.kind, 1500)
	}
	d.step("after background work", agent)
	for range 3 {
		d.once(d.apps[1], d.kind, 50)
	}
	d.step("after another app", agent)
	talks := []*harness.Talk{agent}
	for _, app := range d.apps[1:] {
		talks = append(talks, d.once(app, d.kind, d.prompt))
	}
	d.step("five apps in turn", talks...)
	d.step("in a new conversation", talks[1].Afresh(), agent.Afresh())
	d.step("back in the old ones", talks[2:]...)
	d.once(d.apps[1], harness.ShortModel, 50)
	d.step("after another model", agent)
	d.stop()
	d.step("after the server's stop", agent, talks[2])
	d.restart()
	d.step("after a restart", agent, talks[3])
	d.stop()
	d.step("a new conversation after a stop", agent.Afresh())
	d.stop()
	logged := 0
	for _, match := range promptRead.FindAllStringSubmatch(d.log(), -1) {
		tokens, _ := strconv.Atoi(match[1])
		logged += tokens
	}
	d.read = max(d.read, logged) // the log also has what was read aside, but a server that is killed loses its last line
}

func dayThroughGaiad(b *testing.B, plan dayPlan) *day {
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	behaviour := s.RandomModels()
	behaviour.SaveDelay = plan.saveDelay
	s.InstallLemonade(harness.PinnedLemonade).Set(behaviour)
	s.Must("config", "set", "save_prompts", fmt.Sprint(!plan.noSaving))
	s.Setenv(fmt.Sprint("GAIA_CTX_SIZE=", dayContext))
	d := &day{
		dayPlan: plan, apps: []harness.OpenAIApp{s.EnableOpenAI()}, background: s.NewOpenAIApp("batch", "--priority", "background"),
		stop: func() { s.Must("lemonade", "stop") }, restart: func() { s.Must("stop"); s.Must("start") }, pause: func() { s.AwaitProbe() },
		log: func() string { return testkit.ReadFile(b, filepath.Join(s.Paths.Lemonade, "lemond.log")) },
	}
	for i := range 4 {
		d.apps = append(d.apps, s.NewOpenAIApp(fmt.Sprint("app", i)))
	}
	d.run()
	return d
}

// dayWithNoBroker has llama-server's defaults, with which it keeps idle prompts in memory.
func dayWithNoBroker(b *testing.B, plan dayPlan) *day {
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	(&harness.Lemond{S: s, Cache: s.Dir}).Set(s.RandomModels())
	server, process := s.RunLemond(harness.Standin(b, "lemond"), "", s.Dir)
	call := func(path, body string) {
		harness.Send(b, harness.NewRequest(b, http.MethodPost, server.BaseURL+path, "", body)).Want(200)
	}
	call("/models/"+string(plan.kind)+"/options", fmt.Sprintf(`{"ctx_size":%d}`, dayContext))
	app, unload := harness.OpenAIApp{S: s, URL: strings.TrimSuffix(server.BaseURL, "/v1")}, func() { call("/unload", "{}") }
	d := &day{
		dayPlan: plan, apps: []harness.OpenAIApp{app, app, app, app, app}, background: app,
		stop: unload, restart: unload, pause: func() {}, log: func() string { return process.Stdout.String() + process.Stderr.String() },
	}
	d.run()
	return d
}

// BenchmarkWorkingDay counts the tokens that llama-server reads, once, whatever b.N is. It fails if a count misses its target.
func BenchmarkWorkingDay(b *testing.B) {
	for _, kind := range gguf.Kinds {
		b.Run(string(kind), func(b *testing.B) {
			plan := dayPlan{kind: kind, prompt: 8000}
			with, without := dayThroughGaiad(b, plan), dayWithNoBroker(b, plan)
			rows := [][]any{{"tokens read, " + kind, "through gaiad", "no broker"}}
			for _, step := range with.steps {
				rows = append(rows, []any{step, with.most[step], without.most[step]})
				testkit.Equal(b, step+" meets its target", with.most[step] <= mostInATurn, true)
			}
			again, againWithout := with.read-with.new, without.read-without.new
			fmt.Println()
			printRows(append(rows, []any{"read again or aside, all day", again, againWithout})...)
			testkit.Equal(b, "that is a tenth or less", again > 0 && again*10 <= againWithout, true)
		})
	}
}

// BenchmarkWorkingDayWithoutSaving has saving off, and then slower than reading. Seats must hold five apps, and no step may read more
// than with no broker. The waits of the turns that go on from a prompt must not add up to more, within the noise of one run.
func BenchmarkWorkingDayWithoutSaving(b *testing.B) {
	const noise, cutBack = 1.1, 128
	plan := dayPlan{kind: gguf.SlidingWindow, prompt: 3000}
	off, slow := plan, plan
	off.noSaving, slow.saveDelay = true, 500*time.Microsecond
	days := []*day{dayThroughGaiad(b, off), dayThroughGaiad(b, slow), dayWithNoBroker(b, plan)}
	without := days[2]
	rows, totals := [][]any{{"most tokens read; milliseconds", "saving off", "saving slow", "no broker"}}, make([]float64, len(days))
	for _, step := range without.steps {
		row := []any{step}
		for i, d := range days {
			row, totals[i] = append(row, fmt.Sprintf("%d; %.0f", d.most[step], d.waits[step])), totals[i]+d.waits[step]
			if d.most[step] > without.most[step]+cutBack || (d != without && step == "five apps in turn" && d.most[step] > mostInATurn) {
				b.Errorf("%s, %s: missed", rows[0][i+1], step)
			}
		}
		rows = append(rows, row)
	}
	all, first := []any{"all of those"}, []any{firstReadings}
	for i, d := range days {
		all, first = append(all, fmt.Sprintf("%.0f", totals[i])), append(first, fmt.Sprintf("%.0f", d.waits[firstReadings]))
		if totals[i] > noise*totals[2] {
			b.Errorf("%s: slower than with no broker", rows[0][i+1])
		}
	}
	fmt.Println()
	printRows(append(rows, all, first)...)
}
