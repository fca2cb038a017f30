package keyring

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gaiad/internal/filelock"
	"gaiad/internal/safefile"
)

const (
	masterKeyName = "vault-master-key"
	masterKeySize = 32
	maxVault      = 16 << 20
	vaultLockWait = 15 * time.Second // as in GAIA
)

var (
	errNoKey    = errors.New("the credential store has no usable " + masterKeyName)
	errWrongKey = errors.New("it is damaged, or " + masterKeyName + " belongs to another vault")
)

// vault is the encrypted file in which later releases of GAIA keep secrets, under a key that is an item.
// gaiad never creates it, since earlier releases cannot read it.
type vault struct {
	ctx   context.Context
	path  string
	items chunked
}

func (v vault) exists() bool {
	_, err := os.Stat(v.path)
	return !errors.Is(err, fs.ErrNotExist)
}

// use lets visit read or change the contents, under GAIA's lock. It reports whether there is a vault.
// One that cannot be opened is an error, as the items that it hides may be out of date.
func (v vault) use(visit func(*contents) (changed bool)) (found bool, err error) {
	found, err = v.useOnce(visit)
	if errors.Is(err, errNoKey) || errors.Is(err, errWrongKey) { // another process may have just made a new vault
		found, err = v.useOnce(visit)
	}
	if err != nil {
		return false, fmt.Errorf("GAIA's vault %s: %w", v.path, err)
	}
	return found, nil
}

func (v vault) useOnce(visit func(*contents) (changed bool)) (found bool, err error) {
	if !v.exists() {
		return false, nil
	}
	key, err := v.key() // before the lock, since it may wait behind a dialog
	if err != nil {
		return false, err
	}
	lock, err := filelock.Wait(v.ctx, filepath.Join(filepath.Dir(v.path), "vault.lock"), vaultLockWait)
	if err != nil {
		return false, err
	}
	defer lock.Release()
	sealed, err := v.load()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	opened, err := unseal(key, sealed)
	if err != nil {
		return false, err
	}
	if !visit(opened) {
		return true, nil
	}
	return true, v.save(key, opened)
}

func (v vault) key() ([]byte, error) {
	text, err := v.items.read(masterKeyName)
	if unlessNotFound(err) != nil {
		return nil, err
	}
	key, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(key) != masterKeySize {
		return nil, errNoKey
	}
	return key, nil
}

func (v vault) load() ([]byte, error) {
	file, err := safefile.Open(v.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sealed, err := io.ReadAll(io.LimitReader(file, maxVault+1))
	if len(sealed) > maxVault {
		return nil, fmt.Errorf("it is larger than %d MiB", maxVault>>20)
	}
	return sealed, err
}

// save removes an empty vault and its key, as GAIA does.
func (v vault) save(key []byte, c *contents) error {
	if len(c.entries) == 0 {
		if err := safefile.Remove(v.path); err != nil {
			return err
		}
		return unlessNotFound(v.items.erase(masterKeyName))
	}
	sealed, err := seal(key, c)
	if err != nil {
		return err
	}
	return safefile.Write(v.path, sealed)
}
