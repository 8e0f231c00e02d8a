package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

const (
	awsLBCClass      = "service.k8s.aws/nlb"
	awsLBCFinalizer  = "service.k8s.aws/resources"
	awsLBCSharedRule = "elbv2.k8s.aws/targetGroupBinding=shared"
	awsAnywhere      = "0.0.0.0/0"
)

// awsPeerName is how both previous controllers name things.
func awsPeerName(service *v1.Service, hashed ...string) *string {
	sum := sha256.Sum256([]byte(strings.Join(hashed, "")))
	return new(fmt.Sprintf("k8s-%.8s-%.8s-%x", service.Namespace, strings.ReplaceAll(service.Name, "-", ""), sum[:5]))
}

func awsClientRanges(service *v1.Service) []string {
	if ranges := service.Spec.LoadBalancerSourceRanges; len(ranges) > 0 {
		return ranges
	}
	return []string{awsAnywhere}
}

func (w *world) awsAddNLB(input elb.CreateLoadBalancerInput) elbtypes.LoadBalancer {
	w.t.Helper()
	input.Type, input.Subnets = elbtypes.LoadBalancerTypeEnumNetwork, w.awsCloud().PublicSubnets
	return awsCall(w, w.awsELB().CreateLoadBalancer, input).LoadBalancers[0]
}

// awsServeAsCPA creates a Service, and what cloud-provider-aws makes for it.
func (w *world) awsServeAsCPA(name string, managedGroup bool, edits ...edit) *v1.Service {
	w.t.Helper()
	service := w.create(name, append(edits, awsSet("type", "nlb"), withFinalizers(stockFinalizer))...)
	lbName, clients := w.awsDefaults(service).Name, awsClientRanges(service)
	tags := awsTags(localaws.Tags{sandbox.ClusterTagKey(w.ID): "owned", "kubernetes.io/service-name": "default/" + name})
	input := elb.CreateLoadBalancerInput{Name: &lbName, Tags: tags}
	if managedGroup {
		input.SecurityGroups = []string{w.awsAddGroup(*awsPeerName(service, "kubernetes", name, "default", string(service.UID)), localaws.Tags{sandbox.ClusterTagKey(w.ID): "owned"})}
	}
	lb := w.awsAddNLB(input)

	for _, port := range service.Spec.Ports {
		group := elb.CreateTargetGroupInput{
			Name: awsPeerName(service, w.ID, name, fmt.Sprint(port.Port)), Port: &port.NodePort, Tags: tags,
			HealthCheckProtocol: elbtypes.ProtocolEnumTcp, HealthCheckIntervalSeconds: new(int32(30)), HealthyThresholdCount: new(int32(3)), UnhealthyThresholdCount: new(int32(3)),
		}
		checkPort := port.NodePort
		if service.Spec.HealthCheckNodePort != 0 {
			checkPort = service.Spec.HealthCheckNodePort
			group.HealthCheckProtocol, group.HealthCheckPort, group.HealthCheckPath = elbtypes.ProtocolEnumHttp, new(fmt.Sprint(checkPort)), new("/healthz")
			group.HealthCheckIntervalSeconds, group.HealthyThresholdCount, group.UnhealthyThresholdCount = new(int32(10)), new(int32(2)), new(int32(2))
		}
		w.awsListen(elb.CreateListenerInput{LoadBalancerArn: lb.LoadBalancerArn, Port: &port.Port, Tags: tags}, group)

		for _, client := range clients {
			w.awsAllow(w.awsNodeGroup(), awsTCP(port.NodePort, client, "kubernetes.io/rule/nlb/client="+lbName), awsRule{"icmp", 3, 4, client, "kubernetes.io/rule/nlb/mtu"})
			for _, frontend := range input.SecurityGroups {
				w.awsAllow(frontend, awsTCP(port.Port, client, ""), awsRule{"icmp", 3, 4, client, ""})
			}
		}
		if clients[0] != awsAnywhere || checkPort != port.NodePort {
			for _, subnet := range awsCall(w, w.awsEC2().DescribeSubnets, ec2.DescribeSubnetsInput{SubnetIds: w.awsCloud().PublicSubnets}).Subnets {
				w.awsAllow(w.awsNodeGroup(), awsTCP(checkPort, *subnet.CidrBlock, "kubernetes.io/rule/nlb/health="+lbName))
			}
		}
	}
	w.publishAddress(service, *lb.DNSName)
	return w.get(service)
}

// awsLBC is one way to run the AWS Load Balancer Controller.
type awsLBC struct {
	clusterName string
	// noGroups is its layout from before NLBs had security groups.
	noGroups bool
	// backend is its shared group. Without one, the nodes' rules name the frontend group.
	backend   string
	sslPolicy string
}

// awsServeAsLBC creates an internet-facing Service on port 80, and what LBC makes for it.
func (w *world) awsServeAsLBC(name string, lbc awsLBC, edits ...edit) *v1.Service {
	w.t.Helper()
	service := w.create(name, append(edits, awsSet("scheme", "internet-facing"), withFinalizers(awsLBCFinalizer))...)
	uid, nodePort := string(service.UID), nodePortOf[int32](service, 80)
	tags := func(resource string) localaws.Tags {
		return localaws.Tags{"elbv2.k8s.aws/cluster": lbc.clusterName, "service.k8s.aws/stack": "default/" + name, "service.k8s.aws/resource": resource}
	}
	input := elb.CreateLoadBalancerInput{Name: awsPeerName(service, lbc.clusterName, uid, "internet-facing"), Tags: awsTags(tags("LoadBalancer"))}
	if custom := service.Annotations[awsKey("name")]; custom != "" {
		input.Name = &custom
	}
	if lbc.noGroups {
		w.awsAllow(w.awsNodeGroup(), awsTCP(nodePort, awsAnywhere, awsLBCSharedRule))
	} else {
		frontend := w.awsAddGroup(*awsPeerName(service, lbc.clusterName, name, "default", uid), tags("ManagedLBSecurityGroup"))
		w.awsAllow(frontend, awsTCP(80, awsClientRanges(service)[0], ""))
		if input.SecurityGroups = []string{frontend}; lbc.backend != "" {
			input.SecurityGroups = append(input.SecurityGroups, lbc.backend)
		} else {
			w.awsAllow(w.awsNodeGroup(), awsTCP(nodePort, frontend, awsLBCSharedRule))
		}
	}
	lb := w.awsAddNLB(input)

	listener := elb.CreateListenerInput{LoadBalancerArn: lb.LoadBalancerArn, Port: new(int32(80)), Tags: awsTags(tags("80"))}
	if certificate := service.Annotations[awsKey("ssl-cert")]; certificate != "" {
		listener.Certificates, listener.SslPolicy = []elbtypes.Certificate{{CertificateArn: &certificate}}, &lbc.sslPolicy
	}
	w.awsListen(listener, elb.CreateTargetGroupInput{
		Name: awsPeerName(service, lbc.clusterName, uid, fmt.Sprint(nodePort)), Port: &nodePort, Tags: awsTags(tags("default/" + name + ":80")),
		HealthCheckProtocol: elbtypes.ProtocolEnumTcp, HealthCheckIntervalSeconds: new(int32(10)), HealthCheckTimeoutSeconds: new(int32(10)),
		HealthyThresholdCount: new(int32(3)), UnhealthyThresholdCount: new(int32(3)),
	})
	w.publishAddress(service, strings.ToLower(*lb.DNSName))
	return w.get(service)
}
