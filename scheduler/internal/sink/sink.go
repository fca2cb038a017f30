// Package sink delivers a run's answer: to a file, the desktop or Telegram.
package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/home"
)

// Sink is a destination for answers.
type Sink interface {
	// Check reports what would keep it from ever delivering. It leaves nothing behind.
	Check() error
	// Deliver sends what is not yet sent of a message.
	Deliver(ctx context.Context, message *Message) error
}

// Message is an answer to deliver.
type Message struct {
	Text      string
	PartsSent int           // by a sink that splits it, so that a retry repeats none
	Wait      time.Duration // after a failure, how long the receiver asked to be left alone
}

// New returns the sink that a schedule names.
func New(name string, args map[string]string, userHome string) (Sink, error) {
	kind, path, hasPath := strings.Cut(name, ":")
	switch {
	case kind == "file":
		return newFile(cmp.Or(path, args["path"]), userHome)
	case hasPath:
	case kind == "stdout":
		return history{}, nil
	case kind == "notification":
		return notification{title: cmp.Or(args["title"], "GAIA schedule")}, nil
	case kind == "telegram":
		return newTelegram(args)
	}
	if hasPath {
		kind += ":…" // the rest could be a token
	}
	return nil, fault.Errorf("there is no sink %q", kind).Fix("use stdout, file:PATH, notification or telegram")
}

// Public returns the arguments that may be shown, which a token is not among.
func Public(args map[string]string) map[string]string {
	public := map[string]string{}
	for _, name := range []string{"path", "title", "to"} {
		if value, found := args[name]; found {
			public[name] = value
		}
	}
	return public
}

// history leaves the answer where every run's is. A daemon's stdout is its log, which people attach to bug reports.
type history struct{}

func (history) Check() error { return nil }

func (history) Deliver(context.Context, *Message) error { return nil }

type file struct{ path string }

func newFile(path, userHome string) (Sink, error) {
	if path == "" {
		return nil, fault.Errorf("the file sink needs a path").Fix("write it as file:PATH")
	}
	if os.IsPathSeparator(path[len(path)-1]) {
		return nil, fault.Errorf("%s is a folder", path).Fix("name a file in it")
	}
	path = home.ExpandTilde(path, userHome)
	if !filepath.IsAbs(path) {
		path = filepath.Join(userHome, path) // a daemon's working folder means nothing to its user
	}
	return file{path}, nil
}

func (f file) Check() error {
	existing, err := f.open(0)
	if err == nil {
		return existing.Close()
	}
	for dir := f.path; errors.Is(err, os.ErrNotExist) && dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		err = checkWritable(dir)
	}
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		err = failure.Err
	}
	return fault.Errorf("cannot write to %s: %w", f.path, err).Fix("choose another path")
}

func checkWritable(dir string) error {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a folder", dir)
	}
	probe, err := os.CreateTemp(dir, ".gaiad-")
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func (f file) open(flags int) (*os.File, error) {
	if info, err := os.Stat(f.path); err == nil && (info.IsDir() || info.Mode()&os.ModeNamedPipe != 0) {
		return nil, &os.PathError{Op: "open", Path: f.path, Err: errors.New("it is a folder or a pipe")} // a pipe would block
	}
	return os.OpenFile(f.path, flags|os.O_WRONLY|os.O_APPEND, 0o600)
}

func (f file) Deliver(_ context.Context, message *Message) error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	out, err := f.open(os.O_CREATE)
	if err != nil {
		return err
	}
	_, err = out.WriteString(strings.TrimRight(message.Text, "\r\n") + "\n")
	return errors.Join(err, out.Close())
}
