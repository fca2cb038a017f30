package loopback

import (
	"errors"
	"net"
	"testing"

	"golang.org/x/net/nettest"

	"gaiad/internal/testkit"
)

func connect() (dialed *net.TCPConn, accepted net.Conn, err error) {
	listener, err := Listen(0)
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if dialed, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err == nil {
		accepted, err = listener.Accept()
	}
	return dialed, accepted, err
}

func TestAQuickConnectionBehavesAsAnyOther(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		dialed, accepted, err := connect()
		if err != nil {
			return nil, nil, nil, err
		}
		return Quick(dialed), accepted, func() { _, _ = dialed.Close(), accepted.Close() }, nil
	})
}

func TestAResetIsAReadError(t *testing.T) {
	testkit.NotUnderWine(t, "a close with no linger reads as an ordinary end there")
	dialed, accepted, err := connect()
	testkit.Check(t, err)
	defer accepted.Close()
	testkit.Check(t, errors.Join(dialed.SetLinger(0), dialed.Close()))
	_, err = accepted.Read(make([]byte, 1))
	if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "read" || failure.Timeout() {
		t.Errorf("the read gave %v", err)
	}
}

func TestAnIdleSocketIsReadableOnceItsPeerCloses(t *testing.T) {
	dialed, accepted, err := connect()
	testkit.Check(t, err)
	defer dialed.Close()
	raw, err := dialed.SyscallConn()
	testkit.Check(t, err)
	isReadable := func() (readable bool) {
		testkit.Check(t, raw.Control(func(fd uintptr) { readable = IsReadable(fd) }))
		return readable
	}
	testkit.Equal(t, "readable at first", isReadable(), false)
	testkit.Check(t, accepted.Close())
	testkit.Eventually(t, "it is readable", isReadable)
}
