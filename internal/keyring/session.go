package keyring

import (
	"encoding/json"
	"errors"
)

// session is the open store. An entry of the vault hides the item of the same name.
type session struct {
	items chunked
	vault vault
}

// get is read, and also moves a key from its former name to the one that GAIA looks for.
// The former item must go even where both exist, or it would bring back a key that GAIA has deleted.
func (s session) get(name string) (string, error) {
	value, err := s.read(name)
	former, renamed := formerNames[name]
	if !renamed || unlessNotFound(err) != nil {
		return value, err
	}
	kept, formerErr := s.items.read(former)
	if errors.Is(err, ErrNotFound) {
		if formerErr != nil {
			return "", formerErr
		}
		value = kept
		err = s.write(name, value)
	}
	if err == nil && formerErr == nil {
		_ = s.items.erase(former) // a move that fails costs nobody the key, and the next read tries again
	}
	return value, nil
}

func (s session) read(name string) (string, error) {
	var value string
	_, err := s.vault.use(func(c *contents) (changed bool) {
		value = c.entry(name)
		return false
	})
	if err != nil || value != "" {
		return value, err
	}
	return s.items.read(name)
}

// write stores a value in the vault if there is one, and else as an item.
func (s session) write(name, value string) error {
	hasItem := false
	if s.vault.exists() {
		_, err := s.items.get(name)
		if unlessNotFound(err) != nil {
			return err
		}
		hasItem = err == nil
	}
	found, err := s.vault.use(func(c *contents) (changed bool) {
		if c.entry(name) == value {
			return false
		}
		if hasItem || c.mirror[name] != "" {
			c.mirror[name] = stale
		}
		c.entries[name], _ = json.Marshal(value)
		return true
	})
	if found || err != nil {
		return err
	}
	return s.items.write(name, value)
}

// mirror brings the item behind an entry up to date, for a GAIA that has no vault.
// The vault is not locked meanwhile, as the item may wait behind a dialog.
func (s session) mirror(name, value string) error {
	isStale := false
	_, err := s.vault.use(func(c *contents) (changed bool) {
		isStale = c.mirror[name] == stale
		return false
	})
	if err != nil || !isStale {
		return err
	}
	if err := s.items.write(name, value); err != nil {
		return err
	}
	_, err = s.vault.use(func(c *contents) (changed bool) {
		if c.entry(name) != value {
			return false
		}
		c.mirror[name] = synced
		return true
	})
	return err
}

// erase removes both the entry and the item, which would otherwise take its place.
func (s session) erase(name string) (removed bool, err error) {
	_, err = s.vault.use(func(c *contents) (changed bool) {
		_, removed = c.entries[name]
		delete(c.entries, name)
		delete(c.mirror, name)
		return removed
	})
	if err != nil {
		return false, err
	}
	err = s.items.erase(name)
	return removed || err == nil, unlessNotFound(err)
}

func (s session) eraseFormer(name string) (removed bool, err error) {
	former, renamed := formerNames[name]
	if !renamed {
		return false, nil
	}
	err = s.items.erase(former)
	return err == nil, unlessNotFound(err)
}
