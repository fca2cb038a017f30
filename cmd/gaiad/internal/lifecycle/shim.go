package lifecycle

import (
	"context"

	"gaiad/packaging/shim"
)

// Shims describes the chosen environment, else the recorded ones, else GAIA's if there is one.
func (h Home) Shims(ctx context.Context, python string) (statuses []shim.Status, err error) {
	if python == "" {
		statuses, err = shim.List(h.Paths)
		if err != nil || len(statuses) > 0 {
			return statuses, err
		}
	}
	status, err := shim.Inspect(ctx, h.Paths, python)
	if err != nil && python == "" {
		h.Note("%v", err)
		return statuses, nil
	}
	return []shim.Status{status}, err
}

// UninstallShim removes the shim from the chosen environment, else from the recorded ones, else from GAIA's.
func (h Home) UninstallShim(ctx context.Context, python string) (files []string, err error) {
	if python == "" {
		files, err = shim.RemoveAll(h.Paths, false)
	}
	if python == "" && err == nil && len(files) == 0 {
		// The list goes when the home is purged, and the shim stays.
		if status, _ := shim.Inspect(ctx, h.Paths, ""); status.Program != "" {
			python = status.Python
		}
	}
	if python != "" {
		files, err = shim.Remove(ctx, h.Paths, python)
	}
	return files, err
}
