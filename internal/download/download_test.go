package download

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/testkit"
)

var content = bytes.Repeat([]byte("0123456789"), 1000)

func requestFor(t *testing.T, address string) Request {
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "file"), "old")
	return Request{Source: Source{URL: address}, Path: path, SHA256: fmt.Sprintf("%X", sha256.Sum256(content))}
}

func serve(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func whole(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

// wantOnly requires that the file holds want, and that nothing lies beside it.
func wantOnly(t *testing.T, path, want string) {
	t.Helper()
	if got := testkit.ReadFile(t, path); got != want {
		t.Errorf("the file holds %.20q (%d bytes), want %.20q", got, len(got), want)
	}
	entries, _ := os.ReadDir(filepath.Dir(path))
	testkit.Equal(t, "files in the folder", len(entries), 1)
}

func partOf(request Request) string {
	return request.Path + "." + strings.ToLower(request.SHA256[:16]) + partialSuffix
}

func TestAnInterruptedDownloadContinuesInTheNextCall(t *testing.T) {
	ranges := make(chan string, 2)
	request := requestFor(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		testkit.Equal(t, "the custom header", r.UserAgent(), "GAIA/1.0")
		ranges <- r.Header.Get("Range")
		if len(ranges) == 2 {
			whole(w, r)
			return
		}
		_, _ = w.Write(content[:4000])
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	request.Header = http.Header{"User-Agent": {"GAIA/1.0"}}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last [2]int64
	request.Progress = func(done, total int64) {
		last = [2]int64{done, total}
		if done == 4000 {
			cancel()
		}
	}
	testkit.Equal(t, "cancelled", errors.Is(File(ctx, request), context.Canceled), true)
	testkit.Equal(t, "the file meanwhile", testkit.ReadFile(t, request.Path), "old")

	testkit.Check(t, File(t.Context(), request))
	testkit.Equal(t, "ranges", <-ranges+"|"+<-ranges, "|bytes=4000-")
	testkit.Equal(t, "the last progress", last, [2]int64{10000, 10000})
	wantOnly(t, request.Path, string(content))
}

func TestAnyPartialFileLeadsToTheRightResult(t *testing.T) {
	servers := map[string]http.HandlerFunc{
		"ranges":    whole,
		"no ranges": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) },
		"wrong range": func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Range") != "" {
				r.Header.Set("Range", "bytes=9000-")
			}
			whole(w, r)
		},
	}
	for name, server := range servers {
		address := serve(t, server)
		for _, part := range []string{"", "01234", "damaged", string(content), string(content) + "more"} {
			for _, size := range []int64{0, int64(len(content))} {
				t.Run(fmt.Sprint(name, len(part), size), func(t *testing.T) {
					request := requestFor(t, address)
					request.Size = size
					testkit.WriteFile(t, partOf(request), part)
					testkit.WriteFile(t, request.Path+".0000000000000000.partial", "of another release")
					testkit.Check(t, File(t.Context(), request))
					wantOnly(t, request.Path, string(content))
				})
			}
		}
	}
}

func TestAFailureChangesNothingAndShowsNoCredential(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/missing":
			http.NotFound(w, r)
		case "/loop":
			http.Redirect(w, r, "/loop?signature=hunter2", http.StatusFound)
		case "/unsized":
			_, _ = w.Write(content)
		case "/huge":
			w.Header().Set("Content-Length", fmt.Sprint(int64(MaxSize+1)))
		default:
			whole(w, r)
		}
	})
	address = strings.Replace(address, "://", "://ada:hunter2@", 1)
	for want, change := range map[string]func(*Request){
		"SHA-256 is":                func(r *Request) { r.SHA256 = strings.Repeat("0", 64) },
		"64 hexadecimal":            func(r *Request) { r.SHA256 = "" },
		"10000 bytes and should":    func(r *Request) { r.Size = 9999 },
		"more than 500 bytes":       func(r *Request) { r.URL, r.Size = address+"/unsized", 500 },
		"over the limit of 8.0 GiB": func(r *Request) { r.URL = address + "/huge" },
		"not enough disk space":     func(r *Request) { r.URL, r.Size = address+"/unsized", 1<<60 },
		"404 Not Found":             func(r *Request) { r.URL = address + "/missing?token=hunter2" },
		"without end":               func(r *Request) { r.URL = address + "/loop" },
		"http, https or file":       func(r *Request) { r.URL = "ada:hunter2@host/file" },
	} {
		request := requestFor(t, address)
		change(&request)
		err := File(t.Context(), request)
		testkit.ErrorContains(t, err, want)
		testkit.Equal(t, "a credential in "+err.Error(), strings.Contains(err.Error(), "hunter2"), false)
		wantOnly(t, request.Path, "old")
	}
}

func TestAWriteToAFullDiskIsRecognised(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip("this system has no /dev/full")
	}
	defer full.Close()
	err = Request{}.copy(t.Context(), full, body{ReadCloser: io.NopCloser(bytes.NewReader(content))}, 0)
	_, hopeless := errors.AsType[final](err)
	testkit.Equal(t, "a final failure for a full disk", hopeless && IsDiskFull(err), true)
}

func TestFileURLs(t *testing.T) {
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "Zoë's 100% mirror"), string(content))
	address := (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
	request := requestFor(t, address)
	testkit.Check(t, File(t.Context(), request))
	wantOnly(t, request.Path, string(content))

	got, err := Bytes(t.Context(), request.Source, 10000)
	testkit.Check(t, err)
	testkit.Equal(t, "the document", string(got), string(content))
	_, err = Bytes(t.Context(), request.Source, 9999)
	testkit.ErrorContains(t, err, "over the limit")
	_, err = Bytes(t.Context(), Source{URL: address + "x"}, 1)
	testkit.Equal(t, "a missing file is a 404", errors.Is(err, StatusError(404)), true)
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// silence is a server that has stopped sending.
type silence struct{ ctx context.Context }

func (s silence) Read([]byte) (int, error) {
	<-s.ctx.Done()
	return 0, s.ctx.Err()
}

func TestRetriesEndAfterThreeThatGetNoFurther(t *testing.T) {
	const refuse, hang = -1, -2
	for name, test := range map[string]struct {
		tries []int // how far each try gets, from the start of the file
		took  time.Duration
		want  string
	}{
		"always refused":     {[]int{refuse, refuse, refuse}, 4 * time.Second, "503 Service Unavailable (3 tries"},
		"always silent":      {[]int{hang, hang, hang}, 3*time.Minute + 4*time.Second, "sent nothing for 1m0s"},
		"cut at one place":   {[]int{500, 500, 200, 500}, 6 * time.Second, "ended after 500 B"},
		"a little at a time": {[]int{refuse, refuse, 1, refuse, hang, 2, 3, 4, 10000}, time.Minute + 16*time.Second, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tries := 0
				defer func(usual http.RoundTripper) { client.Transport = usual }(client.Transport)
				client.Transport = transportFunc(func(r *http.Request) (*http.Response, error) {
					reach := test.tries[tries]
					tries++
					switch reach {
					case refuse:
						return &http.Response{StatusCode: 503, Body: http.NoBody}, nil
					case hang:
						return &http.Response{StatusCode: 200, Body: io.NopCloser(silence{r.Context()})}, nil
					}
					return &http.Response{StatusCode: 200, ContentLength: 10000, Body: io.NopCloser(bytes.NewReader(content[:reach]))}, nil
				})
				began := time.Now()
				err := File(t.Context(), requestFor(t, "http://mirror.test/file"))
				if test.want == "" {
					testkit.Check(t, err)
				} else {
					testkit.ErrorContains(t, err, test.want)
				}
				testkit.Equal(t, "tries", tries, len(test.tries))
				testkit.Equal(t, "time taken", time.Since(began), test.took)
			})
		})
	}
}
