package models

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// llamaHome puts gaiad in front of a real llama-server. direct goes around it.
func llamaHome(t *testing.T, model gguf.Model, flags ...string) (s *harness.Scratch, direct, person, batch harness.OpenAIApp) {
	t.Parallel()
	s = harness.NewScratch(t)
	base := runLlamaServer(s, writeModel(s, "tiny", model), flags...)
	s.Setenv("LEMONADE_BASE_URL=" + base)
	direct = harness.OpenAIApp{S: s, URL: strings.TrimSuffix(base, "/v1")}
	return s, direct, s.EnableOpenAI(), s.NewOpenAIApp("batch", "--priority", "background")
}

var varying = regexp.MustCompile(`"(id|created|model|\w+_ms|\w+_per_second)":("[^"]*"|[-+.e\d]+)`)

// canonical sorts a reply's keys, and blanks the values that differ between any two replies. gaiad names the model as it was asked for.
func canonical(t *testing.T, reply harness.Reply) string {
	sorted, err := json.Marshal(harness.Parse[map[string]any](t, reply.Body))
	testkit.Check(t, err)
	return varying.ReplaceAllString(string(sorted), `"$1":_`)
}

func TestAnAssembledReplyEqualsAPlainOneOfARealLlamaServer(t *testing.T) {
	t.Parallel()
	const tools = `"tools":[{"type":"function","function":{"name":"get_weather","parameters":{"type":"object","properties":{"city":{"type":"string"}}}}}],`
	for name, c := range map[string]struct {
		model    gguf.Model
		requests map[string]string // more fields, and what the reply must show
	}{
		"text": {gguf.Model{Reply: []string{"<Real>", " \"weights\"", " say", " 你好", "!"}}, map[string]string{
			``: "你好", `"stream":false,"max_tokens":2,`: `"length"`, `"stop":[" say"],`: `"stop"`,
		}},
		"a tool call": {gguf.ToolCaller("get_weather", `{"city": "Paris"}`), map[string]string{tools: `"tool_calls":[`}},
		"reasoning":   {gguf.Reasoner([]string{"Let me", " ponder"}, []string{"It is", " 42"}), map[string]string{``: "reasoning_content", `"max_tokens":3,`: "reasoning_content"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, direct, _, batch := llamaHome(t, c.model)
			for more, shows := range c.requests {
				body := `{` + more + `"model":"tiny","cache_prompt":false,"temperature":0,"messages":[{"role":"user","content":"hi"}]}`
				plain, assembled := (<-begin(direct, "/chat/completions", body)).Want(200, shows, "usage"), (<-begin(batch, "/chat/completions", body)).Want(200)
				testkit.Equal(t, "the reply to "+body, canonical(t, assembled), canonical(t, plain))
				testkit.Equal(t, "it was assembled, and so has its keys sorted", strings.Contains(assembled.Body, `"object":"chat.completion","system_fingerprint"`), true)
			}
		})
	}
}

func TestBackgroundWorkAndThePromptCacheOfARealLlamaServer(t *testing.T) {
	s, direct, person, batch := llamaHome(t, gguf.Model{Reply: realReply}, "--parallel", "2", "--kv-unified", "--cache-ram", "0", "--slot-prompt-similarity", "0.5")
	// cachedTokens has three background requests come before each turn of a conversation.
	cachedTokens := func(letter string, person, batch harness.OpenAIApp) (cached []string) {
		for turn := range 4 {
			reply := (<-say(person, "tiny", strings.Repeat(letter, 1000+turn))).Want(200)
			cached = append(cached, reply.Field("usage", "prompt_tokens_details", "cached_tokens"))
			for job := range 3 {
				(<-say(batch, "tiny", strings.Repeat(fmt.Sprint(job), 200))).Want(200)
			}
		}
		return cached
	}
	// The conversation may begin in the slot that background work uses, and so has its prompt read twice.
	testkit.Equal(t, "what a key is told of this server's cache", fmt.Sprint(cachedTokens("a", person, batch)[2:]), "[0 0]")
	testkit.Equal(t, "two turns were cached", s.Metrics()[`gaiad_prompt_tokens_total{kind="reused", model="tiny"}`] >= 1009+1010, true)
	testkit.Equal(t, "cached without it", fmt.Sprint(cachedTokens("b", direct, direct)[2:]), "[8 8]")
}

func TestAnAbandonedPlainRequestEndsOnARealLlamaServer(t *testing.T) {
	testkit.Slow(t)
	s, direct, person, _ := llamaHome(t, gguf.Model{Reply: realReply, Endless: true}, "--context-shift")
	awaitWork := func(working bool) {
		testkit.Eventually(t, fmt.Sprint("the server works: ", working), func() bool {
			if !working {
				time.Sleep(1200 * time.Millisecond) // it looks for a closed connection only after a second in which no request is answered
			}
			slots := harness.Send(t, harness.NewRequest(t, http.MethodGet, direct.URL+"/slots", "", "")).Want(200)
			return strings.Contains(slots.Body, `"is_processing":true`) == working
		})
	}
	_, leave := person.BeginChat("tiny")
	awaitWork(true)
	leave()
	awaitSlot(s, "|")
	awaitWork(false)
}
