package doctor

import (
	"cmp"
	"context"
	"errors"

	"gaiad/client"
	"gaiad/internal/remedy"
	"gaiad/internal/settings"
	"gaiad/lemonade"
	"gaiad/scheduler"
	"gaiad/sidecars"
)

func (e *exam) checkConfig(context.Context) {
	for _, problem := range append(e.settingsProblems(), scheduler.Problems(e.paths)...) {
		e.problem(fromProblem(problem))
	}
	if _, err := lemonade.ContextSize(settings.Config{}); err != nil {
		e.problem(fromError(err))
	}
	var err error
	if e.agents, err = sidecars.Inspect(e.paths); err != nil {
		found := fromError(err)
		found.Subject, found.Fix = extraSpecs, "correct the file, or "+run(unsetCommand(extraSpecs))
		e.problem(found)
	}
	for _, text := range e.agents.Definitions {
		e.problem(fromText(text))
	}
	e.saw("the settings, the schedules and your own agents' files can be read")
}

const extraSpecs = "GAIA_DAEMON_EXTRA_SPECS"

// settingsProblems adds to the daemon's check the keys of config.json that only commands read.
func (e *exam) settingsProblems() (problems []client.Problem) {
	for _, problem := range remedy.ForConfig(e.paths) {
		problems = append(problems, client.Problem(problem))
	}
	_, daemonErr := settings.LoadConfig(e.paths.Config)
	if _, err := settings.LoadChoices(e.paths.Config); err != nil && daemonErr == nil {
		problems = append(problems, client.Problem(remedy.ForFile(e.paths.Config, cmp.Or(errors.Unwrap(err), err))))
	}
	return problems
}
