//go:build long

package long

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gaiad/client"
	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

// cacheChaos holds conversations with one kind of model, and compares each answer with that of a server that reuses nothing.
type cacheChaos struct {
	*harness.Scratch
	random   *rand.Rand
	kind     gguf.Kind
	talks    []*harness.Talk
	uncached *harness.Lemond
	compared int // letters
	kills    int // of the model
}

func TestChaosOfTheCache(t *testing.T) {
	for seed := *chaosSeed; seed < *chaosSeed+*chaosSeeds; seed++ {
		for _, kind := range gguf.Kinds {
			t.Run(fmt.Sprint(kind, "/", seed), func(t *testing.T) {
				t.Parallel()
				c := newCacheChaos(t, kind, seed)
				faults := c.faults()
				names := slices.Sorted(maps.Keys(faults))
				for range max(*chaosFaults/500, 1) {
					c.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
					for _, name := range names {
						t.Log(name)
						faults[name]()
						for range 3 {
							c.turn()
						}
					}
				}
				log := c.Log()
				t.Logf("%d letters compared, %d restores", c.compared, strings.Count(log, "restored "))
				testkit.Equal(t, "the model died only when it was killed", c.deaths(), c.kills)
				testkit.Contains(t, log, "restored ", "checksum is wrong")
				testkit.Equal(t, "enough letters were compared", c.compared > 2*3*len(names), true)
			})
		}
	}
}

func newCacheChaos(t *testing.T, kind gguf.Kind, seed uint64) *cacheChaos {
	s := harness.NewScratch(t)
	c := &cacheChaos{Scratch: s, random: rand.New(rand.NewPCG(seed, 0)), kind: kind}
	behaviour := s.RandomModels()
	c.uncached = s.ExternalLemonade("").Set(behaviour)
	// With this signal ignored, a limit on the size of files is a full disk.
	script := "#!/bin/sh\ntrap '' XFSZ\nexec '" + behaviour.LlamaServer + "' \"$@\"\n"
	wrapper := testkit.WriteFile(t, filepath.Join(s.Dir, "llama-server"), script)
	testkit.Check(t, os.Chmod(wrapper, 0o700))
	behaviour.LlamaServer = wrapper
	s.InstallLemonade(harness.PinnedLemonade).Set(behaviour)
	s.Setenv("GAIA_CTX_SIZE=4096") // too little for all three
	apps := []harness.OpenAIApp{s.EnableOpenAI(), s.NewOpenAIApp("other")}
	for i := range 3 {
		c.talks = append(c.talks, apps[i%2].NewTalk(kind, harness.Letters(uint64(i), 1100)))
	}
	c.turn()
	s.AwaitProbe()
	return c
}

func (c *cacheChaos) faults() map[string]func() {
	return map[string]func(){
		"unload":          c.unload,
		"another model":   func() { c.talks[0].App.NewTalk(harness.ShortModel, "Be brief").Say("hello") },
		"restart":         func() { c.Must("restart") },
		"kill the daemon": func() { c.Kill(c.Record().PID); c.Must("start") },
		"kill the model":  c.killModel,
		"zero a part of each file": func() {
			c.damage(func(states [][]byte) {
				for _, state := range states {
					clear(state[len(state)*15/100 : len(state)*27/100]) // within one tensor, so that the server takes the file
				}
			})
		},
		"cut a byte off each file": func() {
			c.damage(func(states [][]byte) {
				for i, state := range states {
					states[i] = state[:len(state)-1]
				}
			})
		},
		"swap the files":      func() { c.damage(slices.Reverse) },
		"replace the weights": c.replaceWeights,
		"fill the disk": func() {
			testkit.Check(c.T, unix.Prlimit(c.model().PID, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 50 << 10, Max: 50 << 10}, nil))
			c.unload()
		},
		"stall a save": func() {
			defer time.AfterFunc(6*time.Second, harness.Freeze(c.T, c.model())).Stop() // longer than a save is waited for
			c.unload()
		},
	}
}

func (c *cacheChaos) unload() { c.Must("models", "unload") }

func (c *cacheChaos) model() proc.Process { return c.Process(c.Lemond().Loaded()[string(c.kind)]) }

func (c *cacheChaos) deaths() int {
	return strings.Count(testkit.ReadFile(c.T, filepath.Join(c.Paths.Lemonade, "lemond.log")), "backend process exited")
}

func (c *cacheChaos) killModel() {
	c.Kill(c.model().PID)
	c.kills++
	testkit.Eventually(c.T, "Lemonade has noticed", func() bool { return c.deaths() >= c.kills })
}

func (c *cacheChaos) damage(change func(states [][]byte)) {
	c.unload()
	paths, _ := filepath.Glob(filepath.Join(c.Paths.InHost("gaiad-prompts"), "*.state"))
	var states [][]byte
	for _, path := range paths {
		states = append(states, []byte(testkit.ReadFile(c.T, path)))
	}
	change(states)
	for i, path := range paths {
		testkit.Check(c.T, os.WriteFile(path, states[i], 0o600))
	}
}

// replaceWeights keeps the file's name, size and time.
func (c *cacheChaos) replaceWeights() {
	c.unload()
	c.uncached.Call(http.MethodPost, "/unload", "{}")
	path := c.ModelFile(c.kind)
	was, err := os.Stat(path)
	testkit.Check(c.T, err)
	testkit.Check(c.T, gguf.Random{Kind: c.kind, Seed: c.random.Uint64()}.Write(path+".new"))
	testkit.Check(c.T, os.Chtimes(path+".new", was.ModTime(), was.ModTime()))
	testkit.Check(c.T, safefile.Rename(path+".new", path))
	c.turn()
	c.AwaitProbe()
}

// turn goes on with a conversation, changes its last question, asks that again, or begins anew.
func (c *cacheChaos) turn() {
	talk := c.talks[c.random.IntN(len(c.talks))]
	question := client.Message{Role: "user", Content: harness.Letters(c.random.Uint64(), 20+c.random.IntN(200))}
	switch choice, length := c.random.IntN(8), len(talk.Messages); {
	case choice == 0 || length > 9:
		talk.Messages = append(talk.Messages[:1], question)
	case choice == 1 && length > 1:
		talk.Messages = append(talk.Messages[:length-2], question)
	case choice == 2 && length > 1:
		talk.Messages = talk.Messages[:length-1]
	default:
		talk.Messages = append(talk.Messages, question)
	}
	// Any llama-server rounds differently when it reads only a prompt's last token, as it does for the second of these.
	turn, want := talk.Send(""), c.plainAnswer(talk, false)
	if !strings.HasPrefix(turn.Text, want) && !strings.HasPrefix(turn.Text, c.plainAnswer(talk, true)) {
		c.T.Errorf("got %+v, and with no cache %q", turn, want)
	}
	c.compared += len(want)
	talk.Messages = append(talk.Messages, client.Message{Role: "assistant", Content: turn.Text})
}

// plainAnswer is that of the server with no gaiad. It ends before the first near tie, which rounding may decide.
func (c *cacheChaos) plainAnswer(talk *harness.Talk, warm bool) (answer string) {
	const nearTie = 0.1
	body := talk.Body(fmt.Sprintf(`"cache_prompt":%t,"logprobs":true,"top_logprobs":2,`, warm))
	reply := c.uncached.Call(http.MethodPost, "/chat/completions", body).Want(200)
	type token struct {
		Token string
		Top   []struct{ Logprob float64 } `json:"top_logprobs"`
	}
	for _, next := range harness.Parse[[]struct{ Logprobs struct{ Content []token } }](c.T, reply.Field("choices"))[0].Logprobs.Content {
		if next.Top[0].Logprob-next.Top[1].Logprob < nearTie {
			break
		}
		answer += next.Token
	}
	return answer
}
