//go:build unix

package relay

import "golang.org/x/sys/unix"

// isReadable reports whether an idle socket has news, which can only be that the sidecar closed it.
func isReadable(fd uintptr) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return ready > 0 || err != nil
}
