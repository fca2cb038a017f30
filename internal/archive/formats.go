package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

type kind int

const (
	special kind = iota
	regular
	folder
	symlink
	hardLink
)

// member is one entry of an archive of either format.
type member struct {
	name    string
	kind    kind
	mode    fs.FileMode
	target  string // of a link
	content io.Reader
}

func eachMember(path string, visit func(member) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	switch magic, _ := buffered.Peek(4); {
	case len(magic) < 4:
		return damaged(io.ErrUnexpectedEOF)
	case string(magic) == "PK\x03\x04", string(magic) == "PK\x05\x06":
		return eachInZip(file, visit)
	case string(magic[:2]) == "\x1f\x8b":
		return eachInGzip(buffered, visit)
	}
	return eachInTar(buffered, visit)
}

func eachInZip(file *os.File, visit func(member) error) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	reader, err := zip.NewReader(file, info.Size())
	if err != nil {
		return damaged(err)
	}
	for _, entry := range reader.File {
		content, err := entry.Open()
		if err != nil {
			return damaged(err)
		}
		m := member{name: entry.Name, mode: entry.Mode(), content: content}
		switch {
		case m.mode.IsDir(), strings.HasSuffix(m.name, `\`): // as Windows PowerShell writes folders
			m.kind = folder
		case m.mode.IsRegular():
			m.kind = regular
		}
		if err := errors.Join(visit(m), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func eachInGzip(compressed io.Reader, visit func(member) error) error {
	stream, err := gzip.NewReader(compressed)
	if err != nil {
		return damaged(err)
	}
	if err := eachInTar(stream, visit); err != nil {
		return err
	}
	// The checksum lies beyond the tar's padding.
	if _, err := io.Copy(io.Discard, io.LimitReader(stream, 1<<20)); errors.Is(err, gzip.ErrChecksum) {
		return damaged(err)
	}
	return nil
}

var tarKinds = map[byte]kind{
	tar.TypeReg: regular, tar.TypeGNUSparse: regular, tar.TypeDir: folder, tar.TypeSymlink: symlink, tar.TypeLink: hardLink,
}

func eachInTar(stream io.Reader, visit func(member) error) error {
	reader := tar.NewReader(stream)
	for {
		header, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return damaged(err)
		case header.Typeflag == tar.TypeXGlobalHeader: // git archive's note of the commit
			continue
		}
		if err := visit(member{header.Name, tarKinds[header.Typeflag], header.FileInfo().Mode(), header.Linkname, reader}); err != nil {
			return err
		}
	}
}

func damaged(cause error) error {
	return fmt.Errorf("it is damaged, or not a zip, tar or tar.gz file (%w)", cause)
}
