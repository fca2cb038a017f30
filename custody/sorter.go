package custody

import (
	"bufio"
	"bytes"
	"container/heap"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"gaiad/internal/safefile"
)

// sorter is an external merge sort of index entries, so that a draft's index is written once, in key order.
// Batch by batch, each would rewrite most of the index's pages.
type sorter struct {
	path string
	file *os.File // nil until the first run
	ends []int64  // of each run
	size int64
}

// addRun stores entries that are sorted. Each is its key's length, its value's length, its key and its value.
func (s *sorter) addRun(entries []entry) (err error) {
	if len(entries) == 0 {
		return nil
	}
	if s.file == nil {
		s.file, err = safefile.Create(s.path)
		if err != nil {
			return err
		}
	}
	var run []byte
	for _, e := range entries {
		run = binary.BigEndian.AppendUint16(run, uint16(len(e.key)))
		run = append(run, byte(len(e.value)))
		run = append(append(run, e.key...), e.value...)
	}
	s.size += int64(len(run))
	s.ends = append(s.ends, s.size)
	_, err = s.file.Write(run)
	return err
}

// merge passes on the entries of all runs in key order, a batch at a time.
func (s *sorter) merge(write func([]entry) error) error {
	const batchEntries = 1 << 15
	if s.file == nil {
		return nil
	}
	file, err := safefile.Open(s.path)
	if err != nil {
		return err
	}
	defer file.Close()
	var runs runHeap
	var start int64
	for _, end := range s.ends {
		run := &runReader{from: bufio.NewReader(io.NewSectionReader(file, start, end-start))}
		if err := run.advance(); err != nil {
			return err
		}
		heap.Push(&runs, run)
		start = end
	}
	var batch []entry
	for len(runs) > 0 {
		batch = append(batch, runs[0].next)
		err := runs[0].advance()
		switch {
		case errors.Is(err, io.EOF):
			heap.Pop(&runs)
		case err != nil:
			return err
		default:
			heap.Fix(&runs, 0)
		}
		if len(batch) == batchEntries || len(runs) == 0 {
			if err := write(batch); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	return nil
}

func (s *sorter) remove() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.path) // what remains is removed with the other stale temporary files
	}
}

type runReader struct {
	from    *bufio.Reader
	lengths [3]byte
	next    entry
}

func (r *runReader) advance() error {
	if _, err := io.ReadFull(r.from, r.lengths[:]); err != nil {
		return err
	}
	keyLength := int(binary.BigEndian.Uint16(r.lengths[:]))
	both := make([]byte, keyLength+int(r.lengths[2]))
	r.next = entry{both[:keyLength], both[keyLength:]}
	_, err := io.ReadFull(r.from, both)
	return err
}

type runHeap []*runReader

func (h runHeap) Len() int           { return len(h) }
func (h runHeap) Less(i, j int) bool { return bytes.Compare(h[i].next.key, h[j].next.key) < 0 }
func (h runHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(run any)      { *h = append(*h, run.(*runReader)) }

func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
