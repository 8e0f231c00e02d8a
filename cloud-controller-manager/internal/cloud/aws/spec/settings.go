package spec

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/spf13/pflag"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// Settings hold for all of a cluster's Services. The zero value has the defaults.
type Settings struct {
	// DefaultKind is for a new Service that does not choose, as are DefaultTargetType and DefaultScheme.
	DefaultKind       Kind
	DefaultTargetType elbtypes.TargetTypeEnum
	DefaultScheme     elbtypes.LoadBalancerSchemeEnum
	DefaultSSLPolicy  string
	// DefaultTags win over a Service's own.
	DefaultTags resource.Tags
	// ExternalTags are keys that are neither written nor removed.
	ExternalTags []string

	// BackendGroup is the ID of a security group that takes the place of Fairlead's backend group.
	BackendGroup string
	// NoBackendGroup has the targets' rules name each load balancer's own group. It wins over BackendGroup.
	NoBackendGroup bool
	// ManageBackendRules opens the targets also to load balancers that have the user's security groups.
	ManageBackendRules bool
	// UnrestrictedRules opens all of the targets' ports to a load balancer's security group.
	UnrestrictedRules bool
	// TargetsGroupTags choose among the security groups of a target's interface.
	TargetsGroupTags resource.Tags
	// MaxTargets is the most that are registered in one target group. Zero is no limit.
	MaxTargets int

	// SharedProbe is nil unless all Services check kube-proxy. It comes from the cloud config.
	SharedProbe *Probe
	// Inherited holds what a command has taken from the installed controller, for the keys that the cloud config leaves out.
	Inherited model.Settings
}

// Register adds the flags. All but the first have the names and meanings of the AWS Load Balancer Controller's.
func (s *Settings) Register(flags *pflag.FlagSet) {
	flags.Var(choice(&s.DefaultKind, annotations.OneOf(KindNLB, KindClassic)), "default-load-balancer-kind",
		"On AWS, what a new Service without a type gets: nlb or classic. The default is nlb.")
	flags.Var(choice(&s.DefaultTargetType, targetType), "default-target-type",
		"On AWS, the targets of a new Network Load Balancer whose Service does not say: instance or ip. The default is instance.")
	flags.Var(choice(&s.DefaultScheme, schemes), "default-load-balancer-scheme",
		"On AWS, the scheme of a new load balancer whose Service does not say: internal or internet-facing. The default depends on the Service's type.")
	flags.Var(choice(&s.DefaultSSLPolicy, sslPolicy), "default-ssl-policy",
		"On AWS, the security policy of every Network Load Balancer's TLS listener whose Service names none.")
	flags.Var(flagOf(&s.DefaultTags, "mapStringString", annotations.Map, s.addDefaultTags), "default-tags",
		"On AWS, key=value pairs that every Service's resources are tagged with. They win over a Service's own.")
	flags.Var(flagOf(&s.ExternalTags, "strings", annotations.List(annotations.Text("a tag's key")), s.addExternalTags), "external-managed-tags",
		"On AWS, the keys of tags that something else manages. Fairlead neither writes nor removes them.")

	flags.Var(choice(&s.BackendGroup, annotations.Matching(`sg-[0-9a-f]+`, "a security group's ID")), "backend-security-group",
		"On AWS, the ID of your own security group to put on every Network Load Balancer, and to name in the targets' rules. By default, Fairlead makes one.")
	enabled := flags.VarPF(negated{&s.NoBackendGroup}, "enable-backend-security-group", "",
		"On AWS, whether Network Load Balancers share a security group for the targets' rules to name. If false, each needs rules of its own.")
	enabled.NoOptDefVal = "true"
	flags.BoolVar(&s.ManageBackendRules, "enable-manage-backend-security-group-rules", false,
		"On AWS, makes true the default of every Service's manage-backend-security-group-rules.")
	flags.BoolVar(&s.UnrestrictedRules, "disable-restricted-sg-rules", false,
		"On AWS, opens all of the targets' ports to a Network Load Balancer's security group, not only those in use.")
	flags.Var(flagOf(&s.TargetsGroupTags, "mapStringString", annotations.Map, func(tags map[string]string) error {
		s.TargetsGroupTags = s.TargetsGroupTags.With(tags)
		return nil
	}), "service-target-eni-security-group-tags",
		"On AWS, key=value pairs that choose the security group to open, where a target has several with the cluster's tag.")
	flags.Var(flagOf(&s.MaxTargets, "int", annotations.Int(0, math.MaxInt32), func(most int) error {
		s.MaxTargets = most
		return nil
	}), "max-targets-per-target-group", "On AWS, the most targets to register in each of a Service's target groups. 0 is no limit.")
}

// GivenBackend returns the user's backend group, if load balancers are to have it.
func (s *Settings) GivenBackend() string {
	if s.NoBackendGroup {
		return ""
	}
	return s.BackendGroup
}

func (s *Settings) addDefaultTags(tags map[string]string) error {
	s.DefaultTags = s.DefaultTags.With(tags)
	for _, key := range resource.Tags(tags).Keys() {
		if why := tagList.Breach(key + "=" + tags[key]); why != "" {
			return fmt.Errorf("cannot use the tag %q: %s", key, why)
		}
	}
	return s.checkExternalTags()
}

func (s *Settings) addExternalTags(keys []string) error {
	s.ExternalTags = append(s.ExternalTags, keys...)
	return s.checkExternalTags()
}

func (s *Settings) checkExternalTags() error {
	for _, key := range s.ExternalTags {
		if _, both := s.DefaultTags[key]; both {
			return fmt.Errorf("the key %q is in both --default-tags and --external-managed-tags", key)
		} else if strings.HasPrefix(key, resource.OwnTagPrefix) {
			return fmt.Errorf("the key %q is reserved", key)
		}
	}
	return nil
}

// tagsFor returns a Service's own tags, as the flags leave them.
func (s *Settings) tagsFor(own resource.Tags, r *annotations.Reader) resource.Tags {
	maps.DeleteFunc(own, func(key, value string) bool {
		what, external := fmt.Sprintf("%q in %s", key, KeyTags.Name()), slices.Contains(s.ExternalTags, key)
		if fixed, set := s.DefaultTags[key]; set && fixed != value {
			r.Unused(what, "--default-tags gives it another value; remove it from the annotation")
		} else if external {
			r.Unused(what, "--external-managed-tags leaves it to something else; remove it from the annotation")
		}
		return external
	})
	return own.With(s.DefaultTags)
}

// parsedFlag reads a flag as an annotation of that format would be read. An empty one, as templates leave them, says nothing.
type parsedFlag[V, T any] struct {
	value  *V
	kind   string
	format annotations.Format[T]
	store  func(T) error
}

func flagOf[V, T any](value *V, kind string, format annotations.Format[T], store func(T) error) pflag.Value {
	return parsedFlag[V, T]{value, kind, format, store}
}

func choice[T ~string](value *T, format annotations.Format[T]) pflag.Value {
	return flagOf(value, "string", format, func(parsed T) error {
		*value = parsed
		return nil
	})
}

func (f parsedFlag[V, T]) Type() string { return f.kind }

func (f parsedFlag[V, T]) String() string {
	switch value := any(*f.value).(type) {
	case []string:
		return strings.Join(value, ",")
	case resource.Tags:
		return value.Pairs()
	default:
		return fmt.Sprint(value)
	}
}

func (f parsedFlag[V, T]) Set(text string) error {
	if text = strings.TrimSpace(text); text == "" {
		return nil
	}
	parsed, err := f.format.Parse(text)
	if err != nil {
		return errors.New(f.format.Explain(err))
	}
	return f.store(parsed)
}

// negated is a flag that is true by default, for a setting whose zero value must be the default.
type negated struct{ off *bool }

func (negated) Type() string     { return "bool" }
func (n negated) String() string { return strconv.FormatBool(!*n.off) }

func (n negated) Set(text string) error {
	on, err := strconv.ParseBool(text)
	*n.off = !on
	return err
}
