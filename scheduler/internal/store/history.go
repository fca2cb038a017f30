package store

import (
	"cmp"
	"errors"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// The limits of the history. A run that is not yet over, or not yet delivered, is kept beyond them.
const (
	MaxRuns        = 5000
	maxRunsOfOne   = 100
	maxOutputBytes = 32 << 20
)

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	Running     Outcome = "running"
	OK          Outcome = "ok"
	Failed      Outcome = "failed"
	HeldBack    Outcome = "held_back"
	Interrupted Outcome = "interrupted"
	Missed      Outcome = "missed"
)

// Delivery is how far an answer has got towards its sink.
type Delivery string

// The states of delivery.
const (
	Pending   Delivery = "pending"
	Delivered Delivery = "delivered"
	Abandoned Delivery = "abandoned"
)

// Run is an entry of the history. In Snapshot.Runs it has no Output or Reasoning.
type Run struct {
	ID              uint64    `json:"id"`
	Schedule        string    `json:"schedule"`
	Due             time.Time `json:"due,omitzero"`
	StartedAt       time.Time `json:"started_at"`
	DurationSeconds float64   `json:"duration_s"`
	Outcome         Outcome   `json:"outcome"`
	Missed          int       `json:"missed,omitempty"`
	Output          string    `json:"output"`
	Cut             bool      `json:"cut,omitempty"`
	Reasoning       string    `json:"-"`
	Error           string    `json:"error,omitempty"`

	Delivery      Delivery  `json:"delivery,omitempty"`
	DeliveryError string    `json:"delivery_error,omitempty"`
	RetryAt       time.Time `json:"retry_at,omitzero"`

	Size          int `json:"size,omitempty"` // of the output
	ReasoningSize int `json:"reasoning_size,omitempty"`
	Attempts      int `json:"attempts,omitempty"` // at delivery
	PartsSent     int `json:"parts_sent,omitempty"`
}

// Output returns a run's answer.
func (s Snapshot) Output(run Run) (string, error) { return s.text(idKey(run.ID), run.Size) }

// Reasoning returns what the model thought before a run's answer.
func (s Snapshot) Reasoning(run Run) (string, error) {
	return s.text(reasoningKey(run.ID), run.ReasoningSize)
}

func reasoningKey(id uint64) []byte { return append(idKey(id), 'r') }

func (s Snapshot) text(key []byte, size int) (text string, err error) {
	if size > 0 {
		err = s.db.View(func(tx *bolt.Tx) error {
			text = string(tx.Bucket([]byte(outputsBucket)).Get(key))
			return nil
		})
	}
	return text, err
}

// writeRuns returns what Runs is to be once tx has committed.
func (s *Store) writeRuns(tx *bolt.Tx, changed []*Run) ([]Run, error) {
	if len(changed) == 0 {
		return s.Runs, nil
	}
	runs, outputs := tx.Bucket([]byte(runsBucket)), tx.Bucket([]byte(outputsBucket))
	all := slices.Clone(s.Runs)
	var errs []error
	for _, run := range changed {
		if run.ID == 0 {
			run.ID, _ = runs.NextSequence() // it fails only where the Put below does
		}
		record := *run
		record.Size, record.Output = len(run.Output), ""
		i, found := slices.BinarySearchFunc(all, run.ID, func(r Run, id uint64) int { return cmp.Compare(r.ID, id) })
		if !found {
			all = slices.Insert(all, i, Run{})
		}
		if record.Size != all[i].Size {
			errs = append(errs, outputs.Put(idKey(run.ID), []byte(run.Output)))
		}
		if run.Reasoning != "" {
			record.ReasoningSize, record.Reasoning = len(run.Reasoning), ""
			errs = append(errs, outputs.Put(reasoningKey(run.ID), []byte(run.Reasoning)))
		}
		all[i] = record
		errs = append(errs, put(tx, runsBucket, idKey(run.ID), record))
	}
	kept, dropped := trim(all)
	for _, id := range dropped {
		errs = append(errs, runs.Delete(idKey(id)), outputs.Delete(idKey(id)), outputs.Delete(reasoningKey(id)))
	}
	return kept, errors.Join(errs...)
}

func trim(all []Run) (kept []Run, dropped []uint64) {
	size, ofOne := 0, map[string]int{}
	for _, run := range slices.Backward(all) {
		over := len(kept) >= MaxRuns || ofOne[run.Schedule] >= maxRunsOfOne || size+run.Size+run.ReasoningSize > maxOutputBytes
		if over && run.Outcome != Running && run.Delivery != Pending {
			dropped = append(dropped, run.ID)
			continue
		}
		kept, size = append(kept, run), size+run.Size+run.ReasoningSize
		ofOne[run.Schedule]++
	}
	slices.Reverse(kept)
	return kept, dropped
}
