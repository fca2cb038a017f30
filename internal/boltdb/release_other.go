//go:build !linux

package boltdb

import bolt "go.etcd.io/bbolt"

// ReleasePages leaves it to the system to take back the mapped pages that have been read.
func ReleasePages(*bolt.Tx) {}
