package custody

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"iter"
)

// usage is the running total of one agent's rows.
type usage struct {
	Rows      [len(kinds)]int64
	Bytes     int64
	Terms     int64 // in all of its chunks
	AuditSeq  uint64
	AuditHash [32]byte // so that losing the end of the chain shows too
}

func (a *usage) count(r row, sign int64) {
	a.Rows[kindIndex(r.Kind)] += sign
	a.Bytes += sign * sizeOf(r)
	if r.Kind == auditRow && sign > 0 && r.ID > a.AuditSeq {
		hash, _ := hex.DecodeString(r.Hash)
		a.AuditSeq = r.ID
		copy(a.AuditHash[:], hash)
	}
	if a.Rows[kindIndex(auditRow)] == 0 {
		a.AuditSeq, a.AuditHash = 0, [32]byte{}
	}
}

// lastHash is what the agent's next audit entry is chained to: nothing, for the first.
func (a *usage) lastHash() string {
	if a.AuditSeq == 0 {
		return ""
	}
	return hex.EncodeToString(a.AuditHash[:])
}

func (t tables) usage(agent string) (a usage) {
	if value := t.totals.get(key(agent, usageTag)); value != nil {
		_, err := binary.Decode(value, binary.BigEndian, &a)
		must(err)
	}
	return a
}

func (t tables) setUsage(agent string, a usage) {
	if a.Bytes == 0 {
		t.totals.delete(key(agent, usageTag))
		return
	}
	value, err := binary.Append(nil, binary.BigEndian, &a)
	must(err)
	t.totals.put(key(agent, usageTag), value)
}

// agents lists those that have rows, in key order.
func (t tables) agents() (ids []string) {
	for key := range t.totals.scan(keyRange{}) {
		if agent, _, _ := bytes.Cut(key, []byte{0}); len(agent) > 0 {
			ids = append(ids, string(agent))
		}
	}
	return ids
}

func (t tables) countRows() (count int) {
	for _, agent := range t.agents() {
		for _, rows := range t.usage(agent).Rows {
			count += int(rows)
		}
	}
	return count
}

// A counter only rises. Each kind that has ids has one, named after it, for all agents.
func (t tables) counter(name string) uint64 { return t.totals.count(key("", counterTag, []byte(name))) }

func (t tables) raise(name string, to uint64) {
	if to > t.counter(name) {
		t.totals.setCount(key("", counterTag, []byte(name)), to)
	}
}

func (t tables) raiseAll(counters map[string]uint64) {
	for name, value := range counters {
		t.raise(name, value)
	}
}

func (t tables) counters() map[string]uint64 {
	all, prefix := map[string]uint64{}, key("", counterTag)
	for key, value := range t.totals.scan(keyRange{prefix: prefix}) {
		all[string(key[len(prefix):])], _ = binary.Uvarint(value)
	}
	return all
}

func (t tables) nextID(kind rowKind) uint64 {
	last := t.counter(string(kind))
	if t.journal != nil {
		last = max(last, t.journal.reservedIDs[string(kind)])
	}
	return last + 1
}

func (t tables) row(key []byte) (r row, found bool) {
	value := t.rows.get(key)
	if value == nil {
		return r, false
	}
	return decodeRow(key, value), true
}

func (t tables) scan(over keyRange) iter.Seq[row] {
	return func(yield func(row) bool) {
		for key, value := range t.rows.scan(over) {
			if !yield(decodeRow(key, value)) {
				return
			}
		}
	}
}

// insert adds a row whose key is free, with all that follows from it.
func (t tables) insert(r row) {
	t.rows.put(rowKey(r), encodeRow(r))
	t.record(rowChange{row: r})
	key, value := indexEntry(r)
	switch {
	case key == nil:
	case t.bulk && r.Kind != sessionRow: // a load looks sessions up
		t.pendingIndex = append(t.pendingIndex, entry{key, []byte{}})
	default:
		t.index.put(key, value)
	}
	total := t.usage(r.Agent)
	total.count(r, +1)
	if r.Kind == chunkRow {
		total.Terms += t.indexTerms(r)
	}
	t.setUsage(r.Agent, total)
	if r.Kind != sessionRow && r.Kind != messageRow {
		t.raise(string(r.Kind), r.ID)
	}
}

// remove undoes insert, except that the row's id stays used.
func (t tables) remove(r row) {
	t.rows.delete(rowKey(r))
	t.record(rowChange{row: r, removed: true})
	if key, _ := indexEntry(r); key != nil {
		t.index.delete(key)
	}
	total := t.usage(r.Agent)
	total.count(r, -1)
	if r.Kind == chunkRow {
		total.Terms -= t.unindexTerms(r)
	}
	t.setUsage(r.Agent, total)
}

// indexEntry is how a row is found other than by its key, if it is.
func indexEntry(r row) (indexKey, value []byte) {
	switch {
	case r.Kind == sessionRow:
		return key("", sessionTag, sessionHash(r.Agent, r.Session)), rowKey(r)
	case r.Kind == chunkRow:
		return key(r.Agent, sourceTag, hashOf(r.Source), number(r.ID)), nil
	case r.Kind == auditRow && !r.Forgotten:
		return key(r.Agent, actionTag, hashOf(r.ActionID), number(r.ID)), nil
	}
	return nil, nil
}

// indexed yields the rows that the index lists under a name.
func (t tables) indexed(agent string, kind rowKind, tag byte, name string) iter.Seq[row] {
	return func(yield func(row) bool) {
		for entry := range t.index.scan(keyRange{prefix: key(agent, tag, hashOf(name))}) {
			r, found := t.row(kindKey(agent, kind, number(lastNumber(entry))))
			if found && !yield(r) {
				return
			}
		}
	}
}
