package hub

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/envvar"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/proctree"
	"gaiad/internal/secret"
)

const (
	outputKept    = 2000
	uvLockDefault = 300 // seconds
)

// wheelUnpacker installs with uv, else with the uv or the pip of GAIA's Python.
func (j *job) wheelUnpacker() (unpacker, error) {
	limits, err := readWheelLimits()
	if err != nil {
		return nil, err
	}
	py, noPython := j.python()
	var tool []string
	switch uv, noUV := exec.LookPath("uv"); {
	case noUV == nil && noPython != nil:
		tool = []string{uv, "pip", "install"}
	case noUV == nil:
		tool = []string{uv, "pip", "install", "--python", py.path}
	case py.HasUV:
		tool = []string{py.path, "-m", "uv", "pip", "install", "--python", py.path}
	case py.HasPip:
		tool = []string{py.path, "-m", "pip", "install", "--no-input", "--disable-pip-version-check"}
	default:
		return nil, fault.Errorf("it is a Python package, and neither uv nor a Python with pip was found").
			Fix("put uv on PATH or set GAIA_PYTHON to GAIA's Python, then run `gaiad restart`")
	}
	return func(file, dir string) error {
		target := filepath.Join(dir, packagesName)
		if err := os.MkdirAll(target, 0o700); err != nil {
			return err
		}
		return j.runTool(slices.Concat(tool, []string{"--target", target, file}), target, limits)
	}, nil
}

func (j *job) runTool(args []string, target string, limits wheelLimits) error {
	output := &toolOutput{onWrite: func(text []byte) {
		j.enter(installing)
		if bytes.Contains(text, []byte("Waiting to acquire")) {
			j.enter(awaitingUV)
		}
	}}
	env := append(secret.Without(secret.ForeignEnv(), "UV_LOCK_TIMEOUT"), "UV_LOCK_TIMEOUT="+strconv.Itoa(limits.uvLock))
	tool, err := proctree.Start(proctree.Command{Args: args, Env: env, Dir: j.work, Output: output})
	if err != nil {
		return err
	}
	err = limits.watch(j.life, tool.Exited(), func() activity { return activity{cpuOf(tool.Leader), sizeOfTree(target), output.size()} })
	err = errors.Join(err, tool.End())
	if err == nil && !succeeded(tool) {
		err = fmt.Errorf("failed (%s)", tool.ExitReason())
	}
	if err != nil {
		return fmt.Errorf("%s %w; its last output:\n%s", filepath.Base(args[0]), err, output)
	}
	return nil
}

func succeeded(tool *proctree.Tree) bool { return tool.ExitReason() == "exit status 0" }

// wheelLimits end an install that has hung, and allow one that is only slow.
type wheelLimits struct {
	idle, total time.Duration
	uvLock      int // seconds
}

func readWheelLimits() (wheelLimits, error) {
	idle, idleErr := envvar.Seconds("GAIA_HUB_PIP_TIMEOUT", 900)
	total, totalErr := envvar.Seconds("GAIA_HUB_PIP_MAX_SECONDS", 7200)
	// uv's wait for its cache looks idle, so uv must give up first, and say why.
	uvLock := min(uvLockDefault, idle/2)
	if own, err := envvar.Seconds("UV_LOCK_TIMEOUT", uvLock); err == nil {
		uvLock = min(uvLock, own)
	}
	return wheelLimits{clock.Duration(idle), clock.Duration(total), max(1, int(uvLock))}, errors.Join(idleErr, totalErr)
}

// activity changes whenever a process tree computes, writes files or prints.
type activity struct {
	cpu            time.Duration
	files, printed int64
}

// watch returns nil once the tool has exited, or else why it must be stopped.
func (l wheelLimits) watch(ctx context.Context, exited <-chan struct{}, measure func() activity) error {
	const looks = 10 // in one idle window; counted, so that a suspend is not taken for a hang
	ticks, overdue := time.Tick(max(l.idle/looks, time.Millisecond)), time.After(l.total)
	for last, still := (activity{}), 0; still < looks; {
		select {
		case <-exited:
			return nil
		case <-ctx.Done():
			return fmt.Errorf("was stopped, as %w", context.Cause(ctx))
		case <-overdue:
			return fmt.Errorf("was stopped after %s, the limit that GAIA_HUB_PIP_MAX_SECONDS sets", plain.Duration(l.total))
		case <-ticks:
			if now := measure(); now != last {
				last, still = now, 0
			} else {
				still++
			}
		}
	}
	return fmt.Errorf("was stopped after doing nothing for %s, the limit that GAIA_HUB_PIP_TIMEOUT sets", plain.Duration(l.idle))
}

func cpuOf(leader proc.Process) (total time.Duration) {
	table, _ := proc.Scan()
	for _, member := range append(table.Descendants(leader), leader) {
		used, _ := member.CPUTime()
		total += used
	}
	return total
}

func sizeOfTree(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, _ error) error {
		if info != nil {
			total += 1 + info.Size()
		}
		return nil
	})
	return total
}

// toolOutput keeps the end of what a tool prints.
type toolOutput struct {
	onWrite func(text []byte)

	mu    sync.Mutex
	tail  []byte
	total int64
}

func (o *toolOutput) Write(text []byte) (int, error) {
	o.onWrite(text)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.total, o.tail = o.total+int64(len(text)), append(o.tail, text...)
	o.tail = o.tail[max(0, len(o.tail)-outputKept):]
	return len(text), nil
}

func (o *toolOutput) size() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.total
}

func (o *toolOutput) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.TrimSpace(plain.Text(strings.ToValidUTF8(string(o.tail), "")))
}
