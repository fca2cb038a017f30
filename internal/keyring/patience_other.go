//go:build !darwin

package keyring

import "time"

// patience leaves a person time to answer the system's question about unlocking.
const patience = 30 * time.Second
