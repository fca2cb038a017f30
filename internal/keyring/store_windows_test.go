package keyring

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/windows"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestCredentialsAreLaidOutAsPythonDoes(t *testing.T) {
	if windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() != nil {
		t.Skip("only under Wine: on Windows this would change the user's own credentials")
	}
	t.Setenv("PYTHON_KEYRING_BACKEND", "")
	store := For(home.Paths{})
	stored := func(target string) string {
		credential, err := readCredential(target)
		if err != nil {
			return ""
		}
		return credential.UserName + "=" + string(credential.CredentialBlob)
	}
	testkit.Check(t, errors.Join(store.Set(t.Context(), "a", "é"), store.Set(t.Context(), "b", "2")))
	testkit.Equal(t, "the latest", stored("gaia.connections"), "b=2\x00")
	testkit.Equal(t, "the earlier", stored("a@gaia.connections"), "a=\xe9\x00")

	long := strings.Repeat("x", 2500)
	testkit.Check(t, store.Set(t.Context(), "a", long))
	for name, want := range map[string]string{"a": long, "b": "2"} {
		got, err := store.Get(t.Context(), name)
		testkit.Check(t, err)
		testkit.Equal(t, name, got, want)
		for _, want := range []bool{true, false} {
			removed, err := store.Delete(t.Context(), name)
			testkit.Check(t, err)
			testkit.Equal(t, "removed", removed, want)
		}
	}
	testkit.Equal(t, "what is left", stored("gaia.connections")+stored("a@gaia.connections")+stored("a#2@gaia.connections"), "")
}
