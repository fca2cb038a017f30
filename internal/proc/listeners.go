package proc

import (
	"cmp"
	"context"
	"os"
	"runtime"
	"slices"
	"strconv"

	"github.com/shirou/gopsutil/v3/net"
)

// Listener is a listening TCP socket. Its PID is 0 if the OS does not tell us.
type Listener struct {
	Address   string
	Port, PID int
}

// Listeners reads the machine's table of TCP listeners, in the order of their ports.
func Listeners(ctx context.Context) (found []Listener, err error) {
	sockets, err := net.ConnectionsWithContext(ctx, "tcp")
	for _, socket := range sockets {
		if socket.Status == "LISTEN" {
			found = append(found, Listener{socket.Laddr.IP, int(socket.Laddr.Port), int(socket.Pid)})
		}
	}
	slices.SortFunc(found, func(a, b Listener) int { return cmp.Or(a.Port-b.Port, cmp.Compare(a.Address, b.Address)) })
	return found, err
}

// ListensOn reports whether the process has a TCP listener on port, in whichever network namespace it is.
func (p Process) ListensOn(ctx context.Context, port int) (bool, error) {
	sockets, err := net.ConnectionsPidWithoutUidsWithContext(ctx, "tcp", int32(p.PID))
	if err == nil && len(sockets) == 0 && runtime.GOOS == "linux" {
		_, err = os.Readlink("/proc/" + strconv.Itoa(p.PID) + "/cwd") // gopsutil takes a refusal to read such links for no sockets
	}
	return slices.ContainsFunc(sockets, func(socket net.ConnectionStat) bool {
		return socket.Status == "LISTEN" && int(socket.Laddr.Port) == port
	}), err
}
