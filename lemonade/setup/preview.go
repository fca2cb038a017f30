package setup

import (
	"context"

	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/internal/setupplan"
	"gaiad/lemonade"
)

// Preview says what Run would do, as far as that can be told without a server if none answers. It downloads and
// saves nothing. It starts a Lemonade that is installed and stopped, unless connect is nil.
func Preview(ctx context.Context, paths home.Paths, options Options, connect Connect) (setupplan.Preview, error) {
	r, err := newRun(paths, options, connect, nil)
	if err != nil {
		return setupplan.Preview{}, err
	}
	defer r.close()
	r.survey.Choices, err = settings.LoadChoices(paths.Config)
	if err != nil {
		return setupplan.Preview{}, err
	}
	if err := r.pickServer(ctx); err != nil {
		return setupplan.Preview{}, err
	}
	installed := len(lemonade.Installed(paths)) > 0
	server, err := modelserver.Own(paths)
	current, _ := modelserver.Choose(paths) // the daemon starts its own only while that is the one in use
	if r.external != nil || (connect != nil && installed && !current.External()) {
		server, err = r.server(ctx)
	}
	if err == nil {
		err = r.takeSurvey(ctx, server)
	}
	if err != nil && (!setupplan.IsDown(err) || r.survey.Reachable) {
		return setupplan.Preview{}, err
	}
	return setupplan.Preview{
		Survey: r.survey, Request: r.request(), Plan: r.survey.Plan(r.request()),
		Home: paths.Root, GAIAVersion: gaiapkg.Find(paths).Version, AgentInstalled: options.Flagship.Installed(),
		ServerVersion: lemonade.Standalone(paths).Status(ctx).Embedded.WantedVersion, ServerInstalled: installed,
	}, nil
}
