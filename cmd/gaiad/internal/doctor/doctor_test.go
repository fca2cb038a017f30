package doctor

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

// emptyHome is a home that has never been used, and from which no server can be reached.
func emptyHome(t *testing.T) home.Paths {
	t.Helper()
	user := home.Real(t.TempDir())
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); regexp.MustCompile(`(?i)^(GAIA|LEMONADE|XDG)_|_PROXY$`).MatchString(name) {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"HOME": user, "USERPROFILE": user, "PATH": "", "PYTHON_KEYRING_BACKEND": "null", "GAIA_SYSTEM_LEMONADE_URL": "http://127.0.0.1:1",
	} {
		t.Setenv(name, value)
	}
	paths, err := home.ResolveFrom(os.Getenv)
	testkit.Check(t, err)
	return paths
}

func failedChecks(report Report) (names []string) {
	for _, found := range report.Problems {
		names = append(names, found.Check)
	}
	return names
}

func TestAnEmptyHomeHasOneProblemAndIsLeftEmpty(t *testing.T) {
	paths := emptyHome(t)
	report := Examine(t.Context(), paths, Options{})
	testkit.Equal(t, "the failed checks", fmt.Sprint(failedChecks(report)), "[lemonade]")
	testkit.Contains(t, report.Problems[0].Fix, "gaiad init")
	testkit.Equal(t, "the home exists", testkit.Exists(paths.Root), false)
}

func TestABrokenConfigIsReportedOnceAndNotWhatFollowsFromIt(t *testing.T) {
	paths := emptyHome(t)
	testkit.WriteFile(t, paths.Config, `{"lemonade_mode":`)
	report := Examine(t.Context(), paths, Options{})
	testkit.Equal(t, "the failed checks", fmt.Sprint(failedChecks(report)), "[config]")
	testkit.Contains(t, report.Problems[0].Cause, paths.Config)
}

func TestAnUnusableHomeSkipsEveryOtherCheck(t *testing.T) {
	paths := emptyHome(t)
	testkit.WriteFile(t, paths.Root, "a file, where a folder belongs")
	report := Examine(t.Context(), paths, Options{})
	testkit.Equal(t, "the failed checks", fmt.Sprint(failedChecks(report)), "[home]")
	for _, check := range report.Checks[1:] {
		testkit.Equal(t, check.Name, check.State, stateSkipped)
	}
}

func TestAProblemThatRepeatsAnEarlierCauseIsLeftOut(t *testing.T) {
	e := examination{current: Check{Name: "disk"}}
	e.problem(finding("", "no space left", ""))
	e.current = Check{Name: "custody", State: stateOK}
	e.problem(finding("", "cannot open the store: no space left", "restore it"))
	testkit.Equal(t, "the failed checks", fmt.Sprint(failedChecks(e.Report)), "[disk]")
	testkit.Contains(t, e.Problems[0].Fix, "gaiad logs")
}
