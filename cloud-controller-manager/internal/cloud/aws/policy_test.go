package aws

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	manifests "github.com/fairlead-ccm/fairlead/manifests/aws"
)

// indirectActions are those that AWS asks for in the course of another, and that the doctor cannot try.
var indirectActions = sets.New("iam:CreateServiceLinkedRole", "acm:AddTagsToCertificate")

// actionsIn finds a source file's actions by their input types, which every call needs.
func actionsIn(t *testing.T, name string) []string {
	file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
	require.NoError(t, err)
	services := map[string]string{}
	for _, spec := range file.Imports {
		imported, err := strconv.Unquote(spec.Path.Value)
		require.NoError(t, err)
		if dir, service := path.Split(imported); dir == "github.com/aws/aws-sdk-go-v2/service/" {
			local := service
			if spec.Name != nil {
				local = spec.Name.Name
			}
			services[local] = strings.TrimSuffix(service, "v2")
		}
	}

	var actions []string
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			pkg, isName := selector.X.(*ast.Ident)
			if action, isInput := strings.CutSuffix(selector.Sel.Name, "Input"); isName && isInput && services[pkg.Name] != "" {
				actions = append(actions, services[pkg.Name]+":"+action)
			}
		}
	}
	return actions
}

func TestPolicyAllowsExactlyWhatTheCodeCalls(t *testing.T) {
	files, err := filepath.Glob("*/*.go")
	require.NoError(t, err)
	top, err := filepath.Glob("*.go")
	require.NoError(t, err)
	files = append(files, top...)
	needed := indirectActions.Clone()
	for _, name := range files {
		if !strings.HasSuffix(name, "_test.go") {
			needed.Insert(actionsIn(t, name)...)
		}
	}
	needed.Delete("sts:GetCallerIdentity") // It needs no permission.
	allowed := sets.New(manifests.AllowedActions()...)
	assert.Empty(t, sets.List(needed.Difference(allowed)), "add these to manifests/aws/iam-policy.json")
	assert.Empty(t, sets.List(allowed.Difference(needed)), "nothing calls these: take them out of manifests/aws/iam-policy.json")
}
