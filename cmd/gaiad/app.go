package main

import (
	"bufio"
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/cmd/gaiad/internal/lifecycle"
	"gaiad/internal/home"
)

// app is all that a command knows of its process. Commands parse their arguments, call a package, and print.
type app struct {
	paths    home.Paths
	pathsErr error  // why there is no home; every command that needs one fails with it
	program  string // this binary

	stdin          io.Reader
	stdout, stderr io.Writer
	keyboard       *bufio.Reader // stdin, for prompts
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, keyboard: bufio.NewReader(stdin)}
	a.paths, a.pathsErr = home.Resolve()
	a.program, _ = os.Executable() // without it, a start fails and says so
	return a
}

func (a *app) lifecycle() lifecycle.Home {
	return lifecycle.Home{Paths: a.paths, Program: a.program, Note: a.note}
}

// connect returns a client of the home's daemon, which it starts if need be.
func (a *app) connect(ctx context.Context) (*client.Client, error) {
	return a.lifecycle().Connect(ctx)
}

// withDaemon gives a command's work a client, starting the daemon if need be.
func (a *app) withDaemon(cmd *cobra.Command, work func(ctx context.Context, daemon *client.Client, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		daemon, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		return work(cmd.Context(), daemon, args)
	}
	return cmd
}
