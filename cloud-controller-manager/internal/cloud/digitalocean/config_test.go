package digitalocean

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
)

type variables map[string]string

func (v variables) get(name string) string {
	if name == "DO_ACCESS_TOKEN" && v["DO_ACCESS_TOKEN_FILE"] == "" {
		return cmp.Or(v[name], "secret")
	}
	return v[name]
}

func TestConfigForgivesSpacesAndCase(t *testing.T) {
	c, err := readConfig(variables{
		"DO_ACCESS_TOKEN": "Secret\n", "REGION": " NYC3", "DEFAULT_LB_TYPE": "regional\n", "DO_API_RATE_LIMIT_QPS": " 0.5",
		"PUBLIC_ACCESS_FIREWALL_NAME": "public ", "PUBLIC_ACCESS_FIREWALL_TAGS": "a, k8s:B,",
	}.get)
	require.NoError(t, err)
	assert.Equal(t, "Secret", c.token.current())
	c.token, c.getenv = nil, nil
	assert.Equal(t, config{region: "nyc3", defaults: loadbalancer.Defaults{Type: loadbalancer.Regional}, callsPerSecond: 0.5, firewallName: "public", firewallTags: []string{"a", "k8s:B"}}, c)
}

func TestConfigNamesBadValues(t *testing.T) {
	for name, values := range map[string][]string{
		"DO_OVERRIDE_URL":             {"127.0.0.1:8080", "ftp://127.0.0.1", "http://"},
		"DO_METADATA_URL":             {"/metadata"},
		"DO_API_RATE_LIMIT_QPS":       {"0", "-1", "NaN", "Inf", "1,5"},
		"DO_CLUSTER_ID":               {"a/b", strings.Repeat("a", 251)},
		"PUBLIC_ACCESS_FIREWALL_TAGS": {",", "a b"},
	} {
		for _, value := range values {
			_, err := readConfig(variables{name: value}.get)
			assert.ErrorContains(t, err, name+` is "`+value)
		}
	}
}

func TestTokenFileFormats(t *testing.T) {
	for content, problem := range map[string]string{
		"secret": "", "secret\n": "", "\ufeff secret\r\n\r\n": "",
		" \n":                 "empty",
		"secret\nsecond":      "token alone",
		"Bearer secret":       "token alone",
		`"secret"`:            "without quotes",
		"\xff\xfes\x00e\x00c": "UTF-8",
	} {
		file := filepath.Join(t.TempDir(), "token")
		require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
		c, err := readConfig(variables{"DO_ACCESS_TOKEN_FILE": file}.get)
		if problem == "" {
			require.NoError(t, err)
			assert.Equal(t, "secret", c.token.current())
		} else {
			require.ErrorContains(t, err, problem)
			assert.NotContains(t, err.Error(), "secret")
		}
	}
}

func TestTokenOutlastsABadFileAndHidesItsPredecessors(t *testing.T) {
	secret := &token{file: filepath.Join(t.TempDir(), "token"), value: "first"}
	for _, step := range [][2]string{{"", "first"}, {"sec", "sec"}, {"second\n", "second"}, {"two words", "second"}} {
		require.NoError(t, os.WriteFile(secret.file, []byte(step[0]), 0o600))
		assert.Equal(t, step[1], secret.current())
	}
	assert.Equal(t, "[token], then [token]", secret.redact("first, then second"))
}

func FuzzParseToken(f *testing.F) {
	f.Add("\ufeffdop_v1_0123\r\n")
	f.Add("a\nb")
	f.Fuzz(func(t *testing.T, text string) {
		if value, err := parseToken(text); err == nil {
			assert.Regexp(t, `^[!-~]+$`, value, "it must fit in a header")
			assert.Contains(t, text, value)
		}
	})
}
