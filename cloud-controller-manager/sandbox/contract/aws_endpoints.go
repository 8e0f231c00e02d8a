package contract

import (
	"cmp"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
)

// endpointServiceAssumptions share one endpoint service, which allows nobody.
func (a *AWS) endpointServiceAssumptions() []assumption {
	var service ec2types.ServiceConfiguration
	with := func(check func() error) func() error {
		return func() error {
			if service.ServiceId == nil {
				return unchecked("there is no endpoint service")
			}
			return check()
		}
	}
	return []assumption{
		{"endpoint-service-repeat", "A create with the same client token returns the same endpoint service", true, func() (err error) {
			if service, err = a.createEndpointService(a.Name); err != nil {
				return err
			}
			again, err := a.createEndpointService(a.Name)
			return cmp.Or(err, same("the ID", *service.ServiceId, aws.ToString(again.ServiceId)))
		}},
		{"endpoint-service-second", "A load balancer gets no second endpoint service", true, with(func() error {
			return refusedWith(errorOf(a.createEndpointService(a.Name + "-second")))
		})},
		{"endpoint-service-closed", "A new endpoint service allows nobody", true, with(func() error {
			return a.await(func() error {
				found, err := a.ec2.DescribeVpcEndpointServicePermissions(a.calls, &ec2.DescribeVpcEndpointServicePermissionsInput{ServiceId: service.ServiceId})
				if err != nil {
					return err
				}
				return same("the number of principals", 0, len(found.AllowedPrincipals))
			})
		})},
		{"endpoint-service-blocks", "A load balancer that has an endpoint service cannot be deleted", true, with(func() error {
			return refusedWith(errorOf(a.elb.DeleteLoadBalancer(a.calls, &elb.DeleteLoadBalancerInput{LoadBalancerArn: a.lb.LoadBalancerArn})), "ResourceInUse")
		})},
		{"endpoint-service-absent", "Deleting an absent endpoint service is listed as unsuccessful, under a code that ends in NotFound", false, func() error {
			out, err := a.ec2.DeleteVpcEndpointServiceConfigurations(a.calls, &ec2.DeleteVpcEndpointServiceConfigurationsInput{ServiceIds: []string{"vpce-svc-00000000000000001"}})
			if err != nil {
				return err
			}
			return expect(len(out.Unsuccessful) == 1 && out.Unsuccessful[0].Error != nil && strings.HasSuffix(aws.ToString(out.Unsuccessful[0].Error.Code), "NotFound"), "it is not")
		}},
	}
}

func (a *AWS) createEndpointService(token string) (ec2types.ServiceConfiguration, error) {
	created, err := a.ec2.CreateVpcEndpointServiceConfiguration(a.calls, &ec2.CreateVpcEndpointServiceConfigurationInput{
		ClientToken: &token, NetworkLoadBalancerArns: []string{*a.lb.LoadBalancerArn}, AcceptanceRequired: new(true),
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeVpcEndpointService, Tags: []ec2types.Tag{{Key: new(runTag), Value: &a.Name}}}},
	})
	if err != nil {
		return ec2types.ServiceConfiguration{}, err
	}
	return *created.ServiceConfiguration, nil
}

// removeEndpointServices finds none under a policy that could not have made one.
func (a *AWS) removeEndpointServices() (found bool, _ error) {
	listed, err := a.ec2.DescribeVpcEndpointServiceConfigurations(a.calls, &ec2.DescribeVpcEndpointServiceConfigurationsInput{Filters: filter("tag:"+runTag, a.Name)})
	if err != nil {
		return refusedWith(err, "UnauthorizedOperation") != nil, err
	}
	for _, service := range listed.ServiceConfigurations {
		if service.ServiceState != ec2types.ServiceStateDeleted {
			input := &ec2.DeleteVpcEndpointServiceConfigurationsInput{ServiceIds: []string{*service.ServiceId}}
			found, err = true, errors.Join(err, errorOf(a.ec2.DeleteVpcEndpointServiceConfigurations(a.calls, input)))
		}
	}
	return found, err
}
