package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
)

// awsSettings is the true state of a load balancer, in a form that tests can write down.
type awsSettings struct {
	Name                           string
	Internal, DualStack, SourceNAT bool
	PrivateLinkOff                 bool
	Subnets                        []string
	CrossZone, Protected           bool
	// AccessLog is bucket/prefix, if logging is on.
	AccessLog string
	// Tags leaves out those that say who owns it.
	Tags map[string]string
	// Groups has the role of each of Fairlead's security groups, and the name of any other.
	Groups []string
	Admits []string
	Ports  map[int32]*awsPort
}

type awsPort struct {
	Protocol, Backend string
	// Certificates starts with the default one.
	Certificates              []string
	Policy, ALPN              string
	Check                     awsCheck
	Proxy, HidesClients       bool
	IdleSeconds, DrainSeconds string
	Tags                      map[string]string
	NodePort                  int32
	Nodes                     []string
}

type awsCheck struct {
	Protocol, Port, Path, Codes           string
	Interval, Timeout, Healthy, Unhealthy int32
}

// awsDefaults is what a Service without annotations gets.
func (w *world) awsDefaults(service *v1.Service) awsSettings {
	s := awsSettings{
		Name:    "a" + strings.ReplaceAll(string(service.UID), "-", "")[:31],
		Subnets: w.awsCloud().PublicSubnets, Tags: map[string]string{}, Groups: []string{"backend", "frontend"},
		Admits: []string{"icmp/3-4 from 0.0.0.0/0"}, Ports: map[int32]*awsPort{},
	}
	for _, port := range service.Spec.Ports {
		protocol := string(port.Protocol)
		s.Admits = append(s.Admits, fmt.Sprintf("%s/%d from 0.0.0.0/0", strings.ToLower(protocol), port.Port))
		s.Ports[port.Port] = &awsPort{
			Protocol: protocol, Backend: protocol, DrainSeconds: "300", Tags: map[string]string{}, NodePort: port.NodePort, Nodes: []string{"node-1", "node-2"},
			Check: awsCheck{Protocol: "TCP", Port: "traffic-port", Interval: 30, Timeout: 10, Healthy: 3, Unhealthy: 3},
		}
		if port.Protocol == v1.ProtocolTCP {
			s.Ports[port.Port].IdleSeconds = "350"
		}
	}
	return s
}

func (p *awsPort) endTLS(certificates ...string) {
	p.Protocol, p.Certificates, p.Policy, p.ALPN, p.IdleSeconds = "TLS", certificates, "ELBSecurityPolicy-2016-08", "None", ""
}

// sorted makes two awsSettings comparable.
func (s awsSettings) sorted() awsSettings {
	for _, list := range []*[]string{&s.Subnets, &s.Groups, &s.Admits} {
		*list = slices.Sorted(slices.Values(*list))
	}
	return s
}

func (w *world) awsSettings(service *v1.Service) awsSettings {
	w.t.Helper()
	arn := w.idOf(service)
	lb := w.awsLoadBalancer(arn)
	attributes := awsAttributes(awsCall(w, w.awsELB().DescribeLoadBalancerAttributes, elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &arn}).Attributes)
	s := awsSettings{
		Name: *lb.LoadBalancerName, Internal: lb.Scheme == "internal", DualStack: lb.IpAddressType == "dualstack", SourceNAT: lb.EnablePrefixForIpv6SourceNat == "on",
		PrivateLinkOff: aws.ToString(lb.EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic) == "off",
		CrossZone:      attributes["load_balancing.cross_zone.enabled"] == "true", Protected: attributes["deletion_protection.enabled"] == "true",
		Tags: w.awsUsersTags(arn), Ports: map[int32]*awsPort{},
	}
	if attributes["access_logs.s3.enabled"] == "true" {
		s.AccessLog = attributes["access_logs.s3.bucket"] + "/" + attributes["access_logs.s3.prefix"]
	}
	for _, zone := range lb.AvailabilityZones {
		s.Subnets = append(s.Subnets, *zone.SubnetId)
	}
	for _, id := range lb.SecurityGroups {
		group := w.awsGroup(id)
		name := *group.GroupName
		for _, tag := range group.Tags {
			if *tag.Key == "fairlead.dev/role" {
				name = *tag.Value
			}
		}
		s.Groups, s.Admits = append(s.Groups, name), append(s.Admits, sandbox.InboundRules(group)...)
	}
	for _, listener := range awsCall(w, w.awsELB().DescribeListeners, elb.DescribeListenersInput{LoadBalancerArn: &arn}).Listeners {
		s.Ports[*listener.Port] = w.awsPortOf(listener)
	}
	return s.sorted()
}

func (w *world) awsPortOf(listener elbtypes.Listener) *awsPort {
	w.t.Helper()
	client, arn := w.awsELB(), listener.DefaultActions[0].TargetGroupArn
	group := awsCall(w, client.DescribeTargetGroups, elb.DescribeTargetGroupsInput{TargetGroupArns: []string{*arn}}).TargetGroups[0]
	own := awsAttributes(awsCall(w, client.DescribeListenerAttributes, elb.DescribeListenerAttributesInput{ListenerArn: listener.ListenerArn}).Attributes)
	groups := awsAttributes(awsCall(w, client.DescribeTargetGroupAttributes, elb.DescribeTargetGroupAttributesInput{TargetGroupArn: arn}).Attributes)
	p := &awsPort{
		Protocol: string(listener.Protocol), Backend: string(group.Protocol), Policy: aws.ToString(listener.SslPolicy), ALPN: strings.Join(listener.AlpnPolicy, ","),
		Proxy: groups["proxy_protocol_v2.enabled"] == "true", HidesClients: groups["preserve_client_ip.enabled"] == "false",
		IdleSeconds: own["tcp.idle_timeout.seconds"], DrainSeconds: groups["deregistration_delay.timeout_seconds"],
		Tags: w.awsUsersTags(*arn), NodePort: *group.Port,
		Check: awsCheck{
			Protocol: string(group.HealthCheckProtocol), Port: *group.HealthCheckPort, Path: aws.ToString(group.HealthCheckPath),
			Interval: *group.HealthCheckIntervalSeconds, Timeout: *group.HealthCheckTimeoutSeconds,
			Healthy: *group.HealthyThresholdCount, Unhealthy: *group.UnhealthyThresholdCount,
		},
	}
	if group.Matcher != nil {
		p.Check.Codes = aws.ToString(group.Matcher.HttpCode)
	}
	for _, certificate := range awsCall(w, client.DescribeListenerCertificates, elb.DescribeListenerCertificatesInput{ListenerArn: listener.ListenerArn}).Certificates {
		p.Certificates = append(p.Certificates, *certificate.CertificateArn)
	}
	health := w.awsHealth(*arn)
	p.Nodes = slices.DeleteFunc(slices.Sorted(maps.Keys(health)), func(node string) bool { return health[node] == "draining" })
	return p
}

// awsHealth gives the state of each node in a target group.
func (w *world) awsHealth(arn string) map[string]string {
	w.t.Helper()
	states := map[string]string{}
	for _, d := range awsCall(w, w.awsELB().DescribeTargetHealth, elb.DescribeTargetHealthInput{TargetGroupArn: &arn}).TargetHealthDescriptions {
		name := *d.Target.Id
		for node, machine := range w.machines {
			if machine.ID == name {
				name = node
			}
		}
		states[name] = string(d.TargetHealth.State)
	}
	return states
}

func (w *world) awsAwaitHealth(service *v1.Service, state string) {
	w.t.Helper()
	w.await("the targets are "+state, func() error {
		return same(map[string]string{"node-1": state, "node-2": state}, w.awsHealth(w.awsTargetGroup(service, 80)))
	})
}

func (w *world) awsUsersTags(arn string) map[string]string {
	tags := w.awsTagsOf(arn)
	maps.DeleteFunc(tags, func(key, _ string) bool {
		return strings.HasPrefix(key, "fairlead.dev/") || strings.HasPrefix(key, "kubernetes.io/")
	})
	return tags
}

func awsAttributes[T elbtypes.LoadBalancerAttribute | elbtypes.TargetGroupAttribute | elbtypes.ListenerAttribute](list []T) map[string]string {
	values := map[string]string{}
	for _, item := range list {
		pair := elbtypes.ListenerAttribute(item)
		values[*pair.Key] = aws.ToString(pair.Value)
	}
	return values
}

func (w *world) awsAddresses(service *v1.Service) (all []string) {
	for _, zone := range w.awsLoadBalancer(w.idOf(service)).AvailabilityZones {
		all = append(all, zone.SourceNatIpv6Prefixes...)
		for _, a := range zone.LoadBalancerAddresses {
			all = append(all, aws.ToString(a.AllocationId), aws.ToString(a.PrivateIPv4Address), aws.ToString(a.IPv6Address))
		}
	}
	return all
}
