package cache

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
	"gaiad/internal/statefile"
	"gaiad/lemonade"
)

const (
	storeFolder = "gaiad-prompts"
	maxAge      = 7 * 24 * time.Hour
	maxEntries  = 128
	dailyBytes  = 20e9
	freeShare   = 10 // the store takes at most this fraction of the free space
)

var (
	indexFile = statefile.File[index]{Name: filepath.Join(storeFolder, "index.json"), Format: 1}

	errDamaged = errors.New("its checksum is wrong")
	errErased  = errors.New("prompts were erased meanwhile")
)

// index lists the store. A file that it does not name is deleted.
type index struct {
	Format   int                `json:"format"`
	Entries  []entry            `json:"entries"`  // least recently used first
	Verdicts map[string]verdict `json:"verdicts"` // by fingerprint
	Day      string             `json:"day"`
	Written  int64              `json:"written"` // bytes, on that day
}

// entry is a saved prompt. ID.tokens holds its tokens, and ID.state the server's own file, if there is one.
type entry struct {
	ID          string    `json:"id"`
	Owner       string    `json:"owner"`
	Model       string    `json:"model"`
	Fingerprint string    `json:"fingerprint"`
	Base        bool      `json:"base"` // what an app's conversations have in common
	Tokens      int       `json:"tokens"`
	TokensSum   uint32    `json:"tokens_crc32c"`
	StateBytes  int64     `json:"state_bytes"`
	StateSum    uint32    `json:"state_crc32c"`
	UsedAt      time.Time `json:"used_at"`
}

func (e entry) size() int64 { return e.StateBytes + 4*int64(e.Tokens) }

// checksum also covers whose the content is, so that no entry passes for another's.
func (e entry) checksum(content io.Reader) (uint32, error) {
	digest := crc32.New(castagnoli)
	fmt.Fprintln(digest, e.ID, e.Owner, e.Fingerprint)
	_, err := io.Copy(digest, content)
	return digest.Sum32(), err
}

func (e entry) checksumOf(path string) (uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return e.checksum(file)
}

// store is the saved prompts on disk. It reads its index at first use.
type store struct {
	paths    home.Paths
	erasures atomic.Int64

	mu       sync.Mutex // guards the rest, and the folder
	index    *index
	unusable error           // why the index can be neither read nor replaced
	inFlight map[string]bool // the files in the server's folder that an operation is using
}

func (s *store) folder() string { return s.paths.InHost(storeFolder) }

func (s *store) path(e entry, kind string) string {
	return filepath.Join(s.folder(), filepath.Base(e.ID)+"."+kind)
}

// lock returns with the index read. A damaged one is begun again.
func (s *store) lock() {
	s.mu.Lock()
	if s.index != nil {
		return
	}
	loaded, err := indexFile.Load(s.paths)
	s.index, s.unusable = &loaded, nil
	if !errors.Is(err, statefile.ErrDamaged) {
		s.unusable = err
	}
}

// commitLocked deletes the files of entries that have gone before it writes the index, which a full disk may prevent.
func (s *store) commitLocked() error {
	if s.unusable != nil {
		return s.unusable
	}
	err := errors.Join(
		sweep(s.folder(), func(name string) bool {
			id, _, _ := strings.Cut(name, ".")
			return name == filepath.Base(indexFile.Name) || slices.ContainsFunc(s.index.Entries, func(e entry) bool { return e.ID == id })
		}),
		s.sweepSeatFolderLocked(),
	)
	if len(s.index.Entries)+len(s.index.Verdicts) == 0 {
		return errors.Join(err, safefile.Remove(indexFile.Path(s.paths)))
	}
	s.index.Format = indexFile.Format
	return errors.Join(err, s.makeFolder(), indexFile.Save(s.paths, *s.index))
}

// sweepSeatFolderLocked deletes what no operation is using, such as a file that the server wrote after we had stopped waiting.
func (s *store) sweepSeatFolderLocked() error {
	lemonade.OpenSeatFolder(s.paths, true)
	defer lemonade.OpenSeatFolder(s.paths, len(s.inFlight) > 0)
	return sweep(lemonade.SeatFolder(s.paths), func(name string) bool { return s.inFlight[name] })
}

func sweep(folder string, keep func(name string) bool) error {
	files, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		if !keep(file.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(folder, file.Name())))
		}
	}
	return err
}

func (s *store) makeFolder() error {
	if err := safefile.Mkdir(s.folder()); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// passage returns a path in the server's folder that nobody can guess, since the server asks for no key. done deletes the file.
func (s *store) passage() (path string, done func()) {
	name := secret.Random(16)
	path = filepath.Join(lemonade.SeatFolder(s.paths), name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inFlight == nil {
		s.inFlight = map[string]bool{}
	}
	s.inFlight[name] = true
	lemonade.OpenSeatFolder(s.paths, true)
	return path, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.inFlight, name)
		_ = s.sweepSeatFolderLocked() // or else the next one does
	}
}

// list gives the entries, most recently used first.
func (s *store) list() []entry {
	s.lock()
	defer s.mu.Unlock()
	entries := slices.Clone(s.index.Entries)
	slices.Reverse(entries)
	return entries
}

// saved is an entry with its tokens.
type saved struct {
	entry
	tokens []int32
}

// find gives an owner's entries for a fingerprint, most recently used first. It erases those that are damaged.
func (s *store) find(owner, fingerprint string) (found []saved) {
	for _, e := range s.list() {
		if e.Owner != owner || e.Fingerprint != fingerprint {
			continue
		}
		raw, _ := os.ReadFile(s.path(e, "tokens")) // a failure shows in the checksum
		if sum, _ := e.checksum(bytes.NewReader(raw)); sum != e.TokensSum || len(raw) != 4*e.Tokens {
			s.remove(e)
			continue
		}
		tokens := make([]int32, e.Tokens)
		_, _ = binary.Decode(raw, binary.LittleEndian, tokens)
		found = append(found, saved{e, tokens})
	}
	return found
}

// lend links an entry's state to path, and verifies it there. The server would take a damaged file, and answer wrongly or abort.
func (s *store) lend(e entry, path string) error {
	if err := os.Link(s.path(e, "state"), path); err != nil {
		return err
	}
	sum, err := e.checksumOf(path)
	if err == nil && sum != e.StateSum {
		return errDamaged
	}
	return err
}

// era changes with each erasure. A prompt of an earlier one is not added.
func (s *store) era() int64 { return s.erasures.Load() }

// room is the most bytes that the store may hold now, and that may still be written today.
func (s *store) room(limit int64, now time.Time) (bytes, today int64) {
	s.lock()
	defer s.mu.Unlock()
	today = dailyBytes
	if s.index.Day == now.Format(time.DateOnly) {
		today -= s.index.Written
	}
	return s.roomLocked(limit), today
}

func (s *store) roomLocked(limit int64) int64 {
	free, err := proc.FreeDisk(s.paths.Host)
	if err != nil || s.unusable != nil {
		return 0
	}
	return min(limit, (free+s.sizeLocked())/freeShare)
}

func (s *store) sizeLocked() (bytes int64) {
	for _, e := range s.index.Entries {
		bytes += e.size()
	}
	return bytes
}

// addition is a prompt on its way into the store.
type addition struct {
	saved
	state    string  // the server's file, which is moved; empty for tokens alone
	replaces []saved // the entries that it makes needless
	era      int64
	limit    int64
}

func (s *store) add(a addition, now time.Time) (err error) {
	e := a.entry
	e.ID, e.Tokens, e.UsedAt = secret.Random(8), len(a.tokens), now
	raw, _ := binary.Append(nil, binary.LittleEndian, a.tokens)
	e.TokensSum, _ = e.checksum(bytes.NewReader(raw))
	if a.state != "" {
		e.StateSum, err = e.checksumOf(a.state)
	}
	s.lock()
	defer s.mu.Unlock()
	if s.era() != a.era {
		return errErased
	}
	if err := cmp.Or(err, s.unusable, s.makeFolder()); err != nil {
		return err
	}
	if day := now.Format(time.DateOnly); s.index.Day != day {
		s.index.Day, s.index.Written = day, 0
	}
	s.index.Written += e.size()
	err = os.WriteFile(s.path(e, "tokens"), raw, 0o600) // neither is synced: the checksums find what a power cut leaves
	if err == nil && a.state != "" {
		err = errors.Join(os.Chmod(a.state, 0o600), os.Rename(a.state, s.path(e, "state")))
	}
	if err == nil {
		s.dropLocked(func(old entry) bool {
			return slices.ContainsFunc(a.replaces, func(r saved) bool { return r.ID == old.ID })
		})
		s.index.Entries = append(s.index.Entries, e)
		s.boundLocked(a.limit, now)
	}
	return errors.Join(err, s.commitLocked())
}

func (s *store) dropLocked(unwanted func(entry) bool) (dropped client.CacheCleared) {
	count, size := len(s.index.Entries), s.sizeLocked()
	s.index.Entries = slices.DeleteFunc(s.index.Entries, unwanted)
	return client.CacheCleared{Prompts: count - len(s.index.Entries), Bytes: size - s.sizeLocked()}
}

func (s *store) boundLocked(limit int64, now time.Time) {
	s.dropLocked(func(e entry) bool { return now.Sub(e.UsedAt) > maxAge })
	for room := s.roomLocked(limit); len(s.index.Entries) > maxEntries || s.sizeLocked() > room; {
		s.index.Entries = s.index.Entries[1:]
	}
}

// tidy erases what is too old or too much, and any stray file.
func (s *store) tidy(limit int64, now time.Time) error {
	s.lock()
	defer s.mu.Unlock()
	if s.unusable != nil {
		return nil // a newer gaiad's store is its own business
	}
	s.boundLocked(limit, now)
	for fingerprint, v := range s.index.Verdicts {
		if now.Sub(v.At) > cmp.Or(v.Lasts, maxAge) {
			delete(s.index.Verdicts, fingerprint)
		}
	}
	return s.commitLocked()
}

func (s *store) erase(unwanted func(entry) bool) (client.CacheCleared, error) {
	s.lock()
	defer s.mu.Unlock()
	if s.unusable != nil { // whose files are whose cannot be told
		return s.clearLocked()
	}
	dropped := s.dropLocked(unwanted)
	return dropped, s.commitLocked()
}

func (s *store) remove(unwanted entry) {
	_, _ = s.erase(func(e entry) bool { return e.ID == unwanted.ID }) // it is out of the index in memory, and tidy tries again
}

// clear also forgets the verdicts, so that each model is probed again.
func (s *store) clear() (client.CacheCleared, error) {
	s.lock()
	defer s.mu.Unlock()
	return s.clearLocked()
}

func (s *store) clearLocked() (client.CacheCleared, error) {
	dropped := s.dropLocked(func(entry) bool { return true })
	s.index.Verdicts, s.unusable = nil, nil
	return dropped, errors.Join(os.RemoveAll(s.folder()), s.sweepSeatFolderLocked())
}

// touch makes an entry the most recently used. That is written with the next change.
func (s *store) touch(used entry, now time.Time) {
	s.lock()
	defer s.mu.Unlock()
	if s.dropLocked(func(e entry) bool { return e.ID == used.ID }).Prompts > 0 {
		used.UsedAt = now
		s.index.Entries = append(s.index.Entries, used)
	}
}

func (s *store) verdict(fingerprint string) (v verdict, known bool) {
	s.lock()
	defer s.mu.Unlock()
	v, known = s.index.Verdicts[fingerprint]
	return v, known
}

// judge changes a verdict, and writes the index.
func (s *store) judge(fingerprint string, change func(*verdict)) {
	s.lock()
	defer s.mu.Unlock()
	if s.index.Verdicts == nil {
		s.index.Verdicts = map[string]verdict{}
	}
	v := s.index.Verdicts[fingerprint]
	change(&v)
	s.index.Verdicts[fingerprint] = v
	_ = s.commitLocked() // it holds for this daemon, and the next probes again
}
