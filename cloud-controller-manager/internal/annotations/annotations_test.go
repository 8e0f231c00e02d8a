package annotations

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	registry = &Registry{Title: "Test", Prefixes: []string{"example.com/lb-"}}
	keyPorts = Declare(registry, "ports", List(Port), None, "Ports.")
	keyMode  = Declare(registry, "mode", OneOf("Fast", "Safe"), Is("Safe"), "Mode.")
	keyLoose = Declare(registry, "loose", Bool.Lenient(), Is("true"), "Loose.")
	keyTags  = DeclareFamily(registry, "tags", "PORT", Map, "Tags.")
)

func parsed[T any](format Format[T]) func(string) (string, error) {
	return func(text string) (string, error) {
		value, err := format.Parse(text)
		return fmt.Sprint(value), err
	}
}

var formats = map[string]func(string) (string, error){
	"bool": parsed(Bool), "ports": parsed(List(Port)), "choice": parsed(OneOf("Fast", "Safe")), "cidr": parsed(CIDR),
	"address": parsed(Address), "hostname": parsed(Hostname), "map": parsed(Map), "pattern": parsed(Matching(`a|b`, "a or b")),
}

func TestFormats(t *testing.T) {
	const refused = ""
	for _, test := range []struct{ format, text, want string }{
		{"bool", "tRuE", "true"}, {"bool", "0", "false"}, {"bool", "yes", refused},
		{"ports", "80, 8080,", "[80 8080]"}, {"ports", ",", refused}, {"ports", "80 443", refused}, {"ports", "65536", refused},
		{"choice", "fAST", "Fast"}, {"choice", "quick", refused},
		{"cidr", "10.1.2.3/8", "10.0.0.0/8"}, {"cidr", "10.0.0.1", refused},
		{"address", "2001:DB8::1", "2001:db8::1"}, {"address", "fe80::1%eth0", refused},
		{"hostname", "Shop.Example.com", "shop.example.com"}, {"hostname", "192.0.2.1", refused}, {"hostname", "a b", refused},
		{"map", "a = 1, b, c=x=y,", "map[a:1 b: c:x=y]"}, {"map", "=1", refused},
		{"pattern", "b", "b"}, {"pattern", "ab", refused},
	} {
		got, err := formats[test.format](test.text)
		if test.want == refused {
			require.Error(t, err, "%+v", test)
		} else {
			require.NoError(t, err, "%+v", test)
			assert.Equal(t, test.want, got)
		}
	}
}

func TestReaderReportsEverythingTogether(t *testing.T) {
	r := NewReader(map[string]string{
		"example.com/lb-ports": "80,http", "example.com/lb-mode": "quick", "example.com/lb-loose": "maybe",
		"example.com/lb-tags.80": " a=1\n", "example.com/lb-port": "1", "example.com/lbmode": "Fast", "example.com/other": "x",
	})
	assert.Nil(t, keyPorts.Get(r))
	assert.Equal(t, "Safe", keyMode.Get(r))
	assert.True(t, keyLoose.Get(r))
	assert.Equal(t, map[string]string{"a": "1"}, keyTags.Members(r)["80"].Get(r))

	require.EqualError(t, r.Err(), `example.com/lb-mode: "quick": want Fast or Safe; `+
		`example.com/lb-ports: "80,http": cannot use "http"; want a comma-separated list, each a port number`)
	assert.Equal(t, []string{`example.com/lb-loose has no effect: "maybe" is not true or false`}, r.Ignored())
	assert.Equal(t, []string{
		"example.com/lb-port is not a known annotation; the nearest is example.com/lb-ports",
		"example.com/lbmode is not a known annotation; the nearest is example.com/lb-mode",
	}, r.Unknown(registry))
}

func TestBadValuesAreFoundWithoutBeingRead(t *testing.T) {
	r := NewReader(map[string]string{
		"example.com/lb-ports": "http", "example.com/lb-mode": "quick", "example.com/lb-loose": "maybe",
		"example.com/lb-tags.80": "=1", "example.com/lb-tags.81": " ", "example.com/lb-unknown": "x",
	})
	keyPorts.Get(r)
	assert.Equal(t, []BadValue{
		{Key: "example.com/lb-loose", Message: `example.com/lb-loose: "maybe": want true or false`, Lenient: true},
		{Key: "example.com/lb-mode", Message: `example.com/lb-mode: "quick": want Fast or Safe`},
		{Key: "example.com/lb-tags.80", Message: `example.com/lb-tags.80: "=1": want comma-separated key=value pairs`},
	}, r.BadValues(registry))
	assert.False(t, r.Bad(keyMode))
}

func TestLimitsApplyOnlyWhenEnforced(t *testing.T) {
	limited := &Registry{}
	key := Declare(limited, "example.com/name", Text("a name").Refusing(`^x`, "it starts with x"), None, "")
	r := NewReader(map[string]string{key.Name(): " xy"})
	assert.Equal(t, "xy", key.Get(r))
	require.NoError(t, r.Err())
	assert.Len(t, r.BadValues(limited), 1)
	key.Enforce(r)
	require.EqualError(t, r.Err(), `example.com/name: " xy": it starts with x`)
}

func TestSpacesAreThoseThatAreTrimmed(t *testing.T) {
	space := regexp.MustCompile(`[` + Spaces + `]`)
	for r := range rune(1 << 16) {
		require.Equal(t, unicode.IsSpace(r), space.MatchString(string(r)), "%U", r)
	}
}

func TestReferenceShowsTheDefaultThatApplies(t *testing.T) {
	assert.Contains(t, registry.Markdown(), "| `mode` | `Fast` or `Safe` | `Safe` | Mode. |\n")
	assert.Contains(t, registry.Markdown(), "| `tags.PORT` |")
	assert.Panics(t, func() { Declare(&Registry{}, "example.com/bad", Port, Is("0"), "") })
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{"80, 8080,", " True\n", "10.0.0.0/8", "a=b,=", "\x1b[2J", "\xff,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range formats {
			_, _ = parse(text) // Only a panic would be wrong.
		}
		clean, padded := NewReader(map[string]string{keyPorts.Name(): text}), NewReader(map[string]string{keyPorts.Name(): " " + text + "\n"})
		ports := keyPorts.Get(clean)
		assert.Equal(t, ports, keyPorts.Get(padded))
		if err := clean.Err(); err != nil {
			assert.False(t, strings.ContainsFunc(err.Error(), unicode.IsControl), "a value reached the message unquoted")
		} else {
			assert.Equal(t, strings.TrimSpace(text) == "", len(ports) == 0, "a mangled list read as no list")
		}
	})
}
