package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/fault"
)

func (a *app) scheduleAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add",
		Short: "Add a schedule, and print when it will run",
		Example: `  gaiad schedule add --name tea --cron "30 15 * * 1-5" --prompt "Suggest a tea." --sink file:~/tea.txt
  gaiad schedule add --name stretch --at +45m --prompt "Suggest a stretch." --sink notification`,
		Args: cobra.NoArgs,
	}
	var request client.ScheduleRequest
	var timeout time.Duration
	flags := cmd.Flags()
	flags.StringVar(&request.Name, "name", "", "what to call it")
	flags.StringVar(&request.Cron, "cron", "", "minute, hour, day, month and weekday (0 and 7 are Sunday), or a shorthand such as @daily")
	flags.StringVar(&request.At, "at", "", "run once, at a time such as 2027-03-01T09:00 or after a delay such as +1d12h")
	flags.StringVar(&request.Prompt, "prompt", "", "what to ask")
	flags.StringVar(&request.Agent, "agent", "", "ask this agent, and not the model alone")
	flags.StringVar(&request.Model, "model", "", "use this model, and not the usual choice")
	_ = cmd.RegisterFlagCompletionFunc("model", a.completeModel)
	flags.StringSliceVar(&request.Allow, "allow", nil, allowUsage)
	flags.BoolVar(&request.NoInterrupt, "no-interrupt", false, "do not let other work interrupt a run")
	flags.DurationVar(&timeout, "timeout", 0, "how long a run may take, up to 2h (default 30m)")
	flags.StringVar(&request.Sink, "sink", "stdout", "where the answer goes: stdout (its history), file:PATH, notification or telegram")
	to := flags.String("to", "", "the Telegram chat id")
	title := flags.String("title", "", "the notification's title")
	tokenOnStdin := flags.Bool("token-stdin", false, "read the Telegram bot token from stdin, and store it with the schedule")
	flags.StringVar(&request.Skill, "skill", "", "refused, as GAIA refuses it")
	_ = flags.MarkHidden("skill")
	_ = cmd.MarkFlagRequired("name")
	_ = cmd.RegisterFlagCompletionFunc("agent", a.completeAgent)
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		ctx, token := cmd.Context(), ""
		if *tokenOnStdin {
			token, err = a.readBotToken(ctx)
			if err != nil {
				return err
			}
		}
		request.Sink, request.TimeoutSeconds, request.SinkArgs = anchorFileSink(request.Sink), timeout.Seconds(), map[string]string{}
		for name, value := range map[string]string{"to": *to, "title": *title, "token": token} {
			if value != "" {
				request.SinkArgs[name] = value
			}
		}
		daemon, err := a.connect(ctx)
		if err != nil {
			return err
		}
		if err := checkAllow(ctx, daemon, request); err != nil {
			return err
		}
		added, err := daemon.AddSchedule(ctx, request)
		if err != nil {
			return err
		}
		if *asJSON {
			return a.printJSON(added)
		}
		a.say("Added schedule %q (%s). It runs:", added.Name, scheduleWhen(added))
		for _, next := range added.NextRuns {
			a.say("  %s", localMinute(next))
		}
		a.printScheduleNotes(added)
		a.noteOtherZone(added)
		if status, err := daemon.Status(ctx); err == nil && status.Clock.Waiting != "" {
			a.note("gaiad: %s", status.Clock.Waiting)
		}
		return nil
	}
	return cmd
}

// checkAllow starts the agent, since nothing else tells whether --allow would have any effect.
func checkAllow(ctx context.Context, daemon *client.Client, request client.ScheduleRequest) error {
	if len(request.Allow) == 0 || request.Agent == "" {
		return nil
	}
	agent, err := daemon.EnsureAgent(ctx, request.Agent, client.EnsureRequest{})
	if err == nil && !agent.TakesDecisions(ctx) {
		err = fmt.Errorf("--allow cannot work: %w", client.NoDecisions(agent.ID))
	}
	return err
}

// anchorFileSink makes a relative path absolute, as the daemon does not know our working folder.
func anchorFileSink(sink string) string {
	path, isFile := strings.CutPrefix(sink, "file:")
	if !isFile || path == "" || path[0] == '~' || os.IsPathSeparator(path[len(path)-1]) {
		return sink
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return "file:" + absolute
	}
	return sink
}

func (a *app) readBotToken(ctx context.Context) (token string, err error) {
	if isTerminal(a.stdin) {
		token, err = a.promptSecret(ctx, "Telegram bot token:")
	} else {
		token, err = interruptibly(ctx, func() (string, error) {
			raw, err := io.ReadAll(io.LimitReader(a.keyboard, 4096))
			return strings.Trim(string(raw), "\ufeff \t\r\n"), err
		})
	}
	if err == nil && token == "" {
		err = fault.Errorf("stdin held no token").Fix("pipe it in, or leave out --token-stdin")
	}
	return token, err
}
