package keyring

import "context"

func open(ctx context.Context) (store, error) { return keychain{ctx, "/usr/bin/security"}, nil }
