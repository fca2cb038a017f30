package setup

import (
	"errors"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/keyring"
)

func TestLockedSecretService(t *testing.T) {
	// A locked KeePassXC lists no items, whatever it holds. An empty GNOME Keyring gives the same replies.
	for name, c := range map[string]struct {
		items []string
		want  error
	}{
		"is unavailable if it lists nothing":           {nil, keyring.ErrUnavailable},
		"is believed about a name if it lists another": {[]string{"other"}, keyring.ErrNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewScratch(t)
			store := s.PrivateKeyring()
			for _, item := range c.items {
				store.Set(item, "value")
			}
			store.Lock()
			t.Setenv("DBUS_SESSION_BUS_ADDRESS", s.Getenv("DBUS_SESSION_BUS_ADDRESS"))
			t.Setenv("PYTHON_KEYRING_BACKEND", "")
			if _, err := keyring.For(s.Paths).Get(t.Context(), "google:default"); !errors.Is(err, c.want) {
				t.Errorf("the error is %q, want %q", err, c.want)
			}
		})
	}
}
