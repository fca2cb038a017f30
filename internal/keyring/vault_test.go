package keyring

import (
	"context"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

// testdata/vault-v1.hex was sealed with Python's cryptography, under vectorKey, from vectorText.
const (
	vectorKey  = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
	vectorText = `{"entries":{"secret:fireworks_api_key":"fw_demo","secret:lemonade_api_key":"cl\u00e9-1"},` +
		`"legacy_mirror":{"secret:fireworks_api_key":"synced"},"v":1}`
)

// user has a scratch home, and a credential store in memory.
type user struct {
	t *testing.T
	Store
	items memory
}

func newUser(t *testing.T, stored memory) *user {
	t.Setenv("PYTHON_KEYRING_BACKEND", "")
	env := map[string]string{"HOME": t.TempDir()}
	paths, err := home.ResolveFrom(func(name string) string { return env[name] })
	testkit.Check(t, err)
	return &user{t, Store{paths, func(context.Context) (items, error) { return stored, nil }}, stored}
}

func newUserWithVault(t *testing.T) *user {
	u := newUser(t, memory{masterKeyName: vectorKey, FireworksKey: "fw_demo"})
	sealed, err := hex.DecodeString(strings.Join(strings.Fields(testkit.ReadFile(t, "testdata/vault-v1.hex")), ""))
	testkit.Check(t, err)
	testkit.WriteFile(t, u.paths.Vault, string(sealed))
	return u
}

func (u *user) want(name, value string) {
	u.t.Helper()
	got, err := u.Get(u.t.Context(), name)
	testkit.Check(u.t, unlessNotFound(err))
	testkit.Equal(u.t, name, got, value)
}

func (u *user) set(name, value string) {
	u.t.Helper()
	testkit.Check(u.t, u.Set(u.t.Context(), name, value))
}

func (u *user) replace(name, previous, next string) bool {
	u.t.Helper()
	replaced, err := u.Replace(u.t.Context(), name, previous, next)
	testkit.Check(u.t, err)
	return replaced
}

func (u *user) delete(name string) bool {
	u.t.Helper()
	removed, err := u.Delete(u.t.Context(), name)
	testkit.Check(u.t, err)
	return removed
}

func (u *user) plaintext() string {
	u.t.Helper()
	key, _ := hex.DecodeString(vectorKey)
	aead, _ := newCipher(key)
	text, err := aead.Open(nil, nil, []byte(testkit.ReadFile(u.t, u.paths.Vault)[7:]), []byte(vaultLabel))
	testkit.Check(u.t, err)
	return string(text)
}

func sealText(keyText, text string) string {
	key, _ := hex.DecodeString(keyText)
	aead, _ := newCipher(key)
	return string(aead.Seal([]byte(vaultHeader), nil, []byte(text), []byte(vaultLabel)))
}

func TestVault(t *testing.T) {
	t.Run("the test vector opens", func(t *testing.T) {
		u := newUserWithVault(t)
		u.items[masterKeyName] = " " + strings.ToUpper(vectorKey) + "\n"
		u.want(FireworksKey, "fw_demo")
		u.want(ServerKey, "clé-1")
		testkit.Equal(t, "the plaintext", u.plaintext(), vectorText)
	})
	t.Run("an entry hides an item, and an item stands in for a missing entry", func(t *testing.T) {
		u := newUserWithVault(t)
		u.items[FireworksKey], u.items["google:default"] = "outdated", "handed over"
		u.want(FireworksKey, "fw_demo")
		u.want("google:default", "handed over")
	})
	t.Run("none is ever created", func(t *testing.T) {
		u := newUser(t, memory{masterKeyName: vectorKey})
		u.set("n", "value")
		u.want("n", "value")
		testkit.Equal(t, "the item", u.items["n"], "value")
		testkit.Equal(t, "the folder exists", testkit.Exists(filepath.Dir(u.paths.Vault)), false)
	})
	t.Run("a new name gets a whole entry and no item", func(t *testing.T) {
		u := newUserWithVault(t)
		long := strings.Repeat("x", 3000)
		u.set("n", long)
		testkit.Equal(t, "the plaintext", u.plaintext(), strings.Replace(vectorText, `{"secret`, `{"n":"`+long+`","secret`, 1))
		testkit.Equal(t, "items", u.items.names(), "[secret:fireworks_api_key vault-master-key]")
		private, err := safefile.IsPrivate(u.paths.Vault)
		testkit.Check(t, err)
		testkit.Equal(t, "the file is private", private, true)
	})
	t.Run("a person's write reaches the item too", func(t *testing.T) {
		u := newUserWithVault(t)
		u.items["n"] = "not copied in yet"
		u.set(FireworksKey, "fw_new")
		u.set("n", "new")
		testkit.Equal(t, "the items", u.items[FireworksKey]+" "+u.items["n"], "fw_new new")
		testkit.Contains(t, u.plaintext(), `"fw_new"`, `"legacy_mirror":{"n":"synced","secret:fireworks_api_key":"synced"}`)
	})
	t.Run("a replacement only marks the item stale", func(t *testing.T) {
		u := newUserWithVault(t)
		testkit.Equal(t, "another value is replaced", u.replace(FireworksKey, "other", "lost"), false)
		testkit.Equal(t, "a missing one is replaced", u.replace("n", "other", "lost"), false)
		testkit.Equal(t, "replaced", u.replace(FireworksKey, "fw_demo", "fw_new"), true)
		testkit.Equal(t, "the plaintext", u.plaintext(), strings.NewReplacer("fw_demo", "fw_new", synced, stale).Replace(vectorText))
		testkit.Equal(t, "the item", u.items[FireworksKey], "fw_demo")
	})
	t.Run("unknown fields are kept", func(t *testing.T) {
		u := newUserWithVault(t)
		testkit.WriteFile(t, u.paths.Vault, sealText(vectorKey, `{"v": 1, "later": [1], "entries": {"a": "\ud800"}}`))
		u.set("b", "2")
		testkit.Equal(t, "the plaintext", u.plaintext(), `{"entries":{"a":"\ud800","b":"2"},"later":[1],"v":1}`)
	})
	t.Run("a removal takes the item, and the last one the file and its key", func(t *testing.T) {
		u := newUserWithVault(t)
		testkit.Equal(t, "removed", u.delete(FireworksKey), true)
		testkit.Equal(t, "removed again", u.delete(FireworksKey), false)
		testkit.Equal(t, "the plaintext", u.plaintext(), `{"entries":{"secret:lemonade_api_key":"cl\u00e9-1"},"v":1}`)
		testkit.Equal(t, "the last is removed", u.delete(ServerKey), true)
		testkit.Equal(t, "items", u.items.names(), "[]")
		testkit.Equal(t, "the file exists", testkit.Exists(u.paths.Vault), false)
	})
}

func TestVaultThatCannotBeOpenedIsReportedAndLeftAlone(t *testing.T) {
	good := sealText(vectorKey, vectorText)
	for name, c := range map[string]struct{ file, key string }{
		"empty":             {"", vectorKey},
		"short":             {good[:34], vectorKey},
		"another magic":     {"X" + good[1:], vectorKey},
		"another version":   {"GAIAV1\x02" + good[7:], vectorKey},
		"a failed tag":      {good + "x", vectorKey},
		"too large":         {good + strings.Repeat("x", maxVault), vectorKey},
		"no key":            {good, ""},
		"a short key":       {good, vectorKey[:32]},
		"another key":       {good, strings.Repeat("0", 64)},
		"no JSON":           {sealText(vectorKey, "fw_demo"), vectorKey},
		"a later plaintext": {sealText(vectorKey, `{"v":2,"entries":{}}`), vectorKey},
		"no entries":        {sealText(vectorKey, `{"v":1}`), vectorKey},
		"a null value":      {sealText(vectorKey, `{"v":1,"entries":{"a":null}}`), vectorKey},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, memory{masterKeyName: c.key, FireworksKey: "fw_demo"})
			testkit.WriteFile(t, u.paths.Vault, c.file)
			_, getErr := u.Get(t.Context(), FireworksKey)
			_, deleteErr := u.Delete(t.Context(), FireworksKey)
			for _, err := range []error{getErr, deleteErr, u.Set(t.Context(), FireworksKey, "new")} {
				testkit.ErrorContains(t, err, ErrUnavailable.Error(), u.paths.Vault)
			}
			testkit.Equal(t, "the file is unchanged", testkit.ReadFile(t, u.paths.Vault) == c.file, true)
			testkit.Equal(t, "the item", u.items[FireworksKey], "fw_demo")
		})
	}
}

func TestVaultLock(t *testing.T) {
	// whileLocked holds GAIA's lock for a time, and makes a change just before it lets go.
	whileLocked := func(u *user, d time.Duration, change func()) {
		lock, err := filelock.Try(filepath.Join(filepath.Dir(u.paths.Vault), "vault.lock"))
		testkit.Check(u.t, err)
		u.t.Cleanup(lock.Release)
		time.AfterFunc(d, func() {
			change()
			lock.Release()
		})
	}
	run := func(name string, test func(*user)) {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(newUserWithVault(t)) }) })
	}
	run("a write keeps what the holder wrote, even under a new key", func(u *user) {
		newKey := strings.Repeat("ab", 32)
		whileLocked(u, 14*time.Second, func() {
			u.items[masterKeyName] = newKey
			testkit.WriteFile(u.t, u.paths.Vault, sealText(newKey, `{"v":1,"entries":{"theirs":"1"}}`))
		})
		u.set("ours", "2")
		u.want("theirs", "1")
		u.want("ours", "2")
	})
	run("a vault that the holder removed does not come back", func(u *user) {
		whileLocked(u, time.Second, func() { _ = os.Remove(u.paths.Vault) })
		u.set("n", "value")
		testkit.Equal(u.t, "the item", u.items["n"], "value")
		testkit.Equal(u.t, "the file exists", testkit.Exists(u.paths.Vault), false)
	})
	run("it is waited for 15 s", func(u *user) {
		whileLocked(u, 16*time.Second, func() {})
		_, err := u.Get(u.t.Context(), ServerKey)
		testkit.Equal(u.t, "held", errors.Is(err, filelock.ErrHeld), true)
	})
}

func TestVaultBelongsToTheUserThatThePathsName(t *testing.T) {
	user, other := t.TempDir(), t.TempDir()
	t.Setenv("GAIA_VAULT_FILE", filepath.Join(other, "of this process"))
	for want, env := range map[string]map[string]string{
		filepath.Join(user, ".gaia", "connectors", "vault.enc"): {"HOME": user, "GAIA_HOME": other},
		user + "/a.enc": {"HOME": user, "NAME": "a", "GAIA_VAULT_FILE": " ~/$NAME.enc "},
		"":              {"GAIA_HOME": other},
	} {
		paths, err := home.ResolveFrom(func(name string) string { return env[name] })
		testkit.Check(t, err)
		testkit.Equal(t, "the vault", paths.Vault, want)
	}
}
