package boltdb

import (
	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// ReleasePages stops counting the pages read so far as this process's memory. They stay in the system's
// cache, and slices into them stay valid. A transaction that reads a whole file calls it as it goes.
func ReleasePages(tx *bolt.Tx) {
	// The mapping covers tx.Size, and cannot move while a transaction is open.
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
}
