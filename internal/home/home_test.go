package home

import (
	"path/filepath"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

func TestEachVariableMovesOnlyWhatItShould(t *testing.T) {
	user := Real(t.TempDir())
	for variables, want := range map[string]string{ // host, Lemonade, config and agents, below the user's folder
		"":                                      ".gaia/host .gaia/lemonade .gaia/config.json .gaia/agents",
		"GAIA_HOME=  ":                          ".gaia/host .gaia/lemonade .gaia/config.json .gaia/agents",
		"GAIA_HOME= ~/${X}$UNSET ,X=h":          "h$UNSET/host h$UNSET/lemonade h$UNSET/config.json h$UNSET/agents",
		"GAIA_CONFIG_DIR=~/c":                   ".gaia/host .gaia/lemonade c/config.json c/agents",
		"GAIA_CONFIG_DIR=~/c,GAIA_HOME=~/h":     "h/host h/lemonade c/config.json h/agents",
		"GAIA_DAEMON_HOME=@/$X,X=not-expanded":  "$X .gaia/lemonade .gaia/config.json .gaia/agents",
		"GAIA_CONFIG_FILE=@/f,GAIA_CONFIG_DIR=": ".gaia/host .gaia/lemonade f .gaia/agents",
	} {
		env := map[string]string{"HOME": user}
		for pair := range strings.SplitSeq(variables, ",") {
			name, value, _ := strings.Cut(pair, "=")
			env[name] = strings.ReplaceAll(value, "@", user)
		}
		paths, err := ResolveFrom(func(name string) string { return env[name] })
		testkit.Check(t, err)
		got := strings.Join([]string{paths.Host, paths.Lemonade, paths.Config, paths.Agents()}, " ")
		testkit.Equal(t, variables, filepath.ToSlash(strings.ReplaceAll(got, user+string(filepath.Separator), "")), want)
		testkit.Equal(t, variables+" is the default", paths.IsDefault(), strings.HasPrefix(want, ".gaia/host"))
	}
	_, err := ResolveFrom(func(string) string { return "" })
	testkit.ErrorContains(t, err, "GAIA_HOME")
}
