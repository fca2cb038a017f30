package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"gaiad/integration/internal/harness"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// contender is a way to reach a server.
type contender struct {
	port  int
	token string
}

// connection is a client as light as it can be, since it shares the cores with what it measures.
type connection struct {
	net.Conn
	t        testing.TB
	token    string
	last     bool // the next request asks for the connection to be closed
	reader   *bufio.Reader
	response *http.Response
}

func (c contender) dial(t testing.TB) *connection {
	conn, err := net.Dial("tcp", loopback.Address(c.port))
	testkit.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &connection{Conn: conn, t: t, token: c.token, reader: bufio.NewReader(conn)}
}

func (c *connection) open(method, path, body string) io.Reader {
	headers := "Host: 127.0.0.1\r\nContent-Type: application/json\r\n"
	if c.last {
		headers += "Connection: close\r\n"
	}
	fmt.Fprintf(c, "%s %s HTTP/1.1\r\n%sAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", method, path, headers, c.token, len(body), body)
	var err error
	c.response, err = http.ReadResponse(c.reader, nil)
	if err != nil || c.response.StatusCode != http.StatusOK {
		c.t.Fatalf("%s: %v, %v", path, c.response, err)
	}
	return c.response.Body
}

func (c *connection) finish() string {
	body, err := io.ReadAll(c.response.Body)
	testkit.Check(c.t, err)
	return string(body)
}

func (c *connection) call(method, path, body string) string {
	c.open(method, path, body)
	return c.finish()
}

const nginxConfig = `daemon off; worker_processes auto; pid nginx.pid; error_log stderr;
events { worker_connections 4096; }
http {
	access_log off; keepalive_requests 1000000;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	upstream server { server 127.0.0.1:%d; keepalive 128; keepalive_requests 1000000; }
	server {
		listen 127.0.0.1:%d;
		location / { proxy_pass http://server; proxy_http_version 1.1; proxy_set_header Connection $http_connection; proxy_buffering off; }
	}
}`

func nginxBefore(s *harness.Scratch, server contender) contender {
	port, err := loopback.FreePort()
	testkit.Check(s.T, err)
	config := testkit.WriteFile(s.T, filepath.Join(s.Dir, "nginx", "nginx.conf"), fmt.Sprintf(nginxConfig, server.port, port))
	// Linux shares the cores out by session, so nginx gets one of its own, as gaiad has.
	nginx := s.Begin(s.CommandOf(harness.NeedTool(s.T, "setsid", "install util-linux"),
		harness.NeedTool(s.T, "nginx", "install nginx-light"), "-p", filepath.Dir(config), "-c", config, "-e", "stderr"))
	s.T.Cleanup(func() { _ = proc.Stop(testkit.Patience, nginx.Process) }) // asked, so that it ends its workers
	testkit.Eventually(s.T, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", loopback.Address(port))
		return err == nil && conn.Close() == nil
	})
	return contender{port, server.token}
}

// compare takes a figure with no proxy, through nginx and through gaiad, in an order that rotates.
func compare(b *testing.B, name string, ratio floor, rounds int, contenders [3]contender, figure func(contender) float64) []any {
	var results [3]samples
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			results[i] = append(results[i], figure(contenders[i]))
		}
	}
	ratio.check(b, name+", against nginx", results[2].over(results[1]).median())
	return []any{name, results[0], results[1], results[2], results[2].over(results[1])}
}

var comparisonHeader = []any{"", "no proxy", "nginx", "gaiad", "gaiad / nginx"}

func requestTime(b *testing.B, method, path, body string) func(contender) float64 {
	return func(via contender) float64 {
		conn := via.dial(b)
		defer conn.Close()
		return measure(3000, func() float64 { return timed(time.Microsecond, func() { conn.call(method, path, body) }) }).median()
	}
}

// connectedRequestTime has a connection for each request, since Lemonade closes one that has carried a stream.
func connectedRequestTime(b *testing.B, method, path, body string) func(contender) float64 {
	return func(via contender) float64 {
		return measure(1000, func() float64 {
			return timed(time.Microsecond, func() {
				conn := via.dial(b)
				defer conn.Close()
				conn.last = true
				conn.call(method, path, body)
			})
		}).median()
	}
}

// streams reads count streams at once, each to its end.
func streams(b *testing.B, via contender, count int, path string, read func(io.Reader)) {
	var readers sync.WaitGroup
	for i := range count {
		conn := via.dial(b)
		readers.Go(func() {
			defer conn.Close()
			read(conn.open(http.MethodPost, path, harness.QueryBody("q", strconv.Itoa(i))))
		})
	}
	readers.Wait()
}

func eventRate(b *testing.B) func(contender) float64 {
	const count, tokens = 64, 2000
	return func(via contender) float64 {
		return count * tokens / 1000 / timed(time.Second, func() {
			streams(b, via, count, "/v1/gaia/query?tokens="+strconv.Itoa(tokens), func(body io.Reader) {
				if size, err := io.Copy(io.Discard, body); err != nil || size < 50*tokens {
					b.Errorf("a stream ended after %d bytes: %v", size, err)
				}
			})
		})
	}
}

func tokenDelay(b *testing.B) func(contender) float64 {
	return func(via contender) float64 { return tokenDelays(b, via).median() }
}

// tokenDelays are those of half a second of paced streams, in microseconds.
func tokenDelays(b *testing.B, via contender) (delays samples) {
	var mu sync.Mutex
	streams(b, via, 4, "/v1/gaia/query?tokens=100&gap=5ms", func(body io.Reader) {
		for lines := bufio.NewScanner(body); lines.Scan(); {
			arrived := time.Now().UnixNano()
			_, stamp, _ := bytes.Cut(lines.Bytes(), []byte(`"delta": "`))
			if sent, err := strconv.ParseInt(string(bytes.TrimSuffix(stamp, []byte(`"}`))), 10, 64); err == nil {
				mu.Lock()
				delays = append(delays, float64(arrived-sent)/1000)
				mu.Unlock()
			}
		}
	})
	return delays
}

func benchRelay(b *testing.B) {
	const manyRounds = 4 * rounds // gaiad and nginx are closer than the noise of a few
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	gaia := s.InstallAgent("gaia")
	record := s.Start()
	agent := gaia.Ensure()
	direct := contender{*agent.Port, agent.Token}
	contenders := [3]contender{direct, nginxBefore(s, direct), {record.Port, record.Token}}
	printRows(comparisonHeader,
		compare(b, "thousand events a second, 64 streams", eventRateFloor, manyRounds, contenders, eventRate(b)),
		compare(b, "token delay, 4 paced streams, µs", tokenDelayFloor, manyRounds, contenders, tokenDelay(b)),
		compare(b, "one small request, µs", smallRequestFloor, manyRounds, contenders, requestTime(b, http.MethodGet, "/v1/gaia/ping", "")))
}

func benchOpenAI(b *testing.B) {
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	server := s.InstallLemonade(harness.PinnedLemonade)
	s.Must("lemonade", "start")
	port, err := loopback.FreePort()
	testkit.Check(b, err)
	s.Must("openai", "enable", "--port", strconv.Itoa(port))
	key := string(bytes.TrimSpace([]byte(s.Must("openai", "key", "create", "bench"))))
	direct := contender{server.State().Port, server.State().APIKey}
	contenders := [3]contender{direct, nginxBefore(s, direct), {port, key}}
	const chat = `{"model":"tiny-a","messages":[{"role":"user","content":"hi"}],"stream":%t}`
	printRows(comparisonHeader,
		compare(b, "OpenAI chat, plain, µs", noFloor, rounds, contenders,
			requestTime(b, http.MethodPost, "/v1/chat/completions", fmt.Sprintf(chat, false))),
		compare(b, "OpenAI chat, streamed, µs", noFloor, rounds, contenders,
			connectedRequestTime(b, http.MethodPost, "/v1/chat/completions", fmt.Sprintf(chat, true))))
}
