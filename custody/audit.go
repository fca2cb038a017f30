package custody

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"net/http"
	"slices"

	"gaiad/internal/fault"
)

// Each agent's audit entries form a chain. An entry's hash covers the hash before it and a digest
// of its text, rather than the text, so that the user can forget the text and keep the chain.

// Action is something that an agent did.
type Action struct {
	ID, Action, Summary string
	Time                float64 // Unix seconds; 0 for now
}

// Audit records an action and returns its seq. An agent can use an action's ID only once.
func (s *Store) Audit(agent string, action Action) (seq uint64, err error) {
	err = cmp.Or(
		required("action_id", action.ID, maxName), required("action", action.Action, maxName), atMost("summary", action.Summary, MaxItem),
	)
	if err != nil {
		return 0, err
	}
	err = s.write(func(t tables) error {
		if len(t.actions(agent, action.ID)) > 0 {
			return fault.New(http.StatusConflict, "action %.80q is already recorded", action.ID).Fix("give each action an id of its own")
		}
		seq = t.nextID(auditRow)
		return t.insertWithinQuota(t.chained(row{
			Kind: auditRow, Agent: agent, ID: seq, Time: cmp.Or(action.Time, now()),
			ActionID: action.ID, Action: action.Action, Content: action.Summary,
		}))
	})
	return seq, err
}

// actions returns the entries that have an action id. Only an import can make it more than one.
func (t tables) actions(agent, id string) []row {
	return slices.Collect(t.indexed(agent, auditRow, actionTag, id))
}

// chained makes an entry the next of its agent's chain.
func (t tables) chained(entry row) row {
	total := t.usage(entry.Agent)
	entry.Digest = textDigest(entry)
	entry.Hash = chainHash(total.lastHash(), entry)
	return entry
}

func textDigest(entry row) string { return digest(entry.ActionID, entry.Action, entry.Content) }

func chainHash(previous string, entry row) string {
	return digest(previous, entry.Agent, string(number(entry.ID)), string(number(math.Float64bits(entry.Time))), entry.Digest)
}

func digest(parts ...string) string {
	var joined []byte
	for _, part := range parts {
		joined = appendText(joined, part)
	}
	sum := sha256.Sum256(joined)
	return hex.EncodeToString(sum[:])
}

// checkLink reports whether an entry is intact, and comes next after those that before has counted.
func checkLink(before usage, entry row) error {
	intact := entry.Digest == textDigest(entry)
	if entry.Forgotten {
		intact = entry == redact(entry)
	}
	if !intact {
		return fmt.Errorf("audit entry %d of %s has been edited", entry.ID, entry.Agent)
	}
	if entry.ID <= before.AuditSeq || entry.Hash != chainHash(before.lastHash(), entry) {
		return fmt.Errorf("the audit chain of %s breaks at entry %d: it has been edited, or one before it is missing", entry.Agent, entry.ID)
	}
	return nil
}

func redact(entry row) row {
	entry.ActionID, entry.Action, entry.Content, entry.Forgotten = "", "", "", true
	return entry
}
