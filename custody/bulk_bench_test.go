package custody

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"gaiad/client"
)

// prose yields texts whose words follow Zipf's law, as a book's do, over a vocabulary of 50,000.
func prose() func(words int) string {
	random := rand.New(rand.NewPCG(1, 1))
	vocabulary := make([]string, 50_000)
	for i := range vocabulary {
		word := make([]byte, 3+random.IntN(7))
		for j := range word {
			word[j] = byte('a' + random.IntN(26))
		}
		vocabulary[i] = string(word)
	}
	ranks := rand.NewZipf(random, 1.05, 2.7, uint64(len(vocabulary)-1))
	return func(words int) string {
		var text strings.Builder
		for range words {
			text.WriteString(vocabulary[ranks.Uint64()] + " ")
		}
		return text.String()
	}
}

// writeExport makes an export of that many rows: 2% chunks of 250 words, 18% audit entries, 20% memories, and one long session.
func writeExport(b *testing.B, rows int) (path string) {
	path = filepath.Join(b.TempDir(), "export.jsonl")
	file := got(os.Create(path))
	defer file.Close()
	out, text, previous := newExportWriter(file, nil), prose(), ""
	add := func(percent int, next func(id uint64) row) {
		for id := range rows * percent / 100 {
			r := next(uint64(id + 1))
			r.Agent, r.ID = "gaia", uint64(id+1)
			must(out.add(r))
		}
	}
	add(18, func(id uint64) row {
		r := row{Kind: auditRow, Agent: "gaia", ID: id, ActionID: fmt.Sprint(id), Action: "send", Content: text(8)}
		r.Digest = textDigest(r)
		r.Hash = chainHash(previous, r)
		previous = r.Hash
		return r
	})
	add(2, func(uint64) row { return row{Kind: chunkRow, Source: "book", Content: text(250)} })
	add(20, func(uint64) row { return row{Kind: memoryRow, Scope: "agent", Content: text(10)} })
	must(out.add(row{Kind: sessionRow, Agent: "gaia", Session: "long"}))
	add(60, func(uint64) row { return row{Kind: messageRow, Session: "long", Role: "user", Content: text(20)} })
	must(out.finish())
	return path
}

type bulkCost struct {
	took, longestWait time.Duration
	heap              float64
}

// measureBulk times work while another agent writes and reads every 20 ms.
func measureBulk(s *Store, work func()) (cost bulkCost) {
	ctx, stop := context.WithCancel(context.Background())
	var other sync.WaitGroup
	other.Go(func() {
		for ctx.Err() == nil {
			began := time.Now()
			got(s.Remember("other", "agent", benchMemory))
			got(s.Recall("other", nil, "", Page{Limit: 1}))
			cost.longestWait = max(cost.longestWait, time.Since(began))
			time.Sleep(20 * time.Millisecond)
		}
	})
	cost.heap = peakHeap(func() {
		began := time.Now()
		work()
		cost.took = time.Since(began)
	})
	stop()
	other.Wait()
	return cost
}

// runBulk adds each operation's cost at one size to best, which keeps the fastest run and the longest wait.
func runBulk(b *testing.B, best map[string]bulkCost, chunks int, export string) {
	measure := func(name string, s *Store, work func()) {
		cost := measureBulk(s, work)
		if earlier, found := best[name]; found {
			cost = bulkCost{min(cost.took, earlier.took), max(cost.longestWait, earlier.longestWait), max(cost.heap, earlier.heap)}
		}
		best[name] = cost
	}
	ctx, text, book := b.Context(), prose(), make([]string, chunks)
	for i := range book {
		book[i] = text(250)
	}
	s := benchStore(b)
	measure("adding chunks", s, func() { got(s.AddChunks(context.Background(), "gaia", "book", book, false)) })
	measure("deleting chunks", s, func() { got(s.DeleteChunks("gaia", "book")) })

	s = benchStore(b)
	file := got(os.Open(export))
	defer file.Close()
	measure("import", s, func() { got(s.Import(ctx, bufio.NewReader(file))) })
	measure("export", s, func() {
		out := got(s.Export(ctx, ""))
		got(io.Copy(io.Discard, out))
		must(out.Close())
	})
	measure("backup", s, func() { got(s.BackUp(ctx)) })
	measure("forget", s, func() { got(s.Forget(ctx, client.ForgetRequest{RowFilter: client.RowFilter{Text: "abc"}})) })
	measure("deleting a session", s, func() { must(s.DeleteSession("gaia", "long")) })
}

// BenchmarkBulk runs each bulk operation at its usual size and at ten times that.
func BenchmarkBulk(b *testing.B) {
	const chunks, rows, rounds = 100, 10_000, 3
	small, large := map[string]bulkCost{}, map[string]bulkCost{}
	smallExport, largeExport := writeExport(b, rows), writeExport(b, 10*rows)
	for range rounds {
		runBulk(b, small, chunks, smallExport)
		runBulk(b, large, 10*chunks, largeExport)
	}
	for _, name := range []string{"adding chunks", "deleting chunks", "import", "export", "backup", "forget", "deleting a session"} {
		usual, tenfold := small[name], large[name]
		growth := float64(tenfold.took) / float64(usual.took)
		report(b, growth <= 15 && tenfold.longestWait < time.Second,
			"%s: %v, then %v: %.1f times (at most 15); heap %.0f, then %.0f MiB; another agent waited %v (under 1s)",
			name, usual.took.Round(time.Millisecond), tenfold.took.Round(time.Millisecond), growth,
			usual.heap, tenfold.heap, tenfold.longestWait.Round(time.Millisecond))
	}
}
