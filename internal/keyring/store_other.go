//go:build !linux && !darwin && !windows

package keyring

import (
	"context"
	"errors"
)

func open(context.Context) (items, error) { return nil, errors.ErrUnsupported }
