package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func (m member) mode() fs.FileMode {
	if m.program {
		return 0o755
	}
	return 0o644
}

// writeArchive packs the members in one folder, and returns the archive's path.
// Nothing of the builder's is in it: no owner, umask, clock or folder order.
func (r release) writeArchive(system, arch string, members []member) (string, error) {
	folder := fmt.Sprintf("gaiad_%s_%s_%s", r.version, system, arch)
	members = slices.SortedFunc(slices.Values(members), func(a, b member) int { return strings.Compare(a.name, b.name) })
	write, suffix := r.writeTarGz, ".tar.gz"
	if system == "windows" {
		write, suffix = r.writeZip, ".zip"
	}
	var archive bytes.Buffer
	if err := write(&archive, folder, members); err != nil {
		return "", err
	}
	path := filepath.Join(r.out, folder+suffix)
	return path, os.WriteFile(path, archive.Bytes(), 0o644)
}

func (r release) writeTarGz(w io.Writer, folder string, members []member) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, m := range members {
		header := tar.Header{Name: folder + "/" + m.name, Mode: int64(m.mode()), Size: int64(len(m.content)), ModTime: r.date}
		if err := archive.WriteHeader(&header); err != nil {
			return err
		}
		if _, err := archive.Write(m.content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func (r release) writeZip(w io.Writer, folder string, members []member) error {
	archive := zip.NewWriter(w)
	for _, m := range members {
		header := zip.FileHeader{Name: folder + "/" + m.name, Method: zip.Deflate, Modified: r.date}
		header.SetMode(m.mode())
		file, err := archive.CreateHeader(&header)
		if err != nil {
			return err
		}
		if _, err := file.Write(m.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
