//go:build !darwin

package keyring

import "time"

// callTimeout leaves a person time to answer the system's question about unlocking.
const callTimeout = 30 * time.Second
