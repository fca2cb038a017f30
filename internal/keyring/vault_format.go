package keyring

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"errors"
)

// A vault file is vaultHeader, then a nonce, then JSON under AES-256-GCM.
const (
	vaultHeader = "GAIAV1\x01" // the last byte is the version
	vaultLabel  = "gaia.connections:vault:v1"
)

// What the mirror says about the item behind an entry.
const (
	synced = "synced"
	stale  = "stale"
)

var errFormat = errors.New("it is damaged, or of a format that this gaiad does not know")

// contents is an open vault. What is not changed stays the JSON that it was.
type contents struct {
	entries map[string]json.RawMessage // each a string
	mirror  map[string]string          // of the entries that also have an item
	fields  map[string]json.RawMessage // these and all others
}

// entry returns "" for a name that the vault lacks.
func (c *contents) entry(name string) (value string) {
	_ = json.Unmarshal(c.entries[name], &value)
	return value
}

func newCipher(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func unseal(key, sealed []byte) (*contents, error) {
	body, known := bytes.CutPrefix(sealed, []byte(vaultHeader))
	if !known {
		return nil, errFormat
	}
	aead, err := newCipher(key)
	if err != nil {
		return nil, err
	}
	text, err := aead.Open(nil, nil, body, []byte(vaultLabel))
	if err != nil {
		return nil, errWrongKey
	}
	return parseContents(text)
}

// parseContents keeps the parser's own errors to itself, since they quote the text.
func parseContents(text []byte) (*contents, error) {
	var known struct {
		Version int                        `json:"v"`
		Entries map[string]json.RawMessage `json:"entries"`
		Mirror  map[string]string          `json:"legacy_mirror"`
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &known) != nil || json.Unmarshal(text, &fields) != nil || known.Version != 1 || known.Entries == nil {
		return nil, errFormat
	}
	for _, value := range known.Entries {
		if value[0] != '"' {
			return nil, errFormat
		}
	}
	if known.Mirror == nil {
		known.Mirror = map[string]string{}
	}
	return &contents{known.Entries, known.Mirror, fields}, nil
}

func seal(key []byte, c *contents) ([]byte, error) {
	c.fields["entries"], _ = json.Marshal(c.entries)
	c.fields["legacy_mirror"], _ = json.Marshal(c.mirror)
	if len(c.mirror) == 0 {
		delete(c.fields, "legacy_mirror")
	}
	text, _ := json.Marshal(c.fields)
	aead, err := newCipher(key)
	if err != nil {
		return nil, err
	}
	return aead.Seal([]byte(vaultHeader), nil, text, []byte(vaultLabel)), nil
}
