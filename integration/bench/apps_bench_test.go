package bench

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/integration/internal/lessee"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/sse"
	"gaiad/internal/testkit"
)

// prose is text with the quotes and line breaks of real instructions. A token of a roomy model is about three of its bytes.
func prose(seed uint64, size int) string {
	words, random := strings.Fields(`the file "tool" must never reading project before change and with user's answer folder`), rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(words[random.IntN(len(words))] + string(" \n"[random.IntN(12)/11]))
	}
	quoted, _ := json.Marshal(text.String())
	return string(quoted)
}

// agentRequest is shaped like a coding agent's: twelve tools, two sets of instructions, and some turns.
func agentRequest(path, model string, size, limit int) string {
	var tools []string
	for i := range uint64(12) {
		about := fmt.Sprintf(`"name":"tool%d","description":%s`, i, prose(i, size/24))
		schema := `{"type":"object","properties":{"path":{"type":"string"}}}`
		tools = append(tools, map[string]string{
			"/v1/messages":  `{` + about + `,"input_schema":` + schema + `}`,
			"/v1/responses": `{"type":"function",` + about + `,"parameters":` + schema + `}`,
		}[path])
		if tools[i] == "" {
			tools[i] = `{"type":"function","function":{` + about + `,"parameters":` + schema + `}}`
		}
	}
	turns := fmt.Appendf(nil, `{"role":"system","content":%s}`, prose(20, size/4))
	for i := range uint64(10) {
		turns = fmt.Appendf(turns, `,{"role":"user","content":%s},{"role":"assistant","content":%s}`, prose(30+i, size/80), prose(50+i, size/80))
	}
	fields := map[string]string{"/v1/responses": `"max_output_tokens":%d,"input"`, "/api/chat": `"options":{"num_predict":%d},"messages"`}[path]
	if fields == "" {
		fields = `"max_tokens":%d,"messages"`
	}
	return fmt.Sprintf(`{"model":%q,"stream":true,"tools":[%s],`+fields+`:[%s,{"role":"user","content":"Go on."}]}`, model, strings.Join(tools, ","), limit, turns)
}

// stream returns once the model's first word has come, with the time that took and what hangs up.
func (r route) stream(key, path, body string) (milliseconds float64, hangUp func()) {
	ctx, cancel := context.WithCancel(r.b.Context())
	began := time.Now()
	response, err := r.post(ctx, key, path, body)
	testkit.Check(r.b, err)
	for lines := bufio.NewScanner(response.Body); !strings.Contains(lines.Text(), `"One"`); {
		if !lines.Scan() {
			r.b.Fatalf("no word came from %s: %v", path, lines.Err())
		}
	}
	milliseconds = float64(time.Since(began)) / float64(time.Millisecond)
	var reader sync.WaitGroup
	reader.Go(func() { _, _ = io.Copy(io.Discard, response.Body) })
	return milliseconds, func() {
		cancel()
		reader.Wait()
	}
}

func (r route) firstWord(path, body string) float64 {
	milliseconds, hangUp := r.stream(r.person, path, body)
	hangUp()
	return milliseconds
}

// apps is a home whose own Lemonade runs two generated models: a slow one, and a quick one on which gaiad's own time shows.
type apps struct {
	*harness.Scratch
	b               *testing.B
	direct, through route
	rows            [][]any
}

func appsHome(b *testing.B) *apps {
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	s.InstallLemonadeWithLlamaServer()
	for name, slow := range map[string]bool{"slow": true, "quick": false} {
		file := filepath.Join(s.Dir, name+".gguf")
		testkit.Check(b, gguf.Model{Reply: []string{"One", " Two"}, Slow: slow, Endless: true, Roomy: true}.Write(file))
		s.Must("models", "import", file)
	}
	person, batch, server := s.EnableOpenAI(), s.NewOpenAIApp("batch", "--priority", "background"), s.Lemond().State()
	root := strings.TrimSuffix(server.Endpoint().BaseURL, "/api/v1")
	return &apps{
		Scratch: s, b: b, direct: route{b, root, server.APIKey, server.APIKey}, through: route{b, person.URL, person.Key, batch.Key},
		rows: [][]any{{"milliseconds", "through gaiad", "no broker", "target"}},
	}
}

// settle waits until the model has stopped what it was doing.
func (a *apps) settle() {
	testkit.Eventually(a.b, "the model is idle", func() bool {
		return !strings.Contains(a.Lemond().Call(http.MethodGet, "/health", "").Body, `"is_streaming":true`)
	})
}

func (a *apps) both(rounds int, figure func(route) float64) (with, without samples) {
	routes, results := [2]route{a.through, a.direct}, [2]samples{}
	for round := range rounds {
		for _, i := range []int{round % 2, 1 - round%2} {
			a.settle()
			results[i] = append(results[i], figure(routes[i]))
		}
	}
	return results[0], results[1]
}

func (a *apps) report(work string, with samples, without any, limit float64, target string) {
	if with.median() > limit {
		a.b.Errorf("%s: missed", work)
	}
	a.rows = append(a.rows, []any{work, with, without, target})
}

const chat = "/v1/chat/completions"

// BenchmarkSharingWithApps is BenchmarkSharing with requests of the size and shape of real apps'.
func BenchmarkSharingWithApps(b *testing.B) {
	a := appsHome(b)
	a.duringAnAgentsAnswer()
	a.addedToTheFirstToken()
	a.manyShortStreams()
	printRows(a.rows...)
}

// BenchmarkSharingDuringALongRead has a home of its own, as it needs the slow model.
func BenchmarkSharingDuringALongRead(b *testing.B) {
	a := appsHome(b)
	a.duringALongRead()
	printRows(a.rows...)
}

func (a *apps) duringAnAgentsAnswer() {
	pinned := func(body string, seat int) string {
		return strings.Replace(body, "{", fmt.Sprintf(`{"id_slot":%d,`, seat), 1)
	}
	agent, short := agentRequest(chat, "quick", 50<<10, 32000), chatBody("quick", 5, true)
	a.through.firstWord(chat, agent)
	with, without := a.both(2*sharingRounds, func(r route) float64 {
		_, hangUp := r.stream(r.person, chat, agent)
		defer hangUp()
		return r.firstWord(chat, short)
	})
	a.report("a short question during a coding agent's answer", with, without, 1.1*without.median()+20, "1.1 times, and 20")

	// The flagship takes a lease, and then goes to Lemonade itself.
	flagship, editor := pinned(agentRequest(chat, "quick", 73<<10, 32000), 0), agentRequest(chat, "quick", 5<<10, 5)
	a.direct.firstWord(chat, flagship)
	with, without = a.both(2*sharingRounds, func(r route) float64 {
		defer a.TakeSlot(`{"model":"quick"}`)()
		_, hangUp := a.direct.stream(a.direct.person, chat, flagship)
		defer hangUp()
		return r.firstWord(chat, editor)
	})
	a.report("an editor during the flagship's answer", with, without, 1.1*without.median()+20, "1.1 times, and 20")

	running := a.InstallAgent("gaia").Ensure()
	step := measure(sharingRounds, func() float64 {
		a.settle()
		ctx, cancel := context.WithCancel(a.b.Context())
		var background sync.WaitGroup
		defer background.Wait()
		defer cancel()
		background.Go(func() { a.through.call(ctx, a.through.background, chat, chatBody("quick", 32000, false), "") })
		time.Sleep(headStart)
		for range a.Client().Query(ctx, "gaia", client.Query{Query: agentscript.Hold}) {
			return timed(time.Millisecond, func() {
				asAgent := a.Record()
				asAgent.Token = running.Token
				_, release, err := lessee.Hold(ctx, asAgent, client.SlotRequest{Model: "slow", Priority: client.Background})
				testkit.Check(a.b, err)
				release()
			})
		}
		return 0
	})
	a.report("the flagship's first step, behind background work", step, "", 100, "100")
}

func (a *apps) duringALongRead() {
	short, seed := strings.Replace(chatBody("slow", 2, true), "{", `{"id_slot":0,`, 1), uint64(100)
	read := func(tokens int) string {
		seed++
		// Either route stops the reading when it hangs up. With no broker, the question has seat 0, which the server serves first.
		return fmt.Sprintf(`{"model":"slow","stream":true,"return_progress":true,"id_slot":1,"max_tokens":1,"messages":[{"role":"user","content":%s}]}`,
			prose(seed, tokens*5/2))
	}
	ask := func(r route) float64 {
		return timed(time.Millisecond, func() { r.call(a.b.Context(), r.person, chat, short, "[DONE]") })
	}
	ask(a.through)
	idle := ask(a.through)
	// A batch is timed as the rounds meet one: in the background's seat, and beside whatever the other seats hold.
	batch := measure(2, func() float64 {
		return timed(time.Millisecond, func() { a.through.call(a.b.Context(), a.through.background, chat, read(2048), "[DONE]") })
	}).median()
	during := func(r route) float64 {
		// The last round's reading went on as soon as its question was answered, and may have begun another batch.
		testkit.Eventually(a.b, "the last round has ended", func() bool { return a.SlotQueue().Active == nil })
		ask(r) // which waits for that batch
		ctx, cancel := context.WithCancel(a.b.Context())
		var background sync.WaitGroup
		defer background.Wait()
		defer cancel()
		background.Go(func() { r.call(ctx, r.background, chat, read(20000), "") })
		time.Sleep(headStart)
		return ask(r)
	}
	with := measure(3, func() float64 { return during(a.through) })
	without := samples{during(a.direct)} // only once, as it is slow
	a.report("two tokens, while a background request reads 20,000", with, without, idle+batch, fmt.Sprintf("%.0f when idle, and a batch of %.0f", idle, batch))
}

// addedToTheFirstToken has a server that answers at once in place of the model, as only then can milliseconds be told.
func (a *apps) addedToTheFirstToken() {
	s := harness.NewScratchOf(a.b, harness.ReleaseProgram(a.b))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		sse.SetHeaders(w.Header())
		_, _ = io.WriteString(w, `data: {"choices":[{"delta":{"content":"One"},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	}))
	defer server.Close()
	s.Setenv("LEMONADE_BASE_URL=" + server.URL + "/v1")
	app := s.EnableOpenAI()
	direct, through := route{b: a.b, url: server.URL}, route{b: a.b, url: app.URL, person: app.Key}
	for _, path := range []string{chat, "/v1/messages", "/v1/responses", "/api/chat"} {
		added := func(size int) samples {
			body := agentRequest(path, "m", size, 32000)
			return measure(30, func() float64 { return through.firstWord(path, body) - direct.firstWord(path, body) })
		}
		small := added(100 << 10)
		a.report("added to the first token of 100 KB, "+path, small, "", 10, "10")
		a.report("the same of 1 MB", added(1<<20), "", 15*small.median(), "15 times that")
	}
}

func (a *apps) manyShortStreams() {
	const streams, clients = 10000, 32
	var left, failed atomic.Int64
	left.Store(streams)
	var all sync.WaitGroup
	for range clients {
		all.Go(func() {
			for left.Add(-1) >= 0 {
				response, err := a.through.post(a.b.Context(), a.through.person, chat, chatBody("quick", 2, true))
				if err != nil || !strings.Contains(readAll(response), `" Two"`) {
					failed.Add(1)
				}
			}
		})
	}
	all.Wait()
	a.report(fmt.Sprintf("failures in %d short streams, %d at a time", streams, clients), samples{float64(failed.Load())}, "", 0, "0")
}

func readAll(response *http.Response) string {
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}
