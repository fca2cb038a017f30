//go:build unix

package safefile

import "os"

// Create makes a new file that only its owner can open. It fails if path exists.
func Create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// Mkdir makes a new folder that only its owner can enter. It fails if path exists.
func Mkdir(path string) error { return os.Mkdir(path, 0o700) }

// IsPrivate reports whether other users are kept out of path. Some file systems ignore modes.
func IsPrivate(path string) (bool, error) {
	info, err := os.Stat(path)
	if err != nil {
		return false, err
	}
	return info.Mode().Perm()&0o077 == 0, nil
}

func whileShared(try func() error) error { return try() }

// syncDir is best effort: some file systems cannot sync a folder, and the rename has happened.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}
