// Package digitalocean is Fairlead on DigitalOcean, through godo.
package digitalocean

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

var tagFormat = annotations.Matching(`[A-Za-z0-9:_-]{1,250}`, "letters, digits, colons, dashes and underscores")

// config is the environment, checked.
type config struct {
	token       *token
	apiURL      *url.URL
	metadataURL *url.URL
	region      string
	clusterID   string
	vpcID       string
	defaultType lbType
	// firewallName is empty if no firewall is managed.
	firewallName string
	firewallTags []string
	// callsPerSecond is zero for no limit beyond the API's own.
	callsPerSecond            float64
	debugAddress, metricsAddr string
	access                    calls.Access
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

// defaultTypeIn forgives a bad value, since existing deployments start with one.
func defaultTypeIn(getenv func(string) string) lbType {
	text := strings.TrimSpace(getenv("DEFAULT_LB_TYPE"))
	kind, err := typeFormat.Parse(cmp.Or(text, string(regionalNetwork)))
	if err != nil {
		klog.InfoS("Ignoring DEFAULT_LB_TYPE", "value", text, "problem", typeFormat.Explain(err), "using", regionalNetwork)
		return regionalNetwork
	}
	return kind
}

func readConfig(getenv func(string) string) (config, error) {
	env := &environment{getenv: getenv}
	c := config{
		token:          &token{value: variable(env, "DO_ACCESS_TOKEN", anyText), file: variable(env, "DO_ACCESS_TOKEN_FILE", anyText)},
		apiURL:         variable(env, "DO_OVERRIDE_URL", urlFormat),
		metadataURL:    variable(env, "DO_METADATA_URL", urlFormat),
		region:         variable(env, "REGION", annotations.Lower(anyText)),
		clusterID:      variable(env, "DO_CLUSTER_ID", tagFormat),
		vpcID:          variable(env, "DO_CLUSTER_VPC_ID", anyText),
		defaultType:    defaultTypeIn(getenv),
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
