package custody

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

// hookContext runs hook whenever long work checks for cancellation, which puts a test in the middle of that work.
type hookContext struct {
	context.Context
	hook func()
}

func (c hookContext) Err() error {
	c.hook()
	return c.Context.Err()
}

// during returns a context whose hook fails the test if the long work blocks it.
func during(t *testing.T, work func()) context.Context {
	if runtime.GOOS == "windows" {
		t.Skip("on Windows, a write that grows the file waits for long reads")
	}
	return hookContext{t.Context(), func() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			work()
		}()
		select {
		case <-done:
		case <-time.After(testkit.Patience):
			panic(t.Name() + ": blocked by the long operation")
		}
	}}
}

// peakHeap is how many MiB the heap grew by, at most, during work.
func peakHeap(work func()) float64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	read := func() float64 {
		metrics.Read(sample)
		return float64(sample[0].Value.Uint64()) / (1 << 20)
	}
	runtime.GC()
	runtime.GC() // the second empties the pools
	before := read()
	peak, done := before, make(chan struct{})
	tick := time.NewTicker(2 * time.Millisecond) // a timer for each look would count as growth, the more the slower the machine
	defer tick.Stop()
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-tick.C:
				peak = max(peak, read())
			}
		}
	})
	work()
	close(done)
	sampler.Wait()
	return max(peak, read()) - before
}

func TestAMissingStore(t *testing.T) {
	for name, pattern := range map[string][]string{"the file": {""}, "the file and its marker": {"", ".marker"}} {
		t.Run(name+": damage, and the backups stay", func(t *testing.T) {
			s := fillSample(newStore(t))
			before := exported(s)
			s.Close()
			for _, suffix := range pattern {
				_ = os.Remove(s.path + suffix)
			}
			wantStatus(t, VerifyFile(t.Context(), s.paths), 503, s.path, "missing", "gaiad custody restore")
			for range backupsKept + 1 {
				s = storeIn(t, s.paths.Host)
				wantStatus(t, failure(s.Verify(t.Context())), 503, "missing")
				wantStatus(t, failure(s.Remember("gaia", "agent", "new")), 503, "missing")
				s.Close()
			}
			s = storeIn(t, s.paths.Host)
			got(s.Restore(t.Context(), ""))
			testkit.Equal(t, "the export", exported(s), before)
		})
	}
	t.Run("forget --all starts empty, and reuses no id", func(t *testing.T) {
		s := fillSample(newStore(t))
		s.Close()
		testkit.Check(t, os.Remove(s.path))
		s = storeIn(t, s.paths.Host)
		got(s.Forget(t.Context(), client.ForgetRequest{All: true, DryRun: true}))
		got(s.Forget(t.Context(), client.ForgetRequest{All: true}))
		testkit.Equal(t, "the next id", got(s.Remember("gaia", "agent", "new")), 4)
	})
}

func TestAStoreReplacedWhileOpenLosesNoWrite(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let an open file be replaced")
	}
	s := fillSample(newStore(t))
	testkit.Check(t, os.Rename(testkit.WriteFile(t, s.path+".copy", testkit.ReadFile(t, s.path)), s.path))
	got(s.Remember("gaia", "agent", "acknowledged"))
	testkit.Equal(t, "events", s.events.Count("custody.file_restored"), 1)
	s.Close()
	s = storeIn(t, s.paths.Host)
	testkit.Contains(t, exported(s), "acknowledged", "Walrus")
	report := got(s.Forget(t.Context(), client.ForgetRequest{RowFilter: client.RowFilter{Text: "walrus"}}))
	testkit.Equal(t, "forget deletes the other file", len(report.Unreadable) == 1 && !safefile.Exists(report.Unreadable[0]), true)
}

func TestAProgrammingErrorIsNotDamage(t *testing.T) {
	log.SetOutput(io.Discard)
	defer log.SetOutput(os.Stderr)
	s := newStore(t)
	wantStatus(t, s.write(func(tables) error { panic("a mistake") }), 500, "bug in gaiad", "a mistake")
	got(s.Remember("gaia", "agent", "the store is still in service"))
}

func TestWritesGoOnDuringLongWork(t *testing.T) {
	testkit.Slow(t)
	// write makes every kind of change, and leaves one more row of each kind.
	write := func(s *Store, count *int) {
		*count++
		text := fmt.Sprint("meanwhile", *count)
		must(s.DeleteMemory("notes", got(s.Remember("notes", "agent", "deleted"))))
		got(s.Remember("notes", "agent", text))
		got(s.Append("notes", "open", client.Message{Role: "user", Content: text}))
		got(s.AddChunks(context.Background(), "notes", text, []string{"replaced"}, false))
		got(s.AddChunks(context.Background(), "notes", text, []string{text}, true))
		got(s.Audit("notes", Action{ID: fmt.Sprint(*count), Action: "send", Summary: text}))
	}
	for name, work := range map[string]func(context.Context, *Store) error{
		"backup": func(ctx context.Context, s *Store) error { return failure(s.BackUp(ctx)) },
		"verify": func(ctx context.Context, s *Store) error { return failure(s.Verify(ctx)) },
		"import": func(ctx context.Context, s *Store) error {
			return failure(s.Import(ctx, strings.NewReader(exported(fillSample(newStore(t))))))
		},
		"forget": func(ctx context.Context, s *Store) error {
			return failure(s.Forget(ctx, client.ForgetRequest{RowFilter: client.RowFilter{Text: "walrus"}}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, count := newStore(t), 0
			got(s.CreateSession("notes", "open"))
			got(s.Remember("notes", "agent", "a walrus"))
			testkit.Check(t, work(during(t, func() {
				if count < 3 { // the file must grow
					got(s.Remember("large", "agent", strings.Repeat("x", MaxItem)))
				}
				write(s, &count)
			}), s))
			got(s.Verify(t.Context()))
			export := exported(s)
			testkit.Equal(t, "some writes", count > 0, true)
			testkit.Equal(t, "rows", strings.Count(export, `"content":"meanwhile`), 4*count)
			testkit.Equal(t, "deleted rows", strings.Count(export, "deleted")+strings.Count(export, "replaced"), 0)
			testkit.Equal(t, "hits", len(got(s.Query("notes", fmt.Sprint("meanwhile", count, " no such word"), 4))), 1)
			testkit.Equal(t, "the next seq", got(s.Append("notes", "open", client.Message{Role: "user"})), uint64(count))
		})
	}
	t.Run("forget also erases a match that is written meanwhile", func(t *testing.T) {
		s := fillSample(newStore(t))
		ctx := during(t, func() { got(s.Append("gaia", "about a Walrus secret", client.Message{Role: "user", Content: "late"})) })
		got(s.Forget(ctx, client.ForgetRequest{RowFilter: client.RowFilter{Text: "walrus"}}))
		testkit.Equal(t, "in the file", strings.Contains(testkit.ReadFile(t, s.path), "late"), false)
		got(s.Verify(t.Context()))
	})
	t.Run("an import that conflicts with a write changes nothing", func(t *testing.T) {
		s, count := newStore(t), 0
		export := exported(fillSample(newStore(t)))
		ctx := during(t, func() {
			if s.journalIsOpen() {
				count++
				got(s.Audit("email", Action{ID: fmt.Sprint(count), Action: "send"}))
			}
		})
		wantStatus(t, failure(s.Import(ctx, strings.NewReader(export))), 409, "email", "nothing was changed")
		testkit.Equal(t, "rows", strings.Count(exported(s), "\n")-2, count)
	})
}

func TestAStopCancelsBulkWrites(t *testing.T) {
	s := fillSample(newStore(t))
	before := exported(s)
	var stop context.CancelFunc
	s.lifetime, stop = context.WithCancel(t.Context())
	stop()
	wantStatus(t, failure(s.AddChunks(s.lifetime, "gaia", "book", []string{"a chapter"}, false)), 503, "stopping")
	wantStatus(t, failure(s.DeleteChunks("email", "notes.txt")), 503, "stopping")
	wantStatus(t, s.DeleteSession("gaia", "about a Walrus secret"), 503, "stopping")
	testkit.Equal(t, "the store", exported(s), before)
}

// hookReader runs hook before each read.
type hookReader struct {
	io.Reader
	hook func()
}

func (r hookReader) Read(buffer []byte) (int, error) {
	r.hook()
	return r.Reader.Read(buffer)
}

func TestForgetLeavesTransfersAlone(t *testing.T) {
	t.Run("an export", func(t *testing.T) {
		s := fillSample(newStore(t))
		before, export := exported(s), got(s.Export(t.Context(), ""))
		forgetText(t, s, "walrus")
		testkit.Equal(t, "temporary files meanwhile", len(s.filesWithPrefix(tempPrefix)), 1)
		testkit.Equal(t, "the export", string(got(io.ReadAll(export))), before)
		testkit.Check(t, export.Close())
		testkit.Equal(t, "temporary files afterwards", len(s.filesWithPrefix(tempPrefix)), 0)
	})
	t.Run("an import that is being received", func(t *testing.T) {
		s, export := newStore(t), strings.NewReader(exported(fillSample(newStore(t))))
		count, err := s.Import(t.Context(), hookReader{export, sync.OnceFunc(func() { forgetText(t, s, "walrus") })})
		testkit.Check(t, err)
		testkit.Equal(t, "added", count.Added, 15)
	})
}

func TestDeletingALargeSessionTakesFlatMemory(t *testing.T) {
	testkit.Slow(t)
	s := newStore(t)
	s.backups.stopped = true
	got(s.CreateSession("gaia", "large"))
	for range 64 {
		got(s.Append("gaia", "large", client.Message{Role: "user", Content: strings.Repeat("x", MaxItem)}))
	}
	if peak := peakHeap(func() { must(s.DeleteSession("gaia", "large")) }); peak > 48 {
		t.Errorf("deleting 64 MiB took %.0f MiB", peak)
	}
	testkit.Equal(t, "agents", len(got(s.Verify(t.Context())).Agents), 0)
}

// endlessLine is one line of a stated size. It fails a reader that goes on well past the limit on a line.
type endlessLine struct{ size, read int64 }

func (l *endlessLine) Size() int64 { return l.size }

func (l *endlessLine) Read(buffer []byte) (int, error) {
	l.read += int64(len(buffer))
	if l.read > maxLine+1<<20 {
		return 0, errors.New("read past the limit")
	}
	for i := range buffer {
		buffer[i] = 'x'
	}
	return len(buffer), nil
}

// A refusal may not wait for the write lock, read much past the limit, or allocate in proportion to its input.
func TestInputPastALimitIsRefusedAtOnce(t *testing.T) {
	s, ctx := newStore(t), t.Context()
	must(s.ready())
	defer s.lockWrites()()
	huge := strings.Repeat("x ", 16<<20)
	item, name, query := huge[:MaxItem+1], huge[:maxName+1], huge[:maxQuery+1]
	for limit, c := range map[string]struct {
		status int
		words  string
		call   func() error
	}{
		"a memory":     {413, "1.0 MiB", func() error { return failure(s.Remember("a", "agent", huge)) }},
		"a message":    {413, "1.0 MiB", func() error { return failure(s.Append("a", "s", client.Message{Role: "user", Content: item})) }},
		"a turn":       {413, "1.0 MiB", func() error { return s.AddToConversation("c", []client.Message{{Role: "user", Content: item}}) }},
		"a chunk":      {413, "1.0 MiB", func() error { return failure(s.AddChunks(context.Background(), "a", "s", []string{huge}, false)) }},
		"a summary":    {413, "1.0 MiB", func() error { return failure(s.Audit("a", Action{ID: "1", Action: "a", Summary: item})) }},
		"a session id": {413, "1.0 KiB", func() error { return failure(s.CreateSession("a", name)) }},
		"a role":       {413, "1.0 KiB", func() error { return failure(s.Append("a", "s", client.Message{Role: name})) }},
		"an action":    {413, "1.0 KiB", func() error { return failure(s.Audit("a", Action{ID: "1", Action: name})) }},
		"a source":     {413, "1.0 KiB", func() error { return failure(s.AddChunks(context.Background(), "a", name, []string{"x"}, false)) }},
		"a query":      {413, "16 KiB", func() error { return failure(s.Query("a", huge, 4)) }},
		"a recall":     {413, "16 KiB", func() error { return failure(s.Recall("a", nil, query, Page{})) }},
		"a search":     {413, "16 KiB", func() error { return failure(s.Rows(client.RowFilter{Text: query}, Page{})) }},
		"chunks": {400, "1000", func() error {
			return failure(s.AddChunks(context.Background(), "a", "s", make([]string, maxChunks+1), false))
		}},
		"a page":    {400, "1000", func() error { return failure(s.Rows(client.RowFilter{}, Page{Limit: maxPage + 1})) }},
		"a line":    {422, "64 MiB", func() error { return failure(s.Import(ctx, &endlessLine{size: 1 << 30})) }},
		"an import": {413, "16 GiB", func() error { return failure(s.Import(ctx, &endlessLine{size: maxImport + 1})) }},
		"a restore": {413, "16 GiB", func() error { return failure(s.Replace(ctx, &endlessLine{size: maxImport + 1})) }},
	} {
		t.Run(limit, func(t *testing.T) {
			var err error
			peak := peakHeap(func() { err = c.call() })
			wantStatus(t, err, c.status, c.words)
			if peak > 1 {
				t.Errorf("the refusal took %.1f MiB", peak)
			}
		})
	}
	testkit.Equal(t, "temporary files", len(s.filesWithPrefix(tempPrefix)), 0)
}

func (s *Store) journalIsOpen() bool {
	defer s.lockWrites()()
	return s.journal != nil
}
