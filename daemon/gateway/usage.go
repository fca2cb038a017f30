package gateway

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/metrics"
)

const (
	// meterWindow is how much of each end of an answer is searched. Servers put their figures before or after the text.
	meterWindow = 2 << 10
	// maxModelsPerKey bounds the table, since some servers answer to any name. Further names count as otherModels.
	maxModelsPerKey = 32
	otherModels     = "(other)"
)

// meter finds the figures that an answer reports, at the cost of a copy for each piece.
type meter struct {
	head, tail  []byte
	first, last time.Time // of the pieces of a stream
}

func (m *meter) see(piece []byte, streamed bool) {
	if streamed && len(piece) > 0 {
		m.last = time.Now()
		m.first = cmp.Or(m.first, m.last)
	}
	m.head = append(m.head, piece[:min(len(piece), meterWindow-len(m.head))]...)
	if len(m.tail) > 2*meterWindow {
		m.tail = append(m.tail[:0], m.tail[len(m.tail)-meterWindow:]...)
	}
	m.tail = append(m.tail, piece[max(len(piece)-meterWindow, 0):]...)
}

// figure is the last value of the first of these fields that is above 0. An answer's text cannot
// pass for a field, as its quotes are escaped.
func (m *meter) figure(names ...string) float64 {
	for _, name := range names {
		field := []byte(`"` + name + `":`)
		for _, window := range [][]byte{m.tail, m.head} {
			at := bytes.LastIndex(window, field)
			if at < 0 {
				continue
			}
			rest := window[at+len(field):]
			end := max(bytes.IndexAny(rest, ",}"), 0)
			if value, _ := strconv.ParseFloat(string(bytes.TrimSpace(rest[:end])), 64); value > 0 && value < 1e15 {
				return value
			}
		}
	}
	return 0
}

// tally adds up answers.
type tally struct {
	requests, prompt, answer  int64
	timedTokens, timedSeconds float64 // of the answers whose speed is known
	lastUsed                  time.Time
}

func (m *meter) read() tally {
	prompt := cmp.Or(m.figure("prompt_tokens"), m.figure("prompt_n")+m.figure("cache_n"))
	answer := m.figure("completion_tokens", "predicted_n")
	read := tally{requests: 1, prompt: int64(prompt), answer: int64(answer), lastUsed: time.Now()}
	if seconds := cmp.Or(m.figure("predicted_ms")/1e3, m.last.Sub(m.first).Seconds()); seconds > 0 && answer > 0 {
		read.timedTokens, read.timedSeconds = answer, seconds
	}
	return read
}

func (t tally) plus(later tally) tally {
	return tally{
		t.requests + later.requests, t.prompt + later.prompt, t.answer + later.answer,
		t.timedTokens + later.timedTokens, t.timedSeconds + later.timedSeconds, later.lastUsed,
	}
}

// usage is who used what since the daemon started. It holds no text.
type usage struct {
	mu    sync.Mutex
	byKey map[string]map[string]tally // and then by model
}

func (u *usage) add(key, model string, answer tally) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byKey == nil {
		u.byKey = map[string]map[string]tally{}
	}
	if u.byKey[key] == nil {
		u.byKey[key] = map[string]tally{}
	}
	models, model := u.byKey[key], strings.ToValidUTF8(model, "?")
	if _, known := models[model]; !known && len(models) >= maxModelsPerKey {
		model = otherModels
	}
	models[model] = models[model].plus(answer)
}

func (u *usage) forget(key string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.byKey, key)
}

// each visits the tallies in the order of their names.
func (u *usage) each(visit func(key, model string, t tally)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(u.byKey)) {
		for _, model := range slices.Sorted(maps.Keys(u.byKey[key])) {
			visit(key, model, u.byKey[key][model])
		}
	}
}

// Usage gives the tokens and speed of each key and model.
func (g *Gateway) Usage() []client.TokenUse {
	uses := []client.TokenUse{}
	g.usage.each(func(key, model string, t tally) {
		use := client.TokenUse{
			Key: key, Model: model, Requests: t.requests, PromptTokens: t.prompt, AnswerTokens: t.answer, LastUsedAt: clock.Seconds(t.lastUsed),
		}
		if t.timedSeconds > 0 {
			use.TokensPerSecond = t.timedTokens / t.timedSeconds
		}
		uses = append(uses, use)
	})
	return uses
}

// Measure adds the usage to a scrape.
func (g *Gateway) Measure(page *metrics.Page) {
	requests := page.Counter("openai_requests_total", "Requests to the OpenAI port that were answered.")
	tokens := page.Counter("openai_tokens_total", "Tokens that those answers reported.")
	timedTokens := page.Counter("openai_timed_tokens_total", "Tokens of the answers whose speed is known.")
	timedSeconds := page.Counter("openai_timed_seconds_total", "Time that those tokens took.")
	g.usage.each(func(key, model string, t tally) {
		requests.Value(float64(t.requests), "key", key, "model", model)
		tokens.Value(float64(t.prompt), "key", key, "kind", "prompt", "model", model)
		tokens.Value(float64(t.answer), "key", key, "kind", "answer", "model", model)
		timedTokens.Value(t.timedTokens, "key", key, "model", model)
		timedSeconds.Value(t.timedSeconds, "key", key, "model", model)
	})
}
