package aws

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

type healthCheck struct {
	protocol          elbtypes.ProtocolEnum
	port, path, codes string
	// A timeout of zero is left to AWS.
	interval, timeout, healthy, unhealthy int32
}

func parseHealthCheck(service *v1.Service, r *annotations.Reader, s spec, sharedProbe *probe) healthCheck {
	check := healthCheck{protocol: tcp, port: trafficPort, path: "/", interval: 10, timeout: 10, healthy: 3, unhealthy: 3}
	local := s.targets.kind == instanceTarget && service.Spec.HealthCheckNodePort != 0
	if local {
		check = healthCheck{protocol: elbtypes.ProtocolEnumHttp, port: fmt.Sprint(service.Spec.HealthCheckNodePort), path: "/healthz",
			interval: 10, timeout: 6, healthy: 2, unhealthy: 2}
	}
	if s.defaults == cpa {
		if check.timeout = 0; !local {
			check.interval = 30
		}
	}

	if sharedProbe != nil && !local && s.targets.kind == instanceTarget {
		check.protocol, check.port, check.path = elbtypes.ProtocolEnumHttp, fmt.Sprint(sharedProbe.port), sharedProbe.path
		for _, key := range []annotations.Named{keyCheckProtocol, keyCheckPort, keyCheckPath} {
			r.NoEffect(key, "the cloud config chooses the shared health probe")
		}
	} else {
		check.protocol = cmp.Or(keyCheckProtocol.Get(r), check.protocol)
		check.port = cmp.Or(parseCheckPort(service, r, s.targets.kind), check.port)
		if check.protocol != tcp {
			check.path = cmp.Or(keyCheckPath.Get(r), check.path)
		}
	}
	if check.protocol != tcp {
		check.codes = strings.TrimSuffix(strings.Join(strings.Fields(keyCheckCodes.Get(r)), ""), ",")
	} else {
		check.path = ""
		r.NoEffect(keyCheckPath, "the check's protocol is TCP")
		r.NoEffect(keyCheckCodes, "the check's protocol is TCP")
	}

	check.interval = cmp.Or(int32(keyCheckInterval.Get(r)), check.interval)
	check.timeout = cmp.Or(int32(keyCheckTimeout.Get(r)), min(check.timeout, check.interval))
	check.healthy = cmp.Or(int32(keyHealthy.Get(r)), check.healthy)
	check.unhealthy = cmp.Or(int32(keyUnhealthy.Get(r)), check.unhealthy)
	return check
}

func parseCheckPort(service *v1.Service, r *annotations.Reader, kind elbtypes.TargetTypeEnum) string {
	text := keyCheckPort.Get(r)
	if number, err := annotations.Port.Parse(text); err == nil {
		return fmt.Sprint(number)
	}
	if text == "" || text == trafficPort {
		return text
	}
	for _, port := range service.Spec.Ports {
		switch {
		case port.Name != text:
		case kind == instanceTarget:
			return fmt.Sprint(port.NodePort)
		case port.TargetPort.IntValue() != 0:
			return fmt.Sprint(port.TargetPort.IntValue())
		}
	}
	r.Invalid(keyCheckPort, "want a port number, traffic-port, or the name of a Service port that leads to a numbered port")
	return ""
}

func (g *targetGroup) check() healthCheck {
	check := healthCheck{
		protocol: g.HealthCheckProtocol, port: cmp.Or(sdk.ToString(g.HealthCheckPort), trafficPort),
		interval: sdk.ToInt32(g.HealthCheckIntervalSeconds), timeout: sdk.ToInt32(g.HealthCheckTimeoutSeconds),
		healthy: sdk.ToInt32(g.HealthyThresholdCount), unhealthy: sdk.ToInt32(g.UnhealthyThresholdCount),
	}
	if check.protocol != tcp {
		if check.path = sdk.ToString(g.HealthCheckPath); g.Matcher != nil {
			check.codes = sdk.ToString(g.Matcher.HttpCode)
		}
	}
	return check
}

func (c healthCheck) String() string {
	text := fmt.Sprintf("%s:%s%s (every %ds", c.protocol, c.port, c.path, c.interval)
	if c.timeout != 0 {
		text += fmt.Sprintf(", timeout %ds", c.timeout)
	}
	text += fmt.Sprintf(", thresholds %d up and %d down", c.healthy, c.unhealthy)
	if c.codes != "" {
		text += ", codes " + c.codes
	}
	return text + ")"
}

func (c healthCheck) input() *elb.ModifyTargetGroupInput {
	input := &elb.ModifyTargetGroupInput{
		HealthCheckProtocol: c.protocol, HealthCheckPort: &c.port, HealthCheckIntervalSeconds: &c.interval,
		HealthyThresholdCount: &c.healthy, UnhealthyThresholdCount: &c.unhealthy,
	}
	if c.timeout != 0 {
		input.HealthCheckTimeoutSeconds = &c.timeout
	}
	if c.protocol != tcp {
		input.HealthCheckPath, input.Matcher = &c.path, &elbtypes.Matcher{HttpCode: &c.codes}
	}
	return input
}

func (p *planner) planHealthCheck(group *targetGroup, wanted healthCheck) {
	actual := group.check()
	if wanted.timeout == 0 {
		wanted.timeout = min(actual.timeout, wanted.interval)
	}
	if wanted == actual {
		return
	}
	p.change(converge.Change{
		Summary: fmt.Sprintf("change the health check of %s from %s to %s", group.label(), actual, wanted),
		Detail:  converge.Detail{Title: "change " + group.label(), Settings: []converge.Setting{{Name: "health check", From: actual.String(), To: wanted.String()}}},
		Apply: func(ctx context.Context) error {
			input := wanted.input()
			input.TargetGroupArn = group.TargetGroupArn
			return write(ctx, p.client, p.elb.ModifyTargetGroup, input)
		},
	})
}
