// Package peer asks the system who is at the other end of a TCP connection within this machine.
// It lets a port admit this user's programs where they cannot be given a key.
package peer

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"gaiad/internal/proc"
)

// ErrOtherUser means that the system names another user as the connection's owner.
var ErrOtherUser = errors.New("the connection belongs to another user")

var errNotListed = errors.New("the system lists no process at its other end")

// Peer is the far end of a connection, which belongs to the user that runs this process.
type Peer struct{ socket socket }

// Prove returns the peer of an accepted connection, or an error unless the system says that it is this user's.
// The answer holds for the connection's life. Linux looks up the one socket; Windows and macOS copy their table once.
func Prove(conn net.Conn) (Peer, error) {
	near, far := addressOf(conn.LocalAddr()), addressOf(conn.RemoteAddr())
	if !near.Addr().IsLoopback() || !far.Addr().IsLoopback() {
		return Peer{}, errors.New("the connection is not over loopback")
	}
	found, err := findSocket(far, near)
	if err != nil {
		return Peer{}, fmt.Errorf("cannot tell whose the connection is: %w", err)
	}
	if !found.mine {
		return Peer{}, ErrOtherUser
	}
	return Peer{found}, nil
}

// Program returns the peer's pid and short name, or zero values where the system does not tell.
// On Linux that searches the open files of this user's processes, so ask only where the name is shown.
func (p Peer) Program() (pid int, name string) {
	pid = p.socket.owner()
	if pid != 0 {
		name, _ = proc.Process{PID: pid}.Name()
	}
	return pid, name
}

func addressOf(address net.Addr) netip.AddrPort {
	tcp, _ := address.(*net.TCPAddr) // nil gives the zero value, which is not loopback
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}
