package keyring

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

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

func split(store items) chunked { return chunked{store, func() string { return markV2 }} }

func TestLongValuesAreSplitByCharactersAndLeaveNoPieces(t *testing.T) {
	items := memory{}
	s := split(items)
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
		for _, mark := range []string{"\x00gaia-chunked\x00", "gaia-chunked-v2:"} {
			value, err := split(memory{"n": mark + header, "n#0": "1234", "n#1": "56789"}).read("n")
			testkit.Equal(t, mark+header+" is read", value == "123456789", whole)
			testkit.Equal(t, mark+header+" is not found", errors.Is(err, ErrNotFound), !whole)
		}
	}
	_, err := split(memory{"n": ""}).read("n")
	testkit.Equal(t, "an empty item", err, ErrNotFound)
}

type forgetful struct{ memory }

func (forgetful) set(string, string) error { return nil }

func TestAStoreThatKeepsNothingIsFoundOut(t *testing.T) {
	testkit.ErrorContains(t, split(forgetful{}).write("n", "new"), "did not keep it")
	testkit.ErrorContains(t, split(forgetful{memory{"n": "old"}}).write("n", "new"), "did not keep it")
}

func TestTheStoreCanBeTurnedOff(t *testing.T) {
	for _, backend := range []string{"null", "None", "off", "disabled", "keyring.backends.null.Keyring", "keyrings.alt.file.PlaintextKeyring"} {
		t.Setenv("PYTHON_KEYRING_BACKEND", backend)
		_, err := Store{}.Get(t.Context(), "n")
		testkit.ErrorContains(t, err, ErrUnavailable.Error(), backend)
	}
}

func FuzzChunks(f *testing.F) {
	f.Add(markV1+"2:0", markV1+"1")
	f.Add(markV2+"2:0", markV2+"1")
	f.Add("short", strings.Repeat("😀", 1500))
	f.Fuzz(func(t *testing.T, earlier, value string) {
		if checkValue(value) != nil {
			return
		}
		items := memory{"n": earlier}
		_, _ = split(items).read("n")
		testkit.Check(t, split(items).write("n", value)) // it reads the value back
		testkit.Check(t, split(items).erase("n"))
		testkit.Equal(t, "items", items.names(), "[]")
	})
}
