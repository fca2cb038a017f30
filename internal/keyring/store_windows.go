package keyring

import (
	"context"
	"errors"

	"github.com/danieljoos/wincred"
	"golang.org/x/text/encoding/unicode"
)

// credentialManager is Windows' store, which has one credential for each target. Python keeps
// the latest secret under the bare service name, and moves each earlier one to name@service.
type credentialManager struct{}

var utf16 = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)

func open(context.Context) (items, error) { return credentialManager{}, nil }

func (credentialManager) close() {}

func compound(name string) string { return name + "@" + service }

func (credentialManager) get(name string) (string, error) {
	credential, err := readCredential(service)
	if errors.Is(err, ErrNotFound) || (err == nil && credential.UserName != name) {
		credential, err = readCredential(compound(name))
	}
	if err != nil {
		return "", err
	}
	if len(credential.CredentialBlob)%2 == 1 { // not UTF-16, so Python reads it as UTF-8
		return string(credential.CredentialBlob), nil
	}
	return utf16.NewDecoder().String(string(credential.CredentialBlob))
}

func (credentialManager) set(name, value string) error {
	blob, err := utf16.NewEncoder().Bytes([]byte(value))
	if err != nil {
		return err
	}
	latest, err := readCredential(service)
	if err == nil && latest.UserName != name {
		err = writeCredential(compound(latest.UserName), latest.UserName, latest.CredentialBlob)
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if err := writeCredential(service, name, blob); err != nil {
		return err
	}
	if replaced, err := readCredential(compound(name)); err == nil {
		return replaced.Delete()
	}
	return nil
}

func (credentialManager) remove(name string) error {
	result := ErrNotFound
	for _, target := range []string{compound(name), service} {
		credential, err := readCredential(target)
		if err == nil && credential.UserName == name {
			result, err = nil, credential.Delete()
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return result
}

func readCredential(target string) (*wincred.GenericCredential, error) {
	credential, err := wincred.GetGenericCredential(target)
	if errors.Is(err, wincred.ErrElementNotFound) {
		return nil, ErrNotFound
	}
	return credential, err
}

func writeCredential(target, name string, blob []byte) error {
	credential := wincred.NewGenericCredential(target)
	credential.UserName, credential.CredentialBlob = name, blob
	credential.Comment, credential.Persist = "Stored using python-keyring", wincred.PersistEnterprise
	return credential.Write()
}
