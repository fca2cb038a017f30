package httpserver

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"gaiad/internal/testkit"
)

func TestOnlyAnAdmittedRequestKeepsItsConnectionWhenDescriptorsRunShort(t *testing.T) {
	owner, _ := net.Pipe()
	stranger, _ := net.Pipe()
	for _, conn := range []net.Conn{owner, stranger} {
		connections.track(conn, http.StateNew)
		connections.track(conn, http.StateActive)
		defer connections.track(conn, http.StateClosed)
	}
	Admit(httptest.NewRequestWithContext(withConn(t.Context(), owner), http.MethodGet, "/", nil))
	testkit.Equal(t, "there is room beside one", connections.makeRoom(1), true)
	testkit.Equal(t, "the stranger's was closed", connections.closed[stranger], true)
	testkit.Equal(t, "the owner's can be closed", connections.makeRoom(0), false)
}
