package bench

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// BenchmarkServersUnderLoad sends 200 streams at once to a cluster that gives each 40 tokens a second, and meanwhile asks the local model.
func BenchmarkServersUnderLoad(b *testing.B) {
	const streams, rounds = 200, 3
	s, lab := harness.NewScratch(b), harness.NewCluster(b)
	lab.Tokens, lab.Pace = 200, 25*time.Millisecond
	s.InstallLemonadeWithLlamaServer()
	file := filepath.Join(s.Dir, "near.gguf")
	testkit.Check(b, gguf.Model{Reply: []string{"Near", " by"}, Slow: true}.Write(file))
	s.Must("models", "import", file)
	s.Must("servers", "add", "lab", lab.URL)
	app := s.EnableOpenAI()
	harness.Send(b, app.ChatRequest("near", true)).Want(200)

	prompt := harness.Letters(1, 8000)
	// load returns the tokens a second of all the streams, and the median time of a local question meanwhile.
	load := func(to harness.OpenAIApp, model string) (rate float64, local time.Duration) {
		body := fmt.Sprintf(`{"model":%q,"stream":true,"messages":[{"role":"user","content":%q}]}`, model, prompt)
		var all sync.WaitGroup
		var tokens atomic.Int64
		began := time.Now()
		for range streams {
			request := harness.NewRequest(b, "POST", to.URL+"/v1/chat/completions", to.Key, body)
			all.Go(func() { tokens.Add(int64(strings.Count(to.Attempt(request).Body, "Far "))) })
		}
		testkit.Eventually(b, "all have begun", func() bool { return lab.Open.Load() == streams })
		var waits []time.Duration
		for lab.Open.Load() == streams {
			asked := time.Now()
			harness.Send(b, app.ChatRequest("near", true)).Want(200, "Near")
			waits = append(waits, time.Since(asked))
			time.Sleep(100 * time.Millisecond)
		}
		all.Wait()
		testkit.Equal(b, "the tokens", tokens.Load(), int64(streams*lab.Tokens))
		slices.Sort(waits)
		return float64(tokens.Load()) / time.Since(began).Seconds(), waits[len(waits)/2]
	}
	var direct, through float64
	var beside, behind time.Duration
	for range rounds {
		rate, local := load(harness.OpenAIApp{S: s, URL: lab.URL}, "big")
		direct, beside = direct+rate/rounds, beside+local/rounds
		rate, local = load(app, "lab/big")
		through, behind = through+rate/rounds, behind+local/rounds
	}
	b.Logf("tokens a second: %.0f through gaiad, %.0f direct; a local question meanwhile: %s and %s", through, direct, behind, beside)
	if through < 0.95*direct || behind > beside+beside/10+5*time.Millisecond {
		b.Error("gaiad must pass 0.95 of the tokens, and delay a local question by no more than the noise of a tenth and 5 ms")
	}
}
