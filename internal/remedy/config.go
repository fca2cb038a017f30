package remedy

import (
	"cmp"
	"errors"

	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
)

// Problem converts to client.Problem, which this layer may not import.
type Problem struct{ Kind, Subject, Cause, Fix string }

// ForConfig lists what is wrong with config.json, gaiad.toml, policy.json and the choice of model server.
func ForConfig(paths home.Paths) (problems []Problem) {
	add := func(path string, err error) {
		if err != nil {
			problems = append(problems, ForFile(path, cmp.Or(errors.Unwrap(err), err)))
		}
	}
	_, err := settings.LoadConfig(paths.Config)
	add(paths.Config, err)
	if _, choiceErr := modelserver.Choose(paths); err == nil && choiceErr != nil {
		problems = append(problems, Problem{Kind: "config", Cause: choiceErr.Error()})
	}
	_, err = settings.Load(paths.Settings())
	add(paths.Settings(), err)
	_, err = settings.LoadPolicy(paths)
	add(settings.PolicyPath(paths), err)
	return problems
}

// ForFile is the problem of a settings file that cannot be used.
func ForFile(path string, cause error) Problem {
	return Problem{
		Kind: "config", Subject: path, Cause: cause.Error(),
		Fix: "correct the file, or go back to the defaults with `" + MoveAside(path) + "`",
	}
}
