package aws

import (
	"context"
	"errors"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// requestTimeout is for credential refreshes, but binds every request. So it must
// not be shorter than a call's own deadline.
const requestTimeout = 20 * time.Second

// loadSDK gives every HTTP request a timeout. The SDK refreshes credentials without
// the caller's deadline, and all callers wait for that one request.
func (c *config) loadSDK(ctx context.Context, timeout time.Duration, options ...func(*sdkconfig.LoadOptions) error) (sdk.Config, error) {
	// The SDK can add AWS_CA_BUNDLE only to a client of this type.
	client := awshttp.NewBuildableClient().WithTimeout(timeout)
	return sdkconfig.LoadDefaultConfig(ctx, append(options,
		sdkconfig.WithRegion(c.region), sdkconfig.WithLogger(logging.Nop{}), sdkconfig.WithHTTPClient(client),
		// Container credentials would get a client of their own.
		sdkconfig.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }),
	)...)
}

func (c *config) overrideSTS(o *sts.Options) {
	if override, ok := c.override(sts.ServiceID); ok {
		o.BaseEndpoint, o.Region = &override.URL, override.SigningRegion
	}
}

func (c *config) newSTS(base sdk.Config) *sts.Client {
	return sts.NewFromConfig(base, c.overrideSTS, func(o *sts.Options) {
		if source, err := arn.Parse(c.sourceARN); err == nil {
			o.APIOptions = append(slices.Clip(o.APIOptions),
				smithyhttp.SetHeaderValue("x-amz-source-arn", c.sourceARN), smithyhttp.SetHeaderValue("x-amz-source-account", source.AccountID))
		}
	})
}

// assume returns a configuration whose credentials are those of a role.
func (c *config) assume(base sdk.Config, role, externalID string) sdk.Config {
	base.Credentials = sdk.NewCredentialsCache(stscreds.NewAssumeRoleProvider(c.newSTS(base), role, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = "fairlead"
		if externalID != "" {
			o.ExternalID = &externalID
		}
	}))
	return base
}

// credentialEndpoints points the SDK's own STS clients, for web identity and for a
// profile's role_arn, at the configured endpoint. They would ignore AWS_ENDPOINT_URL.
func (c *config) credentialEndpoints(base sdk.Config) []func(*sdkconfig.LoadOptions) error {
	configured := sts.NewFromConfig(base, c.overrideSTS)
	return []func(*sdkconfig.LoadOptions) error{
		sdkconfig.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) { o.Client = configured }),
		sdkconfig.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			// This one must keep its credentials, which are the source profile's.
			if own, ok := o.Client.(*sts.Client); ok {
				o.Client = sts.New(own.Options(), func(o *sts.Options) {
					o.BaseEndpoint, o.Region = configured.Options().BaseEndpoint, configured.Options().Region
				})
			}
		}),
	}
}

// withoutSecrets replaces the SDK's complaint about a credential_process, which
// quotes all that the process printed.
func withoutSecrets(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		return errors.New("the profile's credential_process failed, or printed more or less than valid credentials: run it by hand to see why")
	}
	return err
}
