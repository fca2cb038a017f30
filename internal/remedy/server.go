package remedy

// UseServer is the advice for someone whose LEMONADE_BASE_URL the daemon does not have.
// The login service never gets that variable, so there the address must be saved.
func UseServer(address string, loginService bool) string {
	if loginService {
		return "run `gaiad init --lemonade-url " + Quote(address) + "`"
	}
	return "run `gaiad restart`"
}
