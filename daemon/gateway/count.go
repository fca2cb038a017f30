package gateway

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"gaiad/daemon/gateway/dialect"
	"gaiad/internal/fault"
)

const (
	// smallText is the most bytes for which no server is asked. No token is shorter than a byte, so the length will do.
	smallText = 1 << 10
	// tokensPerMessage covers what a template puts around one.
	tokensPerMessage = 16
	countLimit       = 5 * time.Second
)

// size is what is known of the length of a request's prompt.
type size struct {
	tokens  int
	last    [sha256.Size]byte // the hash of the whole prompt
	unknown strings.Builder   // the text that tokens has only by its bytes
	counted bool
}

// measure bounds the prompt. Alone on a model, that is enough: the server tells the true size as it begins to read.
func (x *exchange) measure() {
	if x.chat == nil {
		x.size.tokens = int(x.upload.size) + tokensPerMessage
		return
	}
	chain := x.chat.Chain()
	known, rest := x.gateway.sizes.recall(chain)
	x.size.tokens, x.size.last = known, chain[len(chain)-1].Hash
	for _, link := range rest {
		x.size.unknown.WriteString(link.Text)
		x.size.tokens += len(link.Text) + link.ImageTokens + tokensPerMessage
	}
	if x.remote == nil && x.broker.Busy() {
		x.count()
	}
}

// count has the model's own server count the new text, once it is loaded. It reports whether the size has changed.
func (x *exchange) count() bool {
	text := x.size.unknown.String()
	model, _ := x.broker.Server().Find(x.model)
	if x.size.counted || len(text) <= smallText || model.Backend.BaseURL == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(x.waiting, countLimit)
	defer cancel()
	tokens, err := model.Backend.Tokenize(ctx, text)
	if err == nil {
		x.size.tokens += len(tokens) + len(tokens)/8 - len(text) // templates spell tools out at more length
		x.size.counted = true
	}
	return err == nil
}

// countTokens answers Anthropic's count_tokens.
func (x *exchange) countTokens() (err error) {
	if x.recipe == cloudRecipe || (x.remote != nil && x.remote.Charges()) {
		return fault.New(http.StatusBadRequest, "count_tokens is not served for the cloud model %s, whose provider would charge for it", x.model)
	}
	if x.remote != nil {
		return x.countByAsking()
	}
	if err := x.load(); err != nil {
		return err
	}
	tokens, err := x.gateway.Models.CountTokens(x.waiting, x.model, x.chat.Body(dialect.Sending{LlamaCpp: true}))
	if err != nil {
		return x.countByAsking()
	}
	for _, link := range x.chat.Chain() {
		tokens += link.ImageTokens
	}
	x.reply.sendWhole(tokenCount(tokens))
	return nil
}

// countByAsking is for a server that counts a prompt only by reading it.
func (x *exchange) countByAsking() error {
	x.chat.Options["max_tokens"] = jsontext.Value("1")
	x.chat.Stream = false
	translated := x.chat.NewReply
	x.chat.NewReply = func() dialect.Reply { return countReply{translated()} }
	return x.forward()
}

// countReply keeps only the size of the prompt.
type countReply struct{ dialect.Reply }

func (r countReply) End() ([]byte, error) {
	if r.Answer().PromptTokens() == 0 {
		return nil, fault.New(http.StatusBadGateway, "the model server does not say how many tokens a prompt has")
	}
	return tokenCount(r.Answer().PromptTokens()), nil
}

func tokenCount(tokens int) []byte { return fmt.Appendf(nil, `{"input_tokens":%d}`, tokens) }
