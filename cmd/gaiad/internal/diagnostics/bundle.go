// Package diagnostics packs what a bug report needs into an archive that holds no secret.
// It takes files from a fixed list, and every byte of them passes the masker.
package diagnostics

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
)

// Options say where the bundle goes and what is in it.
type Options struct {
	Output string // a file or a folder; empty for the home
	NoLogs bool
}

// Result describes a bundle that was written.
type Result struct {
	Path    string
	Files   int
	LeftOut []string // each file that could not be read, and why
}

type bundle struct {
	Result
	paths   home.Paths
	noLogs  bool
	masker  *secret.Masker
	archive *tar.Writer
}

// Write makes the bundle, which only its owner can read. If that fails, no part of it is left.
func Write(ctx context.Context, paths home.Paths, options Options) (Result, error) {
	path, err := destination(paths, options.Output)
	if err != nil {
		return Result{}, err
	}
	b := &bundle{Result: Result{Path: path}, paths: paths, noLogs: options.NoLogs}
	err = safefile.WriteFrom(path, func(w io.Writer) error {
		packer := gzip.NewWriter(w)
		b.masker, b.archive = secretsOf(paths), tar.NewWriter(packer)
		if err := b.fill(ctx); err != nil {
			return err
		}
		return errors.Join(b.archive.Close(), packer.Close(), ctx.Err())
	})
	if failure, ok := errors.AsType[*fs.PathError](err); ok { // which names a temporary file
		err = fault.Errorf("cannot write %s: %w", path, failure.Err).Fix("name another place with --output")
	}
	return b.Result, err
}

func destination(paths home.Paths, output string) (string, error) {
	if output == "" {
		output = paths.Root
		if os.MkdirAll(output, 0o700) != nil {
			return "", fault.Errorf("cannot make the folder %s", output).Fix("name another place with --output")
		}
	}
	path, err := filepath.Abs(home.ExpandTilde(output, paths.User))
	if err != nil {
		return "", err
	}
	switch info, err := os.Stat(path); {
	case err == nil && info.IsDir(), err != nil && os.IsPathSeparator(output[len(output)-1]):
		return filepath.Join(path, time.Now().Format("diagnostics-20060102-150405.tgz")), nil
	case err == nil && (!info.Mode().IsRegular() || (info.Size() > 0 && !isBundle(path))):
		return "", fault.Errorf("%s exists, and is not an earlier bundle", path).Fix("name another place with --output")
	}
	return path, nil
}

// isBundle tells an earlier bundle, which may be replaced, from a file that a slip of the hand would destroy.
func isBundle(path string) bool {
	file, err := safefile.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return false
	}
	first, err := tar.NewReader(unpacked).Next()
	return err == nil && first.Name == systemName
}

func (b *bundle) fill(ctx context.Context) error {
	if err := b.addFacts(ctx); err != nil {
		return err
	}
	for _, file := range b.sources() {
		if err := b.addFile(ctx, file); err != nil {
			return err
		}
	}
	if len(b.LeftOut) == 0 {
		return nil
	}
	return b.addText("left-out.txt", strings.Join(b.LeftOut, "\n")+"\n")
}

func (b *bundle) addJSON(name string, value any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // an escape would disguise a secret
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return b.addText(name, text.String())
}

func (b *bundle) addText(name, text string) error {
	text = b.masker.Mask(text)
	return b.add(name, time.Now(), int64(len(text)), strings.NewReader(text))
}

// add takes content that is masked already.
func (b *bundle) add(name string, modified time.Time, size int64, content io.Reader) error {
	if err := b.archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size, ModTime: modified.Truncate(time.Second)}); err != nil {
		return err
	}
	b.Files++
	_, err := io.CopyN(b.archive, content, size)
	return err
}
