package remedy

// UseServer is the advice for someone whose LEMONADE_BASE_URL the daemon does not have.
// The login service never gets that variable, so there the address must be saved.
func UseServer(address string, loginService bool) string {
	if loginService {
		return "run `gaiad init --lemonade-url " + Quote(address) + "`"
	}
	return "run `gaiad restart`"
}

// The advice for a model server that gaiad does not run, and that gives no answer.
const (
	ForAddedServer    = "start it, or check its address with `gaiad servers list`"
	ForExternalServer = "start it, correct LEMONADE_BASE_URL or lemonade_base_url, or run `gaiad init --gaia-lemonade` to use GAIA's own"
)
