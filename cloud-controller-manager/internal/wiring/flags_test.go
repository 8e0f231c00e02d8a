package wiring

import (
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

func TestControllersDecideTheScope(t *testing.T) {
	classes := []string{"example.com/edge"}
	for _, test := range []struct {
		controllers []string
		want        converge.Scope
	}{
		{[]string{"*"}, converge.Scope{Classless: true, Classes: classes}},
		{[]string{"service-class-controller"}, converge.Scope{Classes: classes}},
		{[]string{"*", "-service"}, converge.Scope{Classes: classes}},
		{[]string{"*", "-service-class-controller"}, converge.Scope{Classless: true}},
		{[]string{"service"}, converge.Scope{Classless: true}},
		{[]string{"cloud-node-controller"}, converge.Scope{}},
	} {
		assert.Equal(t, test.want, scopeOf(test.controllers, classes), test.controllers)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	var scope ScopeFlags
	flags := pflag.NewFlagSet("fairlead", pflag.ContinueOnError)
	scope.Register(flags)
	require.NoError(t, flags.Parse([]string{"--adoption-namespace-selector=a b"}))
	_, err := scope.Options([]string{"*"})
	require.ErrorContains(t, err, `--adoption-namespace-selector is "a b"`)

	require.NoError(t, CheckControllers([]string{"*", "-service", "cloud-node-controller", ClassController}))
	require.ErrorContains(t, CheckControllers([]string{"*", "-servise"}), `"servise"`)
}
