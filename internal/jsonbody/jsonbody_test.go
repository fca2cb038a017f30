package jsonbody

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// oneConnection is a listener for the far end of a pipe.
type oneConnection chan net.Conn

func (l oneConnection) Close() error   { close(l); return nil }
func (l oneConnection) Addr() net.Addr { return &net.TCPAddr{} }
func (l oneConnection) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestASlowCallerIsCutOff(t *testing.T) {
	for sent, want := range map[string]string{
		"POST / HTTP/1.1\r\nHost: local":                                   "10s ",
		"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{": "30.5s HTTP/1.1 408",
	} {
		synctest.Test(t, func(t *testing.T) {
			ours, theirs := net.Pipe()
			listener := make(oneConnection, 1)
			listener <- theirs
			server := loopback.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, err := Read(w, r, MaxSize)
				fault.Write(w, err)
			}))
			go func() { _ = server.Serve(listener) }()
			defer time.Sleep(time.Second) // net/http lingers before it lets go of a connection
			defer server.Close()

			start := time.Now()
			fmt.Fprint(ours, sent)
			status, _ := bufio.NewReader(ours).ReadString('\n')
			testkit.Contains(t, fmt.Sprint(time.Since(start), " ", status), want)
		})
	}
}

func FuzzBody(f *testing.F) {
	for _, seed := range []string{``, `{"name":"\"[[","list":[1,2],"ratio":0.5}`, `{"list":{}}`, strings.Repeat("[", 70), `{"ratio":1e999}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		body, err := Read(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(text)), 200)
		if err == nil {
			_, err = Parse[struct {
				Name  string   `json:"name"`
				List  []int    `json:"list"`
				Ratio *float64 `json:"ratio"`
			}](body)
		}
		if err != nil && fault.Status(err)/100 != 4 {
			t.Errorf("%q gives %d: %v", text, fault.Status(err), err)
		}
	})
}
