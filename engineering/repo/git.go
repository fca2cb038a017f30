package repo

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/proctree"
	"gaiad/internal/secret"
)

// gitLimit bounds each call of git, and the wait for the repository's lock.
const gitLimit = 120 * time.Second

func withGitLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, gitLimit, fmt.Errorf("it did not finish in %s", plain.Duration(gitLimit)))
}

// git is the user's own git, aimed at one repository or worktree by its leading options.
type git []string

func findGit() (string, error) {
	program, err := exec.LookPath("git")
	if err != nil {
		return "", fault.Errorf("git was not found").Fix("install it, or add its folder to PATH")
	}
	return program, nil
}

// gitEnv keeps git from prompting, and from using the repository of a hook or an editor that started us.
func gitEnv() []string {
	env := secret.Without(secret.ForeignEnv(), "GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE",
		"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_CONFIG")
	return append(env, "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never")
}

// output runs a quick command, and returns what it printed.
func (g git) output(ctx context.Context, args ...string) (string, error) {
	program, err := findGit()
	if err != nil {
		return "", err
	}
	ctx, cancel := withGitLimit(ctx)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, slices.Concat([]string(g), args)...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = gitEnv(), &stdout, &stderr, time.Second
	proc.HideWindow(cmd)
	if err := cmd.Run(); err != nil {
		return "", gitError(ctx, args[0], err.Error(), stderr.String())
	}
	return strings.TrimSpace(stdout.String()), nil
}

// run is for a long command. Git and its helpers end with us, so none goes on writing once our lock is free.
func (g git) run(ctx context.Context, args ...string) error {
	program, err := findGit()
	if err != nil {
		return err
	}
	ctx, cancel := withGitLimit(ctx)
	defer cancel()
	var printed bytes.Buffer
	tree, err := proctree.Start(proctree.Command{Args: slices.Concat([]string{program}, g, args), Env: gitEnv(), Output: &printed})
	if err != nil {
		return err
	}
	select {
	case <-tree.Exited():
	case <-ctx.Done():
	}
	if err := tree.End(); err != nil {
		return err
	}
	if reason := tree.ExitReason(); reason != "exit status 0" {
		return gitError(ctx, args[0], reason, printed.String())
	}
	return nil
}

func gitError(ctx context.Context, verb, reason, printed string) error {
	if ctx.Err() != nil {
		return fmt.Errorf("git %s: %w", verb, context.Cause(ctx))
	}
	printed = strings.TrimSpace(printed)
	if printed != "" {
		var masker secret.Masker
		masker.AddEnviron(gitEnv())
		reason = plain.Cut(plain.Line(masker.Redact(printed)), 1000)
	}
	return fmt.Errorf("git %s: %s", verb, reason)
}
