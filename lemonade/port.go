package lemonade

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"strconv"
	"syscall"

	"gaiad/internal/loopback"
	"gaiad/internal/textfile"
)

const lastPortFile = "last_port.json"

// choosePort prefers the last port used, so that an address that someone has noted stays good.
func (s *Server) choosePort(named int, useLast bool) (int, error) {
	if named != 0 {
		if !PortFree(named) {
			return 0, unavailable("port %d is not free", named).Fix("name another, or leave the choice to gaiad")
		}
		return named, nil
	}
	if last := s.lastPort(); useLast && last >= 1024 && last <= 65535 && PortFree(last) {
		return last, nil
	}
	return loopback.FreePort()
}

func (s *Server) lastPort() int {
	var last struct {
		Port int `json:"port"`
	}
	if err := textfile.ReadJSON(s.inRoot(lastPortFile), &last); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.renameDamaged(s.inRoot(lastPortFile))
		return 0
	}
	return last.Port
}

// PortFree checks both addresses that the server binds. It connects first, since a bind can succeed
// beside another Lemonade. A machine without IPv6 passes that half.
func PortFree(port int) bool {
	for _, host := range []string{loopback.Host, "::1"} {
		address := net.JoinHostPort(host, strconv.Itoa(port))
		connection, err := (&net.Dialer{Timeout: dialTimeout}).Dial("tcp", address)
		if err == nil {
			_ = connection.Close()
			return false
		}
		if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() && silenceIsTaken {
			return false
		}
		listener, err := (&net.ListenConfig{Control: bindAsLemond}).Listen(context.Background(), "tcp", address)
		if err == nil {
			_ = listener.Close()
		} else if errno, ok := errors.AsType[syscall.Errno](err); ok && isAddressInUse(errno) {
			return false
		}
	}
	return true
}
