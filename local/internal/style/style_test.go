// Package style holds the project's source to the rules that golangci-lint has no check for.
package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/admitfn/admitfn/"

var positions = token.NewFileSet()

// source parses every Go file that is no test, by its path from the project's root.
func source(t *testing.T) map[string]*ast.File {
	t.Helper()
	root, files := os.DirFS("../../.."), map[string]*ast.File{}
	for _, top := range []string{"functions", "shared", "local"} {
		err := fs.WalkDir(root, top, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
				return err
			}
			text, err := fs.ReadFile(root, name)
			if err != nil {
				return err
			}
			files[name], err = parser.ParseFile(positions, name, text, 0)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func TestAnIfTestsWhatItAssigns(t *testing.T) {
	for _, file := range source(t) {
		for node := range ast.Preorder(file) {
			statement, isIf := node.(*ast.IfStmt)
			if isIf && statement.Init != nil && !testsItsAssignment(statement) {
				t.Errorf("%s: write the assignment on a line of its own", positions.Position(node.Pos()))
			}
		}
	}
}

func testsItsAssignment(statement *ast.IfStmt) bool {
	assignment, isAssignment := statement.Init.(*ast.AssignStmt)
	if !isAssignment {
		return false
	}
	tested := names(statement.Cond)
	return slices.ContainsFunc(assignment.Lhs, func(target ast.Expr) bool {
		assigned := names(target)
		return !slices.ContainsFunc(assigned, func(name string) bool { return !slices.Contains(tested, name) })
	})
}

func names(expression ast.Expr) []string {
	var found []string
	for node := range ast.Preorder(expression) {
		if name, isName := node.(*ast.Ident); isName {
			found = append(found, name.Name)
		}
	}
	return found
}

func TestAConditionHasAtMostThreeParts(t *testing.T) {
	for _, file := range source(t) {
		ast.Inspect(file, func(node ast.Node) bool {
			expression, isExpression := node.(ast.Expr)
			if isExpression && parts(expression) > 3 {
				t.Errorf("%s: give some of this condition a name", positions.Position(node.Pos()))
				return false
			}
			return true
		})
	}
}

func TestAConditionDoesNotRestOnPrecedence(t *testing.T) {
	joins := func(node ast.Node, operator token.Token) bool {
		binary, isBinary := node.(*ast.BinaryExpr)
		return isBinary && binary.Op == operator
	}
	for _, file := range source(t) {
		for node := range ast.Preorder(file) {
			if !joins(node, token.LOR) {
				continue
			}
			if either := node.(*ast.BinaryExpr); joins(either.X, token.LAND) || joins(either.Y, token.LAND) {
				t.Errorf("%s: give the part with && a name, or parentheses", positions.Position(node.Pos()))
			}
		}
	}
}

// parts counts what && and || join.
func parts(expression ast.Expr) int {
	switch e := ast.Unparen(expression).(type) {
	case *ast.UnaryExpr:
		return parts(e.X)
	case *ast.BinaryExpr:
		if e.Op == token.LAND || e.Op == token.LOR {
			return parts(e.X) + parts(e.Y)
		}
	}
	return 1
}

func TestNoTwoFoldersImportEachOther(t *testing.T) {
	importer := map[[2]string]string{}
	for name, file := range source(t) {
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if to, isOurs := strings.CutPrefix(imported, module); isOurs {
				importer[siblings(path.Dir(name), to)] = name
			}
		}
	}
	delete(importer, [2]string{})
	for pair, name := range importer {
		if other, found := importer[[2]string{pair[1], pair[0]}]; found {
			t.Errorf("%s imports from %s, and %s from %s", name, pair[1], other, pair[0])
		}
	}
}

// siblings gives the folders at which two paths part, or nothing if one lies within the other.
func siblings(from, to string) [2]string {
	a, b := strings.Split(from, "/"), strings.Split(to, "/")
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return [2]string{path.Join(a[:i+1]...), path.Join(b[:i+1]...)}
		}
	}
	return [2]string{}
}
