package harness

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"

	"gaiad/client"
	"gaiad/integration/gguf"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// ShortModel ends its answers by itself, which a random one never does.
const ShortModel = "short"

// RandomModels writes ShortModel, and a random model of each kind that is named after it. The real llama-server runs them.
func (s *Scratch) RandomModels() script.Behaviour {
	behaviour := script.Behaviour{LlamaServer: NeedTool(s.T, "llama-server", "install llama.cpp, for instance from conda-forge")}
	for _, kind := range gguf.Kinds {
		testkit.Check(s.T, gguf.Random{Kind: kind}.Write(s.ModelFile(kind)))
		model := script.Model{ID: string(kind), Labels: []string{"chat"}, Downloaded: true, File: s.ModelFile(kind)}
		behaviour.Models = append(behaviour.Models, model)
	}
	short := script.Model{ID: ShortModel, Labels: []string{"chat"}, Downloaded: true, File: s.ModelFile(ShortModel)}
	testkit.Check(s.T, gguf.Model{Reply: []string{"Hello", "!"}}.Write(short.File))
	behaviour.Models = append(behaviour.Models, short)
	return behaviour
}

// ModelFile is where RandomModels writes a model.
func (s *Scratch) ModelFile(kind gguf.Kind) string { return filepath.Join(s.Dir, string(kind)+".gguf") }

// Cache is what `gaiad cache` lists.
func (s *Scratch) Cache() client.Cache {
	s.T.Helper()
	return Parse[client.Cache](s.T, s.Must("cache", "--json"))
}

// AwaitProbe waits until the loaded model has been probed, and the cache is at rest.
func (s *Scratch) AwaitProbe() (model client.CachedModel) {
	s.T.Helper()
	testkit.Eventually(s.T, "the model has been probed", func() bool {
		cache, err := s.Client().Cache(s.T.Context())
		testkit.Check(s.T, err)
		if len(cache.Models) == 0 {
			s.T.Fatal("the cache knows of no model")
		}
		model = cache.Models[0]
		return model.Mode != client.SaveUntested && s.SlotQueue().Active == nil
	})
	return model
}

// Letters is text that is the same for a seed. Each letter is one token of a random model.
func Letters(seed uint64, count int) string {
	source, text := rand.New(rand.NewPCG(seed, 1)), make([]byte, count)
	for i := range text {
		text[i] = byte('a' + source.IntN(26))
	}
	return string(text)
}

// Talk is an app's conversation.
type Talk struct {
	App      OpenAIApp
	Model    string
	Messages []client.Message
	Fields   string // further ones for each request, each with a comma after it
}

// Turn is an answer, and how much of its prompt was read for it.
type Turn struct {
	Text         string
	Read, Reused int
}

// NewTalk begins a conversation with a system prompt.
func (a OpenAIApp) NewTalk(kind gguf.Kind, system string) *Talk {
	return &Talk{a, string(kind), []client.Message{{Role: "system", Content: system}}, ""}
}

// Afresh begins another conversation with the same system prompt.
func (t *Talk) Afresh() *Talk { return &Talk{t.App, t.Model, slices.Clone(t.Messages[:1]), t.Fields} }

// Body asks for a short, greedy answer. more is further fields, each with a comma after it.
func (t *Talk) Body(more string) string {
	messages, _ := json.Marshal(t.Messages)
	return `{` + more + t.Fields + `"model":"` + t.Model + `","temperature":0,"max_tokens":6,"messages":` + string(messages) + `}`
}

// Say adds a question and its answer.
func (t *Talk) Say(question string) Turn {
	t.App.S.T.Helper()
	t.Messages = append(t.Messages, client.Message{Role: "user", Content: question})
	turn := t.Send("")
	t.Messages = append(t.Messages, client.Message{Role: "assistant", Content: turn.Text})
	return turn
}

// Send asks for an answer to the messages as they are.
func (t *Talk) Send(more string) Turn {
	test := t.App.S.T
	test.Helper()
	request := NewRequest(test, http.MethodPost, t.App.URL+"/v1/chat/completions", t.App.Key, t.Body(more))
	request.Close = true
	reply := Parse[struct {
		Choices []struct{ Message client.Message }
		Timings struct {
			Read   int `json:"prompt_n"`
			Reused int `json:"cache_n"`
		}
	}](test, Send(test, request).Want(http.StatusOK).Body)
	return Turn{reply.Choices[0].Message.Content, reply.Timings.Read, reply.Timings.Reused}
}
