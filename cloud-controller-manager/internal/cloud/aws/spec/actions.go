package spec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

// MaxWeight is the most that AWS takes.
const MaxWeight = 999

// Backend gets a share of a listener's connections, beside the Service itself.
type Backend struct {
	// Either ARN names a target group that is someone else's, or Service one of the same namespace.
	ARN     string             `json:"targetGroupARN"`
	Service string             `json:"serviceName"`
	Port    intstr.IntOrString `json:"servicePort"`
	Weight  *int32             `json:"weight"`
	Decrypt bool               `json:"decrypt"`
}

// forwardConfig takes unknown fields, as LBC does.
type forwardConfig struct {
	Weight     *int32    `json:"baseServiceWeight"`
	Backends   []Backend `json:"targetGroups"`
	Stickiness struct {
		Enabled bool `json:"enabled"`
	} `json:"targetGroupStickinessConfig"`
}

var (
	targetGroupARN = regexp.MustCompile(`^arn:[a-z-]+:elasticloadbalancing:[a-z0-9-]+:\d+:targetgroup/[A-Za-z0-9-]+/[0-9a-f]+$`)

	// JSON can spell any letter as an escape.
	forwardOutline = annotations.Matching(`(?s)\{.*("forward"|\\u).*\}`, "a `forward` action, in JSON")
	forwardAction  = annotations.Beyond(forwardOutline, "The JSON inside the braces, apart from the word `\"forward\"`", func(text string) (forwardConfig, error) {
		var action struct {
			Type   string        `json:"type"`
			Config forwardConfig `json:"forwardConfig"`
		}
		if err := json.Unmarshal([]byte(text), &action); err != nil {
			return forwardConfig{}, fmt.Errorf("cannot read it (%q)", err.Error())
		}
		if action.Type != "forward" {
			return forwardConfig{}, annotations.ErrMalformed
		}
		return action.Config, action.Config.check()
	})
)

func (c forwardConfig) check() error {
	weights := []*int32{c.Weight}
	if len(c.Backends) == 0 {
		weights[0] = cmp.Or(c.Weight, new(int32(1)))
	}
	for _, b := range c.Backends {
		switch weights = append(weights, b.Weight); {
		case (b.ARN == "") == (b.Service == ""):
			return errors.New("each of targetGroups needs either serviceName or targetGroupARN")
		case b.ARN != "" && !targetGroupARN.MatchString(b.ARN):
			return fmt.Errorf("%.120q is not a target group's ARN", b.ARN)
		case b.Service != "" && len(validation.IsDNS1123Label(b.Service)) > 0:
			return fmt.Errorf("%.120q is not the name of a Service in this namespace", b.Service)
		case b.Service != "" && b.Port.IntVal == 0 && b.Port.StrVal == "":
			return fmt.Errorf("the entry for %s has no servicePort", b.Service)
		}
	}
	if slices.ContainsFunc(weights, func(w *int32) bool { return w == nil || *w < 0 || *w > MaxWeight }) {
		return fmt.Errorf("baseServiceWeight and each weight must be a number from 0 to %d", MaxWeight)
	}
	if !slices.ContainsFunc(weights, func(w *int32) bool { return *w > 0 }) {
		return errors.New("every weight is 0, so the port would take no connection")
	}
	return nil
}

// applyAction refuses what AWS would, before anything is made for it.
func (p *Port) applyAction(r *annotations.Reader, key annotations.Key[forwardConfig]) {
	config := key.Get(r)
	if len(config.Backends) == 0 {
		return
	}
	p.Weight, p.Backends, p.Sticky = *config.Weight, config.Backends, config.Stickiness.Enabled
	differs := func(b Backend) bool { return b.Service != "" && b.Decrypt == (p.Backend == TLS) }
	switch {
	case p.Listener == TLS && slices.ContainsFunc(p.Backends, differs):
		r.Invalid(key, fmt.Sprintf(`one listener cannot mix TCP and TLS target groups: give every Service "decrypt": true, or give none that and set %s: ssl`, keyBackendProtocol.Name()))
	case p.Listener == TLS && p.Sticky:
		r.Invalid(key, "a TLS listener cannot have target group stickiness")
	case p.GroupAttributes[AttributeSticky] == "true" && !p.Sticky:
		r.Invalid(key, "with "+AttributeSticky+", AWS needs targetGroupStickinessConfig to be enabled")
	}
}

// BackendNames lists the Services that a Service's actions name. It reads nothing else, so it is cheap.
func BackendNames(r *annotations.Reader) (names []string) {
	for _, key := range keyActions.Members(r) {
		for _, backend := range key.Get(r).Backends {
			if backend.Service != "" && !slices.Contains(names, backend.Service) {
				names = append(names, backend.Service)
			}
		}
	}
	return names
}

// BackendPort returns the listener's port as it is for another Service, to which the annotations in r apply too.
// Its Of is set, even beside an error, if that Service has the port.
func (s LoadBalancer) BackendPort(p Port, service *v1.Service, ref intstr.IntOrString, r *annotations.Reader) (Port, error) {
	i := slices.IndexFunc(service.Spec.Ports, func(port v1.ServicePort) bool {
		named := ref.Type == intstr.String && port.Name == ref.StrVal || int(port.Port) == ref.IntValue()
		return named && (p.Port.Protocol == "" || port.Protocol == p.Port.Protocol || p.Alone != nil)
	})
	if i < 0 {
		return p, fmt.Errorf("has no %s port %q", p.Port.Protocol, ref.String())
	}
	p.Of, p.Port, p.Alone = service, service.Spec.Ports[i], nil
	p.Check, p.GroupAttributes = parseHealthCheck(service, r, s, s.sharedProbe), parseGroupAttributes(r, p.Port)
	p.dropRefusedAttributes(r)

	family := v1.IPv4Protocol
	if s.Targets.Family == IPv6Targets {
		family = v1.IPv6Protocol
	}
	switch {
	case s.Targets.Kind == InstanceTarget && p.Port.NodePort == 0:
		return p, fmt.Errorf("has no node port for port %d, which instance targets need", p.Port.Port)
	case len(service.Spec.IPFamilies) > 0 && !slices.Contains(service.Spec.IPFamilies, family):
		return p, fmt.Errorf("lacks the family %s, which the listener's target groups have", family)
	case service.Spec.Type == v1.ServiceTypeExternalName:
		return p, errors.New("is of type ExternalName")
	case r.Bad(KeyCheckPort):
		return p, fmt.Errorf("has no numbered port for %s", KeyCheckPort.Name())
	default:
		return p, nil
	}
}

// HasActions reports whether any listener is to share its connections.
func HasActions(r *annotations.Reader) bool { return len(keyActions.Members(r)) > 0 }
