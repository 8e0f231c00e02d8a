package model

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	elbv1 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv1types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/lists"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

// isClassic holds for a Service that asks for a Classic load balancer, names one or has one.
func (m *modelRig) isClassic(s *v1.Service) bool {
	const suffix = ".elb.amazonaws.com"
	if stated := s.Annotations[harness.AWSKey("type")]; stated == "elb" || stated == "nlb" {
		return stated == "elb"
	}
	return strings.HasSuffix(s.Annotations[m.Words.IDAnnotation], suffix) || strings.HasSuffix(harness.AddressOf(s), suffix)
}

func speaksHTTP(s *v1.Service) bool {
	return s.Annotations[harness.AWSKey("backend-protocol")] == "http"
}

// toggleClassicHTTP makes all listeners HTTP or HTTPS, or takes that back.
func toggleClassicHTTP(s *v1.Service) {
	if speaksHTTP(s) {
		harness.AWSUnset("backend-protocol")(s)
	} else {
		harness.AWSSet("backend-protocol", "http")(s)
	}
}

func classicProtocols(s *v1.Service, port int32) string {
	switch {
	case hasTLS(s) && speaksHTTP(s):
		return "HTTPS to HTTP"
	case speaksHTTP(s):
		return "HTTP to HTTP"
	case hasTLS(s) && s.Annotations[harness.AWSKey("backend-protocol")] == "ssl":
		return "SSL to SSL"
	case hasTLS(s), isSecure(s, port):
		return "SSL to TCP"
	default:
		return "TCP to TCP"
	}
}

// route is all of a Classic listener that AWS changes only by a delete and a create.
type route struct {
	protocols string
	nodePort  int32
}

// routes has, for each port, the route of its listener and then those that the specs have asked for since.
type routes map[int][]route

func (r routes) ask(s *v1.Service) {
	for _, port := range s.Spec.Ports {
		wanted, earlier := route{classicProtocols(s, port.Port), port.NodePort}, r[int(port.Port)]
		if wanted.nodePort != 0 && (len(earlier) == 0 || earlier[len(earlier)-1] != wanted) {
			r[int(port.Port)] = append(earlier, wanted)
		}
	}
}

// follow forgets the routes that the listeners have left behind.
func (r routes) follow(paths map[int]path) {
	for port, path := range paths {
		if i := slices.Index(r[port], path.route); i > 0 {
			r[port] = r[port][i:]
		}
	}
}

// inGap is the one time when a port that served need not: its listener is gone, and is owed another route.
// It must serve again as soon as it has a listener.
func (t *traffic) inGap(account *modelAccount, port int) bool {
	paths, exists := account.paths[t.loadBalancers[0]]
	_, listens := paths[port]
	return exists && !listens && len(t.routes[port]) > 1
}

// checkNoGap is for when the controller waits, which it must never do between the delete and the create.
func (m *modelRig) checkNoGap(account *modelAccount) error {
	for name, t := range m.guard.traffic {
		for r := range t.wanted {
			if t.inGap(account, r.port) {
				return fmt.Errorf("%s is left without a listener on port %d", name, r.port)
			}
		}
	}
	return nil
}

var checkedPort = regexp.MustCompile(`\d+`)

// readClassics also adds them to the members of their security groups.
func (a *modelAccount) readClassics(ctx context.Context, cloud *sandbox.AWS, members map[string][]string) error {
	all, err := cloud.API.ClassicELB().DescribeLoadBalancers(ctx, &elbv1.DescribeLoadBalancersInput{})
	if err != nil {
		return err
	}
	for _, lb := range all.LoadBalancerDescriptions {
		health, err := cloud.API.ClassicELB().DescribeInstanceHealth(ctx, &elbv1.DescribeInstanceHealthInput{LoadBalancerName: lb.LoadBalancerName})
		if _, gone := errors.AsType[*elbv1types.AccessPointNotFoundException](err); gone {
			continue
		} else if err != nil {
			return err
		}
		id, registered := strings.ToLower(*lb.DNSName), lists.Map(lb.Instances, func(i elbv1types.Instance) string { return *i.InstanceId })
		a.loadBalancers = append(a.loadBalancers, sandbox.LoadBalancer{ID: id, Name: *lb.LoadBalancerName, Address: *lb.DNSName})
		a.paths[id], a.aliases[localaws.ClassicARN(*lb.LoadBalancerName)] = map[int]path{}, id
		for _, group := range lb.SecurityGroups {
			members[group] = append(members[group], id)
		}
		var healthy []string
		for _, state := range health.InstanceStates {
			if *state.State == "InService" && slices.Contains(registered, *state.InstanceId) {
				healthy = append(healthy, *state.InstanceId)
			}
		}
		for _, described := range lb.ListenerDescriptions {
			l := described.Listener
			port, r := int(l.LoadBalancerPort), route{*l.Protocol + " to " + *l.InstanceProtocol, *l.InstancePort}
			a.paths[id][port] = path{ports: []string{fmt.Sprint(r.nodePort), checkedPort.FindString(*lb.HealthCheck.Target)}, healthy: healthy, route: r}
			a.add(id, modelListener, port, r.protocols)
			for _, instance := range registered {
				a.add(id, modelForward, port, modelTarget(instance, r.nodePort))
			}
		}
	}
	return nil
}

// furnishClassic makes the counterpart of the adoptable NLB.
func (m *modelRig) furnishClassic() {
	const name = "terraform-classic"
	group, anchor := m.AWSAddGroup(name, nil), m.Machines[modelAnchor].ID
	m.AWSAllow(group, harness.AWSTCP(80, harness.SomeonesRange, ""))
	m.AWSAllow(m.foreign.nodeFirewall, harness.AWSTCP(modelPersonsPort, group, ""))
	m.foreign.adoptableClassic = m.AWSAddClassic(elbv1.CreateLoadBalancerInput{
		LoadBalancerName: new(name), SecurityGroups: []string{group},
		Listeners: []elbv1types.Listener{{Protocol: new("TCP"), LoadBalancerPort: 80, InstancePort: new(int32(modelPersonsPort))}},
	}, fmt.Sprint("TCP:", modelPersonsPort))
	m.foreign.adoptableParts = append(m.foreign.adoptableParts, group)
	m.foreign.passages = append(m.foreign.passages, modelPassage{modelPerson, anchor, "tcp", modelPersonsPort, m.foreign.adoptableClassic})
}

// inheritClassic is inherit for what cloud-provider-aws makes of a Service without annotations.
func (m *modelRig) inheritClassic(name string) *modelService {
	m.running.Load().Kill()
	m.expectLoadBalancer(name)
	service := m.AWSServeClassicAsCPA(name)
	m.awaitServing(harness.AddressOf(service))
	return &modelService{Service: service, loadBalancer: harness.AddressOf(service), inherited: true}
}

func addClassicService(m *modelRig) {
	m.addService("web", harness.AWSClassic, harness.OnPorts(80, 443), restricted)
}

var classicScenarios = []sweepScenario{
	life("classic", onlyAWS,
		func(m *modelRig) { m.addService("web", harness.AWSClassic, harness.OnPorts(80, 443)) },
		func(m *modelRig) {
			m.editWeb(harness.TogglePort(443), harness.TogglePort(8443), restricted)
			m.toggleLabel("node-2", v1.LabelNodeExcludeBalancers)
		},
		func(m *modelRig) { m.deleteService(m.services[0]) }),
	// The health check has a port of its own, so port 443 must outlive the change to its neighbour.
	change("classic-node-port", onlyAWS,
		func(m *modelRig) {
			m.addService("web", harness.AWSClassic, harness.OnPorts(80, 443), toggleTrafficPolicy)
		},
		func(m *modelRig) { m.editWeb(m.newNodePort(), restricted) }),
	change("classic-protocol", onlyAWS, addClassicService, func(m *modelRig) { m.editWeb(m.toggleTLS, renumberPort(443, 8443)) }),
	change("classic-policy", onlyAWS, addClassicService, func(m *modelRig) { m.editWeb(toggleTrafficPolicy, harness.WithSourceRanges(widerRange)) }),
	// AWS goes on listing a terminated instance, but not its health.
	change("classic-new-nodes", onlyAWS, addClassicService, func(m *modelRig) {
		m.joinNode("node-3")
		modelRemoveNode(m, modelStep{how: 1})
	}),
	{name: "classic-adoption", clouds: onlyAWS,
		prepare: func(m *modelRig) { m.awaitServing(m.foreign.adoptableClassic) },
		phases: []sweepPhase{
			{"adopt", func(m *modelRig) {
				m.addService("web", restricted, harness.Annotated(m.Words.IDAnnotation, m.foreign.adoptableClassic))
			}},
			{"release", func(m *modelRig) { m.deleteService(m.services[0]) }},
		}},
	{name: "classic-take-over", clouds: onlyAWS,
		prepare: func(m *modelRig) { m.startOldCluster(); m.serveInOldCluster("web", harness.AWSClassic) },
		phases:  []sweepPhase{{"take", func(m *modelRig) { m.takeOver(true) }}}},
	{name: "classic-predecessor", clouds: onlyAWS,
		prepare: func(m *modelRig) { m.inherited = m.inheritClassic("web") },
		phases: []sweepPhase{
			{"start", func(m *modelRig) {
				m.succeed(m.inherited)
				m.editWeb(restricted, toggleTrafficPolicy)
			}},
			{"delete", func(m *modelRig) { m.deleteService(m.services[0]) }},
		}},
}

func modelCreateClassic(m *modelRig, step modelStep) string {
	if !m.onAWS() || len(m.services) > modelCrowd {
		return ""
	}
	kind := modelChoose(step.how, harness.OnPorts(80, 443), toggleClassicHTTP, harness.Annotated(m.Words.NameAnnotation, step.name))
	m.addService(step.name, harness.AWSClassic, kind, modelChoose(step.how/3, harness.WithSourceRanges(), restricted))
	return "create a Classic Service: " + modelChoose(step.how, "two ports", "HTTP", "with a name") + modelChoose(step.how/3, "", ", restricted")
}

func modelAdoptClassic(m *modelRig, step modelStep) string {
	if !m.onAWS() {
		return ""
	}
	return m.adopt(step, m.foreign.adoptableClassic)
}

func modelInheritClassic(m *modelRig, step modelStep) string {
	if !m.onAWS() || len(m.services) > modelCrowd {
		return ""
	}
	m.succeed(m.inheritClassic(step.name))
	return "restart over a Classic load balancer of cloud-provider-aws"
}
