package custody

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"
)

// bbolt splits a leaf only when it commits, so keys that enter one out of order cost quadratic time.
// Postings are therefore collected in pendingIndex, where a nil value is a deletion, and written in key order.

func termKey(agent, term string) []byte { return key(agent, termTag, []byte(term), []byte{0}) }

func postingKey(termKey []byte, chunk uint64) []byte {
	return binary.BigEndian.AppendUint64(slices.Clip(termKey), chunk)
}

// termKeyOf returns nil for an index key that is not a posting's.
func termKeyOf(indexKey []byte) []byte {
	if indexKey[bytes.IndexByte(indexKey, 0)+1] != termTag {
		return nil
	}
	return indexKey[:len(indexKey)-8]
}

func decodePosting(value []byte) (occurrences, length uint64) {
	occurrences, size := binary.Uvarint(value)
	length, _ = binary.Uvarint(value[size:])
	return occurrences, length
}

func (t tables) indexTerms(chunk row) (length int64) {
	counts, length := countTerms(chunk.Content)
	for term, count := range counts {
		posting := binary.AppendUvarint(binary.AppendUvarint(nil, count), uint64(length))
		t.pendingIndex = append(t.pendingIndex, entry{postingKey(termKey(chunk.Agent, term), chunk.ID), posting})
	}
	return length
}

func (t tables) unindexTerms(chunk row) (length int64) {
	counts, length := countTerms(chunk.Content)
	for term := range counts {
		t.pendingIndex = append(t.pendingIndex, entry{key: postingKey(termKey(chunk.Agent, term), chunk.ID)})
	}
	return length
}

// takePendingIndex returns the entries in key order. A key's deletion follows its insertion, as ids are never reused.
func (t tables) takePendingIndex() []entry {
	entries := t.pendingIndex
	t.pendingIndex = nil
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(bytes.Compare(a.key, b.key), len(b.value)-len(a.value)) })
	return entries
}

// flushIndex writes the pending entries. Until then, the transaction's own queries do not see them.
func (t tables) flushIndex(ctx context.Context) error { return t.writeIndex(ctx, t.takePendingIndex()) }

// writeIndex applies sorted entries, and keeps each term's count of chunks.
func (t tables) writeIndex(ctx context.Context, entries []entry) error {
	const checkEvery = 1024
	var added int64
	for i, e := range entries {
		if i%checkEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		switch {
		case e.value != nil:
			t.index.put(e.key, e.value)
			added++
		case t.index.get(e.key) != nil: // a later version of Unicode may see a word where the one that indexed the chunk saw none
			t.index.delete(e.key)
			added--
		}
		term := termKeyOf(e.key)
		if i+1 < len(entries) && bytes.Equal(term, termKeyOf(entries[i+1].key)) {
			continue
		}
		if term != nil {
			t.index.setCount(term, uint64(int64(t.index.count(term))+added))
		}
		added = 0
	}
	return nil
}
