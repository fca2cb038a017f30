package custody

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"

	bolt "go.etcd.io/bbolt"

	"gaiad/internal/boltdb"
)

// The buckets. Only the rows and the counters among the totals are exported; the rest follows from them.
const (
	rowsBucket   = "rows"
	indexBucket  = "index"
	totalsBucket = "totals"
)

var buckets = []string{rowsBucket, indexBucket, totalsBucket}

// tables is one transaction.
type tables struct {
	rows, index, totals table
	*txState
}

// txState is what a transaction collects beside its writes.
type txState struct {
	pendingIndex []entry // see flushIndex
	bulk         bool    // it fills a draft, whose index is built at the end

	journal *journal // nil unless the store is being rebuilt
	changes []rowChange
}

type entry struct{ key, value []byte }

func tablesOf(tx *bolt.Tx) tables {
	open := func(name string) table {
		bucket := tx.Bucket([]byte(name))
		if bucket == nil {
			panic(corruptf("its %s are missing", name))
		}
		bucket.FillPercent = 0.8 // keys mostly arrive in order
		return table{bucket}
	}
	return tables{open(rowsBucket), open(indexBucket), open(totalsBucket), &txState{}}
}

func (t tables) each() []table { return []table{t.rows, t.index, t.totals} }

// table is a bucket whose entries end in a checksum of key and value, which bbolt does not keep.
// Like bbolt, it reports damage by a panic, and boltdb turns that into an error.
type table struct{ bucket *bolt.Bucket }

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}

func stripChecksum(key, stored []byte) []byte {
	end := len(stored) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(stored[end:]) != checksum(key, stored[:end]) {
		panic(corruptf("%s fails its checksum", describeKey(key)))
	}
	return stored[:end]
}

// get returns nil for a key that is absent.
func (t table) get(key []byte) []byte {
	stored := t.bucket.Get(key)
	if stored == nil {
		return nil
	}
	return stripChecksum(key, stored)
}

func (t table) put(key, value []byte) {
	must(t.bucket.Put(key, binary.BigEndian.AppendUint32(slices.Clip(value), checksum(key, value))))
}

func (t table) delete(key []byte) { must(t.bucket.Delete(key)) }

func corruptf(format string, args ...any) boltdb.Corruption {
	return boltdb.Corruption(fmt.Sprintf(format, args...))
}

// must is for errors that only damage or a bug can cause: our keys and values are within bbolt's limits.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// count reads a number that setCount stored. An absent one is 0.
func (t table) count(key []byte) uint64 {
	count, _ := binary.Uvarint(t.get(key))
	return count
}

func (t table) setCount(key []byte, count uint64) {
	if count == 0 {
		t.delete(key)
	} else {
		t.put(key, binary.AppendUvarint(nil, count))
	}
}

// keyRange is the keys that have a prefix, in either order, and beyond a key if there is one.
type keyRange struct {
	prefix, after []byte
	backwards     bool
}

// scan yields the entries of a range. The table must not change meanwhile.
func (t table) scan(over keyRange) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		const releaseEvery = 2 << 20
		cursor, read := t.bucket.Cursor(), 0
		step := cursor.Next
		if over.backwards {
			step = cursor.Prev
		}
		for key, stored := over.first(cursor); key != nil; key, stored = step() {
			value := stripChecksum(key, stored) // first, or a damaged key would pass for the end
			if !bytes.HasPrefix(key, over.prefix) || !yield(key, value) {
				return
			}
			read += len(key) + len(stored)
			if read > releaseEvery {
				boltdb.ReleasePages(t.bucket.Tx())
				read = 0
			}
		}
	}
}

func (s keyRange) first(cursor *bolt.Cursor) (key, value []byte) {
	if !s.backwards {
		if s.after == nil {
			return cursor.Seek(s.prefix)
		}
		return cursor.Seek(slices.Concat(s.after, []byte{0}))
	}
	limit := s.after
	if limit == nil {
		limit = slices.Concat(s.prefix, bytes.Repeat([]byte{0xff}, longestSuffix+1))
	}
	key, _ = cursor.Seek(limit)
	if key == nil {
		return cursor.Last()
	}
	return cursor.Prev()
}

// describeKey names an entry without quoting anything that an agent wrote.
func describeKey(key []byte) string {
	agent, rest, _ := bytes.Cut(key, []byte{0})
	if validAgent(string(agent)) && len(rest) == 1+8 {
		if kind, known := kindOf(rest[0]); known {
			return fmt.Sprintf("%s %d of %s", kind, binary.BigEndian.Uint64(rest[1:]), agent)
		}
	}
	return "an entry"
}
