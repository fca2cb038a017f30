//go:build unix

package keyring

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

func TestTheKeychainToolGetsSecretsOnItsInputOnly(t *testing.T) {
	tool := testkit.WriteFile(t, filepath.Join(t.TempDir(), "security"), `#!/bin/sh
{ echo "arguments: $*"; cat; } >>"$0.log"
case "$*" in
*missing*) exit 44 ;;
*locked*) echo 'password: "hunter2"' >&2; exit 36 ;;
find*) echo 'password: "{"a": 1}"' >&2 ;;
esac
`)
	testkit.Check(t, os.Chmod(tool, 0o700))
	k := keychain{t.Context(), tool}
	testkit.Check(t, k.set("google:default#0", "\x00a\n"))
	testkit.Equal(t, "the call", testkit.ReadFile(t, tool+".log"),
		"arguments: -i\nadd-generic-password -U -s gaia.connections -a \"google:default#0\" -X \"00610a\"\n")
	testkit.ErrorContains(t, k.set("n", strings.Repeat("é", 1024)), "too long")

	value, err := k.get("n")
	testkit.Check(t, err)
	testkit.Equal(t, "the value", value, `{"a": 1}`)
	testkit.Equal(t, "a missing item", errors.Is(k.remove("missing"), ErrNotFound), true)
	_, err = k.get("locked")
	testkit.Equal(t, "the error", fmt.Sprint(err), "the keychain is locked or refused access (security: exit status 36)")
}

func FuzzParsePassword(f *testing.F) {
	f.Add(markV1 + "2")
	f.Add(`password: "`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parsePassword(text)
		value, err := parsePassword(fmt.Sprintf("password: 0x%X  %q\n", text, text))
		testkit.Check(t, err)
		testkit.Equal(t, "the value", value, text)
	})
}
