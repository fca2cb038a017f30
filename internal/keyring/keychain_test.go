//go:build unix

package keyring

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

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
	k := keychain{t.Context(), tool, keychainCache{}}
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

// fakeKeychain has one item. Like the real tool, it prints attributes on stdout, and with -g the secret on stderr.
type fakeKeychain struct {
	keychain
	t *testing.T
}

func newFakeKeychain(t *testing.T) fakeKeychain {
	tool := testkit.WriteFile(t, filepath.Join(t.TempDir(), "security"), `#!/bin/sh
. "$0.item"
[ -n "$secret" ] || exit 44
case "$*" in *-g)
	printf x >>"$0.dialogs"
	[ "$answer" = 0 ] || exit "$answer"
	echo "password: \"$secret\"" >&2
esac
printf 'class: "genp"\nattributes:\n    "mdat"<timedate>=0x3230  "%sZ\\000"\n' "$modified"
`)
	testkit.Check(t, os.Chmod(tool, 0o700))
	testkit.WriteFile(t, tool+".dialogs", "")
	return fakeKeychain{keychain{t.Context(), tool, keychainCache{}}, t}
}

// put changes the item as another program would. answer is the tool's exit code once the dialog is closed.
func (k fakeKeychain) put(secret string, answer int) {
	testkit.WriteFile(k.t, k.tool+".item", fmt.Sprintf("secret=%s answer=%d modified=%s", secret, answer, time.Now().UTC().Format("20060102150405")))
}

func (k fakeKeychain) want(value string, wantErr error, dialogs int) {
	k.t.Helper()
	got, err := k.get("n")
	testkit.Equal(k.t, "the value", got, value)
	testkit.Equal(k.t, "the error", err, wantErr)
	testkit.Equal(k.t, "dialogs", len(testkit.ReadFile(k.t, k.tool+".dialogs")), dialogs)
}

func TestKeychainDialogs(t *testing.T) {
	t.Run("come once for each change, even in quick succession", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			k := newFakeKeychain(t)
			k.put("first", 0)
			k.want("first", nil, 1)
			k.put("second", 0)
			k.want("second", nil, 2)
			time.Sleep(24 * time.Hour)
			k.want("second", nil, 2)
			k.put("", 0)
			k.want("", ErrNotFound, 2)
		})
	})
	for _, answer := range []int{authFailed, userCanceled} {
		t.Run(fmt.Sprint("pause for an hour or until a change, after exit ", answer), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				k := newFakeKeychain(t)
				k.put("first", answer)
				k.want("", errDenied, 1)
				time.Sleep(denialHoldOff - time.Second)
				k.want("", errDenied, 1)
				time.Sleep(time.Second)
				k.want("", errDenied, 2)
				k.put("second", 0)
				k.want("second", nil, 3)
			})
		})
	}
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
