package modelserver

import "strings"

const (
	openTag  = "<think>"
	closeTag = "</think>"
	blank    = " \t\r\n"
)

// transcript collects pieces, and separates reasoning that a server has left in the content between tags.
type transcript struct {
	emit            func(Piece)
	text, reasoning strings.Builder
	size            int
	state           tagState
	indent          strings.Builder // the white space before the first word
	held            string          // may be the start of a tag
}

type tagState int

const (
	atStart     tagState = iota
	inTags               // after <think>
	maybeInTags          // the model's template may have opened the reasoning
	afterTags            // the white space after </think>
	inAnswer
)

func (t *transcript) add(piece Piece) {
	t.size += len(piece.Text)
	if piece.Reasoning {
		t.pass(piece)
		return
	}
	for rest := t.held + piece.Text; rest != ""; {
		t.held = ""
		rest = t.step(rest)
	}
}

// step handles content up to the next change of state, and returns the rest.
func (t *transcript) step(content string) (rest string) {
	switch t.state {
	case atStart:
		return t.start(content)
	case inTags, maybeInTags:
		return t.untilCloseTag(content)
	case afterTags:
		rest = strings.TrimLeft(content, blank)
		if rest != "" {
			t.state = inAnswer
		}
		return rest
	default:
		t.pass(Piece{Text: content})
		return ""
	}
}

func (t *transcript) start(content string) (rest string) {
	words := strings.TrimLeft(content, blank)
	t.indent.WriteString(content[:len(content)-len(words)])
	switch {
	case strings.HasPrefix(words, openTag):
		t.state = inTags
		return words[len(openTag):]
	case strings.HasPrefix(openTag, words):
		t.held = words
		return ""
	case t.reasoning.Len() > 0: // the server separates it
		t.state = inAnswer
	default:
		t.state = maybeInTags
	}
	return t.indent.String() + words
}

func (t *transcript) untilCloseTag(content string) (rest string) {
	before, after, closed := strings.Cut(content, closeTag)
	if i := strings.LastIndexByte(content, '<'); !closed && i >= 0 && strings.HasPrefix(closeTag, content[i:]) {
		before, t.held = content[:i], content[i:]
	}
	t.pass(Piece{Text: before, Reasoning: t.state == inTags})
	if !closed {
		return ""
	}
	if t.state == maybeInTags && quotesTag(t.text.String()) {
		t.state = inAnswer
		return closeTag + after
	}
	if t.text.Len() > 0 && t.emit != nil {
		t.emit(Piece{Retract: true})
	}
	t.reasoning.WriteString(t.text.String())
	t.text.Reset()
	t.state = afterTags
	return after
}

// quotesTag reports whether a closing tag that follows text is the answer's subject.
func quotesTag(text string) bool {
	return strings.Contains(text, openTag) || strings.Count(text, "`")%2 == 1 ||
		strings.HasSuffix(text, ` "`) || strings.HasSuffix(text, " '")
}

func (t *transcript) pass(piece Piece) {
	if piece.Reasoning {
		t.reasoning.WriteString(piece.Text)
	} else {
		t.text.WriteString(piece.Text)
	}
	if piece.Text != "" && t.emit != nil {
		t.emit(piece)
	}
}

func (t *transcript) finish() (text, reasoning string) {
	if t.state == atStart && t.held != "" {
		t.held = t.indent.String() + t.held
	}
	t.pass(Piece{Text: t.held, Reasoning: t.state == inTags})
	return t.text.String(), t.reasoning.String()
}
