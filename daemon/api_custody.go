package daemon

// openCustody builds d.custody, and opens no file.
func (d *daemon) openCustody() {}

func (d *daemon) startCustody() {}

// closeCustody is called once no request can reach the store.
func (d *daemon) closeCustody() {}

func (d *daemon) custodyRoutes() []route { return nil }
