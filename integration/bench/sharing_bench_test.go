package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/integration/internal/lessee"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

const (
	sharingRounds = 5
	// headStart lets background requests reach the model before the measured one is sent.
	headStart = 300 * time.Millisecond
)

// route is a way to the models: straight to Lemonade, or through gaiad.
type route struct {
	b                  *testing.B
	url                string
	person, background string // keys
}

func (r route) post(ctx context.Context, key, path, body string) (*http.Response, error) {
	request := harness.NewRequest(r.b, http.MethodPost, r.url+path, key, body).WithContext(ctx)
	request.Close = true // as Lemonade would after a stream, unannounced
	response, err := loopback.Client.Do(request)
	if err == nil && response.StatusCode != http.StatusOK {
		reply, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		err = fmt.Errorf("POST %s%s: %s: %s", r.url, path, response.Status, reply)
	}
	if err != nil && ctx.Err() == nil {
		r.b.Error(err)
	}
	return response, err
}

func chatBody(model string, tokens int, stream bool) string {
	return fmt.Sprintf(`{"model":%q,"max_tokens":%d,"stream":%t,"temperature":0,"messages":[{"role":"user","content":"hi"}]}`, model, tokens, stream)
}

func (r route) call(ctx context.Context, key, path, body, want string) {
	response, err := r.post(ctx, key, path, body)
	if err != nil {
		return
	}
	defer response.Body.Close()
	if reply, _ := io.ReadAll(response.Body); !strings.Contains(string(reply), want) && ctx.Err() == nil {
		r.b.Errorf("want %s in %s", want, reply)
	}
}

// answers begins plain requests, and returns the wait for their ends.
func (r route) answers(ctx context.Context, key string, count, tokens int) (wait func()) {
	var all sync.WaitGroup
	for range count {
		all.Go(func() {
			r.call(ctx, key, "/chat/completions", chatBody("a", tokens, false), fmt.Sprintf(`"completion_tokens":%d`, tokens))
		})
	}
	return all.Wait
}

func (r route) firstToken(model string) (milliseconds float64) {
	began := time.Now()
	response, err := r.post(r.b.Context(), r.person, "/chat/completions", chatBody(model, 2, true))
	testkit.Check(r.b, err)
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if milliseconds == 0 && strings.Contains(lines.Text(), `"content":"`) {
			milliseconds = float64(time.Since(began)) / float64(time.Millisecond)
		}
	}
	testkit.Equal(r.b, "a token came", milliseconds > 0, true)
	return milliseconds
}

func (r route) embedding() float64 {
	return timed(time.Millisecond, func() { r.call(r.b.Context(), r.person, "/embeddings", `{"model":"embed","input":"hi"}`, "embedding") })
}

// during measures while answers are being written, and then waits for those, so that none is lost unnoticed.
func (r route) during(key string, count, tokens int, figure func() float64) float64 {
	wait := r.answers(r.b.Context(), key, count, tokens)
	defer wait()
	time.Sleep(headStart)
	return figure()
}

// sharingHome has a stand-in Lemonade that runs a real llama-server, with its default of four seats, for each model.
func sharingHome(b *testing.B) (s *harness.Scratch, direct, through route) {
	s = harness.NewScratchOf(b, harness.ReleaseProgram(b))
	behaviour := script.Behaviour{LlamaServer: harness.NeedTool(b, "llama-server", "install llama.cpp, for instance from conda-forge")}
	slow := gguf.Model{Reply: []string{"one", " two"}, Slow: true, Endless: true}
	for name, model := range map[string]gguf.Model{"a": slow, "b": slow, "embed": {Embeddings: true}} {
		entry := script.Model{ID: name, Labels: []string{"chat"}, Downloaded: true, File: filepath.Join(s.Dir, name+".gguf")}
		if model.Embeddings {
			entry.Labels = []string{"embeddings"}
		}
		testkit.Check(b, model.Write(entry.File))
		behaviour.Models = append(behaviour.Models, entry)
	}
	server := s.ExternalLemonade("").Set(behaviour).Endpoint()
	s.Setenv("LEMONADE_BASE_URL=" + server.BaseURL)
	person, batch := s.EnableOpenAI(), s.NewOpenAIApp("batch", "--priority", "background")
	return s, route{b: b, url: server.BaseURL}, route{b, person.URL + "/v1", person.Key, batch.Key}
}

// BenchmarkSharing measures a person's waits with and without gaiad once, whatever b.N is, and fails if one misses its target.
func BenchmarkSharing(b *testing.B) {
	s, direct, through := sharingHome(b)
	direct.embedding()
	direct.firstToken("a")
	perSecond := func(count int) int { // tokens in each of so many answers at once
		return max(int(30/timed(time.Second, func() { direct.answers(b.Context(), "", count, 30)() })), 2)
	}
	alone, amongFour := perSecond(1), perSecond(4)
	both := func(figure func(route) float64) (with, without samples) {
		routes, results := [2]route{through, direct}, [2]samples{}
		for round := range sharingRounds {
			for _, i := range []int{round % 2, 1 - round%2} {
				routes[i].firstToken("a")
				results[i] = append(results[i], figure(routes[i]))
			}
		}
		return results[0], results[1]
	}
	rows := [][]any{{"milliseconds", "through gaiad", "no broker", "target"}}
	report := func(work string, with samples, without any, target string, met bool) {
		if !met {
			b.Errorf("%s: missed", work)
		}
		rows = append(rows, []any{work, with, without, target})
	}

	with, without := both(func(r route) float64 {
		return timed(time.Millisecond, func() { r.answers(b.Context(), r.person, 4, amongFour)() })
	})
	report("four answers at once", with, without, fmt.Sprint("1.1 times; is ", with.over(without)), with.over(without).median() <= 1.1)

	with, without = both(func(r route) float64 { return r.during(r.person, 1, alone*2/3, r.embedding) })
	report("an embedding during a chat", with, without, "20 more", with.median() <= without.median()+20)

	with, without = both(func(r route) float64 {
		return r.during(r.background, 8, amongFour, func() float64 { return r.firstToken("a") })
	})
	report("first token, with 8 background answers", with, without, fmt.Sprint("0.1 times; is ", with.over(without)), with.over(without).median() <= 0.1)

	var load samples
	with, without = both(func(r route) float64 {
		load = append(load, direct.firstToken("b"))
		direct.firstToken("a")
		return r.during(r.background, 1, 3*alone, func() float64 { return r.firstToken("b") })
	})
	report("the same, with one on another model", with, without, fmt.Sprint("100 more than the load, ", load), with.median() <= load.median()+100)

	through.firstToken("a")
	lease := measure(sharingRounds, func() float64 {
		ctx, abandon := context.WithCancel(b.Context())
		defer through.answers(ctx, through.background, 1, 3*alone)()
		defer abandon()
		time.Sleep(headStart)
		began := time.Now()
		grant, release, err := lessee.Hold(ctx, s.Record(), client.SlotRequest{Model: "b", Priority: client.Interactive})
		waited := time.Since(began)
		testkit.Check(b, err)
		defer release()
		testkit.Equal(b, "the lease met the background answer", grant.Waited, true)
		return float64(waited) / float64(time.Millisecond)
	})
	report("an interactive lease, during that answer", lease, "", "100", lease.median() < 100)

	fmt.Printf("\n%d cores. The model writes %d tokens a second alone, and %d in each of four answers.\n\n", runtime.NumCPU(), alone, amongFour)
	printRows(rows...)
}
