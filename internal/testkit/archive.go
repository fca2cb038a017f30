package testkit

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"testing"
)

// Member is an entry for Tar or Zip. The Content of a link is its target.
type Member struct {
	Name     string
	Content  string
	Mode     fs.FileMode
	HardLink bool
}

// Tar builds a tar file, whatever its members' names.
func Tar(t testing.TB, members ...Member) []byte {
	t.Helper()
	var built bytes.Buffer
	writer := tar.NewWriter(&built)
	types := map[fs.FileMode]byte{0: tar.TypeReg, fs.ModeDir: tar.TypeDir, fs.ModeSymlink: tar.TypeSymlink, fs.ModeDevice: tar.TypeBlock}
	for _, member := range members {
		header := &tar.Header{Name: member.Name, Mode: int64(member.Mode & 0o7777), Typeflag: types[member.Mode.Type()]}
		if member.HardLink {
			header.Typeflag = tar.TypeLink
		}
		if header.Typeflag != tar.TypeReg {
			header.Linkname, member.Content = member.Content, ""
		}
		header.Size = int64(len(member.Content))
		Check(t, writer.WriteHeader(header))
		_, err := io.WriteString(writer, member.Content)
		Check(t, err)
	}
	Check(t, writer.Close())
	return built.Bytes()
}

// TarGz is Tar in a gzip wrapper. It does not compress, which would be slow for a real program.
func TarGz(t testing.TB, members ...Member) []byte {
	t.Helper()
	var built bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&built, gzip.NoCompression)
	_, err := writer.Write(Tar(t, members...))
	Check(t, err)
	Check(t, writer.Close())
	return built.Bytes()
}

// Zip builds a zip file, whatever its members' names.
func Zip(t testing.TB, members ...Member) []byte {
	t.Helper()
	var built bytes.Buffer
	writer := zip.NewWriter(&built)
	for _, member := range members {
		header := &zip.FileHeader{Name: member.Name}
		header.SetMode(member.Mode)
		content, err := writer.CreateHeader(header)
		Check(t, err)
		_, err = io.WriteString(content, member.Content)
		Check(t, err)
	}
	Check(t, writer.Close())
	return built.Bytes()
}
