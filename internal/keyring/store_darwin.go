package keyring

import "context"

func open(ctx context.Context) (items, error) { return keychain{ctx, "/usr/bin/security"}, nil }
