package gateway

import (
	"bytes"
	"net/http"

	"gaiad/daemon/gateway/dialect"
	"gaiad/internal/fault"
)

// translate turns the request into the form that every server handles. One of OpenAI's that gaiad cannot read is sent as it came.
func (x *exchange) translate() (err error) {
	path, foreign := x.target.path, x.target.wire == anthropic || x.target.wire == ollama || x.target.wire == responses
	switch {
	case !foreign && (x.upload.size > maxHeld || (path != chatPath && path != completionsPath)):
		return nil
	case x.upload.size > maxHeld:
		return fault.New(http.StatusRequestEntityTooLarge, "the request body is over this route's limit of %d MiB", maxHeld>>20).Fix("send less")
	}
	body, err := x.upload.whole()
	if err != nil {
		return err
	}
	switch {
	case !foreign:
		x.chat = dialect.FromChat(body)
	case x.target.wire == anthropic:
		x.chat, err = dialect.FromMessages(body)
	case x.target.wire == responses:
		x.chat, err = dialect.FromResponses(body)
	case x.target.purpose == generation:
		x.chat, err = dialect.FromOllama(body, path == generatePath)
	default:
		return x.translateEmbedding(body)
	}
	if err != nil || x.chat == nil {
		return err
	}
	x.path = chatPath
	if x.chat.Prompt != nil {
		x.path = completionsPath
	}
	if !x.caller.Native { // a seat holds another caller's conversation
		delete(x.chat.Options, "id_slot")
	}
	return nil
}

func (x *exchange) translateEmbedding(body []byte) (err error) {
	body, x.convert, err = dialect.FromOllamaEmbed(body, x.target.path == "/api/embeddings")
	if err != nil {
		return err
	}
	x.path = embeddingsPath
	unloads := x.upload.wantsUnload()
	err = x.upload.replace(bytes.NewReader(body))
	x.upload.unloads = unloads
	return err
}
