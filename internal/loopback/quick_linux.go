package loopback

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// largeWrite goes the usual way, which has the effect of AllowPreemption on a flood.
const largeWrite = 2 << 10

// quickConn reads and writes without telling the scheduler, as its socket never blocks. Go's own calls
// wake the runtime's monitor thread after every pause, which is a fifth of the cost of a small request.
type quickConn struct {
	*net.TCPConn
	raw syscall.RawConn
}

// Quick returns a connection that is cheaper for small messages.
func Quick(conn *net.TCPConn) net.Conn {
	raw, _ := conn.SyscallConn() // fails only for a nil connection
	return &quickConn{conn, raw}
}

// AllowPreemption wakes the monitor, as any ordinary system call does. It comes before work that may
// be long: while the monitor sleeps, no goroutine is interrupted for the sake of another.
func AllowPreemption() { _, _, _ = syscall.Syscall(syscall.SYS_GETPID, 0, 0, 0) }

// IsReadable reports whether an idle socket has news, which can only be that its peer closed it.
func IsReadable(fd uintptr) bool {
	_, errno := transfer(syscall.SYS_READ, fd, make([]byte, 1))
	return errno != syscall.EAGAIN
}

func (c *quickConn) Read(buffer []byte) (int, error) {
	if len(buffer) == 0 {
		return 0, nil
	}
	var size int
	var errno syscall.Errno
	err := c.raw.Read(func(fd uintptr) bool {
		size, errno = transfer(syscall.SYS_READ, fd, buffer)
		return errno != syscall.EAGAIN
	})
	switch {
	case err != nil:
		return 0, c.readError(errors.Unwrap(err))
	case errno != 0:
		return 0, c.readError(os.NewSyscallError("read", errno))
	case size == 0:
		return 0, io.EOF
	}
	return size, nil
}

// Write makes one try, and leaves waiting and errors to the usual way.
func (c *quickConn) Write(data []byte) (sent int, err error) {
	if len(data) > 0 && len(data) < largeWrite {
		_ = c.raw.Write(func(fd uintptr) bool {
			sent, _ = transfer(syscall.SYS_WRITE, fd, data)
			return true
		})
		if sent == len(data) {
			return sent, nil
		}
	}
	rest, err := c.TCPConn.Write(data[sent:])
	return sent + rest, err
}

func transfer(call, fd uintptr, data []byte) (int, syscall.Errno) {
	size, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	if errno != 0 {
		return 0, errno
	}
	return int(size), 0
}

// readError has the form of net's own, by which net/http knows a caller that has left.
func (c *quickConn) readError(err error) error {
	return &net.OpError{Op: "read", Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
