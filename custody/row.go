package custody

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"unicode"

	"gaiad/client"
)

// This file is format 1. A row's key is its agent, a zero byte, the tag of its kind, and:
//
//	memory, chunk, audit   id
//	session                time, session hash
//	message                session hash, seq
//
// Numbers are big-endian, so that keys sort as rows are listed.

type rowKind string

const (
	auditRow   rowKind = "audit"
	chunkRow   rowKind = "chunk"
	memoryRow  rowKind = "memory"
	sessionRow rowKind = "session"
	messageRow rowKind = "message"
)

// row is what is stored. Its JSON is a line of an export or a backup, so it is part of the format.
type row struct {
	Kind  rowKind `json:"kind"`
	Agent string  `json:"agent"`
	ID    uint64  `json:"id"`   // in a session, its next seq
	Time  float64 `json:"time"` // Unix seconds

	Scope    string `json:"scope,omitempty"`
	Session  string `json:"session,omitempty"`
	Role     string `json:"role,omitempty"`
	Source   string `json:"source,omitempty"`
	ActionID string `json:"action_id,omitempty"`
	Action   string `json:"action,omitempty"`
	Content  string `json:"content,omitempty"`

	Forgotten bool   `json:"forgotten,omitempty"`
	Digest    string `json:"digest,omitempty"`
	Hash      string `json:"hash,omitempty"`
}

func (r row) toAPI() client.Row {
	return client.Row{
		Kind: client.RowKind(r.Kind), Agent: r.Agent, ID: r.ID, Time: r.Time,
		Scope: r.Scope, Session: r.Session, Role: r.Role, Source: r.Source, ActionID: r.ActionID, Action: r.Action, Content: r.Content,
		Forgotten: r.Forgotten, Digest: r.Digest, Hash: r.Hash,
	}
}

// kinds and their tags are in key order, which puts a session before its messages.
var kinds = [...]rowKind{auditRow, chunkRow, memoryRow, sessionRow, messageRow}

const (
	kindTags      = "acmst"
	hashSize      = 16
	longestSuffix = hashSize + 8
)

// The tags of the index and of the totals, with what follows each in the key.
const (
	sessionTag     = 'S' // no agent; session hash: the key of the session
	actionTag      = 'A' // action id hash, seq: nothing
	sourceTag      = 'F' // source hash, chunk id: nothing
	termTag        = 'W' // term, a zero byte: how many chunks have it; then chunk id: how often, and the chunk's length
	usageTag       = 'U' // nothing: the agent's usage
	counterTag     = 'N' // no agent; a name: its value
	fingerprintTag = 'G' // no agent; nothing: the sizes and times of GAIA's database when it was last imported
)

func kindOf(tag byte) (rowKind, bool) {
	i := strings.IndexByte(kindTags, tag)
	return kinds[max(i, 0)], i >= 0
}

func kindIndex(kind rowKind) int { return slices.Index(kinds[:], kind) }

func validAgent(id string) bool {
	return id != "" && len(id) <= maxName && !strings.ContainsFunc(id, unicode.IsControl)
}

func key(agent string, tag byte, parts ...[]byte) []byte {
	joined := append(append(make([]byte, 0, len(agent)+2+longestSuffix), agent...), 0, tag)
	for _, part := range parts {
		joined = append(joined, part...)
	}
	return joined
}

func kindKey(agent string, kind rowKind, parts ...[]byte) []byte {
	return key(agent, kindTags[kindIndex(kind)], parts...)
}

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func lastNumber(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

func hashOf(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:hashSize]
}

// sessionHash keeps the user's conversations out of the one namespace that agents share.
func sessionHash(agent, id string) []byte {
	if agent == conversationOwner {
		return hashOf("user/" + id)
	}
	return hashOf("agent/" + id)
}

func rowKey(r row) []byte {
	switch r.Kind {
	case sessionRow:
		return kindKey(r.Agent, r.Kind, number(math.Float64bits(r.Time)), sessionHash(r.Agent, r.Session))
	case messageRow:
		return kindKey(r.Agent, r.Kind, sessionHash(r.Agent, r.Session), number(r.ID))
	}
	return kindKey(r.Agent, r.Kind, number(r.ID))
}

// storedText lists a row's strings in their stored order.
func storedText(r *row) [9]*string {
	return [...]*string{&r.Scope, &r.Session, &r.Role, &r.Source, &r.ActionID, &r.Action, &r.Content, &r.Digest, &r.Hash}
}

func encodeRow(r row) []byte {
	value := append(make([]byte, 0, sizeOf(r)), 0)
	if r.Forgotten {
		value[0] = 1
	}
	value = binary.BigEndian.AppendUint64(value, r.ID)
	value = binary.BigEndian.AppendUint64(value, math.Float64bits(r.Time))
	for _, text := range storedText(&r) {
		value = appendText(value, *text)
	}
	return value
}

func appendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

// decodeRow trusts its input, which has passed its checksum.
func decodeRow(key, value []byte) row {
	agent, rest, _ := bytes.Cut(key, []byte{0})
	kind, _ := kindOf(rest[0])
	r := row{
		Kind: kind, Agent: string(agent), Forgotten: value[0] == 1,
		ID: binary.BigEndian.Uint64(value[1:]), Time: math.Float64frombits(binary.BigEndian.Uint64(value[9:])),
	}
	value = value[17:]
	for _, text := range storedText(&r) {
		length, start := binary.Uvarint(value)
		end := start + int(length)
		*text, value = string(value[start:end]), value[end:]
	}
	return r
}

// sizeOf is what a row counts towards its agent's limit.
func sizeOf(r row) int64 {
	size := rowOverhead
	for _, text := range storedText(&r) {
		size += len(*text)
	}
	return int64(size)
}
