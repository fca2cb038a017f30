package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/contract"
	"gaiad/internal/modelserver"
	"gaiad/internal/remedy"
	"gaiad/internal/textfile"
	"gaiad/packaging/service"
)

const (
	maxStdin     = 4 << 20
	flagship     = "gaia"
	builtInAgent = "assistant"
)

type askOptions struct {
	agent, model string
	session      string
	timeout      time.Duration
}

func (a *app) askCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ask [QUESTION]",
		Short: "Ask an agent, starting whatever is needed",
		Long: "Ask an agent, starting whatever is needed. Text on stdin is added to the question.\n" +
			"The answer alone goes to stdout. Exit 3 if an action was held back, and 130 on Ctrl+C.",
		Example: "  gaiad ask \"What is a mutex?\"\n  git diff | gaiad ask \"Write a commit message\"",
	}
	var options askOptions
	cmd.Flags().StringVar(&options.agent, "agent", "", "the agent's `ID` (default gaia if it is installed, else assistant)")
	cmd.Flags().StringVar(&options.model, "model", "", "the `model` to use")
	cmd.Flags().StringVar(&options.session, "session", "", "keep the conversation under this `NAME`, and continue it")
	cmd.Flags().DurationVar(&options.timeout, "timeout", 15*time.Minute, "how long the answer may take; 0 for no limit")
	_ = cmd.RegisterFlagCompletionFunc("agent", a.completeAgent)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if options.timeout < 0 {
			return usageError("--timeout must not be negative")
		}
		if options.session == "" && cmd.Flags().Changed("session") {
			return usageError("--session needs a name")
		}
		question, err := a.readQuestion(cmd.Context(), args)
		if err != nil {
			return err
		}
		return a.ask(cmd.Context(), question, options)
	}
	return cmd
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
		return "", fmt.Errorf("stdin is over the limit of %d MiB; send less", maxStdin>>20)
	}
	return strings.ReplaceAll(string(textfile.Decode(raw)), "\r\n", "\n"), nil
}

func (a *app) ask(ctx context.Context, question string, options askOptions) error {
	daemon, err := a.connect(ctx)
	if err != nil {
		return err
	}
	if options.agent == "" {
		options.agent = defaultAgent(ctx, daemon)
	}
	if release, err := daemon.HoldLease(ctx, "gaiad ask"); err == nil {
		defer release()
	}
	// An agent of your own may need no model, so only the built-in one is refused without a server.
	noServer := a.readyModelServer(ctx, daemon, options.agent == builtInAgent || options.agent == flagship)
	if noServer != nil && options.agent == builtInAgent {
		return noServer
	}

	if options.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, options.timeout,
			fmt.Errorf("timed out: no complete answer within %s; allow more with --timeout", options.timeout))
		defer cancel()
	}
	err = a.converse(ctx, daemon, question, options)
	if _, explicit := errors.AsType[exitError](err); err == nil || explicit {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Kind != "" {
		return err // the agent never ran
	}
	return errors.Join(err, noServer)
}

func defaultAgent(ctx context.Context, daemon *client.Client) string {
	list, _ := daemon.Agents(ctx)
	if slices.ContainsFunc(list.Agents, func(agent client.Agent) bool {
		// GAIA's own daemon reports no condition, and has no assistant.
		return agent.ID == flagship && (agent.Installed || agent.State == "running" || agent.Condition == "")
	}) {
		return flagship
	}
	return builtInAgent
}

// readyModelServer starts GAIA's Lemonade if that is the server in use, and may offer to install it.
func (a *app) readyModelServer(ctx context.Context, daemon *client.Client, offerInit bool) error {
	target, err := daemon.LemonadeTarget(ctx)
	if err != nil {
		return err
	}
	if err := a.checkSameServer(target.BaseURL); err != nil || target.BaseURL != nil {
		return err
	}
	_, err = daemon.EnsureLemonade(ctx)
	refusal, ok := errors.AsType[*client.Error](err)
	if ok && refusal.Status == http.StatusConflict {
		if status, _ := daemon.LemonadeStatus(ctx); status.ExternalURL != "" {
			return nil // the machine's Lemonade serves a home that has none
		}
	}
	switch {
	case ok && refusal.Temporary:
		return nil // it is only busy, and the agent waits for it
	case ok && refusal.Status == http.StatusConflict && offerInit && a.personPresent() &&
		a.confirm(ctx, "There is no model server yet. Run `gaiad init` now? It downloads several gigabytes."):
		return a.runDefaultInit(ctx)
	}
	return err
}

// checkSameServer keeps a question from going to another server than the one that this shell names.
func (a *app) checkSameServer(daemons *string) error {
	ours, err := modelserver.Choose(a.paths)
	if err == nil && ours.Source == modelserver.SourceEnv && (daemons == nil || *daemons != ours.BaseURL) {
		installed, _ := service.Find(a.paths)
		return errors.New("the running daemon was started without this LEMONADE_BASE_URL; " + remedy.UseServer(ours.BaseURL, installed != nil))
	}
	return err
}

func (a *app) converse(ctx context.Context, daemon *client.Client, question string, options askOptions) error {
	agent, err := daemon.EnsureAgent(ctx, options.agent, client.EnsureRequest{})
	if err != nil {
		return err
	}
	speaks := func(since string) bool { return contract.Speaks(agent.ID, orDash(agent.APIVersion), since) }
	run := &askedRun{app: a, daemon: daemon, agent: agent.ID, id: uuid.NewString(), attended: a.personPresent()}
	run.takesDecisions = run.attended && speaks("2.14") && servesDecisions(ctx, agent)
	query := client.Query{Query: question, RunID: run.id, Model: options.model}
	if speaks("2.6") {
		query.CanAnswerQuestions = &run.attended
	}
	if run.takesDecisions {
		query.SessionID = "gaiad-" + run.id // an agent waits for a decision only within a session
	}
	if speaks("2.20") {
		query.Surface = "cli"
	}
	if speaks("2.24") {
		query.WorkingDirectory, _ = os.Getwd()
	}
	if options.session != "" {
		return run.followInSession(ctx, options.session, query)
	}
	return run.follow(ctx, query)
}
