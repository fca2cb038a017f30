//go:build unix

package lemonade

import (
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A closed port refuses at once here, so silence means a listener that is too busy to accept.
const (
	dialTimeout    = time.Second
	silenceIsTaken = true
)

// bindAsLemond sets the option that the server binds with, so that its old connections are no obstacle.
func bindAsLemond(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
}

func isAddressInUse(err syscall.Errno) bool { return err == unix.EADDRINUSE || err == unix.EACCES }

func writable(folder string) bool {
	return filepath.IsAbs(folder) && unix.Access(folder+"/.", unix.W_OK|unix.X_OK) == nil
}
