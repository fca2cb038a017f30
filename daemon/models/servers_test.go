package models

import (
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestServersOfTheFirstFormatStillOpen(t *testing.T) {
	saved, err := loadServers(home.Paths{Host: "testdata/format-1"})
	testkit.Check(t, err)
	testkit.Equal(t, "the server", saved.Servers[0], addedServer{"desk", "http://192.168.1.20:8080/v1", client.ServerLlamaCpp, true, 4})
	testkit.Equal(t, "its key's name", saved.Servers[0].keyName(), "gaiad-server:desk@http://192.168.1.20:8080/v1")
}

func TestAnAliasOutlivesAllButItsLastModel(t *testing.T) {
	prefs := Prefs{Default: "best", Aliases: map[string]string{}, Fallbacks: map[string][]string{}}
	prefs.setAlias("best", []string{"a", "b", "c"})
	for _, step := range []struct{ gone, left, portDefault string }{{"a", "b c", "best"}, {"c", "b", "best"}, {"b", "best", ""}} {
		prefs.drop(func(model string) bool { return model == step.gone })
		testkit.Equal(t, "the models without "+step.gone, strings.Join(prefs.Expand("best"), " "), step.left)
		testkit.Equal(t, "the default", prefs.Default, step.portDefault)
	}
}
