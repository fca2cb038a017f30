package loopback

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

var wsaPoll = windows.NewLazySystemDLL("ws2_32.dll").NewProc("WSAPoll")

// IsReadable reports whether an idle socket has news, which can only be that its peer closed it.
func IsReadable(fd uintptr) bool {
	const pollReadNormal = 0x0100
	request := struct {
		fd           uintptr
		wanted, seen int16
	}{fd: fd, wanted: pollReadNormal}
	ready, _, _ := wsaPoll.Call(uintptr(unsafe.Pointer(&request)), 1, 0)
	return int32(ready) != 0
}
