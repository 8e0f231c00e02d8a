package spec

import (
	"io"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/resource"
)

func settingsFrom(args ...string) (*Settings, error) {
	settings, flags := &Settings{}, pflag.NewFlagSet("fairlead", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	settings.Register(flags)
	return settings, flags.Parse(args)
}

func TestFlagsAtTheirDefaultsChangeNothing(t *testing.T) {
	settings, err := settingsFrom("--default-target-type=", "--default-tags=", "--backend-security-group=", "--enable-backend-security-group",
		"--enable-manage-backend-security-group-rules=false", "--max-targets-per-target-group=0")
	require.NoError(t, err)
	assert.Equal(t, &Settings{}, settings)
}

func TestBadFlagsAreRefused(t *testing.T) {
	for want, args := range map[string][]string{
		"want instance or ip":              {"--default-target-type=pods"},
		"want internal or internet-facing": {"--default-load-balancer-scheme=public"},
		"want a security group's ID":       {"--backend-security-group=edge"},
		"want a number from 0":             {"--max-targets-per-target-group=-1"},
		`"aws:team": a key that starts`:    {"--default-tags=aws:team=shop"},
		`"fairlead.dev/role" is reserved`:  {"--external-managed-tags=fairlead.dev/role"},
		`"a" is in both`:                   {"--default-tags=a=1", "--external-managed-tags=a"},
		`"b" is in both`:                   {"--external-managed-tags=b", "--default-tags=b=1"},
	} {
		_, err := settingsFrom(args...)
		assert.ErrorContains(t, err, want)
	}
}

func TestFlagsGiveDefaults(t *testing.T) {
	settings, err := settingsFrom("--default-target-type=ip", "--default-load-balancer-scheme=internal", "--default-ssl-policy=Strict",
		"--default-tags=team=platform", "--default-tags=env=prod", "--external-managed-tags=cost", "--enable-manage-backend-security-group-rules")
	require.NoError(t, err)
	parse := func(pairs ...string) (LoadBalancer, []string) {
		service := serviceWith(pairs...)
		reader := annotations.NewReader(service.Annotations)
		s := Parse(service, reader, settings)
		require.NoError(t, reader.Err())
		return s, reader.Ignored()
	}

	s, _ := parse()
	assert.Equal(t, []any{IPTarget, Internal, "Strict"}, []any{s.Targets.Kind, s.SchemeAtCreation(), s.TLS.Policy})
	assert.Empty(t, s.Scheme, "a load balancer that exists keeps its own")

	s, ignored := parse("nlb-target-type", "instance", "internal", "false", "ssl-cert", "arn:a", "ssl-negotiation-policy", "Own", "additional-resource-tags", "team=shop,cost=1,app=web")
	assert.Equal(t, []any{InstanceTarget, InternetFacing, "Own"}, []any{s.Targets.Kind, s.SchemeAtCreation(), s.TLS.Policy})
	assert.Equal(t, resource.Tags{"team": "platform", "env": "prod", "app": "web"}, s.Tags)
	assert.Len(t, ignored, 2)

	s, _ = parse("type", "external", "security-groups", "sg-1")
	assert.False(t, s.Access.LeaveTargets)
	s, _ = parse("type", "external", "security-groups", "sg-1", "manage-backend-security-group-rules", "false")
	assert.True(t, s.Access.LeaveTargets)
}
