package sidecars

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/loopback"
	"gaiad/internal/outbound"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
	"gaiad/internal/version"
	"gaiad/sidecars/internal/installed"
)

// The ways to run an agent.
const (
	userMode = "user" // its installed binary
	devMode  = "dev"  // its Python source, under uvicorn
)

// program is what to run for an agent, less the port and the secrets.
type program struct {
	args        []string
	dir         string
	tokenInFile bool
	modelProxy  bool // it cannot find the model server by itself
}

func (c catalog) programOf(spec spec, mode, flagship string) (program, error) {
	switch {
	case flagship == nativeFlagship:
		return c.nativeProgram()
	case flagship != "" && flagship != pythonFlagship:
		return program{}, unknownFlagship(flagship)
	case spec.command != nil:
		return c.commandProgram(spec, mode)
	case mode == devMode:
		return c.devProgram(spec)
	}
	binary, err := c.verifiedBinary(spec)
	if err != nil {
		return program{}, err
	}
	found := program{args: []string{binary.Path}, dir: c.workingDir()}
	found.modelProxy = spec.modelProxyUpTo != "" && version.Compare(binary.Version, spec.modelProxyUpTo) <= 0
	if spec.TokenFileVariable != "" && spec.SecretFileMinVersion != "" {
		if !version.Valid(binary.Version) {
			return program{}, fault.Errorf("its install record has the version %q, so gaiad cannot tell how to hand it its token", binary.Version).
				Fix("run `gaiad hub install %s`", spec.id)
		}
		found.tokenInFile = version.Compare(binary.Version, spec.SecretFileMinVersion) >= 0
	}
	return found, nil
}

func (c catalog) commandProgram(spec spec, mode string) (program, error) {
	switch {
	case mode == devMode:
		return program{}, fault.Errorf("it has no dev mode").Fix("start it in user mode")
	case spec.dir != "" && !safefile.IsFolder(spec.dir):
		return program{}, fault.Errorf("its folder %s is missing", spec.dir).Fix("restore it, or correct %s", ownPath(c.paths, spec.id))
	}
	found := program{args: slices.Clone(spec.command), dir: cmp.Or(spec.dir, c.workingDir()), tokenInFile: true, modelProxy: spec.modelProxy}
	var err error
	if found.args[0] == thisProgram {
		found.args[0], err = proc.OwnProgram()
	}
	return found, err
}

// workingDir is the daemon's own, unless that has been deleted: Python cannot start in such a folder.
func (c catalog) workingDir() string {
	if _, err := os.Getwd(); err != nil {
		return cmp.Or(c.paths.User, c.paths.Host)
	}
	return ""
}

func (c catalog) devProgram(spec spec) (program, error) {
	if spec.DevSourceDir == "" {
		return program{}, fault.Errorf("dev mode needs its source").Fix("set GAIA_SOURCE_DIR to a GAIA checkout, then run `gaiad restart`")
	}
	source, _ := filepath.Abs(spec.DevSourceDir)
	if !safefile.IsFolder(source) {
		return program{}, fault.Errorf("its source folder %s is missing", source).Fix("correct GAIA_SOURCE_DIR, then run `gaiad restart`")
	}
	python, err := c.python()
	if err != nil {
		return program{}, err
	}
	gaia := gaiapkg.Read(filepath.Join(checkoutOf(source), "src", "gaia"))
	return program{
		modelProxy: spec.modelProxyUpTo != "" && len(gaia.Digests()) == 0, // a GAIA that embeds Lemonade finds it
		args:       []string{python, "-m", "uvicorn", spec.DevModule, "--app-dir", filepath.Join(source, spec.DevAppDir)},
		dir:        source, tokenInFile: spec.TokenFileVariable != "",
	}, nil
}

// checkoutOf is the repository of an agent's source folder, hub/agents/<id>/python. Any other folder stands for itself.
func checkoutOf(source string) string {
	agents := filepath.Dir(filepath.Dir(source))
	if hub := filepath.Dir(agents); strings.EqualFold(filepath.Base(agents), "agents") && strings.EqualFold(filepath.Base(hub), "hub") {
		return filepath.Dir(hub)
	}
	return source
}

func (c catalog) python() (string, error) {
	candidates := []string{filepath.Join(c.paths.Root, "venv", "bin", "python"), "python3"}
	if runtime.GOOS == "windows" {
		candidates = []string{filepath.Join(c.paths.Root, "venv", "Scripts", "python.exe"), "python3", "python"}
	}
	if chosen := os.Getenv("GAIA_PYTHON"); chosen != "" {
		candidates = []string{chosen}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fault.Errorf("no Python was found at %q", candidates).Fix("set GAIA_PYTHON to one that has GAIA, then run `gaiad restart`")
}

func (p program) argsFor(port int) []string {
	return slices.Concat(p.args, []string{"--host", loopback.Host, "--port", strconv.Itoa(port)})
}

// environment is the daemon's own and the spec's, with one spawn's secrets in place of the daemon's.
func (s *Supervisor) environment(spec spec, p *process) []string {
	inherited := secret.ChildEnv()
	if spec.id == installed.Flagship { // it is forwarded no tokens, and refreshes its own
		inherited = secret.ChildEnv(secret.OAuthClients)
	}
	env := secret.Without(append(outbound.SpareLoopback(inherited), spec.env...), spec.TokenVariable, spec.TokenFileVariable,
		"GAIA_MODEL_BROKER_TOKEN", "GAIA_MODEL_BROKER_TOKEN_FILE", "GAIA_HOST_KEYCHAIN_SECRET_FILE")
	env = append(env,
		"GAIA_MODEL_BROKER_URL="+s.DaemonURL,
		"GAIA_HOST_CUSTODY_URL="+s.DaemonURL,
		"GAIA_HOST_CUSTODY_SECRET="+p.custodySecret,
		"GAIA_DAEMON_SUPERVISED=1",
		"GAIA_DAEMON_PID="+strconv.Itoa(os.Getpid()),
	)
	if spec.ForwardedVariable != "" {
		env = append(env, spec.ForwardedVariable+"=1")
	}
	if spec.id == builtIn { // whose readiness route looks at the server itself, and so must not find us in its place
		env = append(env, "GAIAD_MODEL_URL="+s.DaemonURL+"/api/v1", "GAIAD_MODEL_KEY="+p.modelKey)
	} else if p.modelKey != "" {
		// The third keeps a gaiad or a later GAIA that the agent runs from taking the server for an external one.
		env = append(env, "LEMONADE_BASE_URL="+s.DaemonURL+"/api/v1", "LEMONADE_API_KEY="+p.modelKey, "GAIA_LEMONADE_EMBEDDED=1")
	}
	if p.secretFile == "" {
		return append(env, spec.TokenVariable+"="+p.token, "GAIA_MODEL_BROKER_TOKEN="+p.token)
	}
	return append(env, spec.TokenFileVariable+"="+p.secretFile, "GAIA_MODEL_BROKER_TOKEN_FILE="+p.secretFile)
}
