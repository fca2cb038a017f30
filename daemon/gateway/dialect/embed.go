package dialect

import (
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"gaiad/internal/fault"
)

// FromOllamaEmbed reads a request to Ollama's /api/embed, or with single one to the older /api/embeddings.
// It returns OpenAI's request, and what translates the reply to that.
func FromOllamaEmbed(body []byte, single bool) (request []byte, back func(reply []byte) ([]byte, error), err error) {
	var fields Fields
	if err := decode(body, &fields); err != nil {
		return nil, nil, err
	}
	r := Request{Options: Fields{}}
	same := map[string]string{"model": "model", "input": "input", "prompt": "input", "dimensions": "dimensions"}
	// A text that is too long is refused, never cut.
	if err := r.take("the field", fields, same, "keep_alive", "options", "truncate"); err != nil {
		return nil, nil, err
	}
	return encode(r.Options), func(reply []byte) ([]byte, error) { return toOllamaEmbed(reply, fields["model"], single) }, nil
}

func toOllamaEmbed(reply []byte, model jsontext.Value, single bool) ([]byte, error) {
	type vector struct {
		Index  int            `json:"index"`
		Values jsontext.Value `json:"embedding"`
	}
	var in struct {
		Data  []vector `json:"data"`
		Usage usage    `json:"usage"`
	}
	if decode(reply, &in) != nil || len(in.Data) == 0 {
		return nil, fault.New(http.StatusBadGateway, "the model server sent no embedding: %.200q", reply)
	}
	if single {
		return encode(Fields{"embedding": in.Data[0].Values}), nil
	}
	slices.SortStableFunc(in.Data, func(a, b vector) int { return a.Index - b.Index })
	var vectors []jsontext.Value
	for _, v := range in.Data {
		vectors = append(vectors, v.Values)
	}
	return encode(Fields{"model": model, "embeddings": encode(vectors), "prompt_eval_count": encode(in.Usage.Prompt)}), nil
}
