package dialect

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Content is what a message says. It is written as a string unless it has more than one part, or a part that is no text.
type Content []Part

// Part is a text, an image, or anything else that the server knows.
type Part struct {
	Type  string  `json:"type"`
	Text  *string `json:"text,omitzero"`
	Image *Image  `json:"image_url,omitzero"`
	Other Fields  `json:",inline"`
}

// Image is a picture's address, which is usually a data URL.
type Image struct {
	URL   string `json:"url"`
	Other Fields `json:",inline"`
}

func textContent(text string) Content { return Content{{Type: "text", Text: &text}} }
func imageContent(url string) Content { return Content{{Type: "image_url", Image: &Image{URL: url}}} }

// UnmarshalJSONFrom reads a string, or a list of parts.
func (c *Content) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	return textOrList(decoder, (*[]Part)(c), func(text string) Part { return textContent(text)[0] })
}

// textOrList reads a list, for which every API also takes one string.
func textOrList[T any](decoder *jsontext.Decoder, list *[]T, fromText func(string) T) error {
	if decoder.PeekKind() != '"' {
		return json.UnmarshalDecode(decoder, list)
	}
	text, err := decoder.ReadToken()
	if err == nil {
		*list = []T{fromText(text.String())}
	}
	return err
}

// MarshalJSONTo prefers a string, which every server and template takes.
func (c Content) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if len(c) == 0 || (len(c) == 1 && c[0].Text != nil && len(c[0].Other) == 0) {
		return encoder.WriteToken(jsontext.String(c.text()))
	}
	return json.MarshalEncode(encoder, []Part(c))
}

func (c Content) text() string {
	var texts []string
	for _, part := range c {
		if part.Text != nil {
			texts = append(texts, *part.Text)
		}
	}
	return strings.Join(texts, "\n\n")
}

func (c Content) withoutText() Content {
	return slices.DeleteFunc(slices.Clone(c), func(part Part) bool { return part.Text != nil })
}

// joined makes one text of each row of texts.
func (c Content) joined() (whole Content) {
	for len(c) > 0 {
		texts := slices.IndexFunc(c, func(part Part) bool { return part.Text == nil })
		switch texts {
		case -1:
			return append(whole, textContent(c.text())...)
		case 0:
			whole, c = append(whole, c[0]), c[1:]
		default:
			whole, c = append(whole, textContent(c[:texts].text())...), c[texts:]
		}
	}
	return whole
}

// fold leaves at most one system message, at the start, as strict templates demand. Instructions that come before the
// model's first turn join it. Later ones stay where they are, as the user's, so that the prompt before them does not change.
func fold(messages []Message) []Message {
	instructs := func(m Message) bool { return m.Role == system || m.Role == developer }
	firstTurn := slices.IndexFunc(messages, func(m Message) bool { return m.Role == assistant })
	var instructions Content
	var folded []Message
	var merged []int // the messages that have grown, and are yet to be joined
	for i, m := range messages {
		if instructs(m) && (firstTurn < 0 || i < firstTurn) {
			instructions = append(instructions, m.Content...)
			continue
		}
		last := len(folded) - 1
		merges := last >= 0 && folded[last].Role == user && (instructs(m) || (m.Role == user && instructs(messages[i-1])))
		if instructs(m) {
			m = Message{Role: user, Content: append(textContent("<system>\n"+m.Content.text()+"\n</system>"), m.Content.withoutText()...)}
		}
		if merges {
			folded[last].Content, merged = append(folded[last].Content, m.Content...), append(merged, last)
		} else {
			m.Content = slices.Clip(m.Content)
			folded = append(folded, m)
		}
	}
	for _, i := range slices.Compact(merged) {
		folded[i].Content = folded[i].Content.joined()
	}
	if instructions == nil {
		return folded
	}
	return slices.Insert(folded, 0, Message{Role: system, Content: instructions.joined()})
}

// conversation builds the messages of a dialect that has a turn in several items.
type conversation struct {
	messages []Message
	images   Content // of tools' results, which only a user's message can hold
}

// add merges a user's or the model's message into the one before, if that is theirs too: strict templates want the two to alternate.
func (c *conversation) add(m Message) {
	if m.Role != tool {
		c.showImages()
	}
	last := len(c.messages) - 1
	if last < 0 || c.messages[last].Role != m.Role || (m.Role != user && m.Role != assistant) {
		c.messages = append(c.messages, m)
		return
	}
	turn := &c.messages[last]
	turn.Content, turn.ToolCalls = append(turn.Content, m.Content...), append(turn.ToolCalls, m.ToolCalls...)
	turn.Reasoning += m.Reasoning
}

func (c *conversation) addResult(id string, result Content) {
	c.add(Message{Role: tool, ToolCallID: id, Content: textContent(result.text())})
	c.images = append(c.images, result.withoutText()...)
}

func (c *conversation) showImages() {
	if images := c.images; images != nil {
		c.images = nil
		c.add(Message{Role: user, Content: append(textContent("The tool's result has these images."), images...)})
	}
}

func (c *conversation) finish() []Message {
	c.showImages()
	for i, m := range c.messages {
		c.messages[i].Content = m.Content.joined()
	}
	return append([]Message{}, fold(c.messages)...)
}
