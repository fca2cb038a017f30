package keyring

import (
	"context"
	"time"
)

// callTimeout leaves a person time to notice the keychain's dialog. GAIA allows as much.
const callTimeout = 300 * time.Second

var cache = keychainCache{}

func open(ctx context.Context) (items, error) { return keychain{ctx, "/usr/bin/security", cache}, nil }
