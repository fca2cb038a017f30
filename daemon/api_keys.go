package daemon

import "context"

func (d *daemon) keyRoutes() []route { return nil }

// handBackKeys gives the stored provider keys to a Lemonade that has just started or been taken over.
func (d *daemon) handBackKeys(ctx context.Context) {}
