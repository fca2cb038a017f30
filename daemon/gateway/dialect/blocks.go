package dialect

import "slices"

// format is a dialect whose answer is a row of blocks. Each method but whole returns events.
type format interface {
	begin(*Answer) []byte
	open(index int, b *block) []byte
	piece(index int, b *block, text string) []byte
	shut(index int, b *block) []byte
	end(*Answer) []byte
	whole(*Answer) []byte
	check(*Answer) error
}

// blockReply streams the blocks one after another.
// A server may go back to an earlier call, so what follows the first call waits for the end.
type blockReply struct {
	format  format
	streams bool
	answer  Answer

	begun, opened bool
	at, sent      int // the block that is being sent, and how much of it has been
}

func (r *blockReply) Answer() *Answer { return &r.answer }

func (r *blockReply) Add(chunk *Chunk) []byte {
	if !r.answer.add(chunk) || !r.streams {
		return nil
	}
	return r.flush(false)
}

func (r *blockReply) End() ([]byte, error) {
	r.answer.settle()
	if err := r.format.check(&r.answer); err != nil {
		return nil, err
	}
	if !r.streams {
		return r.format.whole(&r.answer), nil
	}
	return append(r.flush(true), r.format.end(&r.answer)...), nil
}

func (r *blockReply) flush(last bool) (events []byte) {
	for ; r.at < len(r.answer.blocks); r.at, r.sent, r.opened = r.at+1, 0, false {
		b := r.answer.blocks[r.at]
		if b.kind == callBlock && b.text.Len() == 0 && !last { // its name may not be whole yet
			break
		}
		if !r.opened {
			events, r.opened = slices.Concat(events, r.start(), r.format.open(r.at, b)), true
		}
		if text := b.text.String(); len(text) > r.sent {
			events, r.sent = append(events, r.format.piece(r.at, b, text[r.sent:])...), len(text)
		}
		if !last && (b.kind == callBlock || r.at == len(r.answer.blocks)-1) {
			break
		}
		events = append(events, r.format.shut(r.at, b)...)
	}
	if last {
		events = append(events, r.start()...)
	}
	return events
}

func (r *blockReply) start() []byte {
	if r.begun {
		return nil
	}
	r.begun = true
	return r.format.begin(&r.answer)
}

// event is a server-sent event whose data repeats its name.
func event(name string, fields Fields) []byte {
	fields["type"] = encode(name)
	return slices.Concat([]byte("event: "+name+"\ndata: "), encode(fields), []byte("\n\n"))
}
