package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"gaiad/internal/outbound"
)

var client = &http.Client{
	Transport: outbound.OneShot, // which unpacks nothing: offsets and digests are of the stored bytes
	CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		switch {
		case len(earlier) >= 10:
			return final{errors.New("the server redirects without end")}
		case earlier[len(earlier)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
			return final{errors.New("the server redirects from https to an unencrypted address")}
		}
		return nil
	},
}

// StatusError is a server's refusal. A file:// URL that names no file gives 404.
type StatusError int

func (e StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the answer was %d %s", int(e), http.StatusText(int(e))))
}

// final marks a failure that trying again cannot cure.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

var errBadRange = errors.New("the server cannot continue from where the download stopped")

// Source is where something is downloaded from.
type Source struct {
	URL    string // http, https or file
	Header http.Header
	Idle   time.Duration // the longest wait for the next byte; a minute if zero
}

// String is the URL without the parts that can hold a credential.
func (s Source) String() string {
	parsed, err := url.Parse(s.URL)
	if err != nil || parsed.Opaque != "" {
		return "an invalid URL"
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String()
}

// body is the content from start on. total is the size of the whole, or 0 if unknown.
type body struct {
	io.ReadCloser
	start, total int64
}

// open asks for the content from offset on. The answer may start at 0 all the same.
func (s Source) open(ctx context.Context, offset int64) (body, error) {
	parsed, err := url.Parse(s.URL)
	switch {
	case err == nil && parsed.Scheme == "file":
		return openFile(parsed)
	case err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != "":
		return s.openHTTP(ctx, offset)
	}
	return body{}, final{errors.New("the address must be an http, https or file URL")}
}

func openFile(address *url.URL) (body, error) {
	path := address.Path
	switch remote := address.Host != "" && address.Host != "localhost"; {
	case runtime.GOOS != "windows" && remote:
		return body{}, final{errors.New("a file URL needs an absolute path, as in file:///srv/mirror")}
	case remote && strings.HasSuffix(address.Host, ":"): // file://C:/folder
		path = address.Host + path
	case remote:
		path = "//" + address.Host + path
	case runtime.GOOS == "windows" && filepath.VolumeName(strings.TrimPrefix(path, "/")) != "":
		path = strings.TrimPrefix(path, "/")
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return body{}, final{fmt.Errorf("there is no readable file there: %w", StatusError(http.StatusNotFound))}
	}
	file, err := os.Open(path)
	if err != nil {
		return body{}, final{err}
	}
	return body{file, 0, info.Size()}, nil
}

func (s Source) openHTTP(ctx context.Context, offset int64) (body, error) {
	watch := newWatchdog(ctx, s.Idle)
	request, err := http.NewRequestWithContext(watch.ctx, http.MethodGet, s.URL, nil)
	if err != nil {
		_ = watch.Close()
		return body{}, final{errors.New("the address is not a valid URL")}
	}
	maps.Copy(request.Header, s.Header)
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := client.Do(request) //nolint:bodyclose // the watchdog closes it
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = watch.explain(failure.Err) // the URL may be a signed one
	}
	opened := body{ReadCloser: watch}
	if err == nil {
		watch.body = response.Body
		opened.start, opened.total, err = extent(response, offset)
	}
	if err != nil {
		_ = watch.Close()
		return body{}, err
	}
	return opened, nil
}

func extent(response *http.Response, offset int64) (start, total int64, err error) {
	switch status := response.StatusCode; {
	case status == http.StatusOK:
		return 0, max(response.ContentLength, 0), nil
	case status == http.StatusPartialContent:
		var last int64
		fields, _ := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &start, &last, &total)
		if fields < 2 || start < 0 || start > offset {
			return 0, 0, errBadRange
		}
		return start, max(total, 0), nil
	case status == http.StatusRequestedRangeNotSatisfiable:
		return 0, 0, errBadRange
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return 0, 0, StatusError(status)
	}
	return 0, 0, final{StatusError(response.StatusCode)}
}

// watchdog is a response body that gives up on a silent server, from the first dial on.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	idle   time.Duration
	body   io.ReadCloser
}

func newWatchdog(ctx context.Context, idle time.Duration) *watchdog {
	idle = cmp.Or(idle, time.Minute)
	w := &watchdog{idle: idle, body: http.NoBody}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(idle, func() { w.cancel(fmt.Errorf("the server sent nothing for %s", idle)) })
	return w
}

func (w *watchdog) Read(buffer []byte) (int, error) {
	w.timer.Reset(w.idle)
	count, err := w.body.Read(buffer)
	w.timer.Stop() // a slow disk is not a silent server
	return count, w.explain(err)
}

func (w *watchdog) explain(err error) error {
	if cause := context.Cause(w.ctx); err != nil && cause != nil {
		return cause
	}
	return err
}

func (w *watchdog) Close() error {
	w.timer.Stop()
	w.cancel(nil)
	return w.body.Close()
}

// Bytes fetches a small document, such as a manifest, in a single try.
func Bytes(ctx context.Context, source Source, limit int64) ([]byte, error) {
	opened, err := source.open(ctx, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot fetch %s: %w", source, err)
	}
	defer opened.Close()
	content, err := io.ReadAll(io.LimitReader(opened, limit+1))
	if int64(len(content)) > limit {
		err = overLimit(limit)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot fetch %s: %w", source, err)
	}
	return content, nil
}
