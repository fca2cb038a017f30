//go:build unix

package httpserver

import (
	"errors"
	"syscall"
)

// atEOF peeks. Go's sockets do not block.
func atEOF(socket uintptr) bool {
	size, _, err := syscall.Recvfrom(int(socket), make([]byte, 1), syscall.MSG_PEEK)
	return (size == 0 && err == nil) || errors.Is(err, syscall.ECONNRESET)
}
