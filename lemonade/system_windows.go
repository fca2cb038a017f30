package lemonade

import (
	"syscall"
	"time"

	"golang.org/x/sys/windows"
)

// Windows takes seconds to refuse a connection to a closed port, while a listener accepts at once.
const (
	dialTimeout    = 50 * time.Millisecond
	silenceIsTaken = false
)

func bindAsLemond(_, _ string, _ syscall.RawConn) error { return nil }

// isAddressInUse includes the ports that Hyper-V reserves, which are refused as forbidden.
func isAddressInUse(err syscall.Errno) bool {
	return err == windows.WSAEADDRINUSE || err == windows.WSAEACCES
}

func writable(string) bool { return true }
