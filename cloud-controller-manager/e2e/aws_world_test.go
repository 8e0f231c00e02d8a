package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

const awsIDKey = "fairlead.dev/load-balancer-id"

var (
	awsRetained  = annotated("fairlead.dev/deletion-policy", "Retain")
	awsNodePorts atomic.Int32
)

func awsWorld(t *testing.T) *world {
	t.Helper()
	return newWorld(t, sandbox.AWSName)
}

func (w *world) awsCloud() *sandbox.AWS  { return w.Cloud.(*sandbox.AWS) }
func (w *world) awsAPI() *localaws.Cloud { return w.awsCloud().API }
func (w *world) awsELB() *elb.Client     { return w.awsAPI().ELB() }
func (w *world) awsEC2() *ec2.Client     { return w.awsAPI().EC2() }

// awsCall makes a call that must succeed.
func awsCall[In, Out, Options any](w *world, send func(context.Context, *In, ...func(*Options)) (*Out, error), input In) *Out {
	w.t.Helper()
	out, err := send(w.ctx, &input)
	require.NoError(w.t, err)
	return out
}

// awsKey completes an annotation's short name.
func awsKey(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	return "service.beta.kubernetes.io/aws-load-balancer-" + name
}

// awsSet takes pairs of short names and values.
func awsSet(pairs ...string) edit {
	return func(s *v1.Service) {
		for pair := range slices.Chunk(pairs, 2) {
			annotated(awsKey(pair[0]), pair[1])(s)
		}
	}
}

func awsUnset(names ...string) edit {
	return func(s *v1.Service) {
		for _, name := range names {
			delete(s.Annotations, awsKey(name))
		}
	}
}

// awsFreeNodePort is in the part of the range that is allocated last.
func awsFreeNodePort() int32 { return 30000 + awsNodePorts.Add(1)%80 }

func (w *world) awsQuotas(quotas localaws.Quotas) {
	w.awsAPI().Configure(func(o *localaws.Options) { o.Quotas = quotas })
}

// awsConfigFlag writes a cloud config whose lines follow [Global].
func awsConfigFlag(t *testing.T, lines ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "cloud.conf")
	require.NoError(t, os.WriteFile(file, []byte("[Global]\n"+strings.Join(lines, "\n")+"\n"), 0o600))
	return "--cloud-config=" + file
}

// awsConfigWith is the usual cloud config and more.
func (w *world) awsConfigWith(lines ...string) string {
	return awsConfigFlag(w.t, append([]string{"Region = " + localaws.Region, "VPC = " + w.awsCloud().VPC, "KubernetesClusterID = " + w.ID}, lines...)...)
}

func (w *world) awsNodeGroup() string {
	w.t.Helper()
	id, err := w.awsCloud().NodeGroup(w.ctx, w.ID)
	require.NoError(w.t, err)
	return id
}

// awsAddInstance starts an instance for a node. It is in the nodes' group unless the spec names others.
func (w *world) awsAddInstance(node string, spec localaws.InstanceSpec) ec2types.Instance {
	spec.Host, spec.Tags = w.Proxy.Node(node), localaws.Tags{sandbox.ClusterTagKey(w.ID): "owned"}
	if spec.SecurityGroups == nil {
		spec.SecurityGroups = []string{w.awsNodeGroup()}
	}
	if spec.Subnet == "" {
		spec.Subnet = w.awsCloud().PrivateSubnets[0]
	}
	instance := w.awsAPI().AddInstance(spec)
	w.machines[node] = sandbox.InstanceMachine(instance)
	return instance
}

func (w *world) awsAddNode(name string, spec localaws.InstanceSpec) {
	w.t.Helper()
	w.awsAddInstance(name, spec)
	require.NoError(w.t, w.Join(w.ctx, name, w.machines[name]))
	w.awaitInitialized()
}

func (w *world) awsAddGroup(name string, tags localaws.Tags) string {
	w.t.Helper()
	input := ec2.CreateSecurityGroupInput{GroupName: &name, Description: &name, VpcId: &w.awsCloud().VPC}
	if len(tags) > 0 {
		input.TagSpecifications = []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeSecurityGroup}}
	}
	for key, value := range tags {
		input.TagSpecifications[0].Tags = append(input.TagSpecifications[0].Tags, ec2types.Tag{Key: &key, Value: &value})
	}
	return *awsCall(w, w.awsEC2().CreateSecurityGroup, input).GroupId
}

// awsRule is an inbound rule. Its source is a range or a security group.
type awsRule struct {
	protocol            string
	from, to            int32
	source, description string
}

func awsTCP(port int32, source, description string) awsRule {
	return awsRule{"tcp", port, port, source, description}
}

// String matches sandbox.InboundRules.
func (r awsRule) String() string {
	if r.from == r.to {
		return fmt.Sprintf("%s/%d from %s", r.protocol, r.from, r.source)
	}
	return fmt.Sprintf("%s/%d-%d from %s", r.protocol, r.from, r.to, r.source)
}

func (r awsRule) permissions() []ec2types.IpPermission {
	permission := ec2types.IpPermission{IpProtocol: &r.protocol, FromPort: &r.from, ToPort: &r.to}
	if strings.HasPrefix(r.source, "sg-") {
		permission.UserIdGroupPairs = []ec2types.UserIdGroupPair{{GroupId: &r.source, Description: &r.description}}
	} else {
		permission.IpRanges = []ec2types.IpRange{{CidrIp: &r.source, Description: &r.description}}
	}
	return []ec2types.IpPermission{permission}
}

// awsAllow adds the rules that the group lacks.
func (w *world) awsAllow(group string, rules ...awsRule) {
	w.t.Helper()
	for _, rule := range rules {
		if !slices.Contains(sandbox.InboundRules(w.awsGroup(group)), rule.String()) {
			awsCall(w, w.awsEC2().AuthorizeSecurityGroupIngress, ec2.AuthorizeSecurityGroupIngressInput{GroupId: &group, IpPermissions: rule.permissions()})
		}
	}
}

func (w *world) awsGroup(id string) ec2types.SecurityGroup {
	w.t.Helper()
	return awsCall(w, w.awsEC2().DescribeSecurityGroups, ec2.DescribeSecurityGroupsInput{GroupIds: []string{id}}).SecurityGroups[0]
}

func awsTags(tags localaws.Tags) (list []elbtypes.Tag) {
	for key, value := range tags {
		list = append(list, elbtypes.Tag{Key: &key, Value: &value})
	}
	return list
}

func (w *world) awsTagsOf(arn string) map[string]string {
	w.t.Helper()
	tags, err := w.awsCloud().Tags(w.ctx, arn)
	require.NoError(w.t, err)
	return tags
}

func (w *world) awsLoadBalancer(arn string) elbtypes.LoadBalancer {
	w.t.Helper()
	return awsCall(w, w.awsELB().DescribeLoadBalancers, elb.DescribeLoadBalancersInput{LoadBalancerArns: []string{arn}}).LoadBalancers[0]
}

func (w *world) awsListener(arn string, port int32) elbtypes.Listener {
	w.t.Helper()
	listeners := awsCall(w, w.awsELB().DescribeListeners, elb.DescribeListenersInput{LoadBalancerArn: &arn}).Listeners
	i := slices.IndexFunc(listeners, func(l elbtypes.Listener) bool { return *l.Port == port })
	require.GreaterOrEqual(w.t, i, 0, "no listener on port %d", port)
	return listeners[i]
}

// awsTargetGroup returns the ARN of the group behind a port.
func (w *world) awsTargetGroup(service *v1.Service, port int32) string {
	w.t.Helper()
	return *w.awsListener(w.idOf(service), port).DefaultActions[0].TargetGroupArn
}

func (w *world) awsAddForeignTargetGroups(count int) {
	w.t.Helper()
	for i := range count {
		awsCall(w, w.awsELB().CreateTargetGroup,
			elb.CreateTargetGroupInput{Name: new(fmt.Sprint("foreign-", i)), Protocol: elbtypes.ProtocolEnumTcp, Port: new(int32(80)), VpcId: &w.awsCloud().VPC})
	}
}

// awsListen makes a target group of all the nodes, and a listener for it.
func (w *world) awsListen(listener elb.CreateListenerInput, group elb.CreateTargetGroupInput) (groupARN string) {
	w.t.Helper()
	group.VpcId, group.Protocol = &w.awsCloud().VPC, elbtypes.ProtocolEnumTcp
	arn := awsCall(w, w.awsELB().CreateTargetGroup, group).TargetGroups[0].TargetGroupArn
	for _, machine := range w.machines {
		awsCall(w, w.awsELB().RegisterTargets, elb.RegisterTargetsInput{TargetGroupArn: arn, Targets: []elbtypes.TargetDescription{{Id: &machine.ID}}})
	}
	if listener.Protocol = elbtypes.ProtocolEnumTcp; len(listener.Certificates) > 0 {
		listener.Protocol = elbtypes.ProtocolEnumTls
	}
	listener.DefaultActions = []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: arn}}
	awsCall(w, w.awsELB().CreateListener, listener)
	return *arn
}

// awsAwaitFailure waits for any condition to be false over the text.
func (w *world) awsAwaitFailure(service *v1.Service, text string) {
	w.t.Helper()
	w.await(fmt.Sprintf("a condition of %s says %q", service.Name, text), func() error {
		conditions := w.get(service).Status.Conditions
		for _, condition := range conditions {
			if condition.Status == "False" && strings.Contains(condition.Message, text) {
				return nil
			}
		}
		return fmt.Errorf("it has %+v", conditions)
	})
}

const awsRole = "arn:aws:iam::210987654321:role/fairlead"

var awsNoKeys = []string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="}
