package custody

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
)

// AddChunks indexes texts under a source and returns their ids. With replace, the source's earlier
// chunks go in the same step.
func (s *Store) AddChunks(agent, source string, texts []string, replace bool) (ids []uint64, err error) {
	err = required("source", source, maxName)
	if len(texts) == 0 || len(texts) > maxChunks {
		err = invalid(`"chunks" must be an array of 1 to %d strings`, maxChunks).Fix("send more in further requests")
	}
	for _, text := range texts {
		err = cmp.Or(err, required("chunks", text, MaxItem))
	}
	if err != nil {
		return nil, err
	}
	err = s.write(func(t tables) error {
		var stale, fresh []row
		var freed int64
		if replace {
			stale = t.indexed(agent, chunkRow, sourceTag, source)
		}
		for _, chunk := range stale {
			freed += sizeOf(chunk)
		}
		for i, text := range texts {
			ids = append(ids, t.nextID(chunkRow)+uint64(i))
			fresh = append(fresh, row{Kind: chunkRow, Agent: agent, ID: ids[i], Time: now(), Source: source, Content: text})
		}
		if err := t.checkQuota(agent, freed, fresh...); err != nil {
			return err
		}
		for _, chunk := range stale {
			t.remove(chunk)
		}
		for _, chunk := range fresh {
			t.insert(chunk)
		}
		return nil
	})
	return ids, err
}

// DeleteChunks removes a source's chunks and counts them. The empty source is that of chunks imported without one.
func (s *Store) DeleteChunks(agent, source string) (deleted int, err error) {
	err = s.write(func(t tables) error {
		for _, chunk := range t.indexed(agent, chunkRow, sourceTag, source) {
			t.remove(chunk)
			deleted++
		}
		return nil
	})
	return deleted, err
}

func termKey(agent, term string) []byte { return key(agent, termTag, []byte(term), []byte{0}) }

func postingKey(termKey []byte, chunk uint64) []byte {
	return binary.BigEndian.AppendUint64(slices.Clip(termKey), chunk)
}

func decodePosting(value []byte) (occurrences, length uint64) {
	occurrences, size := binary.Uvarint(value)
	length, _ = binary.Uvarint(value[size:])
	return occurrences, length
}

func (t tables) indexTerms(chunk row) (length int64) {
	counts, length := countTerms(chunk.Content)
	for _, term := range slices.Sorted(maps.Keys(counts)) { // bbolt inserts fastest in order
		head := termKey(chunk.Agent, term)
		t.index.setCount(head, t.index.count(head)+1)
		t.index.put(postingKey(head, chunk.ID), binary.AppendUvarint(binary.AppendUvarint(nil, counts[term]), uint64(length)))
	}
	return length
}

func (t tables) unindexTerms(chunk row) (length int64) {
	counts, length := countTerms(chunk.Content)
	for term := range counts {
		// A later version of Unicode may see a word where the one that indexed the chunk saw none.
		if head := termKey(chunk.Agent, term); t.index.get(postingKey(head, chunk.ID)) != nil {
			t.index.delete(postingKey(head, chunk.ID))
			t.index.setCount(head, t.index.count(head)-1)
		}
	}
	return length
}
