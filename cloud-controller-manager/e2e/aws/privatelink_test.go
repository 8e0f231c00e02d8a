package aws

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/network"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
	manifests "github.com/fairlead-ccm/fairlead/manifests/aws"
)

const stillInUse = "StillInUse"

func aboutEndpoints(call tap.Call) bool { return strings.Contains(call.Op, "VpcEndpoint") }

// aboutService leaves out the listing that finds it.
func aboutService(call tap.Call) bool {
	return aboutEndpoints(call) && call.Op != "DescribeVpcEndpointServiceConfigurations"
}

func requireNoWayThrough(w *harness.World, route harness.Route) {
	w.T.Helper()
	_, err := w.Ask(route)
	require.ErrorIs(w.T, err, network.ErrRefused)
}

func awaitNotOffered(w *harness.World, service *v1.Service) {
	w.T.Helper()
	w.Await(service.Name+" tells of no endpoint service", func() error {
		return harness.Same(nil, meta.FindStatusCondition(w.Get(service).Status.Conditions, harness.EndpointServiceReady))
	})
}

// replaceNodes shows that a consumer is served by a new node alone.
func replaceNodes(w *harness.World, route harness.Route, name string) {
	w.T.Helper()
	others := slices.Collect(maps.Keys(w.Machines))
	w.JoinNode(name)
	w.Await(name+" answers the consumer", func() error {
		node, _ := w.Ask(route)
		return harness.Same(name, node)
	})
	for _, node := range others {
		w.EditNode(node, harness.Exclude)
	}
	w.Await("no other node does", func() error {
		for range 4 {
			if node, _ := w.Ask(route); node != name {
				return harness.Same(name, node)
			}
		}
		return nil
	})
}

func TestAWSEndpointServiceAdmitsOnlyWhomTheServiceNames(t *testing.T) {
	w := harness.AWSWorld(t)
	w.AWSAPI().Configure(func(o *localaws.Options) {
		o.AllowedActions = slices.DeleteFunc(manifests.AllowedActions(), func(action string) bool { return strings.Contains(action, "VpcEndpoint") })
	})
	w.Start(harness.NoDriftChecks)

	t.Log("an older policy disables only the endpoint service, and holds up no deletion")
	denied, web := w.Serve("denied", harness.OfferedTo()), w.Serve("web", harness.OfferedTo())
	w.AwaitEndpointCondition(denied, "LoadBalancerFailed", "needs the current manifests/aws/iam-policy.json")
	w.AwaitAnswering(denied)
	w.Remove(denied)
	assert.Contains(t, w.Fairlead("doctor").Stdout, "ec2:CreateVpcEndpointServiceConfiguration (for endpoint services)")
	awaitNotOffered(w, w.Update(web, harness.NotOffered))
	w.AWSAPI().Configure(func(o *localaws.Options) { o.AllowedActions = manifests.AllowedActions() })
	assert.Empty(t, w.CallsDuring(func() { w.Reconcile(web); w.Remove(w.Serve("plain")) }).Where(aboutEndpoints))

	t.Log("a lost reply makes no second one, and by default nobody may connect")
	w.Inject(tap.Fault{Match: tap.Op("CreateVpcEndpointServiceConfiguration"), LoseReply: true, Times: 1})
	offered := w.AwaitOffered(w.Update(web, harness.OfferedTo()))
	id := *offered.ServiceId
	w.Kubectl("", "wait", "service/web", "--for=condition="+harness.EndpointServiceReady)
	assert.Len(t, w.AWSEndpointServices(), 1)
	connect := func(principal string) (localaws.Endpoint, error) {
		return w.AWSAPI().CreateEndpoint(localaws.EndpointSpec{ServiceName: *offered.ServiceName, Principal: principal})
	}
	_, err := connect(harness.Partner)
	require.ErrorContains(t, err, "InvalidServiceName")

	t.Log("an allowed principal is served once it is accepted")
	w.AwaitOffered(w.Reconcile(web, harness.OfferedTo(harness.Partner)))
	_, err = connect(harness.Outsider)
	require.ErrorContains(t, err, "InvalidServiceName")
	endpoint, err := connect(harness.Partner)
	require.NoError(t, err)
	route := harness.RouteThrough(endpoint, web)
	requireNoWayThrough(w, route)
	w.AwaitEndpointCondition(w.Reconcile(web), "Synced", "Accept or reject in AWS: "+endpoint.ID)
	w.AWSAccept(endpoint)
	w.AwaitAnswer(route)

	t.Log("source ranges apply to consumers, unless the Service says otherwise")
	w.Change(web, harness.WithSourceRanges(harness.SomeonesRange))
	w.AwaitWarning(web, "Caveat", "also shut out PrivateLink consumers")
	requireNoWayThrough(w, route)
	w.Change(web, harness.AWSSet("inbound-sg-rules-on-private-link-traffic", "off"))
	unharmed := w.KeepConsuming(endpoint, web)

	t.Log("a change of nodes reads nothing of it, and leaves its condition")
	assert.Empty(t, w.CallsDuring(func() { w.JoinNode("node-3"); w.AwaitTargets(web, "node-1", "node-2", "node-3") }).Where(aboutEndpoints))
	w.AwaitOffered(web)
	t.Logf("a full pass costs %v", w.CallsDuring(func() { w.RequireSettled(web) }).Where(aboutEndpoints).Ops())

	t.Log("the private DNS name is verified by itself once its record is there")
	w.Update(web, harness.Annotated(harness.PrivateDNSKey, "API.example.com"))
	record := regexp.MustCompile(`TXT record named (\S+\.api\.example\.com) with the value (vpce:\w+)`).FindStringSubmatch(
		w.AwaitEndpointCondition(web, "AwaitingVerification", *offered.ServiceName, "TXT"))
	require.NotNil(t, record)
	type addon struct {
		Kind, ID, Name string
		Details        map[string]string
	}
	status := harness.Decoded[struct{ Services []struct{ Addons []addon } }](t, w.Fairlead("status", "-o=json"))
	assert.Equal(t, []addon{{"EndpointService", id, *offered.ServiceName, map[string]string{
		"connections": "1", "privateDNSName": "api.example.com", "verified": "false", "txtName": record[1], "txtValue": record[2],
	}}}, status.Services[0].Addons)
	assert.Contains(t, strings.Join(strings.Fields(w.Fairlead("status").Stdout), " "), record[0])
	w.AWSAPI().PublishTXT(record[1], record[2])
	assert.NotContains(t, w.AwaitEndpointCondition(web, "Synced", "can call it api.example.com"), "TXT")

	t.Log("plan shows what was changed by hand, and a drift check undoes it")
	w.Controller.Kill()
	harness.AWSCall(w, w.AWSEC2().ModifyVpcEndpointServicePermissions,
		ec2.ModifyVpcEndpointServicePermissionsInput{ServiceId: &id, AddAllowedPrincipals: []string{"*"}, RemoveAllowedPrincipals: []string{harness.Partner}})
	assert.Regexp(t, `(?s)stop allowing \* to connect.*allow `+harness.Partner, w.Plan(1).Of("web").String())
	w.Start(harness.QuickDrift)
	w.Await("the principals are the Service's", func() error { return harness.Same([]string{harness.Partner}, w.AWSPrincipals(id)) })
	w.AwaitOffered(web)
	harness.AWSCall(w, w.AWSEC2().ModifyVpcEndpointServiceConfiguration,
		ec2.ModifyVpcEndpointServiceConfigurationInput{ServiceId: &id, AcceptanceRequired: new(false), RemovePrivateDnsName: new(true)})
	w.Await("it requires acceptance, and has its name", func() error {
		now := w.AWSEndpointServices()[0]
		return harness.Same(true, *now.AcceptanceRequired && now.PrivateDnsName != nil)
	})
	unharmed()

	t.Log("one that is deleted by hand is made again")
	w.AWSAPI().DeleteEndpoint(endpoint.ID)
	w.AWSDeleteEndpointService(id)
	assert.NotEqual(t, id, *w.AwaitOffered(w.Update(web, harness.Unannotated(harness.PrivateDNSKey))).ServiceId)
	w.Remove(web)
	w.AwaitNoTrace()
}

func TestAWSEndpointServiceOutlastsItsAnnotationAndServiceWhileItHasConsumers(t *testing.T) {
	w := harness.AWSWorld(t)
	w.AWSAPI().Configure(func(o *localaws.Options) { o.ProvisionTime = time.Hour })
	w.Start(harness.QuickDrift)
	open := harness.Annotated(harness.AcceptanceKey, "false")
	w.Issue("web-tls", authority.Request{})
	web := w.Create("web", harness.OfferedTo(harness.Partner), open, harness.OnPorts(80, 443), harness.WithTLSSecrets("web-tls"),
		harness.AWSSet("ip-address-type", "dualstack", "ssl-ports", "443"))
	w.AwaitEndpointCondition(web, "Provisioning", "the load balancer to be active")
	w.AWSAPI().Configure(func(o *localaws.Options) { o.ProvisionTime = 0 })
	offered := w.AwaitOffered(web)
	web = w.AwaitReady(web)
	endpoint, err := w.AWSAPI().CreateEndpoint(localaws.EndpointSpec{ServiceName: *offered.ServiceName, Principal: harness.Partner})
	require.NoError(t, err)
	unharmed := w.KeepConsuming(endpoint, web)

	t.Log("the load balancer keeps IPv6 while a consumer uses that")
	overIPv6, err := w.AWSAPI().CreateEndpoint(localaws.EndpointSpec{ServiceName: *offered.ServiceName, Principal: harness.Partner, IPv6: true})
	require.NoError(t, err)
	w.AwaitNotReady(w.Update(web, harness.AWSUnset("ip-address-type")), stillInUse, "stays dualstack", overIPv6.ID)
	w.AWSAPI().DeleteEndpoint(overIPv6.ID)
	w.Change(web)
	assert.EqualValues(t, "ipv4", awsLoadBalancer(w, w.IDOf(web)).IpAddressType)

	t.Log("the annotation goes while the controller is down, and the record is lost")
	w.AwaitOffered(web)
	w.Controller.Kill()
	w.Update(web, harness.NotOffered)
	w.LoseRecords("claim")
	w.Start()
	w.AwaitEndpointCondition(web, stillInUse, endpoint.ID+" of account 111111111111", "reject-vpc-endpoint-connections --service-id "+*offered.ServiceId)
	assert.Empty(t, w.AWSPrincipals(*offered.ServiceId), "no further consumer may come")
	w.AwaitReady(web)
	assert.Equal(t, offered.ServiceId, w.AwaitOffered(w.Update(web, harness.OfferedTo(harness.Partner))).ServiceId)

	t.Log("the Service's deletion waits too, across a restart, while its targets follow the nodes and its certificate is renewed")
	w.StartDeleting(web)
	w.AwaitNotReady(web, stillInUse, endpoint.ID, "deletion-policy: Retain")
	w.AwaitEndpointCondition(web, stillInUse, endpoint.ID)
	w.Restart()
	w.AwaitSweeps(2)
	replaceNodes(w, harness.RouteThrough(endpoint, web), "node-3")
	w.AwaitLeaf(harness.TLSRouteTo(web, 443), w.Issue("web-tls", authority.Request{}).Leaf)
	assert.Empty(t, w.AWSPrincipals(*offered.ServiceId), "no further consumer may come")
	unharmed()
	assert.Empty(t, w.Cloud.Tap().Calls().Where(tap.Op("DeleteLoadBalancer", "DeleteVpcEndpointServiceConfigurations")))

	w.AWSReject(endpoint)
	w.Restart() // The next retry may be minutes away by now.
	w.AwaitGone(web)
	w.AwaitNoTrace()
}

func TestAWSEndpointServiceOwnership(t *testing.T) {
	w := harness.AWSWorld(t)
	w.Start(harness.NoDriftChecks)

	t.Log("a Classic load balancer has none")
	w.AwaitKeptOut(w.Create("classic", harness.OfferedTo(), harness.AWSSet("type", "elb")), "InvalidConfiguration", "cannot have an endpoint service")
	w.Remove(w.Get(harness.NewService("classic")))

	t.Log("a foreign one is never changed, and keeps its load balancer in service")
	web := w.Serve("web")
	foreign := w.AWSAddEndpointService(w.IDOf(web), harness.Partner)
	endpoint := w.AWSConnect(foreign, harness.Partner)
	unharmed := w.KeepConsuming(endpoint, web)
	w.AwaitEndpointCondition(w.Update(web, harness.OfferedTo(harness.Outsider)), "OwnershipConflict", *foreign.ServiceId)
	awaitNotOffered(w, w.Update(web, harness.NotOffered))
	w.StartDeleting(web)
	w.AwaitNotReady(web, stillInUse, *foreign.ServiceId, "not Fairlead's to delete")
	replaceNodes(w, harness.RouteThrough(endpoint, web), "node-3")
	unharmed()
	assert.Empty(t, w.Cloud.Tap().Calls().Where(aboutService))
	w.AWSAPI().DeleteEndpoint(endpoint.ID)
	w.AWSDeleteEndpointService(*foreign.ServiceId)
	w.Restart()
	w.AwaitGone(web)

	t.Log("Retain keeps it, with its consumers, for the next Service")
	first := w.Serve("first", harness.OfferedTo(harness.Partner), harness.AWSRetained, harness.AWSQuickDrain)
	offered, arn := w.AwaitOffered(first), w.IDOf(first)
	endpoint = w.AWSConnect(offered, harness.Partner)
	w.Remove(first)
	assert.Regexp(t, `(?s)default/first .* spared: released .*Nothing to delete; 1 spared`, w.Fairlead("orphans", "--min-age=0").Stdout)
	second := w.Serve("second", harness.OfferedTo(harness.Partner), harness.Annotated(harness.AWSIDKey, arn))
	assert.Equal(t, offered.ServiceId, w.AwaitOffered(second).ServiceId)
	w.AwaitDrained(second)
	unharmed = w.KeepConsuming(endpoint, second)

	t.Log("an adopted load balancer keeps the Service's listeners until the consumers have gone")
	w.StartDeleting(second)
	w.AwaitNotReady(second, stillInUse, endpoint.ID)
	unharmed()
	w.AWSAPI().DeleteEndpoint(endpoint.ID)
	// The edit brings the next retry forward, unless one has just finished the deletion.
	poke := []byte(`{"metadata":{"annotations":{"example.com/poke":"now"}}}`)
	_, err := w.Kube.CoreV1().Services(second.Namespace).Patch(w.Ctx, second.Name, types.MergePatchType, poke, metav1.PatchOptions{})
	require.NoError(t, client.IgnoreNotFound(err))
	w.AwaitGone(second)
	assert.Empty(t, w.AWSEndpointServices())
	assert.Equal(t, []string{arn}, w.LoadBalancerIDs())

	t.Log("an orphan is spared while it has consumers, and goes before its load balancer")
	lost := w.Serve("lost", harness.OfferedTo(harness.Partner))
	endpoint = w.AWSConnect(w.AwaitOffered(lost), harness.Partner)
	w.Abandon(lost)
	deleteOrphans := func() string { return w.Fairlead("orphans", "--min-age=0", "--delete", "--yes").Stdout }
	assert.Regexp(t, `default/lost .* spared: has consumers +endpoint service +com.amazonaws`, deleteOrphans())
	w.AWSReject(endpoint)
	assert.Contains(t, deleteOrphans(), "Deleted 1 orphan; 0 failed")
	assert.Empty(t, w.AWSEndpointServices())
	assert.Equal(t, []string{arn}, w.LoadBalancerIDs())
}

func TestAWSEndpointServiceInGroupsAndReplacements(t *testing.T) {
	w := harness.AWSWorld(t)
	w.Start(harness.NoDriftChecks)

	t.Log("one member cannot offer the others' ports")
	web, admin := w.ServeIn("edge", "web", 80), w.ServeIn("edge", "admin", 81)
	w.AwaitNotReady(w.Update(web, harness.OfferedTo(harness.Partner)), "SharingConflict", harness.EndpointServiceKey)
	assert.Empty(t, w.AWSEndpointServices())
	offered := w.AwaitOffered(w.Update(admin, harness.OfferedTo(harness.Partner)))
	w.AwaitOffered(web)
	w.AwaitKeptOut(w.Create("private", harness.InGroup("edge"), harness.OnPorts(82)), "SharingConflict", harness.EndpointServiceKey)
	w.Remove(w.Get(harness.NewService("private")))
	member := w.AWSConnect(offered, harness.Partner)
	w.AwaitAnswer(harness.RouteThrough(member, admin))
	memberUnharmed := w.KeepConsuming(member, web)

	t.Log("the last member waits for the consumers")
	w.Remove(admin)
	w.StartDeleting(web)
	w.AwaitEndpointCondition(web, stillInUse, member.ID)

	t.Log("a replaced load balancer stays for its consumers, even under Retain")
	api := w.Serve("api", harness.OfferedTo(harness.Partner), harness.AWSRetained)
	old, oldARN := w.AwaitOffered(api), w.IDOf(api)
	consumer := w.AWSConnect(old, harness.Partner)
	unharmed := w.KeepConsuming(consumer, api)
	w.Update(api, harness.AWSSet("scheme", "internal"), harness.Overlapping(time.Second))
	message := w.AwaitEndpointCondition(api, stillInUse, "the old load balancer", consumer.ID, "Consumers connect to")
	assert.NotContains(t, message, *old.ServiceName)
	assert.Contains(t, w.AwaitCondition(api, harness.LoadBalancerReady, "Replacing").Message, "the consumers of the old load balancer")
	assert.NotEqual(t, harness.AddressOf(api), harness.AddressOf(w.Get(api)))
	assert.Empty(t, w.AWSPrincipals(*old.ServiceId))

	t.Log("both go on following the nodes")
	replaceNodes(w, harness.RouteThrough(consumer, api), "node-3")
	w.AwaitTargets(web, "node-3")
	unharmed()
	memberUnharmed()

	w.Controller.Kill()
	w.AWSAPI().DeleteEndpoint(consumer.ID)
	w.AWSAPI().DeleteEndpoint(member.ID)
	w.Update(api, harness.Annotated(harness.PolicyKey, "Delete"))
	w.Start()
	w.AwaitGone(web)
	w.Await("the Service has only its new load balancer", func() error { return harness.Same([]string{w.IDOf(api)}, w.LoadBalancerIDs()) })
	assert.NotEqual(t, oldARN, w.IDOf(api))
	next := w.AwaitOffered(api)
	assert.Contains(t, message, *next.ServiceName)
	consumer = w.AWSConnect(next, harness.Partner)
	w.AwaitAnswer(harness.RouteThrough(consumer, api))
	w.AWSReject(consumer)
	w.Remove(api)
	w.AwaitNoTrace()
}
