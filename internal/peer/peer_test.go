package peer

import (
	"fmt"
	"io"
	"net"
	"os"
	"testing"

	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

func listen(t testing.TB, host string) net.Listener {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		t.Skipf("this machine has no %s: %v", host, err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func accept(t testing.TB, listener net.Listener) net.Conn {
	accepted, err := listener.Accept()
	testkit.Check(t, err)
	t.Cleanup(func() { _ = accepted.Close() })
	return accepted
}

func connect(t testing.TB, listener net.Listener) (caller, accepted net.Conn) {
	caller, err := net.Dial("tcp", listener.Addr().String())
	testkit.Check(t, err)
	t.Cleanup(func() { _ = caller.Close() })
	return caller, accept(t, listener)
}

func TestThisUsersConnectionIsProvedAndNamed(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			if host == "::1" {
				testkit.NotUnderWine(t, "it gives every IPv6 connection the pid 0")
			}
			_, accepted := connect(t, listen(t, host))
			found, err := Prove(accepted)
			testkit.Check(t, err)
			pid, name := found.Program()
			own, _ := proc.Process{PID: os.Getpid()}.Name()
			testkit.Equal(t, "pid", pid, os.Getpid())
			testkit.Equal(t, "name", name, own)
		})
	}
}

func TestWhatCannotBeProvedIsRefused(t *testing.T) {
	pipe, _ := net.Pipe()
	caller, reset := connect(t, listen(t, "127.0.0.1"))
	testkit.Check(t, caller.(*net.TCPConn).SetLinger(0))
	testkit.Check(t, caller.Close())
	_, _ = io.Copy(io.Discard, reset)
	for name, conn := range map[string]net.Conn{"a pipe": pipe, "a connection that was reset": reset} {
		if _, err := Prove(conn); err == nil {
			t.Errorf("%s was proved", name)
		}
	}
}

func BenchmarkProve(b *testing.B) {
	for _, open := range []int{1, 4000} {
		b.Run(fmt.Sprint(open, " open"), func(b *testing.B) {
			listener := listen(b, "127.0.0.1")
			var accepted net.Conn
			for range open {
				_, accepted = connect(b, listener)
			}
			for b.Loop() {
				_, err := Prove(accepted)
				testkit.Check(b, err)
			}
		})
	}
}
