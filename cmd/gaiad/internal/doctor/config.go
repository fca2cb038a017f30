package doctor

import (
	"context"

	"gaiad/client"
	"gaiad/client/problem"
	"gaiad/internal/settings"
	"gaiad/lemonade"
	"gaiad/scheduler"
	"gaiad/sidecars"
)

func (e *examination) checkConfig(context.Context) {
	for _, problem := range append(e.settingsProblems(), scheduler.Problems(e.paths)...) {
		e.problem(Finding{Problem: problem})
	}
	if _, err := lemonade.ContextSize(settings.Config{}); err != nil {
		e.problem(fromError(err))
	}
	var err error
	e.agents, err = sidecars.Inspect(e.paths)
	if err != nil {
		found := fromError(err)
		found.Subject, found.Fix = extraSpecs, "correct the file, or "+run(unsetCommand(extraSpecs))
		e.problem(found)
	}
	for _, faulty := range e.agents.DefinitionProblems {
		e.problem(Finding{Problem: faulty})
	}
	e.saw("the settings, the schedules and your own agents' files can be read")
}

const extraSpecs = "GAIA_DAEMON_EXTRA_SPECS"

// settingsProblems adds to the daemon's check the keys of config.json that only commands read.
func (e *examination) settingsProblems() (problems []client.Problem) {
	problems = problem.InSettings(e.paths)
	_, daemonErr := settings.LoadConfig(e.paths.Config)
	if _, err := settings.LoadChoices(e.paths.Config); err != nil && daemonErr == nil {
		problems = append(problems, problem.InFile(e.paths.Config, err))
	}
	return problems
}
