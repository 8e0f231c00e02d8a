package aws

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud"
)

const metadataTimeout = 5 * time.Second

// Connect checks the cloud config and the credentials, and returns the account.
// It asks the instance metadata service only for what the config leaves out.
func Connect(ctx context.Context, configPath, clusterName string, access calls.Access) (cloud.Account, error) {
	cfg, err := readConfig(configPath)
	if err != nil {
		return nil, err
	}
	cfg.clusterName, cfg.access = clusterName, access

	base, err := cfg.loadSDK(ctx, requestTimeout)
	if err != nil {
		return nil, fmt.Errorf("load the AWS SDK's configuration: %w", err)
	}
	host := sync.OnceValues(func() (*imds.GetInstanceIdentityDocumentOutput, error) {
		ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
		defer cancel()
		return imds.NewFromConfig(base).GetInstanceIdentityDocument(ctx, nil)
	})
	if cfg.region = base.Region; cfg.region == "" {
		identity, err := host()
		if err != nil {
			return nil, fmt.Errorf("no region: set Region in the cloud config; instance metadata did not give one: %w", err)
		}
		cfg.region, base.Region = identity.Region, identity.Region
	}
	// Credential sources need the region too.
	if base, err = cfg.loadSDK(ctx, requestTimeout, cfg.credentialEndpoints(base)...); err != nil {
		return nil, fmt.Errorf("load the AWS SDK's configuration: %w", err)
	}

	if _, err := base.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no AWS credentials: %w", withoutSecrets(err))
	}
	a := newAccount(cfg, base)
	calls.ExportHeadroom(a.headroom)
	if cfg.roleARN != "" {
		if _, err := a.credentials.Credentials.Retrieve(ctx); err != nil {
			return nil, fmt.Errorf("cannot assume RoleARN %s: %w", cfg.roleARN, classify("AssumeRole", err))
		}
	}
	hostInstance := func() (ec2types.Instance, error) {
		identity, err := host()
		if err != nil {
			return ec2types.Instance{}, err
		}
		return a.instanceReader.get(ctx, identity.InstanceID)
	}
	if err := a.findCluster(hostInstance); err != nil {
		return nil, err
	}
	if err := a.findVPC(ctx, hostInstance); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *account) findCluster(hostInstance func() (ec2types.Instance, error)) error {
	if a.clusterID != "" {
		return nil
	}
	const advice = "no cluster ID: set KubernetesClusterID in the cloud config"
	instance, err := hostInstance()
	if err != nil {
		return fmt.Errorf("%s; this instance's tags are unreadable: %w", advice, err)
	}
	clusters := ec2Tags(instance.Tags).clusters()
	if len(clusters) != 1 {
		return fmt.Errorf("%s; instance %s has %d cluster tags, not one", advice, *instance.InstanceId, len(clusters))
	}
	a.clusterID = clusters[0]
	return nil
}

func (a *account) findVPC(ctx context.Context, hostInstance func() (ec2types.Instance, error)) error {
	const advice = "no VPC: set VPC in the cloud config"
	switch {
	case a.vpc != "":
	case a.fallbackSubnet != "":
		out, err := call(ctx, a.client, a.ec2.DescribeSubnets, &ec2.DescribeSubnetsInput{SubnetIds: []string{a.fallbackSubnet}})
		if err == nil && len(out.Subnets) == 0 {
			err = errors.New("it does not exist")
		}
		if err != nil {
			return fmt.Errorf("%s; SubnetID %s is unreadable: %w", advice, a.fallbackSubnet, err)
		}
		a.vpc = sdk.ToString(out.Subnets[0].VpcId)
	default:
		instance, err := hostInstance()
		if err != nil {
			return fmt.Errorf("%s; this instance's is unreadable: %w", advice, err)
		}
		a.vpc = sdk.ToString(instance.VpcId)
	}

	var err error
	switch a.vpcRanges, err = a.rangesOf(ctx, a.vpc); calls.KindOf(err) {
	case "":
		return nil
	case calls.NotFound:
		return fmt.Errorf("VPC %s does not exist in %s", a.vpc, a.region)
	case calls.Rejected:
		return fmt.Errorf("cannot read VPC %q: %w", a.vpc, err)
	case calls.Denied:
		return fmt.Errorf("AWS refused the credentials: %w", err)
	default:
		return fmt.Errorf("cannot reach AWS in %s: %w", a.region, err)
	}
}
