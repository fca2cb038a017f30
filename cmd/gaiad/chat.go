package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"gaiad/cmd/gaiad/internal/conversation"
	"gaiad/cmd/gaiad/internal/lineedit"
	"gaiad/internal/plain"
)

const chatHelp = `  /model [MODEL]    Show the model, or change it
  /system [PROMPT]  Show the system prompt, or set it; "" removes it
  /clear            Start afresh
  /bye              Leave, as Ctrl+D does
  """               Begin or end a message of several lines
Ctrl+C stops an answer.`

// chatVerb does not match a message that begins with a path.
var chatVerb = regexp.MustCompile(`(?s)^/([a-z?]+)(?:\s+(.*))?$`)

// chat is the loop of `gaiad chat`.
type chat struct {
	*consoleUser
	editor *lineedit.Editor
	talk   *conversation.Conversation
	stats  bool

	stopAnswer context.CancelFunc // for Ctrl+C at one of the agent's prompts, where the terminal sends no signal
}

func (a *app) chatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "chat", Short: "Hold a conversation with an agent", Args: noModelArgument,
		Long: "Hold a conversation with an agent, starting whatever is needed. Leaving frees the model's memory.\n\n" + chatHelp,
	}
	var flags conversationFlags
	a.addConversationFlags(cmd, &flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := flags.check(cmd); err != nil {
			return err
		}
		if !a.isInteractive() {
			return usageError("chat needs a terminal; in a script, use `gaiad ask --session NAME`")
		}
		flags.IsApp = true
		return a.chat(cmd.Context(), flags)
	}
	return cmd
}

// noModelArgument is for those who are used to `ollama run MODEL`.
func noModelArgument(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageError("chat takes no argument: to choose a model, run `gaiad chat -m %.80s`", args[0])
	}
	return nil
}

func (a *app) chat(ctx context.Context, flags conversationFlags) (err error) {
	enableEscapes(a.stderr)
	c := &chat{consoleUser: a.newConsoleUser(), editor: lineedit.New(a.stdin, a.stderr), stats: flags.stats, stopAnswer: func() {}}
	c.read = c.readReply
	c.talk, err = a.openConversation(ctx, c, flags.Options)
	if err != nil {
		return err
	}
	defer c.talk.Close()

	// From here on, Ctrl+C ends only a turn.
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	c.greet()
	for more := true; more; {
		more, err = c.turn(ctx)
		if ctx.Err() != nil {
			return exitError{code: exitInterrupted}
		}
	}
	if err != nil {
		return exitError{exitFailure, err}
	}
	return nil
}

func (c *chat) greet() {
	options, earlier := c.talk.Options(), c.talk.History()
	c.note("Chatting with %s. /help lists the commands, and /bye leaves.", options.Agent)
	if len(earlier) > 0 {
		c.note("The session %s continues after %d messages.", options.Session, len(earlier))
	}
	for _, message := range earlier {
		if message.Role == "user" && plain.Line(message.Content) == message.Content {
			c.editor.Remember(message.Content)
		}
	}
}

// turn reads one message and acts on it. Only a failure of the terminal is returned.
func (c *chat) turn(ctx context.Context) (more bool, err error) {
	message, err := c.inRawMode(ctx, func() (string, error) { return c.editor.Message(">>> ", "... ") })
	switch {
	case errors.Is(err, io.EOF):
		c.note("")
		return false, nil
	case errors.Is(err, lineedit.ErrInterrupted):
		c.note("Not sent: %v. Ctrl+D or /bye leaves.", err)
		return true, nil
	case err != nil:
		return false, err
	}
	ctx, c.stopAnswer = signal.NotifyContext(ctx, os.Interrupt)
	defer c.stopAnswer()
	switch verb := chatVerb.FindStringSubmatch(strings.TrimSpace(message)); {
	case verb != nil && (verb[1] == "bye" || verb[1] == "exit"):
		return false, nil
	case verb != nil:
		err = c.runCommand(ctx, verb[1], verb[2])
	case strings.TrimSpace(message) != "":
		err = c.answer(ctx, message)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		c.note("Stopped.")
	case err != nil:
		c.note("gaiad: %v", err)
	}
	return true, nil
}

func (c *chat) answer(ctx context.Context, question string) error {
	answer, err := c.talk.Ask(ctx, question)
	if c.stats && answer.Text != "" {
		c.note("%s", statsOf(answer))
	}
	if err == nil {
		fmt.Fprintln(c.stdout)
	}
	return err
}

func (c *chat) runCommand(ctx context.Context, verb, argument string) (err error) {
	switch verb {
	case "model":
		if argument != "" {
			err = c.talk.SetModel(ctx, argument)
		}
		c.note("Model: %s", cmp.Or(c.talk.Options().Model, "the agent's own choice"))
	case "system":
		if argument != "" {
			err = c.talk.SetSystem(strings.TrimPrefix(argument, `""`))
		}
		c.note("System prompt: %s", cmp.Or(c.talk.Options().System, "none"))
	case "clear":
		c.talk.Clear()
		c.note("The conversation starts afresh.")
		if name := c.talk.Options().Session; name != "" {
			c.note("The session %s keeps its earlier turns.", name)
		}
	case "help", "?":
		c.note("%s", chatHelp)
	default:
		err = fmt.Errorf("there is no command /%s; /help lists them", verb)
	}
	return err
}

func (c *chat) readReply(ctx context.Context, prompt string, secret bool) (string, error) {
	read := c.editor.Line
	if secret {
		read = c.editor.Secret
	}
	reply, err := c.inRawMode(ctx, func() (string, error) { return read(plain.Line(prompt) + " ") })
	if errors.Is(err, lineedit.ErrInterrupted) {
		c.stopAnswer()
	}
	return strings.TrimSpace(reply), err
}

// inRawMode leaves the terminal as it was between reads, so that Ctrl+C is a signal while an answer arrives.
func (c *chat) inRawMode(ctx context.Context, read func() (string, error)) (string, error) {
	keyboard := int(c.stdin.(*os.File).Fd())
	state, err := term.MakeRaw(keyboard)
	if err != nil {
		return "", fmt.Errorf("cannot read from the terminal: %w", err)
	}
	defer func() { _ = term.Restore(keyboard, state) }()
	width, height, _ := term.GetSize(int(c.stderr.(*os.File).Fd()))
	c.editor.Resize(width, height)
	return interruptibly(ctx, read)
}
