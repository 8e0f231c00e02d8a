// Package digitalocean is Fairlead on DigitalOcean, through godo.
package digitalocean

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
)

var tagFormat = annotations.Matching(`[A-Za-z0-9:_-]{1,250}`, "letters, digits, colons, dashes and underscores")

// config is the environment, checked.
type config struct {
	getenv      func(string) string
	token       *token
	apiURL      *url.URL
	metadataURL *url.URL
	region      string
	clusterID   string
	vpcID       string
	defaults    loadbalancer.Defaults
	// firewallName is empty if no firewall is managed.
	firewallName string
	firewallTags []string
	// callsPerSecond is zero for no limit beyond the API's own.
	callsPerSecond            float64
	debugAddress, metricsAddr string
	access                    calls.Access
	transport                 http.RoundTripper
}

// environment reads variables, and collects what is wrong with them.
type environment struct {
	getenv   func(string) string
	problems []string
}

func variable[T any](env *environment, name string, format annotations.Format[T]) T {
	var value T
	if text := strings.TrimSpace(env.getenv(name)); text != "" {
		var err error
		if value, err = format.Parse(text); err != nil {
			env.problems = append(env.problems, fmt.Sprintf("%s is %q: %s", name, text, format.Explain(err)))
		}
	}
	return value
}

var (
	anyText   = annotations.Text("text")
	urlFormat = annotations.Format[*url.URL]{Accepts: "an http or https URL", Parse: func(text string) (*url.URL, error) {
		parsed, err := url.Parse(text)
		if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
			return nil, annotations.ErrMalformed
		}
		return parsed, nil
	}}
	rateFormat = annotations.Format[float64]{Accepts: "a positive number", Parse: func(text string) (float64, error) {
		rate, err := strconv.ParseFloat(text, 64)
		if err != nil || rate <= 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
			return 0, annotations.ErrMalformed
		}
		return rate, nil
	}}
)

// defaultsIn forgives a bad type, since existing deployments start with one.
func defaultsIn(env *environment) loadbalancer.Defaults {
	text := strings.TrimSpace(env.getenv("DEFAULT_LB_TYPE"))
	kind, err := loadbalancer.TypeFormat.Parse(text)
	if err != nil && text != "" {
		klog.InfoS("Ignoring DEFAULT_LB_TYPE", "value", text, "problem", loadbalancer.TypeFormat.Explain(err))
	}
	return loadbalancer.Defaults{Type: kind, Check: variable(env, loadbalancer.CheckVariable, loadbalancer.CheckFormat)}
}

func readConfig(getenv func(string) string) (config, error) {
	env := &environment{getenv: getenv}
	c := config{
		getenv:         getenv,
		token:          &token{value: variable(env, "DO_ACCESS_TOKEN", anyText), file: variable(env, "DO_ACCESS_TOKEN_FILE", anyText)},
		apiURL:         variable(env, "DO_OVERRIDE_URL", urlFormat),
		metadataURL:    variable(env, "DO_METADATA_URL", urlFormat),
		region:         variable(env, regionVariable, annotations.Lower(anyText)),
		clusterID:      variable(env, "DO_CLUSTER_ID", tagFormat),
		vpcID:          variable(env, "DO_CLUSTER_VPC_ID", anyText),
		defaults:       defaultsIn(env),
		firewallName:   variable(env, "PUBLIC_ACCESS_FIREWALL_NAME", anyText),
		firewallTags:   variable(env, "PUBLIC_ACCESS_FIREWALL_TAGS", annotations.List(tagFormat)),
		callsPerSecond: variable(env, "DO_API_RATE_LIMIT_QPS", rateFormat),
		debugAddress:   variable(env, "DEBUG_ADDR", anyText),
		metricsAddr:    variable(env, "METRICS_ADDR", anyText),
	}
	if (c.firewallName == "") != (strings.TrimSpace(getenv("PUBLIC_ACCESS_FIREWALL_TAGS")) == "") {
		env.problems = append(env.problems, "set both PUBLIC_ACCESS_FIREWALL_NAME and PUBLIC_ACCESS_FIREWALL_TAGS, or neither")
	}
	if err := c.token.check(); err != nil {
		env.problems = append(env.problems, err.Error())
	}
	if len(env.problems) > 0 {
		return config{}, errors.New(strings.Join(env.problems, "; "))
	}
	return c, nil
}

// token is the API token, fixed or from a file.
type token struct {
	file string

	mu    sync.Mutex
	value string
	// former tokens may still be valid, and a reply under way may quote one.
	former []string
}

// check never quotes the token, nor the path: a common slip is to put the token there.
func (t *token) check() error {
	switch {
	case t.file == "" && t.value == "":
		return errors.New("no API token: set DO_ACCESS_TOKEN or DO_ACCESS_TOKEN_FILE")
	case t.file != "" && t.value != "":
		return errors.New("set DO_ACCESS_TOKEN or DO_ACCESS_TOKEN_FILE, not both")
	}
	var err error
	setting := "DO_ACCESS_TOKEN"
	if t.file == "" {
		t.value, err = parseToken(t.value)
	} else {
		setting = "DO_ACCESS_TOKEN_FILE"
		t.value, err = readToken(t.file)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", setting, err)
	}
	return nil
}

// current rereads the file. The last token serves while the file is being replaced.
func (t *token) current() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.file != "" {
		if value, err := readToken(t.file); err == nil && value != t.value {
			t.former, t.value = append(t.former, t.value), value
		}
	}
	return t.value
}

func (t *token) redact(text string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	secrets := append(slices.Clone(t.former), t.value)
	// Longest first, as a half-written file gives the start of the next token.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, "[token]")
	}
	return text
}

func readToken(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the file: %w", errors.Unwrap(err))
	}
	return parseToken(string(content))
}

func parseToken(text string) (string, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case text == "":
		return "", errors.New("it is empty")
	case strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }):
		return "", errors.New("want the token alone: one word of UTF-8 text, without quotes")
	default:
		return text, nil
	}
}
