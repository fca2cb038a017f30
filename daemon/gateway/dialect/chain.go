package dialect

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"image"
	_ "image/jpeg" // for the size of a picture
	_ "image/png"
	"strings"
)

// Link is one piece of a prompt: first the tools with the system message, and then each other message.
type Link struct {
	Hash        [sha256.Size]byte // of the model's name, and of the prompt up to this piece's end
	Text        string
	ImageTokens int // an estimate
}

// Chain describes the prompt piece by piece. Two requests begin alike for as long as their hashes agree.
func (r *Request) Chain() []Link {
	previous := sha256.Sum256([]byte(r.Model))
	link := func(m Message, before string) Link {
		var text strings.Builder
		text.WriteString(before + m.Reasoning + m.Content.text())
		for _, call := range m.ToolCalls {
			text.WriteString(call.Function.Name + call.Function.Arguments)
		}
		piece, hash := Link{Text: text.String()}, sha256.New()
		fmt.Fprintf(hash, "%x %s %d %s", previous, m.Role, len(piece.Text), piece.Text)
		for _, part := range m.Content.withoutText() {
			piece.ImageTokens += imageTokens(cmp.Or(part.Image, &Image{}).URL)
			hash.Write(encode(part))
		}
		hash.Sum(piece.Hash[:0])
		previous = piece.Hash
		return piece
	}
	messages, opening := r.Messages, Message{Role: system}
	if r.Prompt != nil {
		messages = []Message{{Content: textContent(*r.Prompt)}}
	} else if len(messages) > 0 && messages[0].Role == system {
		opening, messages = messages[0], messages[1:]
	}
	chain := []Link{link(opening, string(r.Tools))}
	for _, m := range messages {
		chain = append(chain, link(m, ""))
	}
	return chain
}

// A vision model makes a token of each patch of pixels, within bounds of its own. These are the costliest in common use.
const patchPixels, fewestImageTokens, mostImageTokens = 28 * 28, 256, 4096

func imageTokens(url string) int {
	_, data, _ := strings.Cut(url, ";base64,")
	size, _, err := image.DecodeConfig(base64.NewDecoder(base64.StdEncoding, strings.NewReader(data)))
	if err != nil {
		return mostImageTokens
	}
	return min(max(size.Width*size.Height/patchPixels, fewestImageTokens), mostImageTokens)
}
