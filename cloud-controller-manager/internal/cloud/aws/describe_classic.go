package aws

import (
	"context"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbv1 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/api"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/classic"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/trace"
)

func (a *account) describeClassic(ctx context.Context, id string, service *v1.Service) (trace.LoadBalancer, error) {
	state, err := a.findClassic(ctx, id)
	if err != nil {
		return trace.LoadBalancer{}, err
	}
	lb := trace.LoadBalancer{
		Name: sdk.ToString(state.LoadBalancerName), Kind: "Classic Load Balancer", State: model.StateActive,
		Addresses: []string{classic.IDOf(state)}, Internal: sdk.ToString(state.Scheme) == string(spec.Internal),
	}
	a.place(ctx, &lb, state.SecurityGroups, state.Subnets)
	instances, err := a.describeInstances(ctx, lb.Name)
	for _, description := range state.ListenerDescriptions {
		listener := description.Listener
		if listener == nil || !trace.HasPort(service, int(listener.LoadBalancerPort)) {
			continue
		}
		pool := trace.Pool{Targets: model.ReadOf(slices.Clone(instances), err)}
		for i := range pool.Targets.Value {
			pool.Targets.Value[i].Port = int(sdk.ToInt32(listener.InstancePort))
		}
		if state.HealthCheck != nil {
			pool.Check = classicCheck(sdk.ToString(state.HealthCheck.Target))
		}
		l := trace.Listener{
			Port: int(listener.LoadBalancerPort), Protocol: strings.ToUpper(sdk.ToString(listener.Protocol)),
			Transports: []model.Protocol{model.TCP}, Pools: []trace.Pool{pool},
		}
		if certificate := sdk.ToString(listener.SSLCertificateId); certificate != "" {
			l.Certificates = model.ReadOf(a.describeCertificates(ctx, []string{certificate}))
		}
		lb.Listeners.Value = append(lb.Listeners.Value, l)
	}
	return lb, nil
}

// classicCheck reads a target such as TCP:80 or HTTP:80/healthz.
func classicCheck(target string) trace.Check {
	protocol, rest, _ := strings.Cut(target, ":")
	port, path, _ := strings.Cut(rest, "/")
	number, _ := strconv.Atoi(port) // AWS accepts no target without one.
	return trace.Check{Protocol: strings.ToUpper(protocol), Port: number, Path: "/" + path}
}

// describeInstances goes by AWS's descriptions, which alone tell an unhealthy instance from a new or draining one.
func (a *account) describeInstances(ctx context.Context, name string) (targets []trace.Target, _ error) {
	out, err := api.Call(ctx, a.Classic.DescribeInstanceHealth, &elbv1.DescribeInstanceHealthInput{LoadBalancerName: &name})
	if err != nil {
		return nil, err
	}
	for _, instance := range out.InstanceStates {
		t := trace.Target{ID: sdk.ToString(instance.InstanceId), Reason: strings.TrimSuffix(sdk.ToString(instance.Description), ".")}
		switch state := sdk.ToString(instance.State); {
		case strings.Contains(t.Reason, "registration"), strings.Contains(t.Reason, "Availability Zone"):
			t.Idle = t.Reason
		case state == "InService":
			t.Health = model.Healthy
		case state == "OutOfService":
			t.Health = model.Unhealthy
		}
		targets = append(targets, t)
	}
	a.guardInstances(ctx, targets, false)
	return targets, nil
}
