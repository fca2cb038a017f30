package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
)

// trainedContext is all that the trained model takes.
const trainedContext = 8192

// trainedModel returns the model of `make test-real`, and the server that runs it.
func trainedModel(b *testing.B) (file, llamaServer string) {
	folder, err := os.UserCacheDir()
	testkit.Check(b, err)
	file = filepath.Join(folder, "gaiad-real", "chat", "model.gguf")
	if _, err := os.Stat(file); err != nil {
		b.Skipf("run integration/real/install.sh first: %v", err)
	}
	return file, harness.NeedTool(b, "llama-server", "install llama.cpp, for instance from conda-forge")
}

// BenchmarkWorkingDayAfterAStop times the first token of the longest prompt, against the load, which is what a greeting waits.
// The target leaves out the reading of the new tokens on both sides, since a server that never stopped takes as long over those.
func BenchmarkWorkingDayAfterAStop(b *testing.B) {
	file, llamaServer := trainedModel(b)
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	model := script.Model{ID: "trained", Labels: []string{"chat"}, Downloaded: true, File: file}
	s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{LlamaServer: llamaServer, Threads: runtime.NumCPU(), Models: []script.Model{model}})
	s.Setenv(fmt.Sprint("GAIA_CTX_SIZE=", trainedContext))
	app := s.EnableOpenAI()
	through := route{b: b, url: app.URL}
	var tokens struct {
		Read   int     `json:"prompt_n"`
		Reused int     `json:"cache_n"`
		Took   float64 `json:"prompt_ms"`
	}
	firstToken := func(messages string) float64 {
		return timed(time.Millisecond, func() {
			response, err := through.post(b.Context(), app.Key, chat, `{"model":"trained","max_tokens":1,"messages":[`+messages+`]}`)
			testkit.Check(b, err)
			testkit.Check(b, json.Unmarshal([]byte(readAll(response)), &struct{ Timings any }{&tokens}))
		})
	}
	const turn = `,{"role":"assistant","content":"Yes."},{"role":"user","content":%s}`
	messages := `{"role":"user","content":` + prose(1, 5000) + `}`
	cold := firstToken(messages)
	testkit.Equal(b, "the mode", s.AwaitProbe().Mode, client.SaveWhole)
	bytesLeft := (trainedContext - 550 - tokens.Read) * 5000 / tokens.Read
	messages += fmt.Sprintf(turn, prose(2, bytesLeft))
	cold += firstToken(messages)

	var load, restored, unread samples
	for round := range uint64(3) {
		s.Must("lemonade", "stop") // which saves as an idle stop does, without the minute's wait
		greeting := firstToken(`{"role":"user","content":"hi"}`)
		load = append(load, greeting-tokens.Took)
		s.Must("lemonade", "stop")
		messages += fmt.Sprintf(turn, prose(3+round, 460))
		waited := firstToken(messages)
		restored, unread = append(restored, waited), append(unread, waited-tokens.Took)
		testkit.Equal(b, "little was read", tokens.Read <= mostInATurn, true)
	}
	target := 1.2*load.median() + 500
	fmt.Printf("\nOf %d tokens, %d were read after the last stop.\n\n", tokens.Read+tokens.Reused, tokens.Read)
	printRows(
		[]any{"the first token, milliseconds", "read anew", "saved", "less the new tokens", "the load", "target"},
		[]any{"after the server's stop", samples{cold}, restored, unread, load, fmt.Sprintf("%.0f", target)},
	)
	testkit.Equal(b, "the prompt nearly fills the context", tokens.Read+tokens.Reused > trainedContext*95/100, true)
	testkit.Equal(b, "it meets its target", unread.median() <= target, true)
}

// BenchmarkWorkingDaysIdleSeats measures what gaiad's six further seats cost llama-server: empty, and with idle prompts in them.
func BenchmarkWorkingDaysIdleSeats(b *testing.B) {
	const idleEach, newPrompt, answer = 1600, 256, 16
	file, llamaServer := trainedModel(b)
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	rows := [][]any{{"seats", "idle tokens", "resident MiB", "reading 256 tokens, ms", "a token of the answer, ms"}}
	for _, seats := range []int{2, 8} {
		port, err := loopback.FreePort()
		testkit.Check(b, err)
		running := s.Begin(s.CommandOf(llamaServer, "-m", file, "--port", strconv.Itoa(port), "--parallel", strconv.Itoa(seats),
			"--ctx-size", "32768", "--kv-unified", "--cache-ram", "0", "--slot-save-path", s.Dir))
		server := modelserver.Endpoint{BaseURL: loopback.URL(port)}
		testkit.Eventually(b, "the model is loaded", func() bool { return server.Call(b.Context(), http.MethodGet, "/health", nil, nil) == nil })
		var reply struct {
			Timings struct {
				Reading float64 `json:"prompt_ms"`
				Writing float64 `json:"predicted_per_token_ms"`
			}
		}
		call := func(path, body string) {
			testkit.Check(b, server.Call(b.Context(), http.MethodPost, path, json.RawMessage(body), &reply))
		}
		complete := func(tokens int) {
			prompt := make([]int, tokens)
			for i := range prompt {
				prompt[i] = 1000 + i
			}
			list, _ := json.Marshal(prompt)
			call("/completion", fmt.Sprintf(`{"prompt":%s,"id_slot":0,"cache_prompt":false,"ignore_eos":true,"n_predict":%d}`, list, answer))
		}
		addRow := func(idle int) {
			var reading, writing samples
			for range 3 {
				complete(newPrompt)
				reading, writing = append(reading, reply.Timings.Reading), append(writing, reply.Timings.Writing)
			}
			rows = append(rows, []any{seats, idle, mebibytes(b, running.Process, "VmRSS"), reading, writing})
		}
		addRow(0)
		if seats > 2 {
			complete(idleEach)
			call("/slots/0?action=save", `{"filename":"idle"}`)
			call("/slots/0?action=erase", "{}")
			for seat := 1; seat <= 5; seat++ {
				call(fmt.Sprintf("/slots/%d?action=restore", seat), `{"filename":"idle"}`)
			}
			addRow(5 * idleEach)
		}
		s.Kill(running.Process.PID)
	}
	fmt.Println()
	printRows(rows...)
}
