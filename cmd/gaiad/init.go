package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"gaiad/internal/textfile"
	"gaiad/lemonade/setup"
)

// initFlags are the flags of `gaiad init`.
type initFlags struct {
	setup.Options
	yes, minimal, progressJSON, keyOnStdin, check, plan, json bool
}

func (a *app) initCommand() *cobra.Command {
	var f initFlags
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Set up Lemonade and a model",
		Long: "Install and start Lemonade, install a backend that suits the machine, download the profile's models and test each.\n" +
			"The profiles gaia and npu also install GAIA's flagship agent. Wherever that is installed, it is tested too.\n" +
			"Running it again resumes. --check exits 1 if there is work to do, and with --load exits 3 if a model does not work.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), a) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.Profile, "profile", "p", setup.DefaultProfile, "what to set up: "+strings.Join(setup.ProfileNames(), ", "))
	flags.BoolVar(&f.minimal, "minimal", false, "the same as --profile minimal")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask before downloading models")
	flags.BoolVar(&f.SkipModels, "skip-models", false, "download and test no model")
	flags.BoolVar(&f.SkipChatModel, "skip-chat-model", false, "leave out the chat model, when chat runs in the cloud")
	flags.BoolVar(&f.ForceModels, "force-models", false, "download the models again, even those that are there")
	flags.BoolVar(&f.Release.Force, "force-reinstall", false, "stop Lemonade and install it again")
	flags.BoolVar(&f.AcknowledgeNoFit, "acknowledge-no-fit", false, "download a default_model that is too large for the memory")
	flags.BoolVar(&f.AllowLowDisk, "allow-low-disk", false, "download even if the models seem not to fit")
	flags.BoolVar(&f.progressJSON, "progress-json", false, "print progress on stdout, with a line of JSON for each event")
	flags.StringVar(&f.ServerURL, "lemonade-url", "", "use the server at this `URL` from now on")
	flags.BoolVar(&f.keyOnStdin, "api-key-stdin", false, "read that server's key from stdin, and keep it in the credential store")
	flags.BoolVar(&f.OwnServer, "gaia-lemonade", false, "use GAIA's own Lemonade from now on")
	releaseFlags(cmd, &f.Release)
	flags.BoolVar(&f.plan, "plan", false, "only show what would be set up")
	flags.BoolVar(&f.check, "check", false, "only say whether there is work to do")
	flags.BoolVar(&f.Load, "load", false, "with --check, also test each model")
	flags.StringVar(&f.ChatModel, "chat-model", "", "with --check, the chat `MODEL` to check for")
	flags.BoolVar(&f.json, "json", false, "with --check or --plan, print JSON")
	for _, pair := range [][]string{
		{"profile", "minimal"}, {"lemonade-url", "gaia-lemonade"}, {"lemonade-url", "version"}, {"lemonade-url", "from"},
		{"check", "gaia-lemonade"}, {"check", "version"}, {"check", "from"},
		{"check", "plan"}, {"check", "force-models"}, {"check", "force-reinstall"},
		{"lemonade-url", "force-reinstall"}, {"skip-models", "force-models"},
	} {
		cmd.MarkFlagsMutuallyExclusive(pair...)
	}
	_ = cmd.RegisterFlagCompletionFunc("profile", cobra.FixedCompletions(setup.ProfileNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *initFlags) run(ctx context.Context, a *app) error {
	if f.minimal {
		f.Profile = "minimal"
	}
	switch err := f.Validate(); {
	case err != nil:
		return usageError("%w", err)
	case !f.check && (f.Load || f.ChatModel != ""):
		return usageError("--load and --chat-model go with --check")
	case f.json && !f.check && !f.plan:
		return usageError("--json goes with --check or --plan")
	case f.keyOnStdin && f.ServerURL == "":
		return usageError("--api-key-stdin goes with --lemonade-url")
	}
	if f.keyOnStdin {
		key, err := a.readServerKey(ctx)
		if err != nil {
			return err
		}
		f.ServerKey = key
	}
	console := &setupConsole{meter: a.newMeter(), events: f.progressJSON, ask: !f.yes && a.isInteractive()}
	defer console.endBar()
	if f.plan {
		return f.showPlan(ctx, a)
	}
	if f.check {
		found, err := setup.Check(ctx, a.paths, f.Options, a.setupDaemon, console)
		if err != nil {
			return err
		}
		return f.report(a, found)
	}
	if f.progressJSON {
		console.out = a.stdout // GAIA's apps read both kinds of line from there
	}
	if !f.progressJSON {
		f.Offer = func(ctx context.Context, download string) (bool, error) {
			return a.offerLink(ctx, download, console.ask)
		}
	}
	if err := setup.Run(ctx, a.paths, f.Options, a.setupDaemon, console); err != nil {
		if f.progressJSON {
			console.Say("❌ %v", err)
		}
		return err
	}
	switch {
	case f.SkipModels || f.Profile == "mcp":
		a.say("Done. No model was downloaded.")
	case f.SkipChatModel:
		a.say("Done. No chat model was downloaded.")
	default:
		a.say(`Ready. Try: gaiad ask "What can you do?"`)
	}
	return nil
}

// runDefaultInit does what `gaiad init --yes` does, with all of its output on stderr. It can do without the flagship.
func (a *app) runDefaultInit(ctx context.Context) error {
	console := &setupConsole{meter: a.newMeter()}
	defer console.endBar()
	err := setup.Run(ctx, a.paths, setup.Options{Profile: setup.DefaultProfile}, a.setupDaemon, console)
	if errors.Is(err, setup.ErrNoFlagship) {
		a.note("Note: %v", err)
		return nil
	}
	return err
}

func (f *initFlags) report(a *app, found setup.Readiness) (err error) {
	if f.json {
		err = a.printJSONLine(found) // on one line, which is how GAIA's apps find it
	} else {
		f.describe(a, found)
	}
	switch {
	case err != nil, found.Ready:
		return err
	case *found.Stage == setup.StageLoad:
		return exitError{code: exitOther}
	}
	return exitError{code: exitFailure}
}

func (f *initFlags) describe(a *app, found setup.Readiness) {
	for _, warning := range found.Warnings {
		a.note("Note: %s", warning)
	}
	if found.Ready {
		a.say("The %s profile is ready", f.Profile)
		return
	}
	a.say("The %s profile is not ready:\n  %s", f.Profile, strings.Join(found.Reasons, "\n  "))
	if *found.Stage == setup.StageSetup {
		a.note("Run `gaiad init --profile %s`.", f.Profile)
	}
}

func (a *app) readServerKey(ctx context.Context) (key string, err error) {
	const limit = 8192
	if a.isInteractive() {
		key, err = a.promptSecret(ctx, "The server's key:")
	} else {
		var raw []byte
		raw, err = io.ReadAll(io.LimitReader(a.stdin, 4*limit))
		key = strings.TrimSpace(string(textfile.Decode(raw)))
	}
	if err == nil && (key == "" || len(key) > limit || strings.ContainsFunc(key, unicode.IsControl)) {
		err = fmt.Errorf("the key must be one line of text, not empty and at most %d bytes", limit)
	}
	return key, err
}
