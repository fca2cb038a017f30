package keyring

import (
	"errors"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

type readOnly struct{ memory }

func (readOnly) set(string, string) error { return errors.New("it is read-only") }

func TestKeysUnderFormerNames(t *testing.T) {
	t.Run("move to GAIA's names when read", func(t *testing.T) {
		u := newUser(t, memory{
			"lemonade_api_key": "a", "fireworks_api_key": "b",
			"gateway:amd": "\x00gaia-chunked\x002:cbf43926", "gateway:amd#0": "1234", "gateway:amd#1": "56789",
		})
		for range 2 {
			u.want(ServerKey, "a")
			u.want(FireworksKey, "b")
			u.want(GatewayKey, "123456789")
		}
		testkit.Equal(t, "items", u.items.names(), "[secret:fireworks_api_key secret:gateway:amd secret:lemonade_api_key]")
	})
	t.Run("move into a vault", func(t *testing.T) {
		u := newUserWithVault(t)
		u.items["gateway:amd"] = "old"
		u.want(GatewayKey, "old")
		testkit.Contains(t, u.plaintext(), `"secret:gateway:amd":"old"`)
	})
	t.Run("work and stay if the move fails", func(t *testing.T) {
		stored := memory{"fireworks_api_key": "old"}
		value, err := session{items: split(readOnly{stored})}.get(FireworksKey)
		testkit.Check(t, err)
		testkit.Equal(t, "the key", value, "old")
		testkit.Equal(t, "items", stored.names(), "[fireworks_api_key]")
	})
	t.Run("give way to GAIA's key, and do not return after it", func(t *testing.T) {
		u := newUser(t, memory{"fireworks_api_key": "old", FireworksKey: "GAIA's"})
		u.want(FireworksKey, "GAIA's")
		delete(u.items, FireworksKey)
		u.want(FireworksKey, "")
	})
	t.Run("go with a write or a removal", func(t *testing.T) {
		u := newUser(t, memory{"fireworks_api_key": "old", "gateway:amd": "old"})
		u.set(FireworksKey, "new")
		testkit.Equal(t, "removed", u.delete(GatewayKey), true)
		testkit.Equal(t, "items", u.items.names(), "[secret:fireworks_api_key]")
	})
}

func TestGatewayValues(t *testing.T) {
	for stored, want := range map[string]Gateway{
		"bare": {Key: "bare"}, "12": {Key: "12"}, `["a"]`: {Key: `["a"]`}, "{no JSON": {Key: "{no JSON"},
		` {"key": "k", "base_url": "https://a.invalid/v1", "later": 1}`: {"k", "https://a.invalid/v1"},
	} {
		got, err := ParseGateway(stored)
		testkit.Check(t, err)
		testkit.Equal(t, stored, got, want)
	}
	for _, stored := range []string{"{}", `{"key": "k"}`, `{"key": 1, "base_url": "u"}`, `{"key": "k", "base_url": null}`} {
		_, err := ParseGateway(stored)
		testkit.ErrorContains(t, err, "lacks")
	}
}

func TestWritesSuitTheInstalledGAIA(t *testing.T) {
	const old, v2 = "\x00gaia-chunked\x002:e21ea3fa", "gaia-chunked-v2:2:e21ea3fa"
	for installed, want := range map[string]struct {
		header  string
		records bool
	}{"0.23.0": {old, false}, "0.25.3": {old, false}, "0.25.4": {v2, false}, "0.27.0": {v2, true}, "": {v2, true}} {
		t.Run("GAIA "+installed, func(t *testing.T) {
			u := newUser(t, memory{})
			u.installGAIA(installed)
			u.set("n", "é"+strings.Repeat("a", 1100))
			testkit.Equal(t, "the header", u.items["n"], want.header)
			testkit.Equal(t, "it takes gateway records", u.TakesGatewayRecords(), want.records)
		})
	}
}

// installGAIA makes release the only GAIA to be found; "" leaves none.
func (u *user) installGAIA(release string) {
	site := u.t.TempDir()
	for _, name := range []string{"PATH", "VIRTUAL_ENV", "GAIA_PYTHON", "GAIA_SOURCE_DIR"} {
		u.t.Setenv(name, "")
	}
	u.t.Setenv("PYTHONPATH", site)
	if release != "" {
		testkit.WriteGAIA(u.t, site, release, "2026.44.1", "")
	}
}
