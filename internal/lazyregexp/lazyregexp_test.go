package lazyregexp

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"testing"

	"gaiad/internal/testkit"
)

// A wrong pattern would otherwise show only as a panic at its first use.
func TestEveryPatternCompiles(t *testing.T) {
	files, found := token.NewFileSet(), 0
	testkit.Check(t, filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		for node := range ast.Preorder(file) {
			if call, ok := node.(*ast.CallExpr); ok && types.ExprString(call.Fun) == "lazyregexp.New" {
				pattern, err := types.Eval(files, nil, token.NoPos, types.ExprString(call.Args[0]))
				testkit.Check(t, err)
				_, err = regexp.Compile(constant.StringVal(pattern.Value))
				testkit.Check(t, err)
				found++
			}
		}
		return err
	}))
	testkit.Equal(t, "patterns were found", found > 0, true)
}
