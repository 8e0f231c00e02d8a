package admission

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/cel/environment"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

// oldest has what Kubernetes 1.30 takes in a new policy: the libraries of the release before it.
func oldest(t testing.TB, variables ...string) *cel.Env {
	t.Helper()
	var options []cel.EnvOption
	for _, name := range variables {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	env, err := environment.MustBaseEnvSet(version.MajorMinor(1, 29)).NewExpressionsEnv().Extend(options...)
	require.NoError(t, err)
	return env
}

func TestPoliciesCompileOnTheOldestKubernetes(t *testing.T) {
	env := oldest(t, "object", "oldObject", "variables", wasServed)
	_, issues := env.Compile("isIP('::1')")
	require.Error(t, issues.Err(), "the environment has later libraries")

	for _, cloud := range Clouds {
		for _, rules := range []string{cloud.Refusals(), cloud.Warnings()} {
			var policy admissionv1.ValidatingAdmissionPolicySpec
			require.NoError(t, yaml.UnmarshalStrict([]byte(rules), &policy))
			var expressions []string
			for _, variable := range policy.Variables {
				expressions = append(expressions, variable.Expression)
			}
			for _, validation := range policy.Validations {
				expressions = append(expressions, validation.Expression, validation.MessageExpression)
			}
			for _, expression := range expressions {
				_, issues := env.Compile(expression)
				require.NoError(t, issues.Err())
			}
		}
	}
}

func agreement[T any](t testing.TB, format annotations.Format[T]) func(t testing.TB, text string) (good bool) {
	registry, env := &annotations.Registry{}, oldest(t, "text")
	annotations.Declare(registry, "example.com/key", format, annotations.None, "")
	ast, issues := env.Compile(has(registry.Declarations()[0].Syntax, "text"))
	require.NoError(t, issues.Err())
	program, err := env.Program(ast)
	require.NoError(t, err)
	return func(t testing.TB, text string) bool {
		got, _, err := program.Eval(map[string]any{"text": text})
		require.NoError(t, err, "%q", text)
		_, err = format.Parse(text)
		require.Equal(t, err == nil, got.Value(), "%q", text)
		return err == nil
	}
}

// An address has too many forms for the tests that ask an API server.
func TestAddressesAreThoseOfTheParser(t *testing.T) {
	address, addressRange := agreement(t, annotations.Address), agreement(t, annotations.CIDR)
	random := rand.New(rand.NewPCG(1, 0))
	oneOf := func(usual, odd string) string {
		if random.IntN(12) == 0 {
			usual = odd
		}
		choices := strings.Split(usual, " ")
		return choices[random.IntN(len(choices))]
	}
	joined := func(count int, separator, usual, odd string) string {
		parts := make([]string, count)
		for i := range parts {
			parts[i] = oneOf(usual, odd)
		}
		return strings.Join(parts, separator)
	}
	groups := func(most int) string {
		return joined(random.IntN(most+1), ":", "0 1a FFFF 0000", "00000 g  1.2.3.4 1%a")
	}
	var addresses, ranges int
	for range 10_000 {
		four := joined(len(oneOf("....", "... .....")), ".", "0 9 10 199 249 255", "00 01 256 1000  a")
		text := []string{four, groups(9), groups(7) + ":" + four, groups(8) + "::" + groups(4), groups(6) + "::" + groups(2) + ":" + four, groups(6) + "::" + four}[random.IntN(6)]
		if address(t, text) {
			addresses++
		}
		if addressRange(t, text+oneOf("/0 /8 /32 /33 /128", " / /129 /08 /+8 /8/8")) {
			ranges++
		}
	}
	assert.Greater(t, min(addresses, ranges), 1000)
}

func FuzzSyntax(f *testing.F) {
	for _, seed := range []string{"::", "::ffff:1.2.3.4", "1.2.3.4.", "1:2:3:4:5:6:7::/64", "+080", "\u212aiosk.example", "a = b,"} {
		f.Add(seed)
	}
	checks := []func(testing.TB, string) bool{
		agreement(f, annotations.Address), agreement(f, annotations.CIDR), agreement(f, annotations.Port),
		agreement(f, annotations.Bool), agreement(f, annotations.Hostname), agreement(f, annotations.Map),
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, check := range checks {
			check(t, strings.ToValidUTF8(text, "?"))
		}
	})
}
