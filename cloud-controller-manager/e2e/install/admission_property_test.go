package install

import (
	"flag"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/admission"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

var (
	admissionSeed   = flag.Uint64("admission.seed", 1, "seed of the values and keys that the admission policies are tried with")
	admissionRounds = flag.Int("admission.rounds", 16, "how many bad values each annotation is tried with")
)

// samples owe nothing to the syntax that the policies are made from. Only the parser says which are good for a key.
var samples = []string{
	"true", "F", "1", "0", "-0", "+080", "65535", "65536", "2147483647", "2147483648", "99999999999999999999", "0x10", "1_0", "1e1", "٣", "*", ",", " , ,",
	"30m", "1.5H", "-0s", "-.1ns", "-.5s", "-1h", "+1h.5m", "1.µs", "1\u039cs", "1d",
	"192.0.2.1", "192.0.2.01", "2001:DB8::1", "::ffff:192.0.2.1", "::FFFF:c000:201", "fe80::1%eth0", "ffff::ffff", "::",
	"10.1.2.3/8", "0.0.0.0/0", "10.0.0.0/33", "10.0.0.0/08", "2001:db8::/32", "::ffff:10.0.0.0/104", "auto_assigned",
	"ip:192.0.2.1", "\u0130P\u00a0: ::ffff:1.2.3.4", "cidr : 10.0.0.0/8", "cidr:192.0.2.1", "ip:",
	"shop", "kiosk.example.com", "*.example.com", "team/edge", "internal-shop", "Internal-shop", strings.Repeat("a", 32), strings.Repeat("a", 63),
	strings.Repeat("a.", 126) + "a", "*." + strings.Repeat("a.", 126) + "a", strings.Repeat("a", 255), "0c1f6b9e-52d1-4a6e-9f1b-7a2c3d4e5f60",
	"a=b", "a = b=c, d", "=b", "a, =b", "aws:team=a", "a, AWS:b", "fairlead.dev/x=1", "a=aws:b", strings.Repeat("é", 128) + " = " + strings.Repeat("é", 256),
	strings.Repeat("é", 129), "a=" + strings.Repeat("é", 257), "CapacityUnits = 3000", "CapacityUnits=-1",
	"eipalloc-0a1b", "pl-0a1b", "/healthz", "200 - 299, 404,", "ELBSecurityPolicy-2016-08", "arn:aws:acm:us-east-1:111122223333:certificate/a",
	"arn:aws:elasticloadbalancing:us-east-1:111122223333:loadbalancer/net/web/0a1b", "web-1.us-east-1.elb.amazonaws.com", "arn:aws:iam::111122223333:role/ops",
	`{"type":"forward","forwardConfig":{"baseServiceWeight":1,"targetGroups":[{"serviceName":"next","servicePort":80,"weight":1}]}}`,
}

var (
	spaces = []rune(" \t\n\v\f\r\u0085\u00a0\u1680\u2003\u2028\u2029\u202f\u3000")
	// strays include what only looks like a space.
	strays = []rune("0019aZf-+._,,:=/*%'\"\\{ \n\u00a0\u200b\ufeff\x00\x1c\u0131é")
	// twins are letters that fold or lower-case into ASCII.
	twins = strings.NewReplacer("k", "\u212a", "K", "\u212a", "s", "\u017f", "S", "\u017f", "i", "\u0130", "I", "\u0130")
)

type dice struct{ *rand.Rand }

func newDice() dice { return dice{rand.New(rand.NewPCG(*admissionSeed, 0))} }

func oneOf[T any](d dice, choices []T) T { return choices[d.IntN(len(choices))] }

// typo adds, drops or changes a character.
func (d dice) typo(text string, alphabet []rune) string {
	runes := []rune(text)
	at := d.IntN(len(runes) + 1)
	return string(slices.Replace(runes, at, min(at+d.IntN(2), len(runes)), []rune{oneOf(d, alphabet)}[:d.IntN(2)]...))
}

// untidy may leave a value good, or make it bad.
func (d dice) untidy(text string, others []string) string {
	for range d.IntN(4) {
		switch space := string(oneOf(d, spaces)); d.IntN(9) {
		case 0:
			text = space + text + string(oneOf(d, spaces))
		case 1:
			text = strings.Map(func(r rune) rune { return oneOf(d, []rune{r, unicode.ToUpper(r), unicode.ToLower(r)}) }, text)
		case 2:
			text = twins.Replace(text)
		case 3:
			text += space + "," + space + oneOf(d, others)
		case 4:
			text = oneOf(d, []string{"," + text, text + ",", text + "," + space + ","})
		case 5:
			text = oneOf(d, []string{"+", "-", "0", "+" + strings.Repeat("0", 30)}) + text
		default:
			text = d.typo(text, strays)
		}
	}
	return text
}

func keyOf(d annotations.Declaration) string {
	if d.Family {
		return d.Name + ".TCP-80"
	}
	return d.Name
}

// beyondCEL gives the values that each entry in the manual's list of exceptions stands for.
var beyondCEL = map[string]*regexp.Regexp{
	"fairlead.dev/replacement-overlap":   regexp.MustCompile(`[1-9]\d{6}`),
	"service.beta.kubernetes.io/actions": regexp.MustCompile(`(?s)\{.*("forward"|\\u).*\}`),
}

// valuesFor returns good values, and bad ones that the policy must catch. Those nearest to a good one come first.
func (d dice) valuesFor(w *harness.World, declared annotations.Declaration) (good, bad []string) {
	require.Equal(w.T, declared.Unchecked != "", beyondCEL[declared.Name] != nil, declared.Name)
	var bounds []string
	words := strings.FieldsFunc(declared.Accepts, func(r rune) bool { return r == ' ' || r == ',' })
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			bounds = append(bounds, strconv.Itoa(n-1), strconv.Itoa(n+1))
		}
	}
	judge := func(values ...string) {
		for _, value := range values {
			if declared.Check(value) == "" {
				good = append(good, value)
			} else if beyond := beyondCEL[declared.Name]; beyond == nil || !beyond.MatchString(value) {
				bad = append(bad, value)
			}
		}
	}
	judge(slices.Concat(words, samples)...)
	require.NotEmpty(w.T, good, "add a sample for %s", declared.Name)
	seeds, unrelated := slices.Clone(good), bad
	bad = nil
	judge(bounds...)
	// What breaks a limit is rare among the samples.
	for _, value := range unrelated {
		if slices.ContainsFunc(declared.Limits, func(l annotations.Limit) bool { return l.Why == declared.Check(value) }) {
			bad = append(bad, value)
		}
	}
	wanted := len(bad) + *admissionRounds
	for i := range 20 * *admissionRounds {
		if judge(d.untidy(oneOf(d, seeds), seeds)); i%4 == 0 && len(unrelated) > 0 {
			bad = append(bad, oneOf(d, unrelated))
		}
	}
	return append(good, "", " \u00a0"), bad[:min(wanted, len(bad))]
}

// Each request has a good value for every key but a few, and the answer must name exactly those few.
func policyAgreesOnValues(w *harness.World, cloud admission.Cloud) {
	const badAtOnce = 2 // A value can have several faults, and a message has room for five.
	d, declarations := newDice(), cloud.Declarations()
	good, bad := map[string][]string{}, map[string][]string{}
	for _, declared := range declarations {
		good[keyOf(declared)], bad[keyOf(declared)] = d.valuesFor(w, declared)
	}
	var requests, spoilt int
	for more := true; more; requests++ {
		values, isBad := map[string]string{}, map[string]bool{}
		for _, i := range d.Perm(len(declarations)) {
			key := keyOf(declarations[i])
			if values[key] = good[key][requests%len(good[key])]; len(bad[key]) > 0 && len(isBad) < badAtOnce {
				values[key], bad[key], isBad[key] = bad[key][0], bad[key][1:], true
			}
		}
		more, spoilt = len(isBad) > 0, spoilt+len(isBad)

		v := tryCreating(w, withAnnotations(values))
		var refused, warned bool
		for _, declared := range declarations {
			key := keyOf(declared)
			want := []bool{isBad[key] && !declared.Lenient, isBad[key] && declared.Lenient}
			got := []bool{strings.Contains(v.refusal, key+`: "`), strings.Contains(v.warnings, key+`: "`)}
			if !slices.Equal(want, got) && (slices.Contains(got, true) || !strings.HasSuffix(v.refusal, " more")) {
				w.T.Fatalf("%s: %+q: the parser says %q, and the policies say %+v", key, values[key], declared.Check(values[key]), v)
			}
			refused, warned = refused || want[0], warned || want[1]
		}
		require.Equal(w.T, []bool{refused, warned}, []bool{v.refusal != "", v.warnings != ""}, "%+v", v)
	}
	w.T.Logf("seed %d: %d good and %d bad values of %d keys", *admissionSeed, requests*len(declarations)-spoilt, spoilt, len(declarations))
}

// The policy warns of the very keys that the controller does.
func policyAgreesOnKeys(w *harness.World, cloud admission.Cloud) {
	const keysAtOnce = 5
	d, warned, quiet := newDice(), 0, 0
	for range 4 * *admissionRounds {
		values := map[string]string{}
		for len(values) < keysAtOnce {
			key := oneOf(d, cloud.Declarations()).Name
			if _, local, _ := strings.Cut(key, "/"); d.IntN(8) == 0 {
				key = "example.com/" + local
			}
			for range d.IntN(8) {
				key = d.typo(key, []rune("aeS-."))
			}
			if len(validation.IsQualifiedName(strings.ToLower(key))) == 0 {
				values[key] = ""
			}
		}
		v := tryCreating(w, withAnnotations(values))
		require.Empty(w.T, v.refusal)
		named := strings.Split(regexp.MustCompile(`^.*remove it: | \([^)]*\)|\n`).ReplaceAllString(v.warnings, ""), "; ")
		for _, key := range slices.Sorted(maps.Keys(values)) {
			reader := annotations.NewReader(map[string]string{key: ""})
			noticed := len(reader.Unknown(cloud...)) > 0 || reader.Err() != nil || len(reader.Ignored()) > 0
			if require.Equal(w.T, noticed, slices.Contains(named, key), "%s: %s", key, v.warnings); noticed {
				warned++
			} else {
				quiet++
			}
		}
	}
	assert.Greater(w.T, min(warned, quiet), *admissionRounds, "%d warned and %d quiet", warned, quiet)
}
