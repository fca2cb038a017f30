package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

func pages(t *testing.T) []string {
	found, err := filepath.Glob("*.md")
	testkit.Check(t, err)
	return append(found, "../README.md")
}

func matches(pattern, text string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

func anchors(page string) (found []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range matches(`(?m)^#+ ([^\r\n]+)`, page) {
		found = append(found, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return found
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, link := range matches(`\]\(([^):]+)\)`, testkit.ReadFile(t, page)) {
			name, anchor, _ := strings.Cut(link, "#")
			target := page
			if name != "" {
				target = filepath.Join(filepath.Dir(page), name)
			}
			if text, err := os.ReadFile(target); err != nil || (anchor != "" && !slices.Contains(anchors(string(text)), anchor)) {
				t.Errorf("%s links to %s, which is not there", page, link)
			}
		}
	}
}

func TestTheTestsThatPagesNameExist(t *testing.T) {
	var tests []string
	testkit.Check(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			tests = append(tests, matches(`(?m)^func (Test\w+)`, testkit.ReadFile(t, path))...)
		}
		return err
	}))
	for _, page := range pages(t) {
		for _, name := range matches("`(Test\\w+)`", testkit.ReadFile(t, page)) {
			if !slices.Contains(tests, name) {
				t.Errorf("%s names %s, which does not exist", page, name)
			}
		}
	}
}
