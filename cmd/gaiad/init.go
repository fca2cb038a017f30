package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"gaiad/internal/home"
	"gaiad/internal/textfile"
	"gaiad/lemonade/setup"
)

// initFlags are the flags of `gaiad init`.
type initFlags struct {
	setup.Options
	yes, minimal, progressJSON, keyOnStdin, check, json bool
}

func initCommand() *cobra.Command {
	var f initFlags
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Set up Lemonade and a model",
		Long: "Install and start Lemonade, install a backend that suits the machine, download the profile's models and test each.\n" +
			"The profiles gaia and npu also install GAIA's flagship agent. Wherever that is installed, it is tested too.\n" +
			"Running it again resumes. --check exits 1 if there is work to do, and with --load exits 3 if a model does not work.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.Profile, "profile", "p", setup.DefaultProfile, "what to set up: "+strings.Join(setup.Profiles(), ", "))
	flags.BoolVar(&f.minimal, "minimal", false, "the same as --profile minimal")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask before downloading models")
	flags.BoolVar(&f.SkipModels, "skip-models", false, "download and test no model")
	flags.BoolVar(&f.AllowLowDisk, "allow-low-disk", false, "download even if the models seem not to fit")
	flags.BoolVar(&f.progressJSON, "progress-json", false, "print progress on stdout, with a line of JSON for each event")
	flags.StringVar(&f.ServerURL, "lemonade-url", "", "use the server at this `URL` from now on")
	flags.BoolVar(&f.keyOnStdin, "api-key-stdin", false, "read that server's key from stdin, and keep it in the credential store")
	flags.BoolVar(&f.OwnServer, "gaia-lemonade", false, "use GAIA's own Lemonade from now on")
	releaseFlags(cmd, &f.Release)
	flags.BoolVar(&f.check, "check", false, "only say whether there is work to do")
	flags.BoolVar(&f.Load, "load", false, "with --check, also test each model")
	flags.StringVar(&f.ChatModel, "chat-model", "", "with --check, the chat `MODEL` to check for")
	flags.BoolVar(&f.json, "json", false, "with --check, print JSON")
	for _, pair := range [][]string{
		{"profile", "minimal"}, {"lemonade-url", "gaia-lemonade"}, {"lemonade-url", "version"}, {"lemonade-url", "from"},
		{"check", "gaia-lemonade"}, {"check", "version"}, {"check", "from"},
	} {
		cmd.MarkFlagsMutuallyExclusive(pair...)
	}
	_ = cmd.RegisterFlagCompletionFunc("profile", cobra.FixedCompletions(setup.Profiles(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *initFlags) run(ctx context.Context) error {
	if f.minimal {
		f.Profile = "minimal"
	}
	switch err := f.Validate(); {
	case err != nil:
		return usageError("%w", err)
	case !f.check && (f.json || f.Load || f.ChatModel != ""):
		return usageError("--json, --load and --chat-model go with --check")
	case f.keyOnStdin && f.ServerURL == "":
		return usageError("--api-key-stdin goes with --lemonade-url")
	}
	paths, err := home.Resolve()
	if err == nil && f.keyOnStdin {
		f.ServerKey, err = readServerKey(ctx)
	}
	if err != nil {
		return err
	}
	console := &setupConsole{meter: newMeter(), events: f.progressJSON, ask: !f.yes && personPresent()}
	defer console.endBar()
	f.Flagship, f.VerifyFlagship = hubFlagship{paths, console.meter}, verifyFlagship
	if f.check {
		return f.report(setup.Check(ctx, paths, f.Options, connect, console))
	}
	if f.progressJSON {
		console.out = os.Stdout // GAIA's apps read both kinds of line from there
	}
	if err := setup.Run(ctx, paths, f.Options, connect, console); err != nil {
		if f.progressJSON {
			console.Say("❌ %v", err)
		}
		return err
	}
	if f.SkipModels || f.Profile == "mcp" {
		say("Done. No model was downloaded.")
	} else {
		say(`Ready. Try: gaiad ask "What can you do?"`)
	}
	return nil
}

// runDefaultInit does what `gaiad init --yes` does, with all of its output on stderr. It can do without the flagship.
func runDefaultInit(ctx context.Context) error {
	paths, err := home.Resolve()
	if err != nil {
		return err
	}
	console := &setupConsole{meter: newMeter()}
	defer console.endBar()
	err = setup.Run(ctx, paths, setup.Options{Profile: setup.DefaultProfile, Flagship: hubFlagship{paths, console.meter}, VerifyFlagship: verifyFlagship}, connect, console)
	if errors.Is(err, setup.ErrNoFlagship) {
		note("Note: %v", err)
		return nil
	}
	return err
}

func (f *initFlags) report(found setup.Readiness, err error) error {
	if err != nil {
		return err
	}
	if f.json {
		err = json.NewEncoder(os.Stdout).Encode(found) // on one line, which is how GAIA's apps find it
	} else {
		f.describe(found)
	}
	switch {
	case err != nil, found.Ready:
		return err
	case *found.Stage == setup.StageLoad:
		return exitError{code: exitOther}
	}
	return exitError{code: exitFailure}
}

func (f *initFlags) describe(found setup.Readiness) {
	for _, warning := range found.Warnings {
		note("Note: %s", warning)
	}
	if found.Ready {
		say("The %s profile is ready", f.Profile)
		return
	}
	say("The %s profile is not ready:\n  %s", f.Profile, strings.Join(found.Reasons, "\n  "))
	if *found.Stage == setup.StageSetup {
		note("Run `gaiad init --profile %s`.", f.Profile)
	}
}

func readServerKey(ctx context.Context) (key string, err error) {
	const limit = 8192
	if personPresent() {
		key, err = promptSecret(ctx, "The server's key:")
	} else {
		var raw []byte
		raw, err = io.ReadAll(io.LimitReader(os.Stdin, 4*limit))
		key = strings.TrimSpace(string(textfile.Decode(raw)))
	}
	if err == nil && (key == "" || len(key) > limit || strings.ContainsFunc(key, unicode.IsControl)) {
		err = fmt.Errorf("the key must be one line of text, not empty and at most %d bytes", limit)
	}
	return key, err
}

// setupConsole is the terminal, as package setup sees it.
type setupConsole struct {
	*meter
	events bool // print them
	ask    bool // before a download; otherwise running the command was the consent
}

func (c *setupConsole) Event(name string, fields any) {
	if !c.events {
		return
	}
	c.clearLine()
	object, _ := json.Marshal(fields) // a struct of plain values
	fmt.Printf("{\"event\":%q,%s\n", name, object[1:])
}

func (c *setupConsole) Confirm(ctx context.Context, question string) bool {
	return !c.ask || confirm(ctx, question)
}
