// Package store keeps what schedules.toml cannot: the history of runs, one-time schedules,
// and whatever else GAIA would drop when it rewrites that file.
package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"gaiad/internal/boltdb"
)

const (
	format = 1

	statesBucket  = "schedules" // by name
	runsBucket    = "runs"      // by id
	outputsBucket = "outputs"   // by id; apart, so that opening reads none
	clockBucket   = "clock"
	handoverKey   = "handover"
)

// State is our own part of a schedule.
type State struct {
	Created time.Time `json:"created,omitzero"` // tells it from a later schedule of the same name
	Options
	Once *Once `json:"once,omitempty"`

	Through    time.Time `json:"through,omitzero"`  // the last due time that was run or counted
	Again      bool      `json:"again,omitempty"`   // a one-time schedule's run was cut off before it did anything
	Deferred   time.Time `json:"deferred,omitzero"` // the first due time that waits for a pause or a low battery to end
	Unsynced   Unsynced  `json:"owed,omitzero"`
	LastRun    time.Time `json:"last_run,omitzero"`
	Failures   int       `json:"failures,omitempty"`
	LastFailed time.Time `json:"last_failed,omitzero"`
	LastError  string    `json:"last_error,omitempty"`
}

// Waiting reports whether a one-time schedule has yet to run.
func (s State) Waiting() bool { return s.Through.IsZero() || s.Again }

// Options are the settings of a schedule that GAIA's file has no keys for.
type Options struct {
	Agent       string        `json:"agent,omitempty"`
	Limit       time.Duration `json:"limit_ns,omitempty"`
	Model       string        `json:"model,omitempty"`
	NoInterrupt bool          `json:"no_interrupt,omitempty"`
	Allow       string        `json:"allow,omitempty"` // tools, separated by spaces so that options can be compared
}

// Once is a one-time schedule.
type Once struct {
	At       time.Time         `json:"at"`
	Prompt   string            `json:"prompt"`
	Sink     string            `json:"sink"`
	SinkArgs map[string]string `json:"sink_args,omitempty"`
	Paused   bool              `json:"paused,omitempty"`
}

// Unsynced is missed runs that the file's counter may not show yet. It does not while it still reads Base.
type Unsynced struct {
	Base    int       `json:"base"`
	Count   int       `json:"count"`
	AtLeast bool      `json:"at_least,omitempty"`
	Last    time.Time `json:"last"`
}

// Handover is what a restarting daemon tells the next one.
type Handover struct {
	At    time.Time `json:"at"`
	Since time.Time `json:"since"` // it has not looked at due times after this
}

// Store is a bbolt file, and a copy in memory of all but the outputs. It is not safe for concurrent use.
type Store struct {
	Snapshot
	Handover Handover

	path string
}

// Snapshot is the store as one Save left it. Save replaces its map and its slice and never
// changes them, so any goroutine may read a copy.
type Snapshot struct {
	States map[string]State
	Runs   []Run // the oldest first

	db *boltdb.DB // nil until there is a file
}

// Open reads the store at path. If there is none, the first Save makes it.
func Open(path string) (*Store, error) {
	s := &Store{path: path, Snapshot: Snapshot{States: map[string]State{}}}
	if !boltdb.Exists(path) {
		return s, nil
	}
	if err := s.open(); err != nil {
		return nil, err
	}
	err := s.db.View(func(tx *bolt.Tx) error {
		if err := s.read(tx); err != nil {
			return &boltdb.DamagedError{Path: path, Reason: err.Error()}
		}
		return nil
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) open() (err error) {
	if s.db == nil {
		s.db, err = boltdb.Open(s.path, format, statesBucket, runsBucket, outputsBucket, clockBucket)
	}
	return err
}

func (s *Store) read(tx *bolt.Tx) error {
	for _, name := range []string{statesBucket, runsBucket, outputsBucket, clockBucket} {
		if tx.Bucket([]byte(name)) == nil {
			return errors.New("a bucket is missing: " + name)
		}
	}
	if raw := tx.Bucket([]byte(clockBucket)).Get([]byte(handoverKey)); raw != nil {
		if err := json.Unmarshal(raw, &s.Handover); err != nil {
			return err
		}
	}
	return errors.Join(
		each(tx, statesBucket, func(key []byte, state State) { s.States[string(key[1:])] = state }),
		each(tx, runsBucket, func(_ []byte, run Run) { s.Runs = append(s.Runs, run) }),
	)
}

func each[T any](tx *bolt.Tx, bucket string, use func(key []byte, value T)) error {
	return tx.Bucket([]byte(bucket)).ForEach(func(key, raw []byte) error {
		var value T
		err := json.Unmarshal(raw, &value)
		use(key, value)
		return err
	})
}

// Batch is changes that are saved together or not at all.
type Batch struct {
	States   map[string]State // the zero State deletes
	Runs     []*Run           // one without an ID is given the next
	Handover Handover
}

// Empty reports whether there is nothing to save.
func (b Batch) Empty() bool { return len(b.States) == 0 && len(b.Runs) == 0 && b.Handover.At.IsZero() }

// Exists reports whether the store has a file yet.
func (s *Store) Exists() bool { return s.db != nil }

// Save writes a batch durably, and drops the history that is then over the limits.
func (s *Store) Save(batch Batch) error {
	if batch.Empty() {
		return nil
	}
	if err := s.open(); err != nil {
		return err
	}
	var runs []Run
	err := s.db.Update(func(tx *bolt.Tx) (err error) {
		runs, err = s.writeRuns(tx, batch.Runs)
		if !batch.Handover.At.IsZero() {
			err = errors.Join(err, put(tx, clockBucket, []byte(handoverKey), batch.Handover))
		}
		return errors.Join(err, writeStates(tx, batch.States))
	})
	if err != nil {
		return err
	}
	s.Runs = runs
	if len(batch.States) > 0 {
		s.States = maps.Clone(s.States)
	}
	for name, state := range batch.States {
		s.States[name] = state
		if state == (State{}) {
			delete(s.States, name)
		}
	}
	return nil
}

func writeStates(tx *bolt.Tx, states map[string]State) (err error) {
	for _, name := range slices.Sorted(maps.Keys(states)) { // bbolt takes quadratic time over unsorted keys
		state := states[name]
		key := []byte("/" + name) // a name may be empty, and a key may not
		if state == (State{}) {
			err = tx.Bucket([]byte(statesBucket)).Delete(key)
		} else {
			err = put(tx, statesBucket, key, state)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func put(tx *bolt.Tx, bucket string, key []byte, value any) error {
	raw, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return tx.Bucket([]byte(bucket)).Put(key, raw)
}

func idKey(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

// Close closes the file, if there is one.
func (s *Store) Close() {
	if s.db != nil {
		_ = s.db.Close() // every change is on disk already
	}
}
