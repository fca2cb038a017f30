package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"gaiad/engineering"
	"gaiad/internal/fault"
	"gaiad/internal/textfile"
)

// engineeringApp is the app with the flags that open an engineering store.
type engineeringApp struct {
	*app
	developerMode bool
	root          string
}

func (a *app) engineeringFlags(cmd *cobra.Command) *engineeringApp {
	e := &engineeringApp{app: a}
	cmd.PersistentFlags().BoolVar(&e.developerMode, "developer-mode", false, "turn engineering mode on; nothing works without it")
	cmd.PersistentFlags().StringVar(&e.root, "root", "",
		"the folder of jobs and pairings (default $GAIA_ENGINEERING_HOME, else ~/.gaia/engineering)")
	return e
}

// fromStore opens the store for a verb.
func fromStore[T any](e *engineeringApp, verb func(context.Context, *engineering.Store, []string) (T, error)) source[T] {
	return func(ctx context.Context, args []string) (none T, err error) {
		store, err := e.open()
		if err != nil {
			return none, err
		}
		return verb(ctx, store, args)
	}
}

func (e *engineeringApp) open() (*engineering.Store, error) {
	return engineering.Open(engineering.Options{DeveloperMode: e.developerMode, Root: e.root, Paths: e.paths, Program: e.program})
}

// jsonVerb is one of GAIA's verbs, which have at most one argument and always print JSON.
func jsonVerb[Result any](
	e *engineeringApp, use, short string, call func(*engineering.Store, context.Context, string) (Result, error),
) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		store, err := e.open()
		if err != nil {
			return err
		}
		result, err := call(store, cmd.Context(), cmp.Or(args...))
		if err != nil {
			return err
		}
		return e.printJSON(result)
	}
	cmd.Flags().Bool("json", true, "print JSON, as this verb always does")
	_ = cmd.Flags().MarkHidden("json")
	return cmd
}

func (a *app) engineeringCommand() *cobra.Command {
	cmd := parent("engineering", "Hand a problem with GAIA to your Claude Code or Codex")
	cmd.Example = "  gaiad engineering --developer-mode setup\n  gaiad engineering --developer-mode connect claude\n" +
		`  gaiad engineering --developer-mode share claude --summary "Answers are cut short" --context-file log.txt`
	e := a.engineeringFlags(cmd)
	cmd.AddCommand(
		e.setupCommand(), e.connectCommand(), e.shareCommand(), e.appendCommand(),
		jsonVerb(e, "open ID", "Print the prompt and the folder for the coding app, and open it on macOS", (*engineering.Store).OpenApp),
		jsonVerb(e, "approve-code ID", "Read the diagnosis, and let the coding app have a worktree",
			func(store *engineering.Store, ctx context.Context, id string) (engineering.Fields, error) {
				return store.ApproveCode(ctx, id, e.consent)
			}),
		jsonVerb(e, "status ID", "Show a job, without its evidence",
			func(store *engineering.Store, _ context.Context, id string) (engineering.Fields, error) {
				return store.Status(id)
			}),
		jsonVerb(e, "revoke ID", "End the coding app's access to a job", (*engineering.Store).Revoke),
		e.listCommand(), e.previewCommand(), e.cleanCommand(),
	)
	return cmd
}

func (e *engineeringApp) setupCommand() *cobra.Command {
	cmd := jsonVerb(e, "setup", "Clone or fetch GAIA's repository, and look for the coding apps",
		func(store *engineering.Store, ctx context.Context, _ string) (engineering.Setup, error) {
			e.note("Fetching GAIA's repository...")
			return store.Setup(ctx)
		})
	cmd.Args = cobra.NoArgs
	return cmd
}

func (e *engineeringApp) connectCommand() *cobra.Command {
	return jsonVerb(e, "connect claude|codex", "Pair a coding app, and show how to add the MCP server to it",
		func(store *engineering.Store, ctx context.Context, backend string) (engineering.Connection, error) {
			connection, err := store.Connect(ctx, engineering.Backend(backend))
			if err == nil {
				e.note("To add the server to the app, run:\n\n  %s\n", connection.AddCommand)
			}
			return connection, err
		})
}

func (e *engineeringApp) shareCommand() *cobra.Command {
	var summary, file string
	cmd := jsonVerb(e, "share claude|codex --summary TEXT --context-file FILE", "Approve a snapshot of a problem, and make it a job",
		func(store *engineering.Store, ctx context.Context, backend string) (engineering.Fields, error) {
			text, err := readContext(file)
			if err != nil {
				return nil, err
			}
			return store.Share(ctx, engineering.Backend(backend), summary, text, e.consent)
		})
	cmd.Flags().StringVar(&summary, "summary", "", "the problem, in at most 2,000 characters")
	_ = cmd.MarkFlagRequired("summary")
	contextFlag(cmd, &file)
	return cmd
}

func (e *engineeringApp) appendCommand() *cobra.Command {
	var file string
	cmd := jsonVerb(e, "append ID --context-file FILE", "Approve more evidence for a job",
		func(store *engineering.Store, ctx context.Context, id string) (engineering.Fields, error) {
			text, err := readContext(file)
			if err != nil {
				return nil, err
			}
			return store.Append(ctx, id, text, e.consent)
		})
	contextFlag(cmd, &file)
	return cmd
}

func contextFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "context-file", "", "a text file of at most 128 KiB, such as part of a log or a conversation")
	_ = cmd.MarkFlagRequired("context-file")
}

func readContext(file string) (string, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return "", fmt.Errorf("cannot read the context file: %w", err)
	}
	return string(text), nil
}

// consent takes no answer from a pipe, which the coding app's own shell could fill.
func (e *engineeringApp) consent(ctx context.Context, text, word string) error {
	if !e.isInteractive() {
		return fault.Errorf("a person must read the text and type %s", word).
			Fix("run this command in a terminal, without redirecting stdin or stderr")
	}
	e.note("%s", text)
	answer, _ := e.promptLine(ctx, "Type "+word+" to go on:")
	if answer != word {
		return fmt.Errorf("you did not type %s, so nothing has changed", word)
	}
	return nil
}
