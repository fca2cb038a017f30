package gateway

import (
	"bytes"
	"encoding/json"
	"slices"
)

const (
	blockStart = "event: content_block_start\ndata: "
	emptyBlock = blockStart + `{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}` + "\n\n" +
		"event: content_block_stop\ndata: " + `{"type":"content_block_stop","index":0}` + "\n\n"
)

// withFirstBlock fills the gap in a stream whose first block has the index 1, as Lemonade's has when the
// model calls a tool without a word. Anthropic's SDKs would lose that call's arguments.
func withFirstBlock(piece []byte) (filled []byte, found bool) {
	at := bytes.Index(piece, []byte(blockStart))
	if at < 0 {
		return piece, false
	}
	var block struct {
		Index int `json:"index"`
	}
	data, _, _ := bytes.Cut(piece[at+len(blockStart):], []byte("\n"))
	if json.Unmarshal(data, &block) != nil || block.Index != 1 {
		return piece, true
	}
	return slices.Concat(piece[:at], []byte(emptyBlock), piece[at:]), true
}
