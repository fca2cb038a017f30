package keyring

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestWithoutABusNoneIsLaunched(t *testing.T) {
	t.Setenv("PYTHON_KEYRING_BACKEND", "")
	t.Setenv("XDG_RUNTIME_DIR", t.TempDir())
	for address, want := range map[string]string{"": "no D-Bus session", "autolaunch:": "cannot reach"} {
		t.Setenv("DBUS_SESSION_BUS_ADDRESS", address)
		testkit.ErrorContains(t, For(home.Paths{}).Set(t.Context(), "n", "value"), ErrUnavailable.Error(), want)
	}
}

func TestASilentBusDoesNotHoldTheCaller(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PYTHON_KEYRING_BACKEND", "")
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "")
	t.Setenv("XDG_RUNTIME_DIR", dir)
	listener, err := net.Listen("unix", filepath.Join(dir, "bus"))
	testkit.Check(t, err)
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error)
	go func() { result <- For(home.Paths{}).Set(ctx, "n", "value") }()
	connection, err := listener.Accept()
	testkit.Check(t, err)
	defer connection.Close()
	cancel()
	testkit.Equal(t, "cancelled", errors.Is(<-result, context.Canceled), true)
}
