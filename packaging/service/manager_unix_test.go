//go:build unix

package service

import (
	"encoding/xml"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

const awkward = `/Zoë's "50%" $HOME \ <&>`

var awkwardRecord = record{Name: "gaiad", Host: awkward, Program: awkward + "/gaiad", Environment: map[string]string{"GAIA_HOME": awkward}}

func TestUnitQuotesEachPlaceItsOwnWay(t *testing.T) {
	testkit.Contains(t, newSystemd(awkwardRecord).definition(),
		`ExecStart=/bin/sh -c 'exec "$$0" "$$@"' "/Zoë's \"50%%\" $$HOME \\ <&>/gaiad" serve -m gaia.daemon`+"\n",
		`Environment="GAIA_HOME=/Zoë's \"50%%\" $HOME \\ <&>"`+"\n",
		`StandardOutput=append:/Zoë's "50%%" $HOME \ <&>/daemon.log`+"\n",
		"UnsetEnvironment=GAIA_DAEMON_HOME GAIA_CONFIG_DIR GAIA_CONFIG_FILE\n")
	testkit.Equal(t, "an ordinary path", execLine([]string{"/my bin/gaiad", "serve"}), `"/my bin/gaiad" serve`)
}

func TestAgentIsAPropertyListThatKeepsText(t *testing.T) {
	definition := newLaunchd(awkwardRecord).definition()
	var agent struct {
		Arguments []string `xml:"dict>array>string"`
		Settings  []string `xml:"dict>dict>string"`
	}
	testkit.Check(t, xml.Unmarshal([]byte(definition), &agent))
	testkit.Equal(t, "command", strings.Join(agent.Arguments, "|"), awkward+"/gaiad|serve|-m|gaia.daemon")
	testkit.Equal(t, "settings", strings.Join(agent.Settings, "|"), awkward)
	testkit.Contains(t, definition, "<key>SuccessfulExit</key><false/>", "<key>AbandonProcessGroup</key><true/>", "<integer>60</integer>")
}

func FuzzProperties(f *testing.F) {
	f.Add("MainPID=7\n\tpid = 8\n\"gaiad\" => disabled\n")
	f.Fuzz(func(t *testing.T, output string) {
		testkit.Equal(t, "the first value", properties("pid = 1\n" + output)["pid"], "1")
	})
}
