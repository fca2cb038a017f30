package cache

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"gaiad/internal/modelfile"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
	"gaiad/lemonade"
)

const propsLimit = 2 * time.Second

// forgetful are in the header of a model whose layers keep only a window or a summary of what they have read.
var forgetful = []string{".attention.sliding_window", ".ssm.", ".shortconv.", ".wkv."}

// server is the llama-server of one loaded model.
type server struct {
	model    string
	endpoint modelserver.Endpoint
	process  proc.Process
	args     []string
	build    string
	context  int // the most tokens of one prompt

	pinned      bool   // requests can be given seats
	rewinds     bool   // the model can go back to any token
	window      int    // of a sliding-window model
	folder      string // where it saves seats, if that is gaiad's
	fingerprint string // empty if its files cannot be told

	altered atomic.Bool // Lemonade has been seen to send it another prompt than the one that we work out

	// Cache.mu guards the rest.
	table       table
	chore       *chore // the cache's own work on it, if any
	probing     bool   // a probe is due
	lastIsTaken bool   // by a request that began before Attach
	unseated    int    // open requests whose seats are unknown
}

// chore is work that gives way to any request.
type chore struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// Attached reports whether the cache knows a model's server, and that is still running.
func (c *Cache) Attached(model string) bool { return c.serverOf(model) != nil }

func (c *Cache) serverOf(model string) *server {
	c.mu.Lock()
	s := c.servers[modelid.Key(model)]
	c.mu.Unlock()
	if s == nil || !s.process.Alive() {
		return nil
	}
	return s
}

// Attach has the cache look after a llama-server on this machine.
func (c *Cache) Attach(ctx context.Context, model, url string, pid int) {
	entry, err := proc.Find(pid)
	if err != nil {
		return
	}
	s := &server{model: model, process: entry.Process, endpoint: modelserver.Endpoint{BaseURL: strings.TrimSuffix(url, "/v1")}}
	props, known := s.endpoint.Props(ctx)
	if !known {
		return
	}
	s.args, _ = s.process.Args() // without them, nothing is pinned
	s.build, s.context, s.table = props.Build, props.Settings.Context, newTable(props.Seats, 0)
	// With a cache of its own, the server moves idle prompts there, and brings none back to a request that names a seat.
	s.pinned = s.flag("--cache-ram", "-cram") == "0"
	if slices.Contains(s.args, "--kv-unified") || slices.Contains(s.args, "-kvu") {
		s.table.context = s.context
	}
	if folder := lemonade.SeatFolder(c.Paths); filepath.Clean(s.flag("--slot-save-path")) == folder {
		s.folder = folder
	}
	if props.File != "" {
		s.rewinds, s.window = readHeader(props.File)
		s.fingerprint = s.takeFingerprint()
	}
	c.takeOver()
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.servers[modelid.Key(model)]; known != nil && known.process == s.process {
		return
	}
	if seats := c.handed[s.name()]; len(seats) == props.Seats {
		for i := range seats {
			seats[i].number = i
		}
		s.table.seats = seats
		delete(c.handed, s.name())
	}
	// The request that had the model loaded named no seat, and so has the last.
	if c.unattached[modelid.Key(model)] > 0 {
		s.table.seats[props.Seats-1], s.lastIsTaken = seat{number: props.Seats - 1, busy: true}, true
	}
	c.servers[modelid.Key(model)] = s
	c.goLocked(func() { c.dropAtExit(s) })
}

// dropAtExit frees the prompts that the table holds.
func (c *Cache) dropAtExit(s *server) {
	if s.process.Wait(c.Life) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if key := modelid.Key(s.model); c.servers[key] == s {
		delete(c.servers, key)
	}
}

// flag returns the last value of a flag, or "".
func (s *server) flag(names ...string) (value string) {
	for i := 1; i < len(s.args); i++ {
		if slices.Contains(names, s.args[i-1]) {
			value = s.args[i]
		}
	}
	return value
}

// readHeader says whether a model can go back to any token, and gives its sliding window or 0.
func readHeader(modelFile string) (rewinds bool, window int) {
	header, err := modelfile.Peek(modelFile)
	tokens, _ := header.Own("attention.sliding_window")
	for key := range header.Values {
		if slices.ContainsFunc(forgetful, func(part string) bool { return strings.Contains(key, part) }) {
			return false, int(tokens)
		}
	}
	return err == nil, 0
}

// takeFingerprint sums up all that a saved seat depends on, since the server restores any file of the right shape.
// It is empty if a file is missing, or has changed since the server read it.
func (s *server) takeFingerprint() string {
	entry, err := proc.Find(s.process.PID)
	program, unknown := s.process.Exe()
	if err != nil || unknown != nil || s.flag("-m", "--model") == "" {
		return ""
	}
	digest, files := sha256.New(), []string{program}
	fmt.Fprintln(digest, s.build)
	for _, variable := range slices.Sorted(slices.Values(os.Environ())) { // which Lemonade passes on
		if strings.HasPrefix(variable, "LLAMA_ARG_") {
			fmt.Fprintln(digest, variable)
		}
	}
	for i := 1; i < len(s.args); i++ {
		if s.args[i-1] != "--port" {
			fmt.Fprintln(digest, s.args[i])
		}
		if info, err := os.Stat(s.args[i]); (err == nil && info.Mode().IsRegular()) || s.args[i] == s.flag("-m", "--model") {
			files = append(files, modelfile.Parts(s.args[i])...)
		}
	}
	for _, path := range files {
		if !sample(digest, path, entry.Started) {
			return ""
		}
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

// sample writes a file's size, its time and pieces from all over it. Reading gigabytes whole would take longer than a prompt.
func sample(to io.Writer, path string, started time.Time) bool {
	const pieces, pieceSize, startPrecision = 64, 4 << 10, 2 * time.Second
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.ModTime().After(started.Add(startPrecision)) {
		return false
	}
	fmt.Fprintln(to, info.Size(), info.ModTime().UnixNano())
	for i := range int64(pieces) {
		if _, err := io.Copy(to, io.NewSectionReader(file, info.Size()*i/pieces, pieceSize)); err != nil {
			return false
		}
	}
	return true
}

// unchanged reports whether the server's files are still those that it loaded.
func (s *server) unchanged() bool { return s.fingerprint != "" && s.takeFingerprint() == s.fingerprint }

// doChore does work in place of any other chore, and reports whether it was left to finish.
func (c *Cache) doChore(ctx context.Context, s *server, work func(context.Context)) (undisturbed bool) {
	giveWay, cancel := context.WithCancel(context.Background())
	defer cancel()
	mine := &chore{cancel, make(chan struct{})}
	c.lockWithoutChore(s)
	s.chore = mine
	c.mu.Unlock()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(giveWay, stop)
	work(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	s.chore = nil
	close(mine.done)
	return giveWay.Err() == nil
}

// lockWithoutChore ends the server's chore, and returns with Cache.mu held.
func (c *Cache) lockWithoutChore(s *server) {
	for c.mu.Lock(); s.chore != nil; c.mu.Lock() {
		other := s.chore
		c.mu.Unlock()
		other.cancel()
		<-other.done
	}
}

var seatsFile = statefile.File[handedSeats]{Name: "gaiad-seats.json", Format: 1}

// handedSeats exist only between a restart's two daemons.
type handedSeats struct {
	Format int               `json:"format"`
	Seats  map[string][]seat `json:"seats"` // by process
}

func (s *server) name() string { return fmt.Sprint(s.process.PID, " ", s.process.StartID) }

func (c *Cache) handOver() {
	handed := handedSeats{seatsFile.Format, map[string][]seat{}}
	for _, s := range c.running() {
		c.mu.Lock()
		handed.Seats[s.name()] = slices.Clone(s.table.seats)
		c.mu.Unlock()
	}
	if len(handed.Seats) > 0 {
		_ = seatsFile.Save(c.Paths, handed) // without it, each prompt is read once more
	}
}

// takeOver uses the file only if it can delete it, so that no later daemon believes it.
func (c *Cache) takeOver() {
	c.tookOver.Do(func() {
		handed, err := seatsFile.Load(c.Paths)
		if safefile.Remove(seatsFile.Path(c.Paths)) == nil && err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.handed = handed.Seats
		}
	})
}
