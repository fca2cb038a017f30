package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/cmd/gaiad/internal/conversation"
	"gaiad/internal/contract"
	"gaiad/internal/fault"
	"gaiad/internal/textfile"
)

const (
	maxStdin = 4 << 20

	allowUsage = "let the agent use this `TOOL` without a confirmation; may be repeated"
)

// conversationFlags are those that ask and chat share.
type conversationFlags struct {
	conversation.Options
	stats bool
}

func (a *app) addConversationFlags(cmd *cobra.Command, flags *conversationFlags) {
	flags.Name = "gaiad " + cmd.Name()
	cmd.Flags().StringVar(&flags.Agent, "agent", "", "the agent's `ID` (default gaia if it is installed, else assistant)")
	cmd.Flags().StringVarP(&flags.Model, "model", "m", "", "the `MODEL` to use")
	cmd.Flags().StringVar(&flags.System, "system", "", "a system `PROMPT`, for the agent assistant")
	cmd.Flags().StringVar(&flags.Session, "session", "", "keep the conversation under this `NAME`, and continue it")
	cmd.Flags().StringSliceVar(&flags.Allow, "allow", nil, allowUsage)
	cmd.Flags().BoolVar(&flags.stats, "stats", false, "show an answer's tokens and times on stderr")
	_ = cmd.RegisterFlagCompletionFunc("agent", a.completeAgent)
	_ = cmd.RegisterFlagCompletionFunc("model", a.completeModel)
}

func (f conversationFlags) check(cmd *cobra.Command) error {
	if f.Session == "" && cmd.Flags().Changed("session") {
		return usageError("--session needs a name")
	}
	if err := contract.CheckTools(f.Allow); err != nil {
		return usageError("--allow: %v", err)
	}
	return nil
}

type askFlags struct {
	conversationFlags
	images      []string
	stream      bool
	asJSON      *bool
	timeout     time.Duration
	coversSetup bool // the limit is the user's own, so it also holds for a first download
}

func (a *app) askCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ask [QUESTION]",
		Short: "Ask an agent, starting whatever is needed",
		Long: "Ask an agent, starting whatever is needed. Text on stdin is added to the question.\n" +
			"The answer alone goes to stdout. Exit 3 if an action was held back, and 130 on Ctrl+C.",
		Example: "  gaiad ask \"What is a mutex?\"\n  git diff | gaiad ask \"Write a commit message\"",
	}
	flags := askFlags{asJSON: jsonFlag(cmd)}
	a.addConversationFlags(cmd, &flags.conversationFlags)
	cmd.Flags().StringArrayVar(&flags.images, "image", nil, "an image `FILE` to ask about, for the agent assistant; may be repeated")
	cmd.Flags().BoolVar(&flags.stream, "stream", false, "write to a pipe at once, even what may turn out to be reasoning")
	cmd.Flags().DurationVar(&flags.timeout, "timeout", 15*time.Minute, "how long the command may take; 0 for no limit")
	readStyle := styleFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if flags.timeout < 0 {
			return usageError("--timeout must not be negative")
		}
		if err := flags.check(cmd); err != nil {
			return err
		}
		flags.coversSetup = cmd.Flags().Changed("timeout")
		flags.Images, err = conversation.ReadImages(flags.images)
		if err != nil {
			return err
		}
		flags.Style, err = readStyle()
		if err != nil {
			return err
		}
		return a.ask(cmd.Context(), args, flags)
	}
	return cmd
}

// styleFlags leaves to the model whatever the command line does not name.
func styleFlags(cmd *cobra.Command) (read func() (client.Style, error)) {
	flags := cmd.Flags()
	format := flags.String("format", "", "answer in JSON: json, or the `FILE` of a schema; for the agent assistant")
	think := flags.Bool("think", false, "have the model reason first, or with --think=false not; for the agent assistant")
	temperature := flags.Float64("temperature", 0, "how freely words are chosen, a `NUMBER` from 0 to 2; for the agent assistant")
	return func() (style client.Style, err error) {
		if inRange := *temperature >= 0 && *temperature <= 2; !inRange {
			return style, usageError("--temperature must be from 0 to 2")
		}
		if flags.Changed("temperature") {
			style.Temperature = temperature
		}
		if flags.Changed("think") {
			style.Think = think
		}
		if flags.Changed("format") {
			style.Format, err = conversation.ReadFormat(*format)
		}
		return style, err
	}
}

func (a *app) ask(ctx context.Context, args []string, flags askFlags) error {
	limited, cancel := flags.withTimeout(ctx)
	defer cancel()
	question, err := a.readQuestion(limited, slices.Clone(args))
	if err != nil {
		return err
	}
	if flags.coversSetup {
		ctx = limited
	}
	user := a.newConsoleUser()
	user.silent, flags.OnlyAnswer = *flags.asJSON, !flags.stream && !isTerminal(a.stdout)
	talk, err := a.openConversation(ctx, user, flags.Options)
	if err != nil {
		return orCause(ctx, err)
	}
	defer talk.Close()
	if flags.Model == "" && len(args) > 0 && !strings.ContainsAny(args[0], " \n") && talk.IsModel(ctx, args[0]) {
		return usageError("%s is a model: to ask it, run `gaiad ask -m %[1]s QUESTION`; to ask about it, put the question in one pair of quotes",
			args[0])
	}

	ctx, cancelAnswer := flags.withTimeout(ctx)
	defer cancelAnswer()
	answer, err := talk.Ask(ctx, question)
	err = orCause(ctx, err)
	if flags.stats && answer.Text != "" {
		a.note("%s", statsOf(answer))
	}
	if *flags.asJSON {
		err = errors.Join(err, a.printAnswer(answer, err))
	}
	if errors.Is(err, client.ErrHeldBack) {
		return exitError{exitOther, err}
	}
	return err
}

func (f askFlags) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if f.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, f.timeout, fault.Errorf("timed out: no complete answer within %s", f.timeout).
		Fix("allow more with --timeout"))
}

// orCause replaces a failure with the reason that ctx ended, if it has.
func orCause(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (a *app) openConversation(
	ctx context.Context, user conversation.User, options conversation.Options,
) (*conversation.Conversation, error) {
	daemon, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return conversation.Open(ctx, a.paths, daemon, user, options)
}

func (a *app) printAnswer(answer conversation.Answer, failure error) error {
	printed := struct {
		conversation.Answer
		Error string `json:"error,omitempty"`
	}{Answer: answer}
	if failure != nil {
		printed.Error = failure.Error()
	}
	return a.printJSON(printed)
}

// statsOf leaves out what the agent did not report.
func statsOf(answer conversation.Answer) string {
	parts := []string{strings.TrimSuffix(answer.Agent+", "+answer.Model, ", ")}
	add := func(format string, figure float64) {
		if figure > 0 {
			parts = append(parts, fmt.Sprintf(format, figure))
		}
	}
	usage := answer.Usage
	add("%.0f prompt tokens", float64(usage.PromptTokens))
	add("%.0f of them reused", float64(usage.ReusedTokens))
	add("%.0f answer tokens", float64(usage.Tokens))
	add("%.1f tokens/s", usage.TokensPerSecond)
	add("first token after %.2f s", usage.FirstTokenSeconds)
	add("%.2f s in all", usage.ElapsedSeconds)
	return strings.Join(parts, ", ")
}

func (a *app) readQuestion(ctx context.Context, args []string) (string, error) {
	question := strings.Join(slices.DeleteFunc(args, func(arg string) bool { return arg == "-" }), " ")
	if !isTerminal(a.stdin) {
		piped, err := interruptibly(ctx, a.readStdin)
		if err != nil {
			return "", err
		}
		question += "\n\n" + piped
	}
	question = strings.TrimSpace(question)
	if question == "" {
		return "", usageError("there is no question; give one as an argument or on stdin")
	}
	return question, nil
}

func (a *app) readStdin() (string, error) {
	defer time.AfterFunc(3*time.Second, func() { a.note("Waiting for the end of stdin...") }).Stop()
	raw, _ := io.ReadAll(io.LimitReader(a.stdin, maxStdin+1)) // a closed stdin is an empty one
	if len(raw) > maxStdin {
		return "", fault.Errorf("stdin is over the limit of %d MiB", maxStdin>>20).Fix("send less")
	}
	return strings.ReplaceAll(string(textfile.Decode(raw)), "\r\n", "\n"), nil
}
