//go:build !linux && !darwin && !windows

package keyring

import (
	"context"
	"errors"
)

func open(context.Context) (store, error) { return nil, errors.ErrUnsupported }
