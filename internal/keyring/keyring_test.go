package keyring

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"gaiad/internal/testkit"
)

type memory map[string]string

func (m memory) close() {}

func (m memory) get(name string) (string, error) {
	if value, found := m[name]; found {
		return value, nil
	}
	return "", ErrNotFound
}

func (m memory) set(name, value string) error {
	m[name] = value
	return nil
}

func (m memory) remove(name string) error {
	_, err := m.get(name)
	delete(m, name)
	return err
}

func (m memory) names() string { return fmt.Sprint(slices.Sorted(maps.Keys(m))) }

func TestLongValuesAreSplitByCharactersAndLeaveNoPieces(t *testing.T) {
	items := memory{}
	s := chunked{items}
	testkit.Check(t, s.write("n", strings.Repeat("é", 2049)))
	testkit.Equal(t, "items", items.names(), "[n n#0 n#1 n#2]")
	testkit.Equal(t, "the last piece", items["n#2"], "é")
	testkit.Check(t, s.write("n", strings.Repeat("é", 1025)))
	testkit.Equal(t, "items", items.names(), "[n n#0 n#1]")
	delete(items, "n#0")
	testkit.Check(t, s.write("n", strings.Repeat("é", 1024)))
	testkit.Equal(t, "items", items.names(), "[n]")
	testkit.Check(t, s.write("n", strings.Repeat("é", 3000)))
	testkit.Check(t, s.erase("n"))
	testkit.Equal(t, "items", items.names(), "[]")
}

func TestDamagedValuesReadAsNotStored(t *testing.T) {
	// cbf43926 is the published CRC-32 of 123456789.
	for header, whole := range map[string]bool{"2:cbf43926": true, "2": true, "2:00000000": false, "3": false, "x": false, "-1": false, "99999999999": false} {
		value, err := chunked{memory{"n": chunkMark + header, "n#0": "1234", "n#1": "56789"}}.read("n")
		testkit.Equal(t, header+" is read", value == "123456789", whole)
		testkit.Equal(t, header+" is not found", errors.Is(err, ErrNotFound), !whole)
	}
}

type forgetful struct{ memory }

func (forgetful) set(string, string) error { return nil }

func TestAStoreThatKeepsNothingIsFoundOut(t *testing.T) {
	testkit.ErrorContains(t, chunked{forgetful{}}.write("n", "new"), "did not keep it")
	testkit.ErrorContains(t, chunked{forgetful{memory{"n": "old"}}}.write("n", "new"), "did not keep it")
}

func TestTheStoreCanBeTurnedOff(t *testing.T) {
	for _, backend := range []string{"null", "None", "off", "disabled", "keyring.backends.null.Keyring", "keyrings.alt.file.PlaintextKeyring"} {
		t.Setenv("PYTHON_KEYRING_BACKEND", backend)
		_, err := Get(t.Context(), "n")
		testkit.ErrorContains(t, err, ErrUnavailable.Error(), backend)
	}
}

func FuzzChunks(f *testing.F) {
	f.Add(chunkMark+"2:0", chunkMark+"1")
	f.Add("short", strings.Repeat("😀", 1500))
	f.Fuzz(func(t *testing.T, earlier, value string) {
		if len(value) > MaxValue || !utf8.ValidString(value) {
			return
		}
		items := memory{"n": earlier}
		_, _ = chunked{items}.read("n")
		testkit.Check(t, chunked{items}.write("n", value)) // it reads the value back
		testkit.Check(t, chunked{items}.erase("n"))
		testkit.Equal(t, "items", items.names(), "[]")
	})
}
