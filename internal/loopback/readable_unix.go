//go:build unix

package loopback

import "golang.org/x/sys/unix"

// IsReadable reports whether an idle socket has news, which can only be that its peer closed it.
func IsReadable(fd uintptr) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return ready > 0 || err != nil
}
